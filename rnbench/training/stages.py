"""Stacked twins of plain layers: each holds one layer of every fit, along a leading axis."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from rnbench.models import layers
from rnbench.training import masks
from rnbench.training.ops import Ops

Pattern = tuple[type[nn.Module], ...]


@dataclass
class Context:
    """What a stack's stages share."""

    ops: Ops
    seeds: Tensor
    step: Tensor
    training: bool = True


class Stage:
    """Maps `[fits, batch, lines, channels]` to the same, or to `[fits, batch, values]` once lines are gone."""

    # The run of plain layers that it stands for.
    pattern: Pattern

    def __init__(self, twins: Sequence[Any], shape: torch.Size, position: int, context: Context) -> None:
        """`twins` has each fit's last layer of the pattern, and `shape` is one sample of the plain input."""
        self.twins, self.shape, self.position = tuple(twins), shape, position
        self.context, self.ops = context, context.ops
        stacked = zip(*map(self.views, twins), strict=True)
        self.weights = [torch.stack(views).detach().contiguous().to(context.step.device).requires_grad_() for views in stacked]

    @staticmethod
    def accepts(run: Sequence[Any], shape: torch.Size) -> bool:
        return True

    def views(self, layer: Any) -> list[Tensor]:
        """A plain layer's parameters, seen in the stacked layout."""
        return []

    def forward(self, x: Tensor) -> Tensor:
        raise NotImplementedError

    @torch.no_grad()
    def unstack(self) -> None:
        """Write the stacked weights back into the plain layers."""
        for fit, layer in enumerate(self.twins):
            for view, weight in zip(self.views(layer), self.weights, strict=True):
                view.copy_(weight[fit])


class Conv(Stage):
    pattern: Pattern = (layers.Conv,)

    def views(self, layer: Any) -> list[Tensor]:
        return [layer.conv.weight.permute(2, 1, 0), layer.conv.bias]

    def forward(self, x: Tensor) -> Tensor:
        return self.ops.conv(x, *self.weights)


class StockConv(Conv):
    pattern: Pattern = (nn.Conv1d,)

    @staticmethod
    def accepts(run: Sequence[Any], shape: torch.Size) -> bool:
        (conv,) = run
        keeps_lines = conv.padding == "same" or conv.padding == ((conv.kernel_size[0] - 1) / 2,)
        plain = (conv.stride, conv.dilation, conv.groups, conv.padding_mode) == ((1,), (1,), 1, "zeros")
        return keeps_lines and plain and conv.bias is not None and len(shape) == 2

    def views(self, layer: Any) -> list[Tensor]:
        return [layer.weight.permute(2, 1, 0), layer.bias]


class Gate(Stage):
    pattern: Pattern = (layers.Gate,)

    def views(self, layer: Any) -> list[Tensor]:
        return [layer.linear.weight.T[None], layer.linear.bias]

    def forward(self, x: Tensor) -> Tensor:
        return self.ops.gate(x, self.ops.conv(x, *self.weights))


class Readout(Gate):
    pattern: Pattern = (layers.Readout,)

    def forward(self, x: Tensor) -> Tensor:
        return self.ops.conv(x, *self.weights).squeeze(-1)


class LSTM(Stage):
    pattern: Pattern = (layers.LSTM,)

    def views(self, layer: Any) -> list[Tensor]:
        lstm = layer.lstm
        return [lstm.weight_ih_l0.T[None], lstm.weight_hh_l0.T, lstm.bias_ih_l0, lstm.bias_hh_l0]

    def forward(self, x: Tensor) -> Tensor:
        from_input, from_state, input_bias, state_bias = self.weights
        return self.ops.scan(self.ops.conv(x, from_input, input_bias + state_bias), from_state)


class ReluPool(Stage):
    pattern: Pattern = (nn.ReLU, nn.MaxPool1d)

    @staticmethod
    def accepts(run: Sequence[Any], shape: torch.Size) -> bool:
        pool = run[1]
        settings = (pool.kernel_size, pool.stride, pool.padding, pool.dilation, pool.ceil_mode)
        return settings == (2, 2, 0, 1, False) and len(shape) == 2

    def forward(self, x: Tensor) -> Tensor:
        return self.ops.relu_pool(x)


class Relu(Stage):
    pattern: Pattern = (nn.ReLU,)

    def forward(self, x: Tensor) -> Tensor:
        return x.relu()


class Dropout(Stage):
    pattern: Pattern = (nn.Dropout,)

    @staticmethod
    def accepts(run: Sequence[Any], shape: torch.Size) -> bool:
        return bool(run[0].p < 1)

    def forward(self, x: Tensor) -> Tensor:
        rate = self.twins[0].p
        if not self.context.training or not rate:
            return x
        streams = masks.streams(self.context.seeds, self.context.step, self.position)
        return self.ops.dropout(x, streams, round(rate * masks.RESOLUTION), 1 / (1 - rate))


class Dense(Stage):
    pattern: Pattern = (nn.Linear,)

    @staticmethod
    def accepts(run: Sequence[Any], shape: torch.Size) -> bool:
        return run[0].bias is not None and len(shape) == 1

    def views(self, layer: Any) -> list[Tensor]:
        return [layer.weight.view(-1, *self.shape).permute(*range(len(self.shape), -1, -1)), layer.bias]

    def forward(self, x: Tensor) -> Tensor:
        return self.ops.dense(x.flatten(2), *self.weights)


class FlatDense(Dense):
    pattern: Pattern = (nn.Flatten, nn.Linear)

    @staticmethod
    def accepts(run: Sequence[Any], shape: torch.Size) -> bool:
        return (run[0].start_dim, run[0].end_dim) == (1, -1) and run[1].bias is not None


STAGES = (Conv, StockConv, Gate, Readout, LSTM, ReluPool, Relu, Dropout, Dense, FlatDense)
