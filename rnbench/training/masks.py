"""Dropout masks as a hash of fit, step and position: the same on every device and in every stack."""

from typing import Any


def threshold(rate: float) -> int:
    return round(rate * 2**32)


def keeps(stream: Any, position: Any, threshold: int) -> Any:
    """Whether a position is kept. Works on 64-bit integers and on tensors of them, and never overflows."""
    bits = (position * 0x61C88647 + stream) & 0xFFFFFFFF
    bits = ((bits ^ (bits >> 16) ^ (stream >> 32)) * 0x21F0AAAD) & 0xFFFFFFFF
    bits = ((bits ^ (bits >> 15)) * 0x735A2D97) & 0xFFFFFFFF
    return bits >= threshold


def streams(seeds: Any, step: Any, layer: int) -> Any:
    """One stream for each fit's seed (below 2^62). Steps differ in both halves, so their masks are unrelated."""
    count = step * 64 + layer
    return seeds ^ ((count * 0x2C1B3C6D & 0x3FFFFFFF) << 32) ^ (count * 0x297A2D39 & 0xFFFFFFFF)
