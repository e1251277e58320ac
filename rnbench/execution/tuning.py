"""Schedules jobs as Ray Tune trials."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

from ray import cloudpickle, tune

from rnbench.data.dataset import Dataset
from rnbench.execution.backend import Listener
from rnbench.execution.session import private_folder
from rnbench.planning.jobs import Job
from rnbench.plugins import PluginCode


def _trial(config: dict[str, int], jobs: list[bytes], datasets: dict[str, Dataset], code: PluginCode) -> None:
    from rnbench.execution.worker import run_job

    code.install()
    job = cloudpickle.loads(jobs[config["job"]])
    for update in run_job(job, datasets[job.fits[0].data], "cuda" if job.on_gpu else "cpu"):
        tune.report({"update": update})


class _Relay(tune.Callback):
    def __init__(self, jobs: Sequence[Job], listener: Listener) -> None:
        self.jobs, self.listener = jobs, listener
        self.error: Exception | None = None

    def __getstate__(self) -> dict[str, Any]:
        """Tune pickles its callbacks for `Tuner.restore`, which is never used."""
        return {}

    def on_trial_result(self, iteration: int, trials: Any, trial: Any, result: dict[str, Any], **info: Any) -> None:
        # Taken out, or Tune would keep every prediction in memory and write it to its own files.
        if update := result.pop("update", None):
            try:
                self.listener(self.jobs[trial.config["job"]], update)
            except Exception as error:
                self.error = error
                raise


class Tuned:
    """Needs a running Ray."""

    def run(self, jobs: Sequence[Job], datasets: Mapping[str, Dataset], listener: Listener) -> None:
        logging.getLogger("ray").setLevel(logging.CRITICAL)
        packed = [cloudpickle.dumps(job) for job in jobs]
        trial = tune.with_parameters(_trial, jobs=packed, datasets=dict(datasets), code=PluginCode.collect())
        needs = [tune.PlacementGroupFactory([{"CPU": 1, "GPU": int(job.on_gpu)}]) for job in jobs]
        relay = _Relay(jobs, listener)
        with private_folder() as storage:
            tuner = tune.Tuner(
                tune.with_resources(trial, lambda config: needs[config["job"]]),
                param_space={"job": tune.grid_search(range(len(jobs)))},
                tune_config=tune.TuneConfig(reuse_actors=True),
                run_config=tune.RunConfig(name="fits", storage_path=storage, callbacks=[relay], verbose=0),
            )
            try:
                tuner.fit()
            except Exception:
                if relay.error:
                    raise relay.error from None
                raise
