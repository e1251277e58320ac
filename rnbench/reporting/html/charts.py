"""The kinds of chart. Rows and series are known to Vega by their places, and their names are looked up to be shown."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import altair as alt
import numpy as np
import pandas as pd
from altair.utils.schemapi import debug_mode

from rnbench.data import Array
from rnbench.data.schema import Band
from rnbench.data.spectra import line_edges
from rnbench.reporting.html.labels import short, widest
from rnbench.reporting.html.plot import Plot, Rows, cleaned, numbers, source
from rnbench.reporting.html.styles import GREY, INK, Style

# An error of so many times the median leaves its axis, and does not squeeze the others into a corner.
BLOWN_UP = 10
MOST_LINES = 600
ROW_HEIGHT = 27
_NAME_ROOM = 30
_MOST_CELLS = 300  # along a colour map
# Checking each part against the schema is slow. The tests check whole charts.
_unchecked = debug_mode(False)
# Altair takes a string or a dictionary for a channel too, but far more slowly than its class.
_CHANNELS: dict[str, tuple[str, Any, Any]] = {
    "color": ("colour", alt.Color, alt.ColorValue),
    "strokeDash": ("dash", alt.StrokeDash, alt.StrokeDashValue),
    "strokeWidth": ("width", alt.StrokeWidth, alt.StrokeWidthValue),
    "shape": ("marker", alt.Shape, alt.ShapeValue),
}


@dataclass(frozen=True)
class Axis:
    title: str
    log: bool = False
    zero: bool = False
    span: tuple[float, float] | None = None
    ticks: Sequence[float] | None = None
    whole: bool = False

    def across(self, field: str = "x", **scale: Any) -> alt.X:
        return alt.X(field, type="quantitative", **self._options("room / 75", scale))

    def up(self, **scale: Any) -> alt.Y:
        return alt.Y("y", type="quantitative", **self._options("height / 40", scale, minExtent=36))  # so panels line up

    def _options(self, ticks: str, scale: dict[str, Any], **axis: Any) -> dict[str, Any]:
        scale = ({"type": "log", "nice": False} if self.log else {"zero": self.zero}) | scale
        axis |= {"title": self.title, "format": ".6~g", "labelOverlap": "greedy", "labelSeparation": 8}
        if self.span:
            scale |= {"domain": numbers(self.span, 9), "nice": False}
        if self.ticks is None:
            axis["tickCount"] = {"expr": f"max(4, {ticks})"}
        else:
            axis["values"] = numbers(self.ticks)
        if self.whole:
            axis["labelExpr"] = "datum.value % 1 ? '' : datum.label"
        return {"scale": scale, "axis": axis}


class Key(NamedTuple):
    """An entry of a legend."""

    label: str
    style: Style


class Trace(NamedTuple):
    """`values` are one line, or `[lines, points]` for several in one style. A band is drawn from `low` to `high`."""

    label: str
    style: Style
    values: Array
    low: Array | None = None
    high: Array | None = None


def frequency_axis(freq: Array) -> Axis:
    """Logarithmic for such as octave bands, whose middle line lies far below the middle of the range."""
    banded = bool(freq[0] > 0 and np.median(freq) < 0.25 * freq[-1])
    return Axis("Frequency, Hz", log=banded, ticks=freq.tolist() if banded and len(freq) <= 40 else None)


def without_blown_up(errors: "pd.Series[float]") -> float:
    """The top of an axis for these errors."""
    return float(1.1 * errors[errors <= BLOWN_UP * errors.median()].max()) or 1.0


def evenly(count: int, most: int) -> Array:
    """Up to `most` indices, from the first to the last."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)


def thinned(spectrum: Array) -> Array:
    """The indices of up to `MOST_LINES` lines, which keep the spectrum's peaks."""
    stretches = np.array_split(np.arange(len(spectrum)), min(len(spectrum), MOST_LINES))
    return np.array([lines[spectrum[lines].argmax()] for lines in stretches])


def _styled(
    keys: Sequence[Key | Trace], *channels: str, legend: str = "", left: int = 56, **look: Any
) -> dict[str, Any]:
    """Encodings of the field `key`. The `legend` shows the colour and that other channel, from `left` on."""
    entry = widest(_names(keys)) + (42 if legend == "strokeDash" else 30)
    shown = {
        "title": None,
        "labelExpr": "names[datum.value]",
        "symbolOpacity": 1,
        "columns": {"expr": f"max(1, floor((room - {left}) / {entry}))"},
        **({"symbolType": "stroke", "symbolSize": 500, "symbolStrokeWidth": 2} if legend == "strokeDash" else {}),
        **look,
    }
    encodings: dict[str, Any] = {}
    for channel in ("color", *channels):
        part, by_field, by_value = _CHANNELS[channel]
        own = [getattr(key.style, part) for key in keys]
        if channel in ("color", legend):
            scale = {"domain": list(range(len(keys))), "range": own}
            encodings[channel] = by_field("key:N", scale=scale, legend=shown if legend else None)
        else:
            encodings[channel] = by_value({"expr": f"{json.dumps(own)}[datum.key]"})
    return encodings


