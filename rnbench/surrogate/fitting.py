"""Fits a model on all builds, after measuring its error on builds that were held out."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from rnbench import __version__
from rnbench.data import Array, Dataset
from rnbench.data.parts import part_channels
from rnbench.data.splits import FOLDS
from rnbench.fits.data_sources import load_data, source_name, training_data
from rnbench.fits.fit import Fit
from rnbench.fits.jobs import make_jobs, workers_that_fit
from rnbench.fits.protocols import ByFamily, Split
from rnbench.fits.recipes import make_recipe, warn_of_overridden_settings
from rnbench.fits.suite import load_suites
from rnbench.io.output_rules import Outputs
from rnbench.models.contract import Recipe
from rnbench.models.paths.contributions import contributions
from rnbench.models.predictors import Predictor, State
from rnbench.preprocessing import suitability
from rnbench.registry import JUDGING, Model
from rnbench.registry.plugins import load_plugins, running
from rnbench.surrogate.build_order import with_neutral_build_names
from rnbench.surrogate.history import History, unclear_parts
from rnbench.surrogate.model_file import Description, FittedModel, HeldOut, Training, probe_lines, typical_prediction
from rnbench.surrogate.out_of_fold import Trial
from rnbench.utils.errors import InputError, reported_as_input_error

ENOUGH_HELD_OUT = 100  # builds
_CLEAR_GAIN = 0.8  # of the squared error


def fit(
    data: str | Path | Dataset,
    model: str = "auto",
    *,
    out: str | Path | None = None,
    settings: Mapping[str, Any] | None = None,
    seed: int = 0,
    workers: int = 1,
    plugins: Iterable[str | Path] = (),
    force: bool = False,
) -> FittedModel:
    """Fit one model on all builds, with the recipe of the `standard` suite.

    Args:
        data: A dataset, its file or manifest, or a registered dataset's name.
        model: Any name of `rnbench list`.
        out: The file to save it to.
        settings: Changes to the recipe, such as `{"epochs": 50}`.
        seed: The seed of splits, augmentation and training, as in `run`.
        workers: How many cores share the training of a network.
        plugins: Files that register users' components.
        force: Replace `out` although `fit` did not write it from this data.
    """
    if not isinstance(model, str):
        raise InputError('A saved model needs a name. Register it first, as in rnbench.estimator("mine")(Ridge()).')
    load_plugins(plugins)
    suite = load_suites("standard")[1][0]
    recipe = make_recipe(suite, model, settings or {})
    remedy = "To keep the model's values, give them as settings of this fit."
    warn_of_overridden_settings(suite, recipe.learner.model, settings or {}, remedy)
    if workers > 1 and "workers" not in recipe.learner.uses:
        raise InputError(f"--workers shares out the training of a network, and {model} is not one. Leave it out.")
    outputs = Outputs("fit", [source_name(data)], force)
    if out is not None:
        outputs.check(Path(out))
    given = load_data(data)
    named = training_data(given)
    measured, build_names = with_neutral_build_names(named)
    if reason := recipe.learner.cannot_run_on(measured):
        raise InputError(f"The model {model} cannot run on {measured.name}: {reason}.")
    samples = recipe.learner.shown(measured)
    folds = min(FOLDS, math.ceil(ENOUGH_HELD_OUT * FOLDS / samples.block_count))
    trials = [Fit(samples.fingerprint, recipe, Split(JUDGING, fold, seed)) for fold in range(folds)]
    by_family = [
        Fit(samples.fingerprint, recipe, Split("family", n, seed))
        for n in range(ByFamily.possible_splits(samples, FOLDS))
    ]
    final = Fit(samples.fingerprint, recipe, Split(JUDGING, FOLDS, seed, holds_out=False))
    what_failed = f"The model {model} failed"
    runs_user_code = _runs_user_code(recipe)
    with running([recipe.code]), threadpool_limits(1), reported_as_input_error(what_failed, runs_user_code=False):
        with reported_as_input_error(what_failed, runs_user_code):
            trained = _train([*trials, *by_family, final], samples, workers)
        *tried, predictor = (_GuardedPredictor(member, what_failed, runs_user_code) for member in trained)
        trial = Trial(samples, trials, by_family, tried)
        driven, state, unbuilt = trial.driven(), predictor.state(), trial.unbuilt(predictor)
        without_cross = trial.without_cross()
        by_part = contributions(measured)
        mean, history = np.nanmean(samples.X, axis=0), History.of(samples)
        typical = typical_prediction(predictor, mean, samples.schema)
    about = Description(
        model=recipe.name,
        options=dict(recipe.options),
        settings=recipe.resolved,
        seed=final.seed,
        rnbench=__version__,
        data=repr(samples),
        simulated=samples.simulated,
        builds=build_names,
        families=sorted(set(samples.family.tolist()) - {""}),
        parts=list(part_channels(samples.schema)),
        parts_tell_builds=samples.parts_tell_builds,
        unanswerable=unclear_parts(samples),
        notes=suitability.notes(samples),
        findings=suitability.findings(named),
        channels=samples.channels,
        linear_units={
            original.name: original.unit
            for original, converted in zip(given.channels, samples.channels, strict=True)
            if original != converted
        },
        targets=samples.targets,
        freq=samples.freq.tolist(),
        bands=samples.schema.bands_by_target,
        covariates=samples.schema.covariates,
        sensors=samples.cross.channels.tolist() if samples.cross else [],
        built_in=recipe.learner.model.built_in,
        guiding=(guiding := _guiding(unbuilt.errors.held_out) if unbuilt and recipe.learner.model.built_in else []),
        by_paths=[each for each in _by_paths(recipe.learner.model, driven.held_out, without_cross) if each in guiding],
        with_contributions=list(by_part),
    )
    (low, high), tested = ([np.nanmin(own, axis=0), np.nanmax(own, axis=0)] for own in (samples.X, samples.covariates))
    training = Training(mean, low, high, typical, np.array(tested), probe_lines(samples.X))
    fitted = FittedModel(about, state, training, driven, unbuilt, without_cross, history, by_part)
    if out is not None:
        outputs.write({Path(out): fitted.file()})
    return fitted


@dataclass(frozen=True)
class _GuardedPredictor:
    """Reports a failure of the user's model as bad input, and only that."""

    predictor: Predictor
    what_failed: str
    runs_user_code: bool

    def predict(self, samples: Dataset) -> Array:
        with reported_as_input_error(self.what_failed, self.runs_user_code):
            return self.predictor.predict(samples)

    def state(self) -> State:
        with reported_as_input_error(self.what_failed, self.runs_user_code):
            return self.predictor.state()


