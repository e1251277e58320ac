"""The interactive spectrum viewer, in which a reader chooses spectra, reads them with a cursor, zooms and downloads.

This module prepares the data, and `templates/viewer.js` runs the viewer in the browser. Two terms are used in both:

- A case is one set of curves that the reader can choose, such as the measured and predicted spectra of one run.
- A view is one way to show a case, such as narrow band or A-weighted third octaves. See `weightings`.

A run is one measurement of a build, which is one prototype of the vehicle.
"""

import base64
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from rnbench.data import Array
from rnbench.data.bands import Band
from rnbench.reporting.export import FORMULA_START
from rnbench.reporting.html.charts import Axis, LegendEntry, Trace, line_plot
from rnbench.reporting.html.labels import shorten
from rnbench.reporting.html.plot import Plot, json_numbers
from rnbench.reporting.html.weightings import View
from rnbench.utils.names import printable

# The budget for all spectra in one page, in bytes. It trades the size of the file against the number of cases.
MAX_SPECTRA_BYTES = 2_600_000
# Estimates of the JSON around each encoded curve and each case, in bytes.
_CURVE_OVERHEAD_BYTES = 32
_CASE_OVERHEAD_BYTES = 100
# The values of a curve are stored as unsigned 16-bit integers.
_MAX_CODE = 2**16 - 1

# The heights of the upper and the lower panel on a page, in pixels. `templates/blocks.html` reserves space for them.
_PANEL_HEIGHTS = (260, 120)
# The height of the lower panel as an exported figure, in pixels.
_DIFFERENCE_FIGURE_HEIGHT = 130


class Case(NamedTuple):
    """One set of curves that the reader can choose.

    Attributes:
        path: What to choose in each of the viewer's drop-down lists, such as a build and then a run.
        curves: One curve for each legend entry, [entries, lines]. A curve with NaN is not drawn.
        labels: If given, these replace the labels of the legend entries.
    """

    path: Sequence[str]
    curves: Array
    labels: Sequence[str] = ()


def max_cases(curve_count: int, line_count: int, budget_fraction: float = 1.0) -> int:
    """Return how many cases of this size fit into a fraction of a page's budget for spectra."""
    # A spectral line takes 2 bytes, and base64 turns every 3 bytes into 4.
    curve_bytes = line_count * 8 / 3 + _CURVE_OVERHEAD_BYTES
    case_bytes = curve_count * curve_bytes + _CASE_OVERHEAD_BYTES
    return int(budget_fraction * MAX_SPECTRA_BYTES / case_bytes)


def link_rows_to_cases(table_index: "pd.Index[int]", case_index: "pd.Index[int]") -> dict[int, int]:
    """Return the `case_by_row` of a table: for each row that the viewer also has, the position of its case.

    Args:
        table_index: An identifier for each row of the table.
        case_index: An identifier of the same kind for each case of the viewer.
    """
    cases = case_index.get_indexer(table_index)
    return {row: int(case) for row, case in enumerate(cases) if case >= 0}


