"""The interface between the rest of rnbench and every kind of model.

The commands `run`, `fit` and `check` all train a model in the same way: they pass `Task`s to `Learner.fit`, and get a
`TrainingResult` with a predictor for each. `Learner` does the preprocessing that all models share. Its subclasses in
`adapters/` do what is special to neural networks, to the built-in classical models and to users' estimators.

Terms used here:

- A *fit* is one model trained on one training set with one seed. A `Task` describes it.
- A *fit batch* is a group of fits that are trained at the same time, which is faster for small networks.
- A *target* is a response channel to predict, usually a microphone.
- A *build* is one physical configuration of the vehicle, made of *parts* such as bushes and mounts.
- A *row* or *run* is one measurement of a build. *Augmentation* adds synthetic rows, which are blends of measured ones.
- A *condition* says how a run was driven, such as its speed. A *design factor* is a property of a build other than its
  parts, such as its tyre brand. Both are *covariates*.
- A dataset's `X` holds its input spectra [rows, channels, lines], and its `Y` those of its targets
  [rows, targets, lines], where a line is one frequency. Its *schema* describes the channels, targets and lines. It may
  also have *cross-spectra*, which hold the phase and the coherence of each pair of channels.
- A *prepared* dataset has its missing spectra imputed, and has its covariates as input channels.
- A *submodel* is one copy of a model. A model that can predict only one target has a submodel for each target, and
  any other model has a single submodel.
- *Prior data* is that of other vehicles or of simulations, and a *source* is one dataset of it.
- A *suite* is a file that lists the data and the models to compare. A *protocol* is a rule for splitting the rows into
  training and test sets.
- A model's *factory* is the registered function that makes it. A *plugin* is a user's model, loss or augmentation.
"""

import random
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, ClassVar, Literal

import numpy as np
from threadpoolctl import threadpool_limits

from rnbench.data import Array, Dataset, Schema
from rnbench.data.splits import FOLDS
from rnbench.models.predictors import PredictionPipeline, Predictor, State
from rnbench.models.submodel_checkpoints import SubmodelCheckpoints
from rnbench.preprocessing.augmentation import Augmenter
from rnbench.preprocessing.preparation import Preprocessor, fit_covariate_encoding, plain_schema
from rnbench.registry import Augmentation, Loss, Model
from rnbench.registry.descriptions import describe_setting
from rnbench.registry.plugins import Code
from rnbench.training.settings import Settings
from rnbench.utils.digests import digest
from rnbench.utils.errors import ModelError
from rnbench.utils.states import section

# What a model can make use of. "workers" means several processes for one fit.
Capability = Literal["gpu", "workers", "cross-spectra"]

# The floating-point operations per second of one core with AVX-512. The exact value is not critical: scheduling needs
# only the ratios of costs, and the time that users are told is scaled by a measurement.
CORE_FLOPS = 200e9
# Rough costs for a model that uses cross-spectra. They are per complex number that the dataset holds of them, of which
# there is one for each row, line and pair of channels.
_OPERATIONS_PER_CROSS_VALUE = 2e5
_BYTES_PER_CROSS_VALUE = 32


