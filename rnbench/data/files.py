"""Datasets on disk: versioned Parquet, or plain `.npz`."""

import io
import json
import re
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from rnbench.data import Array, Channel, Dataset
from rnbench.data.cross_spectra import CrossSpectra
from rnbench.utils import atomic
from rnbench.utils.errors import InputError

FORMAT_VERSION = 2
_KEY = "rnbench"
_ARRAYS = ("X", "y", "freq", "channels", "targets", "cross_spectra")
_BY_ROW = ("sample", "group", "date", "family")
_CROSS = "cross: "  # begins the name of each array of the cross-spectra
_CROSS_GROUP = 16  # rows
_COVARIATE = re.compile(r"(condition|factor): ?(.+)")


def load_dataset(path: str | Path) -> Dataset:
    """Read a `.parquet` or `.npz` dataset. It takes the name of its file."""
    path = Path(path)
    read = _read_parquet if _suffix(path) == ".parquet" else _read_npz
    try:
        fields = read(path)
        return Dataset(y=fields.pop("y", None), **fields, name=path.stem)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error
    except (ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path} is damaged or is not a {path.suffix} dataset ({error}).") from error
    finally:
        pa.default_memory_pool().release_unused()  # or it keeps as much again as the file holds


def save_dataset(dataset: Dataset, path: str | Path) -> None:
    """Write a dataset to a `.parquet` or `.npz` file. Unlike a command, it replaces whatever is there."""
    atomic.write(Path(path), dataset_file(dataset, Path(path)))


def dataset_file(dataset: Dataset, path: Path) -> bytes:
    """The content of a dataset's file, in the format that the suffix of `path` names."""
    content, covariates = io.BytesIO(), dataset.schema.covariates
    header = {
        "format": "dataset",
        "version": FORMAT_VERSION,
        "freq": dataset.freq.tolist(),
        "channels": [channel.stated for channel in dataset.channels],
        "targets": [target.stated for target in dataset.targets],
        "bands": dataset.own_bands,
        "findings": dataset.findings,
        "simulated": dataset.simulated,
    }
    columns: dict[str, Any] = {"sample": dataset.sample, "group": dataset.group}
    columns |= {"date": dataset.date} if not np.isnat(dataset.date).all() else {}
    columns |= {"family": dataset.family} if (dataset.family != "").any() else {}
    for covariate, values in zip(covariates, dataset.covariates.T, strict=True):
        own = [value or "" for value in covariate.typed(values)] if covariate.categories else values
        columns[f"{covariate.role}: {covariate.label}"] = own
    spectra: dict[str, Any] = {"X": dataset.X, "y": dataset.y} if dataset.has_target else {"X": dataset.X}
    cross: dict[str, Any] = dataset.cross.arrays() if dataset.cross else {}
    if cross:
        header["cross"] = cross.pop("channels").tolist()
    cross = {_CROSS + name: array for name, array in cross.items()}
    if _suffix(path) == ".parquet":
        columns |= {name: _nested(array) for name, array in spectra.items()}
        columns |= {name: _packed(array) for name, array in cross.items()}
        table = pa.table(columns, metadata={_KEY: json.dumps(header)})
        # Cross-spectra are noise to a compressor, and a group of rows is held in memory several times over.
        layout = {"compression": "none", "row_group_size": _CROSS_GROUP} if cross else {"compression": "zstd"}
        pq.write_table(table, content, use_dictionary=False, write_page_checksum=True, **layout)
    else:
        columns |= {"channels": [channel.name for channel in dataset.channels], _KEY: json.dumps(header)}
        np.savez(content, freq=dataset.freq, **columns, **spectra, **cross)
    return content.getvalue()


def _suffix(path: Path) -> str:
    if path.suffix.lower() not in (".parquet", ".npz"):
        raise InputError(f"{path} is not the name of a dataset. It must end in .parquet or .npz.")
    return path.suffix.lower()


def _nested(array: Array) -> pa.Array:
    column = pa.array(array.ravel())
    for size in reversed(array.shape[1:]):
        column = pa.FixedSizeListArray.from_arrays(column, size)
    return column


def _packed(array: Array) -> pa.ChunkedArray:
    """Each row as the bytes of a `.npy` file. Parquet's lists take several times the time and memory."""

    def packed(row: Array) -> pa.Array:
        np.save(content := io.BytesIO(), row)
        return pa.array([content.getvalue()], pa.binary())

    return pa.chunked_array(map(packed, array))


