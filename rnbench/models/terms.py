"""What the classical models have learnt, as plain arrays: the training mean plus a weighted sum of terms.

Saved models hold these very forms. So fitting may change freely, but a term must go on computing what it does now:
to compute something else, add a term.
"""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Self

import numpy as np
from scipy.ndimage import gaussian_filter1d

from rnbench.data import Array, Dataset


@dataclass(frozen=True)
class Term:
    def __call__(self, Z: Array) -> Array:
        """A part of the prediction, `[rows, lines]`, from centred inputs `Z[rows, channels, lines]`."""
        raise NotImplementedError


@dataclass(frozen=True)
class Linear(Term):
    """A map from all lines to all lines, through a few directions."""

    axes: Array  # [channels * lines, directions]
    weights: Array  # [directions, lines]

    def __call__(self, Z: Array) -> Array:
        return np.asarray(flat(Z) @ self.axes @ self.weights)


@dataclass(frozen=True)
class PerLine(Term):
    weights: Array  # [channels, lines]

    def __call__(self, Z: Array) -> Array:
        return np.asarray(np.einsum("ncl,cl->nl", Z, self.weights))


@dataclass(frozen=True)
class Neighbours(Term):
    inputs: Array  # [training rows, channels * lines]
    targets: Array  # [training rows, lines]
    count: Array

    def __call__(self, Z: Array) -> Array:
        nearest = np.argsort(squared_distances(flat(Z), self.inputs), axis=1, kind="stable")
        return np.asarray(self.targets[nearest[:, : int(self.count)]].mean(axis=1))


@dataclass(frozen=True)
class Kernel(Term):
    gain: Array  # on the inputs
    landmarks: Array  # [landmarks, channels * lines]
    width: Array
    weights: Array  # [landmarks, lines]
    offset: Array  # [lines]

    def __call__(self, Z: Array) -> Array:
        return np.asarray(kernel(flat(Z * self.gain), self.landmarks, float(self.width)) @ self.weights - self.offset)


@dataclass(frozen=True)
class Smooth(Term):
    """A linear model for each line, of the features that `line_features` gives."""

    gain: Array
    mixing: Array
    rippling: Array
    centre: Array  # [lines, 1, features]
    level: Array  # [lines]
    coefficients: Array  # [lines, features]

    def __call__(self, Z: Array) -> Array:
        features = line_features(self.mixing @ (Z * self.gain), self.rippling) - self.centre
        return np.asarray(self.level + (features @ self.coefficients[..., None])[..., 0].T)


@dataclass(frozen=True)
class PowerSum(Term):
    """The level of a sum over paths: a response's power, times a part's squared stiffness, times a weight."""

    parts: Array  # [1 + parts, channels]: as for `powers`
    responses: Array  # [1 + responses, channels]
    weights: Array  # [lines, 1 + parts, 1 + responses]

    def __call__(self, Z: Array) -> Array:
        return np.asarray(10 * np.log10(total_power(self.weights, powers(Z, self.parts), powers(Z, self.responses)).T))


@dataclass(frozen=True)
class Fitted:
    """Predicts `level`, plus each term of the inputs `(X - centre) * gain` times its weight."""

    centre: Array
    gain: Array
    level: Array
    terms: tuple[tuple[float, Term], ...] = ()

    def predict(self, samples: Dataset) -> Array:
        Z = (samples.X - self.centre) * self.gain
        return np.asarray(sum((weight * term(Z) for weight, term in self.terms), np.tile(self.level, (len(Z), 1))))

    def state(self) -> dict[str, Array]:
        state = {"centre": self.centre, "gain": self.gain, "level": self.level}
        for index, (weight, term) in enumerate(self.terms):
            state[f"{index}/{type(term).__name__}"] = np.array(weight)
            state |= {f"{index}.{name}": array for name, array in vars(term).items()}
        return state

    @classmethod
    def restored(cls, state: Mapping[str, Array]) -> Self:
        kinds, terms = {kind.__name__: kind for kind in Term.__subclasses__()}, []
        for index, _, name in sorted(key.partition("/") for key in state if "/" in key):
            arrays = {field.name: state[f"{index}.{field.name}"] for field in fields(kinds[name])}
            terms.append((float(state[f"{index}/{name}"]), kinds[name](**arrays)))
        return cls(state["centre"], state["gain"], state["level"], tuple(terms))


def flat(Z: Array) -> Array:
    return Z.reshape(len(Z), -1)


def squared_distances(a: Array, b: Array) -> Array:
    return np.asarray(np.vecdot(a, a)[:, None] + np.vecdot(b, b) - 2 * (a @ b.T))


def kernel(rows: Array, landmarks: Array, width: float) -> Array:
    """The RBF kernel, `[rows, landmarks]`. An infinite width gives the linear one."""
    return np.asarray(rows @ landmarks.T if np.isinf(width) else np.exp(-squared_distances(rows, landmarks) / width))


def ripple(values: Array) -> Array:
    """What each line has beyond its neighbours."""
    return np.asarray(values - gaussian_filter1d(values, 2.0))


def line_features(values: Array, rippling: Array) -> Array:
    """`values[rows, channels, lines]`, then the ripple of the `rippling` channels, as `[lines, rows, features]`."""
    return np.ascontiguousarray(np.hstack([values, ripple(values[:, rippling])]).transpose(2, 0, 1))


def powers(Z: Array, averages: Array) -> Array:
    """The power of each mean level `averages[means, channels] @ Z`, as `[lines, means, rows]`, kept finite."""
    return np.ascontiguousarray(np.exp((averages @ Z).clip(-60, 60) * (np.log(10) / 10)).T)


def total_power(weights: Array, parts: Array, responses: Array) -> Array:
    """`[lines, rows]`, from the `powers` of the parts and of the responses."""
    return np.asarray(np.einsum("lpr,lpr->lr", weights @ responses, parts))
