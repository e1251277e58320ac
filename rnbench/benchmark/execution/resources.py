"""Describes where a study trains, and starts the workers there.

A worker is a process that runs one job at a time, on one CPU or one GPU. A job is a group of fits (single trainings).
A study is one run of a benchmark. A session is the connection to Ray's driver, the process that submits work to Ray.
"""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from rnbench.benchmark.execution import devices, hidden_gpus
from rnbench.benchmark.execution.dispatch import Dispatcher
from rnbench.benchmark.execution.worker import Listener, Runner, run_in_process
from rnbench.data import Dataset
from rnbench.fits.jobs import Job, max_workers_for_memory
from rnbench.runtime.machine import usable_cpus
from rnbench.runtime.session import Session, cluster_session, local_session, start_local
from rnbench.utils.errors import InputError

log = logging.getLogger(__name__)

# The default for `wait`. It must let a cloud start and set up machines, and still end a run that can never start.
DEFAULT_WAIT_SECONDS = 900.0


@dataclass(frozen=True)
class Resources:
    """Where a benchmark trains. By default, it uses all CPUs and GPUs of this machine through a private Ray instance.

    Give at most one of `in_process`, `address` and `cluster`.

    Attributes:
        cpus: The number of CPU workers. By default, as many as the machine or the cluster has CPUs for.
        gpus: The number of GPUs. By default, all of them. With 0, networks train on CPUs.
        in_process: Whether to train in the calling process, without Ray, for example to debug a plugin.
        address: The address of a running Ray cluster to train on.
        cluster: A file for Ray's cluster launcher. That cluster is started, and the study runs on its head node.
        nodes: The number of a cluster's machines to wait for before training starts.
        wait: The longest time in seconds to wait for a cluster's CPUs, GPUs and nodes. By default, 900.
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
        for name, minimum in {"cpus": 1, "gpus": 0, "nodes": 1, "wait": 1}.items():
            value = getattr(self, name)
            if value is not None and not value >= minimum:  # Written so that NaN is refused too.
                raise InputError(f"{name} is {value}. It must be at least {minimum}.")

    @property
    def is_local(self) -> bool:
        """Whether training runs on this machine."""
        return self.address is None and self.cluster is None

    @property
    def timeout(self) -> float:
        """The longest time in seconds to wait for workers."""
        return self.wait or DEFAULT_WAIT_SECONDS

    def local_gpu_memory(self) -> list[int]:
        """Return the memory in bytes of each GPU to use on this machine.

        Any job may get any GPU, so each is reported with the memory of the smallest.

        Raises:
            InputError: More GPUs were asked for than can be used.
        """
        if self.gpus == 0:
            return []
        memory = [gpu.memory for gpu in devices.gpus()]
        if not memory:
            self._report_unusable_gpus()
        if self.gpus is not None and self.gpus > len(memory):
            import torch

            raise InputError(
                f"Asked for {self.gpus} GPUs, but PyTorch {torch.__version__} finds {len(memory)}. "
                "Ask for fewer, or leave out --gpus."
            )
        if self.in_process and (self.gpus or 0) > 1:
            raise InputError(f"--in-process trains on one GPU. Leave it out to use {self.gpus}.")
        used = memory[:1] if self.in_process else memory[: self.gpus]
        return [min(used) for _ in used]

    def worker_count(self, jobs: Sequence[Job], gpus: int) -> int:
        """Return how many CPU workers to start on this machine, besides one worker for each of so many `gpus`.

        The number is reduced if the memory does not allow every worker to run the largest of the `jobs`.
        """
        wanted = self.cpus or max(1, usable_cpus() - gpus)  # One CPU is left for each GPU worker.
        if self.in_process:
            wanted = 1
        return int(min(wanted, max_workers_for_memory(jobs, gpus, in_process=self.in_process)))

    @contextmanager
    def connect(self) -> Iterator[tuple[list[int], Session | None]]:
        """Open a session with Ray. For a cluster at `address`, also wait until it has the requested resources.

        Yields:
            The memory in bytes of each GPU to use, and the session for `start`, which is None with `in_process`.
        """
        if self.in_process:
            yield self.local_gpu_memory(), None
        elif self.address is None:
            with local_session() as session:
                yield self.local_gpu_memory(), session
        else:
            with cluster_session(self.address) as session:
                # A user who gives `wait` may expect nodes to join, even if the cluster cannot start them itself.
                always_wait = self.wait is not None
                arguments = (self.cpus, self.gpus, self.nodes, self.timeout, always_wait)
                # The driver enters the context manager `reserve`, and stays in it until the session ends.
                gpu_memory = session.call_and_enter("rnbench.benchmark.execution.capacity:reserve", *arguments)
                yield gpu_memory, session

    def start(self, session: Session | None, cpus: int | None, gpus: int, callbacks: Sequence[object]) -> Runner:
        """Start a private Ray instance if one is needed, and return a function that runs jobs.

        Args:
            session: The session from `connect`.
            cpus: The most CPU workers to use, or None for all that a cluster has.
            gpus: The number of GPU workers.
            callbacks: Ray Tune callbacks.
        """
        if session is None:
            return run_in_process
        if self.is_local:
            start_local(session, cpus or 1, gpus)

        def run(jobs: Sequence[Job], datasets: Mapping[str, Dataset], listener: Listener) -> None:
            dispatcher = Dispatcher(jobs, listener, cpus, gpus, self.timeout)
            # `here` keeps the dispatcher in this process. A driver in a child process calls it through a proxy.
            session.call("rnbench.benchmark.execution.tuning:run", session.folder, datasets, callbacks, here=dispatcher)

        return run

    def _report_unusable_gpus(self) -> None:
        """If this machine has a GPU that PyTorch cannot use, warn, or raise an error if GPUs were asked for."""
        cause = hidden_gpus.diagnose()
        if cause and self.gpus:
            raise InputError(f"Asked for {self.gpus} GPUs, but none can be used. {cause}")
        if cause:
            log.warning("%s\nTraining on the CPUs meanwhile. With --gpus 0, this is not said.", cause)
