"""Campaigns that owe nothing to the simulator, and faults to plant in them."""

from itertools import product

import numpy as np

import rnbench

FREQ = np.arange(20.0, 301, 2)
SCATTER = 0.8  # dB in each line between repeats, without the gains of whole spectra
GAINS = 0.3  # dB between repeats: once for the whole run, and once for each channel

# Whether it is in a microphone, and the dB that it adds to each line.
FAULTS = {
    "15 dB too loud below 100 Hz": (True, lambda f: 15.0 * (f < 100)),
    "a hum of 35 dB": (True, lambda f: 35.0 * (f == 50)),
    "40 dB down above 200 Hz": (False, lambda f: -40.0 * (f > 200)),
    "fading to 50 dB down at 300 Hz": (False, lambda f: -50 * np.clip((f - 150) / 80, 0, 1)),
    "12 dB too loud from 120 to 160 Hz": (False, lambda f: 12.0 * ((f >= 120) & (f <= 160))),
    "20 dB too loud everywhere": (False, lambda f: 20.0 + 0 * f),
}


def made_up(seed, builds=12, runs=2):
    """Random peaks that move with speed and build, with heavy-tailed scatter and one logged condition."""
    rng = np.random.default_rng(seed)
    kinds = [("acceleration", "dB re 1 µm/s²", 90)] * 6 + [("pressure", "dB re 20 µPa", 55)] * 3
    channels = [rnbench.Channel(f"{kind} {index}", kind, unit) for index, (kind, unit, _) in enumerate(kinds)]
    centres, heights = rng.uniform(25, 300, (len(kinds), 8, 1)), rng.uniform(3, 15, (len(kinds), 8, 1))
    base = np.array([level for *_, level in kinds])[:, None] - rng.uniform(0, 0.05, (len(kinds), 1)) * FREQ
    rows, spectra = [], []
    for build in range(builds):
        tuned, own = centres * rng.normal(1, 0.02, centres.shape), heights + rng.normal(0, 1.5, heights.shape)
        level = base + rng.normal(0, 1.2, (len(kinds), 1))
        for speed, road in product((50, 100), ("cobbles", "asphalt")):
            peaks = (own / (1 + ((FREQ - tuned * (1 + speed / 2000)) / (0.04 * tuned)) ** 2)).sum(axis=1)
            truth = level + peaks + 30 * np.log10(speed / 50) + (road == "cobbles") * (14 - FREQ / 30)
            truth += rng.normal(0, 0.4)
            for run in range(runs):
                gains = rng.normal(0, GAINS) + rng.normal(0, GAINS, (len(kinds), 1))
                spectra.append(truth + gains + SCATTER * np.sqrt(3 / 5) * rng.standard_t(5, truth.shape))
                rows.append((f"P{build}-{road}-{speed}-{run}", f"P{build}", speed, road, rng.uniform(5, 25)))
    (sample, group, speed, road, warmth), spectra = zip(*rows, strict=True), np.array(spectra)
    conditions = {"speed [km/h]": speed, "road": road, "air [°C]": warmth}
    described = {"channels": channels[:6], "target": channels[6:], "sample": sample, "conditions": conditions}
    return rnbench.Dataset(spectra[:, :6], spectra[:, 6:], FREQ, group, **described)


def planted(data, fault, scope, seed=0):
    """The data with a fault in one "run", in one "build" or in "all" runs; its channel; and its run or build."""
    rng, (in_microphone, gains), spectra = np.random.default_rng(seed), FAULTS[fault], data.spectra
    index = len(data.channels) + rng.integers(len(data.targets)) if in_microphone else rng.integers(6)
    row = rng.integers(len(data))
    rows = {"run": row, "build": data.group == data.group[row], "all": slice(None)}[scope]
    spectra[rows, index] += gains(data.freq)
    has_other_runs = (data.group == data.group[row]).sum() > 1
    who = "" if scope == "all" else data.sample[row] if scope == "run" and has_other_runs else data.group[row]
    return data.with_spectra(spectra), data.described[index].name, f"{who} "
