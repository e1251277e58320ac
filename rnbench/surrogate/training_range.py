"""Finds inputs that lie outside the range of the training data, where a model has to extrapolate.

A sample is one measurement, and `X` has its input spectra, [samples, channels, lines]. Some channels are tables of a
part's stiffness or damping against frequency, and have `is_design` set. A covariate is a condition, such as the speed,
or a design factor, such as the tyre brand. `fitted.training` has the lowest, mean and highest training input, each
[channels, lines]. An input's `resolution` is the smallest difference that counts as real, which is 0.3 dB for a level.
It is the least width of a range, so that an input that hardly varied does not give a huge excess.
"""

import logging

import numpy as np
import pandas as pd

from rnbench.data import Array, Dataset
from rnbench.preprocessing.scaling import resolution
from rnbench.surrogate.fitted_model import FittedModel
from rnbench.surrogate.matching import NEW_CATEGORY
from rnbench.surrogate.table_shapes import SHAPE_TOLERANCE_DB
from rnbench.utils.names import printable

log = logging.getLogger(__name__)

# The tolerances are in widths of the training range. A new run exceeds that range at a few lines by chance, so the
# tolerance for a band is larger than that for the mean over all lines.
_MEAN_TOLERANCE = 0.1
_BAND_TOLERANCE = 1.0
_BAND_HALF_WIDTH = 2 ** (1 / 6)  # as a frequency ratio, so that a band is a third of an octave
_MIN_BAND_DEPARTURE = 10.0  # times an input's resolution, which makes 3 dB for a level
_MIN_COVARIATE_WIDTH = 0.1  # the least width of a covariate's range, as a fraction of its highest value
_MAX_WARNINGS = 10  # Further samples are only counted.


def mean_excess(fitted: FittedModel, dataset: Dataset) -> Array:
    """Return how far each input exceeds its training range, in widths of it and on average, [samples, channels]."""
    training = fitted.training
    min_width = resolution(fitted.schema, training.mean)
    return np.asarray(_relative_excess(dataset.X, training.low, training.high, min_width).mean(axis=2))


def covariate_excess(fitted: FittedModel, dataset: Dataset) -> Array:
    """Return how far each covariate exceeds its training range, in widths of it, [samples, covariates].

    A range counts as at least a tenth of its highest value wide. A category that is new to the model has an excess
    of 1, and a known one has 0.
    """
    lowest, highest = fitted.training.covariates
    excess = _relative_excess(dataset.covariates, lowest, highest, _MIN_COVARIATE_WIDTH * np.abs(highest))
    return np.where(fitted.schema.categorical, dataset.covariates == NEW_CATEGORY, excess)


def outside_training_range(fitted: FittedModel, dataset: Dataset) -> pd.DataFrame:
    """List the channels, conditions and factors that leave the training range, and log warnings about them.

    A channel is listed if it leaves the range on average over all lines, or far in any third-octave band. A part's
    table is also listed if its curve has a new shape, even if that stays within the range.

    Returns:
        The columns `sample`, `channel` and `excess`, which is in widths of the training range.
    """
    schema = fitted.schema
    names = [channel.name for channel in schema.channels] + [covariate.name for covariate in schema.covariates]
    excess = np.hstack([mean_excess(fitted, dataset), covariate_excess(fitted, dataset)])
    is_outside = excess > _MEAN_TOLERANCE
    locations = np.full(excess.shape, "", dtype=object)
    for channel in range(len(schema.channels)):
        band_excess = _band_excess(fitted, dataset, channel)
        # A channel that is outside on average keeps that excess. The others report their worst band.
        for row in np.flatnonzero(band_excess.any(axis=1) & ~is_outside[:, channel]):
            line = band_excess[row].argmax()
            is_outside[row, channel] = True
            excess[row, channel] = band_excess[row, line]
            locations[row, channel] = f" around {schema.freq[line]:g} Hz"
    rows, columns = np.nonzero(is_outside)
    outside = pd.DataFrame(
        {"sample": dataset.sample[rows], "channel": np.array(names)[columns], "excess": excess[rows, columns]}
    )
    _warn(outside.assign(location=locations[rows, columns]))
    return outside


