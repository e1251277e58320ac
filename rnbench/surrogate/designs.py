"""`Designs`: vehicles that may or may not have been built, described by their parts and design factors.

A part's tables are the input channels that hold its stiffness or damping, and its level is their mean in dB. A design
factor is another property of a build, such as its tyre brand. Design factors and the conditions of a run, such as its
speed, are the covariates.

A `History` is what a fitted model keeps of its measured builds. Its `settings` are their parts' levels, [builds,
parts], relative to its `centre`, which is the average build.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import reduce
from typing import Self

import numpy as np

from rnbench.data import Array, Dataset, Schema
from rnbench.data.parts import design_channels, part_levels, table_levels
from rnbench.surrogate.history import History


@dataclass(frozen=True)
class Designs:
    """Several designs.

    Attributes:
        parts: The level of each part in dB, relative to the average build, [designs, parts].
        covariates: The design factors, [designs, covariates]. NaN stands for the average of the tested values, and
            fills the columns of the conditions.
        build: The index of the build whose tables are scaled to those levels. Without one, the mean tables are.
        tables: Tables in dB that are scaled in place of those, such as a supplier's, [designs, tables, lines]. They are
            NaN for a part that has none of its own. If no design has any, this may be None.
    """

    parts: Array
    covariates: Array
    build: int | None = None
    tables: Array | None = None

    @classmethod
    def of_builds(cls, history: History, schema: Schema) -> Self:
        """Return the designs of all measured builds."""
        covariates = np.full((len(history.settings), len(schema.covariates)), np.nan)
        for index in schema.factors:
            covariates[:, index] = history.factor(index)
        return cls(history.settings, covariates)

    @classmethod
    def of_histories(cls, histories: Iterable[History], schema: Schema) -> Self:
        """Return the designs of the builds of several vehicles, one vehicle after the other."""
        return reduce(cls.followed_by, (cls.of_builds(history, schema) for history in histories))

    @classmethod
    def average(cls, history: History, schema: Schema) -> Self:
        """Return the design of the average build."""
        return cls(np.zeros((1, history.settings.shape[1])), np.full((1, len(schema.covariates)), np.nan))

    @classmethod
    def of_samples(cls, history: History, samples: Dataset) -> Self:
        """Return the designs of samples that are in the model's schema, and have all their tables."""
        schema = samples.schema
        is_design_factor = np.isin(np.arange(len(schema.covariates)), schema.factors)
        design_factors = np.where(is_design_factor, samples.covariates, np.nan)
        tables = table_levels(schema, samples.X[:, design_channels(schema)])
        return cls(part_levels(schema, samples.X) - history.centre, design_factors, tables=tables)

    def __len__(self) -> int:
        return len(self.parts)

    def take(self, rows: Array | list[int]) -> Self:
        """Return a copy of the designs with these indices."""
        tables = None if self.tables is None else self.tables[rows]
        return replace(self, parts=self.parts[rows], covariates=self.covariates[rows], tables=tables)

    def followed_by(self, others: "Designs") -> Self:
        """Return these designs and then the others, which must have the same `build`."""
        parts = np.vstack([self.parts, others.parts])
        joined = replace(self, parts=parts, covariates=np.vstack([self.covariates, others.covariates]))
        given = others.tables if self.tables is None else self.tables
        if given is None:
            return joined
        shape = given.shape[1:]
        return replace(joined, tables=np.vstack([self.tables_or_nan(shape), others.tables_or_nan(shape)]))

    def changed(self, changes: Array) -> Self:
        """Return this one design after each of some changes to its parts in dB, [designs, parts]."""
        return replace(self.take([0] * len(changes)), parts=self.parts + changes)

    def tables_or_nan(self, shape: tuple[int, ...]) -> Array:
        """Return a copy of `tables`, or NaN if there are none. `shape` is that of one design's."""
        return np.full((len(self), *shape), np.nan) if self.tables is None else self.tables.copy()
