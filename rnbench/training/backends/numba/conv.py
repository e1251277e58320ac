"""CPU kernels for a zero-padded convolution along the spectral lines, for many fits (networks) at once.

    out[line] = bias + sum over taps of x[line + tap - left_taps] @ weight[tap]

Each tap is one matrix product of shifted lines. The padding is never stored: a tap skips the lines that would read it.
`d_name` is the gradient of the loss with respect to `name`.

In the shapes, `batch` counts the samples of a minibatch, and a line is one frequency of a spectrum. `@kernel` compiles
a function with numba. `add_product(c, a, b)` computes c += a @ b, and `set_product(c, a, b, bias)` computes c = a @ b +
bias.

A SIMD vector holds `LANES` float32 values, which the CPU processes at once. `load(array, index, count)` reads one along
the contiguous last axis of a float32 array, from `array[index]` on, and `store(array, index, count, vector)` writes
one. `count` is the number of values that remain and may exceed `LANES`. At most `LANES` values are touched, and a load
fills any other lanes with zeros.

`channels` counts a layer's features at each line, which are the dataset's channels only at the network's input.
"""

from rnbench.data import Array
from rnbench.training.backends.numba.matmul import add_product, set_product
from rnbench.training.backends.numba.simd import LANES, kernel, load, store


@kernel
def _unpadded_range(lines: int, shift: int) -> tuple[int, int]:
    """Return the start and stop of the output lines for which the input line `line + shift` exists."""
    start = min(max(0, -shift), lines)
    stop = max(min(lines, lines - shift), 0)
    return start, stop


@kernel
def convolve(out: Array, x: Array, weight: Array, bias: Array, left_taps: int) -> None:
    """Compute the convolution.

    Args:
        out: Output, [fits, batch, lines, filters].
        x: [fits, batch, lines, channels].
        weight: [fits, taps, channels, filters].
        bias: [fits, filters].
        left_taps: The number of taps that read lower lines than the output's.
    """
    fits, batch, lines, _ = x.shape
    for fit in range(fits):
        for sample in range(batch):
            # The unshifted tap covers every line, so it initialises the output.
            set_product(out[fit, sample], x[fit, sample], weight[fit, left_taps], bias[fit])
            for tap in range(weight.shape[1]):
                shift = tap - left_taps
                start, stop = _unpadded_range(lines, shift)
                if shift and start < stop:
                    shifted = x[fit, sample, start + shift : stop + shift]
                    add_product(out[fit, sample, start:stop], shifted, weight[fit, tap])


@kernel
def weight_gradients(d_weight: Array, d_bias: Array, x: Array, d_out: Array, left_taps: int) -> None:
    """Compute the gradients of the weight and the bias, with the shapes that `convolve` uses.

    d_weight[tap] = sum over samples and lines of outer(x[line + tap - left_taps], d_out[line])
    d_bias = sum over samples and lines of d_out[line]
    """
    fits, batch, lines, filters = d_out.shape
    d_weight.fill(0)
    d_bias.fill(0)
    for fit in range(fits):
        for sample in range(batch):
            for tap in range(d_weight.shape[1]):
                shift = tap - left_taps
                start, stop = _unpadded_range(lines, shift)
                if start < stop:
                    shifted = x[fit, sample, start + shift : stop + shift]
                    add_product(d_weight[fit, tap], shifted.T, d_out[fit, sample, start:stop])
            for column in range(0, filters, LANES):
                sums = load(d_bias, (fit, column), filters - column)
                for line in range(lines):
                    sums = sums + load(d_out, (fit, sample, line, column), filters - column)
                store(d_bias, (fit, column), filters - column, sums)
