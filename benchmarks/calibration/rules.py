"""Ways to reach a verdict from the same errors, and how each fares against the truth."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks.calibration.measuring import METRICS, Design, Measured
from rnbench import registry, stats
from rnbench.benchmark.results.comparisons import DEFAULT_MARGIN_DB
from rnbench.data import Array
from rnbench.data.splits import FOLDS
from rnbench.stats.pairs import decide

LARGE_GAP = 0.5


class Judgement(NamedTuple):
    models: stats.Estimate
    pairs: stats.Estimate
    verdict: Array


def first_splits(measured: Measured, metric: str, splits: int) -> Measured:
    """Without the axis of metrics."""
    return Measured(*(own[METRICS.index(metric), :, :splits] for own in measured))


def held_out(measured: Measured, metric: str) -> Array:
    """`[models, builds]`, for `by_build`."""
    errors = measured.by_build ** (2 if metric == "rmse" else 1)
    with np.errstate(invalid="ignore"):
        return np.nansum(errors, axis=1) / np.sum(~np.isnan(errors), axis=1)


def by_build(measured: Measured, design: Design, metric: str) -> Judgement:
    errors = held_out(measured, metric)
    how = {"squared": metric == "rmse", "fewest": registry.get(registry.Protocol, design.protocol).min_units}
    found = stats.by_build(errors, DEFAULT_MARGIN_DB, **how)
    return Judgement(stats.over_builds(errors, **how), found.estimate, found.verdict)


def by_split(measured: Measured, design: Design, metric: str) -> Judgement:
    sizes = design.builds * (1 - 1 / FOLDS), design.builds / FOLDS
    found = stats.pairwise(measured.by_split, *sizes, DEFAULT_MARGIN_DB)
    return Judgement(stats.estimate(measured.by_split, *sizes), found.difference, found.verdict)


def paired_t(measured: Measured, design: Design, metric: str) -> Judgement:
    a, b = np.triu_indices(len(scores := measured.by_split), 1)
    pairs = stats.corrected_t(scores[a] - scores[b], 1, 0)
    return Judgement(stats.corrected_t(scores, 1, 0), pairs, decide(pairs, stats.holm(pairs.p), DEFAULT_MARGIN_DB))


Rule = Callable[[Measured, Design, str], Judgement]


def assess(rule: Rule, campaigns: Sequence[Measured], design: Design, metric: str = "rmse") -> "pd.Series[float]":
    """Percentages: of campaigns with any wrong verdict, of intervals that cover, and of large gaps that are found."""
    judged = [rule(own, design, metric) for own in campaigns]
    truth = np.array([own.truth.mean(axis=1) for own in campaigns])
    a, b = np.triu_indices(truth.shape[1], 1)
    gap, verdict = truth[:, a] - truth[:, b], np.array([each.verdict for each in judged])
    right = verdict == np.select([gap < 0, gap > 0], ["a", "b"], "neither")
    events = {
        "wrong winner": (np.isin(verdict, ["a", "b"]) & ~right).any(axis=1),
        "false equivalent": ((verdict == "equivalent") & (np.abs(gap) > DEFAULT_MARGIN_DB)).any(axis=1),
        "covers gap": _covers([each.pairs for each in judged], gap),
        "covers model": _covers([each.models for each in judged], truth),
        f"found >{LARGE_GAP}": right[np.abs(gap) > LARGE_GAP],
        "pairs settled": verdict != "undecided",
    }
    return pd.Series({name: 100 * hits.mean() if hits.size else np.nan for name, hits in events.items()})


def _covers(estimates: list[stats.Estimate], truth: Array) -> Array:
    low, high = np.swapaxes([estimate.interval() for estimate in estimates], 0, 1)
    return np.asarray((low <= truth) & (truth <= high))
