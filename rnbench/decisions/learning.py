"""Measures how much further builds would improve the posterior: the criterion of a Bayesian I-optimal design.

`suggest --goal learn` and `plan` both use it. A build is one prototype, and a point holds the standardised values of
its design. The criterion is the posterior variance of the spectrum, averaged over the lines, over some reference
points, and over draws of the hyperparameters. Measuring a new point x lowers the variance at r by

    cov(r, x)^2 / (var(x) + noise)

whatever the measurement shows. All variances are relative to that between the builds.

The variances are averaged over the draws, and not the covariances. In each draw a few parts dominate, so the criterion
favours builds that will show the curves of whichever parts turn out to matter.
"""

from collections.abc import Sequence

import numpy as np

from rnbench.data import Array
from rnbench.decisions.beam_search import best_changes
from rnbench.surrogate.causes import Causes
from rnbench.surrogate.designs import Designs
from rnbench.surrogate.posterior.basis import CosineBasis
from rnbench.surrogate.posterior.prior import Prior
from rnbench.surrogate.target_posteriors import TargetPosterior

_REFERENCE_DESIGNS = 200  # `most_informative` averages the variance over so many random designs.
_MEAN_VARIANCE = 100.0  # a vague prior for the mean spectrum, relative to the variance between the builds
# The kernels also give the covariances among the candidates, which are not needed. Small batches waste few of those.
_BATCH_SIZE = 32


def pooled_prior(causes: Causes) -> Prior:
    """Return the prior for these causes with a single line, whose variances are those averaged over any lines."""
    basis = CosineBasis(np.zeros((2, 1)), np.ones(1))
    return Prior(basis, causes.of_column, causes.is_factor, causes.is_category, np.zeros(1), 1)


class AverageVariance:
    """The posterior variance at some reference points, as builds are added and removed. At first there are none.

    Args:
        causes: The parts, design factors and conditions that the points describe.
        draws: The logarithms of the hyperparameters, [draws, hyperparameters].
        reference: The points to average over, [points, columns].
    """

    def __init__(self, causes: Causes, draws: Array, reference: Array) -> None:
        self._prior = pooled_prior(causes)
        self._draws = draws
        variances = self._prior.variances(draws)
        self._signal = variances.signal[..., None]  # [terms, draws, 1, 1]
        self._noise = variances.noise  # [draws, 1]
        self._reference = reference
        self._measured = reference[:0]
        self._with_reference = np.empty((len(draws), len(reference), 0))  # [draws, reference points, builds]
        self._among_measured = np.empty((len(draws), 0, 0))  # [draws, builds, builds], with the noise

    def add_builds(self, points: Array) -> None:
        """Count these points, [builds, columns], as measured. They come after the others."""
        with_reference, with_measured, among_new = self._covariances(points)
        among_new = among_new + self._noise[..., None] * np.eye(len(points))
        self._measured = np.vstack([self._measured, points])
        self._with_reference = np.concatenate([self._with_reference, with_reference], axis=2)
        self._among_measured = np.block([[self._among_measured, with_measured], [with_measured.mT, among_new]])

    def remove_build(self, index: int) -> None:
        """Forget the build at this position."""
        self._measured = np.delete(self._measured, index, axis=0)
        self._with_reference = np.delete(self._with_reference, index, axis=2)
        self._among_measured = np.delete(np.delete(self._among_measured, index, axis=1), index, axis=2)

    def total_reduction(self) -> float:
        """Return by how much all builds together lower the average variance."""
        weights = np.linalg.solve(self._among_measured, self._with_reference.mT)
        return float(np.mean(np.sum(self._with_reference.mT * weights, axis=1)))

    def reductions(self, points: Array) -> Array:
        """Return by how much measuring each of these points as well would lower the average variance, [points]."""
        inverse = np.linalg.inv(self._among_measured)
        reductions = []
        for start in range(0, len(points), _BATCH_SIZE):
            with_reference, with_measured, among_new = self._covariances(points[start : start + _BATCH_SIZE])
            weights = inverse @ with_measured
            covariance = with_reference - self._with_reference @ weights
            variance = among_new.diagonal(0, 1, 2) - np.sum(with_measured * weights, axis=1)
            reductions.append(np.mean(np.mean(covariance**2, axis=1) / (variance + self._noise), axis=0))
        return np.concatenate(reductions)

    def _covariances(self, points: Array) -> list[Array]:
        """Return the prior covariances of the reference points, the builds and these points, with these points."""
        kernels = self._prior.kernels(self._draws, np.vstack([self._reference, self._measured, points]), points)
        covariance = _MEAN_VARIANCE + np.sum(self._signal * kernels, axis=0)
        return np.split(covariance, np.cumsum([len(self._reference), len(self._measured)]), axis=1)


def most_informative(
    targets: Sequence[TargetPosterior], start: Designs, allowed: Sequence[Array], max_size: int, count: int
) -> Array:
    """Choose changes one at a time, each as if those before it had been built.

    Args:
        targets: The posteriors to improve, such as those of the microphones.
        start: The one design that the changes apply to.
        allowed: For each part, the changes in dB that it may have.
        max_size: The largest number of parts that may change in one build.
        count: The number of builds to choose.

    Returns:
        The changes in dB, [count, parts].
    """

    def points(target: TargetPosterior, changes: Array) -> Array:
        return target.causes.points(start.changed(changes))

    rng = np.random.default_rng(0)
    reference = np.column_stack([rng.choice([0.0, *changes], _REFERENCE_DESIGNS) for changes in allowed])
    criteria = []
    for target in targets:
        criterion = AverageVariance(target.causes, target.posterior.hyperparameters.draws, points(target, reference))
        criterion.add_builds(target.causes.tested)
        criteria.append((target, criterion))

    def cost(changes: Array) -> Array:
        reductions = [criterion.reductions(points(target, changes)) for target, criterion in criteria]
        return np.asarray(-np.sum(reductions, axis=0))

    chosen = []
    for _ in range(count):
        chosen.append(best_changes(cost, allowed, max_size)[0])
        for target, criterion in criteria:
            criterion.add_builds(points(target, chosen[-1][None]))
    return np.array(chosen)
