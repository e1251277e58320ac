"""Reads the MAT export of Brüel & Kjær's PULSE recorder.

The headers hold their numbers as text, with the decimal mark of the computer that wrote them:

    File_Header.SampleFrequency             "6400,000"
    File_Header.NumberOfSamplesPerChannel   "64000"
    Channel_1_Header.SignalName             "Ear"
    Channel_1_Header.Unit                   "Pa"
    Channel_1_Data                          the values, [samples]

`take_curves` returns a time signal for each channel.

A curve is one named signal, spectrum or column of numbers, as the file holds it. Its `aliases` are other names by which
the user may select it.
"""

import math
import re

import numpy as np

from rnbench.io import size_limits
from rnbench.io.axes import DeclaredAxis
from rnbench.io.curves import Curve
from rnbench.io.formats.mat.structs import Struct, text_field
from rnbench.io.formats.properties import header_number
from rnbench.utils.errors import InputError
from rnbench.utils.names import natural_sort_key

# Matches "Channel_1_Data".
_DATA_VARIABLE = re.compile(r"Channel_\d+_Data")


def take_curves(name: str, struct: Struct) -> list[Curve]:
    """Return a signal for each channel, and remove its fields from the struct. Another layout gives no curves.

    Removing the fields keeps the reader of plain arrays from reading them again. The struct's `name` is not used here,
    but the readers of all vendors are called alike.
    """
    data_variables = sorted(filter(_DATA_VARIABLE.fullmatch, struct), key=natural_sort_key)
    if not data_variables or not isinstance(struct.get("File_Header"), dict):
        return []
    file_header = struct.pop("File_Header")
    rate = _number_field(file_header, "SampleFrequency")
    sample_count = _number_field(file_header, "NumberOfSamplesPerChannel")
    if rate is None or rate <= 0:
        raise InputError("Its File_Header gives no SampleFrequency. Export it again.")
    # Each signal's length is later checked against this number from the header.
    declared_axis = DeclaredAxis(size=None if sample_count is None else int(sample_count))

    curves = []
    for variable in data_variables:
        y = np.ravel(struct.pop(variable))
        channel_header = struct.pop(variable.replace("Data", "Header"), {})
        size_limits.check(len(y), size_limits.POINTS, "points")
        unit = text_field(channel_header, "Unit")
        if unit == "s":
            # The times can be exported as a channel. They serve only to check the rate.
            DeclaredAxis(step=1 / rate).check(y, len(y))  # It raises an `InputError` if the times have another step.
            continue
        signal_name = text_field(channel_header, "SignalName") or variable
        curves.append(Curve(signal_name, "time", y, rate=rate, unit=unit, aliases=(variable,), declared=declared_axis))
    return curves


def _number_field(header: Struct, field: str) -> float | None:
    number = header_number(header.get(field, ""))
    return float(number) if math.isfinite(number) else None
