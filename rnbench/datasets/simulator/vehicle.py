"""What a vehicle is made of. The values are engineering judgement; the seed varies them between vehicles."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from rnbench.data import Array
from rnbench.utils.digests import derive

AXES = ("x", "y", "z")
AXLES = ("front", "rear")
SIDES = ("left", "right")
WHEELBASE = 2.8  # m


@dataclass(frozen=True)
class Part:
    """One path from a knuckle to the body. Both sides of a car carry the same part."""

    name: str
    axle: str
    stiffness: tuple[float, float, float]  # kN/mm at 100 Hz; a damper's is that of its mount
    direction: tuple[float, float, float]  # how much of the knuckle's motion loads it
    damping: float = 0.0  # kNs/m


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
PART_AXLE = np.array([AXLES.index(part.axle) for part in PARTS])

_TYRE_MODES = np.array([42.0, 52.0, 78.0, 85.0, 115.0, 142.0, 172.0])
# How strongly each tyre mode drives the hub along x, y and z.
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
    """Resonances, and how much each takes part in each of several responses: `shape[..., modes]`."""

    freq: Array
    damping: Array
    shape: Array

    def receptance(self, freq: Array) -> Array:
        """`[modes, lines]`, one at zero frequency."""
        ratio = freq / self.freq[:, None]
        return np.asarray(1 / (1 - ratio**2 + 2j * self.damping[:, None] * ratio))

    def response(self, freq: Array) -> Array:
        return np.asarray(self.shape @ self.receptance(freq))


@dataclass(frozen=True)
class Vehicle:
    """All that stays the same from build to build."""

    direction: Array  # [parts, axes]
    tyre: Modes  # [axes]
    cavity_freq: float
    knuckle: Modes  # [axles, axes]
    subframe: Modes  # [parts, axes]
    structure: Modes  # [sides, parts, axes]
    cabin: Modes  # [structural modes]
    sensitivity: Array  # [parts, axes], dB re 20 µPa for 1 N

    @classmethod
    def draw(cls, seed: int) -> Self:
        rng = np.random.default_rng(derive(seed, "vehicle"))
        paths = (len(PARTS), len(AXES))

        def near(values: Array, spread: float) -> Array:
            return np.asarray(values * rng.uniform(1 - spread, 1 + spread, values.shape))

        def spaced(low: float, high: float, count: int) -> Array:
            return low + (high - low) * (np.arange(count) + rng.random(count)) / count

        own_axle = np.repeat(np.eye(len(AXLES)), 2, axis=1)
        return cls(
            direction=np.array([part.direction for part in PARTS])
            * rng.uniform(0.55, 1.1, (len(PARTS), 1))
            * rng.uniform(0.8, 1.0, paths),
            tyre=Modes(near(_TYRE_MODES, 0.05), rng.uniform(0.03, 0.08, 7), near(_TYRE_SHAPES.T, 0.2)),
            cavity_freq=near(np.array(212.0), 0.03).item(),
            knuckle=Modes(
                near(np.array([130.0, 235.0, 165.0, 275.0]), 0.05),
                np.full(4, 0.04),
                rng.uniform(0.05, 0.3, (len(AXLES), len(AXES), 4)) * own_axle[:, None],
            ),
            subframe=Modes(
                spaced(80, 170, 4), np.full(4, 0.05), rng.uniform(0, 0.4, (*paths, 4)) * own_axle[PART_AXLE, None]
            ),
            structure=Modes(spaced(25, 330, 30), rng.uniform(0.02, 0.05, 30), rng.normal(size=(2, *paths, 30))),
            cabin=Modes(spaced(45, 330, 12), rng.uniform(0.04, 0.08, 12), rng.normal(size=(30, 12))),
            sensitivity=rng.uniform(45, 53, paths),
        )
