"""`whatif --part` and `suggest` with named variants, on a made-up vehicle whose response to every table is known.

The level at each line rises by `MOUNT_SLOPE` dB for each dB of the mount's z stiffness at that line. The mount's other
axes do nothing, which no build can reveal. The strut's spring and damper are bought together.
"""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import rnbench
from rnbench import Channel, Dataset, InputError
from tests.io.writing import wide, write

FREQ = np.arange(20.0, 301.0, 2.0)
BOOM = (FREQ >= 20) & (FREQ <= 60)
MOUNT_SLOPE = 0.8
MOUNT_AXES = np.array([300.0, 500.0, 1000.0])  # N/mm for the variant "medium"
MOUNTS = {"soft": 0.6, "medium": 1.0, "hard": 1.5}
STRUTS = {"comfort": (20.0, 3000.0), "sport": (30.0, 2000.0)}  # N/mm and Ns/m
STRUT_SLOPES = np.array([0.5, 0.2])
ROD_SLOPE = 0.3
CHANNELS = [
    *(Channel(f"top mount {axis}", "stiffness", "N/mm", "top mount") for axis in "xyz"),
    Channel("strut spring", "stiffness", "N/mm", "strut"),
    Channel("strut rate at 0.1 m/s", "damping", "Ns/m", "strut"),
    Channel("rod", "stiffness", "N/mm", "rod"),
    Channel("stop", "stiffness", "N/mm", "stop"),
    Channel("hub", "acceleration", "dB re 1 µm/s²"),
]


def decibels(values):
    return 20 * np.log10(values)


def vehicle(soft_shape=1.0):
    """Return 18 builds. B01 has the hard mount and the sport strut, and the stop never changes."""
    rng = np.random.default_rng(0)
    designs = [(mount, strut) for mount in MOUNTS for strut in STRUTS] * 3
    designs = [designs[-1], *(designs[index] for index in rng.permutation(17))]
    X = np.empty((len(designs), len(CHANNELS), len(FREQ)))
    for tables, (mount, strut) in zip(X, designs, strict=True):
        tables[:] = np.array(
            [*MOUNTS[mount] * MOUNT_AXES, *STRUTS[strut], rng.uniform(700, 1400), 50, rng.normal(100)]
        )[:, None]
        tables[:3] *= soft_shape if mount == "soft" else 1
    y = np.tensordot(decibels(X[:, 2:6]), [MOUNT_SLOPE, *STRUT_SLOPES, ROD_SLOPE], (1, 0)) - 40
    return Dataset(
        X,
        y + rng.normal(0, 0.1, y.shape),
        FREQ,
        [f"B{build + 1:02}" for build in range(len(designs))],
        channels=CHANNELS,
        target=Channel("driver", "pressure", "dB re 20 µPa"),
        variants={"top mount": [mount for mount, _ in designs], "strut": [strut for _, strut in designs]},
    )


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("real parts") / "car.model"
    rnbench.fit(vehicle(), out=path)
    return rnbench.load_model(path)


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def mount_file(factors, freq=FREQ):
    """Write a table that is the hard mount times some factors, [axes, lines] or less."""
    values = np.broadcast_to(MOUNTS["hard"] * MOUNT_AXES[:, None] * factors, (3, len(freq)))
    columns = {f"{axis} [N/mm]": row for axis, row in zip("xyz", values, strict=True)}
    return write(Path("new.csv").resolve(), wide(columns, freq))


def boom(model, **changes):
    return rnbench.whatif(model, build="B01", **changes).iloc[0]


def test_a_variant_is_asked_for_by_its_name_in_any_spelling(model):
    answer = boom(model, part={"Top_Mount": " SOFT"})
    assert (answer["part"], answer["verdict"], answer["note"]) == ("top mount: soft", "quieter", "")
    assert answer["effect"] == pytest.approx(MOUNT_SLOPE * decibels(0.6 / 1.5), abs=0.2)
    scaled = boom(model, scale={"top mount": 0.6 / 1.5})
    np.testing.assert_allclose(*(row[["effect", "low", "high"]].astype(float) for row in (answer, scaled)), atol=1e-3)
    assert boom(model, part={"top mount": "hard"})[["effect", "low", "high"]].tolist() == pytest.approx([0, 0, 0])


def test_a_variant_replaces_stiffness_and_damping_and_combines_with_a_scale_factor(model):
    strut_effect = STRUT_SLOPES @ decibels(np.divide(STRUTS["comfort"], STRUTS["sport"]))
    answer = boom(model, part={"strut": "comfort"}, scale={"rod": 0.9})
    assert answer["part"] == "strut: comfort + rod"
    assert answer["effect"] == pytest.approx(strut_effect + ROD_SLOPE * decibels(0.9), abs=0.2)
    assert boom(model, part={"strut damping": "comfort"})["note"] == "not varied on its own"


