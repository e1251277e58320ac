"""Adam, AdamW and SGD as in `torch.optim`, with a learning rate and a weight decay for each fit of a stack."""

from collections.abc import Sequence
from functools import cached_property

import torch
from torch import Tensor

from rnbench.data import Array
from rnbench.training.settings import BETA1, BETA2, EPSILON, Settings


def _schedule(settings: Settings, rows: int) -> Tensor:
    """`[steps, 4]`: the step size, SGD's momentum or Adam's correction of its variance, and two kinds of decay.

    Those are the shares of a weight that Adam and SGD add to its gradient, and that AdamW takes off it.
    """
    step = torch.arange(settings.steps(rows), dtype=torch.float64)
    epoch = step // (len(step) // settings.epochs)
    rate = settings.lr * settings.lr_decay ** (epoch // settings.lr_decay_every)
    none = torch.zeros_like(rate)
    decay = [none, rate * settings.decay] if settings.optimizer == "adamw" else [none + settings.decay, none]
    if settings.optimizer == "sgd":
        return torch.stack([rate, none + settings.momentum, *decay], dim=1)
    return torch.stack([rate / (1 - BETA1 ** (step + 1)), (1 - BETA2 ** (step + 1)) ** -0.5, *decay], dim=1)


class Optimizer:
    """Each weight has `moments[fits, 1 or 2, values]`: one for SGD, two for Adam."""

    def __init__(self, weights: Sequence[Tensor], settings: Sequence[Settings], rows: int, step: Tensor) -> None:
        fits, count = len(settings), 1 if settings[0].optimizer == "sgd" else 2
        self.moments = {weight: weight.new_zeros(fits, count, weight.numel() // fits) for weight in weights}
        # Worked out beforehand, so that a step asks nothing of the host.
        self.schedule = torch.stack([_schedule(fit, rows) for fit in settings], dim=1).to(step.device, torch.float32)
        self.step, self.decays = step, any(fit.decay for fit in settings)

    @torch.no_grad()
    def descend(self, weights: Sequence[Tensor]) -> None:
        """Update weights from their gradients, and use those up."""
        rate, tuning, penalty, shrinkage = self.schedule.index_select(0, self.step)[0].split(1, dim=1)
        for weight in weights:
            if weight.grad is None:
                continue
            moments = self.moments[weight]
            gradient, first, second = weight.grad.reshape(len(moments), -1), moments[:, 0], moments[:, -1]
            if self.decays:
                values = weight.reshape(gradient.shape)
                gradient = torch.addcmul(gradient, values, penalty)
                weight.sub_((values * shrinkage).view(weight.shape))
            if moments.shape[1] == 1:
                change = first.mul_(tuning).add_(gradient) * rate
            else:
                second.mul_(BETA2).addcmul_(gradient, gradient.conj(), value=1 - BETA2)
                change = first.lerp_(gradient, 1 - BETA1).div(second.sqrt().mul_(tuning).add_(EPSILON)).mul_(rate)
            weight.sub_(change.view(weight.shape))
            weight.grad = None

    def arrays(self, weight: Tensor) -> tuple[Array, Array]:
        """A weight's moments and this step's `[fits, 4]` of the schedule, for the CPU kernels."""
        moments, schedule, step = self._views
        return moments[id(weight)], schedule[step[0]]

    @cached_property
    def _views(self) -> tuple[dict[int, Array], Array, Array]:
        """Made once: after a kernel has filled the cache, each call into PyTorch costs some microseconds."""
        return (
            {id(weight): own.numpy() for weight, own in self.moments.items()},
            self.schedule.numpy(),
            self.step.numpy(),
        )
