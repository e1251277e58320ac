"""Saves and loads a `Dataset` as a Parquet file or a NumPy `.npz` file. Neither format can run code when it is read.

Both formats hold the same things:

- A JSON header under the key "rnbench", with the format's version and the descriptions of the channels.
- Columns with one value for every sample: its name, build, date, family, conditions, design factors, and the names of
  its parts' variants.
- The input spectra `X`, the target spectra `y` and the arrays of the cross-spectra, each if there are any.

A user may also write an `.npz` file with NumPy. It needs no header, and only the arrays `X`, `y`, `freq` and `group`.
Data without input channels has no `X`.

A sample is one measurement of a build, which is one configuration of a vehicle and is named in `group`. A family is a
group of similar builds. Conditions, such as the speed, and design factors, such as the tyre brand, are together called
covariates. `X` is [samples, channels, lines], and `y` is [samples, lines] or [samples, targets, lines]. Both are
usually levels in dB, and a line is one frequency of `freq`, in Hz. The inputs are, for example, accelerations and the
stiffness of parts, and a target is a response channel, such as a microphone. `dataset.cross` holds the cross-spectra,
or is None. `Dataset` describes the other arguments that are read here.
"""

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

# The version of the format that is written. Older versions can still be read.
FORMAT_VERSION = 2

_HEADER_KEY = "rnbench"
# The arrays that an `.npz` file may hold, apart from the columns. "cross_spectra" is one complex array that a user
# supplies, [samples, n, n, lines]. rnbench itself writes cross-spectra as several arrays, named with `_CROSS_PREFIX`.
_NPZ_ARRAYS = ("X", "y", "freq", "channels", "targets", "cross_spectra")
_LABEL_COLUMNS = ("sample", "group", "date", "family")
# The column of a covariate has a name such as "condition: speed [km/h]".
_COVARIATE_COLUMN = re.compile(r"(condition|factor): ?(.+)")
# The column with the names of a part's variants has a name such as "variant: top mount". A variant is one
# version of a part, such as "soft".
_VARIANT_PREFIX = "variant: "
# The name of every array of the cross-spectra begins with this.
_CROSS_PREFIX = "cross: "
# The rows in a Parquet row group if there are cross-spectra. A group is held in memory several times, so it is small.
_CROSS_ROW_GROUP_SIZE = 16


def load_dataset(path: str | Path) -> Dataset:
    """Read a dataset from a file.

    Args:
        path: A `.parquet` file that rnbench wrote, or an `.npz` file. One that you write yourself needs the arrays `X`,
            [samples, channels, lines], `y`, [samples, lines], `freq`, [lines], and `group`, [samples]. Leave out `X`
            if there are no input channels. A design factor is an array with a name such as "factor: Tyre".

    Returns:
        The dataset, which is named after its file.

    Raises:
        InputError: If the file cannot be read, is damaged, or does not hold a valid dataset.

    Examples:
        >>> import numpy as np
        >>> import rnbench
        >>> X = np.random.default_rng(0).normal(60, 3, size=(3, 2, 4))
        >>> np.savez("cars.npz", X=X, y=X.mean(axis=1), freq=[20, 40, 60, 80], group=["B1", "B2", "B3"])
        >>> rnbench.load_dataset("cars.npz")
        cars: 3 samples of 3 builds, 2 channels, 4 lines from 20 to 80 Hz
    """
    path = Path(path)
    read_arguments = _read_parquet if _is_parquet(path) else _read_npz
    try:
        arguments = read_arguments(path)
        # A file without targets holds data that is only to be predicted for.
        arguments.setdefault("y", None)
        arguments.setdefault("X", None)
        return Dataset(**arguments, name=path.stem)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error
    except (ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path} is damaged or is not a {path.suffix} dataset ({error}).") from error
    finally:
        # Arrow would otherwise keep as much memory as the file's content took.
        pa.default_memory_pool().release_unused()


