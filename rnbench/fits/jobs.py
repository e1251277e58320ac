"""Groups fits into jobs, and estimates how many workers the memory can hold.

A fit is one model on one train/test split. Fits with the same architecture and size can be trained at the same time, as
one computation. That is batched training, and such a group is a fit batch. A job is a sequence of fit batches that one
worker process trains, and is the unit that Ray Tune schedules. All times and sizes here are estimates.

A fit's `recipe` is its model with all settings resolved. In that, `learner.model` is the registered model, which is
built in or comes from a user's plugin. The `learner` wraps it in the interface that all models share, and estimates its
cost. A fit's `protocol` is the rule that divides the dataset's rows into training and test rows. A target is a channel
to predict, usually a microphone. A row is one measurement, or a synthetic blend of two, and a line is one frequency.
Prior data is that of other vehicles, which a fit also trains on.
"""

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
from rnbench.models.contract import Cost
from rnbench.registry.plugins import Code
from rnbench.runtime.machine import available_memory
from rnbench.utils.errors import InputError

# On a CPU, a larger fit batch shares Python's overhead among more fits, but is slower once it exceeds the cache. These
# two limits are a fixed compromise between those effects. The size of this machine's cache is not looked up.
_CPU_CACHE_BYTES = 14 * 2**20
_MAX_CPU_FIT_BATCH = 16
# Scheduling a job takes about 30 ms, so short fit batches are grouped into jobs of about this duration.
_MIN_JOB_SECONDS = 2.0
# A plugin may be far slower than its estimate, so its fits are spread over about this many jobs at least.
_MIN_PLUGIN_JOBS = 16

# The fraction of a GPU's memory for a fit batch. The rest is for CUDA's workspaces and graphs, and for misestimates.
_GPU_MEMORY_FRACTION = 0.5
# A larger fit batch uses a GPU better, but delays its results and needs more memory.
_MAX_GPU_FIT_BATCH = 128
# GPU jobs are made shorter until the busiest GPU has at most this multiple of the mean load...
_MAX_LOAD_RATIO = 1.1
# ...or until a job takes only about one part in this many of the mean load.
_MAX_LOAD_DIVISIONS = 8

# The memory of an idle worker process with its libraries. Too low a value would start more workers than fit.
_WORKER_BYTES = 700 * 2**20
# The memory for each value of a fit's rows, with the copies that scaling and training make. It is a rough allowance,
# equal to four 64-bit numbers. A higher value starts fewer workers, and a lower one risks running out of memory.
_BYTES_PER_VALUE = 32
# Spectra that are counted for each row besides its inputs and its further targets: the first target, and a margin of
# three that does not stand for particular arrays. It has the same trade-off as `_BYTES_PER_VALUE`.
_EXTRA_SPECTRA_PER_ROW = 4


@dataclass(frozen=True)
class Job:
    """Fits of one architecture and size, which one worker trains in fit batches.

    Attributes:
        fits: The fits, in training order.
        fit_batch_size: The number of fits in a fit batch. The last one may have fewer.
        cost: The estimated seconds and bytes of one fit. There is only one estimate of memory. For a GPU job it is
            counted against both the GPU's memory and the host's.
        on_gpu: Whether the job needs a GPU.
        checkpoints: The saved states of interrupted fit batches, by the key (a hash) of each one's first fit.
    """

    fits: tuple[Fit, ...]
    fit_batch_size: int
    cost: Cost
    on_gpu: bool = False
    checkpoints: Mapping[str, bytes] = field(default_factory=dict, repr=False)

    @property
    def seconds(self) -> float:
        """The estimated training time of all the fits."""
        return self.cost.seconds * len(self.fits)

    @property
    def memory(self) -> int:
        """The estimated memory of one fit batch, in bytes."""
        return self.cost.memory * min(self.fit_batch_size, len(self.fits))

    @property
    def plugin_code(self) -> list[Code]:
        """The distinct plugin code that a worker must load for these fits."""
        code_by_version = {fit.recipe.code.version: fit.recipe.code for fit in self.fits}
        return list(code_by_version.values())

    @property
    def fit_batches(self) -> list[tuple[Fit, ...]]:
        """The fit batches, in training order."""
        return _chunks(self.fits, self.fit_batch_size)

    def subset(self, fits: Iterable[Fit], checkpoints: Mapping[str, bytes]) -> Self:
        """Return a copy of this job with only `fits`, and with those of the `checkpoints` that belong to them."""
        fits = tuple(fits)
        kept_checkpoints = {fit.key: checkpoints[fit.key] for fit in fits if fit.key in checkpoints}
        return replace(self, fits=fits, checkpoints=kept_checkpoints)


