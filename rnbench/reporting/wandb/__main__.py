"""The process that talks to W&B. It takes one request, and answers with one line."""

import json
import os
import sys
import threading
import time
from pathlib import Path
from typing import Any, BinaryIO

from rnbench.reporting.wandb.publisher import GRACE_SECONDS
from rnbench.runtime import processes
from rnbench.utils.errors import InputError, describe


def _stop_with_parent(incoming: BinaryIO, stop: threading.Event) -> None:
    """Our input closes when the parent is done with us, or dead."""
    incoming.read(1)
    stop.set()
    time.sleep(GRACE_SECONDS)
    processes.end(os.getpid())


def _perform(request: dict[str, Any], stop: threading.Event) -> str:
    if request["task"] == "follow" and hasattr(os, "nice"):
        os.nice(10)
    from rnbench.reporting.wandb.client import Client

    client = Client(request["entity"], request["project"])
    if request["task"] == "check":
        return ""
    from rnbench.reporting.wandb import tasks

    folder = Path(request["folder"]).absolute()
    if request["task"] == "follow":
        tasks.follow(client, folder, request["seen"], stop)
        return ""
    return tasks.publish(client, folder, request["spectra"])


def main() -> None:
    stop = threading.Event()
    incoming, answers = processes.pipes_to_parent()
    threading.Thread(target=_stop_with_parent, args=(incoming, stop), daemon=True).start()
    try:
        answer = "done", _perform(json.loads(sys.argv[1]), stop)
    except InputError as error:
        answer = "refused", str(error)
    except Exception as error:
        answer = "failed", describe(error)
    try:
        answers.write(json.dumps(answer).encode() + b"\n")
        answers.flush()
    finally:
        processes.end(os.getpid())  # the client's exit hook would wait for an unreachable server


if __name__ == "__main__":
    main()
