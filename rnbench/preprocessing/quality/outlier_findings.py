"""Turns the outliers that `outliers.find_outliers` found into a table, and into messages that suggest a likely cause.

An outlier is one channel of a member: a run, a set of repeated runs, or a build. One message covers all channels of a
member that deviate in the same way.

A build is one configuration of a vehicle, and a run is one measurement of it. An `Outlier` has the `kind` "run" or
"build", the `names` of those, and a phrase for the `peers` that it was compared with. Its signed `size` in dB applies
to the spectral lines `start:stop`, whose frequencies in Hz are in `freq`. A `check` is the kind of fault that
`_fault_kind` returns.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from rnbench.data import Array
from rnbench.preprocessing.quality.finding import DEAD_DB, Finding, describe_lines
from rnbench.preprocessing.quality.outliers import Outlier
from rnbench.utils.names import join_names

# The size in dB of common scaling mistakes: 20 log10 of sqrt(2), 2, 2 sqrt(2), 9.81 and 1000.
_SCALING_MISTAKES = {
    3.01: "peak taken for RMS, or every other line",
    6.02: "a doubled gain",
    9.03: "peak-to-peak taken for RMS",
    19.83: "g taken for m/s², or a gain of 10",
    60.0: "mm taken for m",
}
# For each check: how the spectra differ, and the likely cause if many do.
_CAUSES = {
    "dead": (f"by over {DEAD_DB:g} dB", "Check the sensors and their units."),
    "offset": ("over the whole spectrum", "Check the gains and units."),
    "shape": ("in part of the spectrum", "Check whether they were meant to differ so much."),
}
# More findings with one cause than this are merged, so that they do not crowd out the others.
_MAX_SEPARATE_FINDINGS = 2
# A Hann window spreads a tone over this many lines.
_TONE_LINES = 3
# An offset resembles a scaling mistake if it is within this many dB, plus this share of the mistake's size. Wider
# tolerances allow for more scatter between runs, but suggest a wrong cause more often.
_MISTAKE_TOLERANCE_DB = 0.8
_MISTAKE_TOLERANCE_SHARE = 0.05


def outlier_table(outliers: Sequence[Outlier], freq: Array) -> pd.DataFrame:
    """List every outlier, the largest first."""
    rows = [
        (_subject(outlier), outlier.channel, outlier.size, freq[outlier.start], freq[outlier.stop - 1], outlier.peers)
        for outlier in sorted(outliers, key=lambda outlier: -abs(outlier.size))
    ]
    return pd.DataFrame(rows, columns=["name", "channel", "deviation", "from_hz", "to_hz", "compared_with"])


def outlier_findings(outliers: Sequence[Outlier], freq: Array) -> Iterator[Finding]:
    """Write a finding for each outlying run or build, or a single one for many that deviate in the same way."""
    # The outliers are grouped by the kind of fault and the peers, and within that by the member and the sign.
    by_cause: dict[tuple[str, str], dict[object, list[Outlier]]] = defaultdict(lambda: defaultdict(list))
    for outlier in sorted(outliers, key=lambda outlier: outlier.names):
        cause = (_fault_kind(outlier, len(freq)), outlier.peers)
        member_and_direction = (outlier.names, outlier.size > 0)
        by_cause[cause][member_and_direction].append(outlier)
    for (check, _), by_member in by_cause.items():
        members = list(by_member.values())
        if len(members) > _MAX_SEPARATE_FINDINGS:
            yield Finding(check, _merged_message(check, members, freq))
        else:
            yield from (Finding(check, _message(check, channels, freq)) for channels in members)


def _fault_kind(outlier: Outlier, line_count: int) -> str:
    """Classify an outlier as "shape" if only some lines deviate, and otherwise as "dead" or "offset"."""
    if outlier.stop - outlier.start < line_count:
        return "shape"
    return "dead" if outlier.size < -DEAD_DB else "offset"


def _subject(outlier: Outlier) -> str:
    """Return the subject of a sentence about an outlier, such as "Build B3" or "Runs 4 and 5"."""
    plural = "s" if len(outlier.names) > 1 else ""
    return f"{outlier.kind.capitalize()}{plural} {join_names(list(outlier.names), 3, ' and ')}"


def _median_size(channels: list[Outlier]) -> float:
    return float(np.median([abs(outlier.size) for outlier in channels]))


def _message(check: str, channels: list[Outlier], freq: Array) -> str:
    """Describe the channels of one run or build that deviate in the same direction."""
    first = channels[0]
    size = _median_size(channels)
    verb = "are" if len(first.names) > 1 else "is"
    direction = "above" if first.size > 0 else "below"
    names = join_names([outlier.channel for outlier in channels], 4)
    message = f"{_subject(first)} {verb} {size:.1f} dB {direction} {first.peers} in {names}"
    if check == "dead":
        return f"{message}. Check the sensor and its unit."
    if check == "offset":
        mistake = min(_SCALING_MISTAKES, key=lambda known: abs(known - size))
        is_similar = abs(mistake - size) < _MISTAKE_TOLERANCE_DB + _MISTAKE_TOLERANCE_SHARE * mistake
        return f"{message}. That is about the size of {_SCALING_MISTAKES[mistake]}." if is_similar else f"{message}."
    start = min(outlier.start for outlier in channels)
    stop = max(outlier.stop for outlier in channels)
    hint = " Is it a hum or a rattle?" if first.size > 0 and stop - start <= _TONE_LINES else ""
    return f"{message}, {describe_lines(freq, start, stop)}.{hint}"


def _merged_message(check: str, members: list[list[Outlier]], freq: Array) -> str:
    """Describe many runs or builds at once. Every member is the list of its outlying channels."""
    members = sorted(members, key=_median_size, reverse=True)
    largest = members[0]
    names = dict.fromkeys(name for channels in members for name in channels[0].names)
    extent, advice = _CAUSES[check]
    return (
        f"{len(names)} {largest[0].kind}s differ from their peers {extent}: {join_names(list(names), 4)}. {advice} "
        f"The largest difference: {_message(check, largest, freq)} The quality page lists the others."
    )
