"""Detects a text file that ends inside its last number.

An interrupted copy turns 4.0E-06 into 4.0, which is a valid number but a million times too large. The only evidence is
that the file has no final line break, and that its last number is written differently from the numbers above it.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from rnbench.utils.errors import InputError

# How many numbers before the last one show the file's number format.
REFERENCE_NUMBERS = 20
# Fewer numbers than this often share a format by chance, as in a table that was typed by hand.
_FEWEST_REFERENCE_NUMBERS = 8
_NUMBER_OR_ITS_START = re.compile(r"[-+]?(?=[.,]?\d)\d*(?:[.,](?P<decimals>\d*))?(?:[eEdD][-+]?(?P<exponent>\d*))?")


class _DigitCounts(NamedTuple):
    """How many digits a number has after its decimal mark, and in its exponent."""

    decimals: int
    exponent: int


def _digit_counts(number: str) -> _DigitCounts | None:
    match = _NUMBER_OR_ITS_START.fullmatch(number.strip())
    return _DigitCounts(len(match["decimals"] or ""), len(match["exponent"] or "")) if match else None


def check_last_number(column: Sequence[str], *, require_proof: bool = False) -> None:
    """Refuse a file without a final line break whose last number is incomplete.

    Args:
        column: The last cells of the column in which the file ends, as they are written. It may be empty.
        require_proof: Whether to refuse also when the format does not show whether the number is complete. Use this
            for the files of a program that always ends its last row with a line break.
    """
    last = _digit_counts(column[-1]) if column else None
    # A space after the number shows that it is complete.
    if last is None or column[-1][-1].isspace():
        return
    reference: list[_DigitCounts] = []
    for cell in reversed(column[-REFERENCE_NUMBERS - 1 : -1]):
        digit_counts = _digit_counts(cell)
        if digit_counts is None:
            break  # the header, whose numbers have other formats
        reference.append(digit_counts)
    decimals = {counts.decimals for counts in reference}
    exponents = {counts.exponent for counts in reference}
    is_truncated = require_proof
    if len(reference) >= _FEWEST_REFERENCE_NUMBERS:
        # Two formats show a cut: every number has an exponent, or all have the same number of decimals and no exponent.
        if min(exponents) > 0:
            is_truncated = last.exponent < min(exponents)
        elif exponents == {0} and len(decimals) == 1 and decimals != {0}:
            is_truncated = last.exponent == 0 and last.decimals < min(decimals)
    if is_truncated:
        raise InputError(
            f"It seems to be cut short: it ends with the number {column[-1].strip()} and no line break, so digits may "
            "be missing. Copy or export it again or, if that number is complete, add a line break after it."
        )


def unterminated_lines(text: str) -> list[str]:
    """Return the last lines of a text that lacks a final line break, or none if it has one."""
    lines: list[str] = []
    if text.endswith(("\r", "\n")):
        return lines
    line_break = "\n" if "\n" in text else "\r"
    end = len(text)
    while end > 0 and len(lines) <= REFERENCE_NUMBERS:
        start = text.rfind(line_break, 0, end) + 1
        lines.insert(0, text[start:end].rstrip("\r"))
        end = start - 1
    return lines


def last_column(rows: Sequence[Sequence[str]]) -> list[str]:
    """Return the cells of the column in which the last row ends."""
    if not rows or not rows[-1]:
        return []
    column = len(rows[-1]) - 1
    return [cells[column] for cells in rows if column < len(cells)]
