"""Reads the parts file of `rnbench plan`, which says what may change between the builds (prototypes) of a campaign.

    Part,       Low, High, Unit, Variants
    top mount,  300, 900,  N/mm,
    bushing,    ,    ,     N/mm, soft=800; hard=1500
    tyre,       ,    ,     ,     summer; winter

A row is a part if its unit is a stiffness or a damping, and otherwise a design factor, such as the tyre pressure.
The optional column Baseline gives the value or variant of today's car. `parts_layout` finds the table, and this module
says what its cells mean. The plan becomes a build sheet: a table with a row for each build and a column for each part.
"""

import math
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from rnbench.data import unit_labels
from rnbench.data.covariates import is_blank, parse_number_and_unit, split_label
from rnbench.data.schema import PART_QUANTITIES
from rnbench.io import size_limits
from rnbench.io.campaign.sheet_layout import RESERVED_HEADINGS
from rnbench.io.cells import NUMBER, Cell, Row, is_number, text, to_number
from rnbench.io.formats import headings
from rnbench.io.parts_layout import PartRow, read_part_rows
from rnbench.io.problems import errors_located_at
from rnbench.io.records import name_key
from rnbench.utils.errors import InputError, unknown_name_message
from rnbench.utils.names import find_name, half_width, natural_sort_key, normalise_name, printable

BUILD_HEADING = "Build"
_MAX_VARIANTS = 20  # of one part. Each needs a build of its own, so more are better given as a range.
# A stiffness seldom changes by more than a factor of 3. Beyond this one, a unit or a decimal mark is probably wrong.
_MAX_RATIO = 100
# No quantity in a usual unit lies outside these. A list such as 300,450,600,750,900 that was read as one number does.
_SMALLEST_VALUE = 1e-12
_LARGEST_VALUE = 1e12
_FILE_HEADINGS = ("file", "file name", "filename")  # With such a column, `import` would take the sheet for one of runs.
# Matches "300", "2,3 bar" and "1 250 N/mm".
_NUMBER_AND_REST = re.compile(rf"(?P<number>\d{{1,3}}(?: \d{{3}})+(?:[.,]\d+)?|{NUMBER}) ?(?P<unit>.*)")
# Matches "soft=300", "soft: 300" and "soft (300)".
_NAME_AND_VALUE = re.compile(r"(?P<name>.+?) ?(?:[=:] ?(?P<value>[^=:]+)|[(\[](?P<bracketed>[^(\[]+)[)\]])")
# Matches "300,450", "300 450", "300/450/600", "300-600" and "300 to 600 N/mm".
_SEVERAL_NUMBERS = re.compile(r"[-+]?[\d.]+(?:(?: ?(?:[,/~\u2013-]|to|or) ?| )[\d.]+)+(?: ?[^\d\s]+)?")
# The first of these that a list of variants holds is its separator. A comma between two digits is a decimal mark, and
# a slash without spaces belongs to a name such as 205/55 R16.
_LIST_SEPARATORS = (r"[;|\n\r\uff1b\u3001]", r"(?<!\d)[,\uff0c]|[,\uff0c](?!\d)", r"\s/\s")


class Option(NamedTuple):
    """One variant or value of a part. It has a `name`, or a `value` in the part's unit, or both."""

    name: str = ""
    value: float = math.nan


@dataclass(frozen=True, eq=False)
class ListedPart:
    """A part or design factor. It has either a range from `low` to `high`, or `variants`.

    Attributes:
        name: Its name.
        unit: The unit of its values. It may be empty.
        low: The lowest value of its range. It is NaN if there are variants.
        high: The highest value, likewise.
        variants: Its fixed variants, as they were listed. A range of one value counts as one variant.
        baseline: What the baseline has, if the file says so.
    """

    name: str
    unit: str
    low: float = math.nan
    high: float = math.nan
    variants: tuple[Option, ...] = ()
    baseline: Option | None = None

    @property
    def is_constant(self) -> bool:
        """Whether it is the same in all builds."""
        return len(self.variants) == 1

    @property
    def is_category(self) -> bool:
        """Whether its variants have only names, and no values."""
        return any(math.isnan(variant.value) for variant in self.variants)

    @property
    def is_part(self) -> bool:
        """Whether its values are a stiffness or a damping."""
        unit = unit_labels.unit_of(self.unit)
        return not self.is_category and unit is not None and unit.quantity in PART_QUANTITIES

    @property
    def heading(self) -> str:
        """Its heading in a build sheet. A column of names has no unit."""
        return f"{self.name} [{self.unit}]" if self.unit and not self.is_category else self.name

    def cell(self, option: Option) -> str | float:
        """Return what a build sheet holds for one of its options: a name, a value, or both, as in "soft=800"."""
        if self.is_category:
            return option.name
        # `import` keeps names only for the variants of a part. It reads a design factor as a number.
        return f"{option.name}={text(option.value)}" if option.name and self.is_part else option.value


