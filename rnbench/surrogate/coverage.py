"""Compares measured levels with their prediction intervals.

A sample is one measurement of a build (prototype). Its levels are those of its bands or spectral lines. The intervals
should hold the fraction `CONFIDENCE`, 90 %, of the levels of new builds.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import bdtrc

from rnbench.data import Array
from rnbench.surrogate.intervals import CONFIDENCE

# The levels of one build share most of their error, so they count as no more than this many independent values.
_INDEPENDENT_LEVELS_PER_BUILD = 2
SIGNIFICANCE = 0.02  # of the tests of a model. A higher value would warn sooner, and more often by chance.
# Intervals from a few builds are themselves uncertain, so a smaller share outside them is not reported.
_MIN_SHARE_OUTSIDE = 0.3


@dataclass(frozen=True)
class Coverage:
    """How many of the `measured` levels, from so many `builds`, lie `outside` their intervals."""

    measured: int
    outside: int
    builds: int

    @classmethod
    def of(cls, is_outside: Array, build: Array) -> Self:
        """Count the levels.

        Args:
            is_outside: 1 or 0 for each measured level, and NaN for the others, [samples, levels].
            build: Each sample's build, [samples].
        """
        is_measured = ~np.isnan(is_outside)
        return cls(int(is_measured.sum()), int(np.nansum(is_outside)), len(np.unique(build[is_measured.any(axis=1)])))

    @property
    def is_too_low(self) -> bool:
        """Whether far more levels lie outside their intervals than chance explains."""
        return self.outside > _MIN_SHARE_OUTSIDE * self.measured and self.p_value < SIGNIFICANCE

    @property
    def p_value(self) -> float:
        """The probability of so many misses by chance, from a one-sided binomial test."""
        if not self.outside:
            return 1.0
        trials = min(self.measured, _INDEPENDENT_LEVELS_PER_BUILD * self.builds)
        misses = self.outside * trials // self.measured
        # `bdtrc(k - 1, n, p)` is the probability of at least k misses in n trials.
        return float(bdtrc(misses - 1, trials, 1 - CONFIDENCE))

    def __str__(self) -> str:
        percentage = 100 * self.outside / max(self.measured, 1)
        return (
            f"{self.outside:,} of {self.measured:,} measured levels ({percentage:.0f} %) "
            f"are outside their {100 * CONFIDENCE:.0f} % intervals, and about {100 * (1 - CONFIDENCE):.0f} % are "
            "expected for new builds."
        )
