"""Loads MAT files of version 7.3, which are HDF5, through h5py."""

from pathlib import Path
from typing import Any

import numpy as np

from rnbench.io import size_limits

_NUMERIC = {"double", "single", "logical", *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64))}
_MOST_OBJECTS = 10 * size_limits.CURVES


class MatlabObject:
    """A value of a class that only MATLAB can unpack, such as a table or a timeseries."""


def load(path: Path) -> dict[str, Any]:
    """The variables, in the form that `version5.load` gives them."""
    import h5py

    with h5py.File(path, "r", locking=False) as file:
        return _Loader(file).fields(file)


class _Loader:
    """Converts the objects of one file. It counts them first, since a small file can unpack to any size."""

    def __init__(self, file: Any) -> None:
        self._file, self._bytes, self._objects = file, 0, 0

    def fields(self, group: Any) -> dict[str, Any]:
        """The members of a group, without MATLAB's own, whose names start with a #."""
        import h5py

        names = [name for name in group if not name.startswith("#")]
        if not all(isinstance(group.get(name, getlink=True), h5py.HardLink) for name in names):
            raise ValueError("it links to other places, which MATLAB's files never do")
        return {name: self._value(group[name]) for name in names}

    def _value(self, node: Any) -> Any:
        self._objects += 1
        size_limits.check(self._objects, _MOST_OBJECTS, "arrays or more")
        matlab_class = np.bytes_(node.attrs.get("MATLAB_class", b"")).decode()
        if "MATLAB_empty" in node.attrs:
            return "" if matlab_class == "char" else np.empty(0)
        if matlab_class == "struct":
            return self._struct(node)
        if "MATLAB_sparse" in node.attrs or matlab_class not in {"", "cell", "char", *_NUMERIC}:
            return MatlabObject()
        values = self._array(node)
        if values.dtype.kind == "O":
            cells = [self._value(self._file[reference]) for reference in values.ravel()]
            return cells[0] if len(cells) == 1 and matlab_class else cells
        if matlab_class == "char":
            rows = [row.astype("<u2").tobytes().decode("utf-16-le") for row in np.atleast_2d(values)]
            return rows[0] if len(rows) == 1 else rows
        if values.dtype.names:
            values = values["real"] + 1j * values["imag"]
        return values.item() if values.size == 1 else values.squeeze()

    def _struct(self, group: Any) -> Any:
        """A dict, or a list of them for an array of structs, whose fields are lists without a class of their own."""
        fields = self.fields(group)
        if not fields or any("MATLAB_class" in group[name].attrs for name in fields):
            return fields
        structs = [dict(zip(fields, values, strict=True)) for values in zip(*fields.values(), strict=True)]
        return structs[0] if len(structs) == 1 else structs

    def _array(self, dataset: Any) -> Any:
        if dataset.external or dataset.is_virtual:
            raise ValueError("it keeps numbers in other files, which MATLAB's files never do")
        self._bytes += dataset.size * dataset.dtype.itemsize
        size_limits.check(self._bytes, size_limits.FILE_BYTES, "bytes when unpacked")
        if dataset.dtype.kind == "O":
            size_limits.check(self._objects + dataset.size, _MOST_OBJECTS, "arrays or more")
        # MATLAB stores columns first.
        return np.asarray(dataset[()]).T
