"""Parses unit labels such as "g²/Hz", "Pa rms" or "dB(A) re 20 µPa", as measurement systems write them.

Besides a physical unit, a label may state conventions that a general units library does not know: a dB reference, a
frequency weighting, RMS or peak scaling, and whether the values are powers or densities. The result of parsing is a
dictionary of these facts, in which anything that the label does not state is absent. `parse` lists the keys.

The dB reference is the amplitude that has a level of 0 dB. A frequency weighting (A, B or C) is a standard filter that
imitates the ear. The scaling says whether a sine is given by its root mean square (RMS), its peak or its peak-to-peak
value. A power is a squared amplitude, and a power spectral density is a power per hertz.
"""

import math
import re
import unicodedata
from collections import Counter
from functools import lru_cache
from typing import Any, NamedTuple

Facts = dict[str, Any]

GRAVITY = 9.80665  # Standard gravity in m/s², by definition.
_INCH = 0.0254  # In metres, by definition.
_POUND_FORCE = 4.4482216152605  # In newtons, by definition.
# A longer text is not taken for a unit, in characters. This bounds the time that the regular expressions take.
_MAX_LABEL_LENGTH = 60


class LinearUnit(NamedTuple):
    """A unit that is not in dB: the `quantity` that it measures, and its size in SI units as a `factor`."""

    quantity: str
    factor: float


# The dB reference of each quantity in an imported dataset, in SI units, and its label. They are those of ISO 1683,
# except for the properties of parts.
REFERENCES = {
    "pressure": (20e-6, "dB re 20 µPa"),
    "acceleration": (1e-6, "dB re 1 µm/s²"),
    "velocity": (1e-9, "dB re 1 nm/s"),
    "displacement": (1e-12, "dB re 1 pm"),
    "force": (1e-6, "dB re 1 µN"),
    "stiffness": (1.0, "dB re 1 N/m"),
    "damping": (1.0, "dB re 1 N·s/m"),
}


def _known_units() -> dict[str, LinearUnit]:
    """Return all linear units by their labels, in which "u" stands for micro and "2" for a square."""
    lengths = {"m": 1.0, "cm": 1e-2, "mm": 1e-3, "um": 1e-6, "nm": 1e-9, "pm": 1e-12, "in": _INCH, "ft": 12 * _INCH}
    forces = {"N": 1.0, "daN": 10.0, "kN": 1e3, "MN": 1e6, "mN": 1e-3, "uN": 1e-6, "lbf": _POUND_FORCE, "kgf": GRAVITY}
    degrees = ("°", "deg", "degs", "degree", "degrees", "degré", "degrés", "Grad", "度")
    revolutions_per_minute = ("rpm", "1/min", "min-1", "r/min", "rev/min", "U/min", "tr/min")
    factors = {
        "pressure": {"Pa": 1.0, "uPa": 1e-6, "mPa": 1e-3, "kPa": 1e3, "MPa": 1e6, "psi": _POUND_FORCE / _INCH**2},
        "acceleration": {"g": GRAVITY, "mg": GRAVITY / 1e3, "ug": GRAVITY / 1e6, "ms-2": 1.0},
        "displacement": lengths,
        "force": forces | {"Newtons": 1.0},
        "frequency": {"Hz": 1.0, "Hertz": 1.0, "kHz": 1e3},
        "time": {"s": 1.0, "sec": 1.0, "seconds": 1.0, "ms": 1e-3, "msec": 1e-3, "us": 1e-6},
        # The following quantities have no level. They are listed so that their columns are not mistaken for others.
        "torque": {"Nm": 1.0, "Nmm": 1e-3, "kNm": 1e3},
        "angle": dict.fromkeys(("rad", "radian", "radians"), 1.0) | dict.fromkeys(degrees, math.pi / 180),
        "rotational speed": dict.fromkeys(revolutions_per_minute, math.pi / 30),
        "road speed": dict.fromkeys(("km/h", "kph", "kmh", "kmph"), 1 / 3.6) | {"mph": 0.44704},
        "temperature": {"°C": 1.0, "degC": 1.0, "°F": 5 / 9, "degF": 5 / 9},
    }
    units = {}
    for quantity, factor_by_label in factors.items():
        for label, factor in factor_by_label.items():
            units[label] = LinearUnit(quantity, factor)
    for length, metres in lengths.items():
        for time in ("s", "sec"):
            units[f"{length}/{time}"] = LinearUnit("velocity", metres)
        for squared_time in ("s2", "s/s", "sec2"):
            units[f"{length}/{squared_time}"] = LinearUnit("acceleration", metres)
        for force, newtons in forces.items():
            units[f"{force}/{length}2"] = LinearUnit("pressure", newtons / metres**2)
            units[f"{force}/{length}"] = LinearUnit("stiffness", newtons / metres)
            units[f"{force}s/{length}"] = LinearUnit("damping", newtons / metres)
    return units


