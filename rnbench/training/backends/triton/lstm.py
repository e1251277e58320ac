"""GPU kernels for the recurrence of an LSTM along the spectral lines: one launch forward, and one backward.

With the previous state h and cell c, one line computes:

    z           = input_projection + h @ recurrent_weight
    input_gate  = sigmoid(z[0])
    forget_gate = sigmoid(z[1])
    candidate   = tanh(z[2])
    output_gate = sigmoid(z[3])
    next c      = forget_gate * c + input_gate * candidate
    next h      = output_gate * tanh(next c)

[0] to [3] are quarters of the last axis, in the order of `torch.nn`. States and cells are [fits, batch, lines, hidden].
Input projections and gates are [fits, batch, lines, 4 * hidden]. `d_name` is the gradient of the loss with respect to
`name`.

Each program of the grid [batch, fits] runs one sample of one fit (network), and keeps that fit's four recurrent
matrices in registers. It multiplies elementwise and sums, because `tl.dot` would need a padded minibatch. No buffer is
both read and written, so the program's warps cannot race.

In the shapes, `batch` counts the samples of a minibatch, and a line is one frequency of a spectrum. The input
projection is the line's inputs times the input weight, plus the biases. PyTorch computes it beforehand.

A Triton launch runs a grid of programs in parallel. A tensor argument arrives as a pointer to its first value, so it
must be contiguous. All tensors are float32. `tl.load(pointers, mask, 0.0)` gives zero wherever the mask is false. A
warp is a group of 32 of a program's threads.
"""

from collections.abc import Callable
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor
from torch.nn import functional

# The largest number of hidden units that these kernels take, since a program must hold the recurrent matrices.
MAX_HIDDEN = 128
# The warps (of 32 threads) in a program. With more warps, each thread holds less of the matrices in its registers.
_WARPS = 8


@triton.jit
def _tanh(x: tl.tensor) -> Any:
    return 2 * tl.sigmoid(2 * x) - 1


@triton.jit
def _load_four(pointers: tl.tensor, stride: tl.tensor, mask: tl.tensor) -> Any:
    """Load one block for each of the four gates. The blocks are `stride` values apart."""
    return (
        tl.load(pointers, mask, 0.0),
        tl.load(pointers + stride, mask, 0.0),
        tl.load(pointers + 2 * stride, mask, 0.0),
        tl.load(pointers + 3 * stride, mask, 0.0),
    )


@triton.jit
def _store_four(
    pointers: tl.tensor,
    stride: tl.tensor,
    mask: tl.tensor,
    first: tl.tensor,
    second: tl.tensor,
    third: tl.tensor,
    fourth: tl.tensor,
) -> None:
    """Store one block for each of the four gates. The blocks are `stride` values apart."""
    tl.store(pointers, first, mask)
    tl.store(pointers + stride, second, mask)
    tl.store(pointers + 2 * stride, third, mask)
    tl.store(pointers + 3 * stride, fourth, mask)


@triton.jit
def _set_up_program(weight: tl.tensor, LINES: tl.constexpr, HIDDEN: tl.constexpr, PADDED_HIDDEN: tl.constexpr) -> Any:
    """Find this program's part of the data, and load its fit's weight [4, hidden, hidden].

    Returns:
        The index of its sample's first line among all `fits * batch * lines`; the indices of the hidden units, padded
        to a power of two; a mask of those that exist; and the four recurrent matrices.
    """
    fit = tl.program_id(1).to(tl.int64)
    units = tl.arange(0, PADDED_HIDDEN)
    in_bounds = units < HIDDEN
    first_matrix = weight + fit * 4 * HIDDEN * HIDDEN + units[:, None] * HIDDEN + units[None, :]
    matrices = _load_four(first_matrix, HIDDEN * HIDDEN, in_bounds[:, None] & in_bounds[None, :])
    first_line = (fit * tl.num_programs(0) + tl.program_id(0)) * LINES
    return first_line, units, in_bounds, matrices


@triton.jit
def _forward_kernel(
    states: tl.tensor,
    cells: tl.tensor,
    gates: tl.tensor,
    input_projections: tl.tensor,
    weight: tl.tensor,
    LINES: tl.constexpr,
    HIDDEN: tl.constexpr,
    PADDED_HIDDEN: tl.constexpr,
) -> None:
    """Fill the states, cells and gates of every line.

    `weight` is [fits, 4, gate unit, state unit], so that each sum runs along memory and stays within a warp.
    """
    first_line, units, in_bounds, matrices = _set_up_program(weight, LINES, HIDDEN, PADDED_HIDDEN)
    state = tl.zeros([PADDED_HIDDEN], tl.float32)
    cell = tl.zeros([PADDED_HIDDEN], tl.float32)
    for step in range(LINES):
        line = first_line + step
        projections = _load_four(input_projections + line * 4 * HIDDEN + units, HIDDEN, in_bounds)
        input_gate = tl.sigmoid(projections[0] + tl.sum(matrices[0] * state[None, :], 1))
        forget_gate = tl.sigmoid(projections[1] + tl.sum(matrices[1] * state[None, :], 1))
        candidate = _tanh(projections[2] + tl.sum(matrices[2] * state[None, :], 1))
        output_gate = tl.sigmoid(projections[3] + tl.sum(matrices[3] * state[None, :], 1))
        cell = forget_gate * cell + input_gate * candidate
        state = output_gate * _tanh(cell)
        gate_pointers = gates + line * 4 * HIDDEN + units
        _store_four(gate_pointers, HIDDEN, in_bounds, input_gate, forget_gate, candidate, output_gate)
        tl.store(cells + line * HIDDEN + units, cell, in_bounds)
        tl.store(states + line * HIDDEN + units, state, in_bounds)


