import copy
import os
import shutil
import subprocess
import sys
import weakref
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn
from torch.testing import assert_close

import rnbench
from benchmarks.speed.baseline import SIX
from rnbench.training import dropout_masks
from rnbench.training.fit_batch import FitBatch, match_layers
from rnbench.training.generic_modules import SingleModule
from rnbench.training.trainer import epoch_row_order
from tests.training.small_fits import make_fit, outputs, scaled_data, train, trainer_of


@pytest.mark.parametrize("name", SIX)
def test_a_fit_does_not_depend_on_its_stack(name):
    alone = train([make_fit(name, 1)], epochs=7)
    among = train([make_fit(name, 0, lr=0.05), make_fit(name, 1), make_fit(name, 2)], epochs=7)
    assert_close(outputs(among)[1], outputs(alone)[0], rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("compiled", [True, False])
@pytest.mark.parametrize("name", SIX)
def test_a_diverging_fit_fails_alone(name, compiled):
    alone = train([make_fit(name, 1, optimizer="sgd")], epochs=4, compiled=compiled)
    pair = train(
        [make_fit(name, 0, optimizer="sgd", lr=1e30), make_fit(name, 1, optimizer="sgd")], 4, compiled=compiled
    )
    assert not np.isfinite(pair.curves()[0]["loss"]).all()
    assert_close(outputs(pair)[1], outputs(alone)[0])


def batch_normed(channels, lines):
    return nn.Sequential(nn.BatchNorm1d(channels), nn.Dropout(0.3), nn.Flatten(), nn.Linear(channels * lines, lines))


@pytest.mark.parametrize("name", ["afw-lstm", "afw-cnn", "einn", "plugin"])
def test_training_carries_on_exactly_from_a_saved_state(name):
    rnbench.model("plugin")(batch_normed)
    whole, resumed = train([make_fit(name, 0)], epochs=4), trainer_of([make_fit(name, 0)])
    resumed.load_state_dict(train([make_fit(name, 0)], epochs=2).state_dict())
    resumed.train_epoch()
    resumed.train_epoch()
    assert torch.equal(outputs(resumed), outputs(whole))
    np.testing.assert_array_equal(resumed.curves()[0]["loss"], whole.curves()[0]["loss"])


class Gru(nn.Module):
    def __init__(self, channels):
        super().__init__()
        self.norm, self.gru, self.head = (
            nn.BatchNorm1d(channels),
            nn.GRU(channels, 6, batch_first=True),
            nn.Linear(6, 1),
        )
        self.unused, self.frozen = nn.Linear(2, 2), nn.Parameter(torch.ones(1), requires_grad=False)

    def forward(self, x):
        return self.head(self.gru(self.norm(x).mT)[0]).squeeze(-1) * self.frozen


def stock_sequence(channels, lines):
    return nn.Sequential(
        *(nn.ReLU(), nn.Conv1d(channels, 70, 5, padding=2), nn.ReLU(), nn.Conv1d(70, 3, 4, padding="same")),
        *(nn.Flatten(), nn.Linear(3 * lines, 150), nn.ReLU(), nn.Linear(150, lines)),
    )


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize("compiled", [True, False])
@pytest.mark.parametrize(("factory", "kind"), [(Gru, SingleModule), (stock_sequence, FitBatch)])
def test_a_plugin_trains_as_in_a_plain_loop(factory, kind, compiled):
    rnbench.model("plugin")(factory)
    setup = make_fit("plugin", 3)
    model, X, y = copy.deepcopy(setup.network.module), *scaled_data(setup)
    optimizer = torch.optim.Adam(model.parameters())
    for epoch in range(7):
        for rows in torch.from_numpy(epoch_row_order(3, epoch, len(X))).split(5):
            optimizer.zero_grad()
            nn.functional.mse_loss(model(X[rows]), y[rows]).backward()
            optimizer.step()
    trainer = train([setup], epochs=7, compiled=compiled)
    assert isinstance(trainer.network, kind)
    assert_close(trainer.network.unstack()[0].eval()(X), model.eval()(X), rtol=1e-4, atol=1e-4)


def test_a_sequence_that_only_looks_ordinary_is_not_stacked():
    def sequence(*front):
        return nn.Sequential(*front, nn.Flatten(), nn.Linear(8, 4))

    hooked, frozen, tied = sequence(), sequence(), nn.Conv1d(2, 2, 1)
    hooked[1].register_forward_hook(lambda module, x, out: 2 * out)
    frozen[1].bias.requires_grad_(False)
    wrapped = sequence(nn.Conv1d(2, 2, 3, padding=1, padding_mode="circular"))
    assert match_layers(sequence(tied), 2, 4)
    for module in (hooked, frozen, wrapped, sequence(tied, tied), sequence(nn.Conv1d(2, 2, 1, groups=2))):
        assert match_layers(module, 2, 4) is None


def test_dropout_masks_are_fair_and_unrelated():
    def mask(seed, step, layer):
        return dropout_masks.is_kept(
            dropout_masks.stream_keys(seed, step, layer), np.arange(100_000), dropout_masks.drop_threshold(0.4)
        )

    seed = 2**61 + 12345
    drawn = np.array([mask(seed, 0, 1), mask(seed, 1, 1), mask(seed, 0, 2), mask(seed + 1, 0, 1)])
    drawn = np.vstack([drawn, *(np.roll(drawn[0], lag) for lag in (1, 2, 64))])
    np.testing.assert_allclose(drawn.mean(axis=1), 0.6, atol=0.006)
    np.testing.assert_allclose(np.corrcoef(drawn), np.eye(len(drawn)), atol=0.015)


def test_training_leaves_the_global_generator_alone():
    rnbench.model("plugin")(batch_normed)
    before = torch.get_rng_state()
    train([make_fit("plugin", 0)], epochs=1)
    assert torch.equal(torch.get_rng_state(), before)


@pytest.mark.parametrize("name", SIX)
def test_a_portable_step_never_reads_a_value_on_the_host(name):
    """Meta tensors have no values, so anything that would synchronise with a GPU raises."""
    trainer = trainer_of([make_fit(name, seed, (4, 3, 5)) for seed in range(2)], device="meta")
    trainer.step(trainer.all_rows[:, :2])
    assert trainer.epoch_means.is_meta


def test_a_trainer_is_freed_without_the_garbage_collector():
    trainer = train([make_fit("einn", 0)], epochs=1, compiled=False)
    alive = weakref.ref(trainer)
    del trainer
    assert alive() is None


def test_kernels_compile_where_no_cache_can_be_written(tmp_path):
    """Files stand where the folders would go, which stops even root."""
    for name in ("__pycache__", "home"):
        (tmp_path / name).touch()
    code = (
        "from rnbench.training.backends.numba.simd import kernel\n@kernel\ndef twice(x): return 2 * x\nprint(twice(4))"
    )
    (tmp_path / "script.py").write_text(code)
    nowhere = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), str(tmp_path / "home"))
    done = subprocess.run([sys.executable, tmp_path / "script.py"], capture_output=True, env=os.environ | nowhere)
    assert done.stdout.strip() == b"8", done.stderr


