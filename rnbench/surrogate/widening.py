"""How much a prediction interval grows for a run that is unlike the held-out ones: far off, or later.

These rules apply to predictions from measured inputs, whose intervals come from held-out errors (see `intervals`). A
build is one prototype, a run or sample is one measurement of it, and a family is a group of related builds. A block is
a set of builds that cross-validation keeps together. The campaign is the period in which the training builds were
tested, and a drift is a steady change of the error over it. `reciprocal` is 1 / x, or 0 where x is 0.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy.ndimage import gaussian_filter1d

from rnbench.data import Array, Dataset
from rnbench.data.families import families
from rnbench.models.terms import squared_distances
from rnbench.preprocessing.scaling import reciprocal, training_resolution
from rnbench.surrogate.build_order import build_times

_PROBED_LINES = 16  # Distances are measured on this many evenly spaced lines, which saves time.
# A sample without a date is taken to follow the campaign by this fraction of the campaign's length.
_LIKELY_DELAY = 1 / 3
# The inputs reveal a run's family if families lie this many times further apart than builds, in squared distance.
_MIN_FAMILY_SEPARATION = 2
_DRIFT_WINDOW_LINES = 3.0  # Squared drifts are smoothed in a Gaussian window with this standard deviation.
_VARIANCE_OF_UNIFORM_TIME = 1 / 12  # of a time that is spread evenly from 0 to 1


@dataclass(frozen=True)
class Widening:
    """What `fit` learns about distances and drift. The names of the fields are keys in the model file.

    Attributes:
        gain: The factor that standardises each input for distances, [channels].
        spacing: The mean squared distance from a run to the nearest run of another block, and of another family, [2].
        period: The times of the first and the last build in seconds, [2]. They are NaN without dates.
        line_drift: The square of how much the error of each line changed over that period, [targets, lines].
        band_drift: The same for the level of each band of each target.
    """

    gain: Array
    spacing: Array
    period: Array
    line_drift: Array
    band_drift: Array

    @classmethod
    def of(cls, dataset: Dataset, build: Array, line_errors: Array, band_errors: Array) -> Self:
        """Learn from the training runs, and from held-out errors.

        Args:
            dataset: The training runs.
            build: The index of each held-out run's build among `dataset.builds`, [held-out runs].
            line_errors: Their errors, [held-out runs, targets, lines].
            band_errors: The errors of their band levels, [held-out runs, bands of all targets].
        """
        known = dataset.subsample()  # the runs of up to 200 randomly chosen blocks
        spread = np.sqrt(np.nanmean(np.nanvar(known.X, axis=0), axis=1))
        # An input that varies by less than its resolution is not magnified.
        resolution = np.nan_to_num(training_resolution(known.replace(X=np.nan_to_num(known.X))).mean(axis=1))
        gain = reciprocal(np.where(spread > 0, np.maximum(spread, resolution), 0))
        distances = _squared_distances(known, known, gain)
        spacing = [
            np.mean(np.min(distances, axis=1, where=label[:, None] != label, initial=np.inf))
            for label in (known.block, families(dataset)[np.isin(dataset.sample, known.sample)])
        ]

        time, has_dates = build_times(dataset)
        period = np.array([np.nanmin(time), np.nanmax(time)])
        progress = (time[build] - period[0]) * reciprocal(np.ptp(period))  # from 0 to 1
        slope, slope_variance = _slopes(line_errors.reshape(len(build), dataset.Y[0].size), progress, build)
        # Subtracting its variance makes a squared slope unbiased, and neighbouring lines average out the rest. A band
        # has no neighbours, so its slope is taken as it is.
        unbiased = (slope**2 - slope_variance).reshape(line_errors.shape[1:])
        line_drift = gaussian_filter1d(unbiased, _DRIFT_WINDOW_LINES).clip(0)
        band_slope, _ = _slopes(band_errors, progress, build)
        return cls(gain, np.array(spacing), period if has_dates else np.full(2, np.nan), line_drift, band_slope**2)

    def distance(self, samples: Dataset, known: Dataset) -> Array:
        """Return each sample's squared distance from the nearest of the `known` training runs."""
        return np.asarray(_squared_distances(samples, known, self.gain).min(axis=1))

    def is_of_known_family(self, distance: Array) -> Array:
        """Return whether samples at these squared distances must belong to the training families."""
        between_blocks, between_families = self.spacing
        inputs_reveal_family = between_families > _MIN_FAMILY_SEPARATION * between_blocks
        geometric_mean = np.sqrt(between_blocks * between_families)
        return np.asarray(inputs_reveal_family & (distance < geometric_mean))

    def factor(self, distance: Array, is_new_family: Array) -> Array:
        """Return the factor on each sample's interval. Half of the variance grows with the squared distance."""
        ratio = distance * reciprocal(self.spacing)[is_new_family.astype(int)]
        return np.asarray(np.sqrt((1 + np.maximum(1, ratio)) / 2))

    def standard_time(self, samples: Dataset) -> Array:
        """Return when each sample was measured, in standard deviations from the middle of the campaign."""
        seconds = np.where(np.isnat(samples.date), np.nan, samples.date.astype(float))
        progress = np.nan_to_num((seconds - self.period[0]) / np.ptp(self.period), nan=1 + _LIKELY_DELAY)
        return np.asarray((progress - 0.5) / np.sqrt(_VARIANCE_OF_UNIFORM_TIME))

    def lateness(self, samples: Dataset) -> Array:
        """Return the factor on the drifts that gives each sample's added variance.

        The held-out errors already contain the drift of one standard deviation of the time.
        """
        return np.asarray(_VARIANCE_OF_UNIFORM_TIME * np.maximum(self.standard_time(samples) ** 2 - 1, 0))


def _squared_distances(samples: Dataset, known: Dataset, gain: Array) -> Array:
    """Return the distances between standardised inputs, [samples, known runs]. A missing input counts as the mean."""
    lines = np.unique(np.linspace(0, len(known.freq) - 1, _PROBED_LINES).astype(int))
    centre = np.nanmean(known.X[..., lines], axis=0)
    new, old = (np.nan_to_num(runs.X[..., lines] - centre) * gain[:, None] for runs in (samples, known))
    return squared_distances(new.reshape(len(new), -1), old.reshape(len(old), -1))


def _slopes(errors: Array, time: Array, build: Array) -> tuple[Array, Array]:
    """Regress the builds' means of each column of `errors`, [runs, columns], on time. Return slopes and variances."""
    # Column 0 is the time, and builds without one are dropped.
    means = pd.DataFrame(np.column_stack([time, errors])).groupby(build).mean().dropna(subset=0)
    centred = (means - means.mean()).fillna(0).to_numpy()
    centred_time = centred[:, 0]
    centred_errors = centred[:, 1:]
    inverse_sum_of_squares = reciprocal(np.sum(centred_time**2))
    slope = centred_time @ centred_errors * inverse_sum_of_squares
    residuals = centred_errors - np.outer(centred_time, slope)
    residual_variance = np.sum(residuals**2, axis=0) / max(1, len(centred_time) - 2)
    return slope, residual_variance * inverse_sum_of_squares
