"""Connects the numba kernels to the trainer.

`NumbaFitBatch` trains many fits (networks) that are sequences of known layers, entirely in kernels. `NumbaSingleModule`
trains one arbitrary PyTorch module, and uses kernels where it can.

A batched layer holds the same layer of every fit, and a `LayerMatch` says which layers of the user's network it
replaces. The trainer calls the object, then `backward`, then `update_weights`. `path` names the implementation in the
results, and `einn_kernel` computes the EINN loss, which `losses.py` defines.
"""

from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor, nn

from rnbench.training.backends.numba.einn import einn_terms
from rnbench.training.backends.numba.gru import FusedGru
from rnbench.training.backends.numba.layers import NUMBA_LAYER_TYPES, BufferPool
from rnbench.training.backends.numba.optimizer import update_weight
from rnbench.training.batched_layers import TrainingContext
from rnbench.training.fit_batch import FitBatch, LayerMatch
from rnbench.training.generic_modules import SingleModule
from rnbench.training.optimizer import Optimizer


class NumbaFitBatch(FitBatch):
    """A fit batch whose forward pass, backward pass and optimiser step run in numba kernels, without autograd."""

    path = "numba"
    einn_kernel = staticmethod(einn_terms)

    def __init__(self, modules: Sequence[Any], matches: Sequence[LayerMatch], context: TrainingContext) -> None:
        super().__init__(modules, matches, context)
        # Backpropagation stops at the first layer that has weights.
        self.first_trainable = next(layer.index for layer in self.batched_layers if layer.weights)
        self.numba_layers = [
            NUMBA_LAYER_TYPES[type(layer)](layer, needs_input_gradient=layer.index > self.first_trainable)
            for layer in self.batched_layers
        ]
        self.buffer = BufferPool()  # `self.buffer(name, *shape)` returns a float32 array that every step reuses

    def __call__(self, X: Tensor, minibatch: Tensor) -> Tensor:
        # X is [fits, rows, lines, channels], and `minibatch` [fits, batch] indexes its `fits * rows` rows.
        # The result is the predicted spectra, [fits, batch, targets * lines].
        sample_shape = X.shape[2:]
        all_samples = X.numpy().reshape(-1, *sample_shape)
        x = self.buffer("x", *minibatch.shape, *sample_shape)
        # The indices are valid. In the default mode, which checks them, NumPy would make a temporary copy.
        all_samples.take(minibatch.numpy(), axis=0, out=x, mode="clip")
        for layer in self.numba_layers:
            x = layer.forward(x)
        return torch.from_numpy(x.copy())  # the next call overwrites the buffer

    def backward(self, prediction: Tensor, loss_gradient: Tensor) -> None:
        """Only store the gradient, because each layer backpropagates and updates its weights in one pass."""
        self.loss_gradient = loss_gradient.contiguous().numpy()

    def update_weights(self, optimizer: Optimizer) -> None:
        gradient = self.loss_gradient
        for layer in reversed(self.numba_layers[self.first_trainable :]):
            gradient = layer.backward(gradient, optimizer)


class NumbaSingleModule(SingleModule):
    """One arbitrary module, which runs in PyTorch but gets the kernels for the optimiser, the EINN loss and GRUs."""

    einn_kernel = staticmethod(einn_terms)

    def __init__(self, module: nn.Module, context: TrainingContext) -> None:
        super().__init__(module, context)
        self.has_gru = any(isinstance(layer, nn.GRU) for layer in module.modules())

    def forward(self, x: Tensor) -> Tensor:
        """Run the module with PyTorch's own dropout, which is reproducible as no other fit shares the generator."""
        with FusedGru() if self.has_gru else nullcontext():
            # x is [fits, batch, channels, lines] with a single fit, and the module does not take that axis.
            prediction: Tensor = self.module(x[0])
        return prediction[None]

    def update_weights(self, optimizer: Optimizer) -> None:
        for weight in self.weights:
            if weight.grad is None:
                continue
            if weight.dtype == torch.float32 and weight.is_contiguous():
                # The kernel takes [fits, values] and writes in place. Only a contiguous weight can be viewed in that
                # shape.
                flat_weight = weight.detach().reshape(1, -1).numpy()
                flat_gradient = weight.grad.detach().reshape(1, -1).contiguous().numpy()
                update_weight(flat_weight, flat_gradient, *optimizer.kernel_arguments(weight))
                weight.grad = None
            else:
                optimizer.update([weight])
