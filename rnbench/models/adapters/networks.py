"""The adapter for PyTorch modules. PyTorch is slow to import, so planning a finished study does without it."""

import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from rnbench.data import Schema
from rnbench.models import contract
from rnbench.models.contract import Cost, Learner, Place, Recipe, Task, Trained, Training
from rnbench.models.predictors import Predictor, State
from rnbench.training.settings import Settings

_TIMED_STEPS = 12


class Network(Learner):
    """Trains the fits of one architecture together, as a stack."""

    training_settings = frozenset(Settings.model_fields)
    fills_targets = True

    @property
    def joins_targets(self) -> bool:
        return "targets" in self.model.parameters

    @property
    def uses(self) -> set[contract.Ability]:
        return super().uses | {"workers"}

    def inherits(self, suite_settings: Mapping[str, Any], pooled: bool) -> Mapping[str, Any]:
        return suite_settings

    def _fit(self, tasks: Sequence[Task], place: Place, checkpoint: bytes | None) -> Training:
        from rnbench.models.adapters.batched_training import make_trainer, one_core
        from rnbench.training import checkpoints

        contract.seed_globals(tasks[0].seed)
        with one_core():
            (trainer, networks), keys = make_trainer(tasks, place), [task.key for task in tasks]
            started = time.perf_counter() - (checkpoints.restore(trainer, keys, checkpoint) if checkpoint else 0)
            while not trainer.finished:
                trainer.train_epoch()
                share = trainer.epoch / trainer.settings.epochs
                yield contract.Progress(share, lambda: checkpoints.save(trainer, keys, time.perf_counter() - started))
            curves, seconds = trainer.curves(), (time.perf_counter() - started) / len(tasks)
            trainer.unstack()
        steps, path, fallback = int(trainer.context.step) // trainer.epoch, trainer.path, trainer.fallback
        return [
            Trained(network, seconds, network.parameters, steps * epochs, own, network.gate_values, path, fallback)
            for network, own, epochs in zip(networks, curves, trainer.kept_epochs, strict=True)
        ]

    def _restore(self, state: State, options: Mapping[str, Any], schema: Schema, seed: int) -> Predictor:
        from rnbench.training.networks import ScaledNetwork, build

        return ScaledNetwork.restored(build(self.model, options, schema, seed), state)

    def _cost(self, recipe: Recipe, schema: Schema, rows: int) -> Cost:
        from rnbench.models.adapters.network_costs import network_cost

        return network_cost(recipe, schema, rows)

    def _stacks_on_gpu(self, recipe: Recipe, schema: Schema) -> bool:
        from rnbench.models.adapters.network_costs import why_not_mapped

        return not why_not_mapped(recipe, schema)

    def _time(self, tasks: Sequence[Task], cost: Cost) -> float:
        from rnbench.models.adapters.batched_training import make_trainer, one_core

        with one_core():
            trainer, times = make_trainer(tasks, Place())[0], []
            steps = trainer.settings.steps(trainer.rows)
            for _ in range(min(_TIMED_STEPS, steps)):
                started = time.perf_counter()
                trainer.step(trainer.all_rows[:, : trainer.settings.batch])
                times.append(time.perf_counter() - started)
        return statistics.median(times) * steps / len(tasks)

    def _checks(self) -> Mapping[str, Callable[[Task], str | None]]:
        from rnbench.models.adapters.network_checks import CHECKS

        return CHECKS
