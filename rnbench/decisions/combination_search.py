"""Chooses and tabulates the combinations of part changes that `suggest` and the review page recommend.

A combination is a vector with one change of stiffness or damping in dB for each part, relative to the starting build
(prototype). Its size is the number of parts that change. A design is the starting build after a combination. A target
is a response channel, usually a microphone, and the schema's `target_bands` lists every band of every target as pairs
of the target's index and the band.

A change is estimable if the measured builds can separate its effect from other causes. `Question.notes` gives a text
for each design and band, [designs, target_bands]. It is empty, or marks an extrapolation, or says why the change is not
estimable. A limit curve consists of points, each with a highest allowed level at one line or band of a target.

A component, such as a strut, counts as two parts if it has both stiffness and damping. It may come in named variants,
such as "soft" and "hard". `VariantOffers` lets the search treat such a variant as the change of one part, and its
`designs` turns combinations into designs. `Question.variants` is something else: it predicts the designs' spectra.

`allowed` always lists, for each part, the changes in dB that it may have. The goal "quiet" lowers a level or meets a
limit, and the goal "learn" chooses the builds that would improve the model most.
"""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from rnbench.data import Array, Schema
from rnbench.data.bands import OVERALL, OVERALL_A
from rnbench.decisions.beam_search import best_changes
from rnbench.decisions.estimability import is_estimable
from rnbench.decisions.learning import most_informative
from rnbench.decisions.limit_check import LimitCheck
from rnbench.decisions.part_options import SAME_LEVEL_DB, PartConstraints, discrete_variants
from rnbench.decisions.question import Question
from rnbench.decisions.requests import index_of
from rnbench.decisions.variant_offers import VariantOffers, components_with_variants
from rnbench.io.limit_files.limit import Limit, LimitSource
from rnbench.surrogate.fitted_model import FittedModel
from rnbench.utils.errors import InputError, unknown_name_message
from rnbench.utils.names import join_names, normalise_name

GOALS = ("quiet", "learn")
NO_IMPROVEMENT = "No change that these builds can estimate is predicted to be an improvement."
_MAX_SUGGESTIONS = 100
_UNCONSTRAINED = PartConstraints()
_MIN_GAIN_DB = 0.05  # A part is not worth changing for less.
_MIN_PROBABILITY_GAIN = 0.02  # This is about the sampling error of a probability from 1,024 draws.
_SOFT_MAXIMUM_DB = 0.5  # A point of a limit that comes this near to the worst point also steers the search.
_SEARCHED_CONDITIONS = 2  # To save time, the search looks only at the conditions where the start is worst.


