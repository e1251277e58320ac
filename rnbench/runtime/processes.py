"""Starts and kills rnbench's child processes, in the same way on Linux, macOS and Windows.

The children are Ray's driver, Ray's cluster launcher and the client of Weights & Biases.
"""

import os
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

import psutil

# The longest wait for killed processes to exit. It keeps a process that is stuck in the kernel from blocking this one.
_EXIT_TIMEOUT_SECONDS = 3.0
# The pause between two checks of whether a killed process has exited.
_POLL_SECONDS = 0.01
# The file descriptors of the standard streams.
_STDIN = 0
_STDOUT = 1
_STDERR = 2


def start_module(
    module: str, arguments: Sequence[str], environment: Mapping[str, str], **streams: Any
) -> subprocess.Popen[bytes]:
    """Run `python -m module` in a child process that imports this same copy of rnbench.

    The child gets its own process group, so Ctrl-C in the terminal reaches only the parent, which decides what to stop.

    Args:
        module: The module's full name.
        arguments: Its command-line arguments.
        environment: All the child's environment variables.
        **streams: The `stdin`, `stdout` and `stderr` of `subprocess.Popen`.

    Returns:
        The running child.
    """
    import_root = Path(__file__).parents[2]
    # Python searches an installation folder anyway. On PYTHONPATH it would come before the standard library.
    if import_root.name not in ("site-packages", "dist-packages"):
        search_path = [str(import_root)]
        if environment.get("PYTHONPATH"):
            search_path.append(environment["PYTHONPATH"])
        environment = {**environment, "PYTHONPATH": os.pathsep.join(search_path)}
    return subprocess.Popen(
        [sys.executable, "-P", "-m", module, *arguments],  # -P keeps the working folder off the search path.
        env=environment,
        start_new_session=True,  # The new process group on Linux and macOS.
        creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),  # The new process group on Windows.
        **streams,
    )


def kill_tree(pid: int) -> None:
    """Kill a process and all its descendants, and wait until they have released their files."""
    process_tree = []
    with suppress(psutil.NoSuchProcess):
        root = psutil.Process(pid)
        process_tree = [*root.children(recursive=True), root]  # The root comes last, because it may be this process.
    for process in process_tree:
        with suppress(psutil.Error, OSError):
            process.kill()
    deadline = time.monotonic() + _EXIT_TIMEOUT_SECONDS
    for process in process_tree:
        with suppress(psutil.Error, OSError):
            while _is_alive(process) and time.monotonic() < deadline:
                time.sleep(_POLL_SECONDS)


def _is_alive(process: psutil.Process) -> bool:
    return process.is_running() and process.status() != psutil.STATUS_ZOMBIE


def pipes_to_parent() -> tuple[BinaryIO, BinaryIO]:
    """Reserve a child's standard input and output for messages from and to its parent.

    Afterwards, libraries find standard input empty, and what they print goes to standard error. Standard input must be
    replaced because on Windows a library such as NumPy hangs during its import while another thread is reading it.

    Returns:
        The pipe from the parent, and the pipe to the parent.
    """
    incoming = os.fdopen(os.dup(_STDIN), "rb")
    outgoing = os.fdopen(os.dup(_STDOUT), "wb")
    with Path(os.devnull).open("rb") as null_device:
        os.dup2(null_device.fileno(), _STDIN)
    os.dup2(_STDERR, _STDOUT)
    return incoming, outgoing
