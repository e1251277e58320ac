"""The transfer path model as a further candidate, for runs that have cross-spectra."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from rnbench.data import Array, Samples
from rnbench.data.scaling import negligible
from rnbench.models.auto.blending import FEWEST_BUILDS, folds_of, weights
from rnbench.models.auto.smooth import smooth_regression
from rnbench.models.paths.estimation import Estimation
from rnbench.models.paths.transfers import TransferPaths
from rnbench.models.states import prefixed, section
from rnbench.models.terms import Fitted


@dataclass(frozen=True)
class WithPaths:
    """A run that lacks the cross-spectra of any of the paths' sensors is predicted from its `levels` alone."""

    levels: Fitted
    paths: TransferPaths
    share: Array  # of the paths; the rest is that of `levels`
    correction: Fitted  # of the paths' prediction, which is its last input

    def predict(self, samples: Samples) -> Array:
        y = self.levels.predict(samples)
        if samples.cross and self.share and len(rows := samples.cross.complete(self.paths.layout.sensors)):
            by_paths = self.paths.predict(own := samples.take(rows))
            y[rows] += self.share * (by_paths - y[rows]) + self.correction.predict(_with_input(own, by_paths))
        return y

    def state(self) -> dict[str, Array]:
        parts = {name: vars(self)[name].state() for name in ("levels", "paths", "correction")}
        return {"share": self.share} | {key: own for name in parts for key, own in prefixed(name, parts[name]).items()}

    @classmethod
    def restored(cls, state: Mapping[str, Array]) -> Self:
        levels, correction = (Fitted.restored(section(name, state)) for name in ("levels", "correction"))
        return cls(levels, TransferPaths.restored(section("paths", state)), state["share"], correction)


def with_paths(train: Samples, levels: Fitted, errors: Array) -> Fitted | WithPaths:
    """The paths get a share only as far as they beat the held-out `errors[rows, lines]` of the blend of `levels`."""
    estimation = Estimation.of(train)
    if estimation is None or (own := train.take(estimation.rows)).block_count < FEWEST_BUILDS:
        return levels
    folds, by_paths = folds_of(own), np.empty_like(own.y)
    for _, others in folds:
        by_paths[others] = estimation.model(without=estimation.rows[others]).predict(own.take(others))
    left, X = own.y - by_paths, _with_input(own, by_paths).X
    centre, level, least = X.mean(axis=0), left.mean(axis=0), negligible(own)
    varies = np.append(np.broadcast_to(levels.gain, own.X.shape[1:]), np.ones((1, len(level))), axis=0)
    least = np.append(least, np.zeros_like(least[:1]), axis=0)
    regression = smooth_regression((X - centre) * varies, left - level, folds, least, reach=12.0)
    alone, corrected = weights(np.stack([left, left - level - regression.held_out, errors[estimation.rows]]), folds)
    terms = tuple((corrected, term) for term in regression.terms if corrected)
    return WithPaths(
        levels, estimation.model(), np.array(alone + corrected), Fitted(centre, varies, corrected * level, terms)
    )


def _with_input(samples: Samples, spectra: Array) -> Samples:
    return samples.replace(X=np.concatenate([samples.X, spectra[:, None]], axis=1))
