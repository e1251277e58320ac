"""Predicts variants that have not been built: their spectra, the effects of changes, and what a run would measure.

All of these come from one posterior for each target (a response channel, such as a microphone), so they agree with each
other. A design gives the parts and design factors of a variant. A setting gives the conditions of a run, such as its
speed, as values of the schema's covariates, with NaN for all others. The axis `target bands` has every band of every
target.

A build is one prototype, and a run is one measurement of it. A part's tables are the input channels that hold its
stiffness or damping, and its level is their mean in dB. The posterior also uses the fitted model's own predictions,
unless the model is a plugin or the data has no parts. `table_shapes` explains how a design with tables of its own is
predicted.

`fitted.history` is what the model keeps of its builds and runs. Its `settings` are the levels of the builds' parts, and
have nothing to do with the settings above. A cause is a part, a design factor or a condition, and a point holds the
standardised values of a design's causes.
"""

import hashlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from rnbench.data import Array, Dataset
from rnbench.data.bands import BandWeights, quick_band_levels
from rnbench.data.parts import design_channels, part_levels, tables_of_parts
from rnbench.preprocessing.condition_effects import ConditionFeatures, ConditionRegression
from rnbench.preprocessing.scaling import reciprocal
from rnbench.surrogate.causes import PART_UNIT_DB
from rnbench.surrogate.designs import Designs
from rnbench.surrogate.fitted_model import FittedModel
from rnbench.surrogate.posterior.spectrum import END_OF_CAMPAIGN, antithetic_normals
from rnbench.surrogate.table_shapes import TableShapes
from rnbench.surrogate.target_posteriors import TargetPosterior


