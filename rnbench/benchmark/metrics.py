"""The built-in error metrics, and the functions that score predictions with any registered metric.

`y_true` and `y_pred` are spectra, [rows, lines], in the unit of the target (the response channel), usually dB. There is
a row for each sample and measured target. A build is one configuration of the vehicle, and usually has several rows.
A result of NaN means that a metric does not apply. `registry.catalogue` refers to the metrics here by name.

A sample is one measurement of a build, and a line is one frequency of a spectrum. The training mean is the baseline
prediction: the mean spectrum of the training rows, adjusted to each row's operating conditions, such as its speed. The
peaks of a spectrum are its five highest local maxima that are at least five lines apart.

Relative errors are taken of the values as they are, so for levels they are ratios of dB values. A band is a named
frequency range, and its level is the power sum of its lines: 10 log10(sum(10^(level / 10))).
"""

from collections.abc import Iterable

import numpy as np

from rnbench import registry
from rnbench.data import Array, Schema
from rnbench.data.bands import OVERALL
from rnbench.data.spectra import peak_mask, power_sum
from rnbench.registry import Metric, Scale
from rnbench.utils.errors import InputError, describe_error

# The column that holds a fit's RMSE on its test rows when they are predicted from design parameters only,
# such as the stiffness of parts, without measured inputs such as accelerations.
DESIGN_RMSE = "design_rmse"


def metrics_for(schemas: Iterable[Schema]) -> list[Metric]:
    """Return the registered metrics, and a band error for each further frequency band that the datasets define."""
    metrics = {metric.name: metric for metric in registry.registered(Metric)}
    # `metric.scale` says how to read a metric's values. Its `band` is the band that is scored, or empty for none.
    # `OVERALL` names the unweighted band that spans the whole spectrum. It gets no further metric.
    covered_bands = {OVERALL, *(metric.scale.band for metric in metrics.values())}
    for schema in schemas:
        for band in schema.all_bands:
            if band.name in covered_bands:
                continue
            name = f"{band.name}_error"
            label = band.name[:1].upper() + band.name[1:]
            # The unit "target" stands for the unit of the response channel.
            scale = Scale(label, "target", lowest=0, band=band.name)
            metric = Metric(name, f"Error in the level of {band}", "benchmark.metrics:band_error", scale=scale)
            metrics.setdefault(name, metric)
    return list(metrics.values())


def score(
    metrics: Iterable[Metric], y_true: Array, y_pred: Array, schema: Schema, **context: Array
) -> dict[str, float]:
    """Score predictions with several metrics.

    A metric is also passed `schema`, `freq`, `band` and any item of `context`, if it has an argument of that name.

    Args:
        metrics: The metrics to compute.
        y_true: The measured spectra, [rows, lines].
        y_pred: The predicted spectra, [rows, lines].
        schema: The dataset's channels, frequencies and bands.
        **context: `training_mean`, the baseline prediction [rows, lines], and `target`, each row's target index [rows].

    Returns:
        Each metric's value, by its name.
    """
    scores = {}
    for metric in metrics:
        arguments = {"schema": schema, "freq": schema.freq.copy(), "band": metric.scale.band, **context}
        try:
            # A plugin's metric gets copies, because it may change its arguments in place.
            scores[metric.name] = float(metric.call(y_true.copy(), y_pred.copy(), options=None, **arguments))
        except Exception as error:
            raise InputError(f"The metric {metric.name} failed: {describe_error(error)}") from error
    return scores


def score_by_build(
    metrics: Iterable[Metric], y_true: Array, y_pred: Array, build: Array, schema: Schema, **context: Array
) -> dict[str, list[float]]:
    """Score each build separately, with every built-in metric that is a mean of errors.

    Args:
        metrics: The metrics whose band errors are wanted. The other built-in means are always computed.
        y_true: The measured spectra, [rows, lines].
        y_pred: The predicted spectra, [rows, lines].
        build: Each row's build, [rows].
        schema: The dataset's channels, frequencies and bands.
        **context: `training_mean`, the baseline prediction [rows, lines], and `target`, each row's target index [rows].

    Returns:
        Lists with one value for each build: the sorted labels under `build`, the baseline's RMSE under `mean_rmse`,
        and each metric under its name.
    """
    relative_percent = 100 * _relative_errors(y_true, y_pred)
    peak_percent = 100 * _relative_peak_errors(y_true, y_pred)
    scores = {
        "build": np.unique(build),
        "rmse": rmse_by_build(y_true, y_pred, build),
        "mean_rmse": rmse_by_build(y_true, context["training_mean"], build),
        "mae": _mean_by_build(np.abs(y_pred - y_true), build),
        "mre": _mean_by_build(relative_percent, build),
        "max_re": _mean_by_build(_row_maxima(relative_percent), build),
        "mpe": _mean_by_build(peak_percent, build),
        "max_pe": _mean_by_build(_row_maxima(peak_percent), build),
    }
    for metric in metrics:
        if metric.scale.band:
            errors = _band_errors(y_true, y_pred, schema, metric.scale.band, context["target"])
            scores[metric.name] = _mean_by_build(errors, build)
    return {name: values.tolist() for name, values in scores.items()}


