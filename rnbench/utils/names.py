"""Compares, sorts and displays the names that users give to builds, runs, channels and parts.

The same name is often typed differently in different files, as with `B01` and `b1`. So names are compared in a
normalised form, and shown as they were typed.

A build is one configuration of a vehicle, and a run is one measurement of it.
"""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache

# A hyphen that joins two words. One before a single letter is the sign of a direction, as in Hub-Z.
_JOINING_HYPHEN = re.compile(r"(?<=\w)-(?=\w\w|\d)")
# Zeros at the start of a number, but not in its decimals.
_LEADING_ZEROS = re.compile(r"(?<![\d.,])0+(?=\d)")
# Characters that control a terminal, break a line or change the direction of writing, and unpaired surrogates.
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
# Numbers are padded to this many digits, so that sorting them as text sorts them by value. Any 64-bit number fits.
_SORTED_DIGITS = 20

# The distance in Unicode from an ASCII character to its full-width form.
_FULL_WIDTH_OFFSET = 0xFEE0
# The codes 0x21 to 0x7E are the visible ASCII characters.
_TO_HALF_WIDTH = {code + _FULL_WIDTH_OFFSET: code for code in range(0x21, 0x7F)} | str.maketrans("【】", "()")


def half_width(text: str) -> str:
    """Replace the full-width brackets, digits and letters of East Asian keyboards by their ASCII forms.

    Unlike Unicode normalisation, this keeps the position of every character, so a match can be cut from the original.
    """
    return text.translate(_TO_HALF_WIDTH)


@lru_cache(maxsize=4096)
def normalise_name(name: str) -> str:
    """Return the normalised form of a name, which is equal for two spellings of the same name.

    It ignores letter case, spacing, underscores, a final full stop, and the leading zeros that spreadsheets drop.
    """
    text = unicodedata.normalize("NFKC", name).casefold()
    # U+2019 is the curly apostrophe that word processors insert.
    text = text.replace("_", " ").replace("\u2019", "'")
    text = " ".join(text.split())
    return _LEADING_ZEROS.sub("", text).removesuffix(".")


def find_name(name: str, known: Sequence[str]) -> int | None:
    """Return the index of a name among the `known` names, or None if it is absent or ambiguous.

    An exact match is preferred. Otherwise the normalised forms are compared, with hyphens counted as spaces.
    """
    if name in known:
        return known.index(name)
    wanted = _normalised_without_hyphens(name)
    matches = [index for index, other in enumerate(known) if _normalised_without_hyphens(other) == wanted]
    return matches[0] if len(matches) == 1 else None


def _normalised_without_hyphens(name: str) -> str:
    return normalise_name(_JOINING_HYPHEN.sub(" ", name))


def natural_sort_key(name: str) -> list[str]:
    """Return the key for a natural sort, which puts "run 2" before "run 10"."""
    pieces = re.split(r"(\d+)", normalise_name(name))
    return [piece.zfill(_SORTED_DIGITS) if piece.isdigit() else piece for piece in pieces]


def printable(text: object) -> str:
    """Return text on one line, without the characters that control a terminal or the direction of writing."""
    return _UNPRINTABLE.sub(lambda match: " " if match[0].isspace() else "?", str(text))


def join_names(names: list[str], most: int = 8, separator: str = ", ") -> str:
    """Join at most `most` names for a message, and count the rest, as in "B1, B2 and 3 more"."""
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return printable(separator.join(names[:most])) + rest


def model_label(model: object, variant: object) -> str:
    """Return a model's name, and in brackets any `variant`, which is a user's label for its settings."""
    return f"{model} ({variant})" if variant else str(model)
