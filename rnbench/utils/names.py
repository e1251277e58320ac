"""Users' names: when two mean the same thing, and how to show them safely."""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache

_HYPHEN = re.compile(r"(?<=\w)-(?=\w\w|\d)")  # not the sign of a direction, as in Hub-Z
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")

_FULL_WIDTH_OFFSET = 0xFEE0  # from an ASCII character to its full-width form in Unicode
_HALF_WIDTH = {code + _FULL_WIDTH_OFFSET: code for code in range(0x21, 0x7F)} | str.maketrans("【】", "()")


def half_width(text: str) -> str:
    """Replace the full-width brackets, digits and letters of East Asian keyboards by their ASCII forms.

    Unlike Unicode normalisation, this keeps the position of every character, so a match can be cut from the original.
    """
    return text.translate(_HALF_WIDTH)


@lru_cache(maxsize=4096)
def key(name: str) -> str:
    """Letter case, spacing and the leading zeros that spreadsheets drop make no difference."""
    words = unicodedata.normalize("NFKC", name).casefold().replace("_", " ").replace("\u2019", "'").split()
    return re.sub(r"(?<![\d.,])0+(?=\d)", "", " ".join(words)).removesuffix(".")


def find(name: str, known: Sequence[str]) -> int | None:
    """Where a name is among the `known`: as it is written or, if only one fits, by its `key` with hyphens as spaces."""
    if name in known:
        return known.index(name)
    alike = [index for index, each in enumerate(known) if key(_HYPHEN.sub(" ", each)) == key(_HYPHEN.sub(" ", name))]
    return alike[0] if len(alike) == 1 else None


def natural(name: str) -> list[str]:
    """A sort key that puts run 2 before run 10."""
    return [piece.zfill(20) if piece.isdigit() else piece for piece in re.split(r"(\d+)", key(name))]


def printable(text: object) -> str:
    """Text on one line, without the characters that steer a terminal or the direction of writing."""
    return _CONTROL.sub(lambda found: " " if found[0].isspace() else "?", str(text))


def listed(names: list[str], most: int = 8, separator: str = ", ") -> str:
    """The first `most` names, and how many more there are."""
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return printable(separator.join(names[:most])) + more


def model_label(model: object, variant: object) -> str:
    """Return a model's name, followed by the name of its settings in brackets if it has one."""
    return f"{model} ({variant})" if variant else str(model)