@pytest.mark.parametrize(
    ("name", "content", "source"),
    [
        ("a.csv", "Frequency [Hz],x [N/mm],y [N/mm],z [N/mm]\n10,180,300,600\n400,180,300,600\n", "a.csv"),
        ("a.csv", "f [Hz];Kz [kN/mm];Kx [kN/mm];Ky [kN/mm]\n10;0,6;0,18;0,3\n400;0,6;0,18;0,3\n", "a.csv"),
        ("a.xlsx", wide({f"Stiffness {a} [N/m]": 600 * k for a, k in zip("XYZ", MOUNT_AXES, strict=True)}), "a.xlsx"),
        (
            "a.csv",
            "Variant,Hz,x [N/mm],y [N/mm],z [N/mm]\nA,10,1,1,1\nA,99,1,1,1\nB,10,180,300,600\nB,99,180,300,600\n",
            "a.csv:b",
        ),
    ],
)
def test_a_table_of_the_soft_mount_gives_its_answer_in_any_unit_and_layout(model, tmp_path, name, content, source):
    write(tmp_path / name, content)
    answers = [boom(model, part={"top mount": source}), boom(model, part={"top mount": "soft"})]
    np.testing.assert_allclose(*(row[["effect", "low", "high"]].astype(float) for row in answers), atol=1e-3)


def test_a_damper_is_evaluated_at_the_velocity_of_training_and_a_value_needs_no_file(model, tmp_path):
    # This friction absorbs as much as the comfort strut at 0.1 m/s, and twice as much at the default of 0.05 m/s.
    force = 3000 * 0.1 * np.pi / 4
    write(tmp_path / "damper.csv", wide({"Force [N]": force}, [1e-6, 0.3], "Velocity [m/s]"))
    answer = boom(model, part={"strut damping": tmp_path / "damper.csv", "strut stiffness": "0,02 kN/mm"})
    assert answer["effect"] == pytest.approx(boom(model, part={"strut": "comfort"})["effect"], abs=0.01)


def test_a_table_with_the_same_mean_level_acts_at_each_frequency(model):
    tilt = np.linspace(4, -4, len(FREQ))  # in dB: stiffer in the boom, and softer at the top
    variant = rnbench.Variant(model, part={"top mount": mount_file(10 ** ((tilt - 4) / 20))}, build="B01")
    spectra = variant.spectra()
    np.testing.assert_allclose(spectra["predicted"] - spectra["start"], MOUNT_SLOPE * (tilt - 4), atol=0.6)
    assert set(variant.effects()["note"]) == {"beyond the builds"}
    assert "varies with frequency" in variant.remarks[-1]

    answer = boom(model, part={"top mount": mount_file(10 ** (-tilt / 20))})
    assert answer["low"] < MOUNT_SLOPE * -tilt[BOOM].mean() < answer["high"] < 0


def test_an_untested_ratio_of_the_axes_gets_an_interval_that_holds_the_truth(model):
    factors = 10 ** (np.array([[1.5], [1.5], [-3.0]]) / 20)  # The mean level stays the same.
    variant = rnbench.Variant(model, part={"top mount": mount_file(factors)}, build="B01")
    answer = variant.effects().iloc[0]
    assert answer["low"] < MOUNT_SLOPE * -3 < answer["high"]
    assert answer["verdict"] == "cannot tell"
    # A limit that the start meets with ease is no longer certain to be met.
    start_level = 10 * np.log10(np.sum(10 ** (variant.spectra()["start"][BOOM] / 10)))
    against = variant.against({"boom": start_level + 1}).iloc[0]
    assert against["start_probability"] > 0.99
    assert 0.4 < against["probability"] < 0.9


def test_predict_widens_its_intervals_for_such_a_table_too(model):
    build = vehicle().take([0])
    widths = []
    for axis_factors in ([1, 1, 1], [1.2, 1.2, 1 / 1.2**2]):
        data = build.replace(X=build.X * np.array([*axis_factors, 1, 1, 1, 1, np.nan])[:, None])
        levels = rnbench.predict(model, data.without_target()).levels
        widths.append((levels["high"] - levels["low"])[0])
    assert widths[1] > 3 * widths[0]


def test_a_shape_that_the_builds_had_is_not_counted_twice():
    shape = (FREQ / 100) ** 0.15
    fitted = rnbench.fit(vehicle(soft_shape=shape))
    variant = rnbench.Variant(fitted, part={"top mount": "soft"}, build="B01")
    spectra = variant.spectra()
    truth = MOUNT_SLOPE * decibels(shape * 0.6 / 1.5)
    np.testing.assert_allclose(spectra["predicted"] - spectra["start"], truth, atol=0.5)
    assert set(spectra["note"]) == {""}
    assert not variant.remarks
    best = rnbench.suggest(fitted, build="B01", change=1, band="boom").iloc[0]
    assert best[["effect", "low", "high"]].tolist() == pytest.approx(
        variant.effects().loc[0, ["effect", "low", "high"]].tolist()
    )


