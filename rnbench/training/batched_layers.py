"""Batched layers: versions of ordinary PyTorch layers that compute many fits at once.

A fit is one network trained on one training set. A batched layer holds the weights of the same layer of every fit,
along a leading axis `fits`. It is written in PyTorch operations, so it runs on any device, and it is the reference for
the faster kernels in `backends/`. `fit_batch.py` builds a network from batched layers.

The ordinary ("plain") layers take `[batch, channels, lines]`. Batched layers put the channels last: they map
`[fits, batch, lines, channels]` to the same layout, or to `[fits, batch, values]` once the axis of spectral lines has
been flattened or read out.

`batch` counts the samples of a minibatch. A target is a spectrum to predict, usually that of a microphone. A tap is one
position of a convolution's filter.

`channels` counts a layer's features at each line, which are the dataset's channels only at the network's input.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from rnbench.models import layers
from rnbench.training import dropout_masks

LayerTypes = tuple[type[nn.Module], ...]


@dataclass
class TrainingContext:
    """The state that the trainer shares with all layers.

    Attributes:
        seeds: The dropout seed of each fit, int64 [fits].
        step: The number of optimiser steps taken, int64 [1]. It is on the training device, so that a CUDA graph can
            read and increment it.
        training: Whether dropout is on.
    """

    seeds: Tensor
    step: Tensor
    training: bool = True


class BatchedLayer:
    """The base class of batched layers.

    Attributes:
        replaces: The types of the consecutive plain layers that this class stands for.
        plain_layers: For each fit, the last of those plain layers. It is the one that has the weights or settings.
        shape: The shape of one sample of the plain layers' input: [channels, lines] or [values].
        index: The position of this layer among the batched layers of the network. It gives each dropout layer its own
            random masks.
        context: The state shared with the trainer.
        weights: The trainable tensors, each [fits, ...]. They are copies, until `unstack` writes them back.
    """

    replaces: LayerTypes

    def __init__(self, plain_layers: Sequence[Any], shape: torch.Size, index: int, context: TrainingContext) -> None:
        self.plain_layers = tuple(plain_layers)
        self.shape = shape
        self.index = index
        self.context = context
        self.weights: list[Tensor] = []
        # Each layer lists the same parameters in the same order, so `zip` groups each parameter over the fits.
        views_by_fit = [self.weight_views(layer) for layer in plain_layers]
        for views in zip(*views_by_fit, strict=True):
            weight = torch.stack(views).detach().contiguous().to(context.step.device)
            self.weights.append(weight.requires_grad_())

    @staticmethod
    def supports(candidates: Sequence[Any], shape: torch.Size) -> bool:
        """Return whether it computes the same as some plain layers, given their settings and their input shape.

        Args:
            candidates: Consecutive layers of one network, whose types are those in `replaces`.
            shape: The shape of one sample of their input.
        """
        return True

    def weight_views(self, layer: Any) -> list[Tensor]:
        """Return one plain layer's parameters in the layout of `weights`, as views that share their memory."""
        return []

    def forward(self, x: Tensor) -> Tensor:
        """Apply each fit's layer to that fit's minibatch."""
        raise NotImplementedError

    @torch.no_grad()
    def unstack(self) -> None:
        """Copy each fit's weights back into its plain layer."""
        for fit, layer in enumerate(self.plain_layers):
            for view, weight in zip(self.weight_views(layer), self.weights, strict=True):
                view.copy_(weight[fit])


