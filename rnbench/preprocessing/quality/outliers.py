"""Outlying runs and builds, found by robust z-scores of residuals by band.

A spectrum is an outlier if, in some band, it differs from the median of its peers (the spectra in its group) by more
than `Z_LIMIT` robust standard deviations and by more than a minimum size in dB. The rule is applied at each level of a
nested design: runs within their repeats, set conditions within their build, and builds within the campaign. A build is
one configuration of a vehicle, and repeats are its runs at the same set conditions, such as one speed and road.

The bands are every single spectral line, overlapping eighths of the spectrum, and the whole spectrum. The value of a
band is the mean of its levels in dB.

A run is one measurement of a build, and the campaign is all builds. In a dataset, `group` names every run's build, and
`setting` is an integer label that runs at the same set conditions share. A set is one group of repeats.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from rnbench.data import Array, Channel, Dataset
from rnbench.preprocessing.quality.finding import deviating_range
from rnbench.preprocessing.quality.repeats import repeat_labels

# Chosen with benchmarks/imports/quality.py, so that few fault-free campaigns get a finding.
Z_LIMIT = 5.0
# The smallest deviation of a whole spectrum that is reported, in dB, at each level of the design. Smaller values find
# smaller faults, but also report harmless differences in very repeatable data.
_RUN_MINIMUM = 2.0
_CONDITION_MINIMUM = 2.5
_BUILD_MINIMUM = 5.0  # Builds really differ by a few dB.
_GROSS_BUILD_MINIMUM = 15.0  # This applies if there are too few builds to show by how much they differ.
# Narrow bands need larger deviations, because a resonance can move out of them.
_EIGHTH_MARGIN = 4.0  # In dB. It is added to the minimum for a whole spectrum.
_LINE_MINIMUM = 20.0  # In dB.
_EIGHTH_COUNT = 22  # With so many, neighbouring eighths overlap by two thirds.
_TRIM_RATIO = 5  # So many times the median absolute residual is 3.4 standard deviations, if residuals are normal.
_RANGE_ITERATIONS = 3  # The size and range of a deviation are refined in turn. More rounds cost more time.
_MIN_FOR_MEDIAN = 3  # One fault cannot move the median of three values.
_MIN_RESIDUALS = 4  # Fewer residuals give no useful standard deviation.
_WHOLE_SHARE = 0.9  # A deviation in this share of the lines counts as a deviation of the whole spectrum.


class Comparison(NamedTuple):
    """One level of the nested design. Its members are runs, sets of repeats or builds.

    Attributes:
        kind: What the names refer to: "run" or "build".
        peers: What a member is compared with, as a phrase for messages.
        names: For every member, the names of its runs or the name of its build.
        group: An integer label for every member, shared with its peers, [members].
        minimum: The smallest deviation of a whole spectrum that is reported, in dB.
    """

    kind: str
    peers: str
    names: list[list[str]]
    group: Array
    minimum: float


class Outlier(NamedTuple):
    """One channel of a run, a set of repeats or a build that differs from its peers.

    Attributes:
        kind: What the names refer to: "run" or "build".
        names: The names of the runs, or the name of the build.
        peers: What it was compared with, as a phrase for messages.
        channel: The name of the channel.
        size: Its mean level minus that of its peers in the lines `start:stop`, in dB.
        start: The index of the first line that deviates.
        stop: The index after the last line that deviates.
    """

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


def find_outliers(dataset: Dataset, levels_by_channel: dict[Channel, Array]) -> Iterator[Outlier]:
    """Yield the outliers at all levels of the design, given every channel's spectra in dB, [runs, lines]."""
    setting = dataset.setting
    repeats, conditions, builds = _comparisons(dataset)
    # `repeats.group` gives the set of every run, and `conditions.group` gives the build of every set.
    build_of_run = conditions.group[repeats.group]
    # The effect of a condition that few builds were tested in cannot be separated from the effect of those builds.
    setting_of_set = setting[np.unique(repeats.group, return_index=True)[1]]
    is_rare = np.bincount(setting_of_set)[setting_of_set] < min(_MIN_FOR_MEDIAN, len(builds.names))
    weights = _averaging_weights(len(dataset.freq))

    for channel, levels in levels_by_channel.items():
        # The arrays of values below are in dB, [members, bands]. The bands are the lines, the eighths and the whole.
        line_values = condition_residuals(levels, setting)
        run_values = np.hstack([line_values, line_values @ weights])
        build_medians = _group_medians(run_values, build_of_run, fewest=_MIN_FOR_MEDIAN)

        # A reference is the typical value of a group. The references of one level are the members of the next, so one
        # fault is reported only once.
        set_values = _references(run_values, repeats.group, expected=build_medians[build_of_run])
        yield from _outliers_among(repeats, run_values - set_values[repeats.group], channel, weights)

        # The values are relative to the median of their conditions, so zero is what is expected of a set or a build.
        set_values = np.where(is_rare[:, None], np.nan, set_values)
        build_values = _references(set_values, conditions.group, expected=0.0)
        yield from _outliers_among(conditions, set_values - build_values[conditions.group], channel, weights)

        campaign_values = _references(build_values, builds.group, expected=0.0)
        yield from _outliers_among(builds, build_values - campaign_values[builds.group], channel, weights)


