"""Asks Ray Tune's searchers for the points of a round. They need no running Ray."""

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

# A searcher is asked this many times for a new point. After that, the first untried point of the space is taken.
_ATTEMPTS = 10


def suggest(request: Request) -> list[Position]:
    """Return the untried points that fill up a round, or fewer if the space has no more.

    The searcher is created for this request, and is first told all the points that were tried and their errors.
    """
    dimensions, known = request.space, list(request.tried)
    # A searcher ignores failures, and would go on suggesting them, so they count as worse than any success.
    worst = 2 * max(filter(math.isfinite, request.errors), default=1.0) or 1.0
    with _quiet():
        searcher = _searcher(request)
        searcher.set_search_properties("rmse", "min", {name: _domain(each) for name, each in dimensions.items()})
        suggestions = (searcher.suggest(str(trial)) for trial in count())
        for trial in range(len(known)):
            next(suggestions)
            if request.errors:
                searcher.on_trial_complete(str(trial), {"rmse": min(request.errors[trial], worst)})
        tidied = ({name: each.tidied(own[name]) for name, each in dimensions.items()} for own in suggestions if own)
        for _ in range(request.per_round - len(known) % request.per_round):
            candidates = chain(islice(tidied, _ATTEMPTS), first_positions(dimensions, len(known) + 1))
            untried = next((position for position in candidates if position not in known), None)
            if untried is None:
                break
            known.append(untried)
    return known[len(request.tried) :]


def _searcher(request: Request) -> Searcher:
    """Each draws one round at random before it starts to learn."""
    options: dict[str, Any]
    if request.searcher == "hyperopt":
        name, options = "hyperopt", {"random_state_seed": request.seed, "n_initial_points": request.per_round}
    elif request.searcher == "random":
        name, options = "optuna", {"sampler": optuna.samplers.RandomSampler(request.seed)}
    else:
        sampler = optuna.samplers.TPESampler(n_startup_trials=request.per_round, seed=request.seed)
        name, options = "optuna", {"sampler": sampler}
    searcher: Searcher = tune.create_searcher(name, points_to_evaluate=list(map(dict, request.tried)), **options)
    return searcher


def _domain(dimension: Dimension) -> Any:
    low, high = dimension.low, dimension.high
    if dimension.kind == "choice":
        return tune.choice(list(range(int(high) + 1)))
    if dimension.kind == "int":
        return tune.randint(int(low), int(high) + 1)
    return tune.loguniform(low, high) if dimension.kind == "log" else tune.uniform(low, high)


@contextmanager
def _quiet() -> Iterator[None]:
    before = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(logging.WARNING)
    try:
        yield
    finally:
        optuna.logging.set_verbosity(before)
