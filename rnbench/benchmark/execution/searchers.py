"""Asks Ray Tune's search algorithms for the next round of a hyperparameter search. They need no running Ray.

A position is one combination of hyperparameters, with a number for each dimension of the search space.
`planning.search` makes the requests, and turns the suggested positions into fits. A round is a set of `per_round`
positions that are suggested together. A request holds the search space, the positions tried so far, and their errors
(RMSE).
"""

import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, count, islice
from typing import Any

import optuna
from ray import tune
from ray.tune.search import Searcher

from rnbench.benchmark.planning.search import Request
from rnbench.fits.search_spaces import Dimension, Position, first_positions

# A searcher is asked this many times for a new position. After that, the first untried one of the space is taken.
_ATTEMPTS = 10


def suggest(request: Request) -> list[Position]:
    """Return the untried positions that fill up a round, or fewer if the space has no more."""
    positions = list(request.tried)
    # The first round already has one position, from the model's own settings. Later rounds begin empty.
    missing = request.per_round - len(positions) % request.per_round
    with _quiet_optuna():
        suggestions = _suggestions(request)
        for _ in range(missing):
            # `first_positions` lists distinct positions. One more than were tried must include an untried one, if the
            # space has any.
            candidates = chain(islice(suggestions, _ATTEMPTS), first_positions(request.space, len(positions) + 1))
            untried = next((position for position in candidates if position not in positions), None)
            if untried is None:
                break
            positions.append(untried)
    return positions[len(request.tried) :]


def _suggestions(request: Request) -> Iterator[Position]:
    """Yield suggestions without end, from a new searcher that is first told all tried positions and their errors."""
    searcher = _make_searcher(request)
    domains = {name: _tune_domain(dimension) for name, dimension in request.space.items()}
    searcher.set_search_properties("rmse", "min", domains)
    # A searcher ignores failures, and would go on suggesting them, so they get an error above that of any success.
    largest_error = max(filter(math.isfinite, request.errors), default=1.0)
    failure_error = 2 * largest_error or 1.0  # 1.0 applies if all errors are zero.
    for trial in range(len(request.tried)):
        searcher.suggest(str(trial))  # Its first suggestions are the tried positions, in order.
        if request.errors:  # There are none in the first round. A failure has an infinite error.
            searcher.on_trial_complete(str(trial), {"rmse": min(request.errors[trial], failure_error)})
    for trial in count(len(request.tried)):
        suggestion = searcher.suggest(str(trial))
        if suggestion:
            yield {name: dimension.round_coordinate(suggestion[name]) for name, dimension in request.space.items()}


def _make_searcher(request: Request) -> Searcher:
    """Create the requested searcher. One that learns from the errors first draws one round at random."""
    options: dict[str, Any]
    if request.searcher == "hyperopt":
        options = {"random_state_seed": request.seed, "n_initial_points": request.per_round}
    elif request.searcher == "random":
        options = {"sampler": optuna.samplers.RandomSampler(request.seed)}
    else:
        options = {"sampler": optuna.samplers.TPESampler(n_startup_trials=request.per_round, seed=request.seed)}
    # Optuna provides both the random search and the default, the tree-structured Parzen estimator (TPE).
    library = "hyperopt" if request.searcher == "hyperopt" else "optuna"
    tried = [dict(position) for position in request.tried]
    searcher: Searcher = tune.create_searcher(library, points_to_evaluate=tried, **options)
    return searcher


def _tune_domain(dimension: Dimension) -> Any:
    """Translate a dimension to Tune's description of a range. A choice is represented by its index."""
    if dimension.kind == "choice":
        return tune.choice(list(range(int(dimension.high) + 1)))
    if dimension.kind == "int":
        return tune.randint(int(dimension.low), int(dimension.high) + 1)
    if dimension.kind == "log":
        return tune.loguniform(dimension.low, dimension.high)
    return tune.uniform(dimension.low, dimension.high)


@contextmanager
def _quiet_optuna() -> Iterator[None]:
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(logging.WARNING)
    try:
        yield
    finally:
        optuna.logging.set_verbosity(verbosity)
