"""From a curve in any convention to the unweighted power in each line of the dataset's grid, in dB."""

import math
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from rnbench.data import Array, spectra
from rnbench.data.unit_labels import REFERENCES
from rnbench.io.axes import BAND_NUMBERS, is_even, may_number_bands
from rnbench.io.curves import Curve
from rnbench.utils.errors import InputError

# The mean square of a sine whose amplitude reads 1.
_MEAN_SQUARE = {"rms": 1.0, "peak": 1 / 2, "peak-to-peak": 1 / 8, "half-peak": 2.0}
# Equivalent noise bandwidth in lines: by how much amplitude-corrected lines overstate the power.
NOISE_BANDWIDTHS = {"none": 1.0, "hann": 1.5, "hamming": 1.3628, "blackman": 1.7268, "flattop": 3.7702}
_BLOCK = 2**18  # samples transformed at once


def line_levels(curve: Curve, known: dict[str, Any], freq: Array) -> tuple[Array, list[str]]:
    """A curve's levels in the lines `freq`, [lines], given its `known` conventions; and notes on any estimate.

    Those of a dead channel, which is all zeros or all blanks, are NaN.
    """
    if np.isnan(curve.y).all():
        return np.full(len(freq), np.nan), []
    with np.errstate(all="ignore"):
        edges = line_edges(freq)
        if curve.kind == "spectrum":
            x, density = _spectrum_density(curve, known, edges)
        else:
            x, density = _signal_density(curve, known, np.diff(edges).min())
        source = line_edges(x)
        if freq[0] < source[0] or freq[-1] > source[-1]:
            doubt = f" {BAND_NUMBERS}" if may_number_bands(x) else ""
            raise InputError(
                f"It covers {x[0]:g} to {x[-1]:g} Hz, but `frequencies` runs from {freq[0]:g} to {freq[-1]:g} Hz. "
                f"Narrow `frequencies`, or export a wider range.{doubt}"
            )
        power = rebin(source, density / 10 ** (_weighting(known.get("weighting", "none"), x) / 10), edges)
        levels = 10 * np.log10(power / REFERENCES[known["quantity"]][0] ** 2)
    if not power.any():
        return np.full(len(freq), np.nan), []
    if not (usable := np.isfinite(levels)).all():
        line = usable.argmin()
        if power[line] != 0:
            raise InputError(f"Its value at {freq[line]:g} Hz is too large to be a measurement. Check its unit.")
        raise InputError(
            f"It is zero at {freq[line]:g} Hz, but not everywhere: a gap may be written as 0. "
            "Narrow `frequencies`, leave the channel out of `channels`, or the run out with `exclude`."
        )
    notes = [f"{curve.name}: {BAND_NUMBERS}"] if curve.kind == "spectrum" and may_number_bands(x) else []
    slack = 0.01 * np.diff(edges).min()
    if edges[0] < source[0] - slack or edges[-1] > source[-1] + slack:
        notes.append("The files end inside the first or last line, which was filled at the level of its covered part.")
    if len(x[(edges[0] < x) & (x < edges[-1])]) < 0.99 * len(freq):
        notes.append("The files have coarser lines than `frequencies`, so their power was spread evenly.")
    return levels, notes


def line_edges(freq: Array) -> Array:
    """The edges of lines, [lines + 1]. Files round their axes, so nearly even ones count as even."""
    return _edges_of(np.asarray(freq, dtype=float).tobytes())


@lru_cache(maxsize=4)  # the curves of a campaign nearly all have the same axis
def _edges_of(centres: bytes) -> Array:
    freq = np.frombuffer(centres)
    edges = spectra.line_edges(freq, even=is_even(freq))
    edges.flags.writeable = False
    return edges


def rebin(source: Array, density: Array, edges: Array) -> Array:
    """The power between `edges`, of a density that is constant between the edges in `source`."""
    line, width, starts = overlaps(source, edges)
    return np.add.reduceat(density[line] * width, starts)


def overlaps(source: Array, edges: Array) -> tuple[Array, Array, Array]:
    """The pieces that two sets of edges cut: each one's line in `source`, its width, and the first between `edges`."""
    cuts = np.union1d(edges, source[(edges[0] < source) & (source < edges[-1])])
    line = np.clip(np.searchsorted(source, (cuts[:-1] + cuts[1:]) / 2) - 1, 0, len(source) - 2)
    return line, np.diff(cuts), np.searchsorted(cuts, edges[:-1])


