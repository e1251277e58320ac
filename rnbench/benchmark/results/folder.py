"""What is rnbench's own in a results folder. Its files say so themselves, and no other is replaced or deleted."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock
import pyarrow as pa
import pyarrow.parquet as pq

from rnbench.benchmark.planning.plan import Plan
from rnbench.benchmark.results import parquet, provenance
from rnbench.data import Dataset
from rnbench.data.files import load_dataset
from rnbench.io import output_rules
from rnbench.utils import atomic
from rnbench.utils.digests import PATTERN
from rnbench.utils.errors import InputError

PAGE, COMPARISONS = "report.html", "comparisons.parquet"
_LOCK = ".lock"
TABLES = ("scores", "predictions", "curves", "grid", "learning", "breakdown")
# The files that a run replaces.
RESULT_FILES = (provenance.FILE, PAGE, COMPARISONS, *(f"{name}.parquet" for name in TABLES))


def check_usable(folder: Path, plan: Plan) -> None:
    """Refuse a folder that holds other things than this data's results, or a user's file under one of their names."""
    stored = any(any(folder.glob(f"{place}/{PATTERN}.parquet")) for place in ("fits", "data"))
    if not stored and _recorded(folder) is None:
        output_rules.check_empty(folder, ignored=[atomic.DRAFTS])
    check_replaceable(*(folder / name for name in RESULT_FILES))
    # A plan may add a dataset to those there, and may describe them anew, but not replace them.
    wanted = {samples.measurements for samples in plan.datasets.values()}
    recorded = {about.hash: about for about in (_recorded(folder) or {}).values()}
    copies = {path.stem for path in folder.glob(f"data/{PATTERN}.parquet")}
    held = {name: _measurements(folder, name, recorded.get(name), plan) for name in copies | recorded.keys()}
    if not (wanted <= set(held.values()) or {held[name] for name in recorded or held} <= wanted):
        today = ", ".join(samples.name for samples in plan.datasets.values())
        output_rules.refuse(folder, f"holds results for other data than today's {today}")


def check_replaceable(*paths: Path) -> None:
    for path in paths:
        if path.is_file() and path.stat().st_size and not _is_ours(path):
            output_rules.refuse(path, "is not one of rnbench's results")


def _is_ours(path: Path) -> bool:
    """A table or record that cannot be read at all is one of ours that was damaged."""
    try:
        if path.name == PAGE:
            with path.open("rb") as file:
                start = file.read(1000).strip()
            return b"<title>rnbench report" in start or (start.startswith(b"<!doctype") and b"<title>" not in start)
        if path.name == provenance.FILE:
            return {"suites", "plan"} <= set(json.loads(path.read_bytes()))
        return b'"results"' in (pq.read_schema(path).metadata or {}).get(b"rnbench", b"")
    except (ValueError, TypeError, OSError, pa.ArrowException):
        return True


def _recorded(folder: Path) -> dict[str, provenance.DataRecord] | None:
    with suppress(parquet.DamagedFile):
        return provenance.read(folder).datasets if (folder / provenance.FILE).is_file() else None
    return None


def _measurements(folder: Path, name: str, record: provenance.DataRecord | None, plan: Plan) -> str:
    """The `measurements` of the dataset whose hash is `name`. Version 1 hashed otherwise, and did not record them."""
    if record and record.measurements:
        return record.measurements
    known: Dataset | None = plan.datasets.get(name)
    with suppress(InputError):
        return (known or load_dataset(folder / "data" / f"{name}.parquet")).measurements
    return {provenance.version_1_hash(each): each.measurements for each in plan.datasets.values()}.get(name, name)


@contextmanager
def hold(folder: Path) -> Iterator[None]:
    """Keep other runs out of a results folder. One that is made for the purpose and stays empty is removed."""
    lock = filelock.FileLock(folder / _LOCK, blocking=False)
    try:
        if (folder / _LOCK).is_file() and (folder / _LOCK).stat().st_size:  # locking would empty it
            raise InputError(f"{folder / _LOCK} is not rnbench's, so it is left alone. Choose another --out.")
        made = not folder.exists()
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except filelock.Timeout as error:
        raise InputError(f"Another run is using {folder}. Wait for it to end, or choose another --out.") from error
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}. Choose another --out.") from error
    try:
        for place in ("", "fits", "data", "checkpoints"):
            for draft in (folder / place).glob(atomic.DRAFTS):  # of a run that was killed
                draft.unlink(missing_ok=True)
        yield
    finally:
        if made and {path.name for path in folder.glob("*")} <= {_LOCK}:
            shutil.rmtree(folder, ignore_errors=True)
        lock.release()
