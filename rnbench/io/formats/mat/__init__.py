"""Reads MATLAB files of versions 4 to 7.3.

A MAT file holds named variables: arrays, text, and structs that hold further variables. Reading takes three steps:

1. `version4`, `version5` or `version73` loads the variables as nested dicts.
2. Each vendor's module (`testlab`, `artemis`, `pulse`, `dewesoft`) looks for its own layout, at any depth of structs.
   Its function `take_curves` returns the curves, and removes the fields that it has used.
3. `plain` makes curves of the vectors and matrices that remain.

Each of these modules shows the layout that it reads. `read_mat` returns all the curves. A curve is one named signal,
spectrum or column of numbers, with its values in `y`. A vendor is a maker of measurement software.

A "left out" curve is a placeholder, which tells the user why some numbers were not used.
"""

from pathlib import Path

from rnbench.io import size_limits
from rnbench.io.curves import Curve, left_out_curve, make_names_unique
from rnbench.io.formats.mat import artemis, dewesoft, plain, pulse, testlab, version4, version5, version73
from rnbench.io.formats.mat.structs import Struct, inner_structs
from rnbench.io.problems import errors_as_damaged_file
from rnbench.utils.errors import InputError

_VENDORS = (testlab, artemis, pulse, dewesoft)
# The first bytes of Octave's text format, of its binary format, and of plain HDF5.
_FOREIGN_SIGNATURES = (b"# Created by Octave", b"Octave-1-", b"\x89HDF")
# The last four bytes of the header of version 7.3: the version number and the byte-order mark, in either byte order.
_VERSION_73_MARKS = (b"\x00\x02IM", b"\x02\x00MI")


def read_mat(path: Path) -> list[Curve]:
    """Return every curve in a MAT file of version 4 to 7.3."""
    with errors_as_damaged_file("a MAT file"):
        variables = _load_variables(path)
        # The file's top level is treated as a struct. It has no name, so "signal" stands in for one.
        vendor_curves = _take_vendor_curves("signal", variables)
        plain_curves = plain.read_curves(variables)
    if vendor_curves:
        # Beside a vendor's signals, loose vectors are settings or markers. Each becomes a placeholder that tells the
        # user why it was not used.
        plain_curves = [
            left_out_curve(curve.name, "not one of the exported signals", curve.y) for curve in plain_curves
        ]
    curves = vendor_curves + plain_curves
    if not curves:
        raise InputError("It holds no vectors of numbers. Save the signals as arrays.")
    make_names_unique(curves)  # This renames curves in place, where they share a name and have another one.
    return curves


def _load_variables(path: Path) -> Struct:
    with path.open("rb") as file:
        header = file.read(version5.HEADER_BYTES)
    if header.startswith(_FOREIGN_SIGNATURES):
        raise InputError("It is in a format of Octave or plain HDF5, which is not read. Save it with `save -v7`.")
    # Version 4 starts with a small 32-bit number, which has a zero byte. Later versions start with text.
    if 0 in header[:4]:
        return version4.load(path)
    if header[version5.HEADER_BYTES - 4 :] in _VERSION_73_MARKS:
        return version73.load(path)
    return version5.load(path)


def _take_vendor_curves(name: str, struct: Struct) -> list[Curve]:
    """Return the curves of every vendor's layout in a struct and the structs inside it, and remove their fields."""
    curves: list[Curve] = []
    for vendor in _VENDORS:
        curves += vendor.take_curves(name, struct)
    for inner_name, inner_struct in inner_structs(struct):
        curves += _take_vendor_curves(inner_name, inner_struct)
        size_limits.check(len(curves), size_limits.CURVES, "curves or more")
    return curves
