"""What to build next."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from rnbench.data import Array, Schema
from rnbench.data.schema import OVERALL, OVERALL_A
from rnbench.decisions.choices import SAME, Freedom, best_changes, variants_of
from rnbench.decisions.doubts import is_estimable
from rnbench.decisions.learning import most_telling
from rnbench.decisions.passing import Passing
from rnbench.decisions.proposals import place_of
from rnbench.decisions.question import Question
from rnbench.io.limit_files.limit import Limit, LimitSource
from rnbench.surrogate.model_file import FittedModel, load_model
from rnbench.utils.errors import InputError, unknown
from rnbench.utils.names import key, listed

GOALS = ("quiet", "learn")
MOST_SUGGESTED = 100
WITHIN_THE_BUILDS = Freedom()
NO_IMPROVEMENT = "No change that these builds can estimate is predicted to be an improvement."
_LEAST_GAIN = 0.05  # dB, for which a further part is worth changing
_LEAST_PROBABILITY_GAIN = 0.02  # about the sampling error of a probability from 1,000 draws
_SOFTNESS = 0.5  # dB: a point of a limit that comes this near to the worst still counts


def suggest(
    model: str | Path | FittedModel,
    goal: Literal["quiet", "learn"] = "quiet",
    *,
    build: str | None = None,
    band: str | None = None,
    target: str | Iterable[str] = (),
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
    the band in dB, averaged over the chosen targets, with its 90 % interval `low` to `high`; and the effect on
    every band of every target. With a limit it has the `probability` of passing everywhere, and the least `margin`
    with its `weighting`.

    The goal `quiet` lists only improvements for which `whatif` gives a number, so the table may be empty. The goal
    `learn` also lists other builds, whose effects are NaN.

    Args:
        model: What `fit` returned, or its file.
        goal: `quiet` for the sets most likely to be quietest or to pass, each of other parts. `learn` for the builds
            that would together teach the most.
        build: The build that the changes start from. By default the average, or, if parts came in a few variants,
            the build nearest to it.
        band: The band to make quiet. By default, the overall level.
        target: The target or targets to make quiet. By default, all that measure sound, or else all of them.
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
    question = buildable_question(fitted, build, at)
    search = SetSearch(question, band=band, target=target, limit=limit, change=change, freedom=freedom)
    best, _ = search.suggestions(goal, count)
    if best.empty:
        logging.getLogger(__name__).warning(NO_IMPROVEMENT)
    return best


class SetSearch:
    """Looks for sets of changes to a question's start. It takes the arguments of `suggest`."""

    def __init__(
        self,
        question: Question,
        *,
        band: str | None = None,
        target: str | Iterable[str] = (),
        limit: LimitSource | Limit | None = None,
        change: int | None = None,
        freedom: Freedom = WITHIN_THE_BUILDS,
    ) -> None:
        self.question, fitted = question, question.fitted
        self.fitted, self.start, self.variants = fitted, question.start, question.variants
        if change is not None and change < 1:
            raise InputError(f"At most {change} parts may change, which leaves nothing to suggest. Allow 1 or more.")
        self.judged = _judged_bands(fitted.schema, band, [target] if isinstance(target, str) else list(target))
        self.band = " and ".join(sorted(set(fitted.band_table()["band"][self.judged])))
        self.passing = None if limit is None else Passing(question, limit)
        self.most, self.freedom = change or len(fitted.about.parts), freedom

    @property
    def objective(self) -> str:
        """The band and the targets that the `effect` refers to, in words."""
        targets = list(self.fitted.band_table()["target"][self.judged])
        if len(self.fitted.schema.targets) == 1:
            return self.band
        return f"{self.band} at {targets[0]}" if len(targets) == 1 else f"{self.band}, averaged over {listed(targets)}"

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
            candidates = self._estimable_changes(allowed)
            best_of_size = np.unique(np.count_nonzero(candidates, axis=1), return_index=True)[1]
            candidates = candidates[np.union1d(best_of_size, np.arange(len(candidates))[: 2 * count])]
            # The first row is the start itself, which every suggestion must improve on.
            table = self._table(np.vstack([np.zeros(len(allowed)), candidates]))
        table = table[self._is_improvement(table, table.iloc[0])]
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

    def _estimable_changes(self, allowed: list[Array]) -> Array:
        """Search for the best sets of changes for which `whatif` gives numbers, `[sets, parts]`, the best first."""
        cost = self._shortfall if self.passing else self._loudness
        candidates = best_changes(cost, allowed, self.most, _LEAST_GAIN)
        estimable = self._is_estimable(candidates)
        if estimable.all():
            return candidates
        # A confounded part can crowd the others out of the search. So the parts that are estimable alone get their own.
        estimable_alone = self._is_estimable(np.eye(len(allowed)))
        remaining = [levels if alone else levels[:0] for levels, alone in zip(allowed, estimable_alone, strict=True)]
        if any(map(len, remaining)):
            candidates = np.vstack([candidates, best_changes(cost, remaining, self.most, _LEAST_GAIN)])
        candidates = candidates[self._is_estimable(candidates)]
        if not len(candidates):
            return candidates
        candidates = candidates[np.argsort(cost(candidates), kind="stable")]
        best_for_their_parts = np.unique(candidates != 0, axis=0, return_index=True)[1]
        return candidates[np.sort(best_for_their_parts)]

    def _is_estimable(self, changes: Array) -> Array:
        notes = self.question.notes(self.start.changed(changes))
        return np.asarray(is_estimable(notes[:, self._deciding]).all(axis=1))

    @property
    def _deciding(self) -> list[int]:
        """The indices of the `target_bands` that decide between suggestions: the judged, and those under a limit."""
        limited = self.passing.limit.target if self.passing else np.arange(0)
        bands = enumerate(self.fitted.schema.target_bands)
        return [index for index, (target, _) in bands if index in self.judged or target in limited]

    def _is_improvement(self, table: pd.DataFrame, start: "pd.Series[Any]") -> Array:
        if not self.passing:
            return np.asarray(table["effect"] <= -_LEAST_GAIN)
        gains_margin = table["margin"] >= start["margin"] + _LEAST_GAIN
        probability_gain = table["probability"] - start["probability"]
        return np.asarray((probability_gain >= _LEAST_PROBABILITY_GAIN) | (gains_margin & (probability_gain >= 0)))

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
        answers = self.question.answers(designs, separately=True)
        effect = answers.effect[:, self.judged].mean(axis=1)
        margin = answers.margin[:, self.judged].mean(axis=1)
        notes = answers.note[:, self._deciding]
        estimable = is_estimable(notes).all(axis=1)
        own: dict[str, Any] = {"effect": effect, "low": effect - margin, "high": effect + margin}
        if self.passing:
            probabilities = [self.passing.probability(designs.take([row])) for row in range(len(designs))]
            own["probability"] = np.where(estimable, probabilities, np.nan)
            margins = self.passing.margins(designs).min(axis=1)
            own["margin"] = np.where(estimable, margins.min(axis=1), np.nan)
            own["weighting"] = np.array(self.passing.limit.weighting)[margins.argmin(axis=1)]
        own |= {"changes": np.count_nonzero(changes, axis=1), "start": self.question.start_name}
        own["note"] = list(map(self._note, designs.parts, notes))
        own |= dict(zip(band_columns(fitted), answers.effect.T, strict=True))
        factors = {
            f"part {name}" if name in own else name: 10 ** (part / 20)
            for name, part in zip(fitted.about.parts, changes.T, strict=True)
        }
        return pd.DataFrame(factors | own)

    def _note(self, parts: Array, notes: Array) -> str:
        """Say why a design has no estimate, or else which build had its parts, or that it is an extrapolation."""
        if not is_estimable(notes).all():
            return str(min(notes[~is_estimable(notes)]))
        same = np.flatnonzero((np.abs(self.fitted.history.settings - parts) <= SAME).all(axis=1))
        return f"the parts of {self.fitted.about.builds[same[0]]}" if len(same) else str(max(notes))


def _judged_bands(schema: Schema, band: str | None, targets: list[str]) -> list[int]:
    """Return the indices of the `target_bands` whose mean level is to be lowered."""
    names = [target.name for target in schema.targets]
    # A target's last band is its overall level, which is A-weighted for sound and for nothing else.
    overall = {target: index for index, (target, _) in enumerate(schema.target_bands)}
    sound = [target for target, index in overall.items() if schema.target_bands[index][1].name == OVERALL_A]
    chosen = {place_of("target", name, names) for name in targets} or set(sound) or set(overall)
    if band is None or key(band) == OVERALL:
        return [index for target, index in overall.items() if target in chosen]
    offered = {index: entry.name for index, (target, entry) in enumerate(schema.target_bands) if target in chosen}
    known = list(dict.fromkeys(offered.values()))
    wanted = known[place_of("band", band, known)]
    return [index for index, name in offered.items() if name == wanted]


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
