"""Checks the segments of a TDMS file for faults that npTDMS does not report.

A TDMS file is written in segments. Each appends samples to its channels, and may set their properties anew.

npTDMS applies the last value of a property to all of a channel's samples, and it drops a last segment that ends
inside its header. Its public interface shows neither, so this module extends its reader. Import it only when a TDMS
file is read, because importing npTDMS is slow.
"""

import math
import os
from typing import Any, BinaryIO, NamedTuple

from nptdms.reader import TdmsReader

from rnbench.utils.errors import InputError

# The prefixes of the properties that determine a channel's axis, unit or scaling. `wf_increment` is its step.
_ESSENTIAL_PROPERTIES = (
    "wf_increment",
    "wf_xunit_string",
    "unit_string",
    "NI_UnitDescription",
    "NI_Scal",
    "NI_Number_Of_Scales",
)
_RELATIVE_TOLERANCE = 1e-6  # covers a value that was once stored in single precision


class _PropertyChange(NamedTuple):
    """A property that got a new value when its channel already had `samples_before` samples."""

    channel_path: str
    samples_before: int
    description: str


class _SegmentReader(TdmsReader):  # type: ignore[misc]
    """Records where the last segment ends, and which properties change after a channel's first samples."""

    def __init__(self, file: BinaryIO) -> None:
        super().__init__(file)
        self.changes: list[_PropertyChange] = []
        self.end_position = 0
        self.is_incomplete = False

    def _read_segment_metadata(self, *arguments: Any) -> Any:
        """Read one segment's header. npTDMS calls this before it stores the segment's properties."""
        segment, properties_by_path = super()._read_segment_metadata(*arguments)
        self.end_position = segment.next_segment_pos
        self.is_incomplete = segment.segment_incomplete
        for path, properties in (properties_by_path or {}).items():
            channel = self.object_metadata.get(path)
            # A property that is set before the channel's first sample is not a change.
            if channel is None or not channel.num_values:
                continue
            for name, value in properties:
                # A property that appears for the first time counts as unchanged.
                previous = channel.properties.get(name, value)
                if name.startswith(_ESSENTIAL_PROPERTIES) and not _is_same(previous, value):
                    description = f"{name} changes from {previous} to {value}"
                    self.changes.append(_PropertyChange(path, channel.num_values, description))
        return segment, properties_by_path


def _is_same(previous: Any, value: Any) -> bool:
    if isinstance(previous, float) and isinstance(value, float):
        return math.isclose(previous, value, rel_tol=_RELATIVE_TOLERANCE)
    return bool(previous == value)


def check_segments(file: BinaryIO) -> dict[str, str]:
    """Refuse a truncated file, and find the channels whose time step, unit or scaling changes between segments.

    Returns:
        A description of the first change of each such channel, by the channel's TDMS path.
    """
    reader = _SegmentReader(file)
    reader.read_metadata()
    if reader.is_incomplete or reader.end_position != file.seek(0, os.SEEK_END):
        raise InputError("It is cut short. Copy or export it again.")
    descriptions: dict[str, str] = {}
    for change in reader.changes:
        # A value that is set after the last sample corrects the whole channel.
        if change.samples_before < reader.object_metadata[change.channel_path].num_values:
            description = f"its TDMS property {change.description} after {change.samples_before:,} samples"
            descriptions.setdefault(change.channel_path, description)
    return descriptions