_UNITS = _known_units()
# Letter case matters only where it tells two units apart, as with mPa and MPa, or nm and Nm.
_LOWER_CASE_COUNTS = Counter(label.lower() for label in _UNITS)
_UNITS_IN_ANY_CASE = {label.lower(): unit for label, unit in _UNITS.items() if _LOWER_CASE_COUNTS[label.lower()] == 1}

# The standard name of every amplitude scaling, by its spellings.
SCALINGS = {
    **dict.fromkeys(("rms", "eff"), "rms"),
    **dict.fromkeys(("peak", "pk", "0-pk"), "peak"),
    **dict.fromkeys(("peak-to-peak", "peak-peak", "pk-pk", "p-p"), "peak-to-peak"),
}
# The longest spellings come first, so that "peak-to-peak" is not read as "peak".
_SCALING = re.compile(rf"[ _,]*\(?({'|'.join(sorted(SCALINGS, key=len, reverse=True))})\)?", re.IGNORECASE)
_DECIBEL_LABEL = re.compile(
    r"(?P<unit>.*?)[ ,(]*dB"  # "Pa" in "Pa (dB)"
    r"(?P<marks>(?:[ ,_-]?\(?(?:SPL|lin|[ABCZL])\)?){0,2})"  # "(A) SPL" in "dB(A) SPL"
    r"(?P<psd>/Hz)?"
    r"(?: ?\((?!re)(?P<unit_after>[^\d].*)\))??"  # "Pa" in "dB (Pa)"
    r"(?:[ ,(]*(?:ref?(?![a-z])\.?|/)[ :=]*(?P<reference>.+?))?\)?",  # "20 uPa" in "dB re 20 uPa" or "dB/20 uPa"
    re.IGNORECASE,
)
# A linear unit with a frequency weighting, such as "Pa (A)".
_WEIGHTED_UNIT = re.compile(r"(.+?) ?\(([ABC])\)")
# A dB reference such as "20 uPa". Either part may be absent.
_NUMBER_AND_UNIT = re.compile(r"(?P<number>\d+(?:[.,]\d+)?(?:[eE][-+]?\d+)?)? ?(?P<unit>.*)")
# An amplitude spectral density, such as "g/√Hz".
_AMPLITUDE_DENSITY = re.compile(r"(.+?) ?/ ?(?:√|sqrt|rt) ?\(?Hz\)?", re.IGNORECASE)
# The ways of writing a squared unit, each with the template of the unit that it is the square of.
_SQUARE_ROOTS = {
    r"\((.+)\)2": r"\1",  # (m/s2)2
    r"([a-z]+)2": r"\1",  # g2
    r"(.+2)2": r"\1",  # m/s22
    r"(\w+)2/s4": r"\1/s2",  # m2/s4
    r"(\w+)2/s2": r"\1/s",  # m2/s2
}
# In a heading in capitals, the micro sign has become the Greek capital mu, U+039C.
_STANDARD_CHARACTERS = str.maketrans("μ\u039c\u2212[]【】", "uu-()()")


@lru_cache(maxsize=1024)
def parse(label: str) -> Facts:
    """Return the facts that a label states, or an empty dictionary if it is not a known unit.

    The result is cached, so it must not be changed. It may have these keys:

    - `decibel`: whether the values are levels in dB. Every known label has this key.
    - `unit`: the `LinearUnit` that the label names.
    - `db_reference`: the amplitude at 0 dB, as a `LinearUnit`.
    - `weighting`: "A", "B", "C" or "none".
    - `spectrum`: "power" for a squared unit, "psd" for a power spectral density, or "asd" for its square root.
    - `scaling`: "rms", "peak" or "peak-to-peak".
    """
    label = _normalise(label)
    if len(label) > _MAX_LABEL_LENGTH:
        return {}
    facts: Facts = {}
    scaling = _SCALING.search(label)
    if scaling:
        facts["scaling"] = SCALINGS[scaling[1].lower()]
        label = _SCALING.sub("", label, count=1)

    decibel_label = _DECIBEL_LABEL.fullmatch(label)
    if decibel_label:
        level_facts = _parse_decibel_label(decibel_label)
        return facts | level_facts if level_facts else {}

    weighted_unit = _WEIGHTED_UNIT.fullmatch(label)
    if weighted_unit:
        label, facts["weighting"] = weighted_unit.groups()
    linear_facts = _parse_linear_label(label)
    return facts | linear_facts | {"decibel": False} if linear_facts else {}


