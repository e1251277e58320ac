"""CPU kernels for an LSTM that runs along the spectral lines, for many fits (networks) at once.

With the previous state h and cell c, and the inputs x of one line, a step computes:

    z           = [h, x, 1] @ weight
    input_gate  = sigmoid(z[0])
    forget_gate = sigmoid(z[1])
    candidate   = tanh(z[2])
    output_gate = sigmoid(z[3])
    next c      = forget_gate * c + input_gate * candidate
    next h      = output_gate * tanh(next c)

[0] to [3] are quarters of the last axis, in the order of `torch.nn`. The forward pass saves three arrays for the
backward pass. Their row `line * batch + sample` belongs to that line and sample, so both passes stream through memory:

    joined  [fits, (lines + 1) * batch, hidden + channels + 1]   [h, x, 1], with h from before the line
    cells   [fits, (lines + 1) * batch, hidden]                  c from before the line
    gates   [fits, lines * batch, 4 * hidden]                    the four gates

The rows of these arrays and of the weights may be padded to a greater length. `d_name` is the gradient of the loss with
respect to `name`.

In the shapes, `batch` counts the samples of a minibatch, and a line is one frequency of a spectrum. `@kernel` compiles
a function with numba. `add_product(c, a, b)` computes c += a @ b, and `set_product(c, a, b, bias)` computes c = a @ b +
bias.

A SIMD vector holds `LANES` float32 values, which the CPU processes at once. `load(array, index, count)` reads one along
the contiguous last axis of a float32 array, from `array[index]` on, and `store(array, index, count, vector)` writes
one. `count` is the number of values that remain and may exceed `LANES`. At most `LANES` values are touched, and a load
fills any other lanes with zeros.
"""

from rnbench.data import Array
from rnbench.training.backends.numba.matmul import PASS_DEPTH, add_product, set_product
from rnbench.training.backends.numba.simd import LANES, inlined, kernel, load, sigmoid, store, tanh


@inlined
def _copy(destination: Array, destination_start: int, source: Array, source_start: int, count: int) -> None:
    """Copy `count` values between two one-dimensional arrays."""
    for offset in range(0, count, LANES):
        values = load(source, (source_start + offset,), count - offset)
        store(destination, (destination_start + offset,), count - offset, values)


@kernel
def forward(states: Array, x: Array, weight: Array, joined: Array, cells: Array, gates: Array) -> None:
    """Run the recurrence over all lines, from a state and a cell of zero.

    Args:
        states: Output, the state after each line, [fits, batch, lines, hidden].
        x: [fits, batch, lines, channels].
        weight: The rows for h, then those for x, then the bias, [fits, hidden + channels + 1, 4 * hidden].
        joined: Output for the backward pass.
        cells: Output for the backward pass.
        gates: Output for the backward pass.
    """
    fits, batch, lines, hidden = states.shape
    channels = x.shape[3]
    bias_index = hidden + channels
    for fit in range(fits):
        fit_joined = joined[fit]
        fit_cells = cells[fit]
        fit_gates = gates[fit]
        fit_joined[:batch] = 0
        fit_cells[:batch] = 0
        for line in range(lines):
            # This line has the rows from `start` to `stop`, and those of the next line begin at `stop`.
            start = line * batch
            stop = (line + 1) * batch
            for sample in range(batch):
                _copy(fit_joined[start + sample], hidden, x[fit, sample, line], 0, channels)
                fit_joined[start + sample, bias_index] = 1
            set_product(
                fit_gates[start:stop, : 4 * hidden],
                fit_joined[start:stop, :bias_index],
                weight[fit],
                weight[fit, bias_index],
            )
            for row in range(start, stop):
                for unit in range(0, hidden, LANES):
                    count = hidden - unit
                    input_gate = sigmoid(load(fit_gates, (row, unit), count))
                    forget_gate = sigmoid(load(fit_gates, (row, hidden + unit), count))
                    candidate = tanh(load(fit_gates, (row, 2 * hidden + unit), count))
                    output_gate = sigmoid(load(fit_gates, (row, 3 * hidden + unit), count))
                    cell = forget_gate * load(fit_cells, (row, unit), count) + input_gate * candidate
                    store(fit_cells, (row + batch, unit), count, cell)
                    for gate, value in enumerate((input_gate, forget_gate, candidate, output_gate)):
                        store(fit_gates, (row, gate * hidden + unit), count, value)
            # The states have a separate loop. Its chains of dependent operations are short, so the CPU overlaps them.
            for sample in range(batch):
                for unit in range(0, hidden, LANES):
                    count = hidden - unit
                    output_gate = load(fit_gates, (start + sample, 3 * hidden + unit), count)
                    state = output_gate * tanh(load(fit_cells, (stop + sample, unit), count))
                    store(fit_joined, (stop + sample, unit), count, state)
                    store(states, (fit, sample, line, unit), count, state)


