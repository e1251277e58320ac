"""Collects what is wrong with a campaign, so that one import reports all of it."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

from rnbench.utils.errors import InputError
from rnbench.utils.names import listed

_MOST = 40


@contextmanager
def placed(place: object) -> Iterator[None]:
    """Put `place` before the message of any problem inside, and turn failures to read into such problems."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}" if place else str(error)) from error
    except OSError as error:
        raise InputError(f"{place}: It cannot be read: {error.strerror}.") from error
    except MemoryError as error:
        raise InputError(f"{place}: It needs more memory than there is. Export less, or split the file.") from error


@contextmanager
def blaming_the_file(what: str) -> Iterator[None]:
    """Report any failure inside as damage to a file of the format `what`.

    Libraries meet a damaged file with errors of many types.
    """
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        raise InputError(f"It is cut short, damaged or not {what} ({error}). Export it again.") from error


class Problems:
    """Messages, each with the places that it applies to."""

    def __init__(self) -> None:
        self._places: dict[str, list[str]] = defaultdict(list)

    def __bool__(self) -> bool:
        return bool(self._places)

    def add(self, place: object, message: str) -> None:
        """Record one problem."""
        self._places[message].append(str(place))

    def extend(self, other: "Problems") -> None:
        """Record all the problems of another collection."""
        for message, places in other._places.items():
            self._places[message] += places

    @contextmanager
    def at(self, place: object = "") -> Iterator[None]:
        """Record an `InputError` raised inside, and carry on."""
        try:
            yield
        except InputError as error:
            self.add(place, str(error))

    def lines(self) -> list[str]:
        """Each message with its places. One that many places share is told once."""
        return [
            f"{listed(list(dict.fromkeys(places)), 3, '; ')}: {message}".removeprefix(": ")
            for message, places in self._places.items()
        ]

    def raise_any(self) -> None:
        """Raise one `InputError` for all problems, if there are any."""
        lines = self.lines()
        if len(lines) > 1:
            more = [f"and {len(lines) - _MOST} more"] if len(lines) > _MOST else []
            raise InputError("\n- ".join([f"{len(lines)} problems stop the import.", *lines[:_MOST], *more]))
        if lines:
            raise InputError(lines[0])
