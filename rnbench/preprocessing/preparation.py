"""The preprocessing that is applied around every model, so that models need not handle gaps or covariates.

A covariate is one number or category for each run: a driving condition such as the speed, or a design factor such as
the tyre brand. The preprocessing is learnt from training rows alone, and has three steps:

1. Missing spectra are imputed.
2. For the models that ask for it, the effect of the conditions is subtracted from the spectra. It is added back to the
   predictions.
3. Covariates become further input channels, which are constant over the lines. Categories are one-hot encoded.
   If that leaves no input channel at all, one channel of zeros is added, because every model needs an input.

The result is called a plain dataset: it is complete, and has no covariates.

A run or row is one measurement of a vehicle, and a line is one frequency. A dataset's `X` holds the input spectra, and
its `Y` those of the targets, which are the response channels to predict. Its `spectra` are both together,
[rows, channels + targets, lines]. A state is the flat mapping of arrays in which a model file stores an object, and
`Stored` gives the prefix of a field's keys in it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Self

import numpy as np

from rnbench.data import Array, Channel, Dataset, Schema
from rnbench.data.covariates import shared_categories
from rnbench.preprocessing.condition_effects import ConditionFeatures, ConditionRegression
from rnbench.preprocessing.imputation import drop_cross_spectra_without_tables, impute_missing
from rnbench.utils.states import Stored, from_state, section, to_state

# The only input of a model whose training rows have no input channel, and no covariate that can be encoded.
_CONSTANT_CHANNEL = Channel("constant", unit="1")


@dataclass(frozen=True)
class Preprocessor:
    """The fitted preprocessing. Call it on a dataset to get the plain dataset that a model sees.

    Attributes:
        reference_runs: The training runs, or a random subsample of very many, from which gaps are imputed.
        columns: The channels that encode the covariates, [columns, 3], as `fit_covariate_encoding` returns them.
        condition_features: The features of the conditions. They have no terms if nothing is subtracted.
        condition_effects: What the conditions add to each input and target, relative to the average conditions.
    """

    reference_runs: Annotated[Dataset, Stored("known", write=Dataset.arrays)]
    columns: Array
    condition_features: Annotated[ConditionFeatures, Stored("")]
    condition_effects: Annotated[ConditionRegression, Stored("")]

    @classmethod
    def fit(cls, train: Dataset, scaled_on: Dataset, centred: bool) -> Self:
        """Learn the preprocessing.

        Args:
            train: The training runs.
            scaled_on: The runs that set the encoding of the covariates. These are the training runs, except in an
                evaluation that deliberately reproduces data leakage.
            centred: Whether to subtract the effect of the conditions from the spectra.
        """
        features = ConditionFeatures.select(train) if centred else ConditionFeatures.none()
        effects = ConditionRegression(np.empty(0), np.empty(0))
        if len(features.terms):
            effects = ConditionRegression.fit(features.evaluate(train), train.spectra)
            # Row 0 is the intercept. It is cleared so that the spectra keep their mean. The stiffness or damping table
            # of a part (`is_design`) does not depend on the conditions.
            effects.coefficients[0] = 0
            effects.coefficients[:, [channel.is_design for channel in train.all_channels]] = 0
        return cls(train.subsample(), fit_covariate_encoding(scaled_on), features, effects)

    def __call__(self, dataset: Dataset) -> Dataset:
        """Return the plain dataset. If the dataset has targets, their gaps are imputed too."""
        # A run that lacks a part's table loses its cross-spectra (the relative phases of its channels) first, because
        # models must not combine those with an imputed table.
        dataset = impute_missing(drop_cross_spectra_without_tables(dataset), self.reference_runs)
        if len(self.condition_features.terms):
            dataset = self._subtract_condition_effects(dataset)
        if dataset.schema.covariates:
            dataset = self._covariates_as_channels(dataset)
        return dataset

    def add_condition_effects(self, Y: Array, dataset: Dataset) -> Array:
        """Add the effect of the dataset's conditions back to a model's predictions `Y` [rows, targets, lines]."""
        if not len(self.condition_features.terms):
            return Y
        return np.asarray(Y + self._effects_on(dataset)[:, len(dataset.channels) :])

    def state(self) -> dict[str, Array]:
        """Return all fields as a flat mapping of arrays."""
        return to_state(self)

    @classmethod
    def restored(cls, state: Mapping[str, Array], schema: Schema) -> Self:
        """Rebuild the preprocessing from its `state`. The reference runs also need the training `schema`."""
        return from_state(cls, state, reference_runs=Dataset.from_arrays(section("known", state), schema))

    def _effects_on(self, dataset: Dataset) -> Array:
        """Return what each run's conditions add to its spectra, [rows, channels + targets, lines]."""
        return self.condition_effects.predict(self.condition_features.evaluate(dataset))

    def _subtract_condition_effects(self, dataset: Dataset) -> Dataset:
        """Subtract the effects, and record them in the dataset, because physical models need the measured levels."""
        effects = self._effects_on(dataset)
        channel_count = len(dataset.channels)
        centred = dataset.with_spectra(dataset.spectra - effects[:, : len(dataset.all_channels)])
        # `X_shift` and `Y_shift` hold what was subtracted from `X` and `Y`. The padding is for the channels that will
        # encode the covariates.
        added_count = len(plain_schema(dataset.schema, self.columns).channels) - channel_count
        input_effects = np.pad(effects[:, :channel_count], ((0, 0), (0, added_count), (0, 0)))
        return centred.replace(X_shift=input_effects, Y_shift=effects[:, channel_count:])

    def _covariates_as_channels(self, dataset: Dataset) -> Dataset:
        added_channels = covariate_values(dataset, self.columns)[..., None].repeat(len(dataset.freq), axis=2)
        if not dataset.channels and not len(self.columns):
            added_channels = np.zeros((len(dataset), 1, len(dataset.freq)))  # the values of `_CONSTANT_CHANNEL`
        return dataset.replace(
            X=np.concatenate([dataset.X, added_channels], axis=1),
            schema=plain_schema(dataset.schema, self.columns),
            covariates=dataset.covariates[:, :0],
        )


