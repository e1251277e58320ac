"""Loads MAT files of versions 5 to 7 through SciPy, after checking what SciPy does not.

SciPy would unpack any amount of compressed data, and it crashes the process on some damaged files. So the file is
unpacked here, within the size limit, and its structure is checked first.

After a header of 128 bytes, a file is a sequence of elements. Each is a tag (its type and its size, 4 bytes each) and
a body, padded to a multiple of 8 bytes. A variable is a matrix element, whose body consists of further elements:

    matrix: flags, shape, name, real values, imaginary values (if complex)
    compressed: a matrix element, packed by zlib
"""

import io
import struct
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from rnbench.io import size_limits

HEADER_BYTES = 128
_TAG_BYTES = 8
# The prefix for `struct`, by the last two bytes of the header.
_BYTE_ORDERS = {b"IM": "<", b"MI": ">"}

# The codes of element types.
_MATRIX_TYPE = 14
_COMPRESSED_TYPE = 15
_LAST_TYPE = 18
_RESERVED_TYPES = (0, 8, 10, 11)

# The codes of a matrix's class. Cells, structs and objects come before text, and numbers after sparse matrices.
_TEXT_CLASS = 4
_SPARSE_CLASS = 5
_FUNCTION_CLASS = 16
# The bits of a matrix's flags.
_CLASS_MASK = 0xFF
_COMPLEX_FLAG = 0x800


def load(path: Path) -> dict[str, Any]:
    """Return the variables, with structs as dicts, arrays of structs as lists, and no dimensions of length one."""
    from scipy.io import loadmat

    content = _unpack_and_check(path.read_bytes())
    variables = loadmat(io.BytesIO(content), simplify_cells=True)
    # No variable's name starts with an underscore. SciPy gives such names to the file's own records.
    return {name: value for name, value in variables.items() if not name.startswith("_")}


def _unpack_and_check(content: bytes) -> bytes:
    """Return the content of a file without compression. Raise a `ValueError` if its structure is damaged."""
    byte_order = _BYTE_ORDERS.get(content[HEADER_BYTES - 2 : HEADER_BYTES])
    if not byte_order:
        raise ValueError("it lacks the header that `save -v7` writes")
    pieces = [content[:HEADER_BYTES]]
    offset = HEADER_BYTES
    total_unpacked_size = 0
    while offset < len(content):
        element_type, size = struct.unpack_from(f"{byte_order}II", content, offset)
        element = content[offset : offset + _TAG_BYTES + size]
        if element_type == _COMPRESSED_TYPE:
            # The tag of the packed element gives its size, so only the tag is unpacked at first.
            packed = element[_TAG_BYTES:]
            inner_tag = zlib.decompressobj().decompress(packed, _TAG_BYTES)
            (unpacked_size,) = struct.unpack_from(f"{byte_order}I", inner_tag, offset=4)
            total_unpacked_size += unpacked_size
            size_limits.check(total_unpacked_size, size_limits.FILE_BYTES, "bytes when unpacked")
            element = zlib.decompressobj().decompress(packed, _TAG_BYTES + unpacked_size)
        _check_elements(memoryview(element), byte_order)
        pieces.append(element)
        offset += _TAG_BYTES + size
    return b"".join(pieces)


def _check_elements(content: memoryview, byte_order: str, is_matrix_body: bool = False) -> None:
    """Raise a `ValueError` unless these bytes are a sequence of complete elements of known types."""
    element_types = []
    bodies = []
    offset = 0
    while offset < len(content):
        element_type, size = struct.unpack_from(f"{byte_order}II", content, offset)
        body_start = offset + _TAG_BYTES
        if element_type >> 16:
            # A small element packs its size and its type into the first 4 bytes, and its body into the next 4.
            size = element_type >> 16
            element_type &= 0xFFFF
            body_start = offset + 4
        body_end = body_start + size
        # Compression is allowed only at the top level of the file, where it has already been undone.
        is_allowed = element_type <= _LAST_TYPE and element_type not in (*_RESERVED_TYPES, _COMPRESSED_TYPE)
        if not is_allowed or body_end > len(content):
            raise ValueError("an element is broken")
        body = content[body_start:body_end]
        if element_type == _MATRIX_TYPE:
            _check_elements(body, byte_order, is_matrix_body=True)
        element_types.append(element_type)
        bodies.append(body)
        offset = (body_end + 7) // 8 * 8  # the next multiple of 8
    if is_matrix_body and bodies:
        _check_matrix(element_types, bodies, byte_order, len(content))


def _check_matrix(element_types: list[int], bodies: list[memoryview], byte_order: str, size: int) -> None:
    """Raise a `ValueError` unless the elements are a matrix's flags, shape and name, followed by its values.

    Args:
        element_types: The type of each element in the matrix.
        bodies: The body of each element.
        byte_order: "<" or ">".
        size: The size of all the elements together, in bytes.
    """
    flags, _ = struct.unpack(f"{byte_order}II", bodies[0])
    matrix_class = flags & _CLASS_MASK
    # Function handles and the classes after them have other layouts, which are not checked.
    if matrix_class >= _FUNCTION_CLASS:
        return
    shape = np.frombuffer(bodies[1], f"{byte_order}i4")
    # Each cell, struct or character takes at least one byte.
    has_too_many_items = matrix_class <= _TEXT_CLASS and shape.prod(dtype=float) > size
    if size % 8 or len(shape) < 2 or (shape < 0).any() or has_too_many_items:
        raise ValueError("the shape of an array is broken")

    # Text and numbers have a fixed number of elements. Cells, structs and objects hold any number of inner matrices.
    if matrix_class >= _TEXT_CLASS:
        expected_elements = 4  # the flags, shape, name and real values
        if matrix_class == _SPARSE_CLASS:
            expected_elements += 2  # the indices of rows and columns
        if flags & _COMPLEX_FLAG:
            expected_elements += 1
        if _MATRIX_TYPE in element_types or len(bodies) != expected_elements:
            raise ValueError("the values of an array are broken")
