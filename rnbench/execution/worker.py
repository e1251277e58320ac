"""Trains and scores the fits of one job. Needs no Ray."""

import time
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from threadpoolctl import ThreadpoolController

from rnbench.data.dataset import Array, Dataset
from rnbench.errors import describe
from rnbench.execution import checkpoints, devices
from rnbench.execution.backend import Update
from rnbench.execution.devices import Device
from rnbench.planning.fits import Fit, Parts
from rnbench.planning.jobs import Job
from rnbench.results.records import Record, built_in_scores
from rnbench.training.estimators import fit_estimator, make_estimator, seed_globals
from rnbench.training.networks import ScaledNetwork, build
from rnbench.training.trainer import Trainer

PROGRESS_SECONDS, CHECKPOINT_SECONDS = 2.0, 45.0


@dataclass(frozen=True)
class Trained:
    model: Any  # has predict(X)
    seconds: float
    parameters: int = 0
    steps: int = 0
    curves: dict[str, Array] = field(default_factory=dict)


def run_job(job: Job, dataset: Dataset) -> Iterator[Update]:
    """Yields progress, checkpoints, and records as stacks finish. Errors become records too."""
    try:
        device = devices.choose(job.on_gpu)
    except RuntimeError as error:
        yield Update([Record(fit.key, describe(error)) for fit in job.fits])
        return
    place: dict[str, Any] = {"device": device.model, "card": device.serial, "node": devices.node()}
    finished: list[Record] = []
    reported = time.monotonic()
    with one_thread():
        for start in range(0, len(job.fits), job.width):
            for update in _run_stack(job.fits[start : start + job.width], dataset, device, job.checkpoints):
                finished += [replace(record, **place) for record in update.records]
                urgent = update.checkpoints or (finished and job.cost.seconds > 1)
                if urgent or time.monotonic() - reported > PROGRESS_SECONDS:
                    yield replace(update, records=finished)
                    finished, reported = [], time.monotonic()
    if finished:
        yield Update(finished)


@contextmanager
def one_thread() -> Iterator[None]:
    """Each worker has one core. Flushing denormals keeps dying units from slowing a fit tenfold."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    try:
        with ThreadpoolController().limit(limits=1):
            yield
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(threads)


def _run_stack(fits: Sequence[Fit], dataset: Dataset, device: Device, saved: Mapping[str, bytes]) -> Iterator[Update]:
    try:
        records = yield from _train_and_score(fits, dataset, device.kind, saved.get(fits[0].key))
    except (Exception, SystemExit) as error:
        records = [Record(fits[0].key, status=describe(error))] if len(fits) == 1 else []
    devices.release(device)
    if records:
        yield Update(records)
    else:
        # Halving finds the fit at fault, and a size that fits in memory.
        yield from _run_stack(fits[: len(fits) // 2], dataset, device, saved)
        yield from _run_stack(fits[len(fits) // 2 :], dataset, device, saved)


def _train_and_score(
    fits: Sequence[Fit], dataset: Dataset, device: str, checkpoint: bytes | None
) -> Generator[Update, None, list[Record]]:
    parts = [fit.parts(dataset) for fit in fits]
    seed_globals(fits[0].seed)
    if fits[0].recipe.model.network:
        trained = yield from train_networks(fits, parts, dataset, device, checkpoint)
    else:
        trained = [train_estimator(fit, own, dataset) for fit, own in zip(fits, parts, strict=True)]
    return [_record(*each, dataset) for each in zip(fits, parts, trained, strict=True)]


def make_trainer(
    fits: Sequence[Fit], parts: Sequence[Parts], dataset: Dataset, device: str
) -> tuple[Trainer, list[ScaledNetwork]]:
    networks, members = [], []
    for fit, own in zip(fits, parts, strict=True):
        recipe = fit.recipe
        module = build(recipe.model, recipe.options, len(dataset.channels), dataset.freq, fit.seed)
        networks.append(ScaledNetwork.around(module, own.scaled_on.X, own.scaled_on.y, recipe.settings))
        members.append(networks[-1].member(own.train.X, own.train.y, recipe.settings, fit.seed))
    return Trainer(members, fits[0].recipe.loss, device), networks


def train_networks(
    fits: Sequence[Fit], parts: Sequence[Parts], dataset: Dataset, device: str, checkpoint: bytes | None = None
) -> Generator[Update, None, list[Trained]]:
    trainer, networks = make_trainer(fits, parts, dataset, device)
    epochs, saved_at = trainer.settings.epochs, time.perf_counter()
    started = saved_at - (checkpoints.restore(trainer, fits, checkpoint) if checkpoint else 0)
    while trainer.epoch < epochs:
        trainer.train_epoch()
        saved, now = {}, time.perf_counter()
        if now - saved_at > CHECKPOINT_SECONDS and trainer.epoch < epochs:
            saved, saved_at = {fits[0].key: checkpoints.save(trainer, fits, now - started)}, now
        yield Update([], len(fits) * trainer.epoch / epochs, saved)
    curves = trainer.curves()
    seconds = (time.perf_counter() - started) / len(fits)
    trainer.network.unstack()
    return [
        Trained(
            network,
            seconds,
            parameters=sum(weight.numel() for weight in network.module.parameters()),
            steps=int(trainer.context.step),
            curves=curve | network.gate_values(own.rows["test"].X),
        )
        for network, own, curve in zip(networks, parts, curves, strict=True)
    ]


def train_estimator(fit: Fit, parts: Parts, dataset: Dataset) -> Trained:
    estimator = make_estimator(fit.recipe.model, fit.recipe.options, dataset.channels, dataset.freq, fit.seed)
    train, started = parts.train, time.perf_counter()
    # The papers treat every row as a measurement of its own.
    groups = np.arange(len(train)) if fit.split.protocol == "paper" else dataset.group[train.parents[:, 0]]
    return Trained(fit_estimator(estimator, train.X, train.y, groups), time.perf_counter() - started)


def _record(fit: Fit, parts: Parts, trained: Trained, dataset: Dataset) -> Record:
    with np.errstate(all="ignore"):
        predictions = {
            part: np.asarray(trained.model.predict(rows.X), dtype=float) for part, rows in parts.rows.items()
        }
    test = parts.rows["test"]
    if predictions["test"].shape != test.y.shape:
        raise ValueError(f"predict returned shape {predictions['test'].shape}, not {test.y.shape}")
    about: dict[str, Any] = {
        "parameters": trained.parameters,
        "train_rows": len(parts.train),
        "train_builds": len(np.unique(dataset.group[parts.train.parents])),
        "test_builds": len(np.unique(dataset.group[test.parents])),
        "steps": trained.steps,
        "train_seconds": trained.seconds,
    }
    if not all(np.isfinite(values).all() for values in (*predictions.values(), *trained.curves.values())):
        return Record(fit.key, "diverged: the loss or the predictions are not finite", **about)
    mean = parts.unaugmented.y.mean(axis=0)
    scores = {part: built_in_scores(rows.y, predictions[part], mean, dataset) for part, rows in parts.rows.items()}
    if fit.split.inner or fit.split.builds:
        return Record(fit.key, scores=scores, **about)
    return Record(
        fit.key,
        scores=scores,
        sample=test.named(dataset.sample),
        group=test.named(dataset.group),
        y_true=test.y.ravel(),
        y_pred=predictions["test"].ravel(),
        curves=trained.curves,
        **about,
    )
