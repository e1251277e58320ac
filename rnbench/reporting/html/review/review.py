"""The predictions that the design review page is made from, and the titles and captions that its sections share.

The terms that the sections share:

- A build is one prototype of the vehicle. The start is the build that the changes are applied to, or the average build.
- A target is a microphone or another response channel.
- A band is a named frequency range, such as boom or rumble.
- A part is a component such as a bush. A covariate is an operating condition, such as the speed, or a design factor.
- An effect is the change in a band's level from the start, in dB. A negative effect is quieter.
- A margin is a limit curve minus the predicted level, in dB. A positive margin meets the limit.

A property named `..._caption` is either empty or a sentence with a space before it, ready to be added to a caption.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from rnbench.decisions.limit_check import LimitCheck
from rnbench.decisions.question import Question
from rnbench.reporting.html.blocks import ChartBlock
from rnbench.reporting.html.labels import SIMULATED, block_title
from rnbench.reporting.html.paths import MAX_TARGETS
from rnbench.reporting.html.plot import Plot
from rnbench.reporting.table import Column, Table
from rnbench.surrogate.designs import Designs


@dataclass(frozen=True)
class Review:
    """A design variant, with the tables that the methods of `rnbench.Variant` returned for it.

    Attributes:
        question: The `fitted` model, the start and the chosen operating conditions. `variants.at` holds those
            conditions by their index among the model's covariates, and is empty if none were chosen.
        design: The design to draw: each part's stiffness or damping in dB, and the design factors, such as the tyre.
        changes: The changes in words, such as "mount x 0.7".
        remarks: Sentences on those changes that give a part a supplier's table of stiffness or damping by frequency.
        draws_changes: Whether there are changes whose effect can be estimated. If not, `design`, `spectra` and
            `against` are those of the start.
        effects: The effect of all changes together, by target and band. None without changes.
        ranking: The effect of making each part softer or stiffer on its own, by target and band.
        spectra: The predicted spectra. None if the model file is too old to give them.
        limit_check: Computes the probability of meeting the limit curve. None without a limit curve or without spectra.
        against: The margins and the probabilities of meeting the limit, by target and operating condition. None if
            `limit_check` is.
    """

    question: Question
    design: Designs
    changes: list[str]
    remarks: list[str]
    draws_changes: bool
    effects: pd.DataFrame | None
    ranking: pd.DataFrame
    spectra: pd.DataFrame | None
    limit_check: LimitCheck | None
    against: pd.DataFrame | None

    @cached_property
    def targets(self) -> list[str]:
        """The names of all targets."""
        return [target.name for target in self.question.fitted.schema.targets]

    @property
    def charted_targets(self) -> list[str]:
        """The names of the targets that get charts."""
        return self.targets[:MAX_TARGETS]

    @property
    def start_description(self) -> str:
        """The name of the start, and the operating conditions if any were chosen, as in "V2, at speed 80 km/h"."""
        if not self.question.variants.at:
            return self.question.start_name
        # `conditions` is a phrase such as "At speed 80 km/h".
        return f"{self.question.start_name}, at{self.question.conditions.removeprefix('At')}"

    @property
    def changes_sentence(self) -> str:
        """A sentence that lists the changes."""
        return f"The changes: {', '.join(self.changes)}." if self.changes else "Nothing is changed."

    @property
    def omitted_targets_caption(self) -> str:
        """Says so if some targets get no charts."""
        if len(self.targets) <= MAX_TARGETS:
            return ""
        return f" The first {MAX_TARGETS} of {len(self.targets)} targets are drawn."

    @property
    def averaging_caption(self) -> str:
        """Says so if results are averaged over operating conditions. Only a limit is checked under each separately."""
        chosen_conditions = set(self.question.variants.at)
        if set(self.question.fitted.schema.conditions) <= chosen_conditions:
            return ""
        return f" Averaged over the {'other' if chosen_conditions else 'tested'} conditions."

    def title(self, subject: str, target: str = "") -> str:
        """Return a block's title. It names the start, and the target if the model has several."""
        source = f"from {self.start_description}"
        if target and len(self.targets) > 1:
            source = f"{target}, {source}"
        return block_title(subject, source, self.question.fitted.about.simulated)

    def table(self, subject: str, columns: Sequence[Column], caption: str, target: str = "") -> Table:
        """Return a table with this review's title, without the columns whose cells are all empty."""
        filled_columns = [column for column in columns if any(column.cells)]
        warnings = [SIMULATED] if self.question.fitted.about.simulated else []
        return Table(self.title(subject, target), filled_columns, caption, warnings)

    def chart(self, name: str, subject: str, plots: Sequence[Plot], caption: str, target: str = "") -> ChartBlock:
        """Return a chart with this review's title."""
        return ChartBlock(name, self.title(subject, target), plots, caption)


def effect_columns(effects: pd.DataFrame) -> list[Column]:
    """Return the columns of an `effect` and of its interval from `low` to `high`."""
    return [
        Column("Change, dB", effects["effect"], "+z.2f"),
        Column("from", effects["low"], "+z.2f", "90 % interval"),
        Column("to", effects["high"], "+z.2f", "90 % interval"),
    ]


def condition_names(against: pd.DataFrame) -> list[str]:
    """Return the columns of `Review.against` that hold operating conditions, between `target` and `probability`."""
    names = list(against.columns)
    return names[1 : names.index("probability")]
