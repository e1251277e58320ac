"""Charts of single values: dot plots and bar charts with named rows, and scatter plots.

The data refers to rows and series by index. Their labels are in the parameters `rows` and `names` of the `Plot`. The
table `mark` holds the position of the reference line.

A series is the marks that share one label and style. `without_validation` skips Altair's slow check of the chart, and
`chart_of` starts a chart of one of the `Plot`'s tables.
"""

from collections.abc import Sequence

import altair as alt
import numpy as np
import pandas as pd

from rnbench.reporting.html.charts.axes import OUTLIER_RATIO, ROW_HEIGHT, Axis, category_encoding
from rnbench.reporting.html.charts.series import (
    LegendEntry,
    left_margin_for,
    legend_labels,
    short_names,
    style_encodings,
    without_validation,
)
from rnbench.reporting.html.plot import Plot, chart_of, json_records, json_value
from rnbench.reporting.html.styles import GREY, INK

# The columns that hold a value and the ends of its interval.
_VALUE_COLUMNS = ["x", "low", "high"]
# The bars of one row share this thickness, in pixels.
_TOTAL_BAR_THICKNESS = 17
# A row grows by this many pixels for each bar after the first.
_EXTRA_HEIGHT_PER_BAR = 7


@without_validation
def dot_plot(
    x_axis: Axis,
    row_names: Sequence[str],
    series: Sequence[LegendEntry],
    points: pd.DataFrame,
    *,
    reference: float = np.nan,
    legend: bool = False,
) -> Plot:
    """Plot values as dots in named rows, with their intervals as horizontal lines.

    An outlier is drawn as an arrow at the end of the axis, so that the other values stay readable.

    Args:
        x_axis: The axis of the values.
        row_names: The names of the rows, from the top.
        series: The labels and styles of the dots.
        points: The value `x`, and optionally its interval `low` to `high`. The columns `row` and `key` index
            `row_names` and `series`. If either is missing, the n-th point belongs to the n-th row or series.
        reference: Where to draw a dashed vertical line. NaN draws none.
        legend: Whether to show a legend.
    """
    points = _complete_columns(points)
    axis_limit = _outlier_limit(points)
    # This is -1 or 1 for an outlier on the left or right, and otherwise 0.
    points["beyond"] = np.sign(points["x"]) * (points["x"].abs() > axis_limit)
    points["tip"] = _dot_tooltips(points, row_names, series)
    points[_VALUE_COLUMNS] = points[_VALUE_COLUMNS].clip(-axis_limit, axis_limit)

    row_names = short_names(row_names)
    left_margin = left_margin_for(row_names)
    legend_channel = "shape" if legend else ""
    colours = style_encodings(series, legend_channel=legend_channel, left_margin=left_margin)
    colours_and_shapes = style_encodings(series, "shape", legend_channel=legend_channel, left_margin=left_margin)
    x = x_axis.encode_x()
    y = alt.Y(**category_encoding("row", "rows", len(row_names), labelPadding=8, grid=True, gridOpacity=0.5))
    base = chart_of("points").encode(y=y)

    reference_line = chart_of("mark").mark_rule(color=GREY, strokeDash=[4, 3]).encode(x=x)
    intervals = base.mark_rule(strokeWidth=2.5, opacity=0.55).encode(
        x=x_axis.encode_x("low"), x2=alt.X2("high"), **colours
    )
    dots = (
        base.transform_filter("!datum.beyond")
        .mark_point(filled=True, opacity=0.9 if legend else 1, size=80)
        .encode(x=x, tooltip=alt.Tooltip("tip:N"), **colours_and_shapes)
    )
    outlier_arrows = (
        base.transform_filter("datum.beyond")
        .transform_calculate(arrow="datum.beyond > 0 ? '»' : '«'")
        .mark_text(fontSize=18)
        .encode(x=x, text=alt.Text("arrow:N"), tooltip=alt.Tooltip("tip:N"))
    )
    # The comparison is false for NaN, and for a reference that would lie off the axis.
    reference_rows = [{"x": json_value(reference)}] if abs(reference) <= axis_limit else []
    return Plot(
        alt.layer(reference_line, intervals, dots, outlier_arrows),
        tables={"points": json_records(points), "mark": reference_rows},
        parameters={"rows": row_names, "names": legend_labels(series)},
        height=ROW_HEIGHT * len(row_names),
    )