class CombinationSearch:
    """A search for the best combinations of changes. The keyword arguments are those of `suggest`.

    Attributes:
        question: The model, the starting build and the conditions.
        objective_bands: The bands whose mean level is minimised, as indices into the schema's `target_bands`.
        band: The name of those bands.
        limit_check: Compares designs with the limit curve, if there is one. Meeting it is then the objective.
    """

    def __init__(
        self,
        question: Question,
        *,
        band: str | None = None,
        target: str | Iterable[str] = (),
        limit: LimitSource | Limit | None = None,
        change: int | None = None,
        constraints: PartConstraints = _UNCONSTRAINED,
    ) -> None:
        if change is not None and change < 1:
            raise InputError(f"At most {change} parts may change, which leaves nothing to suggest. Allow 1 or more.")
        self.question = question
        self.fitted = question.fitted
        targets = [target] if isinstance(target, str) else list(target)
        self.objective_bands = _objective_bands(self.fitted.schema, band, targets)
        self.band = " and ".join(sorted(set(self.fitted.band_table()["band"][self.objective_bands])))
        self.limit_check = None if limit is None else LimitCheck(question, limit)
        self._start = question.start
        self._offers = VariantOffers(self.fitted, self._start)
        self._max_size = change or len(self.fitted.about.parts)
        self._constraints = constraints

    @property
    def objective(self) -> str:
        """The band and the targets that the `effect` refers to, in words."""
        if len(self.fitted.schema.targets) == 1:
            return self.band
        targets = list(self.fitted.band_table()["target"][self.objective_bands])
        return (
            f"{self.band} at {targets[0]}" if len(targets) == 1 else f"{self.band}, averaged over {join_names(targets)}"
        )

    def suggestions(self, goal: str, count: int) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Return the table of `suggest`, and the best combination of each size, which is empty for the goal "learn"."""
        if goal not in GOALS:
            raise InputError(unknown_name_message("goal", goal, GOALS))
        if not 1 <= count <= _MAX_SUGGESTIONS:
            raise InputError(f"{count} builds cannot be suggested. Ask for 1 to {_MAX_SUGGESTIONS}.")
        parts = self.fitted.about.parts
        if not parts:
            raise InputError("Suggestions change parts, and this model has none. `whatif` ranks its design factors.")
        offered = self._offers.allowed_changes(self._constraints.bounds_in_db(parts))
        allowed = self._constraints.allowed_changes(
            self._tested_levels, parts, include_untested=goal == "learn", offered=offered
        )
        with threadpool_limits(1):
            if goal == "learn":
                table = self._table(self._most_informative(allowed, count))
                return table, table[:0]
            table = self._improvements(allowed, count)
        return table[:count], table.drop_duplicates("changes").sort_values("changes", ignore_index=True)

    def in_words(self, table: pd.DataFrame) -> list[list[str]]:
        """Describe the changes in each row of a table of suggestions, such as "top mount: soft" or "strut x 0.70".

        A part that comes in a few fixed variants without names also names a build that had the suggested variant.
        """
        part_count = len(self.fitted.about.parts)
        names_at_start = self._offers.names(np.zeros(part_count))
        rows = []
        for _, row in table.iterrows():
            names = {component: row[_variant_column(component)] for component in names_at_start}
            replaced = [component for component, name in names.items() if name and name != names_at_start[component]]
            scale_factors = row.iloc[:part_count]
            scaled = set(np.flatnonzero(scale_factors != 1).tolist()) - self._offers.parts_of(replaced)
            rows.append(
                [f"{component}: {names[component]}" for component in replaced]
                + [self._describe_change(part, row.iloc[part]) for part in sorted(scaled)]
            )
        return rows

    def _describe_change(self, part: int, factor: float) -> str:
        text = f"{self.fitted.about.parts[part]} x {factor:.2f}"
        has_this_variant = np.abs(self._levels_of_builds[:, part] - 20 * np.log10(factor)) <= SAME_LEVEL_DB
        if not len(discrete_variants(self._tested_levels[:, part])) or not has_this_variant.any():
            return text
        return f"{text}, as in {self.fitted.about.builds[np.argmax(has_this_variant)]}"

    @property
    def _levels_of_builds(self) -> Array:
        """The parts of every measured build in dB relative to the start, [builds, parts]."""
        return np.asarray(self.fitted.history.settings - self._start.parts[0])

    @property
    def _tested_levels(self) -> Array:
        """The `_levels_of_builds`, followed by those of the builds in any prior data."""
        return np.asarray(self.fitted.tested_designs.parts - self._start.parts[0])

    @property
    def _objective_targets(self) -> list[int]:
        return sorted({self.fitted.schema.target_bands[index][0] for index in self.objective_bands})

    @property
    def _deciding_bands(self) -> list[int]:
        """The indices of the bands that rank the suggestions: the objective, and all of a target that has a limit."""
        limited_targets = self.limit_check.limit.target if self.limit_check else np.arange(0)
        bands = enumerate(self.fitted.schema.target_bands)
        return [index for index, (target, _) in bands if index in self.objective_bands or target in limited_targets]

    def _most_informative(self, allowed: list[Array], count: int) -> Array:
        """Return the combinations that would reduce the model's uncertainty most, [count, parts]."""
        targets = [self.question.variants.of_target(target) for target in self._objective_targets]
        return most_informative(targets, self._start, allowed, self._max_size, count)

    def _improvements(self, allowed: list[Array], count: int) -> pd.DataFrame:
        """Tabulate the estimable combinations that are better than the start, the best first."""
        candidates = self._estimable_combinations(allowed)
        # With a limit, the search ranks by an approximate cost, so twice as many candidates as needed are evaluated.
        leading = np.arange(len(candidates))[: 2 * count]
        _, best_of_each_size = np.unique(np.count_nonzero(candidates, axis=1), return_index=True)
        candidates = candidates[np.union1d(best_of_each_size, leading)]
        # Row 0 of the table is the start itself, against which the gains are measured.
        no_change = np.zeros(len(allowed))
        table = self._table(np.vstack([no_change, candidates]))
        if not self.limit_check:
            return table[table["effect"] <= -_MIN_GAIN_DB].sort_values(["effect"], ignore_index=True)
        margin_gain = table["margin"] - table["margin"][0]
        probability_gain = table["probability"] - table["probability"][0]
        # A larger margin below the limit also counts, because a probability near 0 or 1 hardly moves.
        gains_margin = (margin_gain >= _MIN_GAIN_DB) & (probability_gain >= 0)
        improvements: pd.DataFrame = table[(probability_gain >= _MIN_PROBABILITY_GAIN) | gains_margin]
        return improvements.sort_values(["probability", "margin"], ascending=False, ignore_index=True)

    def _estimable_combinations(self, allowed: list[Array]) -> Array:
        """Search for the best combinations for which `whatif` gives numbers, [combinations, parts], the best first."""
        cost = self._excess_over_limit if self.limit_check else self._level_change
        candidates = best_changes(cost, allowed, self._max_size, _MIN_GAIN_DB)
        if self._is_estimable(candidates).all():
            return candidates
        # A confounded part can crowd the others out of the search, so those that are estimable alone get a second one.
        # Each row of this matrix makes one allowed change.
        estimable_alone = self._is_estimable(np.diag([changes[0] if len(changes) else 0.0 for changes in allowed]))
        remaining = [changes if keep else changes[:0] for changes, keep in zip(allowed, estimable_alone, strict=True)]
        if any(map(len, remaining)):
            candidates = np.vstack([candidates, best_changes(cost, remaining, self._max_size, _MIN_GAIN_DB)])
        candidates = candidates[self._is_estimable(candidates)]
        if not len(candidates):
            return candidates
        candidates = candidates[np.argsort(cost(candidates), kind="stable")]
        # Both searches may have found a combination of the same parts. The first, which is the best, is kept.
        _, best_for_each_choice_of_parts = np.unique(candidates != 0, axis=0, return_index=True)
        return candidates[np.sort(best_for_each_choice_of_parts)]

    def _is_estimable(self, combinations: Array) -> Array:
        notes = self.question.notes(self._offers.designs(combinations))
        return np.asarray(is_estimable(notes[:, self._deciding_bands]).all(axis=1))

    def _level_change(self, combinations: Array) -> Array:
        """Return the change in dB of the objective bands, averaged over the targets, [combinations]."""
        targets = self._objective_targets
        levels = self.question.variants.levels(self._start.followed_by(self._offers.designs(combinations)), targets)
        bands = [index for index, (target, _) in enumerate(self.fitted.schema.target_bands) if target in targets]
        return np.asarray((levels[1:] - levels[0])[:, np.isin(bands, self.objective_bands)].mean(axis=1))

    def _excess_over_limit(self, combinations: Array) -> Array:
        """Return a soft maximum of the excess e over the limit's points, s log(sum(exp(e / s))), in dB.

        The result is [combinations], and s is `_SOFT_MAXIMUM_DB`. `LimitCheck.margins` gives the distance in dB below
        the limit, [designs, sets of conditions, points], so the excess is its negative.
        """
        assert self.limit_check is not None
        start_margins = self.limit_check.margins(self._start)[0].min(axis=1)
        worst_conditions = np.argsort(start_margins)[:_SEARCHED_CONDITIONS]
        margins = self.limit_check.margins(self._offers.designs(combinations), worst_conditions)
        excess = -margins.reshape(len(combinations), -1)
        return np.asarray(_SOFT_MAXIMUM_DB * np.logaddexp.reduce(excess / _SOFT_MAXIMUM_DB, axis=1))

    def _table(self, combinations: Array) -> pd.DataFrame:
        """Evaluate the combinations, and return the columns that `suggest` documents.

        With a limit, `probability` is that of one run of a new build meeting it everywhere. `margin` is the distance in
        dB below it at the worst point, and `weighting` is that point's frequency weighting.
        """
        designs = self._offers.designs(combinations)
        answers = self.question.answers(designs)  # Each of its arrays is [designs, target_bands].
        notes = answers.note[:, self._deciding_bands]
        results: dict[str, Any] = {
            "effect": answers.effect[:, self.objective_bands].mean(axis=1),
            "low": answers.low[:, self.objective_bands].mean(axis=1),
            "high": answers.high[:, self.objective_bands].mean(axis=1),
        }
        if self.limit_check:
            estimable = is_estimable(notes).all(axis=1)
            probabilities = [self.limit_check.probability(designs.take([row])) for row in range(len(designs))]
            # The smallest distance below the limit in any set of conditions, [designs, points].
            margin_by_point = self.limit_check.margins(designs).min(axis=1)
            results["probability"] = np.where(estimable, probabilities, np.nan)
            results["margin"] = np.where(estimable, margin_by_point.min(axis=1), np.nan)
            results["weighting"] = np.array(self.limit_check.limit.weighting)[margin_by_point.argmin(axis=1)]
        results["changes"] = np.count_nonzero(combinations, axis=1)
        results["start"] = self.question.start_name
        level_changes = designs.parts - self._start.parts
        variant_names = list(map(self._offers.names, combinations))
        results["note"] = list(map(self._note, level_changes, variant_names, notes))
        results |= dict(zip(band_columns(self.fitted), answers.effect.T, strict=True))

        scale_factors = {}
        for name, changes in zip(self.fitted.about.parts, level_changes.T, strict=True):
            column = f"part {name}" if name in results else name  # A part may be named like another column.
            scale_factors[column] = 10 ** (changes / 20)
        variants = {
            _variant_column(component): [names[component] for names in variant_names] for component in variant_names[0]
        }
        return pd.DataFrame(scale_factors | variants | results)

    def _note(self, level_changes: Array, variant_names: dict[str, str], notes_by_band: Array) -> str:
        """Say why a combination has no estimate, or else which build had its parts, or that it is an extrapolation."""
        reasons = notes_by_band[~is_estimable(notes_by_band)]
        if len(reasons):
            return str(min(reasons))  # The alphabetical choice does not depend on the order of the targets.
        has_these_parts = (np.abs(self._levels_of_builds - level_changes) <= SAME_LEVEL_DB).all(axis=1)
        for component, name in variant_names.items():
            has_these_parts &= (np.array(self.fitted.about.variants[component]) == name) | (not name)
        if has_these_parts.any():
            return f"the parts of {self.fitted.about.builds[np.argmax(has_these_parts)]}"
        return next(filter(None, notes_by_band), "")