def unit_of(label: str) -> LinearUnit | None:
    """Return the linear unit that a label names, or None if it names none."""
    unit: LinearUnit | None = parse(label).get("unit")
    return unit


def parse_reference(label: str, unit: LinearUnit | None = None) -> Facts:
    """Parse a dB reference such as "20 µPa" or "1 g²/Hz".

    A reference of a power, such as g², is converted to the amplitude that has this power.

    Args:
        label: A number, a unit, or both.
        unit: The unit of a label that is only a number.

    Returns:
        The fact `db_reference`, and `spectrum` if it is a density. The result is empty if the label is not understood.
    """
    match = _NUMBER_AND_UNIT.match(_normalise(label))
    assert match is not None
    facts: Facts = {"unit": unit} if unit else {}
    unit_text = match["unit"]
    if unit_text:
        # The closing bracket of the whole label may have been taken for that of the reference, or the other way round.
        unclosed_brackets = unit_text.count("(") - unit_text.count(")")
        facts = _parse_linear_label(unit_text + ")" * unclosed_brackets) or _parse_linear_label(unit_text.rstrip(")"))
    number = float((match["number"] or "1").replace(",", "."))
    # The bounds refuse zero and overflow, and are far outside any real reference.
    if not facts or not 1e-30 < number < 1e30:
        return {}

    spectrum = facts.get("spectrum")
    amplitude = number**0.5 if spectrum in ("power", "psd") else number
    quantity, factor = facts["unit"]
    result: Facts = {"db_reference": LinearUnit(quantity, factor * amplitude)}
    if spectrum in ("psd", "asd"):
        result["spectrum"] = "psd"  # Both kinds of density have the same level in dB.
    return result


def _normalise(label: str) -> str:
    """Return the label with one spelling of micro, minus, superscripts, brackets and spaces."""
    text = unicodedata.normalize("NFKC", label).translate(_STANDARD_CHARACTERS)
    return " ".join(text.split())


def _look_up(label: str) -> LinearUnit | None:
    """Find a plain unit, ignoring spaces, brackets and signs of multiplication and powers."""
    label = re.sub(r"[ ^*·⋅.()]", "", label)
    return _UNITS.get(label) or _UNITS_IN_ANY_CASE.get(label.lower())


def _parse_linear_label(label: str) -> Facts:
    """Return the facts `unit` and `spectrum` of a label that is not in dB, or nothing if it is not understood."""
    amplitude_density = _AMPLITUDE_DENSITY.fullmatch(label)
    if amplitude_density:
        unit = _look_up(amplitude_density[1])
        return {"unit": unit, "spectrum": "asd"} if unit else {}

    compact_label = re.sub(r"[ ^*]", "", label)
    numerator, is_per_hertz = re.subn(r"/hz$", "", compact_label, flags=re.IGNORECASE)
    numerator = re.sub(r"^\((.*)\)$", r"\1", numerator)
    for square_pattern, root_template in _SQUARE_ROOTS.items():
        square = re.fullmatch(square_pattern, numerator, re.IGNORECASE)
        unit = _look_up(square.expand(root_template)) if square else None
        if unit:
            return {"unit": unit, "spectrum": "psd" if is_per_hertz else "power"}

    unit = _look_up(label)
    return {"unit": unit} if unit else {}


def _parse_decibel_label(match: re.Match[str]) -> Facts:
    """Return the facts of a label that matches `_DECIBEL_LABEL`, or nothing if it names an unknown unit."""
    # SPL means sound pressure level, which implies the reference 20 µPa. LIN, L and Z all mean no frequency weighting.
    marks: list[str] = re.findall(r"SPL|LIN|[ABCZL]", match["marks"].upper())
    is_sound_pressure_level = "SPL" in marks or match["unit"].upper() == "SPL"
    unit_text = match["unit_after"] or match["unit"]
    facts = _parse_linear_label(unit_text)
    if not facts and unit_text.upper() not in ("", "SPL"):
        return {}
    if match["reference"]:
        facts |= parse_reference(match["reference"], facts.get("unit"))
    if is_sound_pressure_level:
        facts = parse_reference("20 uPa") | facts
    if match["psd"]:
        facts["spectrum"] = "psd"
    for mark in marks:
        if mark != "SPL":
            facts["weighting"] = mark if mark in ("A", "B", "C") else "none"
    return facts | {"decibel": True}
