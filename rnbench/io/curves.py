"""`Curve`, which the reader of every format returns: one signal, spectrum or column, as its file holds it.

A curve's numbers are not yet converted. It carries its file's conventions: what the numbers mean, such as their unit,
scaling, weighting and window. The import adds the manifest's conventions, and converts the curve to levels in dB.

The manifest is the YAML file in which the user describes the files to import. A channel is one sensor's signal or
spectrum in the imported dataset. Testlab is a measurement program, whose exports group their curves in "datasets".
"""

import re
from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from rnbench.data import Array, unit_labels
from rnbench.io.axes import DeclaredAxis
from rnbench.utils.names import normalise_name

# A file that holds these words marks the dataset as simulated.
SIMULATED = "Simulated by rnbench"
# The unit of a recording whose numbers are shares of its recorder's range.
FULL_SCALE = "full scale"
# The kind of numbers that a reader could not make a curve of.
LEFT_OUT = "left out"
# The kind of a complex spectrum between two channels.
CROSS_SPECTRUM = "cross spectrum"

# The kind of a curve, by the quantity of its axis. A curve against velocity is the force of a damper.
KIND_BY_AXIS_QUANTITY = {"frequency": "spectrum", "time": "time", "velocity": "force-velocity"}
# Vendors' names for functions of one channel, and for each kind of function of two. An FRF is a frequency response
# function. The first expression also matches an empty name.
_ONE_CHANNEL_FUNCTION = re.compile(r"auto.*|psd|(fourier |frequency |octave |power )?spectrum|octave.*|time.*|signal|")
_TWO_CHANNEL_FUNCTIONS = {
    "FRF": r"frf.*|.*frequency response.*",
    "coherence": r".*coherence",
    CROSS_SPECTRUM: r"cross.*",
}


class Fact(NamedTuple):
    """One convention of a curve, with its source.

    Attributes:
        name: The convention, such as "weighting".
        value: Its value, such as "A".
        origin: What states it, in the words of a message, such as "its header" or "the manifest".
    """

    name: str
    value: Any
    origin: str


@dataclass
class Curve:
    """One signal, spectrum or column of a file, in the file's unit.

    Attributes:
        name: What its file calls it.
        kind: One of the values of `KIND_BY_AXIS_QUANTITY`, "values" if it has no axis, `LEFT_OUT`, or a kind such as
            "FRF".
        y: Its values, [points].
        x: Its axis in s, Hz or m/s, [points], if the file gives one.
        rate: The sample rate in Hz of a time signal without `x`.
        unit: The label of its unit, as the file writes it.
        facts: The conventions that its file states. Those that follow from `unit` are added.
        aliases: Other names by which a manifest may call it.
        labels: Its "sheet", "dataset", "build", "run" and "variant", as far as the file gives them. These are its
            worksheet or group, its Testlab dataset, the prototype vehicle, the measurement, and the version of a part.
        rows: The number of the table's row that holds each point, [points], for messages.
        declared: What the file's header says about the axis.
        remark: Why it is left out, if it is.
        simulated: Whether its file says that rnbench simulated it.
        started: When its recording began, in whatever form the file gives that.
        points: The name of its measurement point. A cross-spectrum has two: the response and the reference. These are
            places on the vehicle, unlike the data points that [points] counts above.
    """

    name: str
    kind: str
    y: Array
    x: Array | None = None
    rate: float | None = None
    unit: str = ""
    facts: list[Fact] = field(default_factory=list)
    aliases: tuple[str, ...] = ()
    labels: dict[str, str] = field(default_factory=dict)
    rows: Array | None = None
    declared: DeclaredAxis = field(default_factory=DeclaredAxis)
    remark: str = ""
    simulated: bool = False
    started: str = ""
    points: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        self.facts = [*self.facts, *unit_facts(self.unit)]

    @property
    def keys(self) -> set[str]:
        """Its name and aliases, in the form in which names are compared."""
        return {normalise_name(name) for name in (self.name, *self.aliases)}

    @property
    def is_measurement(self) -> bool:
        """Whether it could become a measured channel."""
        return self.kind in ("time", "spectrum", "values")

    @property
    def quantity(self) -> str:
        """What it measures according to its file, or an empty string."""
        return quantity_of(self.facts)

    @property
    def description(self) -> str:
        """Its name and what it is, for a list of curves that were not used."""
        return f"{self.name} ({self.remark or self.kind})"

    def location_of_point(self, point: int | np.integer[Any]) -> str:
        """Return where a user finds the point with this index in the file, such as "row 12"."""
        return f"point {point + 1}" if self.rows is None else f"row {self.rows[point]}"

    def mark_as_density(self, origin: str) -> None:
        """Record that it is a power spectral density, although its label may leave out the "/Hz".

        Args:
            origin: What in the file says so, as in `Fact.origin`.
        """
        # An amplitude spectral density ("asd") is already a density, and its label says more than "psd" would.
        if all((fact.name, fact.value) != ("spectrum", "asd") for fact in self.facts):
            self.facts = [fact for fact in self.facts if fact.name != "spectrum"]
            self.facts.append(Fact("spectrum", "psd", origin))


def unit_facts(label: str) -> list[Fact]:
    """Return the conventions that a unit's label states."""
    return [Fact(name, value, f"its unit {label!r}") for name, value in unit_labels.parse(label).items()]


def quantity_of(facts: list[Fact]) -> str:
    """Return the quantity of the first unit among the facts, or else the first that is stated, or an empty string."""
    for name, value, _ in facts:
        if name in ("unit", "db_reference"):
            # The value of these two facts is a parsed unit, not a text.
            return str(value.quantity)
    return next((str(value) for name, value, _ in facts if name == "quantity"), "")


def left_out_curve(name: str, remark: str, y: Array | None = None) -> Curve:
    """Return a placeholder for numbers that are not a curve, so that `inspect` and `import` can name them."""
    return Curve(name, LEFT_OUT, np.empty(0) if y is None else y, remark=remark)


def curve_kind(function: str, x_label: str) -> str:
    """Return a curve's kind, from the name that a vendor gives its function (if any) and the unit of its axis."""
    for kind, expression in _TWO_CHANNEL_FUNCTIONS.items():
        if re.fullmatch(expression, normalise_name(function)):
            return kind
    if not _ONE_CHANNEL_FUNCTION.fullmatch(normalise_name(function)):
        return f"function {function!r}"
    unit = unit_labels.unit_of(x_label)
    return KIND_BY_AXIS_QUANTITY.get(unit.quantity if unit else "", f"function of {x_label or 'an unnamed axis'}")


def make_names_unique(curves: list[Curve]) -> list[Curve]:
    """Rename each curve that shares its name to the first of its aliases that no other curve has.

    Curves of different kinds, or with different labels (such as their worksheet), may keep the same name.

    Returns:
        The curves that have no unique name or alias.
    """
    counts = Counter(identity for curve in curves for identity in _names_by_identity(curve))
    ambiguous = []
    for curve in curves:
        unique_names = [name for identity, name in _names_by_identity(curve).items() if counts[identity] == 1]
        if unique_names:
            curve.name = unique_names[0]
        else:
            ambiguous.append(curve)
    return ambiguous


def _names_by_identity(curve: Curve) -> dict[tuple[str, ...], str]:
    """Return a curve's name and aliases. The identity of each is that name with the curve's kind and labels."""
    return {(curve.kind, *curve.labels.values(), name): name for name in (curve.name, *curve.aliases)}
