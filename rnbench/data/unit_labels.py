"""What a unit label such as "g²/Hz", "Pa rms" or "dB(A) re 20 µPa" says about its numbers."""

import math
import re
import unicodedata
from collections import Counter
from functools import lru_cache
from typing import Any, NamedTuple

GRAVITY, _INCH, _POUND = 9.80665, 0.0254, 4.4482216152605


class LinearUnit(NamedTuple):
    """A unit as the quantity that it measures and its size in SI units."""

    quantity: str
    factor: float


# The reference of each quantity's levels in a dataset: ISO 1683, and 1 for the properties of parts.
REFERENCES = {
    "pressure": (20e-6, "dB re 20 µPa"),
    "acceleration": (1e-6, "dB re 1 µm/s²"),
    "velocity": (1e-9, "dB re 1 nm/s"),
    "displacement": (1e-12, "dB re 1 pm"),
    "force": (1e-6, "dB re 1 µN"),
    "stiffness": (1.0, "dB re 1 N/m"),
    "damping": (1.0, "dB re 1 N·s/m"),
}

_LENGTHS = {"m": 1.0, "cm": 1e-2, "mm": 1e-3, "um": 1e-6, "nm": 1e-9, "pm": 1e-12, "in": _INCH, "ft": 12 * _INCH}
_FORCES = {"N": 1.0, "daN": 10.0, "kN": 1e3, "MN": 1e6, "mN": 1e-3, "uN": 1e-6, "lbf": _POUND, "kgf": GRAVITY}
_PAIRS = [(force, f, length, m) for force, f in _FORCES.items() for length, m in _LENGTHS.items()]
_FACTORS = {
    "pressure": {"Pa": 1.0, "uPa": 1e-6, "mPa": 1e-3, "kPa": 1e3, "MPa": 1e6, "psi": _POUND / _INCH**2}
    | {f"{force}/{length}2": f / m**2 for force, f, length, m in _PAIRS},
    "acceleration": {"g": GRAVITY, "mg": GRAVITY / 1e3, "ug": GRAVITY / 1e6, "ms-2": 1.0}
    | {f"{length}/{time}": m for length, m in _LENGTHS.items() for time in ("s2", "s/s", "sec2")},
    "velocity": {f"{length}/{time}": m for length, m in _LENGTHS.items() for time in ("s", "sec")},
    "displacement": _LENGTHS,
    "force": _FORCES | {"Newtons": 1.0},
    "stiffness": {f"{force}/{length}": f / m for force, f, length, m in _PAIRS},
    "damping": {f"{force}s/{length}": f / m for force, f, length, m in _PAIRS},
    "frequency": {"Hz": 1.0, "Hertz": 1.0, "kHz": 1e3},
    "time": {"s": 1.0, "sec": 1.0, "seconds": 1.0, "ms": 1e-3, "msec": 1e-3, "us": 1e-6},
    # These have no level. They are known so that a column of them is not taken for something else.
    "torque": {"Nm": 1.0, "Nmm": 1e-3, "kNm": 1e3},
    "angle": dict.fromkeys(("rad", "radian", "radians"), 1.0)
    | dict.fromkeys(("°", "deg", "degs", "degree", "degrees", "degré", "degrés", "Grad", "度"), math.pi / 180),
    "rotational speed": dict.fromkeys(("rpm", "1/min", "min-1", "r/min", "rev/min", "U/min", "tr/min"), math.pi / 30),
    "road speed": dict.fromkeys(("km/h", "kph", "kmh", "kmph"), 1 / 3.6) | {"mph": 0.44704},
    "temperature": dict.fromkeys(("°C", "degC"), 1.0) | dict.fromkeys(("°F", "degF"), 5 / 9),
}
_UNITS = {
    label: LinearUnit(quantity, factor) for quantity, units in _FACTORS.items() for label, factor in units.items()
}
# Letter case matters only where it tells two units apart, as with mPa and MPa, or nm and Nm.
_SPELLINGS = Counter(label.lower() for label in _UNITS)
_ANY_CASE = {label.lower(): unit for label, unit in _UNITS.items() if _SPELLINGS[label.lower()] == 1}

SCALINGS = {"rms": "rms", "eff": "rms", "peak": "peak", "pk": "peak", "0-pk": "peak"}
SCALINGS |= dict.fromkeys(("peak-to-peak", "peak-peak", "pk-pk", "p-p"), "peak-to-peak")
_SCALING = re.compile(rf"[ _,]*\(?({'|'.join(sorted(SCALINGS, key=len, reverse=True))})\)?", re.IGNORECASE)
_DECIBEL = re.compile(
    r"(?P<unit>.*?)[ ,(]*dB"
    r"(?P<marks>(?:[ ,_-]?\(?(?:SPL|lin|[ABCZL])\)?){0,2})"
    r"(?P<psd>/Hz)?"
    r"(?: ?\((?!re)(?P<unit_after>[^\d].*)\))??"
    r"(?:[ ,(]*(?:ref?(?![a-z])\.?|/)[ :=]*(?P<reference>.+?))?\)?",
    re.IGNORECASE,
)
_AMOUNT = re.compile(r"(?P<number>\d+(?:[.,]\d+)?(?:[eE][-+]?\d+)?)? ?(?P<unit>.*)")
_ROOT_DENSITY = re.compile(r"(.+?) ?/ ?(?:√|sqrt|rt) ?\(?Hz\)?", re.IGNORECASE)
# The ways of writing a square, each with the unit that it is the square of.
_SQUARES = {r"\((.+)\)2": r"\1", r"([a-z]+)2": r"\1", r"(.+2)2": r"\1", r"(\w+)2/s4": r"\1/s2", r"(\w+)2/s2": r"\1/s"}


