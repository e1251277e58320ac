"""Assemble the report of a benchmark study, as an HTML page and as separate tables and figures for export.

A study is one benchmark run. Each section of its report is a list of blocks, such as tables and charts. A `Fold` is a
block that hides other blocks until the reader clicks it, and a `Viewer` is an interactive chart of spectra.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count

from rnbench.benchmark.results.leaderboard import Results
from rnbench.reporting.html.blocks import Block, ChartBlock, Fold, Note, Section, TableBlock, flatten_folds
from rnbench.reporting.html.frame import render_page
from rnbench.reporting.html.plot import Plot
from rnbench.reporting.html.report.sections import SECTIONS
from rnbench.reporting.html.report.views import StudyView
from rnbench.reporting.html.viewer import Viewer
from rnbench.reporting.table import Table
from rnbench.reporting.verdicts import conclusion_sentences

# A block's name becomes a file name, so it is cut to its last so many characters. The end says what the block shows.
_MAX_NAME_LENGTH = 60


class Report:
    """The contents of a study's report.

    Args:
        results: The study's results.
        missing: The files that the results folder lacks, to be named on the page. If there are any, the report has only
            the sections that can be made from the scores alone.
    """

    def __init__(self, results: Results, missing: Sequence[str] = ()) -> None:
        self.study = StudyView(results)
        self.missing = missing
        # A table and a figure may share a name, because their files have different suffixes.
        self._table_names: set[str] = set()
        self._figure_names: set[str] = set()
        self.sections: list[Section] = []
        # An outline has a section's texts, and the function that makes its blocks. It `needs_details` if the scores are
        # not enough for it.
        for outline in SECTIONS:
            if missing and outline.needs_details:
                continue
            blocks = [self._prepare_for_export(block, outline.warning) for block in outline.make_blocks(self.study)]
            if blocks:
                self.sections.append(
                    Section(outline.anchor, outline.title, outline.introduction, blocks, outline.warning)
                )

    def page(self) -> str:
        """Return the HTML of the report."""
        answers = conclusion_sentences(self.study.results)
        return render_page(
            __package__, "report.html", self.sections, study=self.study, answers=answers, missing=self.missing
        )

    def tables(self) -> dict[str, Table]:
        """Return the tables to export, by file name without suffix."""
        table_blocks = [block for block in self._blocks() if isinstance(block, TableBlock)]
        # A lookup table is meant to be browsed with a drop-down list, so it is not exported.
        return {block.name: block.table for block in table_blocks if not block.lookup}

    def figures(self) -> dict[str, tuple[Plot, str]]:
        """Return the plots to export, each with its caveat, by file name without suffix.

        A caveat is a warning that is printed on the figure, such as "Simulated data.". If a chart has several panels,
        their names end in -a, -b and so on.
        """
        figures = {}
        for block in self._blocks():
            if not isinstance(block, ChartBlock | Viewer):
                continue
            plots = block.plots
            for index, plot in enumerate(plots):
                letter = chr(ord("a") + index)
                name = f"{block.name}-{letter}" if len(plots) > 1 else block.name
                figures[name] = (plot, block.caveat)
        return figures

    def _blocks(self) -> Iterator[Block]:
        for section in self.sections:
            yield from flatten_folds(section.blocks)

    def _prepare_for_export(self, block: Block, section_warning: str) -> Block:
        """Give a block a unique name that is safe for a file, and add the section's warning to a table."""
        if isinstance(block, Note):
            return block
        if isinstance(block, Fold):
            return replace(block, blocks=[self._prepare_for_export(inner, section_warning) for inner in block.blocks])
        if isinstance(block, TableBlock):
            table = replace(block.table, warnings=[section_warning, *block.table.warnings])
            return replace(block, name=_reserve_file_name(block.name, self._table_names), table=table)
        return replace(block, name=_reserve_file_name(block.name, self._figure_names))


def _reserve_file_name(name: str, used_names: set[str]) -> str:
    """Return the name as lower-case words with hyphens, numbered if it is already used, and add it to `used_names`."""
    stem = re.sub(r"\W+", "-", name.lower()).strip("-")[-_MAX_NAME_LENGTH:]
    file_name = stem
    numbers = count(2)
    while file_name in used_names:
        file_name = f"{stem}-{next(numbers)}"
    used_names.add(file_name)
    return file_name
