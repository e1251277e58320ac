"""Synthetic rows, each made from two measured ones."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from rnbench.data import Array, Dataset
from rnbench.data.covariates import combinations

# What an augmentation is handed: one row's inputs `[channels, lines]` and target `[lines]`, or `[targets, lines]`.
Row = tuple[Array, Array]
Mixer = Callable[[Row, Row, np.random.Generator], Row]


def _blend(a: Row, b: Row, share_of_b: float | Array) -> Row:
    return (1 - share_of_b) * a[0] + share_of_b * b[0], (1 - share_of_b) * a[1] + share_of_b * b[1]


def none(a: Row, b: Row, rng: np.random.Generator) -> Row:
    """No mixing. A plan asks it for no extra rows."""
    return a


def mixup(a: Row, b: Row, rng: np.random.Generator, alpha: float = 1.0) -> Row:
    return _blend(a, b, rng.beta(alpha, alpha))


def cutmix(a: Row, b: Row, rng: np.random.Generator) -> Row:
    line = np.arange(a[1].shape[-1])
    start, stop = np.sort(rng.choice(len(line) + 1, size=2, replace=False))
    return _blend(a, b, 1.0 * ((start <= line) & (line < stop)))


def cutmix_afw(a: Row, b: Row, rng: np.random.Generator) -> Row:
    """What the AFW paper's prose describes; its equations are Mixup's."""
    line = np.arange(a[1].shape[-1])
    return _blend(a, b, 0.5 * (line >= len(line) // 2))


@dataclass(frozen=True)
class Augmenter:
    """Adds rows made by `mix`, or none if that is None. Measured rows come first, and are never cut down."""

    mix: Mixer | None

    def count(self, measured: int, total: int) -> int:
        return max(measured, total) if self.mix else measured

    def augment(self, rows: Dataset, total: int, seed: int) -> Dataset:
        """The rows, and synthetic ones up to `total`. A synthetic row has its first parent's names and block.

        Only rows of the same categories are mixed. Numeric covariates are mixed as further channels, and a spectrum
        that either parent lacks is missing. A blend of levels has no phase, so synthetic rows have no cross-spectra.
        """
        if self.mix is None or total <= len(rows):
            return rows
        rng, count = np.random.default_rng(seed), len(rows)
        numeric = ~rows.schema.categorical
        pairs = _pairs(combinations(list(rows.covariates.T[~numeric]), count), total - count, rng)
        made = rows.take(np.concatenate([np.arange(count), pairs[:, 0]]))
        made.parents[count:] = rows.parents[pairs, 0]
        if made.cross:
            made.cross.recorded[count:] = made.cross.heard[count:] = False
        X = np.concatenate([rows.X, rows.covariates[:, numeric, None].repeat(len(rows.freq), axis=2)], axis=1)
        X_lacks, y_lacks, X, y = np.isnan(X[..., 0]), np.isnan(rows.y[..., 0]), np.nan_to_num(X), np.nan_to_num(rows.y)
        for row, (a, b) in enumerate(pairs, start=count):
            mixed = np.empty_like(X[a])
            # Copies, so that a plugin that works in place cannot alter the measurements.
            mixed[:], made.y[row] = self.mix((X[a].copy(), y[a].copy()), (X[b].copy(), y[b].copy()), rng)
            mixed[X_lacks[a] | X_lacks[b]] = made.y[row][y_lacks[a] | y_lacks[b]] = np.nan
            made.X[row] = mixed[: len(rows.channels)]
            made.covariates[row, numeric] = mixed[len(rows.channels) :].mean(1)
        return made


def _pairs(kind: Array, count: int, rng: np.random.Generator) -> Array:
    """Two rows of one `kind`, `count` times. A row that is alone of its kind is paired with itself."""
    members, pairs = [np.flatnonzero(kind == own) for own in range(kind.max() + 1)], []
    for _ in range(count):
        alike = members[rng.choice(kind)] if len(members) > 1 else members[0]
        pairs.append(alike[rng.choice(len(alike), size=2, replace=len(alike) < 2)])
    return np.array(pairs)
