"""What every model does, whatever its kind: it fits many training sets at once, and returns predictors."""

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
from rnbench.models.predictors import Predictor, State, Supplied
from rnbench.preprocessing.preparation import Preparation, covariate_columns, plain_schema
from rnbench.registry import Augmentation, Loss, Model
from rnbench.registry.descriptions import described
from rnbench.registry.plugins import Code
from rnbench.training.settings import Settings
from rnbench.utils.digests import digest
from rnbench.utils.errors import ModelError
from rnbench.utils.states import section

# What a learner can use. "workers" is several processes for one fit.
Ability = Literal["gpu", "workers", "cross-spectra"]
# One AVX-512 core. Only ratios matter to the schedule; estimates are scaled by a measurement.
FLOPS = 200e9
_CROSS_OPERATIONS, _CROSS_BYTES = 2e5, 32  # for each value of the cross-spectra


@dataclass(frozen=True)
class Recipe:
    """A model with all its settings resolved."""

    learner: "Learner"
    options: Mapping[str, Any]  # for the model's factory
    settings: Settings
    loss: Loss
    augmentation: Augmentation
    rows: Mapping[str, int]
    code: Code

    @property
    def name(self) -> str:
        return self.learner.model.name

    @cached_property
    def resolved(self) -> dict[str, Any]:
        """Every setting that applies to this model, as a suite would write it."""
        return {**self.settings.model_dump(include=set(self.learner.training_settings)), **described(self.options)}

    @cached_property
    def key(self) -> str:
        return digest(self.name, self.resolved, self.rows, self.code.version)

    @cached_property
    def stack_key(self) -> str:
        """Equal for recipes that can share a stack: each fit has its own rows, scaling, learning rate and decay."""
        shared = self.settings.model_dump(include={"epochs", "batch", "loss"})
        kinds = self.settings.optimizer == "sgd", self.settings.early_stopping > 0
        return digest(self.name, described(self.options), shared, kinds)


@dataclass(frozen=True)
class Task:
    """One training set. It holds no test row, unless its protocol leaks them into `scaled_on`."""

    key: str
    recipe: Recipe
    train: Dataset
    scaled_on: Dataset
    seed: int
    stopping: Dataset | None = None  # for early stopping: rows of builds that have no part in `train`


@dataclass(frozen=True)
class Place:
    """Where tasks train: on a PyTorch `device`, as process number `rank` of so many `workers`."""

    device: str = "cpu"
    rank: int = 0
    workers: int = 1


@dataclass(frozen=True)
class Progress:
    """The `share` of the training that is done, and a function that saves it so far."""

    share: float
    checkpoint: Callable[[], bytes]


@dataclass(frozen=True)
class Trained:
    predictor: Predictor
    seconds: float
    parameters: int = 0
    steps: int = 0
    curves: Mapping[str, Array] = field(default_factory=dict)  # by epoch
    by_channel: Callable[[Dataset], Mapping[str, Array]] = lambda samples: {}  # how it treats these samples' inputs
    path: str = ""  # the code that took its steps, if the model has more than one
    fallback: str = ""  # why that was not the fastest


@dataclass(frozen=True)
class Cost:
    """What one fit will take, by estimate."""

    seconds: float
    memory: int  # bytes, with the fit's rows
    hot_memory: int = 0  # bytes that every step touches
    stackable: bool = False


class Failure(Exception):
    """What a conformance check found, as opposed to an error in the plugin's code."""


Training = Generator[Progress, None, list[Trained]]


