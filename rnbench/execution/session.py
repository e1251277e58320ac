"""Starts a private Ray on this machine, which listens on loopback only and sends nothing anywhere."""

import logging
import os
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest import mock

_QUIET = {
    "RAY_AIR_NEW_OUTPUT": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "86400",  # the store is the only state
    "TUNE_WARN_THRESHOLD_S": "86400",
}
_LOOPBACK_ONLY = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
# Socket paths under it may not exceed 107 bytes.
_LONGEST_TEMP_FOLDER = 25


@contextmanager
def local_ray(cpus: int, gpus: int) -> Iterator[None]:
    """A Ray that the caller has already started is used as it is."""
    with ExitStack() as stack:
        stack.enter_context(mock.patch.dict(os.environ, _QUIET))
        import ray

        if not ray.is_initialized():
            temp = stack.enter_context(private_folder())
            # A token for this run alone keeps the machine's other users out, and leaves nothing in the home folder.
            stack.enter_context(mock.patch.dict(os.environ, _LOOPBACK_ONLY, RAY_AUTH_TOKEN=secrets.token_hex(32)))
            forget_token = ray._raylet.AuthenticationTokenLoader.instance().reset_cache  # type: ignore[attr-defined]
            forget_token()
            stack.callback(forget_token)
            stack.enter_context(mock.patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False))
            # Even with usage statistics off, the API server asks cloud metadata addresses where it runs.
            stack.enter_context(mock.patch("ray._private.node.Node.start_api_server"))
            stack.callback(ray.shutdown, wait_for_processes=True)
            ray.init(
                address="local",
                num_cpus=cpus,
                num_gpus=gpus,
                resources={"TPU": 0},  # so does the search for TPUs
                include_dashboard=False,
                log_to_driver=False,
                logging_level=logging.CRITICAL,
                _temp_dir=temp,
            )
        yield


def private_folder() -> "tempfile.TemporaryDirectory[str]":
    """Ray's logs and spilled objects can hold measurements, so only the user may read them, and they are removed."""
    short = len(tempfile.gettempdir()) <= _LONGEST_TEMP_FOLDER or not Path("/tmp").is_dir()
    return tempfile.TemporaryDirectory(prefix="rn", dir=None if short else "/tmp", ignore_cleanup_errors=True)
