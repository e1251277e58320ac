"""Shows the progress of a benchmark run, with an estimate of the time left.

A fit is the training of one model on one train/test split, and a job is a group of fits for one worker. Fits differ
greatly in cost. So progress is measured as work, which is the fits' estimated training time in seconds.

A job's `cost.seconds` is the estimate for one of its fits on one core, and its `seconds` is that for all of them.
"""

import logging
import sys
import time
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Self

from rich import progress
from rich.console import Console

from rnbench.fits.jobs import Job

# Without a terminal, a line is printed at most this often. A shorter time would fill a log file.
_LOG_INTERVAL_SECONDS = 30.0
# The first steps may include compiling, so an early rate is misleading. The time left is shown after a long wait, or
# after a short one if a minimum fraction of the work was done in it.
_LONG_WARM_UP_SECONDS = 120
_SHORT_WARM_UP_SECONDS = 3
_MIN_WARM_UP_WORK_FRACTION = 0.02


def format_duration(seconds: float) -> str:
    """Format a duration in seconds below 100 s, in minutes below 100 min, and otherwise in hours."""
    if seconds < 100:
        return f"{seconds:.0f} s"
    if seconds < 100 * 60:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.1f} h"


class ProgressBar(ExitStack):
    """A context manager that shows a progress bar on standard error, or occasional lines if that is not a terminal.

    Args:
        jobs: The jobs to run.
        shown: If false, nothing is printed.
    """

    def __init__(self, jobs: Sequence[Job], shown: bool) -> None:
        super().__init__()
        self._total_fits = sum(len(job.fits) for job in jobs)
        self._total_work = sum(job.seconds for job in jobs)
        self._finished_fits = 0
        self._finished_work = 0.0
        self._partial_work_by_job: dict[str, float] = {}  # The work done so far on fits that are still training.
        self._first_update: tuple[float, float] | None = None  # Its time, and the work that was done by then.
        self._last_log_time = time.monotonic()

        self._console = Console(stderr=True, quiet=not shown)
        self._is_interactive = self._console.is_terminal or self._console.is_jupyter
        self._bar = progress.Progress(
            progress.BarColumn(),
            progress.TimeElapsedColumn(),
            progress.TextColumn("{task.description}"),
            console=self._console,
            transient=True,
            refresh_per_second=2,
            disable=not self._is_interactive,
        )
        self._task_id = self._bar.add_task(f"starting {self._total_fits:,} fits", total=self._total_work)

    def __enter__(self) -> Self:
        if not self._is_interactive:
            self._console.print(f"Training {self._total_fits:,} fits", highlight=False)
            return self
        terminal = sys.stderr
        self.enter_context(self._bar)
        # The bar has replaced sys.stderr by a stream that prints above it. Warnings must go there, not across the bar.
        for handler in logging.root.handlers:
            if isinstance(handler, logging.StreamHandler) and handler.stream is terminal:
                handler.setStream(sys.stderr)
                self.callback(handler.setStream, terminal)
        return self

    def set_remaining_jobs(self, jobs: Sequence[Job]) -> None:
        """Set the jobs that remain. Until a hyperparameter search proposes its trials, they are only estimated."""
        self._total_fits = self._finished_fits + sum(len(job.fits) for job in jobs)
        self._total_work = self._finished_work + sum(job.seconds for job in jobs)
        self._bar.update(self._task_id, total=self._total_work)

    def advance(self, job: Job, finished: int, under_way: float) -> None:
        """Record a job's progress.

        Args:
            job: The job that reports.
            finished: The number of its fits that have finished since its last report.
            under_way: The training done on its current fits, counted in fits. Four half-trained fits are 2.0.
        """
        self._finished_fits += finished
        self._finished_work += finished * job.cost.seconds
        # The key of a job's last fit identifies the job.
        self._partial_work_by_job[job.fits[-1].key] = under_way * job.cost.seconds
        work_done = min(self._total_work, self._finished_work + sum(self._partial_work_by_job.values()))
        now = time.monotonic()

        text = f"{self._finished_fits:,}/{self._total_fits:,} fits"
        seconds_left = self._estimate_seconds_left(now, work_done)
        if seconds_left is not None:
            text += f", about {format_duration(seconds_left)} left"
        self._bar.update(self._task_id, completed=work_done, description=text)
        if not self._is_interactive and now - self._last_log_time > _LOG_INTERVAL_SECONDS:
            self._console.print(text, highlight=False)
            self._last_log_time = now

    def _estimate_seconds_left(self, now: float, work_done: float) -> float | None:
        """Extrapolate from the rate since the first update, which excludes start-up. Return None if it is too early."""
        if self._first_update is None:
            self._first_update = (now, work_done)
        first_time, first_work_done = self._first_update
        elapsed = now - first_time
        new_work = work_done - first_work_done
        has_enough_work = new_work > _MIN_WARM_UP_WORK_FRACTION * self._total_work
        is_warmed_up = elapsed > _LONG_WARM_UP_SECONDS or (elapsed > _SHORT_WARM_UP_SECONDS and has_enough_work)
        if new_work <= 0 or not is_warmed_up:
            return None
        return (self._total_work - work_done) * elapsed / new_work