@dataclass(frozen=True)
class Learner(ABC):
    """A registered model behind the contract.

    An adapter implements the methods that start with an underscore. Those see plain samples only: complete, with
    covariates as channels, and with one target unless the model `joins_targets`.
    """

    model: Model
    # The fields of `Settings` that it takes. Any other setting is an option of its factory.
    training_settings: ClassVar[frozenset[str]] = frozenset({"augmentation"})
    # Whether it learns only how each spectrum differs from the mean under its conditions.
    centred: ClassVar[bool] = False
    # Whether it learns from an estimate of a missing target, as a stack must, where others leave the row out.
    fills_targets: ClassVar[bool] = False

    @property
    def joins_targets(self) -> bool:
        return False

    @property
    def uses(self) -> set[Ability]:
        declared: dict[Ability, object] = {"gpu": self.model.gpu, "cross-spectra": self.model.cross_spectra}
        return {ability for ability, has in declared.items() if has}

    def shown(self, samples: Dataset) -> Dataset:
        """What it can use of the samples. Cross-spectra are large, so take this before copying any rows."""
        return samples if "cross-spectra" in self.uses else samples.without_cross_spectra()

    def cannot_run_on(self, samples: Dataset) -> str:
        """Why not, as in "it needs..."; empty if it can. The reason names no build or channel."""
        if self.model.cross_spectra != "needed":
            return ""
        if not samples.cross or not samples.has_target:
            return "it needs cross-spectra, which come from time signals that were recorded together"
        usable = samples.cross.heard & samples.cross.recorded.any(axis=1, keepdims=True)
        if min(len(np.unique(samples.block[rows])) for rows in usable.T) < FOLDS:
            return f"it needs the cross-spectra of each target in at least {FOLDS} builds"
        return ""

    def inherits(self, suite_settings: Mapping[str, Any], pooled: bool) -> Mapping[str, Any]:
        """Its share of a suite's settings. It learns from measured rows, unless a `pooled` set is all there is."""
        return {"augmentation": suite_settings.get("augmentation", Settings().augmentation) if pooled else "none"}

    def fit(self, tasks: Sequence[Task], place: Place, checkpoint: bytes | None = None) -> Training:
        """Train tasks of one `stack_key` and one count of rows on one core, from a `checkpoint` if it is theirs."""
        self.model.factory  # noqa: B018 - loads the model's libraries, since only loaded ones can be limited
        with threadpool_limits(1):
            preparations, plain = zip(*map(self._plain, tasks), strict=True)
            copies = []
            for index, own in enumerate(zip(*plain, strict=True)):
                copies.append((yield from _as_part(self._fit(own, place, checkpoint), index, len(plain[0]))))
        by_task = zip(preparations, zip(*copies, strict=True), strict=True)
        return [_together(preparation, own, "cross-spectra" in self.uses) for preparation, own in by_task]

    def fit_all(self, tasks: Sequence[Task], place: Place = Place()) -> list[Trained]:
        """As `fit`, for a caller that does not follow the progress."""
        training = self.fit(tasks, place)
        try:
            while True:
                next(training)
        except StopIteration as end:
            return list(end.value)

    def restore(self, state: State, options: Mapping[str, Any], schema: Schema, seed: int) -> Predictor:
        """The predictor that gave this `state`."""
        preparation = Preparation.restored(section("preparation", state), schema)
        own = enumerate(self._views(plain_schema(schema, preparation.columns)))
        members = [self._restore(section(str(index), state), options, view, seed) for index, view in own]
        return Supplied(preparation, members, "cross-spectra" in self.uses)

    def cost(self, recipe: Recipe, samples: Dataset, rows: int, on_gpu: bool = False) -> Cost:
        """The cost of a fit on so many training rows, without the memory of the rows themselves."""
        views = self._views(plain_schema(samples.schema, covariate_columns(samples)))
        one = self._cost(recipe, views[0], rows)
        stackable = one.stackable or (on_gpu and self._stacks_on_gpu(recipe, views[0]))
        crossed = cross.size if (cross := self.shown(samples).cross) else 0
        seconds = one.seconds * len(views) + _CROSS_OPERATIONS * crossed / FLOPS
        return replace(one, seconds=seconds, memory=one.memory + _CROSS_BYTES * crossed, stackable=stackable)

    def time(self, tasks: Sequence[Task], cost: Cost) -> float:
        """The seconds of one of these fits on this machine, from a small sample of the work."""
        plain = [self._plain(task)[1] for task in tasks]
        copies = len(plain[0])
        with threadpool_limits(1):
            return copies * self._time([own[0] for own in plain], replace(cost, seconds=cost.seconds / copies))

    def checks(self) -> Mapping[str, Callable[[Task], str | None]]:
        """Conformance checks for this kind of model, by name. Each raises a `Failure`, or may return a remark."""

        def on_plain(check: Callable[[Task], str | None], task: Task) -> str | None:
            return check(self._plain(task)[1][0])

        return {name: partial(on_plain, check) for name, check in self._checks().items()}

    @abstractmethod
    def _fit(self, tasks: Sequence[Task], place: Place, checkpoint: bytes | None) -> Training: ...

    @abstractmethod
    def _restore(self, state: State, options: Mapping[str, Any], schema: Schema, seed: int) -> Predictor: ...

    @abstractmethod
    def _cost(self, recipe: Recipe, schema: Schema, rows: int) -> Cost: ...

    @abstractmethod
    def _time(self, tasks: Sequence[Task], cost: Cost) -> float: ...

    def _stacks_on_gpu(self, recipe: Recipe, schema: Schema) -> bool:
        """Whether fits that do not stack on a CPU do so on a GPU. Finding out may take a second."""
        return False

    def _checks(self) -> Mapping[str, Callable[[Task], str | None]]:
        return {}

    def _views(self, schema: Schema) -> list[Schema]:
        """What each copy of the model predicts."""
        count = len(schema.targets)
        return [schema] if count == 1 or self.joins_targets else list(map(schema.of_target, range(count)))

    def _plain(self, task: Task) -> tuple[Preparation, list[Task]]:
        """The task of each copy of the model."""
        preparation = Preparation.of(task.train, task.scaled_on, self.centred)
        train = preparation(self.shown(task.train))
        scaled_on = train if task.scaled_on is task.train else preparation(task.scaled_on.without_cross_spectra())
        stopping = task.stopping and preparation(self.shown(task.stopping))
        if len(self._views(train.schema)) == 1:
            return preparation, [replace(task, train=train, scaled_on=scaled_on, stopping=stopping)]
        copies, scaled_on = [], scaled_on.without_cross_spectra()
        for index, observed in enumerate(~np.isnan(task.train.Y[..., 0].T)):
            if not observed.any():
                raise ModelError(f"no training build has the target {train.targets[index].name!r}")
            own = train if self.fills_targets or observed.all() else train.take(np.flatnonzero(observed))
            rows = own.of_target(index), scaled_on.of_target(index)
            copies.append(
                Task(f"{task.key}/{index}", task.recipe, *rows, task.seed, stopping and stopping.of_target(index))
            )
        return preparation, copies


