"""Formats a `Table` as LaTeX that fits an A4 article and needs only the booktabs package.

Text wraps where it must. A table that is still too wide or too long is split into several floats, which repeat the row
and column names. All widths are in points, and are estimated by `latex_text.py`.

A column's `name` is its own heading, and its `group` is a heading above that, which it shares with its neighbours. Its
`heading` joins the two, and its `cells` are its values as formatted text.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from rnbench.reporting.latex_text import escape, escape_number, line_count, split_words, text_width
from rnbench.reporting.table import Column, Table, group_columns
from rnbench.utils.names import printable

# The usable width in points: a little under the text width of LaTeX's article class.
_PAGE_WIDTH = 341
# The lines of 8 pt text that a float may have, with its caption and notes, and still fit a page.
_PAGE_LINES = 52
# The lines that the tabular gets however long its caption and notes are.
_MIN_TABULAR_LINES = 10
# The space between two columns, in points.
_COLUMN_GAP = 6
# Added to every column's estimated width as a safety margin, in points.
_COLUMN_SLACK = 1
# A word of a heading widens its column up to this many points. A longer word is broken instead.
_MAX_HEADING_WORD_WIDTH = 50
# Text cells are not wrapped to fewer points than this. Narrower columns would save width but make rows very tall.
_MIN_WRAPPED_WIDTH = 56
# A word that is wider than half the page is broken, even in a caption or a column of numbers.
_MAX_UNBROKEN_WIDTH = _PAGE_WIDTH / 2
# TeX can hold back only a limited number of floats, so a \clearpage follows this many.
_MAX_PENDING_FLOATS = 8

# The columns of one tabular in order, with their widths in points.
_Layout = dict[Column, float]


def as_latex(table: Table) -> str:
    """Format a table as one or more LaTeX floats, which share one table number."""
    # Backticks mark code for the HTML pages, and have no use here.
    notes = table.notes.replace("`", "")
    # The caption has a larger font, so its lines count twice.
    free_lines = _PAGE_LINES - line_count(notes, _PAGE_WIDTH) - 2 * line_count(table.title, _PAGE_WIDTH)
    tabulars: list[list[str]] = []
    for columns in _split_columns(table.columns):
        tabulars += _tabulars(_layout(columns), max_lines=max(_MIN_TABULAR_LINES, free_lines))

    title = escape(printable(table.title), _MAX_UNBROKEN_WIDTH)
    lines = []
    for index, tabular in enumerate(tabulars):
        is_continuation = index > 0
        if is_continuation and index % _MAX_PENDING_FLOATS == 0:
            lines.append(r"\clearpage")
        lines += _table_float(tabular, title, escape(notes, _MAX_UNBROKEN_WIDTH), is_continuation)
    return "\n".join([*lines, ""])


def _table_float(tabular: list[str], escaped_title: str, escaped_notes: str, is_continuation: bool) -> list[str]:
    """Return the lines of a `table*` environment around a tabular."""
    if is_continuation:
        caption = rf"\addtocounter{{table}}{{-1}}\caption[]{{{escaped_title} (continued)}}"
    else:
        caption = rf"\caption{{{escaped_title}}}"
    lines = [
        r"\begin{table*}[tp]",
        r"\centering",
        caption,
        r"\smallskip",
        rf"\fontsize{{8}}{{9.5}}\selectfont\setlength{{\tabcolsep}}{{{_COLUMN_GAP / 2}pt}}",
        *tabular,
    ]
    if escaped_notes:
        lines.append(rf"\par\smallskip\raggedright {escaped_notes}\par")
    lines.append(r"\end{table*}")
    return lines


def _preferred_width(column: Column) -> float:
    """Return the width at which nothing in a column wraps."""
    return max(map(text_width, [*column.cells, printable(column.name)])) + _COLUMN_SLACK


def _minimum_width(column: Column) -> float:
    """Return the narrowest acceptable width of a column. Numbers do not wrap, and only very long words are broken."""
    longest_word = max(map(text_width, split_words(printable(column.name))))
    heading_width = min(_MAX_HEADING_WORD_WIDTH, longest_word)
    longest_cell = max(map(text_width, column.cells), default=0)
    cell_width = min(longest_cell, _MAX_UNBROKEN_WIDTH if column.is_numeric else _MIN_WRAPPED_WIDTH)
    return _COLUMN_SLACK + max(heading_width, cell_width)


def _fits_page(columns: list[Column]) -> bool:
    return sum(_minimum_width(column) + _COLUMN_GAP for column in columns) - _COLUMN_GAP <= _PAGE_WIDTH


def _row_name_columns(columns: Sequence[Column]) -> list[Column]:
    """Return the columns that identify a row: the first, and a second of text if the first has duplicates."""
    has_duplicates = len(set(columns[0].values)) < len(columns[0].values)
    # At least one column must remain for the values.
    if has_duplicates and len(columns) > 2 and not columns[1].is_numeric:
        return list(columns[:2])
    return list(columns[:1])


def _split_columns(columns: Sequence[Column]) -> Iterator[list[Column]]:
    """Split the columns into sets that fit the page's width. Every set starts with the columns that name the rows."""
    row_names = _row_name_columns(columns)
    # The columns under one group heading stay together, if they can fit one page at all.
    inseparable_sets = []
    for group_heading, members in group_columns(columns[len(row_names) :]):
        if group_heading and _fits_page(row_names + members):
            inseparable_sets.append(members)
        else:
            inseparable_sets += [[column] for column in members]

    current: list[Column] = []
    for next_columns in inseparable_sets:
        if current and not _fits_page(row_names + current + next_columns):
            yield row_names + current
            current = []
        current += next_columns
    yield row_names + current


