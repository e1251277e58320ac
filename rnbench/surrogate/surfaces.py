"""Gaussian processes for one level as a function of the design, averaged over their kernels by the evidence."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, Self

import numpy as np
from scipy.linalg import null_space
from scipy.special import softmax

from rnbench.data import Array

# All relative to the straight part of a kernel.
_CURVATURES = np.array([0.03, 0.1, 0.3, 1.0, 3.0])
_LENGTHS = np.array([1.0, 2.0, 4.0])
_NOISES = np.logspace(-2.5, 2, 10)
_SIZES = np.logspace(-3, 2, 6)  # of another cause
_DOUBT = np.array([4, 1, 1, 1, 1, 0.5])  # the odds on each size of a cause that may well have no effect


@dataclass(frozen=True)
class Points:
    """Designs as a process sees them: `parts[..., parts]` in dB, and `others[..., columns]` of each other cause."""

    parts: Array
    others: Mapping[str, Array]

    def __getitem__(self, index: Any) -> Self:
        return type(self)(self.parts[index], {name: own[index] for name, own in self.others.items()})


@dataclass(frozen=True)
class Kernels:
    """Straight in the first of the `roots[metrics, parts, parts]`. If `curved`, each bends (Matérn 5/2) along one."""

    roots: Array
    curved: bool
    sizes: Mapping[str, float]  # of the other causes

    @classmethod
    def of(cls, metrics: Array, builds: Points, curved: bool) -> Self:
        """Each metric is scaled to a variance of one over the builds."""
        variances, axes = np.linalg.eigh(metrics)
        roots = axes * np.sqrt(variances.clip(0))[:, None]
        spread = np.sum((builds.parts @ roots) ** 2, axis=(1, 2)) / len(builds.parts)
        return cls(roots / np.sqrt(np.maximum(spread, 1e-12))[:, None, None], curved, {})

    def __call__(self, a: Points, b: Points) -> Array:
        """`[kernels, ...]`, for points whose leading axes broadcast."""
        first, second = (np.moveaxis(np.tensordot(own.parts, self.roots, (-1, 1)), -2, 0) for own in (a, b))
        straight = np.vecdot(first[0], second[0])
        straight = straight + sum(size * np.vecdot(a.others[name], b.others[name]) for name, size in self.sizes.items())
        if not self.curved:
            return np.asarray(straight[None])
        squares = np.vecdot(first, first) + np.vecdot(second, second) - 2 * np.vecdot(first, second)
        distance, length = np.sqrt(5 * np.abs(squares)), _LENGTHS.reshape(-1, *[1] * squares.ndim)
        bends = (length**2 + length * distance + distance**2 / 3) * np.exp(-distance / length)
        return np.asarray(straight + np.multiply.outer(_CURVATURES, bends).reshape(-1, *squares.shape[1:]))


class Surface:
    """Fitted to the `values` of some builds. The other causes that are `doubtful` are more likely to be nothing."""

    def __init__(self, kernels: Kernels, builds: Points, values: Array, doubtful: Sequence[str]) -> None:
        contrasts, square = null_space(np.ones((1, len(values)))), (builds[:, None], builds[None])
        base = contrasts.T @ kernels(*square)[0] @ contrasts
        others = {name: (own := contrasts.T @ columns) @ own.T for name, columns in builds.others.items()}
        self.kernels, self.builds = replace(kernels, sizes=_sizes(base, others, values @ contrasts, doubtful)), builds
        signal, axes = np.linalg.eigh(contrasts.T @ self.kernels(*square) @ contrasts)
        self.axes, observed = contrasts @ axes, values @ contrasts @ axes
        # [kernels, ..., noises] from here on.
        self.belief, squares = _belief(signal, observed)
        self.precision = 1 / (signal[..., None] + _NOISES)
        self.weights, self.scale = observed[..., None] * self.precision, squares / (len(values) - 3)

    def differences(self, start: Points, points: Points) -> Array:
        """The posterior mean and variance, `[2, points]`, of each point's value less that of the one `start`."""
        kernels, builds = self.kernels, self.builds[None]
        linked = (kernels(points[:, None], builds) - kernels(start[:, None], builds)) @ self.axes
        prior = kernels(points, points) - 2 * kernels(points, start) + kernels(start, start)
        means, variances = linked @ self.weights, np.abs(prior[..., None] - linked**2 @ self.precision) * self.scale
        mean = np.sum(self.belief * means, axis=(0, 2))
        return np.array([mean, np.sum(self.belief * (variances + (means - mean[:, None]) ** 2), axis=(0, 2))])


def _sizes(base: Array, others: Mapping[str, Array], observed: Array, doubtful: Sequence[str]) -> dict[str, float]:
    """Each is the mean under the evidence, not the best, so it stays large where it could pass for a part."""
    sizes = dict.fromkeys(others, _SIZES[0])
    for _, name in product(range(2), others):
        rest = base + sum(sizes[other] * others[other] for other in others if other != name)
        signal, axes = np.linalg.eigh(rest + _SIZES[:, None, None] * others[name])
        belief = _belief(signal, observed @ axes)[0].sum(axis=(1, 2)) * (_DOUBT if name in doubtful else 1)
        sizes[name] = np.average(np.sqrt(_SIZES), weights=belief) ** 2
    return sizes


def _belief(signal: Array, observed: Array) -> tuple[Array, Array]:
    """The evidence for each kernel and noise, and the sum of squares, both `[kernels, 1, noises]`.

    `signal[kernels, contrasts]` are a kernel's variances along its axes. The overall scale is integrated out.
    """
    spread = signal[..., None] + _NOISES
    squares = np.maximum(np.sum(observed[..., None] ** 2 / spread, axis=1, keepdims=True), 1e-24)
    return softmax(-(np.log(spread).sum(axis=1, keepdims=True) + signal.shape[1] * np.log(squares)) / 2), squares
