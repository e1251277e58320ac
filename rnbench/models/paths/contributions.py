"""Computes the power that each part contributes to a target, in each build and condition, with its uncertainty.

A part's contribution is the power that its paths alone would make at the target. Parts add with their phases, so their
contributions do not add up to the total. A path is one sensor together with one part that its motion deforms. Here
"part" stands for any owner of paths: a real part, a measurement point without parts, or all remaining paths together.

Results are kept by cell and by column. A cell is the runs of one build at one set of conditions. The columns are the
spectral lines, followed by the bands, which are named frequency ranges. `tables.py` averages the cells that the user
asks for. The variances here are those of estimation alone, and `misfit.py` adds what the model's form misses.

A build is a vehicle with one set of parts, and the target is the channel to predict. A table holds a part's stiffness
against frequency. A sensor's motion, times a path's relative stiffness (its ratio to that in the mean build) and its
complex transfer, is that path's signal at the target. A coherency is a cross-spectrum divided by the amplitudes of its
two channels. The step power is the power that the paths would make if each transfer were replaced by its step to the
neighbouring line. A transfer changes within the width of a line, so a fraction of that power is carried by the paths
although it looks incoherent. ^H is the conjugate transpose. A condition says how a run was driven, such as its speed.
"""

from dataclasses import dataclass
from typing import Annotated, NamedTuple, Self

import numpy as np

from rnbench.data import Array, Dataset
from rnbench.data.covariates import label_combinations
from rnbench.data.splits import grouped_split
from rnbench.models.paths.estimation import TransferEstimator
from rnbench.models.paths.layout import usable_rows_and_sensors
from rnbench.models.paths.transfers import RESOLUTION_BIAS_SOURCE, TransferPaths, output_power, path_powers
from rnbench.preprocessing.imputation import drop_cross_spectra_without_tables, impute_missing
from rnbench.utils.linear_algebra import solve_ridge
from rnbench.utils.states import Stored

# The numbers of jackknife refits and of posterior draws. More give steadier uncertainties, and take longer.
_MAX_JACKKNIFE_FOLDS = 8
_POSTERIOR_DRAWS = 8
# The largest fraction of the step power that is credited to the paths. The fraction is a third where the transfer is
# smooth, and more where a resonance is narrower than a line.
_MAX_STEP_POWER_FRACTION = 1.0
# Two parts are inseparable if the paths of one can reproduce this fraction of the other's contribution.
_INSEPARABLE_FRACTION = 0.995
# Added to the diagonal of a coherency matrix before it is inverted, because it is stored in single precision.
_COHERENCY_PENALTY = 1e-5
# The ridge penalty when one part's contribution is regressed on another part's paths, relative to their mean power.
_COLLINEARITY_RELATIVE_PENALTY = 1e-4


@dataclass(frozen=True)
class Contributions:
    """The contributions to one target. Powers are 10^(level / 10), for levels in the target's dB.

    Model files store the fields under these names.

    Attributes:
        owner: The index of each part's first input channel, or -1 for all remaining paths together, [parts].
        build: The index of each cell's build among the dataset's builds, [cells].
        covariates: The conditions and design factors (such as the tyre brand) of each cell, [cells, covariates]. A
            category is given by its index, and an unknown value is NaN.
        power: The contribution of each part, [cells, parts, columns].
        amplitude_variance: The variance of the estimated amplitude, the root of `power`, [cells, parts, columns].
        total: The measured power of the target, [cells, columns].
        coherent: The portion of `total` that is coherent with the sensors within each run, [cells, columns].
        unexplained: The portion of `total` that the paths do not explain, [cells, columns].
        inseparable: Whether the second part's paths can reproduce the first part's contribution,
            [parts, parts, columns].
    """

    owner: Array
    build: Array
    covariates: Array
    power: Array
    amplitude_variance: Annotated[Array, Stored("doubt")]
    total: Array
    coherent: Array
    unexplained: Array
    inseparable: Array


