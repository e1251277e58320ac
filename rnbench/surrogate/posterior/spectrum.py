"""`Posterior`: the mean of one target's spectrum at any design, and random draws about that mean.

A build is one prototype, a run is one measurement of it, and a target is a response channel such as a microphone. A
point holds the standardised values of a design's causes, which are its parts, design factors and conditions. The true
spectrum of a design is the one that it would have on average, without the scatter of builds and runs.

The posterior combines a Gaussian process with the fitted model, which is the predictor that `fit` trained. The process
also has nuisance effects: a drift over time, and an offset for each family of related builds, such as one donor car's.

The process models a spectrum's cosine coefficients along frequency, of which there are as many as lines. Neighbouring
coefficients form a group with one covariance, and `basis.sizes` counts them, [groups]. They are scaled so that the sum
of their variances is the mean variance of a line, relative to that line's variance between the builds.

Every call uses the same random numbers, so an answer does not depend on what else was asked.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rnbench.data import Array
from rnbench.surrogate.posterior import reml
from rnbench.surrogate.posterior.basis import CosineBasis
from rnbench.surrogate.posterior.kriging import Kriging
from rnbench.surrogate.posterior.prior import Builds, Prior
from rnbench.surrogate.posterior.stacking import HeldOut, calibrate, fit_stacking

DRAWS = 1024
# Large effects have large errors. The size of a predicted effect is uncertain by a log-normal factor, whose standard
# deviation is this multiple of the calibration's `unexplained` fraction. The value was chosen on simulated vehicles.
RELATIVE_ERROR = 0.5
# A build of unknown date is taken to be tested at the end of the campaign. This is in standard deviations of the time.
END_OF_CAMPAIGN = np.sqrt(3)
_MIN_TRAINING_BUILDS = 2
_JITTER = 1e-14  # This keeps the covariance of two equal points positive definite.


@dataclass(frozen=True)
class Measurements:
    """What a posterior learns from.

    Attributes:
        builds: The builds' points, times, families and numbers of runs.
        cause_of_column: The cause that each column of a point belongs to, [columns].
        is_factor: Whether each cause is a design factor, [causes].
        is_category: Whether each cause is a category, [causes].
        freq: The lines in Hz.
        spectra: Each build's mean spectrum in dB under the average conditions, [builds, lines].
        run_deviations: Each run's spectrum minus that of its build, after allowing for conditions, [runs, lines].
        fold: The fold of cross-validation that held out each build, or -1 if none did.
        model_errors: The fitted model's prediction from the design minus the measurement, when the build was held out,
            [builds, lines]. It is None if the model is not to be used.
    """

    builds: Builds
    cause_of_column: Array
    is_factor: Array
    is_category: Array
    freq: Array
    spectra: Array
    run_deviations: Array
    fold: Array
    model_errors: Array | None


class Posterior:
    """The posterior of one target's spectrum.

    Methods take `model`: the fitted model's spectra for the same points in dB, [points, lines], or None if the
    measurements have no `model_errors`.

    Attributes:
        hyperparameters: The hyperparameters, and the probability that each cause has an effect.
        stacking: The weight of the fitted model.
        errors: The held-out errors of the posterior mean in dB, [builds, lines], with zeros if a build has none.
        calibration: The factors that match the uncertainty to those errors.
    """

    def __init__(self, measurements: Measurements) -> None:
        builds = measurements.builds
        self._measurements = measurements
        self.mean_spectrum = measurements.spectra.mean(axis=0)
        self.basis = CosineBasis(measurements.spectra, measurements.freq)
        self._prior = Prior(
            self.basis,
            measurements.cause_of_column,
            measurements.is_factor,
            measurements.is_category,
            self._run_variance(),
            builds.runs.max(),
        )
        coefficients = self.basis.coefficients(measurements.spectra - self.mean_spectrum)
        self.hyperparameters = reml.estimate(self._prior, builds, coefficients)
        self._process, self._naive = self._fit_processes(np.arange(len(builds.runs)))

        rows, held_out = self._cross_validate()
        self.stacking = fit_stacking(held_out, self.basis)
        self.errors = np.zeros_like(measurements.spectra)
        self.errors[rows] = self.stacking.combine(held_out.process, held_out.naive, held_out.model) - held_out.measured
        self.calibration = calibrate(self.errors[rows], held_out, self.basis)

    def mean(self, points: Array, model: Array | None) -> Array:
        """Return the posterior mean of the true spectra in dB, [points, lines]."""
        return self.stacking.combine(self._process.mean(points)[0], self._naive.mean(points)[0], model)

    def draw(self, points: Array, model: Array | None) -> Array:
        """Draw the true spectrum of the last of one or two points, in single precision, [draws, lines].

        With two, each draw belongs together with the same draw of the first point alone. Their difference is then a
        draw of the effect of going from one to the other.
        """
        process = self._process.mean(points[-1:])[0, 0]
        naive = self._naive.mean(points[-1:])[0, 0]
        model = None if model is None else model[-1]
        mean = self.stacking.combine(process, naive, model)

        # The size of the predicted effects and the two weights are uncertain. Each adds a random multiple of one shape.
        weight, absorbed = self.stacking
        surplus = 0 * process if model is None else model - process - absorbed.centre * (naive - process)
        shapes = [mean - self.mean_spectrum, weight.sd * surplus, weight.centre * absorbed.sd * (naive - process)]
        spectra = self._draw_process_errors(points)
        spectra += self._multiples @ np.array([mean, *shapes], np.float32)
        return spectra

    def draw_runs(
        self, point: Array, model: Array | None, time: float = END_OF_CAMPAIGN, normals: Array | None = None
    ) -> Array:
        """Draw what one run of a new build would measure, [draws, lines].

        This is what the held-out builds were, and the calibration matches the variance to their errors. Those errors
        already contain the effect of uncertain hyperparameters and weights, so that is not added again.

        Args:
            point: The design, [1, columns].
            model: The fitted model's spectrum for it.
            time: When it is tested, in standard deviations from the middle of the campaign. Drift adds to the variance.
            normals: Standard normal numbers to use, [draws, lines], so that several targets can be correlated.
        """
        builds = self._measurements.builds
        variances = self._prior.variances(self.hyperparameters.mode)
        nuisance = variances.drift * time**2 * builds.time.any() + variances.family * (builds.family >= 0).any()
        variance = self.calibration.signal**2 * self._process.covariance(point)[0, :, 0, 0]  # [groups]
        variance += self.calibration.noise**2 * (variances.noise + nuisance)[0]
        # That noise is of the mean of `most_runs` runs, and a single run has more.
        variance += self._prior.run_variance * (1 - 1 / self._prior.most_runs)
        coefficients = np.sqrt(variance)[self.basis.group] * (self._normals[0] if normals is None else normals)
        return np.asarray(self.mean(point, model) + self.calibration.profile * self.basis.deviations(coefficients))

    @cached_property
    def inactive(self) -> Array:
        """Whether each cause has no effect at all in each draw, [draws, causes]."""
        ranks = np.tile(np.arange(DRAWS)[:, None], len(self.hyperparameters.active))
        uniform = (np.random.default_rng(2).permuted(ranks, axis=0) + 0.5) / DRAWS
        return np.asarray(uniform > self.hyperparameters.active)

    def pooled_covariance(self, first: Array, second: Array) -> Array:
        """Return the prior covariance of the true spectra between two sets of points, averaged over the lines.

        It is in units of the variance between the builds, as `pooled_noise` is.
        """
        draws = self.hyperparameters.draws
        variances = self._prior.variances(draws).signal @ self.basis.sizes  # [terms, draws]
        return np.asarray(np.tensordot(variances, self._prior.kernels(draws, first, second), 2) / len(draws))

    @property
    def pooled_noise(self) -> float:
        """The variance of a build's measured spectrum about its true one, averaged over the lines."""
        return float(np.mean(self._prior.variances(self.hyperparameters.draws).noise @ self.basis.sizes))

    def _run_variance(self) -> Array:
        """Return the variance of one coefficient between the runs of a build, [groups]. It is 0 without repeats."""
        deviations = self._measurements.run_deviations
        squares = np.sum(self.basis.coefficients(deviations) ** 2, axis=0)
        degrees_of_freedom = max(1, len(deviations) - len(self._measurements.spectra))
        return np.asarray(np.bincount(self.basis.group, squares) / self.basis.sizes / degrees_of_freedom)

    def _fit_processes(self, rows: Array) -> tuple[Kriging, Kriging]:
        """Fit the Gaussian process to some builds at the most probable hyperparameters, with and without nuisance.

        The results of a `Kriging` have a first axis for draws of the hyperparameters. Here its length is one.
        """
        builds = self._measurements.builds.take(rows)
        arguments = (self._prior, self.hyperparameters.mode, builds, self._measurements.spectra[rows])
        return Kriging(*arguments), Kriging(*arguments, with_nuisance=False)

    def _cross_validate(self) -> tuple[Array, HeldOut]:
        """Hold out the same folds as the fitted model did. Return the held-out builds and their predictions."""
        data = self._measurements
        mode = self.hyperparameters.mode
        tests = [np.flatnonzero(data.fold == fold) for fold in np.unique(data.fold[data.fold >= 0])]
        tests = [test for test in tests if len(data.fold) - len(test) >= _MIN_TRAINING_BUILDS]
        uses_model = data.model_errors is not None and bool(tests)
        measured, process, naive, signal_variances = [], [], [], []
        # If the model's folds are of no use for these builds, each is left out in turn, and the model gets no weight.
        tests = tests or list(np.arange(len(data.fold))[:, None])
        for test in tests:
            builds = data.builds.take(test)
            with_nuisance, without_nuisance = self._fit_processes(np.setdiff1d(np.arange(len(data.fold)), test))
            process.append(with_nuisance.mean(builds.points)[0])
            naive.append(without_nuisance.mean(builds.points)[0])
            # The difference in brackets is the drift and the family effect that the other builds predict.
            measured.append(data.spectra[test] - (with_nuisance.measured_mean(builds)[0] - process[-1]))
            signal_variances.append(self.basis.sizes @ with_nuisance.covariance(builds.points)[0].diagonal(0, 1, 2))
        rows = np.concatenate(tests)
        model = data.spectra[rows] + data.model_errors[rows] if uses_model and data.model_errors is not None else None
        return rows, HeldOut(
            measured=np.vstack(measured),
            process=np.vstack(process),
            naive=np.vstack(naive),
            model=model,
            signal_variance=float(np.concatenate(signal_variances).mean()),
            noise_variance=float(np.mean(self.basis.sizes @ self._prior.noise(mode, data.builds.runs[rows])[0])),
        )

    @cached_property
    def _uncertain_process(self) -> Kriging:
        """The Gaussian process at each draw of the hyperparameters."""
        data = self._measurements
        return Kriging(self._prior, self.hyperparameters.draws, data.builds, data.spectra)

    @cached_property
    def _normals(self) -> Array:
        """Standard normal numbers for the coefficients of two points, [2, draws, lines]."""
        return antithetic_normals(np.random.default_rng(0), 2, len(self.basis.freq))

    @cached_property
    def _multiples(self) -> Array:
        """What multiplies the mean and the three shapes in each `draw`, [draws, 4]."""
        size, weight, absorbed = antithetic_normals(np.random.default_rng(3), 3, 1)[..., 0]
        relative_error = np.expm1(RELATIVE_ERROR * self.calibration.unexplained * size)
        return np.column_stack([np.ones(DRAWS), relative_error, weight, absorbed]).astype(np.float32)

    @cached_property
    def _student_normals(self) -> Array:
        """The `_normals` with a chi-square scale, [2, draws of the hyperparameters, draws for each, lines].

        As in Student's t distribution, the scale allows for a calibration that rests on few builds.
        """
        degrees_of_freedom = len(self.errors) - 1
        chi_square = np.random.default_rng(1).chisquare(degrees_of_freedom, (DRAWS, 1))
        scaled = (self._normals * np.sqrt(degrees_of_freedom / chi_square)).astype(np.float32)
        return scaled.reshape(2, reml.HYPERPARAMETER_DRAWS, -1, len(self.basis.freq))

    def _draw_process_errors(self, points: Array) -> Array:
        """Draw the calibrated errors of the Gaussian process at the last of one or two points in dB, [draws, lines]."""
        # The last row of the Cholesky factor mixes the points' random numbers, [hyperparameter draws, lines, points].
        factor = _cholesky(self._uncertain_process.covariance(points))[:, self.basis.group, -1].astype(np.float32)
        coefficients = factor[:, None, :, 0] * self._student_normals[0]
        if len(points) > 1:
            coefficients += factor[:, None, :, 1] * self._student_normals[1]
        errors = self.basis.deviations(coefficients)
        errors *= (self.calibration.signal * self.calibration.profile).astype(np.float32)
        # The posterior mean also depends on the hyperparameters.
        means = self._uncertain_process.mean(points[-1:])
        errors += (min(1, self.calibration.signal) * (means - means.mean(axis=0))).astype(np.float32)
        return errors.reshape(DRAWS, -1)


def antithetic_normals(rng: np.random.Generator, count: int, size: int) -> Array:
    """Draw standard normal numbers, [count, draws, size]. Every second draw is the negative of the one before it."""
    half = rng.normal(size=(count, DRAWS // 2, 1, size))
    return np.concatenate([half, -half], axis=2).reshape(count, DRAWS, size)


def _cholesky(covariance: Array) -> Array:
    """Return the Cholesky factors of covariance matrices, [..., n, n], which rounding may have made indefinite."""
    eigenvalues, eigenvectors = np.linalg.eigh(covariance)
    floor = _JITTER * (1 + eigenvalues.max(axis=-1, keepdims=True))
    return np.asarray(np.linalg.cholesky(eigenvectors * np.maximum(eigenvalues, floor)[..., None, :] @ eigenvectors.mT))
