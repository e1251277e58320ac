"""Gives a study a connection to Ray.

Ray's driver takes over signal handlers, the terminal and the environment of its process, so it gets a child process of
its own, in `driver.py`. Only a Ray that the caller has started is used from the caller's process.
"""

import logging
import os
import pkgutil
import secrets
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from rnbench.runtime import interrupts, processes
from rnbench.runtime.link import Link
from rnbench.runtime.proxies import with_loopback_exempt, without_forced_proxy
from rnbench.runtime.scratch import private_folder
from rnbench.utils.errors import InputError

log = logging.getLogger(__name__)

LEAVING_SECONDS = 5.0  # for the child to leave a cluster in order
_QUIET = {
    "RAY_AIR_NEW_OUTPUT": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0",
    "RAY_DISABLE_FAILURE_SIGNAL_HANDLER": "1",  # it answers SIGTERM with a stack dump
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_AUTO_INIT": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "86400",  # the store is the only state
    "TUNE_MAX_PENDING_TRIALS_PG": "10000",  # or workers would start one after another
    "TUNE_WARN_THRESHOLD_S": "86400",
}
_PRIVATE = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # which binds every socket to loopback, on Linux too
    # Tune's trials cannot use the workers that Ray starts ahead of time.
    "RAY_enable_worker_prestart": "0",
    "RAY_prestart_worker_first_driver": "0",
}


class Session(ExitStack):
    """Runs functions that need Ray, in this process. Each is named as `module:function`."""

    def __init__(self, folder: str = "") -> None:
        super().__init__()
        self.folder = folder  # for temporary files. The user's process removes it, since a child may be killed

    def call(self, function: str, *arguments: Any, here: object = None) -> Any:
        """`here` is passed as a last argument. It stays in this process, even if the function runs in another."""
        extra = () if here is None else (here,)
        return pkgutil.resolve_name(function)(*arguments, *extra)

    def hold(self, function: str, *arguments: Any) -> Any:
        """Enter the context manager that a function returns, until the session ends."""
        return self.enter_context(self.call(function, *arguments))


class _ChildSession(Session):
    """Runs the functions in a child process. Ending that, with all that it has started, ends a private Ray."""

    def start(self, environment: Mapping[str, str], leaving_seconds: float) -> None:
        self.output = Path(self.folder, "output")
        with interrupts.deferred(), self.output.open("wb") as output:
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": output}
            self.process = processes.start(f"{__package__}.driver", [], environment, **pipes)
            self.callback(self._stop, leaving_seconds)
            assert self.process.stdin and self.process.stdout
            self.link = Link(self.process.stdout, self.process.stdin)
        self.link.send([str(Path(entry).resolve()) for entry in sys.path])

    def call(self, function: str, *arguments: Any, here: object = None) -> Any:
        self.link.send("call", function, arguments, here is not None)
        return self._answer(here)

    def hold(self, function: str, *arguments: Any) -> Any:
        self.link.send("hold", function, arguments, False)
        return self._answer(None)

    def _answer(self, here: object) -> Any:
        while True:
            try:
                message = self.link.receive()
            except EOFError:
                ending = "\n".join(self.output.read_text("utf-8", "replace").splitlines()[-5:])
                raise InputError(
                    f"Ray has stopped, perhaps for lack of memory. What had finished is kept.\n{ending}".strip()
                ) from None
            match message:
                case "returned", value:
                    return value
                case "raised", error:
                    raise error
                case "warning", text:
                    log.warning("%s", text)
                case "asked", method, arguments:
                    self.link.send(getattr(here, method)(*arguments))

    def _stop(self, leaving_seconds: float) -> None:
        with interrupts.deferred():
            if not leaving_seconds:
                processes.end(self.process.pid)
            with suppress(OSError):
                self.link.outgoing.close()  # which asks the child to leave
            try:
                self.process.wait(leaving_seconds)
            except subprocess.TimeoutExpired:
                processes.end(self.process.pid)
                self.process.wait()


def local_session() -> AbstractContextManager[Session]:
    """A session for `start_local`. Its process loads Ray while the caller works out how many workers to start."""
    # A token for this run alone keeps the machine's other users out, and leaves nothing in the home folder.
    token = {"RAY_AUTH_TOKEN": secrets.token_hex(32)}
    return _session(without_forced_proxy(os.environ) | _PRIVATE | token, leaving_seconds=0)


def start_local(session: Session, cpus: int, gpus: int) -> None:
    """Start a private Ray, which listens on loopback only and sends nothing anywhere, unless the caller has a Ray."""
    if isinstance(session, _ChildSession):
        session.call("rnbench.runtime.connecting:start_private", cpus, gpus, session.folder)


@contextmanager
def local_ray(cpus: int, gpus: int) -> Iterator[Session]:
    with local_session() as session:
        start_local(session, cpus, gpus)
        yield session


@contextmanager
def joined_ray(address: str) -> Iterator[Session]:
    """The running cluster at an address, or else the caller's Ray."""
    if address != "auto" and ("://" in address or not address.rpartition(":")[2].isdecimal()):
        raise InputError(f"--address {address} is not the head node's HOST:PORT, such as 10.0.0.1:6379, nor `auto`.")
    with _session(os.environ, LEAVING_SECONDS) as session:
        if isinstance(session, _ChildSession):
            session.hold("rnbench.runtime.connecting:joined", address)
        yield session


@contextmanager
def _session(environment: Mapping[str, str], leaving_seconds: float) -> Iterator[Session]:
    with private_folder() as folder:
        if "ray" in sys.modules and sys.modules["ray"].is_initialized():
            with _quiet_ray(), Session(folder) as session:
                yield session
        else:
            with _ChildSession(folder) as child:
                child.start(with_loopback_exempt(environment) | _QUIET, leaving_seconds)
                yield child


@contextmanager
def _quiet_ray() -> Iterator[None]:
    """Quietens the caller's Ray for a while. Tune takes these settings from the environment alone."""
    logger = logging.getLogger("ray")
    before = {name: os.environ[name] for name in _QUIET if name in os.environ}
    level = logger.level
    os.environ.update(_QUIET)
    logger.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        logger.setLevel(level)
        for name in _QUIET:
            os.environ.pop(name, None)
        os.environ.update(before)
