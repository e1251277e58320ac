"""The MAT export of Brüel & Kjær's PULSE recorder: a `File_Header`, and a header and data for each channel."""

import math
import re

import numpy as np

from rnbench.io import size_limits
from rnbench.io.axes import DeclaredAxis
from rnbench.io.cells import Cell, to_number
from rnbench.io.curves import Curve
from rnbench.io.formats.mat.structs import Struct, text_of
from rnbench.utils.errors import InputError
from rnbench.utils.names import natural

_DATA = re.compile(r"Channel_\d+_Data")


def take_curves(name: str, struct: Struct) -> list[Curve]:
    """A signal for each channel, whose fields are taken out of the struct. Other layouts give none."""
    variables = sorted(filter(_DATA.fullmatch, struct), key=natural)
    if not variables or not isinstance(struct.get("File_Header"), dict):
        return []
    header = struct.pop("File_Header")
    rate, samples = _number(header, "SampleFrequency"), _number(header, "NumberOfSamplesPerChannel")
    if rate is None or rate <= 0:
        raise InputError("Its File_Header gives no SampleFrequency. Export it again.")
    curves = []
    for variable in variables:
        y, own = np.ravel(struct.pop(variable)), struct.pop(variable.replace("Data", "Header"), {})
        size_limits.check(len(y), size_limits.POINTS, "points")
        unit, declared = text_of(own, "Unit"), DeclaredAxis(size=None if samples is None else int(samples))
        if unit == "s":
            # The times can be exported as a channel.
            DeclaredAxis(step=1 / rate).check(y, len(y))
        else:
            signal = text_of(own, "SignalName") or variable
            curves.append(Curve(signal, "time", y, rate=rate, unit=unit, aliases=(variable,), declared=declared))
    return curves


def _number(header: Struct, field: str) -> float | None:
    """A number of the header, which holds them as text with the decimal mark of the computer that wrote it."""
    value: Cell = header.get(field, "")
    number = to_number(value, "," if "," in str(value) else ".")
    return float(number) if math.isfinite(number) else None
