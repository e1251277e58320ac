"""Expands an entry of a suite into its cells.

A suite describes a benchmark. An entry is one model in it, and the entry's variant is the name that tells it apart
from other entries of that model. A cell is one entry on one train/test split of one protocol. A cell has a point for
each combination of hyperparameters that it tries, and a point has fits: single trainings with fixed settings. A recipe
is a model with all its settings resolved.

A protocol is a rule for splitting the data. `paper` is the protocol of the papers that rnbench reproduces. The main
protocol, `RANKING_PROTOCOL`, is cross-validation in `FOLDS` folds that holds out whole builds (configurations of the
vehicle). A learning curve shows how the error under that protocol depends on the number of training builds. A grid
tries all combinations of the listed values. A search gets its points in rounds from a searcher, such as Optuna, which
sees each as a position: one number for each hyperparameter.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Any, NamedTuple, Self

import numpy as np

from rnbench import registry
from rnbench.benchmark.planning.search import FitErrors, Point, Request, Search, Suggestions
from rnbench.data import Dataset
from rnbench.data.splits import FOLDS
from rnbench.fits.fit import Fit
from rnbench.fits.protocols import MIN_TRAINING_BUILDS, Split
from rnbench.fits.recipes import make_recipe
from rnbench.fits.search_spaces import Position, Space, parse_search, point_count
from rnbench.fits.suite import Entry, Suite
from rnbench.models.contract import Recipe
from rnbench.registry import RANKING_PROTOCOL
from rnbench.utils.errors import InputError
from rnbench.utils.yamlfile import with_known_keys

# A learning curve uses at most this many splits. More would smooth it, and cost more fits.
LEARNING_CURVE_SPLITS = 10
# A learning curve has at most this many numbers of training builds. Each costs one fit for every split.
LEARNING_CURVE_SIZES = 5
# With prior data (that of other vehicles), a curve also has these numbers of builds, where a prior matters most. Two is
# the fewest with which cross-validation can weight a source of prior data.
_FEWEST_BUILDS_WITH_PRIOR = (2, 3)

# Returns an entry's recipe with some settings added or replaced.
_RecipeFactory = Callable[[Mapping[str, Any]], Recipe]


class Label(NamedTuple):
    """The names that identify an entry under one protocol. They are columns of every results table."""

    suite: str
    dataset: str
    protocol: str
    model: str
    variant: str


@dataclass(frozen=True)
class Cell:
    """One entry of a suite on one split of one protocol.

    Attributes:
        label: The entry and the protocol.
        split: The number of the split, from 0.
        points: All points of a grid, or those that a search has reached so far. An entry with neither has one point.
        search: The hyperparameter search, if the entry has one.
        request: What the searcher must be asked before the search can continue, if anything.
    """

    label: Label
    split: int
    points: tuple[Point, ...]
    search: Search | None = None
    request: Request | None = None

    @property
    def fingerprint(self) -> str:
        """The fingerprint (content hash) of the cell's dataset."""
        return self.points[0].final.dataset_fingerprint

    def points_in_round(self, number: int) -> tuple[Point, ...]:
        """Return the points of one round of a search. All points of a grid are in round 0."""
        size = self.search.budget.per_round if self.search else len(self.points)
        return self.points[number * size : (number + 1) * size]

    def best_point(self, errors: FitErrors) -> Point | None:
        """Return the point with the lowest error, or None until all are scored. If all failed, return the first."""
        has_all_points = self.search is None or len(self.points) == self.search.budget.trials
        if not has_all_points or not all(point.is_scored(errors) for point in self.points):
            return None
        if len(self.points) == 1:
            return self.points[0]
        return min(self.points, key=lambda point: point.score(errors))

    def replayed(self, errors: FitErrors, suggestions: Suggestions) -> Self:
        """Return the cell with its search advanced as far as the known errors and suggestions allow."""
        if self.search is None:
            return self
        points, request = self.search.replay(errors, suggestions)
        return replace(self, points=tuple(points), request=request)

    def with_placeholders(self) -> Self:
        """Return the cell with placeholders for the points that its search has not reached yet."""
        if self.search is None:
            return self
        return replace(self, points=(*self.points, *self.search.placeholders(self.points)))


