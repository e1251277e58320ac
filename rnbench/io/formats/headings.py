"""Interprets the text of one column heading, such as "Frequency [Hz]", "Ear / Pa" or "Build".

A heading can give a name and a unit. It can announce an axis (frequencies or times). Or it can announce a label
column, whose cells say which channel, build or run each row belongs to.

`rnbench.io.formats.header_rows` combines several rows of headings. The names of vectors in MAT and TDMS files are
interpreted as headings too.

`unit_labels.parse` returns a dict of what a unit's label states, which is empty if the text is no known unit.
`unit_labels.unit_of` returns only its `LinearUnit`: a quantity, such as "frequency", and the factor to SI units.
"""

import re
from dataclasses import dataclass, field
from enum import IntEnum

from rnbench.data import unit_labels
from rnbench.data.unit_labels import LinearUnit
from rnbench.io.curves import Fact
from rnbench.utils.names import half_width, normalise_name

# These patterns match names in the form that `normalise_name` gives: lower case, with single spaces.
# The names of an axis, by its quantity. Examples: "freq.", "centre frequency", "zeit".
_AXIS_NAMES = {
    "frequency": re.compile(r"f|fr[eé]q\w*\.?|frecuencia|(cent(er|re)|band) frequency|hz|频率|周波数|주파수"),
    "time": re.compile(r"t|time|zeit|temps|tempo|seconds|时间|時間|시간"),
}
# The names of a label column, by its role. Examples: "channel name", "build no.", "part number", "y axis unit".
_LABEL_NAMES = {
    "channel": re.compile(r"channel( name)?|name|point( id)?|sensor|signal|curve|kanal|通道|测点"),
    "direction": re.compile(r"direction|axis|richtung|方向"),
    "build": re.compile(r"(build|prototype)( (id|name|no\.?|number))?"),
    "run": re.compile(r"run( (id|name|no\.?|number))?|repeat"),
    "variant": re.compile(r"variant|part( (id|no\.?|number))?"),
    "unit": re.compile(r"(y[ -]?(axis )?)?units?|einheit|单位"),
}
# Matches a name that does not identify a channel, such as "y" or "amplitude".
_GENERIC_NAME = re.compile(r"[xy]|amplitude|magnitude|values?|level|real|linear|log")
# Matches "phase" and "ear phase (deg)".
_PHASE_NAME = re.compile(r"(.*[ :])?(phase|phase angle|相位|位相)( ?\(.*\))?")
# Matches "coherence" and "ear:coherence".
_COHERENCE_NAME = re.compile(r"(.*[ :])?(coherence|kohärenz)( ?\(.*\))?")
# Finds the words of two letters or more, such as "time" in "time 1".
_WORD = re.compile(r"[^\W\d]{2,}")

# These patterns match headings as they were typed.
# Matches "Mic [Pa]".
_NAME_WITH_BRACKETS = re.compile(r"(?P<name>.*?) ?\[(?P<unit>.+)\]")
# Finds the gap before a label in dB, such as the space in "Mic dB/2e-5".
_GAP_BEFORE_DECIBEL = re.compile(r"(?:^|[ _,/]+)(?=dB)", re.IGNORECASE)
# Finds a gap after which a unit may follow, as in "Mic (Pa)", "Mic in Pa", "Mic / Pa" and "Mic_Pa".
_GAP_BEFORE_UNIT = re.compile(r" ?\(|,? in |[ _,/]+")

# The only units of one or two characters that count after a space. Other short words, as in "Seat N", are names.
_COMMON_SHORT_UNITS = ("g", "Pa", "Hz", "dB", "s", "ms")
# How many characters of a heading are searched for a unit. This bounds the time spent on a cell of running text.
_SEARCHED_CHARACTERS = 200


class AxisEvidence(IntEnum):
    """How clearly a heading announces an axis. A larger value is clearer."""

    BARE_LETTER = 0  # "F", which may also be a force
    UNIT_ONLY = 1  # "Engine [Hz]", which may also be a measured frequency
    EXPLICIT = 2  # "Time" or "Hz"


