"""Runs a study: plans its fits, trains those that are not stored yet, and writes the tables and the report.

A suite describes a benchmark: the data, the models and the splits. A study is one or more suites with one results
folder. A fit is one model with fixed settings, trained on one train/test split, and a job is a group of fits for one
worker. A fit's key is the hash that identifies it. Each finished fit is saved in the folder's store at once, so running
the same study again resumes it.

A protocol is a rule for splitting the data, such as "grouped", and a suite gives the number of splits of each. A
variant is a name for one of several sets of settings of a model.

The plan lists the fits. It has a cell for each model and split, and a cell has a point for each combination of
hyperparameters that it tries. A search gets its points from a searcher, such as Optuna, in rounds of a few points.
Replaying a search rebuilds its state from the stored RMSEs and suggestions. After the last round come the refits, in
which the best point of each cell is trained on the cell's whole training set.
"""

import time
from collections.abc import Mapping, Sequence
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
from rnbench.benchmark.results.folder import check_usable, lock_folder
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

# The shortest interval at which scores.parquet is rewritten during training. Shorter shows new scores sooner.
REFRESH_SECONDS = 3.0
# The largest fraction of this process's time that rewriting it may take. A large study refreshes less often.
REFRESH_TIME_FRACTION = 0.05
# The default resources: all CPUs and GPUs of this machine.
WHOLE_MACHINE = Resources()


