"""What a model lacks, supplied around it: gaps filled, and conditions and factors as channels.

All of it is learnt from training rows alone.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from rnbench.data import Array, Channel, Dataset, Schema
from rnbench.data.covariates import shared_categories
from rnbench.preprocessing.condition_effects import ConditionFeatures, apply, regression
from rnbench.preprocessing.imputation import filled, with_known_parts
from rnbench.utils.states import prefixed, section


@dataclass(frozen=True)
class Preparation:
    """Turns samples into those of a plain model: complete, and without covariates."""

    known: Dataset  # some of the training rows, from which gaps are filled
    # For each added channel: its covariate's place, its category or NaN, and its value where that is not known.
    columns: Array
    features: ConditionFeatures  # of the conditions whose means are taken out, if any
    means: tuple[Array, Array]

    @classmethod
    def of(cls, train: Dataset, scaled_on: Dataset, centred: bool) -> Self:
        """With `centred`, the model sees only how each spectrum differs from the mean under its conditions."""
        none = ConditionFeatures(np.empty((0, 2), dtype=int), {})
        features, means = ConditionFeatures.chosen(train) if centred else none, (np.empty(0), np.empty(0))
        if len(features.terms):
            means = regression(features.of(train), train.spectra)
            means[1][0] = means[1][:, [channel.is_design for channel in train.described]] = 0
        return cls(train.representatives(), covariate_columns(scaled_on), features, means)

    def __call__(self, samples: Dataset) -> Dataset:
        """The samples for the model. Gaps in their targets, if they have any, are filled too."""
        samples = filled(with_known_parts(samples), self.known)
        if len(self.features.terms):
            shift = apply(self.means, self.features.of(samples))
            samples = samples.with_spectra(samples.spectra - shift[:, : len(samples.described)])
            X_shift = np.pad(shift[:, : len(samples.channels)], ((0, 0), (0, len(self.columns)), (0, 0)))
            samples = samples.replace(X_shift=X_shift, Y_shift=shift[:, len(samples.channels) :])
        if not samples.schema.covariates:
            return samples
        added = covariate_values(samples, self.columns)[..., None].repeat(len(samples.freq), axis=2)
        X, schema = np.concatenate([samples.X, added], axis=1), plain_schema(samples.schema, self.columns)
        return samples.replace(X=X, schema=schema, covariates=samples.covariates[:, :0])

    def restored_targets(self, Y: Array, samples: Dataset) -> Array:
        """The model's predictions `[rows, targets, lines]`, with what was taken out for the samples' conditions."""
        if not len(self.features.terms):
            return Y
        return np.asarray(Y + apply(self.means, self.features.of(samples))[:, len(samples.channels) :])

    def state(self) -> dict[str, Array]:
        own = {"columns": self.columns, "centre": self.means[0], "means": self.means[1]}
        return own | self.features.state() | prefixed("known", self.known.arrays())

    @classmethod
    def restored(cls, state: Mapping[str, Array], schema: Schema) -> Self:
        known = Dataset.from_arrays(section("known", state), schema)
        return cls(known, state["columns"], ConditionFeatures.restored(state), (state["centre"], state["means"]))


def known_rows(state: Mapping[str, Array], schema: Schema) -> Dataset:
    """The `known` rows in a predictor's state."""
    return Dataset.from_arrays(section("preparation/known", state), schema)


def plain_schema(schema: Schema, columns: Array) -> Schema:
    """With a channel for each of a `Preparation`'s columns, in place of the covariates."""
    added = []
    for index, category, _ in columns:
        covariate = schema.covariates[int(index)]
        name = covariate.name if np.isnan(category) else f"{covariate.name} = {covariate.shown(category)}"
        added.append(Channel(name, covariate.role, covariate.unit or "1", covariate.name))
    return replace(schema, channels=(*schema.channels, *added), covariates=())


def covariate_columns(train: Dataset) -> Array:
    """The `columns` of a `Preparation`: one for each number, and for each category that these rows have."""
    columns: list[Sequence[float]] = []
    for index, (covariate, values) in enumerate(zip(train.schema.covariates, train.covariates.T, strict=True)):
        known = values[~np.isnan(values)]
        if covariate.categories:
            columns += [(index, each, np.mean(known == each)) for each in shared_categories(values, train.block)]
        else:
            columns.append((index, np.nan, known.mean() if len(known) else 0.0))
    return np.reshape(columns, (-1, 3))


def covariate_values(samples: Dataset, columns: Array) -> Array:
    """`[rows, columns]`."""
    index, category, usual = columns.T
    values = samples.covariates[:, index.astype(int)]
    for place in np.unique(index[~np.isnan(category)]):  # a new category is one that is not known
        own = index == place
        values[:, own] = np.where(np.isin(values[:, own], category[own]), values[:, own] == category[own], np.nan)
    return np.where(np.isnan(values), usual, values)
