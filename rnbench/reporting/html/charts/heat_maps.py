"""Charts that show values as colours: a matrix of labelled cells, and a colour map of spectra.

The Vega expressions here read parameters of the `Plot`: `room` is the chart's width in pixels, and `rows`, `columns`
and `names` hold the labels of the rows, columns and legend entries. The data refers to those labels by index.

A spectral line is one frequency of a spectrum. `without_validation` skips Altair's slow check of the chart, and
`chart_of` starts a chart of one of the `Plot`'s tables.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import altair as alt
import numpy as np
import pandas as pd

from rnbench.data import Array
from rnbench.data.spectra import line_edges
from rnbench.reporting.html.charts.axes import ROW_HEIGHT, category_encoding, frequency_axis
from rnbench.reporting.html.charts.series import (
    LegendEntry,
    left_margin_for,
    legend_labels,
    short_names,
    style_encodings,
    without_validation,
)
from rnbench.reporting.html.charts.thinning import contiguous_bins
from rnbench.reporting.html.labels import PIXELS_PER_CHARACTER, max_pixel_width
from rnbench.reporting.html.plot import Plot, chart_of, json_numbers, json_records
from rnbench.reporting.html.styles import INK

# The number of cells along the frequency axis of a colour map. More cells show finer detail, and draw more slowly.
_MAX_FREQUENCY_CELLS = 300
# A cell must be this many pixels wider than a text to hold it.
_TEXT_PADDING = 4
# Below this width of a cell, in pixels, the names of the columns are written vertically instead of slanted.
_MIN_WIDTH_FOR_SLANTED_NAMES = 17


@without_validation
def matrix_plot(
    row_names: Sequence[str], column_names: Sequence[str], cells: pd.DataFrame, series: Sequence[LegendEntry] = ()
) -> Plot:
    """Plot a matrix of coloured cells with text in them.

    Args:
        row_names: The names of the rows, from the top.
        column_names: The names of the columns, from the left.
        cells: The indices `row` and `column`, the cell's `text`, a `brief` text for when the cell is too narrow for
            that, and the tooltip `tip`. A cell gets a frame if its optional column `framed` is non-zero.
        series: If given, a cell's column `key` indexes these and gives its colour. Otherwise its column `shade` gives
            the colour, from 0 for light to 1 for dark.
    """
    row_names = short_names(row_names)
    column_names = short_names(column_names)
    left_margin = left_margin_for(row_names)
    cell_width = f"(room - {left_margin}) / {len(column_names)}"  # A Vega expression, in pixels.
    label_options = _rotating_labels(column_names, cell_width)
    x = alt.X(**category_encoding("column", "columns", len(column_names), labelPadding=6, **label_options))
    y = alt.Y(**category_encoding("row", "rows", len(row_names), labelPadding=6))
    base = chart_of("cells").encode(x, y, tooltip=alt.Tooltip("tip:N"))
    if series:
        colours = style_encodings(series, legend_channel="color", left_margin=left_margin)
    else:
        shades = {"domain": [0, 1], "range": ["#f3f8fc", "#7db7dc"]}
        colours = {"color": alt.Color("shade:Q", legend=None, scale=shades)}

    backgrounds = base.mark_rect(stroke="white", strokeWidth=1.5).encode(**colours)
    frames = base.transform_filter("datum.framed").mark_rect(filled=False, stroke=INK, strokeWidth=1.5)
    text_fits = f"{cell_width} > {PIXELS_PER_CHARACTER} * length(datum.text) + {_TEXT_PADDING}"
    texts = (
        base.transform_calculate(shown=f"{text_fits} ? datum.text : datum.brief")
        .mark_text()
        .encode(text=alt.Text("shown:N"))
    )
    return Plot(
        alt.layer(backgrounds, frames, texts),
        tables={"cells": json_records(cells)},
        parameters={"rows": row_names, "columns": column_names, "names": legend_labels(series)},
        height=ROW_HEIGHT * len(row_names),
    )


def _rotating_labels(column_names: Sequence[str], cell_width: str) -> dict[str, Any]:
    """Return axis properties that write the names horizontally, slanted or vertically, as the cells get narrower."""
    is_rotated = f"{cell_width} < {max_pixel_width(column_names) + _TEXT_PADDING}"
    is_vertical = f"{cell_width} < {_MIN_WIDTH_FOR_SLANTED_NAMES}"
    return {
        "labelAngle": {"expr": f"{is_rotated} ? ({is_vertical} ? -90 : -50) : 0"},
        "labelAlign": {"expr": f"{is_rotated} ? 'right' : 'center'"},
        "labelBaseline": {"expr": f"{is_rotated} && {is_vertical} ? 'middle' : 'top'"},
        "labelOverlap": False,
    }


@without_validation
def spectral_map(
    freq: Array, row_names: Sequence[str], levels: Array, colour_title: str, colour_span: tuple[float, float]
) -> Plot:
    """Plot each spectrum as a row of colours. In long spectra, a cell shows the highest of a few neighbouring lines.

    Args:
        freq: The frequencies in Hz, [lines].
        row_names: The names of the spectra, from the top.
        levels: The spectra in dB, [rows, lines].
        colour_title: The title of the colour scale.
        colour_span: The levels at the ends of the colour scale, in dB.
    """
    first_lines = np.array([lines[0] for lines in contiguous_bins(len(freq), _MAX_FREQUENCY_CELLS)])
    cell_levels = np.fmax.reduceat(levels, first_lines, axis=1)  # [rows, cells]
    cell_edges = line_edges(freq)[[*first_lines, len(freq)]]  # In Hz, [cells + 1].
    if cell_edges[0] <= 0:
        # An edge at or below 0 Hz has no meaning, and cannot be drawn on a logarithmic axis.
        cell_edges[0] = freq[0]

    x_axis = replace(frequency_axis(freq), span=(cell_edges[0], cell_edges[-1]))
    row_encoding = category_encoding("row", "rows", len(row_names), labelPadding=6)
    row_encoding["scale"]["paddingInner"] = 0.07
    chart = (
        chart_of("levels")
        .transform_calculate(x="slice(edges, 0, -1)", to="slice(edges, 1)")
        .transform_flatten(["x", "to", "level"])
        .transform_calculate(
            tip="rows[datum.row] + ' · ' + format(datum.x, '.4~g') + ' to ' + format(datum.to, '.4~g') + ' Hz · ' "
            "+ format(datum.level, '.1f')"
        )
        .mark_rect(x2Offset=0.6)  # The cells overlap slightly, so that no seams show between them.
        .encode(
            x=x_axis.encode_x(),
            x2=alt.X2("to"),
            y=alt.Y(**row_encoding),
            color=_level_colours(colour_title, colour_span),
            tooltip=alt.Tooltip("tip:N"),
        )
    )
    records = [{"row": row, "level": json_numbers(spectrum, digits=4)} for row, spectrum in enumerate(cell_levels)]
    return Plot(
        chart,
        tables={"levels": records},
        parameters={"rows": short_names(row_names), "edges": json_numbers(cell_edges, digits=7)},
        height=ROW_HEIGHT * len(row_names),
    )


def _level_colours(title: str, span: tuple[float, float]) -> alt.Color:
    """Return the encoding of the field `level` in the viridis colours, which are also readable when printed in grey."""
    low, high = span
    tick_step = 10 if high - low > 20 else 5  # dB
    legend = {
        "title": title,
        "titleOrient": "bottom",
        "titleLimit": 0,
        "gradientLength": 140,
        "gradientThickness": 10,
        "values": np.arange(low, high + 1, tick_step).tolist(),
    }
    return alt.Color("level:Q", scale={"scheme": "viridis", "domain": [low, high], "clamp": True}, legend=legend)
