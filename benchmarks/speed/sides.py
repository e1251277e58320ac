"""The two sides of every comparison, set up for the same planned fits."""

import statistics
import time

import torch

from benchmarks.speed import baseline
from rnbench.fits.jobs import make_jobs
from rnbench.models.adapters.batched_training import make_trainer
from rnbench.models.contract import Placement
from rnbench.training.networks import ScaledNetwork, build


def stacks(plan, fits=None, cards=()):
    """The networks' fits, stacked as a run would stack them, each stack with its dataset."""
    for job in make_jobs(fits or plan.first_fits(), plan.datasets, cards=cards):
        if "epochs" in job.fits[0].recipe.resolved:
            for stack in job.fit_batches:
                yield stack, plan.datasets[job.fits[0].dataset_fingerprint]


def stacked(fits, dataset, device="cpu", kind=None):
    """The product's trainer, and the networks that it trains."""
    return make_trainer([fit.task(dataset) for fit in fits], Placement(device), kind)


def plain(fit, dataset, device="cpu"):
    """The baseline on the rows that the product would train on, and the scalers of those rows."""
    task, recipe = fit.task(dataset), fit.recipe
    module = build(recipe.learner.model, recipe.options, dataset.schema, fit.seed)
    name = recipe.name.removesuffix("-fixed")
    if recipe.learner.model.built_in:
        stock = baseline.network(name, *dataset.X.shape[1:], len(dataset.targets), **recipe.options)
        for theirs, ours in zip(stock.parameters(), module.parameters(), strict=True):
            theirs.data.copy_(ours)
        module = stock
    network = ScaledNetwork.with_fitted_scalers(module, task.scaled_on, recipe.settings.scaling)
    X, y = network.x_scaler.apply(task.train.X), network.y_scaler.apply(task.train.Y.reshape(len(task.train), -1))
    X, y = (torch.from_numpy(array).to(device) for array in (X, y))
    return baseline.Fit(name, module, X, y, recipe.settings.batch), network


def epoch_seconds(side, device="cpu", epochs=3):
    """The steady state: the median epoch after one to warm up."""
    times = []
    for _ in range(1 + epochs):
        started = time.perf_counter()
        side.train_epoch()
        if device == "cuda":
            torch.cuda.synchronize()
        times.append(time.perf_counter() - started)
    return statistics.median(times[1:])
