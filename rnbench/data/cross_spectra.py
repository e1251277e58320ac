"""Cross-spectra, which hold the phase and the coherence between channels that were recorded at the same time.

A cross-spectrum S_ab is stored as its complex coherency, S_ab / sqrt(S_aa S_bb). The auto-spectra S_aa are the levels
of the dataset, so a change of unit, weighting or calibration does not affect what is stored here. The magnitude of a
coherency lies between 0 (unrelated signals) and 1 (one signal is a linear function of the other). Its angle is their
relative phase.

As in `scipy.signal.csd`, S_ab is the mean of conj(a) * b. The matrix of all channels is Hermitian with a diagonal of
ones, so only the entries below the diagonal are stored. A row is one measurement of a vehicle, a line is one frequency,
and a target is a response channel to predict, such as a microphone. The other channels are the inputs.
"""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from rnbench.utils.arrays import Array
from rnbench.utils.digests import DIGEST_LENGTH
from rnbench.utils.errors import InputError
from rnbench.utils.states import as_real, from_real

# The largest number of coherencies in a dataset. Each takes 8 bytes, so this limits their memory to 320 MB.
MAX_COHERENCIES = 40_000_000
# The error in a coherency that a file's six digits, and resampling its lines, may cause.
_ROUNDING_TOLERANCE = 2e-3
# This is added to the diagonal of a coherency matrix before solving, since fully coherent channels make it singular.
_REGULARISATION = 1e-3


def coherency_count(rows: int, inputs: int, targets: int, lines: int) -> int:
    """Return the number of coherencies that are stored for so many rows, inputs, targets and spectral lines."""
    input_pairs = inputs * (inputs - 1) // 2
    return rows * lines * (input_pairs + inputs * targets)


