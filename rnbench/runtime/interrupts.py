"""Turns both Ctrl-C (SIGINT) and SIGTERM into KeyboardInterrupt, so that an interrupted command cleans up.

Wrap all the work in `raising_on_signals`, call `raise_if_interrupted` in loops that wait, and wrap steps that must not
be cut short in `deferring_signals`.
"""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

_interrupted = threading.Event()


def raise_if_interrupted() -> None:
    """Raise KeyboardInterrupt if a signal has arrived within `raising_on_signals`.

    The first exception may have been lost: Python ignores one that is raised in a finaliser, such as `__del__`.
    """
    if _interrupted.is_set():
        raise KeyboardInterrupt


@contextmanager
def raising_on_signals() -> Iterator[None]:
    """Raise KeyboardInterrupt on SIGINT or SIGTERM in the block, and record it for `raise_if_interrupted`."""

    def interrupt(*_: Any) -> None:
        _interrupted.set()
        raise_if_interrupted()

    try:
        with _signal_handler(interrupt):
            yield
    except Exception:
        raise_if_interrupted()  # A library may have turned the interrupt into another exception.
        raise
    finally:
        _interrupted.clear()


@contextmanager
def deferring_signals() -> Iterator[None]:
    """Delay SIGINT and SIGTERM until the block ends, for steps that would leave processes behind if cut short.

    Handlers for these signals that the block installs are removed when it ends.
    """
    received_signals: list[int] = []
    with _signal_handler(lambda signal_number, _: received_signals.append(signal_number)):
        yield
    if received_signals:
        signal.raise_signal(received_signals[0])


@contextmanager
def _signal_handler(handler: Callable[[int, Any], None]) -> Iterator[None]:
    """Install a handler for SIGINT and SIGTERM within the block. Python allows this only in the main thread."""
    previous_handlers = {}
    if threading.current_thread() is threading.main_thread():
        for signal_number in (signal.SIGINT, signal.SIGTERM):
            previous_handlers[signal_number] = signal.signal(signal_number, handler)
    try:
        yield
    finally:
        for signal_number, previous_handler in previous_handlers.items():
            # The previous handler is None if it was not installed from Python.
            signal.signal(signal_number, previous_handler or signal.SIG_DFL)