def _names(keys: Sequence[Key | Trace]) -> list[str]:
    return [short(key.label, _NAME_ROOM) for key in keys]


def _named(field: str, names: str, count: int, **axis: Any) -> dict[str, Any]:
    """An axis of `count` places, labelled from the parameter `names`."""
    axis = {"title": None, "labelExpr": f"{names}[datum.value]", "ticks": False, "domain": False} | axis
    return {"field": field, "type": "ordinal", "scale": {"domain": list(range(count))}, "axis": axis}


@_unchecked
def lines(
    x: Axis,
    y: Axis,
    along: Array,
    curves: Sequence[Trace],
    *,
    markers: bool = False,
    steps: bool = False,
    bands: Sequence[Band] = (),
    cursor: bool = False,
) -> Plot:
    """Curves over the same points, the last on top, and `bands` shaded behind them.

    With a `cursor` there is no legend, since the table of readings beside it serves as one.
    """
    across = x.across(nice=False, domain={"expr": "extent(along)"}, padding=10 if markers else 0)
    up, markers = y.up(), markers or len(along) == 1
    shown = "" if cursor else "shape" if markers else "strokeDash"

    def points(table: str, *fields: str) -> alt.Chart:
        return source(table).transform_calculate(x="along").transform_flatten(["x", *fields]).encode(x=across)

    layers = _shaded_bands(across) if bands else []
    if any(curve.low is not None for curve in curves):
        ranges = points("ranges", "y", "high").mark_area(opacity=0.18, clip=True)
        layers.append(ranges.encode(y=up, y2=alt.Y2("high"), **_styled(curves, legend=shown)))
    drawn = points("curves", "y").encode(y=up, detail=alt.Detail("line:N"))
    line = drawn.mark_line(interpolate="step" if steps else "linear", clip=y.span is not None)
    layers.append(line.encode(**_styled(curves, "strokeDash", "strokeWidth", legend=shown)))
    if markers:
        dots = drawn.mark_point(filled=True, opacity=1, size=70, clip=y.span is not None)
        layers.append(dots.encode(**_styled(curves, "shape", legend=shown)))
    layers += _cursor(across) if cursor else []
    data: dict[str, Rows] = {
        "curves": [
            {"key": key, "line": line, "y": numbers(values)}
            for key, curve in enumerate(curves)
            for line, values in enumerate(np.atleast_2d(curve.values))
        ],
        "ranges": [
            {"key": key, "y": numbers(curve.low), "high": numbers(curve.high)}
            for key, curve in enumerate(curves)
            if curve.low is not None and curve.high is not None
        ],
        "bands": [{"name": short(band.name, 12), "x": band.low, "to": band.high} for band in bands],
        "cursor": [{}],
    }
    values = {"along": numbers(along, 7), "names": _names(curves), "pointer": None, "anchor": None}
    return Plot(alt.layer(*layers), data, values)


def _shaded_bands(across: alt.X) -> list[alt.Chart]:
    bands = source("bands").transform_filter("datum.to > along[0] && datum.x < peek(along)")
    bands = bands.transform_calculate(x="max(datum.x, along[0])", to="min(datum.to, peek(along))").encode(x=across)
    return [
        bands.mark_rect(color="#eef1f4", opacity=0.7, xOffset=1, x2Offset=-1).encode(x2=alt.X2("to")),
        bands.mark_text(align="left", dx=4, y=9, color=GREY).encode(text=alt.Text("name:N")),
    ]


def _cursor(across: alt.X) -> list[alt.Chart]:
    """A line at the parameter `pointer`, and a shade from there to `anchor`."""
    cursor = source("cursor").transform_calculate(x="pointer", to="anchor").encode(x=across)
    return [
        cursor.transform_filter("isValid(anchor)").mark_rect(color=GREY, opacity=0.2).encode(x2=alt.X2("to")),
        cursor.transform_filter("isValid(pointer)").mark_rule(color=INK, strokeWidth=0.8),
    ]


def spectra(freq: Array, y: Axis, curves: Sequence[Trace], title: str = "") -> Plot:
    """`lines` over frequency. A long spectrum is thinned, keeping the peaks of the last curve."""
    kept = thinned(np.atleast_2d(curves[-1].values)[0])
    curves = [
        Trace(label, style, values[..., kept], *(None if end is None else end[kept] for end in ends))
        for label, style, values, *ends in curves
    ]
    return replace(lines(frequency_axis(freq), y, freq[kept], curves), title=title)


