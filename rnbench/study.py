"""Runs a study: plans its fits, trains those that are missing, and writes the tables."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Unpack

import pandas as pd

from rnbench.execution.backend import Backend, Update
from rnbench.execution.resources import Resources
from rnbench.planning.fits import Fit
from rnbench.planning.jobs import Job, make_jobs
from rnbench.planning.overrides import Overrides
from rnbench.planning.plan import Label, Plan, make_plan
from rnbench.reporting.conclusions import write_conclusions
from rnbench.reporting.progress import ProgressBar
from rnbench.results import provenance, tabulate
from rnbench.results.records import Record
from rnbench.results.store import Store, hold
from rnbench.results.tables import Results

ATTEMPTS = 3
REFRESH_SECONDS = 3.0
EVERYTHING_HERE = Resources()


def run(
    suite: str | Path,
    *,
    out: str | Path | None = None,
    resources: Resources = EVERYTHING_HERE,
    progress: bool = True,
    **overrides: Unpack[Overrides],
) -> Results:
    """Run a built-in suite or a YAML file into `out`. Fits that are already stored there are not trained again."""
    plan = make_plan(suite, **overrides)
    folder = _folder(plan, out)
    store, jobs = _missing_work(plan, folder, resources)
    with hold(folder):
        store.set_damaged_aside()
        provenance.write(folder, plan, trains=bool(jobs))
        try:
            if jobs:
                tabulate.write_scores(folder, plan, store)
                with ProgressBar(jobs, progress) as bar, resources.start(jobs) as backend:
                    training = _Training(plan, folder, store, backend, bar, resources.gpu_count())
                    training.complete(plan.first_fits())
                    training.complete(plan.refits(store.outcomes()))
        finally:
            tabulate.write_tables(folder, plan, store)
        write_conclusions(Results(folder))
    return Results(folder)


def dry_run(
    suite: str | Path,
    *,
    out: str | Path | None = None,
    resources: Resources = EVERYTHING_HERE,
    **overrides: Unpack[Overrides],
) -> pd.DataFrame:
    """What `run` would do: for each model, its fits, those still to train, and their seconds on one core."""
    plan = make_plan(suite, **overrides)
    store, jobs = _missing_work(plan, _folder(plan, out), resources)
    seconds = {fit.key: job.cost.seconds for job in jobs for fit in job.fits}
    reported = {fit.key for fit in _all_fits(plan, store)}
    labelled = [
        (cell.label, fit) for cell in plan.cells for point in cell.points for fit in (*point.trials, point.final)
    ]
    # A fit that two suites share is trained once, and counted for the first.
    rows = [
        (*label, 1, key in seconds, seconds.pop(key, 0.0))
        for label, key in dict.fromkeys((label, fit.key) for label, fit in labelled + plan.learning)
        if key in reported
    ]
    table = pd.DataFrame(rows, columns=[*Label._fields, "fits", "to_train", "seconds"])
    table = table.groupby(list(Label._fields), sort=False).sum().reset_index()
    table.attrs = {
        "folder": _folder(plan, out),
        "jobs": len(jobs),
        "workers": resources.worker_count(jobs) if jobs else 0,
    }
    return table


def _folder(plan: Plan, out: str | Path | None) -> Path:
    return Path("results", plan.name) if out is None else Path(out)


def _all_fits(plan: Plan, store: Store) -> list[Fit]:
    """With stand-ins for the winners of grids that are not yet decided."""
    fits = plan.first_fits()
    decided = all(fit.key in store.records for fit in fits)
    return list({fit.key: fit for fit in fits + plan.refits(store.outcomes() if decided else None)}.values())


def _missing_work(plan: Plan, folder: Path, resources: Resources) -> tuple[Store, list[Job]]:
    """Also makes every check that can be made before anything is written or started."""
    provenance.check_same_data(folder, plan)
    store = Store(folder)
    fits = _all_fits(plan, store)
    if all(fit.key in store.records for fit in fits):
        return store, []
    jobs = make_jobs(fits, plan.datasets, done=store.records, gpus=resources.gpu_count())
    resources.worker_count(jobs)
    return store, jobs


@dataclass
class _Training:
    plan: Plan
    folder: Path
    store: Store
    backend: Backend
    bar: ProgressBar
    gpus: int
    refreshed: float = 0.0

    def complete(self, fits: Sequence[Fit]) -> None:
        """A retry is a resume: whatever a dead worker left undone is scheduled again."""
        for _ in range(ATTEMPTS):
            if jobs := make_jobs(fits, self.plan.datasets, done=self.store.records, gpus=self.gpus):
                self.backend.run(jobs, self.plan.datasets, self._listen)
        status = f"its worker died {ATTEMPTS} times, perhaps for lack of memory"
        self.store.add([Record(fit.key, status) for fit in fits if fit.key not in self.store.records])

    def _listen(self, job: Job, update: Update) -> None:
        self.store.add(update.records)
        self.bar.advance(job, len(update.records), update.under_way)
        if update.records and time.monotonic() - self.refreshed > REFRESH_SECONDS:
            tabulate.write_scores(self.folder, self.plan, self.store)
            self.refreshed = time.monotonic()
