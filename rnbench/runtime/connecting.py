"""Starts a private Ray, or joins a cluster. It runs only in the driver's own process."""

import logging
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import ray
from ray._private.node import Node
from ray._private.services import canonicalize_bootstrap_address

from rnbench.utils.errors import InputError, describe

# On a machine with TPUs, Ray would ask a cloud metadata address what type they are.
NO_TPUS = {"TPU": 0.0}
# Even with usage statistics off, the API server asks cloud metadata addresses where it runs. The others only cost time.
_NOT_STARTED = ("start_api_server", "start_monitor", "start_log_monitor")
# Each trial runs in a new thread. glibc would give each a heap of its own, and a worker would grow to 2 GB.
_ONE_HEAP = {"MALLOC_ARENA_MAX": "1"}
_CONNECT_SECONDS = 5


def start_private(cpus: int, gpus: int, folder: str) -> None:
    os.environ.update(_ONE_HEAP)
    for name in _NOT_STARTED:
        getattr(Node, name)  # fails if Ray has renamed it
        setattr(Node, name, lambda *_, **__: None)
    try:
        ray.init(
            "local",
            num_cpus=cpus,
            num_gpus=gpus,
            resources=NO_TPUS,
            include_dashboard=False,
            log_to_driver=False,
            logging_level=logging.CRITICAL,
            _temp_dir=folder,
        )
    except Exception as error:
        raise InputError(f"Ray cannot start: {describe(error)}\nTry again, or `run` with --in-process.") from error


@contextmanager
def joined(address: str) -> Iterator[None]:
    """The cluster's workers get this very copy of the package."""
    found, for_workers = _answering(address), {"py_modules": [str(Path(__file__).parents[1])], "env_vars": _ONE_HEAP}
    try:
        ray.init(found, runtime_env=for_workers, log_to_driver=False, logging_level=logging.CRITICAL)
    except (OSError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
        raise InputError(
            f"Cannot join the Ray cluster at {found}: {error}\n"
            "Run this on one of its nodes, with the same Ray, Python and token, or use --cluster."
        ) from error
    try:
        yield
    finally:
        ray.shutdown()


def _answering(address: str) -> str:
    """Checked here, as Ray would retry for minutes."""
    try:
        found: str = canonicalize_bootstrap_address(address) or ""
        host, _, port = found.rpartition(":")
        socket.create_connection((host.strip("[]"), int(port)), _CONNECT_SECONDS).close()
    except (OSError, ValueError, OverflowError) as error:
        raise InputError(
            f"No Ray cluster answers at --address {address}. Start one with `ray start --head`, or leave out --address."
        ) from error
    return found
