"""A table that is independent of its output format. The HTML pages show it, and `export.py` writes it to files."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import pandas as pd

from rnbench.utils.names import printable

# Shown in place of a missing number.
NO_VALUE = "\N{EN DASH}"


class Column:
    """A column of numbers or of text.

    Attributes:
        name: The column's heading, without its group.
        values: Its numbers as floats, with NaN for a missing one, or its texts with control characters made harmless.
        spec: The format specification of its numbers, such as ".2f". It is empty for a column of text.
        group: A heading that it shares with its neighbours, such as "95 % interval", or an empty text.
    """

    def __init__(self, name: str, values: Iterable[Any], spec: str = "", group: str = "") -> None:
        self.name = name
        self.spec = spec
        self.group = group
        self.values: list[Any] = [float(value) if spec else printable(value) for value in values]

    @property
    def is_numeric(self) -> bool:
        return bool(self.spec)

    @property
    def heading(self) -> str:
        """The group and the name in one text, for formats that have a single row of headings."""
        return printable(f"{self.group} {self.name}".strip())

    @property
    def cells(self) -> list[str]:
        """The values as they are displayed."""
        if not self.is_numeric:
            return self.values
        return [NO_VALUE if math.isnan(value) else format(value, self.spec) for value in self.values]


@dataclass(frozen=True)
class Table:
    """Columns of equal length, with the text that a reader needs when the table is exported without its page.

    Attributes:
        title: What the numbers are, and where they come from.
        columns: The columns from left to right.
        caption: An explanation below the table.
        warnings: Caveats that a page shows once for all its tables, and an export repeats under each.
    """

    title: str
    columns: Sequence[Column]
    caption: str = ""
    warnings: Sequence[str] = ()

    def __len__(self) -> int:
        return len(self.columns[0].values)

    @property
    def notes(self) -> str:
        """The caption and the warnings in one text, without duplicates."""
        texts = [text for text in (self.caption.strip(), *self.warnings) if text]
        return printable(" ".join(dict.fromkeys(texts)))

    def frame(self) -> pd.DataFrame:
        """Return the unformatted values as a DataFrame."""
        return pd.DataFrame({column.heading: column.values for column in self.columns})


def group_columns(columns: Sequence[Column]) -> list[tuple[str, list[Column]]]:
    """Group neighbouring columns by their group heading, which may be empty. Return each heading with its columns."""
    return [(heading, list(members)) for heading, members in groupby(columns, lambda column: column.group)]
