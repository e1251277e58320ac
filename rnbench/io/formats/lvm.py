"""LabVIEW measurement files (LVM), through lvm_read: a header, then segments that each have a header of their own."""

import math
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from rnbench.data import Array
from rnbench.io import size_limits, truncation
from rnbench.io.axes import DeclaredAxis
from rnbench.io.curves import KINDS, Curve, left_out
from rnbench.io.problems import blaming_the_file
from rnbench.io.tables import split_lines
from rnbench.utils.errors import InputError
from rnbench.utils.names import key
from rnbench.utils.text import decode

_SEGMENT = re.compile(r"(?<=[\r\n])(?=Channels[\t,])")
_COLUMN_NAMES = re.compile(r"(?<=[\r\n])X_Value[^\r\n]*")
_NOTE = re.compile(r"(?!NaN|Inf)[A-Z*]")  # a row of words that comes before the next segment's row of channels
_TOO_MANY_COLUMNS = "It has more columns of numbers than names. Separate numbers with decimal commas by tabs."
_CELLS_AT_ONCE = 200_000  # the library holds each number as an object, which takes many times its eight bytes


def read_lvm(path: Path, encoding: str | None = None) -> list[Curve]:
    """A curve for each channel. The segments of a time signal are joined."""
    size_limits.check(path.stat().st_size, size_limits.TABLE_BYTES, "bytes", "Export long recordings as TDMS.")
    whole = decode(path.read_bytes(), encoding)
    separator = "," if re.search(r"[\r\n]Separator,", whole[:2000]) else "\t"
    size_limits.check(whole.count(separator), size_limits.CELLS, "cells")
    if "Delta_X,0," in whole[:100_000]:
        raise InputError(_TOO_MANY_COLUMNS)
    # Version 1 of the format does not state its decimal mark.
    mark = "," if separator != "," and re.search(r"[\r\n](X0|Delta_X)\t[-\d]+,", whole[:100_000]) else "."
    starts = [found.start() for found in _SEGMENT.finditer(whole)]
    if not starts:
        raise InputError("It is not a LabVIEW measurement file with a header for its channels. Export it with one.")
    pieces: dict[tuple[object, ...], list[Curve]] = {}
    with blaming_the_file("a LabVIEW measurement file"):
        for number, (start, end) in enumerate(zip(starts, [*starts[1:], len(whole)], strict=True)):
            for position, curve in enumerate(_curves(*_load(whole, start, end, separator, mark))):
                # Each segment holds another spectrum, but the next stretch of the same signal.
                place = (position, curve.name, curve.unit, curve.declared.step, 0 if curve.kind == "time" else number)
                pieces.setdefault(place, []).append(curve)
            size_limits.check(len(pieces), size_limits.CURVES, "curves or more")
    last_rows = [line.split(separator) for line in truncation.unterminated_lines(whole)]
    truncation.check_last_number(truncation.last_column(last_rows), require_proof=True)
    return list(map(_joined, pieces.values()))


def _load(whole: str, start: int, end: int, separator: str, mark: str) -> tuple[dict[str, Any], Array]:
    """The header of the segment between these positions, and its numbers as [rows, columns], X columns included.

    There is one column more than the segment names.
    """
    import lvm_read

    names = _COLUMN_NAMES.search(whole, start, end)
    if not names:
        raise ValueError("a segment has no row of names")
    width = names[0].count(separator) + 1
    channels, *others = _filled_lines(whole[start : names.end()], separator)
    # The library reads as many columns as the row of channels has, and editors trim that row.
    header = [f"Decimal_Separator{separator}{mark}", "\n", channels + separator * width, *others]
    rows = (line for line in _filled_lines(whole[names.end() : end], separator) if not _NOTE.match(line))
    blocks = []
    while lines := list(islice(rows, _CELLS_AT_ONCE // width + 1)):
        segment = lvm_read.read_lines([*header, *lines], separator)[0]
        block = segment["data"][:, : width + 1]
        blocks.append(np.pad(block, [(0, 0), (0, width + 1 - block.shape[1])], constant_values=np.nan))
    if not blocks:
        raise InputError("It is cut short: a segment has no values. Export it again.")
    return segment, np.concatenate(blocks)


def _filled_lines(text: str, separator: str) -> Iterator[str]:
    """The lines that are not empty, without spaces at their ends. To the library, an empty line starts a segment."""
    return (line.rstrip(" \r\n") for line in split_lines(text) if line.strip(f"{separator} \r\n"))


def _curves(segment: dict[str, Any], values: Array) -> Iterator[Curve]:
    def stated(name: str, column: int, default: Any = "") -> Any:
        # A header's rows start with their name, which stands above the first X column.
        row = segment.get(name, [])
        return row[column - 1] if column <= len(row) else default

    names, x_column = [name.strip() for name in segment["Channel names"]], 0
    if names[-1] == "Comment":
        names.pop()
    if np.isfinite(values[:, len(names)]).all():
        raise InputError(_TOO_MANY_COLUMNS)
    for column, name in enumerate(names):
        if name == "X_Value":
            x_column = column
            continue
        # With an X column for each channel, the header's values stand above those instead.
        place = x_column + 1 if names.count("X_Value") > 1 else column
        held = np.flatnonzero(~np.isnan(values[:, column]))
        if not len(held):
            continue
        x, y = values[: held[-1] + 1, x_column], values[: held[-1] + 1, column]
        if len(y) < (count := stated("Samples", place, 0)):
            raise InputError(f"It is cut short: {name!r} declares {count:,} samples and holds {len(y):,}.")
        dimension = stated("X_Dimension", place).strip() or "Time"
        if key(dimension) not in ("time", "frequency"):
            yield left_out(name, f"a function of {dimension}", y)
            continue
        curve = Curve(name or f"column {column + 1}", KINDS[key(dimension)], y, unit=stated("Y_Unit_Label", place))
        _set_axis(curve, x, stated("X0", place, 0.0), stated("Delta_X", place, math.nan))
        yield curve


def _set_axis(curve: Curve, x: Array, start: float, step: float) -> None:
    """Give a curve the axis in its X column or, if that is blank, the one that its header describes."""
    if not np.isnan(x).all():
        curve.x = x
        if step > 0:
            curve.declared = DeclaredAxis(step=step)
    elif not 0 < step < math.inf:
        raise InputError(f"{curve.name!r} has neither an X column nor a step in its header. Export it again.")
    elif curve.kind == "spectrum":
        curve.x = start + step * np.arange(len(curve.y))
    else:
        curve.declared = DeclaredAxis(step=step)
        # LabVIEW may print six decimals, which turns 1,024 Hz into 1,023.5 and 51,200 Hz into 50,000.
        is_exact = round(step, 6) != step or (step >= 1e-4 and math.isclose(1 / step, round(1 / step)))
        curve.rate = 1 / step if is_exact else None


def _joined(pieces: list[Curve]) -> Curve:
    """One signal from its segments. Times that start again in each segment are continued."""
    curve = pieces[0]
    if len(pieces) > 1:
        curve.y = np.concatenate([piece.y for piece in pieces])
        if times := [piece.x for piece in pieces if piece.x is not None]:
            curve.x = np.concatenate(times)
            if len(first := times[0]) > 1 and all(np.array_equal(own, first[: len(own)]) for own in times):
                curve.x = first[0] + (first[-1] - first[0]) / (len(first) - 1) * np.arange(len(curve.y))
    return curve
