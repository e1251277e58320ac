"""Time one training epoch of each network on one CPU core, in rnbench and in plain PyTorch.

Each case is a variation of the suite `einn`, on simulated or random data. rnbench trains several fits of a network at
once, so its time is divided by their number. The "floor" is the time that the epoch's matrix products alone would take
at the core's peak rate. All times are processor time, in milliseconds for one fit.

    python -m benchmarks.speed.cpu [CASE...] [--data FILE]
"""

import argparse
import tempfile
import time
import timeit
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd
import torch
import yaml
from torch import nn

import rnbench
from benchmarks.speed import sides
from benchmarks.speed.baseline import SIX
from rnbench.benchmark.planning.plan import make_plan
from rnbench.models.adapters.batched_training import one_core
from rnbench.models.layers import Readout
from rnbench.training.backends.numba.matmul import add_product
from rnbench.training.batched_layers import BatchedDense, BatchedLSTM


@rnbench.model("plugin-sequence")
def sequence(channels, lines):
    """Build a user's network of stock layers in an `nn.Sequential`, which allows batched training."""
    return nn.Sequential(
        nn.Conv1d(channels, 128, 5, padding=2),
        nn.ReLU(),
        nn.MaxPool1d(2),
        nn.Flatten(),
        nn.Linear(128 * (lines // 2), 256),
        nn.ReLU(),
        nn.Linear(256, lines),
    )


@rnbench.model("plugin-gru")
class Gru(nn.Module):
    """A user's network of stock layers in a class, which rnbench trains one fit at a time."""

    def __init__(self, channels):
        super().__init__()
        self.gru = nn.GRU(channels, 64, batch_first=True)
        self.head = nn.Linear(64, 1)

    def forward(self, x):
        return self.head(self.gru(x.mT)[0]).squeeze(-1)


class GruLayer(nn.GRU):
    """A GRU along frequency that takes and returns [rows, channels, lines], for use in an `nn.Sequential`."""

    def forward(self, x):
        return super().forward(x.mT)[0].mT


@rnbench.model("plugin-gru-sequence")
def gru_sequence(channels):
    """Build the built-in `lstm` with a GRU in place of the LSTM."""
    return nn.Sequential(GruLayer(channels, 64, batch_first=True), nn.Dropout(0.4), Readout(64))


@rnbench.model("plugin-tiny")
def tiny(channels):
    """Build a network so small that only the overhead of the training loop is left."""
    return nn.Sequential(nn.Conv1d(channels, 4, 1), nn.Tanh(), nn.Conv1d(4, 1, 1), nn.Flatten())


@rnbench.dataset("wide")
def wide():
    """Make random data with 64 channels and 801 lines."""
    rng = np.random.default_rng(0)
    X = rng.random((20, 64, 801))
    y = rng.random((20, 801))
    return rnbench.Dataset(X, y, np.arange(801), np.arange(20))


@rnbench.dataset("four-targets")
def four_targets():
    """Make random data of the size of `einn`'s, but with four microphones."""
    rng = np.random.default_rng(0)
    X = rng.random((20, 30, 141))
    y = rng.random((20, 4, 141))
    return rnbench.Dataset(X, y, np.arange(141), np.arange(20), target=list("abcd"))


BASE_SUITE = {"extends": "einn", "models": list(SIX), "protocols": {"grouped": 10}}
# A hidden size that is not a power of two.
ODD_SIZED_MODELS = [{"model": name, "settings": {"hidden": 100} if "lstm" in name else {}} for name in SIX]
# The keys of the base suite that each case replaces.
CASES = {
    "afw": {"extends": "afw"},
    "einn": {},
    "wide": {"data": "wide", "rows": {"train": 80}},
    "targets": {"data": "four-targets"},
    "odd": {"models": ODD_SIZED_MODELS, "settings": {"batch": 7}},
    "single": {"protocols": {"grouped": 1}},
    "plugins": {
        "models": ["plugin-sequence", "plugin-gru", "plugin-gru-sequence", "plugin-tiny"],
        "protocols": {"grouped": 3},
    },
}


def peak_flops():
    """Measure the core's floating-point operations per second, on a matrix product that stays in its cache."""
    rows = 384
    width = 64
    product = torch.zeros((rows, width)).numpy()
    left = torch.zeros((rows, width)).numpy()
    right = torch.zeros((width, width)).numpy()
    fastest = min(timeit.repeat(lambda: add_product(product, left, right), number=1, repeat=2000))
    return 2 * rows * width * width / fastest


def epoch_flops(trainer):
    """Count the floating-point operations in the matrix products of one fit's epoch, or NaN if they are unknown.

    A weight costs a multiplication and an addition each time it is used, in each of three passes: forward, the weights'
    gradient, and the inputs' gradient. The first layer with weights needs no gradient of its inputs.
    """
    flops_per_row = 0
    is_first_layer = True
    for stage in getattr(trainer.network, "batched_layers", []):
        # Each weight has a leading axis of fits. An LSTM has two matrices, for its input and its state, and any other
        # layer has at most one. The biases follow, and are not counted.
        matrices = stage.weights[:2] if isinstance(stage, BatchedLSTM) else stage.weights[:1]
        for index, matrix in enumerate(matrices):
            uses = 1 if isinstance(stage, BatchedDense) else stage.shape[-1]  # other layers apply it at every line
            is_recurrent = index > 0
            passes = 2 if is_first_layer and not is_recurrent else 3
            flops_per_row += 2 * matrix[0].numel() * uses * passes
        if stage.weights:
            is_first_layer = False
    return flops_per_row * trainer.rows or np.nan


def time_epochs_alternately(plain_trainer, rnbench_trainer, epochs=3):
    """Return each trainer's median processor seconds for an epoch, after one epoch to warm up.

    The trainers take turns, so that a change in the machine's load affects both.
    """
    plain_seconds = []
    rnbench_seconds = []
    for _ in range(1 + epochs):
        plain_seconds.append(timeit.timeit(plain_trainer.train_epoch, number=1, timer=time.process_time))
        with one_core():
            rnbench_seconds.append(timeit.timeit(rnbench_trainer.train_epoch, number=1, timer=time.process_time))
    return np.median(plain_seconds[1:]), np.median(rnbench_seconds[1:])


def plan_case(case):
    """Plan the study of the base suite with a case's changes."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "case.yaml")
        path.write_text(yaml.safe_dump(BASE_SUITE | case))
        return make_plan(path)


def measure(case):
    """Return a table of the milliseconds for one epoch of one fit, with a row for each model and for their sum."""
    plan = plan_case(case)
    peak = peak_flops()
    seconds_by_model = defaultdict(list)
    # A fit is one model on one train/test split, and a fit batch is the fits that rnbench trains at once.
    for fits, dataset in sides.fit_batches(plan):
        rnbench_trainer, _networks = sides.rnbench_trainer(fits, dataset)
        plain_trainer = sides.plain_trainer(fits[0], dataset)[0]
        plain_seconds, fit_batch_seconds = time_epochs_alternately(plain_trainer, rnbench_trainer)
        seconds_per_fit = (plain_seconds, fit_batch_seconds / len(fits), epoch_flops(rnbench_trainer) / peak)
        # One entry for each fit, so that the mean weights a fit batch by its size.
        seconds_by_model[fits[0].recipe.name] += [seconds_per_fit] * len(fits)

    milliseconds = {model: 1e3 * np.mean(seconds, axis=0) for model, seconds in sorted(seconds_by_model.items())}
    table = pd.DataFrame(milliseconds, index=["plain ms", "rnbench ms", "floor ms"]).T
    table.loc["together"] = table.sum(skipna=False)
    table["ratio"] = table["plain ms"] / table["rnbench ms"]
    table["of_floor"] = table["rnbench ms"] / table["floor ms"]
    return table


def main():
    """Print a table for each chosen case."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", help=f"any of {', '.join(CASES)}; by default all")
    parser.add_argument("--data", type=Path, help="also time einn's settings on this dataset")
    options = parser.parse_args()
    torch.set_num_threads(1)
    cases = {name: CASES[name] for name in options.cases or CASES}
    if options.data:
        cases[options.data.stem] = {"data": str(options.data.resolve())}
    print(f"One epoch of one fit, on one core that peaks at {peak_flops() / 1e9:.0f} GFLOP/s")
    for name, case in cases.items():
        print(f"\n{name}\n{measure(case).round(2)}", flush=True)


if __name__ == "__main__":
    main()
