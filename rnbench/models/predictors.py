"""What a fit returns, and the one way to ask it for spectra."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from rnbench.data import Array, Dataset
from rnbench.preprocessing.preparation import Preparation
from rnbench.utils.errors import ModelError
from rnbench.utils.states import prefixed

State = Mapping[str, Array]


class Predictor(Protocol):
    def predict(self, samples: Dataset) -> Array:
        """The targets' spectra end to end, `[rows, targets * lines]`, in their own unit. Call it by `predictions`."""

    def state(self) -> State:
        """All that it has learnt, as arrays from which `Learner.restore` makes it again."""


@dataclass(frozen=True)
class Supplied:
    """A model's own predictors, one for all targets or one for each, behind the preparation of their inputs."""

    preparation: Preparation
    members: Sequence[Predictor]
    uses_cross_spectra: bool = False

    def predict(self, samples: Dataset) -> Array:
        plain = self.preparation(samples if self.uses_cross_spectra else samples.without_cross_spectra())
        views = [plain] if len(self.members) == 1 else map(plain.of_target, range(len(self.members)))
        Y = np.hstack([predictions(member, view) for member, view in zip(self.members, views, strict=True)])
        return self.preparation.restored_targets(Y, samples).reshape(len(Y), Y.shape[1] * Y.shape[2])

    def state(self) -> State:
        state = prefixed("preparation", self.preparation.state())
        for index, member in enumerate(self.members):
            state |= prefixed(str(index), member.state())
        return state


def predictions(predictor: Predictor, samples: Dataset) -> Array:
    """The spectra `[rows, targets, lines]` of samples whose targets it is not shown. They may not be finite."""
    rows, targets, lines = len(samples), len(samples.targets), len(samples.freq)
    if not rows:
        return np.empty((0, targets, lines))
    with np.errstate(all="ignore"):
        y = np.asarray(predictor.predict(samples.without_target()), dtype=float)
    if y.shape != (rows, targets * lines):
        raise ValueError(f"predict returned shape {y.shape}, not {(rows, targets * lines)}")
    return y.reshape(rows, targets, lines)


def finite_predictions(predictor: Predictor, samples: Dataset) -> Array:
    if not np.isfinite(Y := predictions(predictor, samples)).all():
        raise ModelError("its predictions are not finite")
    return Y


def agree(y: Array, expected: Array) -> bool:
    """Whether two predictions are the same, up to the rounding of float32 on another processor."""
    return bool(np.abs(y - expected).max() <= 1e-4 * np.abs(expected).max())