def _convolve(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """Convolve along the lines with zero padding, as one batched matrix product (im2col).

    out[line] = bias + sum over taps of x[line + tap - (taps - 1) // 2] @ weight[tap]

    With one tap, this is a linear map at each line.

    Args:
        x: [fits, batch, lines, channels].
        weight: [fits, taps, channels, filters].
        bias: [fits, filters].

    Returns:
        [fits, batch, lines, filters].
    """
    taps = weight.shape[1]
    lines = x.shape[2]
    if taps > 1:
        padded = functional.pad(x, (0, 0, (taps - 1) // 2, taps // 2))
        x = torch.cat([padded[:, :, tap : tap + lines] for tap in range(taps)], dim=-1)
    product = torch.baddbmm(bias[:, None], x.flatten(1, 2), weight.flatten(1, 2))
    return product.view(*x.shape[:3], -1)


class BatchedConv(BatchedLayer):
    """A convolution that keeps the number of lines. Its weight is [fits, taps, channels, filters]."""

    replaces: LayerTypes = (layers.Conv,)

    def weight_views(self, layer: Any) -> list[Tensor]:
        # PyTorch holds the weight as [filters, channels, taps].
        return [layer.conv.weight.permute(2, 1, 0), layer.conv.bias]

    def forward(self, x: Tensor) -> Tensor:
        return _convolve(x, *self.weights)


class BatchedConv1d(BatchedConv):
    """PyTorch's `nn.Conv1d`, if it keeps the number of lines and otherwise has its default settings."""

    replaces = (nn.Conv1d,)

    @staticmethod
    def supports(candidates: Sequence[Any], shape: torch.Size) -> bool:
        (conv,) = candidates
        # For an even kernel this padding is no integer, so only "same" matches.
        keeps_lines = conv.padding == "same" or conv.padding == ((conv.kernel_size[0] - 1) / 2,)
        has_defaults = (conv.stride, conv.dilation, conv.groups, conv.padding_mode) == ((1,), (1,), 1, "zeros")
        return keeps_lines and has_defaults and conv.bias is not None and len(shape) == 2

    def weight_views(self, layer: Any) -> list[Tensor]:
        return [layer.weight.permute(2, 1, 0), layer.bias]


class BatchedGate(BatchedLayer):
    """Adaptive feature weighting, x * sigmoid(W x + b) at each line. W is held as a convolution with one tap."""

    replaces = (layers.Gate,)

    def weight_views(self, layer: Any) -> list[Tensor]:
        return [layer.linear.weight.T[None], layer.linear.bias]

    def forward(self, x: Tensor) -> Tensor:
        return x * _convolve(x, *self.weights).sigmoid()


class BatchedDiagonalGate(BatchedLayer):
    """Adaptive feature weighting of each channel by itself, x * sigmoid(w * x + b). w and b are [fits, channels]."""

    replaces = (layers.DiagonalGate,)

    def weight_views(self, layer: Any) -> list[Tensor]:
        # `own` is a convolution with one tap and one group for each channel, so its weight is [channels, 1, 1].
        return [layer.own.weight[:, 0, 0], layer.own.bias]

    def forward(self, x: Tensor) -> Tensor:
        weight, bias = self.weights
        return x * torch.addcmul(bias[:, None, None], x, weight[:, None, None]).sigmoid()


class BatchedReadout(BatchedLayer):
    """A linear map from the channels to one target at each line. Its weight is [fits, channels]."""

    replaces = (layers.Readout,)

    @staticmethod
    def supports(candidates: Sequence[Any], shape: torch.Size) -> bool:
        (readout,) = candidates
        return bool(readout.linear.out_features == 1)

    def weight_views(self, layer: Any) -> list[Tensor]:
        return [layer.linear.weight[0], layer.linear.bias]

    def forward(self, x: Tensor) -> Tensor:
        weight, bias = self.weights
        return _convolve(x, weight[:, None, :, None], bias).squeeze(-1)


class BatchedMultiReadout(BatchedLayer):
    """A linear map from the channels to several targets at each line. It returns [fits, batch, targets * lines]."""

    replaces = (layers.Readout,)

    def weight_views(self, layer: Any) -> list[Tensor]:
        return [layer.linear.weight.T[None], layer.linear.bias]

    def forward(self, x: Tensor) -> Tensor:
        return _convolve(x, *self.weights).mT.flatten(2)


class BatchedLSTM(BatchedLayer):
    """A single-layer LSTM whose sequence is the lines, from the lowest frequency to the highest."""

    replaces = (layers.LSTM,)

    def weight_views(self, layer: Any) -> list[Tensor]:
        lstm = layer.lstm
        # These are the input weight as one tap [1, channels, 4 * hidden], the recurrent weight, and their two biases.
        return [lstm.weight_ih_l0.T[None], lstm.weight_hh_l0.T, lstm.bias_ih_l0, lstm.bias_hh_l0]

    def forward(self, x: Tensor) -> Tensor:
        input_weight, recurrent_weight, input_bias, recurrent_bias = self.weights
        input_projections = _convolve(x, input_weight, input_bias + recurrent_bias)
        return self.run_recurrence(input_projections, recurrent_weight)

    def run_recurrence(self, input_projections: Tensor, recurrent_weight: Tensor) -> Tensor:
        """Run the LSTM recurrence along the lines, from a state and a cell of zero.

        Args:
            input_projections: The part of the four gates' pre-activations that comes from the inputs and the biases,
                [fits, batch, lines, 4 * hidden].
            recurrent_weight: [fits, hidden, 4 * hidden].

        Returns:
            The hidden state after each line, [fits, batch, lines, hidden].
        """
        fits, batch = input_projections.shape[:2]
        state = cell = input_projections.new_zeros(fits, batch, recurrent_weight.shape[1])
        states = []
        for projection in input_projections.unbind(2):
            preactivations = torch.baddbmm(projection, state, recurrent_weight)
            input_gate, forget_gate, candidate, output_gate = preactivations.chunk(4, dim=-1)
            cell = torch.addcmul(forget_gate.sigmoid() * cell, input_gate.sigmoid(), candidate.tanh())
            state = output_gate.sigmoid() * cell.tanh()
            states.append(state)
        return torch.stack(states, dim=2)


class BatchedReluPool(BatchedLayer):
    """ReLU followed by max-pooling over pairs of lines. An odd last line is dropped, as in `nn.MaxPool1d`."""

    replaces = (nn.ReLU, nn.MaxPool1d)

    @staticmethod
    def supports(candidates: Sequence[Any], shape: torch.Size) -> bool:
        _, pool = candidates
        settings = (pool.kernel_size, pool.stride, pool.padding, pool.dilation, pool.ceil_mode)
        return settings == (2, 2, 0, 1, False) and len(shape) == 2

    def forward(self, x: Tensor) -> Tensor:
        paired_lines = x.shape[2] // 2 * 2
        first, second = x[:, :, :paired_lines].unflatten(2, (-1, 2)).unbind(3)
        # In a tie, the whole gradient goes to the first line, as in `nn.MaxPool1d`.
        return torch.where(second > first, second, first).relu()


class BatchedRelu(BatchedLayer):
    """The rectified linear unit, max(x, 0)."""

    replaces = (nn.ReLU,)

    def forward(self, x: Tensor) -> Tensor:
        return x.relu()


class BatchedDropout(BatchedLayer):
    """Dropout with the reproducible masks of `dropout_masks.py`. Kept values are divided by 1 - rate."""

    replaces = (nn.Dropout,)

    @staticmethod
    def supports(candidates: Sequence[Any], shape: torch.Size) -> bool:
        (dropout,) = candidates
        # With a rate of 1, `forward` would divide by zero.
        return bool(dropout.p < 1)

    @property
    def rate(self) -> float:
        """The probability of dropping a value, which is zero during evaluation."""
        return float(self.plain_layers[0].p) if self.context.training else 0.0

    def forward(self, x: Tensor) -> Tensor:
        keys = dropout_masks.stream_keys(self.context.seeds, self.context.step, self.index)
        positions = torch.arange(x[0].numel(), device=x.device)
        # The mask is [fits, values of one fit].
        kept = dropout_masks.is_kept(keys[:, None], positions, dropout_masks.drop_threshold(self.rate))
        return torch.mul(x, (kept / (1 - self.rate)).view(x.shape))


class BatchedDense(BatchedLayer):
    """A fully connected layer on flat inputs. Its weight is [fits, inputs, outputs]."""

    replaces: LayerTypes = (nn.Linear,)

    @staticmethod
    def supports(candidates: Sequence[Any], shape: torch.Size) -> bool:
        (linear,) = candidates
        return linear.bias is not None and len(shape) == 1

    def weight_views(self, layer: Any) -> list[Tensor]:
        # Reversing all axes puts the outputs last. It also turns [channels, lines] into the batched [lines, channels].
        weight = layer.weight.view(-1, *self.shape)
        return [weight.permute(*reversed(range(weight.ndim))), layer.bias]

    def forward(self, x: Tensor) -> Tensor:
        weight, bias = self.weights
        return torch.baddbmm(bias[:, None], x.flatten(2), weight.flatten(1, -2))


class BatchedFlattenDense(BatchedDense):
    """Flattening followed by a fully connected layer. Its weight is [fits, lines, channels, outputs]."""

    replaces = (nn.Flatten, nn.Linear)

    @staticmethod
    def supports(candidates: Sequence[Any], shape: torch.Size) -> bool:
        flatten, linear = candidates
        return flatten.start_dim == 1 and flatten.end_dim == -1 and linear.bias is not None


# The first type that matches is used, so a special case comes before the general one.
BATCHED_LAYER_TYPES: tuple[type[BatchedLayer], ...] = (
    BatchedConv,
    BatchedConv1d,
    BatchedGate,
    BatchedDiagonalGate,
    BatchedReadout,
    BatchedMultiReadout,
    BatchedLSTM,
    BatchedReluPool,
    BatchedRelu,
    BatchedDropout,
    BatchedDense,
    BatchedFlattenDense,
)
