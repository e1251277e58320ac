"""Compares designs with a limit curve, at each target and under each tested set of conditions.

A design is a vehicle's parts and design factors, and a target is a response channel, usually a microphone. A limit
curve consists of points, each with the highest allowed level of one line or band of one target. A setting is one tested
combination of conditions, such as 80 km/h on a rough road. It holds a value for each of the schema's covariates, with
NaN for those that are not set conditions. A margin is a point's limit minus the predicted level, in dB.

`limit.level` holds the points' limits, while `limit.levels(spectra)` computes the levels of spectra at those points.
`question.variants` predicts the spectra of designs from the posterior, which is a Gaussian process.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from rnbench.data import Array
from rnbench.decisions.question import Question
from rnbench.decisions.requests import SET_POINT_TOLERANCE, runs_at
from rnbench.io.limit_files.limit import Limit, LimitSource, read_limit
from rnbench.surrogate.designs import Designs
from rnbench.utils.errors import InputError


class LimitCheck:
    """A limit curve, and the posterior to judge designs by.

    Attributes:
        question: The model, and the conditions that are asked about.
        limit: The limit curve.
        settings: The settings among those that any point applies to, [settings, covariates].
        applies: Whether each point applies in each of them, [settings, points].
    """

    def __init__(self, question: Question, limit: LimitSource | Limit) -> None:
        question.fitted.require_spectra()
        schema = question.fitted.schema
        history = question.fitted.history
        self.question = question
        self.limit = limit if isinstance(limit, Limit) else read_limit(limit, schema)
        conditions = self.limit.conditions  # [points, covariates], with NaN where a point applies to any value
        for covariate, values in zip(schema.covariates, conditions.T, strict=True):
            for value in np.unique(values[~np.isnan(values)]):
                # This refuses a value that was never tested.
                runs_at({covariate.name: covariate.format_value(value)}, schema, history.covariates, history.build)
        tolerance = np.where(schema.categorical, 0, SET_POINT_TOLERANCE)
        is_same_value = np.isclose(conditions, question.settings[:, None], rtol=tolerance)
        applies = (np.isnan(conditions) | is_same_value).all(axis=2)  # [settings, points]
        if not applies.any():
            raise InputError("The limit holds for none of the conditions that were asked about. Ask for others.")
        self.settings = question.settings[applies.any(axis=1)]
        self.applies = applies[applies.any(axis=1)]
        self._check_targets_were_measured()

    def _check_targets_were_measured(self) -> None:
        """Refuse a limit on a target at a value of a condition that the target was never measured at."""
        schema = self.question.fitted.schema
        history = self.question.fitted.history
        lacks_target = np.isnan(history.spectra[..., 0])  # [kept runs, targets]
        for index, condition in enumerate(schema.covariates):
            for value in np.unique(self.settings[:, index][~np.isnan(self.settings[:, index])]):
                name = condition.format_value(value)
                runs = runs_at({condition.name: name}, schema, history.covariates, history.build)[history.kept_runs]
                limited_targets = self.limit.target[self.applies[self.settings[:, index] == value].any(axis=0)]
                unmeasured = np.intersect1d(limited_targets, np.flatnonzero(lacks_target[runs].all(axis=0)))
                if len(unmeasured):
                    raise InputError(
                        f"{schema.targets[unmeasured[0]].name} was never measured at {condition.name} {name}, so it "
                        "cannot be compared with the limit there. Restrict the limit to other seats or conditions."
                    )

    def margins(self, designs: Designs, settings: Array | None = None) -> Array:
        """Return the margins, [designs, settings, points], in all settings or in those with these indices.

        A point that does not apply has an infinite margin.
        """
        settings = np.arange(len(self.settings)) if settings is None else settings
        spectra = self.question.variants.spectra_under(designs, self.settings[settings])
        return np.where(self.applies[settings], self.limit.level - self.limit.levels(spectra), np.inf)

    def table(self, design: Designs) -> pd.DataFrame:
        """Return the table of `Variant.against` for one design."""
        schema = self.question.fitted.schema
        rows = []
        for setting, (limit, margins, is_met) in zip(self.settings, self._outcomes(design), strict=True):
            conditions = {
                covariate.name: covariate.decode(setting[[index]])[0]
                for index, covariate in enumerate(schema.covariates)
                if not np.isnan(setting[index])
            }
            for target in np.unique(limit.target[np.isfinite(margins)]):
                worst = np.argmin(np.where(limit.target == target, margins, np.inf))
                results = {
                    "probability": is_met[:, limit.target == target].all(axis=1).mean(),
                    "margin": margins[worst],
                    "worst": limit.name[worst],
                    "worst_freq": limit.freq[worst, 1],  # Column 1 is the centre, between the two edges.
                    "weighting": limit.weighting[worst],
                }
                condition_columns = {
                    f"condition {name}" if name in (*results, "target") else name: value
                    for name, value in conditions.items()
                }
                rows.append({"target": schema.targets[target].name, **condition_columns, **results})
        return pd.DataFrame(rows)

    def probability(self, design: Designs) -> float:
        """Return the probability of meeting the limit everywhere, if a run has the same error in all settings."""
        is_met_by_setting = [is_met.all(axis=1) for _, _, is_met in self._outcomes(design)]
        return float(np.all(is_met_by_setting, axis=0).mean())

    def _outcomes(self, design: Designs) -> Iterator[tuple[Limit, Array, Array]]:
        """Compare one design with the limit, one setting at a time so that only its points are in memory.

        Yields:
            The points that apply in the setting, their margins, [points], and whether each run that was drawn from the
            posterior meets them, [draws, points].
        """
        variants = self.question.variants
        mean = variants.spectra(design)[0]
        runs = variants.draw_runs(design)
        for effect, applies in zip(variants.condition_effects(self.settings), self.applies, strict=True):
            limit = self.limit.select(applies)
            yield limit, limit.level - limit.levels(mean + effect), limit.levels(runs + effect) <= limit.level
