"""The baseline `otpa`: operational transfer path analysis (OTPA), as it is usually run.

OTPA finds one complex transfer h for each sensor and spectral line, whatever parts a build has. With S the sensors'
cross-spectral matrix and s their cross-spectra with the target, both summed over all training runs,

    h = S^+ s

The pseudo-inverse S^+ drops the small singular values of S, which are mostly noise. The result is a `TransferPaths`
model in which no path runs through a part.

A row is one run (measurement) of a build, which is a vehicle with one set of parts. A line is one frequency, and the
target is the channel to predict, usually a microphone. A sensor is an input channel that measures motion. A coherency
is a cross-spectrum divided by the amplitudes of its two channels. Preprocessing has subtracted the effect of the
driving conditions, such as the speed, from the levels. This physical model adds it again before it fits. ^H is the
conjugate transpose.

References:
    D. de Klerk and A. Ossipov, "Operational transfer path analysis: Theory, guidelines and tire noise application",
    Mechanical Systems and Signal Processing, 2010.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rnbench.data import Array, Dataset
from rnbench.data.cross_spectra import CrossSpectra
from rnbench.data.splits import FOLDS, grouped_split
from rnbench.models.paths.layout import NO_CROSS_SPECTRA_MESSAGE, Layout, usable_rows_and_sensors
from rnbench.models.paths.transfers import (
    PROPORTIONAL_NOISE_SOURCE,
    TransferPaths,
    measured_inputs,
    output_power,
    target_condition_effect,
)
from rnbench.utils.errors import ModelError

# The cut-offs to try. A singular value that lies this far below the largest one is dropped.
_CUTOFFS_DB = np.array([10.0, 15, 20, 25, 30, 40, 50])
# The residual power is at least this fraction of the target's power, so that predicted levels stay finite.
_MIN_RESIDUAL_FRACTION = 1e-6


def otpa(train: Dataset) -> TransferPaths:
    """Fit OTPA by truncated least squares, with the cut-off that predicts held-out builds best.

    The power that the sensors leave unexplained in training is added to predictions, scaled to the run's conditions.

    Args:
        train: Complete training runs with one target.

    Raises:
        ModelError: If no run has cross-spectra with the target.
    """
    rows, sensors = usable_rows_and_sensors(train)
    if train.cross is None or not len(sensors):
        raise ModelError(NO_CROSS_SPECTRA_MESSAGE)
    runs = _ScaledRuns(train, train.cross, rows, np.sort(sensors))
    sums = runs.summed_spectra(rows)
    best = np.argmin(_held_out_errors(runs, sums, rows, train.block))
    # The residual power is the part of the target's power that the sensors do not explain.
    transfers, residual_powers = _solve_for_all_cutoffs(sums)
    # The model has four sources of residual power, [sources, lines]. OTPA uses only the noise that changes with the
    # conditions as the target does.
    residual_weights = np.zeros_like(runs.unfitted.residual_weights)
    residual_weights[PROPORTIONAL_NOISE_SOURCE] = residual_powers[best] / runs.condition_factor[rows].sum(axis=0)
    return replace(runs.unfitted, transfer=transfers[best], residual_weights=residual_weights)


class _SummedSpectra(NamedTuple):
    """Sums over some runs.

    Attributes:
        motion: The sensors' cross-spectra S, [lines, sensors, sensors].
        with_target: The sensors' cross-spectra s with the target, [lines, sensors].
        target_power: The target's power, [lines].
    """

    motion: Array
    with_target: Array
    target_power: Array


class _ScaledRuns:
    """The training runs, scaled so that the mean level of the usable `rows` is 0 dB.

    Attributes:
        unfitted: The model with this scaling, and without transfers.
        target_power: The target's power, [all rows, lines].
        condition_factor: The factor by which each run's conditions raise the target's power, [all rows, lines].
    """

    def __init__(self, train: Dataset, cross: CrossSpectra, rows: Array, sensors: Array) -> None:
        self._cross = cross
        self._sensors = sensors
        self._inputs = measured_inputs(train)
        condition_effect = target_condition_effect(train)
        target_levels = train.y + condition_effect
        reference_level = target_levels[rows].mean(axis=0)
        # The singular values must compare like with like, so all sensors of one quantity share one scale.
        # `measures` is a channel's quantity, such as "acceleration". The gain is in dB, and is added to the levels.
        quantities = np.array([train.channels[index].measures for index in sensors])
        sensor_gain = np.empty((len(sensors), len(train.freq)))
        for quantity in np.unique(quantities):
            has_quantity = quantities == quantity
            sensor_gain[has_quantity] = -self._inputs[np.ix_(rows, sensors[has_quantity])].mean(axis=(0, 1))

        # A layout lists the paths from the sensors to the target. Here there is one for each sensor.
        layout = Layout.for_sensors(train, sensors, with_parts=False)
        self.unfitted = TransferPaths.unfitted(
            layout, reference_level, sensor_gain, cross.mean_coherency(rows, sensors)
        )
        self.target_power: Array = 10 ** ((target_levels - reference_level) / 10)
        self.condition_factor: Array = 10 ** (condition_effect / 10)

    def motion(self, row: int) -> Array:
        """Return the sensors' cross-spectra in one run, [lines, sensors, sensors]."""
        return self.unfitted.motion(self._inputs[row], self._cross.coherency_matrix(row, self._sensors))

    def summed_spectra(self, rows: Array) -> _SummedSpectra:
        """Add up the spectra of the runs with these indices."""
        motion = sum(self.motion(row) for row in rows)
        with_target = sum(self._with_target(row) for row in rows)
        return _SummedSpectra(np.asarray(motion), np.asarray(with_target), self.target_power[rows].sum(axis=0))

    def _with_target(self, row: int) -> Array:
        """Return the sensors' cross-spectra with the target in one run, [lines, sensors]."""
        coherency = self._cross.target_coherency(row, self._sensors)
        target_amplitude = np.sqrt(self.target_power[row, :, None])
        return np.asarray(coherency * self.unfitted.amplitudes(self._inputs[row]) * target_amplitude)


