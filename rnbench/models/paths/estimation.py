"""Estimates the paths' transfers from the training runs' cross-spectra, by Bayesian weighted least squares.

At one line of one run, let S be the sensors' cross-spectral matrix and s their cross-spectra with the target. Let the
matrix K [sensors, paths] hold each path's relative stiffness in the row of its sensor. The transfers t then have the
normal equations

    (sum over runs of w K.T S K) t = sum over runs of w K.T s

where the weight w is the inverse of the run's noise. The matrix on the left is called `gram`. S and s always undergo
the same operations, so they are kept in one augmented matrix [S | s] of the shape [sensors, sensors + 1].

The noise and the prior (see `prior.py`) depend on the transfers, so all three are updated in turn. Each build's part of
the normal equations is kept, so that a fit without some builds, for cross-validation, needs only a subtraction.

A row is one run (measurement) of a build, which is a vehicle with one set of parts. A line is one frequency, and the
target is the channel to predict, usually a microphone. A path is one sensor together with one part that its motion
deforms, and its transfer leads from there to the target. Its relative stiffness is the ratio to that in the mean
training build. `layout.path_sensor` gives each path's sensor, and the matrix `layout.sum_by_sensor` [paths, sensors]
adds up the paths of each sensor. A coherency is a cross-spectrum divided by the amplitudes of its two channels. The
step power is the power of the paths with each transfer replaced by its step to the next line, and shows how much power
only looks incoherent. ^H is the conjugate transpose.
"""

from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
from scipy.ndimage import gaussian_filter1d

from rnbench.data import Array, Dataset
from rnbench.data.builds import label_equal_rows
from rnbench.data.covariates import label_combinations
from rnbench.data.cross_spectra import CrossSpectra
from rnbench.models.autoregression import AutoregressivePrior, Posterior
from rnbench.models.paths.layout import Layout, usable_rows_and_sensors
from rnbench.models.paths.prior import expected_power_shares, initial_prior, updated_prior
from rnbench.models.paths.residuals import RESIDUAL_SMOOTHING_WIDTH_LINES, fit_bias_correction, fit_residual_weights
from rnbench.models.paths.transfers import (
    TransferPaths,
    measured_inputs,
    path_powers,
    residual_sources,
    target_condition_effect,
)
from rnbench.utils.linear_algebra import solve_ridge

# The number of updates of the noise and the prior. More come closer to convergence, and take longer.
_ITERATIONS = 3
# The number of independent averages that a run's cross-spectra are taken to have. It is of the order that ten seconds
# give with lines 2 Hz apart. A higher number gives the data more weight against the prior.
_AVERAGES_PER_RUN = 50
# A combination of sensors with less than this fraction of one sensor's power is mostly noise, and counts for less.
_WEAK_POWER_FRACTION = 0.3
# Reassembling a vehicle changes its transfers. This is their variance between builds, relative to their square.
_REASSEMBLY_RELATIVE_VARIANCE = 0.005
# The first guess of the residual power, as a fraction of the target's power.
_INITIAL_RESIDUAL_FRACTION = 0.05
# The residual power is at least this fraction of the target's power, so that no run gets an infinite weight.
_MIN_RESIDUAL_FRACTION = 1e-4
# The standard deviation of the Gaussian window that smooths the ratio of the target to each sensor. It is wide, so that
# the scaling removes the trend from the transfers, and adds no resonances to them.
_GAIN_SMOOTHING_WIDTH_LINES = 20.0
# The residual power is fitted on a random subset of this many runs, which limits the time.
_MAX_RESIDUAL_ROWS = 60
# The limit on rows x lines x sensors x sensors. One copy of the cross-spectra then takes about 100 MB.
_MAX_CROSS_SPECTRA_VALUES = 12_000_000


class _RunPowers(NamedTuple):
    """Powers relative to the reference level, each [rows, lines].

    Attributes:
        coherent: The power of the paths' sum.
        step: The step power, as `path_powers` defines it.
        residual: The power of the target's signal minus the paths' sum.
    """

    coherent: Array
    step: Array
    residual: Array


