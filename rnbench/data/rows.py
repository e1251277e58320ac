"""Rows of data on their way to a model."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from rnbench.data.dataset import Array, Dataset


@dataclass(frozen=True)
class Rows:
    """`parents[rows, 2]` are the samples that each row was made from; a measured row is both its parents."""

    X: Array
    y: Array
    parents: Array

    @classmethod
    def measured(cls, dataset: Dataset, index: Array | None = None) -> Self:
        index = np.arange(len(dataset.y)) if index is None else index
        return cls(dataset.X[index], dataset.y[index], np.column_stack([index, index]))

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, index: Array) -> Self:
        return type(self)(self.X[index], self.y[index], self.parents[index])

    def named(self, names: Array) -> list[str]:
        """Each row's name, from those of its parents."""
        return [" + ".join(dict.fromkeys(pair)) for pair in names[self.parents].tolist()]
