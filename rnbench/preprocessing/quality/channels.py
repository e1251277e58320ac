"""Faults of whole channels, which comparing runs cannot show, and spectra that are copies."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from rnbench.data import Array, Channel
from rnbench.data.spectra import line_edges, power_sum
from rnbench.preprocessing.quality.finding import DEAD, SAME, Finding, in_hertz, stretch
from rnbench.utils.names import listed

_PLAUSIBLE = {"pressure": (0.0, 130.0), "acceleration": (40.0, 190.0)}  # overall levels in a vehicle, dB
_MAINS = (50.0, 60.0, 100.0, 120.0, 150.0, 180.0)  # Hz
_MAINS_DRIFT = 0.001  # Public grids normally hold their frequency to this share: 0.05 Hz at 50 Hz.
_PEAK_TOLERANCE = 6.0  # dB. A Hann window puts the line beside a tone this far below it.
_HUM, _STEP = 20.0, 10.0  # dB
_SIDE = 4  # lines on either side that a hum or a step is measured against
_FINE = 0.1  # of its frequency: the widest line in which either stands out from a resonance


def faults_in_every_run(measured: dict[Channel, Array], freq: Array) -> Iterator[Finding]:
    """What is wrong with the median spectrum of each channel's `[runs, lines]`."""
    usual = {channel: np.median(levels[~np.isnan(levels[:, 0])], axis=0) for channel, levels in measured.items()}
    kinds = defaultdict(list)
    for channel, spectrum in usual.items():
        kinds[channel.parsed_unit].append(spectrum)
    shapes = defaultdict(list)
    for channel, spectrum in usual.items():
        peers = [other for other in kinds[channel.parsed_unit] if other is not spectrum and channel.measures]
        level, (low, high) = power_sum(spectrum), _PLAUSIBLE.get(channel.measures, (-np.inf, np.inf))
        if peers and (gap := np.median(power_sum(np.array(peers))) - level) > DEAD:
            message = f"{channel.name} is {gap:.0f} dB below the other channels of its kind. Was it connected?"
            yield Finding("dead", message)
        elif not low < level < high:
            message = f"{channel.name} is at {level:.0f} {channel.unit} overall, unlike a vehicle. Check its unit."
            yield Finding("level", message)
        elif len(freq) > 2 * _SIDE and (
            fault := _hum(spectrum, freq) or _step(spectrum, freq) or _fading(spectrum, peers, freq)
        ):
            shapes[fault].append(channel.name)
    for fault, names in shapes.items():
        yield Finding("shape", f"In most runs of {listed(names, 4)}, {fault}")


def _hum(spectrum: Array, freq: Array) -> str:
    """Describe a tone that peaks at a mains frequency. A resonance that peaks one line away is not such a tone."""
    edges = line_edges(freq)
    for mains in _MAINS:
        # A tone on the edge between two lines is shared by both.
        first, last = np.searchsorted(edges, [mains * (1 - _MAINS_DRIFT), mains * (1 + _MAINS_DRIFT)]) - 1
        if first < 2 or last >= len(freq) - 2 or edges[first + 1] - edges[first] > _FINE * mains:
            continue
        at_mains = spectrum[first : last + 1]
        level = at_mains.min() if len(at_mains) == 2 and np.isclose(edges[last], mains) else at_mains.max()
        is_peak = level > spectrum[first - 1 : last + 2].max() - _PEAK_TOLERANCE
        # A window spreads a tone over the neighbouring lines too, so they are skipped.
        below = spectrum[max(first - _SIDE, 0) : first - 1]
        above = spectrum[last + 2 : last + _SIDE + 1]
        if is_peak and at_mains.max() - (np.median(below) + np.median(above)) / 2 > _HUM:
            return f"a tone at {mains:g} Hz stands over {_HUM:g} dB above the lines around it. Is it mains hum?"
    return ""


def _step(spectrum: Array, freq: Array) -> str:
    """Describe a jump between two lines after which the level stays changed, as it does not beside a resonance."""
    windows = sliding_window_view(spectrum, 2 * _SIDE)
    lines = np.arange(len(windows)) + _SIDE
    slopes = np.diff(windows, axis=1)
    jumps = slopes[:, _SIDE - 1]
    others = np.delete(slopes, _SIDE - 1, axis=1)
    sizes = np.abs(jumps - np.median(others, axis=1))
    lasting_change = windows[:, -1] - windows[:, 0]
    is_step = (sizes > _STEP) & (np.abs(jumps) > 1.5 * np.abs(others).max(axis=1))
    # The flank of a tone or a resonance is steep too, but the lines on one side of it go back by about as much.
    taken_back = -np.sign(jumps)[:, None] * others.reshape(len(others), 2, -1).sum(axis=2)
    is_step &= taken_back.max(axis=1) < 0.85 * np.abs(jumps)
    is_step &= np.sign(jumps) * lasting_change > np.abs(jumps) / 2
    is_step &= np.diff(freq)[lines - 1] <= _FINE * freq[lines]
    if not is_step.any():
        return ""
    at = int(np.argmax(sizes * is_step))
    way = "rises" if jumps[at] > 0 else "falls"
    return f"the level {way} by over {_STEP:g} dB in one line, at {freq[lines[at]]:g} Hz. Check its filters and gain."


def _fading(spectrum: Array, peers: list[Array], freq: Array) -> str:
    """Lines that lie far below those of all other channels of the kind, as behind a loose mount or a filter."""
    if not peers:
        return ""
    gaps = spectrum - np.min(peers, axis=0)
    start, stop = stretch(gaps - min(np.median(gaps), 0), -DEAD)
    if stop - start < max(_SIDE, len(freq) / 10) or gaps[start:stop].mean() > -0.7 * DEAD:
        return ""
    return f"the level is far below that of its kind {in_hertz(freq, start, stop)}. Check its mount and filters."


def _copies(rows: Array) -> Iterator[tuple[int, int]]:
    """Pairs of spectra that differ by a gain at most."""
    spread, probe = rows.std(axis=1), rows[:, 0] - rows[:, -1]
    order, copied = np.argsort(spread, kind="stable"), set()
    ends = np.searchsorted(spread[order], spread[order] + SAME)
    reach = SAME * np.sqrt(2 * rows.shape[1])  # the most by which the probes of two copies can differ
    for place in np.flatnonzero((ends > np.arange(len(rows)) + 1) & (spread[order] > SAME)):
        if (first := order[place]) not in copied:
            near = order[place + 1 : ends[place]]
            near = near[np.abs(probe[near] - probe[first]) < reach]
            for second in near[(rows[near] - rows[first]).std(axis=1) < SAME] if len(near) else ():
                copied.add(second)
                yield int(min(first, second)), int(max(first, second))


def duplicates(measured: dict[Channel, Array], runs: list[str]) -> Iterator[Finding]:
    """Two channels of a run, or one channel in two runs, that hold the same."""
    names = [channel.name for channel in measured]
    channel_pairs, run_pairs = defaultdict(list), defaultdict(list)
    for row, run in enumerate(runs if measured else []):
        for pair in _copies(np.array([levels[row] for levels in measured.values()])):
            channel_pairs[pair].append(run)
    for name, levels in zip(names, measured.values(), strict=True):
        for pair in _copies(levels):
            run_pairs[pair].append(name)
    for (one, other), where in channel_pairs.items():
        yield Finding("duplicate", f"{names[one]} and {names[other]} hold the same spectrum in {listed(where, 4)}.")
    for (one, other), where in run_pairs.items():
        yield Finding("duplicate", f"Runs {runs[one]} and {runs[other]} hold the same spectrum for {listed(where, 4)}.")
