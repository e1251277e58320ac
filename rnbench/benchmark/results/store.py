"""The fits stored in a results folder: one small Parquet file for each stack, written once."""

import json
import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import pyarrow as pa

from rnbench.benchmark.results import parquet
from rnbench.benchmark.results.records import Record
from rnbench.utils import atomic
from rnbench.utils.digests import PATTERN, digest

log = logging.getLogger(__name__)

_AS_JSON = ("scores", "by_build", "libraries")  # version 1 has only the first
_ARRAYS = ("target", "covariates", "mean_mse", "y_true", "y_pred")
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


def stored_files(folder: Path, suffix: str = ".parquet") -> list[Path]:
    """Those named by a digest. Any other file there is the user's."""
    return sorted(folder.glob(PATTERN + suffix))


class Store:
    """`records` has each fit's first success, or else its latest failure.

    `settled` are the fits that this run need not train: successes, and its own failures.
    """

    def __init__(self, folder: Path) -> None:
        self.folder, self.checkpoint_folder = folder / "fits", folder / "checkpoints"
        self.records: dict[str, Record] = {}
        self.settled: set[str] = set()
        self.damaged: list[Path] = []
        for path in stored_files(self.folder):
            try:
                self._note(list(_read(path)))
            except parquet.DamagedFile:
                self.damaged.append(path)

    def set_damaged_aside(self) -> None:
        for path in self.damaged:
            log.warning("%s is damaged. It is set aside, and its fits will be trained again.", path)
            path.replace(path.with_suffix(".damaged"))

    def add(self, records: Sequence[Record]) -> None:
        """A fit that is settled stays as it is."""
        new = [record for record in records if record.fit_id not in self.settled]
        if new:
            rows = [
                vars(record)
                | {name: json.dumps(getattr(record, name)) for name in _AS_JSON}
                | {"curves": list(record.curves.items())}
                for record in new
            ]
            name = digest([(record.fit_id, record.finished_at) for record in new])
            parquet.write(self.folder / f"{name}.parquet", pa.Table.from_pylist(rows, _SCHEMA))
            self.records |= {record.fit_id: record for record in new}
            self.settled |= {record.fit_id for record in new}
        for record in new:
            self._checkpoint(record.fit_id).unlink(missing_ok=True)

    def copy_from(self, other: Path) -> bool:
        """Take over the files in another store's `fits` folder. Says whether any was new."""
        new = [path for path in stored_files(other) if not (self.folder / path.name).exists()]
        for path in new:
            self._note(list(_read(path)))
            atomic.write(self.folder / path.name, path.read_bytes())
        return bool(new)

    def save_checkpoints(self, checkpoints: Mapping[str, bytes]) -> None:
        for key, content in checkpoints.items():
            atomic.write(self._checkpoint(key), content)

    def checkpoints(self) -> dict[str, bytes]:
        """Of half-trained stacks, by the key of each one's first fit."""
        return {path.stem: path.read_bytes() for path in stored_files(self.checkpoint_folder, ".safetensors")}

    def clear_checkpoints(self) -> None:
        """Those that outlast a finished study belong to superseded fits."""
        for path in stored_files(self.checkpoint_folder, ".safetensors"):
            path.unlink()
        with suppress(OSError):
            self.checkpoint_folder.rmdir()

    def outcomes(self) -> dict[str, float]:
        return {key: record.test_rmse for key, record in self.records.items()}

    def _checkpoint(self, key: str) -> Path:
        return self.checkpoint_folder / f"{key}.safetensors"

    def _note(self, records: Sequence[Record]) -> None:
        for record in records:
            self.records[record.fit_id] = max(self.records.get(record.fit_id, record), record, key=_precedence)
        self.settled |= {record.fit_id for record in records if record.ok}


def _precedence(record: Record) -> tuple[bool, float]:
    return record.ok, record.finished_at.timestamp() * (-1 if record.ok else 1)


def _read(path: Path) -> Iterator[Record]:
    table = parquet.read(path)
    stored = [name for name in _ARRAYS if name in table.column_names]
    for row, fields in enumerate(table.drop_columns([*stored, "curves"]).to_pylist()):
        arrays = {name: table[name][row].values.to_numpy() for name in stored}
        curves = {item[0].as_py(): item[1].values.to_numpy() for item in table["curves"][row].values}
        yield Record(
            **fields | {name: json.loads(fields.get(name, "{}")) for name in _AS_JSON}, **arrays, curves=curves
        )
