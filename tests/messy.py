"""A made-up campaign with several speeds, roads, seats and tyres, in which every true effect is known.

It is independent of rnbench's simulator. All effects add in dB, so tests can compare rnbench's estimates with the
constants below. A build is one variant of the vehicle, and a run is one measurement of it at one speed on one road.
"""

import numpy as np

from rnbench import Channel, Dataset

FREQ = np.arange(20.0, 301.0, 10.0)  # Hz
SEATS = [Channel(name, "pressure", "dB re 20 µPa") for name in ("driver", "rear")]
PARTS = ["bush", "mount", "idle"]  # "idle" has no effect
HUBS = [Channel(f"hub {axis}", "acceleration", "dB re 1 µm/s²") for axis in "xyz"]
CHANNELS = [Channel(name, "stiffness", "dB re 1 N/m", name) for name in PARTS] + HUBS

# The true effects.
SLOPES = np.array([[0.6, 0.0, 0.0], [-0.3, 0.5, 0.0]])  # dB at a seat per dB of a part's stiffness, [seats, parts]
TYRES = {"A": 0.0, "B": 2.0}  # dB at the seats, by brand
PER_BAR = 3.0  # dB at the seats per bar of tyre pressure
ROUGH = 5.0  # dB at the hubs and the seats on the rough road


def campaign(seed=0, builds=16, speeds=(50, 80), roads=("rough", "smooth"), parts=None, tyres=None, drift=0.0):
    """Generate a dataset with one run for each build, speed and road.

    Args:
        seed: Selects the builds and the noise. The shapes of the spectra are the same for all seeds.
        builds: The number of builds.
        speeds: The speeds in km/h, either for all builds or as one list for each build.
        roads: The names of the roads.
        parts: The stiffness in dB relative to nominal, [builds, parts]. Random by default.
        tyres: Each build's brand. By default drawn at random.
        drift: The rise of the seats' level from the first build to the last, in dB.
    """
    rng = np.random.default_rng(seed)
    if parts is None:
        parts = rng.uniform(-4, 4, (builds, len(PARTS)))
    if tyres is None:
        tyres = rng.permutation(["A", "B"] * builds)[:builds]
    pressure = rng.choice([2.2, 2.4, 2.6], builds)  # bar
    build, speed, road = _list_runs(builds, speeds, roads)
    run_count = len(build)

    # The road's excitation in dB, [runs, lines], which the hubs and the seats share.
    run_level = 20 * np.log10(speed / 50) + ROUGH * (road == "rough") + rng.normal(0, 0.5, run_count)
    excitation = run_level[:, None] + rng.normal(0, 1, (run_count, len(FREQ)))
    shapes = np.random.default_rng(0).normal(0, 3, (len(HUBS) + len(SEATS), len(FREQ)))
    hub_shapes, seat_shapes = np.split(shapes, [len(HUBS)])

    stiffness = np.broadcast_to(120 + parts[build, :, None], (run_count, len(PARTS), len(FREQ)))
    hubs = 100 + hub_shapes + excitation[:, None] + rng.normal(0, 0.2, (run_count, len(HUBS), len(FREQ)))
    tyre_effects = np.array([TYRES[tyre] for tyre in tyres]) + PER_BAR * (pressure - 2.4)
    common_effects = tyre_effects + np.linspace(0, drift, builds)
    build_effects = parts @ SLOPES.T + common_effects[:, None]  # [builds, seats]
    seats = 55 + seat_shapes + excitation[:, None] + build_effects[build, :, None]
    return Dataset(
        np.hstack([stiffness, hubs]),
        seats + rng.normal(0, 0.2, seats.shape),
        FREQ,
        [f"V{seed}-{index + 1}" for index in build],
        channels=CHANNELS,
        target=SEATS,
        conditions={"speed [km/h]": speed, "road": road},
        factors={"Tyre": np.array(tyres)[build], "Pressure [bar]": pressure[build]},
        name="messy",
    )


def _list_runs(builds, speeds, roads):
    """Return three arrays with the build, the speed and the road of each run."""
    speeds_by_build = speeds if np.ndim(speeds) == 2 else [speeds] * builds
    runs = []
    for build in range(builds):
        for speed in speeds_by_build[build]:
            runs += [(build, speed, road) for road in roads]
    return tuple(np.array(column) for column in zip(*runs, strict=True))


def without(dataset, rows, spectra, value=np.nan):
    """Return a copy in which some channels are missing or dead in some runs.

    Args:
        dataset: The dataset to copy.
        rows: The indices of the runs.
        spectra: The indices of the channels, counting the inputs first and then the microphones.
        value: NaN for a missing channel, or a constant level for a dead one.
    """
    values = dataset.spectra
    values[np.ix_(rows, spectra)] = value
    return dataset.with_spectra(values).rebuild()
