"""Trains networks data-parallel through Ray Train, on the cores of this machine."""

import os
import pickle
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import cloudpickle
import psutil

from rnbench.data import Dataset
from rnbench.fits.fit import Fit
from rnbench.fits.jobs import make_jobs, workers_that_fit
from rnbench.models.contract import Place
from rnbench.models.predictors import State
from rnbench.registry.plugins import running, unpickled
from rnbench.runtime import interrupts
from rnbench.runtime.machine import usable_cpus
from rnbench.runtime.session import local_ray
from rnbench.utils.errors import InputError


def train_in_parallel(fits: Sequence[Fit], dataset: Dataset, workers: int) -> list[State]:
    """Each fit's trained weights and scaling. All the workers take part in every fit."""
    cores = usable_cpus()
    if workers > cores:
        raise InputError(f"Asked for {workers} workers, but only {cores} cores may be used here. Ask for fewer.")
    # The workers train one fit at a time.
    single_fits = [replace(job, width=1) for job in make_jobs(fits, {dataset.fingerprint: dataset})]
    max_workers = workers_that_fit(single_fits, in_process=False)
    if workers > max_workers:
        raise InputError(
            f"Asked for {workers} workers, but the free memory is enough for {max_workers}. Ask for fewer."
        )
    job = pickle.dumps(([fits[0].recipe.code], cloudpickle.dumps(fits), dataset))
    with interrupts.raised(), local_ray(workers, 0) as session:
        states: list[State] = session.call("rnbench.fits.data_parallel:train", session.folder, job, workers)
    return states


def train(folder: str, job: bytes, workers: int) -> list[State]:
    """This runs in Ray's driver."""
    import ray
    from ray.train import RunConfig, ScalingConfig, WorkerGroupError

    if (cpus := ray.cluster_resources().get("CPU", 0)) < workers:
        raise InputError(f"Asked for {workers} workers, but the running Ray has {cpus:g} CPUs. Ask for fewer.")
    here = {"ray.io/node-id": ray.get_runtime_context().get_node_id()}
    trainer = _trainer_class()(
        _work,
        train_loop_config={"job": ray.put(job), "folder": folder},
        scaling_config=ScalingConfig(num_workers=workers, label_selector=here),  # type: ignore[call-arg]
        run_config=RunConfig(name="fit", storage_path=folder),
    )
    try:
        states: list[State] = trainer.fit().return_value
    except WorkerGroupError as error:
        raise next(iter(error.worker_failures.values()), error) from None
    return states


def _trainer_class() -> Any:
    """Not TorchTrainer, whose rendezvous listens on every interface, with no token."""
    from ray.train.v2._internal.callbacks.placement_group_callback import PlacementGroupCleanerCallback
    from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

    class LocalTrainer(DataParallelTrainer):
        def _create_default_callbacks(self) -> list[Any]:
            """The cleaner looks for an API server, which a local Ray does not have."""
            callbacks = super()._create_default_callbacks()
            return [each for each in callbacks if not isinstance(each, PlacementGroupCleanerCallback)]

        def _register_sigint_handler(self, controller: Any) -> None:
            """Ray's would turn Ctrl-C into a success."""

    return LocalTrainer


def _loopback_interface() -> str:
    """Each system has another name for it."""
    return next(name for name, found in psutil.net_if_addrs().items() for each in found if each.address == "127.0.0.1")


def _work(config: dict[str, Any]) -> list[State]:
    import ray
    from ray.train import get_context
    from torch import distributed

    codes, packed, dataset = pickle.loads(ray.get(config["job"]))
    fits = unpickled(codes, packed)
    rank, workers = get_context().get_world_rank(), get_context().get_world_size()
    # The workers meet through a private file, and talk on loopback only.
    os.environ["GLOO_SOCKET_IFNAME"] = _loopback_interface()
    meeting = Path(config["folder"], "meeting").as_uri()
    distributed.init_process_group("gloo", meeting, rank=rank, world_size=workers)
    place = Place(rank=rank, workers=workers)
    with running(codes):
        states = [fit.recipe.learner.fit_all([fit.task(dataset)], place)[0].predictor.state() for fit in fits]
    distributed.destroy_process_group()
    return states
