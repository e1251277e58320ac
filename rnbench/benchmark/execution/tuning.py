"""Runs jobs as Ray Tune trials. This module runs in Ray's driver process.

A job is a group of fits (single trainings) for one worker. Tune is used here as a task queue, and does not choose
hyperparameters. A custom searcher asks the `Dispatcher` for the next job, and a custom scheduler passes each trial's
results back to it. Finished fits are saved in rnbench's store, so Tune's own saved state is never used.

The driver is the process that submits work to Ray. The dispatcher lives in the user's process, and holds the queue of
jobs. An update is a pickled message from a running job, with its progress and the results of its finished fits.
"""

import math
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import ray
from ray import tune
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from rnbench.utils.errors import describe_error

if TYPE_CHECKING:
    from rnbench.benchmark.execution.dispatch import Dispatcher
    from rnbench.data import Dataset

# How often Ray is asked for its CPUs and GPUs, since nodes come and go. Shorter notices that sooner.
RESOURCE_POLL_SECONDS = 1.0
# A GPU worker asks for no CPU, so that jobs on CPUs cannot keep it from starting.
_GPU_WORKER = tune.PlacementGroupFactory([{"GPU": 1}])
_CPU_WORKER = tune.PlacementGroupFactory([{"CPU": 1}])


def run(
    folder: str, datasets: Mapping[str, "Dataset"], callbacks: Sequence[tune.Callback], dispatcher: "Dispatcher"
) -> None:
    """Run trials until the dispatcher has no jobs left.

    Args:
        folder: A temporary folder for Tune's files.
        datasets: The benchmark's datasets, by fingerprint (content hash).
        callbacks: The user's Tune callbacks.
        dispatcher: Hands out the jobs and receives their results.
    """
    scheduler = _ReportingScheduler(dispatcher)
    trainable = tune.with_parameters(_trial, datasets=dict(datasets))
    tune_config = tune.TuneConfig(
        search_alg=_JobSearcher(dispatcher),
        scheduler=scheduler,
        num_samples=-1,  # No limit: the searcher says when to stop.
        reuse_actors=True,
        trial_name_creator=lambda trial: f"{trial.config['model']}_{trial.trial_id}",
        trial_dirname_creator=lambda trial: trial.trial_id,
    )
    storage = tempfile.mkdtemp(dir=folder)
    try:
        tune.Tuner(
            tune.with_resources(trainable, lambda config: _GPU_WORKER if config["on_gpu"] else _CPU_WORKER),
            tune_config=tune_config,
            run_config=tune.RunConfig(name="fits", storage_path=storage, verbose=0, callbacks=list(callbacks)),
        ).fit()
    except _Abort as abort:
        raise abort.args[0] from None
    finally:
        scheduler.kill_workers()


def _trial(config: dict[str, Any], datasets: dict[str, "Dataset"]) -> None:
    from rnbench.benchmark.execution.trial import run_trial  # Only workers need to import the training code.

    for result in run_trial(ray.get(config["job"]), datasets):
        tune.report(result)


class _Abort(BaseException):
    """Carries an error past Tune, which would reword an `Exception` and first wait for the running trials."""


@contextmanager
def _abort_on_error() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise _Abort(error) from None


class _PickledWithoutState:
    """A mixin for objects that Tune pickles for `Tuner.restore`, which rnbench never calls."""

    def __getstate__(self) -> dict[str, Any]:
        return {}


class _JobSearcher(_PickledWithoutState, Searcher):
    """Suggests a trial for the next job whenever a worker is free. Tune asks several times a second."""

    def __init__(self, dispatcher: "Dispatcher") -> None:
        super().__init__()
        self.dispatcher = dispatcher
        self.cluster_resources: dict[str, float] = {}
        self.polled_at = -math.inf

    @_abort_on_error()
    def suggest(self, trial_id: str) -> Any:
        """Return a trial's config, None if Tune should ask again later, or `FINISHED` if all jobs are done."""
        if time.monotonic() - self.polled_at > RESOURCE_POLL_SECONDS:
            self.cluster_resources = ray.cluster_resources()
            self.polled_at = time.monotonic()
        cpus = int(self.cluster_resources.get("CPU", 0))
        gpus = int(self.cluster_resources.get("GPU", 0))
        assignment = self.dispatcher.take(trial_id, cpus, gpus)
        if assignment is None:
            return self.FINISHED if self.dispatcher.finished() else None
        config, packed_job = assignment
        # Tune copies a trial's config into every result, so the config holds only a reference to the job.
        return config | {"job": ray.put(packed_job)}

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """Do nothing. Tune requires this method, but the scheduler handles the end of a trial."""


class _ReportingScheduler(_PickledWithoutState, FIFOScheduler):
    """Tells the dispatcher about each trial's results and its end."""

    def __init__(self, dispatcher: "Dispatcher") -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.dispatcher = dispatcher
        self.controller: Any = None

    def choose_trial_to_run(self, tune_controller: Any) -> None:
        """Choose no trial, and only keep Tune's controller for `kill_workers`.

        If a trial were chosen, Tune would give each freed worker to a trial whose worker is still starting, and would
        discard that starting worker.
        """
        self.controller = tune_controller._tune_controller

    @_abort_on_error()
    def on_trial_result(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> str:
        # The list is emptied, or Tune would keep the predictions, write them to its files and show them to callbacks.
        while result.get("updates"):
            self.dispatcher.report(trial.trial_id, result["updates"].pop())
        return self.CONTINUE

    @_abort_on_error()
    def on_trial_complete(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> None:
        # The text is shown only if the job still has unfinished fits.
        self.dispatcher.end(trial.trial_id, "it exited")

    @_abort_on_error()
    def on_trial_error(self, tune_controller: Any, trial: Any) -> None:
        self.dispatcher.end(trial.trial_id, _describe_trial_error(trial.get_error()))

    def kill_workers(self) -> None:
        """End the workers. Tune leaves them running after an interrupt, which matters if Ray outlives the run."""
        if self.controller is not None:
            self.controller._actor_manager.cleanup()


def _describe_trial_error(error: BaseException | None) -> str:
    """Say briefly why a trial failed. Ray's report of a dead worker is a page long and reveals the host's name."""
    if isinstance(error, ray.exceptions.RayTaskError):
        error = error.cause
    if isinstance(error, ray.exceptions.OutOfMemoryError):
        return "out of memory"
    if error is None or isinstance(error, ray.exceptions.RayError | tune.TuneError):
        return "the process ended"
    return describe_error(error)
