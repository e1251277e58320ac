"""What the rows above a table's numbers say about each column."""

import re
from dataclasses import dataclass, field
from itertools import pairwise

from rnbench.data import unit_labels
from rnbench.data.unit_labels import LinearUnit
from rnbench.io.curves import Fact, unit_facts
from rnbench.io.formats import properties
from rnbench.utils.names import half_width, key

_AXES = {
    "frequency": re.compile(r"f|fr[eé]q\w*\.?|frecuencia|(cent(er|re)|band) frequency|hz|频率|周波数|주파수"),
    "time": re.compile(r"t|time|zeit|temps|tempo|seconds|时间|時間|시간"),
}
_LABELS = {
    "channel": re.compile(r"channel( name)?|name|point( id)?|sensor|signal|curve|kanal|通道|测点"),
    "direction": re.compile(r"direction|axis|richtung|方向"),
    "build": re.compile(r"(build|prototype)( (id|name|no\.?|number))?"),
    "run": re.compile(r"run( (id|name|no\.?|number))?|repeat"),
    "variant": re.compile(r"variant|part( (id|no\.?|number))?"),
    "unit": re.compile(r"(y[ -]?(axis )?)?units?|einheit|单位"),
}
_X_UNIT = re.compile(r"x[ -]?(axis )?units?")
_GENERIC = re.compile(r"[xy]|amplitude|magnitude|values?|level|real|linear|log")
_PHASE = re.compile(r"(.*[ :])?(phase|phase angle|相位|位相)( ?\(.*\))?")
_COHERENCE = re.compile(r"(.*[ :])?(coherence|kohärenz)( ?\(.*\))?")
_SQUARE_BRACKETS = re.compile(r"(.*?) ?\[(.+)\]")
_DECIBEL = re.compile(r"(?:^|[ _,/]+)(?=dB)", re.IGNORECASE)


@dataclass
class Heading:
    """What is known of one column before its numbers are read."""

    name: str = ""
    typed: str = ""  # the name with its unit, as it stands in the file
    unit: str = ""
    axis: LinearUnit | None = None  # its unit, if it is headed like an axis
    facts: list[Fact] = field(default_factory=list)

    @property
    def companion(self) -> str:
        """Return "a phase" or "a coherence" if the name says that it is one, and no unit says that it has a level."""
        unit = unit_labels.parse(self.unit)
        name = key(self.name)
        has_level = unit.get("decibel") or ("unit" in unit and unit["unit"].quantity in unit_labels.REFERENCES)
        if name == "phase" or (_PHASE.fullmatch(name) and not has_level):
            return "a phase"
        return "a coherence" if _COHERENCE.fullmatch(name) and not has_level else ""

    @property
    def axis_evidence(self) -> int:
        """How surely the heading means an axis: 2 for "Time" or "Hz", 1 for "Engine [Hz]", and 0 for a bare "F"."""
        name = key(self.name)
        if len(name) == 1 and not self.unit:
            return 0
        words = [name, *re.findall(r"[^\W\d]{2,}", name)]
        is_named = any(axis_words.fullmatch(word) for axis_words in _AXES.values() for word in words)
        return 2 if is_named or not name or _GENERIC.fullmatch(name) or unit_labels.parse(self.name) else 1


def heading_of(typed: str) -> Heading:
    """The heading of a column or vector that has only this one name."""
    name, unit = split_unit(typed)
    return Heading(name or typed, typed, unit, axis(typed))


def split_unit(typed: str) -> tuple[str, str]:
    """Return the name and the unit in "Mic [Pa]", "Mic (Pa)", "Mic / Pa" or "SPL_dB". Either may be empty.

    Brackets may be full-width. The name keeps its characters as they were typed.
    """
    heading = half_width(typed)
    bracketed = _SQUARE_BRACKETS.fullmatch(heading)
    if bracketed:
        # A label in dB may end in brackets of its own, as "dB/2e-5 [Pa]" does.
        gap = _DECIBEL.search(bracketed[1])
        if gap and unit_labels.parse(heading[gap.end() :]):
            return typed[: gap.start()], heading[gap.end() :]
        return typed[: bracketed.end(1)], bracketed[2].strip()
    if unit_labels.parse(heading) and not heading.upper().startswith("SPL"):
        return "", typed
    for gap in re.finditer(r" ?\(|,? in |[ _,/]+", heading[:200]):
        unit = heading[gap.end() : -1 if "(" in gap[0] else None]
        # A lone letter after a space is more often part of the name.
        if unit_labels.parse(unit) and (
            len(unit) > 2 or unit in ("g", "Pa", "Hz", "dB", "s", "ms") or gap[0] not in " _"
        ):
            return typed[: gap.start()], unit
    return typed, ""


def axis(typed: str) -> LinearUnit | None:
    """The unit of a column that is headed like one of frequencies or times."""
    name, label = split_unit(typed)
    unit = unit_labels.unit_of(label)
    if unit and unit.quantity in _AXES:
        return None if name[:1].isdigit() else unit
    named = (LinearUnit(quantity, 1.0) for quantity, words in _AXES.items() if words.fullmatch(key(name)))
    return None if label else next(named, None)


def label(typed: str) -> str | None:
    """What a column with this heading tells about each row, such as its "channel" or its "build"."""
    return next((role for role, words in _LABELS.items() if words.fullmatch(key(typed))), None)


