"""The stacked path against stock `torch.nn` layers and `torch.optim`, which share no code with it."""

from contextlib import nullcontext

import numpy as np
import pytest
import torch
from torch import nn
from torch.testing import assert_close

from benchmarks.speed import baseline
from rnbench.training import dropout_masks
from rnbench.training.backends.numba.gru import FusedGru
from rnbench.training.batched_layers import BatchedDropout
from rnbench.training.kernel_validation import TritonTrainer
from rnbench.training.networks import seeded
from rnbench.training.trainer import epoch_row_order
from tests.training.einn_reference import EinnReference
from tests.training.small_fits import TRITON_DEVICE, make_fit, needs_triton, outputs, scaled_data, trainer_of

# Rows, channels and lines; batch; hidden units or filters; targets. Each has five batches, and the last is short.
SIZES = [((13, 5, 23), 3, 7, 1), ((33, 17, 38), 7, 100, 1), ((42, 30, 141), 10, None, 1), ((13, 5, 23), 3, 20, 3)]
# Triton's interpreter is slow.
TINY = ((9, 3, 5), 2, 7, 2)
FUSED = {"factory": TritonTrainer, "device": TRITON_DEVICE}
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
PATHS = {
    "numba": ({"compiled": True}, SIZES, ()),
    "torch": ({"compiled": False}, SIZES, ()),
    "triton": (FUSED, [TINY], needs_triton),
    "torch on a GPU": ({"device": "cuda"}, SIZES, needs_gpu),
    "triton on a GPU": (FUSED, SIZES, [needs_gpu, needs_triton]),
}
CASES = [
    pytest.param(name, size, path, id=f"{name}-{label}-{size}", marks=marks)
    for label, (path, sizes, marks) in PATHS.items()
    for size in sizes
    for name in baseline.SIX
]
WIDE_SCANS = [
    pytest.param("lstm", ((4, 2, lines), 3, hidden, 1), FUSED, id=f"triton-{hidden} units", marks=needs_triton)
    for lines, hidden in [(2, 1), (17, 64), (3, 100), (3, 128), (3, 129)]
]


class SharedDropout(nn.Module):
    """Stock dropout's arithmetic on the mask that the stack draws."""

    def __init__(self, trainer, fit, channels_first):
        super().__init__()
        (stage,) = [stage for stage in trainer.network.batched_layers if isinstance(stage, BatchedDropout)]
        self.seed, self.position, self.step = int(trainer.context.seeds[fit]), stage.index, 0
        self.turn = (lambda x: x.mT) if channels_first else (lambda x: x)

    def forward(self, x):
        if not self.training:
            return x
        stream, x = dropout_masks.stream_keys(self.seed, self.step, self.position), self.turn(x)
        self.step += 1
        kept = dropout_masks.is_kept(stream, np.arange(x.numel()), dropout_masks.drop_threshold(0.4)).reshape(x.shape)
        return self.turn(x * torch.from_numpy(kept) / 0.6)


def stock_twin(name, setup, options, trainer, fit):
    model = baseline.network(name, *setup.train.X.shape[1:], len(setup.train.targets), **options)
    for theirs, ours in zip(model.parameters(), setup.network.module.parameters(), strict=True):
        assert theirs.shape == ours.shape
        theirs.data.copy_(ours)
    if hasattr(model, "dropout"):
        model.dropout = SharedDropout(trainer, fit, channels_first=name == "afw-cnn")
    twin = baseline.Fit(name, model, *scaled_data(setup), setup.settings.batch)
    if name == "einn":
        twin.loss = EinnReference(model, twin.X, twin.y, setup).loss
    return twin


def both(name, size, path):
    shape, batch, width, targets = size
    key = "hidden" if "lstm" in name else None if name == "afw-cnn" else "filters"
    options = {key: width} if key and width else {}
    setups = [make_fit(name, seed, shape, options, targets, batch=batch) for seed in range(2)]
    trainer = trainer_of(setups, **path)
    return trainer, [stock_twin(name, setup, options, trainer, fit) for fit, setup in enumerate(setups)]


@torch.no_grad()
def stock_outputs(twins):
    result = torch.stack([twin.model.eval()(twin.X) for twin in twins])
    for twin in twins:
        twin.model.train()
    return result


@pytest.mark.parametrize(("name", "size", "path"), CASES + WIDE_SCANS)
def test_outputs_and_gradients(name, size, path):
    trainer, twins = both(name, size, path)
    assert_close(outputs(trainer), stock_outputs(twins))

    rows = torch.arange(size[1])
    trainer.step(trainer.all_rows[:, rows])
    # After one step the first moment is the gradient (SGD) or a tenth of it (Adam).
    for weight, moments in trainer.optimizer.moments.items():
        weight.data.copy_(moments[:, 0].view(weight.shape) * (1 if name == "afw-cnn" else 10))
    for gradients, twin in zip(trainer.network.unstack(), twins, strict=True):
        twin.loss(rows).backward()
        for ours, theirs in zip(gradients.parameters(), twin.model.parameters(), strict=True):
            assert_close(ours.data, theirs.grad, rtol=1e-4, atol=1e-5 * theirs.grad.abs().max().item())


@pytest.mark.parametrize(("name", "size", "path"), CASES)
def test_twenty_steps(name, size, path):
    trainer, twins = both(name, size, path)
    untrained = outputs(trainer)
    for epoch in range(4):
        trainer.train_epoch()
        for seed, twin in enumerate(twins):
            twin.train_epoch(torch.from_numpy(epoch_row_order(seed, epoch, trainer.rows)))
    assert int(trainer.context.step) == 20
    assert (outputs(trainer) - untrained).abs().max() > 1e-2
    assert_close(outputs(trainer), stock_outputs(twins), rtol=1e-4, atol=1e-4)


def test_the_learning_rate_falls_every_ten_epochs():
    trainer, twins = both("cnn", ((3, 2, 8), 3, 4, 1), {})
    for epoch in range(25):
        trainer.train_epoch()
        for seed, twin in enumerate(twins):
            twin.train_epoch(torch.from_numpy(epoch_row_order(seed, epoch, 3)))
    assert_close(outputs(trainer), stock_outputs(twins), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((7, 23, 5), {"batch_first": True}),
        ((23, 3, 5), {"num_layers": 3, "bidirectional": True, "dropout": 0.3}),
        ((1, 5), {"num_layers": 2, "bias": False}),
    ],
)
def test_a_fused_gru_is_the_stock_one(shape, options):
    def results(mode):
        with seeded(0), mode:
            gru, x = nn.GRU(5, 37, **options), torch.randn(shape, requires_grad=True)
            first = torch.randn_like(gru(x)[1], requires_grad=True)
            states, last = gru(x, first)
        loss = states.relu_().square().sum() + last.sin().sum()
        return [states, last, *torch.autograd.grad(loss, [x, first, *gru.parameters()])]

    ours, theirs = results(FusedGru()), results(nullcontext())
    assert not torch.equal(ours[0], theirs[0]), "the very same rounding means that the stock GRU ran twice"
    assert_close(ours, theirs, rtol=1e-4, atol=1e-5)