def make_jobs(
    fits: Iterable[Fit], datasets: Mapping[str, Dataset], *, done: Container[str] = (), gpu_memories: Sequence[int] = ()
) -> list[Job]:
    """Group fits into jobs.

    Args:
        fits: All the fits, including those that are done.
        datasets: Their datasets, by fingerprint, which is a hash of a dataset's content.
        done: The keys of finished fits. They are removed only after the fit batches are formed, so a resumed run keeps
            the same fit batches, and their checkpoints still apply.
        gpu_memories: The memory of each GPU in bytes. Models that can use a GPU get GPU jobs, unless this is empty.

    Returns:
        The jobs that have unfinished fits, the longest first.
    """
    jobs = []
    gpu_groups = []
    for group, train_row_count in _batchable_groups(fits, datasets):
        recipe = group[0].recipe
        dataset = datasets[group[0].dataset_fingerprint]
        # GPU groups are balanced against each other, so even a finished one affects the others' fit batches. A CPU
        # group gets its fit batches independently, so a finished one can be skipped.
        if gpu_memories and "gpu" in recipe.learner.capabilities:
            gpu_groups.append((group, _fit_cost(group[0], dataset, train_row_count, on_gpu=True)))
        elif any(fit.key not in done for fit in group):
            jobs += _cpu_jobs(group, _fit_cost(group[0], dataset, train_row_count))
    if gpu_groups:
        jobs += _balanced_gpu_jobs(gpu_groups, gpu_memories)

    unfinished_jobs = []
    for job in _merge_short_jobs(jobs):
        unfinished_fits = [fit for fit in job.fits if fit.key not in done]
        if unfinished_fits:
            unfinished_jobs.append(job.subset(unfinished_fits, {}))
    return sorted(unfinished_jobs, key=lambda job: -job.seconds)


def _batchable_groups(fits: Iterable[Fit], datasets: Mapping[str, Dataset]) -> list[tuple[list[Fit], int]]:
    """Group the fits that have one dataset, architecture and size. Return each group with its training row count."""
    groups: dict[tuple[int, object], list[Fit]] = defaultdict(list)
    for fit in fits:
        # Each category of a condition, such as each road surface in the training rows, becomes an input of the model.
        # Cross-spectra (the phases between channels) do not affect these counts, and are costly to copy.
        row_count, category_count = fit.protocol.training_size(
            datasets[fit.dataset_fingerprint].without_cross_spectra()
        )
        sizes = (category_count, *_extra_training_rows(fit, row_count))
        groups[row_count, (_model_and_data_key(fit), sizes)].append(fit)
    return [(group, row_count) for (row_count, _), group in groups.items()]


def _model_and_data_key(fit: Fit) -> tuple[object, ...]:
    """Return a value that is equal for fits with the same dataset, architecture and prior data."""
    return fit.dataset_fingerprint, fit.recipe.fit_batch_key, fit.prior_key


def _extra_training_rows(fit: Fit, train_row_count: int) -> list[int]:
    """Return the number of rows of each further training that the fit's prior data needs, such as a pre-training."""
    return fit.recipe.learner.extra_training_rows(fit.recipe, train_row_count, fit.priors) if fit.priors else []


