"""Gives callers a session: an object that runs functions in a process that is connected to Ray.

Ray's driver, the process that calls `ray.init`, takes over the signal handlers, the terminal and the environment. So a
session normally runs its functions in a child process (`driver.py`), and the user's process never imports Ray. Only if
the user has already called `ray.init` do the functions run in the user's process, on that Ray.

`local_ray` starts a private Ray instance, which serves one run of rnbench on this machine. `cluster_session` joins a
running cluster. Ray Tune is the part of Ray that schedules rnbench's fits (trainings of models), as tasks that it calls
trials.
"""

import logging
import os
import pkgutil
import secrets
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from typing import Any

from rnbench.runtime import interrupts, processes
from rnbench.runtime.link import Link
from rnbench.runtime.proxies import with_loopback_exempt, without_forced_proxy
from rnbench.runtime.scratch import private_folder
from rnbench.utils.errors import InputError

log = logging.getLogger(__name__)

# How long the child may take to disconnect from a cluster before it is killed. A longer time could delay Ctrl-C.
SHUTDOWN_GRACE_SECONDS = 5.0
# If the child dies, so many of its last lines of output go into the error message.
_CRASH_OUTPUT_LINES = 5
# For every session: switches off the output, usage reports and bookkeeping of Ray and Ray Tune.
_QUIET_ENVIRONMENT = {
    "RAY_AIR_NEW_OUTPUT": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # Otherwise `uv run` changes the workers' environment.
    "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0",  # Ray leaves CUDA_VISIBLE_DEVICES alone for a task without a GPU.
    "RAY_DISABLE_FAILURE_SIGNAL_HANDLER": "1",  # That handler answers SIGTERM with a stack dump.
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_AUTO_INIT": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "86400",  # One day. A run resumes from its stored fits, never from Tune's checkpoints.
    "TUNE_MAX_PENDING_TRIALS_PG": "10000",  # Otherwise the workers would start one after another.
    "TUNE_WARN_THRESHOLD_S": "86400",  # One day, so that Tune does not warn of slow steps.
}
# For a private instance only.
_PRIVATE_ENVIRONMENT = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # This binds every socket to loopback, on Linux too.
    # Tune's trials cannot use the workers that Ray starts ahead of time.
    "RAY_enable_worker_prestart": "0",
    "RAY_prestart_worker_first_driver": "0",
}


class Session(ExitStack):
    """Runs functions that need Ray. This base class runs them in the current process.

    A function is named as "module:function", so that the caller does not have to import Ray.

    Attributes:
        folder: A private folder for temporary files. The user's process removes it, because a child may be killed.
            The session inside the child has none, so there it is empty.
    """

    def __init__(self, folder: str = "") -> None:
        super().__init__()
        self.folder = folder

    def call(self, function: str, *arguments: Any, here: object = None) -> Any:
        """Call a function, and return its result.

        Args:
            function: Its name, as "module:function".
            *arguments: Its arguments, which must be picklable.
            here: An optional last argument that stays in this process. If the function runs in a child process, it
                gets a proxy whose methods run here.
        """
        if here is not None:
            arguments = (*arguments, here)
        return pkgutil.resolve_name(function)(*arguments)

    def call_and_enter(self, function: str, *arguments: Any) -> Any:
        """Call a function that returns a context manager, and stay within that until the session ends."""
        return self.enter_context(self.call(function, *arguments))


