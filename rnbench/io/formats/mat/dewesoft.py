"""Dewesoft's MAT export: for each channel a vector `Data1_NAME`, and its times in `Data1_time_NAME`."""

import re
from numbers import Real

from rnbench.io.axes import times_in_seconds
from rnbench.io.curves import Curve
from rnbench.io.formats.mat.structs import Struct, is_numbers
from rnbench.io.formats.vectors import Abscissa, curves_along

_TIMES = re.compile(r"(Data\d+)_time_(.+)")


def take_curves(name: str, struct: Struct) -> list[Curve]:
    """A signal for each channel, whose vectors are taken out of the struct. Other layouts give none."""
    curves = []
    stated_rate = struct.get("Sample_rate")
    rate = float(stated_rate) if isinstance(stated_rate, Real) else None
    for times in filter(None, map(_TIMES.fullmatch, list(struct))):
        variable = f"{times[1]}_{times[2]}"
        if is_numbers(struct.get(variable)) and is_numbers(struct[times[0]]):
            # Each channel has its own times, because slow channels do not run at the file's `Sample_rate`.
            stored_times = struct.pop(times[0]).astype(float, copy=False).ravel()
            axis = Abscissa("time", times_in_seconds(stored_times, rate), None, times[0])
            for curve in curves_along(axis, variable, struct.pop(variable)):
                curve.aliases = (curve.name.removeprefix(f"{times[1]}_"),)
                curves.append(curve)
    return curves