def _objective_bands(schema: Schema, band: str | None, targets: list[str]) -> list[int]:
    """Return the indices of the `target_bands` whose mean level is to be lowered."""
    # A target's last band is its overall level, which is A-weighted for sound and for nothing else.
    overall_by_target = {target: index for index, (target, _) in enumerate(schema.target_bands)}
    names = [target.name for target in schema.targets]
    requested = {index_of("target", name, names) for name in targets}
    microphones = {
        target for target, index in overall_by_target.items() if schema.target_bands[index][1].name == OVERALL_A
    }
    chosen = requested or microphones or set(overall_by_target)
    if band is None or normalise_name(band) == OVERALL:
        return [index for target, index in overall_by_target.items() if target in chosen]
    name_by_index = {index: entry.name for index, (target, entry) in enumerate(schema.target_bands) if target in chosen}
    band_names = list(dict.fromkeys(name_by_index.values()))
    wanted = band_names[index_of("band", band, band_names)]
    return [index for index, name in name_by_index.items() if name == wanted]


def _variant_column(component: str) -> str:
    return f"{component} variant"


def band_columns(fitted: FittedModel) -> list[str]:
    """Return the names of the last columns of a table of suggestions, which hold the effect on every band."""
    targets = fitted.about.targets
    if len(targets) == 1:
        return [band.name for _, band in fitted.schema.target_bands]
    return [f"{targets[target].name}, {band.name}" for target, band in fitted.schema.target_bands]


def question_from_real_build(fitted: FittedModel, build: str | None, at: Mapping[str, Any] | None) -> Question:
    """Return the model, the starting build and the conditions `at` of a search.

    Without a `build`, the start is the average of the builds. If a part comes in fixed or named variants, such as a
    soft and a hard bushing, their average cannot be bought. The start is then the build nearest to the average, among
    those whose parts are all known. `Question` refuses a model with an empty `history`, which cannot answer at all.
    """
    levels = fitted.history.settings  # [builds, parts], in dB relative to the average build
    if not build and not fitted.history.is_empty and _has_fixed_variants(fitted):
        build = fitted.about.builds[np.nanargmin(np.sum(levels**2, axis=1))]
    return Question(fitted, build or None, at)


def _has_fixed_variants(fitted: FittedModel) -> bool:
    tested_levels = fitted.tested_designs.parts
    return bool(components_with_variants(fitted)) or any(len(discrete_variants(part)) for part in tested_levels.T)
