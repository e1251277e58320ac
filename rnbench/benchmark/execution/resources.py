"""Where a study runs."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path

from rnbench.benchmark.execution import devices, hidden_gpus
from rnbench.benchmark.execution.dispatch import Dispatcher
from rnbench.benchmark.execution.worker import Listener, Runner, run_in_process
from rnbench.data import Dataset
from rnbench.fits.jobs import Job, workers_that_fit
from rnbench.runtime.machine import usable_cpus
from rnbench.runtime.session import Session, joined_ray, local_session, start_local
from rnbench.utils.errors import InputError

log = logging.getLogger(__name__)

WAIT_SECONDS = 900.0


@dataclass(frozen=True)
class Resources:
    """Counts that are left out mean all that there are: on this machine, at `address`, or in the `cluster` file.

    On a cluster, a run first waits up to `wait` seconds for its CPUs, GPUs and `nodes`.
    """

    cpus: int | None = None
    gpus: int | None = None
    in_process: bool = False
    address: str | None = None
    cluster: str | Path | None = None
    nodes: int | None = None
    wait: float | None = None

    def __post_init__(self) -> None:
        if [self.in_process, self.address is not None, self.cluster is not None].count(True) > 1:
            raise InputError("--in-process, --address and --cluster exclude each other. Give one of them.")
        if self.nodes is not None and self.is_local:
            raise InputError("--nodes counts a cluster's machines. Give --address or --cluster too.")
        for name, least in (("cpus", 1), ("gpus", 0), ("nodes", 1), ("wait", 1)):
            if (value := getattr(self, name)) is not None and not value >= least:
                raise InputError(f"{name} is {value}. It must be at least {least}.")

    @property
    def is_local(self) -> bool:
        return self.address is None and self.cluster is None

    @property
    def patience(self) -> float:
        return self.wait or WAIT_SECONDS

    def local_cards(self) -> list[int]:
        """The memory of each of this machine's GPUs to use. Any job may land on any, so each counts as the smallest."""
        if self.gpus == 0:
            return []
        found = [gpu.memory for gpu in devices.gpus()]
        if not found and (cause := hidden_gpus.cause()):
            if self.gpus:
                raise InputError(f"Asked for {self.gpus} GPUs, but none can be used. {cause}")
            log.warning("%s\nTraining on the CPUs meanwhile. With --gpus 0, this is not said.", cause)
        if self.gpus is not None and self.gpus > len(found):
            import torch

            raise InputError(
                f"Asked for {self.gpus} GPUs, but PyTorch {torch.__version__} finds {len(found)}. "
                "Ask for fewer, or leave out --gpus."
            )
        if self.in_process and (self.gpus or 0) > 1:
            raise InputError(f"--in-process trains on one GPU. Leave it out to use {self.gpus}.")
        used = found[: 1 if self.in_process else self.gpus]
        return [min(used) for _ in used]

    def worker_count(self, jobs: Sequence[Job], gpus: int) -> int:
        """CPU workers on this machine, beside one for each GPU."""
        wanted = 1 if self.in_process else self.cpus or max(1, usable_cpus() - gpus)
        return int(min(wanted, workers_that_fit(jobs, gpus, in_process=self.in_process)))

    @contextmanager
    def cards(self) -> Iterator[tuple[list[int], Session | None]]:
        """Gives `local_cards` or those of the cluster at `address`, and the session for `start`."""
        if self.address is None:
            with nullcontext() if self.in_process else local_session() as session:
                yield self.local_cards(), session
            return
        with joined_ray(self.address) as joined:
            request = self.cpus, self.gpus, self.nodes, self.patience, self.wait is not None
            yield joined.hold("rnbench.benchmark.execution.capacity:gathered", *request), joined

    def start(self, session: Session | None, cpus: int | None, gpus: int, callbacks: Sequence[object]) -> Runner:
        """Start the workers, on the cluster that `cards` has joined or else on a private Ray."""
        if session is None:
            return run_in_process
        if self.is_local:
            start_local(session, cpus or 1, gpus)

        def run(jobs: Sequence[Job], datasets: Mapping[str, Dataset], listener: Listener) -> None:
            dispatcher = Dispatcher(jobs, listener, cpus, gpus, self.patience)
            session.call("rnbench.benchmark.execution.tuning:run", session.folder, datasets, callbacks, here=dispatcher)

        return run
