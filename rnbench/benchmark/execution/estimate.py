"""Turns the planner's costs into seconds on this machine, by timing a little of the work."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from rnbench.data import Dataset
from rnbench.fits.jobs import Job
from rnbench.registry import JUDGING

LARGEST_TIMED_BYTES = 2**30  # larger jobs keep the planner's figure


def fit_seconds(jobs: Sequence[Job], datasets: Mapping[str, Dataset]) -> dict[str, float]:
    """The time of each fit on one core, by its key. One job of each model on each dataset sets the pace of the rest."""
    alike: dict[tuple[str, str], list[Job]] = defaultdict(list)
    for job in jobs:
        alike[job.fits[0].data, job.fits[0].recipe.name].append(job)
    seconds: dict[str, float] = {}
    for (data, _), group in alike.items():
        typical = max(group, key=lambda job: (job.fits[0].split.protocol == JUDGING, job.seconds))
        pace = _timed(typical, datasets[data]) / typical.cost.seconds
        seconds |= {fit.key: pace * job.cost.seconds for job in group for fit in job.fits}
    return seconds


def _timed(job: Job, samples: Dataset) -> float:
    recipe, fits = job.fits[0].recipe, job.fits[: 1 if job.on_gpu else job.width]
    # A plan is looked at before it is trusted, so users' own code is not run for it.
    built_in = all(component.built_in for component in (recipe.learner.model, recipe.loss, recipe.augmentation))
    if job.memory > LARGEST_TIMED_BYTES or not built_in:
        return job.cost.seconds
    return recipe.learner.time([fit.task(samples) for fit in fits], job.cost)
