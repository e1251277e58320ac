"""What every reader returns: curves as the file holds them, with all that the file says about them."""

import re
from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from rnbench.data import Array, unit_labels
from rnbench.io.axes import DeclaredAxis
from rnbench.utils.names import key

# A file that holds these words marks the dataset as simulated.
SIMULATED = "Simulated by rnbench"
# The unit of a recording whose numbers are shares of its recorder's range.
FULL_SCALE = "full scale"
# The kind of numbers that a reader found but could not make a curve of.
LEFT_OUT = "left out"

CROSS_SPECTRUM = "cross spectrum"

# The kind of a curve, by the quantity of its axis.
KINDS = {"frequency": "spectrum", "time": "time", "velocity": "force-velocity"}
_OWN_SIGNAL = re.compile(r"auto.*|psd|(fourier |frequency |octave |power )?spectrum|octave.*|time.*|signal|")
_TWO_SIGNALS = {"FRF": r"frf.*|.*frequency response.*", "coherence": r".*coherence", CROSS_SPECTRUM: r"cross.*"}


class Fact(NamedTuple):
    """One convention, and who says so."""

    name: str
    value: Any
    origin: str


@dataclass
class Curve:
    """One signal, spectrum or column of a file, in the file's own unit."""

    name: str
    kind: str  # one of KINDS' values, "values" (no axis), LEFT_OUT, or what else the file calls it
    y: Array
    x: Array | None = None  # in s, Hz or m/s
    rate: float | None = None  # of a time signal without x
    unit: str = ""
    facts: list[Fact] = field(default_factory=list)
    aliases: tuple[str, ...] = ()
    labels: dict[str, str] = field(default_factory=dict)  # sheet, dataset, build, run and variant, if the file has them
    rows: Array | None = None  # the row of each point in a table
    declared: DeclaredAxis = field(default_factory=DeclaredAxis)
    remark: str = ""  # why it is left out
    simulated: bool = False
    started: str = ""  # when its recording began, in whatever form its file says so
    points: tuple[str, ...] = ()  # what its file calls its point; for a cross-spectrum, the response and the reference

    def __post_init__(self) -> None:
        self.facts = [*self.facts, *unit_facts(self.unit)]

    @property
    def keys(self) -> set[str]:
        """Every name that it answers to, in the form in which names are compared."""
        return {key(name) for name in (self.name, *self.aliases)}

    @property
    def is_measurement(self) -> bool:
        """Whether it could become a measured channel."""
        return self.kind in ("time", "spectrum", "values")

    @property
    def quantity(self) -> str:
        """What it measures according to its file, or an empty string."""
        return quantity_of(self.facts)

    @property
    def described(self) -> str:
        """Its name and what it is, for a list of curves that were not used."""
        return f"{self.name} ({self.remark or self.kind})"

    def place(self, point: int | np.integer[Any]) -> str:
        """Where a user finds the point with this index."""
        return f"point {point + 1}" if self.rows is None else f"row {self.rows[point]}"

    def mark_as_density(self, origin: str) -> None:
        """Record that it is a power spectral density, although its label may leave out the "/Hz"."""
        if all(fact[:2] != ("spectrum", "asd") for fact in self.facts):
            self.facts = [fact for fact in self.facts if fact.name != "spectrum"]
            self.facts.append(Fact("spectrum", "psd", origin))


def unit_facts(label: str) -> list[Fact]:
    """The conventions that a unit's label states."""
    return [Fact(name, value, f"its unit {label!r}") for name, value in unit_labels.parse(label).items()]


def quantity_of(facts: list[Fact]) -> str:
    """The quantity of the first unit among the facts, or else the first that is stated, or an empty string."""
    for name, value, _ in facts:
        if name in ("unit", "db_reference"):
            return str(value.quantity)
    return next((str(value) for name, value, _ in facts if name == "quantity"), "")


def left_out(name: str, remark: str, y: Array | None = None) -> Curve:
    """A stand-in for numbers that are not a curve, so that `inspect` and `import` can name them."""
    return Curve(name, LEFT_OUT, np.empty(0) if y is None else y, remark=remark)


def kind_of(function: str, x_label: str) -> str:
    """A curve's kind, from the name that a vendor gives its function (if any) and the unit of its axis."""
    for kind, words in _TWO_SIGNALS.items():
        if re.fullmatch(words, key(function)):
            return kind
    if not _OWN_SIGNAL.fullmatch(key(function)):
        return f"function {function!r}"
    unit = unit_labels.unit_of(x_label)
    return KINDS.get(unit.quantity if unit else "", f"function of {x_label or 'an unnamed axis'}")


def tell_apart(curves: list[Curve]) -> list[Curve]:
    """Give curves that share a name the first alias that is theirs alone. Returns those that have none."""

    def places(curve: Curve) -> dict[tuple[object, ...], str]:
        return {(curve.kind, *curve.labels.values(), name): name for name in (curve.name, *curve.aliases)}

    counts = Counter(place for curve in curves for place in places(curve))
    alike = []
    for curve in curves:
        if own := [name for place, name in places(curve).items() if counts[place] == 1]:
            curve.name = own[0]
        else:
            alike.append(curve)
    return alike