def _layout(columns: list[Column]) -> _Layout:
    """Give each column its minimum width, then share out the spare width.

    Columns of text are served first, because their cells would wrap. In columns of numbers only the heading would.
    """
    widths = np.array([_minimum_width(column) for column in columns], dtype=float)
    preferred_widths = np.array([_preferred_width(column) for column in columns])
    is_numeric = np.array([column.is_numeric for column in columns])
    for is_served in (~is_numeric, is_numeric):
        # Each served column gets the same fraction of the width that it lacks. The last column needs no gap.
        shortfalls = np.where(is_served, preferred_widths - widths, 0).clip(min=0)
        spare_width = max(0, _PAGE_WIDTH + _COLUMN_GAP - (widths + _COLUMN_GAP).sum())
        if shortfalls.any():
            widths += shortfalls * min(1, spare_width / shortfalls.sum())
    return dict(zip(columns, widths.round(1), strict=True))


def _wrapped(text: str, width: float, alignment: str, vertical_position: str = "b") -> str:
    """Escape a text, and put it in a parbox if it is wider than `width`.

    Args:
        text: The plain text.
        width: The available width in points.
        alignment: The name of a LaTeX command, such as "raggedright".
        vertical_position: "t" or "b", to align the parbox's top or bottom line with the rest of the row.
    """
    escaped = escape(text, width)
    if text_width(text) <= width:
        return escaped
    return rf"\parbox[{vertical_position}]{{{width:.1f}pt}}{{\{alignment}\strut {escaped}\strut}}"


def _body_cell(column: Column, text: str, width: float) -> str:
    if column.is_numeric and text_width(text) <= width:
        return escape_number(text)
    return _wrapped(text, width, "raggedright", vertical_position="t")


def _row(cells: list[str]) -> str:
    return " & ".join(cells) + r" \\"


def _group_heading_lines(layout: _Layout) -> list[str]:
    """Return the row of group headings and the rules under them, or no lines if no column has a group."""
    cells = []
    rules = ""
    first = 1  # LaTeX counts columns from 1.
    for group_heading, members in group_columns(list(layout)):
        last = first + len(members) - 1
        width = sum(layout[column] + _COLUMN_GAP for column in members) - _COLUMN_GAP
        alignment = "c@{}" if last == len(layout) else "c"  # @{} removes the padding at the table's edge.
        heading = _wrapped(printable(group_heading), width, "centering")
        cells.append(rf"\multicolumn{{{len(members)}}}{{{alignment}}}{{{heading}}}")
        if group_heading:
            rules += rf"\cmidrule(lr){{{first}-{last}}}"
        first = last + 1
    return [_row(cells), rules] if rules else []


def _opening_lines(layout: _Layout) -> list[str]:
    """Return the lines of a tabular up to its first row of data."""
    alignments = "".join("r" if column.is_numeric else "l" for column in layout)
    names = [
        _wrapped(printable(column.name), width, "raggedleft" if column.is_numeric else "raggedright")
        for column, width in layout.items()
    ]
    return [
        rf"\begin{{tabular}}{{@{{}}{alignments}@{{}}}}",
        r"\toprule",
        *_group_heading_lines(layout),
        _row(names),
        r"\midrule",
    ]


def _tabulars(layout: _Layout, max_lines: int) -> list[list[str]]:
    """Split the rows into tabulars of at most `max_lines` printed lines, and return the source lines of each."""
    # This estimate wraps the group and the name together, and adds one line because they are on separate rows.
    heading_lines = max(line_count(column.heading, width) for column, width in layout.items()) + 1
    max_body_lines = max_lines - heading_lines
    bodies: list[list[str]] = [[]]
    used_lines = 0
    for texts in zip(*(column.cells for column in layout), strict=True):
        row_lines = max(map(line_count, texts, layout.values()))
        if used_lines and used_lines + row_lines > max_body_lines:
            bodies.append([])
            used_lines = 0
        cells = [_body_cell(column, text, layout[column]) for column, text in zip(layout, texts, strict=True)]
        bodies[-1].append(_row(cells))
        used_lines += row_lines
    opening_lines = _opening_lines(layout)
    return [[*opening_lines, *body, r"\bottomrule", r"\end{tabular}"] for body in bodies]
