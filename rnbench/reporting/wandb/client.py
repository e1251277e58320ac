"""Wraps the wandb library, set up to send only what it is given: no code, console output or details of the machine.

Callers identify a run in Weights & Biases (W&B) by a key, which is a hash that stays the same each time a results
folder is published. Online, the run's id is that key with a random suffix, because W&B refuses to reuse the id of a
deleted run. Offline, the id is the key.

A study is the content of one results folder, and each of its runs has the study's id in its config.
"""

import os
import re
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import wandb
from filelock import FileLock, Timeout

from rnbench.reporting.wandb.keys import KEY_DIGITS
from rnbench.utils.errors import InputError

# The slowest upload that is waited for. A lower rate tolerates worse connections, but notices an outage later.
_MIN_UPLOAD_BYTES_PER_SECOND = 100e3
_PRIVACY_SETTINGS: dict[str, Any] = {
    "console": "off",
    "save_code": False,
    "disable_code": True,
    "disable_git": True,
    "label_disable": True,
    "sagemaker_disable": True,
    "x_disable_machine_info": True,
    "x_disable_meta": True,
    "x_disable_stats": True,  # The system monitor also contacts cloud metadata addresses.
    "x_save_requirements": False,
}
# By default the pause between retries grows to a minute, and so would miss the end of a rate limit.
_RETRY_SETTINGS: dict[str, Any] = {
    "x_graphql_retry_wait_max_seconds": 10,
    "x_graphql_retry_max": 1000,
    "x_file_stream_retry_wait_max_seconds": 10,
    "x_file_stream_retry_max": 1000,
    "x_file_transfer_retry_wait_max_seconds": 10,
    "x_file_transfer_retry_max": 1000,
}
# How wandb's internal log reports that the server has refused a run's steps.
_REFUSED_STEPS = re.compile(r"filestream: fatal error: ([^\"]*)")


