"""Runs the `nn.GRU` layers of a user's network with fused CPU kernels.

On a CPU, PyTorch takes a dozen operations for each step of the sequence. Here one kernel runs all steps. A step is
usually a spectral line. With the previous state h, it computes:

    input_projection     = x @ input_weight.T + input_bias            (for all steps at once, by PyTorch)
    recurrent_projection = h @ recurrent_weight.T + recurrent_bias

    reset     = sigmoid(input_projection[0] + recurrent_projection[0])
    update    = sigmoid(input_projection[1] + recurrent_projection[1])
    candidate = tanh(input_projection[2] + reset * recurrent_projection[2])
    next h    = candidate + update * (h - candidate)

[0], [1] and [2] are thirds of the last axis, in the order of `torch.nn`. `d_name` is the gradient of the loss with
respect to `name`.

In the shapes, `batch` counts the samples of a minibatch, and a line is one frequency of a spectrum. `@kernel` compiles
a function with numba. `add_product(c, a, b)` computes c += a @ b, and `set_product(c, a, b, bias)` computes c = a @ b +
bias.

A SIMD vector holds `LANES` float32 values, which the CPU processes at once. `load(array, index, count)` reads one along
the contiguous last axis of a float32 array, from `array[index]` on, and `store(array, index, count, vector)` writes
one. `count` is the number of values that remain and may exceed `LANES`. At most `LANES` values are touched, and a load
fills any other lanes with zeros.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from rnbench.data import Array
from rnbench.training.backends.numba.matmul import add_product, set_product
from rnbench.training.backends.numba.simd import LANES, kernel, load, sigmoid, store, tanh


@kernel
def _forward(states: Array, gates: Array, input_projections: Array, weight: Array, bias: Array) -> None:
    """Run the recurrence over all lines.

    Args:
        states: [lines + 1, batch, hidden]. The first entry is the initial state, and the others are output.
        gates: Output for the backward pass, [lines, batch, 4 * hidden]. Its quarters are reset, update,
            recurrent_projection[2] and candidate.
        input_projections: [lines, batch, 3 * hidden].
        weight: The transposed recurrent weight, [hidden, 3 * hidden].
        bias: The recurrent bias, [3 * hidden].
    """
    lines = len(input_projections)
    _, batch, hidden = states.shape
    for line in range(lines):
        line_gates = gates[line]
        projection = input_projections[line]
        # The recurrent projection goes into the gates, where its first two thirds are then replaced.
        set_product(line_gates[:, : 3 * hidden], states[line], weight, bias)
        for sample in range(batch):
            for unit in range(0, hidden, LANES):
                count = hidden - unit
                at_reset = (sample, unit)
                at_update = (sample, hidden + unit)
                at_candidate = (sample, 2 * hidden + unit)
                reset = sigmoid(load(projection, at_reset, count) + load(line_gates, at_reset, count))
                update = sigmoid(load(projection, at_update, count) + load(line_gates, at_update, count))
                candidate = tanh(load(projection, at_candidate, count) + reset * load(line_gates, at_candidate, count))
                previous = load(states, (line, sample, unit), count)
                store(states, (line + 1, sample, unit), count, candidate + update * (previous - candidate))
                store(line_gates, at_reset, count, reset)
                store(line_gates, at_update, count, update)
                store(line_gates, (sample, 3 * hidden + unit), count, candidate)


@kernel
def _backward(
    d_input: Array, d_recurrent: Array, d_carried: Array, d_states: Array, states: Array, gates: Array, weight: Array
) -> None:
    """Backpropagate through the recurrence, from the last line to the first.

    Args:
        d_input: Output, the gradient of the input projections, [lines, batch, 3 * hidden].
        d_recurrent: Output, the gradient of the recurrent projections, [lines, batch, 3 * hidden].
        d_carried: The gradient that a state receives from later lines, [batch, hidden]. It must start as zero, and
            ends as the gradient of the initial state.
        d_states: The gradient of the layer's output, [lines, batch, hidden].
        states: As `_forward` filled them.
        gates: As `_forward` filled them.
        weight: The recurrent weight, [3 * hidden, hidden].
    """
    lines, batch, hidden = d_states.shape
    for line in range(lines - 1, -1, -1):
        for sample in range(batch):
            for unit in range(0, hidden, LANES):
                count = hidden - unit
                reset = load(gates, (line, sample, unit), count)
                update = load(gates, (line, sample, hidden + unit), count)
                recurrent_part = load(gates, (line, sample, 2 * hidden + unit), count)
                candidate = load(gates, (line, sample, 3 * hidden + unit), count)
                d_state = load(d_carried, (sample, unit), count) + load(d_states, (line, sample, unit), count)
                # These three are gradients of the gates' arguments, before the sigmoid or tanh.
                d_candidate = d_state * (1.0 - update) * (1.0 - candidate * candidate)
                d_update = d_state * (load(states, (line, sample, unit), count) - candidate) * update * (1.0 - update)
                d_reset = d_candidate * recurrent_part * reset * (1.0 - reset)
                # The two projections share their gradients, except that the candidate (gate 2) multiplies its recurrent
                # projection by `reset`.
                for gate, gradient in enumerate((d_reset, d_update, d_candidate)):
                    at_gate = (line, sample, gate * hidden + unit)
                    store(d_input, at_gate, count, gradient)
                    store(d_recurrent, at_gate, count, gradient * reset if gate == 2 else gradient)
                # The previous state acts directly, which is stored here, and through the recurrent projection, which
                # `add_product` adds below.
                store(d_carried, (sample, unit), count, d_state * update)
        add_product(d_carried, d_recurrent[line], weight)


def _as_arrays(*tensors: Tensor) -> list[Array]:
    """Return contiguous NumPy arrays. Those of contiguous tensors share their memory, so kernels can write to them."""
    return [tensor.detach().contiguous().numpy() for tensor in tensors]


class _Recurrence(torch.autograd.Function):
    """The two kernels as one differentiable operation, which returns the states [lines, batch, hidden]."""

    @staticmethod
    def forward(context: Any, input_projections: Tensor, initial_state: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        lines = len(input_projections)
        batch, hidden = initial_state.shape
        states = initial_state.new_empty(lines + 1, batch, hidden)
        gates = initial_state.new_empty(lines, batch, 4 * hidden)
        states[0] = initial_state
        _forward(*_as_arrays(states, gates, input_projections, weight.T, bias))
        context.save_for_backward(states, gates, weight)
        # The caller gets a copy, because it may change the result in place.
        return states[1:].clone()

    @staticmethod
    @once_differentiable
    def backward(context: Any, d_states: Tensor) -> tuple[Tensor, ...]:
        states, gates, weight = context.saved_tensors
        # Each is [lines, batch, 3 * hidden].
        d_input, d_recurrent = gates.new_empty(2, *gates.shape[:2], len(weight))
        d_initial_state = torch.zeros_like(states[0])
        _backward(*_as_arrays(d_input, d_recurrent, d_initial_state, d_states, states, gates, weight))
        d_weight = d_recurrent.flatten(0, 1).T @ states[:-1].flatten(0, 1)
        d_bias = d_recurrent.sum((0, 1))
        return d_input, d_initial_state, d_weight, d_bias


_run_recurrence: Callable[..., Tensor] = _Recurrence.apply


def _run_direction(x: Tensor, initial_state: Tensor, weights: Sequence[Tensor], reverse: bool) -> tuple[Tensor, Tensor]:
    """Run one direction of one GRU layer on x [lines, batch, inputs].

    Returns:
        The states in the order of x's lines, [lines, batch, hidden], and the final state, [batch, hidden].
    """
    input_weight, recurrent_weight, *biases = weights
    input_bias, recurrent_bias = biases or x.new_zeros(2, len(recurrent_weight))
    sequence = x.flip(0) if reverse else x.contiguous()
    input_projections = functional.linear(sequence, input_weight, input_bias)
    states = _run_recurrence(input_projections, initial_state, recurrent_weight, recurrent_bias)
    final_state = states[-1]
    return states.flip(0) if reverse else states, final_state


def _gru(
    x: Tensor,
    initial_states: Tensor,
    weights: Sequence[Tensor],
    has_biases: bool,
    layer_count: int,
    dropout: float,
    training: bool,
    bidirectional: bool,
    batch_first: bool,
) -> tuple[Tensor, Tensor]:
    """Run a multi-layer GRU, with the arguments and results of `torch.gru`, the function that `nn.GRU` calls."""
    if batch_first:
        x = x.transpose(0, 1)
    directions = 2 if bidirectional else 1
    weights_per_direction = 4 if has_biases else 2
    final_states = []
    for layer in range(layer_count):
        # As in `nn.GRU`, dropout acts only between layers.
        x = torch.dropout(x, dropout, training and layer > 0)
        outputs = []
        for direction in range(directions):
            index = layer * directions + direction
            direction_weights = weights[index * weights_per_direction : (index + 1) * weights_per_direction]
            states, final_state = _run_direction(x, initial_states[index], direction_weights, reverse=direction == 1)
            outputs.append(states)
            final_states.append(final_state)
        x = torch.cat(outputs, dim=2) if bidirectional else outputs[0]
    if batch_first:
        x = x.transpose(0, 1)
    return x, torch.stack(final_states)


class FusedGru(TorchFunctionMode):
    """A context in which every float32 `nn.GRU` runs on the fused kernels, unless its input is a packed sequence."""

    def __torch_function__(self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        # For a packed sequence, the second argument is its int64 lengths instead of the initial state.
        if function is torch.gru and not kwargs and args[0].dtype == args[1].dtype == torch.float32:
            return _gru(*args)
        return function(*args, **(kwargs or {}))
