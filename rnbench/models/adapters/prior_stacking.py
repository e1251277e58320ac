"""Transfer learning for models that cannot be fine-tuned, by stacked regression (Breiman, 1996).

The model is trained on the new vehicle's builds, and separately on each source of prior data. For each microphone,

    prediction = (1 - sum of weights) * new vehicle's model + sum over sources of weight * source's model

A source's model supplies only the changes between builds, and the mean spectrum is always the new vehicle's. The
weights are at least zero, and minimise the error of a cross-validation over the new vehicle's training builds. So a
source that does not help gets little or no weight. The method needs nothing of a model but training and predicting.

A source is the `Dataset` of another vehicle or of a simulation. It has the channels and spectral lines (frequencies) of
the new vehicle's data, and whatever it lacks is NaN. A build is one prototype, and a run or row is one measurement of
it. `block` labels each row's build, where builds with the same parts count as one. `X` holds the input spectra
[rows, channels, lines], and `Y` those of the targets, which are the microphones, [rows, targets, lines]. With one
target, `y` is [rows, lines]. A covariate is a condition of a run, such as its speed, or a design factor, such as the
tyre brand. A `Task` describes one training: the model with its settings (`recipe`), its training set and its `priors`.
`Folds` lists the training rows and the test rows of each fold of a cross-validation.
"""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from rnbench.data import Array, Dataset
from rnbench.data.splits import FOLDS, grouped_split
from rnbench.models.auto.blending import Folds, best_convex_combination
from rnbench.models.contract import Task, TrainingResult
from rnbench.models.predictors import Predictor, State, finite_predictions, predictions
from rnbench.preprocessing.condition_effects import expected_targets
from rnbench.preprocessing.prior_alignment import mean_spectra, with_absent_channels_constant
from rnbench.utils.errors import ModelError

# Trains the model on one task that has no prior data.
Train = Callable[[Task], TrainingResult]

# The most models of sources that a process keeps: enough for four sources with four microphones each.
_CACHE_SIZE = 16
# A source's model does not depend on the split, so all splits share it. The key is that of its task.
_source_models: dict[str, "SourceModel"] = {}


@dataclass(frozen=True)
class SourceModel:
    """A model of one microphone that was trained on one source.

    Attributes:
        predictor: The trained model.
        mean_inputs: The source's mean input spectra, [channels, lines].
        input_varies: Whether each input differs between the source's runs, [channels, lines].
        covariate_varies: The same for its conditions and design factors, [covariates].
        line_varies: The same for the microphone, [lines]. It is false outside the source's frequency range.
    """

    predictor: Predictor
    mean_inputs: Array
    input_varies: Array
    covariate_varies: Array
    line_varies: Array

    def predict(self, dataset: Dataset, new_mean_inputs: Array) -> Array:
        """Predict the source vehicle's spectra for runs of the new vehicle, [rows, 1, lines].

        The model gets the source's mean inputs, plus each run's deviation from the new vehicle's mean inputs. An input
        that never varied in the source keeps its value there, because the model cannot know its effect.

        Args:
            dataset: Runs of the new vehicle.
            new_mean_inputs: The mean input spectra of the new vehicle's training runs, [channels, lines].
        """
        X = self.mean_inputs + self.input_varies * (dataset.X - new_mean_inputs)
        covariates = np.where(self.covariate_varies, dataset.covariates, np.nan)
        return finite_predictions(self.predictor, dataset.replace(X=X, covariates=covariates))


@dataclass(frozen=True)
class StackedPredictor:
    """The weighted sum of the new vehicle's model and the sources' models.

    Attributes:
        new_model: The model that was trained on the new vehicle alone.
        train: The new vehicle's measured training runs, which give the sources' models their mean spectra.
        terms: For each microphone and each source whose weight there is above zero: the index of the microphone, the
            weight, and the source's model.
    """

    new_model: Predictor
    train: Dataset
    terms: Sequence[tuple[int, float, SourceModel]]

    def predict(self, dataset: Dataset) -> Array:
        """Return the concatenated spectra of all microphones, [rows, targets * lines]."""
        alone = predictions(self.new_model, dataset)
        stacked = alone.copy()
        for target, weight, source in self.terms:
            transferred = _transferred(source, self.train.of_target(target), dataset.of_target(target))
            stacked[:, target] += weight * source.line_varies * (transferred - alone[:, target])
        return stacked.reshape(len(dataset), -1)

    def state(self) -> State:
        """Refuse to be saved. Only benchmarks train such a model, and they store its predictions."""
        raise ModelError("a model that is stacked with prior data cannot be saved")


