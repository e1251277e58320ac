"""The child process that talks to Weights & Biases (W&B). `publisher.py` starts it.

Its only argument is a request in JSON, whose `task` is "check", "follow" or "publish". It answers with one line of
JSON, [outcome, message]. The outcome is "done", "refused" if the user must fix something, or "failed".

"check" tests the user's settings and API key. "follow" logs results while a benchmark is still training, and "publish"
sends a whole results folder.
"""

import json
import os
import sys
import threading
import time
from pathlib import Path
from typing import Any, BinaryIO

from rnbench.reporting.wandb.publisher import GRACE_SECONDS
from rnbench.runtime import processes
from rnbench.utils.errors import InputError, describe_error

# Lowers this process's priority while it follows a study, so that training gets the CPU first. The range is 0 to 19.
_FOLLOWER_NICENESS = 10


def _stop_with_parent(from_parent: BinaryIO, stop: threading.Event) -> None:
    """Wait until the parent closes the pipe or dies. Then ask the task to stop, and soon kill this process."""
    from_parent.read(1)
    stop.set()
    time.sleep(GRACE_SECONDS)
    processes.kill_tree(os.getpid())


def _perform(request: dict[str, Any], stop: threading.Event) -> str:
    """Perform a request, and return the message for the user. Each slow import is made only if the task needs it."""
    if request["task"] == "follow" and hasattr(os, "nice"):
        os.nice(_FOLLOWER_NICENESS)
    from rnbench.reporting.wandb.client import Client

    client = Client(request["entity"], request["project"])
    if request["task"] == "check":  # Creating the client has checked the settings and the key.
        return ""
    from rnbench.reporting.wandb import tasks

    folder = Path(request["folder"]).absolute()
    if request["task"] == "follow":
        # `known_mtime` is when the folder's scores last changed before the benchmark started.
        tasks.follow(client, folder, request["known_mtime"], stop)
        return ""
    return tasks.publish(client, folder, request["spectra"])


def main() -> None:
    """Perform the request in the command line, send the reply, and kill this process with its descendants."""
    stop = threading.Event()
    from_parent, to_parent = processes.pipes_to_parent()
    threading.Thread(target=_stop_with_parent, args=(from_parent, stop), daemon=True).start()
    try:
        reply = ("done", _perform(json.loads(sys.argv[1]), stop))
    except InputError as error:
        reply = ("refused", str(error))
    except Exception as error:
        reply = ("failed", describe_error(error))
    try:
        to_parent.write(json.dumps(reply).encode() + b"\n")
        to_parent.flush()
    finally:
        processes.kill_tree(os.getpid())  # On a normal exit, wandb's exit hook would wait for an unreachable server.


if __name__ == "__main__":
    main()
