"""The two sides of every comparison, set up for the same planned fits."""

import statistics
import time

import torch

from benchmarks.speed import baseline
from rnbench.execution.worker import make_trainer
from rnbench.planning.jobs import make_jobs
from rnbench.training.networks import ScaledNetwork, build


def stacks(plan, fits=None, cards=()):
    """The networks' fits, stacked as a run would stack them, each stack with its dataset."""
    for job in make_jobs(fits or plan.first_fits(), plan.datasets, cards=cards):
        if job.fits[0].recipe.model.network:
            for start in range(0, len(job.fits), job.width):
                yield job.fits[start : start + job.width], plan.datasets[job.fits[0].data]


def stacked(fits, dataset, device="cpu"):
    """The product's trainer, and the networks that it trains."""
    return make_trainer(fits, [fit.parts(dataset) for fit in fits], dataset, device)


def plain(fit, dataset, device="cpu"):
    """The baseline on the rows that the product would train on, and the scalers of those rows."""
    parts, recipe = fit.parts(dataset), fit.recipe
    module = build(recipe.model, recipe.options, len(dataset.channels), dataset.freq, fit.seed)
    name = recipe.model.name.removesuffix("-fixed")
    if recipe.model.built_in:
        stock = baseline.network(name, *dataset.X.shape[1:], **recipe.options)
        for theirs, ours in zip(stock.parameters(), module.parameters(), strict=True):
            theirs.data.copy_(ours)
        module = stock
    network = ScaledNetwork.around(module, parts.scaled_on.X, parts.scaled_on.y, recipe.settings)
    X, y = network.x_scaler.apply(parts.train.X), network.y_scaler.apply(parts.train.y)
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
