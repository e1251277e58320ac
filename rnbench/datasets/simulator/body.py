"""The receiver: from forces on the body to pressure at the driver's ear."""

import numpy as np

from rnbench.data import Array
from rnbench.datasets.simulator.vehicle import Vehicle

REFERENCE_PRESSURE = 20e-6  # Pa
_LEAK_CORNER = 120.0  # Hz
_CALIBRATION_LINES = np.arange(20.0, 301.0)


def noise_transfer(vehicle: Vehicle, freq: Array) -> Array:
    """Pa for 1 N, `[sides, parts, axes, lines]`. Its RMS over 20-300 Hz is the path's sensitivity."""

    def coupled(freq: Array) -> Array:
        structure = vehicle.structure.receptance(freq) * (freq / vehicle.structure.freq[:, None])
        # A leaky cabin builds up little pressure below its first modes.
        cabin = vehicle.cabin.response(freq) * 1j * freq / (1j * freq + _LEAK_CORNER)
        return np.asarray(vehicle.structure.shape @ (structure * cabin))

    rms = np.sqrt(np.mean(np.abs(coupled(_CALIBRATION_LINES)) ** 2, axis=-1))
    return np.asarray(coupled(freq) * (REFERENCE_PRESSURE * 10 ** (vehicle.sensitivity / 20) / rms)[..., None])


def floor_psd(freq: Array) -> Array:
    """Airborne and wind noise, Pa²/Hz: 33 dB/Hz at 100 Hz, and falling."""
    return np.asarray(REFERENCE_PRESSURE**2 * 10**3.3 * (1 + (100 / 30) ** 2) / (1 + (freq / 30) ** 2))
