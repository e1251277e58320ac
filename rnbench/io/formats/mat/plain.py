"""Plain vectors and matrices in a MAT file, against a vector named like `f` or `t`, or at the rate in `fs`."""

from numbers import Real

from rnbench.io import size_limits
from rnbench.io.curves import Curve, left_out
from rnbench.io.formats.mat.structs import Struct, inner_structs, is_numbers, named_items, text_of
from rnbench.io.formats.mat.version73 import MatlabObject
from rnbench.io.formats.vectors import Abscissa, curves_along, find_axis
from rnbench.utils.names import key

_RATE_NAMES = ("fs", "rate", "samplerate", "sample rate", "samplingrate", "sampling rate")
_GENERIC_NAMES = ("data", "values", "signal", "y")


def curves(
    struct: Struct, path: tuple[str, ...] = (), outer: Abscissa | None = None, lengths: tuple[int, ...] = ()
) -> list[Curve]:
    """The curves of a struct and of the structs inside it.

    `path` holds the names that lead to it. Without an axis or rate of its own, it takes the `outer` one, and its
    vectors must then have one of the `lengths` of the curves outside it, if there are any.
    """
    fields = dict(named_items(struct))
    arrays = {name: value for name, value in fields.items() if is_numbers(value)}
    axis = find_axis(arrays, _rate_in(struct))
    arrays.pop(axis.name, None)
    if outer and axis.kind == "values":
        axis = outer
    else:
        lengths = ()

    found = [left_out(name, "a MATLAB object") for name, value in fields.items() if _is_object(value)]
    for name, array in arrays.items():
        if lengths and not set(lengths) & set(array.shape):
            found.append(left_out(name, "not as long as the signals"))
        elif path and len(arrays) == 1:
            # A struct with one array describes it.
            own_name = text_of(struct, "name") or (path[-1] if key(name) in _GENERIC_NAMES else name)
            found += curves_along(axis, own_name, array, text_of(struct, "unit") or text_of(struct, "units"))
        else:
            found += curves_along(axis, name, array)
    if path:
        for curve in found:
            curve.aliases = (".".join([*path, curve.name]),)

    lengths = tuple({len(curve.y) for curve in found if curve.is_measurement}) or lengths
    for name, inner in inner_structs(struct):
        found += curves(inner, (*path, name), axis, lengths)
        size_limits.check(len(found), size_limits.CURVES, "curves or more")
    return found


def _rate_in(struct: Struct) -> float | None:
    """The sample rate that a struct holds under one of the usual names."""
    rates = (float(value) for name, value in struct.items() if key(name) in _RATE_NAMES and isinstance(value, Real))
    return next(rates, None)


def _is_object(value: object) -> bool:
    from scipy.io.matlab import MatlabOpaque

    return isinstance(value, MatlabObject | MatlabOpaque)
