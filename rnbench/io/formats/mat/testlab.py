"""Reads the MAT export of Simcenter Testlab.

Each struct holds one or more curves on a common axis:

    Signal.x_values.start_value                             0
    Signal.x_values.increment                               0.001
    Signal.x_values.quantity.label                          "s"
    Signal.y_values.values                                  [points, curves]
    Signal.y_values.quantity.label                          "g"
    Signal.y_values.quantity.unit_transformation.factor     0.10197
    Signal.function_record.type                             "Signal"
    Signal.function_record.primary_channel(1).label         "Hub:+Z"

The stored numbers are in SI units, whatever the label says. The factor converts them to the unit of the label.
`take_curves` returns a curve for each column of values, in the unit of the label.

A `Fact` is one convention that the file states, such as its weighting, with the place that states it. The manifest is
the YAML file in which the user states what the measurement files do not.

A curve is one named signal, spectrum or column of numbers, as the file holds it. Its `aliases` are other names by which
the user may select it.
"""

import math

import numpy as np

from rnbench.data import Array, unit_labels
from rnbench.io import size_limits
from rnbench.io.curves import Curve, Fact, curve_kind
from rnbench.io.formats.headings import si_factor
from rnbench.io.formats.mat.structs import Struct, as_list, text_field
from rnbench.io.formats.vectors import numbered_names
from rnbench.utils.errors import InputError
from rnbench.utils.names import normalise_name

# The relative difference up to which two conversion factors are the same. It covers 9.81 for 9.80665.
_FACTOR_TOLERANCE = 1e-3


def take_curves(name: str, struct: Struct) -> list[Curve]:
    """Return the curves of the struct called `name`, and empty it. A struct of another layout gives no curves.

    Emptying the struct keeps the reader of plain arrays from reading the same numbers again.
    """
    if "x_values" not in struct or not isinstance(struct.get("y_values"), dict):
        return []
    x_values = struct["x_values"]
    y_values = struct["y_values"]
    function_records = as_list(struct.get("function_record", {}))
    struct.clear()

    values = np.asarray(y_values["values"])
    values = values.reshape(len(values), -1)
    point_count, curve_count = values.shape
    size_limits.check(point_count, size_limits.POINTS, "points")
    if point_count != x_values.get("number_of_values", point_count):
        raise InputError(f"{name} declares {x_values['number_of_values']} points and holds {point_count}.")

    function_types = as_list(function_records[0].get("type", ""))
    function_type = str(function_types[0]).strip()
    is_density = normalise_name(function_type) == "psd"  # a power spectral density
    kind = curve_kind(function_type, text_field(x_values.get("quantity", {}), "label"))
    x = _read_axis(x_values, point_count)
    y_quantity = y_values.get("quantity", {})
    unit = text_field(y_quantity, "label")
    factor, facts = _factor_to_labelled_unit(y_quantity, is_density)
    values = values * factor

    curves = []
    for y, (curve_name, *aliases) in zip(values.T, _names(name, function_records, curve_count), strict=True):
        curve = Curve(curve_name, kind, y, x, unit=unit, facts=facts, aliases=tuple(aliases))
        if is_density:
            curve.mark_as_density(origin="its function type")
        curves.append(curve)
    return curves


def _read_axis(x_values: Struct, point_count: int) -> Array:
    """Return the axis in s or Hz, [points]."""
    if "values" in x_values:
        x = x_values["values"]
    else:
        x = x_values["start_value"] + x_values["increment"] * np.arange(point_count)
    quantity = x_values.get("quantity", {})
    # With a transformation beside them, the numbers are in SI units whatever their label says.
    factor = 1.0 if "unit_transformation" in quantity else si_factor(text_field(quantity, "label"))
    return np.asarray(x * factor, dtype=float).reshape(point_count)


def _factor_to_labelled_unit(quantity: Struct, is_density: bool) -> tuple[float, list[Fact]]:
    """Find the factor from the stored numbers, which are in SI units, to the unit of the label.

    The file can give the factor for amplitudes even where the numbers are squares. It must then be squared.

    Returns:
        The factor, and any facts to add to the curves. If the file does not show whether the numbers are squares,
        the fact "factor_if_squared" has the factor applied once more, should the manifest say that they are.
    """
    factor = float(quantity.get("unit_transformation", {}).get("factor", 1))
    label_conventions = unit_labels.parse(text_field(quantity, "label"))
    unit = label_conventions.get("unit")
    # `unit.factor` is the size of the label's unsquared unit in SI units, such as 9.81 for both g and g². A factor for
    # amplitudes is its reciprocal. An amplitude spectral density ("asd") holds no squares.
    is_for_amplitudes = unit is None or math.isclose(factor * unit.factor, 1, rel_tol=_FACTOR_TOLERANCE)
    if not is_for_amplitudes or label_conventions.get("spectrum") == "asd":
        return factor, []
    # Here, a label that states a "spectrum" is a squared unit, such as g² or g²/Hz.
    if is_density or "spectrum" in label_conventions:
        return factor**2, []
    return factor, [Fact("factor_if_squared", factor, "its unit transformation")]


def _names(struct_name: str, function_records: list[Struct], curve_count: int) -> list[tuple[str, ...]]:
    """Return the names of each curve: its measurement point and its title, if the file has one for every curve."""
    points = []
    titles = []
    for record in function_records:
        for channel in as_list(record.get("primary_channel", [])):
            points += [str(label).strip() for label in as_list(channel.get("label", []))]
        titles += [str(title).strip() for title in as_list(record.get("name", []))]
    complete_lists = [names for names in (points, titles) if len(names) == curve_count and all(names)]
    if not complete_lists:
        complete_lists = [numbered_names(struct_name, curve_count)]
    return list(zip(*complete_lists, strict=True))
