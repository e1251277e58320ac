"""Parses the hyperparameter search of a model in a suite into a search space and a budget.

    search: {trials: 20, lr: {log: [1.0e-4, 1.0e-1]}, hidden: [32, 64]}

Here `trials` belongs to the budget, and `lr` and `hidden` are the dimensions of the space. Search algorithms work with
numbers only. So a point of the space is a position: a coordinate for each dimension, which is the value itself for a
range, and an index for a list of choices.

A suite is the YAML file that lists the models to compare, and an entry is one model in that list.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from itertools import product
from typing import Annotated, Any, Literal

from pydantic import Field, PositiveInt

from rnbench.registry.descriptions import describe_setting
from rnbench.utils import yamlfile
from rnbench.utils.errors import InputError

# The coordinates of a point, by setting.
Position = dict[str, float]

# Coordinates are rounded to so many significant digits, so that a chosen value can be read, and typed again.
_SIGNIFICANT_DIGITS = 3
# A range's rounded values are listed by scanning it in this many equal steps. A `uniform` range has at most 1,001
# values at three digits, so the scan misses none.
_SCAN_STEPS = 5000
_RANGE_KINDS = ("log", "uniform", "int")
_SYNTAX_HELP = "Give a list of choices, or a range: {log: [LOW, HIGH]}, {uniform: [LOW, HIGH]} or {int: [LOW, HIGH]}."


class Budget(yamlfile.StrictModel):
    """The keys of a `search` that control the search itself.

    Attributes:
        trials: The number of points to try.
        per_round: The number of points that are suggested together, before their results are known.
        searcher: The search algorithm. "optuna" and "hyperopt" are those libraries' tree-structured Parzen estimators.
    """

    trials: PositiveInt
    per_round: Annotated[int, Field(ge=2)] = 4
    searcher: Literal["optuna", "random", "hyperopt"] = "optuna"


@dataclass(frozen=True)
class Dimension:
    """The values that a search may try for one setting.

    Attributes:
        kind: A range of real numbers on a "log" or "uniform" scale, a range of integers, or a list of choices.
        low: The lowest coordinate.
        high: The highest coordinate, inclusive.
        choices: For the kind "choice", the values that the coordinates index.
    """

    kind: Literal["log", "uniform", "int", "choice"]
    low: float
    high: float
    choices: tuple[Any, ...] = ()

    @property
    def coordinates(self) -> Sequence[float]:
        """The distinct coordinates of a search, in increasing order. A wide `log` range has more than these."""
        if self.kind in ("int", "choice"):
            return range(int(self.low), int(self.high) + 1)
        return _scanned_coordinates(self)

    def coordinate_at(self, fraction: float) -> float:
        """Return the rounded coordinate at a `fraction` of the way from `low` to `high`, on this dimension's scale."""
        if self.kind == "log":
            return self.round_coordinate(self.low * (self.high / self.low) ** fraction)
        return self.round_coordinate(self.low + fraction * (self.high - self.low))

    def round_coordinate(self, coordinate: float) -> float:
        """Round a coordinate to an integer, or to three significant digits within the range.

        The digits are those of the coordinate on a log scale, and those of the range's width on a uniform one.
        """
        if self.kind in ("int", "choice"):
            return round(coordinate)
        magnitude = coordinate if self.kind == "log" else self.high - self.low
        decimals = _SIGNIFICANT_DIGITS - 1 - math.floor(math.log10(magnitude))
        rounded = round(coordinate, decimals)
        return float(min(max(rounded, self.low), self.high))

    def initial_coordinate(self, default: Any) -> float:
        """Return the coordinate at which a search starts.

        That is the model's `default` value if the dimension includes it, and otherwise the first choice or the middle.
        """
        if self.kind == "choice":
            # `describe_setting` gives a value in the plain form in which a suite's file would write it.
            descriptions = [describe_setting(choice) for choice in self.choices]
            return descriptions.index(default) if default in descriptions else 0
        if _is_finite_number(default) and self.low <= default <= self.high:
            return self.round_coordinate(default)
        return self.coordinate_at(0.5)

    def value(self, coordinate: float) -> Any:
        """Return the setting's value at a coordinate."""
        return self.choices[int(coordinate)] if self.kind == "choice" else coordinate


