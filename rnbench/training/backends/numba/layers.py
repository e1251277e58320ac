"""The forward and backward pass of each batched layer on a CPU, through the numba kernels.

A batched layer holds the same layer of many fits (networks). Each class here wraps one, and updates its weights in
place. The backward passes are written by hand and all buffers are reused, because autograd and fresh tensors would add
a third to the time of a step.

Activations are float32 arrays [fits, batch, lines, channels], or [fits, batch, values] after a readout or dense layer.
`d_name` is the gradient of the loss with respect to `name`.

In the shapes, `batch` counts the samples of a minibatch, and a line is one frequency of a spectrum. A target is a
spectrum to predict, usually that of a microphone. A tap is one position of a convolution's filter. The kernels work on
SIMD vectors of `LANES` values, and write their results into their first arguments.

`optimizer.kernel_arguments(weight)` returns that weight's running moments, and the coefficients of the current step:
numbers such as the learning rate, which `rnbench.training.optimizer` defines.

`channels` counts a layer's features at each line, which are the dataset's channels only at the network's input.
"""

import math
from typing import Any

import numpy as np
import torch

from rnbench.data import Array
from rnbench.training import dropout_masks
from rnbench.training.backends.numba import conv, dense, lstm, pointwise
from rnbench.training.backends.numba.optimizer import update_weight
from rnbench.training.backends.numba.simd import LANES
from rnbench.training.batched_layers import (
    BatchedConv,
    BatchedConv1d,
    BatchedDense,
    BatchedDiagonalGate,
    BatchedDropout,
    BatchedFlattenDense,
    BatchedGate,
    BatchedLayer,
    BatchedLSTM,
    BatchedMultiReadout,
    BatchedReadout,
    BatchedRelu,
    BatchedReluPool,
)
from rnbench.training.optimizer import Optimizer


def _flat(array: Array) -> Array:
    """View [fits, ...] as [fits, values]."""
    return array.reshape(len(array), -1)


def _merge_fits_and_batch(array: Array) -> Array:
    """View [fits, batch, ...] as [fits * batch, ...]."""
    return array.reshape(-1, *array.shape[2:])


def _pad_to_vectors(length: int) -> int:
    """Round a length up to a whole number of SIMD vectors."""
    return math.ceil(length / LANES) * LANES


def _pad_to_odd_vectors(length: int) -> int:
    """Round a length up to an odd number of SIMD vectors. Rows of such a length spread over all sets of the cache."""
    return _pad_to_vectors(length) | LANES  # LANES is a power of two, so this adds one vector to an even number


class BufferPool:
    """Named float32 arrays that are allocated once, filled with zeros, and then reused by every step.

    Buffers with the same name share memory: a smaller last minibatch uses the front of the full minibatch's buffer.
    """

    def __init__(self) -> None:
        self._memory: dict[str, Array] = {}
        self._views: dict[tuple[str, tuple[int, ...]], Array] = {}

    def __call__(self, name: str, *shape: int) -> Array:
        """Return the buffer with this name and shape. It holds whatever was last written to it."""
        if (name, shape) not in self._views:
            size = math.prod(shape)
            if name not in self._memory or len(self._memory[name]) < size:
                # Unlike NumPy, PyTorch aligns its memory for SIMD vectors.
                self._memory[name] = torch.zeros(size, dtype=torch.float32).numpy()
            self._views[name, shape] = self._memory[name][:size].reshape(shape)
        return self._views[name, shape]


class NumbaLayer:
    """The base class of the CPU implementations of batched layers.

    Attributes:
        batched_layer: The layer that it implements, which owns the weights.
        needs_input_gradient: Whether an earlier layer has weights, and so needs the result of `backward`.
        weights: NumPy views of the batched layer's weights.
        buffer: Its reusable arrays.
    """

    def __init__(self, batched_layer: Any, needs_input_gradient: bool) -> None:
        self.batched_layer = batched_layer
        self.needs_input_gradient = needs_input_gradient
        self.weights: list[Array] = [weight.detach().numpy() for weight in batched_layer.weights]
        self.buffer = BufferPool()

    def forward(self, x: Array) -> Array:
        """Return the output, which the next call may overwrite, and remember what `backward` needs."""
        raise NotImplementedError

    def backward(self, d_out: Array, optimizer: Optimizer) -> Any:
        """Backpropagate through the latest `forward` call, and take the optimiser step on this layer's weights.

        Returns:
            The gradient of the input. It is meaningful only if `needs_input_gradient` is true.
        """
        raise NotImplementedError

    def update_weights(self, optimizer: Optimizer, *gradients: Array) -> None:
        """Take the optimiser step, given one contiguous gradient for each of the `weights`."""
        for tensor, weight, gradient in zip(self.batched_layer.weights, self.weights, gradients, strict=True):
            update_weight(_flat(weight), _flat(gradient), *optimizer.kernel_arguments(tensor))


