"""Predictors, which are trained models, and the functions through which rnbench asks them for spectra.

A predictor maps a dataset's input spectra to the spectra of its targets (the response channels, usually microphones).
Always call it through `predictions`, which hides the true targets from it and checks the shape of its result.

A row is one run, and a line is one frequency. A covariate is a condition of a run, such as its speed, or a design
factor, such as the tyre brand.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from rnbench.data import Array, Dataset
from rnbench.preprocessing.preparation import Preprocessor
from rnbench.utils.errors import ModelError
from rnbench.utils.states import prefixed

# All that a predictor has learnt, as named arrays that a model file can store without pickling.
State = Mapping[str, Array]

# Relative to the largest predicted value. It allows for the rounding of float32 on another processor.
_AGREEMENT_TOLERANCE = 1e-4


class Predictor(Protocol):
    """The methods that every trained model has."""

    def predict(self, dataset: Dataset, /) -> Array:
        """Return the concatenated spectra of all targets in the unit of the data, [rows, targets * lines]."""

    def state(self) -> State:
        """Return the arrays from which `Learner.restore` rebuilds this predictor."""


@dataclass(frozen=True)
class PredictionPipeline:
    """A trained model together with its preprocessing, so that it predicts from an unprocessed dataset.

    Attributes:
        preparation: The preprocessing. It imputes missing values and encodes covariates as channels. It may also
            subtract the mean spectrum of each operating condition, which is added back to the predictions.
        submodels: One predictor for all targets, or one for each target.
        uses_cross_spectra: Whether the submodels are given the dataset's cross-spectra.
    """

    preparation: Preprocessor
    submodels: Sequence[Predictor]
    uses_cross_spectra: bool = False

    def predict(self, dataset: Dataset) -> Array:
        """Return the concatenated spectra of all targets in the unit of the data, [rows, targets * lines]."""
        prepared = self.preparation(dataset if self.uses_cross_spectra else dataset.without_cross_spectra())
        submodel_spectra = []
        for index, submodel in enumerate(self.submodels):
            inputs = prepared if len(self.submodels) == 1 else prepared.of_target(index)
            submodel_spectra.append(predictions(submodel, inputs))
        spectra = np.concatenate(submodel_spectra, axis=1)
        rows, targets, lines = spectra.shape
        return self.preparation.add_condition_effects(spectra, dataset).reshape(rows, targets * lines)

    def state(self) -> State:
        """Return the state of the preprocessing under "preparation/", and that of each submodel under its index."""
        state = prefixed("preparation", self.preparation.state())
        for index, submodel in enumerate(self.submodels):
            state |= prefixed(str(index), submodel.state())
        return state


def predictions(predictor: Predictor, dataset: Dataset) -> Array:
    """Predict a dataset's target spectra, without letting the predictor see the true ones.

    Returns:
        The spectra in the unit of the data, [rows, targets, lines]. They may contain NaN or infinity.

    Raises:
        ValueError: If the predictor returns the wrong shape.
    """
    rows = len(dataset)
    targets = len(dataset.targets)
    lines = len(dataset.freq)
    if rows == 0:
        return np.empty((0, targets, lines))
    # A model that has diverged shows that by its NaNs, and not by NumPy's warnings.
    with np.errstate(all="ignore"):
        spectra = np.asarray(predictor.predict(dataset.without_target()), dtype=float)
    if spectra.shape != (rows, targets * lines):
        raise ValueError(f"predict returned shape {spectra.shape}, not {(rows, targets * lines)}")
    return spectra.reshape(rows, targets, lines)


def finite_predictions(predictor: Predictor, dataset: Dataset) -> Array:
    """Predict a dataset's target spectra [rows, targets, lines], and raise `ModelError` if any value is not finite."""
    spectra = predictions(predictor, dataset)
    if not np.isfinite(spectra).all():
        raise ModelError("its predictions are not finite")
    return spectra


def predictions_agree(actual: Array, expected: Array) -> bool:
    """Return whether two predictions are the same, up to the rounding of float32 on another processor."""
    return bool(np.abs(actual - expected).max() <= _AGREEMENT_TOLERANCE * np.abs(expected).max())