@dataclass
class Heading:
    """What is known of one column before its numbers are read.

    Attributes:
        name: The name without its unit, such as "Ear".
        text: The whole cell that gives the name, as it stands in the file, such as "Ear [Pa]".
        unit: The label of the unit, such as "Pa" or "dB(A)".
        axis_unit: The unit of frequency or time, if the column is headed like an axis.
        facts: The conventions that the header states for the column, such as its window.
    """

    name: str = ""
    text: str = ""
    unit: str = ""
    axis_unit: LinearUnit | None = None
    facts: list[Fact] = field(default_factory=list)

    @property
    def phase_or_coherence(self) -> str:
        """The words "a phase" or "a coherence" if the column is one, and otherwise an empty string.

        A unit in dB, or of a quantity that can be given in dB (a key of `REFERENCES`), overrules the name. So
        "Test phase [Pa]" is an ordinary curve. Only the bare name "Phase" is a phase whatever its unit.
        """
        name = normalise_name(self.name)
        if name == "phase":
            return "a phase"
        unit = unit_labels.unit_of(self.unit)
        is_in_db = unit_labels.parse(self.unit).get("decibel")
        if is_in_db or (unit and unit.quantity in unit_labels.REFERENCES):
            return ""
        if _PHASE_NAME.fullmatch(name):
            return "a phase"
        return "a coherence" if _COHERENCE_NAME.fullmatch(name) else ""

    @property
    def axis_evidence(self) -> AxisEvidence:
        """How clearly the heading announces an axis. This is meaningful only if it has an `axis_unit`."""
        name = normalise_name(self.name)
        if len(name) == 1 and not self.unit:
            return AxisEvidence.BARE_LETTER
        names_an_axis = any(_axis_quantity(word) for word in (name, *_WORD.findall(name)))
        # In "[Hz]", "X [Hz]" and "Hz", no name suggests a measured channel, so the unit is evidence enough.
        if names_an_axis or not name or is_generic(self.name) or unit_labels.parse(self.name):
            return AxisEvidence.EXPLICIT
        return AxisEvidence.UNIT_ONLY


def parse_heading(text: str) -> Heading:
    """Return the heading of a column or vector that has no other description than this text."""
    name, unit = split_unit(text)
    return Heading(name=name or text, text=text, unit=unit, axis_unit=axis_unit(text))


def split_unit(typed: str) -> tuple[str, str]:
    """Return the name and the unit in "Mic [Pa]", "Mic (Pa)", "Mic / Pa" or "SPL_dB". Either may be empty.

    Brackets may be full-width. The name keeps its characters as they were typed.
    """
    heading = half_width(typed)  # It has the same length, so positions in it also hold for `typed`.
    bracketed = _NAME_WITH_BRACKETS.fullmatch(heading)
    if bracketed:
        # A label in dB may end in brackets of its own, as "dB/2e-5 [Pa]" does.
        gap = _GAP_BEFORE_DECIBEL.search(bracketed["name"])
        if gap and unit_labels.parse(heading[gap.end() :]):
            return typed[: gap.start()], heading[gap.end() :]
        return typed[: bracketed.end("name")], bracketed["unit"].strip()

    # The whole heading may be a unit. "SPL dB" is one too, but it is split below, so that SPL becomes the name.
    if unit_labels.parse(heading) and not heading.upper().startswith("SPL"):
        return "", typed

    for gap in _GAP_BEFORE_UNIT.finditer(heading[:_SEARCHED_CHARACTERS]):
        unit = heading[gap.end() :]
        if "(" in gap[0]:
            unit = unit[:-1]  # without the closing bracket
        is_part_of_name = gap[0] in " _" and len(unit) <= 2 and unit not in _COMMON_SHORT_UNITS
        if unit_labels.parse(unit) and not is_part_of_name:
            return typed[: gap.start()], unit
    return typed, ""


def axis_unit(text: str) -> LinearUnit | None:
    """Return the unit of a column that is headed like frequencies or times, or None for any other column.

    A heading without a unit, such as "Frequency", is taken to be in Hz or in seconds.
    """
    name, unit_label = split_unit(text)
    if not unit_label:
        quantity = _axis_quantity(normalise_name(name))
        return LinearUnit(quantity, 1.0) if quantity else None
    unit = unit_labels.unit_of(unit_label)
    is_value = name[:1].isdigit()  # such as "2 Hz"
    if unit and unit.quantity in _AXIS_NAMES and not is_value:
        return unit
    return None


def _axis_quantity(name_key: str) -> str | None:
    for quantity, pattern in _AXIS_NAMES.items():
        if pattern.fullmatch(name_key):
            return quantity
    return None


def label_role(text: str) -> str | None:
    """Return what a label column with this heading tells about each row, or None if it is no label column.

    The roles are "channel", "direction", "build", "run", "variant" and "unit".

    A build is one prototype vehicle, a run is one recording of it, and a variant is one version of a part.
    """
    for role, pattern in _LABEL_NAMES.items():
        if pattern.fullmatch(normalise_name(text)):
            return role
    return None


def is_generic(name: str) -> bool:
    """Return whether a name, such as "Y" or "Amplitude", could stand above any channel."""
    return bool(_GENERIC_NAME.fullmatch(normalise_name(name)))


def si_factor(unit_label: str) -> float:
    """Return the factor from a unit to SI units, such as 0.001 for "ms". It is 1 for an unknown unit."""
    unit = unit_labels.unit_of(unit_label)
    return unit.factor if unit else 1.0
