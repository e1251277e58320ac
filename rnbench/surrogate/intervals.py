"""Half the width of each interval: from the errors on held-out builds, and more for samples unlike those."""

from collections.abc import Iterator

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.special import ndtri, stdtrit

from rnbench.data import Array, Dataset
from rnbench.data.splits import FOLDS, grouped_split
from rnbench.preprocessing.imputation import drop_cross_spectra_without_tables, impute_missing
from rnbench.preprocessing.scaling import reciprocal
from rnbench.surrogate.fitted_model import FittedModel
from rnbench.surrogate.model_contents import Errors, HeldOut
from rnbench.utils.names import normalise_name

CONFIDENCE = 0.9
_NORMAL = ndtri((1 + CONFIDENCE) / 2)
_TRIED_RUNS = 100
_SURELY_SCATTER = 0.8  # of what passes for it. The rest is what the model cannot follow


def margins(fitted: FittedModel, samples: Dataset) -> tuple[Array, Array]:
    """For the spectra, `[rows, targets, lines]`, and for the levels, `[rows, target_bands]`, of driven samples."""
    (lines, bands), usual = _widened(fitted, fitted.driven, samples), _usual(fitted.driven.held_out)
    if (without_phase := lacks_cross_spectra(fitted, samples)).any():
        for margin, own, worse in zip((lines, bands), usual, _usual(fitted.held_out_without_cross), strict=True):
            margin[without_phase] *= np.maximum(1, worse * reciprocal(own))
    lacking = np.isnan(np.hstack([samples.X[..., 0], samples.covariates]))
    patterns = np.unique(lacking[lacking.any(axis=1)], axis=0)
    for gaps, shifts in zip(patterns, _shifts(fitted, patterns), strict=True):
        rows, quantile = (lacking == gaps).all(axis=1), stdtrit(fitted.known.block_count, (1 + CONFIDENCE) / 2)
        for margin, shift in zip((lines, bands), shifts, strict=True):
            margin[rows] = np.hypot(margin[rows], quantile * np.sqrt(np.mean(shift**2, axis=0)))
    return lines, bands


def unbuilt_margins(fitted: FittedModel, samples: Dataset) -> tuple[Array, Array]:
    """The same for one run of each sample, if only its design inputs are known."""
    return _widened(fitted, fitted.for_unbuilt.errors, samples)


def variant_margins(fitted: FittedModel, samples: Dataset) -> Array:
    """Those margins of the spectra, less the scatter of the one run."""
    return np.asarray(unbuilt_margins(fitted, samples)[0] * np.sqrt(1 - _SURELY_SCATTER * fitted.for_unbuilt.scatter))


def _widened(fitted: FittedModel, errors: Errors, samples: Dataset) -> tuple[Array, Array]:
    widening, usual = errors.widening, _usual(errors.held_out)
    distance = widening.distance(samples, fitted.known)
    new_family, strange = _new_family(fitted, errors, samples, distance), usual
    if new_family.any():
        strange = tuple(map(np.fmax, usual, _usual(errors.of_families)))
    factor, lateness = widening.factor(distance, new_family), _NORMAL**2 * widening.lateness(samples)
    lines, bands = (
        np.sqrt((np.stack(own)[new_family.astype(int)].T * factor).T ** 2 + np.multiply.outer(lateness, drift))
        for *own, drift in zip(usual, strange, (widening.line_drift, widening.band_drift), strict=True)
    )
    return lines, bands


def lacks_cross_spectra(fitted: FittedModel, samples: Dataset) -> Array:
    """Whether each sample lacks any of those that the model was trained with."""
    cross, sensors = drop_cross_spectra_without_tables(samples).cross, np.array(fitted.about.sensors, dtype=int)
    return np.asarray(~cross.recorded_mask(sensors).all(axis=1)) if cross else np.full(len(samples), len(sensors) > 0)


def _usual(errors: HeldOut) -> tuple[Array, ...]:
    """The margins for lines and for bands that these errors call for."""
    return (
        np.array([_line_margins(own, errors.build) for own in errors.spectra.swapaxes(0, 1)]),
        np.array([_band_margin(own, errors.build) for own in errors.levels.T]),
    )


def _new_family(fitted: FittedModel, errors: Errors, samples: Dataset, distance: Array) -> Array:
    """Whether each sample may be of a new family. Without a name, it is unless its inputs rule that out."""
    if not len(errors.of_families.build):
        return np.zeros(len(samples), dtype=bool)
    named = (samples.family != "") & bool(fitted.about.families)
    known = np.isin(list(map(normalise_name, samples.family)), list(map(normalise_name, fitted.about.families)))
    return np.asarray(~np.where(named, known, errors.widening.seems_related(distance)))


def _shifts(fitted: FittedModel, patterns: Array) -> Iterator[tuple[Array, Array]]:
    """How the spectra and levels of training runs move with each pattern of gaps, filled in from other builds."""
    if not len(patterns):
        return
    known, levels = fitted.known, fitted.schema.all_levels
    folds = [grouped_split(known.block, fold, seed=0) for fold in range(FOLDS)]
    tried = [known.take(test[:: 1 + FOLDS * len(test) // _TRIED_RUNS]).without_target() for _, test in folds]
    before = np.vstack([fitted.spectra(runs) for runs in tried])
    for channels, covariates in zip(*np.hsplit(patterns, [len(fitted.about.channels)]), strict=True):
        lacking = []
        for runs, (train, _) in zip(tried, folds, strict=True):
            X, values = np.where(channels[:, None], np.nan, runs.X), np.where(covariates, np.nan, runs.covariates)
            lacking.append(fitted.spectra(impute_missing(runs.replace(X=X, covariates=values), known.take(train))))
        after = np.vstack(lacking)
        yield after - before, levels(after) - levels(before)


def _band_margin(errors: Array, build: Array) -> float:
    """Student's t, since few builds give only a rough size of the error."""
    measured = ~np.isnan(errors)
    return float(
        stdtrit(len(np.unique(build[measured])), (1 + CONFIDENCE) / 2) * np.sqrt(np.mean(errors[measured] ** 2))
    )


def _line_margins(errors: Array, build: Array) -> Array:
    """Each line's RMSE, times the factor that would have covered each build's errors had that RMSE not seen them."""

    def smooth(variance: Array) -> Array:
        return np.asarray(np.sqrt(gaussian_filter1d(variance, 1.0)))

    measured = ~np.isnan(errors[:, 0])
    errors, (_, build, runs) = errors[measured], np.unique(build[measured], return_inverse=True, return_counts=True)
    squares = np.zeros((len(runs), errors.shape[1]))
    np.add.at(squares, build, errors**2)
    others = smooth(np.abs(squares.sum(axis=0) - squares) / (len(errors) - runs)[:, None])
    factor = np.quantile(np.abs(errors) * reciprocal(others)[build], CONFIDENCE)
    return np.asarray(factor * smooth(np.mean(errors**2, axis=0)))
