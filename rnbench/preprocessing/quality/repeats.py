"""Which runs are repeats of each other, and how closely they agree."""

import numpy as np
import pandas as pd

from rnbench.data import Array, Dataset
from rnbench.data.covariates import combinations


def repeat_labels(dataset: Dataset) -> Array:
    """A label for each row, shared by the runs of one build at the same set conditions."""
    return combinations([np.unique(dataset.group, return_inverse=True)[1], dataset.setting], len(dataset))


def scatter(dataset: Dataset, repeats: Array) -> Array:
    """The pooled standard deviation between repeats, `[targets, lines]`, less what logged conditions explain."""
    spread = np.full((len(dataset.targets), len(dataset.freq)), np.nan)
    logged = dataset.covariates[:, sorted(set(dataset.schema.conditions) - dataset.set_conditions.keys())]
    for index, levels in enumerate(dataset.Y.swapaxes(0, 1) if dataset.has_target else ()):
        there = ~np.isnan(levels[:, 0])
        if not (freedom := there.sum() - len(np.unique(repeats[there]))):
            continue
        residuals, causes = (_centred(own[there], repeats[there]) for own in (levels, logged))
        causes = causes[:, np.abs(causes).max(axis=0) > 1e-9]
        if 0 < 2 * causes.shape[1] < freedom:
            slopes, _, rank, _ = np.linalg.lstsq(causes, residuals)
            residuals, freedom = residuals - causes @ slopes, freedom - rank
        spread[index] = np.sqrt((residuals**2).sum(axis=0) / freedom)
    return spread


def _centred(values: Array, label: Array) -> Array:
    return np.asarray(np.nan_to_num(values - pd.DataFrame(values).groupby(label).transform("mean").to_numpy()))
