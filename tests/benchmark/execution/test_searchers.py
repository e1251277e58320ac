import math

import numpy as np
import pytest

from rnbench.benchmark.execution.searchers import suggest
from rnbench.benchmark.planning.search import Request
from rnbench.fits.search_spaces import parse_search

SPACE = parse_search({"lr": {"log": [1e-4, 1]}, "share": {"uniform": [0, 1]}, "kind": ["a", "b", "c"]}, 24, "")[0]


def error(position):
    """A quarter of the space fails."""
    if position["lr"] > 0.1:
        return math.inf
    return 1 + (math.log10(position["lr"]) + 3) ** 2 + (position["share"] - 0.3) ** 2 + (position["kind"] != 2)


def searched(searcher, seed):
    tried, errors = ({"lr": 0.01, "share": 0.5, "kind": 0},), ()
    while len(tried) < 24:
        tried += tuple(suggest(Request(SPACE, searcher, 4, 100 * seed + len(tried), tried, errors)))
        errors = tuple(map(error, tried))
    return errors


@pytest.mark.parametrize("searcher", ["optuna", "hyperopt"])
def test_a_searcher_learns_from_errors_and_failures_and_repeats_itself(searcher):
    pytest.importorskip(searcher)
    learnt, drawn = (np.array([searched(name, seed)[12:] for seed in range(10)]) for name in (searcher, "random"))
    assert np.isinf(learnt).mean() < 0.6 * np.isinf(drawn).mean() and np.median(learnt) < 0.7 * np.median(drawn)
    assert searched(searcher, 0)[12:] == tuple(learnt[0])
