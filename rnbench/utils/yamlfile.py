"""Reads the YAML 1.2 files that users write, and validates their content with pydantic.

Users write two kinds: a suite lists the data and the machine-learning models to compare, and a manifest describes the
measurement files to import.

Both are read in two steps: `read` gives plain dictionaries and lists, and `validate` turns those into a pydantic model.
Both steps raise an `InputError` that says where the problem is and how to fix it.
"""

import io
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, Literal, TypeVar, get_args, get_origin

import pydantic
from ruamel.yaml import YAML, MappingNode, ScalarNode, SequenceNode
from ruamel.yaml.error import YAMLError

from rnbench.utils.errors import InputError, unknown_name_message

Model = TypeVar("Model", bound=pydantic.BaseModel)

# The largest file, in bytes. It is far more than a person writes, and bounds the time that parsing takes.
MAX_BYTES = 1_000_000
# The largest number of values after aliases are expanded. Nested aliases can make a small file exponentially large.
MAX_VALUES = 200_000

# The parser gives every value a tag that decides its type, such as "tag:yaml.org,2002:bool".
_TAG_PREFIX = "tag:yaml.org,2002:"
# In a suite, the value of one of these keys is a name or a sentence, even if it looks like a number or a Boolean.
_TEXT_KEYS = ("name", "variant", "model", "description", "note", "data", "extends")
# YAML 1.2 reads these words as text, but people who write them mean true or false.
_BOOLEAN_WORDS = ("yes", "no", "on", "off")


class StrictModel(pydantic.BaseModel):
    """A pydantic model that refuses unknown keys, and accepts its keys and `Literal` choices in any letter case."""

    model_config = pydantic.ConfigDict(frozen=True, allow_inf_nan=False, str_strip_whitespace=True)

    @pydantic.model_validator(mode="before")
    @classmethod
    def _known_keys(cls, value: Any) -> Any:
        """Correct the spelling of keys and choices, and refuse keys that are not fields."""
        if not isinstance(value, dict):
            return value
        fields = with_known_keys(value, cls.model_fields)
        unknown_keys = [key for key in fields if key not in cls.model_fields]
        if unknown_keys:
            raise ValueError(" ".join(unknown_name_message("key", key, cls.model_fields) for key in unknown_keys))
        for key in fields:
            annotation = cls.model_fields[key].annotation
            if get_origin(annotation) is Literal:
                fields[key] = known_spelling(fields[key], get_args(annotation))
        return fields


def known_spelling(typed: Any, known: Collection[Any]) -> Any:
    """Return the known name that a user meant, such as `lr_decay` for `Lr Decay`.

    A value that is itself known, that matches no known name, or that is not text is returned unchanged.
    """
    if not isinstance(typed, str) or typed in known:
        return typed
    spellings = (typed.lower(), typed.lower().replace(" ", "_"))
    for name in known:
        if str(name).lower() in spellings:
            return name
    return typed


def with_known_keys(fields: Mapping[Any, Any], known: Collection[str]) -> dict[Any, Any]:
    """Return a copy of a mapping in which every key has its known spelling.

    Raises:
        InputError: If two keys are spellings of the same name.
    """
    keys = [known_spelling(key, known) for key in fields]
    if len(set(keys)) < len(keys):
        raise InputError(f"{max(keys, key=keys.count)!r} is given twice.")
    return dict(zip(keys, fields.values(), strict=True))


def read(path: Path, *, as_text: bool = False) -> Any:
    """Read a YAML file in any common encoding.

    Args:
        path: The file.
        as_text: Whether all values stay text, so that a name such as `no` or `1.10` is kept as it was typed. This
            suits a pydantic model that states the type of every value. It is wrong for a suite, whose settings are
            passed to users' functions and so must get their types from YAML.

    Returns:
        Plain dictionaries, lists and scalars, or None for an empty file.
    """
    try:
        stream = io.StringIO(_read_text(path))
        stream.name = path.name  # The parser names the stream in its messages.
        yaml = YAML(typ="safe", pure=True)
        # The file is parsed to a tree of nodes first, so that their types can be changed before they become values.
        root = yaml.compose(stream)
        if root is None:
            return None
        _set_scalar_types(root, as_text)
        return yaml.constructor.construct_document(root)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except (YAMLError, ValueError, TypeError, RecursionError) as error:
        raise InputError(f"{path} is not valid YAML: {_explain_parser_error(error)}") from error


def _read_text(path: Path) -> str:
    """Decode a file, without trailing white space and with ordinary spaces in place of no-break spaces.

    No-break spaces come with text that is copied from web pages, and YAML does not accept them as indentation.
    """
    from rnbench.utils.text import decode

    with path.open("rb") as file:
        content = file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise InputError(f"It is larger than the limit of {MAX_BYTES:,} bytes.")
    return "".join(line.rstrip().replace("\xa0", " ") + "\n" for line in decode(content).splitlines())


def _explain_parser_error(error: Exception) -> str:
    """Return the parser's message, without its advice to programmers on how to suppress the check."""
    cause = str(error).partition("To suppress")[0].strip()
    cause = cause.replace("found duplicate key", "given twice:")
    if r"'\t'" in cause:
        return f"{cause} Indent with spaces, not tabs."
    return cause


def _set_scalar_types(root: Any, as_text: bool) -> None:
    """Change the tags in a tree of YAML nodes, so that names and dates stay text and `yes` and `no` are Booleans.

    A node's `value` holds the (key, value) pairs of a mapping, the items of a sequence, or the text of a scalar. Quoted
    scalars are text already, and null values stay None, so neither is changed.
    """
    queue = [(root, as_text)]  # It grows during the loop, which therefore visits the tree breadth first.
    for node, is_text in queue:
        if len(queue) > MAX_VALUES:
            raise YAMLError(f"with its aliases written out it holds more than {MAX_VALUES:,} values")
        if isinstance(node, MappingNode):
            queue += [(value, as_text or _is_text_key(key)) for key, value in node.value]
        elif isinstance(node, SequenceNode):
            queue += [(item, as_text) for item in node.value]
        elif node.style is None and node.tag != f"{_TAG_PREFIX}null":  # A scalar with a style is quoted or a block.
            if is_text or node.tag == f"{_TAG_PREFIX}timestamp":
                node.tag = f"{_TAG_PREFIX}str"
            elif node.value.lower() in _BOOLEAN_WORDS:
                node.tag = f"{_TAG_PREFIX}bool"


def _is_text_key(key: Any) -> bool:
    return isinstance(key, ScalarNode) and key.value.lower() in _TEXT_KEYS


def validate(model: type[Model], value: Any, source: object) -> Model:
    """Convert a value to a pydantic model, and report all of its problems at once.

    Args:
        model: The class of the result.
        value: What was read from a file or given as options.
        source: Where the value came from, such as a path. The error message begins with it.
    """
    try:
        return model.model_validate(value)
    except pydantic.ValidationError as error:
        problems = []
        for problem in error.errors():
            location = ".".join(map(str, problem["loc"]))
            message = problem["msg"].removeprefix("Value error, ")
            problems.append(f"{location}: {message}" if location else message)
        raise InputError(f"{source}: " + "\n  ".join(problems)) from error
