"""Reads the limit curve that a spectrum must stay under: narrow-band, octave or band levels. See docs/limits.md."""

import logging
import math
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rnbench.data import Array, Schema
from rnbench.io.limit_files.entries import LimitEntry, read_entries
from rnbench.io.limit_files.points import LimitPoint, PointBuilder, conflict, may_measure
from rnbench.io.limit_files.sources import LimitSource, read_sheets
from rnbench.io.problems import placed
from rnbench.utils.errors import InputError
from rnbench.utils.names import listed, printable

__all__ = ["Limit", "LimitSource", "read_limit"]

log = logging.getLogger(__name__)

_LOG_POWER_PER_DB = math.log(10) / 10  # The natural logarithm of the power ratio of 1 dB.


@dataclass(frozen=True, eq=False)
class Limit:
    """The points that a spectrum must not exceed. A point that applies to several targets is repeated for every one.

    `level` and `levels` are in the limit's weighting, dB reference and line width.
    """

    name: list[str]  # Such as "62 Hz", "third octave 63 Hz" or "boom".
    freq: Array  # [points, 3]: the low edge, centre and high edge in Hz.
    target: Array  # [points]: the index of the target.
    conditions: Array  # [points, covariates]: the values that the point applies at, or NaN for any value.
    level: Array  # [points]: the highest allowed level in dB.
    weighting: list[str]  # "none", "A", "B" or "C".
    # The terms of all points' power sums, one point after another.
    term_counts: Array  # [points]
    term_lines: Array  # [terms]
    term_gains: Array  # [terms]: the dB to add to that line of the point's target.

    def levels(self, spectra: Array) -> Array:
        """Return the levels to compare with `level`, [..., points], for `spectra` in dB, [..., targets, lines]."""
        terms = np.asarray(spectra, dtype=float)[..., np.repeat(self.target, self.term_counts), self.term_lines]
        terms += self.term_gains
        if len(self.term_lines) == len(self.level):
            return terms
        terms *= _LOG_POWER_PER_DB
        power = np.add.reduceat(np.exp(terms, out=terms), np.cumsum(self.term_counts) - self.term_counts, axis=-1)
        return np.asarray(np.log(power, out=power) / _LOG_POWER_PER_DB)

    def select(self, mask: Array) -> "Limit":
        """Return the limit that consists of the points where `mask`, [points], is true."""
        indices = np.flatnonzero(mask)
        term_mask = np.repeat(mask, self.term_counts)
        return Limit(
            name=[self.name[index] for index in indices],
            freq=self.freq[mask],
            target=self.target[mask],
            conditions=self.conditions[mask],
            level=self.level[mask],
            weighting=[self.weighting[index] for index in indices],
            term_counts=self.term_counts[mask],
            term_lines=self.term_lines[term_mask],
            term_gains=self.term_gains[term_mask],
        )

    def describe_weighting(self) -> str:
        """Return a sentence that states the frequency weighting, to accompany any answer about this limit."""
        names_by_weighting: dict[str, dict[str, None]] = defaultdict(dict)
        for name, weighting in zip(self.name, self.weighting, strict=True):
            names_by_weighting["unweighted" if weighting == "none" else f"{weighting}-weighted"][name] = None
        phrases = list(names_by_weighting)
        if len(phrases) > 1:
            phrases = [f"{weighting} for {listed(list(names), 3)}" for weighting, names in names_by_weighting.items()]
        return f"The levels that are compared with the limit are {'; '.join(phrases)}."


