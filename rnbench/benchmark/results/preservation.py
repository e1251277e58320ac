"""Protects results that a run would replace and that could not be rebuilt afterwards.

A run rewrites the tables of its folder from `fits/`. That loses nothing as long as `fits/` holds every fit of the old
tables and this release of rnbench made them, because the earlier command then restores them without training.

A fit is one model trained on one train/test split. A plan lists the fits of a run, and the store is the content of
`fits/`. A fit is identified by its key, the column `fit_id`. The provenance is the file that says what a folder's last
run did, and with which release of rnbench. A run here is one execution of a benchmark, not a measurement.
"""

import logging
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from rnbench import __version__
from rnbench.benchmark.planning.plan import Plan
from rnbench.benchmark.results import parquet, provenance
from rnbench.benchmark.results.folder import RESULT_FILES, TABLES
from rnbench.benchmark.results.store import Store
from rnbench.utils import atomic
from rnbench.utils.errors import InputError

log = logging.getLogger(__name__)

EARLIER = "earlier"  # The subfolder that holds numbered copies of replaced results.
# The scores of the models, of their hyperparameter tuning, and of their learning curves (fewer training builds).
_TABLES_WITH_FIT_IDS = ("scores", "grid", "learning")


@dataclass(frozen=True)
class ResultsAtRisk:
    """The results in a folder's tables that its `fits/` cannot restore once a plan has replaced the tables.

    Attributes:
        folder: The results folder.
        lost_fits: The number of fits that are neither stored nor part of the plan.
        reason: Why the tables must be copied before they are replaced. It is empty if no copy is needed.
    """

    folder: Path
    lost_fits: int
    reason: str

    def refuse_loss(self) -> None:
        """Raise an `InputError` if the plan would remove results from the tables that it does not train again."""
        if self.lost_fits:
            raise InputError(
                f"This run would remove the results of {self.lost_fits:,} fits from the tables in {self.folder}. "
                f"They could not be rebuilt, because they are missing or damaged in {self.folder / 'fits'}. "
                "Nothing was changed. Choose another --out, or give --force to replace the tables "
                f"and keep a copy of them in {self.folder / EARLIER}."
            )

    def keep_copy(self) -> None:
        """Copy the results at risk, if there are any, to a new results folder `earlier/N`."""
        if not self.reason:
            return
        candidates = (self.folder / EARLIER / str(number) for number in count(1))
        destination = next(path for path in candidates if not path.exists())
        record = _provenance_or_none(self.folder)
        # The provenance names the copies of the datasets that belong to these tables.
        datasets = record.datasets.values() if record else ()
        for name in (*RESULT_FILES, *(f"data/{dataset.hash}.parquet" for dataset in datasets)):
            source = self.folder / name
            if not source.is_file():
                continue
            try:
                content = source.read_bytes()
            except OSError as error:
                raise InputError(f"Cannot read {source} to keep a copy of it: {error.strerror}.") from error
            atomic.write(destination / name, content)
        log.warning("The earlier results in %s are kept in %s, because %s.", self.folder, destination, self.reason)


def results_at_risk(folder: Path, plan: Plan, store: Store) -> ResultsAtRisk:
    """Compare the fits in a folder's tables with those in its store and in the plan that is about to run.

    Args:
        folder: The results folder, which need not exist.
        plan: The plan, with its hyperparameter searches advanced as far as the stored fits allow.
        store: The fits that are stored in the folder.
    """
    fits_by_table = {name: _successful_fits(folder / f"{name}.parquet") for name in _TABLES_WITH_FIT_IDS}
    tabulated = {key for keys in fits_by_table.values() for key in keys or ()}
    stored = {key for key, record in store.records.items() if record.ok}
    # A cell is one model on one split, and a point is one combination of hyperparameters that it tries.
    points = (point for cell in plan.cells for point in cell.points)
    planned = {fit.key for point in points for fit in point.all_fits}
    has_other_tables = any((folder / f"{name}.parquet").is_file() for name in TABLES if name != "scores")
    reason = ""
    if tabulated - stored:
        # Even a plan that trains all these fits again may be interrupted, or may fail.
        reason = "some of their fits are not stored"
    elif fits_by_table["scores"] is None and has_other_tables:
        reason = "it is not known without scores.parquet whether their fits are stored"
    # These fits are stored but leave the tables. Another release may give them other keys, and so not find them.
    elif tabulated - planned and not _made_by_this_release(folder):
        reason = "another release of rnbench made them, and this one may not reproduce them"
    return ResultsAtRisk(folder, len(tabulated - stored - planned), reason)


def _successful_fits(path: Path) -> set[str] | None:
    """Return the keys of the successful fits in a table, or None if the table is missing or damaged."""
    if not path.is_file():
        return None
    try:
        table = parquet.read(path)
    except parquet.DamagedFile:
        return None
    rows = zip(table["fit_id"].to_pylist(), table["status"].to_pylist(), strict=True)
    return {key for key, status in rows if status == "ok"}


def _provenance_or_none(folder: Path) -> provenance.Provenance | None:
    try:
        return provenance.read(folder)
    except InputError:
        return None


def _made_by_this_release(folder: Path) -> bool:
    record = _provenance_or_none(folder)
    # `record.version` is the version of the results format, not that of rnbench.
    if record is None or record.version != parquet.FORMAT_VERSION:
        return False
    return record.environment.versions.get("rnbench") == __version__
