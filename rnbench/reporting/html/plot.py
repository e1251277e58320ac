"""An Altair chart with its data, in the one theme of all pages and figures."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import altair as alt
import numpy as np
from numpy.typing import ArrayLike

from rnbench.reporting.html.styles import GREY, INK
from rnbench.utils.names import printable

Rows = list[dict[str, Any]]

_TEXT = {"labelColor": INK, "labelFontSize": 12, "titleColor": INK, "titleFontSize": 12, "titleFontWeight": "normal"}
THEME = {
    "font": "Liberation Sans, Arial, Helvetica, sans-serif",
    # Vega-Lite would paste the axes' titles, which hold users' units, into the expressions that describe each mark.
    "aria": False,
    "padding": {"left": 2, "right": 8, "top": 4, "bottom": 2},
    "view": {"stroke": None},
    "axisX": {"titlePadding": 7},
    "axis": _TEXT | {"domainColor": GREY, "tickColor": GREY, "tickSize": 4, "gridColor": "#e3e7eb", "labelLimit": 0},
    "legend": _TEXT | {"orient": "bottom", "offset": 8, "labelLimit": 0, "symbolLimit": 0, "columnPadding": 12},
    "text": {"color": INK, "fontSize": 12},
    "line": {"strokeJoin": "round"},
    "title": {"color": INK, "fontSize": 12, "anchor": "start", "subtitleColor": GREY, "subtitleFontSize": 11},
}


@dataclass(frozen=True)
class Plot:
    """The `chart` reads the tables in `data` and the parameters in `values`, both by name.

    Users' text belongs in those two and in plain titles, and never in an expression or the name of a field. The width
    is left to the page or the file, and `height` is that of the area within the axes.
    """

    chart: alt.TopLevelMixin
    data: Mapping[str, Rows]
    values: Mapping[str, Any] = field(default_factory=dict)
    height: int = 220
    title: str = ""

    def spec(self, width: int = 0) -> dict[str, Any]:
        """In Vega-Lite, whatever Altair theme the user has chosen. Expressions know the whole `width` as `room`."""
        with alt.theme.enable("none"):
            spec = self.chart.to_dict(validate=False)
        return spec | {
            "datasets": dict(self.data),
            "params": [{"name": name, "value": value} for name, value in {**self.values, "room": width}.items()],
            "width": width,
            "height": self.height,
            "autosize": {"type": "fit-x", "contains": "padding"},
        }


def source(name: str) -> alt.Chart:
    """A chart of one of a `Plot`'s tables."""
    return alt.Chart(alt.NamedData(name))


def numbers(values: ArrayLike, digits: int = 5) -> list[float | None]:
    """Short in JSON, which has no NaN."""
    return [
        float(f"{value:.{digits}g}") if math.isfinite(value) else None for value in np.asarray(values, float).tolist()
    ]


def cleaned(value: Any) -> Any:
    """A value for a row of a `Plot`'s table."""
    return printable(value) if isinstance(value, str) else numbers([value])[0]
