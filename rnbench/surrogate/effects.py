"""How one band's level depends on the design, learnt from the builds' levels. No response is held fixed."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from rnbench.data import Array, Schema
from rnbench.surrogate.circumstances import ORDER, factor_columns, spread
from rnbench.surrogate.history import FEWEST_BUILDS, History, blur
from rnbench.surrogate.surfaces import Kernels, Points, Surface
from rnbench.utils.errors import InputError

_MOST_BUILDS = 200  # in the Gaussian process, whose cost is cubic
_MISTAKEN = "the drift that a model took for the parts' doing"


@dataclass(frozen=True)
class Designs:
    """Variants: their `parts[variants, parts]` in dB about the mean build, and their `covariates`.

    A covariate that is NaN stands for the average of the tested ones. The variants' tables are those of `build`, an
    index into the model's builds, scaled to the levels in `parts`. Without a `build` the mean tables are scaled.
    """

    parts: Array
    covariates: Array
    build: int | None = None

    @classmethod
    def of_builds(cls, history: History, schema: Schema) -> Self:
        covariates = np.full((len(history.settings), len(schema.covariates)), np.nan)
        for index in schema.factors:
            covariates[:, index] = history.factor(index)
        return cls(history.settings, covariates)

    @classmethod
    def average(cls, history: History, schema: Schema) -> Self:
        return cls(np.zeros((1, history.settings.shape[1])), np.full((1, len(schema.covariates)), np.nan))

    def __len__(self) -> int:
        return len(self.parts)

    def take(self, rows: Array | list[int]) -> Self:
        return replace(self, parts=self.parts[rows], covariates=self.covariates[rows])

    def changed(self, changes: Array) -> Self:
        """This one design after each of the `changes[variants, parts]` in dB."""
        return replace(self, parts=self.parts + changes, covariates=self.covariates.repeat(len(changes), axis=0))


class BandEffects:
    """Of one of the `target_bands`, under the conditions of the `chosen` runs.

    `levels[runs]` are what is to be explained, and NaN where they are not known. They may be `of_a_model`: what is left
    after a model that knew nothing of the order of testing, and so has put some of any drift down to the parts.
    """

    def __init__(
        self, history: History, schema: Schema, index: int, chosen: Array, levels: Array, of_a_model: bool
    ) -> None:
        if len(np.unique(history.build[runs := chosen & history.runs(index) & ~np.isnan(levels)])) < FEWEST_BUILDS:
            raise InputError(f"Fewer than {FEWEST_BUILDS} builds were driven under those conditions. Ask for fewer.")
        self.schema, circumstances = schema, history.circumstances(schema, runs)
        self.designs = Designs.of_builds(history, schema).take(circumstances.builds)
        self.builds = Points(self.designs.parts, circumstances.between)
        both = (levels, history.excitation[:, schema.target_bands[index][0]])
        used = np.sort(np.random.default_rng(0).permutation(len(self.designs))[:_MOST_BUILDS])
        (heard, excitation), builds = (circumstances.by_build(own[runs])[used] for own in both), self.builds[used]
        self._mistaken = _drift_as_parts(builds) if of_a_model and ORDER in builds.others else None
        seen = self._with_mistaken_drift(builds)
        # The excitation is taken out of the levels as noise. Whatever of it is the design's doing is put back.
        straight = Kernels.of(np.eye(builds.parts.shape[1])[None], builds, curved=False)
        curved = Kernels.of(history.metrics[index], builds, curved=True)
        self.surfaces = (
            Surface(straight, builds, excitation, [ORDER]),
            Surface(curved, seen, heard - excitation, [ORDER]),
        )

    def __call__(self, start: Designs, designs: Designs) -> tuple[Array, Array]:
        """The change from the one `start` to each of the `designs`, and its standard deviation."""
        points = [self._with_mistaken_drift(self.points(own)) for own in (start, designs)]
        effect, variance = np.sum([own.differences(*points) for own in self.surfaces], axis=0)
        return effect, np.sqrt(variance)

    def points(self, designs: Designs) -> Points:
        """What is not a factor stays at the builds' mean. Its effect is the same before and after a change."""
        others = {name: np.zeros((len(designs), own.shape[1])) for name, own in self.builds.others.items()}
        for index in self.schema.factors:
            if (factor := self.schema.covariates[index]).name in others:
                tested, own = self.designs.covariates[:, index], designs.covariates[:, index]
                own = np.where(np.isin(own, tested) | (not factor.categories), own, np.nan)
                columns = factor_columns(factor, tested, tested)
                others[factor.name] = (factor_columns(factor, own, tested) - columns.mean(axis=0)) / spread(columns)
        return Points(designs.parts, others)

    def _with_mistaken_drift(self, points: Points) -> Points:
        """What such a model leaves of a drift shows how much it took, and so how much to take off its effects."""
        if self._mistaken is None:
            return points
        return Points(points.parts, {**points.others, _MISTAKEN: points.others[ORDER] - points.parts @ self._mistaken})


def _drift_as_parts(builds: Points) -> Array:
    """`[parts, 1]`: the slopes that a ridge regression on the parts finds in a drift of unit size."""
    parts = builds.parts - builds.parts.mean(axis=0)
    return np.linalg.solve(parts.T @ parts + np.diag(blur(parts)), parts.T @ builds.others[ORDER])
