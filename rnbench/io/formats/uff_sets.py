"""Splits a universal file (UFF) into its sets, and reads their numbers.

This is the first step of `rnbench.io.formats.uff`, which shows the layout. It works on bytes, because a file can mix
text with binary numbers. Each function (set 58) is read by the counts in its header, so one that is padded, short or
unterminated cannot pass unnoticed.

A set is one numbered block of the file, and a record is one of its lines. A set 58 holds a function (a signal or
spectrum), a set 164 holds the system of units, and a set 1858 holds the qualifiers of a function: conventions such as
its weighting. Each convention is returned as a `Fact`, with its origin for messages.
"""

import codecs
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from rnbench.data import Array
from rnbench.io import size_limits, truncation
from rnbench.io.curves import Fact
from rnbench.io.formats import uff_numbers
from rnbench.io.formats.uff_numbers import DataLayout, parse_floats, parse_integer
from rnbench.utils.errors import InputError
from rnbench.utils.names import join_names

HEADER_LINES = 11  # in a set 58

# Matches the two lines that open a set, such as "    -1\n    58\n" or "    -1\n    58b     1     2 ...\n".
# Spaces, NUL bytes and the end-of-file mark of DOS (0x1a) may come before them.
_SET_OPENING = re.compile(
    rb"[\s\x00\x1a]*-1[ \t]*\r?\n *(?P<number>\d{1,5})(?P<binary>[bB]?)(?!\S)(?P<binary_format>[^\n]*)\n"
)
# Finds the line "    -1" that ends a set. A row of data may start with -1, but never holds that alone.
_SET_END = re.compile(rb"\n {0,4}-1[ \t]*\r?(?=\n|\Z)")
# Matches the spaces, NUL bytes and end-of-file marks that may follow the last set.
_TRAILING_PADDING = re.compile(rb"[\s\x00\x1a]*\Z")
# Matches the header of a set 58. Group n is its record (line) n.
_FUNCTION_HEADER = re.compile(rb"([^\n]*)\n" * HEADER_LINES)
# Finds an exponent of at least two digits at the end of a text, such as "E-06".
_FINAL_EXPONENT = re.compile(rb"[dDeE][-+]\d\d+\Z")

# This allows each function to come with a set 164, a set 1858 and one more.
_MAX_SETS = 4 * size_limits.CURVES
# No system of units differs from SI by a larger factor than this, so such a factor shows damage.
_MAX_UNIT_FACTOR = 1e12
# How many bytes at the end of a file are checked for a truncated number. They hold several rows of 80 columns.
_CHECKED_TAIL_BYTES = 1000

# The meanings of the first four codes in record 2 of a set 1858. Zero means "none or unknown", which says nothing.
_QUALIFIER_CODES: dict[str, dict[float, str]] = {
    "weighting": {1: "A", 2: "B", 3: "C", 4: "D"},
    "window": {1: "hann", 2: "hann", 3: "flattop"},
    "scaling": {1: "half-peak", 2: "peak", 3: "rms"},
    "spectrum": {1: "power", 2: "psd", 3: "energy density"},
}


class UnitSystem(NamedTuple):
    """The factors of a set 164: how many of the file's units make one SI unit."""

    length: float
    force: float


class RawFunction(NamedTuple):
    """A set 58 whose numbers have been read, and whose header is not yet decoded.

    Attributes:
        opening: The match of the set's opening lines, which locates it for messages.
        header: The eleven lines of its header.
        x: The axis in the file's unit, [points], or None if it is even.
        y: The values, [points].
        x_start: The first value of an even axis.
        x_step: The step of an even axis.
        unit_system: The factors of the last set 164 before it, if there is one.
    """

    opening: re.Match[bytes]
    header: bytes
    x: Array | None
    y: Array
    x_start: float
    x_step: float
    unit_system: UnitSystem | None


class Qualifiers(NamedTuple):
    """The conventions in a set 1858, and how many functions come before that set in the file."""

    functions_before: int
    facts: list[Fact]


def read_sets(content: bytes) -> tuple[list[RawFunction], list[Qualifiers]]:
    """Return the functions and the qualifiers of a file. Sets other than 58, 164 and 1858 are skipped."""
    functions: list[RawFunction] = []
    qualifiers = []
    set_numbers = []
    unit_system = None
    offset = len(codecs.BOM_UTF8) if content.startswith(codecs.BOM_UTF8) else 0
    while True:
        opening = _SET_OPENING.match(content, offset)
        if not opening:
            break
        set_number = int(opening["number"])
        set_numbers.append(set_number)
        size_limits.check(len(set_numbers), _MAX_SETS, "sets or more")
        with locating_errors(opening):
            if set_number == 58:
                function, offset = _read_function(content, opening, unit_system)
                functions.append(function)
                continue
            body, offset = _rest_of_set(content, opening.end())
            if set_number == 164:
                unit_system = _parse_unit_system(body)
            elif set_number == 1858:
                qualifiers.append(Qualifiers(len(functions), _parse_qualifiers(body)))

    if not set_numbers:
        raise InputError("It is not a universal file, which would start with a line -1 and a set's number.")
    if not _TRAILING_PADDING.match(content, offset):
        raise InputError(f"It is cut short or damaged after its set number {len(set_numbers)}. Export it again.")
    if not functions:
        distinct_numbers = join_names([str(number) for number in dict.fromkeys(set_numbers)])
        raise InputError(
            f"It holds no measurements (set 58), only sets {distinct_numbers}, such as geometry and units."
        )
    return functions, qualifiers