def test_a_cached_kernel_follows_a_change_in_another_file(tmp_path):
    shutil.copytree(Path(rnbench.__file__).parent, tmp_path / "rnbench", ignore=shutil.ignore_patterns("__pycache__"))
    (tmp_path / "script.py").write_text(
        "from rnbench.training.backends.numba.simd import kernel\nfrom rnbench.training.settings import BETA1\n"
        "@kernel\ndef beta(): return BETA1\nprint(beta())"
    )
    assert subprocess.check_output([sys.executable, tmp_path / "script.py"]).strip() == b"0.9"
    assert list(tmp_path.glob("__pycache__/*beta*"))
    with (tmp_path / "rnbench" / "training" / "settings.py").open("a") as settings:
        settings.write("BETA1 = 0.5\n")
    assert subprocess.check_output([sys.executable, tmp_path / "script.py"]).strip() == b"0.5"


def test_training_needs_neither_ray_nor_wandb():
    code = (
        "import sys; sys.modules['ray'] = sys.modules['wandb'] = None\n"
        "from tests.training.small_fits import scaled_data, make_fit, train\n"
        "print(train([make_fit('lstm', 0)], epochs=1).epoch)"
    )
    root = rnbench.__path__[0] + "/.."
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, cwd=root).stdout == "1\n"
