"""The public interface for publishing to Weights & Biases (W&B). It starts and stops the child process `__main__.py`.

The wandb library runs in a child process for three reasons. The child can be killed at any moment. It does not hold up
training. And it does not disturb the caller's signal handlers, or a W&B run that the caller has open.

A study is one benchmark run, which writes a results folder. A fit is the training of one model on one train/test split.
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
from rnbench.utils.errors import InputError, describe_error

log = logging.getLogger(__name__)

# How long a child that is asked to stop has for closing its open runs. A longer time could delay the end of a study.
GRACE_SECONDS = 5.0
# Each wait must outlast the minute for which W&B may refuse every request, once its rate limit is reached.
_TIMEOUT_SECONDS = 90
# PROJECT or ENTITY/PROJECT. A name has up to 128 characters, none of / \ # ? % :, and no space at either end.
_PROJECT_PATTERN = re.compile(r"(?:(?P<entity>[\w.-]+)/)?(?P<name>[^/\\#?%:\s](?:[^/\\#?%:]{0,126}[^/\\#?%:\s])?)")
# Environment variables that start like this describe a run of the caller's, not how to reach W&B.
_CALLERS_RUN_PREFIXES = (
    "WANDB_RUN",
    "WANDB_SERVICE",
    "WANDB_SWEEP",
    "WANDB_LAUNCH",
    "WANDB_CONFIG_PATHS",
    "WANDB_NOTES",
    "WANDB_TAGS",
    "WANDB_RESUME",
    "WANDB_FORK",
    "WANDB_GIT",
    "WANDB_CODE",
)


class PublishError(RuntimeError):
    """W&B did not accept everything. The results are untouched, and publishing again sends what is missing."""


class Publisher:
    """Publishes results folders to a Weights & Biases (W&B) project. Pass it to `run` to see fits as they finish.

    Creating it checks the project's name and that there is an API key, and sends nothing.

    Args:
        project: The project, as "PROJECT" or "ENTITY/PROJECT". An entity is a W&B user or team.
        spectra: Whether to send the measured and predicted spectra too. By default they stay on this machine.

    Raises:
        InputError: The name is not valid, or there is no API key, or the W&B client cannot start.
    """

    def __init__(self, project: str, spectra: bool = False) -> None:
        match = _PROJECT_PATTERN.fullmatch(project)
        if not match:
            raise InputError(
                f"{project!r} is not a W&B project. Write PROJECT or ENTITY/PROJECT, "
                "in at most 128 characters and without \\ # ? % or :."
            )
        self.project = project
        self.spectra = spectra
        self._destination = {"entity": match["entity"], "project": match["name"]}
        try:
            self._run_task("check")
        except PublishError as error:
            raise InputError(f"The W&B client cannot start: {error}") from error

    @contextmanager
    def follow(self, folder: str | Path) -> Iterator[None]:
        """Log fits in the background as they appear in a results folder, for the duration of the block.

        Call `publish` afterwards, for the last few fits, the training curves, the Tables and the Report.

        Args:
            folder: The results folder that a study is writing.
        """
        with ExitStack() as cleanup:
            follower = None
            try:
                child = self._child_process("follow", folder=str(folder), known_mtime=scores_mtime(Path(folder)))
                follower = cleanup.enter_context(child)
            except OSError as error:
                log.warning("W&B will get the fits at the end only: %s", describe_error(error))
            yield
            if follower:
                with suppress(subprocess.TimeoutExpired):
                    follower.communicate(timeout=GRACE_SECONDS)  # This closes its input, which asks it to stop.

    def publish(self, folder: str | Path) -> str:
        """Publish a results folder, and return a failure as a message instead of raising it.

        Args:
            folder: The results folder.

        Returns:
            A message for the user: where the results are, or else what went wrong and how to try again.
        """
        try:
            return self.send(folder)
        except (PublishError, InputError) as error:
            return str(error)

    def send(self, folder: str | Path) -> str:
        """Publish a results folder, and raise if that fails.

        Args:
            folder: The results folder.

        Returns:
            A message that says where the results are.

        Raises:
            InputError: The folder cannot be published.
            PublishError: W&B could not be reached, or did not accept everything.
        """
        try:
            return self._run_task("publish", folder=str(folder), spectra=self.spectra)
        except (PublishError, OSError) as error:
            retry_command = ["rnbench", "publish", str(folder), "--project", self.project]
            if self.spectra:
                retry_command.append("--spectra")
            raise PublishError(
                f"W&B could not be reached, or did not take everything. {error}\n"
                f"The results are safe in {folder}. Run `{shlex.join(retry_command)}` later to send what is missing."
            ) from error

    def _run_task(self, task: str, **arguments: object) -> str:
        """Run a task in a child process, and return its message or raise its error."""
        with self._child_process(task, **arguments) as process:
            assert process.stdout
            reply = process.stdout.readline()
        if not reply:
            raise PublishError(f"its process ended with {process.returncode}.")
        outcome, message = json.loads(reply)
        if outcome == "refused":
            raise InputError(message)
        if outcome != "done":
            raise PublishError(message)
        return str(message)

    @contextmanager
    def _child_process(self, task: str, **arguments: object) -> Iterator[subprocess.Popen[bytes]]:
        """Start a child process for a task, and kill it when the block ends if it is still running."""
        request = json.dumps({"task": task, **self._destination, **arguments})
        with (
            # The parent owns the child's temporary folder, because a killed process cannot clean up.
            tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as temporary_folder,
            processes.start_module(
                __package__,
                [request],
                _child_environment() | {"TMPDIR": temporary_folder},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
            ) as process,
        ):
            try:
                yield process
            finally:
                if process.poll() is None:
                    # This includes wandb's service process, which would go on retrying.
                    processes.kill_tree(process.pid)


def publish(folder: str | Path, project: str, *, spectra: bool = False) -> str:
    """Publish a results folder to Weights & Biases (W&B) as runs, Tables, an artifact and a Report.

    Publishing again sends only what is new. It needs an API key, from `wandb login` or WANDB_API_KEY. With
    WANDB_MODE=offline it needs none and sends nothing: the runs are written into the folder, for `wandb sync`.

    Args:
        folder: A results folder, as `run` writes it.
        project: The project, as "PROJECT" or "ENTITY/PROJECT". An entity is a W&B user or team.
        spectra: Whether to send the measured and predicted spectra too. By default they stay on this machine.

    Returns:
        A message that says where the results are. Online, it holds the Report's URL.

    Raises:
        InputError: The folder or the project is not valid, or there is no API key.
        PublishError: W&B could not be reached, or did not accept everything.

    Examples:
        This example uses the offline mode, so it sends nothing.

        >>> import os
        >>> from unittest import mock
        >>> import rnbench
        >>> dataset = rnbench.simulate("afw", builds=8, runs=1)
        >>> suite = {"models": ["mean"], "protocols": {"grouped": 2}}
        >>> resources = rnbench.Resources(in_process=True, gpus=0)
        >>> results = rnbench.run(suite, data=dataset, out="study", resources=resources, progress=False)
        >>> with mock.patch.dict(os.environ, WANDB_MODE="offline"):
        ...     print(rnbench.publish("study", "road-noise"))
        W&B is offline, so nothing was sent. ...
    """
    from rnbench.benchmark.results import provenance

    provenance.read(Path(folder))  # So a mistyped folder is reported before a missing API key.
    return Publisher(project, spectra).send(folder)


def scores_mtime(folder: Path) -> int:
    """Return when a results folder's scores last changed, in nanoseconds, or 0 if it has none yet."""
    try:
        return (folder / "scores.parquet").stat().st_mtime_ns
    except OSError:
        return 0


def _child_environment() -> dict[str, str]:
    """Return the child's environment. The user's variables override the timeouts, but not the privacy settings."""
    timeouts = {f"WANDB_{step}_TIMEOUT": str(_TIMEOUT_SECONDS) for step in ("HTTP", "INIT", "FINISH")}
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(_CALLERS_RUN_PREFIXES)}
    privacy = {"WANDB_ERROR_REPORTING": "false", "WANDB_HOST": "", "WANDB_DOCKER": "", "WANDB_PROGRAM": "rnbench"}
    single_thread = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    return timeouts | inherited | privacy | single_thread
