"""Reads and writes the Parquet files of a results folder. Each holds checksums and its format version.

A results folder is what one run of a benchmark writes: its scores, its predictions and its stored trainings.
"""

import json
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from rnbench.utils import atomic
from rnbench.utils.errors import InputError

# The version of the results format that is written. All earlier versions can be read. docs/formats.md describes them.
FORMAT_VERSION = 2


class DamagedFile(InputError):
    """A file of a results folder exists, but its content is not valid."""


def check_version(version: int, path: Path) -> None:
    """Refuse a file whose format is newer than this release of rnbench can read."""
    if version > FORMAT_VERSION:
        raise InputError(f"{path} is in results format {version}, from a newer rnbench. Upgrade rnbench.")


def write(path: Path, table: pa.Table | pd.DataFrame) -> None:
    """Write a table atomically, so that a reader never sees part of a file. A DataFrame's index is not stored."""
    if isinstance(table, pd.DataFrame):
        table = pa.Table.from_pandas(table, preserve_index=False)
    header = json.dumps({"format": "results", "version": FORMAT_VERSION})
    table = table.replace_schema_metadata({"rnbench": header})
    content = pa.BufferOutputStream()
    pq.write_table(table, content, compression="zstd", write_page_checksum=True)
    atomic.write(path, content.getvalue().to_pybytes())


def read(path: Path) -> pa.Table:
    """Read a table that `write` has written.

    Raises:
        DamagedFile: The file is corrupt, or is not a results table.
        InputError: The file cannot be opened, or has a newer format.
    """
    try:
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. `rnbench run` writes it.") from error
    try:
        table = pq.ParquetFile(pa.BufferReader(content), page_checksum_verification=True).read(use_threads=False)
        metadata = table.schema.metadata or {}
        header = json.loads(metadata[b"rnbench"])
        if header["format"] != "results":
            raise ValueError(f"it holds {header['format']}")
    except (OSError, ValueError, KeyError, pa.ArrowException) as error:
        raise DamagedFile(f"{path} is damaged. Run the same `rnbench run` again to restore it.") from error
    check_version(header["version"], path)
    return table
