"""Collects the errors of cross-validation: those of each fit on the builds, or the families, that it held out.

A build is one prototype, a run is one measurement of it, and a family is a group of related builds. A fit is the
training of the model on one fold, and its predictor is the result. Responses are the inputs that are measured while
driving, such as accelerations. The other inputs, the parts' tables, are known from the design.
"""

from collections.abc import Callable, Sequence

import numpy as np

from rnbench.data import Array, Dataset
from rnbench.fits.fit import Fit
from rnbench.models.design_only.responses import ResponseModel, indices_of_responses
from rnbench.models.predictors import Predictor, finite_predictions
from rnbench.preprocessing.condition_effects import expected_targets
from rnbench.surrogate.model_contents import DesignOnly, Errors, HeldOut
from rnbench.surrogate.widening import Widening

# Maps the indices of a fit's training and test runs to the test runs as the model is to see them.
_TestInputs = Callable[[Array, Array], Dataset]


class OutOfFold:
    """The fits of a cross-validation.

    Args:
        dataset: All runs.
        by_build: The fits that hold out builds.
        by_family: The fits that hold out families.
        predictors: The predictors of both, in that order.
    """

    def __init__(
        self, dataset: Dataset, by_build: Sequence[Fit], by_family: Sequence[Fit], predictors: Sequence[Predictor]
    ) -> None:
        self._dataset = dataset
        self._by_build = by_build
        self._by_family = by_family
        self._predictor_by_key = dict(zip([fit.key for fit in (*by_build, *by_family)], predictors, strict=True))

    def fold_of_run(self) -> Array:
        """Return the index of the fit that held out each run's build, or -1 if none did, [runs]."""
        fold = np.full(len(self._dataset), -1)
        for index, fit in enumerate(self._by_build):
            _, test = fit.protocol.indices(self._dataset)
            fold[test] = index
        return fold

    def from_measured_inputs(self) -> Errors:
        """Return the errors of predictions from all inputs."""
        return self._errors(lambda _, test: self._dataset.take(test), self._dataset)

    def without_cross_spectra(self) -> HeldOut:
        """Return the errors of predictions from the inputs' levels alone. Data without cross-spectra has none."""
        levels_only = self._dataset.without_cross_spectra()
        return self._held_out(self._by_build if self._dataset.cross else [], lambda _, test: levels_only.take(test))

    def from_design_only(self) -> DesignOnly | None:
        """Return the errors when the responses are predicted from the design too, or None for data without parts."""
        dataset = self._dataset
        if not any(channel.is_design for channel in dataset.channels):
            return None
        tables_only = dataset.X.copy()
        tables_only[:, indices_of_responses(dataset.schema)] = 0

        def with_predicted_responses(train: Array, test: Array) -> Dataset:
            predict_responses = ResponseModel.fit(dataset.take(train))
            return predict_responses(dataset.take(test))

        errors = self._errors(with_predicted_responses, dataset.replace(X=tables_only))
        return DesignOnly(ResponseModel.fit(dataset), errors)

    def _errors(self, test_inputs: _TestInputs, known_inputs: Dataset) -> Errors:
        """Collect all errors of one kind of prediction. Distances between runs are measured on the `known_inputs`."""
        of_builds = self._held_out(self._by_build, test_inputs)
        widening = Widening.of(known_inputs, of_builds.build, of_builds.spectra, of_builds.levels)
        return Errors(of_builds, self._held_out(self._by_family, test_inputs), widening)

    def _held_out(self, fits: Sequence[Fit], test_inputs: _TestInputs) -> HeldOut:
        dataset = self._dataset.without_cross_spectra()
        # Each list starts with an empty array, because there may be no fits.
        predictions = [dataset.Y[:0]]
        training_means = [dataset.Y[:0]]
        runs = [np.arange(0)]
        builds = [np.arange(0)]
        for fit in fits:
            train, test = fit.protocol.indices(dataset)
            predictions.append(finite_predictions(self._predictor_by_key[fit.key], test_inputs(train, test)))
            # The baseline is the training mean under each test run's conditions. It comes as a list of one array.
            training_means += expected_targets(dataset.take(train), dataset.take(test))
            runs.append(test)
            # A unit is a set of builds that are held out together, and it has the name of one of them.
            builds.append(np.searchsorted(dataset.builds, fit.protocol.units(dataset)[test]))
        predicted = np.concatenate(predictions)
        mean = np.concatenate(training_means)
        measured = dataset.Y[np.concatenate(runs)]
        levels = dataset.schema.all_levels
        return HeldOut(
            spectra=predicted - measured,
            levels=levels(predicted) - levels(measured),
            spectra_of_mean=mean - measured,
            levels_of_mean=levels(mean) - levels(measured),
            run=np.concatenate(runs),
            build=np.concatenate(builds),
        )