@kernel
def backward(
    d_x: Array,
    d_weight: Array,
    d_states: Array,
    transposed_weight: Array,
    scratch: Array,
    joined: Array,
    cells: Array,
    gates: Array,
) -> None:
    """Backpropagate through the recurrence, from the last line to the first.

    Args:
        d_x: Output, [fits, batch, lines, channels]. Give it zero channels if this gradient is not needed.
        d_weight: Output, [fits, hidden + channels + 1, 4 * hidden].
        d_states: The gradient of the layer's output, [fits, batch, lines, hidden].
        transposed_weight: The weight as `transpose_weight` gives it, [fits, 4 * hidden, hidden + channels of d_x].
        scratch: [2 * batch + 1, hidden + channels of d_x]. It holds one line's gradients of [h, x], then those of c,
            and then a row of zeros.
        joined: As `forward` filled it.
        cells: As `forward` filled them.
        gates: As `forward` filled them. They are overwritten with the gradient of z.
    """
    fits, batch, lines, hidden = d_states.shape
    channels = d_x.shape[3]
    d_joined = scratch[:batch, : hidden + channels]
    d_cells = scratch[batch:]
    zeros = scratch[2 * batch]
    for fit in range(fits):
        fit_cells = cells[fit]
        fit_gates = gates[fit]
        pending_stop = lines * batch  # the rows below this one have not yet been added to d_weight
        scratch.fill(0)
        d_weight[fit].fill(0)
        for line in range(lines - 1, -1, -1):
            start = line * batch
            stop = (line + 1) * batch
            for sample in range(batch):
                row = start + sample
                for unit in range(0, hidden, LANES):
                    count = hidden - unit
                    input_gate = load(fit_gates, (row, unit), count)
                    forget_gate = load(fit_gates, (row, hidden + unit), count)
                    candidate = load(fit_gates, (row, 2 * hidden + unit), count)
                    output_gate = load(fit_gates, (row, 3 * hidden + unit), count)
                    tanh_cell = tanh(load(fit_cells, (stop + sample, unit), count))
                    d_state = load(d_joined, (sample, unit), count) + load(d_states, (fit, sample, line, unit), count)
                    d_cell = load(d_cells, (sample, unit), count)
                    d_cell = d_cell + d_state * output_gate * (1.0 - tanh_cell * tanh_cell)

                    d_input = d_cell * candidate * input_gate * (1.0 - input_gate)
                    store(fit_gates, (row, unit), count, d_input)
                    d_forget = d_cell * load(fit_cells, (row, unit), count) * forget_gate * (1.0 - forget_gate)
                    store(fit_gates, (row, hidden + unit), count, d_forget)
                    d_candidate = d_cell * input_gate * (1.0 - candidate * candidate)
                    store(fit_gates, (row, 2 * hidden + unit), count, d_candidate)
                    d_output = d_state * tanh_cell * output_gate * (1.0 - output_gate)
                    store(fit_gates, (row, 3 * hidden + unit), count, d_output)
                    store(d_cells, (sample, unit), count, d_cell * forget_gate)
            # This gives the gradient of [h, x] for this line. The product has no bias, so it gets a row of zeros.
            set_product(d_joined, fit_gates[start:stop, : 4 * hidden], transposed_weight[fit], zeros)
            for sample in range(batch):
                _copy(d_x[fit, sample, line], 0, d_joined[sample], hidden, channels)
            # d_weight = joined.T @ d_z is summed a few lines at a time, while those are still in the cache.
            # `PASS_DEPTH` is the number of rows that `add_product` sums in one pass. The sum is taken when another line
            # would exceed it, and at line 0, where the loop ends.
            if pending_stop - start + batch > PASS_DEPTH or not line:
                pending_joined = joined[fit, start:pending_stop, : d_weight.shape[1]]
                add_product(d_weight[fit], pending_joined.T, fit_gates[start:pending_stop])
                pending_stop = start


@kernel
def transpose_weight(transposed: Array, weight: Array, rows: int) -> None:
    """Transpose the first `rows` rows of each fit's weight, in strips that stay in the L1 cache."""
    for fit in range(len(weight)):
        for start in range(0, rows, LANES):
            for column in range(transposed.shape[1]):
                for row in range(start, min(start + LANES, rows)):
                    transposed[fit, column, row] = weight[fit, row, column]
