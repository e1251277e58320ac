"""The best sets of a few changes, from the same start."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from rnbench.decisions.combination_search import NO_IMPROVEMENT, CombinationSearch, band_columns
from rnbench.reporting.html.blocks import Block, Listing, Note
from rnbench.reporting.html.review.review import Review, effect_columns
from rnbench.reporting.table import Column
from rnbench.utils.errors import InputError

MOST_CHANGES, _COUNT = 3, 5
_DEEPEST_TINT = 0.6


class Sets:
    """`best` and `by_count` are the tables of `suggest`. They are empty if no change is an improvement."""

    def __init__(self, review: Review) -> None:
        limit = review.passing.limit if review.passing else None
        self.review, self.search = review, CombinationSearch(review.question, limit=limit, change=MOST_CHANGES)
        try:
            self.best, self.by_count = self.search.suggestions("quiet", _COUNT)
        except InputError:
            self.best = self.by_count = pd.DataFrame()

    @property
    def judged(self) -> str:
        """What the `effect` of a set is on."""
        return self.search.objective

    def blocks(self) -> Iterator[Block]:
        if self.best.empty:
            yield Note(f"There is no set to suggest. {NO_IMPROVEMENT}")
            return
        title = "Most likely to pass" if self.review.passing else "Most likely to be quietest"
        yield self._listing("sets", title, self.best, Column("Set", range(1, len(self.best) + 1)))
        yield self._costs()
        if len(self.by_count) > 1:
            counts = Column("Changes", self.by_count["changes"])
            yield self._listing("sets-by-count", "The best for each number of changes", self.by_count, counts)

    def _listing(self, name: str, subject: str, rows: pd.DataFrame, first: Column) -> Listing:
        columns = [first, Column("Parts", map("; ".join, self.search.in_words(rows))), *effect_columns(rows)]
        caption = f"The change is that of {self.judged}.{self.review.averaged}"
        if self.review.passing:
            columns.append(Column("Passes, %", 100 * rows["probability"], ".0f"))
            columns.append(Column("Margin, dB", rows["margin"], "+z.1f"))
            caption += " The chance and the margin are for all targets and conditions together."
        return Listing(name, self.review.table(subject, [*columns, Column("Note", rows["note"])], caption))

    def _costs(self) -> Listing:
        names = band_columns(self.search.fitted)
        effects = self.best.iloc[:, -len(names) :].to_numpy(dtype=float)
        columns = [Column(str(place), own, "+z.2f", "Set") for place, own in enumerate(effects, 1)]
        tints = _DEEPEST_TINT * np.nan_to_num(effects) / max(1.0, np.nanmax(np.abs(effects)))
        caption = f"The change in dB. Red is louder, and blue quieter.{self.review.averaged}"
        table = self.review.table("What each set does to every band", [Column("Band", names), *columns], caption)
        return Listing("costs", table, tints=dict(zip(columns, tints.tolist(), strict=True)))