class Variants:
    """The posteriors of all targets under some conditions.

    Args:
        fitted: The model.
        at: The values of the conditions that were asked for, by their indices among the covariates.
        chosen: A mask of the training runs that had those values, [runs]. The answers are averages over them.
    """

    def __init__(self, fitted: FittedModel, at: Mapping[int, float], chosen: Array) -> None:
        self.fitted = fitted
        self.at = at
        self.chosen = chosen
        self._targets = range(len(fitted.schema.targets))
        self._model_spectra_by_design: dict[tuple[int | None, bytes], Array] = {}

    def of_target(self, target: int) -> TargetPosterior:
        """Return the posterior of the target with this index. The model keeps it for later questions."""
        key = (target, self.chosen.tobytes())
        if key not in self.fitted.posteriors:
            self.fitted.posteriors[key] = TargetPosterior.of(self.fitted, target, self.chosen)
        posterior: TargetPosterior = self.fitted.posteriors[key]
        return posterior

    @cached_property
    def shapes(self) -> TableShapes:
        """The shapes of the builds' tables."""
        return TableShapes(self.fitted)

    def spectra(self, designs: Designs, model: Array | None = None) -> Array:
        """Return the posterior mean in dB, [designs, targets, lines].

        `model` has the fitted model's own spectra in the same shape. By default, they are predicted from the designs.
        """
        return np.stack([self._mean(target, designs, model) for target in self._targets], axis=1)

    def spectra_under(self, designs: Designs, settings: Array) -> Array:
        """Return the posterior mean under each of some settings, [designs, settings, targets, lines]."""
        return np.asarray(self.spectra(designs)[:, None] + self.condition_effects(settings))

    def condition_effects(self, settings: Array) -> Array:
        """Return what each setting adds to the posterior mean in dB, [settings, targets, lines]."""
        schema = self.fitted.schema
        if not len(self._condition_features.terms):
            return np.zeros((len(settings), len(schema.targets), len(schema.freq)))
        return self._condition_regression.predict(self._features_of(settings))

    def levels(self, designs: Designs, targets: Sequence[int]) -> Array:
        """Return the band levels of the posterior mean in dB, [designs, bands of these targets]."""
        return np.hstack([self._band_levels(target, self._mean(target, designs)) for target in targets])

    def draw_spectra(self, design: Designs) -> Array:
        """Draw the true spectra of one design, without the scatter of a run, [draws, targets, lines]."""
        return np.stack([self._draw(target, design) for target in self._targets], axis=1)

    def draw_effects(self, start: Designs, designs: Designs) -> Iterator[Array]:
        """Yield draws of the change in dB of every band from one start to each design, [draws, target bands]."""
        before = np.hstack([self._band_levels(target, self._draw(target, start)) for target in self._targets])
        for row in range(len(designs)):
            after = [self._draw_levels_after(target, start, designs.take([row])) for target in self._targets]
            yield np.hstack(after) - before

    def draw_runs(self, design: Designs, model: Array | None = None, time: float = END_OF_CAMPAIGN) -> Array:
        """Draw what one run of a new build of one design would measure, [draws, targets, lines].

        Args:
            design: The design.
            model: As for `spectra`.
            time: When it is tested, in standard deviations from the middle of the campaign.
        """
        draws = []
        for target, normals in enumerate(self._correlated_normals):
            method = partial(self.of_target(target).posterior.draw_runs, time=time, normals=normals)
            draws.append(self._with_spread(target, design, self._evaluate(method, target, design, model)))
        return np.stack(draws, axis=1)

    def samples(self, designs: Designs) -> Dataset:
        """Return the designs as inputs for the fitted model, under the conditions `at`.

        The tables are the designs' own, or else those of `designs.build`, or else the mean ones. They are scaled to
        each design's levels. All other channels have their training mean.
        """
        schema = self.fitted.schema
        history = self.fitted.history
        X = self.fitted.training.mean[None].repeat(len(designs), axis=0)
        if designs.build is not None:
            X[:, design_channels(schema)] = history.tables[designs.build]
        # The designs' levels are relative to `centre`, which is the average build.
        shifts = history.centre + designs.parts - part_levels(schema, X[:1])  # in dB, [designs, parts]
        changes = self.shapes.change(designs)
        for tables, shift in zip(tables_of_parts(schema), shifts.T, strict=True):
            changes[:, tables] += shift[:, None, None]
        for index, change in zip(design_channels(schema), changes.swapaxes(0, 1), strict=True):
            X[:, index] = X[:, index] + change if schema.channels[index].in_db else X[:, index] * 10 ** (change / 20)
        covariates = designs.covariates.copy()
        covariates[:, list(self.at)] = list(self.at.values())
        return Dataset.from_arrays({"X": X, "covariates": covariates}, schema)

    def _arguments(self, target: int, designs: Designs, model: Array | None = None) -> tuple[Array, Array | None]:
        """Return what the methods of a posterior take: the points, and the fitted model's spectra if it is used."""
        points = self.of_target(target).causes.points(designs)
        if not self.fitted.predicts_designs:
            return points, None
        return points, (self._model_spectra(designs) if model is None else model)[:, target]

    def _evaluate(
        self, method: Callable[[Array, Array | None], Array], target: int, designs: Designs, model: Array | None = None
    ) -> Array:
        """Call a method of the posterior, with each line at the levels that the designs' tables have there."""
        if designs.tables is None:
            return method(*self._arguments(target, designs, model))
        # The fitted model sees the whole tables, so its spectra stay the same whatever level the process is given.
        if model is None and self.fitted.predicts_designs:
            model = self._model_spectra(designs)

        def with_levels_changed(change: Array) -> Array:
            return method(*self._arguments(target, replace(designs, parts=designs.parts + change), model))

        return self.shapes.reshaping(designs).at_each_line(with_levels_changed)

    def _mean(self, target: int, designs: Designs, model: Array | None = None) -> Array:
        return self._evaluate(self.of_target(target).posterior.mean, target, designs, model)

    def _draw(self, target: int, design: Designs, start: Designs | None = None) -> Array:
        """Draw the true spectrum of one design, [draws, lines]. With a `start`, they belong with the draws of that."""
        posterior = self.of_target(target).posterior

        def draw_after_start(point: Array, model: Array | None) -> Array:
            assert start is not None
            start_point, start_model = self._arguments(target, start)
            models = None if model is None or start_model is None else np.vstack([start_model, model])
            return posterior.draw(np.vstack([start_point, point]), models)

        draws = self._evaluate(posterior.draw if start is None else draw_after_start, target, design)
        return self._with_spread(target, design, draws)

    def _with_spread(self, target: int, design: Designs, draws: Array) -> Array:
        """Add to the draws of one design, [draws, lines], the unknown effect of an untested ratio between axes.

        The spread is the standard deviation in dB of a part's change of shape over its axes, [parts, lines]. Its effect
        is the spread, times the sensitivity of the spectrum to the part's level, times a standard normal number.
        """
        if design.tables is None:
            return draws
        spread = self.shapes.reshaping(design).spread[0]
        plain = replace(design, tables=None)
        # The numbers are dealt out by name, so that the order of the parts changes nothing.
        rank_by_name = np.argsort(np.argsort(self.fitted.about.parts))
        normals = antithetic_normals(np.random.default_rng(4), len(spread), 1)[rank_by_name]
        for part in np.flatnonzero(spread.any(axis=1)):
            # The sensitivity is drawn as the effect of a step towards the average build, where the builds say most.
            step = -np.copysign(PART_UNIT_DB, design.parts[0, part]) * np.eye(len(spread))[[part]]
            effects = self._draw(target, plain.changed(step), plain) - self._draw(target, plain)
            draws += normals[part] * spread[part] * effects / PART_UNIT_DB
        return draws

    def _draw_levels_after(self, target: int, start: Designs, design: Designs) -> Array:
        """Draw one target's band levels after a change. A cause may have no effect, and its change is then undone."""
        spectra = self._draw(target, design, start)
        changed, undone = self._with_each_undone(target, start, design)
        means = self._mean(target, design.followed_by(undone))
        effect_of_each = (means[0] - means[1:]).astype(spectra.dtype)  # [changed causes, lines]
        has_no_effect = self.of_target(target).posterior.inactive[:, changed]  # [draws, changed causes]
        spectra -= has_no_effect.astype(spectra.dtype) @ effect_of_each
        return self._band_levels(target, spectra)

    def _with_each_undone(self, target: int, start: Designs, design: Designs) -> tuple[Array, Designs]:
        """Extend `Causes.with_each_undone`, which compares only levels, to a design with tables of its own."""
        causes = self.of_target(target).causes
        if design.tables is None:
            return causes.with_each_undone(start, design)
        # A level of NaN differs from any other, so a reshaped part counts as changed even if it keeps its level.
        is_reshaped = self.shapes.reshaping(design).is_reshaped
        changed, undone = causes.with_each_undone(
            start, replace(design, parts=np.where(is_reshaped, np.nan, design.parts))
        )
        # A part that is back at the start also loses its own tables.
        tables = design.tables.repeat(len(undone), axis=0)
        for part, tables_of_part in enumerate(tables_of_parts(self.fitted.schema)):
            tables[np.ix_(undone.parts[:, part] == start.parts[0, part], tables_of_part)] = np.nan
        parts = np.where(np.isnan(undone.parts), design.parts, undone.parts)
        return changed, replace(undone, parts=parts, tables=tables)

    def _band_levels(self, target: int, spectra: Array) -> Array:
        """Sum spectra to bands. The posterior of a model without spectra already has bands in place of lines."""
        return quick_band_levels(self._band_weights[target], spectra) if self.fitted.has_spectra else spectra

    @cached_property
    def _band_weights(self) -> list[BandWeights]:
        return [self.fitted.schema.of_target(target).band_weights for target in self._targets]

    def _model_spectra(self, designs: Designs) -> Array:
        """Return the fitted model's spectra, [designs, targets, lines]. Each design is predicted only once."""
        cache = self._model_spectra_by_design
        keys = [(designs.build, row.tobytes()) for row in np.hstack([designs.parts, designs.covariates])]
        if designs.tables is not None:
            changes = self.shapes.change(designs)
            keys = [(build, values + _digest(change)) for (build, values), change in zip(keys, changes, strict=True)]
        new_rows = [row for row, key in enumerate(keys) if key not in cache]
        if new_rows:
            spectra = self.fitted.unbuilt_spectra(self.samples(designs.take(new_rows)))
            cache |= zip([keys[row] for row in new_rows], spectra, strict=True)
        return np.array([cache[key] for key in keys])

    @cached_property
    def _condition_features(self) -> ConditionFeatures:
        """The functions of the conditions that help to predict the training runs that the model has kept whole."""
        known = self.fitted.known
        return ConditionFeatures.select(known) if known.block_count > 1 else ConditionFeatures.of_single_build(known)

    def _features_of(self, settings: Array) -> Array:
        no_inputs = np.empty((len(settings), 0, len(self.fitted.schema.freq)))
        samples = Dataset.from_arrays({"X": no_inputs, "covariates": settings}, self.fitted.schema)
        return self._condition_features.evaluate(samples)

    @cached_property
    def _condition_regression(self) -> ConditionRegression:
        """A regression on the conditions, of each chosen run's spectrum minus the posterior mean for its build.

        The spectra themselves would not do: a part that changed along with a condition would then count twice.
        """
        history = self.fitted.history
        schema = self.fitted.schema
        has_all_parts = ~np.isnan(history.settings.sum(axis=1))
        is_used = (self.chosen & has_all_parts[history.build])[history.kept_runs]
        runs = history.kept_runs[is_used]
        builds, build_of_run = np.unique(history.build[runs], return_inverse=True)
        residuals = (
            history.spectra[is_used] - self.spectra(Designs.of_builds(history, schema).take(builds))[build_of_run]
        )
        features = self._features_of(history.covariates[runs, : len(schema.covariates)])
        regression = ConditionRegression.fit(features, residuals)
        regression.coefficients[0] = 0  # The intercept is cleared, so that average conditions add nothing.
        return regression

    @cached_property
    def _correlated_normals(self) -> Array:
        """Standard normal numbers, [targets, draws, lines], that are correlated as the targets' held-out errors are.

        Each group of cosine coefficients has its own correlation. The overall level is usually much alike at all seats,
        and fine detail is not.
        """
        schema = self.fitted.schema
        # The held-out errors as coefficients of cosines along frequency, [targets, builds, coefficients].
        errors = np.zeros((len(self._targets), len(self.fitted.about.builds), len(schema.freq)))
        for target in self._targets:
            posterior = self.of_target(target).posterior
            errors[target, self.of_target(target).builds] = posterior.basis.coefficients(posterior.errors)
        # The numbers are dealt out by name, so that the order of the targets changes nothing.
        rank_by_name = np.argsort(np.argsort([target.name for target in schema.targets]))
        independent = antithetic_normals(np.random.default_rng(0), len(self._targets), len(schema.freq))[rank_by_name]

        split = self.of_target(0).posterior.basis.split
        correlated = []
        for group_errors, group_normals in zip(split(errors), split(independent), strict=True):
            rows = group_errors.reshape(len(errors), -1)
            rows = rows * reciprocal(np.linalg.norm(rows, axis=1, keepdims=True))
            correlation = np.where(np.eye(len(rows)), 1, rows @ rows.T)
            eigenvalues, eigenvectors = np.linalg.eigh(correlation)
            square_root = eigenvectors * np.sqrt(eigenvalues.clip(0)) @ eigenvectors.T
            correlated.append(np.tensordot(square_root, group_normals, 1))
        return np.concatenate(correlated, axis=-1)


def _digest(change: Array) -> bytes:
    """Identify a change of shape. It is empty if there is none."""
    return hashlib.sha256(change.tobytes()).digest() if change.any() else b""