def fit_stacked(task: Task, train: Train) -> TrainingResult:
    """Train a model on the new vehicle and on each source of a task's prior data, and weight the results.

    With a single training build, nothing can be cross-validated, so the sources get no weight.

    Args:
        task: The model, the new vehicle's training rows and the sources.
        train: The function that trains the model on one dataset.
    """
    sources_by_target = [_models_of_target(task, target, train) for target in range(len(task.train.targets))]
    started = time.perf_counter()  # The sources' models are shared, so their time is charged to no fit.
    alone = replace(task, priors=())
    result = train(alone)
    measured = _without_synthetic_rows(task.train)
    terms: list[tuple[int, float, SourceModel]] = []
    if measured.block_count > 1:
        fold_count = min(FOLDS, measured.block_count)
        folds = [grouped_split(measured.block, fold, seed=0, folds=fold_count) for fold in range(fold_count)]
        held_out = _held_out_predictions(alone, measured, folds, train)
        for target, sources in enumerate(sources_by_target):
            weights = _weights(sources, measured.of_target(target), held_out[:, target], folds)
            terms += [(target, weight, source) for weight, source in zip(weights, sources, strict=True) if weight]
    predictor = StackedPredictor(result.predictor, measured, terms)
    return replace(result, predictor=predictor, seconds=time.perf_counter() - started)


def _models_of_target(task: Task, target: int, train: Train) -> list[SourceModel]:
    """Return the model of one microphone for each source that the task's model can be trained on."""
    models = []
    for source in task.priors:
        runs = task.recipe.learner.prior_runs(source, target)  # The source's runs that have this microphone.
        if runs is None:
            continue
        key = f"{task.recipe.key}/{source.fingerprint}/{target}"
        if key not in _source_models:
            if len(_source_models) == _CACHE_SIZE:
                _source_models.clear()
            runs = with_absent_channels_constant(runs)  # No model can train on a channel that is NaN in all runs.
            _source_models[key] = SourceModel(
                predictor=train(Task(key, task.recipe, train=runs, scaled_on=runs, seed=0)).predictor,
                mean_inputs=mean_spectra(runs.X),
                input_varies=_varies(runs.X),
                covariate_varies=_varies(runs.covariates),
                line_varies=_varies(runs.y),
            )
        models.append(_source_models[key])
    return models


def _varies(values: Array) -> Array:
    """Return whether the known values differ along the first axis."""
    return np.asarray(np.fmax.reduce(values) > np.fmin.reduce(values))


def _without_synthetic_rows(train: Dataset) -> Dataset:
    """Leave out the synthetic rows, which would carry held-out builds into a fold, unless too few builds remain.

    Augmentation blends two `parents` into a synthetic row. A measured row is both of its own parents.
    """
    measured = train.take(np.flatnonzero(train.parents[:, 0] == train.parents[:, 1]))
    return measured if measured.block_count > 1 else train


def _held_out_predictions(task: Task, measured: Dataset, folds: Folds, train: Train) -> Array:
    """Predict each run with a model of the new vehicle that did not train on its build, [rows, targets, lines]."""
    held_out = np.empty_like(measured.Y)
    for train_rows, test_rows in folds:
        fold = measured.take(train_rows)
        test = measured.take(test_rows)
        # The fold's mean spectra under each test run's conditions stand in where the model cannot be trained: on one
        # build, which shows the effect of no change, or on a fold that lacks a microphone or the cross-spectra.
        [held_out[test_rows]] = expected_targets(fold, test)
        if fold.block_count > 1:
            with suppress(ModelError):
                predictor = train(replace(task, train=fold, scaled_on=fold)).predictor
                held_out[test_rows] = finite_predictions(predictor, test)
    return held_out


def _transferred(source: SourceModel, train: Dataset, dataset: Dataset) -> Array:
    """Predict a dataset with a source's model, [rows, lines], plus its mean error on the new vehicle's `train` runs.

    That mean error is taken under the same operating conditions. Both datasets have only the source's microphone.
    """
    mean_inputs = mean_spectra(train.X)
    errors = train.replace(Y=train.Y - source.predict(train, mean_inputs))
    [offsets] = expected_targets(errors, dataset)
    return np.asarray((source.predict(dataset, mean_inputs) + offsets)[:, 0])


def _weights(sources: Sequence[SourceModel], measured: Dataset, held_out: Array, folds: Folds) -> Array:
    """Return the weight of each source for one microphone, [sources].

    Args:
        sources: The sources' models of the microphone.
        measured: The new vehicle's training runs, with only that microphone.
        held_out: Their predictions by the new vehicle's own model in the cross-validation, [rows, lines].
        folds: The folds of that cross-validation.
    """
    # The held-out predictions of each source's model, and last of the new vehicle's, [sources + 1, rows, lines].
    candidates = np.tile(held_out, (len(sources) + 1, 1, 1))
    for train_rows, test_rows in folds:
        fold = measured.take(train_rows)
        for index, source in enumerate(sources):
            transferred = _transferred(source, fold, measured.take(test_rows))
            candidates[index, test_rows] = np.where(source.line_varies, transferred, held_out[test_rows])
    # A run counts only if the microphone was measured in it, and in some run that trained its fold.
    is_measured = ~np.isnan(measured.y[:, 0])
    is_scored = is_measured.copy()
    for train_rows, test_rows in folds:
        is_scored[test_rows] &= is_measured[train_rows].any()
    errors = np.where(is_scored[:, None], measured.y - candidates, 0.0)
    if not sources or not errors[-1].any():
        return np.zeros(len(sources))
    # This returns the weights of all candidates that sum to 1 and give the least squared error. The errors are scaled
    # to a norm near 1, so that the solver's precision does not depend on their unit.
    return best_convex_combination(errors / np.linalg.norm(errors[-1]))[:-1]
