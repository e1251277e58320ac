"""Gives uniform access to the variables that were loaded from a MAT file.

A MATLAB struct is loaded as a dict, and a cell array or an array of structs as a list or an array of objects. Loading
drops dimensions of length one, so a single struct or text can stand wherever a list of them could.
"""

from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np

Struct: TypeAlias = dict[str, Any]


def as_list(value: Any) -> list[Any]:
    """Return the items of a cell array or an array of structs as a flat list. Any other value is a single item."""
    if isinstance(value, list):
        return [item for element in value for item in as_list(element)]
    if isinstance(value, np.ndarray):
        # In NumPy, the kind "O" is Python objects and "U" is text. An array with named fields stays one item.
        holds_objects_or_text = value.dtype.kind in "OU" and not value.dtype.names
        if holds_objects_or_text:
            # An empty text is loaded as an empty array.
            return as_list(value.ravel().tolist()) or [""]
    return [value]


def text_field(struct: Struct, field: str) -> str:
    """Return the text in a field, or an empty string if the field is missing or holds anything else."""
    value = struct.get(field)
    return value.strip() if isinstance(value, str) else ""


def is_numeric_array(value: Any) -> bool:
    """Return whether a value is an array of at least two real or complex numbers."""
    return isinstance(value, np.ndarray) and value.dtype.kind in "fiuc" and value.size > 1


def named_items(struct: Struct) -> Iterator[tuple[str, Any]]:
    """Yield each field's name and value. A list yields its items one by one, as "name 1", "name 2" and so on."""
    for name, value in struct.items():
        items = as_list(value)
        if len(items) == 1:
            yield name, items[0]
        else:
            for number, item in enumerate(items, 1):
                yield f"{name} {number}", item


def inner_structs(struct: Struct) -> list[tuple[str, Struct]]:
    """Return the structs directly inside a struct, with their names."""
    return [(name, item) for name, item in named_items(struct) if isinstance(item, dict)]
