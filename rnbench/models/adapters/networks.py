"""The adapter for PyTorch networks, both built-in and users'.

It implements the `Learner` interface of `rnbench.models.contract` on top of the package `rnbench.training`. All tasks
of one call are trained at the same time, as a fit batch.

PyTorch is slow to import, so each method imports what it needs. Planning a study whose fits are all stored then never
imports it.

A task is one fit: a model with its settings (the recipe), a training set and a seed. `Learner` has already preprocessed
its data. A target is a spectrum to predict, and a suite is the file that lists the data and the models of a study.

A network that predicts only one target is copied for each, and these copies are its submodels. A task's `priors` are
datasets of other vehicles, on which the network is pre-trained. Its `scaled_on` holds the rows that its scalers are
fitted to.
"""

import statistics
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from rnbench.data import Dataset, Schema
from rnbench.models.contract import (
    Capability,
    Check,
    Cost,
    Learner,
    Placement,
    Recipe,
    Task,
    Training,
    TrainingResult,
)
from rnbench.models.predictors import Predictor, State
from rnbench.preprocessing.preparation import Preprocessor
from rnbench.preprocessing.prior_alignment import joined, pooled_around
from rnbench.training.settings import Settings
from rnbench.utils.digests import derive_seed

# The number of steps that are timed to estimate a fit's duration. Their median ignores the slow first steps.
_TIMED_STEPS = 12


class NetworkLearner(Learner):
    """The adapter for a model whose factory returns a `torch.nn.Module`."""

    # Every training setting applies to a network.
    training_settings = frozenset(Settings.model_fields)
    # A row that lacks a target is trained on an estimate of it, because the fits of a batch need equal numbers of rows.
    imputes_targets = True

    @property
    def is_multi_target(self) -> bool:
        """Whether the factory has a parameter `targets`, by which it says that it can predict several."""
        return "targets" in self.model.parameters

    @property
    def capabilities(self) -> set[Capability]:
        # "workers" means that several processes can train one network together.
        return super().capabilities | {"workers"}

    def inherited_settings(self, suite_settings: Mapping[str, Any], augments_first: bool) -> Mapping[str, Any]:
        """Return all of the suite's settings, because they are meant for networks."""
        return suite_settings

    def extra_training_rows(self, recipe: Recipe, rows: int, priors: Sequence[Dataset]) -> list[int]:
        """Return the number of rows of the pre-training."""
        return [recipe.augmenter.augmented_row_count(sum(map(len, priors)), recipe.rows["train"])]

    def _prepare(self, task: Task) -> tuple[Preprocessor, list[Task]]:
        """Prepare a task as `Learner` does. The prior data of each submodel becomes one prepared pre-training set."""
        preparation, subtasks = super()._prepare(replace(task, priors=()))
        for index, subtask in enumerate(subtasks):
            is_for_one_target = len(subtasks) > 1
            sources = [source for source in task.priors if not is_for_one_target or self.prior_runs(source, index)]
            if not sources:
                continue
            pooled = pooled_around(task.train, sources)
            seed = derive_seed(task.seed, "pre-training")
            prepared = preparation(task.recipe.augmenter.augment(pooled, task.recipe.rows["train"], seed))
            prior = prepared.of_target(index) if is_for_one_target else prepared
            # Both stages share their scalers. An input that varies only in the prior data must not be scaled to zero.
            scaled_on = joined([subtask.scaled_on, prior])
            subtasks[index] = replace(subtask, scaled_on=scaled_on, priors=(prior,))
        return preparation, subtasks

    def _fit(self, tasks: Sequence[Task], place: Placement, checkpoint: bytes | None) -> Training:
        from rnbench.models.adapters.batched_training import one_core
        from rnbench.models.adapters.network_stages import train_networks
        from rnbench.training.networks import count_parameters

        with one_core():
            stage = yield from train_networks(tasks, place, checkpoint)
        trainer = stage.trainer
        steps_per_epoch = int(trainer.context.step) // trainer.epoch
        pretraining_steps = sum(trainer.settings.steps(len(prior)) for prior in tasks[0].priors)
        return [
            TrainingResult(
                predictor=network,
                seconds=stage.seconds / len(tasks),
                parameters=count_parameters(network.module),
                steps=pretraining_steps + steps_per_epoch * epochs,
                curves=curves,
                by_channel=network.gate_values,
                path=trainer.path,
                fallback=trainer.fallback,
            )
            for network, curves, epochs in zip(stage.networks, trainer.curves(), trainer.kept_epochs, strict=True)
        ]

    def _restore(self, state: State, options: Mapping[str, Any], schema: Schema, seed: int) -> Predictor:
        from rnbench.training.networks import ScaledNetwork, build

        return ScaledNetwork.restored(build(self.model, options, schema, seed), state)

    def _cost(self, recipe: Recipe, schema: Schema, rows: int) -> Cost:
        from rnbench.models.adapters.network_costs import network_cost

        return network_cost(recipe, schema, rows)

    def _can_batch_on_gpu(self, recipe: Recipe, schema: Schema) -> bool:
        from rnbench.models.adapters.network_costs import why_not_vmappable

        return not why_not_vmappable(recipe, schema)

    def _time(self, tasks: Sequence[Task], cost: Cost) -> float:
        from rnbench.models.adapters.batched_training import make_trainer, one_core

        step_seconds = []
        with one_core():
            trainer, _ = make_trainer(tasks, Placement())
            total_steps = trainer.settings.steps(trainer.rows)
            minibatch = trainer.split_into_minibatches(trainer.all_rows)[0]
            for _ in range(min(_TIMED_STEPS, total_steps)):
                started = time.perf_counter()
                trainer.step(minibatch)
                step_seconds.append(time.perf_counter() - started)
        # Each step trains all tasks at once, and the result is the time for one of them.
        return statistics.median(step_seconds) * total_steps / len(tasks)

    def _checks(self) -> Mapping[str, Check]:
        from rnbench.models.adapters.network_checks import CHECKS

        return CHECKS
