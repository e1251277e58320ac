"""What changing parts and factors would do at each target: to the band levels, the spectrum, and passing a limit."""

import copy
import logging
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from rnbench.data import Array
from rnbench.decisions.doubts import is_estimable
from rnbench.decisions.passing import Passing
from rnbench.decisions.proposals import factor_values, part_factors
from rnbench.decisions.question import Question
from rnbench.io.limit_files.limit import Limit, LimitSource
from rnbench.surrogate.circumstances import ORDER
from rnbench.surrogate.intervals import variant_margins
from rnbench.surrogate.model_file import FittedModel, load_model

RANKING_FACTORS = (0.7, 1.3)
QUIETER, LOUDER, CANNOT_TELL = "quieter", "louder", "cannot tell"


def whatif(
    model: str | Path | FittedModel,
    scale: Mapping[str, float] | None = None,
    *,
    build: str | None = None,
    set: Mapping[str, Any] | None = None,
    at: Mapping[str, Any] | None = None,
) -> pd.DataFrame:
    """The change in each band of each target, in dB with an interval, if parts and factors changed together.

    Args:
        model: What `fit` returned, or its file.
        scale: A factor on the stiffness or damping of each part to change. Without this and `set`, each part in turn
            is made 30 % softer and 30 % stiffer, and the rows of a band go from the best change to the worst.
        build: The build that the changes start from. By default, the average of the builds.
        set: A new value for each factor to change, as in `{"Tyre": "B", "Pressure": 2.2}`.
        at: Tested conditions to answer for, as in `{"speed": 80}`. By default, the average of them all.
    """
    variant = Variant(model, scale, build=build, set=set, at=at)
    effects = variant.effects()
    if effects["note"].str.endswith(ORDER).any():
        logging.getLogger(__name__).warning(variant.test_order)
    return effects


