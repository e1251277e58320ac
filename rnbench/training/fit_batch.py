"""The fit batch: the networks of many fits, run as one sequence of batched layers.

A fit is one network trained on one training set. A batched layer computes the same layer of all fits at once.
`match_layers` finds out whether an ordinary `nn.Sequential` can be expressed in batched layers, and `FitBatch` then
runs it. Any other network is run by `generic_modules.py`. Both implement `TrainableNetworks`, which is all that the
training loop knows of them.

In the shapes, a row is one training sample, and `batch` counts the rows of a minibatch. A line is one frequency of a
spectrum, and a target is a spectrum to predict, usually that of a microphone.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor, nn

from rnbench.training.batched_layers import BATCHED_LAYER_TYPES, BatchedLayer, TrainingContext
from rnbench.training.losses import EinnKernel, gather_minibatch
from rnbench.training.optimizer import Optimizer


class LayerMatch(NamedTuple):
    """A batched layer that stands for one or more consecutive layers of an `nn.Sequential`.

    Attributes:
        batched_type: The class of the batched layer.
        last_index: The index in the `nn.Sequential` of the last layer that it stands for.
        input_shape: The shape of one sample of the input to those layers: [channels, lines] or [values].
    """

    batched_type: type[BatchedLayer]
    last_index: int
    input_shape: torch.Size


@torch.no_grad()
def match_layers(module: nn.Module, channels: int, lines: int) -> list[LayerMatch] | None:
    """Return the batched layers that compute the same as a network, or None if there are none.

    Args:
        module: The network. Only an `nn.Sequential` of known layers can be matched.
        channels: The number of input channels.
        lines: The number of spectral lines of each channel.
    """
    # Types are compared exactly, because a subclass may compute something else.
    if type(module) is not nn.Sequential or _has_custom_behaviour(module):
        return None
    plain_layers = list(module)
    sample = torch.zeros(1, channels, lines)  # is passed through the layers to find their input shapes
    matches = []
    start = 0
    while start < len(plain_layers):
        input_shape = sample.shape[1:]
        batched_type = _match_first_layers(plain_layers[start:], input_shape)
        if batched_type is None:
            return None
        stop = start + len(batched_type.replaces)
        matches.append(LayerMatch(batched_type, stop - 1, input_shape))
        sample = nn.Sequential(*plain_layers[start:stop])(sample)
        start = stop
    return matches


def _match_first_layers(plain_layers: Sequence[nn.Module], input_shape: torch.Size) -> type[BatchedLayer] | None:
    """Return the batched layer that stands for the start of a sequence of layers, if there is one.

    A batched type's `replaces` lists the types of the plain layers that it stands for, and its `supports` checks their
    settings.
    """
    for batched_type in BATCHED_LAYER_TYPES:
        candidates = plain_layers[: len(batched_type.replaces)]
        candidate_types = tuple(type(layer) for layer in candidates)
        if candidate_types == batched_type.replaces and batched_type.supports(candidates, input_shape):
            return batched_type
    return None


def _has_custom_behaviour(module: nn.Module) -> bool:
    """Return whether a network does more than its layers' types say, so that batched layers cannot replace it.

    That is so if it has hooks or a replaced `forward`, or weights that are tied, frozen or not float32.
    """
    for layer in module.modules():
        has_hooks = layer._forward_hooks or layer._forward_pre_hooks or layer._backward_hooks
        if has_hooks or "forward" in vars(layer):
            return True
    weights = [weight for _, weight in module.named_parameters(remove_duplicate=False)]
    for weight in weights:
        if not weight.requires_grad or weight.dtype != torch.float32 or weight._backward_hooks:
            return True
    return len(set(weights)) < len(weights)  # a tied weight is listed more than once


class TrainableNetworks(ABC):
    """The networks of one or more fits, as the training loop sees them.

    A training step calls the object, then `backward`, then `update_weights`.

    Attributes:
        path: The name of the implementation, such as "torch" or "numba", which is stored with the results.
        capturable: Whether a training step can be recorded as a CUDA graph, which replays it without running Python.
        einn_kernel: A compiled kernel for the loss of the empirical-informed neural network (EINN, see `losses.py`), if
            the implementation has one.
        weights: The tensors that the optimiser updates.
    """

    path: str
    capturable: bool
    einn_kernel: EinnKernel | None = None
    weights: list[Tensor]

    def to_input_layout(self, X: Tensor) -> Tensor:
        """Return one fit's inputs [rows, channels, lines] with their axes in the order that `__call__` expects."""
        return X

    @abstractmethod
    def __call__(self, X: Tensor, minibatch: Tensor) -> Tensor:
        """Run the forward pass.

        Args:
            X: The scaled inputs of all fits, [fits, rows, ...].
            minibatch: Indices into the `fits * rows` rows of X, [fits, batch].

        Returns:
            The scaled predictions, [fits, batch, targets * lines].
        """

    def backward(self, prediction: Tensor, loss_gradient: Tensor) -> None:
        """Backpropagate the gradient of the loss with respect to the latest prediction."""
        prediction.backward(loss_gradient)

    def update_weights(self, optimizer: Optimizer) -> None:
        """Take one optimiser step, and clear the gradients."""
        optimizer.update(self.weights)

    @abstractmethod
    def state(self) -> list[Tensor]:
        """Return all weights and buffers. They are not copies, so writing to them changes the networks."""

    @abstractmethod
    def unstack(self) -> list[nn.Module]:
        """Copy each fit's current weights into its original module, and return those modules."""


class FitBatch(TrainableNetworks):
    """Networks of one architecture, trained together as batched layers in PyTorch operations.

    Attributes:
        layer_overrides: For a subclass, the faster versions that it has of some batched layers.
        modules: The original network of each fit. Training leaves them unchanged until `unstack` is called.
        batched_layers: The batched layers, in order.
    """

    path = "torch"
    capturable = True
    layer_overrides: ClassVar[Mapping[type[BatchedLayer], type[BatchedLayer]]] = {}

    def __init__(self, modules: Sequence[Any], matches: Sequence[LayerMatch], context: TrainingContext) -> None:
        self.modules = list(modules)
        self.batched_layers: list[BatchedLayer] = []
        for index, match in enumerate(matches):
            batched_type = self.layer_overrides.get(match.batched_type, match.batched_type)
            plain_layers = [module[match.last_index] for module in modules]
            self.batched_layers.append(batched_type(plain_layers, match.input_shape, index, context))
        self.weights = [weight for layer in self.batched_layers for weight in layer.weights]

    def to_input_layout(self, X: Tensor) -> Tensor:
        """Return [rows, lines, channels], because batched layers take the channels last."""
        return X.mT

    def __call__(self, X: Tensor, minibatch: Tensor) -> Tensor:
        x = gather_minibatch(X, minibatch)
        for layer in self.batched_layers:
            x = layer.forward(x)
        return x

    def state(self) -> list[Tensor]:
        return self.weights

    def unstack(self) -> list[nn.Module]:
        for layer in self.batched_layers:
            layer.unstack()
        return self.modules
