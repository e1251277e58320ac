"""Decides which job becomes the next Tune trial, and hears what becomes of it. Needs no Ray."""

import pickle
from collections.abc import Sequence
from typing import Any

import cloudpickle

from rnbench.benchmark.execution.job_queue import JobQueue
from rnbench.benchmark.execution.waiting import Wait
from rnbench.benchmark.execution.worker import Listener
from rnbench.fits.jobs import Job
from rnbench.runtime import interrupts


class Dispatcher:
    """Jobs and updates pass as bytes, so that Tune's process never loads users' code.

    It uses at most `cpus` and `gpus` workers, and waits `patience` seconds while nothing trains.
    """

    def __init__(self, jobs: Sequence[Job], listener: Listener, cpus: int | None, gpus: int, patience: float) -> None:
        self.queue = JobQueue(jobs, listener)
        self.cpus, self.gpus, self.wait = cpus, gpus, Wait(patience)

    def finished(self) -> bool:
        return self.queue.finished

    def take(self, trial: str, cpus: int, gpus: int) -> tuple[dict[str, Any], bytes] | None:
        """A trial's config and its packed job, if Ray has room. More trials would hold jobs that others could take."""
        interrupts.check()
        cpus, gpus = min(cpus, self.cpus or cpus), min(gpus, self.gpus)
        if self.queue.finished or any(attempt.started for attempt in self.queue.running.values()):
            self.wait.restart()
        self.wait.go_on(
            f"a free worker (CPUs: {cpus}, GPUs: {gpus})",
            "Check the nodes with `ray status`, and run again: what had finished is kept.",
        )
        if (job := self.queue.take(trial, gpus, cpus)) is None:
            return None
        return _config(job), pickle.dumps(([fit.key for fit in job.fits], job.codes, cloudpickle.dumps(job)))

    def report(self, trial: str, update: bytes) -> None:
        self.wait.restart()
        self.queue.report(trial, pickle.loads(update))

    def end(self, trial: str, cause: str) -> None:
        self.queue.end(trial, cause)


def _config(job: Job) -> dict[str, Any]:
    """Describes a job by what all of its fits have in common."""
    first, *others = (fit.recipe.resolved for fit in job.fits)
    return {
        "model": job.fits[0].recipe.name,
        "settings": {name: value for name, value in first.items() if all(each.get(name) == value for each in others)},
        "protocols": sorted({fit.split.protocol for fit in job.fits}),
        "fits": len(job.fits),
        "on_gpu": job.on_gpu,
    }
