"""Optimiser updates, in one pass over each parameter `[fits, values]`."""

import numpy as np

from rnbench.data.dataset import Array
from rnbench.training.kernels.matmul import set_product
from rnbench.training.kernels.simd import kernel
from rnbench.training.settings import BETA1, BETA2, EPSILON

_BLOCK = 6


@kernel
def _descend(weight: Array, gradient: Array, moments: Array, start: int, rate: float, tuning: float) -> None:
    """With one moment this is SGD and `tuning` its momentum; with two, Adam and its variance correction."""
    stop = start + len(gradient)
    w, first, second = weight[start:stop], moments[0, start:stop], moments[-1, start:stop]
    if len(moments) == 1:
        for i in range(len(w)):
            first[i] = velocity = first[i] * tuning + gradient[i]
            w[i] -= rate * velocity
    else:
        for i in range(len(w)):
            g = gradient[i]
            first[i] = mean = np.float32(BETA1) * first[i] + np.float32(1 - BETA1) * g
            second[i] = square = np.float32(BETA2) * second[i] + np.float32(1 - BETA2) * g * g
            w[i] -= rate * mean / (np.sqrt(square) * tuning + np.float32(EPSILON))


@kernel
def descend(weight: Array, gradient: Array, moments: Array, rates: Array, tuning: Array) -> None:
    for s in range(len(weight)):
        _descend(weight[s], gradient[s], moments[s], 0, rates[s], tuning[s])


@kernel
def descend_product(weight: Array, x: Array, d_out: Array, moments: Array, rates: Array, tuning: Array) -> None:
    """The gradient is `x.T @ d_out`. It is formed a few rows at a time, and never leaves the cache."""
    inputs, outputs = x.shape[2], d_out.shape[2]
    block, zeros = np.empty((_BLOCK, outputs), np.float32), np.zeros(outputs, np.float32)
    flat = block.ravel()
    for s in range(len(weight)):
        for row in range(0, inputs, _BLOCK):
            rows = min(_BLOCK, inputs - row)
            set_product(block[:rows], x[s, :, row : row + rows].T, d_out[s], zeros)
            _descend(weight[s], flat[: rows * outputs], moments[s], row * outputs, rates[s], tuning[s])
