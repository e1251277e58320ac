"""What the page of a design review is made from, and what its sections share."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from rnbench.decisions.passing import Passing
from rnbench.decisions.question import Question
from rnbench.reporting.html.blocks import Chart
from rnbench.reporting.html.labels import SIMULATED, titled
from rnbench.reporting.html.paths import MOST_TARGETS
from rnbench.reporting.html.plot import Plot
from rnbench.reporting.html.styles import DASHED, GREY, Style
from rnbench.reporting.table import Column, Table
from rnbench.surrogate.effects import Designs

START, CHANGED = Style(GREY, DASHED, "square", 1.3), Style("#0072b2", width=1.8)


@dataclass(frozen=True)
class Review:
    """A variant, with the tables that its methods gave. Those that it cannot give are None."""

    question: Question
    design: Designs
    changes: list[str]
    draws_changes: bool  # if not, `design`, `spectra` and `against` are those of the start
    effects: pd.DataFrame | None
    ranking: pd.DataFrame
    spectra: pd.DataFrame | None
    passing: Passing | None
    against: pd.DataFrame | None

    @cached_property
    def targets(self) -> list[str]:
        return [target.name for target in self.question.fitted.schema.targets]

    @property
    def drawn(self) -> list[str]:
        """The targets that have charts."""
        return self.targets[:MOST_TARGETS]

    @property
    def undrawn(self) -> str:
        count = len(self.targets)
        return f" The first {MOST_TARGETS} of {count} targets are drawn." if count > MOST_TARGETS else ""

    @property
    def source(self) -> str:
        """What titles say of the start, and of the conditions if any were chosen."""
        at = f", at{self.question.conditions.removeprefix('At')}" if self.question.variants.at else ""
        return f"from {self.question.start_name}{at}"

    @property
    def averaged(self) -> str:
        """For captions. A limit is judged under each condition, and all else on their average."""
        others = set(self.question.fitted.schema.conditions) - set(self.question.variants.at)
        return f" Averaged over the {'other' if self.question.variants.at else 'tested'} conditions." if others else ""

    @property
    def said(self) -> str:
        """The changes as a sentence."""
        return f"The changes: {', '.join(self.changes)}." if self.changes else "Nothing is changed."

    def title(self, subject: str, target: str = "") -> str:
        where = f"{target}, {self.source}" if target and len(self.targets) > 1 else self.source
        return titled(subject, where, self.question.fitted.about.simulated)

    def table(self, subject: str, columns: Sequence[Column], caption: str, target: str = "") -> Table:
        """Columns of blanks are left out."""
        shown = [column for column in columns if any(column.cells)]
        return Table(
            self.title(subject, target), shown, caption, [SIMULATED] if self.question.fitted.about.simulated else []
        )

    def chart(self, name: str, subject: str, plots: Sequence[Plot], caption: str, target: str = "") -> Chart:
        return Chart(name, self.title(subject, target), plots, caption)


def effect_columns(rows: pd.DataFrame) -> list[Column]:
    return [
        Column("Change, dB", rows["effect"], "+z.2f"),
        Column("from", rows["low"], "+z.2f", "90 % interval"),
        Column("to", rows["high"], "+z.2f", "90 % interval"),
    ]


def condition_names(against: pd.DataFrame) -> list[str]:
    """The columns of `Variant.against` that hold conditions."""
    return list(against.columns[1 : list(against).index("probability")])
