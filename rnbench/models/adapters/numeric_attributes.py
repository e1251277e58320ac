"""Reads and writes the numbers and arrays in an object's attributes, to save a user's estimator without pickling.

Each value is named by its dotted path from the object: "ridge.coef_" is `estimator.ridge.coef_`, and "models.2.mean" is
`estimator.models[2].mean`. Anything else, such as a string or a dictionary, is skipped. The caller must therefore test
whether a restored object behaves like the original.
"""

import inspect
from collections.abc import Mapping
from typing import Any

import numpy as np

from rnbench.data import Array
from rnbench.utils.states import as_real, from_real

# The most dots in a path. The limit ends the search in objects that refer to each other.
_MAX_DEPTH = 5
# Model files have no complex type, so a complex array is saved as [..., 2] with this suffix on its path.
_COMPLEX_SUFFIX = ":complex"


def get_numeric_attributes(owner: object, prefix: str = "") -> dict[str, Array]:
    """Return an object's numeric attributes by their paths, with those of the objects that it holds.

    Args:
        owner: The object to search.
        prefix: The path of that object, ending in a dot. It is empty for the outermost object.
    """
    if prefix.count(".") > _MAX_DEPTH or inspect.ismodule(owner) or inspect.isclass(owner):
        return {}
    arrays = {}
    for name, value in getattr(owner, "__dict__", {}).items():
        path = prefix + name
        if isinstance(value, np.ndarray | np.generic | int | float | complex):
            array = np.asarray(value)
            if array.dtype.kind in "biuf":  # Boolean, integer or floating-point
                arrays[path] = array
            elif array.dtype.kind == "c":
                arrays[path + _COMPLEX_SUFFIX] = as_real(array).reshape(*array.shape, 2)
        elif isinstance(value, list):
            # Only the attributes of a list's items are searched. A number or array that is itself an item is skipped.
            for index, item in enumerate(value):
                arrays |= get_numeric_attributes(item, f"{path}.{index}.")
        else:
            arrays |= get_numeric_attributes(value, f"{path}.")
    return arrays


def set_numeric_attributes(root: Any, arrays: Mapping[str, Array]) -> None:
    """Write a result of `get_numeric_attributes` into an object. The objects along each path must already exist."""
    for path, stored in arrays.items():
        array = from_real(stored) if path.endswith(_COMPLEX_SUFFIX) else stored
        *parents, name = path.removesuffix(_COMPLEX_SUFFIX).split(".")
        owner = root
        for parent in parents:
            owner = owner[int(parent)] if isinstance(owner, list) else vars(owner)[parent]
        # A single number was saved as an array without axes, and becomes a Python number again.
        vars(owner)[name] = array if array.ndim else array.item()
