"""The source: road roughness, and the force that a rolling tyre makes of it."""

from dataclasses import dataclass, replace

import numpy as np

from rnbench.data import Array
from rnbench.datasets.simulator.vehicle import WHEELBASE, Vehicle

TYRE_STIFFNESS = np.array([300e3, 130e3, 230e3])  # N/m along x, y and z
_REFERENCE_SPEED = 60.0  # km/h
_CAVITY_SPLIT = 8.0  # Hz either side, at the reference speed


@dataclass(frozen=True)
class Conditions:
    """How one run is driven."""

    speed: float = _REFERENCE_SPEED  # km/h
    roughness: float = 16e-6  # m³, ISO 8608 at 0.1 cycles a metre
    tyre_tuning: float = 1.0  # factor on the tyre's modal frequencies
    floor: bool = True  # airborne and wind noise

    def scattered(self, rng: np.random.Generator) -> "Conditions":
        """As one run really meets them."""
        speed, roughness = self.speed * rng.normal(1, 0.015), self.roughness * 10 ** (rng.normal(0, 0.4) / 10)
        return replace(self, speed=speed, roughness=roughness, tyre_tuning=self.tyre_tuning * rng.normal(1, 0.01))


def road_psd(freq: Array, conditions: Conditions) -> Array:
    """Height under the tyre, m²/Hz: ISO 8608 with an empirical tilt for texture."""
    speed = conditions.speed / 3.6
    profile = conditions.roughness * (freq / speed / 0.1) ** -2.0 / speed
    tilt = (1 + (freq / 67) ** 2) / (1 + (freq / 200) ** 2) * (conditions.speed / _REFERENCE_SPEED) ** 0.7
    return np.asarray(profile * tilt)


def blocked_force(vehicle: Vehicle, freq: Array, conditions: Conditions) -> Array:
    """Force at a fixed hub for a metre of road height, `[axes, lines]`. The modes add in power."""
    tyre = replace(vehicle.tyre, freq=vehicle.tyre.freq * conditions.tyre_tuning)
    split = _CAVITY_SPLIT * conditions.speed / _REFERENCE_SPEED * np.array([-1.0, 1.0])
    cavity = replace(tyre, freq=vehicle.cavity_freq + split, damping=np.full(2, 0.01))
    power = tyre.shape**2 @ np.abs(tyre.receptance(freq)) ** 2
    power += np.array([[0.33], [0.05], [0.4]]) ** 2 * np.sum(np.abs(cavity.receptance(freq)) ** 2, axis=0)
    power += (np.array([[0.5], [0.3], [0.6]]) * freq / 200) ** 2
    return np.asarray(TYRE_STIFFNESS[2] * np.sqrt(power))


def rear_coherence(freq: Array, conditions: Conditions) -> Array:
    """The complex coherency of the rear wheel's road with the front's, which met it a moment earlier."""
    wavenumber = freq / (conditions.speed / 3.6)
    return np.asarray(np.sqrt(0.8 * np.exp(-wavenumber / 4)) * np.exp(-2j * np.pi * wavenumber * WHEELBASE))
