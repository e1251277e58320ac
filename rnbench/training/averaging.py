"""Trains a network in several processes that each hold a share of its rows. They need a process group."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, distributed

from rnbench.training.stopping import Stopper
from rnbench.training.trainer import Member, Trainer
from rnbench.utils.digests import derive

AVERAGE_EVERY = 16  # steps


class AveragingTrainer(Trainer):
    """Local SGD. Exchanging gradients at every step would take longer than the step, which the kernels fuse."""

    def step(self, batch: Tensor) -> None:
        super().step(batch)
        done = int(self.context.step)
        if done % AVERAGE_EVERY == 0 or done == self.settings.steps(self.rows):
            self._average()

    def _stopping_errors(self, stopper: Stopper) -> Tensor:
        """All workers judge the same weights by the same error, so that they stop together."""
        self._average()
        errors = super()._stopping_errors(stopper)
        distributed.broadcast(errors, 0)
        return errors

    @torch.no_grad()
    def _average(self) -> None:
        state = [tensor for tensor in self.network.state() if tensor.is_floating_point()]
        mean = torch.cat([tensor.flatten() for tensor in state]) / distributed.get_world_size()
        distributed.all_reduce(mean)
        for tensor, values in zip(state, mean.split([tensor.numel() for tensor in state]), strict=True):
            tensor.copy_(values.view(tensor.shape))


def share_of(member: Member, rank: int, workers: int) -> Member:
    """One worker's rows and seed. Shares are equal, so that all take the same steps; a few rows may be in two."""
    order = np.random.default_rng(member.seed).permutation(len(member.train))
    rows = np.resize(order, (-(-len(order) // workers), workers))[:, rank]
    return replace(member, train=member.train.take(rows), seed=derive(member.seed, rank))
