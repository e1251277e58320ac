"""Predicts how a sensor's level changes with the parts, by a model of a mass on springs.

Each sensor is taken as a mass that is held by the parts that it loads, and by one fixed spring, such as a tyre. The
exciting force is taken not to depend on the parts. So, with the mass scaled to 1,

    motion = force / dynamic stiffness
    dynamic stiffness = sum over springs of (spring weight * complex stiffness) - frequency^2

The force cancels when builds are compared, which leaves only the spring weights to fit. These few numbers serve all
spectral lines. A few builds are therefore enough to locate a resonance that moves with the parts, which no linear
regression on the parts can do.

A build is a vehicle with one set of parts, and the mean build has the average parts of the training set. A table is an
input channel that holds a part's stiffness or damping against frequency. A sensor loads a part if its motion deforms
that part. A `Layout` lists paths: one for each pair of a sensor and a part that it loads, and one without a part for
each sensor, which serves as the fixed spring here. `Stored` gives the key under which model files hold a field.

A line is one frequency of a spectrum, and a level is a value in dB. The imaginary part of a complex stiffness stands
for energy loss, and the loss factor is its ratio to the real part. The body is the vehicle's structure, to which a part
is bolted. A layout has these arrays:

- `has_part`: whether a path runs through a part, [paths].
- `path_sensor`: the position of a path's sensor in `sensors`, [paths].
- `mean_table_level`: the level of a path's tables in the mean build, [paths, lines].
- `part_to_body_stiffness`: the part's stiffness in the mean build divided by the body's, [paths, lines].
"""

from dataclasses import dataclass, replace
from typing import Annotated, Self

import numpy as np
from scipy.ndimage import gaussian_filter1d

from rnbench.data import Array, Dataset
from rnbench.models.paths.layout import Layout
from rnbench.utils.linear_algebra import solve_ridge
from rnbench.utils.states import Stored

# Converts the natural logarithm of an amplitude to dB.
_DB_PER_NEPER = 20 / np.log(10)
# The complex stiffness of the fixed spring. Its loss factor of 0.2 is that of a tyre.
_FIXED_SPRING_STIFFNESS = 1 + 0.2j
# The smallest slope of log stiffness against log frequency. It gives a flat table the loss of rubber.
_MIN_STIFFNESS_SLOPE = 0.03
# The standard deviation of the Gaussian window that smooths a table before its slope is taken.
_TABLE_SMOOTHING_WIDTH_LINES = 1.0
# Frequencies are raised to at least the highest frequency divided by this, because 0 Hz has no logarithm.
_MAX_FREQUENCY_RATIO = 1000
# The fit uses the first builds and evenly spaced lines, up to these numbers. That limits its time.
_MAX_BUILDS = 32
_MAX_LINES = 150

# The cost has many local minima, so this many resonance frequencies are tried as starting points.
_STARTING_POINTS = 24
# The starting points extend beyond the measured range by this factor in the squared frequency.
_STARTING_MARGIN = 3
# The penalty for each squared unit by which the logarithm of a spring weight leaves its start, relative to the others.
_PRIOR_PENALTY_DB_SQUARED = 4.0
# The scale of the Cauchy loss. A residual that is larger than this counts for less and less.
_CAUCHY_SCALE_DB = 2.0
# Limits on the Levenberg-Marquardt steps, and on the tries within one step. More converge further, and take longer.
_MAX_STEPS = 10
_MAX_TRIES_PER_STEP = 5
# The Levenberg-Marquardt damping shortens a step, and has no physical meaning. It is divided by the first factor after
# a step that lowers the cost, and else multiplied by the second.
_DAMPING_DECREASE = 3
_DAMPING_INCREASE = 10
# A spring weight changes by at most a factor of e in one step.
_MAX_LOG_STEP = 1
# Prevents division by zero.
_EPSILON = 1e-9


