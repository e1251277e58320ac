"""Groups fits into stacks, and stacks into the jobs that Ray Tune schedules."""

import heapq
import math
from collections import defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Self

import psutil

from rnbench.data import Dataset
from rnbench.fits.fit import Fit
from rnbench.models.contract import Cost, Recipe
from rnbench.registry.plugins import Code
from rnbench.runtime.machine import available_memory
from rnbench.utils.errors import InputError

# On a CPU a stack gains by sharing Python's overhead, and loses once it no longer fits the cache.
CACHE_BYTES, WIDEST_CPU_STACK = 14 * 2**20, 16
# Scheduling a job costs some 30 ms, so short stacks travel together.
SHORTEST_JOB_SECONDS = 2.0
WORKER_BYTES = 700 * 2**20
_BYTES_PER_VALUE = 32  # of a fit's rows, with the copies that scaling and training make
# A plugin may be far slower than its estimate, so its fits must not all queue for one worker.
FEWEST_PLUGIN_JOBS = 16
# The rest of a card is left to CUDA's workspaces and graphs, and to error in the estimate.
CARD_SHARE, WIDEST_GPU_STACK = 0.5, 128
# Stacks are cut finer until the busiest card has at most so much more than its share.
IMBALANCE, FINEST_CUT = 1.1, 8


@dataclass(frozen=True)
class Job:
    """Fits of one architecture and size, trained `width` at a time. `cost` is that of one fit."""

    fits: tuple[Fit, ...]
    width: int
    cost: Cost
    on_gpu: bool = False
    checkpoints: Mapping[str, bytes] = field(default_factory=dict, repr=False)  # by the key of a stack's first fit

    @property
    def seconds(self) -> float:
        return self.cost.seconds * len(self.fits)

    @property
    def memory(self) -> int:
        return self.cost.memory * min(self.width, len(self.fits))

    @property
    def codes(self) -> list[Code]:
        return list({fit.recipe.code.version: fit.recipe.code for fit in self.fits}.values())

    @property
    def stacks(self) -> list[tuple[Fit, ...]]:
        return [self.fits[start : start + self.width] for start in range(0, len(self.fits), self.width)]

    def part(self, fits: Iterable[Fit], checkpoints: Mapping[str, bytes]) -> Self:
        """A job of some of these fits, with the checkpoints that are theirs."""
        fits = tuple(fits)
        return replace(self, fits=fits, checkpoints={f.key: checkpoints[f.key] for f in fits if f.key in checkpoints})


def make_jobs(
    fits: Iterable[Fit], datasets: Mapping[str, Dataset], *, done: Container[str] = (), cards: Sequence[int] = ()
) -> list[Job]:
    """The longest first, for GPUs with the memory of `cards`, or else for CPUs.

    Fits that are `done` are dropped after grouping, so a resume keeps the same jobs.
    """
    alike: dict[tuple[str, str, int, int], list[Fit]] = defaultdict(list)
    for fit in fits:
        size = fit.protocol.training_size(datasets[fit.data].without_cross_spectra())
        alike[fit.data, fit.recipe.stack_key, *size].append(fit)
    jobs, for_gpus = [], []
    for (data, _, rows, _), group in alike.items():
        if cards and "gpu" in group[0].recipe.learner.uses:
            for_gpus.append((group, _cost(group[0].recipe, datasets[data], rows, on_gpu=True)))
        elif any(fit.key not in done for fit in group):
            jobs += _cpu_jobs(group, _cost(group[0].recipe, datasets[data], rows))
    jobs += _balanced(for_gpus, cards) if for_gpus else []
    missing = (job.part((fit for fit in job.fits if fit.key not in done), {}) for job in _joined(jobs))
    return sorted((job for job in missing if job.fits), key=lambda job: -job.seconds)


def _cost(recipe: Recipe, samples: Dataset, rows: int, on_gpu: bool = False) -> Cost:
    cost, (count, channels, lines) = recipe.learner.cost(recipe, samples, rows, on_gpu), samples.X.shape
    channels += len(samples.targets) - 1
    return replace(
        cost, memory=cost.memory + _BYTES_PER_VALUE * (rows + count + recipe.rows["test"]) * (channels + 4) * lines
    )


