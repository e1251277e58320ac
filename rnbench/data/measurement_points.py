"""Reads a sensor's measurement point and direction from the name of its channel.

A point is a place on the vehicle. A triaxial accelerometer at the point "FL" gives channels such as "FL_x", "FL_y" and
"FL_z". The stiffness table of a part lists, in `Channel.at`, the points or channels whose motion loads that part.

A part is a component such as a bush, and its table is an input channel that gives its stiffness at every frequency. A
table has `is_design` set. All other channels are measured, and their `part` may say where on the vehicle they are. A
motion loads a part if it deforms that part.
"""

import re
from collections.abc import Sequence

from rnbench.data.schema import Channel
from rnbench.utils.errors import InputError, unknown_name_message
from rnbench.utils.names import normalise_name

# This matches a normalised name, which is in lower case and has spaces for underscores.
_POINT_AND_AXIS = re.compile(
    r"(?:(?P<point>.*?)[ :.]*(?:(?<=[ :.])|(?=[-+])))?"  # The point must end with a separator or before a sign.
    r"(?P<sign_before>[-+]?)(?P<axis>[xyz])(?P<sign_after>[-+]?)"
)


def parse_direction(name: str) -> tuple[str, str, int]:
    """Split a channel's name, such as "FL_z" or "Hub:-X", into its point, axis and sign.

    Returns:
        The normalised name of the point, the axis "x", "y" or "z", and the sign 1 or -1. If the name states no axis,
        the point is the whole name and the axis is empty.
    """
    normalised = normalise_name(name)
    match = _POINT_AND_AXIS.fullmatch(normalised)
    if not match:
        return normalised, "", 1
    # In "Hub-Z" the hyphen may only join two words. It is a minus sign after a separator, or at the start of the name.
    # A name with a leading sign ends in that sign and the axis, so the third character from the end precedes the sign.
    character_before_sign = normalised[-3:-2]
    has_leading_minus = match["sign_before"] == "-" and character_before_sign in ("", " ", ":", ".")
    is_reversed = has_leading_minus or match["sign_after"] == "-"
    return match["point"] or "", match["axis"], -1 if is_reversed else 1


def point_name(name: str) -> str:
    """Return the point in a channel's name as the user spelt it, such as "FL" for "FL_z"."""
    point, _, _ = parse_direction(name)
    for end in range(1, len(name)):
        if normalise_name(name[:end]) == point:
            return name[:end]
    return name


def is_at(channel: Channel, names: Sequence[str]) -> bool:
    """Return whether one of these names is the name, the point or the `part` of a measured channel."""
    return not _names_referring_to(channel).isdisjoint(map(normalise_name, names))


def check_points(channels: Sequence[Channel]) -> None:
    """Refuse a name in the `at` of any channel that refers to none of the measured channels."""
    part_by_point = {name: channel.part or channel.name for channel in channels for name in channel.at}
    if not part_by_point:
        return
    known_names = {name for channel in channels for name in _names_referring_to(channel)}
    for name, part in part_by_point.items():
        if normalise_name(name) not in known_names:
            raise InputError(f"`at` of {part}: {unknown_name_message('input or point', name, known_names)}")


def _names_referring_to(channel: Channel) -> set[str]:
    """Return the normalised names by which `at` may refer to a channel. The table of a part has none."""
    if channel.is_design:
        return set()
    point, _, _ = parse_direction(channel.name)
    return {normalise_name(channel.name), point, normalise_name(channel.part)} - {""}
