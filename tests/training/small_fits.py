"""Helpers that set up and train small fits on random data. A fit is one network with its training set and seed."""

from importlib.util import find_spec

import numpy as np
import pytest
import torch

import rnbench
from rnbench import registry
from rnbench.fits.recipes import make_recipe
from rnbench.fits.suite import Suite
from rnbench.training.networks import ScaledNetwork, build
from rnbench.training.trainer import FitSetup, Trainer

# Without a GPU, `conftest.py` makes Triton interpret its kernels on the CPU.
TRITON_DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
needs_triton = pytest.mark.skipif(not find_spec("triton"), reason="Triton is not installed")
SUITE = Suite(name="small-fits", settings={"batch": 5, "epochs": 40, "scaling": "channel"})


def random_dataset(seed, shape, targets):
    """Return random inputs of a shape (rows, channels, lines), and wavy targets that depend on the first channel."""
    rows, _, lines = shape
    rng = np.random.default_rng(seed)
    X = 10 * rng.random(shape)
    first_target = 60 + 10 * np.sin(np.arange(lines) / 2) + 0.4 * X[:, 0] + rng.normal(size=(rows, lines))
    # Each further target is the one before, shifted by 3 lines and 10 dB lower.
    Y = np.stack([np.roll(first_target, 3 * index, axis=1) - 10 * index for index in range(targets)], axis=1)
    return rnbench.Dataset(X, Y, np.arange(lines), range(rows), target=list("abcd"[:targets]))


def make_fit(name, seed, shape=(12, 5, 23), options=None, targets=1, **settings):
    """Set up an untrained fit on a random dataset.

    Args:
        name: The registered model.
        seed: The seed of the data, the initial weights and the training.
        shape: The numbers of rows, channels and lines.
        options: Keyword arguments for the model's factory.
        targets: The number of spectra to predict, up to four.
        **settings: Training settings, or further options.
    """
    recipe = make_recipe(SUITE, name, settings | (options or {}))
    dataset = random_dataset(seed, shape, targets)
    module = build(recipe.learner.model, recipe.options, dataset.schema, seed)
    network = ScaledNetwork.with_fitted_scalers(module, dataset, recipe.settings.scaling)
    return FitSetup(network, dataset, recipe.settings, seed)


def scaled_data(fit):
    """Return a fit's scaled inputs [rows, channels, lines] and targets [rows, targets * lines] as tensors."""
    X = fit.network.x_scaler.apply(fit.train.X)
    y = fit.network.y_scaler.apply(fit.train.Y.reshape(len(fit.train), -1))
    return torch.from_numpy(X), torch.from_numpy(y)


def trainer_of(fits, factory=Trainer, **options):
    """Return an unused trainer of these fits. The options go to the `factory`, which is usually a trainer class."""
    loss = registry.get(registry.Loss, fits[0].settings.loss.name)
    return factory(fits, loss, **options)


def train(fits, epochs, **options):
    """Train fits for a number of epochs, and return their trainer. The options are those of `trainer_of`."""
    trainer = trainer_of(fits, **options)
    for _ in range(epochs):
        trainer.train_epoch()
    return trainer


def outputs(trainer):
    """Return the scaled predictions for the training rows, [fits, rows, targets * lines]."""
    return trainer.evaluate(trainer.all_rows).cpu()