def read_headings(header: list[tuple[int, list[str]]], filled: list[bool]) -> list[Heading]:
    """A heading for each column, from the numbered rows of the `header`. `filled` marks the columns that hold data."""
    width = len(filled)
    columns, shared = [Heading() for _ in range(width)], []
    titles: list[list[str]] = []
    has_properties = False
    for number, cells in header:
        cells = [cell if cell.strip("-[]()") else "" for cell in (cells + [""] * width)[:width]]
        if not (words := list(filter(None, cells))):
            continue
        is_last = number == header[-1][0]
        said = re.split(r" ?[:=] ?", half_width(words[0]), maxsplit=1)
        if len(words) == 1 and len(said) == 2 and said[1]:
            shared += properties.facts(said[0], said[1], number)
        elif len(words) == 2 and not is_last and properties.describes_axis(words[0]):
            shared += properties.facts(words[0], words[1], number)
        elif is_last and set(map(label, cells)) - {None} != {"unit"} and not has_properties:
            titles.append(cells)
        elif not _stands_above_pairs(cells, filled) and _read_properties(cells, number, columns):
            has_properties |= label(words[0]) != "unit" or not is_last
        else:
            titles.append(cells)
    if has_properties:
        titles = [cells for cells in titles if not _is_other_property(cells)]
    for index, column in enumerate(columns):
        _read_titles([cells[index] for cells in titles if _spans(cells, filled) or cells is titles[-1]], column)
        column.facts += shared
    _name_pairs(columns, titles)
    return columns


def _stands_above_pairs(cells: list[str], filled: list[bool]) -> bool:
    """Whether a row has a word above every other column, each with a column of data after it, as in `Ear,,Hub,`."""
    places = [index for index, cell in enumerate(cells) if cell]
    is_alternating = len(places) > 1 and all(after - before == 2 for before, after in pairwise(places))
    return is_alternating and cells[places[0]] != cells[places[1]] and any(filled[places[-1] + 1 :])


def _is_other_property(cells: list[str]) -> bool:
    """Whether a row is like `Averages, 150`. One that names the axis or a column of names is the header."""
    names_a_column = any(label(cell) or (axis(cell) and split_unit(cell)[0]) for cell in cells)
    return all(cells[:2]) and not names_a_column and not axis(cells[0]) and not _GENERIC.fullmatch(key(cells[0]))


def _spans(cells: list[str], filled: list[bool]) -> bool:
    """Whether a row reaches across the table, unlike a title."""
    return sum(map(bool, cells)) > max(1, sum(filled) - 2) or (sum(filled) <= 2 and bool(cells[-1]))


def _read_properties(cells: list[str], number: int, columns: list[Heading]) -> bool:
    """Read a row such as `Unit, Pa, g` or `Unit, Pa, Unit, g` into `columns`, and say whether it was one."""
    start = next((index for index, cell in enumerate(cells) if cell), 0)
    name = cells[start].rpartition("\\")[2].rstrip(": ")  # a group may stand before it
    role, is_x = label(name), _X_UNIT.fullmatch(key(name))
    if role not in ("channel", "unit") and not is_x and not properties.is_known(name):
        return False
    if role and any(axis(cell) and (role == "channel" or split_unit(cell)[0]) for cell in cells):
        return False  # the header of a long table
    for index in range(start + 1, len(cells)):
        if (value := cells[index]) in ("", cells[start]):
            continue
        if is_x and cells[index - 1] == cells[start]:
            columns[index - 1].axis = axis(value)
        elif role == "unit":
            columns[index].unit = value
        elif role == "channel":
            columns[index].typed = value
            columns[index].name = split_unit(value)[0] or value
            columns[index].unit = columns[index].unit or split_unit(value)[1]
        else:
            columns[index].facts += properties.facts(name, value, number)
    return True


def _read_titles(cells: list[str], column: Heading) -> None:
    """Read the cells above one column from its numbers upwards: its units, then its name."""
    generic, labels = "", [column.unit] if column.unit else []
    for cell in filter(None, reversed(cells[-3:])):
        name, unit = split_unit(cell)
        # Above a unit such as dB, "Frequency" says what the curve runs along, not what the column holds.
        if all(axis(below) or not unit_labels.parse(below) for below in labels):
            column.axis = column.axis or axis(cell)
        labels += [unit] if unit else []
        if name and not _GENERIC.fullmatch(key(name)):
            column.name, column.typed = column.name or name, column.typed or cell
            break
        generic = name or generic or cell
    column.name = column.name or generic
    # A table can give the unit of the curve in one row and that of the display, dB, in another.
    labels.sort(key=lambda each: not unit_labels.parse(each).get("decibel"))
    column.unit = labels[0] if labels else ""
    for other in labels[1:]:
        column.facts += [fact for fact in unit_facts(other) if fact.name != "decibel"]


def _name_pairs(columns: list[Heading], titles: list[list[str]]) -> None:
    """Give each Y column the name that stands once for its pair, above the X column."""
    pairs = [index for index, column in enumerate(columns[:-1]) if column.axis]
    for cells in reversed(titles[:-1] if len(pairs) > 1 else []):
        names = [cells[index] for index in pairs if not cells[index + 1]]
        if len(names) == len(pairs) and all(names) and not all(map(axis, names)):
            for index in pairs:
                name, unit = split_unit(cells[index])
                column = columns[index + 1]
                column.name, column.typed, column.unit = name or unit, cells[index], column.unit or unit
            return
