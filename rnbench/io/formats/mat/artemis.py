"""Reads the MAT export of HEAD acoustics ArtemiS.

The export is one struct:

    shdf.Data           the values, [channels, points] or [points, channels]
    shdf.Absc1Data      the axis (abscissa), [points]
    shdf.Absc.szUnit    "s"
    shdf.Chn(1).szName  "Ear"
    shdf.Chn(1).szUnit  "Pa"

`take_curves` returns a curve for each channel.

A curve is one named signal, spectrum or column of numbers, as the file holds it. A "left out" curve is a placeholder,
which tells the user why some numbers were not used.
"""

import numpy as np

from rnbench.io import size_limits
from rnbench.io.curves import Curve, curve_kind, left_out_curve
from rnbench.io.formats.headings import si_factor
from rnbench.io.formats.mat.structs import Struct, as_list, text_field
from rnbench.utils.errors import InputError


def take_curves(name: str, struct: Struct) -> list[Curve]:
    """Return the curves of the struct called `name`, and empty it. A struct of another layout gives no curves.

    Emptying the struct keeps the reader of plain arrays from reading the same numbers again.
    """
    if not {"Data", "Absc1Data", "Absc", "Chn"} <= struct.keys():
        return []
    x = np.atleast_1d(struct["Absc1Data"])
    values = np.atleast_2d(struct["Data"])
    axes = as_list(struct["Absc"])
    channels = as_list(struct["Chn"])
    struct.clear()

    names = [text_field(channel, "szName") or f"channel {number}" for number, channel in enumerate(channels, 1)]
    if len(axes) > 1:
        return [left_out_curve(channel_name, "a map over two axes") for channel_name in names]
    size_limits.check(len(x), size_limits.POINTS, "points")
    expected_shape = (len(channels), len(x))
    if values.shape != expected_shape:
        if values.T.shape != expected_shape:
            raise InputError(
                f"{name} declares {len(channels)} channels of {len(x):,} points, but its Data is {values.shape}."
            )
        values = values.T

    x_unit = text_field(axes[0], "szUnit")
    x = x * si_factor(x_unit)
    return [
        # The export names no type of function, so the unit of the axis alone tells a time signal from a spectrum.
        Curve(channel_name, curve_kind(function="", x_label=x_unit), y, x, unit=text_field(channel, "szUnit"))
        for channel_name, channel, y in zip(names, channels, values, strict=True)
    ]
