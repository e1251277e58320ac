"""Weight decay, early stopping and the diagonal gate, against a plain loop over `torch.optim`."""

import copy
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn
from torch.testing import assert_close

import rnbench
from rnbench.training.kernel_validation import TritonTrainer, make_gpu_trainer
from rnbench.training.trainer import epoch_row_order
from tests.training.small_fits import TRITON_DEVICE, make_fit, needs_triton, scaled_data, trainer_of

SHAPE = (7, 3, 8)
SMALL = {"filters": 3, "dropout": 0.0, "gate": "diagonal"}
OPTIMIZERS = {"adam": torch.optim.Adam, "adamw": torch.optim.AdamW, "sgd": torch.optim.SGD}
# The model, how many fits train together, the trainer's arguments, and the path that it must then take.
PATHS = [
    ("afw-cnn", 2, {}, "numba"),
    ("afw-cnn", 2, {"compiled": False}, "torch"),
    pytest.param("afw-cnn", 2, {"factory": TritonTrainer, "device": TRITON_DEVICE}, "triton", marks=needs_triton),
    ("plugin", 1, {}, "module"),
    ("plugin", 1, {"compiled": False}, "module"),
    ("plugin", 2, {}, "torch.func"),
]


@pytest.fixture(autouse=True)
def plugin(own_registry):
    @rnbench.model("plugin")
    def normed(channels, lines, **unused):
        return nn.Sequential(nn.BatchNorm1d(channels), nn.Flatten(), nn.Tanh(), nn.Linear(channels * lines, lines))


def plain_epochs(setup, **options):
    """Yields a copy of the fit's network after each epoch of a plain loop."""
    network, (X, y) = copy.deepcopy(setup.network), scaled_data(setup)
    options |= {"momentum": 0.9} if setup.settings.optimizer == "sgd" else {}
    optimizer = OPTIMIZERS[setup.settings.optimizer](network.module.parameters(), lr=setup.settings.lr, **options)
    for epoch in range(setup.settings.epochs):
        for rows in torch.from_numpy(epoch_row_order(setup.seed, epoch, len(X))).split(setup.settings.batch):
            optimizer.zero_grad()
            nn.functional.mse_loss(network.module(X[rows]), y[rows]).backward()
            optimizer.step()
        yield copy.deepcopy(network)


def finish(trainer):
    while not trainer.finished:
        trainer.train_epoch()
    trainer.unstack()
    return trainer


def assert_same_weights(setup, expected):
    assert_close(setup.network.module.cpu().state_dict(), expected.module.state_dict(), rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize(("name", "fits", "how", "path"), PATHS)
@pytest.mark.parametrize(
    "stack",
    [
        [("adamw", {"weight_decay": 2.0}), ("adam", {"weight_decay": 0.1})],
        [("adamw", {}), ("adam", {})],
        [("sgd", {"weight_decay": 0.5}), ("sgd", {})],
    ],
)
def test_each_fit_decays_as_in_torch_optim(name, fits, how, path, stack):
    settings = {"lr": 0.02, "epochs": 4, "scaling": "centred"}
    setups = [
        make_fit(name, seed, SHAPE, SMALL, optimizer=optimizer, **decay, **settings)
        for seed, (optimizer, decay) in enumerate(stack[:fits])
    ]
    expected = [list(plain_epochs(setup, **decay))[-1] for setup, (_, decay) in zip(setups, stack, strict=False)]
    assert finish(trainer_of(setups, **how)).path.startswith(path)
    for setup, network in zip(setups, expected, strict=True):
        assert_same_weights(setup, network)


def stopping_fits(name, fits, options=SMALL):
    """They differ in their patience, and in how many rows tell them to stop."""
    settings = {"optimizer": "adam", "lr": 0.03, "epochs": 30, "scaling": "centred"}
    return [
        replace(
            make_fit(name, seed, SHAPE, options, early_stopping=patience, **settings),
            validation=make_fit(name, seed + 10, (rows, *SHAPE[1:]), options).train,
        )
        for seed, patience, rows in [(0, 1, 3), (1, 4, 8)][-fits:]
    ]


@pytest.mark.parametrize(("name", "fits", "how", "path"), PATHS)
def test_each_fit_keeps_its_best_weights_and_stops(name, fits, how, path):
    setups, expected, ends = stopping_fits(name, fits), [], []
    for setup in setups:
        best = (np.inf, 0, None)
        for epoch, network in enumerate(plain_epochs(setup), 1):
            best = min(best, (np.mean((network.predict(setup.validation) - setup.validation.y) ** 2), epoch, network))
            if epoch - best[1] == setup.settings.early_stopping:
                break
        expected.append(best[1:])
        ends.append(epoch)
    trainer = finish(trainer_of(setups, **how))
    assert trainer.path.startswith(path) and trainer.epoch == max(ends) < 30
    for setup, curves, (epoch, network) in zip(setups, trainer.curves(), expected, strict=True):
        assert len(curves["loss"]) == epoch
        assert_same_weights(setup, network)


@pytest.mark.parametrize("name", ["afw-lstm", "einn"])
def test_early_stopping_ends_a_fit_that_is_otherwise_the_same_and_survives_a_checkpoint(name):
    whole, halted, resumed = (stopping_fits(name, 2, {}) for _ in range(3))
    done, first, second = finish(trainer_of(whole)), trainer_of(halted), trainer_of(resumed)
    for _ in range(done.epoch - 1):
        first.train_epoch()
    second.load_state_dict(first.state_dict())
    assert finish(second).kept_epochs == done.kept_epochs
    for setup, again, epochs, fresh in zip(whole, resumed, done.kept_epochs, stopping_fits(name, 2, {}), strict=True):
        finish(
            trainer_of([replace(fresh, validation=None, settings=fresh.settings.model_copy(update={"epochs": epochs}))])
        )
        assert_same_weights(again, setup.network)
        assert_same_weights(fresh, setup.network)


@needs_triton
def test_the_kernels_pass_their_proof_with_decay_and_stopping():
    setups = stopping_fits("afw-cnn", 2)
    setups[1] = replace(setups[1], settings=setups[1].settings.model_copy(update={"optimizer": "adamw"}))
    trainer = trainer_of(setups, factory=make_gpu_trainer, device=TRITON_DEVICE)
    assert (trainer.path, trainer.fallback) == ("triton", "")