def save_dataset(dataset: Dataset, path: str | Path) -> None:
    """Write a dataset to a file. Unlike the commands, this replaces an existing file without asking.

    Args:
        dataset: The dataset.
        path: The file. Its suffix, `.parquet` or `.npz`, selects the format.

    Raises:
        InputError: If the file has another suffix, or cannot be written.

    Examples:
        >>> import numpy as np
        >>> import rnbench
        >>> X = np.random.default_rng(0).normal(60, 3, size=(3, 2, 4))
        >>> dataset = rnbench.Dataset(X, X.mean(axis=1), freq=[20, 40, 60, 80], group=["B1", "B2", "B3"])
        >>> rnbench.save_dataset(dataset, "cars.parquet")
        >>> rnbench.load_dataset("cars.parquet")
        cars: 3 samples of 3 builds, 2 channels, 4 lines from 20 to 80 Hz
    """
    path = Path(path)
    atomic.write(path, dataset_bytes(dataset, path))


def dataset_bytes(dataset: Dataset, path: Path) -> bytes:
    """Return the content of a dataset's file, in the format that the suffix of `path` selects."""
    return _parquet_bytes(dataset) if _is_parquet(path) else _npz_bytes(dataset)


def _is_parquet(path: Path) -> bool:
    """Return true for a `.parquet` file and false for an `.npz` file. Refuse any other suffix."""
    suffix = path.suffix.lower()
    if suffix not in (".parquet", ".npz"):
        raise InputError(f"{path} is not the name of a dataset. It must end in .parquet or .npz.")
    return suffix == ".parquet"


# Writing.


def _parquet_bytes(dataset: Dataset) -> bytes:
    columns = _sample_columns(dataset)
    columns |= {name: _nested_list_column(array) for name, array in _spectra_arrays(dataset).items()}
    columns |= {name: _npy_column(array) for name, array in _cross_arrays(dataset).items()}
    table = pa.table(columns, metadata={_HEADER_KEY: _header(dataset)})
    options: dict[str, Any] = {"compression": "zstd"}
    if dataset.cross:
        # Cross-spectra resemble noise, which cannot be compressed.
        options = {"compression": "none", "row_group_size": _CROSS_ROW_GROUP_SIZE}
    content = io.BytesIO()
    pq.write_table(table, content, use_dictionary=False, write_page_checksum=True, **options)
    return content.getvalue()


def _npz_bytes(dataset: Dataset) -> bytes:
    arrays = {
        "freq": dataset.freq,
        **_sample_columns(dataset),
        "channels": [channel.name for channel in dataset.channels],
        _HEADER_KEY: _header(dataset),
        **_spectra_arrays(dataset),
        **_cross_arrays(dataset),
    }
    content = io.BytesIO()
    np.savez(content, **arrays)
    return content.getvalue()


def _header(dataset: Dataset) -> str:
    header = {
        "format": "dataset",
        "version": FORMAT_VERSION,
        "freq": dataset.freq.tolist(),
        "channels": [channel.stored_fields for channel in dataset.channels],
        "targets": [target.stored_fields for target in dataset.targets],
        "bands": dataset.user_bands,  # The edges in Hz of the frequency bands that the user has named.
        "findings": dataset.findings,  # Messages on known problems of the measurements.
        "simulated": dataset.simulated,
    }
    if dataset.cross:
        # These are the indices of the inputs that the cross-spectra cover.
        header["cross"] = dataset.cross.channels.tolist()
    return json.dumps(header)


def _sample_columns(dataset: Dataset) -> dict[str, Any]:
    """Return the columns that have one value for every sample. Dates and families are left out if all are blank."""
    columns: dict[str, Any] = {"sample": dataset.sample, "group": dataset.group}
    if not np.isnat(dataset.date).all():
        columns["date"] = dataset.date
    if (dataset.family != "").any():
        columns["family"] = dataset.family
    for covariate, values in zip(dataset.schema.covariates, dataset.covariates.T, strict=True):
        name = f"{covariate.role}: {covariate.label}"
        if covariate.categories:
            columns[name] = [category or "" for category in covariate.decode(values)]
        else:
            columns[name] = values
    return columns | {_VARIANT_PREFIX + part: names for part, names in dataset.variants.items()}


