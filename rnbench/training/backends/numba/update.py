"""Optimiser updates, in one pass over each weight."""

from rnbench.data import Array
from rnbench.training.backends.numba.simd import LANES, kernel, load, prefetch, sqrt, store
from rnbench.training.settings import BETA1, BETA2, EPSILON

_AHEAD = 512  # values


@kernel
def descend_rows(weight: Array, gradient: Array, moments: Array, start: int, stop: int, schedule: Array) -> None:
    """Update `weight[start:stop]` from the first rows of `gradient`. The rows are run through as one.

    The next rows are fetched meanwhile, since a caller that works through a large weight reads them first.
    """
    rate, tuning, offset = schedule[0], schedule[1], start * weight.shape[1]
    penalty, shrinkage = schedule[2], schedule[3]
    decays = penalty > 0 or shrinkage > 0
    size = (stop - start) * weight.shape[1]
    for i in range(0, size, LANES):
        at, n = offset + i, min(size - i, LANES)
        prefetch(weight, (0, at + size))
        prefetch(moments, (0, at + _AHEAD))
        prefetch(moments, (len(moments) - 1, at + _AHEAD))
        g = load(gradient, (0, i), n)
        if decays:
            w = load(weight, (0, at), n)
            g = g + penalty * w
            store(weight, (0, at), n, w - shrinkage * w)
        first = load(moments, (0, at), n)
        if len(moments) == 1:
            step = first = tuning * first + g
        else:
            first = BETA1 * first + (1 - BETA1) * g
            second = BETA2 * load(moments, (1, at), n) + (1 - BETA2) * g * g
            store(moments, (1, at), n, second)
            step = first / (sqrt(second) * tuning + EPSILON)
        store(moments, (0, at), n, first)
        store(weight, (0, at), n, load(weight, (0, at), n) - rate * step)


@kernel
def descend(weight: Array, gradient: Array, moments: Array, schedule: Array) -> None:
    """On `[fits, values]`."""
    for s in range(len(weight)):
        descend_rows(weight[s : s + 1], gradient[s : s + 1], moments[s], 0, 1, schedule[s])
