"""Prints text and tables in the terminal. It imports no large library, so every command can use it.

The text may hold names from a user's files. So control characters are made harmless, and nothing is read as markup.
"""

from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Table

from rnbench.utils.names import printable

# The line width in characters when the output goes to a file or a pipe. It is large so that tables do not wrap.
_REDIRECTED_WIDTH = 200


def _console() -> Console:
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = _REDIRECTED_WIDTH
    return console


def print_text(text: str = "") -> None:
    """Print text, keeping its line breaks and adding none."""
    lines = [printable(line) for line in text.split("\n")]
    _console().print(*lines, sep="\n", soft_wrap=True)


def print_table(headers: Sequence[str], rows: Iterable[Sequence[str]], text_columns: int = 1) -> None:
    """Print a table whose first `text_columns` columns are aligned left, and whose other columns are aligned right."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for index, header in enumerate(headers):
        table.add_column(printable(header), justify="left" if index < text_columns else "right", overflow="fold")
    for row in rows:
        table.add_row(*map(printable, row))
    _console().print(table)
