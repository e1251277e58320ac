"""Trains, runs and saves a user's estimator: any object with the methods `fit(X, y)` and `predict(X)`.

X holds the input spectra [rows, channels, lines], and y the spectra of one target [rows, lines]. The estimator is
always given copies, because it may work in place.

Model files contain no pickles, so an estimator is saved in one of two ways. If its numeric attributes are enough to
reproduce its predictions, those are saved. Otherwise its training set is saved, and it is trained again when loaded.

A row is one run of a build, which is a vehicle with one set of parts, and a line is one frequency. A dataset's `block`
labels the rows that must stay in one fold: the runs of a build, and of builds with the same parts. A state is a mapping
from names to arrays. `prefixed` puts "prefix/" before its names, and `section` selects those names again.

Cross-spectra hold the phase between the sensors and the target. An estimator that asks for them gets complex matrices,
[rows, n, n, lines], of n channels. The target is the channel to predict, usually a microphone.
"""

import inspect
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from rnbench.data import Array, Dataset, Schema
from rnbench.data.cross_spectra import CrossSpectra
from rnbench.models.adapters.cross_spectra import CrossSpectralMatrices
from rnbench.models.adapters.numeric_attributes import get_numeric_attributes, set_numeric_attributes
from rnbench.models.adapters.regressors import fit_on_flat_rows
from rnbench.models.contract import seed_global_generators
from rnbench.models.predictors import State, predictions, predictions_agree
from rnbench.registry import Model
from rnbench.registry.regressor_factory import Template
from rnbench.utils.errors import InputError
from rnbench.utils.states import prefixed, section

# Names in the saved state. Model files hold them, so they must not change.
_TRAINING_SET_KEYS = ("rows/X", "rows/y", "rows/groups")
_TRAINING_CROSS_SPECTRA_PREFIX = "rows/cross"
_MATRICES_PREFIX = "crossed"

# A saved state is tested by predicting this many training rows. More rows would be a stricter but slower test.
_TEST_ROWS = 8
# Restored attributes are the very same numbers, so their predictions must match almost exactly.
_ATTRIBUTES_RELATIVE_TOLERANCE = 1e-9


