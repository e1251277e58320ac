"""The path: from the tyre's force to knuckle motion and forces on the body."""

import numpy as np

from rnbench.data import Array
from rnbench.datasets.simulator.source import TYRE_STIFFNESS
from rnbench.datasets.simulator.vehicle import AXLES, PART_AXLE, PARTS, Vehicle

_KNUCKLE_MASS = np.array([45.0, 42.0])  # kg
_ATTACHMENT = 12e6  # N/m
_FRICTION, _OIL = 150e3, 8e6  # N/m


def _in_series(*stiffnesses: Array | float) -> Array:
    return np.asarray(1 / sum(1 / stiffness for stiffness in stiffnesses))


def part_stiffness(scales: Array, freq: Array) -> Array:
    """Complex dynamic stiffness in N/m, `[parts, axes, lines]`, with each part scaled by its factor."""
    stiffness = 1e6 * np.array([part.stiffness for part in PARTS])[..., None] * (1j * freq / 100) ** 0.08
    for index, part in enumerate(PARTS):
        if part.damping:
            valve = 2j * np.pi * freq * 1e3 * part.damping + _FRICTION
            stiffness[index, 2] = _in_series(valve, _OIL, stiffness[index, 2])
    return np.asarray(stiffness * scales[:, None, None])


def respond(vehicle: Vehicle, stiffness: Array, force: Array, freq: Array) -> tuple[Array, Array]:
    """Knuckle displacement `[axles, axes, lines]` and force on the body `[parts, axes, lines]`."""
    path = _in_series(stiffness, _ATTACHMENT / (1 + vehicle.subframe.response(freq))) * vehicle.direction[..., None]
    held = np.stack([path[axle == PART_AXLE].sum(axis=0) for axle in range(len(AXLES))])
    inertia = _KNUCKLE_MASS[:, None, None] * (2 * np.pi * freq) ** 2
    rigid = 1 / (TYRE_STIFFNESS[:, None] * (1 + 0.2j) + held - inertia)
    modal_stiffness = np.repeat(_KNUCKLE_MASS, 2) * (2 * np.pi * vehicle.knuckle.freq) ** 2
    flexible = vehicle.knuckle.shape / modal_stiffness @ vehicle.knuckle.receptance(freq)
    displacement = force * (rigid + flexible)
    return displacement, path * displacement[PART_AXLE]
