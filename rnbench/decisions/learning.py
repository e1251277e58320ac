"""Measures how much further builds would improve the posterior: the criterion of a Bayesian I-optimal design.

`suggest --goal learn` and `plan` both use it. A build is one prototype, and a point holds the standardised values of
its design. The criterion is the posterior variance of the spectrum, averaged over the lines, over some reference
points, and over draws of the hyperparameters. Measuring a new point x lowers the variance at r by

    cov(r, x)^2 / (var(x) + noise)

whatever the measurement shows. All variances are relative to that between the builds.

The variances are averaged over the draws, and not the covariances. In each draw a few parts dominate, so the criterion
favours builds that will show the curves of whichever parts turn out to matter.

In the searches, the options of a part are the variants or values that it may have, and a build's choice is the index of
one option of each part. A target is a response channel, usually a microphone.
"""

from collections.abc import Callable, Sequence

import numpy as np

from rnbench.data import Array
from rnbench.decisions.beam_search import best_changes
from rnbench.surrogate.causes import Causes
from rnbench.surrogate.designs import Designs
from rnbench.surrogate.posterior.basis import CosineBasis
from rnbench.surrogate.posterior.prior import Prior
from rnbench.surrogate.target_posteriors import TargetPosterior

_REFERENCE_DESIGNS = 200  # `most_informative` averages the variance over so many random designs.
_MIN_DRAWS = 2  # of the hyperparameters of each target, however many targets there are
_MIN_RELATIVE_GAIN = 1e-6  # A smaller gain may be rounding error, which would differ between computers.
_MAX_EXCHANGES = 10  # for one suggested build. With 10 parts, the search mostly ends after three or four.
_MEAN_VARIANCE = 100.0  # a vague prior for the mean spectrum, relative to the variance between the builds
# The kernels also give the covariances among the candidates, which are not needed. Small batches waste few of those.
_BATCH_SIZE = 32
_SUGGESTION_BATCH_SIZE = 16  # Suggestions have more reference designs than plans, and are faster with this.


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

    def reductions(self, points: Array, batch_size: int = _BATCH_SIZE) -> Array:
        """Return by how much measuring each of these points as well would lower the average variance, [points]."""
        inverse = np.linalg.inv(self._among_measured)
        reductions = []
        for start in range(0, len(points), batch_size):
            with_reference, with_measured, among_new = self._covariances(points[start : start + batch_size])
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


def improved_choice(reductions_of: Callable[[Array], Array], sizes: Array, choice: Array) -> Array:
    """Improve one build by a step of coordinate exchange.

    It finds the best option of each part alone, and then makes as many of those changes together as is best.

    Args:
        reductions_of: Maps choices, [builds, parts], to how much each would lower the average variance, [builds].
        sizes: The number of options of each part, such as its variants, [parts].
        choice: The index of the build's option of each part, [parts].

    Returns:
        A better choice, or the same one if no change of one part improves it.
    """
    # There is a candidate for each option of each part. It has the build's own options of all other parts.
    part_of_candidate = np.repeat(np.arange(len(choice)), sizes)
    candidates = np.tile(choice, (len(part_of_candidate), 1))
    candidates[np.arange(len(candidates)), part_of_candidate] = np.concatenate(list(map(np.arange, sizes)))
    reductions_by_part = np.split(reductions_of(candidates), np.cumsum(sizes)[:-1])

    current = reductions_by_part[0][choice[0]]
    gains = np.array([reductions.max() / current - 1 for reductions in reductions_by_part])
    # Each combination adds the next most useful change to the one before it.
    combinations = [choice]
    for part in np.argsort(-gains, kind="stable")[: np.sum(gains > _MIN_RELATIVE_GAIN)]:
        combinations.append(combinations[-1].copy())
        combinations[-1][part] = reductions_by_part[part].argmax()
    if len(combinations) <= 2:
        return combinations[-1]
    return combinations[reductions_of(np.array(combinations)).argmax()]


