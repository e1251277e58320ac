"""HEAD acoustics ArtemiS's MAT export: a struct `shdf` with `Data`, `Absc1Data`, and `Chn` for the channels."""

import numpy as np

from rnbench.data import unit_labels
from rnbench.io import size_limits
from rnbench.io.curves import Curve, kind_of, left_out
from rnbench.io.formats.mat.structs import Struct, items, text_of
from rnbench.utils.errors import InputError


def take_curves(name: str, struct: Struct) -> list[Curve]:
    """A curve for each channel of the struct called `name`, which is then emptied. Other layouts give none."""
    if not {"Data", "Absc1Data", "Absc", "Chn"} <= struct.keys():
        return []
    x, data = np.atleast_1d(struct["Absc1Data"]), np.atleast_2d(struct["Data"])
    axes, channels = items(struct["Absc"]), items(struct["Chn"])
    struct.clear()
    names = [text_of(channel, "szName") or f"channel {number}" for number, channel in enumerate(channels, 1)]
    if len(axes) > 1:
        return [left_out(own, "a map over two axes") for own in names]
    size_limits.check(len(x), size_limits.POINTS, "points")
    if data.shape == (len(x), len(names)) != (len(names), len(x)):
        data = data.T
    if data.shape != (len(names), len(x)):
        raise InputError(f"{name} declares {len(names)} channels of {len(x):,} points, but its Data is {data.shape}.")
    x_label = text_of(axes[0], "szUnit")
    x_unit = unit_labels.unit_of(x_label)
    x = x * (x_unit.factor if x_unit else 1.0)
    return [
        Curve(own, kind_of("", x_label), y, x, unit=text_of(channel, "szUnit"))
        for own, channel, y in zip(names, channels, data, strict=True)
    ]
