"""Data-parallel training by local SGD: several worker processes train one network, each on a shard of its rows.

Each worker takes ordinary optimiser steps, and the workers average their weights at intervals. Averaging the gradients
at every step would take longer than the step itself, and the CPU kernels fuse the backward pass with the update.

The caller must have set up a `torch.distributed` process group.

A `FitSetup` holds one network with its training set, settings and seed. The base class `Trainer` counts its steps in
`context.step`, and `settings.steps(rows)` is their total over all epochs.
"""

import math
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, distributed

from rnbench.training.early_stopping import EarlyStopping
from rnbench.training.trainer import FitSetup, Trainer
from rnbench.utils.digests import derive_seed

# The number of steps between two averagings. A longer interval communicates less, but lets the workers drift apart.
AVERAGING_INTERVAL_STEPS = 16


class LocalSgdTrainer(Trainer):
    """One worker's trainer, which averages its weights with the other workers' at intervals and after the last step."""

    def step(self, minibatch: Tensor) -> None:
        super().step(minibatch)
        steps_taken = int(self.context.step)
        if steps_taken % AVERAGING_INTERVAL_STEPS == 0 or steps_taken == self.settings.steps(self.rows):
            self._average_weights()

    def _validation_errors(self, early_stopping: EarlyStopping) -> Tensor:
        """Give all workers the same weights and the same errors, so that they stop at the same epoch."""
        self._average_weights()
        errors = super()._validation_errors(early_stopping)
        distributed.broadcast(errors, src=0)
        return errors

    @torch.no_grad()
    def _average_weights(self) -> None:
        """Replace every floating-point weight and buffer by its mean over the workers, in a single exchange."""
        tensors = [tensor for tensor in self.network.state() if tensor.is_floating_point()]
        flat = torch.cat([tensor.flatten() for tensor in tensors]) / distributed.get_world_size()
        distributed.all_reduce(flat)  # sums over the workers, in place
        means = flat.split([tensor.numel() for tensor in tensors])
        for tensor, mean in zip(tensors, means, strict=True):
            tensor.copy_(mean.view(tensor.shape))


def shard_for_worker(fit: FitSetup, rank: int, workers: int) -> FitSetup:
    """Return a fit with one worker's random shard of the training rows, and with a seed for that worker.

    All shards have the same size, so that all workers take the same number of steps. If the rows do not divide evenly,
    a few of them are in two shards.

    Args:
        fit: The fit with all of its training rows.
        rank: The worker's number, from zero.
        workers: The number of workers.
    """
    order = np.random.default_rng(fit.seed).permutation(len(fit.train))
    shard_size = math.ceil(len(order) / workers)
    rows = np.resize(order, (shard_size, workers))[:, rank]  # `np.resize` fills up by starting again
    return replace(fit, train=fit.train.take(rows), seed=derive_seed(fit.seed, rank))
