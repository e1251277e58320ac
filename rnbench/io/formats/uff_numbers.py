"""Parses the numbers in a universal file (UFF), as Fortran prints them or in binary.

Fortran writes fields of fixed width, so a row can look like this:

     1.25000E-03-2.50000E-03  3.75000D+00

A `ValueError` from this module holds a clause that completes the sentence "It is damaged: ...". The caller adds the
set and its line. See `rnbench.io.formats.uff` for the layout of the file.

A set is one block of the file. A set 58 holds one function (a signal or spectrum) as text, and a set 58b holds it in
binary. A record is one line of a set's header.
"""

import re
from typing import NamedTuple

import numpy as np

from rnbench.data import Array
from rnbench.utils.errors import InputError

# The NumPy type of the values, by the code in a function's header: real or complex, in single or double precision.
VALUE_TYPES = {2: "f4", 4: "f8", 5: "c8", 6: "c16"}
# NumPy's prefix for the byte order, and the code of the number format, in the opening line of a set 58b.
_BYTE_ORDERS = {1: "<", 2: ">"}
_IEEE_754 = 2

# Matches what follows binary numbers: the line "    -1" that ends the set, or the end of the file.
_END_OF_BINARY_SET = re.compile(rb"\s*(-1[ \t]*\r?(?=\n|\Z)|\Z)")
# Finds a minus sign that touches the number before it, such as the middle one in "1.2E-03-2.5E-03".
_TOUCHING_MINUS = re.compile(rb"(?<=\d)-(?=\d?\.)")
# Turns Fortran's "1,5D+00" into "1.5e+00".
_TO_PYTHON_NOTATION = bytes.maketrans(b"dD,", b"ee.")

# How many bytes of a header's record are parsed. A record has 80 columns, so this is generous.
_MAX_RECORD_BYTES = 200
# A row holds up to six numbers, and the last row may be padded with zeros.
_MAX_PADDING_NUMBERS = 5
# How many of the last binary bytes are searched for the line "    -1", which would show that the numbers end early.
_SEARCHED_TAIL_BYTES = 16


class DataLayout(NamedTuple):
    """How the points of a function are stored, according to record 7 of its header.

    Attributes:
        value_type: A key of `VALUE_TYPES`.
        point_count: The number of points.
        is_even: Whether the axis has a constant step. Otherwise each point is stored with its x value.
    """

    value_type: int
    point_count: int
    is_even: bool


def parse_integer(field: bytes | str) -> int:
    """Return the whole number in one field of a header."""
    try:
        return int(field)
    except ValueError:
        raise ValueError("a line of its header is missing, or its numbers are not in their columns") from None


def parse_floats(record: bytes, count: int) -> list[float]:
    """Return the first `count` numbers of a record (a line) in a header."""
    text = record[:_MAX_RECORD_BYTES].translate(_TO_PYTHON_NOTATION)
    fields = _TOUCHING_MINUS.sub(b" -", text).split()
    try:
        return [float(fields[index]) for index in range(count)]
    except (ValueError, IndexError):
        raise ValueError("a line of its header lacks its numbers") from None


