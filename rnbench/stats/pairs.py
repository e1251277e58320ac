"""Compares pairs of models by their scores on whole cross-validation splits, and holds the rule for a verdict.

Scores of whole splits are used for metrics that are not a mean over builds, such as R². A build is one physical
configuration of the vehicle. `builds.py` handles the other metrics, with the same `decide` and `holm`.

A verdict on the models a and b is "a" or "b" (that model is better), "equivalent" or "undecided". The margin is the
largest difference that does not matter to the user.

A split is one division of the builds into a training set and a test set. An `Estimate` holds a `mean`, its standard
`error` and its degrees of freedom `df`, and its `p` is the two-sided p-value against a mean of zero.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from rnbench.data import Array
from rnbench.stats.student import ALPHA, Estimate, corrected_t

# The splits needed for an interval or a verdict: one round of 5-fold cross-validation, which tests every build once.
MIN_SPLITS = 5
# The builds needed for an interval or a verdict. benchmarks/calibration checks the rules down to this size.
MIN_BUILDS = 8
# Multiplies the term n_test / n_train for intervals. Without it, a model's 95 % interval covers only about 90 %.
_CORRECTION_INFLATION = 2


@dataclass(frozen=True)
class Pairwise:
    """The result of `pairwise`. Every attribute has one value for each pair of models.

    Attributes:
        a: The index of the pair's first model.
        b: The index of its second model.
        splits: The number of splits on which both models have a score.
        difference: The mean score of a minus that of b, with its standard error.
        p_holm: The larger of two p-values against equal scores: that of the test for a winner, corrected for multiple
            comparisons (Holm), and the uncorrected one of `difference`. NaN with too few splits or builds.
        verdict: "a" or "b" if that model is better, "equivalent" or "undecided".
    """

    a: Array
    b: Array
    splits: Array
    difference: Estimate
    p_holm: Array
    verdict: Array


def holm(p: ArrayLike) -> Array:
    """Correct p-values for multiple comparisons by Holm's step-down method.

    With m p-values in ascending order, the i-th becomes min(1, max over j <= i of (m - j + 1) p_j). This controls the
    family-wise error rate under any dependence between the tests.

    Reference: S. Holm (1979), "A simple sequentially rejective multiple test procedure", Scandinavian Journal of
    Statistics 6, 65-70.

    Args:
        p: The p-values, [tests]. A NaN stays NaN, and does not count towards m.

    Returns:
        The corrected p-values in the order of `p`, [tests].

    Examples:
        >>> from rnbench import stats
        >>> stats.holm([0.04, 0.01, 0.03]).round(2).tolist()
        [0.06, 0.03, 0.06]
    """
    uncorrected = np.asarray(p, dtype=float)
    test_count = np.sum(~np.isnan(uncorrected))
    ascending = np.argsort(uncorrected)[:test_count]  # NaN sorts last.
    multiplied = uncorrected[ascending] * np.arange(test_count, 0, -1)
    corrected = np.full_like(uncorrected, np.nan)
    corrected[ascending] = np.minimum(np.maximum.accumulate(multiplied), 1)
    return corrected


def estimate(values: Array, n_train: float, n_test: float) -> Estimate:
    """Estimate a mean over cross-validation splits, with a conservative Nadeau-Bengio standard error.

    For J splits whose values have the sample variance s^2:

        standard error = sqrt(s^2 (1 / J + 2 n_test / n_train))

    The factor 2 is the difference from `corrected_t`. The degrees of freedom are min(J, n_train + n_test) - 1.

    Args:
        values: Scores, or differences of scores, [..., splits]. NaN marks a missing split.
        n_train: The mean number of training builds in a split.
        n_test: The mean number of test builds in a split.

    Returns:
        The mean over the last axis. Its standard error is NaN with fewer than 5 splits or 8 builds.

    Examples:
        >>> import numpy as np
        >>> from rnbench import stats
        >>> r2 = np.array([0.81, 0.78, 0.85, 0.80, 0.76])
        >>> low, high = stats.estimate(r2, n_train=16, n_test=4).interval()
        >>> print(f"{low:.2f} to {high:.2f}")
        0.72 to 0.88
    """
    mean = _corrected_t_over_builds(values, n_train, n_test, _CORRECTION_INFLATION)
    has_enough_splits = np.sum(~np.isnan(values), axis=-1) >= MIN_SPLITS
    has_enough_builds = round(n_train + n_test) >= MIN_BUILDS
    return replace(mean, error=np.where(has_enough_splits & has_enough_builds, mean.error, np.nan))


def decide(difference: Estimate, p: Array, margin: float, higher_is_better: bool = False) -> Array:
    """Give each pair of models its verdict. Equivalence takes precedence over a winner.

    Two models are equivalent if the two one-sided tests (TOST) against -margin and +margin both reject, after Holm's
    correction, and the confidence interval lies within the margin. For TOST, see `ttost_paired` in statsmodels.

    Args:
        difference: The score of model a minus that of model b, [pairs].
        p: The p-values against equal scores, already corrected for multiple comparisons, [pairs].
        margin: The largest difference that does not matter, in the unit of the scores.
        higher_is_better: True for a score such as R², and False for an error.

    Returns:
        "equivalent", "a", "b" or "undecided", [pairs].
    """
    low, high = difference.interval()
    is_within_margin = (low >= -margin) & (high <= margin)
    # These are the p-values against a true difference below -margin, and against one above +margin.
    p_below, _, p_above = difference.probabilities(margin)
    p_equivalence = holm(np.maximum(p_below, p_above))
    is_equivalent = is_within_margin & (p_equivalence < ALPHA)

    a_is_higher = difference.mean > 0
    winner = np.where(a_is_higher == higher_is_better, "a", "b")
    return np.select([is_equivalent, p < ALPHA], ["equivalent", winner], "undecided")


def pairwise(
    scores: Array,
    n_train: float,
    n_test: float,
    margin: float,
    higher_is_better: bool = False,
    pairs: tuple[Array, Array] | None = None,
) -> Pairwise:
    """Compare pairs of models by corrected resampled t-tests on their scores, with Holm's correction.

    Intervals and equivalence come from `estimate` on the differences. A winner comes from `corrected_t`, on the log
    ratios if the scores are positive errors, and otherwise on the differences.

    Args:
        scores: Each model's score on each split, [models, splits]. NaN marks a missing score.
        n_train: The mean number of training builds in a split.
        n_test: The mean number of test builds in a split.
        margin: The largest difference that does not matter, in the unit of the scores.
        higher_is_better: True for a score such as R², and False for an error.
        pairs: The indices of the models a and b, each [pairs]. By default all pairs, in the order of
            `numpy.triu_indices`.

    Returns:
        The difference, p-value and verdict of each pair.

    Examples:
        >>> import numpy as np
        >>> from rnbench import stats
        >>> errors = np.array([[1.0, 1.1, 0.9, 1.0, 1.2], [2.1, 2.0, 1.9, 2.2, 2.3]])
        >>> stats.pairwise(errors, n_train=16, n_test=4, margin=0.25).verdict.tolist()
        ['a']
    """
    a, b = np.triu_indices(len(scores), 1) if pairs is None else pairs
    differences = scores[a] - scores[b]
    difference = estimate(differences, n_train, n_test)

    # A hard build multiplies every model's error, so ratios of errors scatter less than their differences.
    are_positive_errors = not higher_is_better and not (scores <= 0).any()
    tested_scores = np.log(scores) if are_positive_errors else scores
    test = _corrected_t_over_builds(tested_scores[a] - tested_scores[b], n_train, n_test)
    p_values = np.where(np.isnan(difference.error), np.nan, test.p)
    # With few models Holm's correction is mild, so a winner's confidence interval must also exclude zero.
    p_holm = np.maximum(holm(p_values), difference.p)

    verdict = decide(difference, p_holm, margin, higher_is_better)
    shared_splits = np.sum(~np.isnan(differences), axis=-1)
    return Pairwise(a, b, shared_splits, difference, p_holm, verdict)


def _corrected_t_over_builds(values: Array, n_train: float, n_test: float, inflation: float = 1) -> Estimate:
    """Apply `corrected_t` with n_test multiplied by `inflation`, and at most builds - 1 degrees of freedom.

    More splits of the same builds are not more independent observations, which is why the builds set the limit.
    """
    mean = corrected_t(values, n_train, inflation * n_test)
    build_count = round(n_train + n_test)
    return replace(mean, df=np.minimum(mean.df, build_count - 1))
