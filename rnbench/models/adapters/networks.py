"""The adapter for PyTorch networks, both built-in and users'.

It implements the `Learner` interface of `rnbench.models.contract` on top of the package `rnbench.training`. All tasks
of one call are trained at the same time, as a fit batch.

PyTorch is slow to import, so each method imports what it needs. Planning a study whose fits are all stored then never
imports it.

A task is one fit: a model with its settings (the recipe), a training set and a seed. `Learner` has already preprocessed
its data. A target is a spectrum to predict, and a suite is the file that lists the data and the models of a study.
"""

import statistics
import time
from collections.abc import Mapping, Sequence
from typing import Any

from rnbench.data import Schema
from rnbench.models.contract import (
    Capability,
    Check,
    Cost,
    Learner,
    Placement,
    Progress,
    Recipe,
    Task,
    Training,
    TrainingResult,
    seed_global_generators,
)
from rnbench.models.predictors import Predictor, State
from rnbench.training.settings import Settings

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

    def inherited_settings(self, suite_settings: Mapping[str, Any], pooled: bool) -> Mapping[str, Any]:
        """Return all of the suite's settings, because they are meant for networks."""
        return suite_settings

    def _fit(self, tasks: Sequence[Task], place: Placement, checkpoint: bytes | None) -> Training:
        from rnbench.models.adapters.batched_training import make_trainer, one_core
        from rnbench.training import checkpoints
        from rnbench.training.networks import count_parameters

        seed_global_generators(tasks[0].seed)
        fit_keys = [task.key for task in tasks]
        with one_core():
            trainer, networks = make_trainer(tasks, place)
            started = time.perf_counter()
            if checkpoint:
                started -= checkpoints.restore(trainer, fit_keys, checkpoint)  # includes the time before the checkpoint

            def save_checkpoint() -> bytes:
                return checkpoints.save(trainer, fit_keys, time.perf_counter() - started)

            while not trainer.finished:
                trainer.train_epoch()
                yield Progress(trainer.epoch / trainer.settings.epochs, save_checkpoint)
            curves_by_fit = trainer.curves()
            seconds_per_fit = (time.perf_counter() - started) / len(tasks)
            trainer.unstack()

        steps_per_epoch = int(trainer.context.step) // trainer.epoch
        return [
            TrainingResult(
                predictor=network,
                seconds=seconds_per_fit,
                parameters=count_parameters(network.module),
                steps=steps_per_epoch * epochs,
                curves=curves,
                by_channel=network.gate_values,
                path=trainer.path,
                fallback=trainer.fallback,
            )
            for network, curves, epochs in zip(networks, curves_by_fit, trainer.kept_epochs, strict=True)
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
