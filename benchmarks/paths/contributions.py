"""Measure how well `rnbench paths` estimates each part's contribution to the sound at the ear, and when it ranks.

The truth is the sound that a part makes alone. The first four builds of each vehicle are checked in every band, and the
results are in per cent unless they say otherwise. `vehicles.py` describes the settings.

On the coupled car, the script also counts the vehicles on which the idle part is placed firmly within 10 dB of the
total: by the lower end of its interval, in any band, for the average build or for any single one. The idle part is a
bump stop that carries no sound.

Each estimate has a `level` and a 90 % interval from `low` to `high`, in dB. A band is `ranked` if rnbench trusts the
order of its parts. `unexplained` is the fraction of the measured power that the paths do not explain, and `unassigned`
is the fraction that follows the sensors but no part's stiffness.

    python benchmarks/paths/contributions.py [--settings ...] [--builds 8 16] [--vehicles 20] [--cache FOLDER]
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from coupled_truth import true_contributions
from threadpoolctl import threadpool_limits
from vehicles import VEHICLES, cached, measured_builds

from rnbench import Dataset, PathTables
from rnbench.datasets.simulator.coupled.vehicle import IDLE_PART
from rnbench.models.paths.contributions import contributions
from rnbench.models.paths.tables import path_tables
from rnbench.simulator import CoupledCampaign

CHECKED_BUILDS = 4
IDLE_LIMIT_DB = -10.0  # relative to the measured level


def true_spectra(setting: str, seed: int, cache: Path | None) -> list[np.ndarray]:
    """Return each part's true level in dB, [parts, lines], for each of the checked builds."""
    vehicle = VEHICLES[setting](seed)
    builds = range(CHECKED_BUILDS)
    if isinstance(vehicle, CoupledCampaign):
        return cached(cache, f"coupled-truth-{seed}", lambda: [true_contributions(vehicle, build) for build in builds])
    return [vehicle.true_contributions(build)[:-1] for build in builds]  # the last row is the wind


def answers(dataset: Dataset) -> list[PathTables]:
    """Return the answer of `paths` for each build in the dataset's order, and then for the average build."""
    by_microphone = contributions(dataset)
    # A cell is the runs of one build at one set of conditions. Only the first microphone, with the index 0, is used.
    build_of_cell = dataset.builds[by_microphone[0].build]
    by_build = [path_tables(by_microphone, dataset.schema, {0: build_of_cell == build}) for build in dataset.group]
    return [*by_build, path_tables(by_microphone, dataset.schema)]


def score_band(estimates: pd.DataFrame, true_levels: np.ndarray) -> dict[str, float]:
    """Compare the estimates for one build and band with the true levels in dB. Both have one row for each part."""
    loudest_three = np.argsort(-true_levels)[:3]
    errors = np.abs(estimates["level"].to_numpy() - true_levels)
    is_covered = (estimates["low"] <= true_levels) & (true_levels <= estimates["high"])
    is_ranked = estimates["ranked"].all()
    # The part that is named as the loudest counts as right if it is within 1 dB of the true loudest.
    is_loudest_right = true_levels[estimates["level"].argmax()] > true_levels.max() - 1
    return {
        "covered": 100 * np.mean(is_covered),
        "ranked": 100 * is_ranked,
        "loudest right if ranked": 100 * is_loudest_right if is_ranked else np.nan,
        "ranked wrongly": 100 * (is_ranked and not is_loudest_right),
        "loudest three within 3 dB": 100 * np.mean(errors[loudest_three] < 3),
        "median width of those, dB": np.median((estimates["high"] - estimates["low"]).to_numpy()[loudest_three]),
    }


def score_vehicle(dataset: Dataset, tables: list[PathTables], truths: list[np.ndarray]) -> Iterator[dict[str, object]]:
    """Yield the scores for each checked build and band, at the first microphone."""
    schema = dataset.schema
    parts = list(dict.fromkeys(channel.part for channel in dataset.channels if channel.is_design))
    for answer, truth in zip(tables, truths, strict=False):
        band_levels = np.full((len(parts), len(schema.bands)), -np.inf)
        carries_sound = np.isfinite(truth).all(axis=1)
        band_levels[carries_sound] = schema.levels(truth[carries_sound])
        for index, band in enumerate(schema.bands):
            estimates = answer.bands[answer.bands["band"] == band.name].set_index("part").loc[parts]
            totals = answer.band_totals.iloc[index]
            misfit = {"unexplained": 100 * totals["unexplained"], "unassigned": 100 * totals["unassigned"]}
            yield {"band": band.name} | score_band(estimates, band_levels[:, index]) | misfit


def highest_idle_level(tables: list[PathTables]) -> float:
    """Return the highest lower end of the idle part's intervals, in dB relative to the measured level."""
    rows = pd.concat(answer.bands.merge(answer.band_totals[["band", "measured"]]) for answer in tables)
    idle = rows[rows["part"] == IDLE_PART]
    return (idle["low"] - idle["measured"]).max()


def print_scores(setting: str, builds: int, seeds: range, cache: Path | None) -> None:
    """Print a table with a row for each band, and what became of the idle part."""
    rows = []
    idle_levels = []
    vehicles_ranked = 0
    for seed in seeds:
        dataset = measured_builds(setting, seed, cache).take(np.arange(builds))
        tables = answers(dataset)
        rows += score_vehicle(dataset, tables, true_spectra(setting, seed, cache))
        idle_levels.append(highest_idle_level(tables))
        vehicles_ranked += tables[-1].band_totals["ranked"].any()
    scores = pd.DataFrame(rows).set_index("band").astype(float)
    statistics = {name: "median" if name.startswith("median") else "mean" for name in scores}
    summary = scores.groupby("band", sort=False).agg(statistics)
    summary.loc["all bands"] = scores.agg(statistics)
    print(f"{setting}, {builds} builds\n{summary.round(1).to_string()}")
    print(f"The average build is ranked in some band on {vehicles_ranked} of {len(seeds)} vehicles.")
    if not np.isnan(idle_levels).all():
        blamed = np.count_nonzero(np.array(idle_levels) >= IDLE_LIMIT_DB)
        print(f"The idle part is firmly within 10 dB on {blamed}. Its highest lower end is {max(idle_levels):.1f} dB.")
    print(flush=True)


def main() -> None:
    """Print a table for each setting and number of builds."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--settings", nargs="+", choices=VEHICLES, default=["paths", "rig", "coupled", "subframes"])
    parser.add_argument("--first-seed", type=int, default=3000)
    parser.add_argument("--vehicles", type=int, default=20)
    parser.add_argument("--builds", type=int, nargs="+", default=[8, 16])
    parser.add_argument("--cache", type=Path, help="A folder in which to keep the simulated data.")
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.vehicles)
    with threadpool_limits(1):
        for setting in options.settings:
            for builds in options.builds:
                print_scores(setting, builds, seeds, options.cache)


if __name__ == "__main__":
    main()
