"""Sets some of a fit's training builds aside, to tell it when to stop."""

from dataclasses import dataclass

import numpy as np

from rnbench.data import Array, Dataset
from rnbench.data.splits import grouped_split
from rnbench.fits.protocols import AugmentFirst, ByBuild, Division, Split
from rnbench.preprocessing.preparation import covariate_columns


@dataclass(frozen=True)
class DivisionWithStopping(Division):
    stopping: Dataset


@dataclass(frozen=True)
class WithStopping(ByBuild):
    """The protocol `whole`, with the same test rows. A fifth of its training builds neither train nor are blended."""

    whole: ByBuild

    def indices(self, samples: Dataset) -> tuple[Array, Array]:
        return self.whole.indices(samples)

    def units(self, samples: Dataset) -> Array:
        return self.whole.units(samples)

    def grid_splits(self, folds: int) -> list[Split]:
        return self.whole.grid_splits(folds)

    def divide(self, samples: Dataset) -> DivisionWithStopping:
        if isinstance(self.whole, AugmentFirst):
            return self._divide_pool(samples)
        measured, test = map(samples.take, self.indices(samples))
        kept, stopping = map(measured.take, self._fold(measured.block))
        train = self.augmenter.augment(kept, self.rows["train"], self.split.seed_for("augmentation"))
        return DivisionWithStopping({"train": train, "test": test}, train, measured, stopping)

    def training_size(self, samples: Dataset) -> tuple[int, int]:
        if isinstance(self.whole, AugmentFirst):
            division = self._divide_pool(samples)
            return len(division.parts["train"]), len(covariate_columns(division.scaled_on))
        train = self.indices(samples)[0]
        kept = samples.take(train[self._fold(samples.block[train])[0]])
        return self.augmenter.count(len(kept), self.rows["train"]), len(covariate_columns(kept))

    def _divide_pool(self, samples: Dataset) -> DivisionWithStopping:
        """The blends are already made, so every training row with a stopping build in it is a stopping row."""
        division = self.whole.divide(samples)
        rows = division.parts["train"]
        blocks = samples.block[rows.parents]
        stops = np.isin(blocks, blocks[self._fold(blocks[:, 0])[1], 0]).any(axis=1)
        parts = {**division.parts, "train": rows.take(np.flatnonzero(~stops))}
        return DivisionWithStopping(parts, division.scaled_on, division.averaged, rows.take(np.flatnonzero(stops)))

    def _fold(self, block: Array) -> tuple[Array, Array]:
        return grouped_split(block, 0, self.split.seed_for("stopping"))