def welch(signal: Array, rate: float, size: int) -> tuple[Array, Array]:
    """The frequencies and the PSD of a signal, from Hann segments of `size` samples with half overlap.

    The result is that of `scipy.signal.welch`, in less time and in constant memory.
    """
    segments = segments_of(signal, size)
    power, at_once = np.zeros(size // 2 + 1), max(1, _BLOCK // size)
    for start in range(0, len(segments), at_once):
        parts = transformed(segments[start : start + at_once]).view(float)
        power += np.einsum("ij,ij->j", parts, parts).reshape(-1, 2).sum(axis=1)
    power[1 : (size + 1) // 2] *= 2
    return np.fft.rfftfreq(size, 1 / rate), power / (len(segments) * rate * (hann(size) ** 2).sum())


def segment_size(rate: float, width: float) -> int:
    """The fewest samples that give lines at most `width` Hz wide."""
    return math.ceil(min(rate / width, 1e12) - 1e-6)


def segments_of(signal: Array, size: int) -> Array:
    return sliding_window_view(signal, size)[:: size - size // 2]


@lru_cache(maxsize=4)
def hann(size: int) -> Array:
    return 0.5 - 0.5 * np.cos(2 * np.pi * np.arange(size) / size)


def transformed(segments: Array) -> Array:
    """The Fourier transform of each of `segments[segments, size]`, without its mean and under a Hann window."""
    block = segments.astype(float)
    block -= block.mean(axis=1, keepdims=True)
    block *= hann(block.shape[1])
    return np.fft.rfft(block)


def to_si(values: Array, known: dict[str, Any]) -> Array:
    """The size of each value in SI units, whether the file has it in dB or in some unit."""
    sizes, unit = (10 ** (values / 20), known["db_reference"]) if known["decibel"] else (np.abs(values), known["unit"])
    return np.asarray(sizes * unit.factor * known.get("calibration", 1.0))


def check_filled(curve: Curve, values: Array, start: int = 0) -> None:
    """Refuse a blank among `values`, which are those of the curve's points from `start` on."""
    if not (filled := np.isfinite(values)).all():
        raise InputError(f"Its {curve.place(start + filled.argmin())} is blank or not a number. Mend it.")


def check_axis(curve: Curve) -> Array:
    """The curve's axis, which is refused unless it is filled and increases."""
    assert curve.x is not None
    check_filled(curve, curve.x)
    if not (rising := np.diff(curve.x) > 0).all():
        point = rising.argmin() + 1
        raise InputError(
            f"Its axis repeats or goes back at {curve.place(point)} ({curve.x[point]:g}). "
            "Keep one curve in each column, or add a `channel` or `run` column that tells them apart."
        )
    return curve.x


def _spectrum_density(curve: Curve, known: dict[str, Any], edges: Array) -> tuple[Array, Array]:
    """A spectrum's frequencies and its power per hertz in SI units. It is zero where the `edges` do not need it."""
    x = check_axis(curve)
    if len(x) < 2:
        raise InputError("It has one line only. Export the whole spectrum.")
    first, last = np.searchsorted(line_edges(x), edges[[0, -1]] * [1 + 1e-9, 1 - 1e-9])
    used = slice(max(first - 1, 0), last)
    x = np.linspace(x[0], x[-1], len(x)) if is_even(x) else x
    y = np.zeros(len(x), dtype=complex if np.iscomplexobj(curve.y) else float)
    y[used] = curve.y[used]
    check_filled(curve, y)
    spectrum = known["spectrum"]
    if spectrum not in ("linear", "power", "psd", "asd"):
        raise InputError(f"It is an {spectrum}, which suits transients. Export a power spectrum or a PSD.")
    if not known["decibel"] and not np.iscomplexobj(y) and (y < 0).any():
        raise InputError(
            f"Its {curve.place((y < 0).argmax())} is negative, so it is not a magnitude. "
            "If the values are in dB, state `unit: dB` with `db_reference` and `override: true`."
        )
    squared = spectrum in ("power", "psd") and not known["decibel"]
    amplitude = np.sqrt(np.abs(y) * known.get("factor_if_squared", 1.0)) if squared else y
    power = to_si(amplitude, known) ** 2 * _MEAN_SQUARE[known.get("scaling", "rms")]
    if spectrum in ("psd", "asd"):
        return x, power
    if known.get("window_correction") == "amplitude" and "octave" not in known.get("line_width", ""):
        power /= known["noise_bandwidth"]
    return x, power / _line_widths(x, known)


def matches_resolution(spacing: float, known: dict[str, Any]) -> bool:
    """Whether lines are as far apart as their header says that they are wide, if it says."""
    return math.isclose(known.get("resolution", spacing), spacing, rel_tol=0.05)


def _line_widths(x: Array, known: dict[str, Any]) -> Array | float:
    """The width in Hz of the band whose power each line holds."""
    spacing, stated = np.diff(line_edges(x)), known.get("line_width")
    if stated is None:
        if not is_even(x):
            gap = np.abs(np.diff(x, 2)).argmax() + 1
            raise InputError(
                f"Its lines are not evenly spaced (see {x[gap]:g} Hz), so the band that each stands for is unknown. "
                "Restore missing rows, or state `line_width`, such as `0.5 Hz` or `1/3 octave`."
            )
        if not matches_resolution(spacing[0], known):
            raise InputError(
                f"Its header gives a resolution of {known['resolution']:g} Hz, but its lines are {spacing[0]:g} Hz "
                "apart. State `line_width`: the resolution if lines were dropped, or else their spacing."
            )
        return spacing
    if "octave" not in stated:
        return float(stated.removesuffix("hz"))
    if may_number_bands(x):
        raise InputError(BAND_NUMBERS)
    share = 1 / int(stated.split()[0].removeprefix("1/"))
    widths = x * (2 ** (share / 2) - 2 ** (-share / 2))
    # Bands that touch keep their power, although their nominal centres are rounded.
    return spacing if abs(np.median(widths / spacing) - 1) < 0.1 else widths


def _signal_density(curve: Curve, known: dict[str, Any], width: float) -> tuple[Array, Array]:
    """A signal's frequencies and its power per hertz in SI units, in lines at most `width` Hz wide."""
    is_power = any(fact.name == "spectrum" and "unit" in fact.origin for fact in curve.facts)
    if known["decibel"] or is_power or np.iscomplexobj(curve.y):
        raise InputError("It holds levels, powers or complex numbers, but has no frequency axis. Export a spectrum.")
    rate = signal_rate(curve, known.get("rate"))
    size = segment_size(rate, width)
    if len(curve.y) < size or size < 4:
        raise InputError(
            f"It lasts {len(curve.y) / rate:g} s at {rate:g} Hz, but lines {width:g} Hz wide need {1 / width:g} s "
            "and a higher rate than their frequency. Check the rate, or take a larger step."
        )
    check_filled(curve, curve.y)
    x, density = welch(curve.y, rate, size)
    if curve.y[0] == curve.y[1] and curve.y.min() == curve.y.max():
        # Removing the mean of a constant leaves rounding errors, which would pass for a level.
        return x, np.zeros_like(density)
    return x, density * to_si(np.array(1.0), known) ** 2


def signal_rate(curve: Curve, stated: float | None) -> float:
    """A signal's samples a second: those `stated`, if its times or its header's step bear them out."""
    rate = stated
    if curve.x is not None:
        check_filled(curve, curve.x)
        if (going_back := curve.x[1:] < curve.x[:-1]).any():
            raise InputError(f"Its times go back at {curve.place(going_back.argmax() + 1)}. Keep one recording.")
        span = float(curve.x[-1] - curve.x[0])
        # With a stated rate, the times may be printed too coarsely to be even.
        if not (stated and span > 0) and (len(curve.x) < 2 or not is_even(curve.x, 0.35)):
            point = np.abs(np.diff(curve.x, 2)).argmax() + 2 if len(curve.x) > 2 else 0
            raise InputError(
                f"Its times are not evenly spaced (see {curve.place(point)}). "
                "Restore the missing samples or, if the times are only rounded, state `rate`."
            )
        found = (len(curve.x) - 1) / span
        if stated and not math.isclose(stated, found, rel_tol=5e-3):
            raise InputError(f"Its times give a rate of {found:g} Hz, but {stated:g} Hz is stated. Correct `rate`.")
        rate = stated or found
    assert rate is not None
    if curve.x is None and (step := curve.declared.step) and abs(1 / rate - step) > 1e-6:
        raise InputError(f"Its header gives a time step of {step:g} s, but {rate:g} Hz is stated. Correct `rate`.")
    if not 0 < rate <= 1e7:
        raise InputError(f"Its rate is {rate:g} Hz, which no recording has. Check the unit of its times.")
    # Files print the time step to six digits, which turns 1,024 Hz into 1,024.0005.
    return float(round(rate)) if math.isclose(rate, round(rate), rel_tol=2e-5) else rate


def _weighting(name: str, freq: Array) -> Array | float:
    if name not in ("none", "A", "B", "C"):
        raise InputError(f"Its {name}-weighting cannot be removed. Export it unweighted.")
    return 0.0 if name == "none" else spectra.weighting(name, freq)