def _spectra_arrays(dataset: Dataset) -> dict[str, Array]:
    arrays = {}
    if dataset.channels:
        arrays["X"] = dataset.X
    if dataset.has_target:
        arrays["y"] = dataset.y
    return arrays


def _cross_arrays(dataset: Dataset) -> dict[str, Array]:
    """Return the arrays of the cross-spectra that have an entry for every sample. Their channels are in the header."""
    if not dataset.cross:
        return {}
    return {_CROSS_PREFIX + name: array for name, array in dataset.cross.arrays().items() if name != "channels"}


def _nested_list_column(array: Array) -> pa.Array:
    """Convert an array, [samples, ...], to a column of nested lists, which any Parquet reader understands."""
    column = pa.array(array.ravel())
    for size in reversed(array.shape[1:]):
        column = pa.FixedSizeListArray.from_arrays(column, size)
    return column


def _npy_column(array: Array) -> pa.ChunkedArray:
    """Store every row as the bytes of a `.npy` file. Nested lists would take several times the time and memory."""
    chunks = []
    for row in array:
        content = io.BytesIO()
        np.save(content, row)
        chunks.append(pa.array([content.getvalue()], pa.binary()))
    return pa.chunked_array(chunks)


# Reading. Every function returns keyword arguments for `Dataset`, unless it says otherwise.


