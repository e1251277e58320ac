"""The tests behind `builds.by_build`: whether two models differ, and how many more builds would show it.

A build is one physical configuration of the vehicle. A campaign is the set of builds that were measured. The constants
are empirical: `python -m benchmarks.calibration` measures how often the resulting verdicts are right, and
docs/statistics.md reports it. Run that again after changing one.

A verdict on the models a and b is that one is better (the winner), that they are equivalent (their difference is within
a margin), or that this is undecided. An `Estimate` holds a `mean`, its standard `error` and its degrees of freedom
`df`, which are builds - 1 here. Its `p` is the two-sided p-value against a mean of zero.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import ndtri, stdtrit  # The inverse CDFs of the normal and of Student's t distribution.

from rnbench.data import Array
from rnbench.stats.student import ALPHA, Estimate

# Multiplies the variance of a mean over builds. Each build trains the models that are tested on the others, so the
# errors are not independent, and a few builds understate a long tail.
VARIANCE_INFLATION = 4

# The three terms of the moderated variance, which `PairEvidence.p_value` defines. All are dimensionless.
_SAMPLE_VARIANCE_WEIGHT = 0.7
_PRIOR_VARIANCE = 0.1
_VARIATION_WEIGHT = 0.2
# Above this coefficient of variation, two models that agree so far may differ on a harder build than any measured.
_USUAL_VARIATION = 0.5

# Models become more alike as they train on more builds. The standard deviation of their differences is assumed to be
# proportional to 1 + this / builds.
_LEARNING_BUILDS = 16
# The intervals are conservative: real outcomes scatter with about this fraction of the inflated variance.
_OUTCOME_VARIANCE_FRACTION = 0.5
# The equally likely outcomes of a larger campaign, as standard normal quantiles, [outcomes, 1]. More would take longer.
_OUTCOME_COUNT = 40
_OUTCOME_QUANTILES = ndtri((np.arange(_OUTCOME_COUNT) + 0.5) / _OUTCOME_COUNT)[:, None]
# The statistical power that a campaign needs: the fraction of its outcomes in which the pair gets a verdict.
_REQUIRED_POWER = 0.75
# The largest campaign needs less, because the only other answer is that no campaign would do.
_REQUIRED_POWER_OF_LARGEST = 0.5


@dataclass(frozen=True)
class PairEvidence:
    """What the builds' errors say about each pair of models a and b.

    Attributes:
        difference: The RMSE of a minus that of b, [pairs]. Its variance includes `VARIANCE_INFLATION`.
        log_ratio: The mean over builds of log(squared error of a / squared error of b), [pairs]. Its variance does not.
        variation: How unequal the builds are: the coefficient of variation of a model's squared error over the builds,
            as the median over the models.
    """

    difference: Estimate
    log_ratio: Estimate
    variation: float

    @property
    def p_value(self) -> Array:
        """The p-value against equal errors from a moderated t-test, not corrected for multiple comparisons.

        A pair's log ratios may agree by chance, above all if the builds are unequal. So their sample variance s^2 over
        n builds is mixed with a prior variance that grows with the `variation` u:

            t = mean log ratio / sqrt((0.7 s^2 + 0.1 + 0.2 u^2) / n), with 2 (n - 1) degrees of freedom.

        The form is that of Smyth (2004), doi:10.2202/1544-6115.1027, but the prior is fixed instead of fitted.

        The result is 1 where the difference and the log ratio favour different models, and NaN with too few builds.
        """
        log_ratio = self.log_ratio
        build_count = log_ratio.df + 1
        prior_variance = _PRIOR_VARIANCE + _VARIATION_WEIGHT * self.variation**2
        standard_error = np.sqrt(_SAMPLE_VARIANCE_WEIGHT * log_ratio.error**2 + prior_variance / build_count)
        moderated = Estimate(log_ratio.mean, standard_error, 2 * log_ratio.df)

        favour_same_model = np.sign(log_ratio.mean) == np.sign(self.difference.mean)
        p_value = np.where(favour_same_model, moderated.p, 1.0)
        return np.where(np.isnan(self.difference.error), np.nan, p_value)

    @property
    def difference_for_equivalence(self) -> Estimate:
        """The difference for the test of equivalence, whose standard error is larger if the builds are very unequal."""
        widening = max(1, self.variation / _USUAL_VARIATION)
        return replace(self.difference, error=self.difference.error * widening)

    def projected(self, growth: float) -> Self:
        """Return the evidence that a campaign with `growth` times the builds might give, [outcomes, pairs].

        The present builds remain part of that campaign. So a mean with the variance v moves with the variance
        v (1 - 1 / growth), and its standard error shrinks by sqrt(growth), and further as the models learn.
        """
        build_count = self.log_ratio.df + 1
        later_build_count = build_count * growth
        scatter_ratio = (1 + _LEARNING_BUILDS / later_build_count) / (1 + _LEARNING_BUILDS / build_count)

        def project(present: Estimate, variance_factor: float) -> Estimate:
            shift = _OUTCOME_QUANTILES * present.error * np.sqrt(variance_factor * (1 - 1 / growth))
            standard_error = present.error * scatter_ratio / np.sqrt(growth)
            return Estimate(present.mean + shift, standard_error, later_build_count - 1)

        return replace(
            self,
            difference=project(self.difference, _OUTCOME_VARIANCE_FRACTION),
            # Unlike that of the difference, this variance is not yet inflated.
            log_ratio=project(self.log_ratio, _OUTCOME_VARIANCE_FRACTION * VARIANCE_INFLATION),
        )


def additional_builds_needed(evidence: PairEvidence, verdict: Array, margin: float, growths: Sequence[float]) -> Array:
    """Estimate by a power analysis how many more builds would give each pair a verdict.

    The rule is that of `builds.by_build`, at the significance level `ALPHA` of 0.05. A winner needs both a significant
    moderated t-test and an interval of the difference that excludes zero. Holm's correction is assumed to stay as
    strict as it is now.

    Args:
        evidence: The evidence from the present builds.
        verdict: The present verdicts "a", "b", "equivalent" or "undecided", [pairs].
        margin: The largest difference in RMSE that does not matter.
        growths: The campaign sizes to try, as ascending multiples of the present size.

    Returns:
        The builds to add for the smallest campaign that has enough power, or infinity if none has, [pairs].
    """
    build_count = evidence.difference.df + 1
    pair_count = len(verdict)
    # Holm's method divides the significance level by the number of tests that are not yet rejected.
    winner_alpha = ALPHA / max(1, np.sum(verdict == "undecided"))
    # Every pair is counted for equivalence. The divisor is at least 2, because the two-sided interval must also lie
    # within the margin.
    equivalence_alpha = ALPHA / max(2, pair_count)

    additional_builds = np.full(pair_count, np.inf)
    for growth in reversed(growths):  # A smaller campaign that is enough overwrites a larger one.
        outcomes = evidence.projected(growth)
        has_winner = (outcomes.p_value < winner_alpha) & (outcomes.difference.p < ALPHA)
        difference = outcomes.difference_for_equivalence
        half_width = difference.error * stdtrit(difference.df, 1 - equivalence_alpha)
        is_equivalent = np.abs(difference.mean) + half_width <= margin

        power = (has_winner | is_equivalent).mean(axis=0)
        required_power = _REQUIRED_POWER_OF_LARGEST if growth == growths[-1] else _REQUIRED_POWER
        additional_builds = np.where(power >= required_power, np.ceil(build_count * (growth - 1)), additional_builds)
    return additional_builds