def contributions(dataset: Dataset) -> dict[int, Contributions]:
    """Fit a transfer path model to each target, and return its contributions by the target's index.

    A target is left out unless it has cross-spectra in at least two builds.
    """
    if not dataset.cross or not dataset.has_target:
        return {}
    # A run that lacks a part's table loses its cross-spectra, because an imputed table is too rough for this model.
    complete = impute_missing(drop_cross_spectra_without_tables(dataset), reference=dataset.subsample())
    by_target = {}
    for target in range(len(dataset.targets)):
        runs = complete.of_target(target)
        rows, _ = usable_rows_and_sensors(runs)
        # `block` labels the builds, and may join those with the same parts. The jackknife needs two.
        if len(np.unique(runs.block[rows])) < 2:
            continue
        estimator = TransferEstimator.fit(runs)
        if estimator is not None:
            by_target[target] = _target_contributions(runs, rows, estimator)
    return by_target


@dataclass(frozen=True)
class _Cell:
    """Means over the runs of one cell, in the scaling of the model.

    There, a power is relative to the `reference_level`, which is the target's mean training level at each line.

    Attributes:
        stiffness: The relative stiffness of the paths, [lines, paths].
        motion: The sensors' cross-spectra, [lines, sensors, sensors].
        target_powers: The total, the coherent and the unexplained power of the target, [3, lines].
    """

    stiffness: Array
    motion: Array
    target_powers: Array

    @classmethod
    def from_runs(cls, dataset: Dataset, rows: Array, model: TransferPaths) -> Self:
        """Average the runs with the indices `rows`."""
        assert dataset.cross is not None
        layout = model.layout
        stiffness = layout.relative_stiffness(dataset.X[rows].mean(axis=0))
        # Each sensor's total transfer h is the sum over its paths, [lines, sensors].
        sensor_transfer = (stiffness * model.transfer) @ layout.sum_by_sensor
        motions = []
        target_powers = []
        for row in rows:
            sensor_coherency = dataset.cross.coherency_matrix(row, layout.sensors)
            target_coherency = dataset.cross.target_coherency(row, layout.sensors)
            total = 10 ** ((dataset.y[row] - model.reference_level) / 10)
            coherent = total * _multiple_coherence(sensor_coherency, target_coherency)

            motion = model.motion(dataset.X[row], sensor_coherency)
            with_target = target_coherency * model.amplitudes(dataset.X[row]) * np.sqrt(total)[:, None]
            path_power, step_power = path_powers(model.transfer, stiffness, layout.sum_by_sensor, motion)
            # This is the power of the target's signal minus the paths' sum: total - 2 Re(h^H s) + h^H S h, where S is
            # `motion` and s is `with_target`.
            residual = total - 2 * np.vecdot(sensor_transfer, with_target).real + path_power
            unexplained = (residual - _step_power_fraction(model) * step_power).clip(0, total)
            target_powers.append([total, coherent, unexplained])
            motions.append(motion.astype(np.complex64))
        return cls(stiffness, np.mean(motions, axis=0), np.mean(target_powers, axis=0))


class _Columns:
    """Converts a model's relative powers at the lines to absolute powers at the lines and in the bands."""

    def __init__(self, dataset: Dataset, model: TransferPaths) -> None:
        schema = dataset.schema
        self.reference_power = 10 ** (model.reference_level / 10)
        # The weight of each line's power in each band is [lines, bands].
        self._band_weights = schema.band_weights.toarray().T

    def from_lines(self, relative_power: Array) -> Array:
        """Convert [..., lines] to [..., lines + bands]."""
        power = relative_power * self.reference_power
        return np.concatenate([power, power @ self._band_weights], axis=-1)


class _TransferSamples(NamedTuple):
    """Transfers and errors of transfers, whose size shows the uncertainty of the fitted ones.

    Attributes:
        jackknife: Refits that each leave out one fold of builds, [folds, lines, paths].
        posterior_errors: Draws from the posterior minus its mean, [draws, lines, paths].
    """

    jackknife: Array
    posterior_errors: Array


