"""Finds faults that affect a channel in all runs, and spectra that are copies of others.

Comparing runs with each other cannot reveal a fault that they all share. So the median spectrum of every channel is
compared with what is physically plausible, and with its peers: the other channels that have the same unit.

Unless their comments say otherwise, the thresholds trade missed faults against false alarms on real resonances.

A run is one measurement of a vehicle, and a line is one frequency of a spectrum. Every `spectrum` below is a channel's
median over the runs in dB, [lines], and `peers` is a list of such spectra. A channel's `measures` is its quantity, such
as "pressure", or empty if that is unknown. A `Finding` holds the kind of check, such as "dead", and a message for the
user.
"""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from rnbench.data import Array, Channel
from rnbench.data.spectra import line_edges, power_sum
from rnbench.preprocessing.quality.finding import DEAD_DB, EQUAL_DB, Finding, describe_lines, deviating_range
from rnbench.utils.names import join_names

# The lowest and highest plausible overall level of each quantity in a vehicle, in dB. They assume the
# references of imported data: 20 µPa and 1 µm/s².
_PLAUSIBLE_LEVELS = {"pressure": (0.0, 130.0), "acceleration": (40.0, 190.0)}

# The number of lines on either side that a tone or a step is measured against.
_SIDE_LINES = 4
# In a line that is wider than this share of its frequency, a tone or a step cannot be told from a resonance.
_MAX_RELATIVE_LINE_WIDTH = 0.1

# The mains frequencies of 50 and 60 Hz, with their second and third harmonics, in Hz.
_MAINS_FREQUENCIES = (50.0, 60.0, 100.0, 120.0, 150.0, 180.0)
# Public grids normally hold their frequency to this share: 0.05 Hz at 50 Hz.
_MAINS_DRIFT = 0.001
# The line of a tone may be this far below its neighbour, in dB. A Hann window puts the line beside a tone 6 dB lower.
_PEAK_TOLERANCE = 6.0
# A tone counts as hum if it is this far above the lines around it, in dB.
_MIN_HUM_DB = 20.0

# A jump between two lines counts as a step if it exceeds the local slope by this much, in dB.
_MIN_STEP_DB = 10.0
# It must also be this many times as large as any other difference between the neighbouring lines.
_MIN_STEP_RATIO = 1.5
# The lines on either side may reverse at most this share of it.
_MAX_REVERSED_SHARE = 0.85

# A range of lines counts as attenuated if it is below all peers by this much on average, in dB.
_MIN_ATTENUATION_DB = 0.7 * DEAD_DB


def channel_findings(levels_by_channel: dict[Channel, Array], freq: Array) -> Iterator[Finding]:
    """Find channels that are dead, implausibly loud or quiet, or distorted in most runs.

    Args:
        levels_by_channel: Every channel's spectra in dB, [runs, lines], with NaN for a missing one.
        freq: The lines in Hz, [lines].
    """
    medians = {}
    channels_by_unit = defaultdict(list)
    for channel, levels in levels_by_channel.items():
        medians[channel] = np.median(levels[~np.isnan(levels[:, 0])], axis=0)
        channels_by_unit[channel.parsed_unit].append(channel)

    names_by_distortion = defaultdict(list)
    for channel, spectrum in medians.items():
        peers = []
        if channel.measures:  # Channels of unknown quantity may measure different things.
            peers = [medians[other] for other in channels_by_unit[channel.parsed_unit] if other is not channel]
        finding = _level_finding(channel, spectrum, peers)
        if finding:
            yield finding
        # The tests of the shape need lines on both sides of a fault. Only the first distortion is reported.
        elif len(freq) > 2 * _SIDE_LINES:
            distortion = (
                _describe_hum(spectrum, freq)
                or _describe_step(spectrum, freq)
                or _describe_attenuation(spectrum, peers, freq)
            )
            if distortion:
                names_by_distortion[distortion].append(channel.name)
    for distortion, names in names_by_distortion.items():
        yield Finding("shape", f"In most runs of {join_names(names, 4)}, {distortion}")


