"""What each part may be changed to, and the search for the best few changes."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from rnbench.data import Array
from rnbench.decisions.proposals import place_of
from rnbench.utils.errors import InputError

SAME = 0.25  # dB: parts that differ by less are one variant
_STEPS, _MOST_VARIANTS = 7, 12
_WIDTH, _WIDE_STEPS, _MOST_TRIED = 4, 3, 12  # sets that are kept; for so many changes; parts that are tried after those
_MOST_KEPT, _MOST_KEPT_CHANGES = 20, 200  # sets of one size, and their changes in all
_BATCH = 256  # sets that are costed at once, each with spectra of every channel
_UNTRIED = 3.0  # dB either way, for a part that has never been changed

# From changes `[sets, parts]` in dB to what is to be made small.
Cost = Callable[[Array], Array]


def variants_of(tested: Array) -> Array:
    """A part's distinct levels in the builds, if it came in a few variants that were each used again. Else none."""
    levels = np.sort(tested[~np.isnan(tested)])
    kinds = np.split(levels, np.flatnonzero(np.diff(levels) > SAME) + 1)
    are_few = 1 < len(kinds) <= min(_MOST_VARIANTS, max(2, len(levels) / 2)) and max(map(np.ptp, kinds)) <= SAME
    return np.array([own.mean() for own in kinds if are_few])


@dataclass(frozen=True)
class Freedom:
    """How far the parts may go. These are arguments of `suggest`."""

    hold: Iterable[str] = ()
    bounds: Mapping[str, Sequence[float]] = field(default_factory=dict)
    beyond: float = 0.0

    def changes(self, built: Array, parts: Sequence[str], untried: bool) -> list[Array]:
        """For each part, its real variants or else even steps over its range, from the `built[builds, parts]`.

        All are in dB from the starting build. With `untried`, a part that was never changed is offered all the same.
        """
        if not 0 <= self.beyond <= 1:
            raise InputError(f"Parts cannot go {self.beyond:g} of their range beyond it. Give a share from 0 to 1.")
        held = [self.hold] if isinstance(self.hold, str) else self.hold
        limits = {place_of("part", name, parts): _checked(name, own) for name, own in self.bounds.items()}
        limits |= {place_of("part", name, parts): (0.0, 0.0) for name in held}
        allowed = []
        for part, levels in enumerate(built.T):
            low, high = np.nanmin(levels), np.nanmax(levels)
            extra = _UNTRIED if untried and high - low < 2 * SAME else self.beyond * (high - low)
            (lowest, highest), own = limits.get(part, (-np.inf, np.inf)), variants_of(levels)
            own = own if len(own) else np.linspace(max(low - extra, lowest), min(high + extra, highest), _STEPS)
            allowed.append(own[(own >= lowest - 1e-9) & (own <= highest + 1e-9) & (np.abs(own) > SAME)])
        if not any(map(len, allowed)):
            raise InputError("No part can change: each is held, bounded, or the same in all builds. Free one.")
        return allowed


def _checked(part: str, bound: Sequence[float]) -> tuple[float, float]:
    if np.shape(bound) != (2,) or not 0 < bound[0] <= 1 <= bound[1] < np.inf:
        raise InputError(f"The bounds on {part} are {bound}. Give two factors on either side of 1, as in 0.8 and 1.2.")
    return 20 * np.log10(bound[0]), 20 * np.log10(bound[1])


def best_changes(cost: Cost, allowed: Sequence[Array], most: int, least_gain: float = 0.0) -> Array:
    """`[sets, parts]`, the least costly first: the best found for each choice of up to `most` parts.

    A beam search adds one change at a time, and then tries the other levels of each part that is changed already.
    A set is left out if it gains less than `least_gain` over itself without one of its changes.
    """
    best: dict[tuple[int, ...], tuple[float, Array]] = {}

    def offer(moves: Iterable[tuple[Array, int]]) -> None:
        """Each is a set, and the part of it whose levels are to be tried."""
        tried = [np.where(np.arange(len(own)) == part, level, own) for own, part in moves for level in allowed[part]]
        for value, own in zip(_costs(cost, np.array(tried)), tried, strict=True):
            if (changed := _changed(own)) not in best or value < best[changed][0]:
                best[changed] = value, own

    def leading(count: int, width: int | None = None) -> list[Array]:
        found = sorted((pair for parts, pair in best.items() if len(parts) == count), key=lambda pair: pair[0])
        return [own for _, own in found[:width]]

    def least(count: int) -> float:
        return best[_changed(leading(count, 1)[0])][0]

    offer((np.zeros(len(allowed)), part) for part in range(len(allowed)))
    promising = [_changed(own)[0] for own in leading(1)]
    for count in range(2, min(most, len(promising)) + 1):
        width, tried = (_WIDTH, None) if count <= _WIDE_STEPS else (1, _MOST_TRIED)
        offer(
            (own, part)
            for own in leading(count - 1, width)
            for part in [each for each in promising if not own[each]][:tried]
        )
        offer((own, part) for own in leading(count, width) for part in _changed(own)[:tried])
        if least_gain and count > _WIDE_STEPS and least(count - 1) - least(count) < least_gain:
            break
    sets = np.array([own for _, own in sorted(best.values(), key=lambda pair: pair[0])])
    return _worthwhile(sets, cost, least_gain) if least_gain else sets


def _worthwhile(sets: Array, cost: Cost, least_gain: float) -> Array:
    """Of the leading sets of each size. Single changes always stay, so that there is an answer."""
    sizes = np.count_nonzero(sets, axis=1)
    kept = np.clip(_MOST_KEPT_CHANGES // sizes, 1, _MOST_KEPT)
    sets = sets[[np.sum(sizes[:row] == size) < kept[row] for row, size in enumerate(sizes)]]
    row, part = np.nonzero(sets * (np.count_nonzero(sets, axis=1) > 1)[:, None])
    costs = _costs(cost, np.vstack([sets, np.where(np.arange(sets.shape[1]) == part[:, None], 0, sets[row])]))
    return np.delete(sets, row[costs[len(sets) :] - costs[row] < least_gain], axis=0)


def _costs(cost: Cost, sets: Array) -> Array:
    return np.array([value for start in range(0, len(sets), _BATCH) for value in cost(sets[start : start + _BATCH])])


def _changed(changes: Array) -> tuple[int, ...]:
    return tuple(np.flatnonzero(changes).tolist())
