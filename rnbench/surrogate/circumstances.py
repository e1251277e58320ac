"""What differed between builds apart from their parts: conditions, factors, and the time of testing."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.linalg import eigh, orth
from scipy.sparse import csr_array

from rnbench.data import Array
from rnbench.data.covariates import Covariate, label_combinations, set_points, snap_to_nearest

ORDER = "the order of testing"
_MOST_SETTINGS = 100


@dataclass(frozen=True)
class Circumstances:
    """Of some runs. A condition that changes within builds is measured there, and so cannot pass for a part.

    Whatever changes mostly between builds has columns in `between`, to be weighed against the parts.
    """

    builds: Array  # those that have runs here
    between: dict[str, Array]  # [builds, columns] by name, with a mean of zero and a total variance of one
    _mean: csr_array  # [builds, runs]
    _imbalance: Array  # [builds, features]: how each build's conditions differ from the usual
    _effects: Array  # [features, runs]: gives their effects from differences within builds

    @classmethod
    def of(cls, covariates: Sequence[Covariate], values: Array, build: Array, time: Array) -> Self:
        """From each run's `values[runs, covariates]` and the number of its `build`, and every build's `time`."""
        builds, place, runs = np.unique(build, return_inverse=True, return_counts=True)
        mean = csr_array((1 / runs[place], (place, np.arange(len(place)))))
        between, within, settings = {}, [np.empty((len(build), 0))], []
        for covariate, own in zip(covariates, values.T, strict=True):
            if covariate.role == "factor":
                between[covariate.name] = factor_columns(covariate, each := factor_by_build(own, place), each)
                continue
            if len(points := set_points(covariate, own, build)):
                settings.append(own := snap_to_nearest(own, points))
            inside, outside = _divided(_columns(own, points), mean, place)
            between[covariate.name] = mean @ outside
            within.append(inside)
        if len(settings) > 1 and (together := label_combinations(settings, len(build))).max() < _MOST_SETTINGS:
            within.append(_divided(_columns(together, np.unique(together)), mean, place)[0])
        between[ORDER] = _columns(time[builds], np.empty(0))
        features = np.hstack(within)
        usual = mean @ features
        standard = {name: (own - own.mean(axis=0)) / size for name, own in between.items() if (size := spread(own))}
        return cls(builds, standard, mean, usual - usual.mean(axis=0), np.linalg.pinv(features - usual[place], 1e-8))

    def by_build(self, values: Array) -> Array:
        """Each build's mean of `values[runs, ...]`, as if all builds had been driven under the same conditions."""
        flat = values.reshape(len(values), -1)
        means = self._mean @ flat - self._imbalance @ (self._effects @ flat)
        return np.reshape(means, (len(means), *values.shape[1:]))


def spread(columns: Array) -> float:
    """The root of their total variance, or zero if that is only rounding."""
    size = float(np.sqrt(columns.var(axis=0).sum()))
    return size if size > 1e-9 * np.abs(columns).max(initial=0) else 0.0


def factor_columns(factor: Covariate, values: Array, tested: Array) -> Array:
    """A column for a number, or one for each category that was `tested`. One that is not known is their mean."""
    points = np.unique(tested[~np.isnan(tested)]) if factor.categories else np.empty(0)
    return np.where(np.isnan(values)[:, None], _columns(tested, points).mean(axis=0), _columns(values, points))


def factor_by_build(values: Array, place: Array) -> Array:
    """A factor's value for each build, though some of its runs may not state it."""
    highest = np.full(place.max() + 1, np.nan)
    np.fmax.at(highest, place, values)
    return highest


def _columns(values: Array, points: Array) -> Array:
    """A column for each of the `points`, or without any the values themselves. One that is not known is the mean."""
    known = ~np.isnan(values)
    columns = (values[:, None] == points if len(points) else values[:, None]).astype(float)
    columns[~known] = columns[known].mean(axis=0) if known.any() else 0.0
    return columns


def _divided(columns: Array, mean: csr_array, place: Array) -> tuple[Array, Array]:
    """The blends of `columns[runs, columns]` that vary mostly within builds, and those that vary mostly between."""
    basis = orth(columns - columns.mean(axis=0), 1e-8) if spread(columns) else columns[:, :0]
    within = basis - (mean @ basis)[place]
    share, blends = eigh(within.T @ within)
    return basis @ blends[:, share >= 0.5], basis @ blends[:, share < 0.5]
