"""The ways to look at a spectrum: by line or in third octaves, and as measured or weighted."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from rnbench.data import Array, Channel
from rnbench.data.spectra import line_edges, third_octave_centre, weighting
from rnbench.reporting.html.charts import Axis, frequency_axis
from rnbench.reporting.html.labels import level_label

_WIDEST_LINE = 0.75  # of a band that is made from it
_LOWEST_WEIGHTED = 10.0  # Hz, where the A-weighting begins


@dataclass(frozen=True)
class View:
    """Each of its points is the power sum of some lines: in `sums`, the first of them and the dB to add to each.

    Without `sums` it shows the lines as they are.
    """

    name: str
    label: str
    freq: Array
    axis: Axis
    sums: Sequence[tuple[int, Array]] = ()
    steps: bool = False


def alike(channels: Sequence[Channel]) -> list[list[int]]:
    """The places of those that can share their views."""
    kinds: dict[tuple[str, str], list[int]] = {}
    for place, channel in enumerate(channels):
        kinds.setdefault((channel.quantity, channel.unit), []).append(place)
    return list(kinds.values())


def as_measured(freq: Array, label: str) -> View:
    axis = frequency_axis(freq)
    return View("As measured" if axis.log else "Narrow band", label, freq, axis, steps=axis.ticks is not None)


def views_of(channel: Channel, freq: Array) -> list[View]:
    """Those that the channel's unit and its lines allow."""
    plain, own = as_measured(freq, level_label(channel)), channel.parsed_unit.weighting
    if not channel.in_db:
        return [plain]
    views, thirds = [plain], _third_octaves(freq)
    for weighted in dict.fromkeys([own, *(("none", "A") if channel.may_be_sound else ())]):
        name, unit = ("unweighted", "dB") if weighted == "none" else (f"{weighted}-weighted", f"dB({weighted})")
        if weighted != own and len(heard := np.flatnonzero(freq >= _LOWEST_WEIGHTED)):
            gains = weighting(weighted, freq) - weighting(own, freq)
            label = f"{'Density' if channel.parsed_unit.per_hertz else 'Level'}, {unit}"
            sums = [(int(line), gains[[line]]) for line in heard]
            views.append(replace(plain, name=f"{plain.name}, {name}", label=label, freq=freq[heard], sums=sums))
        if len(thirds) > 1:
            gains, centres = channel.gains(freq, weighted), np.array(list(thirds))
            sums = [(int(lines[0]), gains[lines] + 10 * np.log10(shares)) for lines, shares in thirds.values()]
            title = "Third octaves" if weighted == own == "none" else f"Third octaves, {name}"
            axis = Axis("Third-octave band, Hz", log=True, ticks=list(thirds))
            views.append(View(title, f"Band level, {unit}", centres, axis, sums, steps=True))
    return views


def _third_octaves(freq: Array) -> dict[float, tuple[Array, Array]]:
    """By nominal centre, the lines in each band that they cover, and the share of each line's width that lies in it."""
    edges, bands = line_edges(freq), {}
    widths = np.diff(edges)
    for number in range(50):
        low, high = 10 ** ((number - 0.5) / 10), 10 ** ((number + 0.5) / 10)
        shares = np.diff(edges.clip(low, high)) / widths
        lines = np.flatnonzero(shares > 1e-9)
        if edges[0] <= low and high <= edges[-1] and widths[lines].max() <= _WIDEST_LINE * (high - low):
            bands[third_octave_centre(number)] = lines, shares[lines]
    return bands
