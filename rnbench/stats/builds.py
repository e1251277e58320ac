"""Verdicts from each build's held-out error. benchmarks/calibration measures these rules."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri, stdtrit

from rnbench.data import Array
from rnbench.stats.pairs import FEWEST_BUILDS, decide, holm
from rnbench.stats.student import LEVEL, Estimate, corrected_t
from rnbench.utils.errors import InputError

# Builds train each other's models, so their errors are not independent, and a few builds understate a long tail.
_INFLATION = 4
# A pair's log ratios may agree by luck, above all if builds are uneven. As in a moderated t-test, their variance is a
# share of their own, plus a constant and a share of the unevenness squared, and has twice the degrees of freedom.
_OWN_SHARE, _LEAST_VARIANCE, _UNEVEN_SHARE = 0.7, 0.1, 0.2
# Where builds differ in squared error by more than this share, two models may part on a harder build than any so far.
_USUAL_UNEVENNESS = 0.5
# The campaigns that might settle a pair, as multiples of this one, and how likely one must be to do so.
GROWTH, _PROBABLY = (1.25, 1.5, 2, 3, 4), 0.75
# Models grow alike as they learn. Their differences are taken to scatter in proportion to 1 + this / builds.
_LEARNING = 16
_OUTCOMES = ndtri((np.arange(40) + 0.5) / 40)[:, None]


@dataclass(frozen=True)
class BuildVerdicts:
    """One value for each pair of models. The `difference` is a minus b, and `low` to `high` its 95 % interval.

    `more_builds` would probably settle an undecided pair. It is infinite if a campaign four times as large would not,
    and NaN for a pair that is settled or has too few `builds` to tell.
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
    estimate: Estimate  # of the difference


def by_build(
    mse: ArrayLike,
    margin: float,
    *,
    squared: bool = True,
    pairs: tuple[Array, Array] | None = None,
    fewest: int = FEWEST_BUILDS,
) -> BuildVerdicts:
    """Judge pairs of models by their RMSE: `a` or `b` is better, they are `equivalent`, or it is `undecided`.

    Args:
        mse: Each build's held-out mean squared error, `[models, builds]`. A pair is judged on the builds where
            neither is NaN.
        margin: The largest difference in RMSE that does not matter.
        squared: If false, the values are absolute errors, and models are judged by their mean.
        pairs: The models a and b of each pair. By default all pairs, in the order of `numpy.triu_indices`.
        fewest: With fewer builds than this, there is no interval and no verdict.
    """
    errors = _checked(mse)
    if not margin >= 0:
        raise InputError(f"The margin is {margin}. Give the largest difference that does not matter, such as 0.25.")
    a, b = np.triu_indices(len(errors), 1) if pairs is None else pairs
    shared = ~np.isnan(errors[a] + errors[b])
    first, second = (np.where(shared, errors[side], np.nan) for side in (a, b))
    difference = _mean(_shares(first, squared) - _shares(second, squared), fewest)
    # A hard build multiplies every model's error, so ratios scatter less than differences. An error may be zero.
    floor = 0.01 * _mean(first + second, 0).mean[:, None] / 2 + 1e-300
    power = 1 if squared else 2
    ratios = corrected_t(power * np.log((first + floor) / (second + floor)), 1, 0)
    evidence = _Evidence(difference, ratios, power * _unevenness(errors))
    p_holm = np.maximum(holm(evidence.p), difference.p)
    verdict = decide(evidence.cautious, p_holm, margin)
    more = np.where((verdict == "undecided") & ~np.isnan(p_holm), _more_builds(evidence, verdict, margin), np.nan)
    low, high = difference.interval()
    return BuildVerdicts(a, b, shared.sum(axis=1), difference.mean, low, high, p_holm, verdict, more, difference)


def over_builds(mse: ArrayLike, *, squared: bool = True, fewest: int = FEWEST_BUILDS) -> Estimate:
    """Each model's RMSE with its standard error, from the arguments of `by_build`. Every build counts the same."""
    return _Positive(**vars(_mean(_shares(_checked(mse), squared), fewest)))


