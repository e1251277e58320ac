"""Validates the Triton GPU kernels at run time, before they train anything.

Triton is a compiler for GPU functions (kernels) that are written in Python. The kernels are compiled on the user's
machine, for a GPU on which they may never have run. So two training steps are first taken both with the kernels and
with plain PyTorch operations. If the results differ, or the kernels cannot run, training falls back to PyTorch and
records why.

A fit is one of the networks that train together, and a `FitSetup` holds its network, data and settings. `loss` is the
registry's record of the loss function. A `Trainer` with `compiled=False` uses PyTorch operations only.
"""

from collections.abc import Sequence
from dataclasses import replace
from importlib.util import find_spec

import torch
from torch import Tensor

from rnbench.registry import Component
from rnbench.training.cuda_graphs import short_description
from rnbench.training.fit_batch import FitBatch, match_layers
from rnbench.training.trainer import FitSetup, Trainer

# Two results may differ by this fraction of the change that the step made. A kernel that is 1 % wrong must fail.
_CHANGE_TOLERANCE = 2e-3
# They may also differ by this fraction of the values themselves, which allows for rounding in float32.
_ROUNDING_TOLERANCE = 1e-6
# A fit's own learning rate may make it diverge, which would say nothing about the kernels. Three epochs are enough for
# the three steps of the test, even if an epoch is one minibatch.
_TEST_SETTINGS = {"lr": 1e-3, "epochs": 3}

# For each configuration that this process has tested: what was wrong with the kernels, or "" if they passed.
_problems_by_configuration: dict[str, str] = {}


class TritonTrainer(Trainer):
    """A trainer that uses the Triton kernels without testing them. Use `make_gpu_trainer` for real results."""

    def _fit_batch_class(self, use_numba: bool) -> type[FitBatch]:
        from rnbench.training.backends.triton.fit_batch import TritonFitBatch

        return TritonFitBatch


def make_gpu_trainer(fits: Sequence[FitSetup], loss: Component, device: str) -> Trainer:
    """Return a trainer with the Triton kernels if they apply and pass their test, and otherwise a PyTorch trainer.

    If the kernels failed the test, the trainer's `fallback` says how.
    """
    _, channels, lines = fits[0].train.X.shape
    # The kernels apply only to a sequence of known layers, which is what `match_layers` looks for.
    if not find_spec("triton") or not match_layers(fits[0].network.module, channels, lines):
        return Trainer(fits, loss, device, compiled=False)
    problem = _cached_kernel_problem(fits, loss, device)
    if not problem:
        return TritonTrainer(fits, loss, device)
    trainer = Trainer(fits, loss, device, compiled=False)
    trainer.kernel_problem = problem
    return trainer


def _cached_kernel_problem(fits: Sequence[FitSetup], loss: Component, device: str) -> str:
    """Test the kernels on a few of the fits, once for each combination of GPU, architecture, sizes and settings."""
    first = fits[0]
    gpu_name = torch.cuda.get_device_name() if device == "cuda" else device
    shared_settings = first.settings.model_dump(include={"batch", "optimizer", "loss"})
    # Weight decay takes another branch of the kernel, so the test includes one such fit for each optimiser.
    fits_with_decay = {fit.settings.optimizer: fit for fit in fits if fit.settings.effective_weight_decay}
    configuration = repr(
        (gpu_name, first.network.module, first.train.X.shape, shared_settings, sorted(fits_with_decay))
    )
    if configuration not in _problems_by_configuration:
        # Two fits are the fewest that exercise the indexing by fit.
        test_fits = [*fits[:2], *fits_with_decay.values()]
        _problems_by_configuration[configuration] = _find_kernel_problem(test_fits, loss, device)
    return _problems_by_configuration[configuration]


def _find_kernel_problem(fits: Sequence[FitSetup], loss: Component, device: str) -> str:
    """Compare steps of the Triton kernels with steps of PyTorch, and return what was wrong, or "".

    The test uses an epoch's first minibatch and its last one, which may be smaller. For each, both implementations
    start from the same state. The fits' modules do not change, because a `FitBatch` trains copies of their weights.
    """
    fits = [replace(fit, settings=fit.settings.model_copy(update=_TEST_SETTINGS), validation=None) for fit in fits]
    reference = Trainer(fits, loss, device, compiled=False)
    minibatches = reference.split_into_minibatches(reference.all_rows)
    # This first step is not compared. It gives the optimiser moments that are not zero.
    reference.step(minibatches[0])
    # Adam divides by the root of its second moment. If that is near zero, a gradient that is only a rounding error
    # becomes a full step. Adding the mean second moment prevents this. The moments are [fits, 1 or 2, values].
    # SGD has only the first, so its slice is empty.
    for moments in reference.optimizer.moments.values():
        moments[:, 1:] += moments[:, 1:].mean(2, keepdim=True)

    # A case is a minibatch, the state before its step, and the state after it. A state holds copies of the weights, the
    # optimiser's moments and all else that a step changes.
    cases = []
    for minibatch in (minibatches[0], minibatches[-1]):
        before = reference.state_dict()
        reference.step(minibatch)
        cases.append((minibatch, before, reference.state_dict()))

    try:
        candidate = TritonTrainer(fits, loss, device)
        for minibatch, before, expected in cases:
            candidate.load_state_dict(before)
            candidate.step(minibatch)
            actual = candidate.state_dict()
            if not all(_steps_agree(actual[name], expected[name], before[name]) for name in actual):
                return "the Triton kernels differed from plain PyTorch"
    except torch.OutOfMemoryError:
        raise  # This is no fault of the kernels, and the caller can try again with fewer fits.
    except Exception as error:
        return f"the Triton kernels could not run ({short_description(error)})"
    return ""


def _steps_agree(actual: Tensor, expected: Tensor, before: Tensor) -> bool:
    """Return whether two steps from the same tensor `before` gave the same result, within the tolerances."""
    difference = (actual - expected).double().norm()
    change = (expected - before).double().norm()
    magnitude = expected.double().norm()
    return bool(difference <= _CHANGE_TOLERANCE * change + _ROUNDING_TOLERANCE * magnitude)