def _target_contributions(dataset: Dataset, rows: Array, estimator: TransferEstimator) -> Contributions:
    """Compute the contributions for the usable `rows` of a dataset with one target and no missing spectra."""
    model = estimator.model()
    columns = _Columns(dataset, model)
    transfer_samples = _sample_transfers(dataset, estimator)
    owners = np.array(list(dict.fromkeys(model.layout.owner.tolist())))
    paths_of_parts = model.layout.owner == owners[:, None]  # [parts, paths]

    # `group` names each row's build, and `builds` holds the sorted names. `setting` is a label that runs share if they
    # were driven at the same set conditions, such as speed and road.
    build_of_row = np.searchsorted(dataset.builds, dataset.group)
    cell_labels = label_combinations([build_of_row[rows], dataset.setting[rows]], rows=len(rows))
    rows_by_cell = [rows[cell_labels == label] for label in range(cell_labels.max() + 1)]

    column_count = len(dataset.freq) + len(dataset.schema.bands)
    power = np.empty((len(rows_by_cell), len(owners), column_count), dtype=np.float32)
    variance = np.empty_like(power)
    target_powers = np.empty((3, len(rows_by_cell), column_count), dtype=np.float32)
    for index, cell_rows in enumerate(rows_by_cell):
        cell = _Cell.from_runs(dataset, cell_rows, model)
        power[index], variance[index] = _cell_contributions(model, cell, paths_of_parts, transfer_samples, columns)
        target_powers[:, index] = columns.from_lines(cell.target_powers)

    reproducible = _reproducible_fraction(estimator.gram, model.transfer, paths_of_parts)
    inseparable = _find_inseparable(reproducible, power, columns)
    # An inseparable part may carry anything from nothing to the power of both parts.
    # In the sum, n is the cell, p the part, q the other part and c the column.
    ambiguous_power = inseparable.any(axis=1) * power + np.einsum("pqc,nqc->npc", inseparable, power)
    variance = np.maximum(variance, ambiguous_power)
    # With no more builds than a sensor has paths, the model fits any dependence on the parts, so its misfit cannot
    # show. Every part may then carry nothing.
    if len(np.unique(dataset.block[rows])) <= np.bincount(model.layout.path_sensor).max():
        variance = np.maximum(variance, power)

    first_rows = [cell_rows[0] for cell_rows in rows_by_cell]
    total, coherent, unexplained = target_powers
    builds = build_of_row[first_rows]
    covariates = dataset.covariates[first_rows]
    return Contributions(owners, builds, covariates, power, variance, total, coherent, unexplained, inseparable)


def _sample_transfers(dataset: Dataset, estimator: TransferEstimator) -> _TransferSamples:
    block = dataset.block[estimator.rows]
    fold_count = min(_MAX_JACKKNIFE_FOLDS, len(np.unique(block)))
    refits = []
    for fold in range(fold_count):
        _, held_out = grouped_split(block, fold, seed=0, folds=fold_count)
        refits.append(estimator.transfer_without(estimator.rows[held_out]))
    return _TransferSamples(np.array(refits), estimator.posterior.draw_deviations(_POSTERIOR_DRAWS))


def _cell_contributions(
    model: TransferPaths, cell: _Cell, paths_of_parts: Array, samples: _TransferSamples, columns: _Columns
) -> tuple[Array, Array]:
    """Return each part's power in one cell, and the variance of its amplitude, both [parts, columns].

    The variance has two terms. The jackknife shows how much the builds disagree. It cannot show what all of them leave
    undetermined, because every refit then returns the prior. The posterior shows that.
    """
    powers = []
    variances = []
    for is_of_part in paths_of_parts:
        power, refit_powers, error_powers = map(columns.from_lines, _part_powers(model, cell, is_of_part, samples))
        # The refits share most of their data, so the jackknife multiplies their variance by folds - 1.
        jackknife_variance = (len(refit_powers) - 1) * np.sqrt(refit_powers).var(axis=0)
        # An error has a random phase, so half of its power changes the amplitude, and half changes the phase.
        posterior_variance = error_powers.mean(axis=0) / 2
        powers.append(power)
        variances.append(jackknife_variance + posterior_variance)
    return np.array(powers), np.array(variances)