class _TypedOption(NamedTuple):
    """An option before the decimal mark is known. Its `number` is empty if it has only a name."""

    name: str
    number: Cell = ""
    unit: str = ""


def read_parts(source: str | Path | pd.DataFrame) -> list[ListedPart]:
    """Read a parts file or table. The parts are sorted by name, so that the order of its rows changes nothing."""
    with errors_located_at(source if isinstance(source, str | Path) else "The table of parts"):
        table, rows = read_part_rows(source)
        mark = table.decimal_mark(list(map(_numbers_in, rows)))
        first_by_name: dict[str, tuple[PartRow, ListedPart]] = {}
        for row in rows:
            with errors_located_at(f"Row {row.number}"):
                part = _listed_part(row, mark)
            # `name_key` ignores letter case and a last pair of brackets, as `import` does when it looks for a column.
            first_row, _ = first_by_name.setdefault(name_key(part.heading), (row, part))
            has_same_cells = first_row._replace(number=row.number) == row
            if not has_same_cells:
                raise InputError(
                    f"Rows {first_row.number} and {row.number} both describe {name_key(part.heading)!r}. Give each "
                    "part one row with all its variants, and a name that differs in more than its brackets."
                )
    return sorted((part for _, part in first_by_name.values()), key=lambda part: natural_sort_key(part.name))


def _numbers_in(row: PartRow) -> Row:
    """Return all numbers of a row without their units. Together they show the decimal mark."""
    with errors_located_at(f"Row {row.number}"):
        typed = [*map(_typed_number, (row.low, row.high, row.baseline)), *_typed_variants(row.variants)]
    return row.number, [option.number for option in typed if option]


def _typed_number(cell: Cell) -> _TypedOption | None:
    """Split a number from the unit that may follow it. Return None for any other text."""
    if not isinstance(cell, str):
        return _TypedOption("", cell)
    match = _NUMBER_AND_REST.fullmatch(half_width(text(cell)))
    if not match:
        return None
    unit = match["unit"]
    return _TypedOption("", match["number"], unit) if not unit or _parsed_unit(unit) else None


def _parsed_unit(label: str) -> object:
    """Return a value that all spellings of one unit share, or None if the label is not a known unit."""
    # The first parser knows the units of channels, such as N/mm. The second knows those of design factors, such as bar,
    # and expects a number before them.
    return unit_labels.unit_of(label) or parse_number_and_unit(f"1 {label}")


def _typed_variants(cells: tuple[Cell, ...]) -> list[_TypedOption]:
    """Split the cells that list variants. Each variant is a number, a name with a number, or a name."""
    items: list[Cell] = []
    for cell in cells:
        separators = [pattern for pattern in _LIST_SEPARATORS if re.search(pattern, str(cell))]
        if separators and len(cells) > 1:
            raise InputError(f"A list of variants is split over several cells, at {text(cell)!r}. Put it in quotes.")
        items += re.split(separators[0], str(cell)) if separators else [cell]
    return [_typed_number(item) or _typed_name(printable(text(item))) for item in items if text(item)]


def _typed_name(item: str) -> _TypedOption:
    """Split a variant's name from the value that may follow it."""
    # `half_width` turns East Asian punctuation into ASCII. It keeps the length, so the name can be cut from `item`.
    match = _NAME_AND_VALUE.fullmatch(half_width(item))
    value = _typed_number(match["value"] or match["bracketed"]) if match else None
    return value._replace(name=item[: match.end("name")]) if match and value else _TypedOption(item)


def _listed_part(row: PartRow, mark: str) -> ListedPart:
    """Interpret one row, given the decimal mark."""
    name, name_unit = _name_and_unit(row.part)
    variants = _typed_variants(row.variants)
    ends = [_required_number(cell) for cell in (row.low, row.high) if text(cell)]
    if variants and ends:
        raise InputError(f"{name} has both a range and variants. Keep one. Variants may have values, as in soft=300.")
    if not variants and len(ends) < 2:
        raise InputError(f"{name} needs both Low and High, or else its Variants.")
    baseline = _typed_number(row.baseline)
    value_units = [option.unit for option in (*ends, *variants, baseline) if option]
    unit = _one_unit(name, [*row.units, name_unit, *value_units])

    options = [Option(option.name, _value(option.number, mark)) for option in variants or ends]
    if variants:
        _check_variants(name, variants, options)
    elif options[0].value > options[1].value:
        raise InputError(f"The Low of {name} is above its High. Correct them, or swap them.")
    if variants or options[0] == options[1]:
        part = ListedPart(name, unit, variants=tuple(dict.fromkeys(options)))
    else:
        part = ListedPart(name, unit, options[0].value, options[1].value)
    if part.is_part:
        _check_stiffnesses(name, [option.value for option in options])
    if not text(row.baseline):
        return part
    baseline_value = _value(baseline.number, mark) if baseline else math.nan
    return replace(part, baseline=_baseline(part, text(row.baseline), baseline_value))


