"""The public function `fit`: it cross-validates one model by build, and then trains it on all builds.

A build is one prototype, a target is a response channel such as a microphone, and a family is a group of related
builds. Builds with the same parts and design factors have one design. A block is a set of builds that cross-validation
keeps together, which is usually those of one design. A recipe is a model with all its settings, and a `Fit` is one
training of it on one split. The posterior is the Gaussian process that answers what-if questions.
"""

import logging
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from rnbench import __version__
from rnbench.data import Array, Dataset
from rnbench.data.part_variants import variants_of_builds
from rnbench.data.parts import part_channels
from rnbench.data.splits import FOLDS
from rnbench.fits.data_sources import load_data, prepare_for_training, source_name
from rnbench.fits.fit import Fit
from rnbench.fits.jobs import make_jobs, max_workers_for_memory
from rnbench.fits.prior_data import Source, as_source_list
from rnbench.fits.protocols import ByFamily, Split
from rnbench.fits.recipes import make_recipe, warn_of_overridden_settings
from rnbench.fits.suite import load_suites
from rnbench.io.output_rules import Outputs
from rnbench.models.contract import Recipe
from rnbench.models.paths.contributions import contributions
from rnbench.models.predictors import Predictor, State
from rnbench.preprocessing import suitability
from rnbench.registry import RANKING_PROTOCOL, Model
from rnbench.registry.plugins import load_plugins, using_recorded_code
from rnbench.surrogate.build_order import with_neutral_build_names
from rnbench.surrogate.fitted_model import FittedModel, predict_mean_input
from rnbench.surrogate.history import FEWEST_BUILDS, FEWEST_TO_CROSS_VALIDATE, History, unclear_parts
from rnbench.surrogate.model_contents import Description, DesignOnly, HeldOut, TrainingSummary, probe_lines
from rnbench.surrogate.out_of_fold import OutOfFold
from rnbench.surrogate.prior_errors import with_errors_by_sources
from rnbench.surrogate.prior_sources import load_sources, with_sources
from rnbench.utils.errors import InputError, reported_as_input_error

log = logging.getLogger(__name__)

_ENOUGH_HELD_OUT_BUILDS = 100  # On large datasets, further folds cost time and add little to the error estimate.
_CLEARLY_LOWER_ERROR = 0.8  # One mean squared error counts as clearly lower than another below this ratio.


def fit(
    data: str | Path | Dataset,
    model: str = "auto",
    *,
    prior: Source | Iterable[Source] = (),
    out: str | Path | None = None,
    settings: Mapping[str, Any] | None = None,
    seed: int = 0,
    workers: int = 1,
    plugins: Iterable[str | Path] = (),
    force: bool = False,
) -> FittedModel:
    """Train one model on all builds, after measuring its error by five-fold cross-validation over the builds.

    Args:
        data: A dataset, its file or manifest, or a registered dataset's name. It needs at least five builds,
            or one with a `prior`.
        model: Any model that `components` lists. It gets the settings of the `standard` suite.
        prior: Data of earlier vehicles and CAE results, each given like `data`. The posterior learns how far to trust
            each. With fewer than three designs the `model` cannot be trained, and the posterior alone predicts.
        out: The file to save the model to.
        settings: Changes to those settings, such as `{"epochs": 50}`.
        seed: The seed of the splits, the augmentation and the training, as in `run`.
        workers: How many cores share the training of a network.
        plugins: Files that register users' own components.
        force: Whether to replace `out` even if `fit` did not write it from this data.

    Returns:
        The fitted model. Its `errors` are those on held-out builds, and its `prior_errors` show what each prior adds.

    Examples:
        >>> import rnbench
        >>> model = rnbench.fit(rnbench.simulate(builds=16), "ridge-per-line")
        >>> model.errors.round(1)
                       rmse  mean_rmse
        band
        spectrum        1.4        2.1
        boom            1.5        2.4
        rumble          0.9        2.0
        cavity          0.9        1.7
        overall dB(A)   0.8        1.7
    """
    load_plugins(plugins)
    recipe = _standard_recipe(model, settings or {})
    if workers > 1 and "workers" not in recipe.learner.capabilities:
        raise InputError(f"--workers shares out the training of a network, and {model} is not one. Leave it out.")
    priors = as_source_list(prior)
    outputs = Outputs("fit", [source_name(data)], force)
    if out is not None:
        outputs.check(Path(out))
    given = load_data(data)
    checked = prepare_for_training(given, fewest_builds=1 if priors else FOLDS)
    sources = load_sources(priors, checked)
    if _is_too_small_to_train(checked):
        log.warning(
            f"Training the model {model} needs {FEWEST_TO_CROSS_VALIDATE} builds of different designs, "
            "so the posterior alone will predict."
        )
        recipe = _standard_recipe("mean", {})
        workers = 1
    what_failed = f"The model {model} failed"
    with reported_as_input_error(what_failed, runs_user_code=False):
        fitted = _cross_validate_and_train(given, checked, recipe, seed, workers, has_prior=bool(sources))
        if sources:
            with threadpool_limits(1):
                fitted = with_errors_by_sources(with_sources(fitted, sources, checked))
    if out is not None:
        outputs.write({Path(out): fitted.to_bytes()})
    return fitted


