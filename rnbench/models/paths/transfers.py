"""The fitted transfer path model, and how it predicts a spectrum. The models `paths` and `otpa` both return it.

At each line, let S be the cross-spectral matrix of the sensors, called `motion` here. Let h hold each sensor's total
transfer: the sum over its paths of relative stiffness times transfer. Then

    level = reference level + 10 log10(h^H S h + residual power) + bias correction

A coherency is a cross-spectrum divided by the amplitudes of its two channels. Datasets keep cross-spectra in that form.

A line has a finite width, within which the transfer changes. This has two effects, known as resolution bias. Some power
that the paths carry looks incoherent, which `path_powers` measures. And the level depends on the side of the line where
the motion is stronger, which `TransferPaths.slope_effect` measures.

Model files hold this very form, so it must go on computing what it does now.

A row is one run (measurement) of a build, which is a vehicle with one set of parts. A line is one frequency, and the
target is the channel to predict, usually a microphone. A path is one sensor together with one part that its motion
deforms. Its transfer is the complex factor from there to the target, and its relative stiffness is the ratio to that in
the mean training build. `layout.sensors` holds the sensors' indices among the inputs, and the matrix
`layout.sum_by_sensor` [paths, sensors] adds up the paths of each sensor. The conditions are how a run was driven, such
as its speed. ^H is the conjugate transpose. `Stored` gives the key under which model files hold a field.
"""

from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np

from rnbench.data import Array, Dataset
from rnbench.data.cross_spectra import CrossSpectra
from rnbench.models.paths.layout import Layout
from rnbench.utils.states import Storable, Stored

# Indices into the result of `residual_sources`, and its length.
RESOLUTION_BIAS_SOURCE = 0
PROPORTIONAL_NOISE_SOURCE = 2
_RESIDUAL_SOURCE_COUNT = 4


@dataclass(frozen=True)
class TransferPaths(Storable):
    """A fitted transfer path model. Its powers are relative to `reference_level`, so they are near 1.

    Attributes:
        layout: The paths.
        reference_level: The mean training level of the target in dB, [lines].
        sensor_gain: The dB that are added to each sensor's level, to bring its power near 1 too, [sensors, lines].
        mean_coherency: The sensors' mean coherencies in the training runs, complex, [lines, sensors, sensors].
        transfer: The complex transfer of each path, [lines, paths].
        residual_weights: The weight of each of the `residual_sources` in the residual power, [sources, lines].
        bias_correction: An offset, and the coefficient of `slope_effect`, both in dB, [2, lines].
    """

    layout: Annotated[Layout, Stored("")]
    reference_level: Annotated[Array, Stored("level")]
    sensor_gain: Annotated[Array, Stored("gain")]
    mean_coherency: Annotated[Array, Stored("coherency", is_complex=True)]
    transfer: Annotated[Array, Stored(is_complex=True)]
    residual_weights: Annotated[Array, Stored("rest")]
    bias_correction: Annotated[Array, Stored("trim")]

    @classmethod
    def unfitted(cls, layout: Layout, reference_level: Array, sensor_gain: Array, mean_coherency: Array) -> Self:
        """Return a model that has its scaling, and zeros for everything that is still to be learnt."""
        lines = len(reference_level)
        return cls(
            layout,
            reference_level,
            sensor_gain,
            mean_coherency,
            transfer=np.zeros((lines, len(layout.path_sensor)), dtype=complex),
            residual_weights=np.zeros((_RESIDUAL_SOURCE_COUNT, lines)),
            bias_correction=np.zeros((2, lines)),
        )

    def predict(self, samples: Dataset) -> Array:
        """Return the target's levels in dB, [rows, lines].

        A sensor without cross-spectra is taken to move with the other sensors as it did in training. If preprocessing
        subtracted the effect of the conditions from the dataset, it is subtracted from the result too.
        """
        cross = samples.cross or CrossSpectra.absent(rows=len(samples), lines=len(samples.freq))
        inputs = measured_inputs(samples)
        condition_effect = target_condition_effect(samples)
        levels = np.empty(condition_effect.shape)
        for row in range(len(samples)):
            coherency = cross.coherency_matrix(row, self.layout.sensors, usual=self.mean_coherency)
            levels[row] = self._predict_run(inputs[row], coherency, condition_effect[row])
        return np.asarray(levels - condition_effect)

    def _predict_run(self, inputs: Array, coherency: Array, condition_effect: Array) -> Array:
        """Return the target's level in one run, in dB, [lines].

        Args:
            inputs: The measured input spectra, [inputs, lines].
            coherency: The sensors' coherencies, [lines, sensors, sensors].
            condition_effect: How much louder than average the run's conditions make the target, in dB, [lines].
        """
        motion = self.motion(inputs, coherency)
        stiffness = self.layout.relative_stiffness(inputs)
        coherent_power, step_power = path_powers(self.transfer, stiffness, self.layout.sum_by_sensor, motion)
        residual_power = np.sum(self.residual_weights * residual_sources(step_power, condition_effect), axis=0)
        total_power = coherent_power + residual_power
        offset, slope_coefficient = self.bias_correction
        correction = offset + slope_coefficient * self.slope_effect(stiffness, motion, total_power)
        return np.asarray(self.reference_level + 10 * np.log10(total_power) + correction)

    def slope_effect(self, stiffness: Array, motion: Array, total_power: Array) -> Array:
        """Return how far the motion within each line is concentrated on the side where the transfer is larger.

        This is the first-order term of the resolution bias, with central differences for the slopes:

            Re(h[l]^H (S[l + 1] - S[l - 1]) (h[l + 1] - h[l - 1])) / (4 total_power[l])

        The neighbouring lines' S are first converted to the reference level of line l.

        Args:
            stiffness: The relative stiffness of the paths, [..., lines, paths].
            motion: The sensors' scaled cross-spectra S, [..., lines, sensors, sensors].
            total_power: The predicted power, [..., lines].

        Returns:
            The term, clipped to between -1 and 1, [..., lines]. It is zero at the first and the last line.
        """
        transfer_slope = _at_neighbouring_line(self.transfer, 1) - _at_neighbouring_line(self.transfer, -1)
        sensor_transfer = ((stiffness * self.transfer) @ self.layout.sum_by_sensor).astype(motion.dtype)
        sensor_slope = ((stiffness * transfer_slope) @ self.layout.sum_by_sensor).astype(motion.dtype)

        def product(lines: slice, neighbours: slice) -> Array:
            """Return Re(h^H S slope), with h and its slope at `lines` and S at `neighbours`."""
            moved = (motion[..., neighbours, :, :] @ sensor_slope[..., lines, :, None])[..., 0]
            return np.asarray(np.vecdot(sensor_transfer[..., lines, :], moved).real)

        next_to_this_reference = 10 ** (np.diff(self.reference_level) / 10)
        all_but_last = slice(None, -1)
        all_but_first = slice(1, None)
        # The first statement below adds the term with S[l + 1], and the second subtracts the term with S[l - 1].
        effect = np.zeros_like(total_power)
        effect[..., all_but_last] += next_to_this_reference * product(all_but_last, all_but_first)
        effect[..., all_but_first] -= 1 / next_to_this_reference * product(all_but_first, all_but_last)
        effect[..., [0, -1]] = 0
        return np.asarray(np.clip(effect / (4 * total_power), -1, 1))

    def amplitudes(self, inputs: Array) -> Array:
        """Return the sensors' scaled amplitudes [..., lines, sensors], from the `inputs` [..., inputs, lines]."""
        return np.asarray(10 ** ((inputs[..., self.layout.sensors, :] + self.sensor_gain) / 20)).mT

    def motion(self, inputs: Array, coherency: Array) -> Array:
        """Return the sensors' scaled cross-spectra [..., lines, sensors, sensors], from levels and coherencies."""
        amplitudes = self.amplitudes(inputs)
        return np.asarray(coherency * amplitudes[..., None] * amplitudes[..., None, :])


