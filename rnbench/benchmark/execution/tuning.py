"""Runs the jobs that a `Dispatcher` hands out as Ray Tune trials."""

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

from rnbench.utils.errors import describe

if TYPE_CHECKING:
    from rnbench.benchmark.execution.dispatch import Dispatcher
    from rnbench.data import Dataset

LOOK_SECONDS = 1.0
# A GPU's worker asks for no CPU, so that baselines cannot keep it from starting.
_NEEDS = {True: tune.PlacementGroupFactory([{"GPU": 1}]), False: tune.PlacementGroupFactory([{"CPU": 1}])}


def run(
    folder: str, datasets: Mapping[str, "Dataset"], callbacks: Sequence[tune.Callback], dispatcher: "Dispatcher"
) -> None:
    relay = _Relay(dispatcher)
    trainable = tune.with_parameters(_trial, datasets=dict(datasets))
    config = tune.TuneConfig(
        search_alg=_Feeder(dispatcher),
        scheduler=relay,
        num_samples=-1,
        reuse_actors=True,
        trial_name_creator=lambda trial: f"{trial.config['model']}_{trial.trial_id}",
        trial_dirname_creator=lambda trial: trial.trial_id,
    )
    storage = tempfile.mkdtemp(dir=folder)
    try:
        tune.Tuner(
            tune.with_resources(trainable, lambda config: _NEEDS[config["on_gpu"]]),
            tune_config=config,
            run_config=tune.RunConfig(name="fits", storage_path=storage, verbose=0, callbacks=list(callbacks)),
        ).fit()
    except _Abort as abort:
        raise abort.args[0] from None
    finally:
        relay.kill_workers()


def _trial(config: dict[str, Any], datasets: dict[str, "Dataset"]) -> None:
    from rnbench.benchmark.execution.trial import results  # only workers need what trains

    for result in results(ray.get(config["job"]), datasets):
        tune.report(result)


class _Abort(BaseException):
    """Carries an error past Tune, which would reword it and first wait for the running trials."""


@contextmanager
def _aborting() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise _Abort(error) from None


class _NeverRestored:
    def __getstate__(self) -> dict[str, Any]:
        """Tune pickles these for `Tuner.restore`. The store is the only state."""
        return {}


class _Feeder(_NeverRestored, Searcher):
    """Suggests a trial whenever a worker is free. Tune asks several times a second."""

    def __init__(self, dispatcher: "Dispatcher") -> None:
        super().__init__()
        self.dispatcher = dispatcher
        self.looked = -math.inf
        self.found: dict[str, float] = {}

    @_aborting()
    def suggest(self, trial_id: str) -> Any:
        if time.monotonic() - self.looked > LOOK_SECONDS:  # nodes come and go
            self.found, self.looked = ray.cluster_resources(), time.monotonic()
        taken = self.dispatcher.take(trial_id, int(self.found.get("CPU", 0)), int(self.found.get("GPU", 0)))
        if taken is None:
            return self.FINISHED if self.dispatcher.finished() else None
        # Tune copies a trial's config into every result, so it holds only a reference to the job.
        config, job = taken
        return config | {"job": ray.put(job)}

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        pass


class _Relay(_NeverRestored, FIFOScheduler):
    """Tells the dispatcher what becomes of each trial."""

    def __init__(self, dispatcher: "Dispatcher") -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.dispatcher = dispatcher
        self.controller: Any = None

    def choose_trial_to_run(self, tune_controller: Any) -> None:
        """None, or Tune would give each freed worker to a trial whose own is still starting, and drop that one."""
        self.controller = tune_controller._tune_controller

    @_aborting()
    def on_trial_result(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> str:
        # The list is emptied, or Tune would keep the predictions, write them to its files and show them to callbacks.
        while result.get("updates"):
            self.dispatcher.report(trial.trial_id, result["updates"].pop())
        return self.CONTINUE

    @_aborting()
    def on_trial_complete(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> None:
        self.dispatcher.end(trial.trial_id, "it exited")

    @_aborting()
    def on_trial_error(self, tune_controller: Any, trial: Any) -> None:
        self.dispatcher.end(trial.trial_id, _cause(trial.get_error()))

    def kill_workers(self) -> None:
        """Tune leaves its workers running after an interrupt, which matters on a Ray that outlives the run."""
        if self.controller is not None:
            self.controller._actor_manager.cleanup()


def _cause(error: BaseException | None) -> str:
    """Without Ray's own account of a death, which runs to a page and names the host."""
    if isinstance(error, ray.exceptions.RayTaskError):
        error = error.cause
    if error is None or isinstance(error, ray.exceptions.RayError | tune.TuneError):
        return "out of memory" if isinstance(error, ray.exceptions.OutOfMemoryError) else "the process ended"
    return describe(error)
