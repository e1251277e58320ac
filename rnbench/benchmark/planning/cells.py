"""From an entry of a suite to its cells: one for each protocol and split."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Any, NamedTuple, Self

import numpy as np

from rnbench import registry
from rnbench.benchmark.planning.search import Answers, Outcomes, Point, Request, Search
from rnbench.data import Dataset
from rnbench.data.splits import FOLDS
from rnbench.fits.fit import Fit
from rnbench.fits.protocols import FEWEST_TRAINING_BUILDS, Split
from rnbench.fits.recipes import make_recipe
from rnbench.fits.search_spaces import Position, Space, parse_search, point_count
from rnbench.fits.suite import Entry, Suite
from rnbench.models.contract import Recipe
from rnbench.registry import JUDGING
from rnbench.utils.errors import InputError
from rnbench.utils.yamlfile import respelled

LEARNING_SPLITS, LEARNING_SIZES = 10, 5


class Label(NamedTuple):
    suite: str
    dataset: str
    protocol: str
    model: str
    variant: str


@dataclass(frozen=True)
class Cell:
    """One model on one split. Without a grid or a search it has a single point, and that has no trials.

    A search has the points that have been suggested so far, and may have a `request` for more.
    """

    label: Label
    split: int
    points: tuple[Point, ...]
    search: Search | None = None
    request: Request | None = None

    @property
    def points_to_come(self) -> int:
        return self.search.budget.trials - len(self.points) if self.search else 0

    def round(self, number: int) -> tuple[Point, ...]:
        """A grid is one round."""
        size = self.search.budget.per_round if self.search else len(self.points)
        return self.points[number * size : (number + 1) * size]

    def choice(self, outcomes: Outcomes) -> Point | None:
        """The point with the least error, once all are known. If every point failed, the first."""
        if self.points_to_come or not all(point.is_scored(outcomes) for point in self.points):
            return None
        return min(self.points, key=lambda point: point.score(outcomes)) if len(self.points) > 1 else self.points[0]

    def retraced(self, outcomes: Outcomes, answers: Answers) -> Self:
        if self.search is None:
            return self
        points, request = self.search.retraced(outcomes, answers)
        return replace(self, points=tuple(points), request=request)

    def with_stand_ins(self) -> Self:
        if self.search is None:
            return self
        return replace(self, points=(*self.points, *self.search.stand_ins(self.points)))


def cells_of(suite: Suite, entry: Entry, dataset: Dataset) -> Iterator[Cell]:
    grid = [dict(zip(entry.grid, values, strict=True)) for values in product(*entry.grid.values())]
    most = dataset.block_count * (FOLDS - 1) // FOLDS
    sizes = np.unique(np.linspace(FEWEST_TRAINING_BUILDS, most, LEARNING_SIZES).round()).astype(int).tolist()
    folds = suite.inner_splits if len(grid) > 1 or entry.search else 0
    for protocol, splits in suite.protocols.items():
        label = Label(suite.name, dataset.name, protocol, entry.model, entry.variant)
        recipe_with = _recipes(suite, entry, protocol)
        if entry.search:
            space, budget = parse_search(entry.search, suite.trials, entry.model)
            budget = budget.model_copy(update={"trials": min(budget.trials, point_count(space))})
            start = _start(space, recipe_with)
        for number in range(splits):
            has_curve = entry.model in suite.learning_curve and protocol == JUDGING and number < LEARNING_SPLITS
            split = Split(protocol, number, suite.seed, inputs=suite.inputs)
            point_with = partial(_point, dataset.fingerprint, split, folds, sizes if has_curve else [], recipe_with)
            if entry.search:
                search = Search(space, budget, suite.seed, start, point_with)
                yield Cell(label, number, (search.point_at(start),), search)
            else:
                yield Cell(label, number, tuple(map(point_with, grid)))


_RecipeWith = Callable[[Mapping[str, Any]], Recipe]


def _recipes(suite: Suite, entry: Entry, protocol: str) -> _RecipeWith:
    """The entry's recipe with some further settings. It keeps the model, which may be registered only for now."""
    model, made = registry.get(registry.Model, entry.model), dict[tuple[Any, ...], Recipe]()

    def recipe_with(settings: Mapping[str, Any]) -> Recipe:
        # A value that is not a number is one of the entry's own objects, and may have no hash.
        key = tuple((name, repr(own) if isinstance(own, int | float) else id(own)) for name, own in settings.items())
        if key not in made:
            made[key] = make_recipe(suite, model, {**entry.settings, **settings}, protocol)
        return made[key]

    return recipe_with


def _start(space: Space, recipe_with: _RecipeWith) -> Position:
    """Where a search starts: as near as it can to the model's own settings. Values that it cannot take are refused."""
    recipe = recipe_with({})
    own = respelled(recipe.resolved, space)
    for name, each in space.items():
        for value in each.choices or (each.low, each.high):
            recipe_with({name: value})
        # A user's factory may well take a fraction where its default is whole.
        is_ours = recipe.learner.model.built_in or name in recipe.learner.training_settings
        if each.kind in ("log", "uniform") and is_ours and type(own.get(name)) is int:
            raise InputError(f"{recipe.name}: search: {name} is a whole number. Give a list, or {{int: [LOW, HIGH]}}.")
    return {name: each.start(own.get(name)) for name, each in space.items()}


def _point(
    data: str, split: Split, folds: int, sizes: list[int], recipe_with: _RecipeWith, settings: dict[str, Any]
) -> Point:
    """It is judged on so many inner `folds`, and has a learning curve over these `sizes`."""
    final = Fit(data, recipe_with(settings), split)
    trials = tuple(replace(final, split=inner) for inner in (final.protocol.grid_splits(folds) if folds else ()))
    return Point(settings, trials, final, tuple(replace(final, split=replace(split, builds=size)) for size in sizes))