def _level_finding(channel: Channel, spectrum: Array, peers: list[Array]) -> Finding | None:
    """Report an overall level that is far below that of the peers, or implausible in a vehicle."""
    level = power_sum(spectrum)
    if peers:
        shortfall = np.median(power_sum(np.array(peers))) - level
        if shortfall > DEAD_DB:
            message = f"{channel.name} is {shortfall:.0f} dB below the other channels of its kind. Was it connected?"
            return Finding("dead", message)
    lowest, highest = _PLAUSIBLE_LEVELS.get(channel.measures, (-np.inf, np.inf))
    if not lowest < level < highest:
        message = f"{channel.name} is at {level:.0f} {channel.unit} overall, unlike a vehicle. Check its unit."
        return Finding("level", message)
    return None


def _describe_hum(spectrum: Array, freq: Array) -> str:
    """Describe a tone that peaks at a mains frequency, or return an empty text.

    A resonance that peaks one line away is not such a tone.
    """
    edges = line_edges(freq)
    for mains in _MAINS_FREQUENCIES:
        # These are the lines that the tone may be in. A tone on the edge between two lines is shared by both.
        first, last = np.searchsorted(edges, [mains * (1 - _MAINS_DRIFT), mains * (1 + _MAINS_DRIFT)]) - 1
        # The background is measured from the second line on either side, so those lines must exist.
        has_lines_around = first >= 2 and last < len(freq) - 2
        if not has_lines_around or edges[first + 1] - edges[first] > _MAX_RELATIVE_LINE_WIDTH * mains:
            continue
        at_mains = spectrum[first : last + 1]
        is_on_edge = len(at_mains) == 2 and np.isclose(edges[last], mains)
        level = at_mains.min() if is_on_edge else at_mains.max()
        is_peak = level > spectrum[first - 1 : last + 2].max() - _PEAK_TOLERANCE
        # A window spreads a tone over the neighbouring lines too, so they are skipped.
        below = spectrum[max(first - _SIDE_LINES, 0) : first - 1]
        above = spectrum[last + 2 : last + _SIDE_LINES + 1]
        background = (np.median(below) + np.median(above)) / 2
        if is_peak and at_mains.max() - background > _MIN_HUM_DB:
            return f"a tone at {mains:g} Hz stands over {_MIN_HUM_DB:g} dB above the lines around it. Is it mains hum?"
    return ""


def _describe_step(spectrum: Array, freq: Array) -> str:
    """Describe a jump between two lines after which the level stays changed, or return an empty text."""
    # Every window has a possible jump in its middle. `lines` holds the first line after that jump.
    windows = sliding_window_view(spectrum, 2 * _SIDE_LINES)
    lines = np.arange(len(windows)) + _SIDE_LINES
    slopes = np.diff(windows, axis=1)  # In dB per line, [windows, 2 * _SIDE_LINES - 1].
    jumps = slopes[:, _SIDE_LINES - 1]
    other_slopes = np.delete(slopes, _SIDE_LINES - 1, axis=1)

    sizes = np.abs(jumps - np.median(other_slopes, axis=1))
    is_step = sizes > _MIN_STEP_DB
    is_step &= np.abs(jumps) > _MIN_STEP_RATIO * np.abs(other_slopes).max(axis=1)
    # The flank of a tone or a resonance is steep too, but the lines on one side of it go back by about as much.
    change_by_side = other_slopes.reshape(len(windows), 2, -1).sum(axis=2)  # Below and above the jump, [windows, 2].
    reversal_by_side = -np.sign(jumps)[:, None] * change_by_side
    is_step &= reversal_by_side.max(axis=1) < _MAX_REVERSED_SHARE * np.abs(jumps)
    # More than half of the jump must remain between the two ends of the window.
    lasting_change = windows[:, -1] - windows[:, 0]
    is_step &= np.sign(jumps) * lasting_change > np.abs(jumps) / 2
    is_step &= np.diff(freq)[lines - 1] <= _MAX_RELATIVE_LINE_WIDTH * freq[lines]
    if not is_step.any():
        return ""

    largest = int(np.argmax(sizes * is_step))
    verb = "rises" if jumps[largest] > 0 else "falls"
    return (
        f"the level {verb} by over {_MIN_STEP_DB:g} dB in one line, at {freq[lines[largest]]:g} Hz. "
        "Check its filters and gain."
    )


