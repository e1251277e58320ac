"""What a model keeps of each build's parts and each run's levels, for what-if answers."""

from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np
import pandas as pd

from rnbench.data import Array, Dataset, Schema
from rnbench.data.covariates import Covariate
from rnbench.data.parts import design_channels, part_channels, part_levels
from rnbench.data.units import could_be_levels
from rnbench.preprocessing.imputation import impute_missing
from rnbench.surrogate.build_order import build_times
from rnbench.surrogate.circumstances import ORDER, Circumstances, factor_by_build
from rnbench.surrogate.relevance import idle_p_values

FEWEST_BUILDS = 5
_DB_LIKE = 3.0  # a part's usual standard deviation
_ROUNDING = 1e-9  # dB²: all that is left if there are as many causes as builds
_MOTIONS = ("acceleration", "displacement", "force")  # responses, which are never held fixed
_VIEWS = 3  # responses that may lend their direction to a band's curvature


def unclear_parts(dataset: Dataset) -> str:
    """Why the parts' values do not say by what factor they changed; empty if they do."""
    for channel, values in zip(dataset.channels, dataset.X.swapaxes(0, 1), strict=True):
        if not channel.is_design or channel.in_db:
            continue
        values = values[~np.isnan(values[:, 0])]
        fix = 'Give it its unit, such as "dB re 1 N/m" or "N/mm", and fit again.'
        if (values <= 0).any():
            return f"The part's channel {channel.name!r} is not in dB, but has values that are not positive. {fix}"
        if not channel.unit and could_be_levels(values):
            return f"The part's channel {channel.name!r} has no unit, and its values may be in dB or not. {fix}"
    return ""


@dataclass(frozen=True)
class History:
    """What each build was made of, and what was heard in each run. Parts and levels are in dB, and NaN if missing."""

    settings: Array  # [builds, parts], about the mean build
    centre: Array  # [parts]: that mean
    time: Array  # [builds]: as `build_times` gives them
    build: Array  # [runs]
    flat: Array  # the channels that hold one number for each run, as when a speed or a tyre is given as a channel
    covariates: Array  # [runs, covariates and then flat channels]
    levels: Array  # [runs, target_bands]
    excitation: Array  # [runs, targets]: how hard the run drove all the responses alike
    metrics: Array  # [target_bands, views, parts, parts]: which changes of parts move the band's lines
    idle: Array  # [targets, parts]: the p-value against a part's doing nothing at all there
    tables: Array  # [builds, design channels, lines]: the mean over each build's runs, in the channels' units

    @classmethod
    def of(cls, dataset: Dataset) -> Self:
        """It is empty if there is nothing that `whatif` could answer."""
        schema, names = dataset.schema, dataset.builds.tolist()
        build = np.searchsorted(names, dataset.group)

        def by_build(values: Array) -> Array:
            return pd.DataFrame(values).groupby(build).mean().to_numpy()

        if not part_channels(schema) or not schema.target_bands or unclear_parts(dataset):
            return cls(*np.empty((len(fields(cls)), 0)))
        settings = by_build(part_levels(schema, dataset.X))
        settings = settings - (centre := np.nanmean(settings, axis=0))
        time, _ = build_times(dataset)
        is_flat = ~np.any(np.ptp(dataset.X, axis=2) > 0, axis=0) & (len(dataset.freq) > 1)
        is_flat &= [not (each.is_design or each.in_db or each.measures in _MOTIONS) for each in dataset.channels]
        flat, covariates = np.flatnonzero(is_flat), np.hstack([dataset.covariates, dataset.X[:, is_flat, 0]])
        run_tables = dataset.X[:, design_channels(schema)]
        tables = by_build(run_tables.reshape(len(dataset), -1)).reshape(len(names), *run_tables.shape[1:])
        levels, unknown = schema.all_levels(dataset.Y), np.empty(0)
        history = cls(settings, centre, time, build, flat, covariates, levels, unknown, unknown, unknown, tables)
        if min(len(np.unique(build[history.runs(index)])) for index in range(history.levels.shape[1])) < FEWEST_BUILDS:
            return cls(*np.empty((len(fields(cls)), 0)))
        moving = [channel.in_db and not channel.is_design for channel in dataset.channels]
        responses = impute_missing(dataset.without_target(), dataset.subsample()).X[:, moving]
        each = [history._insight(dataset, index, responses) for index in range(len(dataset.targets))]
        excitation, metrics, idle = zip(*each, strict=True)
        return replace(
            history, excitation=np.column_stack(excitation), metrics=np.concatenate(metrics), idle=np.array(idle)
        )

    def runs(self, target_band: int) -> Array:
        """Which runs have that level, and are of a build whose parts are all known."""
        return np.asarray(~np.isnan(self.levels[:, target_band] + self.settings.sum(axis=1)[self.build]))

    def factor(self, index: int) -> Array:
        """Each build's value of one of the covariates."""
        return factor_by_build(self.covariates[:, index], self.build)

    def circumstances(self, schema: Schema, runs: Array) -> Circumstances:
        covariates = [*schema.covariates, *(Covariate(schema.channels[index].name, "condition") for index in self.flat)]
        return Circumstances.of(covariates, self.covariates[runs], self.build[runs], self.time)

    def _insight(self, dataset: Dataset, target: int, responses: Array) -> tuple[Array, Array, Array]:
        """What the spectra show for one target: each run's excitation, its bands' metrics, and the parts' `idle`."""
        schema, own = dataset.schema.of_target(target), [index == target for index, _ in dataset.schema.target_bands]
        circumstances = self.circumstances(schema, runs := self.runs(own.index(True)))
        settings = self.settings[circumstances.builds]
        # The order of testing is left to the Gaussian process, which can weigh the evidence for a drift.
        others = [_DB_LIKE * columns for name, columns in circumstances.between.items() if name != ORDER]
        causes = np.hstack([settings - settings.mean(axis=0), *others])
        heard, y, moved = (
            circumstances.by_build(each[runs]) for each in (self.levels[:, own], dataset.Y[:, target], responses)
        )
        weights = _common_level(moved := moved - moved.mean(axis=0))
        common = moved.reshape(len(moved), -1) @ weights
        if _scatter(causes, heard - common[:, None]) >= _scatter(causes, heard) - _ROUNDING:
            weights[:] = common[:] = 0
        slopes = _slopes(causes, np.concatenate([y[:, None], moved], axis=1) - common[:, None, None])[
            : settings.shape[1]
        ]
        metrics = [_metrics(slopes, 10 ** ((y.mean(axis=0) + schema.gains(band)) / 20)) for band in schema.bands]
        idle = idle_p_values(
            settings, np.hstack([settings[:, :0], *circumstances.between.values()]), y - common[:, None]
        )
        return responses.reshape(len(responses), -1) @ weights, np.array(metrics), idle


