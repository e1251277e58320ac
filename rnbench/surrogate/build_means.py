"""Averages the runs of each build as if all builds had been driven under the same conditions.

A build is one prototype, and a run is one measurement of it. A condition says how a run was driven, such as its speed.
Where a condition changes within builds, its effect is measured there by a fixed-effects regression, so it cannot be
mistaken for that of a part. Where it changes mostly between builds, it is left to the posterior as one more cause.
"""

from collections.abc import Mapping

import numpy as np
from scipy.linalg import eigh, orth
from scipy.sparse import csr_array

from rnbench.data import Array
from rnbench.data.covariates import Covariate, label_combinations, set_points, snap_to_nearest

# Each combination of set points, such as 80 km/h on a rough road, gets an effect of its own, up to this many.
_MAX_COMBINATIONS = 100
_RANK_TOLERANCE = 1e-8
_ROUNDING = 1e-9  # as a fraction of the largest value


class BuildMeans:
    """The fixed-effects regression for some runs.

    Args:
        conditions: Each run's value of each condition, [runs].
        build: The index of each run's build, [runs].

    Attributes:
        builds: The indices of the builds that have runs here, in increasing order.
        runs: The number of runs of each.
        between: The columns of each condition that changes mostly between builds, by its name, [builds, columns].
    """

    def __init__(self, conditions: Mapping[Covariate, Array], build: Array) -> None:
        self.builds, self._row_of_run, self.runs = np.unique(build, return_inverse=True, return_counts=True)
        # Multiplying by this matrix, [builds, runs], averages over the runs of each build.
        self._averaging = csr_array((1 / self.runs[self._row_of_run], (self._row_of_run, np.arange(len(build)))))
        self.between: dict[str, Array] = {}
        within_columns = [np.empty((len(build), 0))]
        set_values = []
        for condition, values in conditions.items():
            # A condition that was set, and not only logged, has a few set points, and an effect at each.
            points = set_points(condition, values, build)
            if len(points):
                values = snap_to_nearest(values, points)
                set_values.append(values)
            within, between = self._within_and_between(encode(values, points))
            within_columns.append(within)
            if between.size:
                self.between[condition.name] = self._averaging @ between
        combination = label_combinations(set_values, len(build))
        if len(set_values) > 1 and combination.max() < _MAX_COMBINATIONS:
            within_columns.append(self._within_and_between(encode(combination, np.unique(combination)))[0])

        features = np.hstack(within_columns)
        self._centred_features = features - (self._averaging @ features).mean(axis=0)  # [runs, features]
        self._regression = np.linalg.pinv(self._minus_build_mean(features), _RANK_TOLERANCE)  # [features, runs]

    def split(self, spectra: Array) -> tuple[Array, Array]:
        """Remove the conditions' effects from the runs' spectra, [runs, lines].

        Returns:
            Each build's mean under the average conditions, [builds, lines], and each run's deviation from it.
        """
        adjusted = spectra - self._centred_features @ (self._regression @ spectra)
        return self._averaging @ adjusted, self._minus_build_mean(adjusted)

    def _minus_build_mean(self, values: Array) -> Array:
        return np.asarray(values - (self._averaging @ values)[self._row_of_run])

    def _within_and_between(self, columns: Array) -> tuple[Array, Array]:
        """Return the combinations of the columns, [runs, columns], that vary mostly within builds, and the others."""
        basis = orth(columns - columns.mean(axis=0), _RANK_TOLERANCE) if total_sd(columns) else columns[:, :0]
        within = self._minus_build_mean(basis)
        # The basis is orthonormal, so each eigenvalue is the share of one combination's variance that is within builds.
        share_within, combinations = eigh(within.T @ within)
        return basis @ combinations[:, share_within >= 0.5], basis @ combinations[:, share_within < 0.5]


def encode(values: Array, categories: Array) -> Array:
    """Return a one-hot column for each category or, without any, the values as one column, [rows, columns].

    A row whose value is NaN gets the mean of the others.
    """
    is_known = ~np.isnan(values)
    columns = (values[:, None] == categories if len(categories) else values[:, None]).astype(float)
    columns[~is_known] = columns[is_known].mean(axis=0) if is_known.any() else 0.0
    return columns


def total_sd(columns: Array) -> float:
    """Return the root of the columns' summed variances, or zero if that is only rounding."""
    sd = float(np.sqrt(columns.var(axis=0).sum()))
    return sd if sd > _ROUNDING * np.abs(columns).max(initial=0) else 0.0
