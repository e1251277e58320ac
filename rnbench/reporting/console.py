"""Prints text and tables, with users' names made safe. It loads nothing heavy, so every command can use it."""

from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Table

from rnbench.utils.names import printable


def _console() -> Console:
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 200
    return console


def say(text: str = "") -> None:
    _console().print(*map(printable, text.split("\n")), sep="\n", soft_wrap=True)


def print_table(headers: Sequence[str], rows: Iterable[Sequence[str]], text_columns: int = 1) -> None:
    """The first `text_columns` are aligned left, and the rest, which hold numbers, right."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for index, header in enumerate(headers):
        table.add_column(printable(header), justify="left" if index < text_columns else "right", overflow="fold")
    for row in rows:
        table.add_row(*map(printable, row))
    _console().print(table)
