"""Makes any registered model, and moves what it has learnt to and from plain arrays."""

import inspect
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from rnbench.data.dataset import Array, Channel
from rnbench.data.rows import Rows
from rnbench.errors import InputError
from rnbench.registry import Component
from rnbench.training.estimators import fit_estimator, make_estimator, seed_globals

State = dict[str, Array]

_NESTING = 5
_TRAINING_ROWS = ("rows/X", "rows/y", "rows/groups")


class Predictor(Protocol):
    def predict(self, X: Array) -> Array: ...


def predictions(predictor: Predictor, X: Array) -> Array:
    """A plugin may work in place, and may return anything."""
    y = np.asarray(predictor.predict(X.copy()), dtype=float)
    if y.shape != (len(X), X.shape[2]):
        raise ValueError(f"predict returned shape {y.shape}, not {(len(X), X.shape[2])}")
    if not np.isfinite(y).all():
        raise ValueError("its predictions are not finite")
    return y


def agree(y: Array, expected: Array) -> bool:
    """Up to the rounding of float32 on another processor."""
    return bool(np.abs(y - expected).max() <= 1e-4 * np.abs(expected).max())


@dataclass(frozen=True)
class Blueprint:
    """All that a model's factory is called with."""

    component: Component
    options: Mapping[str, Any]
    inputs: tuple[Channel, ...]
    freq: Array
    seed: int

    def fit_estimator(self, X: Array, y: Array, groups: Array) -> Predictor:
        seed_globals(self.seed)
        fitted: Predictor = fit_estimator(self._estimator(), X, y, groups)
        return fitted

    def state(self, predictor: Any, train: Rows, groups: Array) -> State:
        """An estimator that keeps more than numbers and arrays is stored as its training rows, to be fitted again."""
        if self.component.network:
            return dict(predictor.state())
        probe, state = train.X[:8], dict(_arrays(predictor))
        expected = predictions(predictor, probe)
        with suppress(Exception):
            if np.allclose(predictions(self.restore(state), probe), expected, rtol=1e-9, atol=0):
                return state
        state = dict(zip(_TRAINING_ROWS, (train.X, train.y, np.unique(groups, return_inverse=True)[1]), strict=True))
        if not agree(predictions(self.restore(state), probe), expected):
            raise InputError(
                f"{self.component.name} cannot be saved: it keeps more than NumPy arrays, and a second fit predicts "
                "differently. Give its factory a `seed` argument and use that, or keep its state in arrays."
            )
        return state

    def restore(self, state: State) -> Predictor:
        if self.component.network:
            return self._restore_network(state)
        if set(state) == set(_TRAINING_ROWS):
            return self.fit_estimator(*(state[name] for name in _TRAINING_ROWS))
        estimator: Predictor = self._estimator()
        for path, array in state.items():
            *route, name = path.split(".")
            owner: Any = estimator
            for step in route:
                owner = owner[int(step)] if isinstance(owner, list) else vars(owner)[step]
            vars(owner)[name] = array if array.ndim else array.item()
        return estimator

    def _estimator(self) -> Any:
        return make_estimator(self.component, self.options, self.inputs, self.freq, self.seed)

    def _restore_network(self, state: State) -> Predictor:
        from rnbench.training.networks import ScaledNetwork, build

        module = build(self.component, self.options, len(self.inputs), self.freq, self.seed)
        return ScaledNetwork.restored(module, state)


def _arrays(owner: object, path: str = "") -> Iterator[tuple[str, Array]]:
    """An object's numbers and arrays by their dotted paths, with those of the objects that it holds."""
    if path.count(".") > _NESTING or inspect.ismodule(owner) or inspect.isclass(owner):
        return
    for name, value in getattr(owner, "__dict__", {}).items():
        if isinstance(value, np.ndarray | np.generic | int | float):
            if (array := np.asarray(value)).dtype.kind in "biuf":
                yield path + name, array
        elif isinstance(value, list):
            for index, item in enumerate(value):
                yield from _arrays(item, f"{path}{name}.{index}.")
        else:
            yield from _arrays(value, f"{path}{name}.")
