"""Which rows train and which test. A split depends on the seed and its number, never on a model."""

from collections.abc import Mapping

import numpy as np

from rnbench.utils.arrays import Array
from rnbench.utils.digests import derive

FOLDS = 5


def grouped_split(group: Array, split: int, seed: int, folds: int = FOLDS) -> tuple[Array, Array]:
    """Training and test rows of one fold by build. The builds are reshuffled for each round of folds."""
    builds, build_of_row = np.unique(group, return_inverse=True)
    folds = min(folds, len(builds))
    round_, fold = divmod(split, folds)
    order = np.random.default_rng(derive(seed, "grouped", round_)).permutation(len(builds))
    held_out = np.isin(build_of_row, order[fold::folds])
    return np.flatnonzero(~held_out), np.flatnonzero(held_out)


def part_sizes(rows: int, ratio: Mapping[str, int]) -> dict[str, int]:
    """Share rows among parts in a ratio. The test part is never empty; other empty parts are left out."""
    sizes = {part: round(rows * share / sum(ratio.values())) for part, share in ratio.items()}
    sizes["test"] = max(1, sizes["test"])
    sizes["train"] += rows - sum(sizes.values())
    return {part: size for part, size in sizes.items() if size or part == "train"}


def random_split(rows: int, ratio: Mapping[str, int], split: int, seed: int) -> dict[str, Array]:
    """Rows dealt out at random, whatever their build: the papers' split."""
    order = np.random.default_rng(derive(seed, "paper", split)).permutation(rows)
    sizes = part_sizes(rows, ratio)
    return dict(zip(sizes, map(np.sort, np.split(order, np.cumsum(list(sizes.values()))[:-1])), strict=True))
