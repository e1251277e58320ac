"""Repeatability: how closely the runs of one build agree when they are driven at the same set conditions.

Such runs are called repeats. A set condition, such as the speed, is controlled. A logged condition, such as the
temperature, is only recorded, and so varies between repeats.

A build is one configuration of a vehicle, and a run or row is one measurement of it. In a dataset, `group` names every
run's build, and `setting` is a label that runs at the same set conditions share. `Y` holds the spectra of the targets,
which are the response channels to predict, [runs, targets, lines].
"""

import numpy as np
import pandas as pd

from rnbench.data import Array, Dataset
from rnbench.data.covariates import label_combinations

# A logged condition that varies less than this between repeats, in its own unit, is constant apart from rounding.
_MIN_VARIATION = 1e-9


def repeat_labels(dataset: Dataset) -> Array:
    """Return an integer label for every row, shared by the runs of one build at the same set conditions."""
    _, build_of_run = np.unique(dataset.group, return_inverse=True)
    return label_combinations([build_of_run, dataset.setting], len(dataset))


def repeatability_sd(dataset: Dataset) -> Array:
    """Estimate the pooled standard deviation between repeats, after removing the linear effect of logged conditions.

    This is the residual standard deviation of an analysis of covariance at every line:

        sd = sqrt(sum of squared residuals / (runs - sets of repeats - fitted slopes))

    Returns:
        The standard deviation in the targets' unit, [targets, lines]. It is NaN for a target that has no repeats.
    """
    sd = np.full((len(dataset.targets), len(dataset.freq)), np.nan)
    if not dataset.has_target:
        return sd
    repeats = repeat_labels(dataset)
    # Both sets hold indices of columns in `dataset.covariates`, [runs, covariates].
    logged_indices = sorted(set(dataset.schema.conditions) - dataset.set_conditions.keys())
    logged_conditions = dataset.covariates[:, logged_indices]
    for index, levels in enumerate(dataset.Y.swapaxes(0, 1)):
        is_measured = ~np.isnan(levels[:, 0])
        labels = repeats[is_measured]
        degrees_of_freedom = is_measured.sum() - len(np.unique(labels))
        if not degrees_of_freedom:
            continue
        residuals = _subtract_group_means(levels[is_measured], labels)
        regressors = _subtract_group_means(logged_conditions[is_measured], labels)
        regressors = regressors[:, np.abs(regressors).max(axis=0) > _MIN_VARIATION]
        # The slopes are fitted only if they use up less than half of the degrees of freedom.
        if 0 < 2 * regressors.shape[1] < degrees_of_freedom:
            slopes, _, rank, _ = np.linalg.lstsq(regressors, residuals)
            residuals = residuals - regressors @ slopes
            degrees_of_freedom -= rank
        sd[index] = np.sqrt((residuals**2).sum(axis=0) / degrees_of_freedom)
    return sd


def _subtract_group_means(values: Array, labels: Array) -> Array:
    """Centre `values`, [runs, columns], within the runs that share a label. An unknown value becomes zero."""
    group_means = pd.DataFrame(values).groupby(labels).transform("mean").to_numpy()
    return np.asarray(np.nan_to_num(values - group_means))
