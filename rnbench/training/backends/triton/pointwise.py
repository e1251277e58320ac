"""Dropout and the optimiser's update, each in one launch and one pass over memory."""

from collections.abc import Callable
from types import FunctionType
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from rnbench.training import masks, settings
from rnbench.training.optimizer import Optimizer

_BLOCK = tl.constexpr(1024)
_BETA1, _BETA2, _EPSILON = map(tl.constexpr, (settings.BETA1, settings.BETA2, settings.EPSILON))


def _for_kernels(function: Callable[..., Any]) -> Any:
    """A plain function as one that kernels can call. Triton looks up `tl`, and every annotation, in its globals."""
    return triton.jit(FunctionType(function.__code__, {"__name__": __name__, "tl": tl, "Any": tl.tensor}))


_keeps, _streams = _for_kernels(masks.keeps), _for_kernels(masks.streams)


@triton.jit
def _own_block(SIZE: tl.constexpr) -> Any:
    """This program's fit, its positions among that fit's values, and which of those exist."""
    position = tl.program_id(0).to(tl.int64) * _BLOCK + tl.arange(0, _BLOCK)
    return tl.program_id(1).to(tl.int64), position, position < SIZE


def _launch(kernel: Any, values: Tensor, *arguments: Any) -> None:
    size = values[0].numel()
    kernel[triton.cdiv(size, _BLOCK.value), len(values)](values, *arguments, size)


@triton.jit
def _drop(
    out: tl.tensor,
    x: tl.tensor,
    seeds: tl.tensor,
    step: tl.tensor,
    LAYER: tl.constexpr,
    THRESHOLD: tl.constexpr,
    GAIN: tl.constexpr,
    SIZE: tl.constexpr,
) -> None:
    fit, position, real = _own_block(SIZE)
    kept = _keeps(_streams(tl.load(seeds + fit), tl.load(step), LAYER), position, THRESHOLD)
    at = fit * SIZE + position
    tl.store(out + at, tl.load(x + at, real) * tl.where(kept, GAIN, 0.0), real)


class _Drop(torch.autograd.Function):
    """Dropout of `x[fits, ...]`. The way back hashes the mask again, so it must come before `step` moves on."""

    @staticmethod
    def forward(saved: Any, x: Tensor, seeds: Tensor, step: Tensor, layer: int, rate: float) -> Tensor:
        saved.mask, out = (seeds, step, layer, rate), x.new_empty(x.shape)
        _launch(_drop, out, x.contiguous(), seeds, step, layer, masks.threshold(rate), 1 / (1 - rate))
        return out

    @staticmethod
    def backward(saved: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        return drop(d_out, *saved.mask), None, None, None, None


drop: Callable[[Tensor, Tensor, Tensor, int, float], Tensor] = _Drop.apply


@triton.jit
def _descend(
    weight: tl.tensor,
    gradient: tl.tensor,
    moments: tl.tensor,
    schedule: tl.tensor,
    step: tl.tensor,
    MOMENTS: tl.constexpr,
    DECAYS: tl.constexpr,
    SIZE: tl.constexpr,
) -> None:
    fit, position, real = _own_block(SIZE)
    now = schedule + 4 * (tl.load(step) * tl.num_programs(1) + fit)
    rate, tuning = tl.load(now), tl.load(now + 1)
    at, own = fit * SIZE + position, moments + fit * MOMENTS * SIZE + position
    w, g, first = tl.load(weight + at, real, 0.0), tl.load(gradient + at, real, 0.0), tl.load(own, real, 0.0)
    if DECAYS:
        g += tl.load(now + 2) * w
        w -= tl.load(now + 3) * w
    if MOMENTS == 1:
        first = tuning * first + g
        change = first
    else:
        first += (1 - _BETA1) * (g - first)
        second = _BETA2 * tl.load(own + SIZE, real, 0.0) + (1 - _BETA2) * g * g
        tl.store(own + SIZE, second, real)
        change = first / (tl.sqrt_rn(second) * tuning + _EPSILON)
    tl.store(own, first, real)
    tl.store(weight + at, w - rate * change, real)


def descend(weight: Tensor, optimizer: Optimizer) -> None:
    """Update a stacked weight from its gradient, and use that up."""
    assert weight.grad is not None
    moments, gradient = optimizer.moments[weight], weight.grad.contiguous()
    constants = moments.shape[1], optimizer.decays
    _launch(_descend, weight.detach(), gradient, moments, optimizer.schedule, optimizer.step, *constants)
    weight.grad = None
