"""Whether variants stay under a limit, at each target and under each set of conditions."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.ndimage import gaussian_filter1d

from rnbench.data import Array
from rnbench.decisions.question import Question
from rnbench.decisions.requests import SET_POINT_TOLERANCE, runs_at
from rnbench.io.limit_files.limit import Limit, LimitSource, read_limit
from rnbench.preprocessing.scaling import reciprocal
from rnbench.surrogate.effects import Designs
from rnbench.surrogate.intervals import CONFIDENCE, unbuilt_margins
from rnbench.utils.errors import InputError

_DRAWS, _BLENDED, _SHIFT = 1000, 8, 2  # held-out runs in a draw; lines


class Passing:
    """Compares designs with a limit curve, under each tested set of conditions that the limit applies to."""

    def __init__(self, question: Question, limit: LimitSource | Limit) -> None:
        schema, history = question.fitted.schema, question.fitted.history
        self.question, self.limit = question, limit if isinstance(limit, Limit) else read_limit(limit, schema)
        asked = self.limit.conditions
        for index, values in enumerate(asked.T):  # refuses a value that was never tested
            for value in np.unique(values[~np.isnan(values)]):
                at = {schema.covariates[index].name: schema.covariates[index].format_value(value)}
                runs_at(at, schema, history.covariates, history.build)
        tolerance = np.where(schema.categorical, 0, SET_POINT_TOLERANCE)
        holds = (np.isnan(asked) | np.isclose(asked, question.settings[:, None], rtol=tolerance)).all(axis=2)
        if not holds.any():
            raise InputError("The limit holds for none of the conditions that were asked about. Ask for others.")
        self.settings, self.holds = question.settings[holds.any(axis=1)], holds[holds.any(axis=1)]  # [settings, points]

    def margins(self, designs: Designs, settings: Array | None = None) -> Array:
        """`[designs, settings, points]`: how far each predicted level is under the limit; infinite where none holds."""
        settings = np.arange(len(self.settings)) if settings is None else settings
        spectra = self.question.variants.spectra_under(designs, self.settings[settings])
        return np.where(self.holds[settings], self.limit.level - self.limit.levels(spectra), np.inf)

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
                    "worst_freq": limit.freq[worst, 1],
                    "weighting": limit.weighting[worst],
                }
                condition_columns = {
                    f"condition {name}" if name in (*results, "target") else name: value
                    for name, value in conditions.items()
                }
                rows.append({"target": schema.targets[target].name, **condition_columns, **results})
        return pd.DataFrame(rows)

    def probability(self, design: Designs) -> float:
        """Return the probability of meeting the limit everywhere, if a run has the same error in all conditions."""
        is_met_by_setting = [is_met.all(axis=1) for _, _, is_met in self._outcomes(design)]
        return float(np.all(is_met_by_setting, axis=0).mean())

    def run_errors(self, design: Designs) -> Array:
        """`[draws, targets, lines]`: how one run of a design may differ from its prediction."""
        lines, _ = unbuilt_margins(self.question.fitted, self.question.variants.samples(design))
        return np.asarray(self._errors * lines)

    def _outcomes(self, design: Designs) -> Iterator[tuple[Limit, Array, Array]]:
        """Compare one design with the limit, one setting at a time so that only its points are in memory.

        Yields:
            The points that apply in the setting, their margins in dB, [points], and whether a simulated run meets
            them, [draws, points].
        """
        errors = self.run_errors(design)
        spectra_by_setting = self.question.variants.spectra_under(design, self.settings)[0]
        for spectra, applies in zip(spectra_by_setting, self.holds, strict=True):
            limit = self.limit.select(applies)
            yield limit, limit.level - limit.levels(spectra), limit.levels(spectra + errors) <= limit.level

    @cached_property
    def _errors(self) -> Array:
        """Bootstrap the errors of one run, [draws, targets, lines], in units of the prediction interval's margin.

        A draw sums held-out residuals with random signs, which keeps the correlation between lines and targets. The
        residuals are also shifted by a few lines, because few runs show few shapes. A chi-square scale accounts for the
        uncertainty of their variance, as in Student's t distribution.
        """
        held_out = self.question.fitted.for_unbuilt.errors.held_out
        rng = np.random.default_rng(0)
        variance = gaussian_filter1d(np.nanmean(held_out.spectra**2, axis=0), 1.0)
        residuals = np.nan_to_num(held_out.spectra * reciprocal(np.sqrt(variance)))
        is_measured = np.asarray(~np.isnan(held_out.spectra).all(axis=2))  # [runs, targets]
        run_count, target_count, line_count = residuals.shape
        draws = np.zeros((_DRAWS, target_count, line_count), np.float32)
        for _ in range(_BLENDED):
            # The first and last lines are repeated at the ends of the spectrum.
            lines = (np.arange(line_count) - rng.integers(-_SHIFT, _SHIFT + 1)).clip(0, line_count - 1)
            runs = rng.integers(run_count, size=_DRAWS)
            signs = rng.choice([-1, 1], (_DRAWS, 1))
            for target in np.flatnonzero(is_measured.any(axis=0)):
                # Where a run lacks this target, another run that has it takes its place.
                is_missing = ~is_measured[runs, target]
                target_runs = runs.copy()
                target_runs[is_missing] = rng.choice(np.flatnonzero(is_measured[:, target]), is_missing.sum())
                draws[:, target] += signs * residuals[:, target, lines][target_runs]
        draws /= np.sqrt(rng.chisquare(len(np.unique(held_out.build)), (_DRAWS, 1, 1)))
        return np.asarray(draws * reciprocal(np.quantile(np.abs(draws), CONFIDENCE)))
