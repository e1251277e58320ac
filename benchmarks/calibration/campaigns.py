"""Simulated campaigns whose truth is known: each model's score on each split, and on 200 fresh builds."""

import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from rnbench import atomic, registry
from rnbench.data.dataset import Array, Dataset
from rnbench.execution import worker
from rnbench.planning.fits import Fit, Recipe, Split
from rnbench.planning.recipes import make_recipe
from rnbench.planning.suite import load_suites
from rnbench.seeds import digest
from rnbench.simulator import Campaign

FRESH_BUILDS = 200
METRICS = ("rmse", "mae", "dba_error")
STACK = 10


@dataclass(frozen=True)
class Design:
    """A model named `gp@knuckle` sees only the channels whose names hold that word."""

    models: Sequence[str]
    seeds: range
    splits: int = 20
    builds: int = 16
    preset: str = "einn"
    epochs: int = 40


def measure(design: Design, seed: int, folder: Path) -> tuple[Array, Array]:
    """Scores on the test builds and on the fresh ones, each `[metrics, models, splits]`. No fit is made twice."""
    by_model = []
    for name in design.models:
        model = _recipe(name, design).model
        key = digest(design.preset, design.builds, seed, METRICS, model.version, model.network and design.epochs)
        path = folder / f"{name}-{key}.npy"
        known = np.load(path) if path.exists() else np.empty((0, 2, len(METRICS)))
        if len(known) < design.splits:
            known = np.concatenate([known, list(_scores(name, design, seed, first=len(known)))])
            np.save(content := io.BytesIO(), known)
            atomic.write(path, content.getvalue())
        by_model.append(known[: design.splits])
    tested, truth = np.transpose(by_model, (2, 3, 0, 1))
    return tested, truth


def _recipe(name: str, design: Design) -> Recipe:
    return _recipe_of(name.partition("@")[0], design.preset, design.epochs)


@cache
def _recipe_of(model: str, preset: str, epochs: int) -> Recipe:
    own = {"epochs": epochs} if registry.get("model", model).network else {}
    return make_recipe(load_suites(preset)[1][0], model, own)


def _scores(name: str, design: Design, seed: int, first: int) -> Iterator[list[list[float]]]:
    word = name.partition("@")[2]
    measured, fresh = (_only(word, data) if word else data for data in _simulated(design.preset, design.builds, seed))
    recipe = _recipe(name, design)
    for start in range(first, design.splits, STACK):
        numbers = range(start, min(start + STACK, design.splits))
        fits = [Fit(measured.fingerprint, recipe, Split("grouped", number, seed)) for number in numbers]
        for fit, model in zip(fits, _trained(fits, measured), strict=True):
            test = fit.split.grouped(measured.group)[1]
            yield [_metrics(model, measured, test), _metrics(model, fresh, slice(None))]


def _trained(fits: Sequence[Fit], dataset: Dataset) -> list[Any]:
    parts = [fit.parts(dataset) for fit in fits]
    if not fits[0].recipe.model.network:
        return [worker.train_estimator(fit, own, dataset).model for fit, own in zip(fits, parts, strict=True)]
    trainer, networks = worker.make_trainer(fits, parts, dataset, "cpu")
    for _ in range(trainer.settings.epochs):
        trainer.train_epoch()
    trainer.network.unstack()
    return list(networks)


def _metrics(model: Any, dataset: Dataset, rows: Array | slice) -> list[float]:
    spectra = dataset.y[rows], np.asarray(model.predict(dataset.X[rows]), dtype=float)
    return [registry.get("metric", name).call(*spectra, freq=dataset.freq, in_db=True) for name in METRICS]


@lru_cache(maxsize=1)
def _simulated(preset: str, builds: int, seed: int) -> tuple[Dataset, Dataset]:
    campaign = Campaign(preset, seed)
    return campaign.dataset(range(builds)), campaign.dataset(range(builds, builds + FRESH_BUILDS))


def _only(word: str, dataset: Dataset) -> Dataset:
    kept = [index for index, channel in enumerate(dataset.channels) if word in channel.name]
    channels = [dataset.channels[index] for index in kept]
    return Dataset(dataset.X[:, kept], dataset.y, dataset.freq, dataset.group, channels=channels)
