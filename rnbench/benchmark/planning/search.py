"""Hyperparameter searches that can be replayed from stored results.

A search tries points (combinations of hyperparameters) in rounds. A searcher, such as Optuna, suggests the points of
each round from the errors of the earlier rounds alone. A search therefore needs no state: `Search.replay` rebuilds it
from the stored errors and suggestions, which is how an interrupted study resumes. A study is a benchmark with one
results folder.

A fit is one model with fixed settings, trained on one train/test split. Its key is the hash that identifies it. A
position is a point as the searcher sees it: one number for each dimension of the search space. A trial is a fit that
scores a point, usually on one fold of an inner cross-validation. In `Budget.trials`, however, the word counts points.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Any

from rnbench.fits.fit import Fit
from rnbench.fits.search_spaces import Budget, Position, Space, first_positions
from rnbench.registry.descriptions import describe_setting
from rnbench.utils.digests import derive_seed, digest

# Each finished fit's RMSE on its test rows, by the fit's key. It is NaN if the fit failed.
FitErrors = Mapping[str, float]
# The positions that searchers have suggested, by the key of the request.
Suggestions = Mapping[str, Sequence[Position]]

# Raise this when the rules for suggesting points change, so that stored suggestions are asked for again.
_SUGGESTION_VERSION = 2


@dataclass(frozen=True)
class Point:
    """One combination of hyperparameters in a grid or a search, with its fits.

    Attributes:
        settings: The values of the hyperparameters that the grid or search varies.
        trials: The fits whose mean error scores this point. It is empty if there is no other point to choose.
        final: The fit that is reported if this point is chosen.
        learning: The final fit repeated on growing numbers of training builds (vehicle configurations), for a learning
            curve.
    """

    settings: dict[str, Any]
    trials: tuple[Fit, ...]
    final: Fit
    learning: tuple[Fit, ...]

    @property
    def reported_fits(self) -> tuple[Fit, ...]:
        """The fits that are needed only if this point is chosen."""
        return (self.final, *self.learning)

    @property
    def all_fits(self) -> tuple[Fit, ...]:
        return (*self.trials, *self.reported_fits)

    def score(self, errors: FitErrors) -> float:
        """Return the mean RMSE of the trials, or infinity if one of them failed."""
        mean = sum(errors[fit.key] for fit in self.trials) / len(self.trials)
        return math.inf if math.isnan(mean) else mean

    def is_scored(self, errors: FitErrors) -> bool:
        return all(fit.key in errors for fit in self.trials)


@dataclass(frozen=True)
class Request:
    """Everything that a searcher is told when it is asked for the points of a round.

    Attributes:
        space: The range of each hyperparameter.
        searcher: The name of the search algorithm.
        per_round: The number of points in a round.
        seed: The searcher's random seed.
        tried: The positions so far, beginning with the one nearest to the model's own settings.
        errors: The score of each tried position. It is empty for the first round, when nothing has been trained.
    """

    space: Space
    searcher: str
    per_round: int
    seed: int
    tried: tuple[Position, ...]
    errors: tuple[float, ...] = ()

    @cached_property
    def key(self) -> str:
        """The hash under which the searcher's suggestions are stored."""
        ranges = [(name, dimension.kind, dimension.low, dimension.high) for name, dimension in self.space.items()]
        return digest(_SUGGESTION_VERSION, ranges, self.searcher, self.per_round, self.seed, self.tried, self.errors)


@dataclass(frozen=True)
class Search:
    """One model's hyperparameter search within one split.

    All splits have the same first round, so the trials of that round can be trained together (batched training).

    Attributes:
        space: The range of each hyperparameter.
        budget: The search algorithm, and the number of points in total and in a round.
        seed: The suite's random seed.
        start: The first position to try, which is the one nearest to the model's own settings.
        make_point: Builds a point, with its fits, from the values of the hyperparameters.
    """

    space: Space
    budget: Budget
    seed: int
    start: Position
    make_point: Callable[[dict[str, Any]], Point]

    @property
    def rounds(self) -> int:
        return math.ceil(self.budget.trials / self.budget.per_round)

    def point_at(self, position: Position) -> Point:
        """Return the point at a position, after rounding it. For a list of choices, the position holds an index."""
        settings = {
            name: dimension.value(dimension.round_coordinate(position[name])) for name, dimension in self.space.items()
        }
        return self.make_point(settings)

    def replay(self, errors: FitErrors, suggestions: Suggestions) -> tuple[list[Point], Request | None]:
        """Repeat the search as far as the known errors and suggestions allow.

        Returns:
            The points so far, and the request for the next round. The request is None if the search has ended, or
            must first wait for fits to finish.
        """
        # The start is part of the first round, so the first request does not wait for its error.
        request = Request(self.space, self.budget.searcher, self.budget.per_round, self._seed_after(0), (self.start,))
        points = [self.point_at(self.start)]
        while len(points) < self.budget.trials:
            if request.key not in suggestions:
                return points, request
            positions = suggestions[request.key][: self.budget.trials - len(points)]
            points += [self.point_at(position) for position in positions]
            if not all(point.is_scored(errors) for point in points):
                break
            request = replace(
                request,
                seed=self._seed_after(len(points)),
                tried=(*request.tried, *positions),
                errors=tuple(point.score(errors) for point in points),
            )
        return points, None

    def placeholders(self, suggested: Sequence[Point]) -> list[Point]:
        """Return distinct placeholder points that fill the budget, to estimate the cost of the rest of the search.

        They are spread between the two ends of every range, and repeat none of the `suggested` points.
        """
        count = self.budget.trials - len(suggested)
        # From 1, the upper end of every range, down to 0, the lower end.
        fractions = (1 - index / max(count - 1, 1) for index in range(count))
        spread = (
            {name: dimension.coordinate_at(fraction) for name, dimension in self.space.items()}
            for fraction in fractions
        )
        seen = {repr(describe_setting(point.settings)) for point in suggested}
        points: list[Point] = []
        # Rounding can make spread positions equal. A systematic list of the space's positions then supplies the rest.
        for position in chain(spread, first_positions(self.space, self.budget.trials)):
            if len(points) == count:
                break
            point = self.point_at(position)
            description = repr(describe_setting(point.settings))
            if description not in seen:
                seen.add(description)
                points.append(point)
        return points

    def _seed_after(self, point_count: int) -> int:
        """Return the searcher's 32-bit seed for the round that follows so many points."""
        return derive_seed(self.seed, "search", point_count) % 2**32
