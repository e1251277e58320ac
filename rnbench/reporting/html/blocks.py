"""What sections are made of. Each has a macro of its own name in `templates/blocks.html`, as a `Viewer` has."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from rnbench.reporting.html.plot import Plot
from rnbench.reporting.html.viewer import Viewer
from rnbench.reporting.table import Column, Table

Width = Literal["full", "wide", "half", "narrow"]  # a wide block and a narrow one share a row, as two halves do


@dataclass(frozen=True)
class Listing:
    """A table, with links to download it.

    Args:
        colours: Of a dot before each row's name.
        verdicts: Columns whose words are coloured.
        tints: By column, each cell's tint, from -1 for full blue to 1 for full red.
        opens: By row, the case that its name opens in the last `Viewer` before the table.
        lookup: Shows only the rows of one name at a time, and is neither printed nor exported.
    """

    name: str
    table: Table
    colours: Sequence[str] = ()
    verdicts: Sequence[Column] = ()
    tints: Mapping[Column, Sequence[float]] = field(default_factory=dict)
    opens: Mapping[int, int] = field(default_factory=dict)
    lookup: bool = False
    folded: bool = False
    width: Width = "full"


@dataclass(frozen=True)
class Chart:
    """Its `plots` stand side by side where there is room. Each is a figure of its own, which carries the `stamp`."""

    name: str
    title: str
    plots: Sequence[Plot]
    caption: str = ""
    stamp: str = ""
    width: Width = "full"


@dataclass(frozen=True)
class Note:
    text: str


@dataclass(frozen=True)
class Fold:
    """Blocks that show once the reader opens them, and in print."""

    title: str
    blocks: Sequence["Block"]


Block = Listing | Chart | Viewer | Note | Fold


@dataclass(frozen=True)
class Section:
    """`key` is its anchor. The `warning` also goes with each of its tables into an export."""

    key: str
    title: str
    introduction: str
    blocks: Sequence[Block] = ()
    warning: str = ""


def first_open(groups: Sequence[tuple[str, Sequence[Block]]]) -> list[Block]:
    """The blocks of the first group, and each other group folded under its title."""
    return [*(block for _, own in groups[:1] for block in own), *(Fold(*group) for group in groups[1:])]


def unfolded(blocks: Iterable[Block]) -> Iterator[Block]:
    for block in blocks:
        yield from unfolded(block.blocks) if isinstance(block, Fold) else [block]
