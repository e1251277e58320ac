"""Spectra that are missing: finding those of dead sensors, saying what is missing, and filling it in."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from rnbench.data import Array, Samples
from rnbench.data.condition_means import ConditionFeatures, apply, regression
from rnbench.data.units import could_be_levels
from rnbench.errors import InputError
from rnbench.names import listed

DEAD = 30.0  # dB below the same channel in other runs, at a typical line
_OUTLYING = 8.0  # times those runs' median deviation
_FEWEST_PEERS = 3
_MOST_HELPERS, _REACH, _PENALTY = 40, 1.5, 2.0  # channels; lines; rows' worth


def without_dead(samples: Samples, known: Samples | None = None) -> Samples:
    """The same samples, with the spectra of dead sensors missing, and a finding that says which they were.

    A run is compared with the `known` samples, or else with the other runs under its conditions.
    """
    spectra, peers, lost = samples.spectra, samples.spectra if known is None else known.X, defaultdict(list)
    setting = samples.setting if known is None else np.zeros(len(samples), dtype=int)
    for index, channel in enumerate(samples.described[: peers.shape[1]]):
        there = ~np.isnan(peers[:, index, 0])
        if channel.is_design or not there.any():
            continue
        if not (channel.in_db or (not channel.unit and could_be_levels(peers[there, index]))):
            continue
        for own in np.unique(setting):
            rows = np.flatnonzero(setting == own)
            alike = there & (setting == own) if known is None else there
            others = peers[alike if alike.sum() >= _FEWEST_PEERS else there, index]
            usual = np.median(others, axis=0)
            scatter = np.median(np.abs(np.median(others - usual, axis=1)))
            # Values without a unit that repeat exactly are a table, whose variants may lie far apart.
            if scatter or channel.in_db:
                for row in rows[np.median(spectra[rows, index] - usual, axis=1) < -max(DEAD, _OUTLYING * scatter)]:
                    lost[row].append(index)
    if not lost:
        return samples
    for row, indices in lost.items():
        spectra[row, indices] = np.nan
    found = [
        f"{listed([samples.described[index].name for index in indices], 4)} in run {samples.sample[row]}"
        for row, indices in sorted(lost.items())
    ]
    finding = f"Over {DEAD:g} dB below the other runs, and so taken as dead: {listed(found, 6, '; ')}."
    return samples.with_spectra(spectra).replace(findings=(*samples.findings, finding))


def check_mostly_there(samples: Samples) -> None:
    for channel, missing in zip(samples.described, samples.missing.sum(axis=0), strict=True):
        if missing > len(samples) / 2:
            raise InputError(
                f"{channel.name!r} is missing from {missing} of the {len(samples)} runs of {samples.name}. "
                "Check how it is spelt in them, or leave it out."
            )


def gap_findings(samples: Samples) -> Iterator[str]:
    """What is missing where. Channels that are missing from the same runs are named together."""
    names = [each.name for each in samples.described] + [each.name for each in samples.schema.covariates]
    together = defaultdict(list)
    for name, missing in zip(names, np.hstack([samples.missing, np.isnan(samples.covariates)]).T, strict=True):
        if missing.any():
            together[tuple(samples.sample[missing].tolist())].append(name)
    for runs, own in together.items():
        yield f"Missing from {len(runs)} of {len(samples)} runs: {listed(own, 4)}, in {listed(list(runs), 4)}."


def with_known_parts(samples: Samples) -> Samples:
    """A run that lacks a part's table counts as one without cross-spectra: an estimate is too rough for its paths."""
    if not samples.cross:
        return samples
    tables = samples.X[:, [channel.is_design for channel in samples.channels], 0]
    return samples.replace(
        cross=replace(samples.cross, recorded=samples.cross.recorded & ~np.isnan(tables).any(axis=1, keepdims=True))
    )


def filled(samples: Samples, known: Samples) -> Samples:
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
