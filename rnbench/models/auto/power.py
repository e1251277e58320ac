"""The level at the ear as a sum of powers over paths, as in transfer path analysis."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from scipy.ndimage import gaussian_filter1d

from rnbench.data.dataset import Array, Channel

_ROUNDS, _STEP = 40, 4.0
_REACH = 3.0  # lines
_MOST_ROWS = 300
_MOST_DB = 60.0  # keeps the powers finite, whatever the data


class PowerSum:
    """A path's power is that of a measured response, times a part's squared stiffness, times a weight for each line.

    Nothing says which response drives which part, so every pair is a path, as is each alone, and a constant floor.
    """

    def __init__(self, inputs: Sequence[Channel]) -> None:
        levels = [(index, channel) for index, channel in enumerate(inputs) if channel.in_db or not channel.unit]
        self.responses = [index for index, channel in levels if not channel.is_design]
        self.parts: dict[str, list[int]] = {}
        for index, channel in levels:
            if channel.is_design:
                self.parts.setdefault(channel.part or channel.name, []).append(index)

    def fit(self, X: Array, y: Array) -> Self:
        """From centred levels. Steps in the weights' logarithms lower the error in dB, and keep them positive."""
        rows = np.random.default_rng(0).permutation(len(y))[:_MOST_ROWS]
        (parts, responses), target = self._powers(X[rows]), y[rows].T * np.log(10) / 10
        self.weights = np.ones((len(target), parts.shape[2], responses.shape[2]))
        for _ in range(_ROUNDS):
            total = np.vecdot(parts @ self.weights, responses)
            error = target - np.log(total)
            error -= error.mean(axis=1, keepdims=True)
            # Each path answers for its share of the error, pooled over the rows and the neighbouring lines.
            pooled = [
                gaussian_filter1d(self.weights * (parts.mT @ (responses * (value / total)[..., None])), _REACH, axis=0)
                for value in (error, 1.0)
            ]
            self.weights *= np.exp(np.clip(_STEP * pooled[0] / pooled[1], -1, 1))
        return self

    def predict(self, X: Array) -> Array:
        """Levels, up to a constant for each line."""
        parts, responses = self._powers(X)
        return np.asarray(10 * np.log10(np.vecdot(parts @ self.weights, responses)).T)

    def _powers(self, X: Array) -> tuple[Array, Array]:
        """`[lines, rows, 1 + parts]` and `[lines, rows, 1 + responses]`"""
        parts, responses = (
            np.stack([np.zeros_like(X[:, 0].T), *(level.T for level in levels)], axis=2).clip(-_MOST_DB, _MOST_DB)
            for levels in (
                [X[:, channels].mean(axis=1) for channels in self.parts.values()],
                [X[:, channel] for channel in self.responses],
            )
        )
        return np.ascontiguousarray(10 ** (parts / 10)), np.ascontiguousarray(10 ** (responses / 10))
