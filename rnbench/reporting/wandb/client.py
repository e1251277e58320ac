"""The wandb client, set up to send nothing but what it is handed."""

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

from rnbench.utils.errors import InputError

_SLOWEST_LINK = 100e3  # bytes a second
_PRIVATE: dict[str, Any] = {
    "console": "off",
    "save_code": False,
    "disable_code": True,
    "disable_git": True,
    "label_disable": True,
    "sagemaker_disable": True,
    "x_disable_machine_info": True,
    "x_disable_meta": True,
    "x_disable_stats": True,  # the system monitor also asks cloud metadata addresses
    "x_save_requirements": False,
}
# The client's pauses after a refusal would grow to a minute, and so sleep through the end of a rate limit.
_RETRIES: dict[str, Any] = {
    f"x_{channel}_retry_{name}": value
    for channel in ("graphql", "file_stream", "file_transfer")
    for name, value in {"wait_max_seconds": 10, "max": 1000}.items()
}


class Client:
    def __init__(self, entity: str | None, project: str) -> None:
        """Reads the user's settings and key, and sends nothing."""
        os.environ["WANDB_CACHE_DIR"] = tempfile.gettempdir()  # for the logs of the service, which starts here
        ours = wandb.Settings(silent=True, symlink=False, finish_timeout_raises=True, **_PRIVATE, **_RETRIES)
        self._settings = settings = wandb.setup(ours).settings
        self.entity, self.project = entity or settings.entity, project
        self.patience = max(settings.init_timeout, settings.finish_timeout)
        self.disabled = settings.mode == "disabled"
        self.online = settings.mode not in ("offline", "dryrun", "disabled")
        self._ids: dict[str, str] = {}
        self.finished: dict[str, dict[str, Any]] = {}  # the summaries of the runs that W&B has closed, by key
        remedy = "Run `wandb login` or set WANDB_API_KEY; or set WANDB_MODE=offline to send nothing."
        try:
            if self.online and not wandb.login(prompt=False, verify=False):
                raise InputError(f"There is no W&B API key for {settings.base_url}. {remedy}")
        except wandb.errors.AuthenticationError as error:
            raise InputError(f"The W&B API key cannot be used: {error} {remedy}") from error

    @cached_property
    def api(self) -> wandb.Api:
        return wandb.Api()

    @contextmanager
    def working_in(self, folder: Path, study_id: str) -> Iterator[None]:
        """Looks up a study's runs, and keeps W&B's files in `folder/wandb`, where only the last round's logs stay."""
        self.files = folder / "wandb"
        try:
            self.files.mkdir(exist_ok=True)
            lock = FileLock(self.files / ".lock").acquire(timeout=0)
        except Timeout as error:
            raise InputError(f"Another rnbench is publishing {folder}. Let it finish.") from error
        except OSError as error:
            raise InputError(f"Cannot write {self.files}: {error.strerror}. Publish a copy of the folder.") from error
        with lock:
            os.chdir(self.files)  # away from any config-defaults.yaml, which the client would upload
            # An artifact's manifest tells where its files were staged. Offline, they have to last until `wandb sync`.
            os.environ["WANDB_DATA_DIR"] = tempfile.gettempdir() if self.online else str(self.files)
            self._remove(f"run-*-{'[0-9a-f]' * 16}*")  # by the form of our ids: the user's own runs may be there
            if self.online:
                default = self.api.default_entity  # asked in any case: it finds an outage or a wrong key soonest
                self.entity = self.entity or default
                self._look_up(study_id)
            yield

    def _look_up(self, study_id: str) -> None:
        self.api.flush()  # type: ignore[no-untyped-call]
        found = self.api.runs(f"{self.entity}/{self.project}", {"config.study": study_id}, per_page=100, lazy=False)
        try:
            runs = {run.id.partition("-")[0]: run for run in found}
        except ValueError:  # the project is made with its first run
            runs = {}
        self._ids = {key: run.id for key, run in runs.items()}
        self.finished = {key: run.summary_metrics for key, run in runs.items() if run.state == "finished"}

    def run_id(self, key: str) -> str:
        """The id of the run that W&B has for a key, or else a new one, since W&B refuses the id of a deleted run."""
        return self._ids.setdefault(key, f"{key}-{secrets.token_hex(4)}" if self.online else key)

    @contextmanager
    def run(self, key: str, upload_bytes: int = 0, turns: int = 1, **about: Any) -> Iterator[wandb.Run]:
        """Opens a run, with the summary that it has on the server. An offline run is written anew instead.

        It waits `turns` times as long as the settings say, to open and to close.
        """
        if not self.online:
            self._remove(f"offline-run-*-{key}")
        run = wandb.init(
            id=self.run_id(key),
            entity=self.entity,
            project=self.project,
            dir=self.files.parent,
            resume="allow" if self.online else None,
            reinit="create_new",
            settings=wandb.Settings(
                init_timeout=turns * self._settings.init_timeout,
                finish_timeout=turns * self._settings.finish_timeout + upload_bytes / _SLOWEST_LINK,
                use_dot_wandb=False,
                stop_fn=lambda: None,  # the site's Stop button has nothing to stop
            ),
            **about,
        )
        with run:
            yield run
        # When the server refuses a run's steps, the client closes it as usual and tells only its log.
        if refusal := re.search(
            r"filestream: fatal error: ([^\"]*)", Path(run.settings.log_internal).read_text("utf-8")
        ):
            raise wandb.errors.CommError(refusal[1])

    def _remove(self, pattern: str) -> None:
        for path in self.files.glob(pattern):
            shutil.rmtree(path)
