"""Check that rnbench's trainer and plain PyTorch reach the same test error after full training.

Both train the six networks on five splits of the suite `einn`, whose data is simulated. For scale, rnbench also trains
each fit with another seed: the two trainers should differ by no more than two seeds do.

    python -m benchmarks.speed.scores
"""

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
class ReseededFit(Fit):
    """A fit on the same rows, with different initial weights, minibatches and dropout."""

    @property
    def seed(self):
        return super().seed + 1


def held_out_rmse(network, fit, dataset):
    """Return a trained network's RMSE in dB on the fit's test set."""
    test = fit.protocol.divide(dataset).parts["test"]
    return rmse(test.y, network.predict(test))


def rnbench_rmse(fit, dataset):
    """Train with rnbench, and return the test RMSE."""
    trainer, (network,) = sides.rnbench_trainer([fit], dataset)
    for _ in range(fit.recipe.settings.epochs):
        trainer.train_epoch()
    trainer.network.unstack()  # copies the trained weights back into `network`
    return held_out_rmse(network, fit, dataset)


def plain_rmse(fit, dataset):
    """Train with plain PyTorch, and return the test RMSE. Only the dropout masks differ from rnbench's."""
    trainer, network = sides.plain_trainer(fit, dataset)
    if fit.recipe.name == "einn":
        # The baseline lacks einn's loss, so it borrows rnbench's, which has a leading axis of fits.
        einn_loss = sides.rnbench_trainer([fit], dataset)[0].loss

        def loss(rows):
            outputs = trainer.model(trainer.X[rows])
            return einn_loss(outputs[None], rows[None])[0, 0]  # the first column is the loss; the others diagnose it

        trainer.loss = loss
    for epoch in range(fit.recipe.settings.epochs):
        order = epoch_row_order(fit.seed, epoch, len(trainer.X))
        trainer.train_epoch(torch.from_numpy(order))
    return held_out_rmse(network, fit, dataset)


def main():
    """Print each model's mean test errors and their mean absolute differences."""
    torch.set_num_threads(1)
    torch.manual_seed(0)
    plan = make_plan("einn", models=SIX, protocol="grouped", splits=5)
    (dataset,) = plan.datasets.values()
    rows = [
        {
            "model": fit.recipe.name,
            "rnbench": rnbench_rmse(fit, dataset),
            "stock": plain_rmse(fit, dataset),
            "other seed": rnbench_rmse(ReseededFit(fit.dataset_fingerprint, fit.recipe, fit.split), dataset),
        }
        for fit in plan.first_fits()
    ]
    table = pd.DataFrame(rows).set_index("model")
    # "stock" is plain PyTorch, and the "paths" are the two trainers.
    table["between paths"] = np.abs(table["rnbench"] - table["stock"])
    table["between seeds"] = np.abs(table["rnbench"] - table["other seed"])
    print("Test RMSE in dB on simulated data, and mean absolute differences, over 5 splits")
    print(table.groupby("model").mean().round(4))


if __name__ == "__main__":
    main()
