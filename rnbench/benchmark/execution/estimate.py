"""Estimates training times on this machine for a dry run, by timing a small part of the work.

A job is a group of fits (single trainings) of one model. Each job has a cost: a rough prediction of the seconds that
one of its fits takes. Here one job of each model is timed, and the costs of the others are scaled to match. A fit batch
is a set of fits that train at the same time. A recipe is a model with all its settings, and its learner is the object
that trains and times it. A dataset's fingerprint is a hash of its content. A fit's key is the hash that identifies it.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from rnbench.data import Dataset
from rnbench.fits.jobs import Job
from rnbench.registry import RANKING_PROTOCOL

# A job that needs more memory is not timed, and keeps its predicted cost. This keeps a dry run light.
LARGEST_TIMED_BYTES = 2**30


def estimate_fit_seconds(jobs: Sequence[Job], datasets: Mapping[str, Dataset]) -> dict[str, float]:
    """Return the seconds that each fit takes on one core, by the fit's key. `datasets` are keyed by fingerprint."""
    jobs_by_model: dict[tuple[str, str], list[Job]] = defaultdict(list)
    for job in jobs:
        jobs_by_model[job.fits[0].dataset_fingerprint, job.fits[0].recipe.name].append(job)
    seconds: dict[str, float] = {}
    for (fingerprint, _), model_jobs in jobs_by_model.items():
        # The longest job of the main protocol (the rule for splitting the data) is timed, if the model has one.
        timed_job = max(model_jobs, key=lambda job: (job.fits[0].split.protocol == RANKING_PROTOCOL, job.seconds))
        scale = _measured_to_predicted_time(timed_job, datasets[fingerprint])
        seconds |= {fit.key: scale * job.cost.seconds for job in model_jobs for fit in job.fits}
    return seconds


def _measured_to_predicted_time(job: Job, dataset: Dataset) -> float:
    """Time one fit of a job on the CPU, and divide by its predicted time. Return 1 if the job may not be timed."""
    recipe = job.fits[0].recipe
    # Users look at a plan before they trust it, so a dry run does not run their code.
    built_in = all(component.built_in for component in (recipe.learner.model, recipe.loss, recipe.augmentation))
    if job.memory > LARGEST_TIMED_BYTES or not built_in:
        return 1.0
    # Timing uses the CPU, so the size of a fit batch that was chosen for a GPU does not apply.
    fit_count = 1 if job.on_gpu else job.fit_batch_size
    # The trainings that prior data adds are of the same model, so the ratio without them holds for them too.
    tasks = [replace(fit, priors=()).task(dataset) for fit in job.fits[:fit_count]]
    cost = recipe.learner.cost(recipe, dataset, len(tasks[0].train)) if job.fits[0].priors else job.cost
    return recipe.learner.time(tasks, cost) / cost.seconds
