"""Reads a supplier's table for one part of a fitted model, in the way that `import` reads such tables.

A part is a component such as a mount. The model describes it by channels, usually one of stiffness for each axis. A
variant is one version of the part, and a line is one frequency of the model. There is no manifest here, so the file
itself must state its units. A curve is one column of the file, as the general reader of measurement files returns it.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rnbench.data import Array, Channel
from rnbench.data.part_variants import component_of
from rnbench.data.schema import PART_QUANTITIES
from rnbench.io.campaign.part_curves import DAMPER_CHANNEL, variant_levels
from rnbench.io.campaign.part_tables import curves_of_variant
from rnbench.io.curves import LEFT_OUT, Curve
from rnbench.io.manifest import PartEntry
from rnbench.io.problems import errors_located_at
from rnbench.io.readers import read_curves
from rnbench.utils.errors import InputError, unknown_name_message
from rnbench.utils.names import find_name, join_names, normalise_name

# The axis in a normalised name such as "z", "stiffness x", "kx", "cdyn y" or "x-direction".
_AXIS = re.compile(r"(?<![^\W\d])(?:[kc](?:d|dyn)?)?([xyz])(?![^\W\d])")
# A damper's table may have a column of forces for each direction of travel.
_DAMPER_DIRECTION = re.compile("rebound|compr|bump|jounce", re.IGNORECASE)


@dataclass(frozen=True)
class SupplierTable:
    """A part's `levels` in dB, [channels, lines], in the units of the model's channels, and `notes` on assumptions."""

    levels: Array
    notes: list[str]


def read_supplier_table(path: Path, variant: str, channels: Sequence[Channel], freq: Array) -> SupplierTable:
    """Read the tables of one variant.

    Args:
        path: The supplier's file.
        variant: Which variant to read, if the file has several. Otherwise it may be empty.
        channels: The model's channels for the part.
        freq: The model's lines in Hz.

    Raises:
        InputError: If the file cannot be read, or does not clearly give every one of the channels.
    """
    if not path.is_file():
        raise InputError(f"There is no file {path}. Check its name and its folder.")
    all_curves = read_curves(path)
    with errors_located_at(path):
        return table_of_curves(_one_variant(all_curves, variant, path), channels, freq)


def table_of_curves(curves: list[Curve], channels: Sequence[Channel], freq: Array) -> SupplierTable:
    """Convert the curves of one variant to the levels of a part's `channels`, at the lines `freq` in Hz."""
    _check_curves(curves, freq)
    notes: dict[str, None] = {}  # an ordered set
    # This has the levels in dB re 1 N/m or 1 N s/m, by the channel that `import` would make of each curve.
    given = variant_levels(_manifest_entry(channels), curves, freq, notes)
    sources = [_source_of(channel, channels, list(given), list(notes)) for channel in channels]
    unused = [_heading(source) for source in given if source not in sources]
    if unused:
        notes[f"Left out {join_names(unused)}, which the model does not have"] = None
    for channel, source in zip(channels, sources, strict=True):
        if _axis(channel) != _axis(source):
            notes[f"Took {_heading(source)!r} for the model's channel {channel.name!r}"] = None
    levels = [given[source] - _reference_level(channel) for channel, source in zip(channels, sources, strict=True)]
    return SupplierTable(np.array(levels), list(notes))


def _manifest_entry(channels: Sequence[Channel]) -> PartEntry:
    """Describe the part as a manifest would. A damper keeps the velocity of training, which its channel's name has."""
    part = component_of(channels[0])
    for channel in channels:
        damper = DAMPER_CHANNEL.search(channel.name)
        if damper:
            return PartEntry(name=part, velocity=float(damper["velocity"]))
    return PartEntry(name=part)


def _describes_a_part(curve: Curve) -> bool:
    return curve.kind != LEFT_OUT and curve.quantity in (*PART_QUANTITIES, "force")


