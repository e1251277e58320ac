"""Loads MAT files of versions 5 to 7 through SciPy, after checking what SciPy does not."""

import io
import struct
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from rnbench.io import size_limits

_MATRIX, _COMPRESSED, _LAST_TYPE, _RESERVED = 14, 15, 18, (0, 8, 10, 11)
_TEXT, _SPARSE, _FUNCTION = 4, 5, 16  # families of arrays: cells and structs come before, numbers between


def load(path: Path) -> dict[str, Any]:
    """The variables, with structs as dicts, arrays of structs as lists, and no dimensions of length one."""
    from scipy.io import loadmat

    variables = loadmat(io.BytesIO(_unpacked(path.read_bytes())), simplify_cells=True)
    # No variable's name starts with an underscore. SciPy gives such names to the file's own records.
    return {name: value for name, value in variables.items() if not name.startswith("_")}


def _unpacked(content: bytes) -> bytes:
    """The file without compression. SciPy would unpack any amount, and crashes on some damaged elements."""
    order = {b"IM": "<", b"MI": ">"}.get(content[126:128])
    if not order:
        raise ValueError("it lacks the header that `save -v7` writes")
    pieces, position, total = [content[:128]], 128, 0
    while position < len(content):
        kind, size = struct.unpack_from(f"{order}II", content, position)
        piece = content[position : position + 8 + size]
        if kind == _COMPRESSED:
            (length,) = struct.unpack_from(f"{order}I", zlib.decompressobj().decompress(piece[8:], 8), 4)
            size_limits.check(total := total + length, size_limits.FILE_BYTES, "bytes when unpacked")
            piece = zlib.decompressobj().decompress(piece[8:], 8 + length)
        _check_elements(memoryview(piece), order)
        pieces.append(piece)
        position += 8 + size
    return b"".join(pieces)


def _check_elements(elements: memoryview, order: str, in_matrix: bool = False) -> None:
    """Raise a `ValueError` unless these bytes are a sequence of whole elements of known types."""
    position, bodies, kinds = 0, [], []
    while position < len(elements):
        kind, size = struct.unpack_from(f"{order}II", elements, position)
        start = position + 8
        if kind >> 16:  # a small element shares its eight bytes with its tag
            kind, size, start = kind & 0xFFFF, kind >> 16, position + 4
        if kind in _RESERVED or kind > _LAST_TYPE or kind == _COMPRESSED or start + size > len(elements):
            raise ValueError("an element is broken")
        kinds.append(kind)
        bodies.append(elements[start : start + size])
        if kind == _MATRIX:
            _check_elements(bodies[-1], order, in_matrix=True)
        position = (start + size + 7) // 8 * 8
    if in_matrix and bodies:
        _check_matrix(kinds, bodies, order, len(elements))


def _check_matrix(kinds: list[int], bodies: list[memoryview], order: str, size: int) -> None:
    """Raise a `ValueError` unless the elements are a matrix's flags, shape and name, followed by its values."""
    flags, _ = struct.unpack(f"{order}II", bodies[0])
    family, is_complex = flags & 0xFF, bool(flags & 0x800)
    if family >= _FUNCTION:
        return
    shape = np.frombuffer(bodies[1], f"{order}i4")
    if size % 8 or len(shape) < 2 or (shape < 0).any() or (family <= _TEXT and shape.prod(dtype=float) > size):
        raise ValueError("the shape of an array is broken")
    if family >= _TEXT and (_MATRIX in kinds or len(bodies) != (6 if family == _SPARSE else 4) + is_complex):
        raise ValueError("the values of an array are broken")