@dataclass(frozen=True, eq=False)
class CrossSpectra:
    """The coherencies of some inputs with each other and with every target. Those between two targets are not stored.

    The methods identify an input by its index among all inputs of the dataset. The names of the fields are stored in
    files, and their order determines the digest.

    Attributes:
        channels: The indices of the inputs that are covered, [channels].
        recorded: Whether each of them was recorded with the others, [rows, channels]. It is false for a channel that
            was dead, absent or recorded separately, whose coherencies in that row are meaningless.
        pairs: The coherencies between them, [rows, lines, pairs], in the order of `numpy.tril_indices(channels, -1)`.
        heard: The same as `recorded` for the targets: whether each was recorded with the inputs, [rows, targets].
        with_targets: The coherencies S_ab of every input a with every target b, [rows, targets, lines, channels].
    """

    channels: Array
    recorded: Array
    pairs: Array
    heard: Array
    with_targets: Array

    @classmethod
    def from_matrices(cls, matrices: Iterable[Array], rows: int, channels: Array) -> Self:
        """Convert full cross-spectral matrices, one row at a time so that they need not all be in memory.

        Args:
            matrices: For every row, [lines, channels + targets, channels + targets] in any scaling. A channel that was
                not recorded has NaN or zero on the diagonal.
            rows: The number of matrices.
            channels: The indices of the inputs that the matrices cover, [channels].
        """
        remaining_matrices = iter(matrices)
        first_matrix = next(remaining_matrices)
        line_count, size, _ = first_matrix.shape
        input_count = len(channels)
        first, second = np.tril_indices(input_count, -1)

        is_recorded = np.empty((rows, size), dtype=bool)
        pairs = np.empty((rows, line_count, len(first)), np.complex64)
        with_targets = np.empty((rows, size - input_count, line_count, input_count), np.complex64)
        for row, matrix in enumerate(chain([first_matrix], remaining_matrices)):
            coherencies = coherency(matrix)
            is_recorded[row] = _recorded_channels(coherencies)
            coherencies[:, ~is_recorded[row], :] = 0
            coherencies[:, :, ~is_recorded[row]] = 0
            pairs[row] = coherencies[:, first, second]
            with_targets[row] = coherencies[:, :input_count, input_count:].transpose(2, 0, 1)
        return cls(
            channels=np.asarray(channels, dtype=int),
            recorded=is_recorded[:, :input_count],
            pairs=pairs,
            heard=is_recorded[:, input_count:],
            with_targets=with_targets,
        )

    @classmethod
    def absent(cls, rows: int, lines: int) -> Self:
        """Return cross-spectra that cover no channel, for rows that have none."""
        return cls(
            channels=np.empty(0, dtype=int),
            recorded=np.empty((rows, 0), dtype=bool),
            pairs=np.empty((rows, lines, 0), np.complex64),
            heard=np.empty((rows, 0), dtype=bool),
            with_targets=np.empty((rows, 0, lines, 0), np.complex64),
        )

    @classmethod
    def restored(cls, arrays: Mapping[str, Array]) -> Self:
        """Rebuild cross-spectra from the result of `arrays()`."""
        return cls(**{name: from_real(array) if array.dtype.kind == "f" else array for name, array in arrays.items()})

    def arrays(self) -> dict[str, Array]:
        """Return the fields for a file, with every complex number as a pair of real numbers."""
        return {name: as_real(array) if array.dtype.kind == "c" else array for name, array in vars(self).items()}

    @property
    def digest(self) -> str:
        """A hash of all fields."""
        hasher = hashlib.sha256()
        for array in vars(self).values():
            hasher.update(np.ascontiguousarray(array).ravel().view(np.uint8).data)
        return hasher.hexdigest()[:DIGEST_LENGTH]

    @property
    def size(self) -> int:
        """The number of stored coherencies."""
        return int(self.pairs.size + self.with_targets.size)

    @property
    def _has_targets(self) -> bool:
        """Whether the axis of the targets has any entries. It has none in data that is only to be predicted for."""
        return bool(self.heard.shape[1])

    def take(self, rows: Array) -> Self:
        """Return the cross-spectra of the rows with these indices."""
        return replace(
            self,
            recorded=self.recorded[rows],
            pairs=self.pairs[rows],
            heard=self.heard[rows],
            with_targets=self.with_targets[rows],
        )

    def of_targets(self, targets: Sequence[int]) -> Self:
        """Keep only the targets with these indices. They are copied, so a model cannot reach the hidden ones."""
        kept = np.array(targets if self._has_targets else [], dtype=int)
        return replace(self, heard=self.heard[:, kept], with_targets=self.with_targets[:, kept])

    def of_inputs(self, kept: Array, lines: Array | slice = slice(None)) -> Self:
        """Return the cross-spectra for a dataset that has only some of the inputs and lines.

        Args:
            kept: The present indices of the new dataset's inputs, in their new order.
            lines: The present indices of its lines.
        """
        new_channels = np.flatnonzero(np.isin(kept, self.channels))
        positions = self._positions(kept[new_channels])
        first, second = np.tril_indices(len(positions), -1)
        return replace(
            self,
            channels=new_channels,
            recorded=self.recorded[:, positions],
            pairs=_matrix_entries(self.pairs[:, lines], positions[first], positions[second]),
            with_targets=self.with_targets[:, :, lines][..., positions],
        )

    def mark_missing(self, inputs: Array, targets: Array) -> Self:
        """Mark some spectra as not recorded.

        Args:
            inputs: A mask of the missing inputs, [rows, all inputs of the dataset].
            targets: A mask of the missing targets, [rows, targets].
        """
        heard = self.heard & ~targets if self._has_targets else self.heard
        return replace(self, recorded=self.recorded & ~inputs[:, self.channels], heard=heard)

    def recorded_mask(self, channels: Array) -> Array:
        """Return whether each of these inputs was recorded in each row, [rows, channels]."""
        # An input that is not covered has the position -1, which selects the added column of False.
        padded = np.pad(self.recorded, ((0, 0), (0, 1)))
        return padded[:, self._positions(channels)]

    def complete_rows(self, channels: Array) -> Array:
        """Return the indices of the rows in which all of these inputs were recorded."""
        return np.flatnonzero(self.recorded_mask(channels).all(axis=1))

    def coherency_matrix(self, row: int, channels: Array, usual: Array | None = None) -> Array:
        """Return one row's coherency matrix of some inputs, [lines, channels, channels].

        Inputs that the row lacks are imputed by linear regression on those that it has. With the typical matrix U, the
        recorded inputs r and their measured matrix C, the result is U + B^H (C - U_rr) B, where B = U_rr^-1 U_r.
        It is then normalised to a diagonal of ones.

        Args:
            row: The index of the row.
            channels: The indices of the inputs, [channels].
            usual: Their typical coherencies U, [lines, channels, channels]. It is required if the row lacks an input.
        """
        if usual is None:
            return self._matrix(row, channels)
        is_recorded = self.recorded_mask(channels)[row]
        measured = self._matrix(row, channels[is_recorded])
        if is_recorded.all():
            return measured
        # In the formula above, `measured` is C, `expected` is U_rr and `coefficients` is B,
        # [lines, recorded, channels].
        expected = usual[:, is_recorded][:, :, is_recorded]
        regularised = expected + _REGULARISATION * np.eye(measured.shape[1])
        coefficients = np.linalg.solve(regularised, usual[:, is_recorded])
        return coherency(usual + coefficients.conj().mT @ (measured - expected) @ coefficients)

    def target_coherency(self, row: int, channels: Array, target: int = 0) -> Array:
        """Return one row's coherencies of some inputs with a target, [lines, channels]."""
        return np.array(self.with_targets[row, target][:, self._positions(channels)], dtype=complex)

    def mean_coherency(self, rows: Array, channels: Array) -> Array:
        """Return the mean coherency matrix, [lines, channels, channels], over rows that have all of these inputs."""
        return np.asarray(sum(self._matrix(row, channels) for row in rows) / len(rows))

    def _positions(self, channels: Array) -> Array:
        """Return the position of each of these inputs in `self.channels`, or -1 if it is not covered."""
        position_of = {channel: position for position, channel in enumerate(self.channels.tolist())}
        return np.array([position_of.get(channel, -1) for channel in channels.tolist()], dtype=int)

    def _matrix(self, row: int, channels: Array) -> Array:
        """Expand one row's stored pairs to the Hermitian matrix of these inputs, [lines, channels, channels]."""
        positions = self._positions(channels)
        line_count = self.pairs.shape[1]
        matrix = np.tile(np.eye(len(positions), dtype=complex), (line_count, 1, 1))
        first, second = np.tril_indices(len(positions), -1)
        below_diagonal = _matrix_entries(self.pairs[row], positions[first], positions[second])
        matrix[:, first, second] = below_diagonal
        matrix[:, second, first] = below_diagonal.conj()
        return matrix


