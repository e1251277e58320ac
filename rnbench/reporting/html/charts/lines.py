"""Line charts, such as spectra and training curves.

All curves of a chart share their horizontal coordinates. To keep a page small, these are stored once, in the parameter
`along`, and each curve is one row of data with a list of vertical coordinates. Vega expands the rows into points.

A row's field `key` is the index of its trace, which selects its style and its label in the parameter `names`.

A `Trace` has a label, a style and the `values` of one or several curves. Its `low` and `high` are the edges of a shaded
range, or None. A `Viewer` is the interactive chart of a page, and a `Band` is a named frequency range in Hz.
"""

from collections.abc import Sequence
from dataclasses import replace

import altair as alt
import numpy as np

from rnbench.data import Array
from rnbench.data.bands import Band
from rnbench.reporting.html.charts.axes import Axis, frequency_axis
from rnbench.reporting.html.charts.series import Trace, legend_labels, style_encodings, without_validation
from rnbench.reporting.html.charts.thinning import peak_preserving_indices
from rnbench.reporting.html.labels import shorten
from rnbench.reporting.html.plot import Plot, Records, chart_of, json_numbers
from rnbench.reporting.html.styles import GREY, INK


def spectrum_plot(freq: Array, y_axis: Axis, traces: Sequence[Trace], title: str = "") -> Plot:
    """Plot curves over frequency in Hz. Long spectra are thinned to the lines that keep the last trace's peaks."""
    last_curve = np.atleast_2d(traces[-1].values)[0]
    kept_lines = peak_preserving_indices(last_curve)
    thinned_traces = [_select_points(trace, kept_lines) for trace in traces]
    plot = line_plot(frequency_axis(freq), y_axis, freq[kept_lines], thinned_traces)
    return replace(plot, title=title)


def _select_points(trace: Trace, indices: Array) -> Trace:
    return trace._replace(
        values=trace.values[..., indices],
        low=None if trace.low is None else trace.low[indices],
        high=None if trace.high is None else trace.high[indices],
    )


@without_validation
def line_plot(
    x_axis: Axis,
    y_axis: Axis,
    x_values: Array,
    traces: Sequence[Trace],
    *,
    markers: bool = False,
    steps: bool = False,
    bands: Sequence[Band] = (),
    cursor: bool = False,
) -> Plot:
    """Plot curves that share their horizontal coordinates.

    Args:
        x_axis: The horizontal axis.
        y_axis: The vertical axis. Curves are clipped to its span, if it has one.
        x_values: The horizontal coordinates, [points].
        traces: The curves. The last is drawn on top.
        markers: Whether to mark each point. A curve of a single point is always marked.
        steps: Whether to draw steps instead of straight lines between the points.
        bands: Frequency bands to shade behind the curves.
        cursor: Whether to add the cursor of a `Viewer`. There is then no legend, because the viewer's table of readings
            serves as one.
    """
    x = x_axis.encode_x(nice=False, domain={"expr": "extent(along)"}, padding=10 if markers else 0)
    y = y_axis.encode_y()
    clip = y_axis.span is not None
    has_markers = markers or len(x_values) == 1
    # The legend shows each colour together with one more visual property, which Vega-Lite calls a channel.
    if cursor:
        legend_channel = ""
    elif has_markers:
        legend_channel = "shape"
    else:
        legend_channel = "strokeDash"

    layers = _band_layers(x) if bands else []
    if any(trace.low is not None for trace in traces):
        areas = _expand_to_points("ranges", x, "y", "high").mark_area(opacity=0.18, clip=True)
        layers.append(areas.encode(y=y, y2=alt.Y2("high"), **style_encodings(traces, legend_channel=legend_channel)))
    points = _expand_to_points("curves", x, "y").encode(y=y, detail=alt.Detail("line:N"))
    lines = points.mark_line(interpolate="step" if steps else "linear", clip=clip)
    layers.append(lines.encode(**style_encodings(traces, "strokeDash", "strokeWidth", legend_channel=legend_channel)))
    if has_markers:
        dots = points.mark_point(filled=True, opacity=1, size=70, clip=clip)
        layers.append(dots.encode(**style_encodings(traces, "shape", legend_channel=legend_channel)))
    if cursor:
        layers += _cursor_layers(x)

    parameters = {
        "along": json_numbers(x_values, digits=7),
        "names": legend_labels(traces),
        "pointer": None,  # This and `anchor` place the cursor. See `_cursor_layers`.
        "anchor": None,
    }
    return Plot(alt.layer(*layers), _tables(traces, bands), parameters)


def _tables(traces: Sequence[Trace], bands: Sequence[Band]) -> dict[str, Records]:
    """Return the data of all layers. The field `line` tells apart the curves of one trace."""
    curves: Records = []
    ranges: Records = []
    for trace_index, trace in enumerate(traces):
        for curve_index, values in enumerate(np.atleast_2d(trace.values)):
            curves.append({"key": trace_index, "line": curve_index, "y": json_numbers(values)})
        if trace.low is not None and trace.high is not None:
            ranges.append({"key": trace_index, "y": json_numbers(trace.low), "high": json_numbers(trace.high)})
    return {
        "curves": curves,
        "ranges": ranges,
        "bands": [{"name": shorten(band.name, 12), "x": band.low, "to": band.high} for band in bands],
        # The cursor needs one row to be drawn. Its position comes from the parameters.
        "cursor": [{}],
    }


def _expand_to_points(table_name: str, x: alt.X, *list_fields: str) -> alt.Chart:
    """Start a chart of a table whose fields hold lists, with one data point for each value of `along`."""
    return chart_of(table_name).transform_calculate(x="along").transform_flatten(["x", *list_fields]).encode(x=x)


def _band_layers(x: alt.X) -> list[alt.Chart]:
    """Return layers that shade and name the frequency bands, cut to the range of the curves."""
    # In Vega's expressions, `peek` gives the last element.
    visible = chart_of("bands").transform_filter("datum.to > along[0] && datum.x < peek(along)")
    bands = visible.transform_calculate(x="max(datum.x, along[0])", to="min(datum.to, peek(along))").encode(x=x)
    return [
        bands.mark_rect(color="#eef1f4", opacity=0.7, xOffset=1, x2Offset=-1).encode(x2=alt.X2("to")),
        bands.mark_text(align="left", dx=4, y=9, color=GREY).encode(text=alt.Text("name:N")),
    ]


def _cursor_layers(x: alt.X) -> list[alt.Chart]:
    """Return layers that draw a line at the parameter `pointer`, and shade the range from there to `anchor`.

    `templates/viewer.js` sets both. `anchor` is where the reader began to drag in order to zoom.
    """
    cursor = chart_of("cursor").transform_calculate(x="pointer", to="anchor").encode(x=x)
    return [
        cursor.transform_filter("isValid(anchor)").mark_rect(color=GREY, opacity=0.2).encode(x2=alt.X2("to")),
        cursor.transform_filter("isValid(pointer)").mark_rule(color=INK, strokeWidth=0.8),
    ]
