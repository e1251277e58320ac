"""Sets up batched training: it builds a network for each task, and one trainer for all of them.

A task describes one fit, that is, one network to be trained on one training set. The network adapter imports this
module only when it trains, because PyTorch is slow to import.

A task's `recipe` is the model with all its settings: `options` are the arguments of the model's factory, and `settings`
are those of training. Its `scaled_on` holds the rows that the scalers are fitted to, which are usually the training
rows.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import cast

import torch

from rnbench.models.contract import Placement, Task
from rnbench.preprocessing.scaling import ScalingMode
from rnbench.training.kernel_validation import make_gpu_trainer
from rnbench.training.local_sgd import LocalSgdTrainer, shard_for_worker
from rnbench.training.networks import ScaledNetwork, build
from rnbench.training.trainer import FitSetup, Trainer


def make_trainer(
    tasks: Sequence[Task],
    place: Placement,
    trainer_factory: Callable[..., Trainer] | None = None,
    pretrained: Sequence[ScaledNetwork] | None = None,
) -> tuple[Trainer, list[ScaledNetwork]]:
    """Build the untrained networks of some tasks, and their trainer.

    Args:
        tasks: Tasks that can be trained together, with preprocessed data.
        place: The device, and this process's rank if several train together.
        trainer_factory: A trainer class to use instead of the one that suits `place`, as speed measurements do.
        pretrained: For each task, a network whose weights replace the random initial ones.

    Returns:
        The trainer, and the network of each task. The networks get their trained weights from `Trainer.unstack`.
    """
    fits = [_set_up_fit(task) for task in tasks]
    if pretrained:
        for fit, network in zip(fits, pretrained, strict=True):
            fit.network.module.load_state_dict(network.module.state_dict())
    if place.workers > 1:
        # Several processes train each network together, each on its own share of the rows.
        fits = [shard_for_worker(fit, place.rank, place.workers) for fit in fits]
    if trainer_factory is None:
        trainer_factory = _default_trainer_factory(place)
    trainer = trainer_factory(fits, tasks[0].recipe.loss, place.device)
    return trainer, [fit.network for fit in fits]


def _set_up_fit(task: Task) -> FitSetup:
    recipe = task.recipe
    module = build(recipe.learner.model, recipe.options, task.train.schema, task.seed)
    scaling = cast(ScalingMode, recipe.settings.scaling)  # in a recipe, "suited" has been replaced by a real mode
    network = ScaledNetwork.with_fitted_scalers(module, task.scaled_on, scaling)
    return FitSetup(network, task.train, recipe.settings, task.seed, task.validation)


def _default_trainer_factory(place: Placement) -> Callable[..., Trainer]:
    if place.device == "cuda":
        return make_gpu_trainer
    if place.workers > 1:
        return LocalSgdTrainer
    return Trainer


@contextmanager
def one_core() -> Iterator[None]:
    """Within a `with` block, limit PyTorch to one thread and treat denormal numbers as zero.

    Each worker process has one core. Denormals appear when units of a network die, and can slow a fit tenfold.
    """
    previous_threads = torch.get_num_threads()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(previous_threads)
