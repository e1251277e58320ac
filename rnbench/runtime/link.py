"""Carries Python objects between a process and its child, over a pair of pipes."""

import pickle
import queue
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import IO, Any

import cloudpickle

from rnbench.runtime import interrupts

_HEADER_BYTES, _LOOK_SECONDS = 8, 0.2


class Link:
    """A thread does the reading, so that `on_close` is called at once, and Ctrl-C ends a wait on Windows too."""

    def __init__(self, incoming: IO[bytes], outgoing: IO[bytes], on_close: Callable[[], None] = lambda: None) -> None:
        self.outgoing = outgoing
        self.arrived: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        threading.Thread(target=self._read, args=(incoming, on_close), daemon=True).start()

    def send(self, *message: Any) -> None:
        content = cloudpickle.dumps(message)
        with suppress(OSError):  # `receive` tells that the other side has gone
            self.outgoing.writelines([len(content).to_bytes(_HEADER_BYTES), content])
            self.outgoing.flush()

    def receive(self) -> Any:
        """The next message. Raises EOFError once the other side has gone."""
        while True:
            interrupts.check()
            with suppress(queue.Empty):
                if content := self.arrived.get(timeout=_LOOK_SECONDS):
                    return pickle.loads(content)
                self.arrived.put(content)
                raise EOFError

    def _read(self, incoming: IO[bytes], on_close: Callable[[], None]) -> None:
        with incoming:
            while size := int.from_bytes(incoming.read(_HEADER_BYTES)):
                if len(content := incoming.read(size)) == size:  # or else the other side died as it wrote
                    self.arrived.put(content)
        self.arrived.put(b"")
        on_close()
