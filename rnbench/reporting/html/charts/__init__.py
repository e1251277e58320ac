"""The kinds of chart that pages and figures use. Each function takes plain data and returns a `Plot`.

Text from users must never become part of a Vega expression or the name of a field. So the data of a chart identifies
series and rows by their index, and Vega looks up their names in a parameter when it draws a label. All charts use
these names:

- The field `key` is the index of a legend entry, and the parameter `names` holds the labels of the entries.
- The field `row` is the index of a named row, and the parameter `rows` holds the names of the rows.
- The field `tip` is the text of a tooltip.
- The parameter `room` is the width of the whole chart in pixels.
"""

from rnbench.reporting.html.charts.axes import Axis, error_axis, frequency_axis
from rnbench.reporting.html.charts.heat_maps import matrix_plot, spectral_map
from rnbench.reporting.html.charts.lines import line_plot, spectrum_plot
from rnbench.reporting.html.charts.points import bar_plot, dot_plot, scatter_plot
from rnbench.reporting.html.charts.series import LegendEntry, Trace
from rnbench.reporting.html.charts.thinning import MAX_LINE_POINTS, evenly_spaced_indices, peak_preserving_indices

__all__ = [
    "MAX_LINE_POINTS",
    "Axis",
    "LegendEntry",
    "Trace",
    "bar_plot",
    "dot_plot",
    "error_axis",
    "evenly_spaced_indices",
    "frequency_axis",
    "line_plot",
    "matrix_plot",
    "peak_preserving_indices",
    "scatter_plot",
    "spectral_map",
    "spectrum_plot",
]
