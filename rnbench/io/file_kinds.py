"""Recognises the kinds of files that rnbench uses, so that a mix-up gets a message that names both kinds.

A saved model is what `rnbench fit` writes, and a results folder is what `rnbench run` writes when it compares models. A
dataset holds imported measurements, and a manifest is the YAML file that describes such an import.
"""

import json
from enum import Enum
from pathlib import Path

from rnbench.utils.errors import InputError

_LENGTH_BYTES = 8  # A safetensors file begins with the length of its JSON header, as a little-endian integer.
_MAX_HEADER_BYTES = 100_000_000  # The safetensors format allows no more.


class FileKind(Enum):
    """A kind of file or folder. The value is its name in messages."""

    MODEL = "a saved model"
    DATASET = "a dataset"
    RESULTS = "a results folder"
    RESULTS_TABLE = "a table of a results folder"
    YAML = "a YAML file"
    FOLDER = "a folder"


# For each kind, the advice for a user who gave it where another kind is needed.
_USES = {
    FileKind.MODEL: "Give a model to `rnbench predict`, `whatif`, `suggest` or `paths`, as in `rnbench whatif {path}`.",
    FileKind.DATASET: "Give a dataset with --data, as in `rnbench fit --data {path} --out car.model`.",
    FileKind.RESULTS: "Give a results folder to `rnbench report` or `compare`. To make a model, use `rnbench fit`.",
    FileKind.RESULTS_TABLE: "Give the folder that holds it to `rnbench report` or `compare`.",
    FileKind.YAML: "If it is a manifest, give it with --data, as in `rnbench fit --data {path} --out car.model`.",
    FileKind.FOLDER: "If it holds measurements, draft a manifest with `rnbench inspect {path} --manifest FILE.yaml`.",
}


def kind_of(path: str | Path) -> FileKind | None:
    """Return the kind of an existing file or folder, or None if it is none of the known kinds."""
    path = Path(path)
    suffix = path.suffix.lower()
    try:
        if path.is_dir():
            return FileKind.RESULTS if _is_results_folder(path) else FileKind.FOLDER
        if not path.is_file():
            return None
        if _is_model(path):
            return FileKind.MODEL
        if suffix == ".parquet" and _parquet_format(path) == "results":
            return FileKind.RESULTS_TABLE
    except (OSError, ValueError):  # The function that reads the file will say what is wrong with it.
        return None
    if suffix in (".parquet", ".npz"):
        return FileKind.DATASET
    return FileKind.YAML if suffix in (".yaml", ".yml") else None


def check_kind(path: str | Path, expected: str, *accepted: FileKind) -> None:
    """Refuse a path that is of a known kind other than the accepted ones.

    Args:
        path: What the user gave. A path that does not exist, or is of no known kind, is left to its reader.
        expected: What is needed, in words, such as "a saved model".
        accepted: The kinds that may be what is needed.

    Raises:
        InputError: The message says what the path is, and which command takes it.
    """
    kind = kind_of(path)
    if kind is not None and kind not in accepted:
        raise InputError(f"{path} is {kind.value}, but {expected} is needed here. {_USES[kind].format(path=path)}")


def _is_model(path: Path) -> bool:
    """Return whether a file is a saved model: a safetensors file with rnbench's entry in its metadata."""
    with path.open("rb") as file:
        length = int.from_bytes(file.read(_LENGTH_BYTES), "little")
        if length > min(_MAX_HEADER_BYTES, path.stat().st_size):
            return False
        header = file.read(length)
    return header.startswith(b"{") and b'"__metadata__"' in header and b'"rnbench"' in header


def _is_results_folder(folder: Path) -> bool:
    """Return whether a folder has the record of a benchmark run and the table of its scores."""
    return (folder / "provenance.json").is_file() and (folder / "scores.parquet").is_file()


def _parquet_format(path: Path) -> str:
    """Return the `format` that rnbench wrote into a Parquet file's metadata, or an empty string."""
    import pyarrow.parquet as pq

    with path.open("rb") as file:
        metadata = pq.read_schema(file).metadata or {}
    header = json.loads(metadata.get(b"rnbench", b"{}"))
    return str(header.get("format", "")) if isinstance(header, dict) else ""