@dataclass(frozen=True)
class Viewer:
    """A block of a page that shows one case at a time.

    Attributes:
        name: Names the HTML element and the downloaded files.
        title: The heading of the block.
        legend: One entry for each curve of a case.
        ticked: The indices of the legend entries that are drawn when the page opens.
        cases: The sets of curves.
        views: The ways to show them. The page opens with the first.
        selectors: The labels of the drop-down lists that choose a case, such as "Build" and "Run".
        initial_case: The index of the case that is shown when the page opens.
        difference_label: If given, a lower panel with this axis title shows each curve minus the first.
        decimals: The number of decimals in the readings at the cursor.
        include_zero: Whether the upper panel's vertical axis includes zero.
        bands: Frequency bands to shade in the upper panel.
        caption: The text below the panels.
        caveat: A warning, such as "Simulated data.", for exported figures and the names of downloaded files.
    """

    name: str
    title: str
    legend: Sequence[LegendEntry]
    ticked: Collection[int]
    cases: Sequence[Case]
    views: Sequence[View]
    selectors: Sequence[str] = ()
    initial_case: int = 0
    difference_label: str = ""
    decimals: int = 2
    include_zero: bool = False
    bands: Sequence[Band] = ()
    caption: str = ""
    caveat: str = ""

    @property
    def plots(self) -> list[Plot]:
        """The panels as they look when the page opens, for export as figures."""
        case = self.cases[self.initial_case]
        traces = [self.legend[index].trace(case.curves[index]) for index in sorted(self.ticked)]
        panels = self._panels(self.views[0], traces, cursor=False)
        panels[0] = replace(panels[0], title=", ".join(shorten(name, 24) for name in case.path))
        return panels

    def script_data(self) -> dict[str, Any]:
        """Return the data that `templates/viewer.js` reads, ready to be written as JSON."""
        return {
            "name": self.name,
            "caveat": self.caveat,
            "start": self.initial_case,
            "decimals": self.decimals,
            "labels": [printable(entry.label) for entry in self.legend],
            # Matches text that a spreadsheet would run as a formula, which a CSV download must escape.
            "formula": FORMULA_START.pattern,
            "views": [self._view_data(view) for view in self.views],
            "cases": [_case_data(case) for case in self.cases],
        }

    def _view_data(self, view: View) -> dict[str, Any]:
        """Describe a view. Its charts are empty, because the script fills in the curves and their frequencies."""
        empty_traces = [entry.trace(np.empty(0)) for entry in self.legend]
        specs = []
        # The lower panel is optional, so there may be fewer panels than heights.
        for panel, height in zip(self._panels(view, empty_traces, cursor=True), _PANEL_HEIGHTS, strict=False):
            # The parameter `along` holds the frequencies of a line chart.
            parameters = {**panel.parameters, "along": []}
            specs.append(replace(panel, height=height, parameters=parameters).spec())
        return {
            "label": view.label,
            "freq": json_numbers(view.freq, digits=7),
            # Each point of the view is the power sum of neighbouring lines, from the line `first` on, after adding
            # `gains` in dB. None shows the lines unchanged.
            "sums": [[first, gains.round(3).tolist()] for first, gains in view.sums] or None,
            "specs": specs,
        }

    def _panels(self, view: View, traces: Sequence[Trace], cursor: bool) -> list[Plot]:
        """Return the plot of the curves and, if there is a `difference_label`, the plot of their differences."""
        y_axis = Axis(view.label, include_zero=self.include_zero)
        upper = line_plot(view.axis, y_axis, view.freq, traces, bands=self.bands, steps=view.steps, cursor=cursor)
        if not self.difference_label:
            return [upper]
        differences = [trace._replace(values=trace.values - traces[0].values) for trace in traces]
        difference_axis = Axis(self.difference_label)
        lower = line_plot(view.axis, difference_axis, view.freq, differences, steps=view.steps, cursor=cursor)
        return [upper, replace(lower, height=_DIFFERENCE_FIGURE_HEIGHT)]


def _case_data(case: Case) -> dict[str, Any]:
    data: dict[str, Any] = {
        "path": [printable(name) for name in case.path],
        "curves": [_encode_curve(curve) for curve in case.curves],
    }
    if case.labels:
        data["labels"] = [printable(label) for label in case.labels]
    return data


def _encode_curve(curve: Array) -> list[Any] | None:
    """Encode a curve by uniform 16-bit quantisation: value = minimum + step * code.

    This takes a third of the space that decimal digits would.

    Returns:
        The minimum, the step, and the little-endian codes in base64. None if any value is not finite.
    """
    if not np.isfinite(curve).all():
        return None
    # Both numbers are rounded to keep the page small. A code may then fall just outside its range, and is clipped.
    minimum = float(f"{curve.min():.8g}")
    step = float(f"{np.ptp(curve) / (_MAX_CODE - 1):.5g}")
    # The step of a constant curve is zero.
    codes = np.round((curve - minimum) / (step or 1))
    code_bytes = codes.clip(0, _MAX_CODE).astype("<u2").tobytes()
    return [minimum, step, base64.b64encode(code_bytes).decode()]