@dataclass(frozen=True)
class ImpedanceModel:
    """The fitted mass-on-springs models of all sensors.

    Attributes:
        springs: A layout with one path for each spring: each distinct set of tables, and the fixed spring.
        stiffness_shape: Each spring's complex stiffness in the mean build, with a geometric mean magnitude near 1,
            [springs, lines].
        inertia: The squared frequency, divided by the product of the lowest and the highest frequency, [lines].
        spring_weights: The weight of each spring at each sensor, [sensors, springs].
        shrinkage: The fraction of the predicted change at each sensor that the training builds confirm, [sensors].
    """

    springs: Layout
    stiffness_shape: Annotated[Array, Stored("impedances/shape", is_complex=True)]
    inertia: Annotated[Array, Stored("impedances/inertia")]
    spring_weights: Annotated[Array, Stored("impedances/shares")]
    shrinkage: Annotated[Array, Stored("impedances/trust")]

    @classmethod
    def fit(cls, builds: Dataset, sensors: Array, level_changes: Array) -> Self:
        """Fit each sensor separately. A sensor that loads no part gets a shrinkage of zero.

        Args:
            builds: One complete row for each build.
            sensors: The indices of the sensors among the inputs. There may be none.
            level_changes: Each build's levels at these sensors minus their mean, in dB, [builds, sensors, lines].
        """
        # A layout needs a sensor. Without any, the first input stands in, since the springs are still of use.
        layout = Layout.for_sensors(builds, sensors if len(sensors) else np.arange(1))
        layout = replace(layout, sensors=sensors)
        # `table_weights` [paths, inputs] says which tables each path uses. Paths with the same tables are one spring.
        _, first_paths, spring_of_path = np.unique(layout.table_weights, axis=0, return_index=True, return_inverse=True)
        springs = layout.take_paths(first_paths)

        freq = np.maximum(builds.freq, builds.freq[-1] / _MAX_FREQUENCY_RATIO)
        # This is 1 at the geometric middle of the frequency range, so weights that add up to 1 put the resonance there.
        inertia = freq**2 / (freq[0] * freq[-1])
        stiffness_shape = _stiffness_shapes(springs, freq)
        lines = slice(None, None, 1 + len(freq) // _MAX_LINES)
        # Each spring's stiffness is a ratio to that in the mean build, [springs, builds, lines].
        relative_stiffness = springs.relative_stiffness(builds.X[:_MAX_BUILDS]).transpose(2, 0, 1)
        stiffness = (relative_stiffness * stiffness_shape[:, None])[..., lines]  # [springs, builds, lines]
        if len(sensors):
            # How hard a run was driven moves all sensors and lines alike, and is no effect of the parts.
            level_changes = level_changes - np.median(level_changes, axis=(1, 2), keepdims=True)
        level_changes = level_changes[:_MAX_BUILDS, :, lines]

        spring_weights = np.zeros((len(sensors), len(first_paths)))
        shrinkage = np.zeros(len(sensors))
        for sensor in range(len(sensors)):
            # These are the indices of the springs that hold this sensor.
            attached = spring_of_path[layout.path_sensor == sensor]
            if not springs.has_part[attached].any():
                continue
            measured = level_changes[:, sensor] - level_changes[:, sensor].mean(axis=0)
            problem = _SensorProblem(stiffness[attached], inertia[lines], measured)
            log_weights = problem.fit(_initial_proportions(springs, attached))
            spring_weights[sensor, attached] = np.exp(log_weights)
            shrinkage[sensor] = problem.shrinkage(log_weights)
        return cls(springs, stiffness_shape, inertia, spring_weights, shrinkage)

    def levels(self, inputs: Array) -> Array:
        """Return the sensors' levels in dB [rows, sensors, lines], apart from a constant for each sensor and line.

        Args:
            inputs: The input spectra, of which only the parts' tables matter, [rows, inputs, lines].
        """
        # The stiffness is [rows, springs, lines].
        stiffness = self.springs.relative_stiffness(inputs).mT * self.stiffness_shape
        dynamic_stiffness = self.spring_weights @ stiffness - self.inertia
        return np.asarray(-_DB_PER_NEPER * np.log(np.abs(dynamic_stiffness)) * self.shrinkage[:, None])


def _stiffness_shapes(springs: Layout, freq: Array) -> Array:
    """Return each spring's complex stiffness in the mean build, in series with the body, [springs, lines].

    A table has no phase, so the phase is taken as 90 degrees times the slope of log stiffness against log frequency. An
    ideal spring has the slope 0, and a viscous damper has the slope 1.
    """
    # A part of stiffness k, in series with a body of stiffness k / q, has the stiffness k / (1 + q).
    level = springs.mean_table_level - _DB_PER_NEPER * np.log1p(springs.part_to_body_stiffness)
    level = gaussian_filter1d(level, _TABLE_SMOOTHING_WIDTH_LINES, mode="nearest")
    slope = np.zeros_like(level)
    if len(freq) > 1:
        slope = np.gradient(level, axis=1) / (np.gradient(_DB_PER_NEPER * np.log(freq)) + _EPSILON)
    log_magnitude = (level - level.mean(axis=1, keepdims=True)) / _DB_PER_NEPER
    phase = 0.5 * np.pi * slope.clip(_MIN_STIFFNESS_SLOPE, 1)
    return np.where(springs.has_part[:, None], np.exp(log_magnitude + 1j * phase), _FIXED_SPRING_STIFFNESS)


def _initial_proportions(springs: Layout, attached: Array) -> Array:
    """Guess the proportions of the `attached` springs' weights: halfway between equal and in line with their stiffness.

    The fixed spring is taken to be as stiff as the median part.
    """
    is_part = springs.has_part[attached]
    stiffness = springs.part_to_body_stiffness[attached].mean(axis=1)
    stiffness[~is_part] = np.median(stiffness[is_part])
    return np.asarray((stiffness / stiffness.sum() + 1 / len(attached)) / 2)


@dataclass(frozen=True)
class _SensorProblem:
    """The robust nonlinear least-squares problem of one sensor. Its unknowns x are the log spring weights.

        cost = sum of c^2 log(1 + (residual / c)^2) + penalty * |(x - start) - mean(x - start)|^2

    The first term is the Cauchy loss with the scale c. The second keeps the proportions of the springs near their first
    guess, and leaves their common size, which sets the resonance frequency, free.

    Attributes:
        stiffness: The complex stiffness of the sensor's springs, [springs, builds, lines].
        inertia: The scaled squared frequency, [lines].
        measured: The sensor's level minus its mean over the builds, in dB, [builds, lines].
    """

    stiffness: Array
    inertia: Array
    measured: Array

    def fit(self, proportions: Array) -> Array:
        """Minimise the cost by the Levenberg-Marquardt method, and return x [springs].

        `scipy.optimize.least_squares` reaches the same accuracy, but takes longer on problems as small as this.

        Args:
            proportions: The first guess of the weights, which add up to one, [springs].
        """
        start = self._best_start(proportions)
        log_weights = start
        lowest_cost = self._cost(log_weights, start)
        damping = 1.0
        for _ in range(_MAX_STEPS):
            hessian, descent = self._normal_equations(log_weights, start)
            for _ in range(_MAX_TRIES_PER_STEP):
                step = solve_ridge(hessian, descent[:, None], damping)[:, 0]
                trial = log_weights + step.clip(-_MAX_LOG_STEP, _MAX_LOG_STEP)
                cost = self._cost(trial, start)
                if cost < lowest_cost:
                    log_weights = trial
                    lowest_cost = cost
                    damping /= _DAMPING_DECREASE
                    break
                damping *= _DAMPING_INCREASE
        return log_weights

    def shrinkage(self, log_weights: Array) -> float:
        """Return the least-squares slope of the measured on the predicted changes, clipped to between 0 and 1."""
        predicted = _level_changes(self._dynamic_stiffness(log_weights))
        return float(np.clip(np.sum(predicted * self.measured) / (np.sum(predicted**2) + _EPSILON), 0, 1))

    def _best_start(self, proportions: Array) -> Array:
        """Scale the proportions to put the resonance at many frequencies, and return the x with the lowest cost."""
        lowest = self.inertia[0] / _STARTING_MARGIN
        highest = self.inertia[-1] * _STARTING_MARGIN
        starts = np.log(np.geomspace(lowest, highest, _STARTING_POINTS)[:, None] * proportions)
        return np.asarray(min(starts, key=lambda start: self._cost(start, start)))

    def _normal_equations(self, log_weights: Array, start: Array) -> tuple[Array, Array]:
        """Return half the Gauss-Newton Hessian [springs, springs] and half the negative gradient [springs] of the cost.

        The Cauchy loss enters as a weight on each residual, as in iteratively reweighted least squares.
        """
        spring_count = len(log_weights)
        dynamic_stiffness = self._dynamic_stiffness(log_weights)
        # This is the derivative of the level by each log weight, [springs, builds, lines]. Like the level, it is then
        # centred over the builds.
        jacobian = -_DB_PER_NEPER * (self.stiffness / dynamic_stiffness).real * np.exp(log_weights)[:, None, None]
        jacobian = (jacobian - jacobian.mean(axis=1, keepdims=True)).reshape(spring_count, -1)
        residuals = (self.measured - _level_changes(dynamic_stiffness)).ravel()
        weighted_jacobian = jacobian / (1 + (residuals / _CAUCHY_SCALE_DB) ** 2)
        prior_precision = _PRIOR_PENALTY_DB_SQUARED * (np.eye(spring_count) - 1 / spring_count)
        hessian = weighted_jacobian @ jacobian.T + prior_precision
        descent = weighted_jacobian @ residuals - prior_precision @ (log_weights - start)
        return hessian, descent

    def _cost(self, log_weights: Array, start: Array) -> float:
        residuals = self.measured - _level_changes(self._dynamic_stiffness(log_weights))
        cauchy_loss = _CAUCHY_SCALE_DB**2 * np.log1p((residuals / _CAUCHY_SCALE_DB) ** 2)
        return float(cauchy_loss.sum() + _PRIOR_PENALTY_DB_SQUARED * len(log_weights) * np.var(log_weights - start))

    def _dynamic_stiffness(self, log_weights: Array) -> Array:
        """Return the complex dynamic stiffness, [builds, lines]."""
        return np.asarray(np.tensordot(np.exp(log_weights), self.stiffness, 1) - self.inertia)


def _level_changes(dynamic_stiffness: Array) -> Array:
    """Return the level of 1 / dynamic_stiffness [builds, lines] in dB, minus its mean over the builds."""
    level = -_DB_PER_NEPER / 2 * np.log(dynamic_stiffness.real**2 + dynamic_stiffness.imag**2)
    return np.asarray(level - level.mean(axis=0))
