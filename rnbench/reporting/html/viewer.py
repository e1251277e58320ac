"""Spectra to choose among, read with a cursor, zoom into and download. `templates/viewer.js` is its other half."""

import base64
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from rnbench.data import Array
from rnbench.data.schema import Band
from rnbench.reporting.export import FORMULA
from rnbench.reporting.html.charts import Axis, Key, Trace, lines
from rnbench.reporting.html.labels import short
from rnbench.reporting.html.plot import Plot, numbers
from rnbench.reporting.html.weightings import View
from rnbench.utils.names import printable

MOST_BYTES = 2_600_000  # of the spectra in one page
_STEPS = 2**16 - 1


class Case(NamedTuple):
    """One thing to choose. `path` has a name for each of the viewer's `choices`, and `curves` is `[keys, lines]`.

    A curve of NaN is absent. `labels` replace those of the keys.
    """

    path: Sequence[str]
    curves: Array
    labels: Sequence[str] = ()


def room_for(curves: int, lines: int, share: float = 1.0) -> int:
    """How many cases of this size fit in a `share` of a page."""
    return int(share * MOST_BYTES / (curves * (lines * 8 / 3 + 32) + 100))


@dataclass(frozen=True)
class Viewer:
    """It opens on the case at `start`, with the keys at the places `ticked`.

    With a `difference`, which is that axis's title, a second panel has each curve less the first.
    """

    name: str
    title: str
    keys: Sequence[Key]
    ticked: Collection[int]
    cases: Sequence[Case]
    views: Sequence[View]
    choices: Sequence[str] = ()
    start: int = 0
    difference: str = ""
    decimals: int = 2
    zero: bool = False
    bands: Sequence[Band] = ()
    caption: str = ""
    stamp: str = ""

    @property
    def plots(self) -> list[Plot]:
        """As it opens, for a figure."""
        case = self.cases[self.start]
        curves = [Trace(*self.keys[place], case.curves[place]) for place in sorted(self.ticked)]
        upper, *lower = self._panels(self.views[0], curves)
        return [replace(upper, title=", ".join(short(name, 24) for name in case.path)), *lower]

    def _panels(self, view: View, curves: Sequence[Trace], cursor: bool = False) -> list[Plot]:
        options: dict[str, Any] = {"steps": view.steps, "cursor": cursor}
        upper = lines(view.axis, Axis(view.label, zero=self.zero), view.freq, curves, bands=self.bands, **options)
        if not self.difference:
            return [upper]
        first, *others = curves
        differences = [first._replace(values=0 * first.values)]
        differences += [curve._replace(values=curve.values - first.values) for curve in others]
        return [upper, replace(lines(view.axis, Axis(self.difference), view.freq, differences, **options), height=130)]

    def script_data(self) -> dict[str, Any]:
        blank = [Trace(*key, np.empty(0)) for key in self.keys]
        views: list[dict[str, Any]] = [
            {
                "label": view.label,
                "freq": numbers(view.freq, 7),
                "sums": [[first, gains.round(3).tolist()] for first, gains in view.sums] or None,
                "specs": [
                    replace(plot, height=height, values={**plot.values, "along": []}).spec()
                    for plot, height in zip(self._panels(view, blank, cursor=True), (260, 120), strict=False)
                ],
            }
            for view in self.views
        ]
        cases = [
            {
                "path": list(map(printable, case.path)),
                "curves": list(map(_packed, case.curves)),
                **({"labels": list(map(printable, case.labels))} if case.labels else {}),
            }
            for case in self.cases
        ]
        about = {"name": self.name, "stamp": self.stamp, "start": self.start, "decimals": self.decimals}
        labels = [printable(key.label) for key in self.keys]
        return about | {"labels": labels, "formula": FORMULA.pattern, "views": views, "cases": cases}


def _packed(curve: Array) -> list[Any] | None:
    """Its least value, a step, and each line's number of steps in two bytes: a third of the room that digits take."""
    if not np.isfinite(curve).all():
        return None
    low, step = float(f"{curve.min():.8g}"), float(f"{np.ptp(curve) / (_STEPS - 1):.5g}")
    steps = ((curve - low) / (step or 1)).round().clip(0, _STEPS).astype("<u2")
    return [low, step, base64.b64encode(steps.tobytes()).decode()]
