"""Reads a YAML 1.2 file into a validated model, with errors that name the place and the fix."""

import io
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, Literal, TypeVar, get_args, get_origin

import pydantic
from ruamel.yaml import YAML, MappingNode, ScalarNode, SequenceNode
from ruamel.yaml.error import YAMLError

from rnbench.utils.errors import InputError, unknown

Model = TypeVar("Model", bound=pydantic.BaseModel)

MAX_BYTES, MAX_VALUES = 1_000_000, 200_000
_TAG = "tag:yaml.org,2002:"
_NAMING_KEYS = ("name", "variant", "model", "description", "note", "data", "extends")


class Strict(pydantic.BaseModel):
    """A model that refuses misspelt keys. Its keys and its fixed choices may be typed in any case."""

    model_config = pydantic.ConfigDict(frozen=True, allow_inf_nan=False, str_strip_whitespace=True)

    @pydantic.model_validator(mode="before")
    @classmethod
    def _known_keys(cls, value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        fields = respelled(value, cls.model_fields)
        if strays := [unknown("key", key, cls.model_fields) for key in fields if key not in cls.model_fields]:
            raise ValueError(" ".join(strays))
        kinds = {key: cls.model_fields[key].annotation for key in fields}
        choices = {key: get_args(kind) for key, kind in kinds.items() if get_origin(kind) is Literal}
        return fields | {key: spelled(fields[key], own) for key, own in choices.items()}


def spelled(typed: Any, known: Collection[Any]) -> Any:
    """`Lr Decay` is `lr_decay` if that is known and it is not. Anything else stays as it was typed."""
    alike = (name for name in known if str(name).lower() in (str(typed).lower(), str(typed).lower().replace(" ", "_")))
    return typed if not isinstance(typed, str) or typed in known else next(alike, typed)


def respelled(fields: Mapping[Any, Any], known: Collection[str]) -> dict[Any, Any]:
    """The same values, with each key `spelled` as it is known."""
    keys = [spelled(key, known) for key in fields]
    if len(set(keys)) < len(keys):
        raise InputError(f"{max(keys, key=keys.count)!r} is given twice.")
    return dict(zip(keys, fields.values(), strict=True))


def read(path: Path, *, as_text: bool = False) -> Any:
    """With `as_text`, values stay text, for a model that gives each its type: a name may be `no` or `1.10`."""
    from rnbench.utils.text import decode

    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise InputError(f"It is larger than the limit of {MAX_BYTES:,} bytes.")
        stream = io.StringIO(
            "".join(line.rstrip().replace("\xa0", " ") + "\n" for line in decode(content).splitlines())
        )
        stream.name, yaml = path.name, YAML(typ="safe", pure=True)
        root = yaml.compose(stream)
        return root and yaml.constructor.construct_document(_typed(root, as_text))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except (YAMLError, ValueError, TypeError, RecursionError) as error:
        cause = str(error).partition("To suppress")[0].strip().replace("found duplicate key", "given twice:")
        hint = " Indent with spaces, not tabs." if r"'\t'" in cause else ""
        raise InputError(f"{path} is not valid YAML: {cause}{hint}") from error


def _typed(root: Any, as_text: bool) -> Any:
    """Names and dates stay text, and `yes` and `no` are what people mean by them."""
    pending = [(root, as_text)]
    for count, (node, is_name) in enumerate(pending):
        if max(count, len(pending)) > MAX_VALUES:
            raise YAMLError(f"with its aliases written out it holds more than {MAX_VALUES:,} values")
        if isinstance(node, MappingNode):
            naming = (isinstance(key, ScalarNode) and key.value.lower() in _NAMING_KEYS for key, _ in node.value)
            pending += [(value, as_text or names) for (_, value), names in zip(node.value, naming, strict=True)]
        elif isinstance(node, SequenceNode):
            pending += [(item, as_text) for item in node.value]
        elif node.style is None and node.tag != f"{_TAG}null":
            if is_name or node.tag == f"{_TAG}timestamp":
                node.tag = f"{_TAG}str"
            elif node.value.lower() in ("yes", "no", "on", "off"):
                node.tag = f"{_TAG}bool"
    return root


def validate(model: type[Model], value: Any, source: object) -> Model:
    """Check a value against a model, reporting every problem at once. Messages begin with its `source`."""
    try:
        return model.model_validate(value)
    except pydantic.ValidationError as error:
        problems = [
            ": ".join(filter(None, [".".join(map(str, item["loc"])), item["msg"].removeprefix("Value error, ")]))
            for item in error.errors()
        ]
        raise InputError(f"{source}: " + "\n  ".join(problems)) from error
