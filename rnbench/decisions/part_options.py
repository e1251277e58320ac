"""The values that `suggest` may give to each part.

A part, such as a bushing, is described by tables of its stiffness or damping against frequency. Its level is their mean
in dB, so a change of 20 log10(f) dB scales it by f. Here all levels are relative to the starting build, which is the
prototype that the suggested changes apply to.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from rnbench.data import Array
from rnbench.decisions.requests import index_of
from rnbench.utils.errors import InputError

SAME_LEVEL_DB = 0.25  # Parts that differ by less than this, which is 3 %, count as the same hardware.
_MAX_DISCRETE_VARIANTS = 12  # A part with more distinct levels is treated as continuously adjustable.
_CONTINUOUS_STEPS = 7  # The search time grows in proportion to this number of levels for each part.
_UNTESTED_RANGE_DB = 3.0  # The goal "learn" may change a part that is the same in all builds by this much either way.
_ROUNDING_DB = 1e-9  # A level that equals a bound must not be lost to floating-point error.


def discrete_variants(levels: Array) -> Array:
    """Find the fixed variants of a part, such as a soft and a hard bushing.

    A part has fixed variants if its levels fall into a few tight clusters, with at least two builds in each on
    average. Two clusters are accepted however few builds there are.

    Args:
        levels: The part's level in each build in dB, or NaN where it is not known, [builds].

    Returns:
        The mean level of each variant, or an empty array if the part varies continuously or not at all.
    """
    ordered = np.sort(levels[~np.isnan(levels)])
    clusters = np.split(ordered, np.flatnonzero(np.diff(ordered) > SAME_LEVEL_DB) + 1)
    max_clusters = min(_MAX_DISCRETE_VARIANTS, max(2, len(ordered) / 2))
    if 1 < len(clusters) <= max_clusters and max(map(np.ptp, clusters)) <= SAME_LEVEL_DB:
        return np.array([cluster.mean() for cluster in clusters])
    return np.empty(0)


def is_within(changes: Array, lowest: Array, highest: Array) -> Array:
    """Return whether each change in dB lies within its bounds, apart from rounding."""
    return np.asarray((changes >= lowest - _ROUNDING_DB) & (changes <= highest + _ROUNDING_DB))


@dataclass(frozen=True)
class PartConstraints:
    """The user's constraints on the parts.

    Attributes:
        hold: The names of the parts that must not change.
        bounds: The lowest and highest scale factor for some parts, by name.
        beyond: How far a part may go outside its tested range at each end, as a fraction of that range.
    """

    hold: Iterable[str] = ()
    bounds: Mapping[str, Sequence[float]] = field(default_factory=dict)
    beyond: float = 0.0

    def allowed_changes(
        self, tested: Array, parts: Sequence[str], include_untested: bool, offered: Mapping[int, Array]
    ) -> list[Array]:
        """List the changes to try: a part's fixed variants, or else evenly spaced levels over its range.

        Args:
            tested: Each build's part levels in dB, [builds, parts].
            parts: The names of the parts.
            include_untested: Whether to also change parts that are the same in all builds.
            offered: The changes to try for the parts that have named variants, by their indices.

        Returns:
            For each part, its allowed changes in dB. They never include zero, and there may be none.
        """
        if not 0 <= self.beyond <= 1:
            raise InputError(f"Parts cannot go {self.beyond:g} of their range beyond it. Give a share from 0 to 1.")
        bounds = self.bounds_in_db(parts)
        allowed = []
        for part, (levels, (lowest, highest)) in enumerate(zip(tested.T, bounds, strict=True)):
            changes = discrete_variants(levels)
            # A part with a new variant in most builds is made to order, so it can also leave the tested range.
            may_leave_range = self.beyond and not len(changes)
            if part in offered and not may_leave_range:
                allowed.append(offered[part])
                continue
            if not len(changes):
                low, high = self._range(levels, include_untested)
                changes = np.linspace(max(low, lowest), min(high, highest), _CONTINUOUS_STEPS)
            # A change of less than `SAME_LEVEL_DB` is dropped too, because it would fit the same hardware again.
            allowed.append(changes[is_within(changes, lowest, highest) & (np.abs(changes) > SAME_LEVEL_DB)])
        if not any(map(len, allowed)):
            raise InputError("No part can change: each is held, bounded, or the same in all builds. Free one.")
        return allowed

    def _range(self, levels: Array, include_untested: bool) -> tuple[float, float]:
        """Return the tested range of one part in dB, extended as far as is allowed."""
        low = np.nanmin(levels)
        high = np.nanmax(levels)
        if include_untested and high - low < 2 * SAME_LEVEL_DB:
            extension = _UNTESTED_RANGE_DB
        else:
            extension = self.beyond * (high - low)
        return low - extension, high + extension

    def bounds_in_db(self, parts: Sequence[str]) -> Array:
        """Return the lowest and highest allowed change of each part, [parts, 2]."""
        bounds = np.tile([-np.inf, np.inf], (len(parts), 1))
        for name, factors in self.bounds.items():
            index = index_of("part", name, parts)
            if np.shape(factors) != (2,) or not 0 < factors[0] <= 1 <= factors[1] < np.inf:
                raise InputError(
                    f"The bounds on {name} are {factors}. Give two factors on either side of 1, as in 0.8 and 1.2."
                )
            bounds[index] = 20 * np.log10(factors)
        for name in [self.hold] if isinstance(self.hold, str) else self.hold:
            bounds[index_of("part", name, parts)] = 0
        return bounds
