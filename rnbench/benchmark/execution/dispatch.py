"""Decides which job becomes the next Ray Tune trial, and receives the trial's results. This module needs no Ray.

A job is a group of fits (single trainings) for one worker, and each Tune trial runs one job. The dispatcher lives in
the user's process, and `tuning` calls its methods from Ray's driver. That is the process in which Tune runs, normally a
child of the user's. An update is a message from a running job, with its progress and the results of the fits that have
finished.

A worker is a process that reserves either one CPU or one GPU. A fit's `key` is the hash that identifies it, its
`recipe` is the model with all its settings, and its `split.protocol` names the rule that splits the data.
"""

import pickle
from collections.abc import Sequence
from typing import Any

import cloudpickle

from rnbench.benchmark.execution.job_queue import JobQueue
from rnbench.benchmark.execution.waiting import Deadline
from rnbench.benchmark.execution.worker import Listener
from rnbench.fits.jobs import Job
from rnbench.runtime import interrupts


class Dispatcher:
    """Hands out jobs as workers become free.

    Jobs and updates are passed as pickled bytes, so that Tune's process never loads users' code.

    Args:
        jobs: The jobs to run.
        listener: Receives every update from the jobs.
        cpus: The most CPU workers to use, or None for all.
        gpus: The most GPU workers to use.
        timeout: The seconds to wait for a worker while nothing trains.
    """

    def __init__(self, jobs: Sequence[Job], listener: Listener, cpus: int | None, gpus: int, timeout: float) -> None:
        self.queue = JobQueue(jobs, listener)
        self.max_cpus = cpus
        self.max_gpus = gpus
        self.deadline = Deadline(timeout)

    def finished(self) -> bool:
        return self.queue.finished

    def take(self, trial_id: str, cpus: int, gpus: int) -> tuple[dict[str, Any], bytes] | None:
        """Assign the next job to a trial, if a worker is free.

        No job is assigned in advance, because a trial that waits for a worker would keep its job from other workers.

        Args:
            trial_id: Tune's name for the new trial.
            cpus: The number of CPUs that Ray has now.
            gpus: The number of GPUs that Ray has now.

        Returns:
            The trial's config and the pickled job, or None if no job can start now.
        """
        interrupts.raise_if_interrupted()
        cpus = min(cpus, self.max_cpus or cpus)
        gpus = min(gpus, self.max_gpus)
        # The time limit runs only while there is work left and no worker is training. An attempt is one try at a
        # job, and has `started` once its worker has sent an update.
        if self.queue.finished or any(attempt.started for attempt in self.queue.running.values()):
            self.deadline.restart()
        self.deadline.check(
            f"a free worker (CPUs: {cpus}, GPUs: {gpus})",
            "Check the nodes with `ray status`, and run again: what had finished is kept.",
        )
        job = self.queue.take(trial_id, gpus, cpus)
        if job is None:
            return None
        # The keys and the users' source code are packed outside the job, since a worker needs them to unpickle it,
        # or to report that it cannot.
        fit_keys = [fit.key for fit in job.fits]
        return _trial_config(job), pickle.dumps((fit_keys, job.plugin_code, cloudpickle.dumps(job)))

    def report(self, trial_id: str, update: bytes) -> None:
        """Receive a pickled `Update` from a trial."""
        self.deadline.restart()
        self.queue.report(trial_id, pickle.loads(update))

    def end(self, trial_id: str, cause: str) -> None:
        """Note that a trial has ended. `cause` says why, in case its job is unfinished."""
        self.queue.end(trial_id, cause)


def _trial_config(job: Job) -> dict[str, Any]:
    """Describe a job to Tune's callbacks by what all of its fits have in common."""
    # Each item holds all settings of one fit's model, by name.
    first, *others = [fit.recipe.resolved for fit in job.fits]
    shared_settings = {
        name: value for name, value in first.items() if all(other.get(name) == value for other in others)
    }
    return {
        "model": job.fits[0].recipe.name,
        "settings": shared_settings,
        "protocols": sorted({fit.split.protocol for fit in job.fits}),
        "fits": len(job.fits),
        "on_gpu": job.on_gpu,
    }
