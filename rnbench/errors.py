"""The error that users can mend themselves, and the wording shared by its messages."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """Bad usage or input. The message names the cause and the fix; the command line exits 2."""


def unknown(what: str, name: object, known: Iterable[str]) -> str:
    """Say that a name is not known, and suggest the nearest that is."""
    choices = sorted(known)
    nearest = difflib.get_close_matches(str(name).lower(), choices, n=1)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    return f"Unknown {what} {name!r}.{hint} Choose from: {', '.join(choices)}."


def describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"
