"""Starts a private Ray on this machine, or joins a running cluster."""

import errno
import logging
import os
import secrets
import shutil
import socket
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import filelock

from rnbench.errors import InputError
from rnbench.execution import interrupts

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
_LOOPBACK_ONLY = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
# On a machine with TPUs, Ray would ask a cloud metadata address what type they are.
NO_TPUS = {"TPU": 0}
# Socket paths under it may not exceed 107 bytes.
_LONGEST_TEMP_FOLDER = 25
_CONNECT_SECONDS = 5
# Set while the connection to Ray is rnbench's own, and so ends with the run.
own_connection = threading.Event()


@contextmanager
def local_ray(cpus: int, gpus: int) -> Iterator[None]:
    """It listens on loopback only and sends nothing anywhere. A Ray that the caller has started is used as it is."""
    with quiet_ray() as ray, ExitStack() as stack:
        if not ray.is_initialized():
            temp = stack.enter_context(private_folder())
            # A token for this run alone keeps the machine's other users out, and leaves nothing in the home folder.
            token = {"RAY_AUTH_TOKEN": secrets.token_hex(32)}
            stack.enter_context(mock.patch.dict(os.environ, _LOOPBACK_ONLY | token))
            stack.enter_context(mock.patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False))
            # Even with usage statistics off, the API server asks cloud metadata addresses where it runs.
            stack.enter_context(mock.patch("ray._private.node.Node.start_api_server"))
            if sys.platform == "linux":  # elsewhere Ray needs our process group, to end with us
                # A SIGTERM for the whole group, as from `timeout`, must leave Ray alive for an orderly stop.
                apart = partial(ray._private.services.ConsolePopen, process_group=0)
                stack.enter_context(mock.patch("ray._private.services.ConsolePopen", apart))
            options = {"num_cpus": cpus, "num_gpus": gpus, "resources": NO_TPUS, "include_dashboard": False}
            stack.enter_context(_connected(ray, address="local", _temp_dir=temp, **options))
        yield


@contextmanager
def joined_ray(address: str) -> Iterator[None]:
    """The cluster's workers get this very copy of the package."""
    with quiet_ray() as ray, ExitStack() as stack:
        if not ray.is_initialized():
            found, package = _answering(ray, address), str(Path(__file__).parents[1])
            try:
                stack.enter_context(_connected(ray, address=found, runtime_env={"py_modules": [package]}))
            except (OSError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
                raise InputError(
                    f"Cannot join the Ray cluster at {found}: {error}\n"
                    "Run this on one of its nodes, with the same Ray, Python and token, or use --cluster."
                ) from error
        yield


def _answering(ray: Any, address: str) -> str:
    """Checked here, as Ray would start a cluster of its own for some addresses, and retry others for minutes."""
    if address != "auto" and ("://" in address or not address.rpartition(":")[2].isdecimal()):
        raise InputError(f"--address {address} is not the head node's HOST:PORT, such as 10.0.0.1:6379, nor `auto`.")
    try:
        found: str = ray._private.services.canonicalize_bootstrap_address(address) or ""
        host, _, port = found.rpartition(":")
        socket.create_connection((host.strip("[]"), int(port)), _CONNECT_SECONDS).close()
    except (OSError, ValueError, OverflowError) as error:
        raise InputError(
            f"No Ray cluster answers at --address {address}. Start one with `ray start --head`, or leave out --address."
        ) from error
    return found


@contextmanager
def quiet_ray() -> Iterator[Any]:
    """Gives the module `ray`, which reads some of its settings as it is imported."""
    with mock.patch.dict(os.environ, _QUIET), ExitStack() as stack:
        import ray

        logger = logging.getLogger("ray")
        stack.callback(logger.setLevel, logger.level)
        logger.setLevel(logging.CRITICAL)
        yield ray


@contextmanager
def _connected(ray: Any, **options: Any) -> Iterator[None]:
    forget_token = ray._raylet.AuthenticationTokenLoader.instance().reset_cache
    forget_token()
    try:
        with (
            interrupts.deferred(),
            mock.patch("ray._private.utils.set_sigterm_handler"),  # it would skip our tidying up
            mock.patch("ray._private.worker.listen_error_messages"),  # it prints a page for each dead worker
        ):
            ray.init(log_to_driver=False, logging_level=logging.CRITICAL, **options)
        own_connection.set()
        yield
    finally:
        own_connection.clear()
        with interrupts.deferred():
            ray.shutdown(wait_for_processes=True)
            forget_token()


@contextmanager
def private_folder() -> Iterator[str]:
    """Ray's logs and spilled objects can hold measurements, so only the user may read them, and they are removed."""
    short = len(tempfile.gettempdir()) <= _LONGEST_TEMP_FOLDER or not Path("/tmp").is_dir()
    parent = Path(tempfile.gettempdir() if short else "/tmp")
    _remove_abandoned(parent)
    try:
        with (
            tempfile.TemporaryDirectory(prefix="rn", dir=parent, ignore_cleanup_errors=True) as folder,
            filelock.FileLock(Path(folder, "lock")),
        ):
            Path(folder, "rnbench-scratch").touch()
            yield folder
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        raise InputError(f"{parent} is full. Free some space or set TMPDIR, and run again.") from error


def _remove_abandoned(parent: Path) -> None:
    """A run that was killed leaves its folder marked, but no longer locked."""
    for folder in parent.glob("rn*"):
        with suppress(OSError):  # in use, or another user's
            if (folder / "rnbench-scratch").exists():
                with filelock.FileLock(folder / "lock", blocking=False):
                    shutil.rmtree(folder)
