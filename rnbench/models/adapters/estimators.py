"""Adapters for models that train one fit at a time: the classical ones, and users' estimators."""

import inspect
import time
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from rnbench.data import Array, Dataset, Schema
from rnbench.data.cross_spectra import CrossSpectra
from rnbench.models import contract
from rnbench.models.adapters.cross_spectra import Crossed
from rnbench.models.adapters.regressors import fit_flat
from rnbench.models.contract import Cost, Learner, Place, Recipe, Task, Trained, Training
from rnbench.models.predictors import Predictor, State, agree, predictions
from rnbench.registry import Model
from rnbench.registry.regressor_factory import Template
from rnbench.utils.errors import InputError
from rnbench.utils.states import as_real, from_real, prefixed, section

_CANDIDATES = {"auto": 15, "paths": 10, "otpa": 3}  # a model that blends others costs about this many baselines
_LONGEST_TIMED_SECONDS = 0.5
_NESTING = 5
_TRAINING_ROWS = ("rows/X", "rows/y", "rows/groups")
_TRAINING_CROSS, _CROSSED, _COMPLEX = "rows/cross", "crossed", ":complex"  # in the names of a state's arrays


class _OneAtATime(Learner):
    @abstractmethod
    def _learn(self, task: Task, device: str) -> Predictor: ...

    def _fit(self, tasks: Sequence[Task], place: Place, checkpoint: bytes | None) -> Training:
        yield from ()  # there is no progress to tell within a fit
        return [self._timed(task, place.device) for task in tasks]

    def _timed(self, task: Task, device: str) -> Trained:
        started = time.perf_counter()
        return Trained(self._learn(task, device), time.perf_counter() - started)

    def _cost(self, recipe: Recipe, schema: Schema, rows: int) -> Cost:
        products = rows**2 * len(schema.channels) * len(schema.freq) + 10 * rows**3
        return Cost(_CANDIDATES.get(self.model.name, 1) * (0.02 + 40 * products / contract.FLOPS), 64 * rows**2)

    def _time(self, tasks: Sequence[Task], cost: Cost) -> float:
        return self._timed(tasks[0], "cpu").seconds if cost.seconds < _LONGEST_TIMED_SECONDS else cost.seconds


class Classical(_OneAtATime):
    """A built-in function from training samples to a predictor."""

    centred = True

    def _learn(self, task: Task, device: str) -> Predictor:
        fitted: Predictor = self.model.factory(task.train)
        return fitted

    def _restore(self, state: State, options: Mapping[str, Any], schema: Schema, seed: int) -> Predictor:
        from rnbench.models.restoring import restored

        return restored(state)


class Estimator(_OneAtATime):
    """A user's object with `fit(X, y)` and `predict(X)`."""

    def _learn(self, task: Task, device: str) -> Predictor:
        return _UsersEstimator(self.model, task.recipe.options, task.train.schema, task.seed, device).fit(task.train)

    def _restore(self, state: State, options: Mapping[str, Any], schema: Schema, seed: int) -> Predictor:
        return _UsersEstimator(self.model, options, schema, seed).restored(state)