def _matrix_entries(pairs: Array, first: Array, second: Array) -> Array:
    """Return the off-diagonal entries [first, second] of Hermitian matrices, from lower triangles [..., pairs].

    `first` and `second` are the row and the column of each wanted entry, [entries]. The result is [..., entries].
    """
    larger = np.maximum(first, second)
    smaller = np.minimum(first, second)
    # Row i of a lower triangle starts after i (i - 1) / 2 entries. An entry above the diagonal is the conjugate of its
    # mirror image.
    entries = pairs[..., larger * (larger - 1) // 2 + smaller]
    return np.conjugate(entries, out=entries, where=first < second)


def _recorded_channels(coherencies: Array) -> Array:
    """Return a mask of the channels, [channels], whose diagonal entry is finite at every line."""
    return np.asarray(np.isfinite(coherencies.diagonal(axis1=1, axis2=2)).all(axis=0))


def coherency(matrices: Array) -> Array:
    """Normalise cross-spectra [..., channels, channels] to S_ab / sqrt(S_aa S_bb). A silent channel gets NaN."""
    with np.errstate(all="ignore"):
        inverse_amplitudes = matrices.diagonal(axis1=-2, axis2=-1).real ** -0.5
        return np.asarray(matrices * inverse_amplitudes[..., None] * inverse_amplitudes[..., None, :])


def is_valid_coherency(matrices: Array) -> bool:
    """Return whether coherencies [lines, channels, channels] are Hermitian and positive semidefinite within rounding.

    The coherencies of any simultaneous signals have both properties, so others cannot have been measured.
    """
    if not np.isfinite(matrices).all():
        return False
    asymmetry = np.abs(matrices - matrices.conj().mT).max(initial=0)
    if asymmetry > _ROUNDING_TOLERANCE:
        return False
    smallest_eigenvalue = np.linalg.eigvalsh(matrices).min(initial=0)
    # An error in every entry can move an eigenvalue by that error times the number of channels.
    return bool(smallest_eigenvalue > -_ROUNDING_TOLERANCE * matrices.shape[1])


def parse_cross_spectra(values: ArrayLike, rows: int, inputs: Array, targets: int, lines: int) -> CrossSpectra:
    """Validate and convert the cross-spectra that a user gives for a dataset.

    Args:
        values: Complex cross-spectra in any scaling, [rows, inputs + targets, inputs + targets, lines].
        rows: The number of rows in the dataset.
        inputs: The indices of the inputs that the cross-spectra must cover.
        targets: The number of targets.
        lines: The number of spectral lines.
    """
    array = np.asarray(values)
    size = len(inputs) + targets
    expected_shape = (rows, size, size, lines)
    if array.dtype.kind != "c" or array.shape != expected_shape or not len(inputs):
        raise InputError(
            f"cross_spectra holds {array.dtype.name} values in the shape {array.shape}. It must be complex and "
            f"{expected_shape}: [samples, n, n, lines], for the inputs that are not parts, then the targets."
        )
    count = coherency_count(rows, len(inputs), targets, lines)
    if count > MAX_COHERENCIES:
        raise InputError(
            f"cross_spectra has {count:,} distinct values, and the limit is {MAX_COHERENCIES:,}. Give fewer."
        )
    # Each row becomes [lines, inputs + targets, inputs + targets].
    matrices = list(np.moveaxis(array, 3, 1))
    for row, matrix in enumerate(matrices):
        coherencies = coherency(matrix)
        is_recorded = _recorded_channels(coherencies)
        if not is_valid_coherency(coherencies[:, is_recorded][:, :, is_recorded]):
            raise InputError(
                f"cross_spectra[{row}] is not that of any signals. It must be Hermitian, with the powers on its "
                "diagonal in the same scaling. A channel that was not recorded has NaN there."
            )
    return CrossSpectra.from_matrices(matrices, rows, inputs)
