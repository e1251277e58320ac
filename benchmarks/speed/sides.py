"""Set up the two sides of a speed comparison for the same fits: rnbench's trainer, and plain PyTorch (baseline.py).

A fit is one model on one train/test split. rnbench trains a fit batch, which is several fits of one network, at once.
Plain PyTorch trains one fit at a time. Both trainers have a method `train_epoch`.
"""

import statistics
import time

import torch

from benchmarks.speed import baseline
from rnbench.fits.jobs import make_jobs
from rnbench.models.adapters.batched_training import make_trainer
from rnbench.models.contract import Placement
from rnbench.training.networks import ScaledNetwork, build


def fit_batches(plan, fits=None, gpu_memory=()):
    """Yield the networks' fit batches as `rnbench run` would form them, each with its dataset.

    Args:
        plan: The planned study.
        fits: The fits to group. By default, those that do not wait for a search for hyperparameters to advance.
        gpu_memory: The bytes of memory of each GPU. Empty for the CPU.
    """
    for job in make_jobs(fits or plan.first_fits(), plan.datasets, gpu_memories=gpu_memory):
        first_fit = job.fits[0]
        is_network = "epochs" in first_fit.recipe.resolved
        if is_network:
            for fit_batch in job.fit_batches:
                yield fit_batch, plan.datasets[first_fit.dataset_fingerprint]


def rnbench_trainer(fits, dataset, device="cpu", trainer_class=None):
    """Return rnbench's trainer for a fit batch, and the networks that it trains."""
    return make_trainer([fit.task(dataset) for fit in fits], Placement(device), trainer_class)


def plain_trainer(fit, dataset, device="cpu"):
    """Set up plain PyTorch with the initial weights and the scaled rows that rnbench would use for a fit.

    Returns:
        The trainer, and its network wrapped in the scalers, which predicts in the dataset's units.
    """
    task = fit.task(dataset)  # its `train` has the training rows, and `scaled_on` those that the scalers are fitted on
    recipe = fit.recipe  # the model with its options and training settings
    name = recipe.name.removesuffix("-fixed")  # `einn-fixed` differs from `einn` only in its loss
    module = build(recipe.learner.model, recipe.options, dataset.schema, fit.seed)
    if recipe.learner.model.built_in:
        _, channels, lines = dataset.X.shape
        plain_module = baseline.network(name, channels, lines, len(dataset.targets), **recipe.options)
        for plain_weights, weights in zip(plain_module.parameters(), module.parameters(), strict=True):
            plain_weights.data.copy_(weights)
        module = plain_module
    network = ScaledNetwork.with_fitted_scalers(module, task.scaled_on, recipe.settings.scaling)
    scaled_inputs = network.x_scaler.apply(task.train.X)
    scaled_responses = network.y_scaler.apply(task.train.Y.reshape(len(task.train), -1))
    X = torch.from_numpy(scaled_inputs).to(device)
    y = torch.from_numpy(scaled_responses).to(device)
    return baseline.Fit(name, module, X, y, recipe.settings.batch), network


def epoch_seconds(trainer, device="cpu", epochs=3):
    """Return the median wall-clock time of an epoch, after one epoch to warm up."""
    seconds = []
    for _ in range(1 + epochs):
        started = time.perf_counter()
        trainer.train_epoch()
        if device == "cuda":
            torch.cuda.synchronize()
        seconds.append(time.perf_counter() - started)
    return statistics.median(seconds[1:])
