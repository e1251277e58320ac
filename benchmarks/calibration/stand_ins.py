"""Fourteen cheap models that fit all splits at once, so that thousands of campaigns take minutes.

Each predicts a weighted sum of the training rows' targets, and gives those weights as `[splits, points, rows]`.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from benchmarks.calibration.made_up import PARTS
from rnbench.data import Array

# Takes inputs [points, channels, lines] that begin with the measured rows, those rows' targets, and which of them
# train in each split, [splits, rows].
StandIn = Callable[[Array, Array, Array], Array]
_PENALTIES = np.logspace(-3, 2, 8)


def _features(X: Array, rows: int, seen: tuple[slice, ...]) -> Array:
    """Scaled as the further builds vary. A scale from the measured ones would have seen the test builds."""
    Z = X[:, *seen] - X[rows:, *seen].mean(axis=0)
    Z = (Z / np.sqrt(np.mean(Z[rows:] ** 2, axis=(0, 2), keepdims=True))).reshape(len(Z), -1)
    return Z / np.sqrt(Z.shape[1])


def _distances(Z: Array, rows: int) -> Array:
    squares = np.sum(Z**2, axis=1)
    return squares[:, None] + squares[:rows] - 2 * Z @ Z[:rows].T


def mean(X: Array, y: Array, trains: Array) -> Array:
    return (trains / trains.sum(axis=1, keepdims=True))[:, None].repeat(len(X), axis=1)


def neighbours(X: Array, y: Array, trains: Array, count: int, seen: tuple[slice, ...]) -> Array:
    order = np.argsort(_distances(_features(X, len(y), seen), len(y)), axis=1)
    allowed = trains[:, order]
    chosen = allowed & (np.cumsum(allowed, axis=2, dtype=np.int8) <= count)
    return chosen[:, np.arange(len(X))[:, None], np.argsort(order, axis=1)] / count


def kernel(
    X: Array, y: Array, trains: Array, seen: tuple[slice, ...], width: float = 0, penalty: float = 0, rank: int = 0
) -> Array:
    """Ridge, or with a `width` an RBF kernel. With no `penalty` or `rank`, leaving rows out chooses the penalty."""
    rows, Z = len(y), _features(X, len(y), seen)
    K = np.exp(-_distances(Z, rows) / width) if width else Z @ Z[:rows].T
    share = trains / trains.sum(axis=1, keepdims=True)
    centring = trains[..., None] * (np.eye(rows) - share[:, None])
    variance, axes = np.linalg.eigh(centring @ K[:rows] @ centring)
    variance, axes = variance.clip(0), centring @ axes
    if rank:
        gains = (np.arange(rows) >= rows - rank) / (variance + 1e-9)
    elif penalty:
        gains = 1 / (variance + penalty)
    else:
        kept = _PENALTIES[:, None, None] / (variance + _PENALTIES[:, None, None])
        residuals = (axes * kept[..., None, :]) @ (axes.mT @ y)
        leverage = np.sum(axes**2 * kept[..., None, :], axis=-1)
        left_out = np.sum(np.sum(residuals**2, axis=-1) / (leverage**2 + ~trains), axis=-1)
        gains = 1 / (variance + _PENALTIES[np.argmin(left_out, axis=0), None])
    solved = (axes * gains[:, None]) @ axes.mT
    return K @ solved + (share[:, None] - (share @ K[:rows])[:, None] @ solved)


_ALL, _PARTS, _HUBS, _FRONT = ((own,) for own in np.s_[:, :PARTS, PARTS:, PARTS : PARTS + 2])
VARIED: list[StandIn] = [
    mean,
    partial(neighbours, count=1, seen=_ALL),
    partial(neighbours, count=3, seen=_ALL),
    partial(neighbours, count=3, seen=_PARTS),
    *(partial(kernel, seen=seen) for seen in (_ALL, _PARTS, _HUBS, _FRONT)),
    partial(kernel, seen=_ALL, penalty=1e-3),
    partial(kernel, seen=_ALL, penalty=3.0),
    partial(kernel, seen=_ALL, rank=3),
    partial(kernel, seen=_ALL, width=2.0),
    partial(kernel, seen=_ALL, width=10.0),
    partial(kernel, seen=_HUBS, width=4.0),
]
# Each sees other lines of the same channels, so they differ on every build, and hardly at all on average.
NEARLY_TIED: list[StandIn] = [
    partial(kernel, seen=np.s_[PARTS:, first::7], width=width) for first in range(7) for width in (0, 30.0)
]
