"""Adam and SGD as in `torch.optim`, with a learning rate for each fit of a stack."""

from collections.abc import Sequence

import torch
from torch import Tensor

from rnbench.training.settings import BETA1, BETA2, Settings
from rnbench.training.stages import Context


class Optimizer:
    def __init__(self, weights: Sequence[Tensor], settings: Sequence[Settings], steps_per_epoch: int, context: Context) -> None:
        self.weights, self.context = weights, context
        fits, adam = len(settings), settings[0].optimizer == "adam"
        self.moments = [weight.new_zeros(fits, 1 + adam, weight.numel() // fits) for weight in weights]

        # Every step's rates are worked out beforehand, so that a step asks nothing of the host.
        step = torch.arange(settings[0].epochs * steps_per_epoch, dtype=torch.float64)
        schedules = []
        for fit in settings:
            rate = fit.lr * fit.lr_decay ** (step // (steps_per_epoch * fit.lr_decay_every))
            if adam:
                schedules.append(torch.stack([rate / (1 - BETA1 ** (step + 1)), (1 - BETA2 ** (step + 1)) ** -0.5], 1))
            else:
                schedules.append(torch.stack([rate, torch.full_like(rate, fit.momentum)], 1))
        self.schedule = torch.stack(schedules, dim=2).to(context.step.device, torch.float32)

    @torch.no_grad()
    def step(self) -> None:
        rates, tuning = self.schedule.index_select(0, self.context.step)[0]
        for weight, moments in zip(self.weights, self.moments, strict=True):
            self.context.ops.descend(weight, moments, rates, tuning)
        self.context.step += 1
