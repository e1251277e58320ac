"""Searches for the combinations of part changes with the lowest cost.

A combination is a vector with one change in dB for each part, which is zero where the part stays as it is. Its size is
the number of parts that change. Trying all combinations takes exponential time, so this is a beam search: the best few
combinations of one size are extended by one more change, and then the amounts of their changes are refined one by one.

A part is a suspension component, and its change is one of stiffness or damping: a scale factor f is a change of 20
log10(f) dB. The caller supplies the cost, such as the predicted change of a noise level.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from rnbench.data import Array

# Maps combinations, [combinations, parts], to the values to minimise, [combinations].
Cost = Callable[[Array], Array]

# The search is wide for the small combinations that engineers usually ask for. For larger ones it is greedy, so that
# its time grows only linearly with the number of parts.
_BEAM_WIDTH = 4  # combinations that are kept at each size
_MAX_WIDE_SIZE = 3  # the largest size that is searched with that width
_MAX_GREEDY_PARTS = 12  # parts tried in each greedy step
# Checking that every change is worthwhile takes one evaluation for each change. These limit that work, for each size.
_MAX_CHECKED_COMBINATIONS = 20
_MAX_CHECKED_CHANGES = 200
_BATCH_SIZE = 256  # combinations in one call of the cost, which holds spectra of every channel for each


def best_changes(cost: Cost, allowed: Sequence[Array], max_size: int, min_gain: float = 0.0) -> Array:
    """Find good combinations of changes by beam search.

    Args:
        cost: The function to minimise.
        allowed: For each part, the changes in dB that it may have, without zero. It is empty if the part must stay.
        max_size: The largest number of parts that may change together.
        min_gain: How much every change in a combination of several must lower its cost, in the unit of the cost.
            Unless it is zero, at most `_MAX_CHECKED_COMBINATIONS` combinations of each size are returned.

    Returns:
        The best combination for each choice of parts that was tried, [combinations, parts], by rising cost.
    """
    search = _Search(cost, allowed)
    no_change = np.zeros(len(allowed))
    search.try_moves((no_change, part) for part in range(len(allowed)))
    # The parts that may change, ordered by the cost of their best single change.
    parts_by_promise = [_changed_parts(single.changes)[0] for single in search.best_of_size(1)]
    for size in range(2, min(max_size, len(parts_by_promise)) + 1):
        is_greedy = size > _MAX_WIDE_SIZE
        width = 1 if is_greedy else _BEAM_WIDTH
        max_parts = _MAX_GREEDY_PARTS if is_greedy else None

        extensions = []
        for smaller in search.best_of_size(size - 1)[:width]:
            unchanged_parts = [part for part in parts_by_promise if not smaller.changes[part]]
            extensions += [(smaller.changes, part) for part in unchanged_parts[:max_parts]]
        search.try_moves(extensions)

        refinements = []
        for candidate in search.best_of_size(size)[:width]:
            refinements += [(candidate.changes, part) for part in _changed_parts(candidate.changes)[:max_parts]]
        search.try_moves(refinements)

        gain = search.best_of_size(size - 1)[0].cost - search.best_of_size(size)[0].cost
        # The small sizes are always searched. After them, stop once one more change no longer pays.
        if min_gain and is_greedy and gain < min_gain:
            break
    combinations = np.array([candidate.changes for candidate in _by_cost(search.best.values())])
    return _without_needless_changes(combinations, cost, min_gain) if min_gain else combinations


class _Candidate(NamedTuple):
    cost: float
    changes: Array


class _Search:
    """Remembers the best combination so far for each choice of parts."""

    def __init__(self, cost: Cost, allowed: Sequence[Array]) -> None:
        self.cost = cost
        self.allowed = allowed
        self.best: dict[tuple[int, ...], _Candidate] = {}

    def try_moves(self, moves: Iterable[tuple[Array, int]]) -> None:
        """For each pair of a combination and a part, try every allowed change of that part in that combination."""
        combinations = []
        for changes, part in moves:
            for change_db in self.allowed[part]:
                combination = changes.copy()
                combination[part] = change_db
                combinations.append(combination)
        for cost, changes in zip(_evaluate(self.cost, np.array(combinations)), combinations, strict=True):
            parts = _changed_parts(changes)
            if parts not in self.best or cost < self.best[parts].cost:
                self.best[parts] = _Candidate(cost, changes)

    def best_of_size(self, size: int) -> list[_Candidate]:
        return _by_cost(candidate for parts, candidate in self.best.items() if len(parts) == size)


def _without_needless_changes(combinations: Array, cost: Cost, min_gain: float) -> Array:
    """Keep the leading combinations of each size in which undoing any one change would cost at least `min_gain`.

    The `combinations`, [combinations, parts], come by rising cost, so the leading ones are the best. Single changes are
    kept without that test.
    """
    sizes = np.count_nonzero(combinations, axis=1)
    rank_within_size = np.array([np.sum(sizes[:row] == size) for row, size in enumerate(sizes)])
    is_leading = rank_within_size < np.clip(_MAX_CHECKED_CHANGES // sizes, 1, _MAX_CHECKED_COMBINATIONS)
    combinations = combinations[is_leading]

    has_several_changes = sizes[is_leading] > 1
    # Each pair of a row and a part is one change to test. `with_one_undone` is [those changes, parts].
    rows, parts = np.nonzero(combinations * has_several_changes[:, None])
    with_one_undone = combinations[rows]
    with_one_undone[np.arange(len(rows)), parts] = 0
    costs, costs_undone = np.split(_evaluate(cost, np.vstack([combinations, with_one_undone])), [len(combinations)])
    is_needless = costs_undone - costs[rows] < min_gain
    return np.asarray(np.delete(combinations, rows[is_needless], axis=0))


def _evaluate(cost: Cost, combinations: Array) -> Array:
    batches = (combinations[start : start + _BATCH_SIZE] for start in range(0, len(combinations), _BATCH_SIZE))
    return np.array([value for batch in batches for value in cost(batch)])


def _by_cost(candidates: Iterable[_Candidate]) -> list[_Candidate]:
    return sorted(candidates, key=lambda candidate: candidate.cost)


def _changed_parts(changes: Array) -> tuple[int, ...]:
    return tuple(np.flatnonzero(changes).tolist())
