"""The array type that all signatures use. Docstrings give each array's shape and unit."""

from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
