"""Divides the rows of a dataset into training and test sets.

A row is one measurement of a build, which is one configuration of a vehicle. A split depends only on a seed and on its
number, so all models that are compared are tested on the same rows.
"""

from collections.abc import Mapping

import numpy as np

from rnbench.utils.arrays import Array
from rnbench.utils.digests import derive_seed

# The usual number of folds in cross-validation. More folds leave more rows to train on, but need more training.
FOLDS = 5


def grouped_split(group: Array, split: int, seed: int, folds: int = FOLDS) -> tuple[Array, Array]:
    """Return one split of repeated, shuffled k-fold cross-validation by group.

    Splits 0 to `folds - 1` test every group once. The groups are shuffled again for each further repetition.

    Args:
        group: A label for every row, such as its build, [rows]. Rows with the same label stay together.
        split: The number of the split, from zero.
        seed: The seed of the shuffling.
        folds: The number of folds. It is reduced to the number of groups if there are fewer.

    Returns:
        The indices of the training rows and of the test rows.
    """
    groups, group_of_row = np.unique(group, return_inverse=True)
    folds = min(folds, len(groups))
    repetition, fold = divmod(split, folds)
    # The word in the seed only keeps these random numbers apart from those for other purposes. Changing it would change
    # every split.
    shuffled_groups = np.random.default_rng(derive_seed(seed, "grouped", repetition)).permutation(len(groups))
    is_test = np.isin(group_of_row, shuffled_groups[fold::folds])
    return np.flatnonzero(~is_test), np.flatnonzero(is_test)


def subset_sizes(rows: int, ratio: Mapping[str, int]) -> dict[str, int]:
    """Divide a number of rows among subsets in a ratio, such as `{"train": 210, "test": 90, "validation": 0}`.

    The test set gets at least one row, and the training set absorbs the rounding. Any other empty subset is left out.
    """
    total = sum(ratio.values())
    sizes = {subset: round(rows * share / total) for subset, share in ratio.items()}
    sizes["test"] = max(1, sizes["test"])
    sizes["train"] += rows - sum(sizes.values())
    return {subset: size for subset, size in sizes.items() if size or subset == "train"}


def random_split(rows: int, ratio: Mapping[str, int], split: int, seed: int) -> dict[str, Array]:
    """Assign rows to subsets at random, regardless of their builds.

    The published studies that rnbench reproduces split their data in this way (see docs/methods.md). Rows of one build
    may then be in both the training and the test set, which is data leakage.

    Args:
        rows: The number of rows.
        ratio: The relative size of every subset, by its name. It must include "train" and "test".
        split: The number of the split, from zero.
        seed: The seed of the shuffling.

    Returns:
        The sorted indices of every subset's rows, by its name.
    """
    shuffled_rows = np.random.default_rng(derive_seed(seed, "paper", split)).permutation(rows)
    rows_by_subset = {}
    start = 0
    for subset, size in subset_sizes(rows, ratio).items():
        rows_by_subset[subset] = np.sort(shuffled_rows[start : start + size])
        start += size
    return rows_by_subset
