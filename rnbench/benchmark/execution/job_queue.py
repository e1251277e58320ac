"""The jobs that are still to run, and what becomes of one whose worker dies. Needs no Ray."""

import logging
from collections import Counter, deque
from collections.abc import Sequence
from dataclasses import dataclass

from rnbench.benchmark.execution.worker import Listener, Update
from rnbench.benchmark.results.records import Record
from rnbench.fits.jobs import Job
from rnbench.utils.errors import InputError

log = logging.getLogger(__name__)

# A job is halved once it has died twice without getting further. A fit fails when it then dies alone.
DEATHS_TO_HALVE, DEATHS_TO_FAIL = 2, 3
# Each death costs a worker's start, so a recipe that has only ever killed workers is given up.
KILLERS_TO_GIVE_UP = 4
FALSE_STARTS = 10


@dataclass
class Attempt:
    job: Job  # what is left of it
    deaths: int = 0
    started: bool = False


class JobQueue:
    """CPU and GPU jobs wait in separate queues, so that neither holds up the other."""

    def __init__(self, jobs: Sequence[Job], listener: Listener) -> None:
        self.listener = listener
        self.waiting = {gpu: deque(Attempt(job) for job in jobs if job.on_gpu == gpu) for gpu in (True, False)}
        self.running: dict[str, Attempt] = {}
        self.killers: Counter[str] = Counter()  # fits, by recipe
        self.survivors: set[str] = set()  # recipes
        self.false_starts = 0

    @property
    def finished(self) -> bool:
        return not self.running and not any(self.waiting.values())

    def take(self, name: str, gpus: int, cpus: int) -> Job | None:
        """The next job that so many workers have room for. It runs under `name` from now on."""
        for on_gpu, workers in ((True, gpus), (False, cpus)):
            busy = sum(attempt.job.on_gpu == on_gpu for attempt in self.running.values())
            while self.waiting[on_gpu] and busy < workers:
                attempt = self.waiting[on_gpu].popleft()
                if not self._given_up(attempt.job):
                    self.running[name] = attempt
                    return attempt.job
                self._fail(attempt.job, f"not trained, as {KILLERS_TO_GIVE_UP} fits like it killed their workers")
        return None

    def report(self, name: str, update: Update) -> None:
        attempt = self.running[name]
        attempt.started, self.false_starts = True, 0
        self.listener(attempt.job, update)
        if update.records or update.checkpoints:
            done = {record.fit_id for record in update.records}
            self.survivors |= {fit.recipe.key for fit in attempt.job.fits if fit.key in done}
            left = tuple(fit for fit in attempt.job.fits if fit.key not in done)
            attempt.job = attempt.job.part(left, {**attempt.job.checkpoints, **update.checkpoints})
            attempt.deaths = 0

    def end(self, name: str, cause: str) -> None:
        """Whatever the job has not reported goes back to the front of its queue."""
        attempt = self.running.pop(name)
        job, deaths = attempt.job, attempt.deaths + attempt.started
        if not job.fits:
            return
        self.false_starts += not attempt.started
        if self.false_starts > FALSE_STARTS + len(self.running):
            raise InputError(
                f"Ray cannot start a worker: {cause}. Check that every node has the same Python and packages, "
                "and free memory. What had finished is kept."
            )
        if len(job.fits) == 1 and deaths >= DEATHS_TO_FAIL:
            self.killers[job.fits[0].recipe.key] += 1
            self._fail(job, f"its worker died {DEATHS_TO_FAIL} times, from a crash or for lack of memory: {cause}")
            return
        if attempt.started and deaths == 1:
            log.warning("A worker died while training %s (%s). Trying again.", job.fits[0].recipe.name, cause)
        pieces = _halves(job) if attempt.started and deaths >= DEATHS_TO_HALVE and len(job.fits) > 1 else [job]
        self.waiting[job.on_gpu].extendleft(Attempt(piece, deaths) for piece in reversed(pieces))

    def _given_up(self, job: Job) -> bool:
        recipes = {fit.recipe.key for fit in job.fits}
        return all(self.killers[key] >= KILLERS_TO_GIVE_UP and key not in self.survivors for key in recipes)

    def _fail(self, job: Job, status: str) -> None:
        self.listener(job, Update([Record(fit.key, status) for fit in job.fits]))


def _halves(job: Job) -> list[Job]:
    """Between stacks if it has several, so that they stay as they were planned."""
    middle = len(job.stacks) // 2 * job.width or len(job.fits) // 2
    return [job.part(fits, job.checkpoints) for fits in (job.fits[:middle], job.fits[middle:])]
