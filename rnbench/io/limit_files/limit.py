"""Reads the limit curve that a spectrum must stay under: narrow-band, octave or band levels. See docs/limits.md.

A limit consists of points. Every point bounds the level of one spectral line or one band of one target, which is a
response channel such as a microphone.

A schema describes a model's data: its spectral lines (`freq`), its targets, and its covariates, which include
conditions such as the speed. An entry is one level as the file states it.
"""

import logging
import math
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rnbench.data import Array, Schema
from rnbench.data.bands import BandWeights, band_levels, weight_matrix
from rnbench.io.limit_files.entries import LimitEntry, read_entries
from rnbench.io.limit_files.points import LimitPoint, PointBuilder, conflict, may_measure
from rnbench.io.limit_files.sources import LimitSource, read_sheets
from rnbench.io.problems import errors_located_at
from rnbench.utils.errors import InputError
from rnbench.utils.names import join_names, printable

__all__ = ["Limit", "LimitSource", "read_limit"]

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Limit:
    """A limit curve, as the points that a spectrum must not exceed. `rnbench.read_limit` returns one.

    A point that applies to several targets is repeated for every one. `level` and the result of `levels` are in the
    limit's frequency weighting, dB reference and line width.

    Attributes:
        name: The name of every point, such as "62 Hz", "third octave 63 Hz" or "boom".
        freq: The lower edge, centre and upper edge of every point in Hz, [points, 3].
        target: The index of the target that every point applies to, [points].
        conditions: The values of the conditions that every point applies at, [points, covariates]. NaN means any value.
        level: The highest allowed level in dB, [points].
        weighting: The frequency weighting of every point: "none", "A", "B" or "C".
        weights: The weight of every line's power in every point, as a sparse matrix, [points, targets * lines].

    Examples:
        >>> import numpy as np
        >>> import rnbench
        >>> freq = np.arange(20, 300, 2)
        >>> spectra = np.full((1, len(freq)), 50.0)
        >>> dataset = rnbench.Dataset(spectra[:, None], spectra, freq, group=["B1"])
        >>> limit = rnbench.read_limit({"boom": 65, "rumble": 65}, dataset.schema)
        >>> limit.levels(dataset.Y).round(1)
        array([[63., 67.]])
        >>> limit.levels(dataset.Y) <= limit.level
        array([[ True, False]])
    """

    name: list[str]
    freq: Array
    target: Array
    conditions: Array
    level: Array
    weighting: list[str]
    weights: BandWeights

    def levels(self, spectra: Array) -> Array:
        """Return the levels to compare with `level`, [..., points], for `spectra` in dB, [..., targets, lines]."""
        *leading_shape, target_count, line_count = np.shape(spectra)
        return band_levels(self.weights, np.reshape(spectra, (*leading_shape, target_count * line_count)))

    def select(self, mask: Array) -> "Limit":
        """Return the limit that consists of the points where `mask`, [points], is true."""
        indices = np.flatnonzero(mask)
        return Limit(
            name=[self.name[index] for index in indices],
            freq=self.freq[mask],
            target=self.target[mask],
            conditions=self.conditions[mask],
            level=self.level[mask],
            weighting=[self.weighting[index] for index in indices],
            weights=self.weights[indices],
        )

    def describe_weighting(self) -> str:
        """Return a sentence that states the frequency weighting, to accompany any answer about this limit."""
        names_by_weighting: dict[str, dict[str, None]] = defaultdict(dict)
        for name, weighting in zip(self.name, self.weighting, strict=True):
            adjective = "unweighted" if weighting == "none" else f"{weighting}-weighted"
            names_by_weighting[adjective][name] = None
        phrases = list(names_by_weighting)
        if len(phrases) > 1:
            phrases = [
                f"{weighting} for {join_names(list(names), 3)}" for weighting, names in names_by_weighting.items()
            ]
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

    Examples:
        >>> import numpy as np
        >>> import pandas as pd
        >>> import rnbench
        >>> freq = np.arange(20, 300, 2)
        >>> spectra = np.full((1, len(freq)), 50.0)
        >>> schema = rnbench.Dataset(spectra[:, None], spectra, freq, group=["B1"]).schema
        >>> table = pd.DataFrame({"Third octave [Hz]": [63, 80], "Limit [dB(A)]": [40, 42]})
        >>> limit = rnbench.read_limit(table, schema)
        >>> limit.name, limit.level.tolist(), limit.weighting
        (['third octave 63 Hz', 'third octave 80 Hz'], [40.0, 42.0], ['A', 'A'])
    """
    notices: list[str] = []
    left_out: list[str] = []
    with errors_located_at(source if isinstance(source, str | Path) else "The limit"):
        entries = read_entries(read_sheets(source), schema, notices)
        points = _points_by_target(entries, schema, notices, left_out)
        lines = f"The model's {len(schema.freq):,} lines from {schema.freq[0]:g} to {schema.freq[-1]:g} Hz"
        not_covered = f"{lines} cannot give {join_names(list(dict.fromkeys(left_out)), 12)}"
        if not points:
            raise InputError(f"{not_covered}, so nothing is left." if left_out else "All of its levels are blank.")
    if left_out:
        notices.append(f"{not_covered}. That is left out of the limit.")
    blank_rows = [entry.location for entry in entries if math.isnan(entry.level)]
    if blank_rows:
        notices.append(f"Blank levels set no limit, and are skipped: {join_names(list(dict.fromkeys(blank_rows)))}.")
    for message in dict.fromkeys(notices):
        log.warning(printable(message))
    return _assemble(points, schema)


def _points_by_target(
    entries: list[LimitEntry], schema: Schema, notices: list[str], left_out: list[str]
) -> list[tuple[int, LimitPoint]]:
    """Return every point once, with the index of its target, in the order of the targets.

    Warnings are added to `notices`, and the names of the bands that the model's lines do not cover to `left_out`.
    """
    # Only entries that agree in target, conditions, kind and unit can be the corners of one curve.
    groups: dict[tuple[object, ...], list[LimitEntry]] = defaultdict(list)
    for entry in entries:
        unit = (entry.weighting or "none", entry.density, entry.reference, entry.scaling, entry.resolution)
        groups[entry.target, entry.conditions, entry.kind, unit].append(entry)
    points: dict[tuple[object, ...], tuple[int, LimitPoint]] = {}
    for group in groups.values():
        for target in _targets(group[0], schema, notices):
            for point in PointBuilder(schema.of_target(target), notices, left_out).points(group):
                # `group[0].target` is the target that the file names, or None. So a general limit and one for this
                # target do not conflict, and both apply.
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
        names = join_names([schema.targets[index].name for index in candidates])
        raise InputError(f"{names} is not in dB, so it cannot be compared with a limit.")
    # `entry.reference` is the limit's unit if that says what 0 dB stands for, as "dB re 1 g" does.
    quantity = entry.reference.quantity if entry.reference else "pressure"
    # If none measures that quantity, all are kept. `PointBuilder` then refuses a reference that does not suit them.
    chosen = [index for index in in_decibels if may_measure(schema.of_target(index), quantity)] or in_decibels
    others = [schema.targets[index].name for index in candidates if index not in chosen]
    if others:
        notices.append(f"Limits that name no target are not applied to {join_names(others)}, which has another unit.")
    return chosen


def _assemble(points_by_target: list[tuple[int, LimitPoint]], schema: Schema) -> Limit:
    points = [point for _, point in points_by_target]
    conditions = np.full((len(points), len(schema.covariates)), np.nan)
    for row, point in zip(conditions, points, strict=True):
        for index, value in point.entry.conditions:
            row[index] = value
    line_count = len(schema.freq)
    # The targets' spectra are laid end to end, so each target's lines start at `target * line_count`.
    # Each pair is the index of a point's first line, and the gains in dB of the lines that it sums.
    weight_rows = [(target * line_count + point.first_line, point.gains) for target, point in points_by_target]
    return Limit(
        name=[point.name for point in points],
        freq=np.array([point.freq for point in points], dtype=float),
        target=np.array([target for target, _ in points_by_target]),
        conditions=conditions,
        level=np.array([point.level for point in points]),
        weighting=[point.weighting for point in points],
        weights=weight_matrix(weight_rows, len(schema.targets) * line_count),
    )
