"""Trains and scores the fits of one job. Needs no Ray."""

import time
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from rnbench import registry
from rnbench.benchmark.execution import devices
from rnbench.benchmark.execution.design_only import undriven
from rnbench.benchmark.execution.devices import Device
from rnbench.benchmark.metrics import DESIGN_RMSE, metrics_for, rmse, rmse_by_build, score, score_by_build
from rnbench.benchmark.results.records import Record, library_versions
from rnbench.data import Dataset
from rnbench.fits.fit import Fit
from rnbench.fits.jobs import Job
from rnbench.fits.protocols import Division
from rnbench.models.contract import Place, Trained
from rnbench.models.predictors import predictions
from rnbench.preprocessing.condition_effects import expected_targets
from rnbench.registry.plugins import running
from rnbench.utils.errors import describe

PROGRESS_SECONDS, CHECKPOINT_SECONDS = 2.0, 45.0


@dataclass(frozen=True)
class Update:
    """News from a job: fits that have finished, and how many fits' worth of training is under way."""

    records: Sequence[Record]
    under_way: float = 0.0
    checkpoints: Mapping[str, bytes] = field(default_factory=dict)  # by the key of the stack's first fit


Listener = Callable[[Job, Update], None]
# Runs jobs on datasets, given by fingerprint. The listener gets one record of every fit, whether it succeeded or not.
Runner = Callable[[Sequence[Job], Mapping[str, Dataset], Listener], None]


def run_in_process(jobs: Sequence[Job], datasets: Mapping[str, Dataset], listener: Listener) -> None:
    """One job after another, without Ray: for debugging a plugin."""
    for job in jobs:
        for update in run_job(job, datasets[job.fits[0].data]):
            listener(job, update)


def run_job(job: Job, samples: Dataset) -> Iterator[Update]:
    """Yield progress, checkpoints, and records as stacks finish. Errors become records too."""
    try:
        device = devices.choose(job.on_gpu)
    except RuntimeError as error:
        yield Update([Record(fit.key, describe(error)) for fit in job.fits])
        return
    place: dict[str, Any] = {"device": device.model, "card": device.serial, "node": devices.node()}
    place["libraries"] = library_versions(job.codes)
    finished: list[Record] = []
    reported = time.monotonic()
    with running(job.codes):
        for update in (each for stack in job.stacks for each in _run_stack(stack, samples, device, job.checkpoints)):
            finished += [replace(record, **place) for record in update.records]
            urgent = update.checkpoints or (finished and job.cost.seconds > 1)
            if urgent or time.monotonic() - reported > PROGRESS_SECONDS:
                yield replace(update, records=finished)
                finished, reported = [], time.monotonic()
    if finished:
        yield Update(finished)


def _run_stack(fits: Sequence[Fit], samples: Dataset, device: Device, saved: Mapping[str, bytes]) -> Iterator[Update]:
    try:
        records = yield from _train_and_score(fits, samples, device.kind, saved.get(fits[0].key))
    except (Exception, SystemExit) as error:
        records = [Record(fits[0].key, status=describe(error))] if len(fits) == 1 else []
    devices.release(device)
    if records:
        yield Update(records)
    else:
        # Halving finds the fit at fault, and a size that fits in memory.
        yield from _run_stack(fits[: len(fits) // 2], samples, device, saved)
        yield from _run_stack(fits[len(fits) // 2 :], samples, device, saved)


def _train_and_score(
    fits: Sequence[Fit], samples: Dataset, device: str, checkpoint: bytes | None
) -> Generator[Update, None, list[Record]]:
    divisions = [fit.divide(samples) for fit in fits]
    tasks = list(map(Fit.task_from, fits, divisions))
    training, saved_at = fits[0].recipe.learner.fit(tasks, Place(device), checkpoint), time.monotonic()
    while True:
        try:
            progress = next(training)
        except StopIteration as end:
            with threadpool_limits(1):
                return [_record(*each, samples) for each in zip(fits, divisions, end.value, strict=True)]
        saved = {}
        if time.monotonic() - saved_at > CHECKPOINT_SECONDS and progress.share < 1:
            saved, saved_at = {fits[0].key: progress.checkpoint()}, time.monotonic()
        yield Update([], len(fits) * progress.share, saved)


def _record(fit: Fit, division: Division, trained: Trained, samples: Dataset) -> Record:
    parts = division.parts
    train, test = parts["train"], parts["test"]
    if not len(test):
        return Record(fit.key, status="none of this split's test builds has a measured target")
    shown = {**parts, "test": undriven(division, samples)} if fit.split.inputs == "design" else parts
    predicted = {part: predictions(trained.predictor, rows) for part, rows in shown.items()}
    curves = {**trained.curves, **trained.by_channel(shown["test"])}
    record = Record(
        fit.key,
        parameters=trained.parameters,
        train_rows=len(train),
        train_builds=len(np.unique(samples.block[train.parents])),
        test_builds=len(np.unique(samples.block[test.parents])),
        steps=trained.steps,
        train_seconds=trained.seconds,
        path=trained.path,
        fallback=trained.fallback,
    )
    if not all(np.isfinite(values).all() for values in (*predicted.values(), *curves.values())):
        return replace(record, status="diverged: the loss or the predictions are not finite")
    # Users' metrics come later, from the stored predictions, so that adding one trains nothing.
    metrics = [metric for metric in metrics_for([samples.schema]) if metric.built_in]
    expected, scores = dict(zip(parts, expected_targets(division.averaged, *parts.values()), strict=True)), {}
    for part, rows in parts.items():
        own = rows.measured_targets
        y_true, mean = rows.Y[own], expected[part][own]
        scores[part] = score(metrics, y_true, predicted[part][own], samples.schema, training_mean=mean, target=own[1])
        scores[part]["mean_rmse"] = rmse(y_true, mean)
    if fit.split.inner:
        return replace(record, scores=scores)
    row, target = own = test.measured_targets
    tested, y_true, y_pred, mean = test.take(row), test.Y[own], predicted["test"][own], expected["test"][own]
    # Builds are numbered, since scores may be published and names may not. A blend of two has no build.
    build = np.unique(fit.protocol.units(samples), return_inverse=True)[1][tested.parents[:, 0]]
    if fit.split.builds:  # A learning curve needs each build's error, but no spectra.
        errors = {"build": np.unique(build).tolist(), "rmse": rmse_by_build(y_true, y_pred, build).tolist()}
        return replace(record, scores=scores, by_build=errors)
    by_build = score_by_build(metrics, y_true, y_pred, build, samples.schema, training_mean=mean, target=target)
    if registry.get(registry.Protocol, fit.split.protocol).leaks:
        by_build = {}
    elif fit.split.inputs == "measured" and len({channel.is_design for channel in samples.channels}) > 1:
        unbuilt = predictions(trained.predictor, undriven(division, samples))[own]
        scores["test"][DESIGN_RMSE] = rmse(y_true, unbuilt)
        by_build[DESIGN_RMSE] = rmse_by_build(y_true, unbuilt, build).tolist()
    return replace(
        record,
        scores=scores,
        by_build=by_build,
        sample=tested.named_by_parents(samples.sample),
        group=tested.named_by_parents(samples.group),
        target=target,
        covariates=tested.covariates.ravel(),
        y_true=y_true.ravel(),
        y_pred=y_pred.ravel(),
        mean_mse=np.mean((mean - y_true) ** 2, axis=1),
        curves=curves,
    )
