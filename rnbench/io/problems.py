"""Adds locations to error messages, and collects the messages so that one import reports every problem at once.

A location is whatever tells the user where to look: a file, a row, a channel or a key of the manifest, which
is the YAML file that describes an import.
"""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

from rnbench.utils.errors import InputError
from rnbench.utils.names import join_names

# These keep the report on a badly broken import short enough to read.
_MAX_MESSAGES = 40
_MAX_LOCATIONS_PER_MESSAGE = 3


@contextmanager
def errors_located_at(location: object) -> Iterator[None]:
    """Prefix the message of any `InputError` in the block with a location. Failures to read become `InputError`s."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{location}: {error}" if location else str(error)) from error
    except OSError as error:
        raise InputError(f"{location}: It cannot be read: {error.strerror}.") from error
    except MemoryError as error:
        raise InputError(f"{location}: It needs more memory than there is. Export less, or split the file.") from error


@contextmanager
def errors_as_damaged_file(what: str) -> Iterator[None]:
    """Report any exception in the block as damage to a file, since libraries raise errors of many types for that.

    Args:
        what: The expected format, in the words of a message, such as "a WAV file".
    """
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        raise InputError(f"It is cut short, damaged or not {what} ({error}). Export it again.") from error


class Problems:
    """A collection of error messages, each with the locations that it applies to. It is true if it holds any."""

    def __init__(self) -> None:
        self._locations: dict[str, list[str]] = defaultdict(list)  # by message

    def __bool__(self) -> bool:
        return bool(self._locations)

    def add(self, location: object, message: str) -> None:
        """Record one problem."""
        self._locations[message].append(str(location))

    def extend(self, other: "Problems") -> None:
        """Record all the problems of another collection."""
        for message, locations in other._locations.items():
            self._locations[message] += locations

    @contextmanager
    def at(self, location: object = "") -> Iterator[None]:
        """Record any `InputError` that the block raises as a problem at this location, and carry on after it."""
        try:
            yield
        except InputError as error:
            self.add(location, str(error))

    def lines(self) -> list[str]:
        """Return each distinct message once, after its locations."""
        lines = []
        for message, locations in self._locations.items():
            prefix = join_names(list(dict.fromkeys(locations)), _MAX_LOCATIONS_PER_MESSAGE, "; ")
            lines.append(f"{prefix}: {message}".removeprefix(": "))
        return lines

    def raise_if_any(self) -> None:
        """Raise one `InputError` that lists all problems, if there are any."""
        lines = self.lines()
        if not lines:
            return
        if len(lines) == 1:
            raise InputError(lines[0])
        report = [f"{len(lines)} problems stop the import.", *lines[:_MAX_MESSAGES]]
        if len(lines) > _MAX_MESSAGES:
            report.append(f"and {len(lines) - _MAX_MESSAGES} more")
        raise InputError("\n- ".join(report))
