"""Queues the jobs that are still to run, and retries a job whose worker dies. This module needs no Ray.

A job is a group of fits (single trainings) for one worker. A recipe is a model with its settings, which many fits
share. A job whose worker keeps dying is halved again and again, until the fit at fault is alone. Only that fit fails.

A running job sends updates. They hold a record (the result) of each fit that has finished, and checkpoints from which
unfinished fits can resume. Fits and recipes are identified by their keys, which are hashes. A run here is one execution
of a benchmark, not a measurement.
"""

import logging
from collections import Counter, deque
from collections.abc import Sequence
from dataclasses import dataclass

from rnbench.benchmark.execution.worker import Listener, Update
from rnbench.benchmark.results.records import Record
from rnbench.fits.jobs import Job
from rnbench.utils.errors import InputError

log = logging.getLogger(__name__)

# A job is halved when its worker has died this often without progress. A single death may be the node's fault.
DEATHS_TO_HALVE = 2
# A single fit fails when its worker has died this often, including the deaths before the job was halved.
DEATHS_TO_FAIL = 3
# A recipe is abandoned when this many of its fits have killed workers and none has finished. Each death costs the
# start of a new worker.
FATAL_FITS_TO_ABANDON = 4
# The run ends when this many workers in a row, plus one for each running job, have died before they began a job.
# A higher limit tolerates more passing faults, but takes longer to report a cluster that cannot start workers.
MAX_FAILED_STARTS = 10


@dataclass
class Attempt:
    """One attempt to run a job.

    Attributes:
        job: The fits that have not finished yet, with their latest checkpoints.
        deaths: How many workers have died on this job since it last made progress.
        started: Whether the worker has begun the job. A death before that is not the job's fault.
    """

    job: Job
    deaths: int = 0
    started: bool = False


class JobQueue:
    """The waiting and the running jobs. CPU and GPU jobs wait separately, so that neither holds up the other.

    Args:
        jobs: The jobs, in the order in which they should start.
        listener: Receives every update, including a record of failure for each fit that is given up.
    """

    def __init__(self, jobs: Sequence[Job], listener: Listener) -> None:
        self.listener = listener
        self.waiting: dict[bool, deque[Attempt]] = {True: deque(), False: deque()}  # By `Job.on_gpu`.
        for job in jobs:
            self.waiting[job.on_gpu].append(Attempt(job))
        self.running: dict[str, Attempt] = {}  # By the id of the Tune trial.
        self.fatal_fits: Counter[str] = Counter()  # The number of fits that killed their workers, by recipe key.
        self.working_recipes: set[str] = set()  # The keys of recipes for which a worker has returned a record.
        self.failed_starts = 0  # The workers that have died before they began a job, since the last update from any.

    @property
    def finished(self) -> bool:
        return not self.running and not any(self.waiting.values())

    def take(self, trial_id: str, gpus: int, cpus: int) -> Job | None:
        """Assign the next job to a Ray Tune trial, or return None if no waiting job has a free worker.

        `gpus` and `cpus` are the total numbers of GPU and CPU workers, including the busy ones.
        """
        for on_gpu, workers in ((True, gpus), (False, cpus)):
            busy = sum(attempt.job.on_gpu == on_gpu for attempt in self.running.values())
            while self.waiting[on_gpu] and busy < workers:
                attempt = self.waiting[on_gpu].popleft()
                if not self._is_abandoned(attempt.job):
                    self.running[trial_id] = attempt
                    return attempt.job
                self._fail(attempt.job, f"not trained, as {FATAL_FITS_TO_ABANDON} fits like it killed their workers")
        return None

    def report(self, trial_id: str, update: Update) -> None:
        """Pass a trial's update to the listener, and note what is left of its job."""
        attempt = self.running[trial_id]
        attempt.started = True
        self.failed_starts = 0
        job = attempt.job
        self.listener(job, update)
        if update.records or update.checkpoints:
            finished_keys = {record.fit_id for record in update.records}
            self.working_recipes |= {fit.recipe.key for fit in job.fits if fit.key in finished_keys}
            remaining = [fit for fit in job.fits if fit.key not in finished_keys]
            attempt.job = job.subset(remaining, {**job.checkpoints, **update.checkpoints})
            attempt.deaths = 0

    def end(self, trial_id: str, cause: str) -> None:
        """Note that a trial has ended. If fits remain, its worker died of `cause`, and they are retried or fail."""
        attempt = self.running.pop(trial_id)
        job = attempt.job
        if not job.fits:
            return
        deaths = attempt.deaths
        if attempt.started:
            deaths += 1
        else:
            self.failed_starts += 1
        if self.failed_starts > MAX_FAILED_STARTS + len(self.running):
            raise InputError(
                f"Ray cannot start a worker: {cause}. Check that every node has the same Python and packages, "
                "and free memory. What had finished is kept."
            )
        if len(job.fits) == 1 and deaths >= DEATHS_TO_FAIL:
            self.fatal_fits[job.fits[0].recipe.key] += 1
            self._fail(job, f"its worker died {DEATHS_TO_FAIL} times, from a crash or for lack of memory: {cause}")
            return
        if attempt.started and deaths == 1:
            log.warning("A worker died while training %s (%s). Trying again.", job.fits[0].recipe.name, cause)
        should_halve = attempt.started and deaths >= DEATHS_TO_HALVE and len(job.fits) > 1
        retries = _halve(job) if should_halve else [job]
        # Retries go to the front of the queue. A half keeps the count of deaths, so one more death halves it again.
        for retry in reversed(retries):
            self.waiting[job.on_gpu].appendleft(Attempt(retry, deaths))

    def _is_abandoned(self, job: Job) -> bool:
        recipes = {fit.recipe.key for fit in job.fits}
        return all(self.fatal_fits[key] >= FATAL_FITS_TO_ABANDON and key not in self.working_recipes for key in recipes)

    def _fail(self, job: Job, status: str) -> None:
        self.listener(job, Update([Record(fit.key, status) for fit in job.fits]))


def _halve(job: Job) -> list[Job]:
    """Split a job in two. If it has several fit batches (fits that train at once), these are kept whole."""
    batch_count = len(job.fit_batches)
    middle = batch_count // 2 * job.fit_batch_size if batch_count > 1 else len(job.fits) // 2
    return [job.subset(job.fits[:middle], job.checkpoints), job.subset(job.fits[middle:], job.checkpoints)]