@dataclass(frozen=True)
class PluginEstimator:
    """A user's estimator as a predictor. `fit` and `restored` return a trained copy of this object.

    Attributes:
        model: The registered model, whose factory makes the estimator.
        options: Keyword arguments for the factory.
        schema: The input channels, target and frequencies of the data.
        seed: The seed for the factory and for the global random generators.
        device: The device that the factory is offered, if the model was registered for GPUs.
        estimator: The user's object, once it is trained.
        train: The rows that it was trained on, which `state` needs.
        cross_matrices: The source of its argument `cross_spectra`, if the model was registered to receive one.
    """

    model: Model
    options: Mapping[str, Any]
    schema: Schema
    seed: int
    device: str = "cpu"
    estimator: Any = None
    train: Dataset | None = None
    cross_matrices: CrossSpectralMatrices | None = None

    def fit(self, train: Dataset) -> Self:
        """Train a new estimator. If it uses cross-spectra, it is trained only on the rows that have them."""
        if not self.model.cross_spectra:
            return self._trained_on(train)
        cross_matrices, usable_rows = CrossSpectralMatrices.fit(train)
        return replace(self, cross_matrices=cross_matrices)._trained_on(train.take(usable_rows))

    def predict(self, dataset: Dataset) -> Array:
        """Return the estimator's predicted spectra, [rows, lines]."""
        return np.asarray(self.estimator.predict(dataset.X.copy(), **self._cross_spectra_argument(dataset)))

    def state(self) -> State:
        """Return the estimator's numeric attributes or, if those do not reproduce it, its training set.

        Raises:
            InputError: If neither reproduces its predictions.
        """
        assert self.train is not None
        test_rows = self.train.take(np.arange(min(len(self.train), _TEST_ROWS)))
        matrices_state = prefixed(_MATRICES_PREFIX, self.cross_matrices.state()) if self.cross_matrices else {}

        attributes_state = get_numeric_attributes(self.estimator) | matrices_state
        expected = predictions(self, test_rows)
        # An estimator that is only partly restored may fail in any way.
        with suppress(Exception):
            actual = predictions(self.restored(attributes_state), test_rows)
            if np.allclose(actual, expected, rtol=_ATTRIBUTES_RELATIVE_TOLERANCE, atol=0):
                return attributes_state

        training_state = _training_set_state(self.train) | matrices_state
        if not predictions_agree(predictions(self.restored(training_state), test_rows), expected):
            raise InputError(
                f"{self.model.name} cannot be saved: it keeps more than NumPy arrays, and a second fit predicts "
                "differently. Give its factory a `seed` argument and use that, or keep its state in arrays."
            )
        return training_state

    def restored(self, state: State) -> Self:
        """Rebuild the trained estimator from a result of `state`."""
        untrained = self
        # A trained object that tests its own state has the matrices already. One that is being loaded does not.
        if self.model.cross_spectra and not self.cross_matrices:
            untrained = replace(self, cross_matrices=CrossSpectralMatrices.restored(section(_MATRICES_PREFIX, state)))
        if all(key in state for key in _TRAINING_SET_KEYS):
            return untrained._trained_on(untrained._saved_training_set(state))
        estimator = untrained._new_estimator()
        attributes = {key: array for key, array in state.items() if not key.startswith(f"{_MATRICES_PREFIX}/")}
        set_numeric_attributes(estimator, attributes)
        return replace(untrained, estimator=estimator)

    def _trained_on(self, train: Dataset) -> Self:
        return replace(self, estimator=self._train_new_estimator(train), train=train)

    def _train_new_estimator(self, train: Dataset) -> Any:
        """Return a trained estimator, wrapped so that it gets flat rows if it is a scikit-learn regressor."""
        seed_global_generators(self.seed)
        estimator = self._new_estimator()
        needs_groups = _needs_groups(estimator)

        def call_fit(unfitted: Any, X: Array, y: Array) -> Any:
            groups_argument = {"groups": train.block.copy()} if needs_groups else {}
            unfitted.fit(X.copy(), y.copy(), **groups_argument, **self._cross_spectra_argument(train))
            return unfitted

        # A `Template` is the factory that rnbench makes when a user registers a scikit-learn regressor itself.
        is_known_regressor = isinstance(self.model.factory, Template)
        if is_known_regressor:
            return fit_on_flat_rows(estimator, train.X, train.y, call_fit)
        # A class that is built on scikit-learn may well accept 3-D inputs, so those are tried first. scikit-learn's own
        # regressors refuse them, with an error that mentions their dimensions.
        try:
            return call_fit(estimator, train.X, train.y)
        except ValueError as error:
            refused_three_dimensions = hasattr(estimator, "get_params") and "dim" in str(error).lower()
            if not refused_three_dimensions:
                raise
        return fit_on_flat_rows(self._new_estimator(), train.X, train.y, call_fit)

    def _new_estimator(self) -> Any:
        """Call the user's factory with its options, and with those facts about the data that it asks for by name."""
        offered: dict[str, Any] = {
            "seed": self.seed % 2**32,  # the range that scikit-learn accepts
            "channels": len(self.schema.channels),
            "lines": len(self.schema.freq),
            "freq": self.schema.freq.copy(),
            "inputs": self.schema.channels,
        }
        if self.cross_matrices:
            offered["sensors"] = self.cross_matrices.sensors.copy()
        if self.model.gpu:
            offered["device"] = self.device
        return self.model.call(options=self.options, **offered)

    def _cross_spectra_argument(self, dataset: Dataset) -> dict[str, Array]:
        """Return the additional keyword argument of the estimator's `fit` and `predict`, if it takes one."""
        if self.cross_matrices is None:
            return {}
        return {"cross_spectra": self.cross_matrices.transform(dataset)}

    def _saved_training_set(self, state: State) -> Dataset:
        """Rebuild the dataset that `_training_set_state` saved."""
        X, y, build_numbers = (state[key] for key in _TRAINING_SET_KEYS)
        cross = CrossSpectra.restored(section(_TRAINING_CROSS_SPECTRA_PREFIX, state)) if self.cross_matrices else None
        # The fourth argument names each row's build.
        train = Dataset(X, y, self.schema.freq, build_numbers)
        return train.replace(schema=self.schema, block=build_numbers, cross=cross)


def _needs_groups(estimator: Any) -> bool:
    """Return whether an estimator's `fit` should get the build of each row as `groups`, for its cross-validation."""
    has_group_splitter = "Group" in type(getattr(estimator, "cv", None)).__name__  # such as `GroupKFold`
    return has_group_splitter or "groups" in inspect.signature(estimator.fit).parameters


def _training_set_state(train: Dataset) -> dict[str, Array]:
    """Return a training set as named arrays, in which the builds are numbered."""
    _, build_numbers = np.unique(train.block, return_inverse=True)
    state = dict(zip(_TRAINING_SET_KEYS, (train.X, train.y, build_numbers), strict=True))
    if train.cross:
        state |= prefixed(_TRAINING_CROSS_SPECTRA_PREFIX, train.cross.arrays())
    return state
