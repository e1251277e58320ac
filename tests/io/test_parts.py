import numpy as np
import pytest
from openpyxl import load_workbook

from rnbench import InputError
from tests.io.writing import FREQ, PLAIN, imported, wide, write

BUILDS = [["Build plan"], [], ["Build", "Mount"], ["B1", "soft"], ["b2 ", "Hard"]]
SOFT, HARD = (wide({"z [N/mm]": k, "loss [deg]": 5}, [10, 100]) for k in (100, 200))


def parts(folder, builds=BUILDS, **part):
    write(folder / "builds.xlsx", builds)
    return imported(folder, build_sheet="builds.xlsx", parts={"name": "mount"} | part)


@pytest.mark.parametrize(
    ("files", "part"),
    [
        ({"soft.csv": SOFT, "hard.csv": HARD}, {"files": "{variant}.csv"}),
        ({"all.xlsx": {"soft": SOFT, "hard": HARD}}, {"files": "all.xlsx"}),
        ({"all.csv": wide({"soft": 1e5, "hard": 2e5}, [10, 100])}, {"files": "all.csv", "unit": "N/m"}),
        ({"all.csv": "Variant,Hz,z [kN/mm]\nsoft,10,.1\nsoft,99,.1\nhard,10,.2\nhard,99,.2"}, {"files": "all.csv"}),
    ],
)
def test_newtons_per_millimetre_are_60_db_above_newtons_per_metre(tmp_path, files, part):
    for name, content in files.items():
        write(tmp_path / name, content)
    dataset = parts(tmp_path, **part).dataset
    np.testing.assert_allclose(dataset.X[:, :, 3], [[100], [106.0206]])
    assert [(c.quantity, c.unit, c.part) for c in dataset.channels] == [("stiffness", "dB re 1 N/m", "mount")]
    assert not dataset.has_target


def test_a_cell_may_hold_both_the_name_and_the_value_of_a_variant(tmp_path):
    builds = [["Build", "Mount [kN/mm]"], ["B1", "soft=0,1"], ["B2", "Hard = 1,250"], ["B3", 0.5]]
    dataset = parts(tmp_path, builds).dataset
    np.testing.assert_allclose(10 ** (dataset.X[:, 0, 0] / 20), [1e5, 1.25e6, 5e5])
    assert dataset.variants["mount"].tolist() == ["soft", "Hard", ""]
    # With `files`, the variant's table is used instead of its value.
    write(tmp_path / "all.xlsx", {"soft": SOFT, "hard": HARD})
    dataset = parts(tmp_path, builds[:3], files="all.xlsx").dataset
    np.testing.assert_allclose(10 ** (dataset.X[:, 0, 0] / 20), [1e5, 2e5])


def test_stiffness_is_interpolated_in_log_frequency_and_extrapolation_is_told(tmp_path):
    write(tmp_path / "all.csv", wide({"soft [N/m]": [7, 3**2, 30**2], "hard [N/m]": 1}, [0, 3, 30]))
    result = parts(tmp_path, files="all.csv")
    np.testing.assert_allclose(result.dataset.X[0, 0], 40 * np.log10(np.minimum(FREQ, 30)))
    assert result.notes == ["Extrapolated above 30 Hz by holding the end of the table: mount."]


def test_a_damper_becomes_the_rate_that_absorbs_the_same_energy(tmp_path):
    """Linear strokes of 1,000 and 3,000 Ns/m average to 2,000; pure friction F has the rate 4F / (pi V)."""
    forces = {"soft [N]": [-200, -1e-3, 3e-3, 600], "hard [kN]": [-0.1, -0.1, 0.1, 0.1]}
    write(tmp_path / "all.csv", wide(forces, [-200, -1e-3, 1e-3, 200], "Velocity [mm/s]"))
    result = parts(tmp_path, files="all.csv", velocity=0.1)
    np.testing.assert_allclose(10 ** (result.dataset.X[:, 0, 0] / 20), [2000, 400 / np.pi / 0.1], rtol=1e-4)
    assert (result.dataset.channels[0].name, result.dataset.channels[0].quantity) == (
        "mount rate at 0.1 m/s",
        "damping",
    )
    with pytest.raises(InputError, match=r"ends at 0\.2 m/s"):
        parts(tmp_path, files="all.csv", velocity=0.5)


def test_a_sheet_may_hold_the_values_and_lose_leading_zeros_or_merge_cells(tmp_path):
    book = load_workbook(write(tmp_path / "b.xlsx", [["Build", "Mount [N/mm]"], [1, 10], [2, None], [10, "100,0"]]))
    book.active.merge_cells("B2:B3")
    book.save(tmp_path / "b.xlsx")
    for build in ("01", "02", "010"):
        write(tmp_path / f"{build}.csv", wide({"mic [Pa]": 1}))
    data = imported(tmp_path, runs={"files": "{build}.csv"} | PLAIN, target="mic", build_sheet="b.xlsx", parts="mount")
    assert data.dataset.group.tolist() == ["01", "02", "010"]
    np.testing.assert_allclose(data.dataset.X[:, 0, 0], [80, 80, 100])


@pytest.mark.parametrize(
    ("builds", "cause"),
    [
        ([["Build", "Mount"], ["B3", "medium"]], "row 2: {variant}.csv has no mount 'medium', only hard, soft"),
        ([*BUILDS, ["B3", None, None], ["B1", "hard"]], "Rows 4 and 7 both describe build 'B1'"),
        ([["Build", "Mount", "Tyre"], ["B1", None, "x"]], "row 2: It is blank under 'Mount'"),
        ([["Build", "Mounts"], ["B1", "soft"]], "Unknown column 'mount'"),
        ([["Car", "Mount"], ["B1", "soft"]], "No column is headed 'Build'"),
    ],
)
def test_a_faulty_build_sheet_is_refused_with_its_place(tmp_path, builds, cause):
    write(tmp_path / "soft.csv", SOFT)
    write(tmp_path / "hard.csv", HARD)
    with pytest.raises(InputError) as refusal:
        parts(tmp_path, builds, files="{variant}.csv")
    assert cause in str(refusal.value)
