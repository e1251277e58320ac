"""Handles missing spectra: marks those of dead sensors as missing, reports the gaps, and imputes them.

A spectrum is one channel in one run. It is either complete, or NaN at every line. A design channel is a table of a
part's stiffness or damping, and any other channel is measured while driving. A finding is a sentence about a problem in
the data, which reports show to the user.

A run or row is one measurement of a vehicle, and a line is one frequency. A dataset's `spectra` are its inputs followed
by any targets, which are the response channels to predict, [rows, channels + targets, lines]. `all_channels` describes
them. A set condition, such as the speed, is controlled, and its set points are the values that it was meant to have.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from rnbench.data import Array, Channel, Dataset
from rnbench.data.covariates import label_combinations, snap_to_nearest
from rnbench.data.units import could_be_levels
from rnbench.preprocessing.condition_effects import ConditionFeatures, ConditionRegression
from rnbench.utils.errors import InputError
from rnbench.utils.linear_algebra import solve_ridge
from rnbench.utils.names import join_names

# A spectrum is dead if its median line lies this far below the same channel in comparable runs, its peers. A lower
# threshold finds more faults, but may take a quiet run for one.
_DEAD_THRESHOLD_DB = 30.0
# It must also lie below them by this many times their median absolute deviation, in case they scatter widely.
_DEAD_THRESHOLD_DEVIATIONS = 8.0
# With fewer peers than this, one dead peer would move their median.
_MIN_PEERS = 3
# A vehicle at standstill is not this much quieter than on the road.
_MAX_CONDITION_EFFECT_DB = 60.0
# If a condition has only one set point, a run within this fraction of it counts as driven at that set point.
_SET_POINT_TOLERANCE_FRACTION = 0.1

# A missing spectrum is predicted from at most this many channels, which limits the time.
_MAX_PREDICTORS = 40
# The standard deviation of the Gaussian window over which neighbouring lines share their evidence.
_SMOOTHING_WIDTH_LINES = 1.5
# The ridge penalty on standardised channels, in rows' worth of evidence. A larger one keeps closer to the mean.
_PENALTY_ROWS = 2.0


def mask_dead_sensors(samples: Dataset, known: Dataset | None = None) -> Dataset:
    """Mark the spectra of dead sensors as missing, and add a finding that names them.

    A spectrum is dead if it lies far below the same channel in the reference runs at the same set conditions.

    Args:
        samples: The runs to check.
        known: The reference runs, such as a model's training runs. By default, the samples themselves.
    """
    is_dead = _find_dead(samples, samples if known is None else known)
    if not is_dead.any():
        return samples
    spectra = samples.spectra
    spectra[is_dead] = np.nan
    names = np.array([channel.name for channel in samples.all_channels])
    descriptions = [
        f"{join_names(names[is_dead[row]].tolist(), 4)} in run {samples.sample[row]}"
        for row in np.flatnonzero(is_dead.any(axis=1))
    ]
    dead_spectra = join_names(descriptions, 6, "; ")
    finding = f"Over {_DEAD_THRESHOLD_DB:g} dB below the other runs, and so taken as dead: {dead_spectra}."
    return samples.with_spectra(spectra).replace(findings=(*samples.findings, finding))


def _find_dead(dataset: Dataset, reference: Dataset) -> Array:
    """Return which spectra are dead, [rows, channels + targets].

    If too few reference runs share a run's conditions, it is compared with all of them. Its conditions may then make
    it quiet, so the drop in level that all of its channels have in common does not count.
    """
    spectra = dataset.spectra
    reference_spectra = reference.spectra
    settings, reference_settings = _shared_settings(dataset, reference)
    offsets = np.full(spectra.shape[:2], np.nan)  # dB above the peers, at the median line
    thresholds = np.full(spectra.shape[:2], _DEAD_THRESHOLD_DB)
    has_other_conditions = np.zeros(spectra.shape[:2], dtype=bool)
    # If the reference has no targets, only the inputs are checked.
    for index, channel in enumerate(dataset.all_channels[: len(reference.all_channels)]):
        is_measured = ~np.isnan(reference_spectra[:, index, 0])
        if not is_measured.any() or not _is_sensor_level(channel, reference_spectra[is_measured, index]):
            continue
        for setting in np.unique(settings):
            rows = settings == setting
            is_peer = is_measured & (reference_settings == setting)
            if is_peer.sum() < _MIN_PEERS:
                has_other_conditions[rows, index] = (is_measured & ~is_peer).any()
                is_peer = is_measured
            peers = reference_spectra[is_peer, index]
            typical = np.median(peers, axis=0)
            # This is the median absolute deviation of the peers' own offsets, in dB.
            scatter = np.median(np.abs(np.median(peers - typical, axis=1)))
            # Values without a unit that repeat exactly are a table, whose variants may lie far apart.
            if scatter or channel.in_db:
                offsets[rows, index] = np.median(spectra[rows, index] - typical, axis=1)
                thresholds[rows, index] = max(_DEAD_THRESHOLD_DB, _DEAD_THRESHOLD_DEVIATIONS * scatter)
    # The drop that all channels of a run share is that of its least affected channel, [rows, 1]. A drop that is too
    # large for any condition is not forgiven, since then all sensors may be dead.
    common_offset = np.fmax.reduce(offsets, axis=1, keepdims=True, initial=np.nan)
    is_plausible = common_offset > -_MAX_CONDITION_EFFECT_DB
    offsets -= np.where(has_other_conditions & is_plausible, np.minimum(common_offset, 0), 0)
    return np.asarray(offsets < -thresholds)


def _is_sensor_level(channel: Channel, values: Array) -> bool:
    """Return whether a channel is measured by a sensor and is in dB, by its unit or, without one, by its values."""
    if channel.is_design:
        return False
    return channel.in_db or (not channel.unit and could_be_levels(values))


def _shared_settings(dataset: Dataset, reference: Dataset) -> tuple[Array, Array]:
    """Label the runs of both datasets, so that runs at the same set points of the reference share a label.

    Returns:
        An integer label for each run of `dataset`, and one for each run of `reference`.
    """
    columns = []
    # `set_conditions` gives every run's set point, [rows], by the condition's index among the covariates.
    for index, reference_values in reference.set_conditions.items():
        points = np.unique(reference_values[~np.isnan(reference_values)])
        if reference.schema.covariates[index].categories:
            tolerance = 0.0
        elif len(points) > 1:
            tolerance = np.diff(points).min() / 2
        else:
            tolerance = _SET_POINT_TOLERANCE_FRACTION * abs(points[0])
        values = dataset.covariates[:, index]
        closest = snap_to_nearest(values, points)
        # A value that is far from every set point is kept, so its run shares a label with no reference run.
        rounded = np.where(np.abs(values - closest) > tolerance, values, closest)
        columns.append(np.concatenate([rounded, reference_values]))
    labels = label_combinations(columns, len(dataset) + len(reference))
    return labels[: len(dataset)], labels[len(dataset) :]


def check_channels_mostly_present(dataset: Dataset) -> None:
    """Raise an `InputError` if a channel is missing from more than half of the runs."""
    for channel, missing_count in zip(dataset.all_channels, dataset.missing.sum(axis=0), strict=True):
        if missing_count > len(dataset) / 2:
            raise InputError(
                f"{channel.name!r} is missing from {missing_count} of the {len(dataset)} runs of {dataset.name}. "
                "Check how it is spelt in them, or leave it out."
            )


def gap_findings(dataset: Dataset) -> Iterator[str]:
    """Yield sentences that say what is missing. Channels and covariates that the same runs lack are named together."""
    names = [channel.name for channel in dataset.all_channels]
    names += [covariate.name for covariate in dataset.schema.covariates]
    missing_by_name = np.hstack([dataset.missing, np.isnan(dataset.covariates)]).T
    names_by_runs = defaultdict(list)
    for name, is_missing in zip(names, missing_by_name, strict=True):
        if is_missing.any():
            names_by_runs[tuple(dataset.sample[is_missing].tolist())].append(name)
    for runs, absent in names_by_runs.items():
        run_names = join_names(list(runs), 4)
        yield f"Missing from {len(runs)} of {len(dataset)} runs: {join_names(absent, 4)}, in {run_names}."


def drop_cross_spectra_without_tables(dataset: Dataset) -> Dataset:
    """Mark the cross-spectra of runs that lack a part's table as not recorded.

    Cross-spectra hold the relative phases of the measured channels. Transfer path models, which estimate how much noise
    travels through each part, combine them with the tables. An imputed table is too rough for that.
    """
    if not dataset.cross:
        return dataset
    is_design = [channel.is_design for channel in dataset.channels]
    lacks_table = np.isnan(dataset.X[:, is_design, 0]).any(axis=1, keepdims=True)
    # `recorded`, [rows, channels], says which inputs have usable cross-spectra in each run.
    return dataset.replace(cross=replace(dataset.cross, recorded=dataset.cross.recorded & ~lacks_table))


def impute_missing(dataset: Dataset, reference: Dataset) -> Dataset:
    """Impute each missing spectrum from the other spectra of its run, by ridge regression at each line.

        imputed = mean under the run's conditions + coefficients @ (other spectra - their means under those conditions)

    Args:
        dataset: The runs to complete.
        reference: The runs from which the means and the coefficients are learnt. They may have gaps too.
    """
    missing = dataset.missing
    if not missing.any():
        return dataset
    spectra = dataset.spectra
    reference_spectra = reference.spectra[:, : spectra.shape[1]]
    features = ConditionFeatures.select(reference)
    regression = ConditionRegression.fit(features.evaluate(reference), reference_spectra)
    # The table of a part does not depend on the conditions. Row 0 is the intercept, so this clears only the slopes.
    regression.coefficients[1:, [channel.is_design for channel in dataset.all_channels]] = 0
    expected = regression.predict(features.evaluate(dataset))

    reference_residuals = np.nan_to_num(reference_spectra - regression.predict(features.evaluate(reference)))
    # This is the RMS residual of each channel, [channels, 1]. The addend prevents a division by zero.
    spread = np.sqrt(np.mean(reference_residuals**2, axis=(0, 2)))[:, None] + 1e-300
    reference_residuals = reference_residuals / spread
    residuals = (spectra - expected) / spread
    # Proportional to the absolute correlation of each pair of channels, [channels, channels].
    similarity = np.abs(np.tensordot(reference_residuals, reference_residuals, ((0, 2), (0, 2))))

    # Runs that lack the same channels share one regression.
    for is_missing in np.unique(missing[missing.any(axis=1)], axis=0):
        rows = np.flatnonzero((missing == is_missing).all(axis=1))
        predictors = _best_predictors(similarity, is_missing)
        coefficients = _coefficients_by_line(reference_residuals[:, predictors], reference_residuals[:, is_missing])
        # The axes are r for rows, p for predictors, m for missing channels and l for lines.
        imputed_residuals = np.einsum("rpl,lpm->rml", residuals[np.ix_(rows, predictors)], coefficients)
        gaps = np.ix_(rows, is_missing)
        spectra[gaps] = expected[gaps] + imputed_residuals * spread[is_missing]
    return dataset.with_spectra(spectra)


def _best_predictors(similarity: Array, is_missing: Array) -> Array:
    """Return the indices of the present channels that are most similar to any of the missing channels."""
    present = np.flatnonzero(~is_missing)
    best_similarity = similarity[is_missing].max(axis=0)[present]
    return present[np.argsort(-best_similarity, kind="stable")[:_MAX_PREDICTORS]]


def _coefficients_by_line(inputs: Array, outputs: Array) -> Array:
    """Fit a ridge regression at each line. Neighbouring lines pool their normal equations, since the runs are few.

    Args:
        inputs: Standardised residuals of the predicting channels, [rows, inputs, lines].
        outputs: Standardised residuals of the channels to predict, [rows, outputs, lines].

    Returns:
        The coefficients, [lines, inputs, outputs].
    """
    from scipy.ndimage import gaussian_filter1d

    transposed_inputs = inputs.transpose(2, 1, 0)
    gram = gaussian_filter1d(transposed_inputs @ inputs.transpose(2, 0, 1), _SMOOTHING_WIDTH_LINES, axis=0)
    right_hand_side = gaussian_filter1d(transposed_inputs @ outputs.transpose(2, 0, 1), _SMOOTHING_WIDTH_LINES, axis=0)
    return solve_ridge(gram, right_hand_side, _PENALTY_ROWS)
