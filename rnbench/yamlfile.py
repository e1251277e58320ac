"""Reads a YAML file into a validated model, with errors that name the place and the fix."""

import re
from pathlib import Path
from typing import Any, TypeVar

import pydantic
import yaml

from rnbench.errors import InputError, unknown

Model = TypeVar("Model", bound=pydantic.BaseModel)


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
        return value


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            # PyYAML would keep the last of two equal keys without a word.
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(problem=f"{key.value!r} is given twice", problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


# YAML 1.1 reads 1e-3 as text.
_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"[-+]?\d+\.?\d*[eE][-+]?\d+$"), list("-+0123456789")
)


def read(path: Path) -> Any:
    try:
        with path.open("rb") as file:
            return yaml.load(file, _Loader)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not valid YAML: {error}") from error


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
