"""Spectra that are missing: finding those of dead sensors, saying what is missing, and filling it in."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from rnbench.data import Array, Dataset
from rnbench.data.covariates import combinations, nearest
from rnbench.data.units import could_be_levels
from rnbench.preprocessing.condition_effects import ConditionFeatures, apply, regression
from rnbench.utils.errors import InputError
from rnbench.utils.names import listed

DEAD = 30.0  # dB below the same channel in other runs, at a typical line
_OUTLYING = 8.0  # times those runs' median deviation
_FEWEST_PEERS = 3
_MAX_CONDITION_EFFECT = 60.0  # dB. A vehicle at standstill is not this much quieter than on the road.
_SET_POINT_TOLERANCE = 0.1  # as a share of a condition's value, if it was set to only one
_MOST_HELPERS, _REACH, _PENALTY = 40, 1.5, 2.0  # channels; lines; rows' worth


def without_dead(samples: Dataset, known: Dataset | None = None) -> Dataset:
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
    names = np.array([channel.name for channel in samples.described])
    places = [
        f"{listed(names[is_dead[row]].tolist(), 4)} in run {samples.sample[row]}"
        for row in np.flatnonzero(is_dead.any(axis=1))
    ]
    finding = f"Over {DEAD:g} dB below the other runs, and so taken as dead: {listed(places, 6, '; ')}."
    return samples.with_spectra(spectra).replace(findings=(*samples.findings, finding))


def _find_dead(samples: Dataset, reference: Dataset) -> Array:
    """Return which spectra are dead, [rows, channels + targets].

    If too few reference runs share a run's conditions, it is compared with all of them. Its conditions may then make
    it quiet, so the drop in level that all of its channels have in common does not count.
    """
    spectra, reference_spectra = samples.spectra, reference.spectra
    settings, reference_settings = _shared_settings(samples, reference)
    offsets = np.full(spectra.shape[:2], np.nan)  # dB above the reference runs, at a typical line
    thresholds = np.full(spectra.shape[:2], DEAD)
    has_other_conditions = np.zeros(spectra.shape[:2], dtype=bool)
    for index, channel in enumerate(samples.described[: len(reference.described)]):
        is_measured = ~np.isnan(reference_spectra[:, index, 0])
        if channel.is_design or not is_measured.any():
            continue
        if not (channel.in_db or (not channel.unit and could_be_levels(reference_spectra[is_measured, index]))):
            continue
        for setting in np.unique(settings):
            rows = settings == setting
            is_peer = is_measured & (reference_settings == setting)
            if is_peer.sum() < _FEWEST_PEERS:
                has_other_conditions[rows, index] = (is_measured & ~is_peer).any()
                is_peer = is_measured
            peers = reference_spectra[is_peer, index]
            typical = np.median(peers, axis=0)
            scatter = np.median(np.abs(np.median(peers - typical, axis=1)))
            # Values without a unit that repeat exactly are a table, whose variants may lie far apart.
            if scatter or channel.in_db:
                offsets[rows, index] = np.median(spectra[rows, index] - typical, axis=1)
                thresholds[rows, index] = max(DEAD, _OUTLYING * scatter)
    common_offset = np.fmax.reduce(offsets, axis=1, keepdims=True)
    is_plausible = common_offset > -_MAX_CONDITION_EFFECT
    offsets -= np.where(has_other_conditions & is_plausible, np.minimum(common_offset, 0), 0)
    return np.asarray(offsets < -thresholds)


def _shared_settings(samples: Dataset, reference: Dataset) -> tuple[Array, Array]:
    """Label the runs of both, so that runs at the same set points of the reference share a label."""
    columns = []
    for index, reference_values in reference.set_conditions.items():
        points = np.unique(reference_values[~np.isnan(reference_values)])
        values = samples.covariates[:, index]
        if reference.schema.covariates[index].categories:
            tolerance = 0.0
        elif len(points) > 1:
            tolerance = np.diff(points).min() / 2
        else:
            tolerance = _SET_POINT_TOLERANCE * abs(points[0])
        closest = nearest(values, points)
        columns.append(
            np.concatenate([np.where(np.abs(values - closest) > tolerance, values, closest), reference_values])
        )
    labels = combinations(columns, len(samples) + len(reference))
    return labels[: len(samples)], labels[len(samples) :]


def check_mostly_there(samples: Dataset) -> None:
    for channel, missing in zip(samples.described, samples.missing.sum(axis=0), strict=True):
        if missing > len(samples) / 2:
            raise InputError(
                f"{channel.name!r} is missing from {missing} of the {len(samples)} runs of {samples.name}. "
                "Check how it is spelt in them, or leave it out."
            )


def gap_findings(samples: Dataset) -> Iterator[str]:
    """What is missing where. Channels that are missing from the same runs are named together."""
    names = [each.name for each in samples.described] + [each.name for each in samples.schema.covariates]
    together = defaultdict(list)
    for name, missing in zip(names, np.hstack([samples.missing, np.isnan(samples.covariates)]).T, strict=True):
        if missing.any():
            together[tuple(samples.sample[missing].tolist())].append(name)
    for runs, own in together.items():
        yield f"Missing from {len(runs)} of {len(samples)} runs: {listed(own, 4)}, in {listed(list(runs), 4)}."


def with_known_parts(samples: Dataset) -> Dataset:
    """A run that lacks a part's table counts as one without cross-spectra: an estimate is too rough for its paths."""
    if not samples.cross:
        return samples
    tables = samples.X[:, [channel.is_design for channel in samples.channels], 0]
    return samples.replace(
        cross=replace(samples.cross, recorded=samples.cross.recorded & ~np.isnan(tables).any(axis=1, keepdims=True))
    )


