"""The source side of the simulator: road roughness, and the force that a rolling tyre makes of it.

The values are engineering judgement, chosen to give plausible levels.

`freq` always has the spectral lines in Hz. The cavity mode is the resonance of the air inside the tyre.
"""

from dataclasses import dataclass, replace

import numpy as np

from rnbench.data import Array
from rnbench.datasets.simulator.vehicle import WHEELBASE, Modes

TYRE_STIFFNESS = np.array([300e3, 130e3, 230e3])  # N/m along x (longitudinal), y (lateral) and z (vertical)
_REFERENCE_SPEED = 60.0  # km/h
_KMH_PER_METRE_PER_SECOND = 3.6
_REFERENCE_WAVENUMBER = 0.1  # cycles per metre, at which ISO 8608 states the roughness
_CAVITY_SPLIT_HZ = 8.0  # Rolling at the reference speed splits the tyre's cavity mode by this much either way.
_CAVITY_DAMPING = 0.01  # of critical
# How strongly the cavity mode and the tread drive the hub along x, y and z. The tread's values hold at 200 Hz.
_CAVITY_SHAPE = np.array([[0.33], [0.05], [0.4]])
_TREAD_SHAPE = np.array([[0.5], [0.3], [0.6]])
# Standard deviations between repeated runs.
_SPEED_SCATTER = 0.015  # relative
_ROUGHNESS_SCATTER_DB = 0.4
_TYRE_TUNING_SCATTER = 0.01  # relative


@dataclass(frozen=True)
class Conditions:
    """How one run is driven.

    Attributes:
        speed: The road speed in km/h.
        roughness: The spatial power spectral density of the road's height at 0.1 cycles per metre, in m³.
        tyre_tuning: A factor on the tyre's modal frequencies.
        floor: Whether the microphone also hears airborne and wind noise.
    """

    speed: float = _REFERENCE_SPEED
    roughness: float = 16e-6  # the middle of ISO 8608's smoothest class, A
    tyre_tuning: float = 1.0
    floor: bool = True

    def scattered(self, rng: np.random.Generator) -> "Conditions":
        """Return the conditions of one real run, which differ a little from those that were set."""
        speed = self.speed * rng.normal(1, _SPEED_SCATTER)
        roughness = self.roughness * 10 ** (rng.normal(0, _ROUGHNESS_SCATTER_DB) / 10)
        tyre_tuning = self.tyre_tuning * rng.normal(1, _TYRE_TUNING_SCATTER)
        return replace(self, speed=speed, roughness=roughness, tyre_tuning=tyre_tuning)


def road_psd(freq: Array, conditions: Conditions) -> Array:
    """Return the power spectral density of the road's height under the tyre in m²/Hz, [lines].

    At the speed v it is G0 (n / n0)^-2 / v, as in ISO 8608. G0 is the `roughness` at the reference wavenumber n0, and
    the wavenumber is n = f / v. An empirical tilt for the road's texture raises it between 67 and 200 Hz, and with
    speed.
    """
    speed = conditions.speed / _KMH_PER_METRE_PER_SECOND
    profile = conditions.roughness * (freq / speed / _REFERENCE_WAVENUMBER) ** -2.0 / speed
    tilt = (1 + (freq / 67) ** 2) / (1 + (freq / 200) ** 2) * (conditions.speed / _REFERENCE_SPEED) ** 0.7
    return np.asarray(profile * tilt)


def blocked_force(tyre: Modes, cavity_freq: float, freq: Array, conditions: Conditions) -> Array:
    """Return the force on a fixed hub for each metre of road height, in N/m, [axes, lines].

    The tyre's structural modes, the two cavity modes around `cavity_freq` in Hz, and the tread add in power.
    """
    tyre = replace(tyre, freq=tyre.freq * conditions.tyre_tuning)
    split = _CAVITY_SPLIT_HZ * conditions.speed / _REFERENCE_SPEED * np.array([-1.0, 1.0])
    cavity = replace(tyre, freq=cavity_freq + split, damping=np.full(2, _CAVITY_DAMPING))
    # `tyre.shape` holds the mode shapes, [axes, modes], and `receptance` is each mode's amplification, [modes, lines].
    power = tyre.shape**2 @ np.abs(tyre.receptance(freq)) ** 2
    power += _CAVITY_SHAPE**2 * np.sum(np.abs(cavity.receptance(freq)) ** 2, axis=0)
    power += (_TREAD_SHAPE * freq / 200) ** 2
    # The road's height compresses the tyre vertically, so the vertical stiffness scales the force along every axis.
    return np.asarray(TYRE_STIFFNESS[2] * np.sqrt(power))


def rear_coherence(freq: Array, conditions: Conditions) -> Array:
    """Return the complex coherency of the road under the rear wheel with that under the front wheel, [lines].

    The coherency is the cross-spectrum divided by the root of both powers. Its squared magnitude is the coherence.
    Its phase is the delay of one wheelbase. The coherence is 0.8 exp(-n / 4), for n in cycles per metre.
    """
    wavenumber = freq / (conditions.speed / _KMH_PER_METRE_PER_SECOND)  # cycles per metre
    return np.asarray(np.sqrt(0.8 * np.exp(-wavenumber / 4)) * np.exp(-2j * np.pi * wavenumber * WHEELBASE))
