"""Parquet files that say which format they are in."""

import json
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from rnbench.utils import atomic
from rnbench.utils.errors import InputError

FORMAT_VERSION = 2


class DamagedFile(InputError):
    pass


def check_version(version: int, path: Path) -> None:
    if version > FORMAT_VERSION:
        raise InputError(f"{path} is in results format {version}, from a newer rnbench. Upgrade rnbench.")


def write(path: Path, table: pa.Table | pd.DataFrame) -> None:
    if isinstance(table, pd.DataFrame):
        table = pa.Table.from_pandas(table, preserve_index=False)
    header = json.dumps({"format": "results", "version": FORMAT_VERSION})
    content = pa.BufferOutputStream()
    pq.write_table(
        table.replace_schema_metadata({"rnbench": header}), content, compression="zstd", write_page_checksum=True
    )
    atomic.write(path, content.getvalue().to_pybytes())


def read(path: Path) -> pa.Table:
    try:
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. `rnbench run` writes it.") from error
    try:
        table = pq.ParquetFile(pa.BufferReader(content), page_checksum_verification=True).read(use_threads=False)
        header = json.loads((table.schema.metadata or {})[b"rnbench"])
        if header["format"] != "results":
            raise ValueError(f"it holds {header['format']}")
    except (OSError, ValueError, KeyError, pa.ArrowException) as error:
        raise DamagedFile(f"{path} is damaged. Run the same `rnbench run` again to restore it.") from error
    check_version(header["version"], path)
    return table
