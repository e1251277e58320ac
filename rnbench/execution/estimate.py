"""Turns the planner's costs into seconds on this machine, by timing a little of the work."""

import statistics
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence

from rnbench.data.dataset import Dataset
from rnbench.execution.worker import make_trainer, one_thread, train_estimator
from rnbench.planning.jobs import Job

TIMED_STEPS = 12
# Larger fits keep the planner's figure.
LONGEST_TIMED_SECONDS, LARGEST_TIMED_BYTES = 0.5, 2**30


def fit_seconds(jobs: Sequence[Job], datasets: Mapping[str, Dataset]) -> dict[str, float]:
    """The time of each fit on one core, by its key. One job of each model on each dataset sets the pace of the rest."""
    alike: dict[tuple[str, str], list[Job]] = defaultdict(list)
    for job in jobs:
        alike[job.fits[0].data, job.fits[0].recipe.model.name].append(job)
    seconds: dict[str, float] = {}
    with one_thread():
        for (data, _), group in alike.items():
            typical = max(group, key=lambda job: len(job.fits) * (job.fits[0].split.protocol == "grouped"))
            pace = _timed(typical, datasets[data]) / typical.cost.seconds
            seconds |= {fit.key: pace * job.cost.seconds for job in group for fit in job.fits}
    return seconds


def _timed(job: Job, dataset: Dataset) -> float:
    recipe, fits = job.fits[0].recipe, job.fits[: 1 if job.on_gpu else job.width]
    # A plan is looked at before it is trusted, so users' own code is not run for it.
    if job.memory > LARGEST_TIMED_BYTES or not all(
        c.built_in for c in (recipe.model, recipe.loss, recipe.augmentation)
    ):
        return job.cost.seconds
    if not recipe.model.network:
        quick = job.cost.seconds < LONGEST_TIMED_SECONDS
        return train_estimator(fits[0], fits[0].parts(dataset), dataset).seconds if quick else job.cost.seconds
    trainer, _ = make_trainer(fits, [fit.parts(dataset) for fit in fits], dataset, "cpu")
    batch, steps, times = trainer.all_rows[:, : recipe.settings.batch], recipe.settings.steps(trainer.rows), []
    for _ in range(min(TIMED_STEPS, steps)):
        started = time.perf_counter()
        trainer.step(batch)
        times.append(time.perf_counter() - started)
    return statistics.median(times) * steps / len(fits)