def _unpacked(column: pa.ChunkedArray) -> Array:
    rows = (np.load(io.BytesIO(row.as_buffer())) for row in column)
    array = np.repeat(next(rows)[None], len(column), axis=0)
    for index, row in enumerate(rows, start=1):
        array[index] = row
    return array


def _with_cross(fields: dict[str, Any], arrays: Mapping[str, Array]) -> dict[str, Any]:
    """The header's `fields`, with the cross-spectra in place of the list of their channels."""
    if (channels := fields.pop("cross", None)) is None:
        return fields
    own = {name.removeprefix(_CROSS): array for name, array in arrays.items() if name.startswith(_CROSS)}
    return fields | {"cross_spectra": CrossSpectra.restored(own | {"channels": np.array(channels, dtype=int)})}


def _described(header: str | bytes) -> dict[str, Any]:
    fields = json.loads(header)
    if fields["format"] != "dataset":
        raise InputError(f"This file holds {fields['format']}, not a dataset.")
    if fields["version"] > FORMAT_VERSION:
        raise InputError(f"Its format is version {fields['version']}, from a newer rnbench. Upgrade rnbench.")
    return {
        "freq": fields["freq"],
        "channels": [Channel(**channel) for channel in fields["channels"]],
        "target": [Channel(**target) for target in ([fields["target"]] if "target" in fields else fields["targets"])],
        "bands": fields.get("bands"),
        "cross": fields.get("cross"),
        "findings": fields.get("findings", ()),
        "simulated": fields["simulated"],
    }


def _by_row(columns: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments of a dataset, from a file's columns. A covariate's is named as in "condition: speed [km/h]"."""
    fields: dict[str, Any] = {"conditions": {}, "factors": {}}
    for name, values in columns.items():
        if covariate := _COVARIATE.fullmatch(name):
            fields[f"{covariate[1]}s"][covariate[2]] = values
        elif name in _BY_ROW:
            fields[name] = values
    return fields


def _read_parquet(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        table = pq.ParquetFile(file, page_checksum_verification=True).read()
    header = (table.schema.metadata or {}).get(_KEY.encode())
    if header is None:
        raise InputError("This Parquet file was not written by rnbench. Use `rnbench import`, or an .npz file.")
    fields = _described(header)
    shape = (len(table), len(fields["channels"]), len(fields["freq"]))
    if "y" in table.column_names:
        fields["y"] = _flat(table["y"]).reshape(shape[0], -1, shape[2])
    cross = {name: _unpacked(table[name]) for name in table.column_names if name.startswith(_CROSS)}
    columns = {name: table[name].to_pylist() for name in table.column_names if name not in ("X", "y", *cross)}
    return _with_cross(fields, cross) | _by_row(columns) | {"X": _flat(table["X"]).reshape(shape)}


def _flat(column: pa.ChunkedArray) -> Array:
    return np.asarray(pc.list_flatten(column.combine_chunks(), recursive=True).to_numpy())


def _read_npz(path: Path) -> dict[str, Any]:
    with path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
        needed = ("X", "freq", "group") if "y" in archive else ("X", "freq")
        if missing := [name for name in needed if name not in archive]:
            raise InputError(
                f"It lacks {', '.join(missing)}, and holds {', '.join(archive) or 'nothing'}. Save "
                "X[samples, channels, lines], y[samples, lines], freq[lines] and group[samples]."
            )
        fields = _described(archive[_KEY].item()) if _KEY in archive else {}
        described = {channel.name: channel for channel in fields.pop("channels", [])}
        arrays = {}
        for name in archive:
            if not (name in (*_ARRAYS, *_BY_ROW) or _COVARIATE.fullmatch(name) or name.startswith(_CROSS)):
                continue
            try:
                arrays[name] = archive[name]
            except ValueError as error:
                raise InputError(
                    f"{name} cannot be read ({error}). Pickled objects could run code, so save numbers "
                    "with .astype(float) and names with .astype(str)."
                ) from error
    fields = _with_cross(fields, arrays) | {name: arrays[name] for name in _ARRAYS if name in arrays} | _by_row(arrays)
    if "targets" in fields:
        fields["target"] = fields.pop("targets").astype(str).ravel().tolist()
    if "channels" in fields:
        fields["channels"] = [described.get(name, name) for name in fields["channels"].astype(str).ravel()]
    return fields
