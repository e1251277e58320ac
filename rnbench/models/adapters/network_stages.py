"""Runs the stages in which a fit batch of networks is trained, and saves and restores their checkpoints.

A task describes one network to train, with its settings and its data. A fit batch is a group of tasks that one trainer
trains at the same time. Prior data is that of other vehicles.

Without prior data there is one stage. With it, the networks are pre-trained on the prior data, and then fine-tuned on
the new vehicle's rows. Both stages have the same settings and scalers, and each starts with a fresh optimiser. Only the
last one can stop early, because prior data is never used for validation. This module imports PyTorch.
"""

import time
from collections.abc import Generator, Sequence
from dataclasses import replace

from rnbench.models.adapters.batched_training import make_trainer
from rnbench.models.contract import Placement, Progress, Task, seed_global_generators
from rnbench.training import checkpoints
from rnbench.training.networks import ScaledNetwork


class Stage:
    """One stage of training a fit batch.

    Args:
        tasks: The tasks, whose data has been preprocessed.
        place: The device to train on.
        previous: The finished stage whose weights and training time this one continues from.

    Attributes:
        fit_keys: The identifier of each task. A checkpoint is accepted only if it was saved under the same ones.
        trainer: The trainer of all tasks.
        networks: The network of each task. They have their trained weights once `train` has ended.
        seconds: The training time so far, including that of earlier stages and before a checkpoint.
    """

    def __init__(self, tasks: Sequence[Task], place: Placement, previous: "Stage | None" = None) -> None:
        seed_global_generators(tasks[0].seed)
        self.fit_keys = [task.key for task in tasks]
        self.trainer, networks = make_trainer(tasks, place, pretrained=previous.networks if previous else None)
        self.networks: list[ScaledNetwork] = networks
        self.seconds: float = previous.seconds if previous else 0.0

    def resume(self, checkpoint: bytes | None) -> bool:
        """Continue from a checkpoint if it belongs to this stage of these tasks, and return whether it does."""
        if checkpoint:
            self.seconds += checkpoints.restore(self.trainer, self.fit_keys, checkpoint)
        return self.trainer.epoch > 0

    def train(self, index: int = 0, count: int = 1) -> Generator[Progress, None, None]:
        """Train to the end, and report the progress after each epoch as that of stage `index` among `count`."""
        started = time.perf_counter() - self.seconds
        while not self.trainer.finished:
            self.trainer.train_epoch()
            self.seconds = time.perf_counter() - started
            yield Progress((index + self.trainer.epoch / self.trainer.settings.epochs) / count, self._checkpoint)
        self.trainer.unstack()  # Copies the trainer's batched weights back into `networks`.

    def _checkpoint(self) -> bytes:
        return checkpoints.save(self.trainer, self.fit_keys, self.seconds)


def train_networks(
    tasks: Sequence[Task], place: Placement, checkpoint: bytes | None
) -> Generator[Progress, None, Stage]:
    """Train the networks through all stages. This generator yields the progress, and returns the finished last stage.

    Args:
        tasks: Preprocessed tasks. Either none has `priors`, or each has one dataset there, which pools all sources.
        place: The device to train on.
        checkpoint: The state of an interrupted stage, or None. It is ignored unless it belongs to these tasks.
    """
    if not tasks[0].priors:
        stage = Stage(tasks, place)
        stage.resume(checkpoint)
        yield from stage.train()
        return stage

    # A checkpoint of the fine-tuning holds all weights, so the pre-training need not be repeated.
    fine_tuning = Stage(tasks, place) if checkpoint else None
    if fine_tuning is None or not fine_tuning.resume(checkpoint):
        pretraining = Stage([_pretraining_task(task) for task in tasks], place)
        pretraining.resume(checkpoint)
        yield from pretraining.train(index=0, count=2)
        fine_tuning = Stage(tasks, place, previous=pretraining)
    yield from fine_tuning.train(index=1, count=2)
    return fine_tuning


def _pretraining_task(task: Task) -> Task:
    """Return the task with its prior data as the training set. Its own key tells the stages' checkpoints apart."""
    [prior] = task.priors
    return replace(task, key=f"{task.key}/pre-training", train=prior, validation=None, priors=())
