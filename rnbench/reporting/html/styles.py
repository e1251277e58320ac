"""One style for each model. No reader tells fourteen hues apart, so each also has its own dash and marker."""

import cmath
import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import cycle

from rnbench.utils.names import model_label

INK, GREY, FAINT = "#1b2430", "#59636f", "#b9c0c8"
SOLID, DASHED, DOTTED, DASH_DOT, LONG = (1, 0), (6, 2), (1.5, 2), (7, 2, 1.5, 2), (11, 3)


@dataclass(frozen=True)
class Style:
    """`marker` is a shape that Vega knows, or a path."""

    colour: str
    dash: tuple[float, ...] = SOLID
    marker: str = "circle"
    width: float = 1.5


def _polygon(*radii: float) -> str:
    corners = [cmath.rect(radius, math.tau * (place / len(radii) - 0.25)) for place, radius in enumerate(radii)]
    return "M" + "L".join(f"{corner.real:z.2f},{corner.imag:z.2f}" for corner in corners) + "Z"


_STAR, _SALTIRE, _SLIM = _polygon(*[1.4, 0.6] * 5), _polygon(*[0.45, 1.4] * 4), _polygon(*[1.3, 0.7] * 2)
_PENTAGON, _HEXAGON = _polygon(*[1.1] * 5), _polygon(*[1.1] * 6)

# From the colour-blind schemes of Okabe and Ito, and of Tol: warm for networks, cool for the rest.
_BUILT_IN = {
    "auto": Style("#0072b2", SOLID, _STAR),
    "einn": Style("#d55e00", LONG, "circle"),
    "einn-fixed": Style("#882255", DASHED, _HEXAGON),
    "cnn": Style("#e69f00", DASH_DOT, "square"),
    "afw-cnn": Style("#999933", DASHED, "diamond"),
    "lstm": Style("#cc6677", DASHED, "triangle-down"),
    "afw-lstm": Style("#aa4499", DASH_DOT, "triangle-up"),
    "cnn-lstm": Style("#8c510a", DOTTED, "triangle-left"),
    "ridge": Style("#009e73", DASHED, "cross"),
    "ridge-per-line": Style("#5b4bc4", LONG, _SALTIRE),
    "pls": Style("#56b4e9", DASH_DOT, "triangle-right"),
    "gp": Style("#225522", DASH_DOT, _PENTAGON),
    "knn": Style("#33a8b8", LONG, _SLIM),
    "mean": Style("#808080", DOTTED, "circle"),
}
_SPARE_COLOURS = ("#ee3377", "#004488", "#997700", "#6699cc", "#663333", "#332288", "#44aa99")
_MARKERS = ("square", "diamond", "triangle-up", "triangle-down", "cross", _SALTIRE, _PENTAGON, _SLIM, _HEXAGON)
_DASHES = (DASHED, DOTTED, DASH_DOT, LONG, SOLID)
_IN_TURN = ("#0072b2", "#d55e00", "#009e73", "#aa4499", "#e69f00", "#56b4e9", "#882255", "#999933")


def nth_style(place: int) -> Style:
    """For curves that are not models, such as the runs of a build."""
    turn, colour = divmod(place, len(_IN_TURN))
    return Style(_IN_TURN[colour], _DASHES[turn % len(_DASHES) - 1], ("circle", *_MARKERS)[colour])


def model_styles(entries: Iterable[tuple[str, str]]) -> dict[str, Style]:
    """By label, for `(model, variant)` pairs. A variant keeps its model's colour."""
    spare = map(Style, cycle(_SPARE_COLOURS), cycle(_DASHES[::-1]), cycle(_MARKERS))
    others = zip(cycle(_DASHES), cycle(_MARKERS))
    models, styles = dict(_BUILT_IN), {}
    for model, variant in sorted(set(entries)):
        style = models[model] = models.get(model) or next(spare)
        if variant:
            dash, marker = next(other for other in others if other[0] != style.dash and other[1] != style.marker)
            style = replace(style, dash=dash, marker=marker)
        styles[model_label(model, variant)] = style
    return styles
