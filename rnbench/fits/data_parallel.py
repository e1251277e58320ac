"""Trains networks data-parallel on this machine's cores, for `rnbench fit --workers`.

All workers train the same network, each on its share of the rows. The work passes through three kinds of process:
`train_in_parallel` runs in the user's, `train_in_driver` in Ray's driver (see `runtime/session.py`), and
`_train_in_worker` in every worker that Ray Train starts.

A fit is one model with its settings (its `recipe`) on one set of training rows. A plugin is a user's own model, loss or
augmentation, whose source code travels with the fits. A recipe's `learner` does the training, and a fit's `task` holds
its training rows and settings.
"""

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
from rnbench.fits.jobs import make_jobs, max_workers_for_memory
from rnbench.models.contract import Placement
from rnbench.models.predictors import State
from rnbench.registry.plugins import unpickle_with_code, using_recorded_code
from rnbench.runtime import interrupts
from rnbench.runtime.machine import usable_cpus
from rnbench.runtime.session import local_ray
from rnbench.utils.errors import InputError


def train_in_parallel(fits: Sequence[Fit], dataset: Dataset, workers: int) -> list[State]:
    """Train fits one after another, each on all the workers.

    Args:
        fits: Fits of one model.
        dataset: The dataset that they split.
        workers: The number of worker processes.

    Returns:
        The trained weights and scaling of each fit.

    Raises:
        InputError: The machine has too few cores or too little memory for so many workers.
    """
    _check_worker_count(fits, dataset, workers)
    # The fits are pickled separately, because a worker can unpickle them only after it has loaded the plugins' code.
    plugin_code = [fits[0].recipe.code]  # All fits are of one model, so the first has the code of them all.
    payload = pickle.dumps((plugin_code, cloudpickle.dumps(fits), dataset))
    with interrupts.raising_on_signals(), local_ray(cpus=workers, gpus=0) as session:
        # This calls the named function in the driver. `session.folder` is a temporary folder that both can use.
        states: list[State] = session.call(f"{__name__}:train_in_driver", session.folder, payload, workers)
    return states


def _check_worker_count(fits: Sequence[Fit], dataset: Dataset, workers: int) -> None:
    cores = usable_cpus()
    if workers > cores:
        raise InputError(f"Asked for {workers} workers, but only {cores} cores may be used here. Ask for fewer.")
    # The workers train one fit at a time.
    unbatched_jobs = [replace(job, fit_batch_size=1) for job in make_jobs(fits, {dataset.fingerprint: dataset})]
    max_workers = max_workers_for_memory(unbatched_jobs, in_process=False)
    if workers > max_workers:
        raise InputError(
            f"Asked for {workers} workers, but the free memory is enough for {max_workers}. Ask for fewer."
        )


def train_in_driver(folder: str, payload: bytes, workers: int) -> list[State]:
    """Start Ray Train's workers on the driver's node, and return the states that they trained.

    Args:
        folder: A private temporary folder.
        payload: The pickled plugin code, fits and dataset.
        workers: The number of worker processes.
    """
    import ray
    from ray.train import RunConfig, ScalingConfig, WorkerGroupError

    cpus = ray.cluster_resources().get("CPU", 0)
    if cpus < workers:
        raise InputError(f"Asked for {workers} workers, but the running Ray has {cpus:g} CPUs. Ask for fewer.")
    # The workers must stay on this node, because they meet through a local file and communicate on loopback.
    this_node = {"ray.io/node-id": ray.get_runtime_context().get_node_id()}
    trainer = _local_trainer_class()(
        _train_in_worker,
        train_loop_config={"payload": ray.put(payload), "folder": folder},
        scaling_config=ScalingConfig(num_workers=workers, label_selector=this_node),  # type: ignore[call-arg]
        run_config=RunConfig(name="fit", storage_path=folder),
    )
    try:
        states: list[State] = trainer.fit().return_value
    except WorkerGroupError as error:
        first_failure = next(iter(error.worker_failures.values()), error)
        raise first_failure from None
    return states


def _local_trainer_class() -> Any:
    """Define the Ray Train trainer. This is a function so that importing this module does not import Ray.

    Ray's TorchTrainer is not used, because its rendezvous listens on every network interface, with no token.
    """
    from ray.train.v2._internal.callbacks.placement_group_callback import PlacementGroupCleanerCallback
    from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

    class LocalTrainer(DataParallelTrainer):
        def _create_default_callbacks(self) -> list[Any]:
            """Leave out the cleaner, which looks for the API server that a private Ray instance does not start."""
            callbacks = super()._create_default_callbacks()
            return [callback for callback in callbacks if not isinstance(callback, PlacementGroupCleanerCallback)]

        def _register_sigint_handler(self, controller: Any) -> None:
            """Do nothing, because Ray's handler would turn Ctrl-C into a successful exit."""

    return LocalTrainer


def _loopback_interface() -> str:
    """Return the name of the loopback network interface, which differs between operating systems."""
    return next(
        name
        for name, addresses in psutil.net_if_addrs().items()
        if any(entry.address == "127.0.0.1" for entry in addresses)
    )


def _train_in_worker(config: dict[str, Any]) -> list[State]:
    """Join the other workers in a PyTorch process group, and train every fit with them."""
    import ray
    from ray.train import get_context
    from torch import distributed

    plugin_code, pickled_fits, dataset = pickle.loads(ray.get(config["payload"]))
    fits = unpickle_with_code(plugin_code, pickled_fits)
    rank = get_context().get_world_rank()
    workers = get_context().get_world_size()

    # The workers find each other through a private file, and communicate on loopback only.
    os.environ["GLOO_SOCKET_IFNAME"] = _loopback_interface()
    rendezvous = Path(config["folder"], "rendezvous").as_uri()
    distributed.init_process_group("gloo", rendezvous, rank=rank, world_size=workers)

    placement = Placement(rank=rank, workers=workers)
    states = []
    with using_recorded_code(plugin_code):
        for fit in fits:
            (trained,) = fit.recipe.learner.fit_to_completion([fit.task(dataset)], placement)
            states.append(trained.predictor.state())
    distributed.destroy_process_group()
    return states
