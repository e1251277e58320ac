"""The errors that users can fix themselves, and the phrases that their messages share."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """The user's input or options are not valid.

    The message names the cause and how to fix it. The command line prints it without a traceback (exit status 2).
    """


class ModelError(ValueError):
    """A model cannot give a valid prediction from these data and settings, as when its training has diverged."""


@contextmanager
def reported_as_input_error(what_failed: str, runs_user_code: bool) -> Iterator[None]:
    """Turn failures that the user can fix into an `InputError` that starts with `what_failed`.

    These are a `ModelError`, and with `runs_user_code` any exception from the block, which then runs the user's code or
    options. Any other exception is a fault in rnbench, and keeps its traceback.
    """
    try:
        yield
    except InputError:
        raise
    except ModelError as error:
        raise InputError(f"{what_failed}: {error}.") from error
    except Exception as error:
        if not runs_user_code:
            raise
        raise InputError(f"{what_failed}: {describe_error(error)}") from error


def unknown_name_message(what: str, name: object, known: Iterable[str]) -> str:
    """Return a message which says that a name is not known, suggests the most similar one and lists all choices.

    Args:
        what: The kind of thing that is named, such as "model".
        name: The name that the user gave.
        known: The valid names.
    """
    choices = sorted(known)
    nearest = difflib.get_close_matches(str(name).lower(), choices, n=1)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    return f"Unknown {what} {name!r}.{hint} Choose from: {', '.join(choices)}."


def describe_error(error: BaseException) -> str:
    """Return the type and the message of an exception, as in "KeyError: 'speed'"."""
    return f"{type(error).__name__}: {error}"
