"""Whether variants stay under a limit, at each target and under each set of conditions."""

from functools import cached_property

import numpy as np
import pandas as pd
from scipy.ndimage import gaussian_filter1d

from rnbench.data import Array
from rnbench.data.scaling import reciprocal
from rnbench.decisions.proposals import SAME_SET_POINT, runs_at
from rnbench.decisions.question import Question
from rnbench.errors import InputError
from rnbench.importers.target_curves import Limit, LimitSource, read_limit
from rnbench.inference.effects import Designs
from rnbench.inference.intervals import CONFIDENCE, unbuilt_margins

_DRAWS, _BLENDED, _SHIFT = 1000, 8, 2  # held-out runs in a draw; lines


class Passing:
    def __init__(self, question: Question, limit: LimitSource | Limit) -> None:
        schema, history = question.fitted.schema, question.fitted.history
        self.question, self.limit = question, limit if isinstance(limit, Limit) else read_limit(limit, schema)
        asked = self.limit.conditions
        for index, values in enumerate(asked.T):  # refuses a value that was never tested
            for value in np.unique(values[~np.isnan(values)]):
                at = {schema.covariates[index].name: schema.covariates[index].shown(value)}
                runs_at(at, schema, history.covariates, history.build)
        tolerance = np.where(schema.categorical, 0, SAME_SET_POINT)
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
        """That of `Variant.against`, for one design."""
        schema, limit, rows = self.question.fitted.schema, self.limit, []
        for setting, margins, passed in zip(self.settings, self.margins(design)[0], self._passed(design), strict=True):
            conditions = {
                own.name: own.typed(setting[[index]])[0]
                for index, own in enumerate(schema.covariates)
                if not np.isnan(setting[index])
            }
            for target in np.unique(limit.target[np.isfinite(margins)]):
                worst = np.argmin(np.where(limit.target == target, margins, np.inf))
                found = {"probability": passed[:, limit.target == target].all(axis=1).mean(), "margin": margins[worst]}
                found |= {"worst": limit.name[worst], "worst_freq": limit.freq[worst, 1]}
                own = {
                    f"condition {name}" if name in (*found, "target") else name: value
                    for name, value in conditions.items()
                }
                rows.append({"target": schema.targets[target].name, **own, **found})
        return pd.DataFrame(rows)

    def probability(self, design: Designs) -> float:
        """That of passing everywhere, if its errors under all conditions go together."""
        return float(self._passed(design).all(axis=(0, 2)).mean())

    def run_errors(self, design: Designs) -> Array:
        """`[draws, targets, lines]`: how one run of a design may differ from its prediction."""
        lines, _ = unbuilt_margins(self.question.fitted, self.question.variants.samples(design))
        return np.asarray(self._errors * lines)

    def _passed(self, design: Designs) -> Array:
        """`[settings, draws, points]`."""
        variants, errors = self.question.variants, self.run_errors(design)
        levels = np.array([self.limit.levels(own + errors) for own in variants.spectra_under(design, self.settings)[0]])
        return np.asarray((levels <= self.limit.level) | ~self.holds[:, None])

    @cached_property
    def _errors(self) -> Array:
        """Blends of held-out runs' errors, which keep how lines go together, in units of an interval's margin.

        Few runs span few shapes, so each is also moved by a line or two. Their size is unsure, as in Student's t.
        """
        held_out, rng = self.question.fitted.for_unbuilt.errors.held_out, np.random.default_rng(0)
        runs = np.nan_to_num(
            held_out.spectra * reciprocal(np.sqrt(gaussian_filter1d(np.nanmean(held_out.spectra**2, axis=0), 1.0)))
        )
        draws, builds = np.zeros((_DRAWS, *runs.shape[1:]), np.float32), len(np.unique(held_out.build))
        for _ in range(_BLENDED):
            moved = np.roll(runs, rng.integers(-_SHIFT, _SHIFT + 1), axis=2)[rng.integers(len(runs), size=_DRAWS)]
            draws += moved * rng.choice([-1, 1], (_DRAWS, 1, 1))
        draws /= np.sqrt(rng.chisquare(builds, (_DRAWS, 1, 1)))
        return np.asarray(draws * reciprocal(np.quantile(np.abs(draws), CONFIDENCE)))
