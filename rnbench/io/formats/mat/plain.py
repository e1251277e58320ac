"""Reads the vectors and matrices of a MAT file that follow no vendor's layout.

They run along a vector that is named like an axis (`f`, `t`), or are sampled at the rate in a variable such as `fs`:

    fs          6400
    ear         [samples]               one signal, "ear"
    hub         [samples, 3]            three signals, "hub 1" to "hub 3"
    seat.data   [samples]               one signal, "seat"
    seat.unit   "g"                     a struct with one array may give its `unit` and its `name`

`read_curves` returns these curves, from any depth of structs.

A "left out" curve is a placeholder, which tells the user why some numbers were not used.
"""

from numbers import Real

from rnbench.io import size_limits
from rnbench.io.curves import Curve, left_out_curve
from rnbench.io.formats.mat.structs import Struct, inner_structs, is_numeric_array, named_items, text_field
from rnbench.io.formats.mat.version73 import MatlabObject
from rnbench.io.formats.vectors import Axis, curves_along, find_axis
from rnbench.utils.names import normalise_name

_RATE_NAMES = ("fs", "rate", "samplerate", "sample rate", "samplingrate", "sampling rate")
# An array with one of these names is called after the struct that holds it.
_GENERIC_NAMES = ("data", "values", "signal", "y")


def read_curves(
    struct: Struct, path: tuple[str, ...] = (), outer_axis: Axis | None = None, outer_lengths: tuple[int, ...] = ()
) -> list[Curve]:
    """Return the curves of a struct and of the structs inside it.

    Args:
        struct: The file's variables, or a struct among them.
        path: The names of the structs that lead to this one.
        outer_axis: The axis of the enclosing struct. It applies if this struct has no axis or rate of its own.
        outer_lengths: The lengths of the curves outside this struct. If it uses `outer_axis`, an array of any other
            length is taken for a setting, and left out.
    """
    fields = dict(named_items(struct))
    arrays = {name: value for name, value in fields.items() if is_numeric_array(value)}
    axis = find_axis(arrays, _sample_rate(struct))
    arrays.pop(axis.name, None)  # The vector of the axis, if there is one, is not a curve.
    allowed_lengths: tuple[int, ...] = ()  # Empty allows any length.
    # The kind "values" means that this struct has neither an axis vector nor a sample rate.
    if outer_axis and axis.kind == "values":
        axis = outer_axis
        allowed_lengths = outer_lengths

    curves = [left_out_curve(name, "a MATLAB object") for name, value in fields.items() if _is_matlab_object(value)]
    for name, array in arrays.items():
        if allowed_lengths and set(allowed_lengths).isdisjoint(array.shape):
            curves.append(left_out_curve(name, "not as long as the signals"))
        elif path and len(arrays) == 1:
            # The other fields of a struct with one array describe that array.
            default_name = path[-1] if normalise_name(name) in _GENERIC_NAMES else name
            unit = text_field(struct, "unit") or text_field(struct, "units")
            curves += curves_along(axis, text_field(struct, "name") or default_name, array, unit)
        else:
            curves += curves_along(axis, name, array)
    if path:
        for curve in curves:
            # An alias such as "front.ear" tells apart the arrays that have the same name in different structs.
            curve.aliases = (".".join([*path, curve.name]),)

    lengths = tuple({len(curve.y) for curve in curves if curve.is_measurement}) or allowed_lengths
    for name, inner_struct in inner_structs(struct):
        curves += read_curves(inner_struct, (*path, name), axis, lengths)
        size_limits.check(len(curves), size_limits.CURVES, "curves or more")
    return curves


def _sample_rate(struct: Struct) -> float | None:
    """Return the sample rate in Hz that a struct holds under one of the usual names."""
    for name, value in struct.items():
        if normalise_name(name) in _RATE_NAMES and isinstance(value, Real):
            return float(value)
    return None


def _is_matlab_object(value: object) -> bool:
    from scipy.io.matlab import MatlabOpaque

    return isinstance(value, MatlabObject | MatlabOpaque)
