"""The prior covariance of the builds' spectra, and the priors of its hyperparameters.

A build is one prototype. A cause is anything that was set and may change the spectrum: a part's stiffness, a design
factor such as the tyre brand, or a condition that differed between builds. A point holds the values of all causes, each
in one or more standardised columns. A run is one measurement of a build.

A spectrum is expanded in cosines along frequency, and the wavenumber w says how fast one oscillates, in radians per Hz.
Neighbouring coefficients form a group with one w, and group 0 is the overall level. For one coefficient, two builds
have the covariance

    linear(w) sum_c r_c x_c x_c' + curved(w) (sum_c r_c M(|x_c - x_c'|) + interaction M(|x - x'|_r))
        + rough(w) M(|x - x'|_r over the design factors, with a short length)
        + drift(w) t t' + family(w) [same family] + noise(w) [same build]

Here r_c is the relevance of cause c (automatic relevance determination), M is the Matérn 5/2 kernel, |.|_r is the
distance weighted by the relevances, and t is the time of testing. The first two lines are the signal: the part that
belongs to the design. The rough term is there because a design factor, unlike a stiffness, may do something else in
each combination. Drift and family are nuisance effects.

Hyperparameters are held as natural logarithms, [draws, hyperparameters]: those of `PRIORS`, then the relevances.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rnbench.data import Array
from rnbench.surrogate.posterior.basis import CosineBasis, line_spacing


class LogNormal(NamedTuple):
    """A prior: its median, and the standard deviation of its natural logarithm."""

    median: float
    sd: float


# A variance is a fraction of the variance between the builds' spectra. The medians are typical of simulated vehicles,
# and the priors are wide enough for the data to overrule them.
PRIORS = {
    "linear": LogNormal(0.2, 1.5),  # the variance of the linear term
    "linear_length": LogNormal(8.0, 0.7),  # its correlation length in Hz
    "curved": LogNormal(0.2, 1.5),  # the variance of the curved terms
    "curved_length": LogNormal(3.0, 0.7),  # their correlation length in Hz
    "interaction": LogNormal(0.25, 0.7),  # the variance of the interaction, relative to the other curved term
    "linear_level": LogNormal(0.01, 2.0),  # further variance of the linear term in the overall level
    "curved_level": LogNormal(0.003, 2.0),  # the same for the curved terms
    "rough": LogNormal(0.1, 1.5),  # the variance of the rough term
    "exponent": LogNormal(1.0, 0.4),  # how fast the signal's variance falls with the wavenumber
    "line_noise": LogNormal(0.2, 1.5),  # the variance of the noise in single lines
    "line_noise_length": LogNormal(0.3, 0.5),  # its correlation length in lines, which Welch's window causes
    "smooth_noise": LogNormal(0.05, 1.5),  # the variance of noise with the linear term's correlation length
    "level_noise": LogNormal(0.03, 1.5),  # the variance of noise in the overall level, such as a rougher road
    "drift": LogNormal(0.003, 2.0),  # the variance that a steady drift causes over the campaign
    "family": LogNormal(0.03, 2.0),  # the variance between families, such as donor cars
}
RELEVANCE_PRIOR = LogNormal(1.0, 1.5)  # The relevances are then divided by the number of causes.

# The length scales in standardised units. For a part, one unit is 3 dB.
_CURVE_LENGTH = 3.4
_INTERACTION_LENGTH = 2.7
_ROUGH_LENGTH = 0.3
# Real parts miss their stated stiffness by a few per cent. That acts as noise with this share of the linear variance.
_PART_TOLERANCE_SHARE = 0.003
# A drift changes the overall level. It changes the shape too, by this share of that variance, over this length.
_DRIFT_SHAPE_SHARE = 0.2
_DRIFT_LENGTH_HZ = 24.0
_ROUGH_LEVEL_SHARE = 0.5  # The rough term has this share of further variance in the overall level.
_JITTER = 1e-9  # This keeps the covariance of identical builds invertible.


@dataclass(frozen=True)
class Builds:
    """What is known of the measured builds, apart from their spectra.

    Attributes:
        points: The values of the causes, [builds, columns].
        time: When each was tested, with a mean of zero and a variance of one. It is zero if that is not known.
        family: A label that the builds of one family share, or -1 for a build without a family.
        runs: The number of runs that were averaged for each.
    """

    points: Array
    time: Array
    family: Array
    runs: Array

    def take(self, rows: Array) -> "Builds":
        """Return the builds with these indices."""
        return Builds(self.points[rows], self.time[rows], self.family[rows], self.runs[rows])


class Variances(NamedTuple):
    """The variance of one coefficient in each term of the covariance, each [draws, groups]."""

    linear: Array
    curved: Array
    rough: Array
    drift: Array
    family: Array
    noise: Array

    @property
    def signal(self) -> Array:
        """The linear, the curved and the rough variance, [3, draws, groups]."""
        return np.array([self.linear, self.curved, self.rough])


@dataclass(frozen=True)
class Prior:
    """The covariance as a function of the hyperparameters. Every matrix is [draws, groups, points, points].

    Attributes:
        basis: The cosine basis.
        cause_of_column: The cause that each column of a point belongs to, [columns].
        is_factor: Whether each cause is a design factor, [causes].
        is_category: Whether each cause is a categorical design factor, [causes]. Its effect cannot be curved.
        run_variance: The variance of one coefficient between the runs of a build, [groups].
        most_runs: The largest number of runs of any build. The hyperparameters describe the noise of such a build.
    """

    basis: CosineBasis
    cause_of_column: Array
    is_factor: Array
    is_category: Array
    run_variance: Array
    most_runs: int

    @property
    def mean_and_sd(self) -> tuple[Array, Array]:
        """The mean and the standard deviation of each hyperparameter's logarithm."""
        medians, sd = np.transpose([*PRIORS.values(), *[RELEVANCE_PRIOR] * len(self.is_category)])
        return np.log(medians), sd

    @property
    def start(self) -> Array:
        """The hyperparameters to start a search from: the medians, but with the overall level put down to the causes.

        From the medians themselves, a search can end in a local optimum at which all of a strong level is noise.
        """
        mean, _ = self.mean_and_sd
        mean[[list(PRIORS).index(name) for name in ("linear_level", "curved_level")]] = 0  # a variance of one
        return mean

    def variances(self, hyperparameters: Array) -> Variances:
        """Return the variance of each term."""
        # The relevances come last and are not needed here, so `zip` leaves them out.
        value = dict(zip(PRIORS, np.exp(hyperparameters.T[..., None]), strict=False))  # each [draws, 1]
        # A density spreads a variance of one over the coefficients, given a correlation length in Hz, [draws, groups].
        density = self.basis.density
        is_level = np.arange(len(self.basis.sizes)) == 0
        linear = value["linear"] * density(value["linear_length"], value["exponent"]) + value["linear_level"] * is_level
        curved = value["curved"] * density(value["curved_length"], value["exponent"]) + value["curved_level"] * is_level
        smooth_density = density(value["linear_length"])
        noise = value["line_noise"] * density(value["line_noise_length"] * line_spacing(self.basis.freq))
        noise += value["smooth_noise"] * smooth_density + value["level_noise"] * is_level
        drift_density = is_level + _DRIFT_SHAPE_SHARE * density(np.array([[_DRIFT_LENGTH_HZ]]))
        return Variances(
            linear=linear,
            curved=curved,
            rough=value["rough"] * (_ROUGH_LEVEL_SHARE * is_level + smooth_density),
            drift=value["drift"] * drift_density,
            family=value["family"] * (is_level + smooth_density),
            noise=noise + _PART_TOLERANCE_SHARE * linear + _JITTER,
        )

    def signal(self, hyperparameters: Array, first: Array, second: Array) -> Array:
        """Return the covariance of the designs' true spectra between two sets of points, each [points, columns]."""
        variances = self.variances(hyperparameters).signal.transpose(1, 2, 0)  # [draws, groups, terms]
        kernels = self.kernels(hyperparameters, first, second).swapaxes(0, 1)  # [draws, terms, points, points]
        covariance = variances @ kernels.reshape(*kernels.shape[:2], -1)
        return np.asarray(covariance.reshape(*variances.shape[:2], len(first), len(second)))

    def kernels(self, hyperparameters: Array, first: Array, second: Array) -> Array:
        """Return the linear, the curved and the rough kernel between two sets of points, [3, draws, points, points]."""
        # Multiplying by this mask, [causes, 1, columns], keeps only the columns of each cause.
        is_of_cause = self.cause_of_column == np.arange(len(self.is_category))[:, None, None]
        products = (first * is_of_cause) @ second.T  # [causes, points, points]
        first_squares, second_squares = (is_of_cause @ (points**2).T for points in (first, second))
        # This is |x|^2 + |x'|^2 - 2 x.x' for each cause. Rounding could make it slightly negative.
        squared_distances = np.abs(first_squares.mT + second_squares - 2 * products)
        curves = np.where(self.is_category[:, None, None], 0, _matern(squared_distances, _CURVE_LENGTH))

        relevance = np.exp(hyperparameters[:, len(PRIORS) :]) / len(self.is_category)  # [draws, causes]
        interaction = _matern(np.tensordot(relevance, squared_distances, 1), _INTERACTION_LENGTH)
        interaction *= np.exp(hyperparameters[:, list(PRIORS).index("interaction"), None, None])
        # Without design factors the rough kernel is constant. The unknown mean spectrum then absorbs it.
        rough = np.ones_like(interaction)
        if self.is_factor.any():
            rough = _matern(np.tensordot(relevance * self.is_factor, squared_distances, 1), _ROUGH_LENGTH)
        return np.array([np.tensordot(relevance, products, 1), np.tensordot(relevance, curves, 1) + interaction, rough])

    def nuisance(self, hyperparameters: Array, first: Builds, second: Builds) -> Array:
        """Return the covariance that drift and families cause between two sets of builds."""
        variances = self.variances(hyperparameters)
        is_same_family = (first.family[:, None] == second.family) & (second.family >= 0)
        drift = _by_group(variances.drift, np.outer(first.time, second.time)[None])
        return drift + _by_group(variances.family, is_same_family[None])

    def noise(self, hyperparameters: Array, runs: Array) -> Array:
        """Return the variance of the noise in the mean of each of these numbers of runs, [draws, groups, numbers]."""
        added_by_fewer_runs = self.run_variance[:, None] * (1 / runs - 1 / self.most_runs)
        return np.asarray(self.variances(hyperparameters).noise[..., None] + added_by_fewer_runs)

    def measured(self, hyperparameters: Array, builds: Builds, with_nuisance: bool = True) -> Array:
        """Return the covariance of the builds' measured spectra."""
        covariance = self.signal(hyperparameters, builds.points, builds.points)
        covariance += self.noise(hyperparameters, builds.runs)[..., None] * np.eye(len(builds.runs))
        return covariance + self.nuisance(hyperparameters, builds, builds) if with_nuisance else covariance


def _by_group(variance: Array, kernel: Array) -> Array:
    """Multiply a kernel, [draws, points, points], by its variance in each group, [draws, groups]."""
    return np.asarray(variance[..., None, None] * kernel[:, None])


def _matern(squared_distance: Array, length: float) -> Array:
    """Return the Matérn 5/2 correlation (1 + d + d^2 / 3) exp(-d), where d is sqrt(5) times the distance in lengths."""
    squared_d = squared_distance * (5 / length**2)
    d = np.sqrt(squared_d)
    return np.asarray((1 + d + squared_d / 3) * np.exp(-d))
