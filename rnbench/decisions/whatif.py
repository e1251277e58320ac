"""Predicts what changing parts and design factors would do to band levels, spectra and meeting a limit curve.

A build is one prototype, and a target is a response channel, usually a microphone. A design factor is a property of a
build, such as its tyre brand. A condition says how a run was driven, such as its speed. A design holds the level of
each part's stiffness or damping in dB, and the design factors' values.

`Variant` inherits the following from `Question`. `fitted` is the model, and `start` is the design that the changes
start from. `variants` predicts the spectra of designs under the requested conditions. `answers` gives each design's
effect on each band, and `notes` gives only the remark that goes with it. A change is estimable if the measured builds
can separate its effect from other causes. If they cannot, its note gives the reason.

A real part is hardware that replaces a whole component, such as a strut: either a named variant that a build had, or a
supplier's new one. It brings its own tables of stiffness and damping against frequency. The model counts those two
quantities as separate parts, whose indices are its `parts`.
"""

import copy
import logging
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from rnbench.data import Array
from rnbench.decisions.estimability import ORDER, is_estimable
from rnbench.decisions.limit_check import LimitCheck
from rnbench.decisions.question import NO_EFFECT_DB, Question
from rnbench.decisions.real_parts import PartCatalogue, PartSource, RealPart
from rnbench.decisions.requests import design_factor_values, scale_factors
from rnbench.io.limit_files.limit import Limit, LimitSource
from rnbench.surrogate.designs import Designs
from rnbench.surrogate.fitted_model import FittedModel, load_model
from rnbench.surrogate.intervals import margin_of_draws
from rnbench.utils.errors import InputError

log = logging.getLogger(__name__)

RANKING_FACTORS = (0.7, 1.3)  # To rank the parts, each is made 30 % softer and 30 % stiffer.
QUIETER = "quieter"
LOUDER = "louder"
CANNOT_TELL = "cannot tell"


def whatif(
    model: str | Path | FittedModel,
    scale: Mapping[str, float] | None = None,
    *,
    part: Mapping[str, PartSource] | None = None,
    build: str | None = None,
    set: Mapping[str, Any] | None = None,
    at: Mapping[str, Any] | None = None,
    plugins: Iterable[str | Path] = (),
) -> pd.DataFrame:
    """Predict how the level of each band would change if some parts and design factors changed together.

    Args:
        model: What `fit` returned, or its file.
        scale: A scale factor on the stiffness or damping of each part to change. Without any change, each part in
            turn is made 30 % softer and 30 % stiffer. In data without parts, each design factor in turn gets each of
            its categories, or its lowest and highest tested value.
        part: What to fit in place of some parts, such as `{"front strut": "soft", "top mount": "supplier.csv"}`. Each
            is the name of a variant that a build had, the file of a supplier's table, or a value such as "900 N/mm".
        build: The build that the changes start from. By default, the average of the builds.
        set: A new value for each design factor to change, such as `{"Tyre": "B", "Pressure": 2.2}`.
        at: Tested conditions to answer for, such as `{"speed": 80}`. By default, the average of all conditions.
        plugins: Files that register the model, if it is a user's own.

    Returns:
        One row for each `target`, `band` and change, with the best change of a band first. `part` names the change and
        `factor` is its scale factor. `effect` is in dB, and `low` to `high` is its interval. `verdict` is "quieter",
        "louder" or "cannot tell". If the builds cannot estimate a change, its effect is NaN and `note` says why.

    Examples:
        >>> import rnbench
        >>> model = rnbench.fit(rnbench.simulate(builds=16), "ridge-per-line")
        >>> rnbench.whatif(model, {"front strut": 0.7})[["band", "effect", "verdict"]].round(1)
                    band  effect      verdict
        0           boom     0.2  cannot tell
        1         rumble    -0.9      quieter
        2         cavity    -1.1      quieter
        3  overall dB(A)    -1.1      quieter
    """
    variant = Variant(model, scale, part=part, build=build, set=set, at=at, plugins=plugins)
    effects = variant.effects()
    for remark in variant.remarks:
        log.warning(remark)
    # Such a note says that a change is confounded with the order in which the builds were tested. That order is
    # inferred from dates or names, so the user is told where it came from.
    if effects["note"].str.endswith(ORDER).any():
        log.warning(variant.test_order)
    return effects


