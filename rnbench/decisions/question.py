"""What `whatif` and `suggest` have in common: a model, the build to start from, and the conditions to answer for."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri

from rnbench.data import Array
from rnbench.data.covariates import set_points, snap_to_nearest
from rnbench.decisions.doubts import BEYOND, doubts, is_beyond, is_estimable
from rnbench.decisions.requests import covariate_values, index_of, runs_at
from rnbench.stats import holm
from rnbench.surrogate.effects import Designs
from rnbench.surrogate.fitted_model import FittedModel
from rnbench.surrogate.history import FEWEST_BUILDS
from rnbench.surrogate.intervals import CONFIDENCE
from rnbench.surrogate.variants import Variants
from rnbench.utils.errors import InputError

# The shares of tables in which an idle part may pass for one that matters: by all its lines, and by one answer.
_BY_LINES, _BY_ONE_ANSWER = 0.03, 0.05


@dataclass(frozen=True)
class Answers:
    """What some designs would change. Each array is `[designs, target_bands]`.

    Attributes:
        effect: The change from the start, in dB. It is NaN where the builds cannot estimate it.
        margin: Half the width of the effect's interval, in dB.
        note: Why there is no estimate, or that it is an extrapolation.
    """

    effect: Array
    margin: Array
    note: Array


class Question:
    """A fitted model with a starting build and the conditions to answer for. It estimates the effects of changes."""

    def __init__(self, fitted: FittedModel, build: str | None, at: Mapping[str, Any] | None) -> None:
        _check_answerable(fitted)
        history, schema = fitted.history, fitted.schema
        self.fitted, self.start, self.start_name = fitted, Designs.average(history, schema), "the average build"
        if build is not None:
            place = index_of("build", build, fitted.about.builds)
            self.start = replace(Designs.of_builds(history, schema).take([place]), build=place)
            self.start_name = fitted.about.builds[place]
            if np.isnan(self.start.parts).any():
                raise InputError(
                    f"A part of {build} has no table, so changes cannot start from it. Choose another build."
                )
        chosen = runs_at(at or {}, schema, history.covariates, history.build)
        self.variants = Variants(fitted, covariate_values("condition", at or {}, schema), chosen)

    @property
    def conditions(self) -> str:
        """Which it answers for, in words. Empty if the data has none."""
        covariates = self.fitted.schema.covariates
        if at := [
            f"{covariates[index].name} {covariates[index].format_value(own)}" for index, own in self.variants.at.items()
        ]:
            return f"At {', '.join(at)}"
        return "Averaged over the tested conditions" if self.fitted.schema.conditions else ""

    @cached_property
    def settings(self) -> Array:
        """Each tested set of the conditions that is asked about, `[settings, covariates]`. The rest is NaN."""
        history, schema = self.fitted.history, self.fitted.schema
        values = np.full((len(history.build), len(schema.covariates)), np.inf)
        for index in schema.conditions:
            if len(points := set_points(schema.covariates[index], history.covariates[:, index], history.build)):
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
        fitted = self.fitted
        notes_by_target: dict[int, list[str]] = {}
        for index, (target, _) in enumerate(fitted.schema.target_bands):
            if target not in notes_by_target:
                band = self.variants.band(index)
                reasons = doubts(band, fitted.about.parts, self.start, designs, target in fitted.about.by_paths)
                extrapolated = np.where(is_beyond(band, designs), BEYOND, "").tolist()
                notes_by_target[target] = [reason or note for reason, note in zip(reasons, extrapolated, strict=True)]
        return np.array([notes_by_target[target] for target, _ in fitted.schema.target_bands], dtype=object).T

    def answers(self, designs: Designs, separately: bool = False) -> Answers:
        """Estimate the effects of the designs, as one table or `separately` as if each were the only question."""
        effect, deviation = self.variants.effects(self.start, designs)
        notes = self.notes(designs)
        effect = np.where(is_estimable(notes), effect, np.nan)
        changed = designs.parts != self.start.parts
        tables = np.arange(len(designs)).reshape((-1, 1) if separately else (1, -1))
        quantiles = np.concatenate([self._quantiles(effect[rows], deviation[rows], changed[rows]) for rows in tables])
        return Answers(effect, quantiles[:, None] * deviation, notes)

    def _quantiles(self, effect: Array, deviation: Array, changed: Array) -> Array:
        """Return the normal quantile for the intervals of each design in one table.

        Among many answers, some 90 % intervals would blame a part that does nothing. So a part has those only once it
        is shown to matter, by all its lines together or by one answer. Until then its intervals hold all at once.
        """
        idle = self.fitted.history.idle
        level = _BY_ONE_ANSWER / max(1, int(np.count_nonzero(~np.isnan(effect))))
        proven = (2 * ndtr(-np.abs(effect) / (deviation + 1e-300)) < level).any(axis=1)
        matters = (holm(idle.ravel()) < _BY_LINES).reshape(idle.shape).any(axis=0)
        matters |= changed[proven & (changed.sum(axis=1) == 1)].any(axis=0)
        is_established = proven | (changed & matters).any(axis=1)
        return np.asarray(np.where(is_established, ndtri((1 + CONFIDENCE) / 2), -ndtri(level / 2)))


def _check_answerable(fitted: FittedModel) -> None:
    if not fitted.bands:
        raise InputError(
            f"The effects of parts are given in dB, but the target's unit is {fitted.schema.target.unit!r}. "
            "Fit the model on levels in dB."
        )
    if fitted.about.unanswerable:
        raise InputError(fitted.about.unanswerable)
    if not fitted.about.parts:
        raise InputError(
            "No channel of this model describes a part. Give such channels the quantity `stiffness` or `damping`, "
            "and their `part`, in the manifest or in rnbench.Channel. Then fit again."
        )
    if not len(fitted.history.build):
        raise InputError(f"Fewer than {FEWEST_BUILDS} builds have each target and every part's table. Add more.")