class TransferEstimator:
    """The transfers that the training runs imply, with the means to refit them without some builds.

    Use `fit` to make one.

    Attributes:
        layout: The paths.
        rows: The indices of the training rows that it learnt from: all usable rows, or a random subset of many.
        gram: The matrix of the normal equations of all builds, complex, [lines, paths, paths].
        posterior: The posterior of the transfers, whose mean is complex, [lines, paths].
    """

    def __init__(self, train: Dataset, usable_rows: Array, layout: Layout) -> None:
        assert train.cross is not None
        max_rows = max(2, _MAX_CROSS_SPECTRA_VALUES // (len(train.freq) * len(layout.sensors) ** 2))
        self.layout = layout
        self.rows = np.sort(np.random.default_rng(0).permutation(usable_rows)[:max_rows])

        # Preprocessing subtracted the effect of the driving conditions, such as the speed. A physical model needs the
        # levels as they were measured, so the effect is added again.
        inputs = measured_inputs(train)[self.rows]
        self._condition_effect = target_condition_effect(train)[self.rows]
        target_levels = train.y[self.rows] + self._condition_effect
        reference_level = target_levels.mean(axis=0)
        # The gain in dB [sensors, lines] brings each sensor's mean level near 0 dB, as subtracting the reference level
        # [lines] does for the target.
        target_to_sensor_db = reference_level - inputs[:, layout.sensors].mean(axis=0)
        sensor_gain = gaussian_filter1d(target_to_sensor_db, _GAIN_SMOOTHING_WIDTH_LINES) - reference_level
        mean_coherency = train.cross.mean_coherency(self.rows, layout.sensors)
        self._unfitted = TransferPaths.unfitted(layout, reference_level, sensor_gain, mean_coherency)
        # The stiffness is [rows, lines, paths], and the target's power is [rows, lines].
        self._stiffness = layout.relative_stiffness(inputs)
        self._target_power = 10 ** ((target_levels - reference_level) / 10)

        # Runs count as one build if they have the same build name and the same stiffness.
        _, name_labels = np.unique(train.group[self.rows], return_inverse=True)
        self._build_of_row = label_combinations([name_labels, label_equal_rows(self._stiffness)], rows=len(self.rows))
        _, first_rows = np.unique(self._build_of_row, return_index=True)
        self._build_stiffness = self._stiffness[first_rows]

        self._cross_spectra, denoised = self._scaled_cross_spectra(train.cross, inputs)
        self._iterate(denoised, expected_power_shares(layout, sensor_gain))

    @classmethod
    def fit(cls, train: Dataset) -> Self | None:
        """Fit to runs with one target and no missing spectra. Return None if none has cross-spectra with the target."""
        rows, sensors = usable_rows_and_sensors(train)
        if not len(sensors):
            return None
        return cls(train, rows, Layout.within_limits(train, sensors))

    @property
    def explained_fraction(self) -> float:
        """The fraction of the target's power that the paths explain, averaged over the training runs and the lines."""
        return float(1 - np.mean(self._run_powers(self.posterior.mean).residual / self._target_power))

    def transfer_without(self, excluded_rows: Array) -> Array:
        """Return the transfers [lines, paths] without the builds of these training rows. The prior stays the same."""
        excluded_builds = np.unique(self._build_of_row[np.isin(self.rows, excluded_rows)])
        gram, right_hand_side = self._normal_equations(excluded_builds)
        return Posterior(self.posterior.prior, self.gram - gram, self._right_hand_side - right_hand_side).mean

    def model(self, excluded_rows: Array | None = None) -> TransferPaths:
        """Return the model that is fitted on all builds, or on all but the builds of the excluded training rows."""
        if excluded_rows is None:
            transfer = self.posterior.mean
            kept = np.arange(len(self.rows))
        else:
            transfer = self.transfer_without(excluded_rows)
            kept = np.flatnonzero(~np.isin(self.rows, excluded_rows))
        kept = np.random.default_rng(0).permutation(kept)[:_MAX_RESIDUAL_ROWS]

        powers = self._run_powers(transfer, kept)
        # The residual is modelled as a weighted sum of the step power and three kinds of noise, [sources, rows, lines].
        sources = residual_sources(powers.step, self._condition_effect[kept])
        residual_weights = fit_residual_weights(sources, powers.residual)
        model = replace(self._unfitted, transfer=transfer, residual_weights=residual_weights)

        total_power = powers.coherent + np.sum(residual_weights[:, None] * sources, axis=0)
        # The error in dB that remains is regressed on the slope effect, which is the bias from the finite width of a
        # line.
        slope_effect = model.slope_effect(self._stiffness[kept], self._cross_spectra[kept][..., :-1], total_power)
        errors_db = 10 * np.log10(self._target_power[kept] / total_power)
        return replace(model, bias_correction=fit_bias_correction(slope_effect, errors_db))

    def _scaled_cross_spectra(self, cross: CrossSpectra, inputs: Array) -> tuple[Array, Array]:
        """Return each run's [S | s] as measured, and denoised, both [rows, lines, sensors, sensors + 1].

        Denoising multiplies each eigenvector of the sensors' coherency matrix by
        eigenvalue / (eigenvalue + _WEAK_POWER_FRACTION). The denoised matrices serve only to solve for the transfers.
        Powers come from the measured ones, as they do in a prediction. Single precision halves the memory.
        """
        sensors = self.layout.sensors
        shape = (*self._target_power.shape, len(sensors), len(sensors) + 1)
        measured = np.empty(shape, dtype=np.complex64)
        denoised = np.empty(shape, dtype=np.complex64)
        amplitudes = self._unfitted.amplitudes(inputs)
        for index, row in enumerate(self.rows):
            coherency = np.dstack([cross.coherency_matrix(row, sensors), cross.target_coherency(row, sensors)])
            column_amplitudes = np.column_stack([amplitudes[index], np.sqrt(self._target_power[index])])
            scale = amplitudes[index][..., None] * column_amplitudes[:, None]
            # With the sensors' coherency matrix C and the fraction f, this is f (C + f I)^-1 times the coherencies.
            weak_part = _WEAK_POWER_FRACTION * solve_ridge(coherency[..., :-1], coherency, _WEAK_POWER_FRACTION)
            measured[index] = coherency * scale
            denoised[index] = (coherency - weak_part) * scale
        return measured, denoised

    def _iterate(self, denoised: Array, expected_shares: Array) -> None:
        """Update the posterior, the prior and the noise in turn, and end with the posterior."""
        prior = initial_prior(expected_shares, lines=self._target_power.shape[1])
        noise_power = _INITIAL_RESIDUAL_FRACTION * self._target_power
        for _ in range(_ITERATIONS):
            self._update_posterior(denoised, noise_power, prior)
            prior = updated_prior(self.posterior, expected_shares)
            noise_power = self._noise_power()
        self._update_posterior(denoised, noise_power, prior)

    def _noise_power(self) -> Array:
        """Estimate the noise [rows, lines] as the mean of each run's smoothed residual and the residual of all runs."""
        residual = self._run_powers(self.posterior.mean).residual
        smoothed_fraction = gaussian_filter1d(residual / self._target_power, RESIDUAL_SMOOTHING_WIDTH_LINES)
        return np.asarray((smoothed_fraction * self._target_power + residual.mean(axis=0)) / 2)

    def _run_powers(self, transfer: Array, rows: Array | slice = slice(None)) -> _RunPowers:
        """Return the powers with these transfers, for the runs with the indices `rows` into `self.rows`.

        With the sensors' total transfers h, the residual is target power - 2 Re(h^H s) + h^H S h.
        """
        stiffness = self._stiffness[rows]
        cross_spectra = self._cross_spectra[rows]
        target_power = self._target_power[rows]
        coherent, step = path_powers(transfer, stiffness, self.layout.sum_by_sensor, cross_spectra[..., :-1])
        cross_power = np.vecdot((stiffness * transfer) @ self.layout.sum_by_sensor, cross_spectra[..., -1]).real
        residual = np.maximum(target_power - 2 * cross_power + coherent, _MIN_RESIDUAL_FRACTION * target_power)
        return _RunPowers(coherent, step, residual)

    def _update_posterior(self, denoised: Array, noise_power: Array, prior: AutoregressivePrior) -> None:
        """Weigh the runs by their noise, pool them by build, and solve for the transfers.

        Reassembly is a random effect: all runs of a build share one error in their transfers, with the diagonal
        covariance V. Integrating it out turns the build's pooled [S | s] into (I + S V)^-1 [S | s]. So the weight of a
        build is limited, however many runs it has.
        """
        builds = np.arange(len(self._build_stiffness))
        run_weights = (_AVERAGES_PER_RUN / noise_power).astype(np.float32)[..., None, None]
        pooled = np.empty((len(builds), *denoised.shape[1:]), dtype=denoised.dtype)
        for build in builds:
            rows = self._build_of_row == build
            pooled[build] = np.sum(denoised[rows] * run_weights[rows], axis=0)

        # This is the prior variance of stiffness times transfer, [builds, lines, paths]. Summed by sensor, and times
        # the relative variance of reassembly, it is the diagonal of V.
        path_variance = (self._build_stiffness * prior.scale[:, None]) ** 2 * prior.variance
        sensor_variance = path_variance @ self.layout.sum_by_sensor
        reassembly_term = pooled[..., :-1] * _REASSEMBLY_RELATIVE_VARIANCE * sensor_variance[..., None, :]
        self._build_cross_spectra = np.linalg.solve(np.eye(len(self.layout.sensors)) + reassembly_term, pooled)
        self.gram, self._right_hand_side = self._normal_equations(builds)
        self.posterior = Posterior(prior, self.gram, self._right_hand_side)

    def _normal_equations(self, builds: Array) -> tuple[Array, Array]:
        """Return the sums over these builds of K.T S K [lines, paths, paths] and of K.T s [lines, paths]."""
        path_sensor = self.layout.path_sensor
        stiffness = self._build_stiffness[builds].swapaxes(0, 1)  # [lines, builds, paths]
        gram = np.empty((len(stiffness), len(path_sensor), len(path_sensor)), dtype=complex)
        for sensor in range(len(self.layout.sensors)):
            is_of_sensor = path_sensor == sensor
            # This is the sensor's row of [S | s], as [lines, builds, sensors + 1].
            sensor_row = self._build_cross_spectra[builds, :, sensor].swapaxes(0, 1)
            row_times_stiffness = np.ascontiguousarray(sensor_row[..., path_sensor] * stiffness)
            # The stiffness is real, so a real product on the interleaved real and imaginary parts is enough.
            gram[:, is_of_sensor] = (stiffness[..., is_of_sensor].mT @ row_times_stiffness.view(float)).view(complex)
        with_target = self._build_cross_spectra[..., -1][builds].swapaxes(0, 1)
        return gram, np.sum(with_target[..., path_sensor] * stiffness, axis=1)