class Variant(Question):
    """A build with some changes, whose band levels, spectra and probability of meeting a limit can be predicted.

    Args:
        model: What `fit` returned, or its file.
        scale: A scale factor on the stiffness or damping of each part to change.
        part: A variant's name, a supplier's file or a value for each part to replace, as for `whatif`.
        build: The build that the changes start from. By default, the average of the builds.
        set: A new value for each design factor to change, such as `{"Tyre": "B"}`.
        at: Tested conditions to answer for, such as `{"speed": 80}`. By default, all conditions.
        plugins: Files that register the model, if it is a user's own.

    Examples:
        >>> import rnbench
        >>> model = rnbench.fit(rnbench.simulate(builds=16), "ridge-per-line")
        >>> variant = rnbench.Variant(model, {"front strut": 0.7}, build="B03")
        >>> variant.against({"rumble": 80})[["worst", "margin", "probability"]].round(1)
            worst  margin  probability
        0  rumble     6.4          1.0
    """

    def __init__(
        self,
        model: str | Path | FittedModel,
        scale: Mapping[str, float] | None = None,
        *,
        part: Mapping[str, PartSource] | None = None,
        build: str | None = None,
        set: Mapping[str, Any] | None = None,
        at: Mapping[str, Any] | None = None,
        plugins: Iterable[str | Path] = (),
    ) -> None:
        fitted = load_model(model, plugins)
        super().__init__(fitted, build, at)
        tested = fitted.tested_designs
        # The keys of these two are the indices of the parts and of the covariates (conditions and design factors).
        self._scale_by_part = scale_factors(scale or {}, fitted.about.parts, tested.parts - self.start.parts)
        self._value_by_factor = design_factor_values(set or {}, fitted.schema, tested.covariates)
        self._real_parts = PartCatalogue(fitted).requested(part) if part else []
        _check_not_scaled(self._real_parts, self._scale_by_part)
        self.design = self._scaled_designs([self._scale_by_part])
        for real_part in self._real_parts:
            self.design = real_part.fitted_to(self.design)
        for index, value in self._value_by_factor.items():
            self.design.covariates[:, index] = value

    @property
    def changes(self) -> list[str]:
        """The changes in words, such as "front strut x 0.7". The list is empty for the starting build itself."""
        parts = self.fitted.about.parts
        part_changes = [f"{parts[part]} x {factor:g}" for part, factor in self._scale_by_part.items()]
        return [*map(str, self._real_parts), *part_changes, *self._factor_changes]

    @property
    def remarks(self) -> list[str]:
        """Sentences on the suppliers' tables: what was assumed in reading them, and which have an untested shape."""
        remarks: list[str] = []
        for real_part in self._real_parts:
            remarks += real_part.notes
            if self.variants.shapes.is_new(self.design)[0, real_part.parts].any():
                remarks.append(
                    f"No build had a {real_part.component} that varies with frequency and between its axes as "
                    f"{real_part.name} does, so this is an extrapolation. The intervals allow for that."
                )
        return remarks

    def effects(self, ranking: bool = False) -> pd.DataFrame:
        """Predict the change in each band.

        Args:
            ranking: Whether to ignore this variant's changes, and to rank the parts or design factors instead. That is
                also done if the variant has no changes.

        Returns:
            The table of `whatif`.
        """
        parts = self.fitted.about.parts
        if self.changes and not ranking:
            designs = self.design
            scaled_parts = [parts[part] for part in self._scale_by_part]
            names = [" + ".join([*map(str, self._real_parts), *scaled_parts, *self._factor_changes])]
            factors = [np.nan if self._real_parts else _common_factor(self._scale_by_part)]
        elif parts:
            designs = self._scaled_designs([{part: factor} for part in range(len(parts)) for factor in RANKING_FACTORS])
            names = [name for name in parts for _ in RANKING_FACTORS]
            factors = list(RANKING_FACTORS) * len(parts)
        else:
            designs, names = self._tested_factor_values()
            factors = [np.nan] * len(names)
        with threadpool_limits(1):
            answers = self.answers(designs)  # Each of its arrays is [designs, bands of all targets].

        tables = []
        for index, band in enumerate(self.fitted.band_table().to_dict("records")):
            low = answers.low[:, index]
            high = answers.high[:, index]
            columns = {
                "band": band["band"],
                "part": names,
                "factor": factors,
                "effect": answers.effect[:, index],
                "low": low,
                "high": high,
                "verdict": np.select([high < -NO_EFFECT_DB, low > NO_EFFECT_DB], [QUIETER, LOUDER], CANNOT_TELL),
                "note": list(answers.note[:, index]),
                "freq_low": band["freq_low"],
                "freq_high": band["freq_high"],
                "target": band["target"],
            }
            tables.append(pd.DataFrame(columns).sort_values("effect", kind="stable"))
        return pd.concat(tables, ignore_index=True)

    def spectra(self) -> pd.DataFrame:
        """Predict the spectra before and after the changes.

        Returns:
            One row for each `target` and `freq`, with the level in dB at the `start` and as `predicted` after the
            changes. `low` to `high` is a 90 % interval for the variant's spectrum, without the scatter of a single run.
            `note` says if the changes lie outside the tested range, or why the builds cannot estimate them. In that
            case the prediction is NaN.
        """
        self.fitted.require_spectra()
        with threadpool_limits(1):
            start = self.variants.spectra(self.start).ravel()
            mean = self.variants.spectra(self.design)
            half_width = margin_of_draws(self.variants.draw_spectra(self.design), mean).ravel()
        predicted = mean.ravel()
        table = self.fitted.line_table().assign(
            start=start, predicted=predicted, low=predicted - half_width, high=predicted + half_width
        )
        return self._with_notes(table, ["predicted", "low", "high"])

    def against(self, limit: LimitSource | Limit) -> pd.DataFrame:
        """Compare the variant with a limit curve.

        Args:
            limit: The limit, as a file, a table, `{band: level}`, or the result of `read_limit`.

        Returns:
            One row for each target and set of conditions that the limit applies to. `probability` is that of one run
            meeting the limit at every point. `margin` is the distance in dB below the limit at the `worst` point, which
            has the frequency `worst_freq` and a `weighting`. `start_probability` and `start_margin` are those of the
            starting build. The `note` and the missing values are as in `spectra`.
        """
        with threadpool_limits(1):
            limit_check = LimitCheck(self, limit)
            # `LimitCheck` draws runs from the posterior, and counts how many of them meet the limit.
            before = limit_check.table(self.start)
            after = limit_check.table(self.design)
        table = after.assign(start_probability=before["probability"], start_margin=before["margin"])
        return self._with_notes(table, ["probability", "margin", "worst", "worst_freq"])

    def page(self, limit: LimitSource | Limit | None = None) -> str:
        """Make the offline page for a design review that `whatif --out page.html` writes.

        Args:
            limit: A limit curve to compare with, as for `against`.

        Returns:
            The HTML text. Save it as UTF-8.
        """
        from rnbench.reporting.html.review import Review, review_page  # The chart library is slow to import.

        has_spectra = self.fitted.has_spectra
        limit_check = LimitCheck(self, limit) if has_spectra and limit is not None else None
        is_estimable_everywhere = is_estimable(np.array(list(self._note_by_target.values()))).all()
        # A change that is not estimable for every target has no spectrum to draw, so the page draws the start.
        drawn = self if is_estimable_everywhere else self._without_changes()
        review = Review(
            self,
            drawn.design,
            self.changes,
            remarks=self.remarks,
            draws_changes=bool(drawn.changes),
            effects=self.effects() if self.changes else None,
            ranking=self.effects(ranking=True),
            spectra=drawn.spectra() if has_spectra else None,
            limit_check=limit_check,
            against=drawn.against(limit_check.limit) if limit_check else None,
        )
        return review_page(review)

    def _without_changes(self) -> "Variant":
        variant = copy.copy(self)
        variant._scale_by_part = {}
        variant._real_parts = []
        variant._value_by_factor = {}
        variant.design = self.start
        return variant

    @property
    def _note_by_target(self) -> dict[str, str]:
        """The note on this variant for each target's name. All bands of one target have the same note."""
        targets = self.fitted.band_table()["target"]
        notes = self.notes(self.design)[0] if self.changes else [""] * len(targets)
        return dict(zip(targets, notes, strict=True))

    def _with_notes(self, table: pd.DataFrame, predicted_columns: list[str]) -> pd.DataFrame:
        """Add each target's `note`, and blank the predicted columns where `whatif` gives no effect."""
        notes = table["target"].map(self._note_by_target).fillna("")
        estimable = is_estimable(notes.to_numpy())
        return table.assign(**{column: table[column].where(estimable) for column in predicted_columns}, note=notes)

    @property
    def _factor_changes(self) -> list[str]:
        """The changes of design factors in words, such as "Tyre = B"."""
        return [self._describe_factor(index, value) for index, value in self._value_by_factor.items()]

    def _describe_factor(self, index: int, value: float) -> str:
        factor = self.fitted.schema.covariates[index]
        return f"{factor.name} = {factor.format_value(value)}"

    def _tested_factor_values(self) -> tuple[Designs, list[str]]:
        """Return the start with each category, or each extreme, of each design factor, and those changes in words."""
        schema = self.fitted.schema
        changes = []
        for index in schema.factors:
            tested = self.fitted.tested_designs.covariates[:, index]
            values = np.unique(tested[~np.isnan(tested)])
            if not schema.categorical[index]:
                values = np.union1d(values[:1], values[-1:])
            changes += [(index, value) for value in values if value != self.start.covariates[0, index]]
        if not changes:
            raise InputError("No design factor differs between the builds, and there are no parts. Vary at least one.")
        designs = self.start.take([0] * len(changes))
        for covariates, (index, value) in zip(designs.covariates, changes, strict=True):
            covariates[index] = value
        return designs, [self._describe_factor(index, value) for index, value in changes]

    def _scaled_designs(self, scales: list[dict[int, float]]) -> Designs:
        """Return the starting design after each set of scale factors, which are given by the parts' indices."""
        factors: Array = np.ones((len(scales), len(self.fitted.about.parts)))
        for row, scale in zip(factors, scales, strict=True):
            row[list(scale)] = list(scale.values())
        return self.start.changed(20 * np.log10(factors))


def _check_not_scaled(real_parts: list[RealPart], scale: dict[int, float]) -> None:
    for real_part in real_parts:
        if scale.keys() & real_part.parts:
            raise InputError(f"{real_part.component} is both scaled and replaced. Give it either --scale or --part.")


def _common_factor(scale: dict[int, float]) -> float:
    """Return the scale factor if all changed parts have the same, and otherwise NaN."""
    factors = set(scale.values())
    return factors.pop() if len(factors) == 1 else np.nan