def _fit_cost(fit: Fit, dataset: Dataset, train_row_count: int, on_gpu: bool = False) -> Cost:
    """Return the model's estimate for one fit, with the memory of its data added."""
    recipe = fit.recipe
    model_cost = recipe.learner.cost(recipe, dataset, train_row_count, on_gpu)
    # Prior data needs further trainings, which follow each other. So their times add up, but their memory does not.
    extra_rows = _extra_training_rows(fit, train_row_count)
    for extra_cost in (recipe.learner.cost(recipe, dataset, rows) for rows in extra_rows):
        seconds = model_cost.seconds + extra_cost.seconds
        model_cost = replace(model_cost, seconds=seconds, memory=max(model_cost.memory, extra_cost.memory))
    measured_row_count, channel_count, line_count = dataset.X.shape  # `X` holds the input spectra.
    # A worker holds the whole dataset, and also the fit's own training and test rows, which may be synthetic. For the
    # test rows, the number in the recipe stands in for the actual number.
    row_count = train_row_count + measured_row_count + recipe.rows["test"]
    row_count += sum(map(len, fit.priors)) + max(extra_rows, default=0)
    further_targets = len(dataset.targets) - 1
    spectra_per_row = channel_count + further_targets + _EXTRA_SPECTRA_PER_ROW
    data_bytes = _BYTES_PER_VALUE * row_count * spectra_per_row * line_count
    return replace(model_cost, memory=model_cost.memory + data_bytes)


def _chunks(fits: Sequence[Fit], size: int) -> list[tuple[Fit, ...]]:
    return [tuple(fits[start : start + size]) for start in range(0, len(fits), size)]


def _cpu_jobs(fits: list[Fit], cost: Cost) -> list[Job]:
    """Divide a group into jobs that are long enough to schedule, with fit batches that fit the CPU's cache."""
    fit_batch_size = 1
    if cost.batchable:
        # The working set is the memory that every training step of one fit touches.
        fits_in_cache = _CPU_CACHE_BYTES // cost.working_set_bytes
        fit_batch_size = max(1, min(_MAX_CPU_FIT_BATCH, fits_in_cache))
    fit_batches_per_job = math.ceil(_MIN_JOB_SECONDS / (fit_batch_size * cost.seconds))
    fits_per_job = fit_batch_size * fit_batches_per_job
    is_plugin = not fits[0].recipe.learner.model.built_in
    if is_plugin and not cost.batchable:
        fits_per_job = min(fits_per_job, math.ceil(len(fits) / _MIN_PLUGIN_JOBS))
    return [Job(chunk, fit_batch_size, cost) for chunk in _chunks(fits, fits_per_job)]


def _merge_short_jobs(jobs: Iterable[Job]) -> list[Job]:
    """Merge short jobs of one built-in model that differ only in training size, as those of a learning curve do.

    This applies only to models without batched training, whose fits need not have one size.

    A learning curve trains one model on several numbers of prototypes. Of the two jobs, the merged one keeps the cost
    of that which needs more memory.
    """
    merged_jobs: list[Job] = []
    latest_index: dict[object, int] = {}  # Of `merged_jobs`, for each model and data.
    for job in jobs:
        recipe = job.fits[0].recipe
        kind = _model_and_data_key(job.fits[0])
        if kind in latest_index and recipe.learner.model.built_in and not job.cost.batchable:
            earlier = merged_jobs[latest_index[kind]]
            larger = earlier if earlier.memory >= job.memory else job
            merged = replace(larger, fits=earlier.fits + job.fits)
            if merged.seconds <= _MIN_JOB_SECONDS:
                merged_jobs[latest_index[kind]] = merged
                continue
        latest_index[kind] = len(merged_jobs)
        merged_jobs.append(job)
    return merged_jobs


