"""Escapes text for LaTeX, and estimates how much room it takes. `latex.py` lays tables out with these estimates.

TeX is not available to measure a text. So widths are estimated, in points at a font size of 8 pt, and on the high side.
"""

import math
import re
import unicodedata
from functools import lru_cache

from rnbench.reporting.table import NO_VALUE

# Characters of similar width, with that width in points.
_WIDTH_CLASSES = {
    "iljI.,:;'!|()[] ": 3.4,
    "0123456789-frstcez/": 4.3,
    "abdghknopquvxy": 4.8,
    "mw%+=<>": 7.2,
    "MW@": 8.8,
}
_CHARACTER_WIDTHS = {character: width for characters, width in _WIDTH_CLASSES.items() for character in characters}
# The width in points of a wide East Asian character, and of any other that is not listed, such as most capitals.
_EAST_ASIAN_WIDTH = 8.5
_DEFAULT_WIDTH = 6.8
# Wrapped text needs up to this multiple of its width, because lines break between words and so are not full.
_WRAPPING_FACTOR = 1.3
# A line may break before and after a space, and after a hyphen within a word.
_BREAK_POINT = re.compile(r"(?<= )|(?= )|(?<=\w-)(?=\w)")
_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    # At the start of a row, these would be read as arguments of the \\ that ends the previous row.
    | {character: f"{{{character}}}" for character in "[]*"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        "\N{GREEK SMALL LETTER MU}": r"\textmu{}",
        "\N{MINUS SIGN}": "$-$",
        NO_VALUE: r"\textendash{}",  # the dash that marks an empty cell
    }
)


@lru_cache(maxsize=4096)
def text_width(text: str) -> float:
    """Estimate the width of a text on one line, in points."""
    return sum(map(_character_width, text))


def _character_width(character: str) -> float:
    if character in _CHARACTER_WIDTHS:
        return _CHARACTER_WIDTHS[character]
    is_wide = unicodedata.east_asian_width(character) in ("W", "F")
    return _EAST_ASIAN_WIDTH if is_wide else _DEFAULT_WIDTH


def line_count(text: str, width: float) -> int:
    """Estimate how many lines a text takes when it is wrapped to `width` points, allowing for ragged ends."""
    if text_width(text) <= width:
        return 1
    return math.ceil(_WRAPPING_FACTOR * text_width(text) / width)


def split_words(text: str) -> list[str]:
    """Split a text wherever a line may break. The spaces are kept, as separate pieces."""
    return _BREAK_POINT.split(text)


def escape(text: str, max_word_width: float) -> str:
    """Escape a text, and let every word that is wider than `max_word_width` points break between any two letters."""
    words = []
    for word in split_words(text):
        separator = r"\allowbreak{}" if text_width(word) > max_word_width else ""
        words.append(separator.join(character.translate(_ESCAPES) for character in word))
    return re.sub("-(?=-)", "-{}", "".join(words))  # TeX would join neighbouring hyphens into a dash.


def escape_number(text: str) -> str:
    """Escape a formatted number. Its sign is set in math mode, so that a minus is not printed as a hyphen."""
    with_math_sign = re.sub("^[-+]", r"$\g<0>$", text)
    return with_math_sign.replace("%", r"\%").replace(NO_VALUE, "--")