@contextmanager
def locating_errors(opening: re.Match[bytes]) -> Iterator[None]:
    """Turn any `ValueError` inside the block into an `InputError` that names the set and its line in the file."""
    try:
        yield
    except ValueError as error:
        line_number = opening.string.count(b"\n", 0, opening.end())
        cause = error if isinstance(error, InputError) else f"It is damaged: {error}. Export the file again."
        raise InputError(f"Set {int(opening['number'])} at line {line_number}: {cause}") from error


def _rest_of_set(content: bytes, start: int) -> tuple[bytes, int]:
    """Return the text of a set from the offset `start` on, and the offset at which the set ends."""
    # The pattern starts with a line break, which in an empty set is the byte before `start`.
    end_line = _SET_END.search(content, start - 1)
    if not end_line:
        return content[start:], len(content)
    return content[start : end_line.start()], end_line.end()


def _parse_unit_system(body: bytes) -> UnitSystem:
    """Return the factors in record 2 of a set 164."""
    _, _, factors_record = body.partition(b"\n")
    length, force = parse_floats(factors_record, 2)
    if not all(1 / _MAX_UNIT_FACTOR < factor < _MAX_UNIT_FACTOR for factor in (length, force)):
        raise ValueError(f"its factors are {length:g} and {force:g}")
    return UnitSystem(length, force)


def _parse_qualifiers(body: bytes) -> list[Fact]:
    """Return the conventions that a set 1858 states."""
    first_record, _, later_records = body.partition(b"\n")
    _, bands_per_octave = parse_floats(first_record, 2)
    codes = parse_floats(later_records, len(_QUALIFIER_CODES))
    origin = "its set 1858"
    facts = []
    for (convention, meanings), code in zip(_QUALIFIER_CODES.items(), codes, strict=True):
        if code in meanings:
            facts.append(Fact(convention, meanings[code], origin))
    if bands_per_octave > 0:  # Zero means that the function is not in octave bands.
        facts.append(Fact("line_width", f"1/{bands_per_octave:g} octave", origin))
    return facts


def _read_function(content: bytes, opening: re.Match[bytes], unit_system: UnitSystem | None) -> tuple[RawFunction, int]:
    """Read the numbers of a set 58 or 58b, and return them with the offset at which the set ends."""
    header = _FUNCTION_HEADER.match(content, opening.end())
    if not header:
        raise InputError("It is cut short in its header. Export the file again.")
    layout, x_start, x_step = _parse_data_record(header[7])
    if opening["binary"]:  # This is the "b" of 58b.
        x, y, end = uff_numbers.read_binary_points(content, header.end(), opening["binary_format"], layout)
    else:
        body, end = _rest_of_set(content, header.end())
        lacks_end_line = header.end() + len(body) == len(content)
        # The last set may lack its closing line. If it also lacks a final line break, its last number may be cut off.
        if lacks_end_line and not body[-1:].isspace():
            _check_last_number(body[-_CHECKED_TAIL_BYTES:])
        x, y = uff_numbers.read_ascii_points(body, layout)
    return RawFunction(opening, header[0], x, y, x_start, x_step, unit_system), end


def _parse_data_record(record: bytes) -> tuple[DataLayout, float, float]:
    """Return the layout of the points, and the start and step of an even axis, from record 7 of a set 58."""
    value_type = parse_integer(record[:10])
    point_count = parse_integer(record[10:20])
    is_even = bool(parse_integer(record[20:30]))
    x_start, x_step = parse_floats(record[30:], 2)
    if value_type not in uff_numbers.VALUE_TYPES or point_count < 1 or not np.isfinite([x_start, x_step]).all():
        raise ValueError(f"it declares {point_count} points of type {value_type}, {x_step:g} apart")
    if is_even and x_step <= 0 and point_count > 1:
        raise ValueError(f"its points are {x_step:g} apart")
    size_limits.check(point_count, size_limits.POINTS, "points")
    return DataLayout(value_type, point_count, is_even), x_start, x_step


def _check_last_number(tail: bytes) -> None:
    """Refuse a file that ends inside its last number."""
    if not _FINAL_EXPONENT.search(tail):
        raise InputError("It is cut short in the middle of a number. Export the file again.")
    # Some programs write exponents of three digits, so two digits do not prove that the number is complete.
    truncation.check_last_number(tail.decode("latin-1").split())
