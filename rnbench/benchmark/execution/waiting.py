"""Waits that users can see, and that end."""

import logging
import time

from rnbench.utils.errors import InputError

log = logging.getLogger(__name__)

REMINDER_SECONDS = 30.0


class Wait:
    def __init__(self, seconds: float, quiet_for: float = REMINDER_SECONDS) -> None:
        self.seconds, self.quiet_for = seconds, quiet_for
        self.restart()

    def restart(self) -> None:
        self.began, self.reminder = time.monotonic(), self.quiet_for

    def go_on(self, what: str, fix: str) -> None:
        """Say now and then what is awaited, and raise once the time is up."""
        waited = time.monotonic() - self.began
        if waited >= self.seconds:
            raise InputError(f"Waited {waited:.0f} s in vain for {what}. {fix}")
        if waited >= self.reminder:
            log.warning("Waiting up to %.0f s more for %s.", self.seconds - waited, what)
            self.reminder = waited + REMINDER_SECONDS
