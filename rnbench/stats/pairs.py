"""Verdicts from the scores of whole splits, for metrics that are no mean over builds."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from rnbench.data import Array
from rnbench.stats.student import LEVEL, Estimate, t_by_builds

FEWEST_SPLITS = 5  # one round of folds, which tests every build once
FEWEST_BUILDS = 8
# With Nadeau and Bengio's own correction, a model's 95 % interval covers only some 90 % of the time.
INFLATION = 2


@dataclass(frozen=True)
class Pairwise:
    """One value for each pair of models `a < b`. The difference is a minus b."""

    a: Array
    b: Array
    splits: Array
    difference: Estimate
    p_holm: Array
    verdict: Array


def holm(p: ArrayLike) -> Array:
    """Holm's adjustment of a family of p-values. NaN stays NaN, and is not one of the family."""
    raw = np.asarray(p, dtype=float)
    order = np.argsort(raw)[: np.sum(~np.isnan(raw))]
    adjusted = np.full_like(raw, np.nan)
    adjusted[order] = np.minimum(np.maximum.accumulate(raw[order] * np.arange(len(order), 0, -1)), 1)
    return adjusted


def estimate(values: Array, n_train: float, n_test: float) -> Estimate:
    """The mean of `[..., splits]` values. It has no standard error if splits or builds are too few to trust one."""
    found = t_by_builds(values, n_train, n_test, INFLATION)
    enough = (np.sum(~np.isnan(values), axis=-1) >= FEWEST_SPLITS) & (round(n_train + n_test) >= FEWEST_BUILDS)
    return replace(found, error=np.where(enough, found.error, np.nan))


def decide(difference: Estimate, p: Array, margin: float, higher_is_better: bool = False) -> Array:
    """`equivalent` if the difference is surely inside the margin, else the better of `a` and `b`, or `undecided`.

    `p` is adjusted for the number of pairs already. The test of equivalence is adjusted here.
    """
    (low, high), (below, _, above) = difference.interval(), difference.probabilities(margin)
    equivalent = (low >= -margin) & (high <= margin) & (holm(np.maximum(below, above)) < 1 - LEVEL)
    winner = np.where((difference.mean > 0) == higher_is_better, "a", "b")
    return np.select([equivalent, p < 1 - LEVEL], ["equivalent", winner], "undecided")


def pairwise(
    scores: Array,
    n_train: float,
    n_test: float,
    margin: float,
    higher_is_better: bool = False,
    pairs: tuple[Array, Array] | None = None,
) -> Pairwise:
    """Verdicts from `scores[models, splits]`, with NaN for a missing fit and n counted in builds, on all `pairs`."""
    a, b = np.triu_indices(len(scores), 1) if pairs is None else pairs
    differences = scores[a] - scores[b]
    difference = estimate(differences, n_train, n_test)
    # A hard build multiplies every model's error, so ratios of errors scatter less than their differences.
    steady = scores if higher_is_better or (scores <= 0).any() else np.log(scores)
    p = np.where(np.isnan(difference.error), np.nan, t_by_builds(steady[a] - steady[b], n_train, n_test).p)
    # Among few models Holm asks little, so a winner's interval must also leave out zero.
    p_holm = np.maximum(holm(p), difference.p)
    verdict = decide(difference, p_holm, margin, higher_is_better)
    return Pairwise(a, b, np.sum(~np.isnan(differences), axis=-1), difference, p_holm, verdict)