@triton.jit
def _backward_kernel(
    d_projections: tl.tensor,
    d_states: tl.tensor,
    cells: tl.tensor,
    gates: tl.tensor,
    weight: tl.tensor,
    LINES: tl.constexpr,
    HIDDEN: tl.constexpr,
    PADDED_HIDDEN: tl.constexpr,
) -> None:
    """Fill the gradient of the input projections, which is also that of z, from the last line to the first.

    `weight` is [fits, 4, state unit, gate unit], because here the sums run over the gates' units.
    """
    first_line, units, in_bounds, matrices = _set_up_program(weight, LINES, HIDDEN, PADDED_HIDDEN)
    d_state = tl.zeros([PADDED_HIDDEN], tl.float32)
    d_cell = tl.zeros([PADDED_HIDDEN], tl.float32)
    cell = tl.load(cells + (first_line + LINES - 1) * HIDDEN + units, in_bounds, 0.0)
    for step in range(LINES):
        line = first_line + LINES - 1 - step
        gate_pointers = gates + line * 4 * HIDDEN + units
        input_gate, forget_gate, candidate, output_gate = _load_four(gate_pointers, HIDDEN, in_bounds)
        tanh_cell = _tanh(cell)
        # From here on, `cell` is the previous line's cell. Before the first line, that is zero.
        cell = tl.load(cells + (line - 1) * HIDDEN + units, in_bounds & (line > first_line), 0.0)
        d_state += tl.load(d_states + line * HIDDEN + units, in_bounds, 0.0)
        d_cell += d_state * output_gate * (1 - tanh_cell * tanh_cell)
        d_input = d_cell * candidate * input_gate * (1 - input_gate)
        d_forget = d_cell * cell * forget_gate * (1 - forget_gate)
        d_candidate = d_cell * input_gate * (1 - candidate * candidate)
        d_output = d_state * tanh_cell * output_gate * (1 - output_gate)
        gradient_pointers = d_projections + line * 4 * HIDDEN + units
        _store_four(gradient_pointers, HIDDEN, in_bounds, d_input, d_forget, d_candidate, d_output)
        # This and `d_cell` are what the previous line receives from this one.
        d_state = tl.sum(
            matrices[0] * d_input[None, :]
            + matrices[1] * d_forget[None, :]
            + matrices[2] * d_candidate[None, :]
            + matrices[3] * d_output[None, :],
            1,
        )
        d_cell *= forget_gate


def _launch(kernel: Any, states_shape: torch.Size, *tensors: Tensor) -> None:
    fits, batch, lines, hidden = states_shape
    kernel[batch, fits](*tensors, lines, hidden, triton.next_power_of_2(hidden), num_warps=_WARPS)


class _Recurrence(torch.autograd.Function):
    """The two kernels as one differentiable operation.

    It maps the input projections and the recurrent weight [fits, hidden, 4 * hidden] to the states.
    """

    @staticmethod
    def forward(context: Any, input_projections: Tensor, weight: Tensor) -> Tensor:
        input_projections = input_projections.contiguous()
        hidden = weight.shape[1]
        states = input_projections.new_empty(*input_projections.shape[:3], hidden)
        cells = torch.empty_like(states)
        gates = torch.empty_like(input_projections)
        _launch(_forward_kernel, states.shape, states, cells, gates, input_projections, weight.mT.contiguous())
        context.save_for_backward(states, cells, gates, weight)
        return states

    @staticmethod
    def backward(context: Any, d_states: Tensor) -> tuple[Tensor, Tensor]:
        states, cells, gates, weight = context.saved_tensors
        d_projections = torch.empty_like(gates)
        # From [fits, state unit, 4 * gate unit] to [fits, 4, state unit, gate unit].
        weight_by_gate = weight.unflatten(2, (4, -1)).transpose(1, 2).contiguous()
        _launch(_backward_kernel, states.shape, d_projections, d_states.contiguous(), cells, gates, weight_by_gate)
        previous_states = functional.pad(states[:, :, :-1], (0, 0, 1, 0))  # shifted by a line, starting with zeros
        d_weight = previous_states.flatten(1, 2).mT @ d_projections.flatten(1, 2)
        return d_projections, d_weight


run_recurrence: Callable[[Tensor, Tensor], Tensor] = _Recurrence.apply