class Variant(Question):
    """A build with some changes. It takes the arguments of `whatif`, and the `plugins` that register a user's model."""

    def __init__(
        self,
        model: str | Path | FittedModel,
        scale: Mapping[str, float] | None = None,
        *,
        build: str | None = None,
        set: Mapping[str, Any] | None = None,
        at: Mapping[str, Any] | None = None,
        plugins: Iterable[str | Path] = (),
    ) -> None:
        super().__init__(fitted := load_model(model, plugins), build, at)
        self.scale = part_factors(scale or {}, fitted.about.parts, fitted.history.settings - self.start.parts)
        self.values = factor_values(set or {}, fitted.schema, fitted.history.covariates)
        self.design = self.start.changed(self._in_db([self.scale]))
        self.design.covariates[:, list(self.values)] = list(self.values.values())

    @property
    def changes(self) -> list[str]:
        """In words. There are none if it is the starting build itself."""
        return [*(f"{self.fitted.about.parts[part]} x {factor:g}" for part, factor in self.scale.items()), *self._set]

    def effects(self, ranking: bool = False) -> pd.DataFrame:
        """The table of `whatif`. With `ranking`, or if nothing is changed, that of each part in turn."""
        parts, scales, designs, also = self.fitted.about.parts, [self.scale], self.design, self._set
        if ranking or not self.changes:
            scales, also = [{part: factor} for part in range(len(parts)) for factor in RANKING_FACTORS], []
            designs = self.start.changed(self._in_db(scales))
        named = {
            "part": [" + ".join([*(parts[index] for index in each), *also]) for each in scales],
            "factor": [own[0] if len(own := np.unique(list(each.values()))) == 1 else np.nan for each in scales],
        }
        with threadpool_limits(1):
            answers = self.answers(designs)
        tables = []
        for index, about in enumerate(self.fitted.band_table().to_dict("records")):
            effect, margin, note = answers.effect[:, index], answers.margin[:, index], answers.note[:, index]
            verdict = np.select([effect < -margin, effect > margin], [QUIETER, LOUDER], CANNOT_TELL)
            found = {
                "effect": effect,
                "low": effect - margin,
                "high": effect + margin,
                "verdict": verdict,
                "note": list(note),
            }
            last = {name: about[name] for name in ("freq_low", "freq_high", "target")}
            tables.append(
                pd.DataFrame({"band": about["band"], **named, **found, **last}).sort_values("effect", kind="stable")
            )
        return pd.concat(tables, ignore_index=True)

    def spectra(self) -> pd.DataFrame:
        """A row for each `target` and line: its level at the `start`, and as `predicted` after the changes.

        `low` to `high` is a 90 % interval for the variant's spectrum, without the scatter of any one run. A `note` says
        if the change lies beyond the builds, or why they cannot estimate it. In that case the prediction is NaN.
        """
        schema = self.fitted.schema
        with threadpool_limits(1):
            start, predicted = (self.variants.spectra(own).ravel() for own in (self.start, self.design))
            margin = variant_margins(self.fitted, self.variants.samples(self.design)).ravel()
        lines = pd.MultiIndex.from_product(
            [[each.name for each in schema.targets], schema.freq], names=["target", "freq"]
        )
        table = lines.to_frame(index=False).assign(
            start=start, predicted=predicted, low=predicted - margin, high=predicted + margin
        )
        return self._with_notes(table, ["predicted", "low", "high"])

    def against(self, limit: LimitSource | Limit) -> pd.DataFrame:
        """A row for each target and set of conditions that a limit holds for.

        It has the `probability` that one run of the variant passes, the `margin` in dB by which its predicted level
        stays under the limit where it comes nearest, and that `worst` point with its `worst_freq` and `weighting`. The
        starting build's are `start_probability` and `start_margin`. The `note` and missing values are as in `spectra`.
        """
        with threadpool_limits(1):
            passing = Passing(self, limit)
            before, after = (passing.table(own) for own in (self.start, self.design))
        table = after.assign(start_probability=before["probability"], start_margin=before["margin"])
        return self._with_notes(table, ["probability", "margin", "worst", "worst_freq"])

    def page(self, limit: LimitSource | Limit | None = None) -> str:
        """One offline HTML page for a design review, which `whatif --out page.html` writes. Save it as UTF-8."""
        from rnbench.reporting.html.review import Review, review_page  # the chart library is slow to import

        has_spectra = self.fitted.unbuilt is not None
        passing = Passing(self, limit) if has_spectra and limit is not None else None
        drawn = self if is_estimable(np.array(list(self._notes.values()))).all() else self._unchanged()
        review = Review(
            self,
            drawn.design,
            self.changes,
            draws_changes=bool(drawn.changes),
            effects=self.effects() if self.changes else None,
            ranking=self.effects(ranking=True),
            spectra=drawn.spectra() if has_spectra else None,
            passing=passing,
            against=drawn.against(passing.limit) if passing else None,
        )
        return review_page(review)

    def _unchanged(self) -> "Variant":
        variant = copy.copy(self)
        variant.scale, variant.values, variant.design = {}, {}, self.start
        return variant

    @property
    def _notes(self) -> dict[str, str]:
        """The note on the changes, by the name of each target."""
        targets = self.fitted.band_table()["target"]
        notes = self.notes(self.design)[0] if self.changes else [""] * len(targets)
        return dict(zip(targets, notes, strict=True))

    def _with_notes(self, table: pd.DataFrame, predictions: list[str]) -> pd.DataFrame:
        """Add each target's `note`, and blank the columns of `predictions` where `whatif` gives no effect."""
        notes = table["target"].map(self._notes).fillna("")
        estimable = is_estimable(notes.to_numpy())
        return table.assign(**{column: table[column].where(estimable) for column in predictions}, note=notes)

    @property
    def _set(self) -> list[str]:
        factors = self.fitted.schema.covariates
        return [f"{factors[index].name} = {factors[index].shown(value)}" for index, value in self.values.items()]

    def _in_db(self, scales: list[dict[int, float]]) -> Array:
        return 20 * np.log10([[each.get(part, 1.0) for part in range(len(self.fitted.about.parts))] for each in scales])
