"""Prediction intervals from held-out errors, for predictions from measured inputs.

A margin is half the width of a 90 % interval for one run. It starts from the model's errors on held-out builds
(prototypes), and grows for a sample that is unlike those: far from the training runs, of a new family of builds, later,
or with inputs missing. Variants that have not been built get their intervals from the posterior instead.

`fitted.driven` holds the held-out errors of predictions from measured inputs, and `fitted.known` the training runs
that the model keeps. A block is a set of builds that cross-validation keeps together. A gap is a missing input or
covariate (a condition or design factor). Cross-spectra hold the phase between sensors. `reciprocal` is 1 / x, or 0
where x is 0.
"""

from collections.abc import Iterator
from typing import NamedTuple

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
_UPPER_PROBABILITY = (1 + CONFIDENCE) / 2
_MAX_RUNS_FOR_GAPS = 100  # The cost of a gap is measured on about this many training runs.
_ERROR_WINDOW_LINES = 1.0  # Squared errors are smoothed in a Gaussian window with this standard deviation.


class Margins(NamedTuple):
    """The margins of the spectra, [..., targets, lines], and of the band levels, [..., bands of all targets]."""

    lines: Array
    bands: Array


def margins(fitted: FittedModel, samples: Dataset) -> Margins:
    """Return the margins of each sample."""
    widened = widened_margins(fitted, fitted.driven, samples)
    lacks_phase = lacks_cross_spectra(fitted, samples)
    if lacks_phase.any():
        with_phase = _usual_margins(fitted.driven.held_out)
        without_phase = _usual_margins(fitted.held_out_without_cross)
        for margin, usual, worse in zip(widened, with_phase, without_phase, strict=True):
            margin[lacks_phase] *= np.maximum(1, worse * reciprocal(usual))

    # A pattern says which inputs and covariates are missing. Filling them in adds an independent error.
    is_missing = np.isnan(np.hstack([samples.X[..., 0], samples.covariates]))
    patterns = np.unique(is_missing[is_missing.any(axis=1)], axis=0)
    for pattern, shifts in zip(patterns, _shifts_by_gaps(fitted, patterns), strict=True):
        rows = (is_missing == pattern).all(axis=1)
        quantile = stdtrit(fitted.known.block_count, _UPPER_PROBABILITY)
        for margin, shift in zip(widened, shifts, strict=True):
            margin[rows] = np.hypot(margin[rows], quantile * np.sqrt(np.mean(shift**2, axis=0)))
    return widened


def widened_margins(fitted: FittedModel, errors: Errors, samples: Dataset) -> Margins:
    """Return each sample's margins from these held-out errors, widened for its distance, its family and its date."""
    widening = errors.widening
    distance = widening.distance(samples, fitted.known)
    is_new_family = _may_be_of_new_family(fitted, errors, samples, distance)
    of_builds = _usual_margins(errors.held_out)
    of_families = _usual_margins(errors.of_families) if is_new_family.any() else of_builds
    factor = widening.factor(distance, is_new_family)
    # Times a squared drift in dB², this gives what each sample's date adds to its squared margin, [samples].
    lateness = ndtri(_UPPER_PROBABILITY) ** 2 * widening.lateness(samples)

    def widened(of_build: Array, of_family: Array, drift: Array) -> Array:
        for_known_family = np.multiply.outer(factor * ~is_new_family, of_build)
        for_new_family = np.multiply.outer(factor * is_new_family, np.fmax(of_build, of_family))
        return np.asarray(np.sqrt((for_known_family + for_new_family) ** 2 + np.multiply.outer(lateness, drift)))

    return Margins(
        widened(of_builds.lines, of_families.lines, widening.line_drift),
        widened(of_builds.bands, of_families.bands, widening.band_drift),
    )


def margin_of_draws(draws: Array, centre: Array) -> Array:
    """Return the distance from the `centre` within which 90 % of the draws lie. They are along the first axis."""
    return np.asarray(np.quantile(np.abs(draws - centre), CONFIDENCE, axis=0))


