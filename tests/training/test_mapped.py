"""Plugins that stack through `torch.func`."""

import copy

import numpy as np
import pytest
import torch
from torch import nn
from torch.testing import assert_close

import rnbench
from rnbench.benchmark.execution import devices
from rnbench.benchmark.execution.worker import run_job
from rnbench.benchmark.planning.plan import make_plan
from rnbench.fits.jobs import make_jobs
from rnbench.training.generic_modules import find_vmap_problem
from rnbench.training.networks import seeded
from rnbench.training.trainer import epoch_row_order
from tests.studies import write_suite
from tests.training.small_fits import make_fit, outputs, scaled_data, train, trainer_of

pytestmark = pytest.mark.filterwarnings("ignore:There is a performance drop")


class Mixer(nn.Module):
    """It has buffers that learn and that do not, and tied, frozen and unused weights."""

    def __init__(self, channels, dropout=0.0):
        super().__init__()
        self.norm, self.conv = nn.BatchNorm1d(channels), nn.Conv1d(channels, 8, 3, padding=2, dilation=2)
        self.block = nn.TransformerEncoderLayer(8, 2, 16, dropout=0.0, activation="gelu", batch_first=True)
        self.again, self.dropout, self.head = self.block, nn.Dropout(dropout), nn.Linear(8, 1)
        self.unused, self.frozen = nn.Linear(2, 2), nn.Parameter(torch.rand(1), requires_grad=False)
        self.register_buffer("offset", torch.rand(8))

    def forward(self, x):
        x = self.block(self.conv(self.norm(x)).mT + self.offset)
        return self.head(self.dropout(self.again(self.dropout(x)))).squeeze(-1) + self.frozen


def test_each_fit_of_a_mapped_stack_trains_as_in_a_plain_loop():
    rnbench.model("plugin")(Mixer)
    setups = [make_fit("plugin", seed, lr=1e-3 * (1 + seed)) for seed in range(3)]
    models = [copy.deepcopy(setup.network.module) for setup in setups]
    trainer = train(setups, epochs=7)
    assert trainer.path == "torch.func"
    for setup, model, trained in zip(setups, models, trainer.network.unstack(), strict=True):
        (X, y), optimizer = scaled_data(setup), torch.optim.Adam(model.parameters(), setup.settings.lr)
        for epoch in range(7):
            for rows in torch.from_numpy(epoch_row_order(setup.seed, epoch, len(X))).split(5):
                optimizer.zero_grad()
                nn.functional.mse_loss(model(X[rows]), y[rows]).backward()
                optimizer.step()
        assert_close(trained.eval()(X), model.eval()(X), rtol=1e-4, atol=1e-4)


def test_dropout_depends_on_neither_the_stack_nor_a_resume():
    rnbench.model("plugin")(Mixer)

    def setups(*seeds, dropout=0.3):
        return [make_fit("plugin", seed, dropout=dropout) for seed in seeds]

    resumed = trainer_of(setups(0, 1))
    resumed.load_state_dict(train(setups(0, 1), epochs=1).state_dict())
    resumed.train_epoch()
    assert_close(outputs(resumed)[1], outputs(train(setups(1), 2, compiled=False))[0], rtol=1e-4, atol=1e-4)
    assert (outputs(resumed)[1] - outputs(train(setups(1, dropout=0.0), 2))[0]).abs().max() > 1e-2


def test_mapped_dropout_keeps_its_share_and_differs_between_layers_and_steps():
    seen = []

    class Twice(nn.Linear):
        def forward(self, x):
            seen.extend(
                nn.functional.dropout(torch.ones(20_000), 0.25, self.training, inplace) for inplace in (False, True)
            )
            return super().forward(x[:, 0])

    rnbench.model("plugin")(lambda lines: Twice(lines, lines))
    train([make_fit("plugin", 0)], epochs=1, compiled=False)
    drawn = torch.stack(seen[-4:]).numpy()
    np.testing.assert_allclose(np.unique(drawn), [0, 4 / 3], rtol=1e-6)
    np.testing.assert_allclose(drawn.mean(axis=1), 1, atol=0.02)
    np.testing.assert_allclose(np.corrcoef(drawn), np.eye(4), atol=0.03)


class Odd(nn.Module):
    def __init__(self, lines, oddity="none"):
        super().__init__()
        self.linear, self.oddity, self.hidden_constant = nn.Linear(lines, lines), oddity, torch.rand(lines)
        self.register_buffer("level", torch.zeros(lines))

    def forward(self, x):
        y = self.linear(x[:, 0])
        if self.oddity == "branch" and y.sum() > 0:
            return -y
        if self.oddity == "noise" and self.training:
            return y + torch.randn_like(y)
        if self.oddity == "replaced buffer" and self.training:
            self.level = y.detach().mean(0)
        return y + self.level + (self.hidden_constant if self.oddity == "constant" else 0)


@pytest.mark.parametrize(
    ("oddity", "reason"),
    [
        ("branch", "cannot map it"),
        ("noise", "cannot map it"),
        ("constant", "otherwise in a stack"),
        ("replaced buffer", "otherwise in a stack"),
    ],
)
def test_a_network_that_would_map_wrongly_is_found_out(oddity, reason):
    def make(seed):
        with seeded(seed):
            return Odd(6, oddity)

    assert reason in find_vmap_problem(make, 2, 6)


def test_plugins_are_stacked_for_a_gpu_only_if_they_map(small, tmp_path, monkeypatch):
    rnbench.model("maps")(Odd)
    rnbench.model("branches")(lambda lines: Odd(lines, "branch"))
    plan = make_plan(write_suite(tmp_path, models=["maps", "branches"], protocols={"grouped": 3}), data=small)
    (samples,) = plan.datasets.values()
    on_cpu, on_gpu = (make_jobs(plan.first_fits(), plan.datasets, gpu_memories=cards) for cards in ([], [2**34]))
    assert {job.fit_batch_size for job in on_cpu} == {1}
    assert {(job.fits[0].recipe.name, job.fit_batch_size) for job in on_gpu} == {("maps", 3), ("branches", 1)}

    monkeypatch.setattr(devices, "gpus", lambda: [devices.cpu()])
    alone, stacked = (
        {record.fit_id: record for job in jobs for update in run_job(job, samples) for record in update.records}
        for jobs in (on_cpu, on_gpu)
    )
    assert sorted(record.path for record in stacked.values()) == ["module"] * 3 + ["torch.func"] * 3
    for key, record in alone.items():
        np.testing.assert_allclose(stacked[key].y_pred, record.y_pred, rtol=1e-5)
