"""How each protocol divides samples into training and test rows. A division never depends on a model."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from rnbench.data import Array, Dataset
from rnbench.data.covariates import shared_categories
from rnbench.data.families import families, has_families
from rnbench.data.splits import FOLDS, grouped_split, part_sizes, random_split
from rnbench.preprocessing.augmentation import Augmenter
from rnbench.utils.digests import derive

FEWEST_TRAINING_BUILDS = 4


@dataclass(frozen=True)
class Split:
    """One of a protocol's numbered splits."""

    protocol: str
    number: int
    seed: int
    inner: tuple[int, int] | None = None  # (fold, folds): a split of this split's own training builds
    builds: int | None = None  # only so many of the training builds are used
    inputs: str = "measured"  # or "design": the responses of the test rows are predicted, not shown
    holds_out: bool = True  # otherwise every build trains

    def seed_for(self, purpose: str) -> int:
        """Leaves out the data's hash, through which a test build would steer training."""
        return derive(self.seed, self.protocol, self.number, self.inner, purpose)


@dataclass(frozen=True)
class Division:
    """A fit's rows by part ("train", "test", and perhaps "validation")."""

    parts: Mapping[str, Dataset]
    scaled_on: Dataset  # the rows that scaling may see
    averaged: Dataset  # those whose mean skill is measured against


@dataclass(frozen=True)
class ByBuild:
    """Splits by build, and only then augments the training builds up to `rows["train"]`."""

    split: Split
    augmenter: Augmenter
    rows: Mapping[str, int]

    @classmethod
    def possible_splits(cls, samples: Dataset, wanted: int) -> int:
        """How many of the `wanted` splits differ on these samples. Zero if they lack what the protocol needs."""
        return wanted

    def units(self, samples: Dataset) -> Array:
        """A label for each row. Errors under different labels count as independent."""
        return samples.block

    def divide(self, samples: Dataset) -> Division:
        measured, test = map(samples.take, self.indices(samples))
        train = self.augmenter.augment(measured, self.rows["train"], self.split.seed_for("augmentation"))
        return Division({"train": train, "test": test}, train, measured)

    def training_size(self, samples: Dataset) -> tuple[int, int]:
        """How many rows train, and how many categories scaling sees. Only fits of one size can share a stack."""
        train = self.indices(samples)[0]
        return self.augmenter.count(len(train), self.rows["train"]), _categories(samples, train)

    def grid_splits(self, folds: int) -> list[Split]:
        """Those on which a grid's point is chosen."""
        return [replace(self.split, inner=(fold, folds)) for fold in range(folds)]

    def indices(self, samples: Dataset) -> tuple[Array, Array]:
        """The measured samples that train, and those that test. One without any target does neither."""
        (train, test), usable = self._by_block(samples), _with_a_target(samples)
        return np.intersect1d(train, usable), np.intersect1d(test, usable)

    def _outer(self, samples: Dataset) -> tuple[Array, Array]:
        return grouped_split(samples.block, self.split.number, self.split.seed)

    def _by_block(self, samples: Dataset) -> tuple[Array, Array]:
        split, block = self.split, samples.block
        if not split.holds_out:
            return np.arange(len(block)), np.arange(0)
        train, test = self._outer(samples)
        if split.builds is not None:
            kept = np.random.default_rng(split.seed_for("builds")).permutation(np.unique(block[train]))[: split.builds]
            train = train[np.isin(block[train], kept)]
        if split.inner is None:
            return train, test
        fold, folds = split.inner
        inner_train, inner_test = grouped_split(block[train], fold, derive(split.seed, "inner", split.number), folds)
        return train[inner_train], train[inner_test]


