"""Finds the runs of one dataset that are copies of runs of another, whatever their names, order, units and lines.

Every measured spectrum has a fine structure of its own, because its estimate is noisy. A copy shares that structure. A
second measurement does not, even one of the same design. So two runs are compared by the curvature of their microphone
spectra, which is the second difference along the lines. It ignores any smooth change, such as another dB reference or
frequency weighting. A run is a copy if it is far closer to a run of the other dataset than either of them is to any
other run of its own dataset (a nearest-neighbour ratio test).

A run or row is one measurement of a build, which is one configuration of a vehicle. A line is one frequency, and a
target is a microphone. `Y` holds the targets' spectra, [rows, targets, lines], and a missing one is NaN. `prior_data`
uses this module to refuse data of another vehicle that holds runs of the new one, which would be data leakage.
"""

from collections.abc import Callable, Iterator
from itertools import product

import numpy as np

from rnbench.data import Array, Dataset
from rnbench.fits.line_conversion import covered_lines, interpolate, rebin_levels

NO_COPY = -1

# A copy is closer to its original than this share of the distance between distinct runs. Two independent runs of one
# build have a ratio near 1. In public data of a rotor rig, which was measured under two loads, the smallest ratio
# between the loads is above 0.6.
_MAX_DISTANCE_RATIO = 0.5
# If there is only one original, the distance between distinct runs is taken as this share of the norm of its curvature.
_DISTANCE_OF_SINGLE_RUNS = 0.25
# With fewer lines in common than this, two spectra may have the same curvature by chance.
_MIN_LINES = 12
# The relative change of a value that storing it as float32, or printing it with six digits, may cause.
_RELATIVE_TOLERANCE = 1e-5


def find_copies(dataset: Dataset, originals: Dataset) -> Array:
    """Return for each run of `dataset` the row of `originals` that it is a copy of, or `NO_COPY`, [rows].

    Every microphone is compared with every other, so their names do not matter.
    """
    original_of_row = np.full(len(dataset), NO_COPY)
    if not originals.has_target:
        return original_of_row
    for target, original_target in product(range(len(dataset.targets)), range(len(originals.targets))):
        rows = np.flatnonzero(~np.isnan(dataset.Y[:, target, 0]))
        original_rows = np.flatnonzero(~np.isnan(originals.Y[:, original_target, 0]))
        if not len(rows) or not len(original_rows):
            continue
        pair = (dataset.of_target(target).take(rows), originals.of_target(original_target).take(original_rows))
        for spectra, original_spectra in _on_common_lines(*pair):
            compare = _same_curvature if spectra.shape[1] >= _MIN_LINES else _same_values
            is_copy, nearest = compare(spectra, original_spectra)
            original_of_row[rows[is_copy]] = original_rows[nearest[is_copy]]
    return original_of_row


def _on_common_lines(first: Dataset, second: Dataset) -> Iterator[tuple[Array, Array]]:
    """Yield the spectra of both datasets, [rows, lines], on the coarser lines of the range that they share.

    A copy may have been made by summing the power of lines, or by picking or interpolating them. Both are tried.
    """
    in_second = covered_lines(second.freq, first.freq)
    in_first = covered_lines(first.freq, second.freq)
    grids = [(first.freq, in_second), (second.freq, in_first)]
    coarse_line_count = min(is_shared.sum() for _, is_shared in grids)
    are_levels = first.target.in_db or second.target.in_db
    conversions: list[Callable[[Array, Array, Array], Array]] = [interpolate]
    if are_levels:
        conversions.append(rebin_levels)
    for (freq, is_shared), convert in product(grids, conversions):
        # Lines of the same spacing may be shifted against each other. Then either dataset's may be the original ones.
        # The shift can also put one more line into the shared range.
        if 0 < is_shared.sum() <= coarse_line_count + 1:
            spectra = [convert(_values(dataset, are_levels), dataset.freq, freq) for dataset in (first, second)]
            yield spectra[0][:, is_shared], spectra[1][:, is_shared]


def _values(dataset: Dataset, as_levels: bool) -> Array:
    """Return the spectra of a dataset's only target, [rows, lines]. Amplitudes become dB if levels are asked for."""
    if as_levels and not dataset.target.in_db:
        return np.asarray(20 * np.log10(np.abs(dataset.y) + 1e-100))  # The addend keeps the level of zero finite.
    return dataset.y


def _same_curvature(spectra: Array, originals: Array) -> tuple[Array, Array]:
    """Return whether each spectrum is a copy, and the index of its nearest original, each [rows]."""
    from scipy.spatial.distance import cdist

    curvature = np.diff(spectra, n=2)
    original_curvature = np.diff(originals, n=2)
    distances = cdist(curvature, original_curvature)
    nearest = distances.argmin(axis=1)
    # Differences below this are floating-point errors.
    tolerance = _RELATIVE_TOLERANCE * np.linalg.norm(originals, axis=1).mean()
    if len(originals) == 1:
        between_originals = _DISTANCE_OF_SINGLE_RUNS * np.linalg.norm(original_curvature, axis=1)
    else:
        between_originals = _distance_to_neighbour(original_curvature, tolerance)
    if np.isinf(between_originals).any():  # They differ smoothly, so only their values identify them.
        return _same_values(spectra, originals)
    between_distinct_runs = np.minimum(between_originals[nearest], _distance_to_neighbour(curvature, tolerance))
    return distances.min(axis=1) < _MAX_DISTANCE_RATIO * between_distinct_runs, nearest


def _distance_to_neighbour(points: Array, tolerance: float) -> Array:
    """Return each row's distance to the nearest row that differs from it, or infinity if none does, [rows]."""
    from scipy.spatial.distance import cdist

    distances = cdist(points, points)
    return np.asarray(np.where(distances > tolerance, distances, np.inf).min(axis=1))


def _same_values(spectra: Array, originals: Array) -> tuple[Array, Array]:
    """Compare spectra that have no fine structure to tell them by. The result is that of `_same_curvature`.

    One or two rounded values may be equal by chance. So such spectra count only if most of the smaller set are equal.
    """
    from scipy.spatial.distance import cdist

    distances = cdist(spectra, originals, "chebyshev")
    is_copy = distances.min(axis=1) <= _RELATIVE_TOLERANCE * np.abs(spectra).max(axis=1)
    may_be_chance = spectra.shape[1] <= 2 and 2 * is_copy.sum() <= min(len(spectra), len(originals))
    return is_copy & (not may_be_chance), distances.argmin(axis=1)
