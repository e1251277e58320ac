"""The parameters of a simulated vehicle: its suspension parts and its modes of vibration.

The values are engineering judgement, and a seed varies them between vehicles.

A knuckle carries a wheel on its hub, and the simulator treats knuckle and hub as one point. A bushing is a rubber
joint, and a subframe is the frame by which parts are attached to the body. A path is the route of vibration through one
part along one axis, from a knuckle to the body. A build is a prototype of the vehicle, and builds differ only in the
stiffness of their parts.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from rnbench.data import Array
from rnbench.utils.digests import derive_seed

AXES = ("x", "y", "z")  # longitudinal, lateral and vertical
AXLES = ("front", "rear")
SIDES = ("left", "right")
WHEELBASE = 2.8  # m
_STRUCTURAL_MODES = 30
_CABIN_MODES = 12


@dataclass(frozen=True)
class Part:
    """A bushing or damper between a knuckle and the body. Both sides of a car carry the same part.

    Attributes:
        name: Its name.
        axle: "front" or "rear".
        stiffness: Its stiffness at 100 Hz along x, y and z, in kN/mm. For a damper, that of its rubber mount.
        direction: The fraction of the knuckle's motion along x, y and z that loads it.
        damping: A damper's viscous coefficient in kN s/m. It is zero for a bushing.
    """

    name: str
    axle: str
    stiffness: tuple[float, float, float]
    direction: tuple[float, float, float]
    damping: float = 0.0


PARTS = (
    Part("front lower arm front bushing", "front", (1.2, 5.0, 1.0), (0.6, 0.9, 0.25)),
    Part("front lower arm rear bushing", "front", (0.5, 1.5, 0.4), (0.9, 0.6, 0.25)),
    Part("front strut", "front", (0.8, 0.8, 3.0), (0.3, 0.3, 0.95), damping=2.5),
    Part("rear damper", "rear", (0.4, 0.4, 3.0), (0.2, 0.2, 0.9), damping=1.8),
    Part("rear trailing arm", "rear", (0.8, 0.25, 0.9), (0.95, 0.3, 0.35)),
    Part("rear control arm", "rear", (0.6, 4.0, 1.5), (0.25, 0.8, 0.25)),
    Part("rear tie rod", "rear", (0.5, 3.0, 1.2), (0.25, 0.8, 0.2)),
    Part("rear lower arm", "rear", (0.9, 6.0, 2.0), (0.3, 0.8, 0.35)),
)
PART_AXLE = np.array([AXLES.index(part.axle) for part in PARTS])  # each part's index into AXLES

_TYRE_MODES_HZ = np.array([42.0, 52.0, 78.0, 85.0, 115.0, 142.0, 172.0])
# How strongly each tyre mode drives the hub along x, y and z, [modes, axes].
_TYRE_SHAPES = np.array(
    [
        [0.12, 0.02, 0.05],
        [0.02, 0.08, 0.02],
        [0.4, 0.1, 0.28],
        [0.16, 0.1, 0.8],
        [0.3, 0.2, 0.55],
        [0.22, 0.15, 0.42],
        [0.15, 0.15, 0.3],
    ]
)


@dataclass(frozen=True)
class Modes:
    """A set of modes of vibration.

    Attributes:
        freq: The natural frequencies in Hz, [modes].
        damping: The damping ratios, [modes].
        shape: The mode shapes: how much each mode takes part in each response, without a unit, [..., modes].
    """

    freq: Array
    damping: Array
    shape: Array

    def receptance(self, freq: Array) -> Array:
        """Return each mode's dynamic amplification 1 / (1 - r² + 2 i damping r), [modes, lines].

        Here r is the ratio of the spectral lines `freq`, in Hz, to the mode's natural frequency.
        """
        ratio = freq / self.freq[:, None]
        return np.asarray(1 / (1 - ratio**2 + 2j * self.damping[:, None] * ratio))

    def response(self, freq: Array) -> Array:
        """Return the sum over the modes for each response, [..., lines]."""
        return np.asarray(self.shape @ self.receptance(freq))


@dataclass(frozen=True)
class Vehicle:
    """Everything that stays the same from build to build. The shapes in brackets are those of the modes' responses.

    Attributes:
        direction: The fraction of the knuckle's motion that loads each part, [parts, axes].
        tyre: The tyre's structural modes, [axes].
        cavity_freq: The frequency of the air resonance inside the tyre, in Hz.
        knuckle: The knuckles' flexible modes, [axles, axes].
        subframe: The modes that soften the parts' attachments, [parts, axes].
        structure: The body's structural modes, [sides, parts, axes].
        cabin: The cabin's acoustic modes, [structural modes]. A response is the pressure at the ear that one structural
            mode causes.
        sensitivity: The sound pressure for 1 N on each path, as an RMS from 20 to 300 Hz in dB re 20 µPa,
            [parts, axes]. It sets the absolute scale, which `structure` and `cabin` leave open.
    """

    direction: Array
    tyre: Modes
    cavity_freq: float
    knuckle: Modes
    subframe: Modes
    structure: Modes
    cabin: Modes
    sensitivity: Array

    @classmethod
    def draw(cls, seed: int) -> Self:
        """Draw a vehicle at random. The order of the draws fixes every simulated dataset, so it must not change."""
        rng = np.random.default_rng(derive_seed(seed, "vehicle"))
        path_shape = (len(PARTS), len(AXES))

        def perturbed(values: Array, fraction: float) -> Array:
            return np.asarray(values * rng.uniform(1 - fraction, 1 + fraction, values.shape))

        def spread_over(low: float, high: float, count: int) -> Array:
            """Draw one frequency in each of so many equal intervals."""
            return low + (high - low) * (np.arange(count) + rng.random(count)) / count

        nominal_direction = np.array([part.direction for part in PARTS])
        direction = nominal_direction * rng.uniform(0.55, 1.1, (len(PARTS), 1)) * rng.uniform(0.8, 1.0, path_shape)
        tyre = Modes(
            freq=perturbed(_TYRE_MODES_HZ, 0.05),
            damping=rng.uniform(0.03, 0.08, len(_TYRE_MODES_HZ)),
            shape=perturbed(_TYRE_SHAPES.T, 0.2),
        )
        cavity_freq = perturbed(np.array(212.0), 0.03).item()
        # Of the four modes of the knuckles and of the subframes, two belong to each axle.
        is_mode_of_axle = np.repeat(np.eye(len(AXLES)), 2, axis=1)  # [axles, modes]
        knuckle = Modes(
            freq=perturbed(np.array([130.0, 235.0, 165.0, 275.0]), 0.05),
            damping=np.full(4, 0.04),
            shape=rng.uniform(0.05, 0.3, (len(AXLES), len(AXES), 4)) * is_mode_of_axle[:, None],
        )
        subframe = Modes(
            freq=spread_over(80, 170, 4),
            damping=np.full(4, 0.05),
            shape=rng.uniform(0, 0.4, (*path_shape, 4)) * is_mode_of_axle[PART_AXLE, None],
        )
        structure = Modes(
            freq=spread_over(25, 330, _STRUCTURAL_MODES),
            damping=rng.uniform(0.02, 0.05, _STRUCTURAL_MODES),
            shape=rng.normal(size=(len(SIDES), *path_shape, _STRUCTURAL_MODES)),
        )
        cabin = Modes(
            freq=spread_over(45, 330, _CABIN_MODES),
            damping=rng.uniform(0.04, 0.08, _CABIN_MODES),
            shape=rng.normal(size=(_STRUCTURAL_MODES, _CABIN_MODES)),
        )
        sensitivity = rng.uniform(45, 53, path_shape)
        return cls(direction, tyre, cavity_freq, knuckle, subframe, structure, cabin, sensitivity)
