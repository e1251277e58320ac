"""Builds the cross-spectral matrices that a user's estimator receives if it asks for `cross_spectra`.

A dataset stores its cross-spectra as coherencies: each is divided by the amplitudes of both channels, and some rows
may lack some channels. An estimator gets complete matrices instead, in the units that the levels in dB refer to:

    matrix[a, b] = coherency[a, b] * amplitude[a] * amplitude[b],  where amplitude = 10^(level / 20)

A row is one run, and a line is one frequency. A sensor is an input channel that measures motion, and the target is the
channel to predict. A dataset's `X` and `Y` hold their levels, and its `cross` holds the coherencies, or None.

A cross-spectrum is complex, and holds the phase between two channels. That of a channel with itself is its power.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from rnbench.data import Array, Dataset
from rnbench.data.cross_spectra import CrossSpectra
from rnbench.models.paths.layout import NO_CROSS_SPECTRA_MESSAGE, usable_rows_and_sensors
from rnbench.utils.errors import ModelError
from rnbench.utils.states import as_real, from_real


@dataclass(frozen=True)
class CrossSpectralMatrices:
    """Turns a dataset with one target into cross-spectral matrices of a fixed set of sensors.

    Attributes:
        sensors: The indices of those sensors among the input channels, in ascending order.
        mean_coherencies: Their mean coherencies in the training set, [lines, sensors, sensors]. A sensor that a row
            lacks is imputed from these.
    """

    sensors: Array
    mean_coherencies: Array

    @classmethod
    def fit(cls, train: Dataset) -> tuple[Self, Array]:
        """Choose the sensors from a training set.

        Returns:
            The fitted object, and the indices of the training rows that have all of its sensors and the target.

        Raises:
            ModelError: If no row has usable cross-spectra.
        """
        rows, sensors = usable_rows_and_sensors(train)
        if train.cross is None or not len(sensors):
            raise ModelError(NO_CROSS_SPECTRA_MESSAGE)
        sensors = np.sort(sensors)
        return cls(sensors, train.cross.mean_coherency(rows, sensors)), rows

    def transform(self, dataset: Dataset) -> Array:
        """Return the complex matrices [rows, n, n, lines] of the sensors, followed by the target if it is known.

        n is the number of sensors, plus one if the dataset has the target.
        """
        rows = len(dataset)
        lines = len(dataset.freq)
        sensor_count = len(self.sensors)
        # Without any cross-spectra, every row gets the mean coherencies of the training set.
        coherencies = dataset.cross or CrossSpectra.absent(rows, lines)
        levels = dataset.X[:, self.sensors]
        if dataset.has_target:
            levels = np.concatenate([levels, dataset.Y], axis=1)
        amplitudes = 10 ** (levels.mT / 20)  # [rows, lines, n]
        size = levels.shape[1]
        matrices = np.ones((rows, lines, size, size), dtype=complex)  # the target's coherency with itself stays 1
        for row, matrix in enumerate(matrices):
            # [lines, sensors, sensors], with any sensor that this row lacks imputed.
            matrix[:, :sensor_count, :sensor_count] = coherencies.coherency_matrix(
                row, self.sensors, self.mean_coherencies
            )
            if dataset.has_target:
                with_target = coherencies.target_coherency(row, self.sensors)
                matrix[:, :sensor_count, -1] = with_target
                matrix[:, -1, :sensor_count] = with_target.conj()
            matrix *= amplitudes[row, :, :, None] * amplitudes[row, :, None, :]
        return np.moveaxis(matrices, 1, 3)

    def state(self) -> dict[str, Array]:
        """Return the attributes as real arrays, which a model file stores."""
        # Model files hold the mean coherencies under the key "usual", with a last axis for the real and imaginary
        # parts.
        return {"sensors": self.sensors, "usual": as_real(self.mean_coherencies)}

    @classmethod
    def restored(cls, state: Mapping[str, Array]) -> Self:
        """Rebuild the object from its saved `state`."""
        return cls(state["sensors"], from_real(state["usual"]))