def _is_too_small_to_train(dataset: Dataset) -> bool:
    return len(dataset.builds) < FOLDS and len(np.unique(dataset.design)) < FEWEST_TO_CROSS_VALIDATE


def _standard_recipe(model: str, settings: Mapping[str, Any]) -> Recipe:
    """Resolve the model's settings: the user's override those of the `standard` suite, which override its defaults."""
    if not isinstance(model, str):
        raise InputError('A saved model needs a name. Register it first, as in rnbench.estimator("mine")(Ridge()).')
    _, (suite,) = load_suites("standard")
    recipe = make_recipe(suite, model, settings)
    remedy = "To keep the model's values, give them as settings of this fit."
    warn_of_overridden_settings(suite, recipe.learner.model, settings, remedy)
    return recipe


def _cross_validate_and_train(
    given: Dataset, checked: Dataset, recipe: Recipe, seed: int, workers: int, has_prior: bool
) -> FittedModel:
    """Fit the model without any prior data. `checked` is the `given` data after its preparation for training."""
    with_cross_spectra, build_names = with_neutral_build_names(checked)
    obstacle = recipe.learner.why_cannot_run_on(with_cross_spectra)
    if obstacle:
        raise InputError(f"The model {recipe.name} cannot run on {given.name}: {obstacle}.")
    # This drops the cross-spectra if the model cannot use them.
    dataset = recipe.learner.usable_data(with_cross_spectra)

    # Each fold holds out `block_count / FOLDS` blocks. On large data, only the first few folds are used.
    enough_folds = math.ceil(_ENOUGH_HELD_OUT_BUILDS * FOLDS / dataset.block_count)
    build_folds = min(FOLDS, dataset.block_count, enough_folds)
    family_folds = ByFamily.possible_splits(dataset, FOLDS)
    is_too_small = _is_too_small_to_train(dataset)
    if is_too_small:  # Only the posterior holds out so few builds, one design at a time.
        build_folds = family_folds = 0
    by_build = [Fit(dataset.fingerprint, recipe, Split(RANKING_PROTOCOL, fold, seed)) for fold in range(build_folds)]
    by_family = [Fit(dataset.fingerprint, recipe, Split("family", fold, seed)) for fold in range(family_folds)]
    # This fit holds nothing out. Its split has the first number that no fold uses.
    on_all_builds = Fit(dataset.fingerprint, recipe, Split(RANKING_PROTOCOL, FOLDS, seed, holds_out=False))
    with using_recorded_code([recipe.code]), threadpool_limits(1):
        *fold_predictors, predictor = _train_guarded([*by_build, *by_family, on_all_builds], dataset, workers)
        out_of_fold = OutOfFold(dataset, by_build, by_family, fold_predictors)
        driven = out_of_fold.from_measured_inputs()
        state = predictor.state()
        design_only = None if is_too_small else out_of_fold.from_design_only()
        without_cross_spectra = out_of_fold.without_cross_spectra()
        path_contributions = contributions(with_cross_spectra)
        fold_of_run = np.unique(dataset.design, return_inverse=True)[1] if is_too_small else out_of_fold.fold_of_run()
        history = History.of(dataset, fold_of_run, fewest_builds=1 if has_prior else FEWEST_BUILDS)
        training = _training_summary(dataset, predictor)

    model = recipe.learner.model
    beat_the_mean = _targets_that_beat_the_mean(design_only) if design_only and model.built_in else []
    through_paths = _targets_that_need_cross_spectra(model, driven.held_out, without_cross_spectra)
    channel_pairs = zip(given.channels, dataset.channels, strict=True)
    about = Description(
        model=recipe.name,
        options=dict(recipe.options),
        settings=recipe.resolved,
        seed=on_all_builds.seed,
        rnbench=__version__,
        data=repr(dataset),
        simulated=dataset.simulated,
        builds=build_names,
        families=sorted(set(dataset.family.tolist()) - {""}),
        parts=list(part_channels(dataset.schema)),
        variants=variants_of_builds(checked.variants, checked.group, build_names),
        parts_tell_builds=dataset.splits_by_design,
        unanswerable=unclear_parts(dataset),
        notes=suitability.notes(dataset),
        findings=suitability.findings(checked),
        channels=dataset.channels,
        linear_units={original.name: original.unit for original, converted in channel_pairs if original != converted},
        targets=dataset.targets,
        freq=dataset.freq.tolist(),
        bands=dataset.schema.bands_by_target,
        covariates=dataset.schema.covariates,
        sensors=dataset.cross.channels.tolist() if dataset.cross else [],
        built_in=model.built_in,
        by_paths=[target for target in through_paths if target in beat_the_mean],
        with_contributions=list(path_contributions),
    )
    return FittedModel(about, state, training, driven, design_only, without_cross_spectra, history, path_contributions)