def test_a_new_shape_of_a_part_that_never_changed_has_no_answer(model, tmp_path):
    write(tmp_path / "stop.csv", wide({"k [N/mm]": 50 * 10 ** np.linspace(-0.1, 0.1, len(FREQ))}, FREQ))
    answer = boom(model, part={"stop": "stop.csv"})
    assert np.isnan(answer["effect"])
    assert answer["note"] == "not varied on its own"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (wide({"x": 300, "y": 500, "z": 900}), r"No column has a unit .* 'x' \(no unit\)"),
        (wide({"x [N/mm]": 300, "y [N/mm]": 500}), "needs one column for 'z', but the file has 'x', 'y'"),
        (wide({"x [N/mm]": 300, "y [N/mm]": 500, "z": 900}), "one column for 'z'.*Left out the columns z"),
        (wide({"Stiffness [N/mm]": 300}), "needs one column for 'x'"),
        (wide({f"{axis} [Ns/m]": 300 for axis in "xyz"}), "It gives damping, but .* is stiffness"),
        (wide({f"{axis} [N/m]": 500 for axis in "xyz"}), "top mount z at 20 Hz is 1,200.0 times lower than in any"),
        (
            wide({f"{axis} [N/mm]": 500 for axis in "xyz"}, [1, 5]),
            "covers 1 to 5 Hz, but the model's lines are from 20",
        ),
        ("Variant,Hz,z [N/mm]\nA,10,1\nA,99,1\nB,10,1\nB,99,1\n", 'variants A, B. Choose one, as in "new.csv:A"'),
    ],
)
def test_an_unclear_table_is_refused(model, tmp_path, content, cause):
    write(tmp_path / "new.csv", content)
    with pytest.raises(InputError, match=cause):
        rnbench.whatif(model, part={"top mount": "new.csv"})


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"part": {"top mount": "sofft"}}, "Did you mean 'soft'"),
        ({"part": {"top mount": 0.7}}, "For a scale factor, use --scale"),
        ({"part": {"rod": "soft"}}, "names no variants"),
        ({"part": {"rod": "1,250 N/mm"}}, "decimals or thousands"),
        ({"part": {"top mount": "absent.csv"}}, "no file absent.csv"),
        ({"part": {"mount top": "soft"}}, "Unknown part"),
        ({"part": {"strut": "sport", "strut damping": "comfort"}}, "named twice"),
        ({"part": {"strut": "sport"}, "scale": {"strut damping": 0.8}}, "both scaled and replaced"),
    ],
)
def test_an_unclear_request_is_refused(model, changes, cause):
    with pytest.raises(InputError, match=cause):
        rnbench.whatif(model, **changes)


def test_suggestions_name_whole_variants_and_agree_with_whatif(model):
    best = rnbench.suggest(model, build="B01", band="boom", change=2, hold=["rod"]).iloc[0]
    assert best[["top mount variant", "strut variant", "changes"]].tolist() == ["soft", "comfort", 2]
    assert best[["top mount", "strut stiffness", "strut damping"]].tolist() == pytest.approx([0.4, 2 / 3, 1.5])
    answer = boom(model, part={"top mount": "soft", "strut": "comfort"})
    assert best[["effect", "low", "high"]].tolist() == pytest.approx(answer[["effect", "low", "high"]].tolist())

    held = rnbench.suggest(model, build="B01", hold=["strut damping"], bounds={"top mount": (0.5, 1)})
    assert set(held["strut variant"]) == {"sport"}
    assert set(held["top mount variant"]) <= {"medium", "hard"}
    assert set(rnbench.suggest(model, "learn", count=3)["top mount variant"]) <= set(MOUNTS)


def test_the_commands_and_the_page_name_the_variants_and_state_assumptions(cli, model, tmp_path):
    model.save("car.model")
    assert "top mount: soft" in cli("suggest", "car.model", "--build", "B01", "--out", "next.csv").stdout
    assert pd.read_csv("next.csv")["top mount variant"][0] == "soft"

    mount_file(0.8, freq=[10, 200])
    write(tmp_path / "limit.csv", "Band,Limit [dB]\nboom,80\n")
    options = ["--part", "top mount=new.csv", "--part", "strut=comfort", "--scale", "rod=0.9", "--limit", "limit.csv"]
    output = cli("whatif", "car.model", "--build", "B01", *options, "--spectra", "s.csv", "--out", "page.html").stdout
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    for text in (output, page):
        assert "top mount: new.csv, strut: comfort, rod x 0.9" in text
        assert "Extrapolated above 200 Hz by holding the end of the table: top mount." in text
    assert "top mount: soft" in page
    assert pd.read_csv("s.csv")["predicted"].notna().all()