# The dimensions of a search, by setting.
Space = Mapping[str, Dimension]


@cache
def _scanned_coordinates(dimension: Dimension) -> tuple[float, ...]:
    coordinates = {dimension.coordinate_at(step / _SCAN_STEPS) for step in range(_SCAN_STEPS + 1)}
    return tuple(sorted(coordinates))


def parse_search(search: Mapping[str, Any], trials: int, source: str) -> tuple[Space, Budget]:
    """Parse the `search` of a suite's entry.

    Args:
        search: The keys and values as the user wrote them.
        trials: The suite's number of trials, for a search that does not give one.
        source: The text with which error messages begin.

    Returns:
        The search space and the budget.
    """
    budget_fields = {key: value for key, value in search.items() if key in Budget.model_fields}
    budget = yamlfile.validate(Budget, {"trials": trials} | budget_fields, source)
    setting_names = searched_settings(search)
    if not setting_names:
        raise InputError(f"{source} varies no setting. Add one, as in lr: {{log: [1.0e-4, 1.0e-1]}}.")
    if budget.searcher == "hyperopt" and not find_spec("hyperopt"):
        raise InputError(f"{source}: The searcher hyperopt is not installed. Run `pip install hyperopt`.")
    space = {name: _parse_dimension(search[name], f"{source}: {name}") for name in setting_names}
    return space, budget


def point_count(space: Space) -> int:
    """Return the number of distinct points in a search space."""
    return math.prod(len(dimension.coordinates) for dimension in space.values())


def first_positions(space: Space, count: int) -> Iterator[Position]:
    """Yield at least `count` distinct points of a search space, or all of them if it has fewer.

    They combine the lowest coordinates of each dimension. A search falls back on them when its suggestions repeat.
    """
    for coordinates in product(*(dimension.coordinates[:count] for dimension in space.values())):
        yield dict(zip(space, coordinates, strict=True))


def searched_settings(search: Mapping[str, Any]) -> list[str]:
    """Return the names of the settings that a `search` varies, which are its keys without those of the budget."""
    return [key for key in search if key not in Budget.model_fields]


def _parse_dimension(definition: Any, source: str) -> Dimension:
    """Parse a list of choices, or a range such as {log: [LOW, HIGH]}."""
    if hasattr(definition, "tolist"):  # A NumPy array, from a suite that is given in Python.
        definition = definition.tolist()
    if isinstance(definition, list | tuple | range) and definition:
        distinct_choices = {repr(describe_setting(choice)): choice for choice in definition}
        return Dimension("choice", 0, len(distinct_choices) - 1, tuple(distinct_choices.values()))
    if isinstance(definition, Mapping) and len(definition) == 1:
        ((kind, bounds),) = yamlfile.with_known_keys(definition, _RANGE_KINDS).items()
        if kind in _RANGE_KINDS:
            return _parse_range(kind, bounds, source)
    raise InputError(f"{source} is {definition!r}. {_SYNTAX_HELP} A fixed value belongs in `settings`.")


def _parse_range(kind: Literal["log", "uniform", "int"], bounds: Any, source: str) -> Dimension:
    is_two_numbers = isinstance(bounds, list | tuple) and len(bounds) == 2 and all(map(_is_finite_number, bounds))
    if not is_two_numbers or bounds[0] >= bounds[1]:
        raise InputError(f"{source}: {kind} is {bounds!r}. Give two numbers, the lower first.")
    low, high = bounds
    if kind == "log" and low <= 0:
        raise InputError(f"{source}: A log range must start above 0, not at {low}.")
    if kind != "int":
        return Dimension(kind, float(low), float(high))
    if low != int(low) or high != int(high):
        raise InputError(f"{source}: An int range needs whole numbers, not {bounds!r}.")
    return Dimension(kind, int(low), int(high))


def _is_finite_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value)