def _balanced_gpu_jobs(groups: Sequence[tuple[list[Fit], Cost]], gpu_memories: Sequence[int]) -> list[Job]:
    """Return jobs with the largest fit batches that still load all GPUs evenly.

    Large is better, because a GPU trains a large fit batch nearly as fast as a small one. Each of the `groups` holds
    fits that may be batched together, and the cost of one of them. `gpu_memories` are in bytes.
    """
    gpu_count = len(gpu_memories)
    mean_load_seconds = sum(len(fits) * cost.seconds for fits, cost in groups) / gpu_count
    for divisions in range(1, _MAX_LOAD_DIVISIONS + 1):
        jobs = []
        for fits, cost in groups:
            jobs += _gpu_jobs(fits, cost, min(gpu_memories), max_seconds=mean_load_seconds / divisions)
        if _makespan(jobs, gpu_count) <= _MAX_LOAD_RATIO * mean_load_seconds:
            break
    return jobs


def _gpu_jobs(fits: list[Fit], cost: Cost, gpu_bytes: int, max_seconds: float) -> list[Job]:
    """Divide a group into nearly equal jobs of one fit batch each, within the GPU's memory and about `max_seconds`."""
    max_fit_batch_size = 1
    if cost.batchable:
        fits_in_memory = int(_GPU_MEMORY_FRACTION * gpu_bytes) // cost.memory
        max_fit_batch_size = max(1, min(_MAX_GPU_FIT_BATCH, fits_in_memory))
    jobs_for_memory = len(fits) / max_fit_batch_size
    jobs_for_time = min(len(fits), len(fits) * cost.seconds / max_seconds)
    job_count = math.ceil(max(jobs_for_memory, jobs_for_time))
    edges = [len(fits) * index // job_count for index in range(job_count + 1)]
    return [Job(tuple(fits[start:end]), end - start, cost, on_gpu=True) for start, end in pairwise(edges)]


def _makespan(jobs: Iterable[Job], workers: int) -> float:
    """Return the seconds until the last worker ends, if a free worker always takes the longest job that is left."""
    loads = [0.0] * workers  # A heap, so the first load is the smallest.
    for seconds in sorted((job.seconds for job in jobs), reverse=True):
        heapq.heapreplace(loads, loads[0] + seconds)
    return max(loads)


def max_workers_for_memory(jobs: Sequence[Job], gpus: int = 0, *, in_process: bool = True) -> int:
    """Count the CPU workers that fit into the free memory, within any limit of a container or SLURM job.

    Args:
        jobs: The jobs to run. Any worker may get the largest one.
        gpus: The number of further workers, one for each GPU.
        in_process: Whether this process does the training, so that its libraries are already in memory.

    Returns:
        The number of CPU workers, at least 1.

    Raises:
        InputError: The largest job does not fit.
    """
    available_bytes = available_memory()
    # A GPU's fit batch is halved if it proves too large, so only a single fit must fit.
    job_by_bytes = {job.cost.memory if job.on_gpu else job.memory: job for job in jobs}
    largest_job_bytes = max(job_by_bytes)
    bytes_per_worker = largest_job_bytes + _WORKER_BYTES
    loaded_bytes = min(_WORKER_BYTES, psutil.Process().memory_info().rss) if in_process else 0
    needed_bytes = bytes_per_worker - loaded_bytes
    if needed_bytes > available_bytes:
        raise InputError(
            f"Training {job_by_bytes[largest_job_bytes].fits[0].recipe.name} needs about "
            f"{needed_bytes / 2**30:,.1f} GB of memory, and {available_bytes / 2**30:,.1f} GB is free. "
            "Use fewer lines, rows or epochs, or a smaller model. In a container or SLURM job, raise its memory limit."
        )
    gpu_worker_bytes = heapq.nlargest(gpus, (job.memory + _WORKER_BYTES for job in jobs if job.on_gpu))
    return max(1, (available_bytes - sum(gpu_worker_bytes)) // bytes_per_worker)
