"""Scores of predictions `[samples, lines]`, in the target's own unit. NaN means "does not apply"."""

import numpy as np

from rnbench.data.dataset import Array
from rnbench.data.spectra import band_level, overall_dba, peak_mask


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


def dba_error(y_true: Array, y_pred: Array, freq: Array, in_db: bool) -> float:
    return mae(overall_dba(y_true, freq), overall_dba(y_pred, freq)) if in_db else np.nan


def boom_error(y_true: Array, y_pred: Array, freq: Array, in_db: bool) -> float:
    return _band_error(y_true, y_pred, freq, "boom") if in_db else np.nan


def rumble_error(y_true: Array, y_pred: Array, freq: Array, in_db: bool) -> float:
    return _band_error(y_true, y_pred, freq, "rumble") if in_db else np.nan


def cavity_error(y_true: Array, y_pred: Array, freq: Array, in_db: bool) -> float:
    return _band_error(y_true, y_pred, freq, "cavity") if in_db else np.nan


def _band_error(y_true: Array, y_pred: Array, freq: Array, band: str) -> float:
    return mae(band_level(y_true, freq, band), band_level(y_pred, freq, band))


def _ratio(numerator: float, denominator: float) -> float:
    return numerator / denominator if denominator else np.nan


def _relative(y_true: Array, y_pred: Array) -> Array:
    """A true value of zero has no relative error."""
    return np.asarray(np.abs((y_pred - y_true) / np.where(y_true == 0, np.nan, y_true)))


def _at_peaks(y_true: Array, y_pred: Array) -> Array:
    return np.where(peak_mask(y_true), _relative(y_true, y_pred), np.nan)


def _percent(errors: Array) -> float:
    return 100 * _ratio(float(np.nansum(errors)), int(np.isfinite(errors).sum()))
