"""Titles, axis labels and names for pages and charts, shortened to the space that a chart has.

Text widths are counted in Latin characters. A wide character, such as a Chinese one, counts as two.

A run is one measurement, and `dataset.sample` holds the runs' names. A channel is one sensor or other source of
spectra, and a block is one element of a page, such as a table or a chart.
"""

import unicodedata
from collections.abc import Iterable
from itertools import accumulate

import pandas as pd

from rnbench.data import Channel, Dataset
from rnbench.utils.names import natural_sort_key, printable

SIMULATED = "Simulated data."
# An estimate of the mean width of a character in a chart's 12-pixel font, in pixels.
PIXELS_PER_CHARACTER = 6.6
# The widths, in characters, to which the two parts of an axis label are cut so that the label fits its axis.
_MAX_QUANTITY_WIDTH = 18
_MAX_UNIT_WIDTH = 24


def _character_widths(text: str) -> list[int]:
    return [2 if unicodedata.east_asian_width(character) in ("W", "F") else 1 for character in text]


def max_pixel_width(names: Iterable[str]) -> int:
    """Estimate the width of the longest name in a chart, in pixels."""
    return round(PIXELS_PER_CHARACTER * max(sum(_character_widths(name)) for name in names))


def shorten(name: object, max_width: int = 36) -> str:
    """Shorten a name to `max_width` characters. The middle is cut out, because long names mostly differ at the ends."""
    text = printable(name)
    widths = _character_widths(text)
    if sum(widths) <= max_width:
        return text
    # Each end keeps as many characters as fit into just under half the width, which leaves room for the ellipsis.
    head_length = sum(width < max_width / 2 for width in accumulate(widths))
    tail_length = sum(width < max_width / 2 for width in accumulate(reversed(widths)))
    return f"{text[:head_length]}…{text[len(text) - tail_length :]}"


def block_title(subject: str, source: str, simulated: bool) -> str:
    """Return a title that says what a block shows and where its data comes from, as in "Channels: car (simulated)"."""
    suffix = " (simulated)" if simulated else ""
    return f"{subject}: {source}{suffix}"


def with_unit(name: str, unit: str) -> str:
    """Return a label such as "RMSE, dB", or only the name if there is no unit."""
    return f"{name}, {shorten(unit, _MAX_UNIT_WIDTH)}" if unit else name


def level_label(channel: Channel) -> str:
    """Return the axis label for a channel's values, such as "Pressure, dB re 20 µPa"."""
    name = shorten(channel.quantity, _MAX_QUANTITY_WIDTH).capitalize()
    if not name:
        name = "Level" if channel.in_db else "Value"
    return with_unit(name, channel.unit) if channel.unit else f"{name} (no unit given)"


def difference_unit(channel: Channel) -> str:
    """Return the unit of a difference between two values of a channel. For levels, that is dB with no reference."""
    return "dB" if channel.in_db else channel.unit


def decibel_unit(weighting: str) -> str:
    """Return "dB" for the frequency weighting "none", and otherwise a unit such as "dB(A)"."""
    return "dB" if weighting == "none" else f"dB({weighting})"


def condition_labels(dataset: Dataset) -> list[str]:
    """Return each run's nominal operating conditions, as in "80 km/h, rough". They are empty if none are recorded."""
    values_by_run: list[list[str]] = [[] for _ in dataset.sample]
    # These are the conditions that were set to a few values, such as the speed, each with its set points, [runs].
    # Conditions that were only logged, such as the temperature, are not among them.
    for index, set_points in dataset.set_conditions.items():
        condition = dataset.schema.covariates[index]
        for values, set_point in zip(values_by_run, set_points, strict=True):
            values.append(condition.format_value(set_point))
    return [", ".join(values) for values in values_by_run]


def run_labels(dataset: Dataset) -> list[str]:
    """Return each run's name, followed by its nominal operating conditions in brackets."""
    runs = zip(dataset.sample.tolist(), condition_labels(dataset), strict=True)
    return [f"{name} ({conditions})" if conditions else name for name, conditions in runs]


def sort_by_names(table: pd.DataFrame, columns: list[str]) -> pd.DataFrame:
    """Sort a table by columns of names in natural order, which puts "run 2" before "run 10"."""

    def sort_key(name: str) -> tuple[str, ...]:
        return tuple(natural_sort_key(name))

    return table.sort_values(columns, key=lambda names: names.map(sort_key))
