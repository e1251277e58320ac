"""Reads a YAML file into a validated model, with errors that name the place and the fix."""

import io
import re
from pathlib import Path
from typing import Any, Literal, TypeVar, get_args, get_origin

import pydantic
import yaml

from rnbench.errors import InputError, unknown

Model = TypeVar("Model", bound=pydantic.BaseModel)

MAX_BYTES, MAX_VALUES = 1_000_000, 200_000
_TAG = "tag:yaml.org,2002:"
_NAMING_KEYS = ("name", "variant", "model", "description", "note", "data", "extends")


class Strict(pydantic.BaseModel):
    """A model that refuses misspelt keys."""

    model_config = pydantic.ConfigDict(frozen=True, allow_inf_nan=False, str_strip_whitespace=True)

    @pydantic.model_validator(mode="before")
    @classmethod
    def _known_keys(cls, value: Any) -> Any:
        if isinstance(value, dict):
            strays = [unknown("key", key, cls.model_fields) for key in value if key not in cls.model_fields]
            if strays:
                raise ValueError(" ".join(strays))
            return {key: _as_choice(cls.model_fields[key].annotation, item) for key, item in value.items()}
        return value


def _as_choice(annotation: Any, typed: Any) -> Any:
    """`Adam` is `adam` where the choices are fixed."""
    choices = get_args(annotation) if get_origin(annotation) is Literal and isinstance(typed, str) else ()
    return next((choice for choice in choices if str(choice).lower() == typed.lower()), typed)


class _Loader(yaml.SafeLoader):
    def compose_node(self, parent: yaml.Node | None, index: Any) -> Any:
        """`index` is the key of the value that comes next. It is None when a key comes next."""
        node = super().compose_node(parent, index)
        if isinstance(node, yaml.ScalarNode) and node.style is None:
            if index is None and isinstance(parent, yaml.MappingNode):
                node.value = _as_key(node.value)
            elif isinstance(index, yaml.ScalarNode) and index.value in _NAMING_KEYS and node.tag != f"{_TAG}null":
                node.tag = f"{_TAG}str"
        return node

    def construct_document(self, node: yaml.Node) -> Any:
        pending = [node]
        for _ in range(MAX_VALUES):
            if not pending:
                return super().construct_document(node)
            if isinstance(inner := pending.pop(), yaml.MappingNode):
                _check_keys_differ(inner)
                pending += [value for _, value in inner.value]
            elif isinstance(inner, yaml.SequenceNode):
                pending += inner.value
        raise yaml.YAMLError(f"with its aliases written out it holds more than {MAX_VALUES:,} values")


class _TextLoader(_Loader):
    """Leaves every value as it was typed."""


def _as_key(typed: str) -> str:
    """`Epochs` and `EPOCHS` are `epochs`. A model's arguments `C` and `hiddenSize` stay, as does a key in quotes."""
    if len(typed) > 1 and typed in (typed.upper(), typed.capitalize(), typed.title(), typed.lower()):
        return typed.lower().replace(" ", "_")
    return typed


def _check_keys_differ(node: yaml.MappingNode) -> None:
    """PyYAML would keep the last of two equal keys without a word."""
    seen = set()
    for key, _ in node.value:
        if (name := key.value if isinstance(key, yaml.ScalarNode) else id(key)) in seen:
            raise yaml.MarkedYAMLError(problem=f"{name!r} is given twice", problem_mark=key.start_mark)
        seen.add(name)


def _as_typed(loader: _Loader, node: yaml.ScalarNode) -> str:
    return str(node.value)


def _integer(loader: yaml.SafeLoader, node: yaml.ScalarNode) -> int | str:
    return int(node.value) if re.fullmatch(r"[-+]?\d+(_\d+)*", node.value) else str(node.value)


# YAML 1.1 reads 1e-3 and 08 as text, 010 as 8, 1:30 as 90, and 2024-01-02 as a date.
_Loader.add_implicit_resolver(f"{_TAG}float", re.compile(r"[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+$"), list("-+.0123456789"))
_Loader.add_implicit_resolver(f"{_TAG}int", re.compile(r"[-+]?\d+$"), list("-+0"))
_Loader.add_constructor(f"{_TAG}int", _integer)
_Loader.add_constructor(f"{_TAG}timestamp", _as_typed)
for _kind in ("bool", "int", "float"):
    _TextLoader.add_constructor(f"{_TAG}{_kind}", _as_typed)


def read(path: Path, *, as_text: bool = False) -> Any:
    """With `as_text`, values stay text, for a model that gives each its type: a name may be `no` or `1.10`."""
    from rnbench.text import decode

    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise InputError(f"It is larger than the limit of {MAX_BYTES:,} bytes.")
        lines = [line.rstrip().replace("\xa0", " ") for line in decode(content).splitlines()]
        stream = io.StringIO("\n".join(lines) + "\n")
        stream.name = path.name
        return yaml.load(stream, _TextLoader if as_text else _Loader)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        hint = " Indent with spaces, not tabs." if r"'\t'" in str(error) else ""
        raise InputError(f"{path} is not valid YAML: {error}{hint}") from error


def validate(model: type[Model], value: Any, source: object) -> Model:
    """Check a value against a model, reporting every problem at once."""
    try:
        return model.model_validate(value)
    except pydantic.ValidationError as error:
        problems = [
            ": ".join(filter(None, [".".join(map(str, item["loc"])), item["msg"].removeprefix("Value error, ")]))
            for item in error.errors()
        ]
        raise InputError(f"{source}: " + "\n  ".join(problems)) from error
