"""National Instruments TDMS files, through npTDMS. A group of channels counts as a worksheet does."""

import logging
from pathlib import Path
from typing import Any

import numpy as np

from rnbench.data import Array, unit_labels
from rnbench.errors import InputError
from rnbench.importers import limits
from rnbench.importers.curves import Curve, kind_of, left_out
from rnbench.importers.formats import headings, vectors
from rnbench.importers.problems import blaming_the_file


def read_tdms(path: Path) -> list[Curve]:
    """A curve for each channel of numbers, scaled as the file says."""
    from nptdms import TdmsFile
    from nptdms.log import log_manager

    # What it would warn of is refused below.
    log_manager.set_level(logging.ERROR)
    # Given a path, the library would trust an index file beside it, which may be stale.
    with path.open("rb") as file, blaming_the_file("a TDMS file"):
        outline = TdmsFile.read_metadata(file)
        if outline.file_status.incomplete_final_segment:
            raise InputError("It is cut short. Copy or export it again.")
        _check_size([channel for group in outline.groups() for channel in group.channels()])
        file.seek(0)
        curves = [curve for group in TdmsFile.read(file).groups() for curve in _group_curves(group)]
    if not curves:
        raise InputError("It holds no channel of numbers. Export it again.")
    return curves


def _check_size(channels: list[Any]) -> None:
    limits.check(len(channels), limits.CURVES, "curves")
    limits.check(max(map(len, channels), default=0), limits.POINTS, "points")
    size = sum(len(channel) * channel.dtype.itemsize for channel in channels)
    limits.check(size, limits.FILE_BYTES, "bytes when unpacked")


def _group_curves(group: Any) -> list[Curve]:
    """A waveform has its own start and step. Other channels run along one of their group that is named as an axis."""
    curves, plain, units = [], dict[str, Array](), {}
    for channel in filter(len, group.channels()):
        unit = str(channel.properties.get("unit_string") or channel.properties.get("NI_UnitDescription", "")).strip()
        if channel.dtype.kind not in "fiuc":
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
