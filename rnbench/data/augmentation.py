"""Synthetic rows, each made from two measured ones."""

from collections.abc import Callable

import numpy as np

from rnbench.data.dataset import Array
from rnbench.data.rows import Rows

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
    line = np.arange(len(a[1]))
    start, stop = np.sort(rng.choice(len(line) + 1, size=2, replace=False))
    return _blend(a, b, 1.0 * ((start <= line) & (line < stop)))


def cutmix_afw(a: Row, b: Row, rng: np.random.Generator) -> Row:
    """What the AFW paper's prose describes; its equations are Mixup's."""
    line = np.arange(len(a[1]))
    return _blend(a, b, 0.5 * (line >= len(line) // 2))


def augment(rows: Rows, total: int, mix: Mixer, seed: int) -> Rows:
    """Add synthetic rows up to `total`. The measured rows come first, and are never cut down."""
    if total <= len(rows):
        return rows
    rng = np.random.default_rng(seed)
    pairs = np.array([rng.choice(len(rows), size=2, replace=False) for _ in range(total - len(rows))])
    X, y = np.empty((total, *rows.X.shape[1:])), np.empty((total, rows.y.shape[1]))
    X[: len(rows)], y[: len(rows)] = rows.X, rows.y
    for row, pair in enumerate(pairs, start=len(rows)):
        # Copies, so that a plugin that works in place cannot alter the measurements.
        a, b = ((rows.X[parent].copy(), rows.y[parent].copy()) for parent in pair)
        X[row], y[row] = mix(a, b, rng)
    return Rows(X, y, np.concatenate([rows.parents, rows.parents[pairs, 0]]))