def _part_powers(
    model: TransferPaths, cell: _Cell, is_of_part: Array, samples: _TransferSamples
) -> tuple[Array, Array, Array]:
    """Return the relative power of one part's paths in one cell. `is_of_part` selects them, [paths].

    Returns:
        The power with the model's transfers [lines], with those of each refit [folds, lines], and with each of the
        posterior's errors in place of the transfers [draws, lines].
    """
    layout = model.layout
    sensors = np.unique(layout.path_sensor[is_of_part])
    sum_by_sensor = layout.sum_by_sensor[is_of_part][:, sensors]
    motion = cell.motion[:, sensors][:, :, sensors]
    stiffness = cell.stiffness[:, is_of_part]
    coherent_power, step_power = path_powers(model.transfer[:, is_of_part], stiffness, sum_by_sensor, motion)
    incoherent_power = _step_power_fraction(model) * step_power
    refit_powers = output_power((stiffness * samples.jackknife[..., is_of_part]) @ sum_by_sensor, motion)
    error_powers = output_power((stiffness * samples.posterior_errors[..., is_of_part]) @ sum_by_sensor, motion)
    return coherent_power + incoherent_power, refit_powers + incoherent_power, error_powers


def _step_power_fraction(model: TransferPaths) -> Array:
    """Return the fraction of the step power (see `path_powers`) that counts as carried by the paths, [lines]."""
    return np.asarray(np.minimum(model.residual_weights[RESOLUTION_BIAS_SOURCE], _MAX_STEP_POWER_FRACTION))


def _multiple_coherence(sensor_coherency: Array, target_coherency: Array) -> Array:
    """Return c^H C^-1 c, the fraction of the target's power that is coherent with the sensors, [lines].

    Args:
        sensor_coherency: The sensors' coherencies C with each other, [lines, sensors, sensors].
        target_coherency: Their coherencies c with the target, [lines, sensors].
    """
    coefficients = solve_ridge(sensor_coherency, target_coherency[..., None], _COHERENCY_PENALTY)[..., 0]
    return np.asarray(np.vecdot(target_coherency, coefficients).real.clip(0, 1))


def _reproducible_fraction(gram: Array, transfer: Array, paths_of_parts: Array) -> Array:
    """Measure the collinearity of the parts, as the R^2 of regressing one part's signal on another part's paths.

    Let G be the Gram matrix over all builds, t the transfers with zeros outside the first part, and q the paths of the
    second part. Then R^2 = (G t)[q]^H G[q, q]^-1 (G t)[q] / (t^H G t).

    Args:
        gram: The matrix G of the normal equations, [lines, paths, paths].
        transfer: The fitted transfers, [lines, paths].
        paths_of_parts: Whether each path belongs to each part, [parts, paths].

    Returns:
        R^2, [first part, second part, lines]. It is set to zero where both are the same part.
    """
    products = [gram[..., is_of_part] @ transfer[:, is_of_part, None] for is_of_part in paths_of_parts]
    gram_times_transfer = np.stack(products)[..., 0]  # [parts, lines, paths]
    # The power is [parts, lines]. The tiny constants here and below only prevent a division by zero.
    signal_power = np.vecdot(transfer * paths_of_parts[:, None], gram_times_transfer).real + 1e-300
    fractions = []
    for is_of_second in paths_of_parts:
        second_gram = gram[:, is_of_second][:, :, is_of_second]
        right_hand_side = gram_times_transfer[..., is_of_second].transpose(1, 2, 0)
        trace = second_gram.trace(axis1=1, axis2=2).real[:, None, None]
        penalty = _COLLINEARITY_RELATIVE_PENALTY * trace / is_of_second.sum() + 1e-300
        coefficients = solve_ridge(second_gram, right_hand_side, penalty)
        fractions.append(np.vecdot(right_hand_side.mT, coefficients.mT).real.T / signal_power)
    is_other_part = 1 - np.eye(len(paths_of_parts))
    return np.asarray(np.stack(fractions, axis=1) * is_other_part[..., None])


def _find_inseparable(reproducible: Array, power: Array, columns: _Columns) -> Array:
    """Return `Contributions.inseparable`. Within a band, each line counts by the first part's mean power.

    Args:
        reproducible: The result of `_reproducible_fraction`, [parts, parts, lines].
        power: The contributions, [cells, parts, columns].
        columns: The conversion from lines to columns.
    """
    lines = reproducible.shape[-1]
    # The mean over the cells is [parts, 1, lines], relative to the reference again. The constant keeps it positive.
    mean_power = power.mean(axis=0, dtype=float)[:, None, :lines] / columns.reference_power + 1e-30
    reproduced_power = columns.from_lines(reproducible * mean_power)
    return np.asarray(reproduced_power > _INSEPARABLE_FRACTION * columns.from_lines(mean_power))
