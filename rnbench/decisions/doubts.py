"""Which changes the builds cannot tell from other changes, or from none."""

from functools import cache

import numpy as np

from rnbench.data import Array
from rnbench.surrogate.effects import BandEffects, Designs
from rnbench.surrogate.history import blur

NOT_SEPARATE, BEYOND = "not varied on its own", "beyond the builds"
_MOST_UNRESOLVED, _MOST_WITH_PARTS = 0.25, 0.45
_OTHERS_BLUR = 0.05  # of their sum of squares, as for a part
_SLACK = 0.01  # dB, or a factor's own unit


def doubts(band: BandEffects, parts: list[str], start: Designs, designs: Designs, in_pairs: bool) -> list[str]:
    """For each design, why its change from the `start` has no answer. Blank if it has one.

    What is merely entangled with many things at once is left to the width of its interval. Judged `in_pairs`, as
    suits transfer paths, a part is hidden only if it never changed, or always with one other.
    """
    names = np.array([*parts, *(name for name, own in band.builds.others.items() for _ in own.T)])
    rows = (np.hstack([own.parts, *own.others.values()]) for own in (band.builds, *map(band.points, (start, designs))))
    (tested, first, last), is_part = rows, np.arange(len(names)) < len(parts)
    tested = tested - tested.mean(axis=0)
    error = np.sqrt(np.where(is_part, blur(tested), _OTHERS_BLUR * len(tested)))
    products = (tested / error).T @ (tested / error) + np.eye(len(names))

    def hidden(change: Array, free: Array) -> float:
        """The share of a change that the builds do not pin down, if only it and the `free` columns have effects."""
        free = free | np.isin(names, names[change != 0])
        left = np.linalg.solve(products[np.ix_(free, free)], change[free])
        return float(change[free] @ left / (change @ change + 1e-300))

    def doubt(change: Array) -> str:
        if not change.any():
            return ""
        of_parts, alongside = not change[~is_part].any(), is_part & (not in_pairs)
        entangled = [names == name for name in parts] if in_pairs else [is_part]
        if of_parts and max(hidden(change, free) for free in entangled) > _MOST_UNRESOLVED:
            return NOT_SEPARATE
        causes = band.builds.others if of_parts else dict.fromkeys(names)
        rivals = [name for name in causes if name not in names[change != 0]]
        with_each = {name: hidden(change, names == name) for name in rivals}
        with_parts = max((hidden(change, alongside | (names == name)) for name in rivals), default=0.0)
        if with_parts > _MOST_WITH_PARTS or max(with_each.values(), default=0.0) > _MOST_UNRESOLVED:
            return f"changed together with {max(with_each, key=with_each.__getitem__)}"
        return ""

    @cache
    def has_answer_alone(signs: tuple[float, ...]) -> bool:
        return not doubt(np.array(signs))

    def without_estimable_changes(change: Array) -> Array:
        """Changes that have an answer would otherwise dilute the hidden share of one that has none."""
        rest = change.copy()
        for name in set(names[change != 0]):
            if has_answer_alone(tuple(np.sign(change) * (names == name))):
                rest[names == name] = 0
        return rest

    return [
        _untested(band, start.covariates[0], values) or doubt(change) or doubt(without_estimable_changes(change))
        for values, change in zip(designs.covariates, (last - first) / error, strict=True)
    ]


def is_estimable(notes: Array) -> Array:
    """Whether each note leaves the change with an answer. No command gives a number for any other change."""
    return np.isin(notes, ["", BEYOND])


def is_beyond(band: BandEffects, designs: Designs) -> Array:
    """Whether each design has a part or a factor outside the range of the builds."""
    tested, asked = (np.hstack([own.parts, own.covariates]) for own in (band.designs, designs))
    return np.asarray(
        ((asked < np.fmin.reduce(tested) - _SLACK) | (asked > np.fmax.reduce(tested) + _SLACK)).any(axis=1)
    )


def _untested(band: BandEffects, before: Array, after: Array) -> str:
    for index in np.flatnonzero(~np.isnan(after) & (after != before)):
        if (factor := band.schema.covariates[index]).name not in band.builds.others:
            return f"{factor.name} was not varied"
        if factor.categories and after[index] not in band.designs.covariates[:, index]:
            return "no build had it"
    return ""
