"""The child process that is Ray's driver. It runs the functions that `session.py` names, until its parent has gone."""

import _thread
import logging
import os
import signal
import sys
import time
import traceback
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

from rnbench.runtime import processes
from rnbench.runtime.link import Link
from rnbench.runtime.session import LEAVING_SECONDS, Session


class _InParent:
    """Stands for an object that has stayed in the parent, and calls its methods there."""

    def __init__(self, link: Link) -> None:
        self._link = link

    def __getattr__(self, method: str) -> Callable[..., Any]:
        return partial(self._ask, method)

    def _ask(self, method: str, *arguments: Any) -> Any:
        self._link.send("asked", method, arguments)
        return self._link.receive()[0]


class _ToParent(logging.Handler):
    def __init__(self, link: Link) -> None:
        super().__init__(logging.WARNING)
        self.link = link

    def emit(self, record: logging.LogRecord) -> None:
        self.link.send("warning", record.getMessage())


def _leave() -> None:
    _thread.interrupt_main()
    time.sleep(LEAVING_SECONDS)
    processes.end(os.getpid())


def _serve(link: Link, session: Session) -> None:
    logging.getLogger("rnbench").addHandler(_ToParent(link))
    (search_path,) = link.receive()
    sys.path += [entry for entry in search_path if entry not in sys.path]
    import_module("ray")  # now, while the parent is still planning
    while True:
        try:
            verb, function, arguments, has_object = link.receive()
            extra = [_InParent(link)] if has_object else []
            link.send("returned", getattr(session, verb)(function, *arguments, *extra))
        except EOFError:
            return
        except Exception as error:
            error.add_note(f"In Ray's driver:\n{traceback.format_exc()}")
            link.send("raised", error)


def main() -> None:
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored
    try:
        with Session() as session:
            _serve(Link(*processes.pipes_to_parent(), on_close=_leave), session)
    except Exception:
        traceback.print_exc()
    finally:
        processes.end(os.getpid())


if __name__ == "__main__":
    main()
