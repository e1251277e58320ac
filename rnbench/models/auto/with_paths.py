"""The second stage of `auto`, for data with cross-spectra: blends the first stage with the transfer path model.

The first stage predicts from levels alone. Cross-spectra also hold the phase between the sensors and the target, which
the model in `rnbench.models.paths` needs.

A row is one run (measurement) of a build, which is a vehicle with one set of parts. A line is one frequency, and the
target is the channel to predict, usually a microphone. A sensor is an input channel that measures motion. A dataset's
`cross` holds its cross-spectra, or None, and its `block_count` is the number of builds that cross-validation can
separate. `Stored` gives the key under which model files hold a field.
"""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from rnbench.data import Array, Dataset
from rnbench.models.auto.blending import MIN_BUILDS, blend_shares, cross_validation_folds
from rnbench.models.paths.estimation import TransferEstimator
from rnbench.models.paths.transfers import TransferPaths
from rnbench.models.terms import AdditiveModel
from rnbench.utils.states import Storable, Stored

# The fraction of the target's power that the paths must explain. By chance, unrelated signals explain up to 0.04.
_MIN_EXPLAINED_FRACTION = 0.1


@dataclass(frozen=True)
class BlendWithPaths(Storable):
    """A weighted mean of two models' predictions in dB.

    A run that lacks the cross-spectra of any sensor of the path model is predicted by the level model alone.

    Attributes:
        level_model: The model that needs levels only.
        path_model: The transfer path model.
        path_share: The weight of the path model, from 0 to 1, as a scalar array. The level model has the rest.
    """

    level_model: Annotated[AdditiveModel, Stored("levels")]
    path_model: Annotated[TransferPaths, Stored("paths")]
    path_share: Annotated[Array, Stored("share")]

    def predict(self, samples: Dataset) -> Array:
        """Return the target's levels in dB, [rows, lines]."""
        prediction = self.level_model.predict(samples)
        if not samples.cross or not self.path_share:
            return prediction
        rows = samples.cross.complete_rows(self.path_model.layout.sensors)
        if len(rows):
            prediction[rows] += self.path_share * (self.path_model.predict(samples.take(rows)) - prediction[rows])
        return prediction


def blend_with_paths(train: Dataset, level_model: AdditiveModel, level_errors: Array) -> AdditiveModel | BlendWithPaths:
    """Fit the transfer path model, and give it a share as far as it beats the level model on held-out builds.

    Args:
        train: The training runs.
        level_model: The first stage of `auto`.
        level_errors: The measured levels minus its held-out predictions, in dB, [rows, lines].

    Returns:
        The blend, or the level model if the paths explain too little or too few builds have cross-spectra.
    """
    estimator = TransferEstimator.fit(train)
    # There is no estimator if no run has cross-spectra with the target.
    if estimator is None or estimator.explained_fraction < _MIN_EXPLAINED_FRACTION:
        return level_model
    # `estimator.rows` are the indices of the training rows that the path model learnt from.
    path_runs = train.take(estimator.rows)
    if path_runs.block_count < MIN_BUILDS:
        return level_model
    folds = cross_validation_folds(path_runs)
    held_out_predictions = np.empty_like(path_runs.y)
    for _, test_rows in folds:
        fold_model = estimator.model(excluded_rows=estimator.rows[test_rows])
        held_out_predictions[test_rows] = fold_model.predict(path_runs.take(test_rows))
    # The level model comes last, as the baseline. It keeps the whole share unless the paths are significantly better.
    (path_share,) = blend_shares(np.stack([path_runs.y - held_out_predictions, level_errors[estimator.rows]]), folds)
    return BlendWithPaths(level_model, estimator.model(), np.array(path_share))
