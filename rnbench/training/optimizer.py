"""Adam, AdamW and SGD with momentum, for many fits (networks) that train together.

The updates are those of `torch.optim`, but each fit has its own learning rate and weight decay. For a weight w with the
gradient g, one step is:

    g = g + l2_penalty * w
    w = w - decoupled_decay * w

    SGD:          m = moment_factor * m + g
                  w = w - step_size * m

    Adam, AdamW:  m = BETA1 * m + (1 - BETA1) * g
                  v = BETA2 * v + (1 - BETA2) * g^2
                  w = w - step_size * m / (moment_factor * sqrt(v) + EPSILON)

m and v are the first and the second moment. `_coefficient_schedule` defines the four coefficients, which change from
step to step. The kernels in `backends/` compute the same equations.
"""

from collections.abc import Sequence
from functools import cached_property

import torch
from torch import Tensor

from rnbench.data import Array
from rnbench.training.settings import BETA1, BETA2, EPSILON, Settings


def _coefficient_schedule(settings: Settings, rows: int) -> Tensor:
    """Compute one fit's coefficients for every step of its training.

    Args:
        settings: The fit's settings.
        rows: The number of training rows.

    Returns:
        A table [steps, 4] with these columns:

        0. step_size: the learning rate. For Adam, it includes the bias correction of the first moment m.
        1. moment_factor: SGD's momentum, or Adam's bias correction of sqrt(v).
        2. l2_penalty: the weight decay of Adam and SGD, and zero for AdamW.
        3. decoupled_decay: AdamW's weight decay times the learning rate, and zero for the others.
    """
    step = torch.arange(settings.steps(rows), dtype=torch.float64)
    steps_per_epoch = len(step) // settings.epochs
    epoch = step // steps_per_epoch
    learning_rate = settings.lr * settings.lr_decay ** (epoch // settings.lr_decay_every)
    if settings.optimizer == "sgd":
        step_size = learning_rate
        moment_factor = torch.full_like(step, settings.momentum)
    else:
        step_size = learning_rate / (1 - BETA1 ** (step + 1))
        moment_factor = (1 - BETA2 ** (step + 1)) ** -0.5
    if settings.optimizer == "adamw":
        l2_penalty = torch.zeros_like(step)
        decoupled_decay = learning_rate * settings.effective_weight_decay
    else:
        l2_penalty = torch.full_like(step, settings.effective_weight_decay)
        decoupled_decay = torch.zeros_like(step)
    return torch.stack([step_size, moment_factor, l2_penalty, decoupled_decay], dim=1)


class Optimizer:
    """The optimiser of all fits. Either all of them use SGD, or all use Adam or AdamW.

    Args:
        weights: The tensors to optimise. With several fits, each is [fits, ...].
        settings: The settings of each fit.
        rows: The number of training rows of each fit.
        step: The trainer's count of the steps taken, int64 [1], on the training device.

    Attributes:
        moments: For each weight, SGD's m as [fits, 1, values], or Adam's m and v as [fits, 2, values].
        schedule: The coefficients [steps, fits, 4]. They are computed in advance, so that a step on a GPU needs
            nothing from the CPU.
        has_weight_decay: Whether any fit has weight decay.
    """

    def __init__(self, weights: Sequence[Tensor], settings: Sequence[Settings], rows: int, step: Tensor) -> None:
        fits = len(settings)
        moment_count = 1 if settings[0].optimizer == "sgd" else 2
        self.moments = {weight: weight.new_zeros(fits, moment_count, weight.numel() // fits) for weight in weights}
        schedules = [_coefficient_schedule(fit_settings, rows) for fit_settings in settings]
        self.schedule = torch.stack(schedules, dim=1).to(step.device, torch.float32)
        self.step = step
        self.has_weight_decay = any(fit_settings.effective_weight_decay for fit_settings in settings)

    @torch.no_grad()
    def update(self, weights: Sequence[Tensor]) -> None:
        """Take one step on each of these weights that has a gradient, and clear that gradient."""
        coefficients = self.schedule.index_select(0, self.step)[0]
        # Each is [fits, 1], and multiplies gradients and moments of the shape [fits, values].
        step_size, moment_factor, l2_penalty, decoupled_decay = coefficients.split(1, dim=1)
        for weight in weights:
            if weight.grad is None:
                continue
            moments = self.moments[weight]
            gradient = weight.grad.reshape(len(moments), -1)
            if self.has_weight_decay:
                flat_weight = weight.reshape(gradient.shape)
                gradient = torch.addcmul(gradient, flat_weight, l2_penalty)
                weight.sub_((flat_weight * decoupled_decay).view(weight.shape))
            first_moment = moments[:, 0]
            if moments.shape[1] == 1:  # SGD
                first_moment.mul_(moment_factor).add_(gradient)
                change = first_moment * step_size
            else:
                second_moment = moments[:, 1]
                # The conjugate gives |g|^2 if a user's network has complex weights.
                second_moment.mul_(BETA2).addcmul_(gradient, gradient.conj(), value=1 - BETA2)
                first_moment.lerp_(gradient, 1 - BETA1)
                denominator = second_moment.sqrt().mul_(moment_factor).add_(EPSILON)
                change = first_moment.div(denominator).mul_(step_size)
            weight.sub_(change.view(weight.shape))
            weight.grad = None

    def kernel_arguments(self, weight: Tensor) -> tuple[Array, Array]:
        """Return a weight's moments and this step's coefficients [fits, 4], as NumPy views for the CPU kernels."""
        moments_by_id, schedule, step = self._numpy_views
        return moments_by_id[id(weight)], schedule[step[0]]

    @cached_property
    def _numpy_views(self) -> tuple[dict[int, Array], Array, Array]:
        """NumPy views of the moments (by the `id` of their weight), the schedule and the step count.

        They are made once: after a kernel has filled the CPU's cache, each call into PyTorch costs some microseconds.
        """
        moments_by_id = {id(weight): moments.numpy() for weight, moments in self.moments.items()}
        return moments_by_id, self.schedule.numpy(), self.step.numpy()
