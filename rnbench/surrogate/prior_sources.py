"""Adds prior data to a fitted model.

A source of prior data is an earlier vehicle's campaign or a set of CAE results. The model keeps a `History` of each:
its builds' (prototypes') parts and design factors, and its spectra. The posterior of each target (microphone) learns
from those when a question is asked. The predictor that `fit` has trained never sees them.

A part's tables are the input channels that hold its stiffness or damping, and its level is their mean in dB.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from rnbench.data import Dataset
from rnbench.data.covariates import Covariate
from rnbench.data.parts import design_channels, part_channels
from rnbench.fits.data_sources import load_data
from rnbench.fits.prior_data import PriorSource, Source, as_source_list, load_priors
from rnbench.surrogate.designs import Designs
from rnbench.surrogate.fitted_model import FittedModel
from rnbench.surrogate.history import History, unclear_parts
from rnbench.surrogate.model_contents import TrainingSummary
from rnbench.surrogate.target_posteriors import FEWEST_SOURCE_BUILDS
from rnbench.utils.errors import InputError
from rnbench.utils.names import find_name

MAX_SOURCES = 8  # The posterior has a component for each subset of them.
_SAME_VALUE = 1e-6  # A part's level in dB, or a design factor, does not vary if its range is below this.


def load_sources(prior: Source | Iterable[Source] | None, new: Dataset) -> list[PriorSource]:
    """Load the sources and match them to the new vehicle's data, or refuse those that the posterior cannot use.

    The schema of the results also lists the design factors' categories, such as a tyre, that only a source has.
    """
    listed = as_source_list(prior)
    if not listed:
        return []
    if len(listed) > MAX_SOURCES:
        raise InputError(f"{len(listed)} priors are given, and at most {MAX_SOURCES} can be used. Keep the closest.")
    _check_has_design(new)
    datasets = list(map(load_data, listed))
    covariates = tuple(_with_categories_of(covariate, datasets) for covariate in new.schema.covariates)
    sources = load_priors(datasets, new.replace(schema=replace(new.schema, covariates=covariates)))
    for source in sources:
        _check_shows_effects(source.name, _history_of(source.dataset, new), source.dataset)
    return sources


def _check_has_design(new: Dataset) -> None:
    if not part_channels(new.schema) and not new.schema.factors:
        raise InputError(
            f"`fit` uses a prior for the effects of parts and design factors, and {new.name} has neither. "
            "Add them, or use `rnbench run --prior`, which also learns from sensors."
        )
    if not new.schema.target_bands:
        raise InputError(f"`fit` uses a prior for effects in dB, and the target of {new.name} is not. Convert it.")
    if unclear_parts(new):
        raise InputError(unclear_parts(new))


def _with_categories_of(covariate: Covariate, datasets: Sequence[Dataset]) -> Covariate:
    """Append the datasets' further categories to a design factor's. The indices of its own stay as they are."""
    if covariate.role != "factor" or not covariate.categories:
        return covariate
    categories = list(covariate.categories)
    for dataset in datasets:
        index = find_name(covariate.name, [other.name for other in dataset.schema.covariates])
        for category in () if index is None else dataset.schema.covariates[index].categories:
            if find_name(category, categories) is None:
                categories.append(category)
    return replace(covariate, categories=tuple(categories))


def _check_shows_effects(name: str, history: History, dataset: Dataset) -> None:
    if history.is_empty or len(history.settings) < FEWEST_SOURCE_BUILDS:
        raise InputError(
            f"The prior {name} has fewer than {FEWEST_SOURCE_BUILDS} builds with usable parts, which is too few to "
            "show any effect. Add builds, or leave it out."
        )
    designs = Designs.of_builds(history, dataset.schema)
    values = np.hstack([designs.parts, designs.covariates])
    if not (np.fmax.reduce(values) - np.fmin.reduce(values) > _SAME_VALUE).any():
        raise InputError(
            f"The prior {name} varies no part or design factor of the new vehicle, so it shows no effect. "
            "Parts and design factors are matched by name: give them the same names in both."
        )


def _history_of(source: Dataset, new: Dataset) -> History:
    """Return the history of a source. A table that a run lacks is the source's mean, or else the new vehicle's."""
    X = source.X.copy()
    for channel in design_channels(source.schema):
        is_missing = np.isnan(X[:, channel, 0])
        X[is_missing, channel] = np.nanmean((new if is_missing.all() else source).X[:, channel], axis=0)
    history = History.of(source.replace(X=X), fold_of_run=np.full(len(source), -1), fewest_builds=0)
    return replace(history, tables=np.empty(0))  # The posterior needs only the levels of a source's parts.


def with_sources(fitted: FittedModel, sources: Sequence[PriorSource], new: Dataset) -> FittedModel:
    """Return the model with the result of `load_sources`.

    Args:
        fitted: A model without sources.
        sources: The sources.
        new: The data that the model was fitted on.
    """
    if fitted.history.is_empty:
        raise InputError(f"No build of {new.name} has each microphone together with every part's table. Add them.")
    histories = {}
    for index, source in enumerate(sources):
        history = _history_of(source.dataset, new)
        # `settings` are the parts' levels relative to a `centre`. All vehicles must use the new vehicle's centre.
        shift = history.centre - fitted.history.centre
        histories[index] = replace(history, settings=history.settings + shift, centre=fitted.history.centre)
    changes = {
        "priors": [source.name for source in sources],
        "covariates": sources[0].dataset.schema.covariates,
        "by_posterior": not fitted.is_trained,
    }
    return replace(
        fitted,
        about=fitted.about.model_copy(update=changes),
        training=_with_ranges_of(fitted.training, [source.dataset for source in sources]),
        sources=histories,
    )


def _with_ranges_of(training: TrainingSummary, sources: Sequence[Dataset]) -> TrainingSummary:
    """Extend the training range of the parts' tables and of the design factors by the sources'."""
    low = training.low.copy()
    high = training.high.copy()
    covariates = training.covariates.copy()
    for source in sources:
        tables = design_channels(source.schema)
        factors = source.schema.factors
        low[tables] = np.fmin(low[tables], np.fmin.reduce(source.X[:, tables]))
        high[tables] = np.fmax(high[tables], np.fmax.reduce(source.X[:, tables]))
        covariates[0, factors] = np.fmin(covariates[0, factors], np.fmin.reduce(source.covariates[:, factors]))
        covariates[1, factors] = np.fmax(covariates[1, factors], np.fmax.reduce(source.covariates[:, factors]))
    return replace(training, low=low, high=high, covariates=covariates)
