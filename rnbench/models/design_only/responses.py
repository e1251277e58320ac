"""Predicts the responses of a variant from its design parameters, so that any model can then predict its noise.

A response is an input that is measured while driving, such as the acceleration of a wheel carrier. It is not a target
(microphone), which the other models predict from these inputs. The design parameters are the parts' tables and the
design factors, such as the tyre brand. Each response is predicted as the sum of three terms:

1. its mean under the run's driving conditions;
2. for a response in dB, the change that the mass-on-springs model in `impedance.py` predicts;
3. a ridge regression on the design parameters, for what that model leaves.

A build is a vehicle with one set of parts, a run (row) is one measurement of it, and a variant is a build that may not
exist yet. A table is an input channel that holds a part's stiffness or damping at each line (frequency). Such a channel
`is_design`. A dataset's `X` holds all inputs [rows, inputs, lines], and its `group` names each row's build. A spring is
a set of tables in the mass-on-springs model. A coherency is a cross-spectrum divided by the amplitudes of its two
channels. `Stored` gives the key under which model files hold a field.
"""

from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np
from scipy.ndimage import gaussian_filter1d

from rnbench.data import Array, Dataset, Schema
from rnbench.data.cross_spectra import CrossSpectra
from rnbench.models.design_only.impedance import ImpedanceModel
from rnbench.preprocessing.condition_effects import ConditionFeatures, ConditionRegression
from rnbench.preprocessing.imputation import impute_missing
from rnbench.preprocessing.preparation import covariate_values, fit_covariate_encoding
from rnbench.utils.linear_algebra import RidgePath
from rnbench.utils.states import Storable, Stored

# The ridge penalties to try, in builds' worth of evidence. The largest switches the regression off.
_PENALTIES_BUILDS = np.array([1e-3, 0.1, 1, 3, 10, 30, 1e6])
# The standard deviation of the Gaussian window that smooths the responses before the regression.
_SMOOTHING_WIDTH_LINES = 2.0
# A design feature is scaled as if it varied by at least this, so that a table that only scatters is not magnified. In
# the natural logarithm of a stiffness, it is a quarter of a decibel.
_MIN_FEATURE_SPREAD = 0.03
# Each scaled feature has a variance of up to 1. Many are scaled down further, so that their summed variance is at most
# this, and the penalties suit any number of features.
_MAX_TOTAL_FEATURE_VARIANCE = 4
# Prevents division by zero for a build that alone determines its fitted value.
_MIN_ONE_MINUS_LEVERAGE = 1e-9
# The mean coherencies come from at most this many evenly spaced runs, which limits the time.
_MAX_COHERENCY_RUNS = 64
# A sensor has a mean coherency if at least this fraction of the runs have its cross-spectra.
_MIN_RECORDED_FRACTION = 0.5


def indices_of_responses(schema: Schema) -> Array:
    """Return the indices of the responses among the inputs."""
    return np.flatnonzero([not channel.is_design for channel in schema.channels])