def cells_of(suite: Suite, entry: Entry, dataset: Dataset, priors: tuple[Dataset, ...] = ()) -> Iterator[Cell]:
    """Yield an entry's cell for each protocol and split of its suite. All its fits also train on the `priors`."""
    # An entry without a grid gets one empty combination.
    grid = [dict(zip(entry.grid, values, strict=True)) for values in product(*entry.grid.values())]
    curve_sizes = _learning_curve_sizes(dataset, has_prior=bool(suite.prior))
    inner_folds = suite.inner_splits if len(grid) > 1 or entry.search else 0
    for protocol, split_count in suite.protocols.items():
        label = Label(suite.name, dataset.name, protocol, entry.model, entry.variant)
        recipe_with = _recipe_factory(suite, entry, protocol)
        curve_splits = _learning_curve_splits(suite, entry) if protocol == RANKING_PROTOCOL else 0
        if entry.search:
            space, budget = parse_search(entry.search, suite.trials, entry.model)
            # `budget.trials` is the number of points to try, and a small space may have fewer distinct points.
            budget = budget.model_copy(update={"trials": min(budget.trials, point_count(space))})
            start = _start_position(space, recipe_with)
        for number in range(split_count):
            split = Split(protocol, number, suite.seed, inputs=suite.inputs)
            sizes = curve_sizes if number < curve_splits else []
            make_point = partial(_make_point, dataset.fingerprint, priors, split, inner_folds, sizes, recipe_with)
            if entry.search:
                search = Search(space, budget, suite.seed, start, make_point)
                # Only the first point is known yet. `Cell.replayed` adds the others.
                yield Cell(label, number, (search.point_at(start),), search)
            else:
                yield Cell(label, number, tuple(make_point(settings) for settings in grid))


def _learning_curve_splits(suite: Suite, entry: Entry) -> int:
    """Return on how many splits, at most, an entry gets a learning curve.

    With prior data, every model gets one on at least `FOLDS` splits, which together test each build once.
    """
    if entry.model in suite.learning_curve:
        return LEARNING_CURVE_SPLITS
    return FOLDS if suite.prior else 0


def _learning_curve_sizes(dataset: Dataset, has_prior: bool) -> list[int]:
    """Return evenly spaced numbers of training builds, up to the number that every fold trains on."""
    # Builds with the same parts form one block, which is never divided by a split and so counts as one build.
    largest = dataset.block_count * (FOLDS - 1) // FOLDS
    sizes = np.linspace(MIN_TRAINING_BUILDS, largest, LEARNING_CURVE_SIZES).round()
    if has_prior:
        sizes = np.append(sizes, _FEWEST_BUILDS_WITH_PRIOR)
    return [int(size) for size in np.unique(sizes)]


def _recipe_factory(suite: Suite, entry: Entry, protocol: str) -> _RecipeFactory:
    """Return a function that makes the entry's recipe with further settings, and caches it for all splits."""
    # The model is looked up now, because one that was given as an object is registered only during planning.
    model = registry.get(registry.Model, entry.model)
    recipes: dict[tuple[Any, ...], Recipe] = {}

    def recipe_with(settings: Mapping[str, Any]) -> Recipe:
        key = tuple((name, _cache_key(value)) for name, value in settings.items())
        if key not in recipes:
            recipes[key] = make_recipe(suite, model, {**entry.settings, **settings}, protocol)
        return recipes[key]

    return recipe_with


def _cache_key(value: object) -> str | int:
    # A value that is not a number is an object that the entry holds, and may not be hashable.
    return repr(value) if isinstance(value, int | float) else id(value)


def _start_position(space: Space, recipe_with: _RecipeFactory) -> Position:
    """Return the position nearest to the model's settings, at which a search starts.

    Raises:
        InputError: The space holds values that the model cannot take.
    """
    recipe = recipe_with({})
    # The model's settings, with their names spelled as in the search space.
    defaults = with_known_keys(recipe.resolved, space)
    for name, dimension in space.items():
        # A list is checked at each of its values, and a range at both ends.
        for value in dimension.choices or (dimension.low, dimension.high):
            recipe_with({name: value})  # Making a recipe validates its settings.
        # A user's model may well take a fraction where its default is a whole number.
        is_built_in = recipe.learner.model.built_in or name in recipe.learner.training_settings
        is_continuous = dimension.kind in ("log", "uniform")
        if is_continuous and is_built_in and type(defaults.get(name)) is int:
            raise InputError(f"{recipe.name}: search: {name} is a whole number. Give a list, or {{int: [LOW, HIGH]}}.")
    return {name: dimension.initial_coordinate(defaults.get(name)) for name, dimension in space.items()}


def _make_point(
    fingerprint: str,
    priors: tuple[Dataset, ...],
    split: Split,
    inner_folds: int,
    curve_sizes: list[int],
    recipe_with: _RecipeFactory,
    settings: dict[str, Any],
) -> Point:
    """Make the fits of one point.

    Args:
        fingerprint: The dataset's fingerprint.
        priors: The sources of prior data that train too.
        split: The cell's split.
        inner_folds: The number of inner cross-validation folds that score the point, or 0 if it needs no score.
        curve_sizes: The numbers of training builds in the learning curve, if there is one.
        recipe_with: Makes the entry's recipe.
        settings: The point's hyperparameters.
    """
    final = Fit(fingerprint, recipe_with(settings), split, priors)
    inner_splits = final.protocol.tuning_splits(inner_folds) if inner_folds else []
    # These fits score the point. Under the protocol `paper`, the only one is the final fit itself.
    trials = tuple(replace(final, split=inner_split) for inner_split in inner_splits)
    learning = tuple(replace(final, split=replace(split, builds=size)) for size in curve_sizes)
    return Point(settings, trials, final, learning)