def _read_parquet(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        table = pq.ParquetFile(file, page_checksum_verification=True).read()
    header_text = (table.schema.metadata or {}).get(_HEADER_KEY.encode())
    if header_text is None:
        raise InputError("This Parquet file was not written by rnbench. Use `rnbench import`, or an .npz file.")
    header = json.loads(header_text)
    arguments = _header_arguments(header)

    line_count = len(arguments["freq"])
    if "y" in table.column_names:
        arguments["y"] = _flattened(table["y"]).reshape(len(table), -1, line_count)
    cross_arrays = {}
    sample_columns = {}
    for name in table.column_names:
        if name.startswith(_CROSS_PREFIX):
            cross_arrays[name] = _read_npy_column(table[name])
        elif name not in ("X", "y"):
            sample_columns[name] = table[name].to_pylist()
    arguments |= _cross_spectra_arguments(header, cross_arrays)
    arguments |= _sample_arguments(sample_columns)
    if arguments["channels"]:
        arguments["X"] = _flattened(table["X"]).reshape(len(table), len(arguments["channels"]), line_count)
    return arguments


def _flattened(column: pa.ChunkedArray) -> Array:
    """Return all numbers in a column of nested lists as one flat array."""
    return np.asarray(pc.list_flatten(column.combine_chunks(), recursive=True).to_numpy())


def _read_npy_column(column: pa.ChunkedArray) -> Array:
    """Return the array that `_npy_column` stored. The rows are decoded one at a time, to save memory."""
    rows = (np.load(io.BytesIO(cell.as_buffer())) for cell in column)
    first_row = next(rows)
    array = np.repeat(first_row[None], len(column), axis=0)
    for index, row in enumerate(rows, start=1):
        array[index] = row
    return array


def _read_npz(path: Path) -> dict[str, Any]:
    header = {}
    arguments = {}
    with path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
        _check_required_arrays(archive)
        if _HEADER_KEY in archive:
            header = json.loads(archive[_HEADER_KEY].item())
            arguments = _header_arguments(header)
        arrays = {name: _read_npz_array(archive, name) for name in archive if _is_known_array(name)}

    # The arrays take precedence over the header, because a user may have edited them.
    # The array "channels" holds only names. A name that the header also has gets its unit and quantity from there.
    descriptions = {channel.name: channel for channel in arguments.pop("channels", [])}
    arguments |= _cross_spectra_arguments(header, arrays)
    arguments |= {name: arrays[name] for name in ("X", "y", "freq", "cross_spectra") if name in arrays}
    arguments |= _sample_arguments(arrays)
    if "targets" in arrays:
        arguments["target"] = arrays["targets"].astype(str).ravel().tolist()
    if "channels" in arrays:
        arguments["channels"] = [descriptions.get(name, name) for name in arrays["channels"].astype(str).ravel()]
    return arguments


def _check_required_arrays(archive: Mapping[str, Array]) -> None:
    required = ["freq", "group"] if "y" in archive else ["freq"]
    # `X` may be left out, unless the file has nothing else to read, or has the inputs under a misspelt name.
    has_other_data = any(name in ("y", _HEADER_KEY) or _COVARIATE_COLUMN.fullmatch(name) for name in archive)
    if "x" in archive or not has_other_data:
        required.insert(0, "X")
    missing = [name for name in required if name not in archive]
    if missing:
        raise InputError(
            f"It lacks {', '.join(missing)}, and holds {', '.join(archive) or 'nothing'}. Save "
            "X[samples, channels, lines], y[samples, lines], freq[lines] and group[samples]."
        )


def _is_known_array(name: str) -> bool:
    if name in _NPZ_ARRAYS or name in _LABEL_COLUMNS:
        return True
    return name.startswith((_CROSS_PREFIX, _VARIANT_PREFIX)) or bool(_COVARIATE_COLUMN.fullmatch(name))


def _read_npz_array(archive: Mapping[str, Array], name: str) -> Array:
    """Return one array of an `.npz` file, and refuse it if it holds pickled objects."""
    try:
        return archive[name]
    except ValueError as error:
        raise InputError(
            f"{name} cannot be read ({error}). Pickled objects could run code, so save numbers "
            "with .astype(float) and names with .astype(str)."
        ) from error


def _header_arguments(header: Mapping[str, Any]) -> dict[str, Any]:
    if header["format"] != "dataset":
        raise InputError(f"This file holds {header['format']}, not a dataset.")
    if header["version"] > FORMAT_VERSION:
        raise InputError(f"Its format is version {header['version']}, from a newer rnbench. Upgrade rnbench.")
    targets = [header["target"]] if "target" in header else header["targets"]  # Version 1 has a single target.
    return {
        "freq": header["freq"],
        "channels": [Channel(**fields) for fields in header["channels"]],
        "target": [Channel(**fields) for fields in targets],
        "bands": header.get("bands"),
        "findings": header.get("findings", ()),
        "simulated": header["simulated"],
    }


def _cross_spectra_arguments(header: Mapping[str, Any], arrays: Mapping[str, Array]) -> dict[str, Any]:
    if header.get("cross") is None:
        return {}
    # The header lists the indices of the inputs that the cross-spectra cover.
    fields = {"channels": np.array(header["cross"], dtype=int)}
    for name, array in arrays.items():
        if name.startswith(_CROSS_PREFIX):
            fields.setdefault(name.removeprefix(_CROSS_PREFIX), array)
    return {"cross_spectra": CrossSpectra.restored(fields)}


def _sample_arguments(columns: Mapping[str, Any]) -> dict[str, Any]:
    arguments: dict[str, Any] = {"conditions": {}, "factors": {}, "variants": {}}
    for name, values in columns.items():
        match = _COVARIATE_COLUMN.fullmatch(name)
        if match:
            role, label = match.groups()
            arguments[f"{role}s"][label] = values
        elif name.startswith(_VARIANT_PREFIX):
            arguments["variants"][name.removeprefix(_VARIANT_PREFIX)] = values
        elif name in _LABEL_COLUMNS:
            arguments[name] = values
    return arguments
