"""Scores of predictions `[rows, lines]`, a row for each sample and target, in the target's own unit.

NaN means "does not apply".
"""

from collections.abc import Iterable
from functools import partial

import numpy as np

from rnbench import registry
from rnbench.data import Array, Schema
from rnbench.data.schema import OVERALL
from rnbench.data.spectra import peak_mask, power_sum
from rnbench.registry import Metric, Scale
from rnbench.utils.errors import InputError, describe

DESIGN_RMSE = "design_rmse"  # a fit's RMSE on its test rows, if only their design inputs are known


def metrics_for(schemas: Iterable[Schema]) -> list[Metric]:
    """The registered metrics, and the error in each of the user's own bands."""
    metrics = {metric.name: metric for metric in registry.registered(Metric)}
    judged = {OVERALL, *(metric.scale.band for metric in metrics.values())}
    for band in (band for schema in schemas for band in schema.all_bands if band.name not in judged):
        scale = Scale(band.name[:1].upper() + band.name[1:], "target", lowest=0, band=band.name)
        own = Metric(
            f"{band.name}_error", f"Error in the level of {band}", "evaluation.metrics:band_error", scale=scale
        )
        metrics.setdefault(own.name, own)
    return list(metrics.values())


def score(
    metrics: Iterable[Metric], y_true: Array, y_pred: Array, schema: Schema, **context: Array
) -> dict[str, float]:
    """Each metric's value, by its name. A metric gets what it names of the `context`, `schema` and `freq`."""
    scores = {}
    for metric in metrics:
        known = {"schema": schema, "freq": schema.freq.copy(), "band": metric.scale.band, **context}
        try:
            # Copies, since a plugin may work in place.
            scores[metric.name] = float(metric.call(y_true.copy(), y_pred.copy(), options=None, **known))
        except Exception as error:
            raise InputError(f"The metric {metric.name} failed: {describe(error)}") from error
    return scores


def score_by_build(
    metrics: Iterable[Metric], y_true: Array, y_pred: Array, build: Array, schema: Schema, **context: Array
) -> dict[str, list[float]]:
    """Each `build`'s label, its `mean_rmse`, and its own value of each built-in metric that is a mean of errors."""
    means = partial(_means_by_build, build)
    relative, at_peaks = 100 * _relative(y_true, y_pred), 100 * _at_peaks(y_true, y_pred)
    scores = {
        "build": np.unique(build),
        "rmse": rmse_by_build(y_true, y_pred, build),
        "mean_rmse": rmse_by_build(y_true, context["training_mean"], build),
        "mae": means(np.abs(y_pred - y_true)),
        "mre": means(relative),
        "max_re": means(np.fmax.reduce(relative, axis=1)),
        "mpe": means(at_peaks),
        "max_pe": means(np.fmax.reduce(at_peaks, axis=1)),
    }
    for metric in metrics:
        if metric.scale.band:
            scores[metric.name] = means(_band_errors(y_true, y_pred, schema, metric.scale.band, context["target"]))
    return {name: values.tolist() for name, values in scores.items()}


def rmse_by_build(y_true: Array, y_pred: Array, build: Array) -> Array:
    return np.asarray(np.sqrt(_means_by_build(build, (y_pred - y_true) ** 2)))


def _means_by_build(build: Array, errors: Array) -> Array:
    place, known = np.unique(build, return_inverse=True)[1], np.isfinite(errors := errors.reshape(len(build), -1))
    counts = np.bincount(place, known.sum(axis=1))
    return np.asarray(np.bincount(place, np.where(known, errors, 0).sum(axis=1)) / np.where(counts, counts, np.nan))


def rmse(y_true: Array, y_pred: Array) -> float:
    return float(np.sqrt(np.mean((y_pred - y_true) ** 2)))


def mae(y_true: Array, y_pred: Array) -> float:
    return float(np.mean(np.abs(y_pred - y_true)))


def r2(y_true: Array, y_pred: Array) -> float:
    """Pooled over samples and lines, so the spectrum's shape alone earns most of it."""
    return 1 - _ratio(rmse(y_true, y_pred) ** 2, float(y_true.var()))


def skill(y_true: Array, y_pred: Array, training_mean: Array) -> float:
    return 1 - _ratio(rmse(y_true, y_pred), rmse(y_true, training_mean))


def mre(y_true: Array, y_pred: Array) -> float:
    return _percent(_relative(y_true, y_pred))


def max_re(y_true: Array, y_pred: Array) -> float:
    return _percent(np.fmax.reduce(_relative(y_true, y_pred), axis=1))


def mpe(y_true: Array, y_pred: Array) -> float:
    return _percent(_at_peaks(y_true, y_pred))


def max_pe(y_true: Array, y_pred: Array) -> float:
    return _percent(np.fmax.reduce(_at_peaks(y_true, y_pred), axis=1))


def band_error(y_true: Array, y_pred: Array, schema: Schema, band: str, target: Array | int = 0) -> float:
    """The mean absolute error of one band's level. `target` is each row's place among the targets."""
    errors = _band_errors(y_true, y_pred, schema, band, target)
    return _ratio(float(np.nansum(errors)), int(np.sum(~np.isnan(errors))))


def _band_errors(y_true: Array, y_pred: Array, schema: Schema, band: str, target: Array | int) -> Array:
    """For each row. NaN if its target has no such band."""
    errors = np.full(len(y_true), np.nan)
    for index, bands in enumerate(schema.bands_by_target):
        rows = np.broadcast_to(target == index, len(y_true))
        for gains in (schema.of_target(index).gains(own) for own in bands if own.name == band):
            errors[rows] = np.abs(power_sum(y_pred[rows] + gains) - power_sum(y_true[rows] + gains))
    return errors


def _ratio(numerator: float, denominator: float) -> float:
    return numerator / denominator if denominator else np.nan


def _relative(y_true: Array, y_pred: Array) -> Array:
    """A true value of zero has no relative error."""
    return np.asarray(np.abs((y_pred - y_true) / np.where(y_true == 0, np.nan, y_true)))


def _at_peaks(y_true: Array, y_pred: Array) -> Array:
    return np.where(peak_mask(y_true), _relative(y_true, y_pred), np.nan)


def _percent(errors: Array) -> float:
    return 100 * _ratio(float(np.nansum(errors)), int(np.isfinite(errors).sum()))