@dataclass(frozen=True)
class _GuardedPredictor:
    """Wraps a predictor, so that a failure inside the user's own model is reported as bad input."""

    predictor: Predictor
    what_failed: str
    runs_user_code: bool

    def predict(self, dataset: Dataset) -> Array:
        with reported_as_input_error(self.what_failed, self.runs_user_code):
            return self.predictor.predict(dataset)

    def state(self) -> State:
        with reported_as_input_error(self.what_failed, self.runs_user_code):
            return self.predictor.state()


def _train_guarded(fits: Sequence[Fit], dataset: Dataset, workers: int) -> list[_GuardedPredictor]:
    recipe = fits[0].recipe
    what_failed = f"The model {recipe.name} failed"
    runs_user_code = _runs_user_code(recipe)
    with reported_as_input_error(what_failed, runs_user_code):
        predictors = _train(fits, dataset, workers)
    return [_GuardedPredictor(predictor, what_failed, runs_user_code) for predictor in predictors]


def _runs_user_code(recipe: Recipe) -> bool:
    """Return whether the recipe has a plugin, or passes the user's own values to a built-in factory."""
    model = recipe.learner.model
    has_plugin = not all(component.built_in for component in (model, recipe.loss, recipe.augmentation))
    changes_model = any(value != model.defaults.get(name) for name, value in recipe.options.items())
    return has_plugin or changes_model or bool(recipe.settings.loss.options or recipe.settings.augmentation.options)


def _train(fits: Sequence[Fit], dataset: Dataset, workers: int) -> list[Predictor]:
    """Train fits of one recipe in the same batches as `run` would, and return their predictors in the same order."""
    recipe = fits[0].recipe
    jobs = make_jobs(fits, {dataset.fingerprint: dataset})
    max_workers_for_memory(jobs)  # This refuses a job that needs more memory than is free.
    if workers > 1:
        from rnbench.fits.data_parallel import train_in_parallel

        states = train_in_parallel(fits, dataset, workers)
        return [
            recipe.learner.restore(state, recipe.options, dataset.schema, planned.seed)
            for state, planned in zip(states, fits, strict=True)
        ]
    predictor_by_key: dict[str, Predictor] = {}
    for job in jobs:
        for fit_batch in job.fit_batches:
            results = recipe.learner.fit_to_completion([planned.task(dataset) for planned in fit_batch])
            for planned, trained in zip(fit_batch, results, strict=True):
                predictor_by_key[planned.key] = trained.predictor
    return [predictor_by_key[planned.key] for planned in fits]


def _training_summary(dataset: Dataset, predictor: Predictor) -> TrainingSummary:
    mean = np.nanmean(dataset.X, axis=0)
    return TrainingSummary(
        mean=mean,
        low=np.nanmin(dataset.X, axis=0),
        high=np.nanmax(dataset.X, axis=0),
        prediction=predict_mean_input(predictor, mean, dataset.schema),
        covariates=np.array([np.nanmin(dataset.covariates, axis=0), np.nanmax(dataset.covariates, axis=0)]),
        rows=probe_lines(dataset.X),
    )


def _targets_that_beat_the_mean(design_only: DesignOnly) -> list[int]:
    """Return the targets that the model predicts from design parameters clearly better than the training mean does."""
    errors = design_only.errors.held_out
    is_better = _mse_by_target(errors.spectra) < _CLEARLY_LOWER_ERROR * _mse_by_target(errors.spectra_of_mean)
    return list(np.flatnonzero(is_better).tolist())


def _targets_that_need_cross_spectra(model: Model, with_cross: HeldOut, without_cross: HeldOut) -> list[int]:
    """Return the targets that the model predicts clearly better with cross-spectra than from levels alone."""
    if not len(without_cross.build):
        return []
    is_better = _mse_by_target(with_cross.spectra) < _CLEARLY_LOWER_ERROR * _mse_by_target(without_cross.spectra)
    return list(np.flatnonzero(is_better | (model.cross_spectra == "needed")).tolist())


def _mse_by_target(errors: Array) -> Array:
    return np.asarray(np.nanmean(errors**2, axis=(0, 2)))
