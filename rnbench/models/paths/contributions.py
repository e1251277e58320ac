"""What each part adds to a target in each build and condition, and how far that can be trusted."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from rnbench.data import Array, Dataset
from rnbench.data.covariates import combinations
from rnbench.data.splits import grouped_split
from rnbench.models.paths.estimation import Estimation
from rnbench.models.paths.layout import usable
from rnbench.models.paths.transfers import SMEARED, TransferPaths, power, powers
from rnbench.preprocessing.imputation import filled, with_known_parts

_FOLDS, _DRAWS = 8, 8
_MOST_SMEARED = 1.0  # a third where the transfer is smooth, and more where a resonance is narrower than a line
_INSEPARABLE = 0.995  # the share of a part's contribution that another part's paths could have made instead
# The errors of a contribution's amplitude, as factors on: its spread over refits; its spread over draws from the
# posterior, which knows nothing of a wrong model; itself; and itself times the share of the motion that the body takes.
_DOUBTS = np.array([1.0, 3.0, 0.1, 0.5])


@dataclass(frozen=True)
class Contributions:
    """Of one target. A cell is the runs of one build at one set of conditions, and the columns are lines, then bands.

    Powers are in the squared reference of the target's levels. Parts add with their phases, so not to the total.
    """

    owner: Array  # [parts], as in a `Layout`
    build: Array  # [cells]: its place among the builds
    covariates: Array  # [cells, covariates]
    power: Array  # [cells, parts, columns]
    doubt: Array  # the same shape: the variance of the root of that power
    total: Array  # [cells, columns]: as measured
    coherent: Array  # the part of it that is coherent with the sensors within each run
    unexplained: Array  # the part of it that the paths do not account for
    inseparable: Array  # [parts, parts, columns]: whether the second could pass for the first


def contributions(samples: Dataset) -> dict[int, Contributions]:
    """By the place of each target that has cross-spectra in two builds or more."""
    if not samples.cross or not samples.has_target:
        return {}
    complete, found = filled(with_known_parts(samples), samples.representatives()), {}
    for target in range(len(samples.targets)):
        rows = usable(own := complete.of_target(target))[0]
        if len(np.unique(own.block[rows])) > 1 and (estimation := Estimation.of(own)):
            found[target] = _of_target(own, rows, estimation)
    return found


@dataclass(frozen=True)
class _Cell:
    """Means over its runs, in the scaling of a `TransferPaths`."""

    stiffness: Array
    motion: Array
    powers: Array  # [3, lines]: total, coherent and unexplained

    @classmethod
    def of(cls, samples: Dataset, rows: Array, model: TransferPaths) -> Self:
        assert samples.cross is not None
        layout, motions, sums = model.layout, [], []
        stiffness = layout.stiffness(samples.X[rows].mean(axis=0))
        for row in rows:
            between, shared = samples.cross.between(row, layout.sensors), samples.cross.to_target(row, layout.sensors)
            total, motion = 10 ** ((samples.y[row] - model.level) / 10), model.motion(samples.X[row], between)
            steadied = between + 1e-5 * np.eye(len(layout.sensors))  # as they are stored in single precision
            coherence = np.vecdot(shared, np.linalg.solve(steadied, shared[..., None])[..., 0]).real
            carried, smeared = powers(model.transfer, stiffness, layout.gathering, motion)
            shared = shared * model.amplitudes(samples.X[row]) * np.sqrt(total)[:, None]
            left = total - 2 * np.vecdot((stiffness * model.transfer) @ layout.gathering, shared).real + carried
            sums.append([total, total * coherence.clip(0, 1), (left - _smearing(model) * smeared).clip(0, total)])
            motions.append(motion.astype(np.complex64))
        return cls(stiffness, np.mean(motions, axis=0), np.mean(sums, axis=0))


def _of_target(samples: Dataset, rows: Array, estimation: Estimation) -> Contributions:
    model, layout, schema = estimation.model(), estimation.layout, samples.schema
    columns = np.reshape([10 ** (schema.gains(band) / 10) for band in schema.bands], (-1, len(samples.freq))).T

    def in_columns(by_line: Array) -> Array:
        absolute = by_line * 10 ** (model.level / 10)
        return np.concatenate([absolute, absolute @ columns], axis=-1)

    block = samples.block[estimation.rows]
    folds = min(_FOLDS, len(np.unique(block)))
    left_out = (estimation.rows[grouped_split(block, fold, seed=0, folds=folds)[1]] for fold in range(folds))
    draws = model.transfer + estimation.posterior.deviations(_DRAWS)
    others = np.concatenate([list(map(estimation.transfer, left_out)), draws])
    owners = np.array(list(dict.fromkeys(layout.owner.tolist())))
    paths = layout.owner == owners[:, None]

    build = np.searchsorted(samples.builds, samples.group)
    label = combinations([build[rows], samples.setting[rows]], len(rows))
    members, found = [rows[label == own] for own in range(label.max() + 1)], []
    for cell in (_Cell.of(samples, own, model) for own in members):
        by_part = np.array([_of_part(model, cell, own, others) for own in paths])
        carried, yielded, refits, drawn = np.split(in_columns(by_part), [1, 2, 2 + folds], axis=1)
        errors = (
            (folds - 1) * np.sqrt(refits).var(axis=1),
            np.mean((np.sqrt(drawn) - np.sqrt(carried)) ** 2, axis=1),
            carried[:, 0],
            yielded[:, 0],
        )
        found.append((carried[:, 0], np.tensordot(_DOUBTS**2, errors, 1), *in_columns(cell.powers)))
    carried, doubt, total, coherent, unexplained = (np.array(own, dtype=np.float32) for own in zip(*found, strict=True))

    usual = carried.mean(axis=0, dtype=float)[:, None, : len(samples.freq)] / 10 ** (model.level / 10) + 1e-30
    copied = in_columns(_mimicry(estimation.gram, model.transfer, paths) * usual)
    inseparable = copied > _INSEPARABLE * in_columns(usual)
    # Such a part may carry anything from nothing to what both do.
    doubt = np.maximum(doubt, inseparable.any(axis=1) * carried + np.einsum("pqc,nqc->npc", inseparable, carried))
    builds, covariates = build[[own[0] for own in members]], np.array([samples.covariates[own[0]] for own in members])
    return Contributions(owners, builds, covariates, carried, doubt, total, coherent, unexplained, inseparable)


def _smearing(model: TransferPaths) -> Array:
    """The share of the second of the `powers` that the paths carry too."""
    return np.asarray(np.minimum(model.rest[SMEARED], _MOST_SMEARED))


def _of_part(model: TransferPaths, cell: _Cell, paths: Array, others: Array) -> Array:
    """`[2 + others, lines]`: the power of these paths; that of the body's yielding; and theirs with other transfers."""
    layout = model.layout
    sensors = np.unique(layout.sensor[paths])
    gathering, motion = layout.gathering[paths][:, sensors], cell.motion[:, sensors][:, :, sensors]
    stiffness, transfer = cell.stiffness[:, paths], model.transfer[:, paths]
    coherent, smeared = powers(transfer, stiffness, gathering, motion)
    yielding = (layout.yielding / (1 + layout.yielding))[paths].T
    varied = power((stiffness * np.concatenate([[transfer * yielding], others[..., paths]])) @ gathering, motion)
    smeared = _smearing(model) * smeared
    return np.vstack([coherent + smeared, varied[0], varied[1:] + smeared])


def _mimicry(gram: Array, transfer: Array, paths: Array) -> Array:
    """`[parts, parts, lines]`: the share of the first's contributions, over all builds, that the second can copy."""
    pulls = np.stack([gram[..., own] @ transfer[:, own, None] for own in paths])[..., 0]
    sizes, shares = np.vecdot(transfer * paths[:, None], pulls).real + 1e-300, []
    for own in paths:
        block, pull = gram[:, own][:, :, own], pulls[..., own].transpose(1, 2, 0)
        steadying = 1e-4 * block.trace(axis1=1, axis2=2).real[:, None, None] / own.sum() + 1e-300
        copy = np.linalg.solve(block + steadying * np.eye(own.sum()), pull)
        shares.append(np.vecdot(pull.mT, copy.mT).real.T / sizes)
    return np.asarray(np.stack(shares, axis=1) * (1 - np.eye(len(paths)))[..., None])
