"""The colours, dash patterns and markers of curves and points.

Each built-in model has the same style in every benchmark report. A reader cannot tell fourteen colours apart, so each
model also has its own combination of dash pattern and marker.
"""

import cmath
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import cycle

from rnbench.utils.names import model_label

INK = "#1b2430"  # Nearly black, for text and measurements.
GREY = "#59636f"  # For axes and reference lines.
FAINT = "#b9c0c8"  # Light grey, for data in the background.

# Dash patterns: the lengths of alternating strokes and gaps, in pixels.
SOLID = (1, 0)
DASHED = (6, 2)
DOTTED = (1.5, 2)
DASH_DOT = (7, 2, 1.5, 2)
LONG_DASH = (11, 3)


@dataclass(frozen=True)
class Style:
    """The look of one curve or set of points.

    Attributes:
        colour: A CSS colour.
        dash: The dash pattern of the line.
        marker: The name of a Vega shape, or an SVG path.
        width: The width of the line in pixels.
    """

    colour: str
    dash: tuple[float, ...] = SOLID
    marker: str = "circle"
    width: float = 1.5


def _polygon(radii: Sequence[float]) -> str:
    """Return the SVG path of a marker whose corners lie at these radii and at equal angles, starting at the top."""
    corners = []
    for index, radius in enumerate(radii):
        corner = cmath.rect(radius, math.tau * (index / len(radii) - 0.25))
        corners.append(f"{corner.real:z.2f},{corner.imag:z.2f}")
    return "M" + "L".join(corners) + "Z"


# In Vega, a marker's path spans about -1 to 1. Long and short radii in turn make a star or a cross.
_STAR = _polygon([1.4, 0.6] * 5)
_DIAGONAL_CROSS = _polygon([0.45, 1.4] * 4)
_THIN_DIAMOND = _polygon([1.3, 0.7] * 2)
_PENTAGON = _polygon([1.1] * 5)
_HEXAGON = _polygon([1.1] * 6)

# The colours are from the colour-blind schemes of Okabe and Ito, and of Tol: warm for networks, and cool for the rest.
# The keys are the registered names of the built-in models.
_BUILT_IN_STYLES = {
    "auto": Style("#0072b2", SOLID, _STAR),
    "einn": Style("#d55e00", LONG_DASH, "circle"),
    "einn-fixed": Style("#882255", DASHED, _HEXAGON),
    "cnn": Style("#e69f00", DASH_DOT, "square"),
    "afw-cnn": Style("#999933", DASHED, "diamond"),
    "lstm": Style("#cc6677", DASHED, "triangle-down"),
    "afw-lstm": Style("#aa4499", DASH_DOT, "triangle-up"),
    "cnn-lstm": Style("#8c510a", DOTTED, "triangle-left"),
    "ridge": Style("#009e73", DASHED, "cross"),
    "ridge-per-line": Style("#5b4bc4", LONG_DASH, _DIAGONAL_CROSS),
    "pls": Style("#56b4e9", DASH_DOT, "triangle-right"),
    "gp": Style("#225522", DASH_DOT, _PENTAGON),
    "knn": Style("#33a8b8", LONG_DASH, _THIN_DIAMOND),
    "mean": Style("#808080", DOTTED, "circle"),
}
# For models that have no fixed style, such as those of plugins.
_SPARE_COLOURS = ("#ee3377", "#004488", "#997700", "#6699cc", "#663333", "#332288", "#44aa99")
# For curves that are not models.
_SERIES_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#aa4499", "#e69f00", "#56b4e9", "#882255", "#999933")
_MARKERS = (
    "square",
    "diamond",
    "triangle-up",
    "triangle-down",
    "cross",
    _DIAGONAL_CROSS,
    _PENTAGON,
    _THIN_DIAMOND,
    _HEXAGON,
)
_DASHES = (DASHED, DOTTED, DASH_DOT, LONG_DASH, SOLID)


def nth_style(index: int) -> Style:
    """Return a style for one of several curves that are not models, such as the runs of a build.

    The first curves are solid. Each time the colours are used up, they repeat with the next dash pattern.
    """
    repetition, colour_index = divmod(index, len(_SERIES_COLOURS))
    # The first repetition takes the last dash pattern, which is solid.
    dash = _DASHES[(repetition - 1) % len(_DASHES)]
    marker = ("circle", *_MARKERS)[colour_index]
    return Style(_SERIES_COLOURS[colour_index], dash, marker)


def model_styles(entries: Iterable[tuple[str, str]]) -> dict[str, Style]:
    """Assign a style to each model of a benchmark.

    Args:
        entries: Pairs of a model's name and its variant, which names a set of settings and may be empty.

    Returns:
        The styles by label, such as "cnn (wide)". A variant has its model's colour, with another dash and marker.
    """
    spare_styles = map(Style, cycle(_SPARE_COLOURS), cycle(_DASHES[::-1]), cycle(_MARKERS))
    dashes_and_markers = zip(cycle(_DASHES), cycle(_MARKERS))
    style_by_model = dict(_BUILT_IN_STYLES)
    style_by_label = {}
    for model, variant in sorted(set(entries)):
        if model not in style_by_model:
            style_by_model[model] = next(spare_styles)
        style = style_by_model[model]
        if variant:
            style = _with_other_dash_and_marker(style, dashes_and_markers)
        style_by_label[model_label(model, variant)] = style
    return style_by_label


def _with_other_dash_and_marker(style: Style, candidates: Iterator[tuple[tuple[float, ...], str]]) -> Style:
    """Advance the candidates until both the dash and the marker differ from the style's, and use those."""
    dash, marker = next(candidates)
    while dash == style.dash or marker == style.marker:
        dash, marker = next(candidates)
    return replace(style, dash=dash, marker=marker)
