"""Reads LabVIEW measurement files (LVM), through the library lvm_read.

A file has a header, and then one or more segments. Each segment has a header of its own and rows of numbers:

    LabVIEW Measurement
    Separator     Tab
    ***End_of_Header***

    Channels      2
    Samples       1024    1024
    Y_Unit_Label  Pa      g
    X_Dimension   Time    Time
    Delta_X       0.001   0.001
    ***End_of_Header***
    X_Value       Ear     Hub     Comment
    0.000         0.12    0.031

The X column may be blank, or be repeated before each channel. `read_lvm` returns a curve for each channel.

The manifest is the YAML file in which the user states what the measurement files do not. A curve's `declared` axis is
what its header says, against which its numbers are checked.

A "left out" curve is a placeholder, which tells the user why some numbers were not used.
"""

import math
import re
from collections.abc import Iterator
from itertools import islice, pairwise
from pathlib import Path
from typing import Any

import numpy as np

from rnbench.data import Array
from rnbench.io import size_limits, truncation
from rnbench.io.axes import DeclaredAxis
from rnbench.io.curves import KIND_BY_AXIS_QUANTITY, Curve, left_out_curve
from rnbench.io.problems import errors_as_damaged_file
from rnbench.io.tables import split_lines
from rnbench.utils.errors import InputError
from rnbench.utils.names import normalise_name
from rnbench.utils.text import decode

# Finds the position at which a row such as "Channels<tab>2" starts.
_SEGMENT_START = re.compile(r"(?<=[\r\n])(?=Channels[\t,])")
# Finds a row such as "X_Value<tab>Ear<tab>Comment".
_COLUMN_NAMES_ROW = re.compile(r"(?<=[\r\n])X_Value[^\r\n]*")
# Matches the start of a row of words, such as "Notes" or "***Start_Special***", but not "NaN" or "Inf".
_ROW_OF_WORDS = re.compile(r"(?!NaN|Inf)[A-Z*]")
# Finds the row "Separator,Comma".
_COMMA_SEPARATOR_ROW = re.compile(r"[\r\n]Separator,")
# Finds a row such as "Delta_X<tab>0,001".
_DECIMAL_COMMA_ROW = re.compile(r"[\r\n](X0|Delta_X)\t[-\d]+,")

# How many characters are searched for the file's header, and for the first segment's header. Both are generous.
_FILE_HEADER_CHARACTERS = 2000
_SEGMENT_HEADER_CHARACTERS = 100_000
# How many cells the library reads in one call. It holds each number as an object, which takes many times 8 bytes.
_CELLS_AT_ONCE = 200_000
# LabVIEW may print the time step with this many decimals. That turns 1,024 Hz into 1,023.5 and 51,200 Hz into 50,000.
_ROUNDED_STEP_DECIMALS = 6
# In seconds. With six decimals, a shorter step has fewer than three significant digits.
_SHORTEST_TRUSTED_STEP = 1e-4

_TOO_MANY_COLUMNS = "It has more columns of numbers than names. Separate numbers with decimal commas by tabs."


def read_lvm(path: Path, encoding: str | None = None) -> list[Curve]:
    """Return a curve for each channel. The segments of a time signal are joined, and each spectrum stays separate."""
    size_limits.check(path.stat().st_size, size_limits.TABLE_BYTES, "bytes", "Export long recordings as TDMS.")
    content = decode(path.read_bytes(), encoding)
    separator = "," if _COMMA_SEPARATOR_ROW.search(content[:_FILE_HEADER_CHARACTERS]) else "\t"
    size_limits.check(content.count(separator), size_limits.CELLS, "cells")
    mark = _decimal_mark(content[:_SEGMENT_HEADER_CHARACTERS], separator)
    segment_starts = [match.start() for match in _SEGMENT_START.finditer(content)]
    if not segment_starts:
        raise InputError("It is not a LabVIEW measurement file with a header for its channels. Export it with one.")

    pieces_by_curve: dict[tuple[object, ...], list[Curve]] = {}
    with errors_as_damaged_file("a LabVIEW measurement file"):
        for segment_index, (start, end) in enumerate(pairwise([*segment_starts, len(content)])):
            header, values = _load_segment(content, start, end, separator, mark)
            for channel_index, piece in enumerate(_segment_curves(header, values)):
                # Pieces with the same identity are joined into one curve.
                identity: tuple[object, ...] = (channel_index, piece.name, piece.unit, piece.declared.step)
                # A time signal continues in the next segment, but a spectrum does not.
                identity += (0,) if piece.kind == "time" else (segment_index,)
                pieces_by_curve.setdefault(identity, []).append(piece)
            size_limits.check(len(pieces_by_curve), size_limits.CURVES, "curves or more")

    # A complete file ends with a line break. Without one, the last number must be shown to have all its digits.
    last_rows = [line.split(separator) for line in truncation.unterminated_lines(content)]
    truncation.check_last_number(truncation.last_column(last_rows), require_proof=True)
    return [_join_pieces(pieces) for pieces in pieces_by_curve.values()]


def _decimal_mark(headers: str, separator: str) -> str:
    """Return the decimal mark of the numbers in the headers, because version 1 of the format does not state it."""
    if "Delta_X,0," in headers:  # The comma is both the separator and the decimal mark.
        raise InputError(_TOO_MANY_COLUMNS)
    return "," if separator != "," and _DECIMAL_COMMA_ROW.search(headers) else "."


