"""The `search` of a suite's entry: which settings it may vary, how far, and with what budget."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from itertools import product
from typing import Annotated, Any, Literal

from pydantic import Field, PositiveInt

from rnbench.registry.descriptions import described
from rnbench.utils import yamlfile
from rnbench.utils.errors import InputError

# A point of a space, as searchers know it: a number for each range, and an index for each list of choices.
Position = dict[str, float]

_DIGITS = 3  # so that a chosen value can be read, and typed again
_SCAN_STEPS = 5000  # Equal steps that list the values of a range. A `uniform` range has at most 1,001 at three digits.
_FORMS = "Give a list of choices, or a range: {log: [LOW, HIGH]}, {uniform: [LOW, HIGH]} or {int: [LOW, HIGH]}."


class Budget(yamlfile.Strict):
    """The keys of `search` that are not settings."""

    trials: PositiveInt
    per_round: Annotated[int, Field(ge=2)] = 4
    searcher: Literal["optuna", "random", "hyperopt"] = "optuna"


@dataclass(frozen=True)
class Dimension:
    """One setting: a range from `low` to `high`, or the indices of its `choices`."""

    kind: Literal["log", "uniform", "int", "choice"]
    low: float
    high: float
    choices: tuple[Any, ...] = ()

    @property
    def numbers(self) -> Sequence[float]:
        """The distinct numbers that a search can try, in increasing order. A wide `log` range has more than these."""
        if self.kind in ("int", "choice"):
            return range(int(self.low), int(self.high) + 1)
        return _scanned_numbers(self)

    def at(self, share: float) -> float:
        """The number that lies a `share` of the way from `low` to `high`."""
        if self.kind == "log":
            return self.tidied(self.low * (self.high / self.low) ** share)
        return self.tidied(self.low + share * (self.high - self.low))

    def tidied(self, number: float) -> float:
        if self.kind in ("int", "choice"):
            return round(number)
        step = number if self.kind == "log" else self.high - self.low
        return float(min(max(round(number, _DIGITS - 1 - math.floor(math.log10(step))), self.low), self.high))

    def start(self, own: Any) -> float:
        """The number of a model's `own` value if that is on offer, or else the first choice or the middle."""
        if self.kind == "choice":
            return next((index for index, each in enumerate(self.choices) if described(each) == own), 0)
        inside = _is_number(own) and self.low <= own <= self.high
        return self.tidied(own) if inside else self.at(0.5)

    def value(self, number: float) -> Any:
        return self.choices[int(number)] if self.kind == "choice" else number


Space = Mapping[str, Dimension]


@cache
def _scanned_numbers(dimension: Dimension) -> tuple[float, ...]:
    return tuple(sorted({dimension.at(step / _SCAN_STEPS) for step in range(_SCAN_STEPS + 1)}))


def parse_search(search: Mapping[str, Any], trials: int, source: str) -> tuple[Space, Budget]:
    """`trials` is the suite's, for a search that has none of its own. Messages begin with the `source`."""
    settings = dict(search)
    own = {key: settings.pop(key) for key in Budget.model_fields if key in settings}
    budget = yamlfile.validate(Budget, {"trials": trials} | own, source)
    if not settings:
        raise InputError(f"{source} varies no setting. Add one, as in lr: {{log: [1.0e-4, 1.0e-1]}}.")
    if budget.searcher == "hyperopt" and not find_spec("hyperopt"):
        raise InputError(f"{source}: The searcher hyperopt is not installed. Run `pip install hyperopt`.")
    return {name: _dimension(given, f"{source}: {name}") for name, given in settings.items()}, budget


def point_count(space: Space) -> int:
    """Return the number of distinct points in a search space."""
    return math.prod(len(dimension.numbers) for dimension in space.values())


def first_positions(space: Space, count: int) -> Iterator[Position]:
    """Yield at least `count` distinct points of a search space, or all of them if it has fewer."""
    for numbers in product(*(dimension.numbers[:count] for dimension in space.values())):
        yield dict(zip(space, numbers, strict=True))


def varied(search: Mapping[str, Any]) -> list[str]:
    """The settings among the keys of a `search`."""
    return [key for key in search if key not in Budget.model_fields]


def _dimension(given: Any, source: str) -> Dimension:
    given = given.tolist() if hasattr(given, "tolist") else given
    if isinstance(given, list | tuple | range) and given:
        distinct_choices = {repr(described(choice)): choice for choice in given}
        return Dimension("choice", 0, len(distinct_choices) - 1, tuple(distinct_choices.values()))
    kinds = ("log", "uniform", "int")
    if not isinstance(given, Mapping) or len(given) != 1 or yamlfile.spelled(next(iter(given)), kinds) not in kinds:
        raise InputError(f"{source} is {given!r}. {_FORMS} A fixed value belongs in `settings`.")
    ((kind, ends),) = yamlfile.respelled(given, kinds).items()
    if not isinstance(ends, list | tuple) or len(ends) != 2 or not all(map(_is_number, ends)) or ends[0] >= ends[1]:
        raise InputError(f"{source}: {kind} is {ends!r}. Give two numbers, the lower first.")
    if kind == "log" and ends[0] <= 0:
        raise InputError(f"{source}: A log range must start above 0, not at {ends[0]}.")
    if kind == "int" and any(end != int(end) for end in ends):
        raise InputError(f"{source}: An int range needs whole numbers, not {ends!r}.")
    low, high = map(int if kind == "int" else float, ends)
    return Dimension(kind, low, high)


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value)
