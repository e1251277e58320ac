"""Small pieces of English for the sentences about a benchmark's results."""

from collections.abc import Iterable

# A longer list of names is cut short, and ends with the number of the others, so that the sentence stays readable.
_MAX_LIST_ITEMS = 14


def join_with_and(names: Iterable[str]) -> str:
    """Join one or more names as "a, b and c"."""
    items = list(names)
    if len(items) > _MAX_LIST_ITEMS:
        named = items[: _MAX_LIST_ITEMS - 1]
        items = [*named, f"{len(items) - len(named)} others"]
    if len(items) == 1:
        return items[0]
    return f"{', '.join(items[:-1])} and {items[-1]}"


def format_fit_count(count: int) -> str:
    """Return "1 fit", or for example "1,200 fits". A fit is the training of one model on one split."""
    return "1 fit" if count == 1 else f"{count:,} fits"
