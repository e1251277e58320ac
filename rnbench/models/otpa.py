"""Operational transfer path analysis as it is usually run: one transfer for each sensor, whatever the parts."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from rnbench.data import Array, Dataset
from rnbench.data.splits import FOLDS, grouped_split
from rnbench.models.paths.layout import NO_RUNS, Layout, usable
from rnbench.models.paths.transfers import AS_THE_TARGET, TransferPaths, measured_inputs, power, target_shift
from rnbench.utils.errors import ModelError

_CUTS = 10 ** (-np.array([10.0, 15, 20, 25, 30, 40, 50]) / 10)  # singular values so far below the largest are dropped


def otpa(train: Dataset) -> TransferPaths:
    """Least squares on all runs at once. The cut is the one that predicts held-out builds best.

    What the sensors leave unexplained in training is added, as loud as a run's conditions make it.
    """
    rows, sensors = usable(train)
    if train.cross is None or not len(sensors):
        raise ModelError(NO_RUNS)
    cross, layout = train.cross, Layout.of(train, np.sort(sensors), with_parts=False)
    X, y, sensors = measured_inputs(train), train.y + target_shift(train), layout.sensors
    # Singular values compare like with like, so each quantity has one scale.
    level, quantities = y[rows].mean(axis=0), np.array([train.channels[place].measures for place in sensors])
    gain = -np.array([X[np.ix_(rows, sensors[quantities == own])].mean(axis=(0, 1)) for own in quantities])
    model = TransferPaths.silent(layout, level, gain, cross.usual(rows, sensors))
    heard, louder = 10 ** ((y - level) / 10), 10 ** (target_shift(train) / 10)

    def motion(row: int) -> Array:
        return model.motion(X[row], cross.between(row, sensors))

    def sums(rows: Array) -> tuple[Array, Array, Array]:
        shared = (cross.to_target(row, sensors) * model.amplitudes(X[row]) * heard[row, :, None] ** 0.5 for row in rows)
        return np.asarray(sum(map(motion, rows))), np.asarray(sum(shared)), heard[rows].sum(axis=0)

    whole, errors, builds = sums(rows), np.zeros(len(_CUTS)), len(np.unique(train.block[rows]))
    for fold in range(min(FOLDS, builds) if builds > 1 else 0):
        test = rows[grouped_split(train.block[rows], fold, seed=0)[1]]
        others = [every - own for every, own in zip(whole, sums(test), strict=True)]
        transfers, rests = map(np.array, zip(*_truncated(*others), strict=True))
        for row in test:
            predicted = power(transfers, motion(row)) + rests * louder[row] / louder[np.setdiff1d(rows, test)].sum(
                axis=0
            )
            errors += np.sum(np.log(predicted / heard[row]) ** 2, axis=1)
    transfer, rest = list(_truncated(*whole))[np.argmin(errors)]
    weights = np.zeros_like(model.rest)
    weights[AS_THE_TARGET] = rest / louder[rows].sum(axis=0)
    return replace(model, transfer=transfer, rest=weights)


def _truncated(motion: Array, shared: Array, heard: Array) -> Iterator[tuple[Array, Array]]:
    """For each cut, the transfers `[lines, sensors]` and the power that they leave."""
    variance, axes = np.linalg.eigh(motion)
    projected = (axes.conj().mT @ shared[..., None])[..., 0]
    for cut in _CUTS:
        kept = np.divide(projected, variance, out=np.zeros_like(projected), where=variance > cut * variance[:, -1:])
        yield (axes @ kept[..., None])[..., 0], np.maximum(heard - np.vecdot(kept, projected).real, 1e-6 * heard)
