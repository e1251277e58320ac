"""Measure each model's held-out errors on one campaign, and its true error on further builds of the same vehicle.

The held-out errors are what a user's study would see. The further builds are so many that the error on them serves as
the truth, against which rules.py checks the verdicts. A protocol is rnbench's way of splitting a campaign into training
and test builds. It holds out whole builds, or whole families of builds; either is called a unit here.
"""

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
from rnbench.models.contract import Recipe, TrainingResult
from rnbench.models.predictors import predictions
from rnbench.utils import atomic
from rnbench.utils.digests import digest

METRICS = ("rmse", "mae", "dba_error")  # the last is the error of the overall A-weighted level
# Values of `Design.kind` besides the kinds of made-up campaign.
SIMULATOR = "simulator"
ALL_KINDS = "every kind in turn"
# More further builds give a more exact truth, and take longer.
FURTHER_MADE_UP_BUILDS = 600
FURTHER_SIMULATED_BUILDS = 200
FIRST_FURTHER_BUILD = 1000  # beyond any campaign, so that campaigns of all sizes have the same further builds
FIT_BATCH_SIZE = 10  # fits that are trained at once; trades memory for speed
# Networks at a reduced size. They still fit their training rows far better than unseen ones.
SMALL_SETTINGS = {"epochs": 30, "batch": 8}
SMALL_ROWS = {"train": 64}  # the training set is augmented up to so many rows
SMALL_OPTIONS = {"cnn": {"filters": 16, "lr": 0.003}, "lstm": {"hidden": 16, "lr": 0.01}}


@dataclass(frozen=True)
class Design:
    """The design of one experiment: which campaigns are generated, how they are split, and which models compete.

    Attributes:
        kind: One of `made_up.KINDS`, `ALL_KINDS` (chosen by the seed) or `SIMULATOR`.
        builds: The number of measured builds.
        splits: The largest number of train/test splits.
        protocol: The name of the protocol.
        families: The number of families, for the kind "families".
        models: Names of rnbench's models. `gp@hub` is `gp` on only the channels with "hub" in their name. If there are
            none, the models of stand_ins.py compete.
    """

    kind: str
    builds: int = 16
    splits: int = 20
    protocol: str = "grouped"
    families: int = 4
    models: Sequence[str] = ()


class Measured(NamedTuple):
    """The errors on one campaign, in dB. The stand-ins have only the first of the `METRICS`.

    Attributes:
        by_build: Held-out errors, [metrics, models, splits, units]. NaN where a split did not test a unit.
        by_split: Held-out errors, [metrics, models, splits].
        truth: Errors on the further builds, [metrics, models, splits].
    """

    by_build: Array
    by_split: Array
    truth: Array


def measure(design: Design, seed: int, folder: Path) -> Measured:
    """Return the errors on one campaign, cached in `folder`. Delete that after changing a model or a generator."""
    path = folder / f"{digest(vars(design), seed)}.npz"
    if not path.exists():
        content = io.BytesIO()
        np.savez(content, *(errors.astype(np.float32) for errors in _compute_errors(design, seed)))
        atomic.write(path, content.getvalue())
    return Measured(*(errors.astype(float) for errors in np.load(path).values()))


def campaign(design: Design, seed: int) -> tuple[Dataset, Dataset]:
    """Return the measured builds, and further builds of the sort whose error the protocol estimates."""
    if design.kind == SIMULATOR:
        simulator = Campaign("einn", seed)  # "einn" is the default preset
        further_builds = range(FIRST_FURTHER_BUILD, FIRST_FURTHER_BUILD + FURTHER_SIMULATED_BUILDS)
        return simulator.dataset(range(design.builds)), simulator.dataset(further_builds)
    kind = KINDS[seed % len(KINDS)] if design.kind == ALL_KINDS else design.kind
    vehicle = Vehicle(kind, seed, design.builds, design.families)
    return vehicle.measured(), vehicle.further(FURTHER_MADE_UP_BUILDS, new_families=design.protocol == "family")


def _compute_errors(design: Design, seed: int) -> Measured:
    measured, further = campaign(design, seed)
    protocol_class = registry.get(registry.Protocol, design.protocol).factory
    split_count = protocol_class.possible_splits(measured, design.splits)
    splits = [Split(design.protocol, index, seed) for index in range(split_count)]
    if design.models:
        by_model = [_model_errors(name, measured, further, splits) for name in design.models]
    else:
        by_model = list(_stand_in_errors(measured, further, splits))
    return Measured(*(np.stack(errors, axis=1) for errors in zip(*by_model, strict=True)))


def _counts_for_truth(split: Split, test: Dataset, further: Dataset) -> Array:
    """Mark the further builds that a split's error should hold for. Under `forward`, they have the test set's dates."""
    if split.protocol == "forward":
        return np.isin(further.date, test.date)
    return np.ones(len(further), dtype=bool)


