"""A table as pages show it and exports write it."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import pandas as pd

from rnbench.utils.names import printable

NO_VALUE = "\N{EN DASH}"


class Column:
    """Numbers if it has a format `spec`, and otherwise text. `group` is a heading over several columns."""

    def __init__(self, name: str, values: Iterable[Any], spec: str = "", group: str = "") -> None:
        self.name, self.spec, self.group = name, spec, group
        self.values: list[Any] = [float(value) if spec else printable(value) for value in values]

    @property
    def heading(self) -> str:
        return printable(f"{self.group} {self.name}".strip())

    @property
    def cells(self) -> list[str]:
        if not self.spec:
            return self.values
        return [NO_VALUE if math.isnan(value) else format(value, self.spec) for value in self.values]


@dataclass(frozen=True)
class Table:
    """The title says what the numbers are and where they come from, because it travels with them.

    So do the `caption`, and the `warnings` that a page gives once for all its tables.
    """

    title: str
    columns: Sequence[Column]
    caption: str = ""
    warnings: Sequence[str] = ()

    def __len__(self) -> int:
        return len(self.columns[0].values)

    @property
    def notes(self) -> str:
        return printable(" ".join(dict.fromkeys(filter(None, (self.caption.strip(), *self.warnings)))))

    def frame(self) -> pd.DataFrame:
        return pd.DataFrame({column.heading: column.values for column in self.columns})


def grouped(columns: Sequence[Column]) -> list[tuple[str, list[Column]]]:
    """Neighbours under one heading, or under none."""
    return [(group, list(own)) for group, own in groupby(columns, lambda column: column.group)]
