"""The phase between channels that were recorded together.

A cross-spectrum is kept as its coherency: divided by the root of both channels' powers. The levels say the rest, so
units, weighting and calibration do not touch it. As in `scipy.signal.csd`, entry `[a, b]` is of `conj(a) * b`.
"""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from rnbench.utils.arrays import Array
from rnbench.utils.errors import InputError

MOST_VALUES = 40_000_000  # of 8 bytes each
_ROUNDING = 2e-3  # what a file's six digits, and resampling its lines, may add to a coherency
_STEADYING = 1e-3  # added to a diagonal, since channels may be fully coherent


def value_count(rows: int, inputs: int, targets: int, lines: int) -> int:
    """How many numbers cross-spectra of this size hold."""
    return rows * lines * (inputs * (inputs - 1) // 2 + inputs * targets)


@dataclass(frozen=True, eq=False)
class CrossSpectra:
    """The coherencies of some inputs with each other and with each target. Those of two targets are not kept.

    A channel that was dead, absent or recorded apart is not `recorded` in that row, and its numbers mean nothing.
    """

    channels: Array  # their places among the inputs
    recorded: Array  # [rows, channels]
    pairs: Array  # [rows, lines, pairs], in the order of `numpy.tril_indices`
    heard: Array  # [rows, targets]: whether the target was recorded with them
    with_targets: Array  # [rows, targets, lines, channels]

    @classmethod
    def of(cls, matrices: Iterable[Array], rows: int, channels: Array) -> Self:
        """From `[lines, channels + targets, channels + targets]` for each of so many rows, in any scaling."""
        first = next(matrices := iter(matrices))
        count, (lines, size, _) = len(channels), first.shape
        below, there = np.tril_indices(count, -1), np.empty((rows, size), dtype=bool)
        pairs = np.empty((rows, lines, len(below[0])), np.complex64)
        with_targets = np.empty((rows, size - count, lines, count), np.complex64)
        for row, matrix in enumerate(chain([first], matrices)):
            own = coherency(matrix)
            there[row] = np.isfinite(own.diagonal(axis1=1, axis2=2)).all(axis=0)
            own[:, ~there[row]] = own[:, :, ~there[row]] = 0
            pairs[row], with_targets[row] = own[:, *below], own[:, :count, count:].transpose(2, 0, 1)
        return cls(np.asarray(channels, dtype=int), there[:, :count], pairs, there[:, count:], with_targets)

    @classmethod
    def absent(cls, rows: int, lines: int) -> Self:
        """For rows that have none."""
        nothing = np.empty((rows, 0), dtype=bool)
        empty = (np.empty(shape, np.complex64) for shape in ((rows, lines, 0), (rows, 0, lines, 0)))
        return cls(np.empty(0, dtype=int), nothing, next(empty), nothing, next(empty))

    @classmethod
    def restored(cls, arrays: Mapping[str, Array]) -> Self:
        return cls(**{name: from_real(own) if own.dtype.kind == "f" else own for name, own in arrays.items()})

    def arrays(self) -> dict[str, Array]:
        """Its numbers for `restored`, none of them complex."""
        return {name: as_real(own) if own.dtype.kind == "c" else own for name, own in vars(self).items()}

    @property
    def digest(self) -> str:
        state = hashlib.sha256()
        for array in vars(self).values():
            state.update(np.ascontiguousarray(array).ravel().view(np.uint8).data)
        return state.hexdigest()[:20]

    @property
    def size(self) -> int:
        return int(self.pairs.size + self.with_targets.size)

    def take(self, rows: Array) -> Self:
        return replace(self, **{name: own[rows] for name, own in vars(self).items() if name != "channels"})

    def of_targets(self, targets: Sequence[int]) -> Self:
        """With copies of what involves these targets, and no trace of the others."""
        kept = np.array(targets if self.heard.shape[1] else [], dtype=int)
        return replace(self, heard=self.heard[:, kept], with_targets=self.with_targets[:, kept])

    def of_inputs(self, kept: Array, lines: Array | slice = slice(None)) -> Self:
        """For data that has only the inputs with the places `kept`, in that order."""
        channels = np.flatnonzero(np.isin(kept, self.channels))
        place = self._places(kept[channels])
        first, second = (place[own] for own in np.tril_indices(len(place), -1))
        pairs, with_targets = self._entries(self.pairs[:, lines], first, second), self.with_targets[:, :, lines]
        return type(self)(channels, self.recorded[:, place], pairs, self.heard, with_targets[..., place])

    def lacking(self, inputs: Array, targets: Array) -> Self:
        """Without the spectra that are marked in `inputs[rows, all inputs]` and `targets[rows, targets]`."""
        heard = self.heard & ~targets if self.heard.shape[1] else self.heard
        return replace(self, recorded=self.recorded & ~inputs[:, self.channels], heard=heard)

    def has(self, channels: Array) -> Array:
        """Whether each row has each of the inputs with these places, `[rows, channels]`."""
        return np.pad(self.recorded, ((0, 0), (0, 1)))[:, self._places(channels)]

    def between(self, row: int, channels: Array, usual: Array | None = None) -> Array:
        """One row's coherencies of these inputs, `[lines, channels, channels]`.

        A channel that it lacks follows the others as it does in the `usual` coherencies, which must then be given.
        """
        there = self.has(channels)[row] if usual is not None else np.ones(len(channels), dtype=bool)
        place = self._places(channels[there])
        own = np.tile(np.eye(len(place), dtype=complex), (self.pairs.shape[1], 1, 1))
        first, second = np.tril_indices(len(place), -1)
        own[:, first, second] = below = self._entries(self.pairs[row], place[first], place[second])
        own[:, second, first] = below.conj()
        if usual is None or there.all():
            return own
        expected = usual[:, there][:, :, there]
        follows = np.linalg.solve(expected + _STEADYING * np.eye(len(place)), usual[:, there])
        return coherency(usual + follows.conj().mT @ (own - expected) @ follows)

    def to_target(self, row: int, channels: Array, target: int = 0) -> Array:
        """One row's coherencies of these inputs with a target, `[lines, channels]`."""
        return np.array(self.with_targets[row, target][:, self._places(channels)], dtype=complex)

    def complete(self, channels: Array) -> Array:
        """The rows that have all of these inputs."""
        return np.flatnonzero(self.has(channels).all(axis=1))

    def usual(self, rows: Array, channels: Array) -> Array:
        """The mean of `between` over rows that have all of these inputs."""
        return np.asarray(sum(self.between(row, channels) for row in rows) / len(rows))

    def _places(self, channels: Array) -> Array:
        """Where it holds each of these inputs; -1 if it does not."""
        known = {channel: place for place, channel in enumerate(self.channels.tolist())}
        return np.array([known.get(channel, -1) for channel in channels.tolist()], dtype=int)

    @staticmethod
    def _entries(pairs: Array, first: Array, second: Array) -> Array:
        high, low = np.maximum(first, second), np.minimum(first, second)
        entries = pairs[..., high * (high - 1) // 2 + low]
        return np.conjugate(entries, out=entries, where=first < second)


def coherency(matrices: Array) -> Array:
    """Cross-spectra `[..., channels, channels]` over the roots of their powers. A silent channel's are NaN."""
    with np.errstate(all="ignore"):
        gain = matrices.diagonal(axis1=-2, axis2=-1).real ** -0.5
        return np.asarray(matrices * gain[..., None] * gain[..., None, :])


def is_possible(matrices: Array) -> bool:
    """Whether any signals have the coherencies `[lines, channels, channels]`."""
    if not np.isfinite(matrices).all() or np.abs(matrices - matrices.conj().mT).max(initial=0) > _ROUNDING:
        return False
    return bool(np.linalg.eigvalsh(matrices).min(initial=0) > -_ROUNDING * matrices.shape[1])


def given_cross_spectra(values: ArrayLike, rows: int, inputs: Array, targets: int, lines: int) -> CrossSpectra:
    """From a user's `[samples, inputs + targets, inputs + targets, lines]`, for the inputs with these places."""
    array, size = np.asarray(values), len(inputs) + targets
    if array.dtype.kind != "c" or array.shape != (rows, size, size, lines) or not len(inputs):
        raise InputError(
            f"cross_spectra holds {array.dtype.name} values in the shape {array.shape}. It must be complex and "
            f"{(rows, size, size, lines)}: [samples, n, n, lines], for the inputs that are not parts, then the targets."
        )
    if (count := value_count(rows, len(inputs), targets, lines)) > MOST_VALUES:
        raise InputError(f"cross_spectra has {count:,} distinct values, and the limit is {MOST_VALUES:,}. Give fewer.")
    matrices = list(np.moveaxis(array, 3, 1))
    for row, own in enumerate(map(coherency, matrices)):
        there = np.isfinite(own.diagonal(axis1=1, axis2=2)).all(axis=0)
        if not is_possible(own[:, there][:, :, there]):
            raise InputError(
                f"cross_spectra[{row}] is not that of any signals. It must be Hermitian, with the powers on its "
                "diagonal in the same scaling. A channel that was not recorded has NaN there."
            )
    return CrossSpectra.of(matrices, rows, inputs)


def as_real(values: Array) -> Array:
    """Complex numbers as `[..., 2]`, for files that have no such type."""
    return np.ascontiguousarray(values)[..., None].view(values.real.dtype)


def from_real(values: Array) -> Array:
    return np.ascontiguousarray(values).view(np.result_type(values, 1j))[..., 0]
