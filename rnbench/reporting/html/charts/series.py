"""The series of a chart: their labels and styles, and the Vega-Lite encodings that style them and draw the legend.

"Channel" has Vega-Lite's meaning here: a visual property of a mark, such as its colour or shape.
"""

import json
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import altair as alt
from altair.utils.schemapi import debug_mode

from rnbench.data import Array
from rnbench.reporting.html.labels import max_pixel_width, shorten
from rnbench.reporting.html.styles import Style

# Decorates the functions that build charts. Altair checks each part of a chart against the Vega-Lite schema, which is
# slow. The tests check whole charts instead.
without_validation = debug_mode(False)

# The width, in characters, to which names are cut in legends and on axes, to leave space for the data.
_MAX_NAME_WIDTH = 30
# The width of a legend entry without its label, in pixels, if its symbol is a line and if it is a marker.
_LINE_SYMBOL_WIDTH = 42
_MARKER_SYMBOL_WIDTH = 30
# The space between the names of rows and the data, in pixels.
_ROW_NAME_PADDING = 16

# By channel: the attribute of `Style`, Altair's class to encode a field, and its class to set a value.
# Altair also accepts strings and dictionaries, but is far slower with them than with its classes.
_CHANNELS: dict[str, tuple[str, Any, Any]] = {
    "color": ("colour", alt.Color, alt.ColorValue),
    "strokeDash": ("dash", alt.StrokeDash, alt.StrokeDashValue),
    "strokeWidth": ("width", alt.StrokeWidth, alt.StrokeWidthValue),
    "shape": ("marker", alt.Shape, alt.ShapeValue),
}


class Trace(NamedTuple):
    """A labelled curve, or several curves in one style.

    Attributes:
        label: The text in the legend.
        style: The look of the line.
        values: The vertical coordinates, [points] or [curves, points].
        low: The lower edge of a shaded band, [points], if there is one.
        high: The upper edge of that band, [points].
    """

    label: str
    style: Style
    values: Array
    low: Array | None = None
    high: Array | None = None


class LegendEntry(NamedTuple):
    """The label and the style of a series."""

    label: str
    style: Style

    def trace(self, values: Array) -> Trace:
        """Return a curve with this label and style."""
        return Trace(self.label, self.style, values)


def short_names(names: Iterable[str]) -> list[str]:
    """Shorten names to fit a legend or an axis."""
    return [shorten(name, _MAX_NAME_WIDTH) for name in names]


def legend_labels(series: Sequence[LegendEntry | Trace]) -> list[str]:
    """Return the value of a plot's parameter `names`, from which the legend takes its labels."""
    return short_names(entry.label for entry in series)


def left_margin_for(row_names: Sequence[str]) -> int:
    """Estimate the space left of the data in a chart with named rows, in pixels."""
    return max_pixel_width(row_names) + _ROW_NAME_PADDING


def style_encodings(
    series: Sequence[LegendEntry | Trace],
    *channels: str,
    legend_channel: str = "",
    left_margin: int = 56,
    **legend_options: Any,
) -> dict[str, Any]:
    """Return the encodings that give each mark the style of the series whose index is in its field `key`.

    Args:
        series: The labels and styles.
        *channels: What to style besides the colour: "strokeDash", "strokeWidth" or "shape".
        legend_channel: The channel that the legend shows together with the colour. If empty, there is no legend.
        left_margin: The space left of the legend in pixels. The default suits a numerical vertical axis.
        **legend_options: Further Vega-Lite properties of the legend.

    Returns:
        Keyword arguments for Altair's `encode`.
    """
    legend = _legend(series, legend_channel, left_margin) | legend_options if legend_channel else None
    encodings: dict[str, Any] = {}
    for channel in ("color", *channels):
        attribute, field_class, value_class = _CHANNELS[channel]
        values = [getattr(entry.style, attribute) for entry in series]
        if channel in ("color", legend_channel):
            scale = {"domain": list(range(len(series))), "range": values}
            encodings[channel] = field_class("key:N", scale=scale, legend=legend)
        else:
            # A channel that the legend does not show needs no scale.
            encodings[channel] = value_class({"expr": f"{json.dumps(values)}[datum.key]"})
    return encodings


def _legend(series: Sequence[LegendEntry | Trace], legend_channel: str, left_margin: int) -> dict[str, Any]:
    """Return the Vega-Lite properties of a legend with as many columns as fit the chart's width."""
    shows_lines = legend_channel == "strokeDash"
    symbol_width = _LINE_SYMBOL_WIDTH if shows_lines else _MARKER_SYMBOL_WIDTH
    entry_width = max_pixel_width(legend_labels(series)) + symbol_width
    legend = {
        "title": None,
        "labelExpr": "names[datum.value]",
        "symbolOpacity": 1,
        # The parameter `room` is the width of the whole chart in pixels.
        "columns": {"expr": f"max(1, floor((room - {left_margin}) / {entry_width}))"},
    }
    if shows_lines:
        legend |= {"symbolType": "stroke", "symbolSize": 500, "symbolStrokeWidth": 2}
    return legend
