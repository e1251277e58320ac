"""A Vega-Lite chart together with its data, and the theme that all pages and figures share.

Altair builds the chart. A page gives its JSON specification to Vega in the browser, and `figures` gives it to
vl-convert.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import altair as alt
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from rnbench.reporting.html.styles import GREY, INK
from rnbench.utils.names import printable

# A table as Vega reads it: one dictionary for each row.
Records = list[dict[str, Any]]

_TEXT = {"labelColor": INK, "labelFontSize": 12, "titleColor": INK, "titleFontSize": 12, "titleFontWeight": "normal"}
# The `config` of every Vega-Lite specification. Sizes are in pixels.
THEME = {
    "font": "Liberation Sans, Arial, Helvetica, sans-serif",
    # For screen readers, Vega-Lite describes each mark with an expression that quotes the axis titles. The titles hold
    # users' units, and users' text must never become part of an expression.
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
    """A chart with its data. It has no width, because the page or the file decides that.

    Vega evaluates expressions, and parses the names of fields. So text from users, such as the name of a channel, may
    only go into `tables`, `parameters` and plain titles.

    Attributes:
        chart: The Altair chart, which refers to the tables and parameters by name.
        tables: The data, by name.
        parameters: Named values that the chart's expressions can read.
        height: The height of the area inside the axes, in pixels.
        title: The heading above the plot.
    """

    chart: alt.TopLevelMixin
    tables: Mapping[str, Records]
    parameters: Mapping[str, Any] = field(default_factory=dict)
    height: int = 220
    title: str = ""

    def spec(self, width: int = 0) -> dict[str, Any]:
        """Return the Vega-Lite specification, which does not depend on the user's Altair theme.

        Args:
            width: The width in pixels, including axes and labels. Expressions read it as the parameter `room`. On a
                page, `templates/page.js` replaces it with the width of the element.
        """
        with alt.theme.enable("none"):
            spec = self.chart.to_dict(validate=False)
        parameters = {**self.parameters, "room": width}
        return spec | {
            "datasets": dict(self.tables),
            "params": [{"name": name, "value": value} for name, value in parameters.items()],
            "width": width,
            "height": self.height,
            "autosize": {"type": "fit-x", "contains": "padding"},
        }


def chart_of(table_name: str) -> alt.Chart:
    """Start an Altair chart that reads one of a `Plot`'s tables."""
    return alt.Chart(alt.NamedData(table_name))


def json_numbers(values: ArrayLike, digits: int = 5) -> list[float | None]:
    """Round values to significant digits, to keep a page small. NaN and infinity, which JSON lacks, become None."""
    floats = np.asarray(values, float).tolist()
    return [float(f"{value:.{digits}g}") if math.isfinite(value) else None for value in floats]


def json_value(value: Any) -> Any:
    """Return a text without control characters, or a rounded number."""
    return printable(value) if isinstance(value, str) else json_numbers([value])[0]


def json_records(table: pd.DataFrame) -> Records:
    """Convert a data frame to a table of a `Plot`."""
    records = []
    for row in table.to_dict("records"):
        records.append({str(name): json_value(value) for name, value in row.items()})
    return records
