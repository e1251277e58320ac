"""A plan: every cell of the results, and the fits that fill them."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, NamedTuple, Unpack

import numpy as np

from rnbench import registry
from rnbench.data import Samples
from rnbench.data.protocols import FEWEST_TRAINING_BUILDS, Split
from rnbench.data.splits import FOLDS
from rnbench.errors import InputError
from rnbench.planning.fits import Fit
from rnbench.planning.objects import with_objects_named
from rnbench.planning.overrides import Overrides, apply_overrides
from rnbench.planning.recipes import make_recipe
from rnbench.planning.sources import load_training_data
from rnbench.planning.suite import Entry, Suite, SuiteSource, load_suites
from rnbench.plugins import load_plugins
from rnbench.registry import JUDGING

MAX_FITS = 200_000
LEARNING_SPLITS, LEARNING_SIZES = 10, 5

# Each finished fit's RMSE on its test rows, by key; NaN if it failed.
Outcomes = Mapping[str, float]


class Label(NamedTuple):
    suite: str
    dataset: str
    protocol: str
    model: str
    variant: str


@dataclass(frozen=True)
class Point:
    """One point of a grid: the fits that score it, and the fit that is reported if it wins."""

    settings: dict[str, Any]
    trials: tuple[Fit, ...]
    final: Fit
    learning: tuple[Fit, ...]  # the final one again, on ever more of its training builds

    def score(self, outcomes: Outcomes) -> float:
        return sum(outcomes[fit.key] for fit in self.trials) / len(self.trials)


@dataclass(frozen=True)
class Cell:
    """One model on one split. Without a grid it has a single point, and that has no trials."""

    label: Label
    split: int
    points: tuple[Point, ...]

    def choice(self, outcomes: Outcomes) -> Point | None:
        """The point with the least error, once all are known. If every point failed, the first."""
        if any(fit.key not in outcomes for point in self.points for fit in point.trials):
            return None
        if len(self.points) == 1:
            return self.points[0]
        return min(self.points, key=lambda point: math.inf if math.isnan(s := point.score(outcomes)) else s)


@dataclass(frozen=True)
class Plan:
    name: str
    suites: list[Suite]
    datasets: dict[str, Samples]  # by fingerprint
    cells: list[Cell]

    def first_fits(self) -> list[Fit]:
        """The fits that wait for no other."""
        points = (point for cell in self.cells for point in cell.points)
        return _distinct(fit for point in points for fit in point.trials or (point.final, *point.learning))

    def refits(self, outcomes: Outcomes | None = None) -> list[Fit]:
        """The fits of nested grids' winners. Without outcomes, each grid's middle point stands in for an estimate."""
        nested = [cell for cell in self.cells if any(fit.split.inner for fit in cell.points[0].trials)]
        chosen = (cell.points[len(cell.points) // 2] if outcomes is None else cell.choice(outcomes) for cell in nested)
        return _distinct(fit for point in chosen if point for fit in (point.final, *point.learning))


def _distinct(fits: Iterable[Fit]) -> list[Fit]:
    return list({fit.key: fit for fit in fits}.values())


def make_plan(suite: SuiteSource, **overrides: Unpack[Overrides]) -> Plan:
    """Every fit that a suite asks for, once its `overrides` are applied. Bad input is refused here."""
    plugin_models = [item.name for item in load_plugins(overrides.get("plugins", ())) if item.kind == "model"]
    with registry.temporarily():
        suite, overrides = with_objects_named(suite, overrides)
        name, suites = load_suites(suite)
        suites = apply_overrides(suites, overrides, plugin_models)
        _check_size(suites)
        given = None if (data := overrides.get("data")) is None else load_training_data(data)
        datasets: dict[str, Samples] = {}
        cells: list[Cell] = []
        for index, each in enumerate(suites):
            dataset = _for_suite(given or _own_data(each), each, datasets)
            dataset = datasets.setdefault(dataset.fingerprint, dataset)
            suites[index] = fitted = each.model_copy(update={"protocols": _possible_splits(each, dataset)})
            cells += [cell for entry in fitted.models for cell in _cells(fitted, entry, dataset)]
    return Plan(f"{name}-{given.name}" if given else name, suites, datasets, cells)


def _own_data(suite: Suite) -> Samples:
    if suite.data is None:
        raise InputError(f"The suite {suite.name} has no data of its own. Give yours with --data FILE.")
    return load_training_data(suite.data)


def _for_suite(dataset: Samples, suite: Suite, others: dict[str, Samples]) -> Samples:
    """With the suite's bands, and a name that no other dataset has."""
    dataset = dataset.afresh(bands=suite.bands) if suite.bands else dataset
    taken = any(other.name == dataset.name for key, other in others.items() if key != dataset.fingerprint)
    return dataset.replace(name=f"{dataset.name}-{suite.name}") if taken else dataset


def _possible_splits(suite: Suite, dataset: Samples) -> dict[str, int]:
    protocols = [registry.get(registry.Protocol, name) for name in suite.protocols]
    possible = {each.name: each.factory.possible_splits(dataset, suite.protocols[each.name]) for each in protocols}
    for each in protocols:
        if not possible[each.name] and (each.name not in suite.optional or not any(possible.values())):
            raise InputError(f"The protocol {each.name} cannot run on {dataset.name}: it needs {each.needs}.")
    return {name: splits for name, splits in possible.items() if splits}


def _check_size(suites: list[Suite]) -> None:
    fits = sum(
        sum(suite.protocols.values())
        * math.prod(map(len, entry.grid.values()))
        * (suite.inner_splits if entry.grid else 1)
        for suite in suites
        for entry in suite.models
    )
    if fits > MAX_FITS:
        raise InputError(
            f"This plan has {fits:,} fits, and the limit is {MAX_FITS:,}. Use fewer splits or grid points."
        )


def _cells(suite: Suite, entry: Entry, dataset: Samples) -> Iterator[Cell]:
    grid = [dict(zip(entry.grid, values, strict=True)) for values in product(*entry.grid.values())]
    most = dataset.block_count * (FOLDS - 1) // FOLDS
    sizes = np.unique(np.linspace(FEWEST_TRAINING_BUILDS, most, LEARNING_SIZES).round()).astype(int).tolist()
    for protocol, splits in suite.protocols.items():
        label = Label(suite.name, dataset.name, protocol, entry.model, entry.variant)
        recipes = [make_recipe(suite, entry.model, entry.settings | settings, protocol) for settings in grid]
        for number in range(splits):
            split = Split(protocol, number, suite.seed)
            finals = [Fit(dataset.fingerprint, recipe, split) for recipe in recipes]
            judges = finals[0].protocol.grid_splits(suite.inner_splits) if len(grid) > 1 else []
            has_curve = entry.model in suite.learning_curve and protocol == JUDGING and number < LEARNING_SPLITS
            fewer = [replace(split, builds=size) for size in sizes if has_curve]
            trials, learning = ([_on(final, own) for final in finals] for own in (judges, fewer))
            yield Cell(label, number, tuple(map(Point, grid, trials, finals, learning)))


def _on(fit: Fit, splits: Iterable[Split]) -> tuple[Fit, ...]:
    return tuple(replace(fit, split=split) for split in splits)
