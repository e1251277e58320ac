"""Where a study runs."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import psutil

from rnbench.errors import InputError
from rnbench.execution.backend import Backend, InProcess
from rnbench.planning.jobs import Job, workers_that_fit


@dataclass(frozen=True)
class Resources:
    """Counts that are left out mean all that this machine has."""

    cpus: int | None = None
    gpus: int | None = None
    in_process: bool = False

    def gpu_count(self) -> int:
        if self.gpus == 0:
            return 0
        import torch

        found = torch.cuda.device_count()
        if self.gpus is not None and self.gpus > found:
            raise InputError(
                f"Asked for {self.gpus} GPUs, but PyTorch {torch.__version__} finds {found}. "
                "Ask for fewer, or leave out --gpus."
            )
        return found if self.gpus is None else self.gpus

    def worker_count(self, jobs: Sequence[Job]) -> int:
        import joblib

        wanted = 1 if self.in_process else self.cpus or joblib.cpu_count()
        return int(min(wanted, workers_that_fit(jobs, psutil.virtual_memory().available)))

    @contextmanager
    def start(self, jobs: Sequence[Job]) -> Iterator[Backend]:
        workers = self.worker_count(jobs)
        if self.in_process:
            yield InProcess()
            return
        from rnbench.execution.session import local_ray

        with local_ray(workers, self.gpu_count()):
            from rnbench.execution.tuning import Tuned

            yield Tuned()