def _stand_in_errors(measured: Dataset, further: Dataset, splits: list[Split]) -> Iterator[Measured]:
    """Yield the RMSE of each stand-in, without the axis of models."""
    rows = len(measured)
    # A `Fit` serves only to get each split's protocol, so its dataset's fingerprint and its model do not matter.
    protocols = [Fit("", _recipe("mean"), split).protocol for split in splits]
    is_train = np.zeros((len(splits), rows), dtype=bool)
    is_test = np.zeros((len(splits), rows), dtype=bool)
    counts_for_truth = np.zeros((len(splits), len(further)), dtype=bool)
    for index, (split, protocol) in enumerate(zip(splits, protocols, strict=True)):
        train_rows, test_rows = protocol.indices(measured)
        is_train[index, train_rows] = True
        is_test[index, test_rows] = True
        counts_for_truth[index] = _counts_for_truth(split, measured.take(test_rows), further)
    units, unit_of_row = np.unique(protocols[0].units(measured), return_inverse=True)
    membership = np.eye(len(units))[unit_of_row]  # one-hot, [rows, units]

    X = np.vstack([measured.X, further.X])
    y = np.vstack([measured.y, further.y]) - measured.y.mean(axis=0)
    inner_products = y @ y[:rows].T
    models = stand_ins.NEARLY_TIED if measured.name == "near ties" else stand_ins.VARIED
    for model in models:
        weights = model(X, y[:rows], is_train)  # [splits, rows + further builds, rows]; it predicts `weights @ y`
        # |prediction - y|^2 = |prediction|^2 - 2 prediction . y + |y|^2, so no spectrum has to be predicted.
        prediction_terms = np.vecdot(weights @ inner_products[:rows] - 2 * inner_products, weights)
        mse = prediction_terms / y.shape[1] + np.mean(y**2, axis=1)  # [splits, rows + further builds]
        test_mse = mse[:, :rows] * is_test
        further_mse = mse[:, rows:] * counts_for_truth
        with np.errstate(invalid="ignore"):
            by_build = test_mse @ membership / (is_test @ membership)
        by_split = test_mse.sum(axis=1) / is_test.sum(axis=1)
        truth = further_mse.sum(axis=1) / counts_for_truth.sum(axis=1)
        yield Measured(np.sqrt(by_build)[None], np.sqrt(by_split)[None], np.sqrt(truth)[None])


def _model_errors(name: str, measured: Dataset, further: Dataset, splits: list[Split]) -> Measured:
    """Return the errors of one of rnbench's models, without the axis of models."""
    model, _, channel_word = name.partition("@")
    if channel_word:
        measured = _select_channels(measured, channel_word)
        further = _select_channels(further, channel_word)
    metrics = [registry.get(registry.Metric, metric) for metric in METRICS]
    fits = [Fit(measured.fingerprint, _recipe(model), split) for split in splits]
    units, unit_of_row = np.unique(fits[0].protocol.units(measured), return_inverse=True)

    by_build = np.full((len(METRICS), len(fits), len(units)), np.nan)
    by_split = np.empty((len(METRICS), len(fits)))
    truth = np.empty((len(METRICS), len(fits)))
    for index, (fit, trained) in enumerate(zip(fits, _train(fits, measured), strict=True)):
        _, test_rows = fit.protocol.indices(measured)
        test = measured.take(test_rows)
        predicted = predictions(trained.predictor, test)[:, 0]  # at the first microphone, [rows, lines]
        # The training mean only affects `mean_rmse`, which is not used here.
        unit_scores = score_by_build(
            metrics, test.y, predicted, unit_of_row[test_rows], test.schema, training_mean=test.y, target=np.array(0)
        )
        by_build[:, index, unit_scores["build"]] = [unit_scores[metric] for metric in METRICS]
        by_split[:, index] = list(score(metrics, test.y, predicted, test.schema).values())

        unseen = further.take(np.flatnonzero(_counts_for_truth(fit.split, test, further)))
        predicted_unseen = predictions(trained.predictor, unseen)[:, 0]
        truth[:, index] = list(score(metrics, unseen.y, predicted_unseen, further.schema).values())
    return Measured(by_build, by_split, truth)


def _train(fits: list[Fit], dataset: Dataset) -> Iterator[TrainingResult]:
    """Train fits of one model, several at a time, and yield the results in order."""
    for start in range(0, len(fits), FIT_BATCH_SIZE):
        tasks = [fit.task(dataset) for fit in fits[start : start + FIT_BATCH_SIZE]]
        yield from fits[0].recipe.learner.fit_to_completion(tasks)


@cache
def _recipe(model: str) -> Recipe:
    """Return the model with the settings of the suite `standard`, and networks at a reduced size."""
    _, (suite,) = load_suites({"extends": "standard", "settings": SMALL_SETTINGS, "rows": SMALL_ROWS})
    return make_recipe(suite, model, SMALL_OPTIONS.get(model, {}))


def _select_channels(dataset: Dataset, word: str) -> Dataset:
    kept = [index for index, channel in enumerate(dataset.channels) if word in channel.name]
    return dataset.rebuild(X=dataset.X[:, kept], channels=[dataset.channels[index] for index in kept])