@dataclass(frozen=True)
class Recipe:
    """A model together with all the settings that it is trained with.

    Attributes:
        learner: The model, behind the common interface.
        options: Keyword arguments for the model's factory.
        settings: The training settings.
        loss: The registered loss that `settings` names.
        augmentation: The registered augmentation that `settings` names.
        rows: The numbers of rows that augmentation fills the subsets "train", "test" and "validation" up to. Most
            protocols augment only the first.
        code: The version of the code of the model, loss and augmentation, and the sources of any plugins among them.
    """

    learner: "Learner"
    options: Mapping[str, Any]
    settings: Settings
    loss: Loss
    augmentation: Augmentation
    rows: Mapping[str, int]
    code: Code

    @property
    def name(self) -> str:
        """The model's registered name."""
        return self.learner.model.name

    @property
    def augmenter(self) -> Augmenter:
        """The object that adds the synthetic training rows."""
        choice = self.settings.augmentation
        if choice.name == "none":
            return Augmenter(None)
        return Augmenter(partial(self.augmentation.factory, **choice.options))

    @cached_property
    def resolved(self) -> dict[str, Any]:
        """Every setting that applies to this model, defaults included, as a suite file would write it."""
        training_settings = self.settings.model_dump(include=set(self.learner.training_settings))
        return {**training_settings, **describe_setting(self.options)}

    @cached_property
    def key(self) -> str:
        """A hash of everything in the recipe that can change a result."""
        return digest(self.name, self.resolved, self.rows, self.code.version)

    @cached_property
    def fit_batch_key(self) -> str:
        """A hash that is equal for recipes whose fits can be in one fit batch.

        Such fits may differ in their training rows, scaling, learning rate and weight decay.
        """
        # `batch` is the number of rows in a minibatch, and has nothing to do with fit batches.
        shared_settings = self.settings.model_dump(include={"epochs", "batch", "loss"})
        uses_sgd = self.settings.optimizer == "sgd"  # Adam and AdamW can be mixed
        # `early_stopping` is the number of epochs without a lower validation error after which training stops, or 0.
        stops_early = self.settings.early_stopping > 0
        return digest(self.name, describe_setting(self.options), shared_settings, (uses_sgd, stops_early))


@dataclass(frozen=True)
class Task:
    """One fit to be trained.

    Attributes:
        key: The identifier of the fit, by which a checkpoint is recognised.
        recipe: The model and its settings.
        train: The training set.
        scaled_on: The rows that the scalers are fitted to. Only these may include test rows, and only under a protocol
            that deliberately has data leakage.
        seed: The seed of all random choices in training.
        validation: The validation set for early stopping: rows of builds from which no row of `train` comes.
        priors: Prior data, which only ever trains: the runs of other vehicles, in the schema of `train`. Whatever a
            source lacks is NaN. The tasks of one fit batch have the same sources.
    """

    key: str
    recipe: Recipe
    train: Dataset
    scaled_on: Dataset
    seed: int
    validation: Dataset | None = None
    priors: tuple[Dataset, ...] = ()


@dataclass(frozen=True)
class Placement:
    """Where tasks are trained.

    Attributes:
        device: The PyTorch device.
        rank: The number of this process among the workers, from zero.
        workers: The number of processes that train each fit together.
    """

    device: str = "cpu"
    rank: int = 0
    workers: int = 1


@dataclass(frozen=True)
class Progress:
    """A report from training that is under way.

    Attributes:
        share: The fraction of the training that is done.
        checkpoint: A function that serialises the current state, from which `Learner.fit` can resume.
    """

    share: float
    checkpoint: Callable[[], bytes]


@dataclass(frozen=True)
class TrainingResult:
    """The result of one fit. Only neural networks set the attributes after `seconds`.

    Attributes:
        predictor: The trained model.
        seconds: The training time. The fits of a fit batch share its time equally.
        parameters: The number of weights.
        steps: The number of optimiser steps that produced those weights.
        curves: The loss and other diagnostics by name, each with one value for each epoch.
        by_channel: A function from a dataset to named diagnostics with one value for each input channel, such as the
            mean weight that a network's first layer gives to each channel (adaptive feature weighting).
        path: The name of the implementation that took the steps, such as "numba".
        fallback: Why that was not the fastest implementation, if it was not.
    """

    predictor: Predictor
    seconds: float
    parameters: int = 0
    steps: int = 0
    curves: Mapping[str, Array] = field(default_factory=dict)
    by_channel: Callable[[Dataset], Mapping[str, Array]] = lambda dataset: {}
    path: str = ""
    fallback: str = ""


