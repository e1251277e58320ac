"""Trains the fits of one job, and reports progress, checkpoints and results. This module needs no Ray.

A fit is one model with fixed settings, trained on one train/test split. A job is a group of fits for one worker. It is
divided into fit batches, whose fits are trained at the same time (batched training). Each finished fit, successful or
not, gives one record, which `scoring` makes. A fit's key is the hash that identifies it. Its recipe is the model with
all its settings, and the recipe's learner is the object that trains it. A dataset's fingerprint is a hash of its
content.
"""

import time
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from threadpoolctl import threadpool_limits

from rnbench.benchmark.execution import devices
from rnbench.benchmark.execution.devices import Device
from rnbench.benchmark.execution.scoring import score_fit
from rnbench.benchmark.results.records import Record, library_versions
from rnbench.data import Dataset
from rnbench.fits.fit import Fit
from rnbench.fits.jobs import Job
from rnbench.models.contract import Placement
from rnbench.registry.plugins import using_recorded_code
from rnbench.utils.errors import describe_error

# The shortest interval between ordinary updates. Shorter moves the progress bar more often, and sends more messages.
PROGRESS_SECONDS = 2.0
# The interval between checkpoints. Shorter loses less training when a worker dies, and costs more time to save.
CHECKPOINT_SECONDS = 45.0
# The record of a fit that is expected to take longer is sent at once, so that a crash cannot lose it.
SLOW_FIT_SECONDS = 1.0


@dataclass(frozen=True)
class Update:
    """A message from a running job.

    Attributes:
        records: The results of the fits that have finished since the last update.
        under_way: The progress of the unfinished fits, counted in fits. Four that are half trained count as 2.
        checkpoints: The training state of an unfinished fit batch, by the key of its first fit.
    """

    records: Sequence[Record]
    under_way: float = 0.0
    checkpoints: Mapping[str, bytes] = field(default_factory=dict)


# Receives the updates of the running jobs.
Listener = Callable[[Job, Update], None]
# Runs jobs on datasets, given by fingerprint. The listener gets one record of every fit, whether it succeeded or not.
Runner = Callable[[Sequence[Job], Mapping[str, Dataset], Listener], None]


def run_in_process(jobs: Sequence[Job], datasets: Mapping[str, Dataset], listener: Listener) -> None:
    """Run jobs one after another in this process, without Ray. This `Runner` is useful for debugging a plugin."""
    for job in jobs:
        for update in run_job(job, datasets[job.fits[0].dataset_fingerprint]):
            listener(job, update)


def run_job(job: Job, dataset: Dataset) -> Iterator[Update]:
    """Train a job's fits, and yield updates. An error in a fit is not raised, but becomes the status of its record."""
    try:
        device = devices.choose(job.on_gpu)
    except RuntimeError as error:
        yield Update([Record(fit.key, describe_error(error)) for fit in job.fits])
        return
    node = devices.node_id()
    libraries = library_versions(job.plugin_code)
    # The cost is the estimate for one fit.
    fits_are_slow = job.cost.seconds > SLOW_FIT_SECONDS
    unsent: list[Record] = []
    sent_at = time.monotonic()
    # Users' code is imported from the copy in the job, so editing a file during a run changes nothing.
    with using_recorded_code(job.plugin_code):
        for fit_batch in job.fit_batches:
            for update in _run_fit_batch(fit_batch, dataset, device, job.checkpoints):
                for record in update.records:
                    unsent.append(
                        replace(record, device=device.model, card=device.serial, node=node, libraries=libraries)
                    )
                is_urgent = update.checkpoints or (unsent and fits_are_slow)
                if is_urgent or time.monotonic() - sent_at > PROGRESS_SECONDS:
                    yield replace(update, records=unsent)
                    unsent = []
                    sent_at = time.monotonic()
    if unsent:
        yield Update(unsent)


def _run_fit_batch(
    fits: Sequence[Fit], dataset: Dataset, device: Device, checkpoints: Mapping[str, bytes]
) -> Iterator[Update]:
    """Train fits together. If that fails, try each half, which finds the fit at fault or a size that fits in memory."""
    try:
        records = yield from _train_and_score(fits, dataset, device.kind, checkpoints.get(fits[0].key))
    # `SystemExit` is caught too, so that a call of `sys.exit` in a user's model fails only its fit.
    except (Exception, SystemExit) as error:
        records = [Record(fits[0].key, status=describe_error(error))] if len(fits) == 1 else []
    # The retry is outside the `except` block, where the traceback would keep the failed attempt's memory in use.
    devices.release(device)
    if records:
        yield Update(records)
        return
    middle = len(fits) // 2
    yield from _run_fit_batch(fits[:middle], dataset, device, checkpoints)
    yield from _run_fit_batch(fits[middle:], dataset, device, checkpoints)


def _train_and_score(
    fits: Sequence[Fit], dataset: Dataset, device: str, checkpoint: bytes | None
) -> Generator[Update, None, list[Record]]:
    """Train a fit batch, resuming from its checkpoint if it has one. Yield progress, and return the records.

    `device` is "cpu" or "cuda".
    """
    # A division holds a fit's training and test rows. A task holds only what training may see.
    divisions = [fit.divide(dataset) for fit in fits]
    tasks = [fit.task_from(division) for fit, division in zip(fits, divisions, strict=True)]
    # This generator yields its progress, and returns the trained models.
    training = fits[0].recipe.learner.fit(tasks, Placement(device), checkpoint)
    saved_at = time.monotonic()
    while True:
        try:
            progress = next(training)
        except StopIteration as end:
            trained_models = end.value
            break
        checkpoints = {}
        # `progress.share` is the fraction of the training that is done. Finished training needs no checkpoint.
        if time.monotonic() - saved_at > CHECKPOINT_SECONDS and progress.share < 1:
            checkpoints = {fits[0].key: progress.checkpoint()}
            saved_at = time.monotonic()
        yield Update([], len(fits) * progress.share, checkpoints)
    # Each worker has one CPU, so numerical libraries are kept to one thread.
    with threadpool_limits(1):
        return [
            score_fit(fit, division, trained, dataset)
            for fit, division, trained in zip(fits, divisions, trained_models, strict=True)
        ]