def _runs_user_code(recipe: Recipe) -> bool:
    """Whether the recipe has a plugin, or passes the user's own values to a built-in factory."""
    model = recipe.learner.model
    has_plugin = not all(component.built_in for component in (model, recipe.loss, recipe.augmentation))
    changes_model = any(value != model.defaults.get(name) for name, value in recipe.options.items())
    return has_plugin or changes_model or bool(recipe.settings.loss.options or recipe.settings.augmentation.options)


def _train(fits: Sequence[Fit], samples: Dataset, workers: int) -> list[Predictor]:
    """In the stacks of a run, and within its limit of memory."""
    jobs, recipe = make_jobs(fits, {samples.fingerprint: samples}), fits[0].recipe
    workers_that_fit(jobs)
    if workers > 1:
        from rnbench.fits.data_parallel import train_in_parallel

        states = zip(train_in_parallel(fits, samples, workers), fits, strict=True)
        return [recipe.learner.restore(state, recipe.options, samples.schema, each.seed) for state, each in states]
    predictors: dict[str, Predictor] = {}
    for stack in (stack for job in jobs for stack in job.stacks):
        trained = recipe.learner.fit_all([each.task(samples) for each in stack])
        predictors |= {each.key: own.predictor for each, own in zip(stack, trained, strict=True)}
    return [predictors[each.key] for each in fits]


def _guiding(unbuilt: HeldOut) -> list[int]:
    """The targets whose unbuilt variants it predicts clearly better than the training mean does."""
    own, mean = (np.nanmean(errors**2, axis=(0, 2)) for errors in (unbuilt.spectra, unbuilt.spectra_of_mean))
    return list(np.flatnonzero(own < _CLEAR_GAIN * mean).tolist())


def _by_paths(model: Model, held_out: HeldOut, without_cross: HeldOut) -> list[int]:
    """The targets for which it rests on the cross-spectra."""
    if not len(without_cross.build):
        return []
    own, other = (np.nanmean(errors.spectra**2, axis=(0, 2)) for errors in (held_out, without_cross))
    return list(np.flatnonzero((own < _CLEAR_GAIN * other) | (model.cross_spectra == "needed")).tolist())
