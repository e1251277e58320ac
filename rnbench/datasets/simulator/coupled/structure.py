"""The equations of motion of bodies that are joined by springs, solved in the frequency domain.

The unknowns q are modal coordinates: the six motions of each rigid body, and the amplitudes of flexible modes. At the
angular frequency w they satisfy

    (K + i w C - w^2 M + sum over springs of B' diag(k) B) q = F

M, C and K are diagonal. For each spring, B gives the stretch along x, y and z from q, and k is its complex stiffness.
B' is the transpose, and F holds the applied forces and moments.
"""

from dataclasses import dataclass

import numpy as np

from rnbench.data import Array


@dataclass(frozen=True)
class Structure:
    """Bodies, and where springs join them.

    Attributes:
        mass: The diagonal of M in kg or kg m², [coordinates].
        damping: The diagonal of C, [coordinates].
        stiffness: The diagonal of K, [coordinates]. It is complex where a loss factor applies.
        stretch: The matrix B of each spring, [springs, axes, coordinates].
    """

    mass: Array
    damping: Array
    stiffness: Array
    stretch: Array

    def receptance(self, springs: Array, frequency_factor: Array, forces: Array, freq: Array) -> Array:
        """Solve for the coordinates under each of some patterns of force.

        Args:
            springs: Each spring's stiffness in N/m, [springs, axes].
            frequency_factor: A complex factor on all springs, [lines].
            forces: The patterns F, [coordinates, patterns].
            freq: The frequencies in Hz, [lines].

        Returns:
            The complex coordinates, [lines, coordinates, patterns].
        """
        stretch = self.stretch.reshape(-1, len(self.mass))
        spring_matrix = stretch.T @ (springs.reshape(-1, 1) * stretch)
        omega = 2 * np.pi * freq[:, None]
        dynamic_stiffness = frequency_factor[:, None, None] * spring_matrix.astype(complex)
        diagonal = np.arange(len(self.mass))
        dynamic_stiffness[:, diagonal, diagonal] += self.stiffness + 1j * omega * self.damping - omega**2 * self.mass
        return np.asarray(np.linalg.solve(dynamic_stiffness, forces[None]))


def rigid_motion(position: Array) -> Array:
    """Return the displacement of a point on a rigid body for each of its six motions, [axes, 6].

    The motions are three translations t and three small rotations r. They move the point by t + r x position, where
    `position` is in metres from the centre of mass.
    """
    return np.hstack([np.eye(3), np.cross(np.eye(3), position).T])
