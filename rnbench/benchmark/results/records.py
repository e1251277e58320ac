"""What is kept of one fit."""

import importlib.metadata
import math
import platform
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime

import numpy as np

from rnbench import __version__
from rnbench.data import Array
from rnbench.registry.plugins import Code

_LIBRARIES = ("torch", "numpy", "numba", "scipy", "scikit-learn")


@dataclass(frozen=True)
class Record:
    fit_id: str
    status: str = "ok"
    parameters: int = 0
    train_rows: int = 0
    train_builds: int = 0
    test_builds: int = 0
    steps: int = 0
    train_seconds: float = 0.0
    finished_at: datetime = field(default_factory=lambda: datetime.now(UTC))
    # Where it trained: the CPU's or GPU's model, and digests that tell cards and machines apart.
    device: str = ""
    card: str = ""
    node: str = ""
    libraries: Mapping[str, str] = field(default_factory=dict)  # their versions there
    # The code that took a network's steps, and why that was not the fastest.
    path: str = ""
    fallback: str = ""
    scores: Mapping[str, Mapping[str, float]] = field(default_factory=dict)  # by part, then metric
    by_build: Mapping[str, list[float]] = field(default_factory=dict)  # test scores, by metric
    # For each test sample and measured target. Covariates and spectra are laid end to end.
    sample: list[str] = field(default_factory=list)
    group: list[str] = field(default_factory=list)
    target: Array = field(default_factory=lambda: np.empty(0, dtype=int))  # its place among the targets
    covariates: Array = field(default_factory=lambda: np.empty(0))
    mean_mse: Array = field(default_factory=lambda: np.empty(0))  # the training mean's squared error
    y_true: Array = field(default_factory=lambda: np.empty(0))
    y_pred: Array = field(default_factory=lambda: np.empty(0))
    curves: Mapping[str, Array] = field(default_factory=dict)

    @property
    def ok(self) -> bool:
        return self.status == "ok"

    @property
    def test_rmse(self) -> float:
        return self.scores["test"]["rmse"] if self.ok else math.nan


def library_versions(codes: Iterable[Code] = (), also: Iterable[str] = ()) -> dict[str, str]:
    """The versions here of what every fit depends on, and of the installed libraries that users' code imports."""
    versions = {"rnbench": __version__, "python": platform.python_version()}
    for name in (*_LIBRARIES, *also, *sorted({name for code in codes for name in code.libraries} - {"rnbench"})):
        with suppress(importlib.metadata.PackageNotFoundError):
            versions[name] = importlib.metadata.version(name)
    return versions
