"""Ctrl-C and SIGTERM both end a run through KeyboardInterrupt, so that it tidies up."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

_asked = threading.Event()


def check() -> None:
    """Raise an interrupt again that was swallowed, as it is when it lands in a finaliser."""
    if _asked.is_set():
        raise KeyboardInterrupt


@contextmanager
def raised() -> Iterator[None]:
    def stop(*_: Any) -> None:
        _asked.set()
        check()

    try:
        with _handled_by(stop):
            yield
    except Exception:
        check()  # libraries turn an interrupt into errors of their own
        raise
    finally:
        _asked.clear()


@contextmanager
def deferred() -> Iterator[None]:
    """For steps that would leave processes behind if they were cut short. Handlers that they install are undone."""
    caught: list[int] = []
    with _handled_by(lambda number, _: caught.append(number)):
        yield
    if caught:
        signal.raise_signal(caught[0])


@contextmanager
def _handled_by(handler: Callable[[int, Any], None]) -> Iterator[None]:
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, handler) for number in numbers}
    try:
        yield
    finally:
        for number, previous in before.items():
            signal.signal(number, previous or signal.SIG_DFL)
