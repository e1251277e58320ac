"""Proposes what loads each part, from the corner of the car that its name and the sensors' names speak of."""

import re
from collections.abc import Sequence

from rnbench.data.measurement_points import point_name
from rnbench.utils.names import key

_AXLES = {
    "front": r"front|frt|fr?[lr]|[lr]f|v[lr]|vorne?|vorder\w*|avant",
    "rear": r"rear|rr?[lr]|lr|h[lr]|hinten|hinter\w*|arrière",
}
_SIDES = {"left": r"left|[fr]l|l[fr]|[vh]l|links", "right": r"right|[fr]r|rf|[vh]r|rechts"}
_WHEEL = r"knuckle|hub|spindle|upright|wheel|radträger"


def proposed_points(part: str, channels: Sequence[str]) -> list[str]:
    """The points of these channels that lie on a part's axle, and on its side if it names one.

    If some of them are named as knuckles are, only those. Without a clue there are none.
    """
    points = dict.fromkeys(map(point_name, channels))
    axle, side = _first(_AXLES, part), _first(_SIDES, part)
    near = [point for point in points if axle and _first(_AXLES, point) == axle]
    near = [point for point in near if not side or _first(_SIDES, point) in (side, "")]
    return [point for point in near if re.search(_WHEEL, key(point))] or near


def _first(meanings: dict[str, str], name: str) -> str:
    """What the first telling word of a name means: a "front arm rear bush" is at the front."""
    words = re.findall(r"[^\W\d_]+", key(name))
    return next((meaning for word in words for meaning, own in meanings.items() if re.fullmatch(own, word)), "")