class Client:
    """A connection to one W&B project. Creating it reads the user's settings and API key, and sends nothing.

    Attributes:
        entity: The W&B user or team. If it is None, `working_in` looks up the user's default.
        project: The project's name.
        disabled: Whether WANDB_MODE switches W&B off.
        online: Whether runs are sent. If not, they are written to files for `wandb sync`.
        timeout_seconds: How long opening or closing a run may take.
        finished_summaries: The summary of each run that W&B has closed, by key. `working_in` fills it.
        local_folder: The folder for wandb's files. `working_in` sets it.
    """

    def __init__(self, entity: str | None, project: str) -> None:
        os.environ["WANDB_CACHE_DIR"] = tempfile.gettempdir()  # For the logs of wandb's service, which starts here.
        overrides = wandb.Settings(
            silent=True, symlink=False, finish_timeout_raises=True, **_PRIVACY_SETTINGS, **_RETRY_SETTINGS
        )
        self._settings = wandb.setup(overrides).settings
        self.entity = entity or self._settings.entity
        self.project = project
        self.disabled = self._settings.mode == "disabled"
        self.online = self._settings.mode not in ("offline", "dryrun", "disabled")
        self.timeout_seconds = max(self._settings.init_timeout, self._settings.finish_timeout)
        self.finished_summaries: dict[str, dict[str, Any]] = {}
        self._run_id_by_key: dict[str, str] = {}
        if self.online:
            self._load_api_key()

    def _load_api_key(self) -> None:
        remedy = "Run `wandb login` or set WANDB_API_KEY; or set WANDB_MODE=offline to send nothing."
        try:
            if not wandb.login(prompt=False, verify=False):
                raise InputError(f"There is no W&B API key for {self._settings.base_url}. {remedy}")
        except wandb.errors.AuthenticationError as error:
            raise InputError(f"The W&B API key cannot be used: {error} {remedy}") from error

    @cached_property
    def api(self) -> wandb.Api:
        """W&B's interface for queries."""
        return wandb.Api()

    @contextmanager
    def working_in(self, folder: Path, study_id: str) -> Iterator[None]:
        """Prepare to publish a results folder: lock it, and look up the runs that W&B already has for `study_id`.

        wandb's files go to the subfolder `wandb`, and the logs of the previous publication are removed from there.
        """
        self.local_folder = folder / "wandb"
        try:
            self.local_folder.mkdir(exist_ok=True)
            lock = FileLock(self.local_folder / ".lock").acquire(timeout=0)
        except Timeout as error:
            raise InputError(f"Another rnbench is publishing {folder}. Let it finish.") from error
        except OSError as error:
            raise InputError(
                f"Cannot write {self.local_folder}: {error.strerror}. Publish a copy of the folder."
            ) from error
        with lock:
            os.chdir(self.local_folder)  # wandb would upload a config-defaults.yaml in the user's working folder.
            # An artifact's manifest reveals where its files were staged, so online a temporary folder is used.
            # Offline, the files have to last until `wandb sync`.
            os.environ["WANDB_DATA_DIR"] = tempfile.gettempdir() if self.online else str(self.local_folder)
            # The pattern matches only ids that start with a key, because the user's other runs may be there too.
            self._remove_local_runs(f"run-*-{'[0-9a-f]' * KEY_DIGITS}*")
            if self.online:
                # This is requested even if the entity is known: it is the quickest test for an outage or a wrong key.
                default_entity = self.api.default_entity
                self.entity = self.entity or default_entity
                self._look_up_runs(study_id)
            yield

    def _look_up_runs(self, study_id: str) -> None:
        # The interface caches its answers, which would hide the runs that were created since the last look-up.
        self.api.flush()  # type: ignore[no-untyped-call]
        runs = self.api.runs(f"{self.entity}/{self.project}", {"config.study": study_id}, per_page=100, lazy=False)
        try:
            # The key is the part of an id before the hyphen.
            run_by_key = {run.id.partition("-")[0]: run for run in runs}
        except ValueError:  # The project does not exist until its first run.
            run_by_key = {}
        self._run_id_by_key = {key: run.id for key, run in run_by_key.items()}
        self.finished_summaries = {
            key: run.summary_metrics for key, run in run_by_key.items() if run.state == "finished"
        }

    def run_id(self, key: str) -> str:
        """Return the id of the run that W&B has for a key, or else a new id, which is remembered."""
        new_id = f"{key}-{secrets.token_hex(4)}" if self.online else key
        return self._run_id_by_key.setdefault(key, new_id)

    @contextmanager
    def open_run(
        self, key: str, upload_bytes: int = 0, timeout_factor: int = 1, **run_options: Any
    ) -> Iterator[wandb.Run]:
        """Create or resume a run, and close it when the block ends. An offline run is always written anew.

        Args:
            key: The run's key.
            upload_bytes: The size of its files, for which closing gets extra time.
            timeout_factor: Multiplies the time that opening and closing may take.
            **run_options: Further arguments of `wandb.init`, such as `name` and `config`.

        Yields:
            The run, with the summary that it has on the server.
        """
        if not self.online:
            self._remove_local_runs(f"offline-run-*-{key}")
        upload_seconds = upload_bytes / _MIN_UPLOAD_BYTES_PER_SECOND
        run = wandb.init(
            id=self.run_id(key),
            entity=self.entity,
            project=self.project,
            dir=self.local_folder.parent,
            resume="allow" if self.online else None,
            reinit="create_new",
            settings=wandb.Settings(
                init_timeout=timeout_factor * self._settings.init_timeout,
                finish_timeout=timeout_factor * self._settings.finish_timeout + upload_seconds,
                use_dot_wandb=False,
                stop_fn=lambda: None,  # The website's Stop button has no training to stop.
            ),
            **run_options,
        )
        with run:
            yield run
        # When the server refuses a run's steps, wandb closes the run as usual and reports it only in its log.
        refusal = _REFUSED_STEPS.search(Path(run.settings.log_internal).read_text("utf-8"))
        if refusal:
            raise wandb.errors.CommError(refusal[1])

    def _remove_local_runs(self, pattern: str) -> None:
        for path in self.local_folder.glob(pattern):
            shutil.rmtree(path)