def lacks_cross_spectra(fitted: FittedModel, samples: Dataset) -> Array:
    """Return whether each sample lacks any of the cross-spectra that the model was trained with."""
    cross = drop_cross_spectra_without_tables(samples).cross
    sensors = np.array(fitted.about.sensors, dtype=int)
    return np.asarray(~cross.recorded_mask(sensors).all(axis=1)) if cross else np.full(len(samples), len(sensors) > 0)


def _usual_margins(errors: HeldOut) -> Margins:
    """Return the margins for a run that is like those that have these errors."""
    return Margins(
        np.array([_line_margins(of_target, errors.build) for of_target in errors.spectra.swapaxes(0, 1)]),
        np.array([_band_margin(of_band, errors.build) for of_band in errors.levels.T]),
    )


def _may_be_of_new_family(fitted: FittedModel, errors: Errors, samples: Dataset, distance: Array) -> Array:
    """Judge each sample by the name of its family or, without one, by its squared distance from the training runs."""
    if not len(errors.of_families.build):
        return np.zeros(len(samples), dtype=bool)
    known_names = [normalise_name(name) for name in fitted.about.families]
    has_name = (samples.family != "") & bool(known_names)
    has_known_name = np.isin([normalise_name(name) for name in samples.family], known_names)
    return np.asarray(~np.where(has_name, has_known_name, errors.widening.is_of_known_family(distance)))


def _shifts_by_gaps(fitted: FittedModel, patterns: Array) -> Iterator[tuple[Array, Array]]:
    """Remove the inputs of each pattern from training runs, and fill them in from other builds.

    Yields:
        How that changes the predicted spectra, [runs, targets, lines], and band levels, [runs, bands of all targets].
    """
    if not len(patterns):
        return
    known = fitted.known
    levels = fitted.schema.all_levels
    folds = [grouped_split(known.block, fold, seed=0) for fold in range(FOLDS)]
    tests = [known.take(test[:: 1 + FOLDS * len(test) // _MAX_RUNS_FOR_GAPS]).without_target() for _, test in folds]
    complete = np.vstack([fitted.spectra(runs) for runs in tests])
    for missing_inputs, missing_covariates in zip(*np.hsplit(patterns, [len(fitted.about.channels)]), strict=True):
        predictions = []
        for runs, (train, _) in zip(tests, folds, strict=True):
            with_gaps = runs.replace(
                X=np.where(missing_inputs[:, None], np.nan, runs.X),
                covariates=np.where(missing_covariates, np.nan, runs.covariates),
            )
            predictions.append(fitted.spectra(impute_missing(with_gaps, known.take(train))))
        imputed = np.vstack(predictions)
        yield imputed - complete, levels(imputed) - levels(complete)


def _band_margin(errors: Array, build: Array) -> float:
    """Return a band's RMSE times Student's t, because few builds give the size of the error only roughly."""
    is_measured = ~np.isnan(errors)
    quantile = stdtrit(len(np.unique(build[is_measured])), _UPPER_PROBABILITY)
    return float(quantile * np.sqrt(np.mean(errors[is_measured] ** 2)))


def _line_margins(errors: Array, build: Array) -> Array:
    """Return each line's smoothed RMSE times one factor, given one target's errors, [runs, lines].

    The factor is the 90 % quantile of the errors, each divided by the RMSE of the other builds (a jackknife).
    """

    def smoothed_rmse(mean_squares: Array) -> Array:
        return np.asarray(np.sqrt(gaussian_filter1d(mean_squares, _ERROR_WINDOW_LINES)))

    is_measured = ~np.isnan(errors[:, 0])
    errors = errors[is_measured]
    _, build, run_counts = np.unique(build[is_measured], return_inverse=True, return_counts=True)
    squares = np.zeros((len(run_counts), errors.shape[1]))  # summed over the runs of each build
    np.add.at(squares, build, errors**2)
    # `abs` only guards against rounding below zero.
    rmse_of_others = smoothed_rmse(np.abs(squares.sum(axis=0) - squares) / (len(errors) - run_counts)[:, None])
    factor = np.quantile(np.abs(errors) * reciprocal(rmse_of_others)[build], CONFIDENCE)
    return np.asarray(factor * smoothed_rmse(np.mean(errors**2, axis=0)))
