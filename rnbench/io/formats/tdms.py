"""Reads National Instruments TDMS files, through the library npTDMS.

A TDMS file is binary. It holds groups of channels, and each channel has values and named properties:

    /'Road'                 a group
    /'Road'/'Ear'           a waveform: unit_string = "Pa", wf_increment = 0.001
    /'Sweep'/'Frequency'    a plain channel, which is named like an axis
    /'Sweep'/'Hub'          a plain channel: unit_string = "g"

The names on the left are TDMS paths. A waveform has its own start and step. A plain channel runs along the channel
of its group that is named like an axis.

`read_tdms` returns a curve for each channel. Its group is its "sheet" label, so a manifest chooses a group as it
chooses a worksheet.

The manifest is the YAML file in which the user states what the measurement files do not. A "left out" curve is a
placeholder, which tells the user why some numbers were not used. A scale is a TDMS rule that converts a channel's raw
numbers to its unit.
"""

import logging
import re
from pathlib import Path
from typing import Any

import numpy as np

from rnbench.data import Array
from rnbench.io import size_limits
from rnbench.io.curves import Curve, curve_kind, left_out_curve
from rnbench.io.formats import headings, vectors
from rnbench.io.problems import errors_as_damaged_file
from rnbench.utils.errors import InputError

# Matches the name of a property such as "NI_Scale[0]_Scale_Type".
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
    with path.open("rb") as file, errors_as_damaged_file("a TDMS file"):
        metadata = TdmsFile.read_metadata(file)
        file.seek(0)
        # `check_segments` finds the channels whose step, unit or scale changes during the recording.
        faults_by_path = check_segments(file) | _unsupported_scales(metadata)
        _check_size(metadata)
        file.seek(0)
        curves = []
        for group in TdmsFile.read(file).groups():
            curves += _group_curves(group, faults_by_path)
    if not curves:
        raise InputError("It holds no channel of numbers. Export it again.")
    return curves


def _unsupported_scales(metadata: Any) -> dict[str, str]:
    """Describe the scale of each channel that npTDMS would leave unscaled, by the channel's TDMS path."""
    descriptions = {}
    for group in metadata.groups():
        for channel in group.channels():
            # A channel without scales inherits those of its group or of the file.
            scale_types = _scale_types(channel) or _scale_types(group) or _scale_types(metadata)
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


def _check_size(metadata: Any) -> None:
    channels = [channel for group in metadata.groups() for channel in group.channels()]
    size_limits.check(len(channels), size_limits.CURVES, "curves")
    size_limits.check(max(map(len, channels), default=0), size_limits.POINTS, "points")
    size = sum(len(channel) * channel.dtype.itemsize for channel in channels)
    size_limits.check(size, size_limits.FILE_BYTES, "bytes when unpacked")


def _group_curves(group: Any, faults_by_path: dict[str, str]) -> list[Curve]:
    """Return the curves of one group. A channel that has a fault is left out, with that fault as the reason."""
    curves = []
    plain_channels = []
    for channel in group.channels():
        if not len(channel):
            continue
        if channel.path in faults_by_path:
            curves.append(left_out_curve(channel.name, faults_by_path[channel.path]))
        elif channel.dtype.kind not in "fiuc":  # floating-point, integer, unsigned or complex
            curves.append(left_out_curve(channel.name, "not numbers"))
        elif _is_waveform(channel.properties):
            curves.append(_waveform_curve(channel))
        else:
            plain_channels.append(channel)
    curves += _plain_curves(plain_channels)
    for curve in curves:
        curve.labels = {"sheet": group.name}
    return curves


def _unit(channel: Any) -> str:
    unit = channel.properties.get("unit_string") or channel.properties.get("NI_UnitDescription", "")
    return str(unit).strip()


def _plain_curves(channels: list[Any]) -> list[Curve]:
    """Return the curves of a group's channels that are not waveforms. One of those channels may be their axis."""
    arrays: dict[str, Array] = {}
    names_and_units = {}
    for channel in channels:
        unit = _unit(channel)
        # `find_axis` sees only the names, so the unit is added as in a column's heading: "Frequency [kHz]".
        heading = f"{channel.name} [{unit}]" if unit else channel.name
        arrays[heading] = channel[:]
        names_and_units[heading] = (channel.name, unit) if unit else headings.split_unit(channel.name)

    axis = vectors.find_axis(arrays)
    curves = []
    for heading, values in arrays.items():
        if heading != axis.name:
            name, unit = names_and_units[heading]
            curves += vectors.curves_along(axis, name or heading, values, unit)
    return curves


def _is_waveform(properties: dict[str, Any]) -> bool:
    """Return whether a channel has a step. LabVIEW writes a step of one second for a signal that was given none."""
    step = properties.get("wf_increment")
    if step is None:
        return False
    return bool(step != 1 or _x_unit(properties) != "s")


def _x_unit(properties: dict[str, Any]) -> str:
    """Return the unit of a waveform's axis. If none is stated, it is Hz for an axis named Frequency, or else s."""
    if properties.get("wf_xunit_string"):
        return str(properties["wf_xunit_string"])
    unit = headings.axis_unit(str(properties.get("wf_xname", "")))
    return "Hz" if unit and unit.quantity == "frequency" else "s"


def _waveform_curve(channel: Any) -> Curve:
    properties = channel.properties
    y = channel[:]
    x_unit = _x_unit(properties)
    x_factor = headings.si_factor(x_unit)  # to s or Hz
    start = float(properties.get("wf_start_offset", 0)) * x_factor
    step = float(properties["wf_increment"]) * x_factor
    if not 0 < step < np.inf:
        raise InputError(f"The points of {channel.name!r} are {step:g} apart. Export it again.")
    kind = curve_kind(function="", x_label=x_unit)
    if kind == "time":
        # This text is only compared between channels, to tell whether they were recorded together.
        started = f"{properties.get('wf_start_time')} {start:g}"
        return Curve(channel.name, kind, y, rate=1 / step, unit=_unit(channel), started=started)
    return Curve(channel.name, kind, y, x=start + step * np.arange(len(y)), unit=_unit(channel))