class _ChildSession(Session):
    """A session that runs its functions in a child process. Killing that and its descendants stops a private Ray.

    The parent first sends its `sys.path`. Each request after that is ("call" or "call_and_enter", function,
    arguments, whether to append a proxy for `here`). The child answers with these messages:

    - ("returned", result) or ("raised", exception), which end the request.
    - ("warning", text), to be logged.
    - ("callback", method name, arguments), a call on `here`. The parent replies with its result.
    """

    def start(self, environment: Mapping[str, str], grace_seconds: float) -> None:
        """Start the child. When the session ends, it has `grace_seconds` to exit before it is killed."""
        self._output_path = Path(self.folder, "output")
        with interrupts.deferring_signals(), self._output_path.open("wb") as output:
            self._process = processes.start_module(
                f"{__package__}.driver", [], environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=output
            )
            self.callback(self._stop, grace_seconds)  # This is `ExitStack.callback`: it runs when the session ends.
            assert self._process.stdin and self._process.stdout
            self._link = Link(self._process.stdout, self._process.stdin)
        self._link.send([str(Path(entry).resolve()) for entry in sys.path])

    def call(self, function: str, *arguments: Any, here: object = None) -> Any:
        self._link.send("call", function, arguments, here is not None)
        return self._wait_for_result(here)

    def call_and_enter(self, function: str, *arguments: Any) -> Any:
        self._link.send("call_and_enter", function, arguments, False)
        return self._wait_for_result(None)

    def _wait_for_result(self, callback_target: object) -> Any:
        """Handle the child's messages until the request returns or raises."""
        while True:
            match self._next_message():
                case "returned", result:
                    return result
                case "raised", error:
                    raise error
                case "warning", text:
                    log.warning("%s", text)
                case "callback", method_name, arguments:
                    method = getattr(callback_target, method_name)
                    self._link.send(method(*arguments))

    def _next_message(self) -> Any:
        try:
            return self._link.receive()
        except EOFError:
            output_lines = self._output_path.read_text("utf-8", "replace").splitlines()
            last_output = "\n".join(output_lines[-_CRASH_OUTPUT_LINES:])
            raise InputError(
                f"Ray has stopped, perhaps for lack of memory. What had finished is kept.\n{last_output}".strip()
            ) from None

    def _stop(self, grace_seconds: float) -> None:
        with interrupts.deferring_signals():
            # Kill first, because the child's descendants can no longer be found once it has exited.
            if not grace_seconds:
                processes.kill_tree(self._process.pid)
            self._link.close()  # This asks the child to exit.
            try:
                self._process.wait(grace_seconds)
            except subprocess.TimeoutExpired:
                processes.kill_tree(self._process.pid)
                self._process.wait()


def local_session() -> AbstractContextManager[Session]:
    """Open a session in which `start_local` can start a private Ray instance.

    The two steps are separate so that the child can import Ray while the caller decides how many workers to start.
    """
    environment = without_forced_proxy(os.environ) | _PRIVATE_ENVIRONMENT
    # A token for this run alone keeps the machine's other users out, and leaves nothing in the home folder.
    environment["RAY_AUTH_TOKEN"] = secrets.token_hex(32)
    # A private instance has no cluster to disconnect from, so it is killed without a grace period.
    return _open_session(environment, grace_seconds=0)


def start_local(session: Session, cpus: int, gpus: int) -> None:
    """Start a private Ray instance in a `local_session`, unless the user's process is already connected to Ray.

    The instance listens on loopback only, and sends nothing to other hosts.
    """
    if isinstance(session, _ChildSession):
        session.call("rnbench.runtime.connecting:start_private", cpus, gpus, session.folder)


@contextmanager
def local_ray(cpus: int, gpus: int) -> Iterator[Session]:
    """Open a session on a new private Ray instance, or on the Ray to which the user's process is already connected."""
    with local_session() as session:
        start_local(session, cpus, gpus)
        yield session


@contextmanager
def cluster_session(address: str) -> Iterator[Session]:
    """Open a session on the cluster at `address`, or on the Ray to which the user's process is already connected."""
    port = address.rpartition(":")[2]
    is_host_and_port = "://" not in address and port.isdecimal()
    if address != "auto" and not is_host_and_port:
        raise InputError(f"--address {address} is not the head node's HOST:PORT, such as 10.0.0.1:6379, nor `auto`.")
    with _open_session(os.environ, SHUTDOWN_GRACE_SECONDS) as session:
        if isinstance(session, _ChildSession):
            session.call_and_enter("rnbench.runtime.connecting:cluster_connection", address)
        yield session


@contextmanager
def _open_session(environment: Mapping[str, str], grace_seconds: float) -> Iterator[Session]:
    """Open a session in this process if it is connected to Ray, and otherwise in a child with this `environment`."""
    with private_folder() as folder:
        if "ray" in sys.modules and sys.modules["ray"].is_initialized():
            with _quiet_ray(), Session(folder) as session:
                yield session
        else:
            with _ChildSession(folder) as child_session:
                child_session.start(with_loopback_exempt(environment) | _QUIET_ENVIRONMENT, grace_seconds)
                yield child_session


@contextmanager
def _quiet_ray() -> Iterator[None]:
    """Silence Ray in this process within the block. Ray Tune reads these settings only from the environment."""
    logger = logging.getLogger("ray")
    previous_level = logger.level
    previous_values = {name: os.environ[name] for name in _QUIET_ENVIRONMENT if name in os.environ}
    os.environ.update(_QUIET_ENVIRONMENT)
    logger.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        logger.setLevel(previous_level)
        for name in _QUIET_ENVIRONMENT:
            os.environ.pop(name, None)
        os.environ.update(previous_values)
