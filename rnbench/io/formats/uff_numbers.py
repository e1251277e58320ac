"""The numbers in a universal file, as Fortran prints them or in binary."""

import re

import numpy as np

from rnbench.data import Array
from rnbench.utils.errors import InputError

_BINARY_END = re.compile(rb"\s*(-1[ \t]*\r?(?=\n|\Z)|\Z)")
# Fortran fills a field to its edge, so a minus sign can touch the number before it.
_TOUCHING = re.compile(rb"(?<=\d)-(?=\d?\.)")
_EXPONENT = bytes.maketrans(b"dD,", b"ee.")


def integer(field: bytes | str) -> int:
    """The whole number in one field of a header."""
    try:
        return int(field)
    except ValueError:
        raise ValueError("a line of its header is missing, or its numbers are not in their columns") from None


def parse(record: bytes, count: int) -> list[float]:
    """The first `count` numbers of a record in a header."""
    fields = _TOUCHING.sub(b" -", record[:200].translate(_EXPONENT)).split()
    try:
        return [float(fields[index]) for index in range(count)]
    except (ValueError, IndexError):
        raise ValueError("a line of its header lacks its numbers") from None


def from_binary(
    content: bytes, start: int, layout: bytes, precision: int, count: int, even: bool
) -> tuple[Array | None, Array, int]:
    """The axis (None if it is even) and values of a set 58b whose numbers begin at `start`, and the set's end.

    `layout` is the rest of the set's opening line. `precision`, `count` and `even` are from its record 7.
    """
    if len(fields := layout.split()) < 4:
        raise ValueError("its opening line does not say how its numbers are stored")
    order, number_format, _, size = map(integer, fields[:4])
    if number_format != 2 or order not in (1, 2):
        raise InputError("Its binary numbers are not IEEE 754. Export the file as ASCII.")
    endian = "<" if order == 1 else ">"
    y = ("y", endian + {2: "f4", 4: "f8", 5: "c8", 6: "c16"}[precision])
    # The format keeps an uneven axis in single precision. Some programs give it that of the values.
    records = [np.dtype([y])] if even else [np.dtype([("x", endian + x), y]) for x in ("f4", "f8")]
    # The size in the header may include padding, or be wrong.
    readings = sorted([(record, record.itemsize * count) for record in records], key=lambda each: each[1] != size)
    needed = records[0].itemsize * count
    for record, length in [*readings, (records[0], max(size, needed))]:
        stop = start + length
        end = _BINARY_END.match(content, stop)
        if end and stop <= len(content) and b"    -1" not in content[max(start, stop - 16) : stop]:
            values = np.frombuffer(content, record, count, start)
            return None if even else values["x"], values["y"], end.end()
    if (held := min(len(content) - start, size or needed) // records[0].itemsize) < count:
        raise _cut_short(count, held)
    raise InputError(f"Its {count:,} points do not end where the set does. Copy the file again, in binary mode.")


def from_ascii(body: bytes, precision: int, count: int, even: bool) -> tuple[Array | None, Array]:
    """The axis (None if it is even) and values of a set 58. The other arguments are from its record 7."""
    is_complex = precision in (5, 6)
    width = (2 if is_complex else 1) + (0 if even else 1)
    body = body.translate(_EXPONENT)
    try:
        values = np.fromstring(body.strip(), sep=" ")
    except ValueError:
        try:
            values = np.fromstring(_TOUCHING.sub(b" -", body), sep=" ")
        except ValueError:
            raise ValueError("there is text among its values") from None
    if len(values) < count * width:
        raise _cut_short(count, len(values) // width)
    if len(values) - count * width >= 6:
        raise InputError(f"It declares {count:,} points but holds {len(values) // width:,}. Export the file again.")
    table = values[: count * width].reshape(count, width)
    return None if even else table[:, 0], table[:, -2] + 1j * table[:, -1] if is_complex else table[:, -1]


def _cut_short(count: int, held: int) -> InputError:
    return InputError(f"It is cut short: it declares {count:,} points and holds {held:,}. Export the file again.")
