"""CPU kernels for the output layers of many fits (networks) at once.

A dense layer computes out = x @ weight + bias. Its weight is large and the minibatch is small, so its speed is limited
by memory traffic. A readout layer maps the channels of each spectral line to one value, with a small shared weight.
`d_name` is the gradient of the loss with respect to `name`. No kernel here computes the gradient of a bias. That is a
plain sum of `d_out`, which the callers in `layers.py` take with NumPy.

In the shapes, `batch` counts the samples of a minibatch, and a line is one frequency of a spectrum. `@kernel` compiles
a function with numba. `set_product(c, a, b, bias)` computes c = a @ b + bias.

A SIMD vector holds `LANES` float32 values, which the CPU processes at once. `load(array, index, count)` reads one along
the contiguous last axis of a float32 array, from `array[index]` on, and `store(array, index, count, vector)` writes
one. `count` is the number of values that remain and may exceed `LANES`. At most `LANES` values are touched, and a load
fills any other lanes with zeros.
"""

from typing import Any

from rnbench.data import Array
from rnbench.training.backends.numba.matmul import set_product
from rnbench.training.backends.numba.optimizer import update_rows
from rnbench.training.backends.numba.simd import LANES, inlined, kernel, load, store, sum_lanes, zero

# The number of rows of a dense weight that the backward pass handles at a time. It is twice the six rows that
# `matmul.py` usually computes at once. A larger block has less overhead, but must fit in the cache with its gradient.
BLOCK_ROWS = 12


@kernel
def forward(out: Array, x: Array, weight: Array, bias: Array) -> None:
    """Compute a dense layer.

    Args:
        out: Output, [fits, batch, outputs].
        x: [fits, batch, inputs].
        weight: [fits, inputs, outputs].
        bias: [fits, outputs].
    """
    for fit in range(len(x)):
        set_product(out[fit], x[fit], weight[fit], bias[fit])


@inlined
def _multiply_add_four(sums: Any, factor: Any, vectors: Any) -> Any:
    """Return sums[i] + factor * vectors[i], for tuples of four SIMD vectors."""
    return (
        sums[0] + factor * vectors[0],
        sums[1] + factor * vectors[1],
        sums[2] + factor * vectors[2],
        sums[3] + factor * vectors[3],
    )


@kernel
def _input_gradient(d_x: Array, d_out: Array, weight: Array, start: int, stop: int) -> None:
    """Compute d_x[:, start:stop] = d_out @ weight[start:stop].T for one fit.

    It handles two rows of the weight and four samples at a time, so that their eight sums stay in registers. Where
    fewer remain, the last row or sample is repeated, which writes the same result twice.
    """
    batch = len(d_x)
    outputs = weight.shape[1]
    for row0 in range(start, stop, 2):
        row1 = min(row0 + 1, stop - 1)
        for sample0 in range(0, batch, 4):
            sample1 = min(sample0 + 1, batch - 1)
            sample2 = min(sample0 + 2, batch - 1)
            sample3 = min(sample0 + 3, batch - 1)
            sums0 = sums1 = (zero(), zero(), zero(), zero())
            for column in range(0, outputs, LANES):
                # The caller has padded the rows of `d_out` with zeros, so whole vectors can be read.
                gradients = (
                    load(d_out, (sample0, column), LANES),
                    load(d_out, (sample1, column), LANES),
                    load(d_out, (sample2, column), LANES),
                    load(d_out, (sample3, column), LANES),
                )
                sums0 = _multiply_add_four(sums0, load(weight, (row0, column), outputs - column), gradients)
                sums1 = _multiply_add_four(sums1, load(weight, (row1, column), outputs - column), gradients)
            for row, sums in ((row0, sums0), (row1, sums1)):
                d_x[sample0, row] = sum_lanes(sums[0])
                d_x[sample1, row] = sum_lanes(sums[1])
                d_x[sample2, row] = sum_lanes(sums[2])
                d_x[sample3, row] = sum_lanes(sums[3])


@kernel
def backward_and_update(
    d_x: Array, d_out: Array, x: Array, weight: Array, d_block: Array, moments: Array, coefficients: Array
) -> None:
    """Backpropagate through a dense layer and update its weight, in one pass over the weight.

    For each block of rows of the weight, it computes d_x = d_out @ weight.T, then d_weight = x.T @ d_out, and then
    takes the optimiser step. The whole of d_weight is never stored, so it does not leave the cache.

    Args:
        d_x: Output, [fits, batch, inputs].
        d_out: [fits, batch, outputs], with the last axis padded with zeros to a multiple of `LANES`.
        x: The input of the forward pass, [fits, batch, inputs].
        weight: Updated in place, [fits, inputs, outputs].
        d_block: Scratch space for one block of d_weight, [BLOCK_ROWS + 1, outputs]. Its last row must be zero:
            `set_product` always adds a bias, and this row serves as a dummy one.
        moments: The optimiser's moments, updated in place, [fits, 1 or 2, inputs * outputs]. SGD has one moment, and
            Adam and AdamW have two. The length of that axis tells `update_rows` which method to use.
        coefficients: The optimiser's coefficients for this step, [fits, 4]. They are the step size, SGD's momentum or
            Adam's bias correction of its second moment, the L2 penalty, and AdamW's decoupled weight decay.
    """
    fits, inputs, _ = weight.shape
    for fit in range(fits):
        for start in range(0, inputs, BLOCK_ROWS):
            stop = min(start + BLOCK_ROWS, inputs)
            # This must come first, because it needs the weight as it was in the forward pass.
            _input_gradient(d_x[fit], d_out[fit], weight[fit], start, stop)
            set_product(d_block[: stop - start], x[fit, :, start:stop].T, d_out[fit], d_block[BLOCK_ROWS])
            update_rows(weight[fit], d_block, moments[fit], start, stop, coefficients[fit])


@kernel
def readout(out: Array, x: Array, weight: Array, bias: Array) -> None:
    """Compute a readout layer: out[row] = dot(x[row], weight) + bias.

    Args:
        out: Output, [fits, rows], where rows = batch * lines.
        x: [fits, rows, channels].
        weight: [fits, channels].
        bias: [fits, 1].
    """
    fits, rows, channels = x.shape
    for fit in range(fits):
        for row in range(rows):
            sums = zero()
            for channel in range(0, channels, LANES):
                remaining = channels - channel
                sums = sums + load(x, (fit, row, channel), remaining) * load(weight, (fit, channel), remaining)
            out[fit, row] = sum_lanes(sums) + bias[fit, 0]


@kernel
def readout_gradients(d_x: Array, d_weight: Array, d_out: Array, x: Array, weight: Array) -> None:
    """Compute d_x = outer(d_out, weight) and d_weight = d_out @ x, with the shapes that `readout` uses."""
    fits, rows, channels = x.shape
    for fit in range(fits):
        for channel in range(0, channels, LANES):
            remaining = channels - channel
            sums = zero()
            weights = load(weight, (fit, channel), remaining)
            for row in range(rows):
                sums = sums + d_out[fit, row] * load(x, (fit, row, channel), remaining)
                store(d_x, (fit, row, channel), remaining, d_out[fit, row] * weights)
            store(d_weight, (fit, channel), remaining, sums)
