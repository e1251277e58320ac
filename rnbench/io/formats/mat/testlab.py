"""Simcenter Testlab's MAT export: a struct with `x_values`, `y_values` and a `function_record`."""

import math

import numpy as np

from rnbench.data import Array, unit_labels
from rnbench.io import size_limits
from rnbench.io.curves import Curve, Fact, kind_of
from rnbench.io.formats.mat.structs import Struct, items, text_of
from rnbench.io.formats.vectors import numbered
from rnbench.utils.errors import InputError
from rnbench.utils.names import key


def take_curves(name: str, struct: Struct) -> list[Curve]:
    """A curve for each column of the struct called `name`, which is then emptied. Other layouts give none."""
    if "x_values" not in struct or not isinstance(struct.get("y_values"), dict):
        return []
    axis, ordinate, records = struct["x_values"], struct["y_values"], items(struct.get("function_record", {}))
    struct.clear()
    y = np.asarray(ordinate["values"])
    y = y.reshape(len(y), -1)
    size_limits.check(len(y), size_limits.POINTS, "points")
    if len(y) != axis.get("number_of_values", len(y)):
        raise InputError(f"{name} declares {axis['number_of_values']} points and holds {len(y)}.")
    function = str(items(records[0].get("type", ""))[0]).strip()
    kind = kind_of(function, text_of(axis.get("quantity", {}), "label"))
    x, quantity = _axis(axis, len(y)), ordinate.get("quantity", {})
    label, is_density = text_of(quantity, "label"), key(function) == "psd"
    factor, facts = _to_unit_of_label(quantity, is_density)
    curves = [
        Curve(own, kind, column, x, unit=label, facts=facts, aliases=tuple(aliases))
        for column, own, *aliases in zip((y * factor).T, *_names(name, records, y.shape[1]), strict=True)
    ]
    if is_density:
        for curve in curves:
            curve.mark_as_density("its function type")
    return curves


def _axis(axis: Struct, points: int) -> Array:
    x = axis["values"] if "values" in axis else axis["start_value"] + axis["increment"] * np.arange(points)
    quantity = axis.get("quantity", {})
    unit = unit_labels.unit_of(text_of(quantity, "label"))
    # With a transformation beside them, the numbers are SI whatever their label says.
    factor = unit.factor if unit and "unit_transformation" not in quantity else 1.0
    return np.asarray(x * factor, dtype=float).reshape(points)


def _to_unit_of_label(quantity: Struct, is_density: bool) -> tuple[float, list[Fact]]:
    """The factor from the stored numbers, which are SI, to the unit of the label, and what is left to settle.

    The file gives the factor for amplitudes even where the numbers are squares.
    """
    factor = float(quantity.get("unit_transformation", {}).get("factor", 1))
    said = unit_labels.parse(text_of(quantity, "label"))
    is_for_amplitudes = "unit" not in said or math.isclose(factor * said["unit"].factor, 1, rel_tol=1e-3)
    if not is_for_amplitudes or said.get("spectrum") == "asd":
        return factor, []
    if is_density or "spectrum" in said:
        return factor**2, []
    # Only the manifest can say whether an autopower is squared.
    return factor, [Fact("factor_if_squared", factor, "its unit transformation")]


def _names(variable: str, records: list[Struct], count: int) -> list[list[str]]:
    """Lists of `count` names for the curves: their points and their titles, as far as the file has one for each."""
    channels = [channel for record in records for channel in items(record.get("primary_channel", []))]
    points = [str(label).strip() for channel in channels for label in items(channel.get("label", []))]
    titles = [str(title).strip() for record in records for title in items(record.get("name", []))]
    return [names for names in (points, titles) if len(names) == count and all(names)] or [numbered(variable, count)]
