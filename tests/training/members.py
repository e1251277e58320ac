"""Small stacks on random data."""

import numpy as np

from rnbench import registry
from rnbench.training.networks import ScaledNetwork, build
from rnbench.training.settings import Settings
from rnbench.training.trainer import Trainer


def member(name, seed, shape=(12, 5, 23), options=None, **settings):
    rows, channels, lines = shape
    model, rng = registry.get("model", name), np.random.default_rng(seed)
    settings = Settings(**{"batch": 5, "epochs": 40, "scaling": "channel", **model.recipe, **settings})
    X = rng.random(shape)
    y = 60 + 10 * np.sin(np.arange(lines) / 2) + 4 * X[:, 0] + rng.normal(size=(rows, lines))
    module = build(model, options or {}, channels, np.arange(lines), seed)
    return ScaledNetwork.around(module, X, y, settings).member(X, y, settings, seed)


def trainer_of(members, **options):
    return Trainer(members, registry.get("loss", members[0].settings.loss.name), **options)


def train(members, epochs, **options):
    trainer = trainer_of(members, **options)
    for _ in range(epochs):
        trainer.train_epoch()
    return trainer


def outputs(trainer):
    """`[fits, rows, lines]` for the training rows."""
    return trainer.evaluate(trainer.all_rows).cpu()
