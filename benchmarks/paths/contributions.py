"""Measure how well `rnbench paths` estimates each part's contribution to the sound at the ear.

The truth is the sound that a part makes alone. It is known for the simulator's preset `paths`, and for the made-up
machine of tests/rig.py. Every build of several vehicles is checked in every band. The results are in per cent.

    python benchmarks/paths/contributions.py [--first-seed 2000] [--vehicles 10] [--builds 16]
"""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from rnbench.datasets.simulator import Recordings
from rnbench.models.paths.contributions import contributions
from rnbench.models.paths.tables import path_tables

sys.path.append(str(Path(__file__).parents[2]))
from tests.rig import Rig

# Each makes a vehicle from a seed.
SETTINGS = {"paths": lambda seed: Recordings("paths", seed), "rig": Rig}


def score_band(estimates: pd.DataFrame, true_levels: np.ndarray) -> dict[str, float]:
    """Compare the estimates for one build and band with the true levels in dB. Both have one row for each part."""
    errors = np.abs(estimates["level"].to_numpy() - true_levels)
    errors_of_loudest_three = errors[np.argsort(-true_levels)[:3]]
    is_covered = (estimates["low"] <= true_levels) & (true_levels <= estimates["high"])
    return {
        "loudest right, or within 1 dB": true_levels[estimates["level"].argmax()] > true_levels.max() - 1,
        "each of three within 3 dB": np.mean(errors_of_loudest_three < 3),
        "all three within 3 dB": errors_of_loudest_three.max() < 3,
        "covered": np.mean(is_covered),
        "called inseparable": np.mean(estimates["note"] != ""),
    }


def score_vehicle(vehicle: Recordings | Rig, builds: int) -> Iterator[dict[str, object]]:
    """Yield the scores for each build and band, at the first microphone."""
    dataset = vehicle.dataset(range(builds))
    schema = dataset.schema
    by_microphone = contributions(dataset)
    parts = list(dict.fromkeys(channel.part for channel in dataset.channels if channel.is_design))
    for build, build_name in enumerate(dataset.group):
        is_this_build = dataset.builds[by_microphone[0].build] == build_name
        estimates = path_tables(by_microphone, schema, {0: is_this_build}).bands
        true_spectra = vehicle.true_contributions(build)[:-1]  # the last row is the wind
        for band, true_levels in zip(schema.bands, schema.levels(true_spectra).T, strict=True):
            band_estimates = estimates[estimates["band"] == band.name].set_index("part").loc[parts]
            yield {"band": band.name} | score_band(band_estimates, true_levels)


def main() -> None:
    """Print a table for each setting, with a row for each band."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--first-seed", type=int, default=2000)
    parser.add_argument("--vehicles", type=int, default=10)
    parser.add_argument("--builds", type=int, default=16)
    options = parser.parse_args()
    for name, make_vehicle in SETTINGS.items():
        rows = []
        for seed in range(options.first_seed, options.first_seed + options.vehicles):
            rows += score_vehicle(make_vehicle(seed), options.builds)
        percentages = pd.DataFrame(rows).set_index("band").astype(float) * 100
        summary = pd.concat([percentages.groupby("band", sort=False).mean(), percentages.agg(["mean"])])
        print(f"{name}\n{summary.round(1).to_string()}\n", flush=True)


if __name__ == "__main__":
    main()
