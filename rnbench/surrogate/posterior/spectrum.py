"""`Posterior`: the mean of one target's spectrum at any design, and random draws about that mean.

A build is one prototype, a run is one measurement of it, and a target is a response channel such as a microphone. A
point holds the standardised values of a design's causes, which are its parts, design factors and conditions. The true
spectrum of a design is the one that it would have on average, without the scatter of builds and runs.

The posterior combines a Gaussian process with the fitted model, which is the predictor that `fit` trained. The process
also has nuisance effects: a drift over time, and an offset for each family of related builds, such as one donor car's.
A source is prior data from an earlier vehicle or from CAE. The trust holds the weights with which its effects apply.

The process models a spectrum's cosine coefficients along frequency, of which there are as many as lines. Neighbouring
coefficients form a group with one covariance, and `basis.sizes` counts them, [groups]. They are scaled so that the sum
of their variances is the mean variance of a line, relative to that line's variance between the builds.

Every call uses the same random numbers, so an answer does not depend on what else was asked.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from rnbench.data import Array
from rnbench.surrogate.posterior import reml
from rnbench.surrogate.posterior.basis import CosineBasis
from rnbench.surrogate.posterior.kriging import Kriging
from rnbench.surrogate.posterior.measurements import Measurements
from rnbench.surrogate.posterior.stacking import (
    WITHOUT_MODEL,
    Calibration,
    HeldOut,
    calibrate,
    fit_stacking,
    with_gain_from_sources,
)
from rnbench.surrogate.posterior.transfer import SourceProcess, Trust, estimate_trust

DRAWS = 1024
# Large effects have large errors. The size of a predicted effect is uncertain by a log-normal factor, whose standard
# deviation is this multiple of the calibration's `unexplained` fraction. The value was chosen on simulated vehicles.
RELATIVE_ERROR = 0.5
# A build of unknown date is taken to be tested at the end of the campaign. This is in standard deviations of the time.
END_OF_CAMPAIGN = np.sqrt(3)
# A few builds show only roughly how much a vehicle varies, and how large the errors are. For these scales, the sources
# together count as this many builds. The value was chosen on simulated vehicles.
BORROWED_BUILDS = 8
_JITTER = 1e-14  # This keeps the covariance of two equal points positive definite.


class _Processes(NamedTuple):
    """Three fits of the Gaussian process to the same builds, at the most probable hyperparameters.

    Attributes:
        full: The process itself.
        naive: The same without nuisance effects.
        without_sources: The same without the sources' effects, or None if there are no sources.
    """

    full: Kriging
    naive: Kriging
    without_sources: Kriging | None

    def means(self, points: Array) -> tuple[Array, Array, Array]:
        """Return the full mean, the naive mean, and what the sources add to the former, each [points, lines]."""
        # The results of a `Kriging` have a first axis for draws of the hyperparameters. Here its length is one.
        full = self.full.mean(points)[0]
        without_sources = full if self.without_sources is None else self.without_sources.mean(points)[0]
        return full, self.naive.mean(points)[0], full - without_sources


class Posterior:
    """The posterior of one target's spectrum.

    Methods take `model`: the fitted model's spectra for the same points in dB, [points, lines], or None if the
    measurements have no `model_errors`.

    Args:
        measurements: The builds of the vehicle that is asked about. With a source, one is enough.
        sources: Earlier vehicles and CAE results, which `transfer` explains.

    Attributes:
        hyperparameters: The hyperparameters of the vehicle's own Gaussian process.
        trust: How far the effects that each source shows apply to this vehicle.
        stacking: The weight of the fitted model.
        errors: The held-out errors of the posterior mean in dB, [builds, lines], with zeros if a build has none.
        calibration: The factors that match the uncertainty to those errors.
    """

    def __init__(self, measurements: Measurements, sources: Sequence[SourceProcess] = ()) -> None:
        self._measurements = measurements
        self._sources = sources
        self._borrowed_builds = BORROWED_BUILDS if sources else 0
        self.mean_spectrum = measurements.spectra.mean(axis=0)
        borrowed_variance = np.mean([source.line_variance for source in sources], axis=0) if sources else 0.0
        self.basis = CosineBasis(measurements.spectra, measurements.freq, borrowed_variance, self._borrowed_builds)
        self._prior = measurements.prior(self.basis)

        # The hyperparameters describe what the sources leave unexplained, and the trust depends on them in turn. So a
        # first estimate of the trust uses the medians of their priors.
        all_rows = np.arange(len(measurements.spectra))
        medians, _ = self._prior.mean_and_sd
        residuals = measurements.spectra - self._trust(all_rows, medians[None]).trend(measurements.builds.points)
        coefficients = self.basis.coefficients(residuals - residuals.mean(axis=0))
        self.hyperparameters = reml.estimate(self._prior, measurements.builds, coefficients)
        self.trust = self._trust(all_rows, self.hyperparameters.mode)
        self._processes = self._fit_processes(all_rows, self.trust)

        self.errors = np.zeros_like(measurements.spectra)
        if len(all_rows) == 1:  # Nothing can be held out.
            self.stacking = WITHOUT_MODEL
            self.calibration = Calibration(signal=1.0, noise=1.0, profile=np.ones(1), unexplained=1.0)
            return
        rows, held_out = self._cross_validate()
        self.stacking = fit_stacking(held_out, self.basis)
        self.errors[rows] = self.stacking.combine(held_out.process, held_out.naive, held_out.model) - held_out.measured
        self.calibration = calibrate(self.errors[rows], held_out, self.basis, self._borrowed_builds)

    def mean(self, points: Array, model: Array | None) -> Array:
        """Return the posterior mean of the true spectra in dB, [points, lines]."""
        process, naive, from_sources = self._processes.means(points)
        model = None if model is None else with_gain_from_sources(model, process, from_sources)
        return self.stacking.combine(process, naive, model)

    def draw(self, points: Array, model: Array | None) -> Array:
        """Draw the true spectrum of the last of one or two points, in single precision, [draws, lines].

        With two, each draw belongs together with the same draw of the first point alone. Their difference is then a
        draw of the effect of going from one to the other.
        """
        process, naive, from_sources = (spectra[0] for spectra in self._processes.means(points[-1:]))
        model = None if model is None else with_gain_from_sources(model[-1], process, from_sources)
        mean = self.stacking.combine(process, naive, model)

        # The mean is process + weight * correction, where correction = model - process - absorbed * (naive - process).
        # Three things in it are uncertain, and each adds a random multiple of one shape, [lines].
        weight, absorbed = self.stacking
        correction = 0 * process if model is None else model - process - absorbed.centre * (naive - process)
        shapes = [
            mean - self.mean_spectrum,  # for the size of the predicted effects
            weight.sd * correction,  # for the weight
            weight.centre * absorbed.sd * (naive - process),  # for the absorbed share
        ]
        spectra = self._draw_process_errors(points)
        spectra += self._multiples @ np.array([mean, *shapes], np.float32)
        if self._sources:
            spectra += self._draw_errors_of_trust(points[-1:])
        return spectra

    def draw_runs(
        self, point: Array, model: Array | None, time: float = END_OF_CAMPAIGN, normals: Array | None = None
    ) -> Array:
        """Draw what one run of a new build would measure, [draws, lines].

        This is what the held-out builds were, and the calibration matches the variance to their errors. Those errors
        already contain the effect of uncertain hyperparameters and weights. With sources, the calibration rests partly
        on borrowed builds, which do not. So the uncertain hyperparameters are added for that share, and the uncertain
        trust is added too.

        Args:
            point: The design, [1, columns].
            model: The fitted model's spectrum for it.
            time: When it is tested, in standard deviations from the middle of the campaign. Drift adds to the variance.
            normals: Standard normal numbers to use, [draws, lines], so that several targets can be correlated.
        """
        variance = self._variance_of_run(self._processes.full, point, time)
        if self._sources:
            borrowed_share = self._borrowed_builds / (self._borrowed_builds + len(self.errors) - 1)
            uncertain_variance = self._variance_of_run(self._uncertain_process, point, time)
            variance = (1 - borrowed_share) * variance + borrowed_share * uncertain_variance
        sd = np.sqrt(variance)[:, self.basis.group].repeat(DRAWS // len(variance), axis=0)
        coefficients = sd * (self._normals[0] if normals is None else normals)
        runs = self.mean(point, model) + self.calibration.profile * self.basis.deviations(coefficients)
        return np.asarray(runs + self._draw_errors_of_trust(point) if self._sources else runs)

    @cached_property
    def inactive(self) -> Array:
        """Whether each cause has no effect at all in each draw, [draws, causes]."""
        # A cause has an effect if the vehicle's own builds show one, or if a source does and that source is related.
        active = self.hyperparameters.active
        _, first_columns = np.unique(self._measurements.cause_of_column, return_index=True)
        for source, related in zip(self._sources, self.trust.related, strict=True):
            active = active + (1 - active) * related * source.active_by_column[first_columns]
        # The uniform numbers are stratified, so the share of inactive draws matches each probability closely.
        ranks = np.tile(np.arange(DRAWS)[:, None], len(active))
        uniform = (np.random.default_rng(2).permuted(ranks, axis=0) + 0.5) / DRAWS
        return np.asarray(uniform > active)

    def _variance_of_run(self, process: Kriging, point: Array, time: float) -> Array:
        """Return the calibrated variance of one coefficient of a run, [the process's hyperparameter draws, groups]."""
        builds = self._measurements.builds
        variances = self._prior.variances(process.hyperparameters)
        # Drift counts only if the order of testing is known, and families only if the data has any.
        nuisance = variances.drift * time**2 * builds.time.any() + variances.family * (builds.family >= 0).any()
        variance = self.calibration.signal**2 * process.covariance(point)[..., 0, 0]
        variance += self.calibration.noise**2 * (variances.noise + nuisance)
        # That noise is of the mean of `most_runs` runs, and a single run has more.
        return np.asarray(variance + self._prior.run_variance * (1 - 1 / self._prior.most_runs))

    def _trust(self, rows: Array, hyperparameters: Array) -> Trust:
        """Estimate the trust in the sources from some builds, given hyperparameters, [1, hyperparameters]."""
        if not self._sources:
            return Trust.before_evidence(())
        builds = self._measurements.builds.take(rows)
        covariance = self._prior.measured(hyperparameters, builds)[0]
        return estimate_trust(self._sources, self.basis, covariance, builds.points, self._measurements.spectra[rows])

    def _fit_processes(self, rows: Array, trust: Trust) -> _Processes:
        """Fit the Gaussian process to the builds with these indices."""
        builds = self._measurements.builds.take(rows)
        arguments = (self._prior, self.hyperparameters.mode, builds, self._measurements.spectra[rows])
        return _Processes(
            full=Kriging(*arguments, trust.trend),
            naive=Kriging(*arguments, trust.trend, with_nuisance=False),
            without_sources=Kriging(*arguments) if self._sources else None,
        )

    def _cross_validate(self) -> tuple[Array, HeldOut]:
        """Hold out the same folds as the fitted model did. Return the held-out builds and their predictions."""
        data = self._measurements
        mode = self.hyperparameters.mode
        test_sets, model = data.held_out_sets()
        means = []
        expected_measurements = []  # These include the drift and the family effect that the other builds predict.
        signal_variances = []
        for test in test_sets:
            builds = data.builds.take(test)
            train = np.setdiff1d(np.arange(len(data.fold)), test)
            processes = self._fit_processes(train, self._trust(train, mode))
            means.append(processes.means(builds.points))
            expected_measurements.append(processes.full.measured_mean(builds)[0])
            variances = processes.full.covariance(builds.points)[0].diagonal(axis1=1, axis2=2)  # [groups, builds]
            signal_variances.append(self.basis.sizes @ variances)
        rows = np.concatenate(test_sets)
        process, naive, from_sources = np.concatenate(means, axis=1)
        nuisance = np.vstack(expected_measurements) - process
        return rows, HeldOut(
            measured=data.spectra[rows] - nuisance,
            process=process,
            naive=naive,
            from_sources=from_sources,
            model=None if model is None else with_gain_from_sources(model[rows], process, from_sources),
            signal_variance=float(np.concatenate(signal_variances).mean()),
            noise_variance=float(np.mean(self.basis.sizes @ self._prior.noise(mode, data.builds.runs[rows])[0])),
        )

    @cached_property
    def _uncertain_process(self) -> Kriging:
        """The Gaussian process at each draw of the hyperparameters."""
        data = self._measurements
        return Kriging(self._prior, self.hyperparameters.draws, data.builds, data.spectra, self.trust.trend)

    @cached_property
    def _sensitivities(self) -> list[Kriging]:
        """For each weight of the trust, a process whose mean is the derivative of the posterior mean by that weight."""
        data = self._measurements

        def with_unit_weight(index: int) -> Kriging:
            def trend(points: Array) -> Array:
                return np.asarray(self.trust.effects(points)[index])

            return Kriging(self._prior, self.hyperparameters.mode, data.builds, np.zeros_like(data.spectra), trend)

        return list(map(with_unit_weight, range(len(self.trust.weights))))

    def _draw_errors_of_trust(self, point: Array) -> Array:
        """Draw the error in dB at one point, [1, columns], that the uncertain trust causes, [draws, lines]."""
        derivatives = [sensitivity.mean(point)[0, 0] for sensitivity in self._sensitivities]
        return np.asarray(self.trust.draw_errors(DRAWS) @ derivatives)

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
        degrees_of_freedom = len(self.errors) - 1 + self._borrowed_builds
        chi_square = np.random.default_rng(1).chisquare(degrees_of_freedom, (DRAWS, 1))
        scaled = (self._normals * np.sqrt(degrees_of_freedom / chi_square)).astype(np.float32)
        return scaled.reshape(2, reml.HYPERPARAMETER_DRAWS, -1, len(self.basis.freq))

    def _draw_process_errors(self, points: Array) -> Array:
        """Draw the calibrated errors of the Gaussian process at the last of one or two points in dB, [draws, lines]."""
        # The sources' uncertainty is not calibrated, so it is divided by the factor that is applied below.
        of_sources = self.trust.covariance_of_trend(points, self.basis) / self.calibration.signal**2
        covariance = self._uncertain_process.covariance(points) + of_sources
        # The last row of the Cholesky factor mixes the points' random numbers, [hyperparameter draws, lines, points].
        factor = _cholesky(covariance)[:, self.basis.group, -1].astype(np.float32)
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