@dataclass(frozen=True)
class Cost:
    """An estimate of the resources that one fit needs.

    Attributes:
        seconds: The training time on one core.
        memory: The memory in bytes. A learner leaves out the memory of the data's rows, and the scheduler adds it.
        working_set_bytes: The bytes that every step touches, which limit how many fits a CPU's cache can hold.
        batchable: Whether the fit can be trained in a fit batch.
    """

    seconds: float
    memory: int
    working_set_bytes: int = 0
    batchable: bool = False


class ConformanceFailure(Exception):
    """A plugin failed a conformance check of `rnbench check`, as opposed to raising an error of its own."""


# Training in progress: it yields reports as it goes, and finally returns one result for each task.
Training = Generator[Progress, None, list[TrainingResult]]
# A conformance check. It raises `ConformanceFailure`, or passes and may return a remark for the user.
Check = Callable[[Task], str | None]


@dataclass(frozen=True)
class Learner(ABC):
    """A registered model behind the common interface.

    A subclass implements `_fit`, `_restore`, `_cost` and `_time`. These methods deal with one submodel, and see only
    prepared datasets.

    Attributes:
        model: The registered model.
        training_settings: The fields of `Settings` that apply to it. Any other setting is an option of its factory.
        removes_condition_means: Whether it learns only how each spectrum differs from the mean under the same
            operating conditions.
        imputes_targets: Whether a row with a missing target is trained on an estimate of it, instead of being left
            out. A fit batch needs this, because its fits must have equal numbers of rows.
    """

    model: Model
    training_settings: ClassVar[frozenset[str]] = frozenset({"augmentation"})
    removes_condition_means: ClassVar[bool] = False
    imputes_targets: ClassVar[bool] = False

    @property
    def is_multi_target(self) -> bool:
        """Whether one copy of the model predicts all targets."""
        return False

    @property
    def capabilities(self) -> set[Capability]:
        """The resources and data that the model can make use of."""
        capabilities: set[Capability] = set()
        if self.model.gpu:
            capabilities.add("gpu")
        if self.model.cross_spectra:
            capabilities.add("cross-spectra")
        return capabilities

    def usable_data(self, dataset: Dataset) -> Dataset:
        """Return a dataset without its cross-spectra, unless the model uses them.

        Cross-spectra are large, so call this before copying any rows.
        """
        return dataset if "cross-spectra" in self.capabilities else dataset.without_cross_spectra()

    def why_cannot_run_on(self, dataset: Dataset) -> str:
        """Return why the model cannot be trained on a dataset, as "it needs ...", or "" if it can.

        The reason names no build or channel.
        """
        # A model's `cross_spectra` is "needed", "used" if it can do without them, or "" if it never gets them.
        if self.model.cross_spectra != "needed":
            return ""
        if not dataset.cross or not dataset.has_target:
            return "it needs cross-spectra, which come from time signals that were recorded together"
        # `recorded` [rows, channels] and `heard` [rows, targets] say which inputs and targets have cross-spectra.
        has_any_input = dataset.cross.recorded.any(axis=1, keepdims=True)
        is_usable = dataset.cross.heard & has_any_input  # [rows, targets]
        # `block` labels each row's build, where builds with the same parts may count as one. Each of the `FOLDS` folds
        # of a cross-validation needs one.
        build_counts = [len(np.unique(dataset.block[usable_rows])) for usable_rows in is_usable.T]
        if min(build_counts) < FOLDS:
            return f"it needs the cross-spectra of each target in at least {FOLDS} builds"
        return ""

    def prior_runs(self, source: Dataset, target: int) -> Dataset | None:
        """Return a source's runs in which the target with this index was measured, with only that target.

        The result is None if the model cannot be trained on them, as when they are all of one build.
        """
        runs = source.of_target(target).take(np.flatnonzero(~np.isnan(source.Y[:, target, 0])))
        return None if runs.block_count < 2 or self.why_cannot_run_on(runs) else runs

    @abstractmethod
    def extra_training_rows(self, recipe: Recipe, rows: int, priors: Sequence[Dataset]) -> list[int]:
        """Return the number of rows in each further training that prior data adds to a fit, such as a pre-training.

        Args:
            recipe: The model's settings.
            rows: The number of the fit's own training rows.
            priors: The sources of prior data.
        """

    def inherited_settings(self, suite_settings: Mapping[str, Any], augments_first: bool) -> Mapping[str, Any]:
        """Return the settings that this model takes from a suite's common settings.

        By default, a model ignores them and trains on the measured rows without augmentation.

        Args:
            suite_settings: The settings that the suite gives for all models.
            augments_first: Whether the protocol augments the data before it splits them. Every model then takes the
                suite's augmentation, because the augmented rows are all that there is to train on.
        """
        if not augments_first:
            return {"augmentation": "none"}
        return {"augmentation": suite_settings.get("augmentation", Settings().augmentation)}

    def fit(self, tasks: Sequence[Task], place: Placement, checkpoint: bytes | None = None) -> Training:
        """Train several tasks on one core. This is a generator, so nothing happens until it is iterated.

        Args:
            tasks: Tasks whose recipes have the same `fit_batch_key`, and that have the same number of training rows.
            place: Where to train.
            checkpoint: A checkpoint to resume from. It is ignored unless it belongs to these tasks.

        Yields:
            Reports of the progress.

        Returns:
            The result of each task.
        """
        self.model.factory  # noqa: B018 - loads the model's libraries, since only loaded ones can be limited
        with threadpool_limits(1):
            preparations, subtasks_by_task = zip(*map(self._prepare, tasks), strict=True)
            # The submodels are trained one after another, each for all tasks at once.
            subtasks_by_submodel = list(zip(*subtasks_by_task, strict=True))
            checkpoints = SubmodelCheckpoints(len(subtasks_by_submodel), checkpoint)
            results_by_submodel = []
            for index, subtasks in enumerate(subtasks_by_submodel):
                training = self._fit(subtasks, place, checkpoints.of_submodel(index))
                results = yield from _as_part_of_whole_fit(training, index, checkpoints)
                results_by_submodel.append(results)
        results_by_task = zip(*results_by_submodel, strict=True)
        return [
            _combine_submodels(preparation, submodels, "cross-spectra" in self.capabilities)
            for preparation, submodels in zip(preparations, results_by_task, strict=True)
        ]

    def fit_to_completion(self, tasks: Sequence[Task], place: Placement = Placement()) -> list[TrainingResult]:
        """Train tasks to the end without reporting progress, and return their results. See `fit` for the arguments."""
        training = self.fit(tasks, place)
        try:
            while True:
                next(training)
        except StopIteration as end:
            return list(end.value)

    def restore(self, state: State, options: Mapping[str, Any], schema: Schema, seed: int) -> Predictor:
        """Rebuild a trained predictor from its saved state.

        Args:
            state: The result of the predictor's `state` method.
            options: The options of the recipe that it was trained with.
            schema: The schema of its training set.
            seed: The seed of its task.
        """
        # `section` selects the arrays that were saved under one prefix.
        preparation = Preprocessor.restored(section("preparation", state), schema)
        # `plain_schema` gives the schema of the prepared data, with an input channel for each encoded covariate.
        schemas = self._submodel_schemas(plain_schema(schema, preparation.columns))
        submodels = [
            self._restore(section(str(index), state), options, submodel_schema, seed)
            for index, submodel_schema in enumerate(schemas)
        ]
        return PredictionPipeline(preparation, submodels, "cross-spectra" in self.capabilities)

    def cost(self, recipe: Recipe, dataset: Dataset, rows: int, on_gpu: bool = False) -> Cost:
        """Estimate the cost of one fit, without the memory of the training rows themselves.

        Args:
            recipe: The model's settings.
            dataset: The dataset that the training rows will come from.
            rows: The number of training rows.
            on_gpu: Whether it will train on a GPU, where more networks can be trained in fit batches.
        """
        schemas = self._submodel_schemas(plain_schema(dataset.schema, fit_covariate_encoding(dataset)))
        submodel_cost = self._cost(recipe, schemas[0], rows)
        cross_spectra = self.usable_data(dataset).cross
        cross_values = cross_spectra.size if cross_spectra else 0
        # Submodels are trained one after another, so their times add up but their memory does not.
        return replace(
            submodel_cost,
            seconds=submodel_cost.seconds * len(schemas) + _OPERATIONS_PER_CROSS_VALUE * cross_values / CORE_FLOPS,
            memory=submodel_cost.memory + _BYTES_PER_CROSS_VALUE * cross_values,
            batchable=submodel_cost.batchable or (on_gpu and self._can_batch_on_gpu(recipe, schemas[0])),
        )

    def time(self, tasks: Sequence[Task], cost: Cost) -> float:
        """Return the seconds that one fit takes on this machine, by timing a small sample of the work.

        Args:
            tasks: The tasks of one fit batch.
            cost: The estimated cost of each of them.
        """
        subtasks_by_task = [subtasks for _, subtasks in map(self._prepare, tasks)]
        submodel_count = len(subtasks_by_task[0])
        first_subtasks = [subtasks[0] for subtasks in subtasks_by_task]
        submodel_cost = replace(cost, seconds=cost.seconds / submodel_count)
        with threadpool_limits(1):  # `fit` trains on one thread, so the timing must too.
            return submodel_count * self._time(first_subtasks, submodel_cost)

    def checks(self) -> Mapping[str, Check]:
        """Return by name the tests with which `rnbench check` finds faults in a plugin of this kind."""

        def check_first_submodel(check: Check, task: Task) -> str | None:
            _, subtasks = self._prepare(task)
            return check(subtasks[0])

        return {name: partial(check_first_submodel, check) for name, check in self._checks().items()}

    @abstractmethod
    def _fit(self, tasks: Sequence[Task], place: Placement, checkpoint: bytes | None) -> Training:
        """Train one submodel for each of these prepared tasks."""

    @abstractmethod
    def _restore(self, state: State, options: Mapping[str, Any], schema: Schema, seed: int) -> Predictor:
        """Rebuild one submodel from its saved state."""

    @abstractmethod
    def _cost(self, recipe: Recipe, schema: Schema, rows: int) -> Cost:
        """Estimate the cost of training one submodel on a CPU."""

    @abstractmethod
    def _time(self, tasks: Sequence[Task], cost: Cost) -> float:
        """Return the seconds that one of these prepared tasks takes on this machine."""

    def _can_batch_on_gpu(self, recipe: Recipe, schema: Schema) -> bool:
        """Return whether fits that train one at a time on a CPU can be batched on a GPU. This may take a second."""
        return False

    def _checks(self) -> Mapping[str, Check]:
        """Return the conformance checks, each of which takes a prepared task."""
        return {}

    def _submodel_schemas(self, schema: Schema) -> list[Schema]:
        """Return the schema of each submodel, which has all inputs and the targets that the submodel predicts."""
        if len(schema.targets) == 1 or self.is_multi_target:
            return [schema]
        return [schema.of_target(index) for index in range(len(schema.targets))]

    def _prepare(self, task: Task) -> tuple[Preprocessor, list[Task]]:
        """Fit the preprocessing to a task, and return it together with a prepared task for each submodel."""
        # A missing spectrum is NaN at every line, so its first line is enough to test.
        is_measured = ~np.isnan(task.train.Y[..., 0])  # [rows, targets]
        for target, measured_rows in zip(task.train.targets, is_measured.T, strict=True):
            if not measured_rows.any():
                raise ModelError(f"no training build has the target {target.name!r}")
        preparation = Preprocessor.fit(task.train, task.scaled_on, self.removes_condition_means)
        train = preparation(self.usable_data(task.train))
        scaled_on = train if task.scaled_on is task.train else preparation(task.scaled_on.without_cross_spectra())
        validation = None
        if task.validation:
            # These rows are scored as test rows are: their inputs are imputed without their targets, and a missing
            # target stays NaN. Only networks stop early, and their preparation does not change a measured target.
            inputs = self.usable_data(task.validation).without_target()
            validation = preparation(inputs).replace(Y=task.validation.Y)
        prepared = replace(task, train=train, scaled_on=scaled_on, validation=validation)
        if len(self._submodel_schemas(train.schema)) == 1:
            return preparation, [prepared]
        return preparation, self._split_by_target(prepared, is_measured)

    def _split_by_target(self, task: Task, is_measured: Array) -> list[Task]:
        """Split a prepared task into one task for each target.

        Args:
            task: The task with all targets, in whose training rows missing targets have been imputed.
            is_measured: Whether each target of each training row was measured rather than imputed, [rows, targets].
        """
        scaled_on = task.scaled_on.without_cross_spectra()
        subtasks = []
        for index, measured_rows in enumerate(is_measured.T):
            train = task.train
            if not self.imputes_targets and not measured_rows.all():
                train = train.take(np.flatnonzero(measured_rows))
            subtask = replace(
                task,
                key=f"{task.key}/{index}",
                train=train.of_target(index),
                scaled_on=scaled_on.of_target(index),
                validation=task.validation.of_target(index) if task.validation else None,
            )
            subtasks.append(subtask)
        return subtasks


