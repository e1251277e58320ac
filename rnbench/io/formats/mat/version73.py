"""Loads MAT files of version 7.3, which are HDF5 files, through h5py.

Each variable is an HDF5 node, whose attribute `MATLAB_class` says what it is:

    /ear        a dataset of class "double": the numbers, with their dimensions reversed
    /unit       a dataset of class "char": UTF-16 codes
    /seat       a group of class "struct", with a node for each field
    /names      a dataset of class "cell": references to nodes in the group /#refs#

`load` returns the variables in the same form as SciPy gives for older versions.
"""

from pathlib import Path
from typing import Any

import numpy as np

from rnbench.io import size_limits

_INTEGER_CLASSES = {"int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"}
# The fields of an array of structs have no class, which is the empty string here.
_READABLE_CLASSES = {"", "cell", "char", "double", "single", "logical", *_INTEGER_CLASSES}
# This allows ten arrays and structs for each curve, for its name, unit and so on.
_MAX_NODES = 10 * size_limits.CURVES


class MatlabObject:
    """A value of a class that only MATLAB can unpack, such as a table or a timeseries."""


def load(path: Path) -> dict[str, Any]:
    """Return the variables, with structs as dicts, arrays of structs as lists, and no dimensions of length one."""
    import h5py

    with h5py.File(path, "r", locking=False) as file:
        return _Loader(file).read_fields(file)


class _Loader:
    """Converts the nodes of one file. It counts nodes and bytes as it goes, as a small file can unpack to any size."""

    def __init__(self, file: Any) -> None:
        self._file = file
        self._byte_count = 0
        self._node_count = 0

    def read_fields(self, group: Any) -> dict[str, Any]:
        """Return the members of a group, without MATLAB's internal ones, whose names start with a #."""
        import h5py

        names = [name for name in group if not name.startswith("#")]
        if not all(isinstance(group.get(name, getlink=True), h5py.HardLink) for name in names):
            raise ValueError("it links to other places, which MATLAB's files never do")
        return {name: self._read_node(group[name]) for name in names}

    def _read_node(self, node: Any) -> Any:
        self._node_count += 1
        size_limits.check(self._node_count, _MAX_NODES, "arrays or more")
        matlab_class = np.bytes_(node.attrs.get("MATLAB_class", b"")).decode()
        # MATLAB marks an empty array with this attribute, and the node then holds no values of the array.
        if "MATLAB_empty" in node.attrs:
            return "" if matlab_class == "char" else np.empty(0)
        if matlab_class == "struct":
            return self._read_struct(node)
        if "MATLAB_sparse" in node.attrs or matlab_class not in _READABLE_CLASSES:
            return MatlabObject()

        values = self._read_array(node)
        if values.dtype.kind == "O":  # references to other nodes
            items = [self._read_node(self._file[reference]) for reference in values.ravel()]
            # A field of an array of structs stays a list, for `_read_struct`.
            return items[0] if len(items) == 1 and matlab_class else items
        if matlab_class == "char":
            lines = [codes.astype("<u2").tobytes().decode("utf-16-le") for codes in np.atleast_2d(values)]
            return lines[0] if len(lines) == 1 else lines
        # Complex numbers are stored as records of two fields.
        if values.dtype.names:
            values = values["real"] + 1j * values["imag"]
        return values.item() if values.size == 1 else values.squeeze()

    def _read_struct(self, group: Any) -> Any:
        """Return a struct as a dict, and an array of structs as a list of dicts."""
        fields = self.read_fields(group)
        # In an array of structs, each field is a list with one value for each struct, and has no class of its own.
        if not fields or any("MATLAB_class" in group[name].attrs for name in fields):
            return fields
        values_by_struct = zip(*fields.values(), strict=True)
        structs = [dict(zip(fields, values, strict=True)) for values in values_by_struct]
        return structs[0] if len(structs) == 1 else structs

    def _read_array(self, hdf_dataset: Any) -> Any:
        if hdf_dataset.external or hdf_dataset.is_virtual:
            raise ValueError("it keeps numbers in other files, which MATLAB's files never do")
        self._byte_count += hdf_dataset.size * hdf_dataset.dtype.itemsize
        size_limits.check(self._byte_count, size_limits.FILE_BYTES, "bytes when unpacked")
        if hdf_dataset.dtype.kind == "O":
            size_limits.check(self._node_count + hdf_dataset.size, _MAX_NODES, "arrays or more")
        # MATLAB stores arrays column by column, so their dimensions appear reversed.
        return np.asarray(hdf_dataset[()]).T
