"""Estimates the mean spectrum under given driving conditions, such as the speed and the road.

Conditions often change a spectrum more than parts do. The classical (not neural) models therefore learn only the
difference from this mean, and gaps are filled around it. It is also what the model `mean` predicts, and the metric
`skill` compares other models with it.

The method is linear regression on basis functions of the conditions. `ConditionFeatures` chooses and evaluates the
basis functions, and `ConditionRegression` holds the coefficients.

A row is one measurement of a build, which is one configuration of a vehicle. A dataset's `covariates`,
[rows, covariates], include the conditions, and its `Y` holds the spectra to predict, [rows, targets, lines]. Its
`block` labels the builds that stay on one side of every split. `Stored` gives the key of a field in model files.
A category is stored as its index, and an unknown condition as NaN. A line is one frequency of a spectrum.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Annotated, Self

import numpy as np

from rnbench.data import Array, Dataset
from rnbench.data.covariates import set_points
from rnbench.data.splits import FOLDS, grouped_split
from rnbench.utils.linear_algebra import solve_ridge
from rnbench.utils.states import Stored

# Terms are selected on at most this many evenly spaced lines, which saves time.
_MAX_SELECTION_LINES = 24
# An interaction of two conditions that would have more features than this is not tried.
_MAX_INTERACTION_FEATURES = 100
# The features of a term add up to one, so they are collinear with the intercept. This slight ridge penalty, in rows'
# worth of evidence, makes the solution unique.
_PENALTY_ROWS = 1e-3
# The intercept is not penalised. This value only keeps the equations solvable for a channel that no row has.
_INTERCEPT_PENALTY_ROWS = 1e-300


@dataclass(frozen=True)
class ConditionFeatures:
    """Basis functions of the conditions: one-hot codes for categories, and linear splines for numbers.

    A condition has one feature for each of its knots. A number is interpolated between its knots, and is held constant
    beyond them. The features of an interaction are all products of the features of its two conditions.

    Attributes:
        terms: Pairs of indices into the covariates, [terms, 2]. A pair of equal indices is the main effect of that
            condition, and any other pair is an interaction.
        knots: The categories or the spline knots of each condition, by its index.
    """

    terms: Array
    knots: Mapping[int, Array]

    @classmethod
    def none(cls) -> Self:
        """Return the empty set of features, which ignores the conditions."""
        return cls(np.empty((0, 2), dtype=int), {})

    @classmethod
    def select(cls, train: Dataset) -> Self:
        """Choose the terms by forward selection, keeping those that lower the error on held-out builds.

        Main effects are tried before interactions. Within each stage, the term that helps most alone is tried first.
        """
        all_knots = {index: _knots(train, index) for index in train.schema.conditions}
        knots = {index: values for index, values in all_knots.items() if len(values) > 1}
        selected = replace(cls.none(), knots=knots)
        if not knots or train.block_count < 2:
            return selected
        main_effects = [(index, index) for index in knots]
        interactions = [
            (first, second)
            for first, second in combinations(knots, 2)
            if len(knots[first]) * len(knots[second]) <= _MAX_INTERACTION_FEATURES
        ]
        # Each fold is a pair: the indices of its training rows, and those of its test rows.
        folds = [grouped_split(train.block, fold, seed=0) for fold in range(min(FOLDS, train.block_count))]

        lowest_error = _held_out_error(selected, train, folds)
        for stage in (main_effects, interactions):
            errors = {term: _held_out_error(selected._with_term(term), train, folds) for term in stage}
            for term in sorted(errors, key=errors.__getitem__):
                extended = selected._with_term(term)
                error = _held_out_error(extended, train, folds)
                if error < lowest_error:
                    selected = extended
                    lowest_error = error
        return selected

    @classmethod
    def of_single_build(cls, train: Dataset) -> Self:
        """Choose main effects when no build can be held out. A number's effect is a straight line.

        The categories come first, and then the numbers in their order. The first condition that varies is always kept.
        Each further one is kept only if the rows still outnumber the coefficients.
        """
        schema = train.schema
        knots: dict[int, Array] = {}
        for index in sorted(schema.conditions, key=lambda index: not schema.categorical[index]):
            values = np.unique(train.covariates[~np.isnan(train.covariates[:, index]), index])
            if len(values) < 2:
                continue
            extended = knots | {index: values if schema.categorical[index] else values[[0, -1]]}
            coefficient_count = 1 + sum(len(values) - 1 for values in extended.values())
            if not knots or coefficient_count < len(train):
                knots = extended
        return cls(np.array([(index, index) for index in knots], dtype=int).reshape(-1, 2), knots)

    def evaluate(self, dataset: Dataset) -> Array:
        """Return the features [rows, features], with NaN where a condition is unknown or is a new category."""
        columns = [np.empty((len(dataset), 0))]
        for first, second in self.terms.tolist():
            basis = self._basis(dataset, first)
            if first != second:
                # This is [rows, knots of the first condition, knots of the second].
                products = basis[:, :, None] * self._basis(dataset, second)[:, None]
                basis = products.reshape(len(dataset), -1)
            columns.append(basis)
        return np.hstack(columns)

    def _with_term(self, term: tuple[int, int]) -> Self:
        return replace(self, terms=np.vstack([self.terms, term]))

    def _basis(self, dataset: Dataset, index: int) -> Array:
        """Return one condition's hat functions [rows, knots]. Each is 1 at its knot and 0 at the other knots."""
        values = dataset.covariates[:, index]
        knots = self.knots[index]
        if dataset.schema.covariates[index].categories:
            values = np.where(np.isin(values, knots), values, np.nan)
        return np.column_stack([np.interp(values, knots, unit_vector) for unit_vector in np.eye(len(knots))])


