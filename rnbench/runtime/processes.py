"""Starts and ends rnbench's helper processes, in the same way on every system."""

import os
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

import psutil

_ENDING_SECONDS = 3.0


def start(
    module: str, arguments: Sequence[str], environment: Mapping[str, str], **streams: Any
) -> subprocess.Popen[bytes]:
    """Run a Python module with this very copy of rnbench, out of the reach of Ctrl-C, which is ours to handle."""
    root = Path(__file__).parents[2]
    if root.name not in ("site-packages", "dist-packages"):  # those are searched anyway, after the standard library
        search_path = filter(None, [str(root), environment.get("PYTHONPATH")])
        environment = {**environment, "PYTHONPATH": os.pathsep.join(search_path)}
    return subprocess.Popen(
        [sys.executable, "-P", "-m", module, *arguments],
        env=environment,
        start_new_session=True,
        creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),  # the same, on Windows
        **streams,
    )


def end(pid: int) -> None:
    """Kill a process and all that it has started, and wait until they have let go of their files."""
    family = []
    with suppress(psutil.NoSuchProcess):
        root = psutil.Process(pid)
        family = [*root.children(recursive=True), root]  # the root comes last, since it may be this process
    for process in family:
        with suppress(psutil.Error, OSError):
            process.kill()
    deadline = time.monotonic() + _ENDING_SECONDS
    for process in family:
        with suppress(psutil.Error, OSError):
            while process.is_running() and process.status() != psutil.STATUS_ZOMBIE and time.monotonic() < deadline:
                time.sleep(0.01)


def pipes_to_parent() -> tuple[BinaryIO, BinaryIO]:
    """Take standard input and output away from libraries, so that they serve only to talk to the parent.

    On Windows, a library such as NumPy hangs as it loads while another thread waits on standard input.
    """
    incoming, outgoing = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    with Path(os.devnull).open("rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    os.dup2(2, 1)
    return incoming, outgoing