def run(
    suite: SuiteSource,
    *,
    out: str | Path | None = None,
    resources: Resources = WHOLE_MACHINE,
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
        force: Use a folder although it holds other files, results for other data, or scores whose fits are no
            longer stored. Such scores could not be computed again, so they are first copied to its `earlier/`.
        publisher: Logs the fits to W&B as they finish. Afterwards, its `publish` sends the rest.
        callbacks: Ray Tune callbacks. Unless you have started Ray yourself, copies of them run in a child process.
        **overrides: `data`, `prior`, `models`, `protocol`, `inputs`, `splits`, `epochs`, `trials`, `seed` and
            `plugins`, as on the command line. `data` may also be a Dataset, and `models` may hold scikit-learn
            regressors. `prior` is a list of other vehicles' data, with and without which every model is trained.

    Returns:
        The results folder, from which the leaderboard and the other tables can be read.

    Examples:
        >>> import rnbench
        >>> results = rnbench.run(
        ...     {"name": "demo", "models": ["mean", "ridge"], "protocols": {"grouped": 5}},
        ...     data=rnbench.simulate(builds=20),
        ...     resources=rnbench.Resources(in_process=True, gpus=0),
        ...     progress=False,
        ... )
        >>> results.leaderboard()[["model", "rmse", "verdict"]].round(1)
           model  rmse verdict
        0  ridge   1.1   leads
        1   mean   2.0   worse
    """
    if callbacks and (resources.in_process or resources.cluster is not None):
        raise InputError("Tune's callbacks need Tune on this machine. Leave out `in_process` and `cluster`.")
    plan = make_plan(suite, **overrides)
    folder = _results_folder(plan, out)
    with interrupts.raising_on_signals(), lock_folder(folder):
        if not force:
            check_usable(folder, plan)
        with _Study(plan, folder, publisher) as study:
            if not force:
                study.at_risk.refuse_loss()
            # If nothing is left to train, the tables are still rewritten when the `with` block ends.
            if study.finished:
                study.begin_writing()
            elif resources.cluster is not None:
                study.train_remotely(resources, overrides.get("plugins", ()), progress)
            else:
                study.train(resources, callbacks, progress)
            study.store.clear_checkpoints()
        write_conclusions(Results(folder))  # Writes comparisons.parquet and the report.
    return Results(folder)


def dry_run(
    suite: SuiteSource,
    *,
    out: str | Path | None = None,
    resources: Resources = WHOLE_MACHINE,
    force: bool = False,
    **overrides: Unpack[Overrides],
) -> pd.DataFrame:
    """Show what `run` would train, and estimate how long that would take. Nothing is written.

    Args:
        suite: A built-in suite's name, a YAML file, or a dict with the keys of one.
        out: The results folder, whose stored fits need no training. The default is that of `run`.
        resources: Where the run would train. No cluster is contacted, so the estimate for one assumes CPUs.
        force: Accept a folder that `run` would use only with `force`.
        **overrides: Changes to the suite, such as `data`, `models` and `splits`. `run` lists them all.

    Returns:
        A row for each `suite`, `dataset`, `protocol`, `model` and `variant`, with its number of `fits`, the number
        still `to_train`, and their estimated `seconds` on one core. The table's `attrs` hold the results `folder` and
        the numbers of `jobs`, CPU `workers` and `gpus`.

    Examples:
        >>> import rnbench
        >>> table = rnbench.dry_run(
        ...     {"name": "demo", "models": ["mean", "ridge"], "protocols": {"grouped": 5}},
        ...     data=rnbench.simulate(builds=20),
        ...     resources=rnbench.Resources(in_process=True, gpus=0),
        ... )
        >>> table[["model", "fits", "to_train"]]
           model  fits  to_train
        0   mean     5         5
        1  ridge     5         5
    """
    plan = make_plan(suite, **overrides)
    folder = _results_folder(plan, out)
    if not force:
        check_usable(folder, plan)
    store = Store(folder)
    plan = plan.replayed(store.fit_errors(), suggestions.read(store.folder))
    if not force:
        results_at_risk(folder, plan, store).refuse_loss()
    plan = plan.with_placeholders()
    gpu_memory = resources.local_gpu_memory() if resources.is_local else []
    fits = _expected_fits(plan, store)
    jobs = make_jobs(fits, plan.datasets, done=store.done_keys, gpu_memories=gpu_memory)
    workers = 0
    seconds = {}
    if jobs:
        from rnbench.benchmark.execution.estimate import estimate_fit_seconds

        workers = resources.worker_count(jobs, len(gpu_memory))
        seconds = estimate_fit_seconds(jobs, plan.datasets)
    table = _workload_table(plan, fits, seconds)
    table.attrs = {"folder": folder, "jobs": len(jobs), "workers": workers, "gpus": len(gpu_memory)}
    return table


def _workload_table(plan: Plan, fits: Sequence[Fit], seconds: Mapping[str, float]) -> pd.DataFrame:
    """Sum up the expected `fits` by model. `seconds` has the time of each that is still to train, by its key."""
    expected_keys = {fit.key for fit in fits}
    labelled_keys = []
    for cell in plan.cells:
        for point in cell.points:  # Its `all_fits` are those that score it, and its refits.
            labelled_keys += [(cell.label, fit.key) for fit in point.all_fits if fit.key in expected_keys]
    uncounted = dict(seconds)
    rows = []
    for label, key in dict.fromkeys(labelled_keys):
        # A fit that two suites share is trained once, and its training is counted for the first.
        to_train = key in uncounted
        rows.append((*label, 1, to_train, uncounted.pop(key, 0.0)))
    table = pd.DataFrame(rows, columns=[*Label._fields, "fits", "to_train", "seconds"])
    return table.groupby(list(Label._fields), sort=False).sum().reset_index()


def _results_folder(plan: Plan, out: str | Path | None) -> Path:
    return Path("results", plan.name) if out is None else Path(out)


def _expected_fits(plan: Plan, store: Store) -> list[Fit]:
    """Return all fits of a plan, with placeholders for hyperparameters that are not yet suggested or chosen."""
    plan = plan.with_placeholders()
    # The best points are known only after the last round. Given None, `Plan.fits` takes the point in the middle of
    # each cell's list instead.
    rounds_are_done = all(
        fit.key in store.done_keys for number in range(plan.rounds) for fit in plan.round_fits(number)
    )
    return plan.fits(store.fit_errors() if rounds_are_done else None)


class _Study(ExitStack):
    """The state of a study while it runs, used as a context manager.

    Nothing is written before `begin_writing`, so a refused run leaves the folder as it was. From then on, leaving the
    context writes all tables, also after an error or an interrupt.

    Attributes:
        plan: The plan, with its searches advanced as far as the stored fits allow.
        store: The finished fits and the checkpoints.
        suggestions: The points that hyperparameter searchers have suggested.
        at_risk: The earlier results in the folder that could not be rebuilt once they are replaced.
        environment: The software and hardware that train, or None if this run trains nothing.
        scores_are_outdated: Whether fits have finished since scores.parquet was last written.
    """

    def __init__(self, plan: Plan, folder: Path, publisher: "Publisher | None") -> None:
        super().__init__()
        self.plan = plan
        self.folder = folder
        self.publisher = publisher
        self.store = Store(folder)
        self.environment: Environment | None = None
        self.scores_are_outdated = False
        self.next_refresh = 0.0  # On the clock of `time.monotonic`.
        self.suggestions = dict(suggestions.read(self.store.folder))
        self._advance_searches()
        self.at_risk = results_at_risk(folder, self.plan, self.store)

    @property
    def finished(self) -> bool:
        return all(fit.key in self.store.done_keys for fit in _expected_fits(self.plan, self.store))

    def begin_writing(self) -> None:
        """Copy the earlier results that are at risk, and arrange for the tables to be written on exit."""
        self.at_risk.keep_copy()
        self.store.set_damaged_aside()
        self.callback(self._write_results)

    def train(self, resources: Resources, callbacks: Sequence[object], progress: bool) -> None:
        """Train the missing fits on this machine or on a running Ray cluster, one round of the searches at a time."""
        # `gpu_memory` has the memory in bytes of each GPU to use, and `session` is the connection to Ray.
        with resources.connect() as (gpu_memory, session):
            all_jobs = self._make_jobs(_expected_fits(self.plan, self.store), gpu_memory)
            cpus = resources.worker_count(all_jobs, len(gpu_memory)) if resources.is_local else resources.cpus
            self._begin_training()
            self.progress_bar = ProgressBar(all_jobs, progress)
            with self.progress_bar:
                run_jobs = resources.start(session, cpus, len(gpu_memory), callbacks)
                for number in range(self.plan.rounds):
                    self._train_fits(self.plan.round_fits(number), gpu_memory, run_jobs)
                self._train_fits(self.plan.refits(self.store.fit_errors()), gpu_memory, run_jobs)

    def train_remotely(self, resources: Resources, plugins: Sequence[str | Path], progress: bool) -> None:
        """Train on a cluster that Ray's launcher starts, and copy its fits into the store as they finish.

        The tables, the report and the upload to W&B are still made on this machine.
        """
        from rnbench.benchmark.execution.launcher import RemoteRun

        remote = RemoteRun(resources, self.plan, plugins, self.folder)
        self._begin_training()
        with remote.attached(progress):
            for downloaded in remote.follow():
                self.suggestions |= suggestions.read(downloaded)
                self._save_suggestions()
                has_new_fits = self.store.copy_from(downloaded)
                self._replay_searches()
                if has_new_fits:
                    self._refresh_scores()
            planned = self.plan.fits(self.store.fit_errors())
            # A search that still needs suggestions, or a fit without a result, means that the remote run ended early.
            if self.plan.requests or any(fit.key not in self.store.records for fit in planned):
                raise remote.unfinished_error()
            self.environment = remote.environment()

    def _begin_training(self) -> None:
        """Replace the folder's old report and scores by those of this plan so far, and start publishing."""
        self.environment = recording.current_environment()
        self.begin_writing()
        discard_conclusions(self.folder)
        recording.write(self.folder, self.plan, self.store, self.environment)
        self._save_suggestions()
        self._refresh_scores()
        if self.publisher:
            self.enter_context(self.publisher.follow(self.folder))

    def _train_fits(self, fits: Sequence[Fit], gpu_memory: Sequence[int], run_jobs: Runner) -> None:
        """Train those fits that are not done, then get the next round's points from the searchers."""
        jobs = self._make_jobs(fits, gpu_memory)
        if not jobs:
            return
        run_jobs(jobs, self.plan.datasets, self._on_update)
        if self.plan.rounds > 1:  # With a single round, all points were known before training began.
            self._advance_searches()
            self._save_suggestions()
            self.progress_bar.set_remaining_jobs(self._make_jobs(_expected_fits(self.plan, self.store), gpu_memory))

    def _advance_searches(self) -> None:
        """Ask the searchers for points until every search has ended or waits for a fit."""
        self._replay_searches()
        while self.plan.requests:
            from rnbench.benchmark.execution.searchers import suggest

            self.suggestions |= {request.key: suggest(request) for request in self.plan.requests}
            self._replay_searches()

    def _replay_searches(self) -> None:
        self.plan = self.plan.replayed(self.store.fit_errors(), self.suggestions)

    def _save_suggestions(self) -> None:
        suggestions.write(self.store.folder, self.suggestions)

    def _make_jobs(self, fits: Sequence[Fit], gpu_memory: Sequence[int]) -> list[Job]:
        """Group the fits that are not done into jobs, each with its stored checkpoints."""
        checkpoints = self.store.checkpoints()
        jobs = make_jobs(fits, self.plan.datasets, done=self.store.done_keys, gpu_memories=gpu_memory)
        return [job.subset(job.fits, checkpoints) for job in jobs]

    def _on_update(self, job: Job, update: Update) -> None:
        """Store the results and checkpoints that a running job has sent, and show its progress."""
        self.store.add(update.records)
        self.store.save_checkpoints(update.checkpoints)
        # `under_way` is the progress of the unfinished fits: four that are half trained count as 2.
        self.progress_bar.advance(job, len(update.records), update.under_way)
        if update.records:
            self.scores_are_outdated = True
        if self.scores_are_outdated and time.monotonic() > self.next_refresh:
            self._refresh_scores()

    def _refresh_scores(self) -> None:
        start = time.monotonic()
        # If another program has the file open, training goes on, and the scores are written again later.
        with suppress(atomic.FileInUseError):
            tabulate.write_scores(self.folder, self.plan, self.store)
            self.scores_are_outdated = False
        duration = time.monotonic() - start
        self.next_refresh = start + max(REFRESH_SECONDS, duration / REFRESH_TIME_FRACTION)

    def _write_results(self) -> None:
        recording.write(self.folder, self.plan, self.store, self.environment)
        self._save_suggestions()
        tabulate.write_tables(self.folder, self.plan, self.store)
