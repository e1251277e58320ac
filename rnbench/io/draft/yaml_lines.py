"""Writes the lines of YAML that a draft is made of. They are written as text so that they can carry comments.

A draft is a proposed manifest, the YAML file that tells `rnbench import` how to read a folder of measurements. A
`Sheet` says where its table of prototype vehicles (`build_sheet`) or of measurements (`run_sheet`) is.
"""

import json
import os
import re
from collections.abc import Iterable
from pathlib import Path

from rnbench.io.manifest import BLANK, Sheet
from rnbench.utils.names import printable

# Text that starts with a letter or a digit, does not end with a space, and has no character that YAML reserves.
_PLAIN_TEXT = re.compile(r"[^\W_][\w ./'()+-]*(?<! )")


def relative_path(path: Path, base: Path) -> str:
    """Return a path as a manifest in the folder `base` writes it."""
    return Path(os.path.relpath(path, base)).as_posix()


def quoted(text: str) -> str:
    """Return a text as a YAML value, in quotes only if it needs them."""
    if _PLAIN_TEXT.fullmatch(text) and text.lower() != "null":
        return text
    return json.dumps(text, ensure_ascii=not text.isprintable())


def flow_list(texts: Iterable[str]) -> str:
    """Return texts as a YAML list on one line, such as `[road, speed]`."""
    return f"[{', '.join(map(quoted, texts))}]"


def comment_line(text: str) -> str:
    """Return a comment. Line breaks in the text become spaces."""
    return f"# {printable(text)}"


def key_line(key: str, value: str, comment: str = "") -> str:
    """Return a key with its value, which is already YAML, and the comment if there is one."""
    return f"{key}: {value}  {comment_line(comment)}" if comment else f"{key}: {value}"


def fill_in_line(key: str, hint: str) -> str:
    """Return a key whose value the user must fill in, written FILL_IN, with a hint on how."""
    return key_line(key, BLANK, hint)


def list_item(lines: list[str]) -> list[str]:
    """Indent lines as one item of a list, under the key above them."""
    return [f"  - {lines[0]}", *(f"    {line}" for line in lines[1:])]


def sheet_lines(key: str, sheet: Sheet) -> list[str]:
    """Write `build_sheet` or `run_sheet`, with the sheet's encoding if it has one."""
    if sheet.encoding:
        return [f"{key}:", f"  file: {quoted(sheet.file)}", f"  encoding: {quoted(sheet.encoding)}"]
    return [key_line(key, quoted(sheet.file))]
