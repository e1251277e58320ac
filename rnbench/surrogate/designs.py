"""`Designs`: vehicles that may or may not have been built, described by their parts and design factors.

A part's tables are the input channels that hold its stiffness or damping, and its level is their mean in dB. A design
factor is another property of a build, such as its tyre brand. Design factors and the conditions of a run, such as its
speed, are the covariates.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from rnbench.data import Array, Dataset, Schema
from rnbench.data.parts import part_levels
from rnbench.surrogate.history import History


@dataclass(frozen=True)
class Designs:
    """Several designs.

    Attributes:
        parts: The level of each part in dB, relative to the average build, [designs, parts].
        covariates: The design factors, [designs, covariates]. NaN stands for the average of the tested values, and
            fills the columns of the conditions.
        build: The index of the build whose tables are scaled to those levels. Without one, the mean tables are.
    """

    parts: Array
    covariates: Array
    build: int | None = None

    @classmethod
    def of_builds(cls, history: History, schema: Schema) -> Self:
        """Return the designs of all measured builds."""
        covariates = np.full((len(history.settings), len(schema.covariates)), np.nan)
        for index in schema.factors:
            covariates[:, index] = history.factor(index)
        return cls(history.settings, covariates)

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
        return cls(part_levels(schema, samples.X) - history.centre, design_factors)

    def __len__(self) -> int:
        return len(self.parts)

    def take(self, rows: Array | list[int]) -> Self:
        """Return a copy of the designs with these indices."""
        return replace(self, parts=self.parts[rows], covariates=self.covariates[rows])

    def followed_by(self, others: "Designs") -> Self:
        """Return these designs and then the others, which must scale the same tables."""
        parts = np.vstack([self.parts, others.parts])
        return replace(self, parts=parts, covariates=np.vstack([self.covariates, others.covariates]))

    def changed(self, changes: Array) -> Self:
        """Return this one design after each of some changes to its parts in dB, [designs, parts]."""
        return replace(self, parts=self.parts + changes, covariates=self.covariates.repeat(len(changes), axis=0))
