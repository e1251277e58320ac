"""How a point's motion follows the parts that hold it: as a mass on springs under a force that they do not change.

    motion = force / (sum over parts of share * stiffness  +  a fixed spring  -  mass * frequency²)

A few shares serve all lines, so a few builds place a resonance that moves, which no regression on the parts can.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.ndimage import gaussian_filter1d

from rnbench.data import Array, Dataset
from rnbench.models.paths.layout import Layout

_FIXED_SPRING = 1 + 0.2j  # as lossy as a tyre
_LEAST_SLOPE = 0.03  # of a stiffness against frequency, both in dB, which gives a flat table the loss of rubber
_STARTS, _STEPS, _RETRIES = 24, 10, 5
_PULL = 4.0  # dB² for each squared unit by which a share's logarithm leaves its first guess
_OUTLYING = 2.0  # dB, beyond which a line counts for ever less
_MOST_BUILDS, _MOST_LINES = 32, 150
_DB = 20 / np.log(10)


@dataclass(frozen=True)
class Impedances:
    springs: Layout  # its paths are the distinct tables, and the fixed spring
    shape: Array  # [springs, lines], complex: each one's stiffness in the mean build, in its own scale
    inertia: Array  # [lines]
    shares: Array  # [sensors, springs]
    trust: Array  # [sensors]: how much of what it predicts for each was seen in the builds

    @classmethod
    def of(cls, train: Dataset, sensors: Array, moved: Array) -> Self:
        """From one row for each build, and how its `sensors` differ from their mean: `moved[rows, sensors, lines]`."""
        layout = replace(Layout.of(train, sensors if len(sensors) else np.arange(1)), sensors=sensors)
        _, first, spring = np.unique(layout.tables, axis=0, return_index=True, return_inverse=True)
        springs = replace(
            layout, **{name: vars(layout)[name][first] for name in ("sensor", "owner", "tables", "usual", "yielding")}
        )
        freq = np.maximum(train.freq, train.freq[-1] / 1000)
        inertia, shape = freq**2 / (freq[0] * freq[-1]), _shapes(springs, freq)
        rows, lines = np.s_[:_MOST_BUILDS], np.s_[:: 1 + len(freq) // _MOST_LINES]
        stiffness = (springs.stiffness(train.X[rows]).transpose(2, 0, 1) * shape[:, None])[..., lines]
        # How hard a run was driven moves every line alike.
        moved = (moved - (np.median(moved, axis=(1, 2), keepdims=True) if len(sensors) else 0))[rows, :, lines]
        shares, trust = np.zeros((len(sensors), len(first))), np.zeros(len(sensors))
        for index, own in enumerate(spring[layout.sensor == index] for index in range(len(sensors))):
            if (is_part := springs.has_part[own]).any():
                size = springs.yielding[own].mean(axis=1)
                size[~is_part] = np.median(size[is_part])
                guess, seen = (size / size.sum() + 1 / len(own)) / 2, moved[:, index] - moved[:, index].mean(axis=0)
                shares[index, own], trust[index] = _Point(stiffness[own], inertia[lines], seen).fit(guess)
        return cls(springs, shape, inertia, shares, trust)

    def levels(self, X: Array) -> Array:
        """The sensors' levels `[rows, sensors, lines]` with the tables in `X`, up to a constant for each line."""
        holding = self.shares @ (self.springs.stiffness(X).mT * self.shape) - self.inertia
        return np.asarray(-_DB * np.log(np.abs(holding)) * self.trust[:, None])


def _shapes(springs: Layout, freq: Array) -> Array:
    """A table has no phase, but its slope gives that: a spring's is flat, and a damper's rises with frequency."""
    level = gaussian_filter1d(springs.usual - _DB * np.log1p(springs.yielding), 1.0, mode="nearest")
    rise = np.gradient(level, axis=1) / (np.gradient(_DB * np.log(freq)) + 1e-9) if len(freq) > 1 else 0 * level
    shapes = np.exp((level - level.mean(axis=1, keepdims=True)) / _DB + 0.5j * np.pi * rise.clip(_LEAST_SLOPE, 1))
    return np.where(springs.has_part[:, None], shapes, _FIXED_SPRING)


@dataclass(frozen=True)
class _Point:
    stiffness: Array  # [springs, builds, lines]
    inertia: Array
    seen: Array  # [builds, lines]: its level, about the mean build

    def fit(self, guess: Array) -> tuple[Array, float]:
        """The shares and the trust, by Levenberg-Marquardt from the best of resonances all over the lines."""
        starts = np.log(np.geomspace(self.inertia[0] / 3, self.inertia[-1] * 3, _STARTS)[:, None] * guess)
        first = logs = min(starts, key=lambda own: self._cost(own, own))
        least, damping, centring = self._cost(logs, first), 1.0, np.eye(len(guess)) - 1 / len(guess)
        for _ in range(_STEPS):
            holding, expected = self._expected(logs)
            slopes = -_DB * (self.stiffness / holding).real * np.exp(logs)[:, None, None]
            slopes = (slopes - slopes.mean(axis=1, keepdims=True)).reshape(len(logs), -1)
            left = (self.seen - expected).ravel()
            weighted = slopes / (1 + (left / _OUTLYING) ** 2)
            curvature = weighted @ slopes.T + _PULL * centring
            pull = weighted @ left - _PULL * centring @ (logs - first)
            for _ in range(_RETRIES):
                tried = logs + np.linalg.solve(curvature + damping * np.eye(len(logs)), pull).clip(-1, 1)
                if (cost := self._cost(tried, first)) < least:
                    logs, least, damping = tried, cost, damping / 3
                    break
                damping *= 10
        expected = self._expected(logs)[1]
        return np.exp(logs), float(np.clip(np.sum(expected * self.seen) / (np.sum(expected**2) + 1e-9), 0, 1))

    def _expected(self, logs: Array) -> tuple[Array, Array]:
        holding = np.tensordot(np.exp(logs), self.stiffness, 1) - self.inertia
        level = -_DB / 2 * np.log(holding.real**2 + holding.imag**2)
        return holding, level - level.mean(axis=0)

    def _cost(self, logs: Array, first: Array) -> float:
        misfit = _OUTLYING**2 * np.log1p(((self.seen - self._expected(logs)[1]) / _OUTLYING) ** 2)
        return float(misfit.sum() + _PULL * len(logs) * np.var(logs - first))
