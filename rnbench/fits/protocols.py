"""The evaluation protocols: the rules that divide a dataset into training and test rows.

| Protocol | Class        | What it tests on                                                |
|----------|--------------|-----------------------------------------------------------------|
| grouped  | ByBuild      | Random builds that the model did not train on                   |
| family   | ByFamily     | Whole families of related builds, such as those of one car      |
| forward  | Forward      | Builds that were measured after all the training runs           |
| paper    | AugmentFirst | Rows augmented from training builds, which is data leakage      |

A row of a dataset is one run. A build is one physical configuration of the vehicle, and may have several runs. Builds
with the same parts form a block (`Dataset.block`), which stays on one side of a split and counts as one build here.
Augmentation adds synthetic rows that are blends of measured ones. Which builds train and test never depends on a model.

A target is a response channel to predict, usually a microphone. A covariate is a condition of a run, such as its road
surface, or a property of a build, such as its tyre brand. A round is one repetition of cross-validation with `FOLDS`
folds. Design parameters are the inputs that are known before a build is measured, such as the stiffness of its parts.
A fit is one training of a model on one split, and its key is the hash under which its results are stored.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from rnbench.data import Array, Dataset
from rnbench.data.covariates import shared_categories
from rnbench.data.families import families, has_families
from rnbench.data.splits import FOLDS, grouped_split, random_split, subset_sizes
from rnbench.preprocessing.augmentation import Augmenter
from rnbench.utils.digests import derive_seed

# A split with fewer training builds is left out. A lower limit would allow more splits, of models that learn little.
MIN_TRAINING_BUILDS = 4


@dataclass(frozen=True)
class Split:
    """Identifies one split of a protocol. The field names are hashed into a fit's key, so they must not change.

    Attributes:
        protocol: The protocol's name.
        number: The split's index, from 0. In repeated k-fold cross-validation it is round * k + fold.
        seed: The random seed of the whole comparison, from which each split derives its own.
        inner: For nested cross-validation, (fold, number of folds): a split of this split's training builds.
        builds: For a learning curve, the number of training builds to use. None uses all.
        inputs: "measured" if the model gets the test rows' measured inputs, such as accelerations. "design" if those
            are predicted from the design parameters.
        holds_out: If false, every build trains, and there are no test rows.
    """

    protocol: str
    number: int
    seed: int
    inner: tuple[int, int] | None = None
    builds: int | None = None
    inputs: str = "measured"
    holds_out: bool = True

    def seed_for(self, purpose: str) -> int:
        """Derive a random seed for one purpose, such as "augmentation".

        The dataset's hash is deliberately left out, because a test build would influence training through it.
        """
        return derive_seed(self.seed, self.protocol, self.number, self.inner, purpose)


@dataclass(frozen=True)
class Division:
    """The rows of one fit.

    Attributes:
        parts: The subsets "train" and "test", and in the paper protocol perhaps "validation". They are not the parts of
            a vehicle.
        scaled_on: The rows from which the input and output scaling is computed.
        baseline_rows: The rows whose mean spectrum is the baseline prediction, with which a model's error is
            compared.
    """

    parts: Mapping[str, Dataset]
    scaled_on: Dataset
    baseline_rows: Dataset


@dataclass(frozen=True)
class ByBuild:
    """Repeated grouped k-fold cross-validation over builds, and the base class of the other protocols.

    It splits first, and then augments only the training rows.

    Attributes:
        split: The split to make.
        augmenter: Adds the synthetic rows.
        rows: The wanted number of rows in each subset. The training rows are augmented up to `rows["train"]`.
    """

    split: Split
    augmenter: Augmenter
    rows: Mapping[str, int]

    @classmethod
    def possible_splits(cls, dataset: Dataset, wanted: int) -> int:
        """Count the distinct splits of a dataset, up to `wanted`. It is 0 if the protocol cannot run on it."""
        return wanted

    def units(self, dataset: Dataset) -> Array:
        """Label each row with its independent unit, [rows]. Statistics treat different units as independent."""
        return dataset.block

    def divide(self, dataset: Dataset) -> Division:
        """Return the augmented training rows and the test rows."""
        train_rows, test_rows = self.indices(dataset)
        measured = dataset.take(train_rows)
        train = self._augment(measured, self.rows["train"])
        return Division({"train": train, "test": dataset.take(test_rows)}, scaled_on=train, baseline_rows=measured)

    def training_size(self, dataset: Dataset) -> tuple[int, int]:
        """Return the numbers of training rows and of covariate categories, which are the sizes of a model's inputs.

        Several fits can be trained at once, as one computation, only if both numbers are equal.
        """
        train_rows, _ = self.indices(dataset)
        row_count = self.augmenter.augmented_row_count(len(train_rows), self.rows["train"])
        return row_count, _category_count(dataset, train_rows)

    def tuning_splits(self, folds: int) -> list[Split]:
        """Return the splits on which hyperparameters are chosen: an inner cross-validation of the training builds."""
        return [replace(self.split, inner=(fold, folds)) for fold in range(folds)]

    def indices(self, dataset: Dataset) -> tuple[Array, Array]:
        """Return the indices of the measured training and test rows. A row with no measured target is in neither."""
        train_rows, test_rows = self._split_rows(dataset)
        usable_rows = _rows_with_a_target(dataset)
        return np.intersect1d(train_rows, usable_rows), np.intersect1d(test_rows, usable_rows)

    def _augment(self, measured: Dataset, row_count: int) -> Dataset:
        return self.augmenter.augment(measured, row_count, self.split.seed_for("augmentation"))

    def _outer_split(self, dataset: Dataset) -> tuple[Array, Array]:
        """Return the training and test rows for `split.number`. This is the step that subclasses replace."""
        return grouped_split(dataset.block, self.split.number, self.split.seed)

    def _split_rows(self, dataset: Dataset) -> tuple[Array, Array]:
        """Return the outer split, reduced for a learning curve or split again if `self.split` asks for that."""
        split = self.split
        blocks = dataset.block
        if not split.holds_out:
            return np.arange(len(blocks)), np.arange(0)
        train_rows, test_rows = self._outer_split(dataset)
        if split.builds is not None:
            rng = np.random.default_rng(split.seed_for("builds"))
            kept_blocks = rng.permutation(np.unique(blocks[train_rows]))[: split.builds]
            train_rows = train_rows[np.isin(blocks[train_rows], kept_blocks)]
        if split.inner is None:
            return train_rows, test_rows
        fold, folds = split.inner
        inner_seed = derive_seed(split.seed, "inner", split.number)
        inner_train, inner_test = grouped_split(blocks[train_rows], fold, inner_seed, folds)
        return train_rows[inner_train], train_rows[inner_test]


class ByFamily(ByBuild):
    """Leave-group-out cross-validation over families.

    A held-out build is not tested if a training build of another family has the same parts. It does not train either.
    """

    @classmethod
    def possible_splits(cls, dataset: Dataset, wanted: int) -> int:
        if not has_families(dataset):
            return 0
        usable_folds = len(_family_folds(dataset, round_number=0, seed=0))
        if len(np.unique(families(dataset))) <= FOLDS:
            # Each family is held out alone, so a second round would repeat the first.
            return min(wanted, usable_folds)
        return wanted if usable_folds else 0

    def units(self, dataset: Dataset) -> Array:
        return families(dataset)

    def _outer_split(self, dataset: Dataset) -> tuple[Array, Array]:
        round_number, fold = divmod(self.split.number, FOLDS)
        folds = _family_folds(dataset, round_number, self.split.seed)
        if not folds:
            # A shuffle may leave no usable fold. The round that `possible_splits` checked always has one.
            folds = _family_folds(dataset, round_number=0, seed=0)
        # Folds may have been left out, so the index wraps around.
        return folds[fold % len(folds)]


def _family_folds(dataset: Dataset, round_number: int, seed: int) -> list[tuple[Array, Array]]:
    """Return the training and test rows of each fold in one round of cross-validation over families.

    A fold is left out if it has too few training builds, or no build to test.
    """
    family_of_row = families(dataset)
    fold_count = min(FOLDS, len(np.unique(family_of_row)))
    folds = []
    for fold in range(fold_count):
        train_rows, held_out_rows = grouped_split(family_of_row, round_number * fold_count + fold, seed)
        train_blocks = dataset.block[train_rows]
        shares_block_with_training = np.isin(dataset.block[held_out_rows], train_blocks)
        test_rows = held_out_rows[~shares_block_with_training]
        if len(test_rows) and len(np.unique(train_blocks)) >= MIN_TRAINING_BUILDS:
            folds.append((train_rows, test_rows))
    return folds


class Forward(ByBuild):
    """Time-series cross-validation with an expanding window.

    The later half of the builds is tested, one period at a time. All runs that were measured before a period train.
    """

    @classmethod
    def possible_splits(cls, dataset: Dataset, wanted: int) -> int:
        return min(wanted, len(_test_periods(dataset)))

    def _outer_split(self, dataset: Dataset) -> tuple[Array, Array]:
        test_rows = _test_periods(dataset)[self.split.number]
        first_test_date = np.nanmin(dataset.date[test_rows])
        return np.flatnonzero(dataset.date < first_test_date), test_rows


def _test_periods(dataset: Dataset) -> list[Array]:
    """Return the test rows of each forward split, the latest period first.

    A build's date is that of its first run. There are no periods if over half of the builds have no date.
    """
    _, build_of_row = np.unique(dataset.block, return_inverse=True)
    build_count = build_of_row.max() + 1
    build_dates = np.full(build_count, np.datetime64("NaT"), dataset.date.dtype)
    np.fmin.at(build_dates, build_of_row, dataset.date)  # The minimum for each build, ignoring missing dates.
    known_dates = np.sort(build_dates[~np.isnat(build_dates)])
    if 2 * len(known_dates) < build_count or len(known_dates) <= MIN_TRAINING_BUILDS:
        return []

    # The earlier half of the builds only trains. Builds of one date stay together, so the periods are made of dates.
    untested_count = max(MIN_TRAINING_BUILDS, len(known_dates) // 2)
    last_untested_date = known_dates[untested_count - 1]
    test_dates = np.unique(known_dates[known_dates > last_untested_date])
    if not len(test_dates):
        return []
    periods = np.array_split(test_dates, min(FOLDS, len(test_dates)))
    build_date_of_row = build_dates[build_of_row]
    return [np.flatnonzero(np.isin(build_date_of_row, period)) for period in reversed(periods)]


class AugmentFirst(ByBuild):
    """The protocol of the two papers that rnbench reproduces. It has data leakage between the training and test sets.

    It augments all measured rows into one pool and computes the scaling from that. Only then does it split the pool's
    rows at random, in the ratio of `rows`.
    """

    def divide(self, dataset: Dataset) -> Division:
        measured = dataset.take(_rows_with_a_target(dataset))
        pool = self._augment(measured, sum(self.rows.values()))
        rows_by_subset = random_split(len(pool), self.rows, self.split.number, self.split.seed)
        parts = {}
        for subset, rows in rows_by_subset.items():
            # The papers treat every row as an independent measurement, so every row is its own block.
            parts[subset] = pool.take(rows).replace(block=np.arange(len(rows)))
        return Division(parts, scaled_on=pool, baseline_rows=parts["train"])

    def training_size(self, dataset: Dataset) -> tuple[int, int]:
        measured_rows = _rows_with_a_target(dataset)
        pool_size = self.augmenter.augmented_row_count(len(measured_rows), sum(self.rows.values()))
        return subset_sizes(pool_size, self.rows)["train"], _category_count(dataset, measured_rows)

    def tuning_splits(self, folds: int) -> list[Split]:
        """Return this split itself, because the papers choose hyperparameters on the test rows."""
        return [self.split]


def _rows_with_a_target(dataset: Dataset) -> Array:
    rows, _ = dataset.measured_targets  # The row and the target of each spectrum that is not missing.
    return np.unique(rows)


def _category_count(dataset: Dataset, rows: Array) -> int:
    """Count the categories, such as road surfaces, that a model can learn from these rows, over all covariates.

    A covariate adds none if most rows have a category that only one build has, because its effect then cannot be told
    from those of the builds.
    """
    # A value is the index of a category, or NaN if it is unknown.
    categorical_columns = dataset.covariates[rows].T[dataset.schema.categorical]  # [categorical covariates, rows]
    return sum(len(shared_categories(column, dataset.block[rows])) for column in categorical_columns)
