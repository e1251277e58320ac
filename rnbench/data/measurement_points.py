"""Where a sensor sits and which way it points, from its name; and so which channels load a part."""

import re
from collections.abc import Sequence

from rnbench.data.schema import Channel
from rnbench.utils.errors import InputError, unknown
from rnbench.utils.names import key

_DIRECTED = re.compile(r"(?:(.*?)[ :.]*(?:(?<=[ :.])|(?=[-+])))?([-+]?)([xyz])([-+]?)")


def direction(name: str) -> tuple[str, str, int]:
    """The point, axis and sign in a name such as "FL_z" or "Hub:-X". Without an axis, the name is the point."""
    if found := _DIRECTED.fullmatch(key(name)):
        point, before, axis, after = found.groups()
        # In "Hub-Z" the hyphen may only join the words.
        is_reversed = after == "-" or (before == "-" and key(name)[-3:-2] in " :.")
        return point or "", axis, -1 if is_reversed else 1
    return key(name), "", 1


def point_name(name: str) -> str:
    """A sensor's point, spelt as in its name."""
    point = direction(name)[0]
    return next((name[:end] for end in range(1, len(name)) if key(name[:end]) == point), name)


def is_at(channel: Channel, names: Sequence[str]) -> bool:
    """Whether it is a measured channel that one of these names stands for: by itself, its point or its `part`."""
    return not _spellings(channel).isdisjoint(map(key, names))


def check_points(channels: Sequence[Channel]) -> None:
    """Refuse a name in a part's `at` that stands for none of the channels."""
    parts = {name: channel.part or channel.name for channel in channels for name in channel.at}
    known = {own for channel in channels for own in _spellings(channel)} if parts else set()
    for name, part in parts.items():
        if key(name) not in known:
            raise InputError(f"`at` of {part}: {unknown('input or point', name, known)}")


def _spellings(channel: Channel) -> set[str]:
    return set() if channel.is_design else {key(channel.name), direction(channel.name)[0], key(channel.part)} - {""}
