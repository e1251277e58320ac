"""Drafts a manifest's `conditions`, `factors` and `dates`, and says which columns of the sheets it leaves out."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field

from rnbench.data.covariates import Role, amount, is_blank
from rnbench.io.campaign.build_sheets import BuildTable
from rnbench.io.cells import Row, text
from rnbench.io.dates import AmbiguousDates, read_dates
from rnbench.io.draft.writing import blank, line, quoted, remark
from rnbench.io.manifest import ROLES
from rnbench.io.records import DATE, FAMILY, Written, covariate_column, name_key
from rnbench.utils.errors import InputError
from rnbench.utils.names import key

_BOOKKEEPING = re.compile(
    r"(.* )?(comments?|notes?|remarks?|description|driver|operator|engineer|tester|initials|by|status|ok|valid|time"
    r"|date|id|no|nr|number|index|#|vin|serial|odometer|mileage|duration|run|rep|repeat|repetition|take|pass|kommentar|bemerkung(en)?|fahrer)\??"
)
_CONDITION = re.compile(r"(.* )?(speed|road|surface|gear|temp|temperature|weather|wind|humidity)")
_MOST_CATEGORIES = 12


@dataclass
class Recorded:
    """The labels that a draft lists, and its comments on those that it does not."""

    conditions: list[str] = field(default_factory=list)
    factors: list[str] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)

    @property
    def labels(self) -> list[str]:
        return [*self.conditions, *self.factors]

    def add(self, label: str, role: str) -> None:
        if name_key(label) not in map(name_key, self.labels):
            (self.conditions if role == "condition" else self.factors).append(label)

    def extend(self, other: "Recorded") -> None:
        for label in other.labels:
            self.add(label, "condition" if label in other.conditions else "factor")
        self.remarks += [each for each in other.remarks if each not in self.remarks]

    def add_columns(self, sheet: BuildTable, rows: list[Row], taken: Collection[int] = ()) -> None:
        """Add each column that can be a condition or a factor, but for those that are `taken` for something else."""
        known = {sheet.build_column, sheet.file_column, *taken, *map(sheet.column_of, (DATE, FAMILY))}
        known |= set(map(sheet.column_of, ROLES)) if sheet.lists_runs else set()
        builds = {key(sheet.build(row)) for row in rows}
        for column, typed in enumerate(sheet.header):
            if typed and column not in known:
                is_of_builds = len({(key(sheet.build(row)), key(text(row[1][column]))) for row in rows}) == len(builds)
                role: Role = "factor" if is_of_builds and not _CONDITION.fullmatch(name_key(typed)) else "condition"
                if fault := self._column_fault(sheet, rows, column, role):
                    self.remarks.append(f"The column {typed!r} of {sheet.path.name} is left out. {fault}")
                else:
                    self.add(typed, role)

    def _column_fault(self, sheet: BuildTable, rows: list[Row], column: int, role: Role) -> str:
        name = name_key(typed := sheet.header[column])
        if name in ROLES or _BOOKKEEPING.fullmatch(name):
            return "It looks like bookkeeping."
        if name in map(name_key, self.labels) or sum(name == name_key(other) for other in sheet.header) > 1:
            return "Something else has its name."
        try:
            entries = sheet.entries(column, rows)
        except InputError as error:
            return str(error)
        known = [entry for entry in entries if not is_blank(entry.text)]
        distinct = len({entry.value for entry in known})
        if len(known) <= len(entries) / 2:
            return "It is mostly blank."
        if not all(amount(entry.text) for entry in known) and distinct > min(max(2, len(known) / 2), _MOST_CATEGORIES):
            return (
                "No table has its variants, and they hardly recur." if role == "factor" else "Its values hardly recur."
            )
        return value_fault(typed, role, entries)

    def lines(self, dates: list[str]) -> list[str]:
        """The manifest's lines, given the date of each run as it was typed."""
        lines = list(map(remark, self.remarks))
        for name, labels, comment in (
            ("conditions", self.conditions, "runs of a build that agree in those that were set are repeats"),
            ("factors", self.factors, "other properties of a build"),
        ):
            if labels:
                lines.append(line(name, f"[{', '.join(map(quoted, labels))}]", comment))
        try:
            read_dates(dates)
        except AmbiguousDates as error:
            lines.append(blank("dates", f"{' or '.join(error.orders)}, for dates such as {error.example}"))
        except InputError as error:
            lines.append(line("dates", "ignore", f"the dates are left out. {str(error).partition('. Write')[0]}"))
        return lines


def value_fault(label: str, role: Role, entries: list[Written]) -> str:
    """Why these values make no condition or factor, or an empty string."""
    try:
        covariate_column(label, role, entries)
    except InputError as error:
        return str(error)
    return "" if len({entry.value for entry in entries if not is_blank(entry.text)}) > 1 else "It never changes."
