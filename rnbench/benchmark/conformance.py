"""Tests a user's plugin in seconds, on a small simulated dataset, and explains each failure.

A plugin is a Python file that registers components: models, losses, augmentations, metrics or data sources. Each kind
of component has a list of checks. Those that train go through the same code as a benchmark: they make a fit (one
training on one train/test split) and run it as a job (the unit of work of a worker). An augmentation makes a synthetic
training row from two measured ones. A recipe is a model with all its settings resolved, and its learner is the object
that trains it. A task holds the training rows, settings and seed of one fit.

`RANKING_PROTOCOL` is the main way to split the data: it tests on builds (prototypes) that were not trained on.
"""

import traceback
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from rnbench.benchmark.execution.worker import run_job
from rnbench.benchmark.metrics import score
from rnbench.data import Array, Dataset
from rnbench.datasets.simulator import simulate
from rnbench.fits.data_sources import load_training_data
from rnbench.fits.fit import Fit
from rnbench.fits.jobs import Job, make_jobs, max_workers_for_memory
from rnbench.fits.protocols import Split
from rnbench.fits.recipes import make_recipe
from rnbench.fits.suite import RowCounts, Suite
from rnbench.models.contract import ConformanceFailure, Task
from rnbench.registry import RANKING_PROTOCOL, Augmentation, Component, DataSource, Metric, Model
from rnbench.registry.plugins import load_plugins
from rnbench.utils.errors import InputError, describe_error

# Raises an exception if the component fails, and may return a remark if it passes.
_Check = Callable[[], str | None]

# With the default minibatch of 10 rows, an epoch then has one full and one incomplete minibatch.
_TRAINING_ROWS = 13
# A second epoch shows errors that occur only after the first, and is still quick.
_EPOCHS = 2


def check(file: str | Path, data: str | Path | Dataset | None = None) -> pd.DataFrame:
    """Test each component that a plugin file registers.

    Args:
        file: The plugin, a Python file.
        data: The dataset to test on, or its file. By default, a small simulated dataset.

    Returns:
        A row for each check, with the component's `kind` and `name`, the name of the `check`, whether it `passed`, and
        a `remark`. The checks of a component stop at its first failure.

    Examples:
        >>> from pathlib import Path
        >>> import rnbench
        >>> source = '''
        ... import rnbench
        ...
        ... @rnbench.metric("largest_error")
        ... def largest_error(y_true, y_pred):
        ...     return abs(y_pred - y_true).max()
        ... '''
        >>> _ = Path("my_metric.py").write_text(source)
        >>> rnbench.check("my_metric.py")[["kind", "name", "check", "passed"]]
             kind           name      check  passed
        0  metric  largest_error  direction    True
    """
    components = load_plugins([file])
    if not components:
        raise InputError(f'{file} registers nothing. Decorate a factory, as in @rnbench.model("my-model").')
    if data is None:
        needs_cross_spectra = any(isinstance(component, Model) and component.cross_spectra for component in components)
        # Both are presets of the simulator. "einn" has the channels of the paper that published the network EINN.
        # "paths" also has cross-spectra, which hold the phase between channels.
        data = simulate("paths" if needs_cross_spectra else "einn", builds=10)
    dataset = load_training_data(data)
    rows = []
    for component in components:
        for outcome in _run_checks(_checks_for(component, dataset), Path(file)):
            rows.append((component.kind, component.name, *outcome))
    return pd.DataFrame(rows, columns=["kind", "name", "check", "passed", "remark"])


def _run_checks(checks: Mapping[str, _Check], plugin: Path) -> Iterator[tuple[str, bool, str]]:
    """Yield each check's name, whether it passed, and a remark. Stop after the first failure."""
    for name, run_check in checks.items():
        try:
            remark = run_check()
        except Exception as error:
            yield name, False, _explain_failure(error, plugin)
            return
        yield name, True, remark or ""


def _explain_failure(error: Exception, plugin: Path) -> str:
    """Describe an error, with the last line of the plugin that its traceback passes through."""
    message = str(error) if isinstance(error, ConformanceFailure | InputError) else describe_error(error)
    frames = traceback.extract_tb((error.__cause__ or error).__traceback__)
    line_numbers = [frame.lineno for frame in frames if frame.filename == str(plugin.resolve())]
    if line_numbers:
        message += f" ({plugin.name}, line {line_numbers[-1]})"
    return message


def _checks_for(component: Component, dataset: Dataset) -> dict[str, _Check]:
    """Return the checks of a component by name, in the order in which they run."""
    if isinstance(component, DataSource):
        return {"contents": partial(_check_data_source, component)}
    if isinstance(component, Metric):
        return {"direction": partial(_check_metric_direction, component, dataset)}

    fit = _short_fit(component, dataset)
    # A fingerprint is a hash of a dataset's content, by which a fit refers to its data.
    (job,) = make_jobs([fit], {dataset.fingerprint: dataset})
    max_workers_for_memory([job])  # Raises if the job needs more memory than is free.
    checks: dict[str, _Check] = {}
    if isinstance(component, Model):
        for name, model_check in fit.recipe.learner.checks().items():
            checks[name] = partial(_check_model, model_check, fit, dataset)
    elif isinstance(component, Augmentation):
        checks["shapes"] = partial(_check_augmentation_shapes, component, dataset)
    checks["training"] = partial(_check_training, job, dataset)
    checks["determinism"] = partial(_check_determinism, job, dataset)
    return checks


