"""A campaign of speeds, roads, seats and tyres whose every effect is known. It owes nothing to the simulator."""

import numpy as np

from rnbench import Channel, Dataset

FREQ = np.arange(20.0, 301.0, 10.0)
SEATS = [Channel(name, "pressure", "dB re 20 µPa") for name in ("driver", "rear")]
PARTS = ["bush", "mount", "idle"]
CHANNELS = [Channel(name, "stiffness", "dB re 1 N/m", name) for name in PARTS] + [
    Channel(f"hub {axis}", "acceleration", "dB re 1 µm/s²") for axis in "xyz"
]
SLOPES = np.array([[0.6, 0.0, 0.0], [-0.3, 0.5, 0.0]])  # dB at each seat for a dB of each part
TYRES, PER_BAR, ROUGH = {"A": 0.0, "B": 2.0}, 3.0, 5.0  # dB


def campaign(seed=0, builds=16, speeds=(50, 80), roads=("rough", "smooth"), parts=None, tyres=None, drift=0.0):
    """`speeds` is those of all builds, or a list for each. `drift` is in dB over the campaign."""
    rng, shapes = np.random.default_rng(seed), np.random.default_rng(0).normal(0, 3, (5, len(FREQ)))
    parts = rng.uniform(-4, 4, (builds, 3)) if parts is None else parts
    tyres = rng.permutation(["A", "B"] * builds)[:builds] if tyres is None else tyres
    pressure, own = rng.choice([2.2, 2.4, 2.6], builds), speeds if np.ndim(speeds) == 2 else [speeds] * builds
    runs = [(build, speed, road) for build in range(builds) for speed in own[build] for road in roads]
    build, speed, road = map(np.array, zip(*runs, strict=True))
    drive = 20 * np.log10(speed / 50) + ROUGH * (road == "rough") + rng.normal(0, 0.5, len(runs))
    drive = drive[:, None] + rng.normal(0, 1, (len(runs), len(FREQ)))
    tables = np.broadcast_to(120 + parts[build, :, None], (len(runs), 3, len(FREQ)))
    hubs = 100 + shapes[:3] + drive[:, None] + rng.normal(0, 0.2, tables.shape)
    design = np.array([TYRES[tyre] for tyre in tyres]) + PER_BAR * (pressure - 2.4) + np.linspace(0, drift, builds)
    Y = 55 + shapes[3:] + drive[:, None] + (parts @ SLOPES.T + design[:, None])[build, :, None]
    return Dataset(
        np.hstack([tables, hubs]),
        Y + rng.normal(0, 0.2, Y.shape),
        FREQ,
        [f"V{seed}-{index + 1}" for index in build],
        channels=CHANNELS,
        target=SEATS,
        conditions={"speed [km/h]": speed, "road": road},
        factors={"Tyre": np.array(tyres)[build], "Pressure [bar]": pressure[build]},
        name="messy",
    )


def without(data, rows, spectra, value=np.nan):
    """With some of its inputs, and then targets, missing or dead in some rows."""
    values = data.spectra
    values[np.ix_(rows, spectra)] = value
    return data.with_spectra(values).rebuild()