def rmse_by_build(y_true: Array, y_pred: Array, build: Array) -> Array:
    """Return the root mean squared error of each build, in the order of the sorted labels in `build` [rows]."""
    return np.asarray(np.sqrt(_mean_by_build((y_pred - y_true) ** 2, build)))


def rmse(y_true: Array, y_pred: Array) -> float:
    """Return the root mean squared error over all rows and lines: sqrt(mean((y_pred - y_true)^2))."""
    return float(np.sqrt(np.mean((y_pred - y_true) ** 2)))


def mae(y_true: Array, y_pred: Array) -> float:
    """Return the mean absolute error over all rows and lines: mean(|y_pred - y_true|)."""
    return float(np.mean(np.abs(y_pred - y_true)))


def r2(y_true: Array, y_pred: Array) -> float:
    """Return the coefficient of determination: 1 - RMSE^2 / var(y_true).

    The variance is pooled over rows and lines, so predicting only the average spectrum already scores high.
    """
    return 1 - _ratio(rmse(y_true, y_pred) ** 2, float(y_true.var()))


def skill(y_true: Array, y_pred: Array, training_mean: Array) -> float:
    """Return the skill score: 1 - RMSE / (the RMSE of predicting the training mean)."""
    return 1 - _ratio(rmse(y_true, y_pred), rmse(y_true, training_mean))


def mre(y_true: Array, y_pred: Array) -> float:
    """Return the mean relative error in percent: 100 mean(|(y_pred - y_true) / y_true|)."""
    return _mean_in_percent(_relative_errors(y_true, y_pred))


def max_re(y_true: Array, y_pred: Array) -> float:
    """Return the largest relative error of each row, averaged over the rows, in percent."""
    return _mean_in_percent(_row_maxima(_relative_errors(y_true, y_pred)))


def mpe(y_true: Array, y_pred: Array) -> float:
    """Return the mean peak error: the mean relative error at the peaks of the measured spectra, in percent."""
    return _mean_in_percent(_relative_peak_errors(y_true, y_pred))


def max_pe(y_true: Array, y_pred: Array) -> float:
    """Return the largest relative error at the peaks of each row, averaged over the rows, in percent."""
    return _mean_in_percent(_row_maxima(_relative_peak_errors(y_true, y_pred)))


def band_error(y_true: Array, y_pred: Array, schema: Schema, band: str, target: Array | int = 0) -> float:
    """Return the mean absolute error of a band level, which is the power sum of the band's weighted lines.

    Args:
        y_true: The measured levels in dB, [rows, lines].
        y_pred: The predicted levels in dB, [rows, lines].
        schema: Defines the bands of each target.
        band: The band's name.
        target: The index of each row's target, [rows], or one index for all rows.

    Returns:
        The error in dB, over the rows whose target has this band.
    """
    errors = _band_errors(y_true, y_pred, schema, band, target)
    return _ratio(float(np.nansum(errors)), int(np.sum(~np.isnan(errors))))


def _band_errors(y_true: Array, y_pred: Array, schema: Schema, band_name: str, target: Array | int) -> Array:
    """Return each row's absolute error of a band level in dB, or NaN if the row's target has no such band."""
    errors = np.full(len(y_true), np.nan)
    for index, bands in enumerate(schema.bands_by_target):
        rows = np.broadcast_to(target == index, len(y_true))
        for band in bands:
            if band.name == band_name:
                # The band's weight of each line in dB, [lines]. It is minus infinity outside the band.
                gains = schema.of_target(index).gains(band)
                errors[rows] = np.abs(power_sum(y_pred[rows] + gains) - power_sum(y_true[rows] + gains))
    return errors


def _relative_errors(y_true: Array, y_pred: Array) -> Array:
    """Return |(y_pred - y_true) / y_true|, with NaN where the true value is zero."""
    return np.asarray(np.abs((y_pred - y_true) / np.where(y_true == 0, np.nan, y_true)))


def _relative_peak_errors(y_true: Array, y_pred: Array) -> Array:
    """Return the relative errors at the peaks of `y_true`, with NaN at all other lines."""
    return np.where(peak_mask(y_true), _relative_errors(y_true, y_pred), np.nan)


def _row_maxima(errors: Array) -> Array:
    """Return the maximum of each row, ignoring NaN. Unlike `np.nanmax`, this does not warn if a row is all NaN."""
    return np.asarray(np.fmax.reduce(errors, axis=1))


def _mean_by_build(errors: Array, build: Array) -> Array:
    """Average the finite errors, [rows] or [rows, lines], within each build. A build that has none gets NaN."""
    errors = errors.reshape(len(build), -1)
    is_finite = np.isfinite(errors)
    _, build_index = np.unique(build, return_inverse=True)
    sums = np.bincount(build_index, np.where(is_finite, errors, 0).sum(axis=1))
    counts = np.bincount(build_index, is_finite.sum(axis=1))
    return np.asarray(sums / np.where(counts, counts, np.nan))


def _mean_in_percent(fractions: Array) -> float:
    return 100 * _ratio(float(np.nansum(fractions)), int(np.isfinite(fractions).sum()))


def _ratio(numerator: float, denominator: float) -> float:
    return numerator / denominator if denominator else np.nan
