"""Runs a study: plans its fits, trains those that are missing, and writes the tables."""

import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

import pandas as pd

from rnbench.benchmark.execution.resources import Resources
from rnbench.benchmark.execution.worker import Runner, Update
from rnbench.benchmark.planning.cells import Label
from rnbench.benchmark.planning.overrides import Overrides
from rnbench.benchmark.planning.plan import Plan, make_plan
from rnbench.benchmark.results import recording, suggestions, tabulate
from rnbench.benchmark.results.folder import check_usable, hold
from rnbench.benchmark.results.leaderboard import Results
from rnbench.benchmark.results.preservation import results_at_risk
from rnbench.benchmark.results.provenance import Environment
from rnbench.benchmark.results.store import Store
from rnbench.fits.fit import Fit
from rnbench.fits.jobs import Job, make_jobs
from rnbench.fits.suite import SuiteSource
from rnbench.reporting.conclusions import discard_conclusions, write_conclusions
from rnbench.reporting.progress import ProgressBar
from rnbench.runtime import interrupts
from rnbench.utils import atomic
from rnbench.utils.errors import InputError

if TYPE_CHECKING:
    from rnbench.reporting.wandb import Publisher

# Scores are refreshed this often, but so that it takes no more than a share of the driver's time.
REFRESH_SECONDS, REFRESH_SHARE = 3.0, 0.05
EVERYTHING_HERE = Resources()


def run(
    suite: SuiteSource,
    *,
    out: str | Path | None = None,
    resources: Resources = EVERYTHING_HERE,
    progress: bool = True,
    force: bool = False,
    publisher: "Publisher | None" = None,
    callbacks: Sequence[object] = (),
    **overrides: Unpack[Overrides],
) -> Results:
    """Run a benchmark. Fits that are already stored in its folder are not trained again.

    Args:
        suite: A built-in suite's name, a YAML file, or a dict with the keys of one.
        out: The results folder. By default `results/SUITE`, or `results/SUITE-DATA` with `data`.
        resources: Where to train. By default, all of this machine.
        progress: Whether to show a progress bar.
        force: Use a folder although it holds other files, results for other data, or results that could not be
            rebuilt. Those that could not be rebuilt are copied to `earlier/` in the folder first.
        publisher: Logs the fits to W&B as they finish. Afterwards, its `publish` sends the rest.
        callbacks: Ray Tune callbacks. Unless you have started Ray yourself, copies of them run in a child process.
        overrides: `data`, `models`, `protocol`, `inputs`, `splits`, `epochs`, `trials`, `seed` and `plugins`, as on the
            command line. `data` may also be a Dataset, and `models` may hold scikit-learn regressors.
    """
    if callbacks and (resources.in_process or resources.cluster is not None):
        raise InputError("Tune's callbacks need Tune on this machine. Leave out `in_process` and `cluster`.")
    plan = make_plan(suite, **overrides)
    folder = _folder(plan, out)
    with interrupts.raised(), hold(folder):
        if not force:
            check_usable(folder, plan)
        with _Run(plan, folder, publisher) as study:
            if not force:
                study.at_risk.refuse_loss()
            if study.finished:
                study.begin(trains=False)
            elif resources.cluster is not None:
                study.train_remotely(resources, overrides.get("plugins", ()), progress)
            else:
                study.train(resources, callbacks, progress)
            study.store.clear_checkpoints()
        write_conclusions(Results(folder))
    return Results(folder)


def dry_run(
    suite: SuiteSource,
    *,
    out: str | Path | None = None,
    resources: Resources = EVERYTHING_HERE,
    force: bool = False,
    **overrides: Unpack[Overrides],
) -> pd.DataFrame:
    """What `run` would do: for each model, its fits, those still to train, and their seconds on one core."""
    plan = make_plan(suite, **overrides)
    folder = _folder(plan, out)
    if not force:
        check_usable(folder, plan)
    store = Store(folder)
    plan = plan.retraced(store.outcomes(), suggestions.read(store.folder))
    if not force:
        results_at_risk(folder, plan, store).refuse_loss()
    plan = plan.with_stand_ins()
    # A cluster is not woken for this, so its plan is that for CPUs.
    cards = resources.local_cards() if resources.is_local else []
    fits = _all_fits(plan, store)
    jobs = make_jobs(fits, plan.datasets, done=store.settled, cards=cards)
    workers, seconds = 0, {}
    if jobs:
        from rnbench.benchmark.execution.estimate import fit_seconds

        workers = resources.worker_count(jobs, len(cards))
        seconds = fit_seconds(jobs, plan.datasets)
    reported = {fit.key for fit in fits}
    labelled = [
        (cell.label, fit)
        for cell in plan.cells
        for point in cell.points
        for fit in (*point.trials, point.final, *point.learning)
    ]
    # A fit that two suites share is trained once, and counted for the first.
    rows = [
        (*label, 1, key in seconds, seconds.pop(key, 0.0))
        for label, key in dict.fromkeys((label, fit.key) for label, fit in labelled)
        if key in reported
    ]
    table = pd.DataFrame(rows, columns=[*Label._fields, "fits", "to_train", "seconds"])
    table = table.groupby(list(Label._fields), sort=False).sum().reset_index()
    table.attrs = {"folder": folder, "jobs": len(jobs), "workers": workers, "gpus": len(cards)}
    return table


