"""Estimates and compares the errors of models, with builds as the independent observations.

A build is one physical configuration of the vehicle. Its held-out error comes from a model that did not train on it. If
several splits test a build, the caller averages their errors into one value. So every build counts the same, and
repeating the cross-validation cannot make a difference significant.

This file gives the estimates and the public functions. `evidence.py` holds the tests, and `pairs.decide` the rule that
turns them into verdicts. benchmarks/calibration measures how often those are right.

A verdict says that one model of a pair is better, that the two are equivalent, or that this is undecided. A campaign is
the set of all measured builds. An `Estimate` holds a `mean`, its standard `error` and its degrees of freedom `df`, and
its `p` is the two-sided p-value against a mean of zero.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from rnbench.data import Array
from rnbench.stats.evidence import VARIANCE_INFLATION, PairEvidence, additional_builds_needed
from rnbench.stats.pairs import MIN_BUILDS, decide, holm
from rnbench.stats.student import CONFIDENCE_LEVEL, Estimate, sample_mean
from rnbench.utils.errors import InputError

# The sizes of campaign that `more_builds` tries, as multiples of the present number of builds. The estimate is only a
# rough guide (docs/statistics.md), so the steps are coarse.
CAMPAIGN_GROWTH_FACTORS = (1.25, 1.5, 2, 3, 4)
# This fraction of a pair's mean error is added to both errors of a ratio, because an error may be zero.
_RATIO_OFFSET_FRACTION = 0.01
# Prevents a division by zero. It is far below any real error, and within the range of float64.
_TINY = 1e-300


@dataclass(frozen=True)
class BuildVerdicts:
    """The result of `by_build`. Every attribute has one value for each pair of models.

    Attributes:
        a: The index of the pair's first model.
        b: The index of its second model.
        builds: The number of builds on which both models have an error.
        difference: The RMSE of a minus that of b, on those builds.
        low: The lower end of the difference's 95 % confidence interval. NaN with too few builds.
        high: The upper end of that interval.
        p_holm: The larger of two p-values against equal errors: that of the moderated t-test, corrected for multiple
            comparisons (Holm), and the uncorrected one of `estimate`. NaN with too few builds.
        verdict: "a" or "b" if that model is better, "equivalent" or "undecided".
        more_builds: The estimated number of additional builds that would give an undecided pair a verdict. It is
            infinite if four times the builds would not, and NaN if the pair has a verdict or too few builds to tell.
        estimate: The difference with its standard error and degrees of freedom.
    """

    a: Array
    b: Array
    builds: Array
    difference: Array
    low: Array
    high: Array
    p_holm: Array
    verdict: Array
    more_builds: Array
    estimate: Estimate


def by_build(
    mse: ArrayLike,
    margin: float,
    *,
    squared: bool = True,
    pairs: tuple[Array, Array] | None = None,
    fewest: int = MIN_BUILDS,
) -> BuildVerdicts:
    """Compare pairs of models by their RMSE, with paired tests over the builds and Holm's correction.

    - The interval of a difference comes from the delta method, with four times its variance, as in `over_builds`.
    - A winner needs a moderated t-test on the log ratios of the builds' errors, and an interval that excludes zero.
    - Equivalence needs two one-sided tests (TOST) against the margin, and an interval within it.

    Both tests are more cautious if the builds are unequal. Let u be the coefficient of variation of a model's `mse`
    over the builds, as the median over the models. Equivalence multiplies the standard error by max(1, u / 0.5). The
    moderated test mixes the sample variance s^2 of n builds' log ratios with the prior variance 0.1 + 0.2 u^2:

        t = mean log ratio / sqrt((0.7 s^2 + 0.1 + 0.2 u^2) / n)

    For absolute errors, u and the log ratios are doubled first. docs/statistics.md gives the rules in full, with their
    measured error rates.

    Args:
        mse: Each build's held-out mean squared error, [models, builds]. A pair is compared on the builds where
            neither is NaN.
        margin: The largest difference in RMSE that does not matter, in the unit of the RMSE.
        squared: If false, `mse` holds absolute errors, and models are compared by their mean instead of the RMSE.
        pairs: The indices of the models a and b, each [pairs]. By default all pairs, in the order of
            `numpy.triu_indices`. Holm's correction counts only these pairs.
        fewest: With fewer builds than this, there is no interval and no verdict.

    Returns:
        The difference, interval, p-value and verdict of each pair.

    Raises:
        InputError: The errors or the margin are not valid.

    Examples:
        >>> import numpy as np
        >>> from rnbench import stats
        >>> difficulty = np.linspace(0.8, 1.2, 16)  # of 16 builds
        >>> mse = np.outer([1.0, 1.05, 4.0], difficulty)  # of 3 models, in dB^2
        >>> result = stats.by_build(mse, margin=0.25)
        >>> for a, b, difference, verdict in zip(result.a, result.b, result.difference, result.verdict):
        ...     print(a, b, f"{difference:.2f}", verdict)
        0 1 -0.02 equivalent
        0 2 -1.00 a
        1 2 -0.98 a
    """
    errors = _validated_errors(mse)
    if not margin >= 0:  # This also refuses NaN.
        raise InputError(f"The margin is {margin}. Give the largest difference that does not matter, such as 0.25.")
    a, b = np.triu_indices(len(errors), 1) if pairs is None else pairs
    is_shared = ~np.isnan(errors[a] + errors[b])
    errors_a = np.where(is_shared, errors[a], np.nan)
    errors_b = np.where(is_shared, errors[b], np.nan)

    build_differences = _linearised(errors_a, squared) - _linearised(errors_b, squared)
    difference = _inflated_mean(build_differences, fewest)
    # The tests are calibrated for squared errors. Squaring doubles a log ratio and, to first order, the variation.
    exponent = 1 if squared else 2
    log_ratio = sample_mean(exponent * _log_ratios(errors_a, errors_b))
    evidence = PairEvidence(difference, log_ratio, variation=exponent * _median_coefficient_of_variation(errors))

    # The maximum ensures that a winner's confidence interval also excludes zero.
    p_holm = np.maximum(holm(evidence.p_value), difference.p)
    # `difference_for_equivalence` is `difference` with its standard error multiplied by max(1, u / 0.5).
    verdict = decide(evidence.difference_for_equivalence, p_holm, margin)
    needs_more_builds = (verdict == "undecided") & ~np.isnan(p_holm)
    additional_builds = additional_builds_needed(evidence, verdict, margin, CAMPAIGN_GROWTH_FACTORS)
    low, high = difference.interval()
    return BuildVerdicts(
        a=a,
        b=b,
        builds=is_shared.sum(axis=1),
        difference=difference.mean,
        low=low,
        high=high,
        p_holm=p_holm,
        verdict=verdict,
        more_builds=np.where(needs_more_builds, additional_builds, np.nan),
        estimate=difference,
    )


def over_builds(mse: ArrayLike, *, squared: bool = True, fewest: int = MIN_BUILDS) -> Estimate:
    """Estimate each model's RMSE over the builds, with a standard error from the delta method.

    For n builds whose mean squared errors have the mean m and the sample variance s^2:

        RMSE = sqrt(m), standard error = sqrt(4 s^2 / n) / (2 RMSE), with n - 1 degrees of freedom.

    The factor 4 is there because each build trains the models that are tested on the others, and because a few builds
    understate a long tail.

    Args:
        mse: Each build's held-out mean squared error, [models, builds]. NaN marks a missing one.
        squared: If false, `mse` holds absolute errors, and the result is their mean instead of the RMSE.
        fewest: With fewer builds than this, the standard error is NaN.

    Returns:
        The RMSE of each model, [models]. Its `interval()` is symmetric on a logarithmic scale, so it is never negative.

    Raises:
        InputError: The errors are not valid.

    Examples:
        >>> from rnbench import stats
        >>> rmse = stats.over_builds([[3.0, 5.0, 4.0, 2.0, 6.0, 4.0, 3.0, 5.0]])
        >>> low, high = rmse.interval()
        >>> print(f"{rmse.mean[0]:.2f} dB ({low[0]:.2f} to {high[0]:.2f})")
        2.00 dB (1.52 to 2.63)
    """
    rmse = _inflated_mean(_linearised(_validated_errors(mse), squared), fewest)
    return _PositiveEstimate(rmse.mean, rmse.error, rmse.df)


class _PositiveEstimate(Estimate):
    """An estimate of a positive quantity. A few builds underestimate an error more often than they overestimate it."""

    def interval(self, level: float = CONFIDENCE_LEVEL) -> tuple[Array, Array]:
        """Return the interval that is symmetric on a log scale: mean * exp(±half width / mean)."""
        _, symmetric_high = super().interval(level)
        half_width = symmetric_high - self.mean
        factor = np.exp(half_width / np.maximum(self.mean, _TINY))
        return self.mean / factor, self.mean * factor


def _validated_errors(mse: ArrayLike) -> Array:
    errors = np.asarray(mse, dtype=float)
    if errors.ndim != 2 or (errors < 0).any() or np.isinf(errors).any():
        raise InputError("Give errors as [models, builds], finite and not negative, with NaN for any that is missing.")
    return errors


def _linearised(errors: Array, squared: bool) -> Array:
    """Return each build's term of the RMSE by the delta method, [rows, builds].

    Near the mean squared error, sqrt(e) is about (RMSE + e / RMSE) / 2. The mean of these terms is exactly the RMSE,
    and their scatter gives its standard error. Errors that are not `squared` are returned as they are.

    A row is a model, or one side of a pair of models.
    """
    if not squared:
        return errors
    rmse = np.sqrt(sample_mean(errors).mean)[:, None]
    return np.asarray((rmse + errors / np.maximum(rmse, _TINY)) / 2)


def _inflated_mean(values: Array, min_builds: int) -> Estimate:
    """Return the mean of [rows, builds] with its variance inflated. Below `min_builds` the standard error is NaN."""
    mean = sample_mean(values)
    build_count = mean.df + 1
    inflated_error = np.sqrt(VARIANCE_INFLATION) * mean.error
    return replace(mean, error=np.where(build_count >= min_builds, inflated_error, np.nan))


def _log_ratios(errors_a: Array, errors_b: Array) -> Array:
    """Return log(error of a / error of b), [pairs, builds], with a small offset on both errors.

    A hard build multiplies every model's error, so ratios scatter less than differences.
    """
    mean_sum = sample_mean(errors_a + errors_b).mean[:, None]
    offset = _RATIO_OFFSET_FRACTION * mean_sum / 2 + _TINY
    return np.asarray(np.log((errors_a + offset) / (errors_b + offset)))


def _median_coefficient_of_variation(errors: Array) -> float:
    """Return the median over the models of (standard deviation over builds) / mean, or 0 if it is unknown."""
    mean = sample_mean(errors)
    standard_deviation = mean.error * np.sqrt(mean.df + 1)
    coefficients = standard_deviation / np.maximum(mean.mean, _TINY)
    if np.isnan(coefficients).all():
        return 0.0
    return float(np.nanmedian(coefficients))
