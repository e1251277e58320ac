"""Tests a user's plugin in seconds, on a small simulated campaign, and explains each failure."""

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
from rnbench.fits.jobs import make_jobs, workers_that_fit
from rnbench.fits.protocols import Split
from rnbench.fits.recipes import make_recipe
from rnbench.fits.suite import RowCounts, Suite
from rnbench.models.contract import Failure
from rnbench.registry import JUDGING, Augmentation, Component, DataSource, Metric, Model
from rnbench.registry.plugins import load_plugins
from rnbench.utils.errors import InputError, describe


def check(file: str | Path, data: str | Path | Dataset | None = None) -> pd.DataFrame:
    """Test each component that a plugin `file` registers, on `data` or else on simulated data.

    Returns a row for each check: `kind`, `name`, `check`, `passed`, `remark`. A component stops at its first failure.
    """
    components = load_plugins([file])
    if not components:
        raise InputError(f'{file} registers nothing. Decorate a factory, as in @rnbench.model("my-model").')
    needs_signals = any(isinstance(item, Model) and item.cross_spectra for item in components)
    samples = load_training_data(simulate("paths" if needs_signals else "einn", builds=10) if data is None else data)
    rows = [(item.kind, item.name, *row) for item in components for row in _run(_checks(item, samples), Path(file))]
    return pd.DataFrame(rows, columns=["kind", "name", "check", "passed", "remark"])


def _run(checks: Mapping[str, Callable[[], str | None]], file: Path) -> Iterator[tuple[str, bool, str]]:
    for name, test in checks.items():
        try:
            yield name, True, test() or ""
        except Exception as error:
            frames = traceback.extract_tb((error.__cause__ or error).__traceback__)
            lines = [frame.lineno for frame in frames if frame.filename == str(file.resolve())]
            place = f" ({file.name}, line {lines[-1]})" if lines else ""
            yield name, False, (str(error) if isinstance(error, Failure | InputError) else describe(error)) + place
            return


def _checks(component: Component, samples: Dataset) -> dict[str, Callable[[], str | None]]:
    """Each raises if the component fails, and may return a remark. Losses and augmentations are tried on `cnn`."""
    if isinstance(component, DataSource):
        return {"contents": partial(_contents, component)}
    if isinstance(component, Metric):
        return {"direction": partial(_direction, component, samples)}
    model, own = (component.name, {}) if isinstance(component, Model) else ("cnn", {component.kind: component.name})
    # Two short epochs, the second batch of each a short one.
    suite = Suite(name="check", rows=RowCounts(train=13), settings={"epochs": 2})
    fit = Fit(samples.fingerprint, make_recipe(suite, model, own), Split(JUDGING, 0, seed=0))
    (job,) = make_jobs([fit], {samples.fingerprint: samples})
    workers_that_fit([job])

    def predicted() -> Array:
        (record,) = [record for update in run_job(job, samples) for record in update.records]
        if not record.ok:
            raise Failure(f"A short fit failed: {record.status}")
        return record.y_pred

    def training() -> None:
        if reason := fit.recipe.learner.cannot_run_on(samples):
            raise Failure(f"It cannot run on {samples.name}: {reason}.")
        predicted()

    def determinism() -> None:
        if not np.allclose(predicted(), predicted(), rtol=1e-6, atol=0):
            raise Failure(
                "The same fit gave two results. Draw random numbers from PyTorch's generator, or from the `seed` or "
                "`rng` that is handed in, and keep no state between fits."
            )

    checks: dict[str, Callable[[], str | None]] = {}
    if isinstance(component, Model):
        for name, test in fit.recipe.learner.checks().items():
            checks[name] = lambda test=test: test(fit.task(samples))  # type: ignore[misc]
    elif isinstance(component, Augmentation):
        checks["shapes"] = partial(_mixing, component, samples)
    return checks | {"training": training, "determinism": determinism}


def _mixing(augmentation: Augmentation, samples: Dataset) -> None:
    a, b = ((np.nan_to_num(samples.X[row]), np.nan_to_num(samples.y[row])) for row in (0, 1))
    x, y = augmentation.factory(a, b, np.random.default_rng(0))
    if (np.shape(x), np.shape(y)) != (a[0].shape, a[1].shape):
        raise Failure(f"It returns shapes {np.shape(x)} and {np.shape(y)}, not {a[0].shape} and {a[1].shape}.")


def _direction(metric: Metric, samples: Dataset) -> None:
    y, (_, target) = samples.Y[samples.measured_targets], samples.measured_targets
    errors = (0.0, np.random.default_rng(0).normal(1, 1, y.shape) * y.std())
    exact, noisy = (score([metric], y, y + error, samples.schema, target=target)[metric.name] for error in errors)
    if np.isnan(noisy):
        raise Failure("It gives NaN for ordinary predictions.")
    if exact < noisy if metric.scale.higher_is_better else exact > noisy:
        raise Failure(
            f"Exact predictions score {exact:g} and poor ones {noisy:g}. Is higher_is_better the wrong way round?"
        )


def _contents(source: DataSource) -> str:
    made = load_training_data(source.name)
    if load_training_data(source.name).fingerprint != made.fingerprint:
        raise Failure("Two calls give different data, so a run could never be resumed. Seed every random draw.")
    return repr(made)
