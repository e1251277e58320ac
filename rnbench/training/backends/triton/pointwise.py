"""GPU kernels for dropout and for the optimiser step, each in one launch and one pass over memory.

Both see a tensor as [fits, SIZE], where a fit is one of the networks that train together. Each program of the grid
[blocks, fits] handles one block of one fit's values. Both read the step count from a tensor, so that a CUDA graph
stays valid from one step to the next.

A Triton launch runs a grid of programs in parallel. A tensor argument arrives as a pointer to its first value, so it
must be contiguous. `tl.load(pointers, mask, 0.0)` gives zero wherever the mask is false. A CUDA graph is a recording of
a step's launches, which is replayed with the same arguments.
"""

from collections.abc import Callable
from types import FunctionType
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from rnbench.training import dropout_masks, settings
from rnbench.training.optimizer import Optimizer

# The number of values for each program. A larger block means fewer programs, with more work for each thread.
_BLOCK_SIZE = tl.constexpr(1024)
# Adam's constants. A kernel can read a global only if it is a `constexpr`.
_BETA1 = tl.constexpr(settings.BETA1)
_BETA2 = tl.constexpr(settings.BETA2)
_EPSILON = tl.constexpr(settings.EPSILON)


def _as_triton_function(function: Callable[..., Any]) -> Any:
    """Make a plain Python function callable from kernels.

    Triton looks up `tl` and every annotation in a function's globals, so the function is rebuilt with such globals.
    """
    triton_globals = {"__name__": __name__, "tl": tl, "Any": tl.tensor}
    return triton.jit(FunctionType(function.__code__, triton_globals))


_is_kept = _as_triton_function(dropout_masks.is_kept)
_stream_keys = _as_triton_function(dropout_masks.stream_keys)


@triton.jit
def _program_block(SIZE: tl.constexpr) -> Any:
    """Return this program's fit, the positions of its block among that fit's values, and a mask of those that exist."""
    positions = tl.program_id(0).to(tl.int64) * _BLOCK_SIZE + tl.arange(0, _BLOCK_SIZE)
    fit = tl.program_id(1).to(tl.int64)
    return fit, positions, positions < SIZE


def _launch(kernel: Any, output: Tensor, *arguments: Any) -> None:
    """Run `kernel(output, *arguments, SIZE)` on a grid that covers `output` [fits, ...]."""
    size = output[0].numel()
    blocks = triton.cdiv(size, _BLOCK_SIZE.value)
    kernel[blocks, len(output)](output, *arguments, size)


@triton.jit
def _dropout_kernel(
    out: tl.tensor,
    x: tl.tensor,
    seeds: tl.tensor,
    step: tl.tensor,
    LAYER_INDEX: tl.constexpr,
    THRESHOLD: tl.constexpr,
    GAIN: tl.constexpr,
    SIZE: tl.constexpr,
) -> None:
    """Compute out = GAIN * x where the mask of `dropout_masks.py` keeps a value, and zero elsewhere.

    A value is kept if a hash of its position, its fit's entry in `seeds` [fits], the step and the layer reaches
    THRESHOLD. GAIN is 1 / (1 - dropout rate), which preserves the mean.
    """
    fit, positions, in_bounds = _program_block(SIZE)
    key = _stream_keys(tl.load(seeds + fit), tl.load(step), LAYER_INDEX)
    kept = _is_kept(key, positions, THRESHOLD)
    offsets = fit * SIZE + positions
    tl.store(out + offsets, tl.load(x + offsets, in_bounds) * tl.where(kept, GAIN, 0.0), in_bounds)


class _Dropout(torch.autograd.Function):
    """Dropout of x [fits, ...] as a differentiable operation.

    The backward pass hashes the mask again instead of storing it, so it must run before `step` is incremented.
    """

    @staticmethod
    def forward(context: Any, x: Tensor, seeds: Tensor, step: Tensor, layer_index: int, rate: float) -> Tensor:
        context.mask_arguments = (seeds, step, layer_index, rate)
        out = x.new_empty(x.shape)
        threshold = dropout_masks.drop_threshold(rate)
        _launch(_dropout_kernel, out, x.contiguous(), seeds, step, layer_index, threshold, 1 / (1 - rate))
        return out

    @staticmethod
    def backward(context: Any, output_gradient: Tensor) -> tuple[Tensor | None, ...]:
        return dropout(output_gradient, *context.mask_arguments), None, None, None, None


dropout: Callable[[Tensor, Tensor, Tensor, int, float], Tensor] = _Dropout.apply


@triton.jit
def _update_kernel(
    weight: tl.tensor,
    gradient: tl.tensor,
    moments: tl.tensor,
    schedule: tl.tensor,
    step: tl.tensor,
    MOMENT_COUNT: tl.constexpr,
    HAS_WEIGHT_DECAY: tl.constexpr,
    SIZE: tl.constexpr,
) -> None:
    """Take one step of SGD (one moment) or of Adam or AdamW (two), by the equations in `rnbench.training.optimizer`.

    `moments` is [fits, MOMENT_COUNT, SIZE], and `schedule` holds the coefficients [steps, fits, 4]. They are the step
    size, SGD's momentum or Adam's bias correction of the root of its second moment, the L2 penalty of SGD and Adam, and
    the fraction by which AdamW shrinks the weight.
    """
    fit, positions, in_bounds = _program_block(SIZE)
    coefficients = schedule + 4 * (tl.load(step) * tl.num_programs(1) + fit)
    step_size = tl.load(coefficients)
    moment_factor = tl.load(coefficients + 1)
    offsets = fit * SIZE + positions
    moment_pointers = moments + fit * MOMENT_COUNT * SIZE + positions
    weights = tl.load(weight + offsets, in_bounds, 0.0)
    gradients = tl.load(gradient + offsets, in_bounds, 0.0)
    first_moment = tl.load(moment_pointers, in_bounds, 0.0)
    if HAS_WEIGHT_DECAY:
        l2_penalty = tl.load(coefficients + 2)
        gradients += l2_penalty * weights
        decoupled_decay = tl.load(coefficients + 3)
        weights -= decoupled_decay * weights
    if MOMENT_COUNT == 1:
        first_moment = moment_factor * first_moment + gradients
        direction = first_moment
    else:
        first_moment += (1 - _BETA1) * (gradients - first_moment)
        second_moment = _BETA2 * tl.load(moment_pointers + SIZE, in_bounds, 0.0) + (1 - _BETA2) * gradients * gradients
        tl.store(moment_pointers + SIZE, second_moment, in_bounds)
        direction = first_moment / (tl.sqrt_rn(second_moment) * moment_factor + _EPSILON)
    tl.store(moment_pointers, first_moment, in_bounds)
    tl.store(weight + offsets, weights - step_size * direction, in_bounds)


def update_weight(weight: Tensor, optimizer: Optimizer) -> None:
    """Take one optimiser step on a contiguous float32 weight [fits, ...], and clear its gradient."""
    assert weight.grad is not None
    moments = optimizer.moments[weight]
    moment_count = moments.shape[1]
    _launch(
        _update_kernel,
        weight.detach(),
        weight.grad.contiguous(),
        moments,
        optimizer.schedule,
        optimizer.step,
        moment_count,
        optimizer.has_weight_decay,
    )
    weight.grad = None
