"""What a draft must know of a curve's numbers, kept after a survey has dropped them."""

from dataclasses import dataclass

import numpy as np

from rnbench.io.axes import is_even
from rnbench.io.curves import Curve

_MOST_BANDS = 200


@dataclass(frozen=True)
class Extent:
    """The frequencies at which a curve has levels."""

    first: float = 0.0  # Hz, where it starts
    last: float = np.inf
    low: float = 0.0  # where its longest stretch without a blank or a zero starts
    high: float = np.inf
    finest_step: float = 0.0  # that the length of a signal allows
    spacing: float = 0.0  # of a spectrum's lines, if it is even
    bands: tuple[float, ...] = ()  # the centres of a spectrum's lines, if they are few and uneven
    fault: str = ""  # why it has no levels at all
    is_dead: bool = False  # the import then keeps it as missing


def rate_of(curve: Curve) -> float | None:
    """The samples a second of a time signal, if its file gives them."""
    if curve.kind != "time" or curve.x is None:
        return curve.rate
    span = float(curve.x[-1] - curve.x[0]) if len(curve.x) else 0.0
    return (len(curve.x) - 1) / span if 0 < span < np.inf else None


def extent_of(curve: Curve) -> Extent:
    """The extent of a signal or a spectrum."""
    if not curve.is_measurement:
        return Extent()
    with np.errstate(all="ignore"):
        if len(curve.y) < 2:
            return Extent(fault="has one point")
        if np.isnan(curve.y).all():
            return Extent(fault="is blank", is_dead=True)
        if curve.x is not None and not (np.diff(curve.x) >= 0).all():
            return Extent(fault="has an axis with blanks or out of order")
        return _of_spectrum(curve) if curve.kind == "spectrum" else _of_signal(curve)


def _of_signal(curve: Curve) -> Extent:
    if not np.isfinite(curve.y).all():
        return Extent(fault="has blanks")
    if (curve.y == curve.y[0]).all():
        return Extent(fault="is constant", is_dead=curve.x is None or is_even(curve.x, 0.35))
    if curve.x is not None and not is_even(curve.x, 0.35):
        return Extent(fault="has uneven times")
    if rate := rate_of(curve) or (curve.declared.step and 1 / curve.declared.step):
        return Extent(last=rate / 2, high=rate / 2, finest_step=rate / len(curve.y))
    return Extent()


def _of_spectrum(curve: Curve) -> Extent:
    x = curve.x
    assert x is not None
    if not np.diff(x).all():
        return Extent(fault="has an axis that repeats")
    may_be_levels = all(fact[:2] != ("decibel", False) for fact in curve.facts)
    if not curve.y.any() and (not may_be_levels or any(fact.name == "unit" for fact in curve.facts)):
        return Extent(fault="is zero", is_dead=True)
    has_level = np.isfinite(curve.y)
    if not may_be_levels or not curve.y.any():
        has_level &= np.abs(curve.y) > 0 if np.iscomplexobj(curve.y) else curve.y > 0
    gaps = np.flatnonzero(~np.r_[False, has_level, False])
    longest = np.diff(gaps).argmax()
    held = x[gaps[longest] : gaps[longest + 1] - 1]
    if len(held) < max(2, len(x) / 4):
        return Extent(fault="is mostly blank, zero or negative")
    if is_even(x):
        return Extent(x[0], x[-1], held[0], held[-1], spacing=(x[-1] - x[0]) / (len(x) - 1))
    return Extent(x[0], x[-1], held[0], held[-1], bands=tuple(held.tolist()) if len(x) <= _MOST_BANDS else ())
