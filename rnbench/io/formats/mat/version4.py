"""Loads MAT files of version 4, which hold only matrices and text, through SciPy."""

import io
import warnings
from pathlib import Path
from typing import Any


def load(path: Path) -> dict[str, Any]:
    """Return the variables by name, without their dimensions of length one."""
    from scipy.io import loadmat

    with warnings.catch_warnings():
        # SciPy only warns of VAX and Cray number formats, and then returns wrong values.
        warnings.simplefilter("error", UserWarning)
        return dict(loadmat(io.BytesIO(path.read_bytes()), simplify_cells=True))
