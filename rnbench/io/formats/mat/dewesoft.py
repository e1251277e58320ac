"""Reads the MAT export of Dewesoft.

Each channel has a vector of values and a vector of times:

    Sample_rate     1000, in Hz
    Data1_Ear       the values, [samples]
    Data1_time_Ear  the times, [samples], in seconds or as MATLAB day numbers

`take_curves` returns a time signal for each channel. The file gives no units, so the manifest must state them.

The manifest is the YAML file in which the user states what the measurement files do not.

A curve is one named signal, spectrum or column of numbers, as the file holds it.
"""

import re
from numbers import Real

from rnbench.io.axes import times_in_seconds
from rnbench.io.curves import Curve
from rnbench.io.formats.mat.structs import Struct, is_numeric_array
from rnbench.io.formats.vectors import Axis, curves_along

# Matches "Data1_time_Ear".
_TIMES_VARIABLE = re.compile(r"(?P<prefix>Data\d+_)time_(?P<channel>.+)")


def take_curves(name: str, struct: Struct) -> list[Curve]:
    """Return a signal for each channel, and remove its vectors from the struct. Another layout gives no curves.

    Removing the vectors keeps the reader of plain arrays from reading them again. The struct's `name` is not used here,
    but the readers of all vendors are called alike.
    """
    stated_rate = struct.get("Sample_rate")
    rate = float(stated_rate) if isinstance(stated_rate, Real) else None
    curves = []
    for times_variable in list(struct):
        match = _TIMES_VARIABLE.fullmatch(times_variable)
        if not match:
            continue
        values_variable = match["prefix"] + match["channel"]
        if not is_numeric_array(struct.get(values_variable)) or not is_numeric_array(struct[times_variable]):
            continue
        # Each channel has its own times, because slow channels do not run at the file's `Sample_rate`.
        times = struct.pop(times_variable).astype(float, copy=False).ravel()
        axis = Axis(kind="time", x=times_in_seconds(times, rate), name=times_variable)
        for curve in curves_along(axis, values_variable, struct.pop(values_variable)):
            # This lets the manifest call "Data1_Ear" simply "Ear".
            curve.aliases = (curve.name.removeprefix(match["prefix"]),)
            curves.append(curve)
    return curves
