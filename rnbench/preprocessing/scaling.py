"""Scaling, which never blows up a scatter that means nothing."""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from rnbench.data import Array, Dataset, Schema
from rnbench.data.units import HIGHEST_LEVEL

ScalingMode = Literal["channel", "line", "centred"]

# The least standard deviation that is a real difference between builds: in dB, and as a share of an amplitude.
_RESOLUTION_DB, _RESOLUTION_SHARE = 0.3, 0.035
_RANGE_PER_DEVIATION = 3.5


@dataclass(frozen=True)
class Scaler:
    """Takes off `low`, and divides by `span`: to [0, 1], or if `centred` to a mean of 0 and a variance of 1.

    Whatever was constant in training has a span of zero: it scales to 0, and comes back as it was.
    """

    low: Array
    span: Array

    @classmethod
    def fit(cls, values: Array, mode: ScalingMode, least: Array | None = None) -> Self:
        """From `[rows, channels, lines]` or `[rows, lines]`. Inputs also give what is `negligible` as `least`."""
        if mode == "centred":  # each line has its own centre, and each channel one scale
            centre = values.mean(axis=0)
            span = varying(np.sqrt(np.mean((values - centre) ** 2, axis=(0, -1), keepdims=True)[0]), centre)
            return cls(centre, span if least is None else steadied(span, least))
        axes = (0, -1) if mode == "channel" else (0,)
        low, high = values.min(axes, keepdims=True)[0], values.max(axes, keepdims=True)[0]
        span = varying(high - low, high)
        return cls(low, span if least is None else steadied(span, _RANGE_PER_DEVIATION * least))

    def apply(self, values: Array) -> Array:
        return np.asarray((values - self.low) * reciprocal(self.span), dtype=np.float32)

    def invert(self, scaled: Array) -> Array:
        return np.asarray(scaled * self.span + self.low)


def resolution(schema: Schema, centre: Array) -> Array:
    """The least real standard deviation of inputs whose typical values are `centre[channels, lines]`."""
    units = [channel.parsed_unit for channel in schema.channels]
    in_db, stated = (np.array([[getattr(unit, trait)] for unit in units]) for trait in ("decibel", "stated"))
    share = _RESOLUTION_SHARE * np.abs(centre)
    may_be_db = ~stated & (np.abs(centre) < HIGHEST_LEVEL)
    return np.select([in_db, may_be_db], [_RESOLUTION_DB, np.minimum(share, _RESOLUTION_DB)], share)


def negligible(train: Dataset) -> Array:
    """The `resolution` of these inputs, or less if even the liveliest channel varies little, as computed data may."""
    least = resolution(train.schema, train.X.mean(axis=0))
    liveliest = np.max(train.X.std(axis=0).mean(axis=1) / (least.mean(axis=1) + 1e-300))
    return np.asarray(least * min(1.0, liveliest / 3))


def steadied(spread: Array, least: Array) -> Array:
    """What to divide by: the `spread[channels, lines or 1]`, but ever more as it falls below `least[channels, lines]`.

    Below a third of that it is zero, as for a constant. A part that only scatters in training would otherwise fill the
    whole range, and its first real change would lie hundreds of ranges away.
    """
    least = least if least.shape == spread.shape else least.mean(axis=-1, keepdims=True)
    return np.where(3 * spread < least, 0.0, np.maximum(spread, least**2 * reciprocal(spread)))


def varying(spread: Array, level: Array) -> Array:
    """The spread, or zero where it is only the rounding left by blending equal values."""
    return np.where(spread > 1e-12 * np.abs(level), spread, 0.0)


def reciprocal(spread: Array) -> Array:
    return np.asarray(np.divide(1.0, spread, out=np.zeros_like(spread), where=spread > 0))
