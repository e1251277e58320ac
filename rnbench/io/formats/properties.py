"""Interprets the properties in a file's header, such as `Window: Hanning` or `Delta f: 2 Hz`.

A property has a name and a value. It becomes a `Fact`: a convention, its value, and the row that states it.
Properties that are not known here are ignored. The readers of text files and workbooks share this module.

A convention is anything that is needed to turn the numbers into levels in dB, such as their weighting or window. The
"declared axis" is the start, step and number of points that the header gives, against which a curve is checked.
"""

import math
import re
from typing import NamedTuple

from rnbench.data import unit_labels
from rnbench.io.axes import DeclaredAxis
from rnbench.io.cells import NUMBER, Cell, to_number
from rnbench.io.curves import Fact
from rnbench.utils.names import half_width, normalise_name


class _Convention(NamedTuple):
    """How a header states one convention. The patterns match the lower-case text that `normalise_name` gives."""

    name_pattern: str
    meanings: dict[str, str]  # the convention's value, by the pattern of the words that stand for it


_CONVENTIONS = {
    # "Acoustic weighting: A-weighted"
    "weighting": _Convention(
        r"(frequency |acoustic )?weighting",
        {r"a|a[- ]weight.*": "A", "b": "B", r"c|c[- ]weight.*": "C", r"none|no|z|lin(ear)?|unweighted": "none"},
    ),
    # "Spectrum scaling: RMS"
    "scaling": _Convention(r"(spectrum |amplitude )?scaling", unit_labels.SCALINGS),
    # "Spectrum format: Power". The values are amplitudes ("linear"), their squares, or a power spectral density.
    "spectrum": _Convention(r"spectrum( format| type)?|format", {"linear": "linear", "power": "power", "psd": "psd"}),
    # "Window type: Hanning"
    "window": _Convention(
        r"window( type)?",
        {r"hann(ing)?": "hann", "hamming": "hamming", r"flat[- ]?top": "flattop", r"none|uniform|rectangular": "none"},
    ),
    # "Correction mode: Energy". It says whether the window is corrected to keep a tone's amplitude or the total power.
    "window_correction": _Convention(
        r"(window )?correction( mode| type)?", {"amplitude": "amplitude", "energy": "energy"}
    ),
}
# The names of the properties that describe the axis. Examples: "x-axis first value", "delta f", "number of points".
# The resolution is the width of a spectral line. It equals the step, unless lines were dropped.
_AXIS_PROPERTY_NAMES = {
    "start": re.compile(r"x[- ]axis (first value|start)|x0"),
    "step": re.compile(r"x[- ]axis (delta|increment|step)|delta ?[xft]|(frequency|time) (step|increment)"),
    "size": re.compile(r"x[- ]axis size|number of (points|values|rows)"),
    "resolution": re.compile(r"frequency resolution"),
}
# Matches "db ref." and "db reference".
_DB_REFERENCE_NAME = re.compile(r"db ref(erence)?\.?")
# Matches "fs" and "sampling rate [hz]".
_RATE_NAME = re.compile(r"(sampl(e|ing) (rate|frequency)|fs)( [\[(]hz[\])])?")
# Matches "6400" and "6400,0 Hz". It needs three digits, so "6.400", which may have grouped thousands, does not match.
_RATE_VALUE = re.compile(r"(?P<number>\d{3,}(?:[.,]\d+)?) ?(Hz)?")
# Matches "0,5" and "2 kHz".
_NUMBER_WITH_UNIT = re.compile(rf"(?P<number>{NUMBER}) ?(?P<unit>\D*)")
# Finds the comma in "1,601".
_THOUSANDS_SEPARATOR = re.compile(r"[.,'](?=\d{3}\b)")
# Matches "1601".
_COUNT = re.compile(r"\d{1,12}")


def is_known(name: str) -> bool:
    """Return whether a property of this name states a convention or describes the axis."""
    if (
        describes_axis(name)
        or _DB_REFERENCE_NAME.fullmatch(normalise_name(name))
        or _RATE_NAME.fullmatch(normalise_name(name))
    ):
        return True
    return any(re.fullmatch(convention.name_pattern, normalise_name(name)) for convention in _CONVENTIONS.values())


