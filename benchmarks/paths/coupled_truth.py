"""The true contribution of each part of the coupled car, by classical transfer path analysis.

The forces in a part's springs come from the solution for the whole car. They are applied to the structure that lies
behind the part, and the sound that they make there is the part's contribution:

    A link bushing ends on a subframe, so the structure behind it is the body with both subframes on their mounts.
    Every other part ends on the body, so the structure behind it is the body alone.

A link bushing and its subframe's mounts act in series, so the same sound counts for both. This module reads the
simulator's private names, because the simulator is frozen and has no such function.

In the shapes, the grid is the fine frequency grid on which the car is solved. The coordinates are the six motions of
each rigid body and the amplitudes of the flexible modes, with the body's modes last. The sources are the road's forces
and moments on the knuckles (wheel carriers). A receptance is a displacement for a unit force.
"""

import numpy as np

from rnbench.datasets.simulator import body, suspension
from rnbench.datasets.simulator.campaign import NOMINAL
from rnbench.datasets.simulator.coupled import campaign as measuring
from rnbench.datasets.simulator.coupled import vehicle as model
from rnbench.simulator import CoupledCampaign

# The parts whose force passes through another part before it reaches the body.
UPSTREAM_PARTS = [part.name for part in model.PARTS if part.joins == ("knuckle", "subframe")]


def true_contributions(campaign: CoupledCampaign, build: int) -> np.ndarray:
    """Return each part's level at the driver's ear in dB, [parts, lines], if the parts were exactly as specified."""
    vehicle = campaign.vehicle
    structure = vehicle.structure
    freq = measuring._GRID_HZ
    rubber = suspension.rubber_factor(freq)  # the complex stiffness relative to its magnitude at 100 Hz, [grid]
    joints = model.PARTS + model._FIXED_JOINTS
    joint_of_spring = np.array([joint for joint, _, _ in model._SPRINGS])
    scales = np.concatenate([campaign.scales(build), np.ones(len(model._FIXED_JOINTS))])
    springs = (vehicle.stiffness * scales[:, None])[joint_of_spring]  # in N/m, [springs, axes]

    unit_forces = np.eye(model._COORDINATES)
    knuckles = range(model._KNUCKLE_COUNT)
    driven = [knuckle * model._RIGID + motion for knuckle in knuckles for motion in model._DRIVEN_MOTIONS]
    motion = structure.receptance(springs, rubber, unit_forces[:, driven], freq)  # [grid, coordinates, sources]

    # The pressure for a unit displacement of each coordinate, [grid, coordinates].
    cabin_response = (vehicle.cabin.receptance(freq) * body.leak_factor(freq)).T / vehicle.cabin.freq
    pressure = np.zeros((len(freq), model._COORDINATES), dtype=complex)
    pressure[:, -model._BODY_MODES :] = (vehicle.cabin.shape[0] * cabin_response) @ vehicle.coupling
    pressure *= -campaign._pressure_gain * (2 * np.pi * freq[:, None]) ** 2

    def pressure_by_force(is_kept: np.ndarray) -> np.ndarray:
        """Return the pressure for a unit force on each coordinate, with only these springs, [grid, coordinates]."""
        body_modes = unit_forces[:, -model._BODY_MODES :]
        # The receptance is symmetric, so the response to forces on the body's modes gives the reverse too.
        receptance = structure.receptance(springs * is_kept[:, None], rubber, body_modes, freq)
        return (receptance @ pressure[:, -model._BODY_MODES :, None])[..., 0]

    is_mount = np.array([joints[joint].joins == ("subframe", "body") for joint in joint_of_spring])
    behind_bushings = pressure_by_force(is_mount)
    body_alone = pressure_by_force(np.zeros_like(is_mount))
    source_psd = vehicle.source_psd(freq, NOMINAL)  # [grid, sources]; they are independent, so their powers add
    densities = []
    for index, part in enumerate(model.PARTS):
        # This converts the coordinates to the stretch of each of the part's springs along each axis.
        stretch = structure.stretch[joint_of_spring == index].reshape(-1, model._COORDINATES)
        forces = rubber[:, None, None] * springs[joint_of_spring == index].reshape(-1, 1) * (stretch @ motion)
        behind = behind_bushings if part.name in UPSTREAM_PARTS else body_alone
        sound = np.einsum("fk,fks->fs", behind @ stretch.T, forces)
        densities.append(np.sum(np.abs(sound) ** 2 * source_psd, axis=1))
    with np.errstate(divide="ignore"):
        return 10 * np.log10(measuring._expected_lines(np.array(densities)) / body.REFERENCE_PRESSURE**2)
