"""The axes of charts, and their translation to Vega-Lite encodings.

In Vega expressions, the parameter `room` is the width of the whole chart in pixels.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import altair as alt
import numpy as np
import pandas as pd

from rnbench.data import Array
from rnbench.reporting.html.plot import json_numbers

# A value above this many times the median falls off its axis. Otherwise one model whose training diverged would
# squeeze all the others into a corner.
OUTLIER_RATIO = 10
# The height of one named row, in pixels.
ROW_HEIGHT = 27
# The space for the labels of a vertical axis, in pixels. It is fixed so that panels above each other line up.
_MIN_Y_LABEL_WIDTH = 36
# Frequencies count as logarithmically spaced if their median is below this fraction of the highest. For evenly spaced
# frequencies, the fraction is at least 0.5.
_LOG_SPACING_MEDIAN_RATIO = 0.25
# Up to this many logarithmically spaced frequencies get one tick each. More would crowd the axis.
_MAX_FREQUENCY_TICKS = 40


@dataclass(frozen=True)
class Axis:
    """A numerical axis.

    Attributes:
        title: The quantity and its unit.
        log: Whether the scale is logarithmic.
        include_zero: Whether a linear scale includes zero.
        span: The lowest and the highest value. By default they follow from the data.
        ticks: The values that get a tick. By default Vega chooses them.
        integer_labels: Whether only whole numbers are labelled.
    """

    title: str
    log: bool = False
    include_zero: bool = False
    span: tuple[float, float] | None = None
    ticks: Sequence[float] | None = None
    integer_labels: bool = False

    def encode_x(self, field: str = "x", **scale_options: Any) -> alt.X:
        """Return the encoding that puts a field on this axis, drawn horizontally with a tick about every 75 pixels."""
        return alt.X(field, type="quantitative", **self._options("room / 75", scale_options))

    def encode_y(self, **scale_options: Any) -> alt.Y:
        """Return the encoding that puts `y` on this axis, drawn vertically with a tick about every 40 pixels."""
        options = self._options("height / 40", scale_options, minExtent=_MIN_Y_LABEL_WIDTH)
        return alt.Y("y", type="quantitative", **options)

    def _options(self, tick_count: str, scale_options: dict[str, Any], **axis_options: Any) -> dict[str, Any]:
        """Return the Vega-Lite properties `scale` and `axis`. `tick_count` is a Vega expression."""
        scale: dict[str, Any] = {"type": "log", "nice": False} if self.log else {"zero": self.include_zero}
        scale |= scale_options
        if self.span:
            scale |= {"domain": json_numbers(self.span, digits=9), "nice": False}

        # ".6~g" is a d3 format: six significant digits, without trailing zeros.
        axis = axis_options | {"title": self.title, "format": ".6~g", "labelOverlap": "greedy", "labelSeparation": 8}
        if self.ticks is None:
            axis["tickCount"] = {"expr": f"max(4, {tick_count})"}
        else:
            axis["values"] = json_numbers(self.ticks)
        if self.integer_labels:
            # The label is empty if the value has a fractional part.
            axis["labelExpr"] = "datum.value % 1 ? '' : datum.label"
        return {"scale": scale, "axis": axis}


def frequency_axis(freq: Array) -> Axis:
    """Return an axis for ascending frequencies in Hz. It is logarithmic if they are spaced like octave bands."""
    is_log_spaced = bool(freq[0] > 0 and np.median(freq) < _LOG_SPACING_MEDIAN_RATIO * freq[-1])
    ticks = freq.tolist() if is_log_spaced and len(freq) <= _MAX_FREQUENCY_TICKS else None
    return Axis("Frequency, Hz", log=is_log_spaced, ticks=ticks)


def error_axis(title: str, errors: "pd.Series[float]") -> Axis:
    """Return an axis from zero to 10 % above the largest error that is not an outlier, or to 1 if that is zero.

    Args:
        title: The quantity and its unit.
        errors: The values that the axis must show, such as each model's RMSE. NaN is ignored. A value above
            `OUTLIER_RATIO` times their median is an outlier, and lies off the axis.
    """
    ordinary_errors = errors[errors <= OUTLIER_RATIO * errors.median()]
    top = float(1.1 * ordinary_errors.max())
    return Axis(title, span=(0, top or 1.0))


def category_encoding(field: str, names_parameter: str, count: int, **axis_options: Any) -> dict[str, Any]:
    """Return the arguments of `alt.X` or `alt.Y` for an axis of named categories, such as the rows of a chart.

    Args:
        field: The field that holds the index of the category.
        names_parameter: The parameter of the plot that holds the names of the categories.
        count: The number of categories.
        **axis_options: Further Vega-Lite properties of the axis.
    """
    axis = {"title": None, "labelExpr": f"{names_parameter}[datum.value]", "ticks": False, "domain": False}
    return {"field": field, "type": "ordinal", "scale": {"domain": list(range(count))}, "axis": axis | axis_options}
