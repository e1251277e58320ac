"""The conformance checks that `rnbench check` runs on a user's PyTorch network.

Each check takes a task, which holds the model's settings and a small training set. It raises `ConformanceFailure` with
advice for the user, or it passes and may return a remark.

The task's `recipe` holds the model and the `options` of its factory. Its training set has the inputs `X`
[rows, channels, lines] and the spectra to predict `Y` [rows, targets, lines], where a line is one frequency. A fit is
one network on one training set. The messages say "stacks" for batched training, in which many fits train at once. A row
is one sample: a measurement of a vehicle, or a synthetic one from augmentation.
"""

import numpy as np
import torch
from torch import nn

from rnbench.models.adapters.batched_training import make_trainer
from rnbench.models.adapters.network_costs import why_not_vmappable
from rnbench.models.contract import Check, ConformanceFailure, Placement, Task
from rnbench.training.fit_batch import match_layers
from rnbench.training.networks import build, count_parameters

# These allow for the rounding of float32, which differs between algorithms and between sizes of minibatch.
_RELATIVE_TOLERANCE = 1e-4
_ABSOLUTE_TOLERANCE = 1e-5  # of scaled predictions, which are of the order of one


def _untrained_module(task: Task) -> nn.Module:
    return build(task.recipe.learner.model, task.recipe.options, task.train.schema, task.seed)


def _random_inputs(task: Task, rows: int) -> torch.Tensor:
    """Return reproducible inputs between 0 and 1, [rows, channels, lines]."""
    return torch.rand(rows, *task.train.X.shape[1:], generator=torch.Generator().manual_seed(0))


@torch.no_grad()
def _check_shapes(task: Task) -> str:
    """Check the shape of the output, also for a single row, which a bare `squeeze()` gets wrong."""
    module = _untrained_module(task).eval()
    for rows in (1, 3):
        shape = tuple(module(_random_inputs(task, rows)).shape)
        # A network returns the spectra of all targets (predicted channels) concatenated, [rows, targets * lines].
        expected = (rows, task.train.Y[0].size)
        if shape != expected:
            raise ConformanceFailure(
                f"A batch of {rows} gives shape {shape}, not {expected}. Name the axis in squeeze(), as in squeeze(-1)."
            )
    return f"{count_parameters(module):,} parameters"


@torch.no_grad()
def _check_independence(task: Task) -> None:
    """Check that a row's prediction is finite and repeatable, and does not depend on the other rows."""
    module = _untrained_module(task).eval()
    inputs = _random_inputs(task, 3)
    prediction = module(inputs)
    if not prediction.isfinite().all():
        raise ConformanceFailure("The untrained network gives NaN or infinity for inputs in [0, 1].")
    if not torch.equal(prediction, module(inputs)):
        raise ConformanceFailure(
            "Two predictions from the same input differ. Use nn.Dropout, or pass training=self.training."
        )
    last_row_alone = module(inputs[-1:])
    if not torch.allclose(prediction[-1:], last_row_alone, rtol=_RELATIVE_TOLERANCE, atol=_ABSOLUTE_TOLERANCE):
        raise ConformanceFailure(
            "A sample's prediction depends on the others in its batch. Is batch_first=True missing?"
        )


def _check_gradients(task: Task) -> None:
    """Check that every layer would be trained, with finite gradients."""
    module = _untrained_module(task)
    # Any loss would serve. This one is the squared distance from the middle of the scaled range.
    loss = module(_random_inputs(task, 3)).sub(0.5).square().mean()
    if not loss.requires_grad:
        raise ConformanceFailure(
            "No gradient reaches any weight. Look for detach(), no_grad() or a trip through NumPy."
        )
    loss.backward()
    for name, weight in module.named_parameters():
        if weight.requires_grad and weight.grad is None:
            raise ConformanceFailure(f"No gradient reaches {name}. Use it in forward(), or remove or freeze it.")
        if weight.grad is not None and not weight.grad.isfinite().all():
            raise ConformanceFailure(f"The gradient of {name} is not finite. Look for a root or logarithm of zero.")
    attribute = _attribute_with_unregistered_layers(module)
    if attribute is not None:
        raise ConformanceFailure(f"The layers in `{attribute}` would never be trained. Put them in an nn.ModuleList.")


def _attribute_with_unregistered_layers(module: nn.Module) -> str | None:
    """Return the name of a plain list or tuple of layers that PyTorch does not know of, if the network has one."""
    registered = set(module.modules())
    for layer in module.modules():
        for name, value in vars(layer).items():
            if not isinstance(value, list | tuple):
                continue
            if any(isinstance(item, nn.Module) and item not in registered for item in value):
                return name
    return None


def _check_batched_training(task: Task) -> str:
    """Say whether many fits can train at once. If batched layers replace the network's, check that they match it."""
    _, channels, lines = task.train.X.shape
    # `match_layers` returns None unless the network is a sequence of layers that have batched versions.
    if match_layers(_untrained_module(task), channels, lines) is None:
        # The layers are not all known, but a GPU may still train many copies through `torch.func.vmap`.
        reason = why_not_vmappable(task.recipe, task.train.schema)
        if reason:
            return f"trains one fit at a time: {reason}"
        return "trains in stacks on a GPU, and one fit at a time on a CPU"
    trainer, (network,) = make_trainer([task], Placement())
    # The untrained network predicts the training rows in both forms. Index 0 selects the only fit.
    batched_prediction = network.y_scaler.invert(trainer.evaluate(trainer.all_rows)[0].numpy())
    # `y_scaler.invert` has converted the scaled output to the unit of the targets, whose spectra `y` holds.
    tolerance = _RELATIVE_TOLERANCE * np.ptp(task.train.y)
    if not np.allclose(batched_prediction, network.predict(task.train), rtol=0, atol=tolerance):
        raise ConformanceFailure("The stacked network differs from the plain one. Wrap it in an nn.Module of your own.")
    return "trains in stacks"


# By the names that `rnbench check` prints.
CHECKS: dict[str, Check] = {
    "shapes": _check_shapes,
    "independence": _check_independence,
    "gradients": _check_gradients,
    "stacking": _check_batched_training,
}
