"""Holds out some of a fit's training builds as the validation set for early stopping.

Their rows are called the stopping set, because "validation" already names rows of the protocol `paper` that are only
scored. `Fit.protocol` wraps a protocol in `WithEarlyStopping` when the model's settings ask for early stopping.

A protocol is a rule that divides a dataset's rows into training and test rows. A block labels the builds (prototype
vehicles) that have the same name or parts, and so must stay on one side of a split. The protocol `paper`
(`AugmentFirst`) is that of the papers that rnbench reproduces. It adds its synthetic rows before it splits, and the
rows that it then splits are called the pool.

A fit is one training of a model. A row is one run (measurement) of a build, or a synthetic row that augmentation blends
from two runs. A `Division` holds a fit's subsets of rows as `parts`, then the rows that its scaling is computed from,
and the rows whose mean is its baseline prediction. `self.rows["train"]` is the wanted number of training rows after
augmentation.
"""

from dataclasses import dataclass

import numpy as np

from rnbench.data import Array, Dataset
from rnbench.data.splits import grouped_split
from rnbench.fits.protocols import AugmentFirst, ByBuild, Division, Split
from rnbench.preprocessing.preparation import fit_covariate_encoding


@dataclass(frozen=True)
class DivisionWithStopping(Division):
    """A division with a stopping set.

    Attributes:
        stopping: The rows whose error decides when training stops.
    """

    stopping: Dataset


@dataclass(frozen=True)
class WithEarlyStopping(ByBuild):
    """A protocol that takes a fifth of another protocol's training builds as the stopping set.

    No training row is, or is augmented from, a run of a stopping build. The test rows do not change.

    Attributes:
        base: The wrapped protocol.
    """

    base: ByBuild

    def indices(self, dataset: Dataset) -> tuple[Array, Array]:
        """Return the base protocol's training and test rows. The training rows still include the stopping set."""
        return self.base.indices(dataset)

    def units(self, dataset: Dataset) -> Array:
        """Return the base protocol's label of each row's statistically independent group, such as its build."""
        return self.base.units(dataset)

    def tuning_splits(self, folds: int) -> list[Split]:
        """Return the splits on which the base protocol chooses hyperparameters."""
        return self.base.tuning_splits(folds)

    def divide(self, dataset: Dataset) -> DivisionWithStopping:
        if isinstance(self.base, AugmentFirst):
            return self._divide_pool(dataset)
        train_rows, test_rows = self.indices(dataset)
        measured = dataset.take(train_rows)
        kept_rows, stopping_rows = self._split_off_stopping_rows(measured.block)
        train = self._augment(measured.take(kept_rows), self.rows["train"])
        parts = {"train": train, "test": dataset.take(test_rows)}
        return DivisionWithStopping(
            parts, scaled_on=train, baseline_rows=measured, stopping=measured.take(stopping_rows)
        )

    def training_size(self, dataset: Dataset) -> tuple[int, int]:
        """Return the numbers of training rows and of the inputs that encode conditions, such as the road surface."""
        if isinstance(self.base, AugmentFirst):
            division = self._divide_pool(dataset)
            return len(division.parts["train"]), len(fit_covariate_encoding(division.scaled_on))
        train_rows, _ = self.indices(dataset)
        kept_rows, _ = self._split_off_stopping_rows(dataset.block[train_rows])
        kept = dataset.take(train_rows[kept_rows])
        return self.augmenter.augmented_row_count(len(kept), self.rows["train"]), len(fit_covariate_encoding(kept))

    def _divide_pool(self, dataset: Dataset) -> DivisionWithStopping:
        """Divide rows that are already augmented: every row with a parent in a stopping build is a stopping row."""
        division = self.base.divide(dataset)
        candidates = division.parts["train"]
        # An augmented row's parents are the measured rows that it was made from.
        parent_blocks = dataset.block[candidates.parents]  # [rows, parents]
        first_parent_blocks = parent_blocks[:, 0]
        # The stopping builds are drawn among the first parents, because each row needs a single block for the draw.
        _, held_out_rows = self._split_off_stopping_rows(first_parent_blocks)
        is_stopping = np.isin(parent_blocks, first_parent_blocks[held_out_rows]).any(axis=1)

        parts = {**division.parts, "train": candidates.take(np.flatnonzero(~is_stopping))}
        stopping = candidates.take(np.flatnonzero(is_stopping))
        return DivisionWithStopping(parts, division.scaled_on, division.baseline_rows, stopping)

    def _split_off_stopping_rows(self, blocks: Array) -> tuple[Array, Array]:
        """Return the rows that still train and the stopping rows: the first fold of a 5-fold split by block."""
        return grouped_split(blocks, split=0, seed=self.split.seed_for("stopping"))
