"""Connects the Triton kernels to the trainer.

A fit batch is a group of networks that train together. This one uses fused kernels for the LSTM recurrence, dropout,
the EINN loss and the optimiser step. Matrix products, the other layers and autograd stay with PyTorch.

`path` names this implementation in the results. `layer_overrides` maps the PyTorch version of a layer to the subclass
that replaces it, and `einn_kernel` computes the EINN loss, which `losses.py` defines.
"""

from typing import ClassVar

from torch import Tensor

from rnbench.training.backends.triton import einn, lstm, pointwise
from rnbench.training.batched_layers import BatchedDropout, BatchedLSTM
from rnbench.training.fit_batch import FitBatch
from rnbench.training.optimizer import Optimizer


class _TritonLSTM(BatchedLSTM):
    """An LSTM whose recurrence runs in one kernel, unless its weight [fits, hidden, 4 * hidden] is too large."""

    def run_recurrence(self, input_projections: Tensor, recurrent_weight: Tensor) -> Tensor:
        hidden = recurrent_weight.shape[1]
        if hidden > lstm.MAX_HIDDEN:
            return super().run_recurrence(input_projections, recurrent_weight)
        return lstm.run_recurrence(input_projections, recurrent_weight)


class _TritonDropout(BatchedDropout):
    """Dropout whose mask is a hash of each fit's seed, the step and the layer's index. Evaluation has a rate of 0."""

    def forward(self, x: Tensor) -> Tensor:
        if self.rate == 0:
            return x
        return pointwise.dropout(x, self.context.seeds, self.context.step, self.index, self.rate)


class TritonFitBatch(FitBatch):
    """A fit batch that uses the Triton kernels."""

    path = "triton"
    layer_overrides: ClassVar = {BatchedLSTM: _TritonLSTM, BatchedDropout: _TritonDropout}
    einn_kernel = staticmethod(einn.einn_terms)

    def update_weights(self, optimizer: Optimizer) -> None:
        for weight in self.weights:
            pointwise.update_weight(weight, optimizer)
