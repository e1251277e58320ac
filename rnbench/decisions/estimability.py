"""Finds the changes whose effect the builds cannot separate from that of something else (aliasing).

A build is one prototype. A cause is a part, a design factor such as the tyre brand, a condition, or the order of
testing. A change is a vector c over the causes' standardised columns, and X holds those columns for the builds. A rival
is a cause that stays the same. In a Bayesian linear model of the changed causes and one rival, the effect of c keeps
this share of its prior variance:

    unresolved = c' (X' X + I)^-1 c / c' c

It is near 0 if the builds varied the causes independently, 1/2 if two causes always changed together, and 1 if a cause
never changed. It depends on the designs alone, and not on how large the effects are. What is entangled with many causes
at once, as in a campaign with few builds, is left to the width of its interval.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np

from rnbench.data import Array
from rnbench.surrogate.causes import PART_UNIT_DB, Causes
from rnbench.surrogate.designs import Designs

# These are values of the column `note`.
NOT_SEPARATE = "not varied on its own"
BEYOND = "beyond the builds"
ORDER = "the order of testing"

_MAX_UNRESOLVED = 0.25  # It is half the value for two causes that always changed together.
# The stated values of a cause have errors, so a small variation is no evidence. Each column of X is therefore divided
# by the root of the sum of squares that could be mere error. For a part, that is this share of the column's own sum of
# squares, plus `_PART_ERROR`. Any other cause has a variance of one, so it gets this share of the number of builds.
_ERROR_SHARE = 0.05
_PART_ERROR = (1 / PART_UNIT_DB) ** 2  # 1 dB², in the standardised unit of a part
_RANGE_TOLERANCE = 0.01  # in dB for a part, and in its own unit for a design factor


class Estimability:
    """Judges changes by some builds, which may be measured or only planned.

    Args:
        causes: The builds' causes.
        time: When each build is tested, with a variance of one, [builds]. It is zero if that is not known.
        earlier: The points of each source of prior data, minus their mean, [builds, columns]. They count as further
            builds. If a source proves not to be related, that is left to the width of the intervals.
    """

    def __init__(self, causes: Causes, time: Array, earlier: Sequence[Array] = ()) -> None:
        self._causes = causes
        # The order of testing is appended as one more cause, with one column.
        self._names = [*(cause.name for cause in self._causes.all), ORDER]
        self._is_part = np.array([*(cause.kind == "part" for cause in self._causes.all), False])
        self._cause_of_column = np.append(self._causes.of_column, len(self._causes.all))
        tested = np.column_stack([self._causes.tested, time])
        tested = np.vstack([tested - tested.mean(axis=0), *(np.pad(points, ((0, 0), (0, 1))) for points in earlier)])
        part_errors = _PART_ERROR + _ERROR_SHARE * np.sum(tested**2, axis=0)
        self._error = np.sqrt(np.where(self._is_part[self._cause_of_column], part_errors, _ERROR_SHARE * len(tested)))
        self._precision = (tested / self._error).T @ (tested / self._error) + np.eye(len(self._error))
        # The reason for the change of a single cause. It does not depend on the size of the change, so it is cached.
        self._reason_alone = cache(lambda change: self._reason(np.array(change)))

    def notes(self, start: Designs, designs: Designs) -> list[str]:
        """Return for each design why its change from the one `start` has no answer, or `BEYOND`, or an empty text."""
        changes = self._causes.points(designs) - self._causes.points(start)
        changes = np.pad(changes, ((0, 0), (0, 1))) / self._error  # The order of testing never changes.
        notes = []
        for factors, change, is_beyond in zip(designs.covariates, changes, self._is_beyond(designs), strict=True):
            reason = self._untested_factor(start.covariates[0], factors) or self._reason(self._aliased_part_of(change))
            notes.append(reason or (BEYOND if is_beyond else ""))
        return notes

    def _aliased_part_of(self, change: Array) -> Array:
        """Leave out the causes whose change has an answer alone. They would dilute the unresolved share of the rest."""
        aliased = change.copy()
        for cause in np.unique(self._cause_of_column[change != 0]):
            alone = change * (self._cause_of_column == cause)
            if not self._reason_alone(tuple(np.round(alone / np.abs(alone).max(), 6))):
                aliased[self._cause_of_column == cause] = 0
        return aliased

    def _reason(self, change: Array) -> str:
        """Name the rival that leaves most of a change unresolved, if that is too much."""
        if not change.any():
            return ""
        changed = np.unique(self._cause_of_column[change != 0])
        changes_only_parts = self._is_part[changed].all()
        if self._unresolved(change, changed) > _MAX_UNRESOLVED:
            return NOT_SEPARATE
        # The order of testing is the last cause and never changes, so there is always a rival.
        rivals = np.setdiff1d(np.arange(len(self._names)), changed)
        unresolved = [self._unresolved(change, np.append(changed, rival)) for rival in rivals]
        if max(unresolved) <= _MAX_UNRESOLVED:
            return ""
        worst = rivals[np.argmax(unresolved)]
        return (
            NOT_SEPARATE
            if changes_only_parts and self._is_part[worst]
            else f"changed together with {self._names[worst]}"
        )

    def _unresolved(self, change: Array, causes: Array) -> float:
        """Return the unresolved share of a change, if only these causes have effects."""
        columns = np.isin(self._cause_of_column, causes)
        solved = np.linalg.solve(self._precision[np.ix_(columns, columns)], change[columns])
        return float(change[columns] @ solved / (change @ change))

    def _is_beyond(self, designs: Designs) -> Array:
        """Return whether each design has a part or a design factor outside the tested range."""
        # `_causes.known` holds the designs of the builds and of any prior data, which are not standardised.
        tested, asked = (np.hstack([rows.parts, rows.covariates]) for rows in (self._causes.known, designs))
        is_below = asked < np.fmin.reduce(tested) - _RANGE_TOLERANCE
        is_above = asked > np.fmax.reduce(tested) + _RANGE_TOLERANCE
        return np.asarray((is_below | is_above).any(axis=1))

    def _untested_factor(self, before: Array, after: Array) -> str:
        """Say if a design factor is set to something that no build had, given the covariates before and after."""
        # The `position` of a design factor is its index among the covariates.
        varied = [cause.position for cause in self._causes.all if cause.kind == "factor"]
        for index in np.flatnonzero(~np.isnan(after) & (after != before)):
            factor = self._causes.schema.covariates[index]
            if index not in varied:
                return f"{factor.name} was not varied"
            if factor.categories and after[index] not in self._causes.known.covariates[:, index]:
                return "no build had it"
        return ""


def is_estimable(notes: Array) -> Array:
    """Return whether each note leaves the change with an answer. No command gives a number for any other change."""
    return np.isin(notes, ["", BEYOND])
