"""A car that is one coupled structure: four knuckles, two flexible subframes, and a flexible body with a cabin.

A knuckle carries a wheel, and is a rigid body. Its springs end on the body or on a subframe, and a subframe sits on
four mounts. So parts act in series, and every part changes the forces through all others. The values are engineering
judgement. They are frozen, because rnbench's accuracy is judged on this car: it must not be tuned to a model.

Positions are in metres, with x forwards, y to the left and z upwards. Stiffnesses are in kN/mm at 100 Hz. A build is a
prototype, and builds differ in the stiffness of their parts. `Modes` hold natural frequencies in Hz, damping ratios and
mode shapes. A line is one frequency.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from rnbench.data import Array
from rnbench.datasets.simulator import body, source, suspension
from rnbench.datasets.simulator.coupled.structure import Structure, rigid_motion
from rnbench.datasets.simulator.source import Conditions
from rnbench.datasets.simulator.vehicle import AXES, AXLES, SIDES, WHEELBASE, Modes, Vehicle
from rnbench.utils.digests import derive_seed


class Joint(NamedTuple):
    """A kind of rubber spring. Both sides of the car have one at each of its positions.

    Attributes:
        name: Its name.
        axle: "front" or "rear".
        joins: The two bodies that it joins, out of "knuckle", "subframe" and "body". An idle part joins none.
        stiffness: Its stiffness along x, y and z.
        positions: Where it is on the left side, from the wheel's centre.
    """

    name: str
    axle: str
    joins: tuple[str, ...]
    stiffness: tuple[float, float, float]
    positions: tuple[tuple[float, float, float], ...] = ()


_MOUNT_POSITIONS = ((0.3, -0.3, 0.05), (-0.35, -0.35, 0.0))
# The parts that differ between builds. The bump stop is not touched on an ordinary road, so it carries nothing.
PARTS = (
    Joint("front top mount", "front", ("knuckle", "body"), (0.8, 0.8, 1.2), ((0.0, -0.15, 0.35),)),
    Joint("front arm bushing", "front", ("knuckle", "subframe"), (1.0, 3.0, 0.6), ((-0.1, -0.2, -0.12),)),
    Joint("front subframe mount", "front", ("subframe", "body"), (1.5, 1.5, 1.0), _MOUNT_POSITIONS),
    Joint("rear top mount", "rear", ("knuckle", "body"), (0.4, 0.4, 1.2), ((-0.05, -0.15, 0.3),)),
    Joint("rear link bushing", "rear", ("knuckle", "subframe"), (0.7, 3.5, 1.0), ((0.05, -0.2, -0.12),)),
    Joint("rear subframe mount", "rear", ("subframe", "body"), (1.0, 1.2, 0.7), _MOUNT_POSITIONS),
    Joint("rear bump stop", "rear", (), (0.1, 0.1, 0.5)),
)
IDLE_PART = PARTS[-1].name
# These are the same in all builds, and no dataset mentions them.
_FIXED_JOINTS = (
    Joint("front tie rod", "front", ("knuckle", "subframe"), (0.2, 2.0, 0.2), ((0.15, -0.15, 0.0),)),
    Joint("rear trailing arm", "rear", ("knuckle", "body"), (0.8, 0.25, 0.6), ((0.3, -0.1, -0.05),)),
)
# Each spring of the car: the index of its joint among the parts and then the fixed joints, its side, and its position.
_SPRINGS = [
    (index, side, np.array(position))
    for index, joint in enumerate(PARTS + _FIXED_JOINTS)
    for side in range(len(SIDES))
    for position in joint.positions
]
SPRING_SHAPE = (len(_SPRINGS), len(AXES))

_HALF_TRACK = 0.8  # m
_KNUCKLE_INERTIA = np.array([42.0, 42.0, 42.0, 0.9, 1.2, 0.9])  # kg and kg m², with the wheel and the brake
_TYRE_ROTATION_STIFFNESS = np.array([2e4, 1e4, 1e4])  # N m/rad
_TYRE_LOSS = 1 + 0.2j  # a loss factor of 0.2
_SUBFRAME_INERTIA = np.array([28.0, 28.0, 28.0, 3.0, 1.5, 4.2])
_BODY_INERTIA = np.array([1200.0, 1200.0, 1200.0, 500.0, 2000.0, 2200.0])
_SUBFRAME_MODES = 4
_BODY_MODES = 30
_CABIN_MODES_HZ = np.array([55.0, 100.0, 150.0, 210.0, 280.0])
# These modal masses in kg, with mode shapes of unit variance, give the body a local stiffness of about 8 kN/mm.
_SUBFRAME_MODAL_MASS = 60.0
_BODY_MODAL_MASS = 300.0
SEAT_COUNT = 2

# Five independent sources drive each knuckle: three forces, and the moments about x and z. A wheel turns freely
# about y.
_DRIVEN_MOTIONS = [0, 1, 2, 3, 5]
# The moment about x comes from the lateral force at the road, and that about z from the longitudinal force.
_AXIS_OF_SOURCE = [0, 1, 2, 1, 0]
_LEVER_OF_SOURCE = np.array([1.0, 1.0, 1.0, 0.3, 0.08])  # m for the moments
_KNUCKLE_SENSOR_POSITION = np.array([0.04, -0.08, 0.06])
_SUBFRAME_SENSOR_POSITION = np.array([0.0, -0.35, -0.05])

# The coordinates are those of the knuckles (by side, then axle), of each subframe, and of the body.
_RIGID = 6  # A rigid body has three translations along x, y and z, and then three rotations about them.
_KNUCKLE_COUNT = len(SIDES) * len(AXLES)
_FIRST_SUBFRAME = _KNUCKLE_COUNT * _RIGID
_FIRST_BODY = _FIRST_SUBFRAME + len(AXLES) * (_RIGID + _SUBFRAME_MODES)
_COORDINATES = _FIRST_BODY + _RIGID + _BODY_MODES

# How a close relative differs, such as the previous model of the same car. These are standard deviations.
_RELATIVE_TUNING = 0.025  # of each natural frequency, as a fraction
_RELATIVE_SHAPE = 0.25  # of each mode shape, as a fraction of its usual size
_RELATIVE_LEVEL_DB = 2.5  # of the mean spectrum
_LEVEL_KNOTS_HZ = np.linspace(0, 320, 9)  # The difference of the mean spectra is interpolated between these.


class Transfers(NamedTuple):
    """The complex response to a unit of each source, which is a force or a moment on a knuckle.

    The knuckles are ordered by side and then axle. The axis `sources` has the five of each knuckle in turn.

    Attributes:
        knuckles: The acceleration at each knuckle's sensor in m/s², [lines, knuckles * axes, sources].
        subframes: The same at a sensor on each side of each subframe.
        seats: The sound pressure in an arbitrary unit, [lines, seats, sources].
    """

    knuckles: Array
    subframes: Array
    seats: Array


@dataclass(frozen=True)
class CoupledVehicle:
    """Everything that stays the same from build to build.

    Attributes:
        tyre: The tyre's structural modes. Their shapes are [axes, modes].
        cavity_freq: The frequency of the air resonance inside the tyre, in Hz.
        stiffness: The stiffness of each part and then each fixed joint in N/m, [joints, axes].
        subframes: The flexible modes of the front and then the rear subframe. Their shapes are given at each spring and
            then at each sensor, [springs + sensors, axes, modes].
        body: The body's flexible modes. Their shapes are [springs, axes, modes].
        cabin: The cabin's acoustic modes. Their shapes are [seats, modes].
        coupling: How strongly each mode of the body drives each mode of the cabin, [cabin modes, body modes].
        source_level: A gain on the sources in dB, at each of `_LEVEL_KNOTS_HZ`.
    """

    tyre: Modes
    cavity_freq: float
    stiffness: Array
    subframes: Modes
    body: Modes
    cabin: Modes
    coupling: Array
    source_level: Array

    @classmethod
    def draw(cls, seed: int) -> Self:
        """Draw a vehicle at random. The order of the draws fixes every simulated dataset, so it must not change."""
        rng = np.random.default_rng(derive_seed(seed, "coupled vehicle"))

        def spread_over(low: float, high: float, count: int) -> Array:
            """Draw one frequency in each of so many equal intervals."""
            return low + (high - low) * (np.arange(count) + rng.random(count)) / count

        tyres = Vehicle.draw(seed)  # the simulator's other car, of which only the tyres are used
        nominal_stiffness = 1e6 * np.array([joint.stiffness for joint in PARTS + _FIXED_JOINTS])
        subframe_modes = len(AXLES) * _SUBFRAME_MODES
        return cls(
            tyre=tyres.tyre,
            cavity_freq=tyres.cavity_freq,
            stiffness=nominal_stiffness * rng.uniform(0.7, 1.3, nominal_stiffness.shape),
            subframes=Modes(
                freq=np.concatenate([spread_over(90, 330, _SUBFRAME_MODES) for _ in AXLES]),
                damping=np.full(subframe_modes, 0.03),
                shape=rng.normal(size=(len(_SPRINGS) + _KNUCKLE_COUNT, len(AXES), subframe_modes)),
            ),
            body=Modes(
                freq=spread_over(25, 330, _BODY_MODES),
                damping=rng.uniform(0.02, 0.05, _BODY_MODES),
                shape=rng.normal(size=(*SPRING_SHAPE, _BODY_MODES)),
            ),
            cabin=Modes(
                freq=_CABIN_MODES_HZ * rng.uniform(0.92, 1.08, len(_CABIN_MODES_HZ)),
                damping=rng.uniform(0.04, 0.08, len(_CABIN_MODES_HZ)),
                shape=rng.normal(size=(SEAT_COUNT, len(_CABIN_MODES_HZ))),
            ),
            coupling=rng.normal(size=(len(_CABIN_MODES_HZ), _BODY_MODES)),
            source_level=np.zeros(len(_LEVEL_KNOTS_HZ)),
        )

    def related(self, distance: float, rng: np.random.Generator) -> Self:
        """Draw a relative of this vehicle. A `distance` of 1 is a close relative, and 2 a distant one."""
        shape_change = distance * _RELATIVE_SHAPE

        def retuned(freq: Array) -> Array:
            return np.asarray(freq * rng.lognormal(0, distance * _RELATIVE_TUNING, freq.shape))

        def reshaped(shape: Array) -> Array:
            """Add a random change, and keep the variance of one."""
            return np.asarray((shape + shape_change * rng.normal(size=shape.shape)) / np.hypot(1, shape_change))

        def changed(modes: Modes) -> Modes:
            return replace(modes, freq=retuned(modes.freq), shape=reshaped(modes.shape))

        return replace(
            self,
            tyre=replace(self.tyre, freq=retuned(self.tyre.freq)),
            cavity_freq=retuned(np.array([self.cavity_freq])).item(),
            subframes=changed(self.subframes),
            body=changed(self.body),
            cabin=changed(self.cabin),
            coupling=reshaped(self.coupling),
            source_level=self.source_level + rng.normal(0, distance * _RELATIVE_LEVEL_DB, len(_LEVEL_KNOTS_HZ)),
        )

    def source_psd(self, freq: Array, conditions: Conditions) -> Array:
        """Return the power spectral density of each source in N²/Hz or (N m)²/Hz, [lines, sources]."""
        force = source.blocked_force(self.tyre, self.cavity_freq, freq, conditions)  # [axes, lines]
        of_one_wheel = (force[_AXIS_OF_SOURCE] * _LEVER_OF_SOURCE[:, None]) ** 2
        gain = 10 ** (np.interp(freq, _LEVEL_KNOTS_HZ, self.source_level) / 10)
        return np.tile(of_one_wheel * source.road_psd(freq, conditions) * gain, (_KNUCKLE_COUNT, 1)).T

    def transfers(self, scales: Array, freq: Array, specimens: Array | float = 1.0) -> Transfers:
        """Solve the equations of motion.

        Args:
            scales: The scale factor on the stiffness of each of the `PARTS`.
            freq: The frequencies in Hz.
            specimens: A further factor on each single spring, [springs, axes], by which it misses its stated stiffness.
        """
        joint_scales = np.concatenate([scales, np.ones(len(_FIXED_JOINTS))])
        # The stiffness at 100 Hz, [springs, axes]. `rubber_factor` converts it to the complex one at each frequency.
        springs = (self.stiffness * joint_scales[:, None])[[joint for joint, _, _ in _SPRINGS]] * specimens
        driven = [knuckle * _RIGID + motion for knuckle in range(_KNUCKLE_COUNT) for motion in _DRIVEN_MOTIONS]
        forces = np.eye(_COORDINATES)[:, driven]
        coordinates = self.structure.receptance(springs, suspension.rubber_factor(freq), forces, freq)
        acceleration = coordinates * -((2 * np.pi * freq[:, None, None]) ** 2)

        # The accelerating panels drive the cabin's modes, and the air is too light to drive the panels in return.
        # The cabin is not airtight, and `leak_factor` is the high-pass filter that results.
        cabin_response = (self.cabin.receptance(freq) * body.leak_factor(freq)).T / self.cabin.freq  # [lines, modes]
        pressure_by_body_mode = (self.cabin.shape * cabin_response[:, None]) @ self.coupling
        return Transfers(
            knuckles=self._sensors("knuckle", _KNUCKLE_SENSOR_POSITION) @ acceleration,
            subframes=self._sensors("subframe", _SUBFRAME_SENSOR_POSITION) @ acceleration,
            seats=pressure_by_body_mode @ acceleration[:, -_BODY_MODES:],
        )

    @cached_property
    def structure(self) -> Structure:
        """The matrices of the equations of motion."""
        tyre_stiffness = _TYRE_LOSS * np.concatenate([source.TYRE_STIFFNESS, _TYRE_ROTATION_STIFFNESS])
        no_force = np.zeros(_RIGID)
        # Each block has the mass, the damping and the stiffness of some coordinates.
        blocks = [np.array([_KNUCKLE_INERTIA, no_force, tyre_stiffness])] * _KNUCKLE_COUNT
        for subframe_modes in np.hsplit(_modal_terms(self.subframes, _SUBFRAME_MODAL_MASS), len(AXLES)):
            blocks += [np.array([_SUBFRAME_INERTIA, no_force, no_force]), subframe_modes]
        blocks += [np.array([_BODY_INERTIA, no_force, no_force]), _modal_terms(self.body, _BODY_MODAL_MASS)]
        mass, damping, stiffness = np.hstack(blocks)

        # How far a unit of each coordinate stretches each spring, [springs, axes, coordinates].
        stretch = []
        for spring, (index, side, position) in enumerate(_SPRINGS):
            joint = (PARTS + _FIXED_JOINTS)[index]
            axle = AXLES.index(joint.axle)
            first, second = (self._motion(name, side, axle, position, spring) for name in joint.joins)
            stretch.append(first - second)
        return Structure(mass.real, damping.real, stiffness, np.array(stretch))

    def _sensors(self, name: str, position: Array) -> Array:
        """Return the motion of four triaxial sensors, by side and then axle, [sensors * axes, coordinates]."""
        corners = np.ndindex(len(SIDES), len(AXLES))
        points = enumerate(corners, start=len(_SPRINGS))
        return np.vstack([self._motion(name, side, axle, position, point) for point, (side, axle) in points])

    def _motion(self, name: str, side: int, axle: int, position: Array, point: int) -> Array:
        """Return the displacement of one point for a unit of each coordinate, [axes, coordinates].

        Args:
            name: The body that the point is on: "knuckle", "subframe" or "body".
            side: The index among the `SIDES`.
            axle: The index among the `AXLES`.
            position: The point as it would lie on the left side, from the wheel's centre.
            point: Its index in the mode shapes.
        """
        mirror = np.array([1, -1 if side else 1, 1])
        from_axle_centre = mirror * (position + np.array([0, _HALF_TRACK, 0]))
        if name == "knuckle":
            first = (side * len(AXLES) + axle) * _RIGID
            shapes = rigid_motion(mirror * position)
        elif name == "subframe":
            first = _FIRST_SUBFRAME + axle * (_RIGID + _SUBFRAME_MODES)
            flexible = np.hsplit(self.subframes.shape[point], len(AXLES))[axle]
            shapes = np.hstack([rigid_motion(from_axle_centre), flexible])
        else:
            first = _FIRST_BODY
            axle_centre = np.array([WHEELBASE * (0.5 - axle), 0, 0])
            shapes = np.hstack([rigid_motion(axle_centre + from_axle_centre), self.body.shape[point]])
        motion = np.zeros((len(AXES), _COORDINATES))
        motion[:, first : first + shapes.shape[1]] = shapes
        return motion


def _modal_terms(modes: Modes, modal_mass: float) -> Array:
    """Return the mass, the viscous damping and the stiffness of each mode, [3, modes]."""
    omega = 2 * np.pi * modes.freq
    return modal_mass * np.array([np.ones_like(omega), 2 * modes.damping * omega, omega**2])
