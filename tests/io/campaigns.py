"""Makes random campaigns that are independent of the simulator, and plants faults in them.

The tests of the quality checks use these to count false alarms and missed faults. All levels are in dB.
"""

from itertools import product

import numpy as np

import rnbench

FREQ = np.arange(20.0, 301, 2)
# The standard deviation in dB of each line between repeated runs, apart from the gains of whole spectra.
SCATTER = 0.8
# The standard deviation in dB of two gains between repeated runs: one of the whole run, and one of each channel.
GAINS = 0.3

# For each fault: whether it is in a microphone, and a function that gives the dB that it adds at each frequency.
FAULTS = {
    "15 dB too loud below 100 Hz": (True, lambda freq: 15.0 * (freq < 100)),
    "a hum of 35 dB": (True, lambda freq: 35.0 * (freq == 50)),
    "40 dB down above 200 Hz": (False, lambda freq: -40.0 * (freq > 200)),
    "fading to 50 dB down at 300 Hz": (False, lambda freq: -50 * np.clip((freq - 150) / 80, 0, 1)),
    "12 dB too loud from 120 to 160 Hz": (False, lambda freq: 12.0 * ((freq >= 120) & (freq <= 160))),
    "20 dB too loud everywhere": (False, lambda freq: np.full_like(freq, 20.0)),
}

_INPUTS = [rnbench.Channel(f"acceleration {index}", "acceleration", "dB re 1 µm/s²") for index in range(6)]
_TARGETS = [rnbench.Channel(f"pressure {index}", "pressure", "dB re 20 µPa") for index in range(6, 9)]
# The level of each channel at 0 Hz, [channels, 1].
_BASE_LEVELS = np.array([90] * len(_INPUTS) + [55] * len(_TARGETS))[:, None]
_PEAKS_PER_CHANNEL = 8
# Student's t with 5 degrees of freedom has a variance of 5 / 3. This factor makes that 1.
_UNIT_VARIANCE_FACTOR = np.sqrt(3 / 5)


def made_up(seed, builds=12, runs=2):
    """Return a dataset of random resonances that move with speed and build, with heavy-tailed scatter.

    Each build has `runs` runs at each of two speeds on each of two roads. The air temperature is a logged condition
    that has no effect.
    """
    rng = np.random.default_rng(seed)
    per_channel = _BASE_LEVELS.shape
    per_peak = (len(_BASE_LEVELS), _PEAKS_PER_CHANNEL, 1)
    centres = rng.uniform(25, 300, per_peak)
    heights = rng.uniform(3, 15, per_peak)
    floor = _BASE_LEVELS - rng.uniform(0, 0.05, per_channel) * FREQ

    spectra = []
    rows = []
    for build in range(builds):
        build_centres = centres * rng.normal(1, 0.02, per_peak)
        build_heights = heights + rng.normal(0, 1.5, per_peak)
        build_floor = floor + rng.normal(0, 1.2, per_channel)
        for speed, road in product((50, 100), ("cobbles", "asphalt")):
            true_levels = _true_levels(build_floor, build_centres, build_heights, speed, road)
            true_levels += rng.normal(0, 0.4)
            for run in range(runs):
                gains = rng.normal(0, GAINS) + rng.normal(0, GAINS, per_channel)
                scatter = SCATTER * _UNIT_VARIANCE_FACTOR * rng.standard_t(5, true_levels.shape)
                spectra.append(true_levels + gains + scatter)
                rows.append((f"P{build}-{road}-{speed}-{run}", f"P{build}", speed, road, rng.uniform(5, 25)))

    run_names, build_names, speeds, roads, temperatures = zip(*rows, strict=True)
    levels = np.array(spectra)
    return rnbench.Dataset(
        levels[:, : len(_INPUTS)],
        levels[:, len(_INPUTS) :],
        FREQ,
        build_names,
        channels=_INPUTS,
        target=_TARGETS,
        sample=run_names,
        conditions={"speed [km/h]": speeds, "road": roads, "air [°C]": temperatures},
    )


def _true_levels(floor, centres, heights, speed, road):
    """Return the levels without scatter, [channels, lines]: a floor, Lorentzian peaks, and the conditions' effects."""
    detuning = (FREQ - centres * (1 + speed / 2000)) / (0.04 * centres)
    peaks = (heights / (1 + detuning**2)).sum(axis=1)
    speed_effect = 30 * np.log10(speed / 50)
    road_effect = 14 - FREQ / 30 if road == "cobbles" else 0
    return floor + peaks + speed_effect + road_effect


def planted(dataset, fault, scope, seed=0):
    """Add a fault to a random channel of a dataset.

    Args:
        dataset: A dataset with at least six inputs.
        fault: A key of `FAULTS`.
        scope: Where the fault is: in one "run", in one "build", or in "all" runs.
        seed: The seed for the choice of the channel and the run.

    Returns:
        The faulty dataset, the channel's name, and the name of the run or build that a finding should blame,
        followed by a space. For "all" runs, that name is empty.
    """
    rng = np.random.default_rng(seed)
    is_in_microphone, added_db = FAULTS[fault]
    if is_in_microphone:
        channel_index = len(dataset.channels) + rng.integers(len(dataset.targets))
    else:
        channel_index = rng.integers(len(_INPUTS))
    run_index = rng.integers(len(dataset))
    build = dataset.group[run_index]
    is_in_build = dataset.group == build

    faulty_runs = {"run": run_index, "build": is_in_build, "all": slice(None)}[scope]
    spectra = dataset.spectra
    spectra[faulty_runs, channel_index] += added_db(dataset.freq)

    if scope == "all":
        culprit = ""
    elif scope == "run" and is_in_build.sum() > 1:
        culprit = dataset.sample[run_index]
    else:
        culprit = build
    return dataset.with_spectra(spectra), dataset.all_channels[channel_index].name, f"{culprit} "
