"""Searches for the builds of a test plan, and for the order in which to test them.

A build is one prototype. The options of a part or design factor are the variants or values that a plan may give it. A
build's choice is the index of one option of each, and its point holds the same design as standardised values. Below,
"part" includes design factors.

The criterion, `AverageVariance`, is a Gaussian process's posterior variance, averaged over all allowed designs. A
build's reduction is how much it lowers that average.

A point has one column for each number and for each category, and `space.causes` says which part each belongs to.
`space.reference` is the even sample of all allowed designs over which the variance is averaged.
"""

import numpy as np
from scipy.stats import qmc

from rnbench.data import Array
from rnbench.decisions.design_space import DesignSpace
from rnbench.decisions.learning import AverageVariance, improved_choice

# The search stops after trying about so many candidates, or at the end of that pass over the builds. That is a few
# starts for 8 builds of 7 parts, and the fewest passes for a large plan, whose random start is already good.
_CANDIDATE_BUDGET = 8000
_MIN_PASSES = 2
_MAX_STARTS = 8  # This ends the search early for a small plan, whose starts mostly reach the same optimum.
_ORDER_STARTS = 20  # the random orders from which the order of a small plan is improved
# The correlations with time are raised to this power and summed, so that the largest count most.
_CORRELATION_POWER = 4


def choose_builds(space: DesignSpace, draws: Array, fixed: Array, count: int) -> Array:
    """Minimise the average posterior variance by coordinate exchange, starting from Latin hypercubes.

    Each build in turn is taken out, and is replaced by a better one if changing one or more of its parts gives any.

    Args:
        space: The allowed designs.
        draws: The logarithms of the Gaussian process's hyperparameters, [draws, hyperparameters].
        fixed: The choices of builds that the plan has in any case, [builds, parts]. There may be none.
        count: The number of further builds.

    Returns:
        Their choices, [count, parts].
    """
    reference = space.points(space.reference)
    remaining_passes = max(_MIN_PASSES, _CANDIDATE_BUDGET // (count * space.sizes.sum()))
    results: list[tuple[float, Array]] = []  # for each start, the reduction by all builds, and their choices
    while remaining_passes > 0 and len(results) < _MAX_STARTS:
        choices = space.choices_at(qmc.LatinHypercube(len(space.sizes), seed=len(results)).random(count))
        criterion = AverageVariance(space.causes, draws, reference)
        criterion.add_builds(space.points(np.vstack([fixed, choices])))
        while remaining_passes > 0:
            remaining_passes -= 1
            before = choices.copy()
            for row in range(count):
                # A build returns at the end of the list, so the next one is always the first after the fixed ones.
                criterion.remove_build(len(fixed))
                choices[row] = _best_replacement(space, criterion, choices[row])
                criterion.add_builds(space.points(choices[[row]]))
            if np.array_equal(choices, before):
                break
        results.append((criterion.total_reduction(), choices))
    return max(results, key=lambda result: result[0])[1]


def _best_replacement(space: DesignSpace, criterion: AverageVariance, choice: Array) -> Array:
    """Improve one build's choice, [parts], given the criterion with all other builds."""
    return improved_choice(lambda choices: criterion.reductions(space.points(choices)), space.sizes, choice)


def order_against_drift(points: Array, movable: Array) -> Array:
    """Order builds so that no part or design factor is correlated with time (a nearly trend-free run order).

    From several random orders, it makes the best swap of two builds until none helps, at most once for each build.

    Args:
        points: The standardised values of the builds' designs, [builds, columns].
        movable: The positions whose builds may change places.

    Returns:
        The index of the build at each position, [builds].
    """
    columns = _unit_columns(points[:, np.ptp(points, axis=0) > 0])
    time = _unit_columns(np.arange(len(points), dtype=float))
    first, second = movable[np.array(np.triu_indices(len(movable)))]  # The pairs include swaps that change nothing.
    rng = np.random.default_rng(0)
    results = []
    # Many builds have many good orders, so they need fewer starts.
    for _ in range(max(1, _ORDER_STARTS - len(movable) // 2)):
        order = np.arange(len(points))
        order[movable] = rng.permutation(movable)
        for _ in movable:
            ordered = columns[order]
            # These are the correlations with time after each swap, [pairs, columns].
            correlations = time @ ordered + (time[first] - time[second])[:, None] * (ordered[second] - ordered[first])
            # Rounding makes equal costs tie on every computer, and the first pair, which changes nothing, then wins.
            costs = np.sum(np.square(correlations) ** (_CORRELATION_POWER // 2), axis=1).round(12)
            best = costs.argmin()
            if costs[best] == costs[0]:
                break
            order[[first[best], second[best]]] = order[[second[best], first[best]]]
        results.append((costs[best], order))
    return min(results, key=lambda result: result[0])[1]


def _unit_columns(values: Array) -> Array:
    """Centre each column and scale it to a length of one, so that a product of two is their correlation."""
    centred = values - values.mean(axis=0)
    return np.asarray(centred / np.linalg.norm(centred, axis=0))