def _name_and_unit(cell: Cell) -> tuple[str, str]:
    """Split a name such as "top mount [N/mm]", and refuse one that a build sheet could not have as a heading."""
    typed = printable(text(cell))
    name, unit = split_label(typed)
    if unit and not _parsed_unit(unit):  # The brackets are part of the name, as in "mount (front)".
        name, unit = typed, ""
    if not name:
        raise InputError(
            "It is blank under Part. Give each row a name. Put units in a column headed Unit, and all variants of a "
            "part in one cell."
        )
    is_date_or_family = any(pattern.fullmatch(name_key(name)) for pattern in RESERVED_HEADINGS.values())
    if is_date_or_family or headings.label_role(name) in ("build", "run") or normalise_name(name) in _FILE_HEADINGS:
        raise InputError(f"A column headed {name!r} has its own meaning in a build sheet. Choose another name.")
    return name, unit


def _required_number(cell: Cell) -> _TypedOption:
    number = _typed_number(cell)
    if not number:
        raise InputError(f"{text(cell)!r} is not a number. Give numbers under Low and High, and names under Variants.")
    return number


def _value(number: Cell, mark: str) -> float:
    """Convert a number, which is NaN if it is empty."""
    if number == "":
        return math.nan
    value = to_number(number, mark)
    if value and not _SMALLEST_VALUE <= abs(value) <= _LARGEST_VALUE:
        raise InputError(f"{text(number)!r} is not a usable number. Separate variants by semicolons, as in 300; 450.")
    return value


def _one_unit(name: str, labels: list[str]) -> str:
    """Return the first of the units that a row states, which must all mean the same."""
    stated = [label for label in labels if label]
    if any(map(is_number, stated)):
        raise InputError(f"The unit of {name} is a number. Look for a stray separator, such as a decimal comma.")
    meanings = {_parsed_unit(label) or label for label in stated}
    if len(meanings) > 1:
        raise InputError(f"{name} is given in {' and '.join(dict.fromkeys(stated))}. Use one unit.")
    if stated and unit_labels.parse(stated[0]).get("decibel"):
        raise InputError(f"{name} is given in {stated[0]}. Give it in a linear unit, such as N/mm.")
    return stated[0] if stated else ""


def _check_variants(name: str, typed: list[_TypedOption], variants: list[Option]) -> None:
    """Refuse a list of variants that is ambiguous or repeats one, given them before and after their conversion."""
    size_limits.check(len(variants), _MAX_VARIANTS, "variants", "List fewer, or give a range.")
    first = typed[0].name if typed[0].number == "" else text(typed[0].number)
    if len(typed) == 1 and _SEVERAL_NUMBERS.fullmatch(first):
        raise InputError(
            f"{first} may be one variant of {name}, or several. Separate variants by semicolons, or give a range or a "
            "fixed value under Low and High."
        )
    if len({(bool(variant.name), math.isnan(variant.value)) for variant in variants}) > 1:
        raise InputError(
            f"The variants of {name} are not all written in the same way. Give only names (soft; hard), only values "
            "(300; 600), or both for each (soft=300; hard=600)."
        )
    keys = [normalise_name(variant.name) or variant.value for variant in variants]
    for key, variant in zip(keys, variants, strict=True):
        if keys.count(key) > 1:
            raise InputError(f"{name} has the variant {variant.name or text(variant.value)} twice. List it once.")
        if variant.name and is_blank(variant.name):
            raise InputError(f"The variant {variant.name!r} of {name} means unknown in a build sheet. Rename it.")
    if len(variants) > 1 and len({variant.value for variant in variants}) == 1 and not math.isnan(variants[0].value):
        raise InputError(f"All variants of {name} have the same value. Correct the values, or give only the names.")


def _check_stiffnesses(name: str, values: list[float]) -> None:
    if min(values) <= 0:
        raise InputError(f"{name} has the value {min(values):g}, but a stiffness or damping must be above zero.")
    if max(values) > _MAX_RATIO * min(values):
        raise InputError(
            f"{name} goes from {min(values):g} to {max(values):g}, which is over {_MAX_RATIO} times as much. "
            "Check the numbers and their decimal marks."
        )


def _baseline(part: ListedPart, typed: str, value: float) -> Option:
    """Find the baseline's variant by its name or its value, or check that its value is within the range.

    `typed` is the text of the cell, and `value` is its number, or NaN if it holds a name.
    """
    if not part.variants:
        if not part.low <= value <= part.high:
            raise InputError(f"The baseline of {part.name} is {typed}. Give a number from its Low to its High.")
        return Option("", value)
    names = [variant.name or text(variant.value) for variant in part.variants]
    values = [variant.value for variant in part.variants]
    is_listed_value = not math.isnan(value) and value in values
    index = values.index(value) if is_listed_value else find_name(typed, names)
    if index is None:
        raise InputError(f"The baseline of {part.name}: {unknown_name_message('variant', typed, names)}")
    return part.variants[index]
