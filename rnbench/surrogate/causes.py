"""Turns designs into the standardised points that the posterior works with.

A cause is anything that differs between builds (prototypes) and may change the spectrum: a part, a design factor such
as the tyre brand, or a condition such as the temperature of a test day. A point has one column for a part or a number,
and one for each category of a design factor. A part is described by its level: its mean stiffness or damping in dB.
"""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np

from rnbench.data import Array, Schema
from rnbench.surrogate.build_means import encode, total_sd
from rnbench.surrogate.designs import Designs

# A part's level is divided by this, which is about its standard deviation in a campaign. Its actual one is not used,
# because a part that hardly changed would then seem to have been tested well.
PART_UNIT_DB = 3.0


class Cause(NamedTuple):
    """One cause.

    Attributes:
        name: Its name.
        kind: "part", "factor" or "condition".
        position: Its index among the parts or the covariates. It is -1 for a condition.
        tested: Its standardised columns in the measured builds, [builds, columns].
    """

    name: str
    kind: Literal["part", "factor", "condition"]
    position: int
    tested: Array


class Causes:
    """The causes of some builds: all parts, and the design factors and conditions that differ between them.

    Args:
        parts: The parts' names.
        schema: Describes the design factors.
        builds: The builds' designs.
        conditions: The columns of the conditions that differ between the builds, by name, [builds, columns].
        known: The designs that decide which design factors are causes, and how they are standardised. By default,
            these are the `builds`. With prior data they are those of all vehicles, so that all share one scale.

    Attributes:
        all: The causes. They are sorted by name, so that no random draw depends on the order of the channels.
        of_column: The index of the cause that each column of a point belongs to, [columns].
        is_factor: Whether each cause is a design factor, [causes].
        is_category: Whether each cause is a categorical design factor, [causes].
        tested: The builds' points, [builds, columns].
    """

    def __init__(
        self,
        parts: Sequence[str],
        schema: Schema,
        builds: Designs,
        conditions: Mapping[str, Array],
        known: Designs | None = None,
    ) -> None:
        self.schema = schema
        self.known = builds if known is None else known
        causes = [
            Cause(name, "part", index, builds.parts[:, [index]] / PART_UNIT_DB) for index, name in enumerate(parts)
        ]
        for index in schema.factors:
            values = builds.covariates[:, index]
            if total_sd(encode(self.known.covariates[:, index], self._categories(index))):
                causes.append(
                    Cause(schema.covariates[index].name, "factor", index, self._factor_columns(index, values))
                )
        for name, columns in conditions.items():
            if total_sd(columns):
                causes.append(Cause(name, "condition", -1, (columns - columns.mean(axis=0)) / total_sd(columns)))
        self.all = sorted(causes, key=lambda cause: (cause.name, cause.kind))
        self.of_column = np.repeat(np.arange(len(causes)), [cause.tested.shape[1] for cause in self.all])
        self.is_factor = np.array([cause.kind == "factor" for cause in self.all], dtype=bool)
        self.is_category = np.array(
            [cause.kind == "factor" and schema.categorical[cause.position] for cause in self.all], dtype=bool
        )
        self.tested = np.hstack([np.empty((len(builds), 0)), *(cause.tested for cause in self.all)])

    def points(self, designs: Designs) -> Array:
        """Return the designs' points, [designs, columns]. The conditions are at their average."""
        points = np.zeros((len(designs), len(self.of_column)))
        for index, cause in enumerate(self.all):
            columns = self.of_column == index
            if cause.kind == "part":
                points[:, columns] = designs.parts[:, [cause.position]] / PART_UNIT_DB
            elif cause.kind == "factor":
                points[:, columns] = self._factor_columns(cause.position, designs.covariates[:, cause.position])
        return points

    def same_columns(self, other: "Causes") -> Array:
        """Return which columns hold the same part or design factor as another vehicle's, [columns, other's columns].

        Both must have the same `known` designs. Their conditions are never matched.
        """

        def design_columns(causes: Causes) -> Array:
            return np.flatnonzero([causes.all[index].kind != "condition" for index in causes.of_column])

        is_same = np.zeros((len(self.of_column), len(other.of_column)))
        is_same[design_columns(self), design_columns(other)] = 1
        return is_same

    def with_each_undone(self, start: Designs, design: Designs) -> tuple[Array, Designs]:
        """Find the changes from the start to one design, and undo each in turn.

        Returns:
            The indices of the changed causes. For each of them, the design with that cause back at its starting value.
        """
        changed = np.unique(self.of_column[self.points(design)[0] != self.points(start)[0]])
        undone = design.take([0] * len(changed))
        for row, index in enumerate(changed):
            cause = self.all[index]
            if cause.kind == "part":
                undone.parts[row, cause.position] = start.parts[0, cause.position]
            else:
                undone.covariates[row, cause.position] = start.covariates[0, cause.position]
        return changed, undone

    def _categories(self, index: int) -> Array:
        """Return the tested categories of a design factor. A number has none."""
        tested = self.known.covariates[:, index]
        return np.unique(tested[~np.isnan(tested)]) if self.schema.categorical[index] else np.empty(0)

    def _factor_columns(self, index: int, values: Array) -> Array:
        """Standardise a design factor's values. One that is unknown, or a category that was not tested, gets zeros."""
        categories = self._categories(index)
        tested = encode(self.known.covariates[:, index], categories)
        is_known = np.isin(values, categories) if len(categories) else ~np.isnan(values)
        return np.where(is_known[:, None], (encode(values, categories) - tested.mean(axis=0)) / total_sd(tested), 0)