@dataclass(frozen=True)
class _UsersEstimator:
    """It is handed copies, since it may work in place."""

    model: Model
    options: Mapping[str, Any]
    schema: Schema
    seed: int
    device: str = "cpu"
    estimator: Any = None
    train: Dataset | None = None
    crossed: Crossed | None = None

    def fit(self, train: Dataset) -> Self:
        if self.model.cross_spectra and not self.crossed:
            crossed, rows = Crossed.of(train)
            return replace(self, crossed=crossed).fit(train.take(rows))
        contract.seed_globals(self.seed)
        estimator = self._new()
        splits_by_group = "Group" in type(getattr(estimator, "cv", None)).__name__
        wants_groups = splits_by_group or "groups" in inspect.signature(estimator.fit).parameters

        def fitted(own: Any, X: Array, y: Array) -> Any:
            own.fit(
                X.copy(), y.copy(), **({"groups": train.block.copy()} if wants_groups else {}), **self._cross(train)
            )
            return own

        if isinstance(self.model.factory, Template):
            return replace(self, estimator=fit_flat(estimator, train.X, train.y, fitted), train=train)
        try:
            return replace(self, estimator=fitted(estimator, train.X, train.y), train=train)
        except ValueError as error:
            # A class built on scikit-learn may well take the spectra as they are. Its own regressors refuse them.
            if not hasattr(estimator, "get_params") or "dim" not in str(error).lower():
                raise
        return replace(self, estimator=fit_flat(self._new(), train.X, train.y, fitted), train=train)

    def predict(self, samples: Dataset) -> Array:
        return np.asarray(self.estimator.predict(samples.X.copy(), **self._cross(samples)))

    def state(self) -> State:
        """Its numbers and arrays or, if it keeps more than those, its training rows, to be fitted again."""
        assert self.train is not None
        probe = self.train.take(np.arange(len(self.train))[:8])
        crossed = prefixed(_CROSSED, self.crossed.state()) if self.crossed else {}
        state = dict(_arrays(self.estimator)) | crossed
        expected = predictions(self, probe)
        with suppress(Exception):
            if np.allclose(predictions(self.restored(state), probe), expected, rtol=1e-9, atol=0):
                return state
        rows = (self.train.X, self.train.y, np.unique(self.train.block, return_inverse=True)[1])
        state = dict(zip(_TRAINING_ROWS, rows, strict=True)) | crossed
        state |= prefixed(_TRAINING_CROSS, self.train.cross.arrays()) if self.train.cross else {}
        if not agree(predictions(self.restored(state), probe), expected):
            raise InputError(
                f"{self.model.name} cannot be saved: it keeps more than NumPy arrays, and a second fit predicts "
                "differently. Give its factory a `seed` argument and use that, or keep its state in arrays."
            )
        return state

    def restored(self, state: State) -> Self:
        if self.model.cross_spectra and not self.crossed:
            return replace(self, crossed=Crossed.restored(section(_CROSSED, state))).restored(state)
        if set(state) >= set(_TRAINING_ROWS):
            X, y, block = (state[name] for name in _TRAINING_ROWS)
            cross = CrossSpectra.restored(section(_TRAINING_CROSS, state)) if self.crossed else None
            rows = Dataset(X, y, self.schema.freq, block)
            return self.fit(rows.replace(schema=self.schema, block=block, cross=cross))
        estimator = self._new()
        for path, array in state.items():
            if path.startswith(f"{_CROSSED}/"):
                continue
            array = from_real(array) if path.endswith(_COMPLEX) else array
            *route, name = path.removesuffix(_COMPLEX).split(".")
            owner = estimator
            for step in route:
                owner = owner[int(step)] if isinstance(owner, list) else vars(owner)[step]
            vars(owner)[name] = array if array.ndim else array.item()
        return replace(self, estimator=estimator)

    def _cross(self, samples: Dataset) -> dict[str, Array]:
        return {"cross_spectra": self.crossed.matrices(samples)} if self.crossed else {}

    def _new(self) -> Any:
        inputs, freq = self.schema.channels, self.schema.freq.copy()
        context = {"channels": len(inputs), "lines": len(freq), "freq": freq, "inputs": inputs}
        context |= {"sensors": self.crossed.sensors.copy()} if self.crossed else {}
        device = {"device": self.device} if self.model.gpu else {}
        return self.model.call(options=self.options, seed=self.seed % 2**32, **context, **device)


def _arrays(owner: object, path: str = "") -> Iterator[tuple[str, Array]]:
    """An object's numbers and arrays by their dotted paths, with those of the objects that it holds."""
    if path.count(".") > _NESTING or inspect.ismodule(owner) or inspect.isclass(owner):
        return
    for name, value in getattr(owner, "__dict__", {}).items():
        if isinstance(value, np.ndarray | np.generic | int | float | complex):
            if (array := np.asarray(value)).dtype.kind in "biuf":
                yield path + name, array
            elif array.dtype.kind == "c":
                yield path + name + _COMPLEX, as_real(array).reshape(*array.shape, 2)
        elif isinstance(value, list):
            for index, item in enumerate(value):
                yield from _arrays(item, f"{path}{name}.{index}.")
        else:
            yield from _arrays(value, f"{path}{name}.")
