"""Dropout masks from a counter-based random number generator.

A mask is a hash of the fit's seed, the optimiser step, the layer and the position of the value. There is no generator
state, so a fit gets the same masks on every device, after a restart, and whichever other fits train beside it.

`stream_keys` and `is_kept` run on Python integers, NumPy arrays and PyTorch tensors, and numba and Triton compile the
same source. They must therefore use integer operators only, and cannot refer to other names in this module. Their
hexadecimal multipliers are odd numbers that mix the bits. Each is below 2^31, so no product overflows 64 bits.

A fit is one of the networks that train together.
"""

from typing import Any


def drop_threshold(rate: float) -> int:
    """Return the 32-bit hash value below which a position is dropped, for a dropout probability `rate`."""
    return round(rate * 2**32)


def stream_keys(seeds: Any, step: Any, layer_index: int) -> Any:
    """Return the key of each fit's random stream for one layer in one optimiser step.

    The step changes both 32-bit halves of a key, so that the masks of different steps are unrelated.

    Args:
        seeds: The dropout seed of each fit, below 2^62.
        step: The number of optimiser steps taken so far.
        layer_index: The position of the dropout layer in the network.
    """
    counter = step * 64 + layer_index  # unique in a network of up to 64 layers
    # The upper half has only 30 bits, so that the key stays below 2^62, like the seeds.
    upper_half = (counter * 0x2C1B3C6D & 0x3FFFFFFF) << 32
    lower_half = counter * 0x297A2D39 & 0xFFFFFFFF
    return seeds ^ upper_half ^ lower_half


def is_kept(key: Any, position: Any, threshold: int) -> Any:
    """Return whether dropout keeps a value, by a 32-bit xorshift-multiply hash of its position.

    Args:
        key: A result of `stream_keys`, as a 64-bit integer.
        position: The flat index of the value among those of its fit, as a 64-bit integer.
        threshold: A result of `drop_threshold`.
    """
    # The lower half of the key enters here, and its upper half in the next round.
    bits = (position * 0x61C88647 + key) & 0xFFFFFFFF
    bits = ((bits ^ (bits >> 16) ^ (key >> 32)) * 0x21F0AAAD) & 0xFFFFFFFF
    bits = ((bits ^ (bits >> 15)) * 0x735A2D97) & 0xFFFFFFFF
    return bits >= threshold