def blur(settings: Array) -> Array:
    """For each part, the sum of squares in dB² that could be mere error in measuring it."""
    return np.asarray(1 + 0.05 * np.sum(settings**2, axis=0))


def _slopes(settings: Array, values: Array) -> Array:
    inverse = np.linalg.solve(settings.T @ settings + np.diag(blur(settings)), settings.T)
    return np.tensordot(inverse, values, 1)


def _scatter(settings: Array, values: Array) -> float:
    """What a straight line in the parts leaves unexplained."""
    return float(np.var(values - settings @ np.linalg.lstsq(settings, values)[0], axis=0).sum())


def _common_level(responses: Array) -> Array:
    """Weights on the responses' lines that give the level common to all, from the lines that the parts move least."""
    lines, common = responses.reshape(len(responses), -1), np.zeros(len(responses))
    weights, varies = np.zeros(lines.shape[1]), lines.std(axis=0) > 1e-6
    for _ in range(4 if varies.any() else 0):
        weights = varies * (np.var(lines - common[:, None], axis=0) + 1e-6) ** -2.0
        weights /= weights.sum()
        common = lines @ weights
    return weights


def _metrics(slopes: Array, loudness: Array) -> Array:
    """From `slopes[parts, target and responses, lines]`. The first is each part's relevance to the target."""
    target, *responses = np.einsum("pcl,qcl,l->cpq", slopes, slopes, loudness / loudness.sum())
    # A response shows cleanly which blend of parts shifts a resonance. A part at its optimum has no slope to show.
    liveliest, all_alike = sorted(responses, key=np.trace, reverse=True)[:_VIEWS], np.eye(len(slopes))
    return np.array([np.diag(target.diagonal()), *liveliest, all_alike])