def _short_fit(component: Component, dataset: Dataset) -> Fit:
    """Return a short fit that uses a component. A loss or an augmentation is used to train the model `cnn`."""
    # A suite describes a benchmark. This one only supplies the number of rows and epochs to the recipe.
    suite = Suite(name="check", rows=RowCounts(train=_TRAINING_ROWS), settings={"epochs": _EPOCHS})
    if isinstance(component, Model):
        recipe = make_recipe(suite, component.name, {})
    else:
        # `cnn` is the built-in convolutional network. The kind, "loss" or "augmentation", is also the setting's name.
        recipe = make_recipe(suite, "cnn", {component.kind: component.name})
    return Fit(dataset.fingerprint, recipe, Split(RANKING_PROTOCOL, number=0, seed=0))


def _check_model(model_check: Callable[[Task], str | None], fit: Fit, dataset: Dataset) -> str | None:
    """Run one of the checks that a model's learner provides for its kind of model."""
    return model_check(fit.task(dataset))


def _train_and_predict(job: Job, dataset: Dataset) -> Array:
    """Run a job of one fit, and return its predicted test spectra as one flat array."""
    (record,) = [record for update in run_job(job, dataset) for record in update.records]
    if not record.ok:
        raise ConformanceFailure(f"A short fit failed: {record.status}")
    return record.y_pred


def _check_training(job: Job, dataset: Dataset) -> None:
    reason = job.fits[0].recipe.learner.why_cannot_run_on(dataset)
    if reason:
        raise ConformanceFailure(f"It cannot run on {dataset.name}: {reason}.")
    _train_and_predict(job, dataset)


def _check_determinism(job: Job, dataset: Dataset) -> None:
    first = _train_and_predict(job, dataset)
    second = _train_and_predict(job, dataset)
    if not np.allclose(first, second, rtol=1e-6, atol=0):
        raise ConformanceFailure(
            "The same fit gave two results. Draw random numbers from PyTorch's generator, or from the `seed` or "
            "`rng` that is handed in, and keep no state between fits."
        )


def _check_augmentation_shapes(augmentation: Augmentation, dataset: Dataset) -> None:
    """Check that mixing two samples gives inputs and a target with the shapes of one sample."""
    # `X` holds the input spectra, [samples, channels, lines], and `y` the spectra to predict. A missing spectrum is
    # NaN, and is replaced by zeros because only the shapes matter.
    first = (np.nan_to_num(dataset.X[0]), np.nan_to_num(dataset.y[0]))
    second = (np.nan_to_num(dataset.X[1]), np.nan_to_num(dataset.y[1]))
    # `factory` is the function that the plugin registered.
    inputs, target = augmentation.factory(first, second, np.random.default_rng(0))
    shapes = (np.shape(inputs), np.shape(target))
    expected = (first[0].shape, first[1].shape)
    if shapes != expected:
        raise ConformanceFailure(f"It returns shapes {shapes[0]} and {shapes[1]}, not {expected[0]} and {expected[1]}.")


def _check_metric_direction(metric: Metric, dataset: Dataset) -> None:
    """Check that a metric does not prefer noisy, biased predictions to exact ones."""
    # `Y` holds the response spectra, [samples, targets, lines]. `measured_targets` has the sample indices and the
    # target indices of those that are not missing, so `y_true` is [rows, lines].
    y_true = dataset.Y[dataset.measured_targets]
    _, target = dataset.measured_targets
    # The bias and the standard deviation of the noise both equal the standard deviation of the data.
    noise = np.random.default_rng(0).normal(1, 1, y_true.shape) * y_true.std()
    exact = score([metric], y_true, y_true, dataset.schema, target=target)[metric.name]
    noisy = score([metric], y_true, y_true + noise, dataset.schema, target=target)[metric.name]
    if np.isnan(noisy):
        raise ConformanceFailure("It gives NaN for ordinary predictions.")
    prefers_noisy = exact < noisy if metric.scale.higher_is_better else exact > noisy
    if prefers_noisy:
        raise ConformanceFailure(
            f"Exact predictions score {exact:g} and poor ones {noisy:g}. Is higher_is_better the wrong way round?"
        )


def _check_data_source(source: DataSource) -> str:
    """Check that a data source gives the same dataset twice, and return a summary of that dataset."""
    dataset = load_training_data(source.name)
    if load_training_data(source.name).fingerprint != dataset.fingerprint:
        raise ConformanceFailure(
            "Two calls give different data, so a run could never be resumed. Seed every random draw."
        )
    return repr(dataset)
