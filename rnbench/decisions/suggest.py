"""What to build next."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy.special import ndtri
from threadpoolctl import threadpool_limits

from rnbench.data import Array
from rnbench.data.schema import OVERALL
from rnbench.decisions.choices import SAME, Freedom, best_changes, variants_of
from rnbench.decisions.doubts import NOT_SEPARATE, doubts
from rnbench.decisions.learning import most_telling
from rnbench.decisions.passing import Passing
from rnbench.decisions.proposals import place_of
from rnbench.decisions.question import Question
from rnbench.errors import InputError, unknown
from rnbench.importers.target_curves import Limit, LimitSource
from rnbench.inference.intervals import CONFIDENCE
from rnbench.inference.model_file import FittedModel, load_model
from rnbench.names import key

GOALS = ("quiet", "learn")
MOST_SUGGESTED = 100
WITHIN_THE_BUILDS = Freedom()
_LEAST_GAIN = 0.05  # dB, for which a further part is worth changing
_SOFTNESS = 0.5  # dB: a point of a limit that comes this near to the worst still counts


def suggest(
    model: str | Path | FittedModel,
    goal: Literal["quiet", "learn"] = "quiet",
    *,
    build: str | None = None,
    band: str | None = None,
    limit: LimitSource | None = None,
    change: int | None = None,
    count: int = 5,
    hold: Iterable[str] = (),
    bounds: Mapping[str, Sequence[float]] | None = None,
    beyond: float = 0.0,
    at: Mapping[str, Any] | None = None,
    plugins: Iterable[str | Path] = (),
) -> pd.DataFrame:
    """Builds to make next, a row for each, best first. They stay within the range of parts that was built.

    Each has a column for every part, with its factor on the `start` build; the number of `changes`; the `effect` on
    the band in dB, averaged over the targets, with its 90 % interval `low` to `high`; and the effect on every band of
    every target. With a limit it has the `probability` of passing everywhere, and the least `margin`.

    Args:
        model: What `fit` returned, or its file.
        goal: `quiet` for the sets most likely to be quietest or to pass, each of other parts. `learn` for the builds
            that would together teach the most.
        build: The build that the changes start from. By default the average, or, if parts came in a few variants,
            the build nearest to it.
        band: The band to make quiet. By default, the overall level.
        limit: A target curve or band limits, as a file, a table or `{band: level}`, to pass in place of that.
        change: The most parts that may change.
        count: How many builds to suggest.
        hold: Parts that must stay as they are.
        bounds: The lowest and highest factor on some parts, as in `{"front strut": (0.8, 1.2)}`.
        beyond: How far parts may pass the range that was built, at each end, as a share of that range.
        at: Tested conditions to answer for. By default, all of them.
        plugins: Files that register the model, if it is a user's own.
    """
    fitted, freedom = load_model(model, plugins), Freedom(hold, bounds or {}, beyond)
    search = SetSearch(buildable_question(fitted, build, at), band=band, limit=limit, change=change, freedom=freedom)
    return search.suggestions(goal, count)[0]


class SetSearch:
    """Looks for sets of changes to a question's start. It takes the arguments of `suggest`."""

    def __init__(
        self,
        question: Question,
        *,
        band: str | None = None,
        limit: LimitSource | Limit | None = None,
        change: int | None = None,
        freedom: Freedom = WITHIN_THE_BUILDS,
    ) -> None:
        self.question, fitted = question, question.fitted
        self.fitted, self.start, self.variants = fitted, question.start, question.variants
        if change is not None and change < 1:
            raise InputError(f"At most {change} parts may change, which leaves nothing to suggest. Allow 1 or more.")
        names = [own.name for _, own in fitted.schema.target_bands]
        known = list(dict.fromkeys(names))
        self.band = names[-1] if band is None or key(band) == OVERALL else known[place_of("band", band, known)]
        self.judged = [index for index, name in enumerate(names) if name == self.band]
        self.passing = None if limit is None else Passing(question, limit)
        self.most, self.freedom = change or len(fitted.about.parts), freedom

    def suggestions(self, goal: str, count: int) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The table of `suggest`, and for the goal `quiet` the best set for each number of changes."""
        if goal not in GOALS:
            raise InputError(unknown("goal", goal, GOALS))
        if not 1 <= count <= MOST_SUGGESTED:
            raise InputError(f"{count} builds cannot be suggested. Ask for 1 to {MOST_SUGGESTED}.")
        history, start = self.fitted.history, self.start.parts[0]
        allowed = self.freedom.changes(history.settings - start, self.fitted.about.parts, untried=goal == "learn")
        with threadpool_limits(1):
            if goal == "learn":
                built = history.settings[~np.isnan(history.settings).any(axis=1)]
                relevance = history.metrics[self.judged, 0].sum(axis=0)
                table = self._table(most_telling(built - start, allowed, relevance.diagonal(), self.most, count))
                return table, table[:0]
            found = best_changes(self._shortfall if self.passing else self._loudness, allowed, self.most, _LEAST_GAIN)
            found = found[told] if (told := self._can_tell(found)).any() else found
            best_of_size = np.unique(np.count_nonzero(found, axis=1), return_index=True)[1]
            table = self._table(found[np.union1d(best_of_size, np.arange(len(found))[: 2 * count])])
        order = ["probability", "margin"] if self.passing else ["effect"]
        table = table.sort_values(order, ascending=not self.passing, ignore_index=True)
        return table[:count], table.drop_duplicates("changes").sort_values("changes", ignore_index=True)

    def in_words(self, table: pd.DataFrame) -> list[list[str]]:
        """The changes of each row. A real variant is named by a build that had it."""
        about, settings = self.fitted.about, self.fitted.history.settings

        def change(part: int, factor: float) -> str:
            gaps = np.abs(settings[:, part] - self.start.parts[0, part] - 20 * np.log10(factor))
            like = f", as in {about.builds[np.argmax(gaps <= SAME)]}" if len(variants_of(settings[:, part])) else ""
            return f"{about.parts[part]} x {factor:.2f}{like}"

        factors = table.iloc[:, : len(about.parts)].to_numpy()
        return [[change(part, factor) for part, factor in enumerate(row) if factor != 1] for row in factors]

    def _can_tell(self, changes: Array) -> Array:
        """Whether each set leaves alone, or changes together, any parts that have only ever changed together."""
        band, designs = self.variants.band(self.judged[0]), self.start.changed(changes)
        notes = doubts(band, self.fitted.about.parts, self.start, designs, in_pairs=True)
        return np.asarray(np.array(notes) != NOT_SEPARATE)

    def _loudness(self, changes: Array) -> Array:
        designs = self.start.changed(changes)
        return np.asarray(
            np.mean([self.variants.effect(index, self.start, designs)[0] for index in self.judged], axis=0)
        )

    def _shortfall(self, changes: Array) -> Array:
        """By how much each set misses the limit, under the two sets of conditions where the start does worst."""
        assert self.passing is not None
        hardest = np.argsort(self.passing.margins(self.start)[0].min(axis=1))[:2]
        margins = self.passing.margins(self.start.changed(changes), hardest).reshape(len(changes), -1)
        return np.asarray(_SOFTNESS * np.logaddexp.reduce(-margins / _SOFTNESS, axis=1))

    def _table(self, changes: Array) -> pd.DataFrame:
        fitted, designs = self.fitted, self.start.changed(changes)
        effects, deviations = self.variants.effects(self.start, designs)
        notes = self.question.answers(designs)[2][:, self.judged[0]]
        effect = effects[:, self.judged].mean(axis=1)
        margin = ndtri((1 + CONFIDENCE) / 2) * deviations[:, self.judged].mean(axis=1)
        own: dict[str, Any] = {"effect": effect, "low": effect - margin, "high": effect + margin}
        if self.passing:
            own["probability"] = [self.passing.probability(designs.take([row])) for row in range(len(designs))]
            own["margin"] = self.passing.margins(designs).min(axis=(1, 2))
        own |= {"changes": np.count_nonzero(changes, axis=1), "start": self.question.start_name}
        own["note"] = [self._built_as(parts) or note for parts, note in zip(designs.parts, notes, strict=True)]
        own |= dict(zip(band_columns(fitted), effects.T, strict=True))
        factors = {
            f"part {name}" if name in own else name: 10 ** (part / 20)
            for name, part in zip(fitted.about.parts, changes.T, strict=True)
        }
        return pd.DataFrame(factors | own)

    def _built_as(self, parts: Array) -> str:
        same = np.flatnonzero((np.abs(self.fitted.history.settings - parts) <= SAME).all(axis=1))
        return f"the parts of {self.fitted.about.builds[same[0]]}" if len(same) else ""


def band_columns(fitted: FittedModel) -> list[str]:
    """The names of the columns with the effect on each of the `target_bands`."""
    several, targets = len(fitted.about.targets) > 1, fitted.about.targets
    return [
        f"{targets[index].name}, {band.name}" if several else band.name for index, band in fitted.schema.target_bands
    ]


def buildable_question(fitted: FittedModel, build: str | None, at: Mapping[str, Any] | None) -> Question:
    """An average of real variants cannot be bought, so with those the default start is the build nearest to it."""
    settings = fitted.history.settings
    if not build and len(fitted.history.build) and any(len(variants_of(own)) for own in settings.T):
        build = fitted.about.builds[np.nanargmin(np.sum(settings**2, axis=1))]
    return Question(fitted, build or None, at)
