"""What `rnbench check` asks of a user's network."""

import numpy as np
import torch

from rnbench.models.adapters.batched_training import make_trainer
from rnbench.models.adapters.network_costs import why_not_mapped
from rnbench.models.contract import Failure, Place, Task
from rnbench.training.networks import build
from rnbench.training.stack import stacked_layout


def _module(task: Task) -> torch.nn.Module:
    return build(task.recipe.learner.model, task.recipe.options, task.train.schema, task.seed)


def _inputs(task: Task, rows: int) -> torch.Tensor:
    return torch.rand(rows, *task.train.X.shape[1:], generator=torch.Generator().manual_seed(0))


@torch.no_grad()
def _shapes(task: Task) -> str:
    module = _module(task).eval()
    for rows in (1, 3):
        shape, wanted = tuple(module(_inputs(task, rows)).shape), (rows, task.train.Y[0].size)
        if shape != wanted:
            raise Failure(
                f"A batch of {rows} gives shape {shape}, not {wanted}. Name the axis in squeeze(), as in squeeze(-1)."
            )
    return f"{sum(weight.numel() for weight in module.parameters()):,} parameters"


@torch.no_grad()
def _independence(task: Task) -> None:
    module, x = _module(task).eval(), _inputs(task, 3)
    together = module(x)
    if not together.isfinite().all():
        raise Failure("The untrained network gives NaN or infinity for inputs in [0, 1].")
    if not torch.equal(together, module(x)):
        raise Failure("Two predictions from the same input differ. Use nn.Dropout, or pass training=self.training.")
    if not torch.allclose(together[2:], module(x[2:]), rtol=1e-4, atol=1e-5):
        raise Failure("A sample's prediction depends on the others in its batch. Is batch_first=True missing?")


def _gradients(task: Task) -> None:
    module = _module(task)
    loss = module(_inputs(task, 3)).sub(0.5).square().mean()
    if not loss.requires_grad:
        raise Failure("No gradient reaches any weight. Look for detach(), no_grad() or a trip through NumPy.")
    loss.backward()
    for name, weight in module.named_parameters():
        if weight.requires_grad and weight.grad is None:
            raise Failure(f"No gradient reaches {name}. Use it in forward(), or remove or freeze it.")
        if weight.grad is not None and not weight.grad.isfinite().all():
            raise Failure(f"The gradient of {name} is not finite. Look for a root or logarithm of zero.")
    hidden = [
        name
        for part in module.modules()
        for name, value in vars(part).items()
        if isinstance(value, list | tuple)
        and any(isinstance(item, torch.nn.Module) and item not in set(module.modules()) for item in value)
    ]
    if hidden:
        raise Failure(f"The layers in `{hidden[0]}` would never be trained. Put them in an nn.ModuleList.")


def _stacking(task: Task) -> str:
    if stacked_layout(_module(task), *task.train.X.shape[1:]) is None:
        if fault := why_not_mapped(task.recipe, task.train.schema):
            return f"trains one fit at a time: {fault}"
        return "trains in stacks on a GPU, and one fit at a time on a CPU"
    trainer, (network,) = make_trainer([task], Place())
    stacked = network.y_scaler.invert(trainer.evaluate(trainer.all_rows)[0].numpy())
    if not np.allclose(stacked, network.predict(task.train), rtol=0, atol=1e-4 * np.ptp(task.train.y)):
        raise Failure("The stacked network differs from the plain one. Wrap it in an nn.Module of your own.")
    return "trains in stacks"


CHECKS = {"shapes": _shapes, "independence": _independence, "gradients": _gradients, "stacking": _stacking}
