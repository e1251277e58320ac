"""The views of a spectrum that a page offers: line by line or in third octaves, as measured or frequency-weighted.

A page stores every spectrum once. Each view carries the weights from which the browser computes what it shows.

A weight is a factor on a line's power, and a gain is the same factor in dB. The frequency weighting of a channel as it
was measured, such as "none" or "A", is its `parsed_unit.weighting`.

A line is one frequency of a spectrum. A frequency weighting is a gain for each frequency, and "A" imitates the ear's
sensitivity. A third octave is a standard frequency band, of which three span a doubling of frequency. `weighting(name,
freq)` returns the gains in dB, and `weight_matrix` takes each point's first line and its gains.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from rnbench.data import Array, Channel
from rnbench.data.bands import BandWeights, fractional_octave_edges, line_shares, third_octave_centre, weight_matrix
from rnbench.data.spectra import line_edges, weighting
from rnbench.reporting.html.charts import Axis, frequency_axis
from rnbench.reporting.html.labels import decibel_unit, level_label

# A third octave is shown only if none of its lines is wider than this share of it. Wider lines would smear its level.
_MAX_LINE_WIDTH_SHARE = 0.75
# A line with a smaller share in a band only touches its edge, apart from floating-point error.
_MIN_LINE_SHARE = 1e-9
# The numbers of the third octaves that may be shown, whose centres run from 1 Hz to 80 kHz.
_THIRD_OCTAVE_NUMBERS = range(50)
# The frequency in Hz at which the A-weighting begins. Lower lines are left out of a reweighted spectrum.
_LOWEST_WEIGHTED_FREQUENCY = 10.0


@dataclass(frozen=True)
class View:
    """One way to show a spectrum.

    Attributes:
        name: Its name in the page's menu.
        label: The title of the level axis.
        freq: The frequency of every point in Hz, [points].
        axis: The frequency axis.
        weights: The weight of every line's power in every point, [points, lines]. None shows the lines unchanged.
        steps: Whether to draw the points as steps, as is usual for band levels.
    """

    name: str
    label: str
    freq: Array
    axis: Axis
    weights: "BandWeights | None" = None
    steps: bool = False

    @property
    def sums(self) -> list[tuple[int, Array]]:
        """The weights as the page's script needs them: every point's first line, and the gains in dB from there on."""
        if self.weights is None:
            return []
        # The weights are a sparse matrix in CSR format, and the lines of each point are neighbours.
        gains = 10 * np.log10(self.weights.data)
        lines = self.weights.indices
        return [(int(lines[start]), gains[start:stop]) for start, stop in pairwise(self.weights.indptr)]


class _ThirdOctave(NamedTuple):
    """A band's nominal centre in Hz, the indices of its lines, and the share of every line's width that lies in it."""

    centre: float
    lines: Array
    shares: Array


def group_by_unit(channels: Sequence[Channel]) -> list[list[int]]:
    """Group the indices of channels that have the same quantity and unit, and so can share their views."""
    indices_by_kind = defaultdict(list)
    for index, channel in enumerate(channels):
        indices_by_kind[channel.quantity, channel.unit].append(index)
    return list(indices_by_kind.values())


def measured_view_of(freq: Array, label: str) -> View:
    """Return the view that shows the lines at `freq` unchanged, with `label` as the title of the level axis."""
    axis = frequency_axis(freq)
    # A logarithmic axis means that the lines are spaced like octave bands. If there are few, each has a tick.
    name = "As measured" if axis.log else "Narrow band"
    return View(name, label, freq, axis, steps=axis.ticks is not None)


def views_of(channel: Channel, freq: Array) -> list[View]:
    """Return all views that a channel's unit and lines allow, beginning with the spectrum as measured."""
    measured_view = measured_view_of(freq, level_label(channel))
    views = [measured_view]
    # The other views apply gains in dB, so they need values that are levels. Linear amplitudes have only this view.
    if not channel.in_db:
        return views

    measured_weighting = channel.parsed_unit.weighting
    weightings = [measured_weighting]
    # A channel may be sound unless its quantity or its unit names something else, such as an acceleration.
    if channel.may_be_sound:
        weightings += [name for name in ("none", "A") if name != measured_weighting]
    third_octaves = _third_octaves(freq)
    for weighting_name in weightings:
        if weighting_name != measured_weighting and (freq >= _LOWEST_WEIGHTED_FREQUENCY).any():
            views.append(_reweighted_view(measured_view, channel, weighting_name))
        if len(third_octaves) > 1:
            views.append(_third_octave_view(third_octaves, channel, freq, weighting_name))
    return views


def _reweighted_view(measured_view: View, channel: Channel, weighting_name: str) -> View:
    """Return the view that shows every line with another frequency weighting than it was measured with."""
    freq = measured_view.freq
    lines = np.flatnonzero(freq >= _LOWEST_WEIGHTED_FREQUENCY)
    gains = weighting(weighting_name, freq) - weighting(channel.parsed_unit.weighting, freq)
    quantity = "Density" if channel.parsed_unit.per_hertz else "Level"
    return replace(
        measured_view,
        name=f"{measured_view.name}, {_adjective(weighting_name)}",
        label=f"{quantity}, {decibel_unit(weighting_name)}",
        freq=freq[lines],
        weights=weight_matrix([(line, gains[[line]]) for line in lines.tolist()], len(freq)),
    )


def _third_octave_view(bands: Sequence[_ThirdOctave], channel: Channel, freq: Array, weighting_name: str) -> View:
    # These gains, [lines], replace the channel's own weighting, and turn a spectral density into the power of a line.
    gains = channel.gains(freq, weighting_name)
    rows = [(band.lines[0], gains[band.lines] + 10 * np.log10(band.shares)) for band in bands]
    centres = [band.centre for band in bands]
    is_never_weighted = weighting_name == "none" and channel.parsed_unit.weighting == "none"
    return View(
        name="Third octaves" if is_never_weighted else f"Third octaves, {_adjective(weighting_name)}",
        label=f"Band level, {decibel_unit(weighting_name)}",
        freq=np.array(centres),
        axis=Axis("Third-octave band, Hz", log=True, ticks=centres),
        weights=weight_matrix(rows, len(freq)),
        steps=True,
    )


def _third_octaves(freq: Array) -> list[_ThirdOctave]:
    """Return the third octaves that the lines cover completely and finely enough."""
    edges = line_edges(freq)
    widths = np.diff(edges)
    bands = []
    for number in _THIRD_OCTAVE_NUMBERS:
        low, high = fractional_octave_edges(number)
        if low < edges[0] or high > edges[-1]:
            continue
        shares = line_shares(edges, low, high)
        lines = np.flatnonzero(shares > _MIN_LINE_SHARE)
        if widths[lines].max() <= _MAX_LINE_WIDTH_SHARE * (high - low):
            bands.append(_ThirdOctave(third_octave_centre(number), lines, shares[lines]))
    return bands


def _adjective(weighting_name: str) -> str:
    return "unweighted" if weighting_name == "none" else f"{weighting_name}-weighted"
