"""What a path model has learnt, and the spectra that follow from it.

Saved models hold this very form, so it must go on computing what it does now.
"""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from rnbench.data import Array, Dataset
from rnbench.data.cross_spectra import CrossSpectra, as_real, from_real
from rnbench.models.paths.layout import Layout

SMEARED, AS_THE_TARGET = 0, 2  # places among the `causes_of_rest`


@dataclass(frozen=True)
class TransferPaths:
    """Powers are relative to `level`, and motions are scaled by `gain` to be of about that size."""

    layout: Layout
    level: Array  # [lines], dB
    gain: Array  # [sensors, lines], dB
    usual: Array  # [lines, sensors, sensors]: the training runs' mean coherencies
    transfer: Array  # [lines, paths], complex
    rest: Array  # [causes, lines]: the power that each of `causes_of_rest` adds
    trim: Array  # [2, lines], dB: an offset, and the gain for the motion's `leaning`

    @classmethod
    def silent(cls, layout: Layout, level: Array, gain: Array, usual: Array) -> Self:
        """Before anything is learnt but the scales."""
        transfer = np.zeros((len(level), len(layout.sensor)), dtype=complex)
        return cls(
            layout, level, gain, usual, transfer, 0 * causes_of_rest(level, 0 * level), np.zeros((2, len(level)))
        )

    def predict(self, samples: Dataset) -> Array:
        """A sensor without cross-spectra is taken to move with the others as it did in training."""
        cross, X = samples.cross or CrossSpectra.absent(len(samples), len(samples.freq)), measured_inputs(samples)
        shifts = target_shift(samples)
        rows = (
            self.spectrum(X[row], cross.between(row, self.layout.sensors, self.usual), shifts[row])
            for row in range(len(samples))
        )
        return np.asarray(np.reshape(list(rows), shifts.shape) - shifts)

    def spectrum(self, X: Array, coherency: Array, shift: Array) -> Array:
        """The target's level, `[lines]`, in a run with the inputs `X[inputs, lines]` and these sensors' `coherency`.

        `shift` is how much louder than usual the run's conditions make the target.
        """
        motion, stiffness = self.motion(X, coherency), self.layout.stiffness(X)
        coherent, smeared = powers(self.transfer, stiffness, self.layout.gathering, motion)
        total = coherent + np.sum(self.rest * causes_of_rest(smeared, shift), axis=0)
        trim = self.trim[0] + self.trim[1] * self.leaning(stiffness, motion, total)
        return np.asarray(self.level + 10 * np.log10(total) + trim)

    def leaning(self, stiffness: Array, motion: Array, total: Array) -> Array:
        """How far the motion within each line leans to the side where the transfer is larger, over the `total`."""
        by_sensor, slope = (
            ((stiffness * own) @ self.layout.gathering).astype(motion.dtype)
            for own in (self.transfer, _beside(self.transfer, 1) - _beside(self.transfer, -1))
        )
        change, rise = np.zeros_like(total), 10 ** (np.diff(self.level) / 10)
        lower, upper = slice(None, -1), slice(1, None)
        for here, there, factor in ((lower, upper, rise), (upper, lower, -1 / rise)):
            turned = (motion[..., there, :, :] @ slope[..., here, :, None])[..., 0]
            change[..., here] += factor * np.vecdot(by_sensor[..., here, :], turned).real
        change[..., [0, -1]] = 0
        return np.asarray(np.clip(change / (4 * total), -1, 1))

    def amplitudes(self, X: Array) -> Array:
        """The sensors' scaled amplitudes `[..., lines, sensors]`."""
        return np.asarray(10 ** ((X[..., self.layout.sensors, :] + self.gain) / 20)).mT

    def motion(self, X: Array, coherency: Array) -> Array:
        """The sensors' scaled cross-spectra, `[..., lines, sensors, sensors]`."""
        size = self.amplitudes(X)
        return np.asarray(coherency * size[..., None] * size[..., None, :])

    def state(self) -> dict[str, Array]:
        own = {"level": self.level, "gain": self.gain, "rest": self.rest, "trim": self.trim}
        return vars(self.layout) | own | {"transfer": as_real(self.transfer), "coherency": as_real(self.usual)}

    @classmethod
    def restored(cls, state: Mapping[str, Array]) -> Self:
        layout = Layout(**{field.name: state[field.name] for field in fields(Layout)})
        transfer, usual = from_real(state["transfer"]), from_real(state["coherency"])
        return cls(layout, state["level"], state["gain"], usual, transfer, state["rest"], state["trim"])


def measured_inputs(samples: Dataset) -> Array:
    return samples.X if samples.X_shift is None else samples.X + samples.X_shift


def target_shift(samples: Dataset) -> Array:
    """What was taken out of the target for each row's conditions, `[rows, lines]`."""
    return np.zeros((len(samples), len(samples.freq))) if samples.Y_shift is None else samples.Y_shift[:, 0]


def power(by_sensor: Array, motion: Array) -> Array:
    """That of the sum of the sensors' motions, each times its complex factor in `by_sensor[..., lines, sensors]`."""
    own = by_sensor.astype(motion.dtype)
    return np.array(np.vecdot(own, (motion @ own[..., None])[..., 0]).real.clip(0), dtype=float)


def powers(transfer: Array, stiffness: Array, gathering: Array, motion: Array) -> tuple[Array, Array]:
    """The power that paths carry, and that of their transfers' change from one line to the next.

    A line has a width, across which the transfer turns. That makes a share of the second look incoherent.
    """
    steps = (_beside(transfer, step) - transfer for step in (1, -1))
    coherent, after, before = (power((stiffness * own) @ gathering, motion) for own in (transfer, *steps))
    return coherent, (before + after) / 2


def _beside(transfer: Array, step: int) -> Array:
    """At the next line or the one before, `[..., lines, paths]`. The ends are held."""
    return np.take(transfer, np.arange(transfer.shape[-2]) + step, axis=-2, mode="clip")


def causes_of_rest(smeared: Array, shift: Array) -> Array:
    """`[causes, ..., lines]`: the lines' width; a steady noise; and two that grow with the conditions, as wind does."""
    louder = 10 ** (shift / 10)
    return np.stack([smeared, np.ones_like(smeared), louder, louder**2])
