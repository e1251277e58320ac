"""Every pair of models, judged on the splits that both have."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from rnbench.data.dataset import Array
from rnbench.stats.student import LEVEL, Estimate, calibrated_t

FEWEST_SPLITS = 5  # one round of folds, which tests every build once
FEWEST_BUILDS = 8


def holm(p: ArrayLike) -> Array:
    """Holm's adjustment of a family of p-values. NaN stays NaN, and is not one of the family."""
    raw = np.asarray(p, dtype=float)
    order = np.argsort(raw)[: np.sum(~np.isnan(raw))]
    adjusted = np.full_like(raw, np.nan)
    adjusted[order] = np.minimum(np.maximum.accumulate(raw[order] * np.arange(len(order), 0, -1)), 1)
    return adjusted


@dataclass(frozen=True)
class Pairwise:
    """One value for each pair of models `a < b`. The difference is a minus b."""

    a: Array
    b: Array
    splits: Array
    difference: Estimate
    p_holm: Array
    verdict: Array


def estimate(values: Array, n_train: float, n_test: float) -> Estimate:
    """`calibrated_t`, with no standard error where there are too few splits or builds to trust one."""
    found = calibrated_t(values, n_train, n_test)
    enough = (np.sum(~np.isnan(values), axis=-1) >= FEWEST_SPLITS) & (np.round(n_train + n_test) >= FEWEST_BUILDS)
    return Estimate(found.mean, np.where(enough, found.error, np.nan), found.df)


def pairwise(scores: Array, n_train: float, n_test: float, margin: float, higher_is_better: bool = False) -> Pairwise:
    """Verdicts from `scores[models, splits]`, with NaN for a missing fit and n counted in builds."""
    a, b = np.triu_indices(len(scores), 1)
    differences = scores[a] - scores[b]
    difference = estimate(differences, n_train, n_test)
    (low, high), p_holm = difference.interval(), holm(difference.p)
    winner = np.where((difference.mean > 0) == higher_is_better, "a", "b")
    verdict = np.select([(low >= -margin) & (high <= margin), p_holm < 1 - LEVEL], ["equivalent", winner], "undecided")
    return Pairwise(a, b, np.sum(~np.isnan(differences), axis=-1), difference, p_holm, verdict)
