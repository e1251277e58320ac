"""The dense head, whose large weight `[fits, inputs, outputs]` is bound by memory traffic."""

import numpy as np

from rnbench.data.dataset import Array
from rnbench.training.kernels.matmul import set_product
from rnbench.training.kernels.simd import kernel


@kernel
def forward(out: Array, x: Array, weight: Array, bias: Array) -> None:
    for s in range(len(x)):
        set_product(out[s], x[s], weight[s], bias[s])


@kernel
def input_gradient(d_x: Array, d_out: Array, weight: Array) -> None:
    """`d_x` and `d_out` have the batch last, which spares transposing the weight."""
    zeros = np.zeros(d_x.shape[2], np.float32)
    for s in range(len(weight)):
        set_product(d_x[s], weight[s], d_out[s], zeros)