@dataclass(frozen=True)
class ConditionRegression:
    """A linear regression of spectra on the features of their conditions. An unknown feature counts as its mean.

    Attributes:
        feature_mean: The training mean of the features, [features].
        coefficients: The intercept, which is about the mean spectrum, and then the slopes,
            [1 + features, channels, lines].
    """

    feature_mean: Annotated[Array, Stored("centre")]
    coefficients: Annotated[Array, Stored("means")]

    @classmethod
    def fit(cls, features: Array, spectra: Array) -> Self:
        """Fit by least squares with a slight ridge penalty. Each channel is fitted on the rows that have it.

        Args:
            features: The result of `ConditionFeatures.evaluate`, [rows, features].
            spectra: The spectra, NaN where they are missing, [rows, channels, lines].
        """
        feature_mean = np.nansum(features, axis=0) / np.maximum(np.sum(~np.isnan(features), axis=0), 1)
        design_matrix = np.column_stack([np.ones(len(features)), np.nan_to_num(features - feature_mean)])
        penalties = np.array([_INTERCEPT_PENALTY_ROWS] + [_PENALTY_ROWS] * len(feature_mean))
        coefficients = np.zeros((design_matrix.shape[1], *spectra.shape[1:]))
        # Channels that are present in the same rows share one solution.
        # A pattern is a mask of the rows that have a channel. `patterns` is [rows, distinct patterns].
        patterns, pattern_of_channel = np.unique(~np.isnan(spectra[..., 0]), axis=1, return_inverse=True)
        for pattern, rows in enumerate(patterns.T):
            channels = pattern_of_channel == pattern
            regressors = design_matrix[rows]
            pseudo_inverse = solve_ridge(regressors.T @ regressors, regressors.T, penalties)
            coefficients[:, channels] = np.tensordot(pseudo_inverse, spectra[np.ix_(rows, channels)], 1)
        return cls(feature_mean, coefficients)

    def predict(self, features: Array) -> Array:
        """Return the mean spectra [rows, channels, lines] under the conditions that have these `features`."""
        centred = np.nan_to_num(features - self.feature_mean)
        return np.asarray(self.coefficients[0] + np.tensordot(centred, self.coefficients[1:], 1))


def expected_targets(train: Dataset, *others: Dataset) -> list[Array]:
    """Return the training mean of the targets under the conditions of each other dataset, [rows, targets, lines]."""
    features = ConditionFeatures.select(train)
    regression = ConditionRegression.fit(features.evaluate(train), train.Y)
    return [regression.predict(features.evaluate(dataset)) for dataset in others]


def _knots(train: Dataset, index: int) -> Array:
    """Return a condition's set points. For one that was only logged, such as a temperature, return quantiles.

    The set points are the few values that a controlled condition was meant to have, such as 50 and 80 km/h.
    """
    values = train.covariates[:, index]
    points = set_points(train.schema.covariates[index], values, train.block)
    if len(points) or np.isnan(values).all():
        return points
    # Only a condition that changes within builds has enough values for a middle knot.
    has_middle_knot = len(np.unique(values)) > 2 * train.block_count
    return np.unique(np.nanquantile(values, [0, 0.5, 1] if has_middle_knot else [0, 1]))


def _held_out_error(candidate: ConditionFeatures, train: Dataset, folds: list[tuple[Array, Array]]) -> float:
    """Return the cross-validated sum of squared errors of the targets, for a regression on the candidate features."""
    features = candidate.evaluate(train)
    line_step = 1 + len(train.freq) // _MAX_SELECTION_LINES
    targets = train.Y[..., ::line_step]
    total = 0.0
    for train_rows, test_rows in folds:
        regression = ConditionRegression.fit(features[train_rows], targets[train_rows])
        total += np.nansum((regression.predict(features[test_rows]) - targets[test_rows]) ** 2)
    return float(total)
