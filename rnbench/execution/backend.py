"""What a study asks of whatever runs its jobs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from rnbench.data.dataset import Dataset
from rnbench.planning.jobs import Job
from rnbench.results.records import Record


@dataclass(frozen=True, repr=False)  # Tune formats every result for its debug log, even when that is off
class Update:
    """News from a job: fits that have finished, and how many fits' worth of training is under way."""

    records: Sequence[Record]
    under_way: float = 0.0
    checkpoints: Mapping[str, bytes] = field(default_factory=dict)  # by the key of the stack's first fit


Listener = Callable[[Job, Update], None]


class Backend(Protocol):
    def run(self, jobs: Sequence[Job], datasets: Mapping[str, Dataset], listener: Listener) -> None:
        """The listener gets one record of every fit, whether it succeeded or not."""


class InProcess:
    """One job after another, without Ray: for debugging a plugin."""

    def run(self, jobs: Sequence[Job], datasets: Mapping[str, Dataset], listener: Listener) -> None:
        from rnbench.execution.worker import run_job

        for job in jobs:
            for update in run_job(job, datasets[job.fits[0].data]):
                listener(job, update)