class ByFamily(ByBuild):
    """Leave-group-out cross-validation over families.

    A held-out build is not tested if a training build of another family has the same parts. It does not train either.
    """

    @classmethod
    def possible_splits(cls, samples: Dataset, wanted: int) -> int:
        if not has_families(samples):
            return 0
        usable_folds = len(_family_round(samples, 0, 0))
        if len(np.unique(families(samples))) <= FOLDS:  # each is held out alone, so a second round is the first again
            return min(wanted, usable_folds)
        return wanted if usable_folds else 0

    def units(self, samples: Dataset) -> Array:
        return families(samples)

    def _outer(self, samples: Dataset) -> tuple[Array, Array]:
        round_, fold = divmod(self.split.number, FOLDS)
        # A shuffle may leave no usable fold. The round that `possible_splits` checked always has one.
        splits = _family_round(samples, round_, self.split.seed) or _family_round(samples, 0, 0)
        return splits[fold % len(splits)]


def _family_round(samples: Dataset, round_: int, seed: int) -> list[tuple[Array, Array]]:
    """Return the training and test rows of one round of folds.

    A fold is left out if it has too few training builds, or no build to test.
    """
    label = families(samples)
    folds = min(FOLDS, len(np.unique(label)))
    splits = []
    for fold in range(folds):
        train, held_out = grouped_split(label, round_ * folds + fold, seed)
        has_trained_parts = np.isin(samples.block[held_out], samples.block[train])
        test = held_out[~has_trained_parts]
        if len(test) and len(np.unique(samples.block[train])) >= FEWEST_TRAINING_BUILDS:
            splits.append((train, test))
    return splits


class Forward(ByBuild):
    """Tests on the later half of the builds, a few at a time, having trained on all that was measured before them."""

    @classmethod
    def possible_splits(cls, samples: Dataset, wanted: int) -> int:
        return min(wanted, len(_periods(samples)))

    def _outer(self, samples: Dataset) -> tuple[Array, Array]:
        test = _periods(samples)[self.split.number]
        return np.flatnonzero(samples.date < np.nanmin(samples.date[test])), test


def _periods(samples: Dataset) -> list[Array]:
    """The rows that each forward split tests, the latest first. A build belongs to the date of its first run."""
    _, block = np.unique(samples.block, return_inverse=True)
    first = np.full(block.max() + 1, np.datetime64("NaT"), samples.date.dtype)
    np.fmin.at(first, block, samples.date)
    dated = np.sort(first[~np.isnat(first)])
    if 2 * len(dated) < len(first) or len(dated) <= FEWEST_TRAINING_BUILDS:
        return []
    later = np.unique(dated[dated > dated[max(FEWEST_TRAINING_BUILDS, len(dated) // 2) - 1]])
    spans = np.array_split(later, min(FOLDS, len(later))) if len(later) else []
    return [np.flatnonzero(np.isin(first, span)[block]) for span in reversed(spans)]


class AugmentFirst(ByBuild):
    """The published order, which leaks: augment, scale the pool, and only then deal out its rows in a ratio."""

    def divide(self, samples: Dataset) -> Division:
        measured = samples.take(_with_a_target(samples))
        pool = self.augmenter.augment(measured, sum(self.rows.values()), self.split.seed_for("augmentation"))
        shares = random_split(len(pool), self.rows, self.split.number, self.split.seed)
        # The papers treat every row as a measurement of its own.
        parts = {part: pool.take(rows).replace(block=np.arange(len(rows))) for part, rows in shares.items()}
        return Division(parts, pool, parts["train"])

    def training_size(self, samples: Dataset) -> tuple[int, int]:
        pool = self.augmenter.count(len(rows := _with_a_target(samples)), sum(self.rows.values()))
        return part_sizes(pool, self.rows)["train"], _categories(samples, rows)

    def grid_splits(self, folds: int) -> list[Split]:
        """As published, the test rows choose."""
        return [self.split]


def _with_a_target(samples: Dataset) -> Array:
    return np.unique(samples.measured_targets[0])


def _categories(samples: Dataset, rows: Array) -> int:
    columns = samples.covariates[rows].T[samples.schema.categorical]
    return sum(len(shared_categories(values, samples.block[rows])) for values in columns)
