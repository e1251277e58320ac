"""The transfer path model as a further candidate, for runs that have cross-spectra."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from rnbench.data import Array, Dataset
from rnbench.models.auto.blending import FEWEST_BUILDS, folds_of, weights
from rnbench.models.paths.estimation import Estimation
from rnbench.models.paths.transfers import TransferPaths
from rnbench.models.terms import Fitted
from rnbench.utils.states import prefixed, section

_LEAST_EXPLAINED = 0.1  # of the target's power. Signals that have nothing in common seem to share up to 0.04


@dataclass(frozen=True)
class WithPaths:
    """A run that lacks the cross-spectra of any of the paths' sensors is predicted from its `levels` alone."""

    levels: Fitted
    paths: TransferPaths
    share: Array  # of the paths; the rest is that of `levels`

    def predict(self, samples: Dataset) -> Array:
        y = self.levels.predict(samples)
        if samples.cross and self.share and len(rows := samples.cross.complete(self.paths.layout.sensors)):
            y[rows] += self.share * (self.paths.predict(samples.take(rows)) - y[rows])
        return y

    def state(self) -> dict[str, Array]:
        return {"share": self.share} | prefixed("levels", self.levels.state()) | prefixed("paths", self.paths.state())

    @classmethod
    def restored(cls, state: Mapping[str, Array]) -> Self:
        levels, paths = section("levels", state), section("paths", state)
        return cls(Fitted.restored(levels), TransferPaths.restored(paths), state["share"])


def with_paths(train: Dataset, levels: Fitted, errors: Array) -> Fitted | WithPaths:
    """The paths get a share only as far as they beat the held-out `errors[rows, lines]` of the blend of `levels`."""
    estimation = Estimation.of(train)
    if estimation is None or estimation.explained < _LEAST_EXPLAINED:
        return levels
    if (own := train.take(estimation.rows)).block_count < FEWEST_BUILDS:
        return levels
    folds, by_paths = folds_of(own), np.empty_like(own.y)
    for _, others in folds:
        by_paths[others] = estimation.model(without=estimation.rows[others]).predict(own.take(others))
    (share,) = weights(np.stack([own.y - by_paths, errors[estimation.rows]]), folds)
    return WithPaths(levels, estimation.model(), np.array(share))