def _rows(table: pd.DataFrame) -> Rows:
    return [{str(name): cleaned(value) for name, value in row.items()} for row in table.to_dict("records")]


@_unchecked
def dots(
    x: Axis,
    names: Sequence[str],
    keys: Sequence[Key],
    points: pd.DataFrame,
    *,
    mark: float = np.nan,
    legend: bool = False,
) -> Plot:
    """A row for each of `names`, and a dashed line at `mark`.

    `points` has the column `x`, and for intervals `low` and `high`. Unless it has one point for each name and key in
    turn, `row` and `key` give their places.
    """
    in_turn = {name: np.arange(len(points)) for name in ("row", "key") if name not in points}
    points = points.assign(**in_turn).reindex(columns=["row", "key", "x", "low", "high"]).dropna(subset="x")
    ends = points[["x", "low", "high"]].abs().max(axis=1)
    reach = BLOWN_UP * ends[ends > 0].median() if (ends > 0).any() else 1.0
    points["beyond"] = np.sign(points["x"]) * (points["x"].abs() > reach)
    points["tip"] = [
        " · ".join(dict.fromkeys([names[int(row)], keys[int(key)].label, f"{value:.4g}"]))
        for row, key, value in points[["row", "key", "x"]].to_numpy()
    ]
    points[["x", "low", "high"]] = points[["x", "low", "high"]].clip(-reach, reach)
    across, down = x.across(), alt.Y(**_named("row", "rows", len(names), labelPadding=8, grid=True, gridOpacity=0.5))
    names, each = [short(name, _NAME_ROOM) for name in names], source("points").encode(y=down)
    shown: dict[str, Any] = {"legend": "shape" if legend else "", "left": widest(names) + 16}
    chart = alt.layer(
        source("mark").mark_rule(color=GREY, strokeDash=[4, 3]).encode(x=across),
        each.mark_rule(strokeWidth=2.5, opacity=0.55).encode(
            x=x.across("low"), x2=alt.X2("high"), **_styled(keys, **shown)
        ),
        each.transform_filter("!datum.beyond")
        .mark_point(filled=True, opacity=0.9 if legend else 1, size=80)
        .encode(x=across, tooltip=alt.Tooltip("tip:N"), **_styled(keys, "shape", **shown)),
        each.transform_filter("datum.beyond")
        .transform_calculate(arrow="datum.beyond > 0 ? '»' : '«'")
        .mark_text(fontSize=18)
        .encode(x=across, text=alt.Text("arrow:N"), tooltip=alt.Tooltip("tip:N")),
    )
    data = {"points": _rows(points), "mark": [{"x": cleaned(mark)}] if abs(mark) <= reach else []}
    return Plot(chart, data, {"rows": names, "names": _names(keys)}, ROW_HEIGHT * len(names))


@_unchecked
def scatter(x: Axis, y: Axis, keys: Sequence[Key], points: pd.DataFrame) -> Plot:
    """`points` has the columns `key`, `x`, `y` and `tip`."""
    chart = (
        source("points")
        .mark_point(filled=True, opacity=0.9, size=90, clip=True)
        .encode(
            x=x.across(padding=14),
            y=y.up(padding=0 if y.span else 10),
            tooltip=alt.Tooltip("tip:N"),
            **_styled(keys, "shape", legend="shape"),
        )
    )
    return Plot(chart, {"points": _rows(points)}, {"names": _names(keys)})


@_unchecked
def cells(rows: Sequence[str], columns: Sequence[str], table: pd.DataFrame, keys: Sequence[Key] = ()) -> Plot:
    """A coloured matrix. `table` has the places `row` and `column`, and `text`, `brief` for a narrow cell, and `tip`.

    A cell's colour is that of its `key`, or without `keys` its `shade` from 0 to 1. It may be `framed`.
    """
    rows, columns = ([short(name, _NAME_ROOM) for name in own] for own in (rows, columns))
    left = widest(rows) + 16
    cell = f"(room - {left}) / {len(columns)}"
    slanted, upright = f"{cell} < {widest(columns) + 4}", f"{cell} < 17"
    labels = {
        "labelAngle": {"expr": f"{slanted} ? ({upright} ? -90 : -50) : 0"},
        "labelAlign": {"expr": f"{slanted} ? 'right' : 'center'"},
        "labelBaseline": {"expr": f"{slanted} && {upright} ? 'middle' : 'top'"},
        "labelOverlap": False,
    }
    across = alt.X(**_named("column", "columns", len(columns), labelPadding=6, **labels))
    each = source("cells").encode(
        across, alt.Y(**_named("row", "rows", len(rows), labelPadding=6)), tooltip=alt.Tooltip("tip:N")
    )
    shades = alt.Color("shade:Q", legend=None, scale={"domain": [0, 1], "range": ["#f3f8fc", "#7db7dc"]})
    fits = f"{cell} > 6.6 * length(datum.text) + 4"
    chart = alt.layer(
        each.mark_rect(stroke="white", strokeWidth=1.5).encode(
            **(_styled(keys, legend="color", left=left) if keys else {"color": shades})
        ),
        each.transform_filter("datum.framed").mark_rect(filled=False, stroke=INK, strokeWidth=1.5),
        each.transform_calculate(shown=f"{fits} ? datum.text : datum.brief")
        .mark_text()
        .encode(text=alt.Text("shown:N")),
    )
    named = {"rows": rows, "columns": columns, "names": _names(keys)}
    return Plot(chart, {"cells": _rows(table)}, named, ROW_HEIGHT * len(rows))


