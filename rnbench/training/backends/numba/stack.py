"""Stages on a CPU: compiled kernels with their own backward pass, in buffers that every step reuses.

Autograd and fresh tensors would add a third to a step of these small networks.
"""

from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rnbench.data import Array
from rnbench.training import masks, stages
from rnbench.training.backends.numba import conv, dense, einn, gru, lstm, pointwise, update
from rnbench.training.backends.numba.simd import LANES
from rnbench.training.modules import Single
from rnbench.training.optimizer import Optimizer
from rnbench.training.stack import Layout, Stack


def _rows(*arrays: Array) -> list[Array]:
    return [array.reshape(len(array), -1) for array in arrays]


def _samples(*arrays: Array) -> list[Array]:
    return [array.reshape(-1, *array.shape[2:]) for array in arrays]


def _whole(count: int) -> int:
    """Rounded up to whole vectors."""
    return -(-count // LANES) * LANES


def _spaced(count: int) -> int:
    """Rounded up to an odd number of vectors. Rows of that length spread over the whole of the cache."""
    return _whole(count) | LANES


class _Buffers:
    """Float32 arrays by name, zero at first. A short last batch reuses the front of the full batch's memory."""

    def __init__(self) -> None:
        self._memory: dict[str, Array] = {}
        self._views: dict[tuple[str, tuple[int, ...]], Array] = {}

    def __call__(self, name: str, *shape: int) -> Array:
        if (name, shape) not in self._views:
            size = int(np.prod(shape))
            if name not in self._memory or len(self._memory[name]) < size:
                self._memory[name] = torch.zeros(size, dtype=torch.float32).numpy()  # aligned, unlike NumPy's
            self._views[name, shape] = self._memory[name][:size].reshape(shape)
        return self._views[name, shape]


class _Compiled:
    """`backward` updates the weights, and returns the input's gradient if any earlier stage can learn."""

    def __init__(self, stage: Any, passes_back: bool) -> None:
        self.stage, self.passes_back, self.buffer = stage, passes_back, _Buffers()
        self.weights: list[Array] = [weight.detach().numpy() for weight in stage.weights]

    def forward(self, x: Array) -> Array:
        raise NotImplementedError

    def backward(self, d_out: Array, optimizer: Optimizer) -> Any:
        raise NotImplementedError

    def descend(self, optimizer: Optimizer, *gradients: Array) -> None:
        for tensor, weight, gradient in zip(self.stage.weights, self.weights, gradients, strict=True):
            update.descend(*_rows(weight, gradient), *optimizer.arrays(tensor))


class _Conv(_Compiled):
    def filters(self) -> Array:
        """`[fits, taps, channels, filters]`."""
        return self.weights[0]

    def convolve(self, x: Array, bias: Array) -> Array:
        self.x, weight = x, self.filters()
        out = self.buffer("convolved", *x.shape[:3], weight.shape[3])
        conv.convolve(out, x, weight, bias, (weight.shape[1] - 1) // 2)
        return out

    def gradients(self, d_out: Array) -> tuple[Any, Array, Array]:
        weight, d_x = self.filters(), None
        fits, taps, channels, filters = weight.shape
        d_weight, d_bias = self.buffer("d_weight", *weight.shape), self.buffer("d_bias", fits, filters)
        conv.weight_gradient(d_weight, d_bias, self.x, d_out, (taps - 1) // 2)
        if self.passes_back:
            d_x, turned = (self.buffer("d_x", *self.x.shape), self.buffer("turned", fits, taps, filters, channels))
            turned[:] = weight[:, ::-1].mT
            conv.convolve(d_x, d_out, turned, np.zeros((fits, channels), np.float32), taps // 2)
        return d_x, d_weight, d_bias

    def forward(self, x: Array) -> Array:
        return self.convolve(x, self.weights[1])

    def backward(self, d_out: Array, optimizer: Optimizer) -> Any:
        d_x, *gradients = self.gradients(d_out)
        self.descend(optimizer, *gradients)
        return d_x


class _Gate(_Conv):
    def forward(self, x: Array) -> Array:
        self.opening, self.out = super().forward(x), self.buffer("out", *x.shape)
        pointwise.gate(*_rows(self.out, x, self.opening))
        return self.out

    def backward(self, d_out: Array, optimizer: Optimizer) -> Any:
        pointwise.gate_gradient(*_rows(self.out, d_out, self.opening))
        d_x = super().backward(self.out, optimizer)
        return d_x + d_out * self.opening if self.passes_back else None


class _DiagonalGate(_Gate):
    def filters(self) -> Array:
        own = self.weights[0]
        return own[:, None, None] * np.eye(own.shape[1], dtype=np.float32)

    def gradients(self, d_out: Array) -> tuple[Any, Array, Array]:
        d_x, d_weight, d_bias = super().gradients(d_out)
        return d_x, d_weight[:, 0].diagonal(axis1=1, axis2=2).copy(), d_bias


class _LSTM(_Compiled):
    def forward(self, x: Array) -> Array:
        from_input, from_state, input_bias, state_bias = self.weights
        (fits, batch, lines, channels), hidden = x.shape, from_state.shape[1]
        width, rows = hidden + channels + 1, lines * batch
        self.weight = self.buffer("weight", fits, width, _spaced(4 * hidden))
        parts = [from_state, from_input[:, 0], (input_bias + state_bias)[:, None]]
        np.concatenate(parts, axis=1, out=self.weight[..., : 4 * hidden])
        self.kept = (
            self.buffer("joined", fits, rows + batch, _spaced(width)),
            self.buffer("cells", fits, rows + batch, _whole(hidden)),
            self.buffer("gates", fits, rows, _spaced(4 * hidden)),
        )
        states = self.buffer("states", fits, batch, lines, hidden)
        lstm.scan(states, x, self.weight, *self.kept)
        return states

    def backward(self, d_out: Array, optimizer: Optimizer) -> Any:
        (fits, batch, lines, hidden), width = d_out.shape, self.weight.shape[1]
        needed = width - 1 if self.passes_back else hidden
        turned = self.buffer("turned", fits, 4 * hidden, _spaced(needed))
        lstm.turn(turned, self.weight, needed)
        d_x = self.buffer("d_x", fits, batch, lines, needed - hidden)
        d_weight = self.buffer("d_weight", fits, width, 4 * hidden)
        lstm.scan_back(d_x, d_weight, d_out, turned, self.buffer("carried", 2 * batch + 1, _whole(needed)), *self.kept)
        parts = d_weight[:, hidden:-1], d_weight[:, :hidden], d_weight[:, -1], d_weight[:, -1]
        self.descend(optimizer, *map(np.ascontiguousarray, parts))
        return d_x


class _Readout(_Compiled):
    def forward(self, x: Array) -> Array:
        self.x, out = x.reshape(len(x), -1, x.shape[3]), self.buffer("out", *x.shape[:3])
        dense.readout(*_rows(out), self.x, *self.weights)
        return out

    def backward(self, d_out: Array, optimizer: Optimizer) -> Any:
        weight, (flat,) = self.weights[0], _rows(d_out)
        d_x, d_weight = (self.buffer("d_x", *d_out.shape, weight.shape[1]), self.buffer("d_weight", *weight.shape))
        dense.readout_gradient(d_x.reshape(self.x.shape), d_weight, flat, self.x, weight)
        self.descend(optimizer, d_weight, flat.sum(axis=1))
        return d_x


class _WideReadout(_Conv):
    def forward(self, x: Array) -> Array:
        return super().forward(x).mT.reshape(*x.shape[:2], -1)

    def backward(self, d_out: Array, optimizer: Optimizer) -> Any:
        by_line = d_out.reshape(*d_out.shape[:2], -1, self.x.shape[2]).mT
        return super().backward(np.ascontiguousarray(by_line), optimizer)


class _ReluPool(_Compiled):
    def forward(self, x: Array) -> Array:
        self.x, out = x, self.buffer("out", *x.shape[:2], x.shape[2] // 2, x.shape[3])
        pointwise.relu_pool(*_samples(out, x))
        return out

    def backward(self, d_out: Array, optimizer: Optimizer) -> Any:
        d_x = self.buffer("d_x", *self.x.shape)
        pointwise.relu_pool_gradient(*_samples(d_x, d_out, self.x))
        return d_x


class _Relu(_Compiled):
    def forward(self, x: Array) -> Array:
        self.out = self.buffer("out", *x.shape)
        pointwise.relu(*_rows(self.out, x))
        return self.out

    def backward(self, d_out: Array, optimizer: Optimizer) -> Any:
        pointwise.relu_gradient(*_rows(d_out, self.out))
        return d_out


class _Dropout(_Compiled):
    def forward(self, x: Array) -> Array:
        context, rate = self.stage.context, self.stage.rate
        streams = masks.streams(context.seeds.numpy(), int(context.step), self.stage.position)
        self.mask = streams, masks.threshold(rate), 1 / (1 - rate)
        return self._masked(x)

    def backward(self, d_out: Array, optimizer: Optimizer) -> Any:
        # The later stages are done with the output.
        return self._masked(d_out)

    def _masked(self, x: Array) -> Array:
        out = self.buffer("out", *x.shape)
        pointwise.dropout(*_rows(out, x), *self.mask)
        return out


class _Dense(_Compiled):
    def forward(self, x: Array) -> Array:
        weight, bias = self.weights
        self.shape, self.x = x.shape, x.reshape(*x.shape[:2], -1)
        self.matrix, out = (weight.reshape(len(x), -1, bias.shape[1]), self.buffer("out", *x.shape[:2], bias.shape[1]))
        dense.forward(out, self.x, self.matrix, bias)
        return out

    def backward(self, d_out: Array, optimizer: Optimizer) -> Any:
        d_x, (weight, bias) = self.buffer("d_x", *self.x.shape), self.stage.weights
        outputs = d_out.shape[2]
        padded = self.buffer("d_out", *d_out.shape[:2], _whole(outputs))
        padded[..., :outputs] = d_out
        block = self.buffer("block", dense.BLOCK + 1, outputs)
        dense.backward_and_descend(d_x, padded, self.x, self.matrix, block, *optimizer.arrays(weight))
        update.descend(self.weights[1], d_out.sum(axis=1), *optimizer.arrays(bias))
        return d_x.reshape(self.shape)


_KERNELS: dict[type[stages.Stage], type[_Compiled]] = {
    stages.Conv: _Conv,
    stages.StockConv: _Conv,
    stages.Gate: _Gate,
    stages.DiagonalGate: _DiagonalGate,
    stages.LSTM: _LSTM,
    stages.Readout: _Readout,
    stages.WideReadout: _WideReadout,
    stages.ReluPool: _ReluPool,
    stages.Relu: _Relu,
    stages.Dropout: _Dropout,
    stages.Dense: _Dense,
    stages.FlatDense: _Dense,
}


class CompiledStack(Stack):
    path = "numba"
    einn_kernel = staticmethod(einn.einn_terms)

    def __init__(self, modules: Sequence[Any], layout: Layout, context: stages.Context) -> None:
        super().__init__(modules, layout, context)
        self.first_learner = next(index for index, stage in enumerate(self.stages) if stage.weights)
        self.compiled = [
            _KERNELS[type(stage)](stage, index > self.first_learner) for index, stage in enumerate(self.stages)
        ]
        self.buffer = _Buffers()

    def __call__(self, X: Tensor, batch: Tensor) -> Tensor:
        rows = X.numpy().reshape(-1, *X.shape[2:])
        x = rows.take(batch.numpy(), axis=0, out=self.buffer("x", *batch.shape, *rows.shape[1:]), mode="clip")
        for stage in self.compiled:
            x = stage.forward(x)
        return torch.from_numpy(x.copy())

    def backward(self, prediction: Tensor, slope: Tensor) -> None:
        """Each stage's gradients are found as it descends."""
        self.slope = slope.contiguous().numpy()

    def descend(self, optimizer: Optimizer) -> None:
        gradient = self.slope
        for stage in reversed(self.compiled[self.first_learner :]):
            gradient = stage.backward(gradient, optimizer)


class CompiledSingle(Single):
    """A network that cannot be stacked still gets the compiled optimiser, loss and GRU."""

    einn_kernel = staticmethod(einn.einn_terms)

    def __init__(self, module: nn.Module, context: stages.Context) -> None:
        super().__init__(module, context)
        self.has_gru = any(isinstance(part, nn.GRU) for part in module.modules())

    def forward(self, x: Tensor) -> Tensor:
        """With PyTorch's own dropout, since no other fit shares the generator."""
        with gru.FusedGru() if self.has_gru else nullcontext():
            prediction: Tensor = self.module(x[0])
        return prediction[None]

    def descend(self, optimizer: Optimizer) -> None:
        for weight in self.weights:
            if weight.grad is None:
                continue
            if weight.dtype == torch.float32 and weight.is_contiguous():
                flat = (tensor.detach().reshape(1, -1).contiguous().numpy() for tensor in (weight, weight.grad))
                update.descend(*flat, *optimizer.arrays(weight))
                weight.grad = None
            else:
                optimizer.descend([weight])
