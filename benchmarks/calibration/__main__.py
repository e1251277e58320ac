"""Measure how often rnbench's verdicts on pairs of models are wrong.

Each study generates many made-up (made_up.py) or simulated campaigns. On each, it measures the models' held-out errors
and their true errors on further builds (measuring.py). It then checks the verdicts of several decision rules against
the truth (rules.py), and prints the error rates in per cent.

A campaign is a set of measured builds, which are physical variants of one vehicle. A verdict says that one model of a
pair is better, that both are equivalent, or that this is undecided.

    python -m benchmarks.calibration [STUDY]...
"""

import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import click
import numpy as np
import pandas as pd
from rich.progress import track
from threadpoolctl import threadpool_limits

from benchmarks.calibration import rules
from benchmarks.calibration.made_up import KINDS
from benchmarks.calibration.measuring import ALL_KINDS, METRICS, SIMULATOR, Design, Measured, measure
from rnbench import stats
from rnbench.benchmark.results.comparisons import DEFAULT_MARGIN_DB
from rnbench.stats.builds import CAMPAIGN_GROWTH_FACTORS

FIRST_SEED = 1000  # the rules were chosen on seeds under 300
BASELINES = ("mean", "knn", "ridge", "ridge-per-line", "pls", "gp")
# Twelve models that see different channels, and two networks: as many as the default suites compare.
WITH_NETWORKS = (
    *BASELINES,
    *("ridge@hub", "gp@hub", "knn@hub", "ridge-per-line@hub"),
    *("ridge@part", "gp@part"),
    *("cnn", "lstm"),
)
# Fourteen models for the simulator's channels.
ON_SIMULATOR = (
    *BASELINES,
    *("ridge@knuckle", "gp@knuckle", "knn@knuckle", "ridge-per-line@knuckle"),
    *("ridge@front", "gp@front"),
    *("knn@rear", "gp@rear"),
)


class Study(NamedTuple):
    """A set of designs, and the number of campaigns that are generated for each."""

    campaigns: int
    designs: list[Design]


# The protocol "family" holds out the builds of whole donor vehicles, and "forward" holds out the latest builds.
STUDIES = {
    "kinds": Study(400, [Design(kind) for kind in KINDS]),
    "8-builds": Study(200, [Design(kind, builds=8) for kind in KINDS]),
    "24-builds": Study(200, [Design(kind, builds=24) for kind in KINDS]),
    "200-splits": Study(200, [Design(kind, splits=200) for kind in KINDS]),
    "family": Study(
        200,
        [
            Design("families", builds=16, splits=5, protocol="family", families=4),
            Design("families", builds=24, splits=5, protocol="family", families=4),
            Design("families", builds=24, splits=5, protocol="family", families=8),
        ],
    ),
    "forward": Study(200, [Design("drift", builds, splits=5, protocol="forward") for builds in (16, 24)]),
    "networks": Study(64, [Design(ALL_KINDS, splits=10, models=WITH_NETWORKS)]),
    "simulator": Study(40, [Design(SIMULATOR, models=ON_SIMULATOR)]),
    "more-builds": Study(32, [Design(SIMULATOR, splits=5, models=BASELINES), Design(ALL_KINDS, splits=5)]),
}


def _analyses(design: Design) -> Iterator[tuple[rules.Rule, str, int]]:
    """Yield the combinations of rule, metric and number of splits to assess."""
    split_counts = (5, 10, 20) if design.splits <= 20 else (design.splits,)
    for splits in split_counts:
        if splits <= design.splits:
            yield rules.by_build, "rmse", splits
    # Without `models`, the cheap models of stand_ins.py compete, which are scored only by their RMSE.
    if design.models:
        for metric in METRICS[1:]:
            yield rules.by_build, metric, design.splits
    # The rules over splits are assessed only where builds are held out at random.
    if design.protocol == "grouped":
        yield rules.by_split, "rmse", design.splits
        yield rules.paired_t, "rmse", design.splits


def _error_rates(design: Design, campaigns: list[Measured]) -> pd.DataFrame:
    rows = {}
    for rule, metric, splits in _analyses(design):
        selected = [rules.first_splits(measured, metric, splits) for measured in campaigns]
        rows[rule.__name__, metric, splits] = rules.assess(rule, selected, design, metric)
    return pd.DataFrame(rows).T


def _settled_by_more_builds(design: Design, seeds: range, cache: Path) -> pd.DataFrame:
    """Check rnbench's estimate of how many more builds would decide a pair, by adding builds.

    Returns:
        The percentage of pairs that are decided. A row is one estimate, and a column the number of builds added.
    """

    def compare_pairs(seed: int, added_builds: int):
        measured = measure(replace(design, builds=design.builds + added_builds), seed, cache)
        errors = rules.held_out(rules.first_splits(measured, "rmse", design.splits), "rmse")
        return stats.by_build(errors, DEFAULT_MARGIN_DB)

    # These are the numbers of added builds that rnbench can give as its estimate.
    additions = [int(np.ceil(design.builds * (growth - 1))) for growth in CAMPAIGN_GROWTH_FACTORS]
    tables = []
    for seed in track(seeds, "more builds", transient=True):
        estimates = compare_pairs(seed, 0).more_builds
        is_decided = {added: compare_pairs(seed, added).verdict != "undecided" for added in additions}
        tables.append(pd.DataFrame(is_decided, index=estimates))
    by_estimate = pd.concat(tables).rename_axis("estimate").groupby("estimate")
    return (100 * by_estimate.mean()).assign(pairs=by_estimate.size())


def _run_study(name: str, seeds: range, cache: Path) -> pd.DataFrame:
    tables = {}
    for design in STUDIES[name].designs:
        label = f"{design.kind}, {design.builds} builds"
        if name == "family":
            label += f" in {design.families}"
        if name == "more-builds":
            tables[label] = _settled_by_more_builds(design, seeds, cache)
        else:
            campaigns = [measure(design, seed, cache) for seed in track(seeds, label, transient=True)]
            tables[label] = _error_rates(design, campaigns)
    return pd.concat(tables)


@click.command(help=f"Measure verdicts against the truth. Studies: {', '.join(STUDIES)}.")
@click.argument("studies", nargs=-1, type=click.Choice(list(STUDIES)), metavar="[STUDY]...")
@click.option("--campaigns", type=click.IntRange(min=1), help="In place of the study's own number.")
@click.option("--first-seed", default=FIRST_SEED, show_default=True)
@click.option("--cache", type=click.Path(path_type=Path), default=Path(tempfile.gettempdir(), "rnbench-calibration"))
def main(studies: tuple[str, ...], campaigns: int | None, first_seed: int, cache: Path) -> None:
    """Run the chosen studies and print a table for each."""
    for name in studies or ["kinds"]:
        seeds = range(first_seed, first_seed + (campaigns or STUDIES[name].campaigns))
        with threadpool_limits(1):
            table = _run_study(name, seeds, cache)
        click.echo(f"{name}: {len(seeds)} made-up or simulated campaigns of each. Percentages; gaps in dB.")
        click.echo(table.to_string(float_format="{:.1f}".format, na_rep="-") + "\n")


if __name__ == "__main__":
    main()
