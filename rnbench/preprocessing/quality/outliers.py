"""Outlying runs and builds, found by robust z-scores of residuals by band.

A spectrum is an outlier if, in some band, it differs from the median of its peers by more than `Z_LIMIT` robust
standard deviations and by more than a minimum size in dB. The rule is applied at each level of a nested design:
runs within their repeats, set conditions within their build, and builds within the campaign.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from rnbench.data import Array, Channel, Dataset
from rnbench.preprocessing.quality.finding import stretch
from rnbench.preprocessing.quality.repeats import repeat_labels

# Chosen with benchmarks/imports/quality.py, so that few fault-free campaigns get a finding.
Z_LIMIT = 5.0
# Narrow bands need larger deviations, because a resonance can move out of them. Both values are in dB.
_EIGHTH_MARGIN = 4.0  # added to the minimum for a whole spectrum
_LINE_MINIMUM = 20.0
_FEWEST_FOR_MEDIAN = 3  # One fault cannot move the median of three values.
_FEWEST_RESIDUALS = 4  # Fewer residuals give no useful standard deviation.
_WHOLE_SHARE = 0.9  # A deviation in this share of the lines counts as a deviation of the whole spectrum.


class Comparison(NamedTuple):
    """One level of the nested design. Its members are runs, sets of repeats or builds."""

    kind: str  # what the names are: "run" or "build"
    peers: str  # what a member is compared with, in words
    names: list[list[str]]  # of each member
    group: Array  # a label for each member, shared with its peers
    minimum: float  # the smallest deviation of a whole spectrum that is reported, in dB


class Outlier(NamedTuple):
    """One channel of a run, set of repeats or build, which lies `size` dB above its peers in the lines `start:stop`."""

    kind: str
    names: tuple[str, ...]
    peers: str
    channel: str
    size: float
    start: int
    stop: int


def condition_residuals(levels: Array, setting: Array) -> Array:
    """Subtract from `levels[runs, lines]` the median of the runs that have the same set conditions."""
    return np.asarray(levels - _group_medians(levels, setting)[setting])


def find_outliers(dataset: Dataset, measured: dict[Channel, Array]) -> Iterator[Outlier]:
    """Apply the rule to every channel's levels in dB, [runs, lines]."""
    setting = dataset.setting
    repeats, conditions, builds = _comparisons(dataset)
    build_of_run = conditions.group[repeats.group]
    # The effect of a condition that few builds were tested in cannot be separated from the effect of those builds.
    setting_of_set = setting[np.unique(repeats.group, return_index=True)[1]]
    is_rare = np.bincount(setting_of_set)[setting_of_set] < min(_FEWEST_FOR_MEDIAN, len(builds.names))
    weights = _band_weights(len(dataset.freq))

    for channel, levels in measured.items():
        lines = condition_residuals(levels, setting)
        values = np.hstack([lines, lines @ weights])
        expected = _group_medians(values, build_of_run, _FEWEST_FOR_MEDIAN)[build_of_run]
        for comparison in (repeats, conditions, builds):
            references = _references(values, comparison.group, expected if comparison is repeats else 0.0)
            residuals = values - references[comparison.group]
            limits = np.maximum(Z_LIMIT * _robust_sd(residuals), _minimum_sizes(comparison.minimum, *weights.shape))
            excess = np.abs(residuals) / limits
            for member in np.flatnonzero((excess > 1).any(axis=1)):
                extent = _extent(residuals[member, : lines.shape[1]], residuals[member, excess[member].argmax()])
                yield Outlier(comparison.kind, tuple(comparison.names[member]), comparison.peers, channel.name, *extent)
            # The next level compares this level's references, so one fault is reported only once.
            values = np.where(is_rare[:, None], np.nan, references) if comparison is repeats else references