def _band_excess(fitted: FittedModel, dataset: Dataset, channel: int) -> Array:
    """Return one channel's distance from its training range in the band around each line, [samples, lines].

    It is in widths of that range, and zero where it is within the tolerance. The addend 1e-300 here and below only
    prevents a division by zero or the logarithm of zero.
    """
    training = fitted.training
    values = dataset.X[:, channel]
    low, high = training.low[channel], training.high[channel]
    smallest_step = resolution(fitted.schema, training.mean)[channel]
    freq = fitted.schema.freq
    width = _band_means(np.maximum(high - low, smallest_step), freq) + 1e-300
    departure = _band_means(_distance_from_range(values, low, high), freq)
    tolerance = np.maximum(_BAND_TOLERANCE * width, _MIN_BAND_DEPARTURE * _band_means(smallest_step, freq))
    with np.errstate(over="ignore"):
        excess = np.where(departure > tolerance, departure / width, 0.0)
    if fitted.schema.channels[channel].is_design:
        return np.asarray(np.maximum(excess, _shape_excess(fitted, dataset, channel)))
    return excess


def _shape_excess(fitted: FittedModel, dataset: Dataset, channel: int) -> Array:
    """Return how far the shape of a part's curve departs from those in training, or zero where that is little.

    The shape is a curve's difference in dB from the mean training curve, minus the median of that difference. Scaling a
    part leaves it unchanged. A table has no noise to average out, so each line is judged by itself.
    """
    training = fitted.training
    holds_levels = fitted.known.holds_levels(channel)  # whether the channel is already in dB

    def in_db(values: Array) -> Array:
        return values if holds_levels else 20 * np.log10(np.abs(values) + 1e-300)

    def shapes(curves: Array) -> Array:
        differences = in_db(curves) - in_db(training.mean[channel])
        return np.asarray(differences - np.median(differences, axis=1, keepdims=True))

    # `known` has the training runs that the model keeps in full. `fmin` and `fmax` skip their missing tables.
    known_shapes = shapes(fitted.known.X[:, channel])
    low, high = np.fmin.reduce(known_shapes), np.fmax.reduce(known_shapes)
    departure = _distance_from_range(shapes(dataset.X[:, channel]), low, high)
    width = np.abs(in_db(training.high[channel]) - in_db(training.low[channel]))
    is_new_shape = departure > np.maximum(SHAPE_TOLERANCE_DB, _BAND_TOLERANCE * (high - low))
    return np.where(is_new_shape, departure / np.maximum(width, SHAPE_TOLERANCE_DB), 0.0)


def _band_means(values: Array, freq: Array) -> Array:
    """Average `values[..., lines]` over the third-octave band around each line."""
    lines = np.arange(len(freq))
    # A band has the lines from `first` up to but not including `end`, and always its own line.
    first = np.minimum(np.searchsorted(freq, freq / _BAND_HALF_WIDTH), lines)
    end = np.maximum(np.searchsorted(freq, freq * _BAND_HALF_WIDTH, side="right"), lines + 1)
    sums = np.insert(np.cumsum(values, axis=-1), 0, 0, axis=-1)
    return np.asarray((sums[..., end] - sums[..., first]) / (end - first))


def _distance_from_range(values: Array, low: Array, high: Array) -> Array:
    return np.asarray(np.maximum(values - high, low - values).clip(0))


def _relative_excess(values: Array, low: Array, high: Array, min_width: Array) -> Array:
    with np.errstate(over="ignore"):
        return np.asarray(_distance_from_range(values, low, high) / np.maximum(high - low, min_width + 1e-300))


def _warn(outside: pd.DataFrame) -> None:
    samples = outside["sample"].unique()
    for sample in samples[:_MAX_WARNINGS]:
        inputs = outside[outside["sample"] == sample].sort_values("excess", ascending=False, kind="stable")
        worst = inputs.iloc[0]
        more = f" and {len(inputs) - 1} more" if len(inputs) > 1 else ""
        where = f"{worst['channel']}{worst['location']}{more}"
        log.warning(printable(f"Warning: {sample} is outside the training range in {where}."))
    if len(samples):
        log.warning(f"Samples outside the training range: {len(samples)}. Their intervals may be too narrow.")
