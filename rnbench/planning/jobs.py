"""Groups fits into stacks, and stacks into the jobs that Ray Tune schedules."""

import math
from collections import defaultdict
from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass, replace

from rnbench.data.dataset import Dataset
from rnbench.errors import InputError
from rnbench.planning.costs import Cost, Costs
from rnbench.planning.fits import Fit

# On a CPU a stack gains by sharing Python's overhead, and loses once it no longer fits the cache.
CACHE_BYTES, WIDEST_CPU_STACK = 14 * 2**20, 16
# Scheduling a job costs some 30 ms, so short stacks travel together.
SHORTEST_JOB_SECONDS = 2.0
WORKER_BYTES = 700 * 2**20


@dataclass(frozen=True)
class Job:
    """Fits of one architecture and size, trained `width` at a time. `cost` is that of one fit."""

    fits: tuple[Fit, ...]
    width: int
    cost: Cost
    on_gpu: bool = False

    @property
    def seconds(self) -> float:
        return self.cost.seconds * len(self.fits)

    @property
    def memory(self) -> int:
        return self.cost.memory * min(self.width, len(self.fits))


def make_jobs(
    fits: Iterable[Fit], datasets: Mapping[str, Dataset], *, done: Container[str] = (), gpus: int = 0
) -> list[Job]:
    """The longest first. Fits that are `done` are dropped after grouping, so a resume keeps the same jobs."""
    alike: dict[tuple[str, str, int], list[Fit]] = defaultdict(list)
    for fit in fits:
        alike[fit.data, fit.recipe.stack_key, fit.train_rows(datasets[fit.data])].append(fit)
    costs, jobs = Costs(), []
    for (data, _, rows), group in alike.items():
        if any(fit.key not in done for fit in group):
            jobs += _cut(group, costs.of(group[0].recipe, datasets[data], rows), gpus)
    missing = (replace(job, fits=tuple(fit for fit in job.fits if fit.key not in done)) for job in jobs)
    return sorted((job for job in missing if job.fits), key=lambda job: -job.seconds)


def _cut(fits: list[Fit], cost: Cost, gpus: int) -> list[Job]:
    on_gpu = gpus > 0 and fits[0].recipe.model.network
    if not cost.stackable:
        width = 1
    elif on_gpu:
        width = len(fits)
    else:
        width = max(1, min(WIDEST_CPU_STACK, CACHE_BYTES // cost.hot_memory))
    size = width * math.ceil(SHORTEST_JOB_SECONDS / (width * cost.seconds))
    return [Job(tuple(fits[start : start + size]), width, cost, on_gpu) for start in range(0, len(fits), size)]


def workers_that_fit(jobs: Iterable[Job], available: int) -> int:
    """How many workers the memory allows, if each had the largest job."""
    largest = max(jobs, key=lambda job: job.memory)
    needed = largest.memory + WORKER_BYTES
    workers = available // needed
    if not workers:
        raise InputError(
            f"Training {largest.fits[0].recipe.model.name} needs about {needed / 2**30:,.1f} GB "
            f"of memory, and {available / 2**30:,.1f} GB is free. "
            "Use fewer lines, rows or epochs, or a smaller model."
        )
    return workers