def _comparisons(dataset: Dataset) -> tuple[Comparison, Comparison, Comparison]:
    repeats = repeat_labels(dataset)
    build_names, build_of_run = np.unique(dataset.group, return_inverse=True)
    build_of_set = build_of_run[np.unique(repeats, return_index=True)[1]]
    runs = [[name] for name in dataset.sample.tolist()]
    sets = pd.Series(dataset.sample).groupby(repeats).agg(list).tolist()
    builds = [[name] for name in build_names.tolist()]
    other_runs = "the other runs of its build" + (" under its conditions" if dataset.setting.any() else "")
    # Builds really differ by a few dB. If they are too few to show by how much, only a gross error is reported.
    build_minimum = 5.0 if len(builds) > _FEWEST_RESIDUALS else 15.0
    return (
        Comparison("run", other_runs, runs, repeats, 2.0),
        Comparison("run", "the level expected from the build's other conditions", sets, build_of_set, 2.5),
        Comparison("build", "the other builds", builds, np.zeros(len(builds), dtype=int), build_minimum),
    )


def _band_weights(line_count: int) -> Array:
    """Return the weights that average lines into overlapping eighths and then the whole spectrum, [lines, bands]."""
    width = line_count // 8
    # With 22 starts, neighbouring eighths overlap by two thirds.
    starts = np.unique(np.linspace(0, line_count - width, 22).round()) if width > 1 else np.empty(0)
    line = np.arange(line_count)[:, None]
    inside = np.hstack([(starts <= line) & (line < starts + width), np.ones_like(line)])
    return np.asarray(inside / inside.sum(axis=0))


def _minimum_sizes(whole: float, line_count: int, band_count: int) -> Array:
    """Return the smallest deviation in dB that is reported in each line, each eighth and the whole spectrum."""
    lines = np.full(line_count, max(_LINE_MINIMUM, 2 * whole))
    eighths = np.full(band_count - 1, whole + _EIGHTH_MARGIN)
    return np.concatenate([lines, eighths, [whole]])


def _group_medians(values: Array, group: Array, fewest: int = 1) -> Array:
    """Return each group's median of `values[members, bands]`, or zero if under `fewest` members were measured."""
    counts = np.bincount(group, ~np.isnan(values[:, 0]))
    return np.where(counts[:, None] >= fewest, pd.DataFrame(values).groupby(group).median().to_numpy(), 0.0)


def _references(values: Array, group: Array, expected: Array | float) -> Array:
    """Return each group's median, [groups, bands]. Of only two members, take the one that is nearer to `expected`."""
    order = np.lexsort((np.mean((values - expected) ** 2, axis=1), group))
    nearest = values[order[np.unique(group[order], return_index=True)[1]]]
    counts = np.bincount(group, ~np.isnan(values[:, 0]))
    return np.where(counts[:, None] >= _FEWEST_FOR_MEDIAN, _group_medians(values, group), nearest)


def _robust_sd(residuals: Array) -> Array:
    """Estimate each band's standard deviation as a trimmed RMS of `residuals[members, bands]`.

    A member that is its group's reference has a residual of zero, and is not counted. Residuals over five times the
    median size (3.4 standard deviations, if they are normal) are trimmed. The estimate is zero if too few remain.
    """
    sizes = np.sort(np.where(np.abs(residuals) > 0, np.abs(residuals), np.inf), axis=0)
    counts = np.isfinite(sizes).sum(axis=0)
    medians = np.take_along_axis(sizes, counts[None] // 2, axis=0)
    kept = np.isfinite(sizes) & (sizes <= 5 * medians)
    mean_squares = np.sum(sizes**2, axis=0, where=kept) / np.maximum(kept.sum(axis=0), 1)
    return np.where(counts >= _FEWEST_RESIDUALS, np.sqrt(mean_squares), 0.0)


def _extent(residuals: Array, size: float) -> tuple[float, int, int]:
    """Find the lines in which `residuals[lines]` are near `size`. Return their mean in dB, their start and stop."""
    for _ in range(3):
        start, stop = stretch(residuals, size)
        size = float(residuals[start:stop].mean())
    if stop - start >= _WHOLE_SHARE * len(residuals):
        return size, 0, len(residuals)
    return size, start, stop