@dataclass(frozen=True)
class ResponseModel(Storable):
    """The fitted model of the responses. Call it on a dataset to replace the responses with predictions.

    Attributes:
        impedance_model: The mass-on-springs model of the responses that are in dB.
        mean_inputs: The training mean of all inputs, which stands in for a missing table, [inputs, lines].
        condition_features: The features of the driving conditions.
        condition_feature_mean: The `feature_mean` of the `ConditionRegression` on those features.
        condition_coefficients: Its `coefficients`, [1 + condition features, responses, lines].
        factor_columns: The encoding of the design factors, in the form of `fit_covariate_encoding`.
        design_mean: The training mean of the design features, [springs + factor columns].
        design_coefficients: The ridge coefficients, [springs + factor columns, responses, lines].
        mean_cross_spectra: One row with the sensors' mean coherencies. It has no channels if training had none.
    """

    impedance_model: Annotated[ImpedanceModel, Stored("")]
    mean_inputs: Annotated[Array, Stored("tables")]
    condition_features: Annotated[ConditionFeatures, Stored("conditions")]
    condition_feature_mean: Annotated[Array, Stored("usual")]
    condition_coefficients: Annotated[Array, Stored("means")]
    factor_columns: Annotated[Array, Stored("columns")]
    design_mean: Annotated[Array, Stored("centre")]
    design_coefficients: Annotated[Array, Stored("slopes")]
    mean_cross_spectra: Annotated[CrossSpectra, Stored("phase", write=CrossSpectra.arrays, read=CrossSpectra.restored)]

    @classmethod
    def fit(cls, measured: Dataset) -> Self:
        """Fit the model to measured runs, which may have gaps. Of very many builds, a random subset is used."""
        # Missing spectra are estimated from the other rows of the subset.
        representatives = measured.subsample()
        train = impute_missing(representatives, representatives)
        response_indices = indices_of_responses(measured.schema)
        responses = train.X[:, response_indices]
        condition_features = ConditionFeatures.select(train)
        conditions = condition_features.evaluate(train)
        _, first_rows, build_of_row = np.unique(train.group, return_index=True, return_inverse=True)
        # One row stands for each build. Only its parts and design factors are used, which all of its runs share.
        builds = train.take(first_rows)

        is_in_db = np.array([train.channels[index].in_db for index in response_indices], dtype=bool)
        level_changes = _build_effects(responses, conditions, build_of_row)[:, is_in_db]
        impedance_model = ImpedanceModel.fit(builds, response_indices[is_in_db], level_changes)
        residuals = responses.copy()
        residuals[:, is_in_db] -= impedance_model.levels(builds.X)[build_of_row]

        # Each row of `columns` describes one numeric or one-hot column, and starts with the index of its covariate.
        # `schema.factors` lists the covariates that are design factors, and not driving conditions.
        columns = fit_covariate_encoding(train)
        factor_columns = columns[np.isin(columns[:, 0], train.schema.factors)]
        design = _design_features(builds, impedance_model, factor_columns)
        design_mean = design.mean(axis=0)
        design_coefficients = _fit_ridge(design - design_mean, _build_effects(residuals, conditions, build_of_row))
        residuals -= np.tensordot(design - design_mean, design_coefficients, 1)[build_of_row]

        condition_regression = ConditionRegression.fit(conditions, residuals)
        return cls(
            impedance_model=impedance_model,
            mean_inputs=train.X.mean(axis=0),
            condition_features=condition_features,
            condition_feature_mean=condition_regression.feature_mean,
            condition_coefficients=condition_regression.coefficients,
            factor_columns=factor_columns,
            design_mean=design_mean,
            design_coefficients=design_coefficients,
            mean_cross_spectra=_mean_cross_spectra(measured),
        )

    def __call__(self, dataset: Dataset) -> Dataset:
        """Return a copy of the dataset with predicted responses and mean cross-spectra. Measured ones are ignored."""
        dataset = dataset.replace(X=np.where(np.isnan(dataset.X), self.mean_inputs, dataset.X), cross=None)
        condition_regression = ConditionRegression(self.condition_feature_mean, self.condition_coefficients)
        condition_means = condition_regression.predict(self.condition_features.evaluate(dataset))
        design = _design_features(dataset, self.impedance_model, self.factor_columns) - self.design_mean
        impedance_levels = self.impedance_model.levels(dataset.X)
        design_effects = np.tensordot(design, self.design_coefficients, 1)

        # `X` is a new array by now, so the caller's dataset does not change.
        dataset.X[:, indices_of_responses(dataset.schema)] = condition_means + design_effects
        # `sensors` holds the indices, among the inputs, of the responses that are in dB.
        dataset.X[:, self.impedance_model.springs.sensors] += impedance_levels
        if not len(self.mean_cross_spectra.channels):
            return dataset
        # Every row gets a copy of the single row of mean coherencies.
        return dataset.replace(cross=self.mean_cross_spectra.take(np.zeros(len(dataset), int)))