def _outliers_among(comparison: Comparison, residuals: Array, channel: Channel, weights: Array) -> Iterator[Outlier]:
    """Yield the members that have a large residual in dB, [members, bands].

    The first bands are the single lines. `weights` averages those into the wider bands, [lines, wider bands].
    """
    line_count, wider_band_count = weights.shape
    minimum_sizes = _minimum_sizes(comparison.minimum, line_count, wider_band_count)
    thresholds = np.maximum(Z_LIMIT * _robust_sd(residuals), minimum_sizes)
    excess = np.abs(residuals) / thresholds
    # If two of three members have faults at different lines, the sound one differs from their median in a wide band,
    # but at no line. So a wide band counts only if its lines show more than half of its residual.
    band_residuals = residuals[:, line_count:]
    mean_line_residuals = residuals[:, :line_count] @ weights
    excess[:, line_count:] *= np.sign(band_residuals) * mean_line_residuals > np.abs(band_residuals) / 2
    for member in np.flatnonzero((excess > 1).any(axis=1)):
        worst_band = excess[member].argmax()
        size, start, stop = _size_and_range(residuals[member, :line_count], residuals[member, worst_band])
        names = tuple(comparison.names[member])
        yield Outlier(comparison.kind, names, comparison.peers, channel.name, size, start, stop)


def _comparisons(dataset: Dataset) -> tuple[Comparison, Comparison, Comparison]:
    """Return the levels of the design: runs within repeats, sets of repeats within builds, and builds."""
    repeats = repeat_labels(dataset)
    build_names, build_of_run = np.unique(dataset.group, return_inverse=True)
    build_of_set = build_of_run[np.unique(repeats, return_index=True)[1]]
    runs = [[name] for name in dataset.sample.tolist()]
    sets = pd.Series(dataset.sample).groupby(repeats).agg(list).tolist()
    builds = [[name] for name in build_names.tolist()]
    other_runs = "the other runs of its build" + (" under its conditions" if dataset.setting.any() else "")
    other_conditions = "the level expected from the build's other conditions"
    # One build may be the median itself and give no residual, so one more than `_MIN_RESIDUALS` is needed.
    build_minimum = _BUILD_MINIMUM if len(builds) > _MIN_RESIDUALS else _GROSS_BUILD_MINIMUM
    return (
        Comparison("run", other_runs, runs, repeats, _RUN_MINIMUM),
        Comparison("run", other_conditions, sets, build_of_set, _CONDITION_MINIMUM),
        Comparison("build", "the other builds", builds, np.zeros(len(builds), dtype=int), build_minimum),
    )


def _averaging_weights(line_count: int) -> Array:
    """Return the weights that average lines into overlapping eighths and then the whole spectrum, [lines, bands]."""
    width = line_count // 8
    starts = np.unique(np.linspace(0, line_count - width, _EIGHTH_COUNT).round()) if width > 1 else np.empty(0)
    line = np.arange(line_count)[:, None]
    inside = np.hstack([(starts <= line) & (line < starts + width), np.ones_like(line)])
    return np.asarray(inside / inside.sum(axis=0))


def _minimum_sizes(whole: float, line_count: int, band_count: int) -> Array:
    """Return the smallest deviation in dB that is reported in each line, each eighth and the whole spectrum.

    `whole` is the minimum for the whole spectrum, and `band_count` counts the eighths and the whole spectrum.
    """
    lines = np.full(line_count, max(_LINE_MINIMUM, 2 * whole))
    eighths = np.full(band_count - 1, whole + _EIGHTH_MARGIN)
    return np.concatenate([lines, eighths, [whole]])


def _group_medians(values: Array, group: Array, fewest: int = 1) -> Array:
    """Return each group's median of `values[members, bands]`, or zero if under `fewest` members were measured."""
    # A member that was not measured is NaN in every band, so the first band tells.
    counts = np.bincount(group, ~np.isnan(values[:, 0]))
    return np.where(counts[:, None] >= fewest, pd.DataFrame(values).groupby(group).median().to_numpy(), 0.0)


def _references(values: Array, group: Array, expected: Array | float) -> Array:
    """Return each group's median, [groups, bands]. Of only two members, take the one that is nearer to `expected`.

    The median of two members would share one's fault between both. `values` is [members, bands], `group` is [members],
    and `expected` broadcasts to `values`.
    """
    distances = np.mean((values - expected) ** 2, axis=1)
    # Sort by group, and within a group by distance, so that each group starts with its nearest member.
    order = np.lexsort((distances, group))
    _, group_starts = np.unique(group[order], return_index=True)
    nearest = values[order[group_starts]]
    counts = np.bincount(group, ~np.isnan(values[:, 0]))
    return np.where(counts[:, None] >= _MIN_FOR_MEDIAN, _group_medians(values, group), nearest)


def _robust_sd(residuals: Array) -> Array:
    """Estimate each band's standard deviation as a trimmed RMS of `residuals[members, bands]`.

    A member that is its group's reference has a residual of zero, and is not counted. Residuals far above the median
    size are trimmed. The estimate is zero if there are too few residuals.
    """
    sizes = np.abs(residuals)
    sizes = np.sort(np.where(sizes > 0, sizes, np.inf), axis=0)  # Zero and NaN go to the end, as infinity.
    counts = np.isfinite(sizes).sum(axis=0)
    medians = np.take_along_axis(sizes, counts[None] // 2, axis=0)
    kept = np.isfinite(sizes) & (sizes <= _TRIM_RATIO * medians)
    mean_squares = np.sum(sizes**2, axis=0, where=kept) / np.maximum(kept.sum(axis=0), 1)
    return np.where(counts >= _MIN_RESIDUALS, np.sqrt(mean_squares), 0.0)


def _size_and_range(residuals: Array, size: float) -> tuple[float, int, int]:
    """Find the lines in which `residuals[lines]` are near `size`. Return their mean in dB, their start and stop."""
    for _ in range(_RANGE_ITERATIONS):
        start, stop = deviating_range(residuals, size)
        size = float(residuals[start:stop].mean())
    if stop - start >= _WHOLE_SHARE * len(residuals):
        return size, 0, len(residuals)
    return size, start, stop
