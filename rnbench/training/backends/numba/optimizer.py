"""CPU kernels for one step of SGD, Adam or AdamW, in a single pass over each weight.

The moments are running averages of the gradient and, for Adam and AdamW, of its square. SGD has one and the others have
two, so their number selects the method. `rnbench.training.optimizer` derives the four coefficients of a step:

    step_size        The learning rate, with Adam's bias correction of the first moment
    moment_factor    SGD's momentum, or Adam's bias correction of the root of the second moment
    l2_penalty       The weight decay of SGD and Adam, which is added to the gradient
    decoupled_decay  The fraction by which AdamW shrinks the weight in this step

A SIMD vector holds `LANES` float32 values, which the CPU processes at once. `load(array, index, count)` reads one along
the contiguous last axis of a float32 array, from `array[index]` on, and `store(array, index, count, vector)` writes
one. `count` is the number of values that remain and may exceed `LANES`. At most `LANES` values are touched, and a load
fills any other lanes with zeros. `prefetch` asks the CPU to bring a value into its cache, and its index may be out of
bounds.
"""

from rnbench.data import Array
from rnbench.training.backends.numba.simd import LANES, kernel, load, prefetch, sqrt, store
from rnbench.training.settings import BETA1, BETA2, EPSILON

# How many values ahead the moments are prefetched. Too near does not hide the memory's latency; too far wastes cache.
_PREFETCH_DISTANCE = 512


@kernel
def update_rows(weight: Array, gradient: Array, moments: Array, start: int, stop: int, coefficients: Array) -> None:
    """Take one optimiser step on the rows `weight[start:stop]` of one network.

    The arrays must be contiguous, because the loop indexes row 0 and runs past its end into the following rows. It also
    prefetches the weight's next block of rows, which a caller that works through a large weight reads next.

    Args:
        weight: Updated in place, [rows, columns].
        gradient: The gradient of those rows, from its row 0 on, [at least stop - start, columns].
        moments: Updated in place, [1, rows * columns] for SGD or [2, rows * columns] for Adam.
        start: The first row to update.
        stop: The row after the last one to update.
        coefficients: The four coefficients of this step.
    """
    step_size = coefficients[0]
    moment_factor = coefficients[1]
    l2_penalty = coefficients[2]
    decoupled_decay = coefficients[3]
    has_weight_decay = l2_penalty > 0 or decoupled_decay > 0
    block_start = start * weight.shape[1]
    block_size = (stop - start) * weight.shape[1]
    for offset in range(0, block_size, LANES):
        index = block_start + offset
        count = min(block_size - offset, LANES)
        prefetch(weight, (0, index + block_size))
        prefetch(moments, (0, index + _PREFETCH_DISTANCE))
        prefetch(moments, (len(moments) - 1, index + _PREFETCH_DISTANCE))
        gradients = load(gradient, (0, offset), count)
        if has_weight_decay:
            weights = load(weight, (0, index), count)
            gradients = gradients + l2_penalty * weights
            store(weight, (0, index), count, weights - decoupled_decay * weights)
        first_moment = load(moments, (0, index), count)
        if len(moments) == 1:  # SGD
            first_moment = moment_factor * first_moment + gradients
            direction = first_moment
        else:
            first_moment = BETA1 * first_moment + (1 - BETA1) * gradients
            second_moment = BETA2 * load(moments, (1, index), count) + (1 - BETA2) * gradients * gradients
            store(moments, (1, index), count, second_moment)
            direction = first_moment / (sqrt(second_moment) * moment_factor + EPSILON)
        store(moments, (0, index), count, first_moment)
        store(weight, (0, index), count, load(weight, (0, index), count) - step_size * direction)


@kernel
def update_weight(weight: Array, gradient: Array, moments: Array, coefficients: Array) -> None:
    """Take one optimiser step on the same weight of every fit (network).

    Args:
        weight: Updated in place, [fits, values].
        gradient: [fits, values].
        moments: Updated in place, [fits, 1 or 2, values].
        coefficients: [fits, 4].
    """
    for fit in range(len(weight)):
        # Each fit's values are passed as a matrix of one row.
        update_rows(weight[fit : fit + 1], gradient[fit : fit + 1], moments[fit], 0, 1, coefficients[fit])
