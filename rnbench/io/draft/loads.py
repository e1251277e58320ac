"""Proposes a part's `at`: the measurement points whose motion loads it, which transfer path analysis needs.

A point is a channel's name without its axis. A part and a point belong together if their names give the same corner
of the car, in English, German or French words or in abbreviations such as FL (front left).
"""

import re
from collections.abc import Sequence

from rnbench.data.measurement_points import point_name
from rnbench.utils.names import normalise_name

# Regular expressions for single words. The German abbreviations use v (front) and h (rear), as in VL and HR.
_AXLE_WORDS = {
    "front": r"front|frt|fr?[lr]|[lr]f|v[lr]|vorne?|vorder\w*|avant",
    "rear": r"rear|rr?[lr]|lr|h[lr]|hinten|hinter\w*|arrière",
}
_SIDE_WORDS = {
    "left": r"left|[fr]l|l[fr]|[vh]l|links",
    "right": r"right|[fr]r|rf|[vh]r|rechts",
}
_KNUCKLE_WORDS = r"knuckle|hub|spindle|upright|wheel|radträger"


def proposed_points(part: str, channels: Sequence[str]) -> list[str]:
    """Return the points of the channels that are on a part's axle, and on its side if it names one.

    If some of these points are knuckles, only they are returned. A part whose name gives no axle gets no points.
    """
    axle = _first_meaning(_AXLE_WORDS, part)
    side = _first_meaning(_SIDE_WORDS, part)
    if not axle:
        return []
    points = list(dict.fromkeys(map(point_name, channels)))
    points = [point for point in points if _first_meaning(_AXLE_WORDS, point) == axle]
    if side:
        points = [point for point in points if _first_meaning(_SIDE_WORDS, point) in (side, "")]
    # The knuckle is the wheel carrier, through which the road excites the suspension's parts.
    knuckles = [point for point in points if re.search(_KNUCKLE_WORDS, normalise_name(point))]
    return knuckles or points


def _first_meaning(words_by_meaning: dict[str, str], name: str) -> str:
    """Return the meaning of a name's first word that has one: a "front arm rear bush" is at the front."""
    for word in re.findall(r"[^\W\d_]+", normalise_name(name)):
        for meaning, expression in words_by_meaning.items():
            if re.fullmatch(expression, word):
                return meaning
    return ""
