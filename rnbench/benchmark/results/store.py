"""Saves and loads the finished fits of a results folder, which is what lets a study resume.

A fit is one model with fixed settings, trained on one train/test split. Its key, `Record.fit_id`, is a hash of its
data, split, settings and code. Its result is a record. Records that arrive together are written once to a small Parquet
file in `fits/`, which is named by a hash. A fit batch (fits that train at the same time) that is still training may
have a checkpoint in `checkpoints/`.

A study is a benchmark with one results folder, and its plan lists the fits that it needs. It may be run several times,
for example after an interruption or with other models. A target is a channel to predict, usually a microphone.
"""

import json
import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import pyarrow as pa

from rnbench.benchmark.results import parquet
from rnbench.benchmark.results.records import Record
from rnbench.utils import atomic
from rnbench.utils.digests import DIGEST_GLOB, digest

log = logging.getLogger(__name__)

# The fields of a record that are stored as JSON text. Format version 1 has only the first.
_JSON_FIELDS = ("scores", "by_build", "libraries")
# The fields that are read back as NumPy arrays.
_ARRAY_FIELDS = ("target", "covariates", "mean_mse", "y_true", "y_pred")
# The columns of a stored file. They are the fields of `Record`, which describes them.
_SCHEMA = pa.schema(
    {
        **dict.fromkeys(("fit_id", "status", "device", "card", "node", "libraries", "scores"), pa.string()),
        **dict.fromkeys(("by_build", "path", "fallback"), pa.string()),
        **dict.fromkeys(("parameters", "train_rows", "train_builds", "test_builds", "steps"), pa.int64()),
        "train_seconds": pa.float64(),
        "finished_at": pa.timestamp("us", "UTC"),
        **dict.fromkeys(("sample", "group"), pa.list_(pa.string())),
        "target": pa.list_(pa.int64()),
        **dict.fromkeys(("covariates", "mean_mse", "y_true", "y_pred"), pa.list_(pa.float64())),
        "curves": pa.map_(pa.string(), pa.list_(pa.float32())),
    }
)
# A checkpoint is the state of an unfinished training. The store does not look into its bytes.
_CHECKPOINT_SUFFIX = ".safetensors"


def stored_files(folder: Path, suffix: str = ".parquet") -> list[Path]:
    """Return the files in a folder that are named by a hash. Any other file there belongs to the user."""
    return sorted(folder.glob(DIGEST_GLOB + suffix))


class Store:
    """The stored fits of a results folder. All are read when the store is created.

    Attributes:
        folder: The subfolder `fits/`.
        checkpoint_folder: The subfolder `checkpoints/`.
        records: Each fit's first success, or else its latest failure, by the fit's key.
        done_keys: The keys of the fits that this run need not train: those that succeeded, and those that failed during
            this run. A fit that failed in an earlier run is tried again.
        damaged: The files that could not be read.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder / "fits"
        self.checkpoint_folder = folder / "checkpoints"
        self.records: dict[str, Record] = {}
        self.done_keys: set[str] = set()
        self.damaged: list[Path] = []
        for path in stored_files(self.folder):
            try:
                self._load(path)
            except parquet.DamagedFile:
                self.damaged.append(path)

    def set_damaged_aside(self) -> None:
        """Rename the damaged files, so that they are not read again."""
        for path in self.damaged:
            log.warning("%s is damaged. It is set aside, and its fits will be trained again.", path)
            path.replace(path.with_suffix(".damaged"))

    def add(self, records: Sequence[Record]) -> None:
        """Save records in a new file, and delete their checkpoints. A fit in `done_keys` keeps its first record."""
        new_records = [record for record in records if record.fit_id not in self.done_keys]
        if not new_records:
            return
        name = digest([(record.fit_id, record.finished_at) for record in new_records])
        table = pa.Table.from_pylist([_to_row(record) for record in new_records], _SCHEMA)
        parquet.write(self.folder / f"{name}.parquet", table)
        self.records |= {record.fit_id: record for record in new_records}
        self.done_keys |= {record.fit_id for record in new_records}
        for record in new_records:
            self._checkpoint_path(record.fit_id).unlink(missing_ok=True)

    def copy_from(self, fits_folder: Path) -> bool:
        """Copy the files that this store lacks from another store's `fits/`, and say whether there were any."""
        new_paths = [path for path in stored_files(fits_folder) if not (self.folder / path.name).exists()]
        for path in new_paths:
            self._load(path)
            atomic.write(self.folder / path.name, path.read_bytes())
        return bool(new_paths)

    def save_checkpoints(self, checkpoints: Mapping[str, bytes]) -> None:
        for key, content in checkpoints.items():
            atomic.write(self._checkpoint_path(key), content)

    def checkpoints(self) -> dict[str, bytes]:
        """Return the checkpoint of each partly trained fit batch, by the key of its first fit."""
        return {path.stem: path.read_bytes() for path in stored_files(self.checkpoint_folder, _CHECKPOINT_SUFFIX)}

    def clear_checkpoints(self) -> None:
        """Delete all checkpoints. Any that remain when a study has finished belong to fits of an earlier plan."""
        for path in stored_files(self.checkpoint_folder, _CHECKPOINT_SUFFIX):
            path.unlink()
        with suppress(OSError):  # The folder may not exist, or may hold a user's files.
            self.checkpoint_folder.rmdir()

    def fit_errors(self) -> dict[str, float]:
        """Return each stored fit's test RMSE in the target's unit (usually dB) by its key, with NaN for a failure."""
        return {key: record.test_rmse for key, record in self.records.items()}

    def _checkpoint_path(self, key: str) -> Path:
        return self.checkpoint_folder / f"{key}{_CHECKPOINT_SUFFIX}"

    def _load(self, path: Path) -> None:
        for record in _read_records(path):
            known = self.records.get(record.fit_id)
            if known is None or _precedence(record) > _precedence(known):
                self.records[record.fit_id] = record
            if record.ok:
                self.done_keys.add(record.fit_id)


def _precedence(record: Record) -> tuple[bool, float]:
    """Return a sort key that is highest for the earliest success, or for the latest failure if there is no success."""
    finished_at = record.finished_at.timestamp()
    return record.ok, -finished_at if record.ok else finished_at


def _to_row(record: Record) -> dict[str, Any]:
    row = dict(vars(record))
    for name in _JSON_FIELDS:
        row[name] = json.dumps(row[name])
    row["curves"] = list(record.curves.items())
    return row


def _read_records(path: Path) -> Iterator[Record]:
    table = parquet.read(path)
    # A file in an older format lacks some columns, whose fields then keep their defaults.
    array_fields = [name for name in _ARRAY_FIELDS if name in table.column_names]
    # Arrays are converted directly to NumPy, since going through Python lists would be slow.
    for index, fields in enumerate(table.drop_columns([*array_fields, "curves"]).to_pylist()):
        for name in _JSON_FIELDS:
            fields[name] = json.loads(fields.get(name, "{}"))
        for name in array_fields:
            fields[name] = table[name][index].values.to_numpy()
        # Each item of the map is a pair of a name and a list of values.
        curves = {item[0].as_py(): item[1].values.to_numpy() for item in table["curves"][index].values}
        yield Record(**fields, curves=curves)
