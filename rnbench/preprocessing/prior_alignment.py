"""Prepares prior data for training: the runs of other vehicles, in the schema of the new one.

Two vehicles differ in their mean spectra far more than their builds do. So only the changes between a source's builds
are used, and the mean spectra are always the new vehicle's.

A source is one dataset of prior data. It has the new vehicle's schema, which means the same channels and spectral lines
(frequencies). A build is one prototype, and a run or row is one measurement of it. A dataset's `spectra` are its inputs
`X` and its microphones `Y` together, [rows, channels, lines]. They are NaN where a run lacks a channel, and `missing`
says where that is, [rows, channels]. Its `covariates` are values such as the speed of each run, [rows, covariates].
"""

from collections.abc import Sequence

import numpy as np

from rnbench.data import Array, Dataset
from rnbench.preprocessing.imputation import impute_missing

# Stands in for a channel that a source lacks in all runs. Any constant would do, and 1 is valid in every unit.
_ABSENT_VALUE = 1.0


def mean_spectra(spectra: Array) -> Array:
    """Average spectra [rows, channels, lines] over the rows that have them. A channel that none has is NaN."""
    counts = np.sum(~np.isnan(spectra), axis=0)
    return np.asarray(np.nansum(spectra, axis=0) / np.where(counts, counts, np.nan))


def with_absent_channels_constant(source: Dataset) -> Dataset:
    """Give each channel that is missing from all runs one constant value, from which a model learns no effect."""
    is_absent = np.asarray(source.missing.all(axis=0))
    return source.with_spectra(np.where(is_absent[:, None], _ABSENT_VALUE, source.spectra))


def pooled_around(train: Dataset, sources: Sequence[Dataset]) -> Dataset:
    """Join the runs of several sources, each shifted to the mean spectra of the new vehicle's training runs.

    The result is the set on which a network is pre-trained. A gap in a source is imputed from that source's own runs.
    The cross-spectra, which hold the phase between channels, are dropped because no network uses them.
    """
    new_mean = mean_spectra(train.spectra)
    shifted = []
    for source in sources:
        filled = with_absent_channels_constant(source.without_cross_spectra())
        reference_runs = filled.subsample()  # A limited number of runs, from which the gaps are estimated.
        spectra = impute_missing(filled, reference_runs).spectra
        shifted.append(filled.with_spectra(spectra - spectra.mean(axis=0) + new_mean))
    return joined(shifted)


def joined(datasets: Sequence[Dataset]) -> Dataset:
    """Concatenate the rows of datasets that have one schema. In the result, every row counts as a build of its own."""
    names = ("X", "Y", "covariates")
    arrays = {name: np.concatenate([getattr(dataset, name) for dataset in datasets]) for name in names}
    return Dataset.from_arrays(arrays, datasets[0].schema)
