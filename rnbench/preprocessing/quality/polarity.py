"""Finds sensors whose polarity is reversed, as when an accelerometer is remounted upside down.

Reversing a sensor leaves its levels unchanged, but changes the sign of its coherency with every other sensor. So the
coherency c of every pair of sensors is correlated over the spectral lines with a reference r from other builds:

    correlation = sum(d) / (|c| |r|),  z = sum(d) / sqrt(sum(d^2)),  where d = Re(c conj(r)) at each line.

If the sign of d is random, z is approximately standard normal. Only pairs with a large correlation and a large z count
as evidence. Several sensors may be reversed together, such as two axes of a triaxial sensor, so the signs of all
sensors are estimated jointly, from the leading eigenvector of the evidence (spectral synchronisation).

The coherency is the cross-spectrum of two sensors, normalised to a magnitude of at most 1. A build is one configuration
of a vehicle, and a run or row is one measurement of it. The sensors are a dataset's measured inputs and its targets,
which are the response channels to predict. `dataset.cross` holds their coherencies, or is None.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from rnbench.data import Array, Dataset
from rnbench.utils.names import join_names

# Both thresholds are checked by benchmarks/paths/polarity.py.
_MIN_CORRELATION = 0.5
_MIN_Z = 4.0  # It takes at least 16 lines to reach this.
# This share of the evidence between the reversed sensors and the others must point to a reversal. A higher share gives
# fewer false alarms, but misses more reversals.
_MIN_CONSISTENT_SHARE = 0.8
_MIN_BUILDS = 3  # With fewer, there is no majority.
_ALIGNMENT_STEPS = 3  # The runs' signs and their sum are refined in turn. More rounds cost more time.

ReversedSensors = dict[int, list[int]]  # For each affected row, the sensors' indices in `Dataset.all_channels`.


def reversed_against_reference(dataset: Dataset, sensors: Array, reference: Array) -> ReversedSensors:
    """Find the inputs whose polarity is the opposite of that in the training runs.

    Args:
        dataset: The runs to check. A sensor that a run lacks is ignored.
        sensors: The indices of the inputs to check, [sensors].
        reference: Their mean coherencies in training, [lines, sensors, sensors].
    """
    if dataset.cross is None:
        return {}
    reversed_sensors = {}
    for row, is_recorded in enumerate(dataset.cross.recorded_mask(sensors)):
        present = np.flatnonzero(is_recorded)
        first, second = np.tril_indices(len(present), -1)
        coherencies = dataset.cross.coherency_matrix(row, sensors[present])[:, first, second]
        evidence = _evidence(coherencies, reference[:, present[first], present[second]])
        reversed_positions = present[_reversed_sensors(evidence, first, second)]
        reversed_sensors[row] = sensors[reversed_positions].tolist()
    return {row: indices for row, indices in reversed_sensors.items() if indices}


def reversed_against_majority(dataset: Dataset) -> ReversedSensors:
    """Find the inputs and targets whose polarity is the opposite of that in most other runs.

    The phase depends on conditions such as the speed, so a run is compared with other builds at the same set
    conditions. If too few builds were driven at those, it is compared with all runs.
    """
    if dataset.cross is None:
        return {}
    reversed_sensors: ReversedSensors = {}
    unchecked = np.ones(len(dataset), dtype=bool)
    settings = dataset.setting  # A label for every run, shared by the runs at the same set conditions.
    comparisons = [settings == setting for setting in np.unique(settings)]
    # Each mask selects runs to compare. The last has all runs, and decides only for those that are still unchecked.
    for is_compared in [*comparisons, np.ones(len(dataset), dtype=bool)]:
        if unchecked[is_compared].any() and len(np.unique(dataset.group[is_compared])) >= _MIN_BUILDS:
            result = _reversed_among(dataset, np.flatnonzero(is_compared))
            reversed_sensors |= {row: indices for row, indices in result.items() if unchecked[row]}
            unchecked[is_compared] = False
    return reversed_sensors


def without_cross_spectra_of(dataset: Dataset, reversed_sensors: ReversedSensors) -> Dataset:
    """Mark the cross-spectra of the affected runs as missing, so that models use only their levels."""
    if dataset.cross is None or not reversed_sensors:
        return dataset
    recorded = dataset.cross.recorded.copy()
    recorded[list(reversed_sensors)] = False
    return dataset.replace(cross=replace(dataset.cross, recorded=recorded))


def describe_reversed(dataset: Dataset, reversed_sensors: Mapping[int, Sequence[int]], reference: str) -> Iterator[str]:
    """Yield a sentence for every set of reversed sensors. `reference` names the runs that they were compared with."""
    runs_by_sensors = defaultdict(list)
    for row, indices in sorted(reversed_sensors.items()):
        runs_by_sensors[tuple(sorted(indices))].append(str(dataset.sample[row]))
    for sensors, runs in runs_by_sensors.items():
        names = join_names([dataset.all_channels[index].name for index in sensors], 4)
        yield (
            f"The polarity of {names} is reversed relative to the other sensors in {len(runs)} of {len(dataset)} runs "
            f"({join_names(runs, 4)}), compared with {reference}. Check the mounting direction and the wiring."
        )


def polarity_findings(dataset: Dataset) -> list[tuple[str, str]]:
    """Return the name of this quality check and a message, for every set of reversed sensors."""
    messages = describe_reversed(dataset, reversed_against_majority(dataset), "the other runs")
    return [("polarity", f"{message} Until then, only the levels of these runs are used.") for message in messages]


def _reversed_among(dataset: Dataset, rows: Array) -> ReversedSensors:
    """Compare each of these rows with those of the other builds among them."""
    cross = dataset.cross
    assert cross is not None
    # Here the sensors are numbered with the inputs that have cross-spectra first, and then the targets.
    # `channel_indices` converts those numbers to indices in `Dataset.all_channels`.
    input_count = len(cross.channels)
    target_count = cross.heard.shape[1]
    channel_indices = np.concatenate([cross.channels, len(dataset.channels) + np.arange(target_count)])
    # `recorded` marks the inputs that each run has cross-spectra for, and `heard` marks the targets.
    is_recorded = np.hstack([cross.recorded, cross.heard])[rows]
    first, second = np.tril_indices(len(channel_indices), -1)
    is_stored = second < input_count  # Pairs of targets are not stored.
    first = first[is_stored]
    second = second[is_stored]
    _, builds = np.unique(dataset.group[rows], return_inverse=True)

    evidence = np.zeros((len(rows), len(first)))
    for pair, (one, other) in enumerate(zip(first, second, strict=True)):
        # The pairs of two inputs come first, in the order in which they are stored. `pairs` is [rows, lines, pairs],
        # `with_targets` is [rows, targets, lines, inputs], and the result is [rows, lines].
        if one < input_count:
            coherencies = cross.pairs[rows, :, pair]
        else:
            coherencies = cross.with_targets[rows, one - input_count, :, other]
        has_both = is_recorded[:, one] & is_recorded[:, other]
        if len(np.unique(builds[has_both])) >= _MIN_BUILDS:
            references = _majority_references(coherencies[has_both], builds[has_both])
            evidence[has_both, pair] = _evidence(coherencies[has_both].T, references.T)

    indices_by_run = [_reversed_sensors(run_evidence, first, second) for run_evidence in evidence]
    runs = zip(rows.tolist(), indices_by_run, strict=True)
    return {row: channel_indices[indices].tolist() for row, indices in runs if len(indices)}


def _majority_references(coherencies: Array, builds: Array) -> Array:
    """Sum one pair's coherencies over the other builds, in the polarity that most runs have.

    The runs' signs are aligned first, because a plain sum would cancel if half of them were reversed.

    Args:
        coherencies: [runs, lines].
        builds: Each run's build as an index, [runs].

    Returns:
        A reference for each run, [runs, lines].
    """
    # The run with the strongest coherency is the first estimate of the sum.
    total = coherencies[np.linalg.norm(coherencies, axis=1).argmax()]
    for _ in range(_ALIGNMENT_STEPS):
        signs = np.where((coherencies @ total.conj()).real < 0, -1, 1).astype(np.float32)
        total = signs @ coherencies
    majority = np.sign(signs.sum()) or signs[0]  # In a tie, the first run decides.
    aligned = majority * signs[:, None] * coherencies
    build_totals = np.zeros((builds.max() + 1, aligned.shape[1]), dtype=aligned.dtype)
    np.add.at(build_totals, builds, aligned)
    return np.asarray(build_totals.sum(axis=0) - build_totals[builds])


def _evidence(coherencies: Array, references: Array) -> Array:
    """Return the signed evidence for every column of two [lines, columns] arrays, or zero if it is not significant.

    The evidence is z times the squared correlation. This gives less weight to pairs whose phase varies between runs,
    as that between the front and rear axles does with the speed.
    """
    products = (coherencies * references.conj()).real.astype(float)
    agreement = products.sum(axis=0)
    norms = np.linalg.norm(coherencies, axis=0) * np.linalg.norm(references, axis=0)
    with np.errstate(invalid="ignore", divide="ignore"):
        correlation = agreement / norms
        z = agreement / np.linalg.norm(products, axis=0)
    return np.where((np.abs(correlation) > _MIN_CORRELATION) & (np.abs(z) > _MIN_Z), z * correlation**2, 0.0)


def _reversed_sensors(evidence: Array, first: Array, second: Array) -> Array:
    """Return the indices of the sensors whose reversal explains the evidence of the pairs (`first`, `second`).

    Only relative polarity can be measured. In every group of coherent sensors, the smaller side counts as reversed.

    All three arguments are [pairs]. Positive evidence says that the two sensors have their usual relative polarity, and
    negative evidence that one of them is reversed. In every pair, `first` is the larger index.
    """
    if not (evidence < 0).any():
        return np.arange(0)
    from scipy.sparse.csgraph import connected_components

    matrix = np.zeros((first.max() + 1, first.max() + 1))
    matrix[first, second] = evidence
    matrix[second, first] = evidence
    is_reversed = np.zeros(len(matrix), dtype=bool)
    group_count, groups = connected_components(matrix != 0, directed=False)
    for group in range(group_count):
        members = np.flatnonzero(groups == group)
        group_evidence = matrix[np.ix_(members, members)]
        _, eigenvectors = np.linalg.eigh(group_evidence)
        # The signs of the leading eigenvector divide the sensors into two sides. Its overall sign is arbitrary, so each
        # is compared with that of the first sensor.
        side = (eigenvectors[:, -1] > 0) != (eigenvectors[0, -1] > 0)
        if 2 * side.sum() > len(side):
            side = ~side
        between_sides = group_evidence[np.ix_(side, ~side)]
        if -between_sides.clip(max=0).sum() > _MIN_CONSISTENT_SHARE * np.abs(between_sides).sum():
            is_reversed[members[side]] = True
    return np.flatnonzero(is_reversed)
