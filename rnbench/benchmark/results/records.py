"""The record of a fit: all that is stored of one model that was trained on one train/test split.

A worker makes the record, and `store` saves it, using the field names as column names. A build is one configuration of
the vehicle, and a target is a response channel, such as a microphone. A sample is one measurement of a build, and a
line is one frequency of a spectrum. Covariates are a sample's operating conditions and design factors, such as its
speed and its tyre brand.

Spectra and errors are in the unit of their target, which is usually dB. Targets and covariates are in the order of the
dataset's schema, and a record does not hold their names.
"""

import importlib.metadata
import math
import platform
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime

import numpy as np

from rnbench import __version__
from rnbench.data import Array, Dataset
from rnbench.fits.fit import Fit
from rnbench.registry.plugins import Code

# The libraries whose versions can affect any fit.
_LIBRARIES = ("torch", "numpy", "numba", "scipy", "scikit-learn")


@dataclass(frozen=True)
class Record:
    """The result of one fit. A failed fit has only its key and status, and perhaps a description of its training.

    The fields from `sample` to `y_pred` have one row for each test sample and measured target. They and `curves` are
    empty for a fit of an inner cross-validation, or of a learning curve (which trains on fewer builds).

    Attributes:
        fit_id: The fit's key, which is a hash of its data, split, settings and code.
        status: "ok", or the cause of the failure.
        parameters: The number of a network's weights. It is 0 for any other model.
        train_rows: The number of training rows, including the synthetic ones that augmentation adds.
        train_builds: The number of builds that the training rows come from.
        test_builds: The number of builds that the test rows come from.
        steps: The number of optimiser steps. It is 0 for a model that is not a network.
        train_seconds: The training time. Fits that train at once (batched training) share their time equally.
        finished_at: When the record was made, in UTC.
        device: The product name of the CPU or GPU that trained.
        card: A hash that tells GPUs apart. It is empty for a CPU.
        node: A hash that tells machines apart.
        libraries: The version of each library on the worker.
        path: The implementation that trained a network, such as "numba" or "triton". It is empty for any other model.
        fallback: Why a faster implementation was not used. It is empty if there is no faster one.
        scores: The scores as `scores[part][metric]`, where the part is "train", "test" or "validation".
        by_build: A list of test scores for each metric, in the order of the build numbers in `by_build["build"]`.
            It is empty if the split has data leakage between training and test sets, or only tunes hyperparameters.
        sample: The name of each row's sample. A synthetic row that blends two samples has both, as in "B1-1 + B4-1".
        group: The name of each row's build.
        target: The index of each row's target, [rows].
        covariates: The covariates, flattened from [rows, covariates]. A value is a number in the covariate's own unit,
            or the index of its category, such as a road surface. NaN means unknown.
        mean_mse: The mean squared error over the lines of the baseline prediction, [rows]. That is the mean training
            spectrum, adjusted to the row's operating conditions.
        y_true: The measured spectra, flattened from [rows, lines].
        y_pred: The predicted spectra, flattened from [rows, lines].
        curves: What the model recorded, by name. A curve has a value for each epoch, as the training loss does, or for
            each input channel.
    """

    fit_id: str
    status: str = "ok"
    parameters: int = 0
    train_rows: int = 0
    train_builds: int = 0
    test_builds: int = 0
    steps: int = 0
    train_seconds: float = 0.0
    finished_at: datetime = field(default_factory=lambda: datetime.now(UTC))
    device: str = ""
    card: str = ""
    node: str = ""
    libraries: Mapping[str, str] = field(default_factory=dict)
    path: str = ""
    fallback: str = ""
    scores: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    by_build: Mapping[str, list[float]] = field(default_factory=dict)
    sample: list[str] = field(default_factory=list)
    group: list[str] = field(default_factory=list)
    target: Array = field(default_factory=lambda: np.empty(0, dtype=int))
    covariates: Array = field(default_factory=lambda: np.empty(0))
    mean_mse: Array = field(default_factory=lambda: np.empty(0))
    y_true: Array = field(default_factory=lambda: np.empty(0))
    y_pred: Array = field(default_factory=lambda: np.empty(0))
    curves: Mapping[str, Array] = field(default_factory=dict)

    @property
    def ok(self) -> bool:
        return self.status == "ok"

    @property
    def test_rmse(self) -> float:
        """The RMSE on the test rows, or NaN if the fit failed."""
        return self.scores["test"]["rmse"] if self.ok else math.nan


def build_numbers(fit: Fit, dataset: Dataset) -> Array:
    """Number the builds from 0, as `Record.by_build` does, and return the number of each sample, [samples].

    Scores may be published, and the names of builds may not, so records use numbers. Builds that the fit's protocol
    (its rule for splitting the data) treats as one unit share a number, such as a family of builds from one donor car.
    """
    _, numbers = np.unique(fit.protocol.units(dataset), return_inverse=True)
    return numbers


def library_versions(codes: Iterable[Code] = (), also: Iterable[str] = ()) -> dict[str, str]:
    """Return the installed versions of rnbench, Python, and the libraries that every fit depends on.

    Args:
        codes: Users' code. The libraries that it imports are included.
        also: The names of further libraries to include.
    """
    versions = {"rnbench": __version__, "python": platform.python_version()}
    imported = {name for code in codes for name in code.libraries} - {"rnbench"}
    for name in (*_LIBRARIES, *also, *sorted(imported)):
        with suppress(importlib.metadata.PackageNotFoundError):
            versions[name] = importlib.metadata.version(name)
    return versions
