"""A search goes in rounds. Each follows from the errors of the rounds before it alone, so it can be retraced."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Any

from rnbench.fits.fit import Fit
from rnbench.fits.search_spaces import Budget, Position, Space, first_positions
from rnbench.registry.descriptions import described
from rnbench.utils.digests import derive, digest

# Each finished fit's RMSE on its test rows, by key; NaN if it failed.
Outcomes = Mapping[str, float]
# What searchers have answered, by the key of the request.
Answers = Mapping[str, Sequence[Position]]

# Raise this when the rules for suggesting points change, so that stored suggestions are asked for again.
_SUGGESTION_VERSION = 2


@dataclass(frozen=True)
class Point:
    """One point of a grid or a search: the fits that score it, and the fit that is reported if it wins."""

    settings: dict[str, Any]
    trials: tuple[Fit, ...]
    final: Fit
    learning: tuple[Fit, ...]  # the final one again, on ever more of its training builds

    def score(self, outcomes: Outcomes) -> float:
        """Infinite if a trial failed."""
        mean = sum(outcomes[fit.key] for fit in self.trials) / len(self.trials)
        return math.inf if math.isnan(mean) else mean

    def is_scored(self, outcomes: Outcomes) -> bool:
        return all(fit.key in outcomes for fit in self.trials)


@dataclass(frozen=True)
class Request:
    """All that a searcher is told when it is asked to fill up a round. The first is asked for without `errors`."""

    space: Space
    searcher: str
    per_round: int
    seed: int
    tried: tuple[Position, ...]
    errors: tuple[float, ...] = ()

    @cached_property
    def key(self) -> str:
        ends = [(name, each.kind, each.low, each.high) for name, each in self.space.items()]
        return digest(_SUGGESTION_VERSION, ends, self.searcher, self.per_round, self.seed, self.tried, self.errors)


@dataclass(frozen=True)
class Search:
    """One model's search within one split. All splits have the same first round, whose trials therefore stack."""

    space: Space
    budget: Budget
    seed: int
    start: Position
    point_with: Callable[[dict[str, Any]], Point]

    @property
    def rounds(self) -> int:
        return math.ceil(self.budget.trials / self.budget.per_round)

    def point_at(self, position: Position) -> Point:
        return self.point_with({name: each.value(each.tidied(position[name])) for name, each in self.space.items()})

    def retraced(self, outcomes: Outcomes, answers: Answers) -> tuple[list[Point], Request | None]:
        """The points so far, and the request for more if the search waits for nothing else."""
        request = Request(self.space, self.budget.searcher, self.budget.per_round, self._seed_after(0), (self.start,))
        points = [self.point_at(self.start)]
        while len(points) < self.budget.trials:
            if request.key not in answers:
                return points, request
            new = answers[request.key][: self.budget.trials - len(points)]
            points += map(self.point_at, new)
            if not all(point.is_scored(outcomes) for point in points):
                break
            errors = tuple(point.score(outcomes) for point in points)
            request = replace(request, seed=self._seed_after(len(points)), tried=(*request.tried, *new), errors=errors)
        return points, None

    def stand_ins(self, suggested: Sequence[Point]) -> list[Point]:
        """Return distinct placeholder points that fill the budget, to estimate the cost of the rest of the search.

        They are spread between the two ends of every range, and repeat none of the `suggested` points.
        """
        count = self.budget.trials - len(suggested)
        shares = (1 - index / max(count - 1, 1) for index in range(count))
        spread = ({name: dimension.at(share) for name, dimension in self.space.items()} for share in shares)
        seen = {repr(described(point.settings)) for point in suggested}
        points: list[Point] = []
        for position in chain(spread, first_positions(self.space, self.budget.trials)):
            if len(points) == count:
                break
            point = self.point_at(position)
            description = repr(described(point.settings))
            if description not in seen:
                seen.add(description)
                points.append(point)
        return points

    def _seed_after(self, points: int) -> int:
        return derive(self.seed, "search", points) % 2**32
