"""Names and units as a chart has room for them."""

import unicodedata
from collections.abc import Iterable
from itertools import accumulate

from rnbench.data import Channel, Dataset
from rnbench.utils.names import printable

SIMULATED = "Simulated data."


def _widths(text: str) -> list[int]:
    return [2 if unicodedata.east_asian_width(letter) in "WF" else 1 for letter in text]


def widest(names: Iterable[str]) -> int:
    """About how many pixels the longest takes in a chart."""
    return round(6.6 * max(sum(_widths(name)) for name in names))


def short(name: object, room: int = 36) -> str:
    """Cut in the middle, since long names mostly differ at their ends. A Chinese character takes the room of two."""
    text = printable(name)
    if sum(widths := _widths(text)) <= room:
        return text
    head, tail = (sum(used < room / 2 for used in accumulate(own)) for own in (widths, widths[::-1]))
    return f"{text[:head]}…{text[len(text) - tail :]}"


def titled(subject: str, source: str, simulated: bool) -> str:
    return f"{subject}: {source}{' (simulated)' if simulated else ''}"


def with_unit(name: str, unit: str) -> str:
    return f"{name}, {short(unit, 24)}" if unit else name


def level_label(channel: Channel) -> str:
    name = short(channel.quantity, 18).capitalize() or ("Level" if channel.in_db else "Value")
    return with_unit(name, channel.unit) if channel.unit else f"{name} (no unit given)"


def difference_unit(channel: Channel) -> str:
    return "dB" if channel.in_db else channel.unit


def settings(data: Dataset) -> list[str]:
    """Each run's set conditions, as in "80 km/h, rough". Empty without any."""
    shown = [map(data.schema.covariates[index].shown, points) for index, points in data.set_conditions.items()]
    return [", ".join(own) for _, *own in zip(data.sample, *shown, strict=True)]


def run_names(data: Dataset) -> list[str]:
    """Each run's name, with its set conditions."""
    return [f"{name} ({own})" if own else name for name, own in zip(data.sample.tolist(), settings(data), strict=True)]
