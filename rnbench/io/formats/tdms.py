"""National Instruments TDMS files, through npTDMS. A group of channels counts as a worksheet does."""

import logging
import re
from pathlib import Path
from typing import Any

import numpy as np

from rnbench.data import Array, unit_labels
from rnbench.io import size_limits
from rnbench.io.curves import Curve, kind_of, left_out
from rnbench.io.formats import headings, vectors
from rnbench.io.problems import blaming_the_file
from rnbench.utils.errors import InputError

_SCALE_TYPE_PROPERTY = re.compile(r"NI_Scale\[\d+\]_Scale_Type")
# The scale types of npTDMS 1.14. For any other type, it returns the raw values without applying any scale.
_SUPPORTED_SCALE_TYPES = (
    "Add",
    "AdvancedAPI",
    "Linear",
    "Polynomial",
    "RTD",
    "Strain",
    "Subtract",
    "Table",
    "Thermistor",
    "Thermocouple",
)


def read_tdms(path: Path) -> list[Curve]:
    """Return a curve for each channel of numbers, scaled as the file says.

    A channel that cannot be scaled correctly is marked as left out, so that the other channels stay usable.
    """
    from nptdms import TdmsFile
    from nptdms.log import log_manager

    from rnbench.io.formats.tdms_segments import check_segments

    # The library warns of truncated files and unsupported scales, which are reported here with their channel.
    log_manager.set_level(logging.ERROR)
    # Given a path, the library would trust an index file beside it, which may be stale.
    with path.open("rb") as file, blaming_the_file("a TDMS file"):
        outline = TdmsFile.read_metadata(file)
        file.seek(0)
        faults = check_segments(file) | _unsupported_scales(outline)
        _check_size([channel for group in outline.groups() for channel in group.channels()])
        file.seek(0)
        curves = [curve for group in TdmsFile.read(file).groups() for curve in _group_curves(group, faults)]
    if not curves:
        raise InputError("It holds no channel of numbers. Export it again.")
    return curves


def _unsupported_scales(outline: Any) -> dict[str, str]:
    """Describe the scale of each channel that npTDMS would leave unscaled, by the channel's TDMS path."""
    descriptions = {}
    for group in outline.groups():
        for channel in group.channels():
            # A channel without scales inherits those of its group or of the file.
            scale_types = _scale_types(channel) or _scale_types(group) or _scale_types(outline)
            unsupported = [name for name in scale_types if name not in _SUPPORTED_SCALE_TYPES]
            if unsupported:
                descriptions[channel.path] = (
                    f"its TDMS scale type {unsupported[0]} is not supported, so export it with the scaling applied"
                )
    return descriptions


def _scale_types(tdms_object: Any) -> list[str]:
    """Return the types of the scales that a channel, group or file still has to apply."""
    properties = tdms_object.properties
    if properties.get("NI_Scaling_Status") == "scaled" or properties.get("NI_Number_Of_Scales") == 0:
        return []
    return [str(value) for name, value in properties.items() if _SCALE_TYPE_PROPERTY.fullmatch(name)]


def _check_size(channels: list[Any]) -> None:
    size_limits.check(len(channels), size_limits.CURVES, "curves")
    size_limits.check(max(map(len, channels), default=0), size_limits.POINTS, "points")
    size = sum(len(channel) * channel.dtype.itemsize for channel in channels)
    size_limits.check(size, size_limits.FILE_BYTES, "bytes when unpacked")


def _group_curves(group: Any, faults: dict[str, str]) -> list[Curve]:
    """A waveform has its own start and step. Other channels run along one of their group that is named as an axis."""
    curves, plain, units = [], dict[str, Array](), {}
    for channel in filter(len, group.channels()):
        unit = str(channel.properties.get("unit_string") or channel.properties.get("NI_UnitDescription", "")).strip()
        if channel.path in faults:
            curves.append(left_out(channel.name, faults[channel.path]))
        elif channel.dtype.kind not in "fiuc":
            curves.append(left_out(channel.name, "not numbers"))
        elif _is_waveform(channel.properties):
            curves.append(_waveform(channel.name, channel[:], unit, channel.properties))
        else:
            typed = f"{channel.name} [{unit}]" if unit else channel.name
            plain[typed], units[typed] = channel[:], (channel.name, unit)
    axis = vectors.find_axis(plain)
    for typed, values in plain.items():
        if typed != axis.name:
            name, unit = units[typed] if units[typed][1] else headings.split_unit(typed)
            curves += vectors.curves_along(axis, name or typed, values, unit)
    for curve in curves:
        curve.labels = {"sheet": group.name}
    return curves


def _is_waveform(properties: dict[str, Any]) -> bool:
    """Whether a channel has a step. LabVIEW writes a step of one second for a signal that was given none."""
    step = properties.get("wf_increment")
    return step is not None and (step != 1 or _x_label(properties) != "s")


def _x_label(properties: dict[str, Any]) -> str:
    named = headings.axis(str(properties.get("wf_xname", "")))
    return str(properties.get("wf_xunit_string") or ("Hz" if named and named.quantity == "frequency" else "s"))


def _waveform(name: str, y: Array, unit: str, properties: dict[str, Any]) -> Curve:
    kind, x_unit = kind_of("", _x_label(properties)), unit_labels.unit_of(_x_label(properties))
    factor = x_unit.factor if x_unit else 1.0
    start, step = float(properties.get("wf_start_offset", 0)) * factor, float(properties["wf_increment"]) * factor
    if not 0 < step < np.inf:
        raise InputError(f"The points of {name!r} are {step:g} apart. Export it again.")
    if kind == "time":
        return Curve(name, kind, y, rate=1 / step, unit=unit, started=f"{properties.get('wf_start_time')} {start:g}")
    return Curve(name, kind, y, start + step * np.arange(len(y)), unit=unit)
