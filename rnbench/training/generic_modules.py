"""Training of arbitrary PyTorch modules, which `fit_batch.py` cannot express in batched layers.

Such a module runs its own `forward` method. `SingleModule` trains one fit (one network on one training set) at a time.
`VmappedModules` trains many fits together through `torch.func.vmap`. That is correct only for some modules, and
`find_vmap_problem` tests whether it is.

In the shapes, `batch` counts the rows of a minibatch, a line is one frequency of a spectrum, and a target is a spectrum
to predict. The `TrainingContext` holds each fit's dropout seed, the count of optimiser steps, and whether dropout is
on. `path` names an implementation in the results.
"""

import warnings
from collections.abc import Callable, Sequence
from copy import deepcopy
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from rnbench.training import dropout_masks
from rnbench.training.batched_layers import TrainingContext
from rnbench.training.cuda_graphs import short_description
from rnbench.training.fit_batch import TrainableNetworks
from rnbench.training.losses import gather_minibatch
from rnbench.training.optimizer import Optimizer
from rnbench.training.settings import Settings

# The largest relative difference (in the L2 norm) between vmapped and separate training. Under vmap, PyTorch uses other
# algorithms, whose rounding sometimes moves the input of a ReLU across zero. The tolerance is wide enough for that.
_VMAP_TOLERANCE = 5e-3
# The size of that test. Two fits and two steps are the fewest that show state which is shared or carried over.
_TEST_FITS = 2
_TEST_STEPS = 2
_TEST_ROWS = 3


