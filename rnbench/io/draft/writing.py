"""The pieces of YAML that a draft is written in, by hand so that it can carry comments."""

import json
import os
import re
from pathlib import Path

from rnbench.io.manifest import BLANK
from rnbench.utils.names import printable


def relative(path: Path, base: Path) -> str:
    """A path as a manifest in the folder `base` writes it."""
    return Path(os.path.relpath(path, base)).as_posix()


def quoted(name: str) -> str:
    """A name as YAML, in quotes only if it needs them."""
    is_plain = re.fullmatch(r"[^\W_][\w ./'()+-]*(?<! )", name) and name.lower() != "null"
    return name if is_plain else json.dumps(name, ensure_ascii=not name.isprintable())


def remark(words: str) -> str:
    """A comment on a line of its own."""
    return f"# {printable(words)}"


def line(key: str, value: str, comment: str = "") -> str:
    """A key with its value, which is already YAML, and perhaps a comment."""
    return f"{key}: {value}  {remark(comment)}" if comment else f"{key}: {value}"


def blank(key: str, choices: str) -> str:
    """A key whose value the user must choose."""
    return line(key, BLANK, choices)


def indented(lines: list[str]) -> list[str]:
    """The lines as the value of the key above them."""
    return [f"  {each}" for each in lines]


def item(lines: list[str]) -> list[str]:
    """The lines as one item of a list under the key above them."""
    return [f"  - {lines[0]}", *indented(indented(lines[1:]))]