def read_binary_points(
    content: bytes, start: int, binary_format: bytes, layout: DataLayout
) -> tuple[Array | None, Array, int]:
    """Read the points of a set 58b.

    Args:
        content: The whole file.
        start: The offset of the first number.
        binary_format: The set's opening line after "58b". It gives the byte order and the number of bytes.
        layout: The type and number of the points.

    Returns:
        The axis, [points], or None if it is even; the values, [points]; and the offset at which the set ends.
    """
    byte_order, declared_bytes = _parse_binary_format(binary_format)
    point_types = _possible_point_types(layout, byte_order)
    standard_type = point_types[0]
    standard_bytes = standard_type.itemsize * layout.point_count

    # The declared size may be wrong, so the right reading is the first after which the set ends. Those that agree
    # with the declared size are tried first. Last comes the possibility that the declared size includes padding.
    point_types.sort(key=lambda point_type: point_type.itemsize * layout.point_count != declared_bytes)
    # A reading is a type of point, and the number of bytes after which the set should end.
    readings = [(point_type, point_type.itemsize * layout.point_count) for point_type in point_types]
    readings.append((standard_type, max(declared_bytes, standard_bytes)))
    for point_type, byte_count in readings:
        stop = start + byte_count
        set_end = _END_OF_BINARY_SET.match(content, stop)
        swallows_end_line = b"    -1" in content[max(start, stop - _SEARCHED_TAIL_BYTES) : stop]
        if set_end and stop <= len(content) and not swallows_end_line:
            points = np.frombuffer(content, point_type, layout.point_count, start)
            x = None if layout.is_even else points["x"]
            return x, points["y"], set_end.end()

    # No reading fits, so only the message remains to be chosen. A declared size of zero counts as not stated.
    available_bytes = min(len(content) - start, declared_bytes or standard_bytes)
    available_points = available_bytes // standard_type.itemsize
    if available_points < layout.point_count:
        raise _truncation_error(layout.point_count, available_points)
    raise InputError(
        f"Its {layout.point_count:,} points do not end where the set does. Copy the file again, in binary mode."
    )


def _parse_binary_format(binary_format: bytes) -> tuple[str, int]:
    """Return the byte order, "<" or ">", and the declared number of bytes of a set 58b."""
    fields = binary_format.split()
    if len(fields) < 4:
        raise ValueError("its opening line does not say how its numbers are stored")
    byte_order_code, number_format, _header_lines, declared_bytes = map(parse_integer, fields[:4])
    if number_format != _IEEE_754 or byte_order_code not in _BYTE_ORDERS:
        raise InputError("Its binary numbers are not IEEE 754. Export the file as ASCII.")
    return _BYTE_ORDERS[byte_order_code], declared_bytes


def _possible_point_types(layout: DataLayout, byte_order: str) -> list[np.dtype[np.void]]:
    """Return the structured types that one point may have, with the standard one first."""
    y_field = ("y", byte_order + VALUE_TYPES[layout.value_type])
    if layout.is_even:
        return [np.dtype([y_field])]
    # The format keeps an uneven axis in single precision, but some programs give it the precision of the values.
    return [np.dtype([("x", byte_order + x_type), y_field]) for x_type in ("f4", "f8")]


def read_ascii_points(body: bytes, layout: DataLayout) -> tuple[Array | None, Array]:
    """Read the points of a set 58 from the text after its header.

    Returns:
        The axis, [points], or None if it is even; and the values, [points].
    """
    is_complex = VALUE_TYPES[layout.value_type].startswith("c")
    numbers_per_point = 2 if is_complex else 1
    if not layout.is_even:
        numbers_per_point += 1
    numbers = _parse_all_numbers(body)
    expected_count = layout.point_count * numbers_per_point
    available_points = len(numbers) // numbers_per_point
    if len(numbers) < expected_count:
        raise _truncation_error(layout.point_count, available_points)
    if len(numbers) > expected_count + _MAX_PADDING_NUMBERS:
        raise InputError(
            f"It declares {layout.point_count:,} points but holds {available_points:,}. Export the file again."
        )
    # Each row holds the x value if the axis is uneven, then the real part, then the imaginary part if there is one.
    points = numbers[:expected_count].reshape(layout.point_count, numbers_per_point)
    x = None if layout.is_even else points[:, 0]
    y = points[:, -2] + 1j * points[:, -1] if is_complex else points[:, -1]
    return x, y


def _parse_all_numbers(body: bytes) -> Array:
    text = body.translate(_TO_PYTHON_NOTATION)
    try:
        return np.fromstring(text.strip(), sep=" ")
    except ValueError:
        # Separating numbers that touch is slow, so it is done only where it is needed.
        try:
            return np.fromstring(_TOUCHING_MINUS.sub(b" -", text), sep=" ")
        except ValueError:
            raise ValueError("there is text among its values") from None


def _truncation_error(declared_points: int, available_points: int) -> InputError:
    return InputError(
        f"It is cut short: it declares {declared_points:,} points and holds {available_points:,}. "
        "Export the file again."
    )
