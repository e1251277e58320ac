"""Reads and writes the file of a saved model: named arrays in the safetensors format, and a JSON header.

The file holds no code and no pickle. The header has the format version, a SHA-256 checksum, and the model's description
under the key `about`. docs/deciding.md lists the arrays.

The model is a `FittedModel`: the trained predictor that `rnbench fit` saves. Its description is a `Description` as a
dict, with what is not stored as arrays, such as its settings and the names of its channels.
"""

import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from rnbench.data import Array
from rnbench.surrogate.migration import from_version_1, from_version_2
from rnbench.utils.errors import InputError

FORMAT_VERSION = 3
_HEADER_KEY = "rnbench"


def encode(description: dict[str, Any], arrays: dict[str, Array]) -> bytes:
    """Return the bytes of a model file."""
    contiguous = {name: np.array(array, order="C") for name, array in arrays.items()}
    checksum = _checksum(description, contiguous)
    header = {"format": "model", "version": FORMAT_VERSION, "checksum": checksum, "about": description}
    return safetensors.numpy.save(contiguous, {_HEADER_KEY: json.dumps(header)})


def read(path: str | Path) -> tuple[dict[str, Any], dict[str, Array]]:
    """Return the description and the arrays of a model file, migrated to the current format version.

    Raises:
        InputError: The file is from a newer rnbench.
        ValueError: The file is damaged. A foreign file may also raise a KeyError or a TypeError.
    """
    try:
        with safetensors.safe_open(path, "numpy") as file:
            header = json.loads(file.metadata()[_HEADER_KEY])
            names = file.keys()
            arrays = {name: file.get_tensor(name) for name in names}
    except safetensors.SafetensorError as error:
        raise ValueError(str(error)) from error
    version = header["version"]
    if version > FORMAT_VERSION:
        raise InputError(f"{path} has format version {version}, from a newer rnbench. Upgrade rnbench.")
    description = header["about"]
    if header["checksum"] != _checksum(description, arrays):
        raise ValueError("its checksum is wrong")
    if version == 1:
        description, arrays = from_version_1(description, arrays)
    if version <= 2:
        arrays = from_version_2(description, arrays)
    return description, arrays


def _checksum(description: dict[str, Any], arrays: dict[str, Array]) -> str:
    checksum = hashlib.sha256(json.dumps(description, sort_keys=True).encode())
    for name in sorted(arrays):
        checksum.update(arrays[name].tobytes())
    return checksum.hexdigest()
