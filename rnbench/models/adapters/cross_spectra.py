"""Cross-spectra for a user's estimator: whole matrices without gaps, in the units of the levels."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from rnbench.data import Array, Dataset
from rnbench.data.cross_spectra import CrossSpectra
from rnbench.models.paths.layout import NO_RUNS, usable
from rnbench.utils.errors import ModelError
from rnbench.utils.states import as_real, from_real


@dataclass(frozen=True)
class Crossed:
    sensors: Array  # their places among the inputs
    usual: Array  # their mean coherencies in training, from which gaps are filled

    @classmethod
    def of(cls, train: Dataset) -> tuple[Self, Array]:
        """For samples with one target, and the rows that have all of its cross-spectra."""
        rows, sensors = usable(train)
        if train.cross is None or not len(sensors):
            raise ModelError(NO_RUNS)
        return cls(sensors := np.sort(sensors), train.cross.usual(rows, sensors)), rows

    def matrices(self, samples: Dataset) -> Array:
        """`[rows, n, n, lines]`, of the sensors and then of the target, if the samples have it."""
        cross, count = samples.cross or CrossSpectra.absent(len(samples), len(samples.freq)), len(self.sensors)
        levels = np.hstack([samples.X[:, self.sensors], *([samples.Y] if samples.has_target else [])])
        matrices = np.ones((len(samples), len(samples.freq), levels.shape[1], levels.shape[1]), dtype=complex)
        for row, (own, size) in enumerate(zip(matrices, 10 ** (levels.mT / 20), strict=True)):
            own[:, :count, :count] = cross.between(row, self.sensors, self.usual)
            if samples.has_target:
                own[:, :count, count] = cross.to_target(row, self.sensors)
                own[:, count, :count] = own[:, :count, count].conj()
            own *= size[..., None] * size[:, None]
        return np.moveaxis(matrices, 1, 3)

    def state(self) -> dict[str, Array]:
        return {"sensors": self.sensors, "usual": as_real(self.usual)}

    @classmethod
    def restored(cls, state: Mapping[str, Array]) -> Self:
        return cls(state["sensors"], from_real(state["usual"]))