def _load_segment(content: str, start: int, end: int, separator: str, mark: str) -> tuple[dict[str, Any], Array]:
    """Load the segment `content[start:end]`.

    Returns:
        The segment's header as the library gives it, and its numbers, [rows, columns]. These include the X columns,
        and one column beyond the last name, which shows whether a row is too long. The header has a list of values
        under the name of each row, such as "Samples", and the row of names under "Channel names".
    """
    import lvm_read

    names_row = _COLUMN_NAMES_ROW.search(content, start, end)
    if not names_row:
        raise ValueError("a segment has no row of names")
    width = names_row[0].count(separator) + 1
    channels_row, *other_rows = _filled_lines(content[start : names_row.end()], separator)
    # The library reads as many columns as the row of channels has, and editors trim that row.
    # The first two lines stand in for the file's own header.
    header_lines = [f"Decimal_Separator{separator}{mark}", "\n", channels_row + separator * width, *other_rows]
    # Rows of words, which belong to the next segment's header, can come before its row of channels.
    body_lines = _filled_lines(content[names_row.end() : end], separator)
    data_lines = (line for line in body_lines if not _ROW_OF_WORDS.match(line))

    blocks = []
    while True:
        lines = list(islice(data_lines, _CELLS_AT_ONCE // width + 1))
        if not lines:
            break
        segment = lvm_read.read_lines([*header_lines, *lines], separator)[0]
        block = segment["data"][:, : width + 1]
        missing_columns = width + 1 - block.shape[1]
        blocks.append(np.pad(block, [(0, 0), (0, missing_columns)], constant_values=np.nan))
    if not blocks:
        raise InputError("It is cut short: a segment has no values. Export it again.")
    return segment, np.concatenate(blocks)


def _filled_lines(text: str, separator: str) -> Iterator[str]:
    """Return the lines that are not empty, without trailing spaces. To the library, an empty line starts a segment."""
    return (line.rstrip(" \r\n") for line in split_lines(text) if line.strip(f"{separator} \r\n"))


def _header_value(header: dict[str, Any], name: str, column: int, default: Any = "") -> Any:
    """Return the value that stands above a column in the header's row of this name."""
    # The library's list starts at column 1, because column 0 holds the row's name.
    row = header.get(name, [])
    return row[column - 1] if column <= len(row) else default


def _segment_curves(header: dict[str, Any], values: Array) -> Iterator[Curve]:
    """Yield a curve for each channel that has values in one segment, given the results of `_load_segment`."""
    names = [name.strip() for name in header["Channel names"]]
    if names[-1] == "Comment":
        names.pop()
    # The column after the channels holds comments. A number in every row of it shows that the columns are shifted.
    if np.isfinite(values[:, len(names)]).all():
        raise InputError(_TOO_MANY_COLUMNS)
    has_several_x_columns = names.count("X_Value") > 1

    x_column = 0
    for column, name in enumerate(names):
        if name == "X_Value":
            x_column = column
            continue
        filled_rows = np.flatnonzero(~np.isnan(values[:, column]))
        if not len(filled_rows):
            continue
        x = values[: filled_rows[-1] + 1, x_column]
        y = values[: filled_rows[-1] + 1, column]

        # With several X columns, a channel's properties stand in the first column after its X column.
        header_column = x_column + 1 if has_several_x_columns else column
        declared_samples = _header_value(header, "Samples", header_column, default=0)
        if len(y) < declared_samples:
            raise InputError(f"It is cut short: {name!r} declares {declared_samples:,} samples and holds {len(y):,}.")
        dimension = _header_value(header, "X_Dimension", header_column).strip() or "Time"
        if normalise_name(dimension) not in ("time", "frequency"):
            yield left_out_curve(name, f"a function of {dimension}", y)
            continue

        unit = _header_value(header, "Y_Unit_Label", header_column)
        start = _header_value(header, "X0", header_column, default=0.0)
        step = _header_value(header, "Delta_X", header_column, default=math.nan)
        curve = Curve(name or f"column {column + 1}", KIND_BY_AXIS_QUANTITY[normalise_name(dimension)], y, unit=unit)
        _set_axis(curve, x, start, step)
        yield curve


def _set_axis(curve: Curve, x: Array, start: float, step: float) -> None:
    """Give a curve the axis in its X column or, if that is blank, the axis that its header describes.

    Args:
        curve: The curve, which is changed in place.
        x: Its X column in s or Hz, [points]. A blank is NaN.
        start: The header's `X0`, the first value of the axis.
        step: The header's `Delta_X`, or NaN if there is none.
    """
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
        # Without an exact step, the manifest must state the rate.
        curve.rate = 1 / step if _is_exact_time_step(step) else None


def _is_exact_time_step(step: float) -> bool:
    """Return whether a step in seconds is printed in full, or is exactly that of a whole number of hertz."""
    # A step with more than six decimals has not been rounded to six.
    if round(step, _ROUNDED_STEP_DECIMALS) != step:
        return True
    return step >= _SHORTEST_TRUSTED_STEP and math.isclose(1 / step, round(1 / step))


def _join_pieces(pieces: list[Curve]) -> Curve:
    """Join the segments of one signal. Times that start again in each segment are continued."""
    curve = pieces[0]
    if len(pieces) == 1:
        return curve
    curve.y = np.concatenate([piece.y for piece in pieces])
    segment_times = [piece.x for piece in pieces if piece.x is not None]
    if not segment_times:
        return curve
    first_times = segment_times[0]
    times_restart = all(np.array_equal(times, first_times[: len(times)]) for times in segment_times)
    if len(first_times) > 1 and times_restart:
        step = (first_times[-1] - first_times[0]) / (len(first_times) - 1)
        curve.x = first_times[0] + step * np.arange(len(curve.y))
    else:
        curve.x = np.concatenate(segment_times)
    return curve
