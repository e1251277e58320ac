"""Trains one network, alone or as one of several processes that each hold a share of its rows. Needs no Ray."""

import numpy as np
import torch
from torch import Tensor, distributed

from rnbench.data.dataset import Dataset
from rnbench.execution.worker import one_thread
from rnbench.planning.fits import Fit
from rnbench.seeds import derive
from rnbench.training.networks import ScaledNetwork, build
from rnbench.training.trainer import Trainer

AVERAGE_EVERY = 16  # steps


class _Averaging(Trainer):
    """Local SGD. Exchanging gradients at every step would take longer than the step, which the kernels fuse."""

    def step(self, batch: Tensor) -> None:
        super().step(batch)
        done = int(self.context.step)
        if done % AVERAGE_EVERY == 0 or done == self.settings.steps(self.rows):
            self._average()

    @torch.no_grad()
    def _average(self) -> None:
        state = [tensor for tensor in self.network.state() if tensor.is_floating_point()]
        mean = torch.cat([tensor.flatten() for tensor in state]) / distributed.get_world_size()
        distributed.all_reduce(mean)
        for tensor, values in zip(state, mean.split([tensor.numel() for tensor in state]), strict=True):
            tensor.copy_(values.view(tensor.shape))


def train_network(fit: Fit, dataset: Dataset, rank: int = 0, workers: int = 1) -> ScaledNetwork:
    """Several workers need a process group. They start from the same weights, and end with the same."""
    recipe, parts = fit.recipe, fit.parts(dataset)
    module = build(recipe.model, recipe.options, len(dataset.channels), dataset.freq, fit.seed)
    network = ScaledNetwork.around(module, parts.scaled_on.X, parts.scaled_on.y, recipe.settings)
    # Shares are equal, so that all take the same steps. A few rows may be in two.
    order = np.random.default_rng(fit.seed).permutation(len(parts.train))
    share = parts.train[np.resize(order, (-(-len(order) // workers), workers))[:, rank]]
    member = network.member(share.X, share.y, recipe.settings, derive(fit.seed, rank))
    with one_thread():
        trainer = (_Averaging if workers > 1 else Trainer)([member], recipe.loss)
        while trainer.epoch < recipe.settings.epochs:
            trainer.train_epoch()
        trainer.network.unstack()
    return network
