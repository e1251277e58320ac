"""rnbench beside plain PyTorch on one core: `python -m benchmarks.speed.cpu [CASE...] [--data FILE]`."""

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
    """Stock layers in a sequence, which is stacked."""
    return nn.Sequential(
        *(nn.Conv1d(channels, 128, 5, padding=2), nn.ReLU(), nn.MaxPool1d(2)),
        *(nn.Flatten(), nn.Linear(128 * (lines // 2), 256), nn.ReLU(), nn.Linear(256, lines)),
    )


@rnbench.model("plugin-gru")
class Gru(nn.Module):
    """Stock layers in a class, which is trained one fit at a time."""

    def __init__(self, channels):
        super().__init__()
        self.gru, self.head = nn.GRU(channels, 64, batch_first=True), nn.Linear(64, 1)

    def forward(self, x):
        return self.head(self.gru(x.mT)[0]).squeeze(-1)


class GruLayer(nn.GRU):
    def forward(self, x):
        return super().forward(x.mT)[0].mT


@rnbench.model("plugin-gru-sequence")
def gru_sequence(channels):
    """The built-in `lstm` with a GRU in its place."""
    return nn.Sequential(GruLayer(channels, 64, batch_first=True), nn.Dropout(0.4), Readout(64))


@rnbench.model("plugin-tiny")
def tiny(channels):
    """So little arithmetic that only the training loop's own overhead is left."""
    return nn.Sequential(nn.Conv1d(channels, 4, 1), nn.Tanh(), nn.Conv1d(4, 1, 1), nn.Flatten())


@rnbench.dataset("wide")
def wide():
    rng = np.random.default_rng(0)
    return rnbench.Dataset(rng.random((20, 64, 801)), rng.random((20, 801)), np.arange(801), np.arange(20))


@rnbench.dataset("four-targets")
def four_targets():
    """Of the size of `einn`'s data."""
    rng = np.random.default_rng(0)
    X, y = rng.random((20, 30, 141)), rng.random((20, 4, 141))
    return rnbench.Dataset(X, y, np.arange(141), np.arange(20), target=list("abcd"))


ODD = [{"model": name, "settings": {"hidden": 100} if "lstm" in name else {}} for name in SIX]
CASES = {
    "afw": {"extends": "afw"},
    "einn": {},
    "wide": {"data": "wide", "rows": {"train": 80}},
    "targets": {"data": "four-targets"},
    "odd": {"models": ODD, "settings": {"batch": 7}},
    "single": {"protocols": {"grouped": 1}},
    "plugins": {
        "models": ["plugin-sequence", "plugin-gru", "plugin-gru-sequence", "plugin-tiny"],
        "protocols": {"grouped": 3},
    },
}


def peak_flops():
    """What this core reaches on a product whose operands stay in its first cache."""
    c, a, b = (torch.zeros(shape).numpy() for shape in ((384, 64), (384, 64), (64, 64)))
    return 2 * 384 * 64 * 64 / min(timeit.repeat(lambda: add_product(c, a, b), number=1, repeat=2000))


def epoch_flops(trainer):
    """The matrix products of one fit's epoch: forward, the weights' gradients, and the inputs' where needed."""
    total, passes = 0, 2
    for stage in getattr(trainer.network, "batched_layers", []):
        for index, weight in enumerate(stage.weights[: 2 if isinstance(stage, BatchedLSTM) else 1]):
            uses = 1 if isinstance(stage, BatchedDense) else stage.shape[-1]
            total += 2 * weight[0].numel() * uses * (3 if index else passes)
        passes = 3 if stage.weights else passes
    return total * trainer.rows or np.nan


def epochs_in_turn(plain, trainer, epochs=3):
    """Each side's median processor time after a warm-up. They take turns, so a change in the machine meets both."""
    times = []
    for _ in range(1 + epochs):
        times.append([timeit.timeit(plain.train_epoch, number=1, timer=time.process_time)])
        with one_core():
            times[-1].append(timeit.timeit(trainer.train_epoch, number=1, timer=time.process_time))
    return np.median(times[1:], axis=0)


def measure(suite):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "case.yaml")
        path.write_text(yaml.safe_dump({"extends": "einn", "models": list(SIX), "protocols": {"grouped": 10}} | suite))
        plan = make_plan(path)
    seconds, peak = defaultdict(list), peak_flops()
    for fits, dataset in sides.stacks(plan):
        trainer, _ = sides.stacked(fits, dataset)
        theirs, ours = epochs_in_turn(sides.plain(fits[0], dataset)[0], trainer) / [1, len(fits)]
        seconds[fits[0].recipe.name] += [(theirs, ours, epoch_flops(trainer) / peak)] * len(fits)
    columns = ["plain ms", "rnbench ms", "floor ms"]
    table = pd.DataFrame({name: 1e3 * np.mean(rows, axis=0) for name, rows in sorted(seconds.items())}, columns).T
    table.loc["together"] = table.sum(skipna=False)
    return table.assign(ratio=table["plain ms"] / table["rnbench ms"], of_floor=table["rnbench ms"] / table["floor ms"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"any of {', '.join(CASES)}; by default all")
    parser.add_argument("--data", type=Path, help="also time einn's settings on this dataset")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    chosen = {name: CASES[name] for name in arguments.cases or CASES}
    if arguments.data:
        chosen[arguments.data.stem] = {"data": str(arguments.data.resolve())}
    print(f"One epoch of one fit, on one core that peaks at {peak_flops() / 1e9:.0f} GFLOP/s")
    for name, suite in chosen.items():
        print(f"\n{name}\n{measure(suite).round(2)}", flush=True)
