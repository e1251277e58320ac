"""The receiver side of the simulator: from forces on the car's body to sound pressure at the driver's ear.

A path is the force that one suspension part, on one side of the car, puts on the body along one axis. `freq` always has
the spectral lines in Hz.
"""

import numpy as np

from rnbench.data import Array
from rnbench.datasets.simulator.vehicle import Vehicle

REFERENCE_PRESSURE = 20e-6  # Pa
_LEAK_CORNER_HZ = 120.0  # Below this frequency, a leaky cabin builds up little pressure.
_CALIBRATION_LINES_HZ = np.arange(20.0, 301.0)


def noise_transfer(vehicle: Vehicle, freq: Array) -> Array:
    """Return the noise transfer function of each path in Pa/N, complex, [sides, parts, axes, lines].

    It is a sum over the body's structural modes, each of which drives the cabin's acoustic modes. It is scaled so that
    its RMS from 20 to 300 Hz equals the path's `sensitivity`, which is the level for 1 N in dB re 20 µPa.
    """
    rms = np.sqrt(np.mean(np.abs(_modal_sum(vehicle, _CALIBRATION_LINES_HZ)) ** 2, axis=-1))
    gain = REFERENCE_PRESSURE * 10 ** (vehicle.sensitivity / 20) / rms
    return np.asarray(_modal_sum(vehicle, freq) * gain[..., None])


def _modal_sum(vehicle: Vehicle, freq: Array) -> Array:
    """Return the noise transfer functions in an arbitrary scale, [sides, parts, axes, lines]."""
    # Both factors are [structural modes, lines]. `receptance` is a mode's amplification 1 / (1 - r² + 2 i damping r) at
    # r times its natural frequency. `response` sums that over the cabin's modes, weighted by their shapes.
    modal_velocity = vehicle.structure.receptance(freq) * (freq / vehicle.structure.freq[:, None])
    pressure_by_mode = vehicle.cabin.response(freq) * leak_factor(freq)
    # `structure.shape` holds the mode shapes, [sides, parts, axes, structural modes].
    return np.asarray(vehicle.structure.shape @ (modal_velocity * pressure_by_mode))


def leak_factor(freq: Array) -> Array:
    """Return the complex factor by which the cabin's leaks lower the pressure: a first-order high-pass filter."""
    return np.asarray(1j * freq / (1j * freq + _LEAK_CORNER_HZ))


def floor_psd(freq: Array) -> Array:
    """Return the power spectral density of airborne and wind noise in Pa²/Hz: a floor that no part can lower.

    It is 33 dB re (20 µPa)²/Hz at 100 Hz, and falls by 6 dB for each octave above a corner at 30 Hz.
    """
    return np.asarray(REFERENCE_PRESSURE**2 * 10**3.3 * (1 + (100 / 30) ** 2) / (1 + (freq / 30) ** 2))
