"""From tasks to the trainer of their stack."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import cast

import torch

from rnbench.models.contract import Place, Task
from rnbench.preprocessing.scaling import ScalingMode
from rnbench.training.averaging import AveragingTrainer, share_of
from rnbench.training.networks import ScaledNetwork, build
from rnbench.training.proof import proven_trainer
from rnbench.training.trainer import Member, Trainer


def make_trainer(
    tasks: Sequence[Task], place: Place, kind: Callable[..., Trainer] | None = None
) -> tuple[Trainer, list[ScaledNetwork]]:
    """The trainer of these tasks, by default of the `kind` that suits the place, and the untrained network of each."""
    members = []
    for task in tasks:
        recipe = task.recipe
        module = build(recipe.learner.model, recipe.options, task.train.schema, task.seed)
        network = ScaledNetwork.around(module, task.scaled_on, cast(ScalingMode, recipe.settings.scaling))
        member = Member(network, task.train, recipe.settings, task.seed, task.stopping)
        members.append(member if place.workers == 1 else share_of(member, place.rank, place.workers))
    if kind is None:
        kind = proven_trainer if place.device == "cuda" else Trainer if place.workers == 1 else AveragingTrainer
    return kind(members, tasks[0].recipe.loss, place.device), [member.network for member in members]


@contextmanager
def one_core() -> Iterator[None]:
    """Each worker has one core. Flushing denormals keeps dying units from slowing a fit tenfold."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(threads)
