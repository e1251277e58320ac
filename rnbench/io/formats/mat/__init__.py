"""MATLAB files: the structs that vendors export, at any depth, or else plain vectors and matrices."""

from pathlib import Path
from typing import Any

from rnbench.io import size_limits
from rnbench.io.curves import Curve, left_out, tell_apart
from rnbench.io.formats.mat import artemis, dewesoft, plain, pulse, testlab, version4, version5, version73
from rnbench.io.formats.mat.structs import Struct, inner_structs
from rnbench.io.problems import blaming_the_file
from rnbench.utils.errors import InputError

_VENDORS = (testlab, artemis, pulse, dewesoft)


def read_mat(path: Path) -> list[Curve]:
    """Return every curve in a MAT file of version 4 to 7.3."""
    with blaming_the_file("a MAT file"):
        variables = _load(path)
        curves = _take_vendors_curves("signal", variables)
        others = plain.curves(variables)
    if curves:
        # Beside a vendor's signals, loose vectors are settings or marks.
        others = [left_out(curve.name, "not one of the exported signals", curve.y) for curve in others]
    curves += others
    if not curves:
        raise InputError("It holds no vectors of numbers. Save the signals as arrays.")
    tell_apart(curves)
    return curves


def _load(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        header = file.read(128)
    if header.startswith((b"# Created by Octave", b"Octave-1-", b"\x89HDF")):
        raise InputError("It is in a format of Octave or plain HDF5, which is not read. Save it with `save -v7`.")
    # Version 4 starts with a small 32-bit number, and later versions start with text.
    if 0 in header[:4]:
        return version4.load(path)
    is_hdf5 = header[124:] in (b"\x00\x02IM", b"\x02\x00MI")
    return version73.load(path) if is_hdf5 else version5.load(path)


def _take_vendors_curves(name: str, struct: Struct) -> list[Curve]:
    """The curves of every vendor's layout in a struct. The fields that made them are removed from it."""
    curves = [curve for vendor in _VENDORS for curve in vendor.take_curves(name, struct)]
    for inner_name, inner in inner_structs(struct):
        curves += _take_vendors_curves(inner_name, inner)
        size_limits.check(len(curves), size_limits.CURVES, "curves or more")
    return curves
