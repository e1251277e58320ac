"""Small stacks on random data."""

from importlib.util import find_spec

import numpy as np
import pytest
import torch

import rnbench
from rnbench import registry
from rnbench.fits.recipes import make_recipe
from rnbench.fits.suite import Suite
from rnbench.training.networks import ScaledNetwork, build
from rnbench.training.trainer import Member, Trainer

TRITON_DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
needs_triton = pytest.mark.skipif(not find_spec("triton"), reason="Triton is not installed")
SUITE = Suite(name="members", settings={"batch": 5, "epochs": 40, "scaling": "channel"})


def member(name, seed, shape=(12, 5, 23), options=None, targets=1, **settings):
    rows, _, lines = shape
    recipe, rng = make_recipe(SUITE, name, settings | (options or {})), np.random.default_rng(seed)
    X = 10 * rng.random(shape)
    y = 60 + 10 * np.sin(np.arange(lines) / 2) + 0.4 * X[:, 0] + rng.normal(size=(rows, lines))
    Y = np.stack([np.roll(y, 3 * index, axis=1) - 10 * index for index in range(targets)], axis=1)
    train = rnbench.Dataset(X, Y, np.arange(lines), range(rows), target=list("abcd"[:targets]))
    module = build(recipe.learner.model, recipe.options, train.schema, seed)
    return Member(ScaledNetwork.around(module, train, recipe.settings.scaling), train, recipe.settings, seed)


def scaled(own):
    """A member's scaled inputs and targets."""
    X, y = own.network.x_scaler.apply(own.train.X), own.network.y_scaler.apply(own.train.Y.reshape(len(own.train), -1))
    return torch.from_numpy(X), torch.from_numpy(y)


def trainer_of(members, kind=Trainer, **options):
    return kind(members, registry.get(registry.Loss, members[0].settings.loss.name), **options)


def train(members, epochs, **options):
    trainer = trainer_of(members, **options)
    for _ in range(epochs):
        trainer.train_epoch()
    return trainer


def outputs(trainer):
    """`[fits, rows, lines]` for the training rows."""
    return trainer.evaluate(trainer.all_rows).cpu()
