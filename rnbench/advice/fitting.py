"""Fits a model on all builds, after measuring its error on builds that were held out."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import rnbench
from rnbench.advice.effects import PartHistory, part_channels
from rnbench.advice.levels import levels
from rnbench.advice.predictors import Blueprint, Predictor, predictions
from rnbench.advice.saved import Description, FittedModel, HeldOut, Training, check_replaceable
from rnbench.data.dataset import Dataset
from rnbench.data.rows import Rows
from rnbench.data.splits import FOLDS
from rnbench.errors import InputError, describe
from rnbench.planning.fits import Fit, Parts, Split
from rnbench.planning.recipes import make_recipe
from rnbench.planning.sources import check_can_be_split, load_data
from rnbench.planning.suite import load_suites
from rnbench.plugins import load_plugins

ENOUGH_HELD_OUT = 100  # builds


@dataclass(frozen=True)
class _AllBuilds(Fit):
    def parts(self, dataset: Dataset) -> Parts:
        measured = Rows.measured(dataset)
        train = self.recipe.augmented(measured, self.recipe.rows["train"], self.split.seed_for("augmentation"))
        return Parts({"train": train}, scaled_on=train, unaugmented=measured)


def fit(
    data: str | Path | Dataset,
    model: str = "auto",
    *,
    out: str | Path | None = None,
    settings: Mapping[str, Any] | None = None,
    seed: int = 0,
    workers: int = 1,
    plugins: Iterable[str | Path] = (),
) -> FittedModel:
    """Fit a model with the recipe of the `standard` suite, under your own `settings`, and save it to `out`."""
    load_plugins(plugins)
    recipe = make_recipe(load_suites("standard")[1][0], model, settings or {})
    if workers > 1 and not recipe.model.network:
        raise InputError(f"--workers shares out the training of a network, and {model} is not one. Leave it out.")
    if out is not None:
        check_replaceable(Path(out))
    dataset = load_data(data)
    check_can_be_split(dataset)
    folds = min(FOLDS, math.ceil(ENOUGH_HELD_OUT * FOLDS / len(dataset.builds)))
    trials = [Fit(dataset.fingerprint, recipe, Split("grouped", fold, seed)) for fold in range(folds)]
    final = _AllBuilds(dataset.fingerprint, recipe, Split("grouped", FOLDS, seed))
    blueprint = Blueprint(recipe.model, recipe.options, dataset.channels, dataset.freq, final.seed)
    try:
        *tried, predictor = _train([*trials, final], dataset, blueprint, workers)
        held_out = _held_out(trials, tried, dataset)
        train = final.parts(dataset).train
        state = blueprint.state(predictor, train, dataset.group[train.parents[:, 0]])
        mean = dataset.X.mean(axis=0)
        training = Training(mean, dataset.X.min(axis=0), dataset.X.max(axis=0), predictions(predictor, mean[None])[0])
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"The model {model} failed: {describe(error)}") from error
    about = Description(
        model=model,
        options=dict(recipe.options),
        settings=recipe.settings.model_dump() if recipe.model.network else {},
        seed=final.seed,
        rnbench=rnbench.__version__,
        data=repr(dataset),
        simulated=dataset.simulated,
        builds=dataset.builds.tolist(),
        parts=list(part_channels(dataset)),
        channels=dataset.channels,
        target=dataset.target,
        freq=dataset.freq.tolist(),
    )
    fitted = FittedModel(about, state, training, held_out, PartHistory.of(dataset))
    if out is not None:
        fitted.save(out)
    return fitted


def _train(fits: Sequence[Fit], dataset: Dataset, blueprint: Blueprint, workers: int) -> list[Predictor]:
    if workers > 1:
        from rnbench.execution.parallel import train_in_parallel

        return [blueprint.restore(state) for state in train_in_parallel(fits, dataset, workers)]
    if blueprint.component.network:
        from rnbench.execution.parallel_training import train_network

        return [train_network(each, dataset) for each in fits]
    training_rows = (each.parts(dataset).train for each in fits)
    return [blueprint.fit_estimator(rows.X, rows.y, dataset.group[rows.parents[:, 0]]) for rows in training_rows]


def _held_out(fits: Sequence[Fit], predictors: Sequence[Predictor], dataset: Dataset) -> HeldOut:
    splits = [each.split.grouped(dataset.group) for each in fits]
    rows = np.concatenate([test for _, test in splits])
    own = np.vstack([predictions(each, dataset.X[test]) for each, (_, test) in zip(predictors, splits, strict=True)])
    mean = np.vstack([np.tile(dataset.y[train].mean(axis=0), (len(test), 1)) for train, test in splits])
    own_levels, mean_levels, measured = (levels(y, dataset.freq, dataset.target) for y in (own, mean, dataset.y[rows]))
    return HeldOut(
        spectra=own - dataset.y[rows],
        levels=own_levels - measured,
        spectra_of_mean=mean - dataset.y[rows],
        levels_of_mean=mean_levels - measured,
        build=np.searchsorted(dataset.builds, dataset.group[rows]),
    )
