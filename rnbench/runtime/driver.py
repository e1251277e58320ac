"""The child process that acts as Ray's driver, which is Ray's term for the process that calls `ray.init`.

`session.py` starts this module with `python -m`. It runs the functions that the parent process names, until the parent
closes the pipe or dies. A message is a tuple. Each request is answered with "returned" or "raised", and before that
with any number of "warning" and "callback" messages. `session._ChildSession` is the other end.
"""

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
from rnbench.runtime.session import SHUTDOWN_GRACE_SECONDS, Session


class _ParentObjectProxy:
    """A proxy for an object in the parent process. Calling a method here runs it there, and returns its result."""

    def __init__(self, link: Link) -> None:
        self._link = link

    def __getattr__(self, method_name: str) -> Callable[..., Any]:
        return partial(self._call_in_parent, method_name)

    def _call_in_parent(self, method_name: str, *arguments: Any) -> Any:
        self._link.send("callback", method_name, arguments)
        (result,) = self._link.receive()
        return result


class _WarningForwarder(logging.Handler):
    """Sends warnings to the parent process, which shows them to the user."""

    def __init__(self, link: Link) -> None:
        super().__init__(logging.WARNING)
        self._link = link

    def emit(self, record: logging.LogRecord) -> None:
        self._link.send("warning", record.getMessage())


def _shut_down() -> None:
    """Interrupt the main thread so that it can disconnect from Ray, and kill this process if that takes too long."""
    _thread.interrupt_main()
    time.sleep(SHUTDOWN_GRACE_SECONDS)
    processes.kill_tree(os.getpid())


def _serve_requests(link: Link, session: Session) -> None:
    """Answer the parent's requests until it closes the link."""
    logging.getLogger("rnbench").addHandler(_WarningForwarder(link))
    (parent_sys_path,) = link.receive()
    sys.path += [entry for entry in parent_sys_path if entry not in sys.path]
    import_module("ray")  # The import is slow, so it is done now, while the parent is still planning.
    while True:
        try:
            # `function` is a "module:function". `session_method` is "call", or "call_and_enter" if the function returns
            # a context manager that is to stay open until the session ends.
            session_method, function, arguments, needs_proxy = link.receive()
            if needs_proxy:
                arguments = (*arguments, _ParentObjectProxy(link))
            result = getattr(session, session_method)(function, *arguments)
            link.send("returned", result)
        except EOFError:
            return
        except Exception as error:
            error.add_note(f"In Ray's driver:\n{traceback.format_exc()}")
            link.send("raised", error)


def main() -> None:
    """Serve the parent, then kill this process and all its descendants, which include a private Ray instance."""
    # `_shut_down` needs this handler. A shell's background job starts with SIGINT ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with Session() as session:
            incoming, outgoing = processes.pipes_to_parent()
            _serve_requests(Link(incoming, outgoing, on_close=_shut_down), session)
    except Exception:
        traceback.print_exc()
    finally:
        processes.kill_tree(os.getpid())


if __name__ == "__main__":
    main()
