"""Tables that fit an A4 article and need only the booktabs package.

TeX cannot be asked how wide a text is, so widths are estimated, in points and on the high side. Text wraps where it
must, and what is still too wide or too long goes on in another part, which repeats the names of rows and columns.
"""

import math
import re
import unicodedata
from collections.abc import Iterator, Sequence
from functools import lru_cache

import numpy as np

from rnbench.reporting.table import NO_VALUE, Column, Table, grouped
from rnbench.utils.names import printable

_PAGE_WIDTH, _GAP = 341, 6
_PAGE_LINES = 52
_LONGEST_WORD, _NARROWEST_TEXT = 50, 56
_FLOATS_WAITING = 8  # TeX has room for only so many
_LETTERS = {"iljI.,:;'!|()[] ": 3.4, "0123456789-frstcez/": 4.3, "abdghknopquvxy": 4.8, "mw%+=<>": 7.2, "MW@": 8.8}
_WIDTHS = {letter: width for letters, width in _LETTERS.items() for letter in letters}
_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {character: f"{{{character}}}" for character in "[]*"}  # which the end of the row before would take as its own
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        "\N{GREEK SMALL LETTER MU}": r"\textmu{}",
        "\N{MINUS SIGN}": "$-$",
        NO_VALUE: r"\textendash{}",
    }
)


def as_latex(table: Table) -> str:
    notes = table.notes.replace("`", "")
    room = max(10, _PAGE_LINES - _lines(notes, _PAGE_WIDTH) - 2 * _lines(table.title, _PAGE_WIDTH))
    parts = [part for columns in _across(table.columns) for part in _tabulars(_fitted(columns), room)]
    title, lines = _text(printable(table.title), _PAGE_WIDTH / 2), []
    for place, part in enumerate(parts):
        caption = (
            rf"\addtocounter{{table}}{{-1}}\caption[]{{{title} (continued)}}" if place else rf"\caption{{{title}}}"
        )
        lines += [r"\clearpage"] if place and not place % _FLOATS_WAITING else []
        lines += [r"\begin{table*}[tp]", r"\centering", caption, r"\smallskip"]
        lines += [rf"\fontsize{{8}}{{9.5}}\selectfont\setlength{{\tabcolsep}}{{{_GAP / 2}pt}}", *part]
        lines += [rf"\par\smallskip\raggedright {_text(notes, _PAGE_WIDTH / 2)}\par"] if notes else []
        lines += [r"\end{table*}"]
    return "\n".join([*lines, ""])


@lru_cache(maxsize=4096)
def _width(text: str) -> float:
    return sum(_WIDTHS.get(letter) or (8.5 if unicodedata.east_asian_width(letter) in "WF" else 6.8) for letter in text)


def _lines(text: str, width: float) -> int:
    """At most so many."""
    return 1 if _width(text) <= width else math.ceil(1.3 * _width(text) / width)


def _words(text: str) -> list[str]:
    """The pieces between which a line may break anyway."""
    return re.split(r"(?<= )|(?= )|(?<=\w-)(?=\w)", text)


def _text(text: str, width: float) -> str:
    """Escaped, and with any word that is wider than `width` free to break anywhere."""
    words = (
        (r"\allowbreak{}" if _width(word) > width else "").join(letter.translate(_ESCAPES) for letter in word)
        for word in _words(text)
    )
    return re.sub("-(?=-)", "-{}", "".join(words))  # or TeX would join hyphens into a dash


def _wanted(column: Column) -> float:
    return max(map(_width, [*column.cells, printable(column.name)])) + 1


def _least(column: Column) -> float:
    """Numbers never wrap, and words break only if they are very long."""
    heading = min(_LONGEST_WORD, max(map(_width, _words(printable(column.name)))))
    cells = max(map(_width, column.cells), default=0)
    return 1 + max(heading, min(cells, _PAGE_WIDTH / 2 if column.spec else _NARROWEST_TEXT))


def _across(columns: Sequence[Column]) -> Iterator[list[Column]]:
    """As many columns as fit, time after time. Each part starts with those that name the rows."""
    repeats = len(set(columns[0].values)) < len(columns[0].values) and len(columns) > 2 and not columns[1].spec
    names = list(columns[: 2 if repeats else 1])
    part = names

    def fit(wanted: list[Column]) -> bool:
        return sum(_least(column) + _GAP for column in wanted) - _GAP <= _PAGE_WIDTH

    for group, own in grouped(columns[len(names) :]):
        for added in [own] if group and fit(names + own) else [[column] for column in own]:
            if part is not names and not fit(part + added):
                yield part
                part = names
            part = part + added
    yield part


def _fitted(columns: list[Column]) -> dict[Column, float]:
    """Each column's width. Spare room goes to the cells that would wrap, and then to the headings."""
    widths = np.array([_least(column) for column in columns], dtype=float)
    for for_numbers in (False, True):
        lacking = np.array([_wanted(each) if bool(each.spec) == for_numbers else 0 for each in columns]) - widths
        spare = max(0, _PAGE_WIDTH + _GAP - (widths + _GAP).sum())
        widths += lacking.clip(min=0) * min(1, spare / (lacking.clip(min=0).sum() or 1))
    return dict(zip(columns, widths.round(1), strict=True))


def _box(text: str, width: float, align: str, place: str = "b") -> str:
    if _width(text) <= width:
        return _text(text, width)
    return rf"\parbox[{place}]{{{width:.1f}pt}}{{\{align}\strut {_text(text, width)}\strut}}"


def _cell(column: Column, text: str, width: float) -> str:
    if column.spec and _width(text) <= width:
        return re.sub("^[-+]", r"$\g<0>$", text).translate({ord("%"): r"\%", ord(NO_VALUE): "--"})
    return _box(text, width, "raggedright", "t")


def _head(widths: dict[Column, float]) -> list[str]:
    headings, rules, start = [], "", 1
    for group, own in grouped(list(widths)):
        width = sum(widths[column] + _GAP for column in own) - _GAP
        end = start + len(own) - 1
        kind = "c@{}" if end == len(widths) else "c"
        headings.append(rf"\multicolumn{{{len(own)}}}{{{kind}}}{{{_box(printable(group), width, 'centering')}}}")
        rules += rf"\cmidrule(lr){{{start}-{end}}}" if group else ""
        start = end + 1
    names = [_box(printable(each.name), widths[each], "raggedleft" if each.spec else "raggedright") for each in widths]
    return [*([" & ".join(headings) + r" \\", rules] if rules else []), " & ".join(names) + r" \\"]


def _tabulars(widths: dict[Column, float], room: int) -> Iterator[list[str]]:
    """As many rows as fit in `room` lines, time after time."""
    room -= max(_lines(column.heading, width) for column, width in widths.items()) + 1
    pages: list[list[str]] = [[]]
    used = 0
    for row in zip(*(column.cells for column in widths), strict=True):
        height = max(map(_lines, row, widths.values()))
        if used and used + height > room:
            pages.append([])
            used = 0
        pages[-1].append(" & ".join(map(_cell, widths, row, widths.values())) + r" \\")
        used += height
    alignment = "".join("r" if column.spec else "l" for column in widths)
    start = [rf"\begin{{tabular}}{{@{{}}{alignment}@{{}}}}", r"\toprule", *_head(widths), r"\midrule"]
    return ([*start, *rows, r"\bottomrule", r"\end{tabular}"] for rows in pages)
