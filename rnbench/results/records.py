"""What is kept of one fit."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime

import numpy as np

from rnbench import registry
from rnbench.data.dataset import Array, Dataset
from rnbench.results import metrics


def _nothing() -> Array:
    return np.empty(0)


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
    scores: Mapping[str, Mapping[str, float]] = field(default_factory=dict)  # by part, then metric
    # Of the test rows; the spectra are laid end to end.
    sample: list[str] = field(default_factory=list)
    group: list[str] = field(default_factory=list)
    y_true: Array = field(default_factory=_nothing)
    y_pred: Array = field(default_factory=_nothing)
    curves: Mapping[str, Array] = field(default_factory=dict)

    @property
    def ok(self) -> bool:
        return self.status == "ok"

    @property
    def test_rmse(self) -> float:
        return self.scores["test"]["rmse"] if self.ok else math.nan


def built_in_scores(y_true: Array, y_pred: Array, training_mean: Array, dataset: Dataset) -> dict[str, float]:
    context = {"freq": dataset.freq, "in_db": dataset.target.in_db, "training_mean": training_mean}
    scores = {
        metric.name: metric.call(y_true, y_pred, options=None, **context)
        for metric in registry.registered("metric")
        if metric.built_in
    }
    return scores | {"mean_rmse": metrics.rmse(y_true, training_mean)}
