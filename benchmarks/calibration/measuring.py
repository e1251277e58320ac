"""Campaigns whose truth is known: each model's held-out errors, and its error on further builds."""

import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.calibration import stand_ins
from benchmarks.calibration.made_up import KINDS, Vehicle
from rnbench import registry
from rnbench.benchmark.metrics import score, score_by_build
from rnbench.data import Array, Dataset
from rnbench.datasets.simulator import Campaign
from rnbench.fits.fit import Fit
from rnbench.fits.protocols import Split
from rnbench.fits.recipes import make_recipe
from rnbench.fits.suite import load_suites
from rnbench.models.contract import Recipe
from rnbench.models.predictors import predictions
from rnbench.utils import atomic
from rnbench.utils.digests import digest

METRICS = ("rmse", "mae", "dba_error")
SIMULATOR, ALL_KINDS = "simulator", "every kind in turn"
FURTHER_BUILDS, FURTHER_SIMULATED = 600, 200
STACK = 10
# Networks at a reduced size. They still fit their training rows far better than unseen ones.
SMALL = {"epochs": 30, "batch": 8}
SMALL_ROWS = {"train": 64}
SMALL_OPTIONS = {"cnn": {"filters": 16, "lr": 0.003}, "lstm": {"hidden": 16, "lr": 0.01}}


@dataclass(frozen=True)
class Design:
    """Without `models`, the stand-ins compete. A model named `gp@hub` sees only the channels with that word."""

    kind: str
    builds: int = 16
    splits: int = 20
    protocol: str = "grouped"
    families: int = 4
    models: Sequence[str] = ()


class Measured(NamedTuple):
    """`[metrics, models, splits]`. The stand-ins have only the first of the `METRICS`."""

    by_build: Array  # with a last axis of builds or families, which is NaN where a split did not test one
    by_split: Array
    truth: Array


def measure(design: Design, seed: int, folder: Path) -> Measured:
    """No campaign is measured twice. Delete the `folder` after changing a model or a generator."""
    path = folder / f"{digest(vars(design), seed)}.npz"
    if not path.exists():
        measured, further = campaign(design, seed)
        kind = registry.get(registry.Protocol, design.protocol).factory
        splits = [Split(design.protocol, n, seed) for n in range(kind.possible_splits(measured, design.splits))]
        by_model = (_fitted if design.models else _stood_in)(design, measured, further, splits)
        arrays = (np.stack(own, axis=1).astype(np.float32) for own in zip(*by_model, strict=True))
        np.savez(content := io.BytesIO(), *arrays)
        atomic.write(path, content.getvalue())
    return Measured(*(own.astype(float) for own in np.load(path).values()))


def campaign(design: Design, seed: int) -> tuple[Dataset, Dataset]:
    """The measured builds, and further ones of the sort that the protocol speaks of."""
    if design.kind == SIMULATOR:
        vehicle, first = Campaign("einn", seed), 1000  # so that a larger campaign has the same further builds
        return vehicle.dataset(range(design.builds)), vehicle.dataset(range(first, first + FURTHER_SIMULATED))
    kind = KINDS[seed % len(KINDS)] if design.kind == ALL_KINDS else design.kind
    made_up = Vehicle(kind, seed, design.builds, design.families)
    return made_up.measured(), made_up.further(FURTHER_BUILDS, new_families=design.protocol == "family")


def _next_builds(split: Split, test: Dataset, further: Dataset) -> Array:
    """Which of the further builds a split's error is meant to hold for."""
    return np.isin(further.date, test.date) if split.protocol == "forward" else np.ones(len(further), dtype=bool)


def _stood_in(design: Design, measured: Dataset, further: Dataset, splits: list[Split]) -> Iterator[Measured]:
    rows, protocols = len(measured), [Fit("", _recipe("mean"), split).protocol for split in splits]
    parts = [protocol.indices(measured) for protocol in protocols]
    trains, tests = (np.array([np.isin(np.arange(rows), own[side]) for own in parts]) for side in (0, 1))
    meant = np.array([_next_builds(s, measured.take(own[1]), further) for s, own in zip(splits, parts, strict=True)])
    member = np.eye(rows)[np.unique(protocols[0].units(measured), return_inverse=True)[1]]
    member = member[:, member.any(axis=0)]
    X, Y = np.vstack([measured.X, further.X]), np.vstack([measured.y, further.y]) - measured.y.mean(axis=0)
    products = Y @ Y[:rows].T
    for model in stand_ins.NEARLY_TIED if measured.name == "near ties" else stand_ins.VARIED:
        weights = model(X, Y[:rows], trains)
        squares = np.vecdot(weights @ products[:rows] - 2 * products, weights) / Y.shape[1] + np.mean(Y**2, axis=1)
        tested, truth = squares[:, :rows] * tests, squares[:, rows:] * meant
        with np.errstate(invalid="ignore"):
            by_build = tested @ member / (tests @ member)
        means = by_build, tested.sum(axis=1) / tests.sum(axis=1), truth.sum(axis=1) / meant.sum(axis=1)
        yield Measured(*(np.sqrt(own)[None] for own in means))


def _fitted(design: Design, measured: Dataset, further: Dataset, splits: list[Split]) -> Iterator[Measured]:
    metrics = [registry.get(registry.Metric, name) for name in METRICS]
    for name in design.models:
        model, _, word = name.partition("@")
        known, new = (_only(word, data) if word else data for data in (measured, further))
        fits = [Fit(known.fingerprint, _recipe(model), split) for split in splits]
        labels, unit = np.unique(fits[0].protocol.units(known), return_inverse=True)
        by_build = np.full((len(METRICS), len(fits), len(labels)), np.nan)
        by_split, truth = np.empty((2, len(METRICS), len(fits)))
        stacks = (fits[start : start + STACK] for start in range(0, len(fits), STACK))
        trained = (
            own for stack in stacks for own in _recipe(model).learner.fit_to_completion([f.task(known) for f in stack])
        )
        for index, (fit, own) in enumerate(zip(fits, trained, strict=True)):
            test = known.take(rows := fit.protocol.indices(known)[1])
            meant = new.take(np.flatnonzero(_next_builds(fit.split, test, new)))
            guess, context = predictions(own.predictor, test)[:, 0], {"training_mean": test.y, "target": np.array(0)}
            scores = score_by_build(metrics, test.y, guess, unit[rows], test.schema, **context)
            by_build[:, index, scores["build"]] = [scores[metric] for metric in METRICS]
            by_split[:, index] = list(score(metrics, test.y, guess, test.schema).values())
            truth[:, index] = list(
                score(metrics, meant.y, predictions(own.predictor, meant)[:, 0], new.schema).values()
            )
        yield Measured(by_build, by_split, truth)


@cache
def _recipe(model: str) -> Recipe:
    (suite,) = load_suites({"extends": "standard", "settings": SMALL, "rows": SMALL_ROWS})[1]
    return make_recipe(suite, model, SMALL_OPTIONS.get(model, {}))


def _only(word: str, dataset: Dataset) -> Dataset:
    kept = [index for index, channel in enumerate(dataset.channels) if word in channel.name]
    return dataset.rebuild(X=dataset.X[:, kept], channels=[dataset.channels[index] for index in kept])
