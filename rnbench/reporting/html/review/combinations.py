"""The design review's section on the best combinations of a few changes to parts.

The search is that of `rnbench.suggest`. It begins at the review's start, and ignores the changes under review.

The start is one build (prototype) or the average build. An effect is the change in a band's level from the start, in
dB. A band is a named frequency range, such as boom or rumble. `review.limit_check` is None unless there is a limit
curve. With one, each combination also has the `probability` of meeting it and a `margin`, which is the limit minus the
predicted level at the worst point, in dB.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from rnbench.decisions.combination_search import NO_IMPROVEMENT, CombinationSearch, band_columns
from rnbench.reporting.html.blocks import Block, Note, TableBlock
from rnbench.reporting.html.review.review import Review, effect_columns
from rnbench.reporting.table import Column
from rnbench.utils.errors import InputError

# The number of parts that one combination may change. More would allow larger effects, and take longer to search.
MAX_CHANGES = 3
# The number of combinations that are listed.
_COMBINATION_COUNT = 5
# The tint of the cell with the largest effect, from 0 to 1. A stronger tint makes the number harder to read.
_STRONGEST_TINT = 0.6
# Effects below this, in dB, never get the strongest tint, so that a table of small effects stays pale.
_MIN_FULL_TINT_DB = 1.0


class BestCombinations:
    """Searches for the best combinations of changes, and presents them.

    Attributes:
        review: The review that gives the start, the operating conditions and the limit curve.
        search: The search, whose `objective` names the level that a combination's `effect` refers to.
        best: The table of `rnbench.suggest`, the best combination first. It is empty if no change is an improvement.
        best_by_count: The best combination for each number of changes, with the same columns.
    """

    def __init__(self, review: Review) -> None:
        self.review = review
        limit = review.limit_check.limit if review.limit_check else None
        self.search = CombinationSearch(review.question, limit=limit, change=MAX_CHANGES)
        self._reason_for_none = NO_IMPROVEMENT
        try:
            # The goal "quiet" minimises noise. The other goal, "learn", would choose the builds that improve the model
            # most.
            self.best, self.best_by_count = self.search.suggestions("quiet", _COMBINATION_COUNT)
        except InputError:  # No part can change, as when each is the same in all builds.
            self._reason_for_none = "No part has a different value in any other build."
            self.best = pd.DataFrame()
            self.best_by_count = pd.DataFrame()

    def blocks(self) -> Iterator[Block]:
        """Yield the tables of the section, or a note if there is nothing to suggest."""
        if self.best.empty:
            yield Note(f"There is no set to suggest. {self._reason_for_none}")
            return
        subject = "Most likely to pass" if self.review.limit_check else "Most likely to be quietest"
        yield self._combination_table("sets", subject, self.best, Column("Set", range(1, len(self.best) + 1)))
        yield self._band_effect_table()
        if len(self.best_by_count) > 1:
            subject = "The best for each number of changes"
            # The column `changes` counts the parts that a combination changes.
            counts = Column("Changes", self.best_by_count["changes"])
            yield self._combination_table("sets-by-count", subject, self.best_by_count, counts)

    def _combination_table(self, name: str, subject: str, rows: pd.DataFrame, first_column: Column) -> TableBlock:
        # `in_words` gives each row's changes as phrases, such as "strut x 0.70".
        descriptions = ["; ".join(changes) for changes in self.search.in_words(rows)]
        columns = [first_column, Column("Parts", descriptions), *effect_columns(rows)]
        caption = f"The change is that of {self.search.objective}.{self.review.averaging_caption}"
        if self.review.limit_check:
            columns.append(Column("Passes, %", 100 * rows["probability"], ".0f"))
            columns.append(Column("Margin, dB", rows["margin"], "+z.1f"))
            caption += " The chance and the margin are for all targets and conditions together."
        columns.append(Column("Note", rows["note"]))
        return TableBlock(name, self.review.table(subject, columns, caption))

    def _band_effect_table(self) -> TableBlock:
        """Return the effect of each combination on every band, which shows what it makes louder elsewhere."""
        bands = band_columns(self.search.fitted)
        # The last columns hold the effect on each band, in dB.
        effects = self.best.iloc[:, -len(bands) :].to_numpy(dtype=float)  # [combinations, bands]
        columns = [Column(str(number), values, "+z.2f", "Set") for number, values in enumerate(effects, start=1)]
        full_tint_db = max(_MIN_FULL_TINT_DB, np.nanmax(np.abs(effects)))
        tints = _STRONGEST_TINT * np.nan_to_num(effects) / full_tint_db
        caption = f"The change in dB. Red is louder, and blue quieter.{self.review.averaging_caption}"
        table = self.review.table("What each set does to every band", [Column("Band", bands), *columns], caption)
        return TableBlock("costs", table, tints=dict(zip(columns, tints.tolist(), strict=True)))
