"""The mean spectrum under given conditions: what the model `mean` predicts, and so what skill is measured against."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import Self

import numpy as np

from rnbench.data import Array, Dataset
from rnbench.data.covariates import set_points
from rnbench.data.splits import FOLDS, grouped_split

_JUDGED_LINES = 24
_MOST_FEATURES = 100  # of two conditions together


@dataclass(frozen=True)
class ConditionFeatures:
    """Each of `terms[terms, 2]` is a condition's place among the covariates, twice, or those of two that interact.

    A category has a feature for each of its `knots`. A number is interpolated between its knots, and held beyond.
    """

    terms: Array
    knots: Mapping[int, Array]

    @classmethod
    def chosen(cls, train: Dataset) -> Self:
        """Those terms that help to predict builds which are held out."""
        knots = {index: own for index in train.schema.conditions if len(own := _knots(train, index)) > 1}
        pairs = [(a, b) for a, b in combinations(knots, 2) if len(knots[a]) * len(knots[b]) <= _MOST_FEATURES]
        best = cls(np.empty((0, 2), dtype=int), knots)
        if not knots or train.block_count < 2:
            return best
        folds = [grouped_split(train.block, fold, seed=0) for fold in range(min(FOLDS, train.block_count))]
        Y = train.Y[..., :: 1 + len(train.freq) // _JUDGED_LINES]

        def error(candidate: Self) -> float:
            F = candidate.of(train)
            guesses = (apply(regression(F[rows], Y[rows]), F[others]) - Y[others] for rows, others in folds)
            return float(sum(np.nansum(guess**2) for guess in guesses))

        least, left = error(best), [(index, index) for index in knots] + pairs
        for stage in (len(knots), len(pairs)):  # single conditions first, the most telling of them first
            offered, left = left[:stage], left[stage:]
            trials = {term: error(cls(np.vstack([best.terms, term]), knots)) for term in offered}
            for term in sorted(trials, key=trials.__getitem__):
                if (lower := error(larger := cls(np.vstack([best.terms, term]), knots))) < least:
                    best, least = larger, lower
        return best

    def of(self, samples: Dataset) -> Array:
        """`[rows, features]`, with NaN where a condition is not known or is a new category."""
        columns = [np.empty((len(samples), 0))]
        for a, b in self.terms.tolist():
            first, second = (self._basis(samples, index) for index in (a, b))
            columns.append(first if a == b else (first[:, :, None] * second[:, None]).reshape(len(samples), -1))
        return np.hstack(columns)

    def state(self) -> dict[str, Array]:
        return {"terms": self.terms} | {f"knots/{index}": knots for index, knots in self.knots.items()}

    @classmethod
    def restored(cls, state: Mapping[str, Array]) -> Self:
        knots = {int(name.removeprefix("knots/")): own for name, own in state.items() if name.startswith("knots/")}
        return cls(state["terms"], knots)

    def _basis(self, samples: Dataset, index: int) -> Array:
        values, knots = samples.covariates[:, index], self.knots[index]
        if samples.schema.covariates[index].categories:
            values = np.where(np.isin(values, knots), values, np.nan)
        return np.column_stack([np.interp(values, knots, one) for one in np.eye(len(knots))])


def _knots(train: Dataset, index: int) -> Array:
    values = train.covariates[:, index]
    if len(points := set_points(train.schema.covariates[index], values, train.block)) or np.isnan(values).all():
        return points
    # Only what changes within builds has enough values to bend.
    bends = len(np.unique(values)) > 2 * train.block_count
    return np.unique(np.nanquantile(values, [0, 0.5, 1] if bends else [0, 1]))


def regression(F: Array, spectra: Array) -> tuple[Array, Array]:
    """The features' centre, and the coefficients `[1 + features, channels, lines]` of `spectra[rows, channels, lines]`.

    Each channel is fitted on the rows that have it. The first coefficient is its mean.
    """
    centre = np.nansum(F, axis=0) / np.maximum(np.sum(~np.isnan(F), axis=0), 1)
    design = np.column_stack([np.ones(len(F)), np.nan_to_num(F - centre)])
    coefficients = np.zeros((design.shape[1], *spectra.shape[1:]))
    patterns, pattern = np.unique(~np.isnan(spectra[..., 0]), axis=1, return_inverse=True)
    for index, rows in enumerate(patterns.T):
        # The features are redundant, and the slight penalty shares their effect out.
        gram = design[rows].T @ design[rows] + np.diag([1e-300, *[1e-3] * len(centre)])
        own = spectra[np.ix_(rows, pattern == index)]
        coefficients[:, pattern == index] = np.tensordot(np.linalg.solve(gram, design[rows].T), own, 1)
    return centre, coefficients


def apply(fitted: tuple[Array, Array], F: Array) -> Array:
    """The spectra `[rows, channels, lines]` that a `regression` expects of these features."""
    centre, coefficients = fitted
    return np.asarray(coefficients[0] + np.tensordot(np.nan_to_num(F - centre), coefficients[1:], 1))


def expected_targets(train: Dataset, *others: Dataset) -> list[Array]:
    """The training mean under each of the others' conditions, `[rows, targets, lines]`."""
    features = ConditionFeatures.chosen(train)
    fitted = regression(features.of(train), train.Y)
    return [apply(fitted, features.of(rows)) for rows in others]