def _complete_columns(points: pd.DataFrame) -> pd.DataFrame:
    """Return a copy with exactly the columns that a dot plot needs, and without the points that have no value."""
    default_indices = {name: np.arange(len(points)) for name in ("row", "key") if name not in points}
    points = points.assign(**default_indices).reindex(columns=["row", "key", *_VALUE_COLUMNS])
    return points.dropna(subset="x")


def _outlier_limit(points: pd.DataFrame) -> float:
    """Return the magnitude above which a value is an outlier: a multiple of the median of the non-zero magnitudes."""
    magnitudes = points[_VALUE_COLUMNS].abs().max(axis=1)
    non_zero = magnitudes[magnitudes > 0]
    return float(OUTLIER_RATIO * non_zero.median()) if len(non_zero) else 1.0


def _dot_tooltips(points: pd.DataFrame, row_names: Sequence[str], series: Sequence[LegendEntry]) -> list[str]:
    tooltips = []
    for row, series_index, value in points[["row", "key", "x"]].to_numpy():
        texts = [row_names[int(row)], series[int(series_index)].label, f"{value:.4g}"]
        # A row often has the name of its series, which is then given once.
        tooltips.append(" · ".join(dict.fromkeys(texts)))
    return tooltips


@without_validation
def bar_plot(
    x_axis: Axis,
    row_names: Sequence[str],
    series: Sequence[LegendEntry],
    bars: pd.DataFrame,
    *,
    baseline: float = 0.0,
    reference: float = 0.0,
) -> Plot:
    """Plot values as horizontal bars in named rows, with their intervals as black lines.

    Args:
        x_axis: The axis of the values.
        row_names: The names of the rows, from the top.
        series: The labels and colours. Each row can have one bar of each series.
        bars: The value `x`, its interval `low` to `high`, the indices `row` and `key` into `row_names` and `series`,
            and the tooltip `tip`.
        baseline: The value at which all bars start.
        reference: Where to draw a dashed vertical line.
    """
    row_names = short_names(row_names)
    thickness = _TOTAL_BAR_THICKNESS / len(series)
    # The bars of a row lie one pixel apart, centred on the row.
    offset = alt.ExprRef(expr=f"(datum.key - {(len(series) - 1) / 2}) * {thickness + 1}")
    colours = style_encodings(
        series,
        legend_channel="color" if len(series) > 1 else "",
        left_margin=left_margin_for(row_names),
        symbolStrokeWidth=8,
    )
    x = x_axis.encode_x()
    y = alt.Y(**category_encoding("row", "rows", len(row_names), labelPadding=8))
    base = chart_of("bars").encode(y=y, tooltip=alt.Tooltip("tip:N"))

    # A bar is drawn as a thick line from the baseline to its value.
    bar_marks = base.mark_rule(strokeWidth=thickness, yOffset=offset).encode(x=x, x2=alt.X2("base"), **colours)
    intervals = base.mark_rule(color=INK, strokeWidth=1.3, yOffset=offset).encode(
        x=x_axis.encode_x("low"), x2=alt.X2("high")
    )
    reference_line = chart_of("mark").mark_rule(color=INK, strokeDash=[4, 3]).encode(x=x)
    row_height = ROW_HEIGHT + _EXTRA_HEIGHT_PER_BAR * (len(series) - 1)
    return Plot(
        alt.layer(bar_marks, intervals, reference_line),
        tables={"bars": json_records(bars.assign(base=baseline)), "mark": [{"x": json_value(reference)}]},
        parameters={"rows": row_names, "names": legend_labels(series)},
        height=row_height * len(row_names),
    )


@without_validation
def scatter_plot(x_axis: Axis, y_axis: Axis, series: Sequence[LegendEntry], points: pd.DataFrame) -> Plot:
    """Plot points that have the coordinates `x` and `y`, the index `key` into `series`, and the tooltip `tip`."""
    chart = (
        chart_of("points")
        .mark_point(filled=True, opacity=0.9, size=90, clip=True)
        .encode(
            x=x_axis.encode_x(padding=14),
            y=y_axis.encode_y(padding=0 if y_axis.span else 10),
            tooltip=alt.Tooltip("tip:N"),
            **style_encodings(series, "shape", legend_channel="shape"),
        )
    )
    return Plot(chart, tables={"points": json_records(points)}, parameters={"names": legend_labels(series)})