def most_informative(
    targets: Sequence[TargetPosterior], start: Designs, allowed: Sequence[Array], max_size: int, count: int
) -> Array:
    """Choose changes one at a time, each as if those before it had been built.

    If all parts may change together, the search is a coordinate exchange. Otherwise it is a beam search, which is
    slower but can also replace the change of one part by that of another.

    Args:
        targets: The posteriors to improve, such as those of the microphones.
        start: The one design that the changes apply to.
        allowed: For each part, the changes in dB that it may have, without zero.
        max_size: The largest number of parts that may change in one build.
        count: The number of builds to choose.

    Returns:
        The changes in dB, [count, parts].
    """
    options = [np.union1d(changes, [0.0]) for changes in allowed]  # A part may also stay as it is.
    sizes = np.array(list(map(len, options)))

    def changes_of(choices: Array) -> Array:
        return np.column_stack([changes[column] for changes, column in zip(options, choices.T, strict=True)])

    # These choices are a Latin hypercube. SciPy's sampler is avoided, because its import is slower than this search.
    in_order = np.arange(_REFERENCE_DESIGNS)[:, None] % sizes
    reference = np.random.default_rng(0).permuted(in_order, axis=0)
    criterion = _VarianceOfTargets(targets, start, changes_of(reference))

    def reductions_of(choices: Array) -> Array:
        changes = changes_of(choices)
        return np.where(changes.any(axis=1), criterion.reductions(changes), 0)  # A suggestion must change something.

    chosen = []
    for _ in range(count):
        if max_size < np.count_nonzero(sizes > 1):
            best = best_changes(lambda changes: -criterion.reductions(changes), allowed, max_size)[:1]
        else:
            best = changes_of(_best_choice(reductions_of, sizes, reference)[None])
        criterion.add_builds(best)
        chosen.append(best)
    return np.vstack(chosen)


def _best_choice(reductions_of: Callable[[Array], Array], sizes: Array, starts: Array) -> Array:
    """Improve the best of some choices, [builds, parts], until it stays the same. See `improved_choice`."""
    choice: Array = starts[reductions_of(starts).argmax()]
    for _ in range(_MAX_EXCHANGES):
        improved = improved_choice(reductions_of, sizes, choice)
        if np.array_equal(improved, choice):
            break
        choice = improved
    return choice


class _VarianceOfTargets:
    """The `AverageVariance` of several targets together, for changes in dB to one design, [changes, parts].

    The time grows with the number of draws, so several targets together get about as many as one has alone. Targets
    that were measured in the same builds share their points, and their draws go into one `AverageVariance`.
    """

    def __init__(self, targets: Sequence[TargetPosterior], start: Designs, reference: Array) -> None:
        self._start = start
        groups: dict[tuple[bytes, bytes], tuple[Causes, list[Array]]] = {}
        for index, target in enumerate(targets):
            draws = target.posterior.hyperparameters.draws
            step = min(len(targets), len(draws) // _MIN_DRAWS)
            key = target.builds.tobytes(), target.causes.tested.tobytes()
            _, group_draws = groups.setdefault(key, (target.causes, []))
            group_draws.append(draws[index % step :: step])
        self._groups = []  # for each group, its causes, its number of targets and its criterion
        for causes, group_draws in groups.values():
            criterion = AverageVariance(causes, np.vstack(group_draws), causes.points(start.changed(reference)))
            criterion.add_builds(causes.tested)
            self._groups.append((causes, len(group_draws), criterion))

    def add_builds(self, changes: Array) -> None:
        """Count the design with each of these changes as measured."""
        designs = self._start.changed(changes)
        for causes, _, criterion in self._groups:
            criterion.add_builds(causes.points(designs))

    def reductions(self, changes: Array) -> Array:
        """Return by how much measuring each change would lower the sum of the targets' variances, [changes]."""
        designs = self._start.changed(changes)
        total = np.zeros(len(changes))
        for causes, target_count, criterion in self._groups:
            total += target_count * criterion.reductions(causes.points(designs), _SUGGESTION_BATCH_SIZE)
        return total
