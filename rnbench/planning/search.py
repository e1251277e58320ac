"""A search goes in rounds. Each follows from the errors of the rounds before it alone, so it can be retraced."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from rnbench.digests import derive, digest
from rnbench.planning.fits import Fit
from rnbench.planning.spaces import Budget, Position, Space

# Each finished fit's RMSE on its test rows, by key; NaN if it failed.
Outcomes = Mapping[str, float]
# What searchers have answered, by the key of the request.
Answers = Mapping[str, Sequence[Position]]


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
        return digest(ends, self.searcher, self.per_round, self.seed, self.tried, self.errors)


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

    def stand_ins(self, count: int) -> list[Point]:
        """For an estimate of points that are yet to be suggested. They reach both ends of every range."""
        shares = (1 - index / max(count - 1, 1) for index in range(count))
        return [self.point_at({name: each.at(share) for name, each in self.space.items()}) for share in shares]

    def _seed_after(self, points: int) -> int:
        return derive(self.seed, "search", points) % 2**32
