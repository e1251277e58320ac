"""Stacked twins of plain layers, in PyTorch operations that run on any device.

A stage holds one layer of every fit along a leading axis. It maps `[fits, batch, lines, channels]` to the same,
or to `[fits, batch, values]` once the lines are gone.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from rnbench.models import layers
from rnbench.training import masks

Pattern = tuple[type[nn.Module], ...]


@dataclass
class Context:
    """What all parts of a stack share: each fit's dropout seed, and the steps taken."""

    seeds: Tensor
    step: Tensor
    training: bool = True


class Stage:
    pattern: Pattern  # the run of plain layers that it stands for

    def __init__(self, twins: Sequence[Any], shape: torch.Size, position: int, context: Context) -> None:
        """`twins` has each fit's last layer of the pattern, and `shape` is one sample of the plain input."""
        self.twins, self.shape, self.position, self.context = tuple(twins), shape, position, context
        self.weights = [
            torch.stack(views).detach().contiguous().to(context.step.device).requires_grad_()
            for views in zip(*map(self.views, twins), strict=True)
        ]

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


def _convolve(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """`weight` is `[fits, taps, channels, filters]`. With one tap it is a linear map at each line."""
    taps, lines = weight.shape[1], x.shape[2]
    if taps > 1:
        padded = functional.pad(x, (0, 0, (taps - 1) // 2, taps // 2))
        x = torch.cat([padded[:, :, tap : tap + lines] for tap in range(taps)], dim=-1)
    return torch.baddbmm(bias[:, None], x.flatten(1, 2), weight.flatten(1, 2)).view(*x.shape[:3], -1)


class Conv(Stage):
    pattern: Pattern = (layers.Conv,)

    def views(self, layer: Any) -> list[Tensor]:
        return [layer.conv.weight.permute(2, 1, 0), layer.conv.bias]

    def forward(self, x: Tensor) -> Tensor:
        return _convolve(x, *self.weights)


class StockConv(Conv):
    pattern = (nn.Conv1d,)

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
        return x * _convolve(x, *self.weights).sigmoid()


class DiagonalGate(Stage):
    pattern = (layers.DiagonalGate,)

    def views(self, layer: Any) -> list[Tensor]:
        return [layer.own.weight[:, 0, 0], layer.own.bias]

    def forward(self, x: Tensor) -> Tensor:
        weight, bias = (each[:, None, None] for each in self.weights)
        return x * torch.addcmul(bias, x, weight).sigmoid()


class Readout(Stage):
    pattern = (layers.Readout,)

    @staticmethod
    def accepts(run: Sequence[Any], shape: torch.Size) -> bool:
        return bool(run[0].linear.out_features == 1)

    def views(self, layer: Any) -> list[Tensor]:
        return [layer.linear.weight[0], layer.linear.bias]

    def forward(self, x: Tensor) -> Tensor:
        weight, bias = self.weights
        return _convolve(x, weight[:, None, :, None], bias).squeeze(-1)


class WideReadout(Gate):
    """For several targets, whose spectra it lays end to end."""

    pattern = (layers.Readout,)

    def forward(self, x: Tensor) -> Tensor:
        return _convolve(x, *self.weights).mT.flatten(2)


class LSTM(Stage):
    pattern = (layers.LSTM,)

    def views(self, layer: Any) -> list[Tensor]:
        lstm = layer.lstm
        return [lstm.weight_ih_l0.T[None], lstm.weight_hh_l0.T, lstm.bias_ih_l0, lstm.bias_hh_l0]

    def forward(self, x: Tensor) -> Tensor:
        from_input, from_state, input_bias, state_bias = self.weights
        return self.scan(_convolve(x, from_input, input_bias + state_bias), from_state)

    def scan(self, shares: Tensor, weight: Tensor) -> Tensor:
        """The states, from the inputs' `shares[fits, batch, lines, 4 hidden]` of the gates."""
        state = cell = shares.new_zeros(*shares.shape[:2], weight.shape[1])
        states = []
        for share in shares.unbind(2):
            i, f, g, o = torch.baddbmm(share, state, weight).chunk(4, dim=-1)
            cell = torch.addcmul(f.sigmoid() * cell, i.sigmoid(), g.tanh())
            state = o.sigmoid() * cell.tanh()
            states.append(state)
        return torch.stack(states, dim=2)


class ReluPool(Stage):
    pattern = (nn.ReLU, nn.MaxPool1d)

    @staticmethod
    def accepts(run: Sequence[Any], shape: torch.Size) -> bool:
        pool = run[1]
        settings = (pool.kernel_size, pool.stride, pool.padding, pool.dilation, pool.ceil_mode)
        return settings == (2, 2, 0, 1, False) and len(shape) == 2

    def forward(self, x: Tensor) -> Tensor:
        first, second = x[:, :, : x.shape[2] // 2 * 2].unflatten(2, (-1, 2)).unbind(3)
        return torch.where(second > first, second, first).relu()


class Relu(Stage):
    pattern = (nn.ReLU,)

    def forward(self, x: Tensor) -> Tensor:
        return x.relu()


class Dropout(Stage):
    pattern = (nn.Dropout,)

    @staticmethod
    def accepts(run: Sequence[Any], shape: torch.Size) -> bool:
        return bool(run[0].p < 1)

    @property
    def rate(self) -> float:
        return float(self.twins[0].p) if self.context.training else 0.0

    def forward(self, x: Tensor) -> Tensor:
        streams = masks.streams(self.context.seeds, self.context.step, self.position)
        kept = masks.keeps(streams[:, None], torch.arange(x[0].numel(), device=x.device), masks.threshold(self.rate))
        return torch.mul(x, (kept / (1 - self.rate)).view(x.shape))


class Dense(Stage):
    pattern: Pattern = (nn.Linear,)

    @staticmethod
    def accepts(run: Sequence[Any], shape: torch.Size) -> bool:
        return run[0].bias is not None and len(shape) == 1

    def views(self, layer: Any) -> list[Tensor]:
        return [layer.weight.view(-1, *self.shape).permute(*range(len(self.shape), -1, -1)), layer.bias]

    def forward(self, x: Tensor) -> Tensor:
        weight, bias = self.weights
        return torch.baddbmm(bias[:, None], x.flatten(2), weight.flatten(1, -2))


class FlatDense(Dense):
    pattern = (nn.Flatten, nn.Linear)

    @staticmethod
    def accepts(run: Sequence[Any], shape: torch.Size) -> bool:
        return (run[0].start_dim, run[0].end_dim) == (1, -1) and run[1].bias is not None


STAGES: tuple[type[Stage], ...] = (
    Conv,
    StockConv,
    Gate,
    DiagonalGate,
    Readout,
    WideReadout,
    LSTM,
    ReluPool,
    Relu,
    Dropout,
    Dense,
    FlatDense,
)
