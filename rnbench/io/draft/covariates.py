"""Drafts a manifest's `conditions`, `factors` and `dates`.

A condition says how a run was driven, such as its speed. A design factor is a property of a build that is not a part,
such as its tyre brand. Both are covariates. The manifest lists each by a label: its name, and perhaps a unit.

A draft is a proposed manifest, the YAML file that tells `rnbench import` how to read a folder of measurements. A build
is one prototype vehicle, and a run is one measurement of it. A build sheet or run sheet is a table with a row for each
of these. Its columns of builds, runs and channels (`ROLES`), of dates, and of families of related builds have their own
use, and are not covariates. A supplier's table gives the stiffness or damping of a part. A variant is one version of a
part.
"""

import re
from collections.abc import Collection
from dataclasses import dataclass, field

from rnbench.data.covariates import Role, is_blank, parse_number_and_unit
from rnbench.io.campaign.build_sheets import BuildTable
from rnbench.io.cells import Row, text
from rnbench.io.dates import AmbiguousDates, read_dates
from rnbench.io.draft.yaml_lines import comment_line, fill_in_line, flow_list, key_line
from rnbench.io.manifest import ROLES
from rnbench.io.records import DATE, FAMILY, RecordEntry, covariate_column, name_key
from rnbench.utils.errors import InputError
from rnbench.utils.names import normalise_name

# Headings whose last word shows that the column says nothing about the vehicle or how it was driven.
_BOOKKEEPING_HEADING = re.compile(
    r"(.* )?(comments?|notes?|remarks?|description|driver|operator|engineer|tester|initials|by|status|ok|valid|time"
    r"|date|id|no|nr|number|index|#|vin|serial|odometer|mileage|duration|run|rep|repeat|repetition|take|pass"
    r"|kommentar|bemerkung(en)?|fahrer)\??"
)
# Headings of conditions, even if the column has only one value for each build.
_CONDITION_HEADING = re.compile(r"(.* )?(speed|road|surface|gear|temp|temperature|weather|wind|humidity)")
# A column of text with more values than this is left out. A higher limit would let in part numbers and free text.
_MAX_CATEGORIES = 12


@dataclass
class Covariates:
    """The conditions and factors that a draft lists.

    Attributes:
        conditions: The labels of the conditions.
        factors: The labels of the design factors.
        comments: Sentences for the user, such as why a column of a sheet is left out.
    """

    conditions: list[str] = field(default_factory=list)
    factors: list[str] = field(default_factory=list)
    comments: list[str] = field(default_factory=list)

    @property
    def labels(self) -> list[str]:
        """The labels of the conditions and then of the factors."""
        return [*self.conditions, *self.factors]

    def add(self, label: str, role: Role) -> None:
        """Add a condition or a factor, unless its name is already listed."""
        # `name_key` drops the unit and ignores letter case, so "Speed [km/h]" and "speed" are the same.
        if name_key(label) in map(name_key, self.labels):
            return
        if role == "condition":
            self.conditions.append(label)
        else:
            self.factors.append(label)

    def extend(self, other: "Covariates") -> None:
        """Add the conditions, factors and comments that are not yet listed."""
        for label in other.conditions:
            self.add(label, "condition")
        for label in other.factors:
            self.add(label, "factor")
        self.comments += [comment for comment in other.comments if comment not in self.comments]

    def add_columns(self, sheet: BuildTable, rows: list[Row], skipped_columns: Collection[int] = ()) -> None:
        """Add each column of a sheet that can be a condition or a factor, and a comment on each that cannot.

        Args:
            sheet: A build sheet or a run sheet.
            rows: The rows of the sheet that the import will use.
            skipped_columns: The indices of columns that have another use, such as those of parts.
        """
        reserved_names = [DATE, FAMILY, *ROLES] if sheet.is_run_sheet else [DATE, FAMILY]
        reserved_columns = {sheet.build_column, sheet.file_column, *map(sheet.column_with_role, reserved_names)}
        for column, heading in enumerate(sheet.header):
            if not heading or column in reserved_columns or column in skipped_columns:
                continue
            role = _role_of_column(sheet, rows, column)
            reason = self._reason_to_skip(sheet, rows, column, role)
            if reason:
                self.comments.append(f"The column {heading!r} of {sheet.path.name} is left out. {reason}")
            else:
                self.add(heading, role)

    def _reason_to_skip(self, sheet: BuildTable, rows: list[Row], column: int, role: Role) -> str:
        """Return why a column is of no use as a condition or a factor, or an empty string."""
        heading = sheet.header[column]
        name = name_key(heading)
        if name in ROLES or _BOOKKEEPING_HEADING.fullmatch(name):
            return "It looks like bookkeeping."
        if name in map(name_key, self.labels) or list(map(name_key, sheet.header)).count(name) > 1:
            return "Something else has its name."
        try:
            entries = sheet.entries(column, rows)
        except InputError as error:
            return str(error)
        filled = [entry for entry in entries if not is_blank(entry.text)]
        if len(filled) <= len(entries) / 2:
            return "It is mostly blank."
        is_numeric = all(parse_number_and_unit(entry.text) for entry in filled)
        # A category must recur for a model to learn its effect.
        allowed_categories = min(max(2, len(filled) / 2), _MAX_CATEGORIES)
        if not is_numeric and len({entry.value for entry in filled}) > allowed_categories:
            # Such a column probably names the variants of a part, for which no supplier's table was found.
            if role == "factor":
                return "No table has its variants, and they hardly recur."
            return "Its values hardly recur."
        return reason_to_reject(heading, role, entries)

    def lines(self) -> list[str]:
        """Write the comments, `conditions` and `factors`."""
        lines = list(map(comment_line, self.comments))
        if self.conditions:
            comment = "runs of a build that agree in those that were set are repeats"
            lines.append(key_line("conditions", flow_list(self.conditions), comment))
        if self.factors:
            lines.append(key_line("factors", flow_list(self.factors), "other properties of a build"))
        return lines


def _role_of_column(sheet: BuildTable, rows: list[Row], column: int) -> Role:
    """Return "factor" for a column that has one value for each build, unless its heading is that of a condition."""
    builds = [normalise_name(sheet.build(row)) for row in rows]
    values = [normalise_name(text(cells[column])) for _, cells in rows]
    has_one_value_per_build = len(set(zip(builds, values, strict=True))) == len(set(builds))
    if has_one_value_per_build and not _CONDITION_HEADING.fullmatch(name_key(sheet.header[column])):
        return "factor"
    return "condition"


def reason_to_reject(label: str, role: Role, entries: list[RecordEntry]) -> str:
    """Return why these values cannot be a condition or a factor, or an empty string."""
    try:
        covariate_column(label, role, entries)  # the import's own check of the values
    except InputError as error:
        return str(error)
    # An entry's `text` is the cell as it was typed. Its `value` is the number, or else the normalised text.
    values = {entry.value for entry in entries if not is_blank(entry.text)}
    return "" if len(values) > 1 else "It never changes."


def dates_lines(typed_dates: list[str]) -> list[str]:
    """Write the key `dates` if these dates are ambiguous or unreadable. Otherwise it is not needed."""
    try:
        read_dates(typed_dates)
    except AmbiguousDates as error:
        return [fill_in_line("dates", f"{' or '.join(error.orders)}, for dates such as {error.example}")]
    except InputError as error:
        problem_without_advice = str(error).partition(". Write")[0]
        return [key_line("dates", "ignore", f"the dates are left out. {problem_without_advice}")]
    return []