def _build_effects(spectra: Array, conditions: Array, build_of_row: Array) -> Array:
    """Subtract the mean under each run's conditions, and average over the runs of each build.

    Args:
        spectra: The spectra, [rows, responses, lines].
        conditions: The features of the conditions, [rows, features].
        build_of_row: The index of each row's build, [rows].

    Returns:
        The mean residuals, [builds, responses, lines].
    """
    residuals = spectra - ConditionRegression.fit(conditions, spectra).predict(conditions)
    # The mask is [builds, rows].
    is_of_build = build_of_row == np.arange(build_of_row.max() + 1)[:, None]
    return np.tensordot(is_of_build / is_of_build.sum(axis=1, keepdims=True), residuals, 1)


def _design_features(dataset: Dataset, impedance_model: ImpedanceModel, factor_columns: Array) -> Array:
    """Return each spring's log stiffness, averaged over the lines, and then the encoded factors, [rows, features]."""
    log_stiffness = np.log(impedance_model.springs.relative_stiffness(dataset.X)).mean(axis=1)
    return np.hstack([log_stiffness, covariate_values(dataset, factor_columns)])


def _fit_ridge(design: Array, effects: Array) -> Array:
    """Fit a ridge regression to the smoothed effects. Leave-one-out cross-validation chooses each response's penalty.

    With the leverage h, a build's leave-one-out prediction is (fitted - h * smoothed effect) / (1 - h). It is compared
    with the effect before smoothing.

    Args:
        design: The centred design features, [builds, features].
        effects: The result of `_build_effects`, [builds, responses, lines].

    Returns:
        The coefficients, [features, responses, lines].
    """
    build_count, response_count, line_count = effects.shape
    feature_count = design.shape[1]
    feature_scale = 1 / np.hypot(design.std(axis=0), _MIN_FEATURE_SPREAD)
    feature_scale /= np.sqrt(max(1, feature_count / _MAX_TOTAL_FEATURE_VARIANCE))
    features = design * feature_scale
    smoothed = gaussian_filter1d(effects, _SMOOTHING_WIDTH_LINES)
    # This solves the ridge regression for any number of penalties from one decomposition.
    ridge_path = RidgePath(features, smoothed.reshape(build_count, response_count * line_count))

    squared_errors = []
    for penalty, fitted in zip(_PENALTIES_BUILDS, ridge_path.predictions(features, _PENALTIES_BUILDS), strict=True):
        leverage = ridge_path.leverage(features, penalty)[:, None, None] + 1 / build_count  # the intercept adds 1 / n
        held_out = fitted.reshape(effects.shape) - leverage * smoothed
        held_out /= np.maximum(1 - leverage, _MIN_ONE_MINUS_LEVERAGE)
        squared_errors.append(np.sum((effects - held_out) ** 2, axis=(0, 2)))
    # The errors are [penalties, responses], so each response gets one penalty, which serves all its lines.
    best_penalties = _PENALTIES_BUILDS[np.argmin(squared_errors, axis=0)]
    coefficients = feature_scale[:, None] * ridge_path.coefficients(best_penalties.repeat(line_count))
    return np.asarray(coefficients.reshape(feature_count, response_count, line_count))


def _mean_cross_spectra(train: Dataset) -> CrossSpectra:
    """Return one row with the mean coherencies of the sensors that most runs recorded. It may have no channels."""
    nothing = CrossSpectra.absent(1, len(train.freq))
    if not train.cross:
        return nothing
    # `recorded` [rows, channels] says which of the inputs `cross.channels` have cross-spectra in each row.
    sensors = train.cross.channels[train.cross.recorded.mean(axis=0) >= _MIN_RECORDED_FRACTION]
    rows = train.cross.complete_rows(sensors)
    if not len(sensors) or not len(rows):
        return nothing
    row_step = 1 + len(rows) // _MAX_COHERENCY_RUNS
    return CrossSpectra.from_matrices([train.cross.mean_coherency(rows[::row_step], sensors)], 1, sensors)
