"""Do the fast path and stock layers reach the same scores after full training? `python -m benchmarks.speed.scores`."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch

from benchmarks.speed import sides
from benchmarks.speed.baseline import SIX
from rnbench.benchmark.metrics import rmse
from rnbench.benchmark.planning.plan import make_plan
from rnbench.fits.fit import Fit
from rnbench.training.trainer import epoch_row_order


@dataclass(frozen=True)
class Reseeded(Fit):
    """The same rows, with other weights, batches and dropout."""

    @property
    def seed(self):
        return super().seed + 1


def held_out_error(network, fit, dataset):
    test = fit.protocol.divide(dataset).parts["test"]
    return rmse(test.y, network.predict(test))


def fast(fit, dataset):
    trainer, (network,) = sides.stacked([fit], dataset)
    for _ in range(fit.recipe.settings.epochs):
        trainer.train_epoch()
    trainer.network.unstack()
    return held_out_error(network, fit, dataset)


def stock(fit, dataset):
    """From the same weights and batches, with PyTorch's own dropout."""
    plain, network = sides.plain(fit, dataset)
    if fit.recipe.name == "einn":
        loss = sides.stacked([fit], dataset)[0].loss
        plain.loss = lambda rows: loss(plain.model(plain.X[rows])[None], rows[None])[0, 0]
    for epoch in range(fit.recipe.settings.epochs):
        plain.train_epoch(torch.from_numpy(epoch_row_order(fit.seed, epoch, len(plain.X))))
    return held_out_error(network, fit, dataset)


if __name__ == "__main__":
    torch.set_num_threads(1)
    torch.manual_seed(0)
    plan = make_plan("einn", models=SIX, protocol="grouped", splits=5)
    (dataset,) = plan.datasets.values()
    rows = [
        (
            fit.recipe.name,
            fast(fit, dataset),
            stock(fit, dataset),
            fast(Reseeded(fit.dataset_fingerprint, fit.recipe, fit.split), dataset),
        )
        for fit in plan.first_fits()
    ]
    table = pd.DataFrame(rows, columns=["model", "rnbench", "stock", "other seed"]).set_index("model")
    table["between paths"] = np.abs(table["rnbench"] - table["stock"])
    table["between seeds"] = np.abs(table["rnbench"] - table["other seed"])
    print("Test RMSE in dB on simulated data, and mean absolute differences, over 5 splits")
    print(table.groupby("model").mean().round(4))