class _Conv(NumbaLayer):
    """A convolution. The gates and the readout of several targets build on it, as convolutions with one tap."""

    def convolution_weight(self) -> Array:
        """Return the weight as [fits, taps, channels, filters]."""
        return self.weights[0]

    def forward(self, x: Array) -> Array:
        self.x = x
        weight = self.convolution_weight()
        bias = self.weights[1]
        _, taps, _, filters = weight.shape
        out = self.buffer("convolved", *x.shape[:3], filters)
        # The last argument is the number of taps that read lower lines. An even filter has its extra tap above.
        conv.convolve(out, x, weight, bias, (taps - 1) // 2)
        return out

    def backward(self, d_out: Array, optimizer: Optimizer) -> Any:
        d_x, d_weight, d_bias = self.gradients(d_out)
        self.update_weights(optimizer, d_weight, d_bias)
        return d_x

    def gradients(self, d_out: Array) -> tuple[Array | None, Array, Array]:
        """Return the gradients of the input (None if it is not needed), the weight and the bias."""
        weight = self.convolution_weight()
        fits, taps, channels, filters = weight.shape
        d_weight = self.buffer("d_weight", *weight.shape)
        d_bias = self.buffer("d_bias", fits, filters)
        conv.weight_gradients(d_weight, d_bias, self.x, d_out, (taps - 1) // 2)
        if not self.needs_input_gradient:
            return None, d_weight, d_bias
        # The input's gradient is a convolution of d_out, with the taps reversed and each tap's matrix transposed.
        d_x = self.buffer("d_x", *self.x.shape)
        transposed = self.buffer("transposed", fits, taps, filters, channels)
        transposed[:] = weight[:, ::-1].mT
        # Reversing the taps swaps the numbers that read lower and higher lines. This convolution has no bias.
        conv.convolve(d_x, d_out, transposed, np.zeros((fits, channels), np.float32), taps // 2)
        return d_x, d_weight, d_bias


class _Gate(_Conv):
    """The gate x * sigmoid(logits), where the logits are a convolution of x with one tap."""

    def forward(self, x: Array) -> Array:
        logits = super().forward(x)
        self.out = self.buffer("out", *x.shape)
        pointwise.gate(_flat(self.out), _flat(x), _flat(logits))
        self.gate_values = logits  # the kernel has replaced them by their sigmoid
        return self.out

    def backward(self, d_out: Array, optimizer: Optimizer) -> Any:
        pointwise.gate_gradient(_flat(self.out), _flat(d_out), _flat(self.gate_values))
        d_logits = self.out  # the kernel has overwritten it
        d_x_through_logits = super().backward(d_logits, optimizer)
        if not self.needs_input_gradient:
            return None
        return d_x_through_logits + d_out * self.gate_values


class _DiagonalGate(_Gate):
    """The gate with one weight for each channel, computed as a full gate whose matrix is diagonal."""

    def convolution_weight(self) -> Array:
        diagonal = self.weights[0]
        # From [fits, channels] to [fits, 1 tap, channels, channels].
        return diagonal[:, None, None] * np.eye(diagonal.shape[1], dtype=np.float32)

    def gradients(self, d_out: Array) -> tuple[Array | None, Array, Array]:
        d_x, d_matrix, d_bias = super().gradients(d_out)
        d_diagonal = d_matrix[:, 0].diagonal(axis1=1, axis2=2).copy()
        return d_x, d_diagonal, d_bias


class _LSTM(NumbaLayer):
    """An LSTM. `lstm.py` describes the arrays that the kernels take."""

    def forward(self, x: Array) -> Array:
        input_weight, recurrent_weight, input_bias, recurrent_bias = self.weights
        fits, batch, lines, channels = x.shape
        hidden = recurrent_weight.shape[1]
        # One matrix product serves the previous state, the inputs and a constant 1 for the bias, joined in this order.
        joined_length = hidden + channels + 1

        # Each of the four gates has `hidden` columns.
        self.joined_weight = self.buffer("weight", fits, joined_length, _pad_to_odd_vectors(4 * hidden))
        # The input weight is stored as a convolution with one tap, [fits, 1, channels, 4 * hidden].
        parts = [recurrent_weight, input_weight[:, 0], (input_bias + recurrent_bias)[:, None]]
        np.concatenate(parts, axis=1, out=self.joined_weight[..., : 4 * hidden])

        self.saved = (
            self.buffer("joined", fits, (lines + 1) * batch, _pad_to_odd_vectors(joined_length)),
            self.buffer("cells", fits, (lines + 1) * batch, _pad_to_vectors(hidden)),
            self.buffer("gates", fits, lines * batch, _pad_to_odd_vectors(4 * hidden)),
        )
        states = self.buffer("states", fits, batch, lines, hidden)
        lstm.forward(states, x, self.joined_weight, *self.saved)
        return states

    def backward(self, d_out: Array, optimizer: Optimizer) -> Any:
        fits, batch, lines, hidden = d_out.shape
        joined_length = self.joined_weight.shape[1]
        # The gradient always flows back to the previous state, and to the input channels only if it is needed.
        gradient_channels = joined_length - hidden - 1 if self.needs_input_gradient else 0
        gradient_length = hidden + gradient_channels

        transposed = self.buffer("transposed", fits, 4 * hidden, _pad_to_odd_vectors(gradient_length))
        lstm.transpose_weight(transposed, self.joined_weight, gradient_length)
        d_x = self.buffer("d_x", fits, batch, lines, gradient_channels)
        d_weight = self.buffer("d_weight", fits, joined_length, 4 * hidden)
        # It holds one line's gradients of [state, inputs] and of the cells, and then one row of zeros.
        scratch = self.buffer("scratch", 2 * batch + 1, _pad_to_vectors(gradient_length))
        lstm.backward(d_x, d_weight, d_out, transposed, scratch, *self.saved)

        d_recurrent_weight = np.ascontiguousarray(d_weight[:, :hidden])
        d_input_weight = np.ascontiguousarray(d_weight[:, hidden:-1])
        d_bias = np.ascontiguousarray(d_weight[:, -1])  # only the sum of the two biases is used, so both have it
        self.update_weights(optimizer, d_input_weight, d_recurrent_weight, d_bias, d_bias)
        return d_x


class _Readout(NumbaLayer):
    """A linear map from the channels to one target at each line."""

    def forward(self, x: Array) -> Array:
        fits, batch, lines, channels = x.shape
        self.x = x.reshape(fits, batch * lines, channels)
        out = self.buffer("out", fits, batch, lines)
        dense.readout(_flat(out), self.x, *self.weights)
        return out

    def backward(self, d_out: Array, optimizer: Optimizer) -> Any:
        weight = self.weights[0]
        flat_d_out = _flat(d_out)
        d_x = self.buffer("d_x", *d_out.shape, weight.shape[1])
        d_weight = self.buffer("d_weight", *weight.shape)
        dense.readout_gradients(d_x.reshape(self.x.shape), d_weight, flat_d_out, self.x, weight)
        d_bias = flat_d_out.sum(axis=1)
        self.update_weights(optimizer, d_weight, d_bias)
        return d_x


class _MultiReadout(_Conv):
    """A linear map to several targets at each line, whose result is rearranged as [fits, batch, targets * lines]."""

    def forward(self, x: Array) -> Array:
        return super().forward(x).mT.reshape(*x.shape[:2], -1)

    def backward(self, d_out: Array, optimizer: Optimizer) -> Any:
        fits, batch, lines, _ = self.x.shape
        d_convolved = d_out.reshape(fits, batch, -1, lines).mT
        return super().backward(np.ascontiguousarray(d_convolved), optimizer)


class _ReluPool(NumbaLayer):
    """ReLU followed by max-pooling over pairs of lines."""

    def forward(self, x: Array) -> Array:
        self.x = _merge_fits_and_batch(x)
        self.input_shape = x.shape
        fits, batch, lines, channels = x.shape
        out = self.buffer("out", fits, batch, lines // 2, channels)
        pointwise.relu_pool(_merge_fits_and_batch(out), self.x)
        return out

    def backward(self, d_out: Array, optimizer: Optimizer) -> Any:
        d_x = self.buffer("d_x", *self.input_shape)
        pointwise.relu_pool_gradient(_merge_fits_and_batch(d_x), _merge_fits_and_batch(d_out), self.x)
        return d_x


class _Relu(NumbaLayer):
    """ReLU. Its backward pass works in place."""

    def forward(self, x: Array) -> Array:
        self.out = self.buffer("out", *x.shape)
        pointwise.relu(_flat(self.out), _flat(x))
        return self.out

    def backward(self, d_out: Array, optimizer: Optimizer) -> Any:
        pointwise.relu_gradient(_flat(d_out), _flat(self.out))
        return d_out


class _Dropout(NumbaLayer):
    """Dropout. Both passes multiply by the same mask."""

    def forward(self, x: Array) -> Array:
        context = self.batched_layer.context  # All layers share it. It has each fit's seed, and the step's number.
        rate = self.batched_layer.rate
        # A fit's key is a hash of its seed, the step and the layer's position in the network. The mask is a hash of
        # that key and each value's position. A hash below the threshold drops the value, and the gain on the kept
        # values preserves the mean.
        self.keys = dropout_masks.stream_keys(context.seeds.numpy(), int(context.step), self.batched_layer.index)
        self.threshold = dropout_masks.drop_threshold(rate)
        self.gain = 1 / (1 - rate)
        return self._apply_mask(x)

    def backward(self, d_out: Array, optimizer: Optimizer) -> Any:
        # This overwrites the output of the forward pass, which the later layers no longer need.
        return self._apply_mask(d_out)

    def _apply_mask(self, values: Array) -> Array:
        out = self.buffer("out", *values.shape)
        pointwise.dropout(_flat(out), _flat(values), self.keys, self.threshold, self.gain)
        return out


class _Dense(NumbaLayer):
    """A fully connected layer on the flattened input."""

    def forward(self, x: Array) -> Array:
        weight, bias = self.weights
        fits, batch = x.shape[:2]
        outputs = bias.shape[1]
        self.input_shape = x.shape
        self.x = x.reshape(fits, batch, -1)
        # After a flattening layer, the weight is [fits, lines, channels, outputs]. This is a view, so updating it
        # updates the weight.
        self.matrix = weight.reshape(fits, -1, outputs)
        out = self.buffer("out", fits, batch, outputs)
        dense.forward(out, self.x, self.matrix, bias)
        return out

    def backward(self, d_out: Array, optimizer: Optimizer) -> Any:
        weight_tensor, bias_tensor = self.batched_layer.weights
        fits, batch, outputs = d_out.shape
        d_x = self.buffer("d_x", *self.x.shape)
        # The kernel reads whole vectors. `d_block` holds a few rows of the weight's gradient, and then a row of zeros
        # that serves as the bias of a matrix product. Buffers start as zeros, and nothing writes to that row or to the
        # padding.
        padded_d_out = self.buffer("d_out", fits, batch, _pad_to_vectors(outputs))
        padded_d_out[..., :outputs] = d_out
        d_block = self.buffer("d_block", dense.BLOCK_ROWS + 1, outputs)
        moments, coefficients = optimizer.kernel_arguments(weight_tensor)
        dense.backward_and_update(d_x, padded_d_out, self.x, self.matrix, d_block, moments, coefficients)
        d_bias = d_out.sum(axis=1)
        update_weight(self.weights[1], d_bias, *optimizer.kernel_arguments(bias_tensor))
        return d_x.reshape(self.input_shape)


NUMBA_LAYER_TYPES: dict[type[BatchedLayer], type[NumbaLayer]] = {
    BatchedConv: _Conv,
    BatchedConv1d: _Conv,  # the same operation, for PyTorch's own `nn.Conv1d`
    BatchedGate: _Gate,
    BatchedDiagonalGate: _DiagonalGate,
    BatchedLSTM: _LSTM,
    BatchedReadout: _Readout,
    BatchedMultiReadout: _MultiReadout,
    BatchedReluPool: _ReluPool,
    BatchedRelu: _Relu,
    BatchedDropout: _Dropout,
    BatchedDense: _Dense,
    BatchedFlattenDense: _Dense,
}