def filled(samples: Dataset, known: Dataset) -> Dataset:
    """Each missing spectrum is estimated from its sample's other spectra, by what the `known` samples show.

    At each line that is a ridge regression on the channels, after the conditions' means are taken out.
    """
    missing = samples.missing
    if not missing.any():
        return samples
    features, spectra = ConditionFeatures.chosen(known), samples.spectra
    examples = known.spectra[:, : spectra.shape[1]]
    means = regression(features.of(known), examples)
    means[1][1:, [channel.is_design for channel in samples.described]] = 0
    expected, examples = apply(means, features.of(samples)), np.nan_to_num(examples - apply(means, features.of(known)))
    spread = np.sqrt(np.mean(examples**2, axis=(0, 2)))[:, None] + 1e-300
    examples, given = examples / spread, (spectra - expected) / spread
    likeness = np.abs(np.tensordot(examples, examples, ((0, 2), (0, 2))))
    for lacking in np.unique(missing[missing.any(axis=1)], axis=0):
        rows, there = np.flatnonzero((missing == lacking).all(axis=1)), np.flatnonzero(~lacking)
        helpers = there[np.argsort(-likeness[lacking].max(axis=0)[there], kind="stable")[:_MOST_HELPERS]]
        weights = _line_weights(examples[:, helpers], examples[:, lacking])
        guess = np.einsum("rhl,lhm->rml", given[np.ix_(rows, helpers)], weights) * spread[lacking]
        spectra[np.ix_(rows, lacking)] = expected[np.ix_(rows, lacking)] + guess
    return samples.with_spectra(spectra)


def _line_weights(inputs: Array, outputs: Array) -> Array:
    """`[lines, inputs, outputs]`. Neighbouring lines share their evidence, since the runs are few."""
    from scipy.ndimage import gaussian_filter1d

    by_line = inputs.transpose(2, 1, 0)
    gram, cross = (gaussian_filter1d(by_line @ each.transpose(2, 0, 1), _REACH, axis=0) for each in (inputs, outputs))
    return np.linalg.solve(gram + _PENALTY * np.eye(gram.shape[1]), cross)