def read_limit(source: LimitSource, schema: Schema) -> Limit:
    """Read a limit curve in one of the layouts of docs/limits.md.

    Blank levels, remarks, and bands that the model's lines do not cover are left out with a logged warning.

    Args:
        source: A CSV, text or Excel file, a DataFrame, or a mapping from band names to levels in dB.
        schema: The lines, targets and conditions of the model that the limit is compared with.

    Returns:
        The points of the limit, ordered by target.

    Raises:
        InputError: If anything is ambiguous. The message names the row and the accepted spelling.
    """
    notices: list[str] = []
    left_out: list[str] = []
    with placed(source if isinstance(source, str | Path) else "The limit"):
        entries = read_entries(read_sheets(source), schema, notices)
        points = _points_by_target(entries, schema, notices, left_out)
        lines = f"The model's {len(schema.freq):,} lines from {schema.freq[0]:g} to {schema.freq[-1]:g} Hz"
        not_covered = f"{lines} cannot give {listed(list(dict.fromkeys(left_out)), 12)}"
        if not points:
            raise InputError(f"{not_covered}, so nothing is left." if left_out else "All of its levels are blank.")
    if left_out:
        notices.append(f"{not_covered}. That is left out of the limit.")
    blank_rows = [entry.location for entry in entries if math.isnan(entry.level)]
    if blank_rows:
        notices.append(f"Blank levels set no limit, and are skipped: {listed(list(dict.fromkeys(blank_rows)))}.")
    for message in dict.fromkeys(notices):
        log.warning(printable(message))
    return _assemble(points, schema)


def _points_by_target(
    entries: list[LimitEntry], schema: Schema, notices: list[str], left_out: list[str]
) -> list[tuple[int, LimitPoint]]:
    """Return every point once, with the index of its target, in the order of the targets."""
    groups: dict[tuple[object, ...], list[LimitEntry]] = defaultdict(list)
    for entry in entries:
        unit = (entry.weighting or "none", entry.density, entry.reference, entry.scaling, entry.resolution)
        groups[entry.target, entry.conditions, entry.kind, unit].append(entry)
    points: dict[tuple[object, ...], tuple[int, LimitPoint]] = {}
    for group in groups.values():
        for target in _targets(group[0], schema, notices):
            for point in PointBuilder(schema.of_target(target), notices, left_out).points(group):
                identity = (target, group[0].target, group[0].conditions, point.name, point.freq, point.weighting)
                _, first = points.setdefault(identity, (target, point))
                if first is not point and (first.level != point.level or not np.allclose(first.gains, point.gains)):
                    raise conflict(point.name, first.entry, point.entry)
    return sorted(points.values(), key=lambda pair: pair[0])


def _targets(entry: LimitEntry, schema: Schema, notices: list[str]) -> list[int]:
    """Return the target that an entry names, or else those that measure its unit's quantity (by default, sound)."""
    candidates = range(len(schema.targets)) if entry.target is None else [entry.target]
    in_decibels = [index for index in candidates if schema.targets[index].in_db]
    if not in_decibels:
        names = listed([schema.targets[index].name for index in candidates])
        raise InputError(f"{names} is not in dB, so it cannot be compared with a limit.")
    quantity = entry.reference.quantity if entry.reference else "pressure"
    chosen = [index for index in in_decibels if may_measure(schema.of_target(index), quantity)] or in_decibels
    others = [schema.targets[index].name for index in candidates if index not in chosen]
    if others:
        notices.append(f"Limits that name no target are not applied to {listed(others)}, which has another unit.")
    return chosen


def _assemble(points_by_target: list[tuple[int, LimitPoint]], schema: Schema) -> Limit:
    points = [point for _, point in points_by_target]
    conditions = np.full((len(points), len(schema.covariates)), np.nan)
    for row, point in zip(conditions, points, strict=True):
        for index, value in point.entry.conditions:
            row[index] = value
    return Limit(
        name=[point.name for point in points],
        freq=np.array([point.freq for point in points], dtype=float),
        target=np.array([target for target, _ in points_by_target]),
        conditions=conditions,
        level=np.array([point.level for point in points]),
        weighting=[point.weighting for point in points],
        term_counts=np.array([len(point.gains) for point in points]),
        term_lines=np.concatenate([point.first_line + np.arange(len(point.gains)) for point in points]),
        term_gains=np.concatenate([point.gains for point in points]),
    )