def _folder(plan: Plan, out: str | Path | None) -> Path:
    return Path("results", plan.name) if out is None else Path(out)


def _all_fits(plan: Plan, store: Store) -> list[Fit]:
    """With stand-ins for points that are not yet suggested, and for winners that are not yet decided."""
    plan = plan.with_stand_ins()
    decided = all(fit.key in store.settled for number in range(plan.rounds) for fit in plan.round_fits(number))
    return plan.fits(store.outcomes() if decided else None)


class _Run(ExitStack):
    """Writes nothing until `begin`, so that a refusal leaves the folder as it was. Leaving it writes the tables."""

    def __init__(self, plan: Plan, folder: Path, publisher: "Publisher | None") -> None:
        super().__init__()
        self.plan, self.folder, self.publisher = plan, folder, publisher
        self.store = Store(folder)
        self.environment: Environment | None = None
        self.stale, self.next_refresh = False, 0.0
        self.answers = dict(suggestions.read(self.store.folder))
        self._continue_searches()
        self.at_risk = results_at_risk(folder, self.plan, self.store)

    @property
    def finished(self) -> bool:
        return all(fit.key in self.store.settled for fit in _all_fits(self.plan, self.store))

    def begin(self, trains: bool) -> None:
        self.at_risk.keep_copy()
        self.store.set_damaged_aside()
        self.environment = recording.this_environment() if trains else None
        self.callback(self._write_everything)
        if trains:
            discard_conclusions(self.folder)
            recording.write(self.folder, self.plan, self.store, self.environment)
            suggestions.write(self.store.folder, self.answers)
            self._refresh()
            if self.publisher:
                self.enter_context(self.publisher.follow(self.folder))

    def train(self, resources: Resources, callbacks: Sequence[object], progress: bool) -> None:
        with resources.cards() as (cards, session):
            everything = self._jobs(_all_fits(self.plan, self.store), cards)
            cpus = resources.worker_count(everything, len(cards)) if resources.is_local else resources.cpus
            self.begin(trains=True)
            with ProgressBar(everything, progress) as self.bar:
                run_jobs = resources.start(session, cpus, len(cards), callbacks)
                for number in range(self.plan.rounds):
                    self._train(self.plan.round_fits(number), cards, run_jobs)
                self._train(self.plan.refits(self.store.outcomes()), cards, run_jobs)

    def train_remotely(self, resources: Resources, plugins: Sequence[str | Path], progress: bool) -> None:
        """The cluster only fills the store. Tables, reports and W&B are this machine's work, as ever."""
        from rnbench.benchmark.execution.launcher import RemoteRun

        remote = RemoteRun(resources, self.plan, plugins, self.folder)
        self.begin(trains=True)
        with remote.attached(progress):
            for arrived in remote.follow():
                self.answers |= suggestions.read(arrived)
                suggestions.write(self.store.folder, self.answers)
                anything_new = self.store.copy_from(arrived)
                self.plan = self.plan.retraced(self.store.outcomes(), self.answers)
                if anything_new:
                    self._refresh()
            planned = self.plan.fits(self.store.outcomes())
            if self.plan.requests or any(fit.key not in self.store.records for fit in planned):
                raise remote.unfinished()
            self.environment = remote.environment()

    def _train(self, fits: Sequence[Fit], cards: Sequence[int], run_jobs: Runner) -> None:
        if jobs := self._jobs(fits, cards):
            run_jobs(jobs, self.plan.datasets, self._listen)
        if jobs and self.plan.rounds > 1:
            self._continue_searches()
            suggestions.write(self.store.folder, self.answers)
            self.bar.expect(self._jobs(_all_fits(self.plan, self.store), cards))

    def _continue_searches(self) -> None:
        """Take each search on until it waits for a fit, or has ended."""
        self.plan = self.plan.retraced(self.store.outcomes(), self.answers)
        while requests := self.plan.requests:
            from rnbench.benchmark.execution.searchers import suggest

            self.answers |= {request.key: suggest(request) for request in requests}
            self.plan = self.plan.retraced(self.store.outcomes(), self.answers)

    def _jobs(self, fits: Sequence[Fit], cards: Sequence[int]) -> list[Job]:
        saved = self.store.checkpoints()
        jobs = make_jobs(fits, self.plan.datasets, done=self.store.settled, cards=cards)
        return [job.part(job.fits, saved) for job in jobs]

    def _listen(self, job: Job, update: Update) -> None:
        self.store.add(update.records)
        self.store.save_checkpoints(update.checkpoints)
        self.bar.advance(job, len(update.records), update.under_way)
        self.stale = self.stale or bool(update.records)
        if self.stale and time.monotonic() > self.next_refresh:
            self._refresh()

    def _refresh(self) -> None:
        began = time.monotonic()
        with suppress(atomic.InUse):  # training goes on, and the scores are written again later
            tabulate.write_scores(self.folder, self.plan, self.store)
        self.next_refresh = began + max(REFRESH_SECONDS, (time.monotonic() - began) / REFRESH_SHARE)
        self.stale = False

    def _write_everything(self) -> None:
        recording.write(self.folder, self.plan, self.store, self.environment)
        suggestions.write(self.store.folder, self.answers)
        tabulate.write_tables(self.folder, self.plan, self.store)
