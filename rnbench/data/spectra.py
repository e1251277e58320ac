"""Levels and peaks of spectra whose values are the power in each line, in dB."""

import numpy as np

from rnbench.utils.arrays import Array

PEAKS, PEAK_DISTANCE = 5, 5
_NOMINAL_CENTRES = (1, 1.25, 1.6, 2, 2.5, 3.15, 4, 5, 6.3, 8)


def a_weighting(freq: Array) -> Array:
    """The A-weighting of IEC 61672-1, in dB."""
    f2 = np.maximum(freq, 1e-6) ** 2
    poles = (f2 + 20.6**2) * np.sqrt((f2 + 107.7**2) * (f2 + 737.9**2)) * (f2 + 12194.0**2)
    return np.asarray(20 * np.log10(12194.0**2 * f2**2 / poles) + 2.0)


def weighting(name: str, freq: Array) -> Array:
    """The weighting "A", "B" or "C" in dB, after IEC 61672-1 and, for B, IEC 60651. Any other name is no weighting."""
    f2 = np.maximum(freq, 1e-6) ** 2
    c = 20 * np.log10(12194.0**2 * f2 / ((f2 + 20.6**2) * (f2 + 12194.0**2)))
    curves = {"A": a_weighting(freq), "B": c + 10 * np.log10(f2 / (f2 + 158.5**2)) + 0.17, "C": c + 0.06}
    return np.asarray(curves.get(name, np.zeros_like(c)))


def line_edges(freq: Array, even: bool | None = None) -> Array:
    """Where each line ends and the next begins, `[lines + 1]`: midway, on a logarithmic axis unless they are even."""
    if len(freq) == 1:
        return np.array([freq[0] - 0.5, freq[0] + 0.5])
    if freq[0] > 0 and not (np.allclose(np.diff(freq), freq[1] - freq[0], rtol=0.01) if even is None else even):
        return np.asarray(np.exp(_midway(np.log(freq))))
    return _midway(freq)


def _midway(centres: Array) -> Array:
    padded = np.pad(centres, 1, mode="reflect", reflect_type="odd")
    return np.asarray((padded[1:] + padded[:-1]) / 2)


def power_sum(levels: Array) -> Array:
    """The level of all lines together, along the last axis."""
    loudest = levels.max(axis=-1)
    return np.asarray(loudest + 10 * np.log10(np.sum(10 ** ((levels - loudest[..., None]) / 10), axis=-1)))


def overall_dba(levels: Array, freq: Array) -> Array:
    return power_sum(levels + a_weighting(freq))


def peak_mask(spectra: Array, width: int = 0) -> Array:
    """Mark each row's five highest local maxima at least 5 lines apart, and `width` lines either side.

    A row without a local maximum gets its highest line.
    """
    rows, line = np.arange(len(spectra)), np.arange(spectra.shape[1])
    slope = np.sign(np.diff(spectra, axis=1))
    # Across a flat top, look ahead to the next line that differs.
    ahead = np.minimum.accumulate(np.where(slope != 0, line[:-1], line[-1] - 1)[:, ::-1], axis=1)[:, ::-1]
    candidate = np.zeros(spectra.shape, dtype=bool)
    candidate[:, 1:-1] = (slope[:, :-1] > 0) & (np.take_along_axis(slope, ahead, axis=1)[:, 1:] < 0)
    candidate[rows, spectra.argmax(axis=1)] |= ~candidate.any(axis=1)
    mask = np.zeros_like(candidate)
    for _ in range(PEAKS):
        distance = np.abs(line - np.where(candidate, spectra, -np.inf).argmax(axis=1)[:, None])
        mask |= (distance <= width) & candidate.any(axis=1, keepdims=True)
        candidate &= distance >= PEAK_DISTANCE
    return mask


def third_octave_centre(number: int) -> float:
    """The nominal centre in Hz of a band of ISO 266. Number 30 is at 1 kHz."""
    return round(_NOMINAL_CENTRES[number % 10] * 10.0 ** (number // 10), 6)