def describes_axis(name: str) -> bool:
    """Return whether a property of this name gives the start, step, size or resolution of the axis."""
    name = normalise_name(name).rstrip(" :")
    return any(pattern.fullmatch(name) for pattern in _AXIS_PROPERTY_NAMES.values())


def parse_property(name: str, value: str, row_number: int) -> list[Fact]:
    """Return the facts that one property states. There are none if its name or its value is not known.

    A fact about the axis keeps its value as text. `split_off_axis` converts it, once the unit of the axis is known.
    """
    # Messages quote the origin, as in "according to its row 3".
    origin = f"its row {row_number}"
    name = normalise_name(name).rstrip(" :")
    value = half_width(value)
    if _DB_REFERENCE_NAME.fullmatch(name):
        return [Fact(fact_name, meaning, origin) for fact_name, meaning in unit_labels.parse_reference(value).items()]
    if _RATE_NAME.fullmatch(name):
        rate = _RATE_VALUE.fullmatch(value)
        return [Fact("rate", float(rate["number"].replace(",", ".")), origin)] if rate else []
    for fact_name, pattern in _AXIS_PROPERTY_NAMES.items():
        if pattern.fullmatch(name):
            return [Fact(fact_name, value, origin)]
    for fact_name, convention in _CONVENTIONS.items():
        if re.fullmatch(convention.name_pattern, name):
            meanings = convention.meanings.items()
            return [
                Fact(fact_name, meaning, origin)
                for words, meaning in meanings
                if re.fullmatch(words, normalise_name(value))
            ]
    return []


def parse_properties(rows: dict[str, tuple[int, str]]) -> list[Fact]:
    """Return the facts of a whole header, given the row number and the value of each property by its name."""
    facts = []
    for name, (row_number, value) in rows.items():
        facts += parse_property(name, value, row_number)
    return facts


def split_off_axis(facts: list[Fact], x_factor: float) -> tuple[DeclaredAxis, list[Fact]]:
    """Separate what a header declares about the axis from the curve's other conventions.

    Args:
        facts: The facts from `parse_property`.
        x_factor: The size of the axis's unit in s or Hz. It applies to a value that has no unit of its own.

    Returns:
        The declared axis, and the other facts. These include the resolution, in Hz.
    """
    axis_facts = {fact.name: fact for fact in facts if fact.name in _AXIS_PROPERTY_NAMES}
    other_facts = [fact for fact in facts if fact.name not in _AXIS_PROPERTY_NAMES]
    si_values = {name: _si_value(fact.value, x_factor) for name, fact in axis_facts.items()}
    if si_values.get("resolution"):
        other_facts.append(axis_facts["resolution"]._replace(value=si_values["resolution"]))
    size = _count(axis_facts["size"].value) if "size" in axis_facts else None
    return DeclaredAxis(start=si_values.get("start"), step=si_values.get("step"), size=size), other_facts


def header_number(value: Cell) -> float:
    """Return the number in a header's value, with either decimal mark. It is not finite if there is none.

    Headers are not expected to group thousands, and no step is above a thousand, so "1,250" is 1.25.
    """
    return to_number(value, "," if "," in str(value) else ".")


def _count(value: str) -> int | None:
    digits = _THOUSANDS_SEPARATOR.sub("", value)
    return int(digits) if _COUNT.fullmatch(digits) else None


def _si_value(value: str, default_factor: float) -> float | None:
    """Convert a value such as "2 kHz" to SI units. Return None if it is no number, or has an unknown unit.

    A number without a unit is multiplied by `default_factor`.
    """
    match = _NUMBER_WITH_UNIT.fullmatch(value)
    if not match:
        return None
    number = header_number(match["number"])
    if not math.isfinite(number):
        return None
    if not match["unit"]:
        return number * default_factor
    unit = unit_labels.unit_of(match["unit"])
    return number * unit.factor if unit else None
