"""Starts a private Ray instance, or joins an existing cluster.

A private instance serves one run of rnbench on this machine, and must send nothing to any other host. These functions
change Ray's classes and the environment, so `session.py` calls them only in the child process of `driver.py`.
"""

import logging
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import ray
from ray._private.node import Node
from ray._private.services import canonicalize_bootstrap_address

from rnbench.utils.errors import InputError, describe_error

# A value for Ray's `resources`. Without it, Ray on a machine with TPUs would ask a cloud metadata address for their
# type.
NO_TPUS = {"TPU": 0.0}
# The methods of Ray's `Node` that a private instance replaces with ones that do nothing.
_DISABLED_NODE_METHODS = (
    "start_api_server",  # It asks cloud metadata addresses where it runs, even with usage statistics switched off.
    "start_monitor",  # This and the next only cost time.
    "start_log_monitor",
)
# Ray Tune runs each trial in a new thread. glibc would give every thread its own heap, and a worker would grow to 2 GB.
_SINGLE_HEAP_ENVIRONMENT = {"MALLOC_ARENA_MAX": "1"}
# How long a cluster may take to accept a connection. A longer wait would delay the message about a wrong address.
_CONNECT_TIMEOUT_SECONDS = 5


def start_private(cpus: int, gpus: int, folder: str) -> None:
    """Start a Ray instance that may use so many CPUs and GPUs here, with its logs and sockets in `folder`."""
    os.environ.update(_SINGLE_HEAP_ENVIRONMENT)
    for method_name in _DISABLED_NODE_METHODS:
        getattr(Node, method_name)  # This raises if Ray has renamed the method, which would otherwise run unnoticed.
        setattr(Node, method_name, lambda *_, **__: None)
    try:
        ray.init(
            "local",  # This address starts a new instance, even if another is running.
            num_cpus=cpus,
            num_gpus=gpus,
            resources=NO_TPUS,
            include_dashboard=False,
            log_to_driver=False,
            logging_level=logging.CRITICAL,
            _temp_dir=folder,
        )
    except Exception as error:
        raise InputError(
            f"Ray cannot start: {describe_error(error)}\nTry again, or `run` with --in-process."
        ) from error


@contextmanager
def cluster_connection(address: str) -> Iterator[None]:
    """Stay connected to a cluster within the block, and send its workers this copy of rnbench.

    `address` is the HOST:PORT of its head node, or "auto" to let Ray find a cluster that is running.
    """
    head_address = _reachable_address(address)
    package_folder = Path(__file__).parents[1]
    runtime_env = {"py_modules": [str(package_folder)], "env_vars": _SINGLE_HEAP_ENVIRONMENT}
    try:
        ray.init(head_address, runtime_env=runtime_env, log_to_driver=False, logging_level=logging.CRITICAL)
    except (OSError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
        raise InputError(
            f"Cannot join the Ray cluster at {head_address}: {error}\n"
            "Run this on one of its nodes, with the same Ray, Python and token, or use --cluster."
        ) from error
    try:
        yield
    finally:
        ray.shutdown()


def _reachable_address(address: str) -> str:
    """Resolve an address to HOST:PORT, and check that it accepts a connection. Ray itself would retry for minutes."""
    try:
        resolved: str = canonicalize_bootstrap_address(address) or ""
        host, _, port = resolved.rpartition(":")
        host = host.strip("[]")  # An IPv6 address is written in brackets.
        socket.create_connection((host, int(port)), _CONNECT_TIMEOUT_SECONDS).close()
    except (OSError, ValueError, OverflowError) as error:
        raise InputError(
            f"No Ray cluster answers at --address {address}. Start one with `ray start --head`, or leave out --address."
        ) from error
    return resolved
