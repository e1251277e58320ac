"""Helpers for loaded MATLAB values, in which one struct or text stands where a list of them could."""

from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np

Struct: TypeAlias = dict[str, Any]


def items(value: Any) -> list[Any]:
    """The items of a cell array or an array of structs. Anything else is one item."""
    if isinstance(value, list):
        return [item for inner in value for item in items(inner)]
    if isinstance(value, np.ndarray) and value.dtype.kind in "OU" and not value.dtype.names:
        return items(value.ravel().tolist()) or [""]
    return [value]


def text_of(struct: Struct, field: str) -> str:
    """The text in a field, which is empty if the field is missing or holds anything else."""
    value = struct.get(field)
    return value.strip() if isinstance(value, str) else ""


def is_numbers(value: Any) -> bool:
    """Whether a value is an array of more than one number."""
    return isinstance(value, np.ndarray) and value.dtype.kind in "fiuc" and value.size > 1


def named_items(struct: Struct) -> Iterator[tuple[str, Any]]:
    """Each field's name and value, with a numbered name for each item of a cell array or an array of structs."""
    for name, value in struct.items():
        own = items(value)
        for number, item in enumerate(own, 1):
            yield name if len(own) == 1 else f"{name} {number}", item


def inner_structs(struct: Struct) -> list[tuple[str, Struct]]:
    """The structs directly inside a struct, with their names."""
    return [(name, item) for name, item in named_items(struct) if isinstance(item, dict)]
