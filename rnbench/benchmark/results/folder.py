"""Checks that a run may write to a results folder, and locks the folder while it does.

rnbench recognises its files by their content, and never replaces or deletes any other. A results folder holds the
`RESULT_FILES`, the finished fits in `fits/`, copies of the datasets in `data/`, and `checkpoints/`.

A dataset has two hashes. Its fingerprint covers everything, and names its copy. Its `measurements` hash, which is
`Dataset.spectra_digest`, covers only the measured values, so it stays the same when the data is described differently.

A fit is one training of a model, and a plan lists the fits and the datasets of a run. The provenance is the file that
records what the folder's last run did, and on which datasets. A run here is one execution of a benchmark, not a
measurement.
"""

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
from rnbench.data.files import load_dataset
from rnbench.io import output_rules
from rnbench.utils import atomic
from rnbench.utils.digests import DIGEST_GLOB
from rnbench.utils.errors import InputError

REPORT_FILE = "report.html"
COMPARISONS_FILE = "comparisons.parquet"
# `curves` holds what was recorded in training, `grid` the scores of hyperparameter tuning, `learning` those with fewer
# training builds (prototypes), and `breakdown` the errors by response channel and by operating condition.
TABLES = ("scores", "predictions", "curves", "grid", "learning", "breakdown")
# The files that a run replaces.
RESULT_FILES = (provenance.FILE, REPORT_FILE, COMPARISONS_FILE, *(f"{name}.parquet" for name in TABLES))

_LOCK_FILE = ".lock"
# rnbench's report has its title within this many bytes of the start.
_PAGE_HEAD_BYTES = 1000


def check_usable(folder: Path, plan: Plan) -> None:
    """Refuse a folder that holds unrelated files, results for other data, or a user's file with a result's name.

    Raises:
        InputError: The folder is refused. The functions of `output_rules` raise it.
    """
    has_stored_files = any(any(folder.glob(f"{subfolder}/{DIGEST_GLOB}.parquet")) for subfolder in ("fits", "data"))
    recorded = _recorded_datasets(folder)
    # Nothing shows that rnbench has used this folder, so it must be empty.
    if not has_stored_files and recorded is None:
        output_rules.check_empty(folder, ignored=[atomic.TEMPORARY_FILE_GLOB])
    check_replaceable(*(folder / name for name in RESULT_FILES))
    _check_same_data(folder, plan, recorded or {})


def check_replaceable(*paths: Path) -> None:
    """Refuse to go on if any of these result files exists, is not empty, and was not written by rnbench."""
    for path in paths:
        if _has_content(path) and not _is_rnbench_result(path):
            output_rules.refuse(path, "is not one of rnbench's results")


@contextmanager
def lock_folder(folder: Path) -> Iterator[None]:
    """Keep other runs out of a results folder. If the folder has to be created, and stays empty, it is removed."""
    lock_path = folder / _LOCK_FILE
    lock = filelock.FileLock(lock_path, blocking=False)
    try:
        if _has_content(lock_path):  # Locking would empty the file.
            raise InputError(f"{lock_path} is not rnbench's, so it is left alone. Choose another --out.")
        is_new = not folder.exists()
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except filelock.Timeout as error:
        raise InputError(f"Another run is using {folder}. Wait for it to end, or choose another --out.") from error
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}. Choose another --out.") from error
    try:
        _remove_partial_files(folder)
        yield
    finally:
        if is_new and {path.name for path in folder.glob("*")} <= {_LOCK_FILE}:
            shutil.rmtree(folder, ignore_errors=True)
        lock.release()


def _remove_partial_files(folder: Path) -> None:
    """Remove the temporary files that a killed run was writing."""
    for subfolder in ("", "fits", "data", "checkpoints"):
        for path in (folder / subfolder).glob(atomic.TEMPORARY_FILE_GLOB):
            path.unlink(missing_ok=True)


def _has_content(path: Path) -> bool:
    return path.is_file() and path.stat().st_size > 0


def _is_rnbench_result(path: Path) -> bool:
    """Say whether rnbench wrote one of the `RESULT_FILES`. One that cannot be read counts as rnbench's, but damaged."""
    try:
        if path.name == REPORT_FILE:
            with path.open("rb") as file:
                head = file.read(_PAGE_HEAD_BYTES).strip()
            # A page without a title is accepted too, as it could be a report that was cut short.
            is_untitled_page = head.startswith(b"<!doctype") and b"<title>" not in head
            return b"<title>rnbench report" in head or is_untitled_page
        if path.name == provenance.FILE:
            return {"suites", "plan"} <= set(json.loads(path.read_bytes()))
        # `parquet.write` stores {"format": "results", ...} as JSON under the key "rnbench".
        metadata = pq.read_schema(path).metadata or {}
        return b'"results"' in metadata.get(b"rnbench", b"")
    except (ValueError, TypeError, OSError, pa.ArrowException):
        return True


def _recorded_datasets(folder: Path) -> dict[str, provenance.DataRecord] | None:
    """Return the datasets in a folder's provenance by fingerprint, or None if that file is missing or damaged."""
    if not (folder / provenance.FILE).is_file():
        return None
    try:
        datasets = provenance.read(folder).datasets
    except parquet.DamagedFile:
        return None
    return {record.hash: record for record in datasets.values()}


def _check_same_data(folder: Path, plan: Plan, recorded: dict[str, provenance.DataRecord]) -> None:
    """Refuse a plan that would replace a folder's datasets. It may add datasets, or describe them differently."""
    # `DIGEST_GLOB` matches a hash, which here is the fingerprint.
    copied = {path.stem for path in folder.glob(f"data/{DIGEST_GLOB}.parquet")}
    measurements = {
        fingerprint: _measurements_hash(folder, fingerprint, recorded.get(fingerprint), plan)
        for fingerprint in copied | recorded.keys()
    }
    planned = {dataset.spectra_digest for dataset in plan.datasets.values()}
    # Without a provenance file, any of the copies may be in use.
    in_use = {measurements[fingerprint] for fingerprint in recorded or measurements}
    # Using only some of the folder's data is allowed, and so is adding data. Doing both would replace data.
    brings_nothing_new = planned <= set(measurements.values())
    drops_nothing = in_use <= planned
    if not brings_nothing_new and not drops_nothing:
        names = ", ".join(dataset.name for dataset in plan.datasets.values())
        output_rules.refuse(folder, f"holds results for other data than today's {names}")


def _measurements_hash(folder: Path, fingerprint: str, record: provenance.DataRecord | None, plan: Plan) -> str:
    """Return the `measurements` hash of one of a folder's datasets, or its fingerprint if that cannot be found."""
    if record and record.measurements:
        return record.measurements
    # Format version 1 did not record this hash, and computed fingerprints differently.
    with suppress(InputError):
        dataset = plan.datasets.get(fingerprint) or load_dataset(folder / "data" / f"{fingerprint}.parquet")
        return dataset.spectra_digest
    by_old_fingerprint = {
        provenance.version_1_hash(dataset): dataset.spectra_digest for dataset in plan.datasets.values()
    }
    return by_old_fingerprint.get(fingerprint, fingerprint)
