"""Sends Python objects between a process and its child, over a pair of pipes.

A message is a pickled tuple, preceded by its length. `session.py` and `driver.py` hold the two ends.
"""

import pickle
import queue
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import IO, Any

import cloudpickle

from rnbench.runtime import interrupts

# The size of the integer that gives a message's length: 64 bits.
_HEADER_BYTES = 8
# How often a waiting `receive` checks for an interrupt. A shorter time reacts sooner, and wakes the process more often.
_POLL_SECONDS = 0.2
# Stands in the queue for the end of the stream. No pickle is empty.
_CLOSED = b""


class Link:
    """One end of a two-way connection.

    A background thread reads the incoming pipe. So the end of the stream is noticed at once, and Ctrl-C can end a wait
    on Windows too.

    Args:
        incoming: The pipe from the other process.
        outgoing: The pipe to the other process.
        on_close: Called in the background thread when the other process closes its end or dies.
    """

    def __init__(self, incoming: IO[bytes], outgoing: IO[bytes], on_close: Callable[[], None] = lambda: None) -> None:
        self._outgoing = outgoing
        self._inbox: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        threading.Thread(target=self._read_until_closed, args=(incoming, on_close), daemon=True).start()

    def send(self, *message: Any) -> None:
        """Send the arguments as one tuple. If the other process has gone, it is `receive` that reports it."""
        payload = cloudpickle.dumps(message)
        header = len(payload).to_bytes(_HEADER_BYTES)
        with suppress(OSError):
            self._outgoing.writelines([header, payload])
            self._outgoing.flush()

    def receive(self) -> Any:
        """Wait for the next message, and return its tuple.

        Raises:
            EOFError: The other process has gone.
        """
        while True:
            interrupts.raise_if_interrupted()
            try:
                payload = self._inbox.get(timeout=_POLL_SECONDS)
            except queue.Empty:
                continue
            if payload == _CLOSED:
                self._inbox.put(_CLOSED)  # Later calls must raise too.
                raise EOFError
            return pickle.loads(payload)

    def close(self) -> None:
        """Close the outgoing pipe, which triggers the other end's `on_close`."""
        with suppress(OSError):
            self._outgoing.close()

    def _read_until_closed(self, incoming: IO[bytes], on_close: Callable[[], None]) -> None:
        with incoming:
            while True:
                size = int.from_bytes(incoming.read(_HEADER_BYTES))
                if size == 0:  # The stream has ended.
                    break
                payload = incoming.read(size)
                if len(payload) == size:  # Otherwise the other process died while it was writing.
                    self._inbox.put(payload)
        self._inbox.put(_CLOSED)
        on_close()
