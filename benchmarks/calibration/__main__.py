"""Measures the verdicts against the truth: `python -m benchmarks.calibration [STUDY]...`"""

import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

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

# The rules were chosen on seeds under 300.
FIRST_SEED = 1000
BASELINES = ("mean", "knn", "ridge", "ridge-per-line", "pls", "gp")


def _fourteen(responses: str, some: str, others: str) -> tuple[str, ...]:
    """As many models as the default suites compare: the baselines, and some of them on a part of the channels."""
    seeing = {responses: ("ridge", "gp", "knn", "ridge-per-line"), some: ("ridge", "gp"), others: ("knn", "gp")}
    return (*BASELINES, *(f"{model}@{word}" for word, models in seeing.items() for model in models))


# Each study's number of campaigns, and its designs.
STUDIES = {
    "kinds": (400, [Design(kind) for kind in KINDS]),
    "8-builds": (200, [Design(kind, builds=8) for kind in KINDS]),
    "24-builds": (200, [Design(kind, builds=24) for kind in KINDS]),
    "200-splits": (200, [Design(kind, splits=200) for kind in KINDS]),
    "family": (200, [Design("families", n, 5, "family", families) for n, families in ((16, 4), (24, 4), (24, 8))]),
    "forward": (200, [Design("drift", builds, 5, "forward") for builds in (16, 24)]),
    "networks": (64, [Design(ALL_KINDS, splits=10, models=(*_fourteen("hub", "part", "1")[:12], "cnn", "lstm"))]),
    "simulator": (40, [Design(SIMULATOR, models=_fourteen("knuckle", "front", "rear"))]),
    "more-builds": (32, [Design(SIMULATOR, splits=5, models=BASELINES), Design(ALL_KINDS, splits=5)]),
}


def _views(design: Design) -> Iterator[tuple[rules.Rule, str, int]]:
    """The rules to try, each on a metric and the first so many splits."""
    for splits in (5, 10, 20) if design.splits <= 20 else (design.splits,):
        if splits <= design.splits:
            yield rules.by_build, "rmse", splits
    if design.models:
        yield from ((rules.by_build, metric, design.splits) for metric in METRICS[1:])
    if design.protocol == "grouped":
        yield from ((rule, "rmse", design.splits) for rule in (rules.by_split, rules.paired_t))


def _verdicts(design: Design, campaigns: list[Measured]) -> pd.DataFrame:
    rows = {
        (rule.__name__, metric, splits): rules.assess(
            rule, [rules.first_splits(own, metric, splits) for own in campaigns], design, metric
        )
        for rule, metric, splits in _views(design)
    }
    return pd.DataFrame(rows).T


def _more_builds(design: Design, seeds: range, cache: Path) -> pd.DataFrame:
    """Makes the builds that undecided pairs ask for. Each row is one estimate, and each column a number made."""
    made, rows = [int(np.ceil(design.builds * (growth - 1))) for growth in CAMPAIGN_GROWTH_FACTORS], []
    for seed in track(seeds, "more builds", transient=True):
        grown = (measure(replace(design, builds=design.builds + more), seed, cache) for more in (0, *made))
        errors = (rules.held_out(rules.first_splits(own, "rmse", design.splits), "rmse") for own in grown)
        first, *later = (stats.by_build(own, DEFAULT_MARGIN_DB) for own in errors)
        rows.append(
            pd.DataFrame(
                {more: own.verdict != "undecided" for more, own in zip(made, later, strict=True)}, first.more_builds
            )
        )
    pairs = pd.concat(rows).rename_axis("estimate").groupby("estimate")
    return (100 * pairs.mean()).assign(pairs=pairs.size())


@click.command(help=f"Measure verdicts against the truth. Studies: {', '.join(STUDIES)}.")
@click.argument("studies", nargs=-1, type=click.Choice(list(STUDIES)), metavar="[STUDY]...")
@click.option("--campaigns", type=click.IntRange(min=1), help="In place of the study's own number.")
@click.option("--first-seed", default=FIRST_SEED, show_default=True)
@click.option("--cache", type=click.Path(path_type=Path), default=Path(tempfile.gettempdir(), "rnbench-calibration"))
def main(studies: tuple[str, ...], campaigns: int | None, first_seed: int, cache: Path) -> None:
    for name in studies or ["kinds"]:
        count, designs = STUDIES[name]
        seeds, tables = range(first_seed, first_seed + (campaigns or count)), {}
        with threadpool_limits(1):
            for design in designs:
                label = f"{design.kind}, {design.builds} builds" + (
                    f" in {design.families}" if name == "family" else ""
                )
                if name == "more-builds":
                    tables[label] = _more_builds(design, seeds, cache)
                else:
                    measured = [measure(design, seed, cache) for seed in track(seeds, label, transient=True)]
                    tables[label] = _verdicts(design, measured)
        click.echo(f"{name}: {len(seeds)} made-up or simulated campaigns of each. Percentages; gaps in dB.")
        click.echo(pd.concat(tables).to_string(float_format="{:.1f}".format, na_rep="-") + "\n")


if __name__ == "__main__":
    main()
