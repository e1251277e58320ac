"""What `whatif` and `suggest` have in common: a model, the build to start from, and the conditions to answer for.

A build is one prototype, and a design is a set of parts and design factors that may not have been built. A condition
says how a run was driven, such as its speed. Conditions and design factors are the schema's covariates. A target is a
response channel, usually a microphone, and the axis `target bands` has every frequency band of every target.

A change is estimable if the measured builds can separate its effect from other causes. A part's tables give its
stiffness or damping against frequency. A design is reshaped if its tables differ by more than a scale factor from those
that the model assumes.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from rnbench.data import Array
from rnbench.data.covariates import set_points, snap_to_nearest
from rnbench.decisions.estimability import Estimability, is_estimable
from rnbench.decisions.requests import covariate_values, index_of, runs_at
from rnbench.decisions.shape_notes import notes_with_shapes
from rnbench.surrogate.designs import Designs
from rnbench.surrogate.fitted_model import FittedModel
from rnbench.surrogate.history import FEWEST_BUILDS
from rnbench.surrogate.intervals import CONFIDENCE
from rnbench.surrogate.variants import Variants
from rnbench.utils.errors import InputError

NO_EFFECT_DB = 1e-4  # Effects that are smaller than this are rounding errors.


@dataclass(frozen=True)
class Answers:
    """What some designs would change. Each array is [designs, target bands].

    Attributes:
        effect: The change from the start in dB. It is NaN where the builds cannot estimate it.
        low: The lower end of its 90 % credible interval.
        high: The upper end.
        note: Why there is no estimate, or that it is an extrapolation.
    """

    effect: Array
    low: Array
    high: Array
    note: Array


class Question:
    """A fitted model with a starting build and the conditions to answer for. It estimates the effects of changes.

    Args:
        fitted: The model.
        build: The name of the build to start from. Without one, the start is the average build.
        at: Values of conditions by name. The answers are averaged over all others.

    Attributes:
        start: The design to start from.
        start_name: Its name, for readers.
        variants: Predicts the spectra of designs under the conditions, from a Gaussian process for each target.
    """

    def __init__(self, fitted: FittedModel, build: str | None, at: Mapping[str, Any] | None) -> None:
        _check_answerable(fitted)
        history = fitted.history
        schema = fitted.schema
        self.fitted = fitted
        self.start = Designs.average(history, schema)
        self.start_name = "the average build"
        if build is not None:
            index = index_of("build", build, fitted.about.builds)
            self.start = replace(Designs.of_builds(history, schema).take([index]), build=index)
            self.start_name = fitted.about.builds[index]
            if np.isnan(self.start.parts).any():
                raise InputError(
                    f"A part of {build} has no table, so changes cannot start from it. Choose another build."
                )
        chosen_runs = runs_at(at or {}, schema, history.covariates, history.build)
        self.variants = Variants(fitted, covariate_values("condition", at or {}, schema), chosen_runs)

    @property
    def conditions(self) -> str:
        """The conditions that it answers for, in words. It is empty if the data has none."""
        covariates = self.fitted.schema.covariates
        chosen = [
            f"{covariates[index].name} {covariates[index].format_value(value)}"
            for index, value in self.variants.at.items()
        ]
        if chosen:
            return f"At {', '.join(chosen)}"
        return "Averaged over the tested conditions" if self.fitted.schema.conditions else ""

    @cached_property
    def settings(self) -> Array:
        """Each tested combination of set points that is asked about, [settings, covariates].

        A set point is a value that a condition was set to, such as 80 km/h. All other covariates are NaN.
        """
        history = self.fitted.history
        schema = self.fitted.schema
        # Infinity stands in for NaN here, because `np.unique` treats rows with NaN as all different.
        values = np.full((len(history.build), len(schema.covariates)), np.inf)
        for index in schema.conditions:
            points = set_points(schema.covariates[index], history.covariates[:, index], history.build)
            if len(points):
                values[:, index] = snap_to_nearest(history.covariates[:, index], points)
        distinct = np.unique(values[self.variants.chosen & ~np.isnan(values).any(axis=1)], axis=0)
        return np.where(np.isinf(distinct), np.nan, distinct)

    @property
    def test_order(self) -> str:
        """A sentence on where the order of testing came from, which the answers allow for."""
        if not self.fitted.test_order:
            return "The order of testing is not known from dates or numbered builds."
        return f"The answers allow for drift over the order of testing, which was taken from {self.fitted.test_order}."

    def notes(self, designs: Designs) -> Array:
        """Return the `note` of the designs' `Answers`. All bands of one target have the same."""
        by_target = [
            notes_with_shapes(estimability, self.variants.shapes, self.start, designs)
            for estimability in self._estimability
        ]
        return np.array([by_target[target] for target, _ in self.fitted.schema.target_bands], dtype=object).T

    def answers(self, designs: Designs) -> Answers:
        """Estimate the effects of the designs. An answer does not depend on which others are asked for."""
        targets = range(len(self.fitted.schema.targets))
        notes = self.notes(designs)
        effect = self.variants.levels(designs, targets) - self.variants.levels(self.start, targets)
        effect = np.where(is_estimable(notes), effect, np.nan)
        low = effect.copy()
        high = effect.copy()
        # Tables of another shape leave the effect uncertain, even if its estimate is zero.
        is_reshaped = self.variants.shapes.reshaping(designs).is_reshaped.any(axis=1)
        rows = np.flatnonzero((np.abs(effect) > NO_EFFECT_DB).any(axis=1) | is_reshaped)
        for row, draws in zip(rows, self.variants.draw_effects(self.start, designs.take(rows)), strict=True):
            low[row], high[row] = np.quantile(draws, [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2], axis=0)
        # The estimate assumes that every changed part has an effect. If one probably has none, most draws lie nearer
        # to zero, and the interval is extended to the estimate.
        return Answers(effect, np.minimum(low, effect), np.maximum(high, effect), notes)

    @cached_property
    def _estimability(self) -> list[Estimability]:
        """For each target, the judge of which changes are estimable. Sources of prior data add their builds."""
        targets = map(self.variants.of_target, range(len(self.fitted.schema.targets)))
        return [
            Estimability(
                target.causes, target.measurements.builds.time, [source.designs for source in target.sources.values()]
            )
            for target in targets
        ]


def _check_answerable(fitted: FittedModel) -> None:
    if not fitted.bands:
        raise InputError(
            f"The effects of parts are given in dB, but the target's unit is {fitted.schema.target.unit!r}. "
            "Fit the model on levels in dB."
        )
    if fitted.about.unanswerable:
        raise InputError(fitted.about.unanswerable)
    if not fitted.about.parts and not fitted.schema.factors:
        raise InputError(
            "No channel of this model describes a part, and its data has no design factor. Give a part's channels the "
            "quantity `stiffness` or `damping`, and their `part`, or give `factors`, in the manifest or in "
            "rnbench.Dataset. Then fit again."
        )
    if fitted.history.is_empty and not fitted.about.parts:
        raise InputError("A model from an earlier rnbench cannot answer for design factors alone. Fit it again.")
    if fitted.history.is_empty:
        raise InputError(f"Fewer than {FEWEST_BUILDS} builds have each target and every part's table. Add more.")
