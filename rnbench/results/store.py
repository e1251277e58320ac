"""The fits stored in a results folder: one small Parquet file for each stack, written once."""

import json
import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import filelock
import pyarrow as pa

from rnbench.errors import InputError
from rnbench.results import parquet
from rnbench.results.records import Record
from rnbench.seeds import digest

log = logging.getLogger(__name__)

_SCHEMA = pa.schema(
    {
        **dict.fromkeys(("fit_id", "status", "scores"), pa.string()),
        **dict.fromkeys(("parameters", "train_rows", "train_builds", "test_builds", "steps"), pa.int64()),
        "train_seconds": pa.float64(),
        "finished_at": pa.timestamp("us", "UTC"),
        **dict.fromkeys(("sample", "group"), pa.list_(pa.string())),
        **dict.fromkeys(("y_true", "y_pred"), pa.list_(pa.float64())),
        "curves": pa.map_(pa.string(), pa.list_(pa.float32())),
    }
)


@contextmanager
def hold(folder: Path) -> Iterator[None]:
    """Create a results folder if need be, and keep other runs out of it."""
    lock = filelock.FileLock(folder / ".lock", blocking=False)
    try:
        (folder / "fits").mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except filelock.Timeout as error:
        raise InputError(f"Another run is using {folder}. Wait for it to end, or choose another --out.") from error
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}. Choose another --out.") from error
    try:
        yield
    finally:
        lock.release()


class Store:
    """`records` has every fit that succeeded, and those that failed since the store was opened."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder / "fits"
        self.records: dict[str, Record] = {}
        self.damaged: list[Path] = []
        for path in sorted(self.folder.glob("*.parquet")):
            try:
                self.records |= {record.fit_id: record for record in _read(path) if record.ok}
            except parquet.DamagedFile:
                self.damaged.append(path)

    def set_damaged_aside(self) -> None:
        for path in self.damaged:
            log.warning("%s is damaged. It is set aside, and its fits will be trained again.", path)
            path.replace(path.with_suffix(".damaged"))

    def add(self, records: Sequence[Record]) -> None:
        """A fit that is already stored stays as it is."""
        new = [record for record in records if record.fit_id not in self.records]
        if new:
            rows = [
                vars(record) | {"scores": json.dumps(record.scores), "curves": list(record.curves.items())}
                for record in new
            ]
            name = digest([(record.fit_id, record.ok) for record in new])
            parquet.write(self.folder / f"{name}.parquet", pa.Table.from_pylist(rows, _SCHEMA))
            self.records |= {record.fit_id: record for record in new}

    def outcomes(self) -> dict[str, float]:
        return {key: record.test_rmse for key, record in self.records.items()}


def _read(path: Path) -> Iterator[Record]:
    table = parquet.read(path)
    for row, fields in enumerate(table.drop_columns(["y_true", "y_pred", "curves"]).to_pylist()):
        spectra = {name: table[name][row].values.to_numpy() for name in ("y_true", "y_pred")}
        curves = {item[0].as_py(): item[1].values.to_numpy() for item in table["curves"][row].values}
        yield Record(**fields | {"scores": json.loads(fields["scores"])}, **spectra, curves=curves)
