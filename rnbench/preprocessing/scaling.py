"""Scales spectra for the models, without magnifying variation that is too small to mean anything.

Plain standardisation gives every channel the same spread. A part that was never changed, and whose table only scatters,
would then fill the whole range, and its first real change would lie hundreds of ranges away. So each input has a
resolution: the smallest standard deviation that counts as a real difference between builds. An input that varies less
is scaled down, or ignored.

A build is one configuration of a vehicle, and a row is one measurement of it. A part's table is an input channel that
holds the stiffness or damping of a component at every line, which is one frequency of a spectrum. The inputs are what a
model is given, and the targets are the spectra that it predicts. A level is a value in dB.
"""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from rnbench.data import Array, Dataset, Schema
from rnbench.data.units import HIGHEST_LEVEL

# "channel": min-max scaling of each channel over all its lines. "line": min-max scaling of each line separately.
# "centred": each line's mean is subtracted, and each channel is divided by one standard deviation.
ScalingMode = Literal["channel", "line", "centred"]

# The resolution of a level. A larger one ignores more scatter, but also more small changes that are real.
_RESOLUTION_DB = 0.3
# The same resolution for a linear amplitude, as a fraction of it: 10^(0.3 / 20) - 1.
_RESOLUTION_FRACTION = 0.035
# Converts a standard deviation to a range. A uniform distribution spans sqrt(12), about 3.5, standard deviations.
_RANGE_PER_STANDARD_DEVIATION = 3.5
# An input is treated as constant if its resolution is more than this many times its spread.
_MAX_RESOLUTION_TO_SPREAD = 3
# The resolution is lowered until the most variable channel has at least this many times its resolution.
_MIN_LARGEST_SPREAD_TO_RESOLUTION = 3
# A spread below this fraction of the value is floating-point rounding, as is left by blending equal values.
_ROUNDING_FRACTION = 1e-12


@dataclass(frozen=True)
class Scaler:
    """The affine scaling (values - low) / span.

    Whatever was constant in training has a span of zero. It scales to 0, and inverts to its training value.

    Attributes:
        low: The training minimum, or the training mean in the mode "centred". It broadcasts to one row.
        span: The training range, or the standard deviation in the mode "centred". It broadcasts to one row.
    """

    low: Array
    span: Array

    @classmethod
    def fit(cls, values: Array, mode: ScalingMode, resolution: Array | None = None) -> Self:
        """Fit the scaling to [0, 1] or, in the mode "centred", to a mean of 0 and a variance of 1.

        Args:
            values: The training spectra, [rows, channels, lines] or [rows, lines].
            mode: Which values share a scale. See `ScalingMode`.
            resolution: For inputs, the result of `training_resolution`, [channels, lines]. Targets have none.
        """
        if mode == "centred":
            mean = values.mean(axis=0)
            # There is one spread for each channel, [channels, 1], around the mean of each line.
            spread = np.sqrt(np.mean((values - mean) ** 2, axis=(0, -1), keepdims=True)[0])
            spread = without_rounding_noise(spread, mean)
            if resolution is not None:
                spread = regularised_spread(spread, resolution)
            return cls(mean, spread)
        axes = (0, -1) if mode == "channel" else (0,)
        low = values.min(axes, keepdims=True)[0]
        high = values.max(axes, keepdims=True)[0]
        span = without_rounding_noise(high - low, high)
        if resolution is not None:
            span = regularised_spread(span, _RANGE_PER_STANDARD_DEVIATION * resolution)
        return cls(low, span)

    def apply(self, values: Array) -> Array:
        """Scale the values, and convert them to float32 for the networks."""
        return np.asarray((values - self.low) * reciprocal(self.span), dtype=np.float32)

    def invert(self, scaled: Array) -> Array:
        """Convert scaled values back to their unit."""
        return np.asarray(scaled * self.span + self.low)


def resolution(schema: Schema, centre: Array) -> Array:
    """Return the smallest standard deviation of each input that is a real difference, from its unit.

    An input without a unit may be a level or an amplitude, so it gets the smaller of the two resolutions.

    Args:
        schema: The description of the inputs.
        centre: Typical values of the inputs, [channels, lines].

    Returns:
        The resolutions in the inputs' units, [channels, lines].
    """
    units = [channel.parsed_unit for channel in schema.channels]
    is_in_db = np.array([unit.decibel for unit in units], dtype=bool)[:, None]
    has_unit = np.array([unit.stated for unit in units], dtype=bool)[:, None]
    # The masks of the units are [channels, 1]. No level in dB reaches `HIGHEST_LEVEL`, so a larger value is an
    # amplitude.
    may_be_in_db = ~has_unit & (np.abs(centre) < HIGHEST_LEVEL)
    as_amplitude = _RESOLUTION_FRACTION * np.abs(centre)
    return np.select([is_in_db, may_be_in_db], [_RESOLUTION_DB, np.minimum(as_amplitude, _RESOLUTION_DB)], as_amplitude)


def training_resolution(train: Dataset) -> Array:
    """Return the `resolution` of these training inputs, [channels, lines].

    It is lowered if even the most variable channel varies little, as computed data may. Otherwise all inputs could be
    ignored.
    """
    nominal = resolution(train.schema, train.X.mean(axis=0))
    # This is one ratio for each channel, from the means over the lines. The addend prevents a division by zero.
    spread_to_resolution = train.X.std(axis=0).mean(axis=1) / (nominal.mean(axis=1) + 1e-300)
    return np.asarray(nominal * min(1.0, spread_to_resolution.max(initial=0) / _MIN_LARGEST_SPREAD_TO_RESOLUTION))


def regularised_spread(spread: Array, resolution: Array) -> Array:
    """Return what to divide an input by, so that it fades out as its spread falls below its resolution.

    After the division, an input whose spread is below its resolution has the spread (spread / resolution)^2 instead of
    1.

    Args:
        spread: The standard deviation or range of the inputs, [channels, lines or 1].
        resolution: The smallest spread that is a real difference, [channels, lines].

    Returns:
        In the shape of `spread`: max(spread, resolution^2 / spread), or zero, as for a constant, where the spread is
        below a third of the resolution.
    """
    # A spread that serves all lines of a channel is compared with that channel's mean resolution.
    if resolution.shape != spread.shape:
        resolution = resolution.mean(axis=-1, keepdims=True)
    is_constant = _MAX_RESOLUTION_TO_SPREAD * spread < resolution
    return np.where(is_constant, 0.0, np.maximum(spread, resolution**2 * reciprocal(spread)))


def without_rounding_noise(spread: Array, typical_value: Array) -> Array:
    """Return the spread, or zero where it is only the floating-point rounding of values of that size."""
    return np.where(spread > _ROUNDING_FRACTION * np.abs(typical_value), spread, 0.0)


def reciprocal(spread: Array) -> Array:
    """Return 1 / spread, or zero where the spread is not positive."""
    return np.asarray(np.divide(1.0, spread, out=np.zeros_like(spread), where=spread > 0))
