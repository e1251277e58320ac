"""A supplier's table for `whatif --part`, as suppliers lay it out and as people save it."""

import numpy as np
import pytest

from rnbench import Channel, InputError
from rnbench.io.supplier_tables import read_supplier_table
from tests.io.writing import wide, write

FREQ = np.array([20.0, 100.0, 250.0])
MOUNT = [Channel(f"mount {axis}", "stiffness", "dB re 1 N/m", "mount") for axis in "xz"]
ROD = [Channel("rod stiffness", "stiffness", "N/mm", "rod")]
DAMPER = [Channel("damper rate at 0.1 m/s", "damping", "dB re 1 N·s/m", "damper")]
# In N/mm, x is 310.5 at all frequencies, and z is 100 times the root of the frequency in Hz.
MOUNT_N_PER_M = 1000 * np.array([[310.5] * 3, 100 * np.sqrt(FREQ)])
CLEAN = "Frequency [Hz],x [N/mm],z [N/mm]\n16,310.5,400\n100,310.5,1000\n400,310.5,2000\n"

LAYOUTS = {
    "clean": CLEAN,
    "utf-16 with tabs": CLEAN.replace(",", "\t").encode("utf-16"),
    "title and footer": f"Top mount 4711 at a preload of 3 kN\n\n{CLEAN}\nMeasured at 23 °C\n",
    "german": "Frequenz [Hz];Cdyn Z [N/mm];Cdyn X [N/mm]\n16;400;310,5\n100;1.000;310,5\n400;2.000;310,5\n",
    "row of units": "Frequency,X-direction,Z-direction\nHz,N/mm,kN/mm\n16,310.5,0.4\n400,310.5,2\n",
    "falling frequencies": "f (Hz),Kx (N/mm),Kz (N/mm)\n400,310.5,2000\n16,310.5,400\n",
    "static value": CLEAN.replace("\n16,", "\n0,200,250\n16,"),
    "spare columns": "Hz,x [N/mm],phase x [deg],y [N/mm],z [N/mm]\n16,310.5,4,9,400\n400,310.5,6,9,2000\n",
    "long": "Direction,Frequency [Hz],Stiffness [N/mm]\nx,16,310.5\nx,400,310.5\nz,16,400\nz,400,2000\n",
}


def values(tmp_path, content, channels, variant="", name="table.csv"):
    """Return the table's values at `FREQ` in the linear units of the channels, and its notes."""
    table = read_supplier_table(write(tmp_path / name, content), variant, channels, FREQ)
    return 10 ** (table.levels / 20), table.notes


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_stiffness(tmp_path, layout):
    stiffness, _ = values(tmp_path, LAYOUTS[layout], MOUNT)
    np.testing.assert_allclose(stiffness, MOUNT_N_PER_M)


def test_what_is_left_out_or_assumed_is_told(tmp_path):
    _, notes = values(tmp_path, wide({"x [N/mm]": 1, "y [N/mm]": 2, "z [N/mm]": 3}, [50, 400]), MOUNT)
    assert notes == [
        "Extrapolated below 50 Hz by holding the end of the table",
        "Left out y, which the model does not have",
    ]
    stiffness, notes = values(tmp_path, wide({"z [kN/mm]": 1.2}, [10, 400]), ROD)
    np.testing.assert_allclose(stiffness, [[1200] * 3])  # The model's channel is in N/mm.
    assert notes == ["Took 'z' for the model's channel 'rod stiffness'"]


@pytest.mark.parametrize(
    ("name", "content", "advice"),
    [
        ("a.xlsx", {"Soft": wide({"k [N/mm]": 300}), "Hard": wide({"k [N/mm]": 600})}, '"a.xlsx:Soft"'),
        ("a.csv", wide({"Soft [N/mm]": 300, "Hard [N/mm]": 600}), '"FILE:soft"'),
        ("a.csv", "Part number,Hz,k [N/mm]\nSoft,10,300\nSoft,99,300\nHard,10,600\nHard,99,600\n", '"a.csv:Soft"'),
    ],
)
def test_one_of_several_variants_must_be_chosen(tmp_path, name, content, advice):
    stiffness, _ = values(tmp_path, content, ROD, "hard", name)
    np.testing.assert_allclose(stiffness, 600)
    with pytest.raises(InputError, match=advice):
        values(tmp_path, content, ROD, "", name)
    with pytest.raises(InputError, match="Unknown variant 'medium'"):
        values(tmp_path, content, ROD, "medium", name)


def test_rebound_and_compression_are_averaged_but_two_dampers_are_not(tmp_path):
    velocities = np.array([0.05, 0.2])
    strokes = wide({"Rebound [N]": 3000 * velocities, "Bump [N]": 1000 * velocities}, velocities, "Velocity [m/s]")
    np.testing.assert_allclose(values(tmp_path, strokes, DAMPER)[0], 2000, rtol=1e-4)
    dampers = [["Velocity [m/s]", "comfort [N]", "sport [N]"], *strokes[1:]]
    np.testing.assert_allclose(values(tmp_path, dampers, DAMPER, "sport")[0], 1000, rtol=1e-4)
    with pytest.raises(InputError, match="variants comfort, sport"):
        values(tmp_path, dampers, DAMPER)


@pytest.mark.parametrize(
    ("forces", "velocities", "has_one_direction"),
    [
        ({"Rebound [N]": [150, 600]}, [0.05, 0.2], True),
        ({"Rebound [N]": [150, 600], "Bump [N]": [50, 200]}, [0.05, 0.2], False),
        ({"Force [N]": [-200, 600]}, [-0.2, 0.2], False),
    ],
)
def test_a_damper_with_only_one_direction_is_told(tmp_path, forces, velocities, has_one_direction):
    _, notes = values(tmp_path, wide(forces, velocities, "Velocity [m/s]"), DAMPER)
    assert any("only one direction" in note for note in notes) == has_one_direction


@pytest.mark.parametrize(
    ("content", "channels", "cause"),
    [
        ("", MOUNT, "It is empty"),
        (CLEAN.replace("1000", ""), MOUNT, "curve 'z'"),
        (CLEAN.replace("1000", "0"), MOUNT, "Its z is zero"),
        (CLEAN.replace("400,310.5,2000", "100,310.5,2000"), MOUNT, "100"),
        ("Hz;x [N/mm];z [N/mm]\n16;1.200;2.400\n400;1.300;2.500\n", MOUNT, "decimals or thousands. Leave out"),
        (wide({"x [N/mm]": 1, "static z [N/mm]": 2, "dynamic z [N/mm]": 3}), MOUNT, "needs one column for 'z'"),
        (wide({"x [N/mm]": 1}), MOUNT[1:], "needs one column for 'z', but the file has 'x'"),
        (wide({"Force [N]": [10, 50]}, [0.01, 0.05], "Velocity [m/s]"), DAMPER, "ends at 0.05 m/s, but .* at 0.1 m/s"),
        (wide({"k [N/mm]": 1}), [Channel("rod", "stiffness", "dB", "rod")], "cannot be converted"),
    ],
)
def test_an_unclear_table_is_refused_with_its_cause(tmp_path, content, channels, cause):
    with pytest.raises(InputError, match=f"table.csv: .*{cause}"):
        values(tmp_path, content, channels)
