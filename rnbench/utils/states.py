"""Converts dataclasses of arrays to and from states, the form in which model files store what was learnt.

A state is a flat mapping from keys to real arrays. `to_state` and `from_state` follow the type annotations of a
dataclass:

    Field                  Keys
    name: Array            "name"
    name: SomeDataclass    "name/..." for each key of the nested dataclass
    name: Mapping[K, V]    "name/k" for each entry, where K is int or str and V is any type in this table
    name: V | None         as V, and no keys for None

Stored keys must never change, or existing files stop loading. To rename a field, keep its key by annotating it as
`Annotated[Array, Stored("old key")]`.
"""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, fields, is_dataclass
from types import NoneType
from typing import Annotated, Any, Self, TypeVar, get_args, get_origin, get_type_hints

import numpy as np

from rnbench.utils.arrays import Array

_Dataclass = TypeVar("_Dataclass")


@dataclass(frozen=True)
class Stored:
    """Says how one field of a dataclass is stored, where that differs from the default.

    Attributes:
        key: The field's key, or the prefix of its keys. By default, the field's name. With "", the keys of a nested
            value get no prefix.
        is_complex: Whether the arrays are complex. Files have no complex type, so they are stored as real and
            imaginary parts, [..., 2].
        write: For a value with a format of its own, the function that converts it to a state.
        read: The inverse of `write`.
    """

    key: str | None = None
    is_complex: bool = False
    write: Callable[[Any], Mapping[str, Array]] | None = None
    read: Callable[[Mapping[str, Array]], Any] | None = None


class Storable:
    """A base class that gives a dataclass the `state` method by which a trained model is saved, and its inverse."""

    def state(self) -> dict[str, Array]:
        """Return all fields as a flat mapping of real arrays."""
        return to_state(self)

    @classmethod
    def restored(cls, state: Mapping[str, Array]) -> Self:
        """Rebuild the object that returned this `state`."""
        return from_state(cls, state)


def to_state(instance: object, without: Collection[str] = ()) -> dict[str, Array]:
    """Flatten a dataclass into a state, apart from the fields named in `without`. The arrays are not copied."""
    state: dict[str, Array] = {}
    for name, key, annotation, stored in _stored_fields(type(instance)):
        if name not in without:
            state |= _write(getattr(instance, name), key, annotation, stored)
    return state


def from_state(kind: type[_Dataclass], state: Mapping[str, Array], **given: Any) -> _Dataclass:
    """Rebuild a dataclass from the result of `to_state`.

    Args:
        kind: The dataclass.
        state: Its arrays. Keys that belong to no field are ignored.
        **given: Values of fields that are not to be read from the state.

    Raises:
        KeyError: If the state lacks an array.
    """
    values = dict(given)
    for name, key, annotation, stored in _stored_fields(kind):
        if name not in given:
            values[name] = _read(state, key, annotation, stored)
    return kind(**values)


def prefixed(prefix: str, state: Mapping[str, Array]) -> dict[str, Array]:
    """Put "prefix/" before every key, so that the state can be merged with others. An empty prefix adds nothing."""
    start = f"{prefix}/" if prefix else ""
    return {start + key: array for key, array in state.items()}


def section(prefix: str, state: Mapping[str, Array]) -> dict[str, Array]:
    """Select the keys that start with "prefix/", and remove that start. This is the inverse of `prefixed`."""
    start = f"{prefix}/" if prefix else ""
    return {key.removeprefix(start): array for key, array in state.items() if key.startswith(start)}


def as_real(values: Array) -> Array:
    """Return complex numbers as their real and imaginary parts, [..., 2]."""
    return np.ascontiguousarray(values)[..., None].view(values.real.dtype)


def from_real(values: Array) -> Array:
    """Return the complex numbers that have the real and imaginary parts `values` [..., 2]."""
    return np.ascontiguousarray(values).view(np.result_type(values, 1j))[..., 0]


def _stored_fields(kind: Any) -> Iterator[tuple[str, str, Any, Stored]]:
    """Yield the name, the key, the type and the storage options of each field of a dataclass."""
    annotations = get_type_hints(kind, include_extras=True)
    for field in fields(kind):
        annotation = annotations[field.name]
        stored = Stored()
        if get_origin(annotation) is Annotated:
            annotation, stored = get_args(annotation)
        key = field.name if stored.key is None else stored.key
        yield field.name, key, annotation, stored


def _write(value: Any, key: str, annotation: Any, stored: Stored) -> dict[str, Array]:
    """Return the entries that store one value under `key`.

    `annotation` is the value's declared type. Its `get_args` are (V, None) for `V | None`, and (K, V) for a mapping.
    """
    if stored.write:
        return prefixed(key, stored.write(value))
    if _is_optional(annotation):
        return {} if value is None else _write(value, key, get_args(annotation)[0], stored)
    if is_dataclass(annotation):
        return prefixed(key, to_state(value))
    if get_origin(annotation) is Mapping:
        entries: dict[str, Array] = {}
        for item_key, item in value.items():
            entries |= _write(item, str(item_key), get_args(annotation)[1], stored)
        return prefixed(key, entries)
    return {key: as_real(value) if stored.is_complex else value}


def _read(state: Mapping[str, Array], key: str, annotation: Any, stored: Stored) -> Any:
    """Return the value that `_write` stored under `key`."""
    if stored.read:
        return stored.read(section(key, state))
    if _is_optional(annotation):
        is_stored = key in state or bool(section(key, state))
        return _read(state, key, get_args(annotation)[0], stored) if is_stored else None
    if isinstance(annotation, type) and is_dataclass(annotation):
        return from_state(annotation, section(key, state))
    if get_origin(annotation) is Mapping:
        return _read_mapping(section(key, state), annotation, stored)
    return from_real(state[key]) if stored.is_complex else state[key]


def _read_mapping(entries: Mapping[str, Array], annotation: Any, stored: Stored) -> dict[Any, Any]:
    """Rebuild a mapping from its entries, sorted by key, because a file does not keep the order."""
    key_type, item_type = get_args(annotation)
    item_keys = set(entries)
    if item_type != Array:  # a nested item has many entries, which share the first part of their keys
        item_keys = {key.partition("/")[0] for key in entries}
    return {key_type(key): _read(entries, key, item_type, stored) for key in sorted(item_keys, key=key_type)}


def _is_optional(annotation: Any) -> bool:
    """Return whether the annotation has the form `SomeType | None`."""
    return get_args(annotation)[1:] == (NoneType,)
