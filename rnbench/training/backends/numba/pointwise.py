"""CPU kernels for dropout, gating, ReLU and max-pooling, each in one pass over memory.

Unless a docstring says otherwise, every array is [fits, values]: all of one network's values for a minibatch are one
row. `d_name` is the gradient of the loss with respect to `name`. A fit is one of the independent networks that train
together.

In the shapes, `batch` counts the samples of a minibatch, and a line is one frequency of a spectrum. `channels` counts a
layer's features at each line, such as the filters of a convolution. `@kernel` compiles a function with numba.

A SIMD vector holds `LANES` float32 values, which the CPU processes at once. `load(array, index, count)` reads one along
the contiguous last axis of a float32 array, from `array[index]` on, and `store(array, index, count, vector)` writes
one. `count` is the number of values that remain and may exceed `LANES`. At most `LANES` values are touched, and a load
fills any other lanes with zeros. `where_positive(condition, value)` keeps `value` in the lanes where `condition` is
positive, and gives zero in the others.
"""

import numpy as np

from rnbench.data import Array
from rnbench.training import dropout_masks
from rnbench.training.backends.numba.simd import LANES, inlined, kernel, load, maximum, sigmoid, store, where_positive

_is_kept = inlined(dropout_masks.is_kept)


@kernel
def dropout(out: Array, x: Array, keys: Array, threshold: int, gain: float) -> None:
    """Compute out = gain * x where the mask keeps a value, and zero elsewhere.

    A value is kept if a hash of its position and of its fit's entry in `keys` [fits] reaches `threshold`, which is
    dropout rate * 2^32. A key mixes the fit's seed, the optimiser step and the layer. `gain` is 1 / (1 - dropout rate).
    The backward pass calls this kernel on the gradient, because hashing the mask again is faster than storing it.
    """
    scale = np.float32(gain)
    for fit in range(len(out)):
        key = keys[fit]
        for index in range(out.shape[1]):
            out[fit, index] = x[fit, index] * (scale if _is_kept(key, index, threshold) else np.float32(0))


@kernel
def gate(out: Array, x: Array, logits: Array) -> None:
    """Compute out = x * sigmoid(logits), and overwrite `logits` with their sigmoid for the backward pass."""
    for fit in range(len(x)):
        for index in range(0, x.shape[1], LANES):
            position = (fit, index)
            count = x.shape[1] - index
            gate_values = sigmoid(load(logits, position, count))
            store(logits, position, count, gate_values)
            store(out, position, count, load(x, position, count) * gate_values)


@kernel
def gate_gradient(out: Array, d_out: Array, gate_values: Array) -> None:
    """Overwrite the `out` of `gate` with d_logits = out * d_out * (1 - gate_values)."""
    for fit in range(len(out)):
        for index in range(out.shape[1]):
            out[fit, index] *= d_out[fit, index] * (np.float32(1) - gate_values[fit, index])


@kernel
def relu(out: Array, x: Array) -> None:
    """Compute out = max(x, 0). A NaN stays NaN."""
    for fit in range(len(x)):
        for index in range(x.shape[1]):
            out[fit, index] = 0 if x[fit, index] < 0 else x[fit, index]


@kernel
def relu_gradient(d_out: Array, out: Array) -> None:
    """Overwrite `d_out` with the gradient of ReLU's input, by setting it to zero wherever `out` is not positive."""
    for fit in range(len(out)):
        for index in range(out.shape[1]):
            d_out[fit, index] = d_out[fit, index] if out[fit, index] > 0 else 0


@kernel
def relu_pool(out: Array, x: Array) -> None:
    """Compute ReLU and max-pooling: out[line] = max(x[2 * line], x[2 * line + 1], 0).

    Args:
        out: Output, [fits * batch, lines // 2, channels].
        x: [fits * batch, lines, channels].
    """
    for sample in range(len(out)):
        for line in range(out.shape[1]):
            for channel in range(0, out.shape[2], LANES):
                count = out.shape[2] - channel
                first = load(x, (sample, 2 * line, channel), count)
                second = load(x, (sample, 2 * line + 1, channel), count)
                store(out, (sample, line, channel), count, maximum(maximum(first, second), 0.0))


@kernel
def relu_pool_gradient(d_x: Array, d_out: Array, x: Array) -> None:
    """Compute the gradient of the input of `relu_pool`, with the shapes that it uses.

    The larger line of each pair gets the gradient, if it is positive. In a tie the first line does, as in `torch.nn`.
    """
    for sample in range(len(x)):
        for line in range(d_out.shape[1]):
            for channel in range(0, x.shape[2], LANES):
                count = x.shape[2] - channel
                first = load(x, (sample, 2 * line, channel), count)
                second = load(x, (sample, 2 * line + 1, channel), count)
                d_pair = where_positive(maximum(first, second), load(d_out, (sample, line, channel), count))
                d_second = where_positive(second - first, d_pair)
                store(d_x, (sample, 2 * line, channel), count, d_pair - d_second)
                store(d_x, (sample, 2 * line + 1, channel), count, d_second)
        d_x[sample, 2 * d_out.shape[1] :] = 0  # an odd last line is in no pair
