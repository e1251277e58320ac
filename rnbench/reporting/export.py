"""Tables as CSV, Markdown and LaTeX. Names from users' data stay text in each."""

import csv
import io
import math
import re

from rnbench.reporting.latex import as_latex
from rnbench.reporting.table import Column, Table
from rnbench.utils.names import printable

__all__ = ["FORMATS", "FORMULA", "Column", "Table", "as_csv", "as_latex", "as_markdown"]

# Also after a separator that a spreadsheet in another locale splits on.
FORMULA = re.compile(r"(^|;)(?=[\s\"]*[-=+@\uff0b\uff0d\uff1d\uff20])")
_MARKUP = re.compile(r"[\\`*_\[\]<>|&~$#!@]|:(?=//)|(?<=www)\.")


def as_csv(table: Table) -> str:
    """With every digit, and the byte order mark by which Excel knows UTF-8."""
    columns = [
        [_not_a_formula(column.heading), *map(_number if column.spec else _not_a_formula, column.values)]
        for column in table.columns
    ]
    file = io.StringIO()
    csv.writer(file, quoting=csv.QUOTE_NONNUMERIC).writerows(zip(*columns, strict=True))
    return "\ufeff" + file.getvalue()


def as_markdown(table: Table) -> str:
    cells = zip(*([column.heading, *column.cells] for column in table.columns), strict=True)
    headings, *rows = (map(_not_markup, row) for row in cells)
    rule = ["--:" if column.spec else ":--" for column in table.columns]
    lines = [f"| {' | '.join(row)} |" for row in (headings, rule, *rows)]
    notes = ["", f"Note: {_not_markup(table.notes.replace('`', ''))}"] if table.notes else []
    return "\n".join([f"**{_not_markup(printable(table.title)).strip()}**", "", *lines, *notes, ""])


FORMATS = {"csv": as_csv, "md": as_markdown, "tex": as_latex}


def _number(value: float) -> float | str:
    return "" if math.isnan(value) else value


def _not_a_formula(text: str) -> str:
    return FORMULA.sub(r"\1'", text)


def _not_markup(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", text)
