"""What the sensors would show on a variant that has not been driven, so that any model can predict it."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Self

import numpy as np
from scipy.ndimage import gaussian_filter1d

from rnbench.data import Array, Dataset, Schema
from rnbench.data.cross_spectra import CrossSpectra, as_real, from_real
from rnbench.models.design_only.impedance import Impedances
from rnbench.models.paths.layout import Layout
from rnbench.preprocessing.condition_effects import ConditionFeatures, apply, regression
from rnbench.preprocessing.imputation import filled
from rnbench.preprocessing.preparation import covariate_columns, covariate_values
from rnbench.utils.states import prefixed, section

_PENALTIES = np.array([1e-3, 0.1, 1, 3, 10, 30, 1e6])  # builds' worth
_REACH = 2.0  # lines
_MOST_PHASE_RUNS = 64


def responses_of(schema: Schema) -> Array:
    """The places of the inputs that are known only once a build has been driven."""
    return np.flatnonzero([not channel.is_design for channel in schema.channels])


@dataclass(frozen=True)
class Responses:
    """Each is its mean under the conditions, plus what its impedance does, plus a straight line in the design."""

    impedances: Impedances  # of those in dB
    tables: Array  # [inputs, lines]: the mean, which stands in for a table that is missing
    conditions: ConditionFeatures
    means: tuple[Array, Array]
    columns: Array  # of the factors, as in a `Preparation`
    centre: Array  # [springs + columns]
    slopes: Array  # [springs + columns, responses, lines]
    phase: CrossSpectra  # one row of the usual coherencies, of no channels if the training runs had none

    @classmethod
    def of(cls, measured: Dataset) -> Self:
        known = measured.representatives()
        train, own = filled(known, known), responses_of(measured.schema)
        conditions, build = ConditionFeatures.chosen(train), np.unique(train.group, return_inverse=True)[1]
        features, first = conditions.of(train), np.unique(build, return_index=True)[1]
        member = build == np.arange(len(first))[:, None]

        def by_build(levels: Array) -> Array:
            left = levels - apply(regression(features, levels), features)
            return np.tensordot(member / member.sum(axis=1, keepdims=True), left, 1)

        in_db, builds = np.array([train.channels[index].in_db for index in own], dtype=bool), train.take(first)
        impedances, left = Impedances.of(builds, own[in_db], by_build(train.X[:, own])[:, in_db]), train.X[:, own]
        left[:, in_db] -= impedances.levels(builds.X)[build]
        columns = covariate_columns(train)
        columns = columns[np.isin(columns[:, 0], train.schema.factors)]
        design = _design(builds, impedances, columns)
        slopes = _slopes(design - design.mean(axis=0), by_build(left))
        means = regression(features, left - np.tensordot(design - design.mean(axis=0), slopes, 1)[build])
        return cls(
            impedances, train.X.mean(axis=0), conditions, means, columns, design.mean(axis=0), slopes, _phase(measured)
        )

    def __call__(self, samples: Dataset) -> Dataset:
        """The samples with predicted responses, whatever their own were."""
        own, sensors = responses_of(samples.schema), self.impedances.springs.sensors
        samples = samples.replace(X=np.where(np.isnan(samples.X), self.tables, samples.X), cross=None)
        design = _design(samples, self.impedances, self.columns) - self.centre
        moved = self.impedances.levels(samples.X)
        samples.X[:, own] = apply(self.means, self.conditions.of(samples)) + np.tensordot(design, self.slopes, 1)
        samples.X[:, sensors] += moved
        return (
            samples.replace(cross=self.phase.take(np.zeros(len(samples), int))) if len(self.phase.channels) else samples
        )

    def state(self) -> dict[str, Array]:
        impedances = vars(self.impedances) | {"shape": as_real(self.impedances.shape)}
        state = {name: vars(self)[name] for name in ("tables", "columns", "centre", "slopes")}
        state |= prefixed("springs", vars(impedances.pop("springs"))) | prefixed("impedances", impedances)
        state |= prefixed("conditions", self.conditions.state()) | prefixed("phase", self.phase.arrays())
        return state | {"usual": self.means[0], "means": self.means[1]}

    @classmethod
    def restored(cls, state: Mapping[str, Array]) -> Self:
        springs = Layout(**{field.name: state[f"springs/{field.name}"] for field in fields(Layout)})
        impedances = Impedances(
            springs, **section("impedances", state) | {"shape": from_real(state["impedances/shape"])}
        )
        conditions, means = ConditionFeatures.restored(section("conditions", state)), (state["usual"], state["means"])
        own = {name: state[name] for name in ("tables", "columns", "centre", "slopes")}
        phase = CrossSpectra.restored(section("phase", state))
        return cls(impedances=impedances, conditions=conditions, means=means, phase=phase, **own)


def _design(samples: Dataset, impedances: Impedances, columns: Array) -> Array:
    parts = np.log(impedances.springs.stiffness(samples.X)).mean(axis=1)
    return np.hstack([parts, covariate_values(samples, columns)])


def _slopes(design: Array, left: Array) -> Array:
    """Ridge regression of `left[builds, responses, lines]`. Builds left out choose each response's penalty."""
    # Tables that only scatter are not blown up: 0.03 is a quarter of a decibel.
    gain = 1 / np.hypot(design.std(axis=0), 0.03) / np.sqrt(max(1, design.shape[1] / 4))
    rows, sizes, axes = np.linalg.svd(design * gain, full_matrices=False)
    smooth, errors = gaussian_filter1d(left, _REACH), []
    projected = np.tensordot(rows.T, smooth, 1)
    for kept in sizes**2 / (sizes**2 + _PENALTIES[:, None]):
        leverage = (rows**2 @ kept + 1 / len(rows))[:, None, None]
        guess = (np.tensordot(rows * kept, projected, 1) - leverage * smooth) / np.maximum(1 - leverage, 1e-9)
        errors.append(np.sum((left - guess) ** 2, axis=(0, 2)))
    gains = sizes[:, None] / (sizes[:, None] ** 2 + _PENALTIES[np.argmin(errors, axis=0)])
    return np.tensordot(gain[:, None] * axes.T, gains[..., None] * projected, 1)


def _phase(train: Dataset) -> CrossSpectra:
    """Of the sensors that were recorded in most runs."""
    cross = train.cross or CrossSpectra.absent(len(train), len(train.freq))
    sensors = cross.channels[cross.recorded.mean(axis=0) >= 0.5]
    if not len(sensors) or not len(rows := cross.complete(sensors)):
        return CrossSpectra.absent(1, len(train.freq))
    return CrossSpectra.of([cross.usual(rows[:: 1 + len(rows) // _MOST_PHASE_RUNS], sensors)], 1, sensors)