def _describe_attenuation(spectrum: Array, peers: list[Array], freq: Array) -> str:
    """Describe a range of lines far below all peers, as a loose mount or a filter causes, or return an empty text."""
    if not peers:
        return ""
    above_quietest_peer = spectrum - np.min(peers, axis=0)
    # A channel that is quieter at all lines is not attenuated in any one range.
    overall_offset = min(np.median(above_quietest_peer), 0)
    # Find the lines that are nearer to `DEAD_DB` below the quietest peer than to that peer.
    start, stop = deviating_range(above_quietest_peer - overall_offset, -DEAD_DB)
    is_too_narrow = stop - start < max(_SIDE_LINES, len(freq) / 10)
    if is_too_narrow or above_quietest_peer[start:stop].mean() > -_MIN_ATTENUATION_DB:
        return ""
    return f"the level is far below that of its kind {describe_lines(freq, start, stop)}. Check its mount and filters."


def duplicate_findings(levels_by_channel: dict[Channel, Array], runs: list[str]) -> Iterator[Finding]:
    """Find two channels of one run, or one channel in two runs, that have the same spectrum apart from a gain.

    Args:
        levels_by_channel: Every channel's spectra in dB, [runs, lines].
        runs: The names of the runs.
    """
    if not levels_by_channel:
        return
    names = [channel.name for channel in levels_by_channel]

    runs_by_channel_pair = defaultdict(list)
    for row, run in enumerate(runs):
        spectra_of_run = np.array([levels[row] for levels in levels_by_channel.values()])
        for pair in _duplicate_pairs(spectra_of_run):
            runs_by_channel_pair[pair].append(run)
    for (first, second), affected_runs in runs_by_channel_pair.items():
        message = f"{names[first]} and {names[second]} hold the same spectrum in {join_names(affected_runs, 4)}."
        yield Finding("duplicate", message)

    channels_by_run_pair = defaultdict(list)
    for channel, levels in levels_by_channel.items():
        for pair in _duplicate_pairs(levels):
            channels_by_run_pair[pair].append(channel.name)
    for (first, second), affected_channels in channels_by_run_pair.items():
        message = (
            f"Runs {runs[first]} and {runs[second]} hold the same spectrum for {join_names(affected_channels, 4)}."
        )
        yield Finding("duplicate", message)


def _duplicate_pairs(spectra: Array) -> Iterator[tuple[int, int]]:
    """Yield the indices of pairs of `spectra`, [spectra, lines], whose difference in dB is constant.

    To avoid comparing all pairs in full, two quantities that a gain does not change are compared first: the standard
    deviation over the lines, and the tilt from the last line to the first. Flat and missing spectra are ignored.
    """
    spreads = spectra.std(axis=1)
    tilts = spectra[:, 0] - spectra[:, -1]
    # Two spectra whose difference has a standard deviation under `EQUAL_DB` cannot differ in tilt by more than this.
    max_tilt_difference = EQUAL_DB * np.sqrt(2 * spectra.shape[1])
    # In order of spread, a spectrum's candidates are those that follow it with a spread within `EQUAL_DB` of its own.
    order = np.argsort(spreads, kind="stable")
    sorted_spreads = spreads[order]
    window_ends = np.searchsorted(sorted_spreads, sorted_spreads + EQUAL_DB)
    has_candidates = window_ends > np.arange(len(spectra)) + 1

    known_copies = set()
    for position in np.flatnonzero(has_candidates & (sorted_spreads > EQUAL_DB)):
        original = order[position]
        if original in known_copies:
            continue
        candidates = order[position + 1 : window_ends[position]]
        candidates = candidates[np.abs(tilts[candidates] - tilts[original]) < max_tilt_difference]
        if not len(candidates):
            continue
        is_copy = (spectra[candidates] - spectra[original]).std(axis=1) < EQUAL_DB
        for copy in candidates[is_copy]:
            known_copies.add(copy)
            yield int(min(original, copy)), int(max(original, copy))
