"""How much more a model errs on a sample that is unlike its held-out builds: far off, of a new family, or later."""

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

_PROBED_LINES = 16
# A sample without a date is taken to follow the campaign by this share of its length.
_LIKELY_DELAY = 1 / 3
# Families can be told by their inputs if they lie so much further apart, in squared distance, than builds do.
_APART = 2


@dataclass(frozen=True)
class Widening:
    """What `fit` learns of it. Arrays of two are for a build of a known family, and then of a new one."""

    gain: Array  # [channels], which scales the inputs for distances
    spacing: Array  # [2]: the usual squared distance from a held-out run to the nearest that trained
    period: Array  # the first and last build's time in seconds; NaN without dates
    line_drift: Array  # [targets, lines]: the squared change of the error over that period
    band_drift: Array  # [target_bands]

    @classmethod
    def of(cls, samples: Dataset, build: Array, spectra: Array, levels: Array) -> Self:
        """From the held-out errors of `spectra` and `levels`, and each one's place in `samples.builds`."""
        known, (time, dated) = samples.subsample(), build_times(samples)
        spread = np.sqrt(np.nanmean(np.nanvar(known.X, axis=0), axis=1))
        least = np.nan_to_num(training_resolution(known.replace(X=np.nan_to_num(known.X))).mean(axis=1))
        gain = reciprocal(np.where(spread > 0, np.maximum(spread, least), 0))
        distances = _distances(known, known, gain)
        spacing = [
            np.mean(np.min(distances, axis=1, where=label[:, None] != label, initial=np.inf))
            for label in (known.block, families(samples)[np.isin(samples.sample, known.sample)])
        ]
        period = np.array([np.nanmin(time), np.nanmax(time)])
        share = (time[build] - period[0]) * reciprocal(np.ptp(period))
        slope, variance = _slopes(spectra.reshape(len(build), -1), share, build)
        # Neighbouring lines can tell a drift from chance. A band has only itself, so its slope is taken as it is.
        lines = gaussian_filter1d((slope**2 - variance).reshape(spectra.shape[1:]), 3.0).clip(0)
        drifts = lines, _slopes(levels, share, build)[0] ** 2
        return cls(gain, np.array(spacing), period if dated else np.full(2, np.nan), *drifts)

    def distance(self, samples: Dataset, known: Dataset) -> Array:
        """Each sample's squared distance from the nearest `known` run."""
        return np.asarray(_distances(samples, known, self.gain).min(axis=1))

    def seems_related(self, distance: Array) -> Array:
        """Whether samples at these distances must be of the training families."""
        return np.asarray((self.spacing[1] > _APART * self.spacing[0]) & (distance < np.sqrt(self.spacing.prod())))

    def factor(self, distance: Array, new_family: Array) -> Array:
        """On the interval. Half of the squared error is taken to grow with the squared distance beyond the usual."""
        ratio = distance * reciprocal(self.spacing)[new_family.astype(int)]
        return np.asarray(np.sqrt((1 + np.maximum(1, ratio)) / 2))

    def lateness(self, samples: Dataset) -> Array:
        """What multiplies the drifts, for each sample, beyond what the held-out errors hold already."""
        time = np.where(np.isnat(samples.date), np.nan, samples.date.astype(float))
        share = np.nan_to_num((time - self.period[0]) / np.ptp(self.period), nan=1 + _LIKELY_DELAY)
        return np.asarray(np.maximum((share - 0.5) ** 2 - 1 / 12, 0))


def _distances(samples: Dataset, known: Dataset, gain: Array) -> Array:
    """Squared, `[samples, known]`, over a few lines. A gap counts as the usual value."""
    lines = np.unique(np.linspace(0, len(known.freq) - 1, _PROBED_LINES).astype(int))
    centre = np.nanmean(known.X[..., lines], axis=0)
    new, old = (np.nan_to_num(own.X[..., lines] - centre) * gain[:, None] for own in (samples, known))
    return squared_distances(new.reshape(len(new), -1), old.reshape(len(old), -1))


def _slopes(errors: Array, time: Array, build: Array) -> tuple[Array, Array]:
    """Of each column of `errors` against time, over the builds' means, and the variance of each slope."""
    means = pd.DataFrame(np.column_stack([time, errors])).groupby(build).mean().dropna(subset=0)
    centred = (means - means.mean()).fillna(0).to_numpy()
    time, errors, inverse = centred[:, 0], centred[:, 1:], reciprocal(np.sum(centred[:, 0] ** 2))
    slope = time @ errors * inverse
    scatter = np.sum((errors - time[:, None] * slope) ** 2, axis=0) / max(1, len(time) - 2)
    return slope, scatter * inverse
