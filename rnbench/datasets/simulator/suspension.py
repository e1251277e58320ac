"""The path in the simulator: from the tyre's force to the knuckle's motion and the forces on the body.

The knuckle carries the wheel. Each part (a bushing or a damper) joins it to the body, and each axis is solved on its
own. The values are engineering judgement.
"""

import numpy as np

from rnbench.data import Array
from rnbench.datasets.simulator.source import TYRE_STIFFNESS
from rnbench.datasets.simulator.vehicle import AXLES, PART_AXLE, PARTS, Vehicle

_KNUCKLE_MASS = np.array([45.0, 42.0])  # kg, front and rear
_TYRE_LOSS = 1 + 0.2j  # a loss factor of 0.2
_ATTACHMENT_STIFFNESS = 12e6  # N/m, of the body where a part is bolted to it
_RUBBER_EXPONENT = 0.08  # Rubber stiffens as frequency to this power, which also gives it a loss factor of 0.13.
_DAMPER_FRICTION_STIFFNESS = 150e3  # N/m
_DAMPER_OIL_STIFFNESS = 8e6  # N/m
_VERTICAL = 2  # the index of the z axis


def _in_series(*stiffnesses: Array | float) -> Array:
    return np.asarray(1 / sum(1 / stiffness for stiffness in stiffnesses))


def rubber_factor(freq: Array) -> Array:
    """Return the complex stiffness of rubber at the lines `freq` in Hz, relative to its magnitude at 100 Hz."""
    return np.asarray((1j * freq / 100) ** _RUBBER_EXPONENT)


def part_stiffness(scales: Array, freq: Array) -> Array:
    """Return the complex dynamic stiffness in N/m, [parts, axes, lines], given each part's scale factor, [parts].

    `freq` has the spectral lines in Hz. Along the vertical axis, a damper is its valve, its oil column and its rubber
    mount in series. The valve is a viscous damper, in parallel with a spring that stands for friction.
    """
    at_100_hz = 1e6 * np.array([part.stiffness for part in PARTS])  # from kN/mm to N/m, [parts, axes]
    stiffness = at_100_hz[..., None] * rubber_factor(freq)
    for index, part in enumerate(PARTS):
        if part.damping:  # A bushing has zero.
            # The factor 1e3 converts kN s/m to N s/m.
            valve = 2j * np.pi * freq * 1e3 * part.damping + _DAMPER_FRICTION_STIFFNESS
            stiffness[index, _VERTICAL] = _in_series(valve, _DAMPER_OIL_STIFFNESS, stiffness[index, _VERTICAL])
    return np.asarray(stiffness * scales[:, None, None])


def respond(vehicle: Vehicle, stiffness: Array, force: Array, freq: Array) -> tuple[Array, Array]:
    """Solve for the motion of the knuckles and the forces that the parts pass to the body.

    A knuckle moves by x = F / (k_tyre + sum(k_path) - m w²), plus the response of its flexible modes. A path is a part
    in series with its attachment, and passes the force k_path x.

    Args:
        vehicle: The vehicle.
        stiffness: The parts' dynamic stiffness in N/m, [parts, axes, lines].
        force: The tyre's blocked force, which it would put on a hub that cannot move, [axes, lines].
        freq: The lines in Hz.

    Returns:
        The displacement, [axles, axes, lines], and the force on the body, [parts, axes, lines]. Both are complex.
    """
    # The subframe's resonances soften the attachments. Both stiffnesses are [parts, axes, lines], and `direction` is
    # the fraction of the knuckle's motion that loads each part along each axis.
    # `response` sums the amplification of the subframe's modes, weighted by their shapes.
    attachment = _ATTACHMENT_STIFFNESS / (1 + vehicle.subframe.response(freq))
    path_stiffness = _in_series(stiffness, attachment) * vehicle.direction[..., None]
    axle_stiffness = np.stack([path_stiffness[axle == PART_AXLE].sum(axis=0) for axle in range(len(AXLES))])
    inertia = _KNUCKLE_MASS[:, None, None] * (2 * np.pi * freq) ** 2
    rigid_receptance = 1 / (TYRE_STIFFNESS[:, None] * _TYRE_LOSS + axle_stiffness - inertia)
    modal_stiffness = np.repeat(_KNUCKLE_MASS, 2) * (2 * np.pi * vehicle.knuckle.freq) ** 2  # two modes for each axle
    # `knuckle.shape` holds the mode shapes, [axles, axes, modes], and `receptance` is [modes, lines].
    flexible_receptance = vehicle.knuckle.shape / modal_stiffness @ vehicle.knuckle.receptance(freq)
    displacement = force * (rigid_receptance + flexible_receptance)
    return displacement, path_stiffness * displacement[PART_AXLE]