def _as_part(training: Training, index: int, parts: int) -> Training:
    """One of several trainings in a row, with its progress as a share of them all."""
    try:
        while True:
            progress = next(training)
            yield replace(progress, share=(index + progress.share) / parts)
    except StopIteration as end:
        return list(end.value)


def _together(preparation: Preparation, copies: Sequence[Trained], uses_cross_spectra: bool) -> Trained:
    """One model from its copy for each target."""

    def mean(each: Sequence[Mapping[str, Array]]) -> dict[str, Array]:
        shortest = {name: min(len(own[name]) for own in each) for name in each[0]}  # copies may stop early
        return {name: np.mean([own[name][:length] for own in each], axis=0) for name, length in shortest.items()}

    def by_channel(samples: Dataset) -> dict[str, Array]:
        levels = samples.without_cross_spectra().without_target()
        values = mean([copy.by_channel(preparation(levels)) for copy in copies])
        return {name: own[: len(samples.channels)] for name, own in values.items()}

    totals: dict[str, Any] = {
        name: sum(getattr(copy, name) for copy in copies) for name in ("seconds", "parameters", "steps")
    }
    predictor = Supplied(preparation, [copy.predictor for copy in copies], uses_cross_spectra)
    return replace(
        copies[0], predictor=predictor, curves=mean([copy.curves for copy in copies]), by_channel=by_channel, **totals
    )


def seed_globals(seed: int) -> None:
    """For plugins that draw from the global generators."""
    random.seed(seed)
    np.random.seed(seed % 2**32)