@_unchecked
def bars(
    x: Axis, names: Sequence[str], keys: Sequence[Key], table: pd.DataFrame, *, base: float = 0.0, mark: float = 0.0
) -> Plot:
    """A row for each of `names`, with a bar from `base` for each key, and a dashed line at `mark`.

    `table` has the places `row` and `key`, `x` with its interval `low` to `high`, and a `tip`.
    """
    names, thick = [short(name, _NAME_ROOM) for name in names], 17 / len(keys)
    across, down = x.across(), alt.Y(**_named("row", "rows", len(names), labelPadding=8))
    each = source("bars").encode(y=down, tooltip=alt.Tooltip("tip:N"))
    beside = alt.ExprRef(expr=f"(datum.key - {(len(keys) - 1) / 2}) * {thick + 1}")
    colours = _styled(keys, legend="color" if len(keys) > 1 else "", left=widest(names) + 16, symbolStrokeWidth=8)
    chart = alt.layer(
        each.mark_rule(strokeWidth=thick, yOffset=beside).encode(x=across, x2=alt.X2("base"), **colours),
        each.mark_rule(color=INK, strokeWidth=1.3, yOffset=beside).encode(x=x.across("low"), x2=alt.X2("high")),
        source("mark").mark_rule(color=INK, strokeDash=[4, 3]).encode(x=across),
    )
    data = {"bars": _rows(table.assign(base=base)), "mark": [{"x": cleaned(mark)}]}
    return Plot(chart, data, {"rows": names, "names": _names(keys)}, (ROW_HEIGHT + 7 * (len(keys) - 1)) * len(names))


@_unchecked
def colour_map(freq: Array, names: Sequence[str], levels: Array, scale: str, span: tuple[float, float]) -> Plot:
    """`levels[names, lines]` over frequency, in colours that `span` a scale with that title.

    Of many lines, a cell has the highest level of a few neighbours.
    """
    first = np.array([own[0] for own in np.array_split(np.arange(len(freq)), min(len(freq), _MOST_CELLS))])
    edges, names = line_edges(freq)[[*first, len(freq)]], [short(name, _NAME_ROOM) for name in names]
    x = frequency_axis(freq)
    edges[0] = edges[0] if edges[0] > 0 else freq[0]
    legend = {"title": scale, "titleOrient": "bottom", "titleLimit": 0, "gradientLength": 140, "gradientThickness": 10}
    legend["values"] = np.arange(span[0], span[1] + 1, 10 if span[1] - span[0] > 20 else 5).tolist()
    colours = {"scheme": "viridis", "domain": list(span), "clamp": True}  # which also prints in grey
    down = _named("row", "rows", len(names), labelPadding=6)
    chart = (
        source("levels")
        .transform_calculate(x="slice(edges, 0, -1)", to="slice(edges, 1)")
        .transform_flatten(["x", "to", "level"])
        .transform_calculate(
            tip="rows[datum.row] + ' · ' + format(datum.x, '.4~g') + ' to ' + format(datum.to, '.4~g') + ' Hz · ' "
            "+ format(datum.level, '.1f')"
        )
        .mark_rect(x2Offset=0.6)  # or seams show between the cells
        .encode(
            x=replace(x, span=(edges[0], edges[-1])).across(),
            x2=alt.X2("to"),
            y=alt.Y(**down | {"scale": down["scale"] | {"paddingInner": 0.07}}),
            color=alt.Color("level:Q", scale=colours, legend=legend),
            tooltip=alt.Tooltip("tip:N"),
        )
    )
    rows = [{"row": row, "level": numbers(own, 4)} for row, own in enumerate(np.fmax.reduceat(levels, first, axis=1))]
    return Plot(chart, {"levels": rows}, {"rows": names, "edges": numbers(edges, 7)}, ROW_HEIGHT * len(names))
