"""The report as a page, and its tables and figures under the names of their files."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, count

from rnbench.benchmark.results.leaderboard import Results
from rnbench.reporting.html.blocks import Block, Chart, Fold, Listing, Note, Section, unfolded
from rnbench.reporting.html.frame import render_page
from rnbench.reporting.html.plot import Plot
from rnbench.reporting.html.report.sections import SECTIONS
from rnbench.reporting.html.report.views import StudyView
from rnbench.reporting.html.viewer import Viewer
from rnbench.reporting.table import Table
from rnbench.reporting.verdicts import answer


class Report:
    """With `missing` files, it has only the sections that the scores suffice for."""

    def __init__(self, results: Results, missing: Sequence[str] = ()) -> None:
        self.study, self.missing = StudyView(results), missing
        self._names: set[tuple[bool, str]] = set()
        self.sections = [
            Section(each.key, each.title, each.introduction, blocks, each.warning)
            for each in SECTIONS
            if not (missing and each.needs_details)
            and (blocks := [self._finished(block, each.warning) for block in each.make(self.study)])
        ]

    def page(self) -> str:
        values = {"study": self.study, "answers": answer(self.study.results), "missing": self.missing}
        return render_page(__package__, "report.html", self.sections, **values)

    def tables(self) -> dict[str, Table]:
        return {block.name: block.table for block in self._blocks() if isinstance(block, Listing) and not block.lookup}

    def figures(self) -> dict[str, tuple[Plot, str]]:
        """Each with its stamp. The panels of one chart are lettered."""
        return {
            f"{block.name}-{chr(ord('a') + place)}" if len(plots) > 1 else block.name: (plot, block.stamp)
            for block in self._blocks()
            if isinstance(block, Chart | Viewer)
            for plots in [block.plots]
            for place, plot in enumerate(plots)
        }

    def _blocks(self) -> list[Block]:
        return [block for section in self.sections for block in unfolded(section.blocks)]

    def _finished(self, block: Block, warning: str) -> Block:
        """With a name of its own that is safe for a file, and, if it is a table, its section's warning."""
        if isinstance(block, Note):
            return block
        if isinstance(block, Fold):
            return replace(block, blocks=[self._finished(inner, warning) for inner in block.blocks])
        words, is_table = re.sub(r"\W+", "-", block.name.lower()).strip("-")[-60:], isinstance(block, Listing)
        names = chain([words], (f"{words}-{number}" for number in count(2)))
        name = next(name for name in names if (is_table, name) not in self._names)
        self._names.add((is_table, name))
        if isinstance(block, Listing):
            return replace(block, name=name, table=replace(block.table, warnings=[warning, *block.table.warnings]))
        return replace(block, name=name)