def _as_part_of_whole_fit(training: Training, index: int, checkpoints: SubmodelCheckpoints) -> Training:
    """Run the training of one submodel, and report the progress and the checkpoints of all submodels together."""
    progress = None
    while True:
        try:
            progress = next(training)
        except StopIteration as end:
            # There is no progress if the model reports none, or if the submodel had finished before an interruption.
            if progress is not None:
                checkpoints.keep_finished(index, progress.checkpoint)
            return list(end.value)
        share = (index + progress.share) / checkpoints.count
        yield Progress(share, partial(checkpoints.of_whole_fit, index, progress.checkpoint))


def _combine_submodels(
    preparation: Preprocessor, submodels: Sequence[TrainingResult], uses_cross_spectra: bool
) -> TrainingResult:
    """Join the results of one task's submodels. Counts and times are added, and diagnostics are averaged."""

    def by_channel(dataset: Dataset) -> dict[str, Array]:
        if not dataset.channels:
            return {}
        inputs = dataset.without_cross_spectra().without_target()
        means = _mean_by_name([submodel.by_channel(preparation(inputs)) for submodel in submodels])
        # Leave out the channels that the preparation appended for covariates.
        return {name: values[: len(dataset.channels)] for name, values in means.items()}

    return TrainingResult(
        predictor=PredictionPipeline(preparation, [submodel.predictor for submodel in submodels], uses_cross_spectra),
        seconds=sum(submodel.seconds for submodel in submodels),
        parameters=sum(submodel.parameters for submodel in submodels),
        steps=sum(submodel.steps for submodel in submodels),
        curves=_mean_by_name([submodel.curves for submodel in submodels]),
        by_channel=by_channel,
        # After an interruption, the earlier submodels may have been restored without taking a step.
        path=submodels[-1].path,
        fallback=submodels[-1].fallback,
    )


def _mean_by_name(mappings: Sequence[Mapping[str, Array]]) -> dict[str, Array]:
    """Average the vectors of the same name, cut to the shortest. Early stopping makes their lengths differ."""
    means = {}
    for name in mappings[0]:
        length = min(len(mapping[name]) for mapping in mappings)
        means[name] = np.mean([mapping[name][:length] for mapping in mappings], axis=0)
    return means


def seed_global_generators(seed: int) -> None:
    """Seed the global generators of `random` and NumPy, so that plugins which draw from them are reproducible."""
    random.seed(seed)
    np.random.seed(seed % 2**32)
