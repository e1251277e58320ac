"""A fit: one model with one setting on one split, and the rows that it sees."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from rnbench.data.augmentation import augment
from rnbench.data.dataset import Array, Dataset
from rnbench.data.rows import Rows
from rnbench.data.splits import grouped_split, part_sizes, random_split
from rnbench.planning.suite import Protocol
from rnbench.registry import Component
from rnbench.seeds import derive, digest
from rnbench.training.settings import Settings


@dataclass(frozen=True)
class Recipe:
    """A model with all its settings resolved. `code` covers the versions of everything that it runs."""

    model: Component
    options: Mapping[str, Any]
    settings: Settings
    loss: Component
    augmentation: Component
    rows: Mapping[str, int]
    code: str

    @cached_property
    def key(self) -> str:
        return digest(self.model.name, self.options, self.settings.model_dump(), self.rows, self.code)

    @cached_property
    def stack_key(self) -> str:
        """Equal for recipes that can share a stack: each fit has its own rows, scaling and learning rate."""
        shared = self.settings.model_dump(include={"epochs", "batch", "optimizer", "loss"})
        return digest(self.model.name, self.options, shared)

    def augmented(self, rows: Rows, total: int, seed: int) -> Rows:
        mix = partial(self.augmentation.factory, **self.settings.augmentation.options)
        return augment(rows, self.row_count(len(rows), total), mix, seed)

    def row_count(self, measured: int, total: int) -> int:
        return measured if self.augmentation.name == "none" else max(measured, total)


@dataclass(frozen=True)
class Split:
    """With `inner = (fold, folds)`, a split of the outer split's training builds. With `builds`, only so many train."""

    protocol: Protocol
    number: int
    seed: int
    inner: tuple[int, int] | None = None
    builds: int | None = None

    def seed_for(self, purpose: str) -> int:
        """Leaves out the data's hash, through which a test build would steer training."""
        return derive(self.seed, self.protocol, self.number, self.inner, purpose)

    def grouped(self, group: Array) -> tuple[Array, Array]:
        train, test = grouped_split(group, self.number, self.seed)
        if self.builds is not None:
            kept = np.random.default_rng(self.seed_for("builds")).permutation(np.unique(group[train]))[: self.builds]
            train = train[np.isin(group[train], kept)]
        if self.inner is None:
            return train, test
        fold, folds = self.inner
        inner_train, inner_test = grouped_split(group[train], fold, derive(self.seed, "inner", self.number), folds)
        return train[inner_train], train[inner_test]


@dataclass(frozen=True)
class Parts:
    """A fit's rows by part, and those that its scaling may see."""

    rows: dict[str, Rows]
    scaled_on: Rows
    unaugmented: Rows

    @property
    def train(self) -> Rows:
        return self.rows["train"]


@dataclass(frozen=True)
class Fit:
    data: str  # the dataset's fingerprint
    recipe: Recipe
    split: Split

    @cached_property
    def key(self) -> str:
        return digest(self.data, self.recipe.key, vars(self.split))

    @property
    def seed(self) -> int:
        return self.split.seed_for(self.recipe.model.name)

    def train_rows(self, dataset: Dataset) -> int:
        counts = dict(self.recipe.rows)
        if self.split.protocol == "paper":
            return part_sizes(self.recipe.row_count(len(dataset.y), sum(counts.values())), counts)["train"]
        return self.recipe.row_count(len(self.split.grouped(dataset.group)[0]), counts["train"])

    def parts(self, dataset: Dataset) -> Parts:
        counts, seed = dict(self.recipe.rows), self.split.seed_for("augmentation")
        if self.split.protocol == "paper":
            # The published order, which leaks: augment, scale the pool, and only then split.
            pool = self.recipe.augmented(Rows.measured(dataset), sum(counts.values()), seed)
            shares = random_split(len(pool), counts, self.split.number, self.split.seed)
            rows = {part: pool[index] for part, index in shares.items()}
            return Parts(rows, scaled_on=pool, unaugmented=rows["train"])
        measured, test = (Rows.measured(dataset, index) for index in self.split.grouped(dataset.group))
        train = self.recipe.augmented(measured, counts["train"], seed)
        return Parts({"train": train, "test": test}, scaled_on=train, unaugmented=measured)
