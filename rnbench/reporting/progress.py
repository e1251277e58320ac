"""One progress bar for a whole study."""

import logging
import sys
import time
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Self

from rich import progress
from rich.console import Console

from rnbench.fits.jobs import Job

LOG_SECONDS = 30.0


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


class ProgressBar(ExitStack):
    """Measures progress in estimated work, not in fits. Without a terminal it prints a line now and then."""

    def __init__(self, jobs: Sequence[Job], shown: bool) -> None:
        super().__init__()
        self.fits, self.work = sum(len(job.fits) for job in jobs), sum(job.seconds for job in jobs)
        self.fits_done, self.work_done = 0, 0.0
        self.under_way: dict[str, float] = {}
        self.first_news: tuple[float, float] | None = None
        self.logged = time.monotonic()
        self.console = Console(stderr=True, quiet=not shown)
        self.live = self.console.is_terminal or self.console.is_jupyter
        columns = (progress.BarColumn(), progress.TimeElapsedColumn(), progress.TextColumn("{task.description}"))
        self.bar = progress.Progress(
            *columns, console=self.console, transient=True, refresh_per_second=2, disable=not self.live
        )
        self.task = self.bar.add_task(f"starting {self.fits:,} fits", total=self.work)

    def __enter__(self) -> Self:
        if self.live:
            terminal = sys.stderr
            self.enter_context(self.bar)
            # Through the bar's own sys.stderr, warnings are printed above it and not across it.
            for handler in logging.root.handlers:
                if isinstance(handler, logging.StreamHandler) and handler.stream is terminal:
                    handler.setStream(sys.stderr)
                    self.callback(handler.setStream, terminal)
        else:
            self.console.print(f"Training {self.fits:,} fits", highlight=False)
        return self

    def expect(self, jobs: Sequence[Job]) -> None:
        """These are all that is left. A search's trials are only estimated until they are suggested."""
        self.fits = self.fits_done + sum(len(job.fits) for job in jobs)
        self.work = self.work_done + sum(job.seconds for job in jobs)
        self.bar.update(self.task, total=self.work)

    def advance(self, job: Job, finished: int, under_way: float) -> None:
        self.fits_done += finished
        self.work_done += finished * job.cost.seconds
        self.under_way[job.fits[-1].key] = under_way * job.cost.seconds
        now, done = time.monotonic(), min(self.work, self.work_done + sum(self.under_way.values()))
        # The rate is taken from the first news on, which leaves out the time to start.
        began, done_then = self.first_news = self.first_news or (now, done)
        text = f"{self.fits_done:,}/{self.fits:,} fits"
        # The first steps may include compiling, so a rate needs some work or some time behind it.
        if done > done_then and (now - began > 120 or (now - began > 3 and done - done_then > 0.02 * self.work)):
            text += f", about {duration((self.work - done) * (now - began) / (done - done_then))} left"
        self.bar.update(self.task, completed=done, description=text)
        if not self.live and now - self.logged > LOG_SECONDS:
            self.console.print(text, highlight=False)
            self.logged = now