def _tidy(label: str) -> str:
    """The label with one spelling of micro, minus, brackets and spaces."""
    # In a heading in capitals, the micro sign has become the Greek capital mu, U+039C.
    plain = unicodedata.normalize("NFKC", label).translate(str.maketrans("μ\u039c\u2212[]【】", "uu-()()"))
    return " ".join(plain.split())


def _base(label: str) -> LinearUnit | None:
    label = re.sub(r"[ ^*·⋅.()]", "", label)
    return _UNITS.get(label) or _ANY_CASE.get(label.lower())


def _linear(label: str) -> dict[str, Any]:
    """What a label that is not in dB says: its unit, and whether that is squared or a density."""
    if density := _ROOT_DENSITY.fullmatch(label):
        return {"unit": unit, "spectrum": "asd"} if (unit := _base(density[1])) else {}
    power, per_hertz = re.subn(r"/hz$", "", re.sub(r"[ ^*]", "", label), flags=re.IGNORECASE)
    power = re.sub(r"^\((.*)\)$", r"\1", power)
    for pattern, root in _SQUARES.items():
        if (square := re.fullmatch(pattern, power, re.IGNORECASE)) and (unit := _base(square.expand(root))):
            return {"unit": unit, "spectrum": "psd" if per_hertz else "power"}
    return {"unit": unit} if (unit := _base(label)) else {}


def reference(label: str, unit: LinearUnit | None = None) -> dict[str, Any]:
    """What a dB reference such as "20 µPa" or "1 g²/Hz" says. A bare number counts in `unit`."""
    amount = _AMOUNT.match(_tidy(label))
    assert amount is not None
    facts: dict[str, Any] = {"unit": unit} if unit else {}
    if typed := amount["unit"]:
        # The label's own closing bracket may have been taken for that of the reference, or the other way round.
        facts = _linear(typed + ")" * (typed.count("(") - typed.count(")"))) or _linear(typed.rstrip(")"))
    number = float((amount["number"] or "1").replace(",", "."))
    if not facts or not 1e-30 < number < 1e30:
        return {}
    spectrum, (quantity, factor) = facts.get("spectrum"), facts["unit"]
    said = {"db_reference": LinearUnit(quantity, factor * (number**0.5 if spectrum in ("power", "psd") else number))}
    return said | ({"spectrum": "psd"} if spectrum in ("psd", "asd") else {})


def _level(level: re.Match[str]) -> dict[str, Any]:
    """What a label in dB says."""
    marks: list[str] = re.findall(r"SPL|LIN|[ABCZL]", level["marks"].upper())
    if level["unit"].upper() == "SPL":
        marks.append("SPL")
    label = level["unit_after"] or level["unit"]
    facts = _linear(label)
    if not facts and label.upper() not in ("", "SPL"):
        return {}
    if level["reference"]:
        facts |= reference(level["reference"], facts.get("unit"))
    if "SPL" in marks:
        facts = reference("20 uPa") | facts
    if level["psd"]:
        facts["spectrum"] = "psd"
    for mark in marks:
        if mark != "SPL":
            facts["weighting"] = mark if mark in ("A", "B", "C") else "none"
    return facts | {"decibel": True}


@lru_cache(maxsize=1024)
def parse(label: str) -> dict[str, Any]:
    """The conventions that a label states, which are none if it is not a unit. Do not change the result.

    The keys are `decibel` (always, for a known label), `unit` and `db_reference` (each a `Unit`), `weighting`
    (A, B, C or none), `spectrum` (power, psd or asd) and `scaling` (rms, peak or peak-to-peak).
    """
    label = _tidy(label)
    if len(label) > 60:
        return {}
    facts: dict[str, Any] = {}
    if scaling := _SCALING.search(label):
        facts["scaling"], label = SCALINGS[scaling[1].lower()], _SCALING.sub("", label, count=1)
    if level := _DECIBEL.fullmatch(label):
        return facts | said if (said := _level(level)) else {}
    if weighted := re.fullmatch(r"(.+?) ?\(([ABC])\)", label):
        facts["weighting"], label = weighted[2], weighted[1]
    return facts | linear | {"decibel": False} if (linear := _linear(label)) else {}


def unit_of(label: str) -> LinearUnit | None:
    """The linear unit that a label names, if it names one."""
    unit: LinearUnit | None = parse(label).get("unit")
    return unit
