"""What a row of a header such as `Window: Hanning` says about a curve."""

import math
import re

from rnbench.data import unit_labels
from rnbench.io.axes import DeclaredAxis
from rnbench.io.cells import NUMBER, to_number
from rnbench.io.curves import Fact
from rnbench.utils.names import half_width, key

# For each convention, the names of its row and what each value means.
_CONVENTIONS: dict[str, tuple[str, dict[str, str]]] = {
    "weighting": (
        r"(frequency |acoustic )?weighting",
        {r"a|a[- ]weight.*": "A", "b": "B", r"c|c[- ]weight.*": "C", r"none|no|z|lin(ear)?|unweighted": "none"},
    ),
    "scaling": (r"(spectrum |amplitude )?scaling", unit_labels.SCALINGS),
    "spectrum": (r"spectrum( format| type)?|format", {"linear": "linear", "power": "power", "psd": "psd"}),
    "window": (
        r"window( type)?",
        {r"hann(ing)?": "hann", "hamming": "hamming", r"flat[- ]?top": "flattop", r"none|uniform|rectangular": "none"},
    ),
    "window_correction": (r"(window )?correction( mode| type)?", {"amplitude": "amplitude", "energy": "energy"}),
}
_REFERENCE = re.compile(r"db ref(erence)?\.?")
_RATE = re.compile(r"(sampl(e|ing) (rate|frequency)|fs)( [\[(]hz[\])])?")
# The rows that describe the axis. "Resolution" is the width of a line, which is the step unless lines were dropped.
_AXIS_ROWS = {
    "start": r"x[- ]axis (first value|start)|x0",
    "step": r"x[- ]axis (delta|increment|step)|delta ?[xft]|(frequency|time) (step|increment)",
    "size": r"x[- ]axis size|number of (points|values|rows)",
    "resolution": r"frequency resolution",
}
_AMOUNT = re.compile(rf"({NUMBER}) ?(\D*)")


def is_known(name: str) -> bool:
    """Whether a row of this name states a convention or describes the axis."""
    patterns = [*(words for words, _ in _CONVENTIONS.values()), _REFERENCE.pattern, _RATE.pattern]
    return describes_axis(name) or any(re.fullmatch(pattern, key(name)) for pattern in patterns)


def describes_axis(name: str) -> bool:
    """Whether a row of this name gives the start, step, size or resolution of the axis."""
    return any(re.fullmatch(words, key(name).rstrip(" :")) for words in _AXIS_ROWS.values())


def facts(name: str, value: str, row: int) -> list[Fact]:
    """What the row with this number, name and value states, if its words are known.

    Facts about the axis keep their value as text, for `take_axis`.
    """
    origin = f"its row {row}"
    name = key(name).rstrip(" :")
    value = half_width(value)
    if _REFERENCE.fullmatch(name):
        return [Fact(*fact, origin) for fact in unit_labels.reference(value).items()]
    if _RATE.fullmatch(name) and (rate := re.fullmatch(r"(\d{3,}(?:[.,]\d+)?) ?(Hz)?", value)):
        return [Fact("rate", float(rate[1].replace(",", ".")), origin)]
    for fact, words in _AXIS_ROWS.items():
        if re.fullmatch(words, name):
            return [Fact(fact, value, origin)]
    return [
        Fact(fact, meaning, origin)
        for fact, (words, meanings) in _CONVENTIONS.items()
        for pattern, meaning in meanings.items()
        if re.fullmatch(words, name) and re.fullmatch(pattern, key(value))
    ]


def take_axis(stated: list[Fact], x_factor: float) -> tuple[DeclaredAxis, list[Fact]]:
    """Split a header's facts into what they declare of the axis, and the curve's conventions.

    A start or step without a unit counts in that of the axis, which is `x_factor` seconds or hertz.
    """
    typed = {fact.name: fact for fact in stated if fact.name in _AXIS_ROWS}
    amounts = {name: _amount(fact.value, x_factor) for name, fact in typed.items()}
    conventions = [fact for fact in stated if fact.name not in _AXIS_ROWS]
    if amounts.get("resolution"):
        conventions.append(typed["resolution"]._replace(value=amounts["resolution"]))
    count = re.sub(r"[.,'](?=\d{3}\b)", "", typed["size"].value) if "size" in typed else ""
    size = int(count) if re.fullmatch(r"\d{1,12}", count) else None
    return DeclaredAxis(amounts.get("start"), amounts.get("step"), size), conventions


def _amount(value: str, factor: float) -> float | None:
    """A number of a header in SI units, or None if it is not one. `factor` applies if it has no unit of its own."""
    if not (amount := _AMOUNT.fullmatch(value)):
        return None
    # No step is above a thousand, so a mark separates decimals even in 1,250.
    number = to_number(amount[1], "," if "," in amount[1] else ".")
    unit = unit_labels.unit_of(amount[2])
    if not math.isfinite(number) or (amount[2] and not unit):
        return None
    return number * (unit.factor if unit else factor)
