"""What a study asks of whatever runs its jobs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from rnbench.data.dataset import Dataset
from rnbench.planning.jobs import Job
from rnbench.results.records import Record


@dataclass(frozen=True)
class Update:
    """News from a job: fits that have finished, and how many fits' worth of training is under way."""

    records: Sequence[Record]
    under_way: float = 0.0


Listener = Callable[[Job, Update], None]


class Backend(Protocol):
    def run(self, jobs: Sequence[Job], datasets: Mapping[str, Dataset], listener: Listener) -> None:
        """Run each job once. A job whose worker died simply leaves its fits unreported."""


class InProcess:
    """One job after another, without Ray: for debugging a plugin."""

    def run(self, jobs: Sequence[Job], datasets: Mapping[str, Dataset], listener: Listener) -> None:
        from rnbench.execution.worker import run_job

        for job in jobs:
            for update in run_job(job, datasets[job.fits[0].data], "cuda" if job.on_gpu else "cpu"):
                listener(job, update)
