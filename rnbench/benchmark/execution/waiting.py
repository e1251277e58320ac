"""A time limit for polling loops, which also tells the user what the loop is waiting for."""

import logging
import time

from rnbench.utils.errors import InputError

log = logging.getLogger(__name__)

# The interval between reminders. It should show that the program is alive without filling the terminal.
REMINDER_SECONDS = 30.0


class Deadline:
    """A time limit that starts when it is created. Call `check` on every pass of the waiting loop.

    Args:
        seconds: The longest wait.
        first_reminder: The seconds after which the user is first told about the wait.
    """

    def __init__(self, seconds: float, first_reminder: float = REMINDER_SECONDS) -> None:
        self.seconds = seconds
        self.first_reminder = first_reminder
        self.restart()

    def restart(self) -> None:
        self.start = time.monotonic()
        self.next_reminder = self.first_reminder  # In seconds after the start.

    def check(self, awaited: str, remedy: str) -> None:
        """Log a reminder if one is due, and raise an `InputError` if the time is up.

        Args:
            awaited: What is being waited for, such as "2 GPUs".
            remedy: A sentence that tells the user what to do if the time is up.
        """
        waited = time.monotonic() - self.start
        if waited >= self.seconds:
            raise InputError(f"Waited {waited:.0f} s in vain for {awaited}. {remedy}")
        if waited >= self.next_reminder:
            log.warning("Waiting up to %.0f s more for %s.", self.seconds - waited, awaited)
            self.next_reminder = waited + REMINDER_SECONDS