def _cpu_jobs(fits: list[Fit], cost: Cost) -> list[Job]:
    width = max(1, min(WIDEST_CPU_STACK, CACHE_BYTES // cost.hot_memory)) if cost.stackable else 1
    size = width * math.ceil(SHORTEST_JOB_SECONDS / (width * cost.seconds))
    if not cost.stackable and not fits[0].recipe.learner.model.built_in:
        size = min(size, math.ceil(len(fits) / FEWEST_PLUGIN_JOBS))
    return [Job(tuple(fits[start : start + size]), width, cost) for start in range(0, len(fits), size)]


def _joined(jobs: Iterable[Job]) -> list[Job]:
    """Join a baseline's short jobs, which differ only in their size, as those of a learning curve do."""
    joined: list[Job] = []
    latest: dict[tuple[str, str], int] = {}
    for job in jobs:
        recipe = job.fits[0].recipe
        kind = job.fits[0].data, recipe.stack_key
        if kind in latest and recipe.learner.model.built_in and not job.cost.stackable:
            earlier = joined[latest[kind]]
            both = replace(max(earlier, job, key=lambda each: each.memory), fits=earlier.fits + job.fits)
            if both.seconds <= SHORTEST_JOB_SECONDS:
                joined[latest[kind]] = both
                continue
        latest[kind] = len(joined)
        joined.append(job)
    return joined


def _balanced(groups: Sequence[tuple[list[Fit], Cost]], cards: Sequence[int]) -> list[Job]:
    """The widest stacks that keep every card busy: a GPU trains a wide stack nearly as fast as a narrow one."""
    share = sum(len(fits) * cost.seconds for fits, cost in groups) / len(cards)
    for cut in range(1, FINEST_CUT + 1):
        jobs = [job for fits, cost in groups for job in _gpu_jobs(fits, cost, min(cards), share / cut)]
        if busiest(jobs, len(cards)) <= IMBALANCE * share:
            break
    return jobs


def _gpu_jobs(fits: list[Fit], cost: Cost, memory: int, longest: float) -> list[Job]:
    """One stack each, of nearly equal widths."""
    widest = max(1, min(WIDEST_GPU_STACK, int(CARD_SHARE * memory) // cost.memory)) if cost.stackable else 1
    count = math.ceil(max(len(fits) / widest, min(len(fits), len(fits) * cost.seconds / longest)))
    edges = [len(fits) * index // count for index in range(count + 1)]
    return [Job(tuple(fits[start:end]), end - start, cost, on_gpu=True) for start, end in pairwise(edges)]


def busiest(jobs: Iterable[Job], workers: int) -> float:
    """The estimated seconds of the worker that ends last, when each takes the longest job left."""
    loads = [0.0] * workers
    for seconds in sorted((job.seconds for job in jobs), reverse=True):
        heapq.heapreplace(loads, loads[0] + seconds)
    return max(loads)


def workers_that_fit(jobs: Sequence[Job], gpus: int = 0, *, in_process: bool = True) -> int:
    """Count the CPU workers that fit into the free memory, within any limit of a container or SLURM job.

    Args:
        jobs: The jobs to run. Any worker may get the largest one.
        gpus: The number of further workers, one for each GPU.
        in_process: Whether this process does the training, so that its libraries are already in memory.

    Raises:
        InputError: The largest job does not fit.
    """
    available = available_memory()
    for_gpus = heapq.nlargest(gpus, (job.memory + WORKER_BYTES for job in jobs if job.on_gpu))
    # A GPU's stack is halved if it proves too large, so only a single fit must find room.
    job_by_size = {job.cost.memory if job.on_gpu else job.memory: job for job in jobs}
    largest = max(job_by_size)
    needed = largest + WORKER_BYTES
    already_loaded = min(WORKER_BYTES, psutil.Process().memory_info().rss) if in_process else 0
    if needed - already_loaded > available:
        raise InputError(
            f"Training {job_by_size[largest].fits[0].recipe.name} needs about "
            f"{(needed - already_loaded) / 2**30:,.1f} GB of memory, and {available / 2**30:,.1f} GB is free. "
            "Use fewer lines, rows or epochs, or a smaller model. In a container or SLURM job, raise its memory limit."
        )
    return max(1, (available - sum(for_gpus)) // needed)
