"""Starts and stops the process that talks to W&B.

Apart from ours, that process can be ended at any moment, takes no time from training, and leaves alone both the
caller's signal handlers and any W&B run that the caller has open.
"""

import json
import logging
import os
import re
import shlex
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from rnbench.runtime import processes
from rnbench.utils.errors import InputError, describe

GRACE_SECONDS = 5.0  # for a follower to close the runs that it has open
_PROJECT = re.compile(r"(?:(?P<entity>[\w.-]+)/)?(?P<name>[^/\\#?%:\s](?:[^/\\#?%:]{0,126}[^/\\#?%:\s])?)")


class PublishError(RuntimeError):
    """W&B did not take everything. The results are untouched, and publishing again sends what is missing."""


class Publisher:
    """Publishes results folders to a W&B project, given as `project` or `entity/project`.

    Measured and predicted spectra stay on this machine unless `spectra` is true.
    """

    def __init__(self, project: str, spectra: bool = False) -> None:
        if not (parts := _PROJECT.fullmatch(project)):
            raise InputError(
                f"{project!r} is not a W&B project. Write PROJECT or ENTITY/PROJECT, "
                "in at most 128 characters and without \\ # ? % or :."
            )
        self.project, self.spectra = project, spectra
        self._destination = {"entity": parts["entity"], "project": parts["name"]}
        try:
            self._ask("check")
        except PublishError as error:
            raise InputError(f"The W&B client cannot start: {error}") from error

    @contextmanager
    def follow(self, folder: str | Path) -> Iterator[None]:
        """Log fits while a study trains. The last few, the curves, the Tables and the Report are left to `publish`."""
        with ExitStack() as stack:
            follower = None
            try:
                follower = stack.enter_context(
                    self._started("follow", folder=str(folder), seen=last_change(Path(folder)))
                )
            except OSError as error:
                logging.getLogger(__name__).warning("W&B will get the fits at the end only: %s", describe(error))
            yield
            if follower:
                with suppress(subprocess.TimeoutExpired):
                    follower.communicate(timeout=GRACE_SECONDS)  # closing its input asks it to stop

    def publish(self, folder: str | Path) -> str:
        """Publish everything, and return what to tell the user: where it is, or else how to try again."""
        try:
            return self.send(folder)
        except (PublishError, InputError) as error:
            return str(error)

    def send(self, folder: str | Path) -> str:
        """Like `publish`, but a failure raises."""
        try:
            return self._ask("publish", folder=str(folder), spectra=self.spectra)
        except (PublishError, OSError) as error:
            again = [
                "rnbench",
                "publish",
                str(folder),
                "--project",
                self.project,
                *(["--spectra"] if self.spectra else []),
            ]
            raise PublishError(
                f"W&B could not be reached, or did not take everything. {error}\n"
                f"The results are safe in {folder}. Run `{shlex.join(again)}` later to send what is missing."
            ) from error

    def _ask(self, task: str, **arguments: object) -> str:
        with self._started(task, **arguments) as process:
            assert process.stdout
            line = process.stdout.readline()
        outcome, message = json.loads(line) if line else ("failed", f"its process ended with {process.returncode}.")
        if outcome != "done":
            raise (InputError if outcome == "refused" else PublishError)(message)
        return str(message)

    @contextmanager
    def _started(self, task: str, **arguments: object) -> Iterator[subprocess.Popen[bytes]]:
        request = json.dumps({"task": task, **self._destination, **arguments})
        with (
            tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch,  # a killed process tidies nothing
            processes.start(
                __package__,
                [request],
                _environment() | {"TMPDIR": scratch},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
            ) as process,
        ):
            try:
                yield process
            finally:
                if process.poll() is None:
                    processes.end(process.pid)  # with the client's service, which would go on retrying


def publish(folder: str | Path, project: str, *, spectra: bool = False) -> str:
    """Publish a results folder to W&B as runs, Tables, an artifact and a Report, and say where they are."""
    from rnbench.benchmark.results import provenance

    provenance.read(Path(folder))  # a mistyped folder is reported before a missing key
    return Publisher(project, spectra).send(folder)


def last_change(folder: Path) -> int:
    try:
        return (folder / "scores.parquet").stat().st_mtime_ns
    except OSError:
        return 0


def _environment() -> dict[str, str]:
    # Each wait outlasts the minute for which W&B may refuse every request, once its rate limit is reached.
    patience = {f"WANDB_{wait}_TIMEOUT": "90" for wait in ("HTTP", "INIT", "FINISH")}
    private = {"WANDB_ERROR_REPORTING": "false", "WANDB_HOST": "", "WANDB_DOCKER": "", "WANDB_PROGRAM": "rnbench"}
    # These describe a run of the caller's, not the way to W&B.
    foreign = ("RUN", "SERVICE", "SWEEP", "LAUNCH", "CONFIG_PATHS", "NOTES", "TAGS", "RESUME", "FORK", "GIT", "CODE")
    prefixes = tuple(f"WANDB_{name}" for name in foreign)
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(prefixes)}
    return patience | inherited | private | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
