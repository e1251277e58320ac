"""The stacked operations on a CPU: autograd functions around the compiled kernels."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd import Function

from rnbench.data.dataset import Array
from rnbench.training.kernels import conv, dense, lstm, pointwise, update
from rnbench.training.ops import Ops

# A dense weight's gradient, as the two thin factors of an outer product.
_Factors = dict[Tensor, tuple[Tensor, Tensor]]


def _arrays(*tensors: Tensor) -> list[Array]:
    """Views of contiguous tensors, which the kernels can write to; copies of any others."""
    return [tensor.detach().contiguous().numpy() for tensor in tensors]


def _rows(*tensors: Tensor) -> list[Array]:
    return [array.reshape(len(array), -1) for array in _arrays(*tensors)]


def _samples(*tensors: Tensor) -> list[Array]:
    return [array.reshape(-1, *array.shape[2:]) for array in _arrays(*tensors)]


class _Conv(Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        ctx.save_for_backward(x, weight)
        out = torch.empty(*x.shape[:3], weight.shape[3])
        conv.convolve(*_arrays(out, x, weight, bias), (weight.shape[1] - 1) // 2)
        return out

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, Tensor, Tensor]:
        x, weight = ctx.saved_tensors
        fits, taps, channels, filters = weight.shape
        d_x, d_weight, d_bias = None, torch.zeros(weight.shape), torch.zeros(fits, filters)
        conv.weight_gradient(*_arrays(d_weight, d_bias, x, d_out), (taps - 1) // 2)
        if ctx.needs_input_grad[0]:
            d_x = torch.empty(x.shape)
            conv.convolve(*_arrays(d_x, d_out, weight.flip(1).mT, torch.zeros(fits, channels)), taps // 2)
        return d_x, d_weight, d_bias


class _Gate(Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, logits: Tensor) -> Tensor:
        out = torch.empty(x.shape)
        pointwise.gate(*_rows(out, x, logits))
        ctx.save_for_backward(out, logits)
        return out

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, Tensor]:
        out, opening = ctx.saved_tensors
        d_logits = torch.empty(out.shape)
        pointwise.gate_gradient(*_rows(d_logits, d_out, out, opening))
        return d_out * opening if ctx.needs_input_grad[0] else None, d_logits


class _Scan(Function):
    @staticmethod
    def forward(ctx: Any, gates: Tensor, weight: Tensor) -> Tensor:
        (fits, batch, lines, _), hidden = gates.shape, weight.shape[1]
        states, cells = torch.empty(fits, batch, lines, hidden), torch.empty(fits, batch, lines + 1, hidden)
        lstm.scan(*_arrays(states, cells, gates, weight.unflatten(2, (4, hidden)).transpose(1, 2)))
        ctx.save_for_backward(states, cells, gates, weight)
        return states

    @staticmethod
    def backward(ctx: Any, d_states: Tensor) -> tuple[Tensor, Tensor]:
        states, cells, gates, weight = ctx.saved_tensors
        d_weight = torch.zeros(weight.shape)
        lstm.scan_back(*_arrays(d_weight, d_states, states, cells, gates, weight.mT))
        return gates, d_weight


class _ReluPool(Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        ctx.save_for_backward(x)
        out = torch.empty(*x.shape[:2], x.shape[2] // 2, x.shape[3])
        pointwise.relu_pool(*_samples(out, x))
        return out

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> Tensor:
        (x,) = ctx.saved_tensors
        d_x = torch.empty(x.shape)
        pointwise.relu_pool_gradient(*_samples(d_x, d_out, x))
        return d_x


class _Dropout(Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, streams: Tensor, threshold: int, gain: float) -> Tensor:
        ctx.mask = streams, threshold, gain
        out = torch.empty(x.shape)
        pointwise.dropout(*_rows(out, x), streams.numpy(), threshold, gain)
        return out

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor, None, None, None]:
        return _Dropout.forward(ctx, d_out, *ctx.mask), None, None, None


class _Dense(Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor, factors: _Factors) -> Tensor:
        ctx.save_for_backward(x)
        ctx.weight, ctx.factors = weight, factors
        out = torch.empty(*x.shape[:2], weight.shape[-1])
        dense.forward(*_arrays(out, x, weight.flatten(1, -2), bias))
        return out

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, None, Tensor, None]:
        (x,) = ctx.saved_tensors
        ctx.factors[ctx.weight] = x, d_out
        if not ctx.needs_input_grad[0]:
            return None, None, d_out.sum(1), None
        d_x = torch.empty(x.mT.shape)
        dense.input_gradient(*_arrays(d_x, d_out.mT, ctx.weight.flatten(1, -2)))
        return d_x.mT.contiguous(), None, d_out.sum(1), None


class CpuOps(Ops):
    def __init__(self) -> None:
        self._factors: _Factors = {}

    def conv(self, x: Tensor, weight: Tensor, bias: Tensor) -> Any:
        return _Conv.apply(x, weight, bias)

    def gate(self, x: Tensor, logits: Tensor) -> Any:
        return _Gate.apply(x, logits)

    def scan(self, gates: Tensor, weight: Tensor) -> Any:
        return _Scan.apply(gates, weight)

    def relu_pool(self, x: Tensor) -> Any:
        return _ReluPool.apply(x)

    def dropout(self, x: Tensor, streams: Tensor, threshold: int, gain: float) -> Any:
        return _Dropout.apply(x, streams, threshold, gain)

    def dense(self, x: Tensor, weight: Tensor, bias: Tensor) -> Any:
        """The weight gets no `.grad`: `descend` forms it from its factors as it goes."""
        return _Dense.apply(x, weight, bias, self._factors)

    def descend(self, weight: Tensor, moments: Tensor, rates: Tensor, tuning: Tensor) -> None:
        if weight.dtype != torch.float32 or not weight.is_contiguous():
            return super().descend(weight, moments, rates, tuning)
        values, state = weight.detach().numpy().reshape(len(moments), -1), (moments.numpy(), rates.numpy(), tuning.numpy())
        if weight.grad is not None:
            update.descend(values, _arrays(weight.grad)[0].reshape(values.shape), *state)
            weight.grad = None
        elif weight in self._factors:
            update.descend_product(values, *_arrays(*self._factors.pop(weight)), *state)
        return None
