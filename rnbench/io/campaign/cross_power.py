"""Cross-spectra on the dataset's lines, from signals that were recorded together or from exported cross-spectra."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from rnbench.data import Array, unit_labels
from rnbench.data.cross_spectra import coherency, is_possible
from rnbench.data.measurement_points import direction
from rnbench.io.campaign import levels
from rnbench.io.curves import Curve
from rnbench.utils.errors import InputError

_BLOCK = 2**21  # complex values of all channels that are held at once
_SHARED = ("spectrum", "scaling")  # conventions in which a cross-spectrum must be like its autopowers


class Taken(NamedTuple):
    """A curve that became a channel: that channel's key, and the curve's conventions."""

    name: str
    curve: Curve
    known: dict[str, Any]


def of_signals(signals: Sequence[Array], rates: Sequence[float], freq: Array) -> Array:
    """The cross-power in each line, `[lines, signals, signals]`, from the segments that `levels.welch` takes.

    The rates may differ, if their segments last equally long.
    """
    edges = levels.line_edges(freq)
    sizes = [levels.segment_size(rate, np.diff(edges).min()) for rate in rates]
    bins = np.fft.rfftfreq(min(sizes), 1 / min(rates))
    place, width, starts = levels.overlaps(levels.line_edges(bins), edges)
    segments = [levels.segments_of(signal, size) for signal, size in zip(signals, sizes, strict=True)]
    count, at_once = len(segments[0]), max(1, _BLOCK // max(len(place) * len(signals), max(sizes)))
    power = np.zeros((len(freq), len(signals), len(signals)), dtype=complex)
    for start in range(0, count, at_once):
        spectra = np.array([levels.transformed(own[start : start + at_once])[:, place] for own in segments]).T
        spectra = np.ascontiguousarray(spectra * np.sqrt(width)[:, None, None])
        for line, own in enumerate(np.split(spectra, starts[1:])):
            rows = own.reshape(-1, len(signals))
            power[line] += rows.conj().T @ rows
    gain = np.sqrt(
        [2 / (count * rate * np.sum(levels.hann(size) ** 2)) for rate, size in zip(rates, sizes, strict=True)]
    )
    return np.asarray(power * gain * gain[:, None])


def together(taken: Sequence[Taken], freq: Array) -> list[list[Taken]]:
    """The curves of one run in one file, in groups that share a worksheet, a start and a length, or an axis."""
    groups: dict[object, list[Taken]] = defaultdict(list)
    width = np.diff(levels.line_edges(freq)).min()
    for each in taken:
        curve, place = each.curve, tuple(map(each.curve.labels.get, ("sheet", "dataset")))
        if curve.kind == "spectrum":
            groups[place, _axis(curve)].append(each)
        elif not np.isnan(curve.y).all():
            rate = levels.signal_rate(curve, each.known.get("rate"))
            size, start = levels.segment_size(rate, width), 0.0 if curve.x is None else float(curve.x[0])
            times = (round(own, 4) for own in (start, size / rate, size // 2 / rate))
            groups[place, curve.started, *times, len(levels.segments_of(curve.y, size))].append(each)
    return list(groups.values())


def of_curves(group: Sequence[Taken], exported: Sequence[Curve], freq: Array) -> Array:
    """The cross-spectra `[lines, group, group]` of curves that are `together`, in no particular scaling.

    Spectra need every pair among the `exported` cross-spectra. An `InputError` says what is wrong with those.
    """
    with np.errstate(all="ignore"):
        if group[0].curve.kind == "spectrum":
            matrices = _of_exports(group, exported, freq)
        else:
            rates = [levels.signal_rate(each.curve, each.known.get("rate")) for each in group]
            matrices = of_signals([each.curve.y for each in group], rates, freq)
        sign = np.array([direction(each.curve.name)[2] for each in group])
        return np.asarray(matrices * sign * sign[:, None])


def _axis(curve: Curve) -> tuple[float, ...]:
    assert curve.x is not None
    return len(curve.x), float(curve.x[0]), float(curve.x[-1])


def _of_exports(group: Sequence[Taken], exported: Sequence[Curve], freq: Array) -> Array:
    x, edges = levels.check_axis(group[0].curve), levels.line_edges(freq)
    places = {each.curve.points[0]: place for place, each in enumerate(group) if each.curve.points}
    matrices, given = np.zeros((len(freq), len(group), len(group)), dtype=complex), np.eye(len(group), dtype=bool)
    for place, each in enumerate(group):
        matrices[:, place, place] = levels.rebin(levels.line_edges(x), _own_power(each), edges)
    for curve in exported:
        if set(curve.points) <= places.keys() and len(set(curve.points)) == 2 and _axis(curve) == _axis(group[0].curve):
            response, reference = map(places.__getitem__, curve.points)
            _check_alike(curve, group[response], group[reference])
            matrices[:, reference, response] = own = levels.rebin(levels.line_edges(x), curve.y, edges)
            matrices[:, response, reference] = own.conj()
            given[reference, response] = given[response, reference] = True
    if not given.all():
        first, second = (group[place].curve.name for place in np.argwhere(~given)[0])
        raise InputError(f"they are not complete, lacking that of {first} and {second}")
    alive = (matrices.diagonal(axis1=1, axis2=2).real > 0).all(axis=0)
    if not is_possible(coherency(matrices[:, alive][:, :, alive])):
        raise InputError("they do not fit their autopowers, as if scaled otherwise or recorded at other times")
    return matrices


def _own_power(spectrum: Taken) -> Array:
    """An autopower, squared if it is an amplitude, and otherwise in its file's own unit and scaling."""
    y, known = spectrum.curve.y, spectrum.known
    if known["decibel"]:
        raise InputError("their autopowers are in dB")
    return np.asarray(np.abs(y) ** (1 if known["spectrum"] in ("power", "psd") else 2))


def _check_alike(curve: Curve, *autopowers: Taken) -> None:
    """Refuse a cross-spectrum that is not complex, or is said to be scaled otherwise than its two autopowers."""
    if not np.iscomplexobj(curve.y):
        raise InputError("they have no phase")
    stated: Mapping[str, Any] = {name: value for name, value, _ in curve.facts if name in _SHARED}
    units = {unit_labels.unit_of(piece) for piece in re.split(r"[*·\u00d7]|/\s*Hz", curve.unit)} - {None}
    as_squares = {"linear": "power", "asd": "psd"}
    for name, value in stated.items():
        if any(as_squares.get(own := each.known.get(name, value), own) != value for each in autopowers):
            raise InputError(f"their {name} is not that of their autopowers")
    if units - {each.known["unit"] for each in autopowers}:
        raise InputError("their units are not those of their autopowers")
