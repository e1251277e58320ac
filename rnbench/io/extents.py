"""The extent of a curve: the frequencies at which it has usable levels.

The survey of a folder reads each file once, and drops its numbers to save memory. It keeps the extents, from which a
draft chooses the manifest's `frequencies` and learns which curves the import would refuse.

A curve is one signal or spectrum of a file, with its axis in `x` and its values in `y`. A draft is a proposed manifest,
the YAML file that describes an import. A blank is a missing value (NaN). A curve's `facts` are what its file states
about its numbers, such as their unit, each as a `name` and a `value`.

A level is a value in dB, and a line is one frequency of a spectrum. A curve's `kind` is "spectrum", "time", or "values"
for a column without an axis, which is taken for a time signal. Any other kind is not a measurement.
"""

from dataclasses import dataclass

import numpy as np

from rnbench.data import Array
from rnbench.io.axes import is_evenly_spaced
from rnbench.io.curves import Curve

# An uneven axis with at most this many lines is taken for bands, such as third octaves, whose centres a draft lists.
_MAX_BANDS = 200
# How far a signal's times may lie from an even grid, in time steps. It matches what the import accepts.
_TIME_TOLERANCE = 0.35


@dataclass(frozen=True)
class Extent:
    """The frequencies at which a curve has levels. All are in Hz.

    Attributes:
        start: The lowest frequency of the curve.
        stop: Its highest frequency. For a time signal, half of the sample rate, or infinity if that is not known.
        usable_start: The start of its longest range without a blank or a zero.
        usable_stop: The end of that range.
        finest_step: The finest resolution of a time signal, which is one over its duration.
        line_spacing: The distance between a spectrum's lines, or zero if they are uneven.
        band_centres: The usable lines of a spectrum whose lines are few and uneven.
        fault: Why the curve has no levels at all, as the rest of a sentence, such as "is constant".
        is_dead: Whether the fault is that of a dead sensor, which the import keeps as missing.
    """

    start: float = 0.0
    stop: float = np.inf
    usable_start: float = 0.0
    usable_stop: float = np.inf
    finest_step: float = 0.0
    line_spacing: float = 0.0
    band_centres: tuple[float, ...] = ()
    fault: str = ""
    is_dead: bool = False


def sample_rate(curve: Curve) -> float | None:
    """Return the sample rate of a time signal in Hz, or None if its file does not give it."""
    if curve.kind != "time" or curve.x is None:
        return curve.rate
    duration = float(curve.x[-1] - curve.x[0]) if len(curve.x) else 0.0
    return (len(curve.x) - 1) / duration if 0 < duration < np.inf else None


def extent_of(curve: Curve) -> Extent:
    """Return the extent of a time signal or a spectrum. Any other curve gets the default, which limits nothing."""
    if not curve.is_measurement:
        return Extent()
    with np.errstate(all="ignore"):
        if len(curve.y) < 2:
            return Extent(fault="has one point")
        if np.isnan(curve.y).all():
            return Extent(fault="is blank", is_dead=True)
        if curve.x is not None and not (np.diff(curve.x) >= 0).all():
            return Extent(fault="has an axis with blanks or out of order")
        return _spectrum_extent(curve) if curve.kind == "spectrum" else _signal_extent(curve)


def _signal_extent(curve: Curve) -> Extent:
    if not np.isfinite(curve.y).all():
        return Extent(fault="has blanks")
    has_even_times = curve.x is None or is_evenly_spaced(curve.x, _TIME_TOLERANCE)
    if (curve.y == curve.y[0]).all():
        return Extent(fault="is constant", is_dead=has_even_times)
    if not has_even_times:
        return Extent(fault="has uneven times")
    rate = sample_rate(curve)
    # This is the time step in the file's header, in s. It may be too rounded for the import, but is enough here.
    if not rate and curve.declared.step:
        rate = 1 / curve.declared.step
    if not rate:
        return Extent()
    return Extent(stop=rate / 2, usable_stop=rate / 2, finest_step=rate / len(curve.y))


def _spectrum_extent(curve: Curve) -> Extent:
    freq = curve.x
    assert freq is not None
    if not np.diff(freq).all():
        return Extent(fault="has an axis that repeats")
    # Zeros and negative numbers are valid as levels in dB, but not as amplitudes.
    is_linear = any((fact.name, fact.value) == ("decibel", False) for fact in curve.facts)
    # Only zeros mean a dead sensor if the file gives a linear unit. Without one, the curve is reported as mostly zero.
    is_all_zero = not curve.y.any()
    if is_all_zero and (is_linear or any(fact.name == "unit" for fact in curve.facts)):
        return Extent(fault="is zero", is_dead=True)
    has_level = np.isfinite(curve.y)
    if is_linear or is_all_zero:
        has_level &= np.abs(curve.y) > 0 if np.iscomplexobj(curve.y) else curve.y > 0
    usable = freq[_longest_true_slice(has_level)]
    # The quarter is a compromise: a higher share would reject more curves, and a lower one would let a short usable
    # range narrow the frequencies of all channels.
    if len(usable) < max(2, len(freq) / 4):
        return Extent(fault="is mostly blank, zero or negative")
    if is_evenly_spaced(freq):
        return Extent(freq[0], freq[-1], usable[0], usable[-1], line_spacing=(freq[-1] - freq[0]) / (len(freq) - 1))
    band_centres = tuple(usable.tolist()) if len(freq) <= _MAX_BANDS else ()
    return Extent(freq[0], freq[-1], usable[0], usable[-1], band_centres=band_centres)


def _longest_true_slice(mask: Array) -> slice:
    # With a False added at both ends, these are the indices of the False values, plus one.
    boundaries = np.flatnonzero(~np.r_[False, mask, False])
    longest = np.diff(boundaries).argmax()
    return slice(boundaries[longest], boundaries[longest + 1] - 1)
