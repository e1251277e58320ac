"""Reads the limit that a spectrum must stay under: a curve, octave levels or band levels. See docs/limits.md."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from rnbench.data import Array, Schema
from rnbench.errors import InputError
from rnbench.importers.ceilings.entries import LimitCell, notice, read_entries
from rnbench.importers.ceilings.layout import tables_of
from rnbench.importers.ceilings.points import Ceiling, Placer, is_quantity
from rnbench.importers.ceilings.wording import Scope
from rnbench.importers.problems import placed
from rnbench.names import listed

LimitSource = str | Path | pd.DataFrame | Mapping[str, float]  # a mapping is {band name: level}

_NEPERS = math.log(10) / 10  # in one dB of power


@dataclass(frozen=True, eq=False)
class Limit:
    """One entry for each point that must not be exceeded. A point for all targets is repeated for each.

    `level` and `levels` are in the limit's own terms: its weighting, its dB reference and its line width.
    """

    name: list[str]  # as in "62 Hz", "third octave 63 Hz" or "boom"
    freq: Array  # [points, 3]: low edge, centre and high edge in Hz
    target: Array  # [points]: the place of its target
    conditions: Array  # [points, covariates]: the value that it holds for, as in Samples.covariates; NaN for any
    level: Array  # [points]: the ceiling in dB
    weighting: list[str]  # "none", "A", "B" or "C"
    # The terms of all points' power sums, one point after another.
    term_counts: Array  # [points]
    term_lines: Array  # [terms]
    term_gains: Array  # [terms]: the dB to add to that line of the point's target

    def levels(self, spectra: Array) -> Array:
        """The levels to compare with `level`, `[..., points]`, of `spectra[..., targets, lines]`."""
        terms = np.asarray(spectra, dtype=float)[..., np.repeat(self.target, self.term_counts), self.term_lines]
        terms += self.term_gains
        if len(self.term_lines) == len(self.level):
            return terms
        terms *= _NEPERS
        power = np.add.reduceat(np.exp(terms, out=terms), np.cumsum(self.term_counts) - self.term_counts, axis=-1)
        return np.asarray(np.log(power, out=power) / _NEPERS)


def read_limit(source: LimitSource, schema: Schema) -> Limit:
    """The limit in a CSV, text or Excel file, a DataFrame or a mapping, on the lines and targets of `schema`.

    What the lines cannot give is left out with a logged warning. Anything ambiguous raises an `InputError`.
    """
    notices: list[str] = []
    left_out: list[str] = []
    with placed(source if isinstance(source, str | Path) else "The limit"):
        entries = read_entries(tables_of(source), schema)
        found: dict[tuple[object, ...], tuple[Scope, Ceiling]] = {}
        for stated, scope, point in _points(entries, schema, notices, left_out):
            _, first = found.setdefault((stated, scope, point.name, point.freq, point.weighting), (scope, point))
            if first.level != point.level:
                raise InputError(
                    f"It limits {point.name} to both {first.level:g} and {point.level:g} dB. "
                    "Keep one, or tell them apart by seat or condition."
                )
        lines = f"The model's {len(schema.freq):,} lines from {schema.freq[0]:g} to {schema.freq[-1]:g} Hz"
        lacking = f"{lines} cannot give {listed(list(dict.fromkeys(left_out)), 12)}"
        if not found:
            raise InputError(f"{lacking}, so nothing is left." if left_out else "It gives no level for any line.")
    if left_out:
        notices.append(f"{lacking}. That is left out of the limit.")
    if blank := [*dict.fromkeys(str(entry.row) for entry in entries if math.isnan(entry.level))]:
        notices.append(f"Blank levels in these rows of the limit are passed over: {listed(blank)}.")
    for message in dict.fromkeys(notices):
        notice(message)
    return _gathered(sorted(found.values(), key=lambda pair: pair[0].target or 0), schema)


def _points(
    entries: list[LimitCell], schema: Schema, notices: list[str], left_out: list[str]
) -> Iterator[tuple[Scope, Scope, Ceiling]]:
    """Every point, with its scope as stated, and the one target and the conditions that it holds for."""
    groups: dict[tuple[object, ...], list[LimitCell]] = defaultdict(list)
    for entry in entries:
        # Whether a level repeats its "dB" makes no difference to its curve.
        groups[entry.scope, frozenset(entry.facts.items() - {("decibel", True)})].append(entry)
    for group in groups.values():
        scope, facts = group[0].scope, group[0].facts
        for target in _targets(group[0], schema, notices):
            for point in Placer(schema.of_target(target), facts, notices, left_out).points(group):
                yield scope, Scope(target, scope.conditions), point


def _targets(entry: LimitCell, schema: Schema, notices: list[str]) -> list[int]:
    """The target that an entry names, or else those that measure what its unit says, which by default is sound."""
    meant = range(len(schema.targets)) if entry.scope.target is None else [entry.scope.target]
    if not (in_db := [index for index in meant if schema.targets[index].in_db]):
        raise InputError(f"{listed([schema.targets[index].name for index in meant])} is not in dB, as a limit needs.")
    quantity = entry.facts["db_reference"].quantity if "db_reference" in entry.facts else "pressure"
    chosen = [index for index in in_db if is_quantity(quantity, schema.of_target(index))] or in_db
    if others := [schema.targets[index].name for index in meant if index not in chosen]:
        notices.append(f"Limits that name no target are not applied to {listed(others)}, whose unit is another.")
    return chosen


def _gathered(found: list[tuple[Scope, Ceiling]], schema: Schema) -> Limit:
    points = [point for _, point in found]
    conditions = np.full((len(found), len(schema.covariates)), np.nan)
    for row, (scope, _) in zip(conditions, found, strict=True):
        for index, value in scope.conditions:
            row[index] = value
    return Limit(
        name=[point.name for point in points],
        freq=np.array([point.freq for point in points], dtype=float),
        target=np.array([scope.target for scope, _ in found]),
        conditions=conditions,
        level=np.array([point.level for point in points]),
        weighting=[point.weighting for point in points],
        term_counts=np.array([len(point.gains) for point in points]),
        term_lines=np.concatenate([point.first + np.arange(len(point.gains)) for point in points]),
        term_gains=np.concatenate([point.gains for point in points]),
    )
