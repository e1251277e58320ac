"""Chooses the builds that would improve the posterior most: a greedy I-optimal design of experiments.

A build is one prototype, and a change has one value in dB for each of its parts. The criterion is the posterior
variance of the spectrum, averaged over the lines, over some targets (microphones), and over random allowed changes.
Measuring a new point x lowers the variance at r by cov(r, x)^2 / (var(x) + noise), whatever the measurement shows.
A point holds a design's standardised values, and all variances are relative to that between the builds.
"""

from collections.abc import Sequence

import numpy as np

from rnbench.data import Array
from rnbench.decisions.beam_search import best_changes
from rnbench.surrogate.designs import Designs
from rnbench.surrogate.target_posteriors import TargetPosterior

_REFERENCE_DESIGNS = 200  # The variance is averaged over so many random designs.
_MEAN_VARIANCE = 100.0  # a vague prior for the mean spectrum, relative to the variance between the builds


def most_informative(
    targets: Sequence[TargetPosterior], start: Designs, allowed: Sequence[Array], max_size: int, count: int
) -> Array:
    """Choose changes one at a time, each as if those before it had been built.

    Args:
        targets: The posteriors to improve.
        start: The one design that the changes apply to.
        allowed: For each part, the changes in dB that it may have.
        max_size: The largest number of parts that may change in one build.
        count: The number of builds to choose.

    Returns:
        The changes in dB, [count, parts].
    """
    rng = np.random.default_rng(0)
    reference = np.column_stack([rng.choice([0.0, *changes], _REFERENCE_DESIGNS) for changes in allowed])
    criteria = [_Criterion(target, start, reference) for target in targets]

    def cost(changes: Array) -> Array:
        return np.asarray(-np.sum([criterion.variance_reduction(changes) for criterion in criteria], axis=0))

    chosen = []
    for _ in range(count):
        chosen.append(best_changes(cost, allowed, max_size)[0])
        for criterion in criteria:
            criterion.add_build(chosen[-1])
    return np.array(chosen)


class _Criterion:
    """The posterior variance of one target at the reference designs, as further builds are added."""

    def __init__(self, target: TargetPosterior, start: Designs, reference: Array) -> None:
        self._target = target
        self._start = start
        self._noise = target.posterior.pooled_noise
        self._reference = self._points(reference)
        self._measure(target.causes.tested)

    def add_build(self, change: Array) -> None:
        """Count the start with this change, [parts], as measured."""
        self._measure(np.vstack([self._measured, self._points(change[None])]))

    def variance_reduction(self, changes: Array) -> Array:
        """Return by how much measuring each of the changes, [changes, parts], would lower the mean variance."""
        points = self._points(changes)
        with_measured = self._covariance(self._measured, points)
        weights = self._inverse @ with_measured
        with_reference = self._covariance(self._reference, points) - self._reference_with_measured @ weights
        variance = self._covariance(points, points).diagonal() - np.sum(with_measured * weights, axis=0)
        return np.asarray(np.mean(with_reference**2, axis=0) / (variance + self._noise))

    def _measure(self, points: Array) -> None:
        self._measured = points
        self._inverse = np.linalg.inv(self._covariance(points, points) + self._noise * np.eye(len(points)))
        self._reference_with_measured = self._covariance(self._reference, points)

    def _points(self, changes: Array) -> Array:
        return self._target.causes.points(self._start.changed(changes))

    def _covariance(self, first: Array, second: Array) -> Array:
        return _MEAN_VARIANCE + self._target.posterior.pooled_covariance(first, second)
