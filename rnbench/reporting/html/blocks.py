"""The building blocks of a page: sections, and the tables, charts and notes in them.

These classes hold only content. Each kind of block is rendered by the Jinja macro of the same name in
`templates/blocks.html`. The interactive block, `Viewer`, has a module of its own.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from rnbench.reporting.html.plot import Plot
from rnbench.reporting.html.viewer import Viewer
from rnbench.reporting.table import Column, Table

# A block's width on the page. A wide block and a narrow one share a row, and so do two halves.
Width = Literal["full", "wide", "half", "narrow"]


@dataclass(frozen=True)
class TableBlock:
    """A table on a page, with links to download it.

    Attributes:
        name: Names the HTML element and the downloaded files.
        table: The title, columns and caption.
        row_colours: For each row, the colour of a dot before its name.
        verdict_columns: The columns whose words, such as "better" and "worse", get a coloured background.
        tints: By column, the background of each cell, from -1 for full blue to 1 for full red.
        case_by_row: By row index, the index of a set of curves in the last `Viewer` before the table. The row's name
            becomes a link that shows those curves.
        lookup: Whether the first column becomes a drop-down list, which shows the rows of one value at a time.
            Such a table is neither printed nor exported.
        folded: Whether the table is hidden until the reader clicks its title.
        width: The block's width on the page.
    """

    name: str
    table: Table
    row_colours: Sequence[str] = ()
    verdict_columns: Sequence[Column] = ()
    tints: Mapping[Column, Sequence[float]] = field(default_factory=dict)
    case_by_row: Mapping[int, int] = field(default_factory=dict)
    lookup: bool = False
    folded: bool = False
    width: Width = "full"


@dataclass(frozen=True)
class ChartBlock:
    """One or more plots under a common title.

    Attributes:
        name: Names the HTML element and the exported files.
        title: The heading of the block.
        plots: The panels, which stand side by side if they fit. Each is exported as a separate figure.
        caption: The text below the panels.
        caveat: A warning, such as "Simulated data.", to print on each exported figure, which has no page around it.
        width: The block's width on the page.
    """

    name: str
    title: str
    plots: Sequence[Plot]
    caption: str = ""
    caveat: str = ""
    width: Width = "full"


@dataclass(frozen=True)
class Note:
    """A highlighted paragraph. Words in backticks are set as code."""

    text: str


@dataclass(frozen=True)
class Fold:
    """A group of blocks that is hidden until the reader clicks its title. It is always open in print."""

    title: str
    blocks: Sequence["Block"]


Block = TableBlock | ChartBlock | Viewer | Note | Fold


@dataclass(frozen=True)
class Section:
    """A part of a page, with an entry in the navigation bar.

    Attributes:
        anchor: The HTML id that links point to.
        title: The heading.
        introduction: The paragraph below the heading.
        blocks: The content.
        warning: Follows the introduction in bold.
    """

    anchor: str
    title: str
    introduction: str
    blocks: Sequence[Block] = ()
    warning: str = ""


def open_first(folds: Sequence[Fold]) -> list[Block]:
    """Return the contents of the first fold, followed by the other folds, which stay closed."""
    if not folds:
        return []
    return [*folds[0].blocks, *folds[1:]]


def flatten_folds(blocks: Iterable[Block]) -> Iterator[Block]:
    """Yield the blocks in order, with every fold replaced by its contents."""
    for block in blocks:
        if isinstance(block, Fold):
            yield from flatten_folds(block.blocks)
        else:
            yield block