def stored_reference_runs(state: Mapping[str, Array], schema: Schema) -> Dataset:
    """Return the reference runs of the `Preprocessor` in a trained model's state, without rebuilding the model."""
    # A trained model stores its `Preprocessor` under "preparation", and that stores its reference runs under "known".
    return Dataset.from_arrays(section("preparation/known", state), schema)


def plain_schema(schema: Schema, columns: Array) -> Schema:
    """Return the schema with a channel for each column from `fit_covariate_encoding`, in place of the covariates."""
    added_channels = []
    for index, category, _ in columns:
        covariate = schema.covariates[int(index)]
        name = covariate.name if np.isnan(category) else f"{covariate.name} = {covariate.format_value(category)}"
        # The arguments are the name, quantity, unit and part. The unit "1" prevents the values from being taken for
        # levels in dB.
        added_channels.append(Channel(name, covariate.role, covariate.unit or "1", covariate.name))
    channels = (*schema.channels, *added_channels)
    return replace(schema, channels=channels or (_CONSTANT_CHANNEL,), covariates=())


def fit_covariate_encoding(train: Dataset) -> Array:
    """Learn the encoding of the covariates: one column for each number, and one for each category in these rows.

    A categorical covariate gets no columns if most runs have a category that occurs in only one block, because its
    effect could not be told from that of the blocks. A block is a set of vehicle builds that stay together in every
    split.

    Returns:
        An array [columns, 3]. For each column it holds the index of the covariate, the category or NaN for a number,
        and the training mean of the column, which stands in for an unknown value.
    """
    columns: list[Sequence[float]] = []
    for index, covariate in enumerate(train.schema.covariates):
        values = train.covariates[:, index]
        known_values = values[~np.isnan(values)]
        if covariate.categories:
            for category in shared_categories(values, train.block):
                columns.append((index, category, np.mean(known_values == category)))
        else:
            columns.append((index, np.nan, known_values.mean() if len(known_values) else 0.0))
    return np.reshape(columns, (-1, 3))


def covariate_values(dataset: Dataset, columns: Array) -> Array:
    """Apply the result of `fit_covariate_encoding`, [rows, columns]. A new category counts as unknown."""
    covariate_indices, categories, training_means = columns.T
    values = dataset.covariates[:, covariate_indices.astype(int)]
    for index in np.unique(covariate_indices[~np.isnan(categories)]):
        is_of_covariate = covariate_indices == index
        codes = values[:, is_of_covariate]
        known_codes = categories[is_of_covariate]
        # All columns of this covariate hold the row's category so far. This turns them into a one-hot code.
        values[:, is_of_covariate] = np.where(np.isin(codes, known_codes), codes == known_codes, np.nan)
    return np.where(np.isnan(values), training_means, values)