def _one_variant(curves: list[Curve], variant: str, path: Path) -> list[Curve]:
    """Select the curves of the named variant. Without a name, the file must have only one."""
    if variant:
        selected, available = curves_of_variant([(curve, curve.labels) for curve in curves], variant)
        if not selected:
            raise InputError(unknown_name_message("variant", variant, available - {""}))
        return selected
    tables = list(filter(_describes_a_part, curves))
    # The reader labels a curve with its worksheet, and with its entry in any column headed Variant.
    names = list(dict.fromkeys(curve.labels.get("variant", curve.labels.get("sheet", "")) for curve in tables))
    if len(names) <= 1 and any(curve.kind == "force-velocity" for curve in tables):
        # Several forces are averaged, which is right for rebound and compression but not for several dampers.
        names = [curve.name for curve in tables if not _DAMPER_DIRECTION.search(curve.name)]
    if len(names) > 1:
        raise InputError(f'It has the variants {join_names(names)}. Choose one, as in "{path.name}:{names[0]}".')
    return curves


def _check_curves(curves: list[Curve], freq: Array) -> None:
    """Refuse what the importer would ask a manifest about, and a table that has none of the model's frequencies."""
    tables = list(filter(_describes_a_part, curves))
    if not tables:
        usable = [curve for curve in curves if curve.kind != LEFT_OUT]  # The reader leaves out angles and the like.
        columns = [f"{curve.name!r} ({f'in {curve.unit}' if curve.unit else 'no unit'})" for curve in usable or curves]
        raise InputError(
            f"No column has a unit of stiffness, damping or force. It has {join_names(columns)}. "
            'Put the unit in the heading, as in "z [N/mm]".'
        )
    for curve in tables:
        # Any curve against frequency has the kind "spectrum".
        if curve.kind == "spectrum" and curve.x is not None and (curve.x.max() < freq[0] or curve.x.min() > freq[-1]):
            raise InputError(
                f"It covers {curve.x.min():g} to {curve.x.max():g} Hz, but the model's lines are from {freq[0]:g} to "
                f"{freq[-1]:g} Hz. Give the dynamic values at those frequencies."
            )


def _source_of(channel: Channel, wanted: Sequence[Channel], given: list[Channel], notes: list[str]) -> Channel:
    """Find the file's table for one of the model's channels: by its name, or else by its axis, or as the only one.

    Args:
        channel: The model's channel. Its `measures` is "stiffness" or "damping".
        wanted: All of the model's channels for the part.
        given: The channels that the file's curves have been converted to.
        notes: The remarks from that conversion. They may explain why a column is missing.
    """
    candidates = [source for source in given if source.measures == channel.measures]
    if not candidates:
        raise InputError(
            f"It gives {given[0].measures}, but the model's channel {channel.name!r} is {channel.measures}. "
            "Check the part and the unit."
        )
    index = find_name(channel.name, [source.name for source in candidates])
    if index is not None:
        return candidates[index]
    axis = _axis(channel)
    matches = [source for source in candidates if axis and _axis(source) == axis]
    is_only_channel = sum(other.measures == channel.measures for other in wanted) == 1
    both_state_an_axis = axis and _axis(candidates[0])
    if is_only_channel and len(candidates) == 1 and not both_state_an_axis:
        matches = candidates
    if len(matches) != 1:
        headings = join_names([repr(_heading(source)) for source in candidates])
        left_out = "".join(f" {note}." for note in notes if note.startswith("Left out"))
        advice = f"Give one column with its unit for each of {join_names([_heading(other) for other in wanted])}."
        if is_only_channel and len(candidates) > 1:
            advice = f'Choose one after the name of the file, as in "FILE:{_heading(candidates[0])}".'
        raise InputError(
            f"The model needs one column for {_heading(channel)!r}, but the file has {headings}.{left_out} {advice}"
        )
    return matches[0]


def _heading(channel: Channel) -> str:
    """Return a channel's name without that of its part."""
    return channel.name.removeprefix(f"{channel.part} ")


def _axis(channel: Channel) -> str:
    """Return "x", "y" or "z" if a channel's name states exactly one axis, and otherwise an empty text."""
    axes = set(_AXIS.findall(normalise_name(_heading(channel))))
    return str(axes.pop()) if len(axes) == 1 else ""


def _reference_level(channel: Channel) -> float:
    """Return the level of a channel's unit in dB re 1 N/m or 1 N s/m."""
    unit = channel.parsed_unit
    if unit.quantity not in PART_QUANTITIES:
        raise InputError(
            f"The model's channel {channel.name!r} is in {channel.unit or 'no stated unit'}, so the table cannot be "
            'converted to it. Fit the model on data with a unit such as "N/mm" or "dB re 1 N/m".'
        )
    return float(20 * np.log10(unit.size))