def measured_inputs(dataset: Dataset) -> Array:
    """Return the inputs [rows, inputs, lines] as they were measured.

    Preprocessing may have subtracted the effect of the conditions from `X`. It then keeps that effect in `X_shift`.
    """
    return dataset.X if dataset.X_shift is None else dataset.X + dataset.X_shift


def target_condition_effect(dataset: Dataset) -> Array:
    """Return what preprocessing subtracted from the target for each run's conditions, in dB, [rows, lines]."""
    # `Y_shift` is [rows, targets, lines], and this model has one target.
    return np.zeros((len(dataset), len(dataset.freq))) if dataset.Y_shift is None else dataset.Y_shift[:, 0]


def output_power(sensor_transfer: Array, motion: Array) -> Array:
    """Return h^H S h: the power of the sum over the sensors of transfer times motion.

    Args:
        sensor_transfer: The complex transfer h of each sensor, [..., lines, sensors].
        motion: The sensors' cross-spectra S, [..., lines, sensors, sensors]. The product is taken in their precision.

    Returns:
        The power, [..., lines].
    """
    sensor_transfer = sensor_transfer.astype(motion.dtype)
    power = np.vecdot(sensor_transfer, (motion @ sensor_transfer[..., None])[..., 0]).real
    return np.array(power.clip(0), dtype=float)


def path_powers(transfer: Array, stiffness: Array, sum_by_sensor: Array, motion: Array) -> tuple[Array, Array]:
    """Return the coherent power of the paths, and their step power.

    The step power is the power with each transfer replaced by its step to the neighbouring line, averaged over both
    neighbours. Because a transfer changes within the width of a line, a fraction of the step power reaches the target
    but looks incoherent.

    Args:
        transfer: The complex transfers, [lines, paths].
        stiffness: The relative stiffness of the paths, [..., lines, paths].
        sum_by_sensor: The matrix that adds up the paths of each sensor, [paths, sensors].
        motion: The sensors' scaled cross-spectra, [..., lines, sensors, sensors].

    Returns:
        The two powers, each [..., lines].
    """

    def power_with(path_factors: Array) -> Array:
        return output_power((stiffness * path_factors) @ sum_by_sensor, motion)

    step_up_power = power_with(_at_neighbouring_line(transfer, 1) - transfer)
    step_down_power = power_with(_at_neighbouring_line(transfer, -1) - transfer)
    return power_with(transfer), (step_down_power + step_up_power) / 2


def residual_sources(step_power: Array, condition_effect: Array) -> Array:
    """Return the four powers whose weighted sum models what the coherent paths do not explain.

    They are the resolution bias, a steady noise, a noise that changes with the conditions as the target does, and one
    that changes twice as much in dB, as wind noise may.

    Args:
        step_power: The second result of `path_powers`, [..., lines].
        condition_effect: How much louder than average the conditions make the target, in dB, [..., lines].

    Returns:
        The powers, [sources, ..., lines].
    """
    condition_factor = 10 ** (condition_effect / 10)
    return np.stack([step_power, np.ones_like(step_power), condition_factor, condition_factor**2])


def _at_neighbouring_line(transfer: Array, step: int) -> Array:
    """Return `transfer` [..., lines, paths] at the next line (step 1) or the previous one (-1). The ends repeat."""
    return np.take(transfer, np.arange(transfer.shape[-2]) + step, axis=-2, mode="clip")
