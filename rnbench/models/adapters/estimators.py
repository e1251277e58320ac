"""Adapters for the models that are not neural networks: the built-in classical models, and users' estimators.

They implement the `Learner` interface of `rnbench.models.contract`. Each fit (one model on one training set) is
trained in a single call, so there is no progress to report and no checkpoint.

A `Task` holds a fit's training set, its seed and its `recipe`, which is the model with all its settings. A `Schema`
lists the input channels and the frequencies `freq`. `CORE_FLOPS` is the assumed speed of one core, in operations per
second. A task's `priors` are datasets of other vehicles, which are called sources of prior data.
"""

import time
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

from threadpoolctl import threadpool_limits

from rnbench.data import Dataset, Schema
from rnbench.data.splits import FOLDS
from rnbench.models.adapters.plugin_estimator import PluginEstimator
from rnbench.models.adapters.prior_stacking import fit_stacked
from rnbench.models.contract import CORE_FLOPS, Cost, Learner, Placement, Recipe, Task, Training, TrainingResult
from rnbench.models.predictors import Predictor, State

# The rough cost model of a baseline, which is a kernel regression that tunes itself by cross-validation. It is used
# only to schedule fits and to estimate the duration of a study.
_OVERHEAD_SECONDS = 0.02
_OPERATIONS_PER_PRODUCT = 40  # allows for the folds, and for running below the core's peak speed
_DECOMPOSITION_PRODUCTS = 10  # times rows^3, for decomposing the Gram matrix
_BYTES_PER_ROW_PAIR = 64  # eight float64 matrices [rows, rows]
# The models that compare or blend several candidates cost about this many baselines.
_RELATIVE_COSTS = {"auto": 15, "paths": 10, "otpa": 3}
# A fit that is estimated to take longer than this is not run merely to time it.
_LONGEST_TIMED_SECONDS = 0.5


class _SequentialLearner(Learner):
    """A learner that trains its tasks one after another."""

    def fit(self, tasks: Sequence[Task], place: Placement, checkpoint: bytes | None = None) -> Training:
        """Train as `Learner.fit` does. With prior data, the model is stacked with models of the sources."""
        if not tasks[0].priors:
            return (yield from super().fit(tasks, place, checkpoint))

        def train_without_prior(task: Task) -> TrainingResult:
            return self.fit_to_completion([task], place)[0]

        with threadpool_limits(1):
            return [fit_stacked(task, train_without_prior) for task in tasks]

    def extra_training_rows(self, recipe: Recipe, rows: int, priors: Sequence[Dataset]) -> list[int]:
        """Return the training size of each fold of the cross-validation that weights the sources.

        The models of the sources are not counted, because all fits share them.
        """
        return [max(1, rows * (FOLDS - 1) // FOLDS)] * FOLDS

    @abstractmethod
    def _fit_one(self, task: Task, device: str) -> Predictor:
        """Train the model on one task."""

    def _fit(self, tasks: Sequence[Task], place: Placement, checkpoint: bytes | None) -> Training:
        yield from ()  # makes this a generator, although it has no progress to report
        return [self._fit_and_time(task, place.device) for task in tasks]

    def _fit_and_time(self, task: Task, device: str) -> TrainingResult:
        started = time.perf_counter()
        predictor = self._fit_one(task, device)
        return TrainingResult(predictor, seconds=time.perf_counter() - started)

    def _cost(self, recipe: Recipe, schema: Schema, rows: int) -> Cost:
        # The Gram matrix holds the inner product of every pair of rows.
        gram_products = rows**2 * len(schema.channels) * len(schema.freq)
        products = gram_products + _DECOMPOSITION_PRODUCTS * rows**3
        baseline_seconds = _OVERHEAD_SECONDS + _OPERATIONS_PER_PRODUCT * products / CORE_FLOPS
        seconds = _RELATIVE_COSTS.get(self.model.name, 1) * baseline_seconds
        return Cost(seconds, memory=_BYTES_PER_ROW_PAIR * rows**2)

    def _time(self, tasks: Sequence[Task], cost: Cost) -> float:
        if cost.seconds >= _LONGEST_TIMED_SECONDS:
            return cost.seconds
        return self._fit_and_time(tasks[0], "cpu").seconds


class ClassicalLearner(_SequentialLearner):
    """The adapter for a built-in classical model, whose factory is a function from a training set to a predictor."""

    # The model learns only how each spectrum differs from the mean at the same conditions, such as speed and road.
    removes_condition_means = True

    def _fit_one(self, task: Task, device: str) -> Predictor:
        predictor: Predictor = self.model.factory(task.train)
        return predictor

    def _restore(self, state: State, options: Mapping[str, Any], schema: Schema, seed: int) -> Predictor:
        from rnbench.models.restoring import restore_classical_model

        return restore_classical_model(state)


class EstimatorLearner(_SequentialLearner):
    """The adapter for a user's estimator, whose factory returns an object with `fit(X, y)` and `predict(X)`."""

    def _fit_one(self, task: Task, device: str) -> Predictor:
        return PluginEstimator(self.model, task.recipe.options, task.train.schema, task.seed, device).fit(task.train)

    def _restore(self, state: State, options: Mapping[str, Any], schema: Schema, seed: int) -> Predictor:
        return PluginEstimator(self.model, options, schema, seed).restored(state)