class _ReproducibleDropout(TorchFunctionMode):
    """A context for one forward pass, in which `functional.dropout` uses the hashed masks of `dropout_masks.py`.

    Those depend only on this fit's seed and the step, and not on the other fits that train beside it.
    """

    def __init__(self, seed: Tensor, step: Tensor) -> None:
        self.seed = seed
        self.step = step
        # All dropout layers of the pass share one random stream. Each continues where the previous one stopped.
        self.next_position = 0

    def __torch_function__(self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        # PyTorch calls this for every operation in the context. `functional.dropout` passes its settings by name.
        is_active_dropout = function is functional.dropout and kwargs["training"] and 0 < kwargs["p"] < 1
        if not is_active_dropout:
            return function(*args, **(kwargs or {}))
        (x,) = args
        rate = kwargs["p"]
        positions = torch.arange(self.next_position, self.next_position + x.numel(), device=x.device)
        self.next_position += x.numel()
        key = dropout_masks.stream_keys(self.seed, self.step, layer_index=0)
        kept = dropout_masks.is_kept(key, positions, dropout_masks.drop_threshold(rate))
        mask = kept.view(x.shape).to(x.dtype) / (1 - rate)
        return x.mul_(mask) if kwargs["inplace"] else x * mask


class SingleModule(TrainableNetworks):
    """One fit's module, trained in place. Inputs and outputs have a leading axis `fits` of length one."""

    path = "module"
    # A CUDA graph would freeze whatever the module's Python code decides at each step.
    capturable = False

    def __init__(self, module: nn.Module, context: TrainingContext) -> None:
        self.module = module.to(context.step.device).train()
        self.context = context
        self.weights = [weight for weight in module.parameters() if weight.requires_grad]

    def __call__(self, X: Tensor, minibatch: Tensor) -> Tensor:
        if self.module.training != self.context.training:
            self.module.train(self.context.training)
        return self.forward(gather_minibatch(X, minibatch))

    def forward(self, x: Tensor) -> Tensor:
        """Map inputs [fits, batch, channels, lines] to predictions [fits, batch, targets * lines]."""
        with _ReproducibleDropout(self.context.seeds, self.context.step):
            prediction: Tensor = self.module(x[0])
        return prediction[None]

    def state(self) -> list[Tensor]:
        return list(_parameters_and_buffers(self.module).values())

    def unstack(self) -> list[nn.Module]:
        return [self.module]


class VmappedModules(SingleModule):
    """Many fits' modules, trained by mapping the first module's code over the weights and buffers of all.

    Use it only for a network in which `find_vmap_problem` finds no problem.
    """

    path = "torch.func"

    def __init__(self, modules: Sequence[nn.Module], context: TrainingContext) -> None:
        # The code runs on a copy, because `functional_call` leaves its tensors behind in a layer that has two names.
        super().__init__(deepcopy(modules[0]), context)
        self.modules = [module.to(context.step.device).train() for module in modules]
        weights, buffers = torch.func.stack_module_state(self.modules)
        self.tensors: dict[str, Tensor] = weights | buffers  # by name, each [fits, ...]
        self.weights = [weight for weight in weights.values() if weight.requires_grad]

    def forward(self, x: Tensor) -> Tensor:
        def forward_one_fit(tensors: dict[str, Tensor], seed: Tensor, inputs: Tensor) -> Any:
            with _ReproducibleDropout(seed, self.context.step):
                return torch.func.functional_call(self.module, tensors, (inputs,))

        # Any random draw other than dropout raises, because it would make a fit depend on its position in the group.
        forward_all_fits = torch.func.vmap(forward_one_fit, randomness="error")
        prediction: Tensor = forward_all_fits(self.tensors, self.context.seeds, x)
        return prediction

    def state(self) -> list[Tensor]:
        return list(self.tensors.values())

    @torch.no_grad()
    def unstack(self) -> list[nn.Module]:
        for fit, module in enumerate(self.modules):
            for name, tensor in _parameters_and_buffers(module).items():
                tensor.copy_(self.tensors[name][fit])
        return self.modules


def _parameters_and_buffers(module: nn.Module) -> dict[str, Tensor]:
    return {**dict(module.named_parameters()), **dict(module.named_buffers())}


def find_vmap_problem(build_module: Callable[[int], nn.Module], channels: int, lines: int) -> str:
    """Test on the CPU whether two fits of a network train together under vmap as they do separately.

    Args:
        build_module: A function from a seed to an untrained network.
        channels: The number of input channels.
        lines: The number of spectral lines of each channel.

    Returns:
        Why `VmappedModules` cannot train the network, in words for the user. It is empty if there is no problem.
    """
    X = torch.rand(_TEST_FITS, _TEST_ROWS, channels, lines, generator=torch.Generator().manual_seed(0))
    seeds = torch.arange(1, _TEST_FITS + 1)
    try:
        with torch.random.fork_rng(devices=[]), warnings.catch_warnings(action="ignore"):
            modules = [build_module(fit) for fit in range(_TEST_FITS)]
            vmapped = VmappedModules(modules, TrainingContext(seeds, step=seeds.new_zeros(1)))
            vmapped_trace = _trace_training(vmapped, X)
            separate_traces = []
            for fit in range(_TEST_FITS):
                single = SingleModule(build_module(fit), TrainingContext(seeds[[fit]], step=seeds.new_zeros(1)))
                separate_traces.append(_trace_training(single, X[[fit]]))
    except Exception as error:
        return f"torch.func cannot map it ({short_description(error)})"
    # Each separate trace holds tensors [1, ...], which are joined for comparison with the vmapped [fits, ...].
    for actual, *expected_by_fit in zip(vmapped_trace, *separate_traces, strict=True):
        expected = torch.cat(expected_by_fit)
        agrees = (actual - expected).norm() <= _VMAP_TOLERANCE * expected.norm()  # false for NaN
        if not agrees:
            return "it trains otherwise in a stack than alone, so some of its state is neither parameter nor buffer"
    return ""


def _trace_training(network: SingleModule, X: Tensor) -> list[Tensor]:
    """Train for a few steps towards a constant target, and return the values to compare.

    Args:
        network: The untrained networks.
        X: The inputs of every step, [fits, rows, channels, lines].

    Returns:
        The predictions and the gradients of each step, and then the predictions of the trained original modules.
        Each tensor is [fits, ...].
    """
    fits, rows = X.shape[:2]
    settings = Settings(epochs=_TEST_STEPS, batch=rows, optimizer="sgd")
    optimizer = Optimizer(network.weights, [settings] * fits, rows, network.context.step)
    trace = []
    for _ in range(_TEST_STEPS):
        prediction = network.forward(X)
        # Any constant would serve as the target. This one is the middle of the range of the inputs.
        losses = (prediction - 0.5).square().flatten(1).mean(1)
        losses.sum().backward()
        gradients = [weight.grad.reshape(fits, -1) for weight in network.weights if weight.grad is not None]
        trace += [prediction.detach(), torch.cat(gradients, dim=1)]
        network.update_weights(optimizer)
        network.context.step += 1
    with torch.no_grad():
        final_predictions = [module.eval()(inputs) for module, inputs in zip(network.unstack(), X, strict=True)]
    return [*trace, torch.stack(final_predictions)]