def _held_out_errors(runs: _ScaledRuns, sums: _SummedSpectra, rows: Array, block: Array) -> Array:
    """Return the cross-validated squared error of the log power for each cut-off. With one build, all are zero.

    Args:
        runs: The training runs.
        sums: The sums over `rows`.
        rows: The indices of the usable runs.
        block: For all runs, the label that keeps a build's runs in one fold.
    """
    errors = np.zeros(len(_CUTOFFS_DB))
    build_count = len(np.unique(block[rows]))
    if build_count < 2:
        return errors
    for fold in range(min(FOLDS, build_count)):
        # These index `rows`, and not the whole dataset.
        train_indices, test_indices = grouped_split(block[rows], fold, seed=0)
        test_sums = runs.summed_spectra(rows[test_indices])
        train_sums = _SummedSpectra(*(total - held_out for total, held_out in zip(sums, test_sums, strict=True)))
        transfers, residual_powers = _solve_for_all_cutoffs(train_sums)
        summed_condition_factor = runs.condition_factor[rows[train_indices]].sum(axis=0)
        for row in rows[test_indices]:
            residual_power = residual_powers * runs.condition_factor[row] / summed_condition_factor
            # `output_power` is h^H S h for this run's S, [cut-offs, lines].
            predicted_power = output_power(transfers, runs.motion(row)) + residual_power
            errors += np.sum(np.log(predicted_power / runs.target_power[row]) ** 2, axis=1)
    return errors


def _solve_for_all_cutoffs(sums: _SummedSpectra) -> tuple[Array, Array]:
    """Solve S h = s with a truncated eigendecomposition, which for the Hermitian S is a truncated SVD.

    Returns:
        The transfers h [cut-offs, lines, sensors], and the target's power minus s^H h [cut-offs, lines].
    """
    eigenvalues, eigenvectors = np.linalg.eigh(sums.motion)
    projected = (eigenvectors.conj().mT @ sums.with_target[..., None])[..., 0]
    transfers = []
    residual_powers = []
    for cutoff in 10 ** (-_CUTOFFS_DB / 10):
        # The eigenvalues are [lines, sensors] in ascending order, so the last is each line's largest.
        is_kept = eigenvalues > cutoff * eigenvalues[:, -1:]
        rotated_transfer = np.divide(projected, eigenvalues, out=np.zeros_like(projected), where=is_kept)
        transfers.append((eigenvectors @ rotated_transfer[..., None])[..., 0])
        residual_power = sums.target_power - np.vecdot(rotated_transfer, projected).real
        residual_powers.append(np.maximum(residual_power, _MIN_RESIDUAL_FRACTION * sums.target_power))
    return np.array(transfers), np.array(residual_powers)