class _Positive(Estimate):
    def interval(self, level: float = LEVEL) -> tuple[Array, Array]:
        """Even in the logarithm, since a few builds more often understate an error than overstate it."""
        factor = np.exp((super().interval(level)[1] - self.mean) / np.maximum(self.mean, 1e-300))
        return self.mean / factor, self.mean * factor


def _checked(mse: ArrayLike) -> Array:
    errors = np.asarray(mse, dtype=float)
    if errors.ndim != 2 or (errors < 0).any() or np.isinf(errors).any():
        raise InputError("Give errors as [models, builds], finite and not negative, with NaN for any that is missing.")
    return errors


def _shares(errors: Array, squared: bool) -> Array:
    """Values whose mean is the RMSE, and whose scatter is that of the delta method."""
    if not squared:
        return errors
    rmse = np.sqrt(corrected_t(errors, 1, 0).mean)[:, None]
    return np.asarray((rmse + errors / np.maximum(rmse, 1e-300)) / 2)


def _mean(values: Array, fewest: int) -> Estimate:
    found = corrected_t(values, 1, 0)
    return replace(found, error=np.where(found.df + 1 >= fewest, np.sqrt(_INFLATION) * found.error, np.nan))


def _unevenness(errors: Array) -> float:
    """A typical model's standard deviation over the builds, as a share of its mean."""
    found = corrected_t(errors, 1, 0)
    shares = found.error * np.sqrt(found.df + 1) / np.maximum(found.mean, 1e-300)
    return float(np.nanmedian(shares)) if not np.isnan(shares).all() else 0.0


@dataclass(frozen=True)
class _Evidence:
    """For each pair, the difference in RMSE and the mean log ratio of squared errors."""

    difference: Estimate
    ratios: Estimate
    unevenness: float

    @property
    def p(self) -> Array:
        """Against equal errors, before any adjustment. It is 1 where differences and ratios favour different models."""
        ratios, floor = self.ratios, _LEAST_VARIANCE + _UNEVEN_SHARE * self.unevenness**2
        moderated = Estimate(
            ratios.mean, np.sqrt(_OWN_SHARE * ratios.error**2 + floor / (ratios.df + 1)), 2 * ratios.df
        )
        agree = np.sign(ratios.mean) == np.sign(self.difference.mean)
        return np.where(np.isnan(self.difference.error), np.nan, np.where(agree, moderated.p, 1.0))

    @property
    def cautious(self) -> Estimate:
        """The difference, as uncertain as it must be taken to be to call two models equivalent."""
        return replace(self.difference, error=self.difference.error * max(1, self.unevenness / _USUAL_UNEVENNESS))

    def grown(self, growth: float) -> "_Evidence":
        """As it might stand in a campaign `growth` times as large: `[equally likely outcomes, pairs]`."""

        builds = self.ratios.df + 1
        learnt = (1 + _LEARNING / (builds * growth)) / (1 + _LEARNING / builds)

        def moved(own: Estimate, inflation: float) -> Estimate:
            shift = _OUTCOMES * own.error * np.sqrt(inflation * (1 - 1 / growth))
            return Estimate(own.mean + shift, own.error * learnt / np.sqrt(growth), builds * growth - 1)

        # The intervals are cautious. Outcomes scatter with about half of their variance.
        return replace(self, difference=moved(self.difference, 0.5), ratios=moved(self.ratios, _INFLATION / 2))


def _more_builds(evidence: _Evidence, verdict: Array, margin: float) -> Array:
    """The fewest with which most outcomes would get a verdict, if Holm's adjustment asked what it now does."""
    builds, level = evidence.difference.df + 1, (1 - LEVEL) / max(1, np.sum(verdict == "undecided"))
    more = np.full(len(verdict), np.inf)
    for growth in reversed(GROWTH):
        later = evidence.grown(growth)
        winner = (later.p < level) & (later.difference.p < 1 - LEVEL)
        room = later.cautious.error * stdtrit(later.cautious.df, 1 - (1 - LEVEL) / max(2, len(verdict)))
        settled = winner | (np.abs(later.difference.mean) + room <= margin)
        enough = settled.mean(axis=0) >= (0.5 if growth == GROWTH[-1] else _PROBABLY)  # or else nothing will do
        more = np.where(enough, np.ceil(builds * (growth - 1)), more)
    return more
