"""Whether samples can be learnt from honestly, and what a reader of their results must know."""

import re
from collections import defaultdict

import numpy as np

from rnbench.data import Dataset
from rnbench.data.builds import alike_rows
from rnbench.data.schema import OVERALL
from rnbench.data.splits import FOLDS
from rnbench.data.units import could_be_levels
from rnbench.preprocessing.imputation import check_mostly_there, gap_findings
from rnbench.utils.errors import InputError

_TELLING_LINES = 8  # with fewer, two targets may agree by chance
# The part of a finding about one outlier that says what the run or build was compared with.
_COMPARISON = re.compile(r"(?:Runs?|Build) .* dB (?:above|below) (the other runs|the other builds|what the build's) ")
_MOST_ALIKE = 6  # The quality checks write at most this many separate findings for one comparison.


def check_fit_to_learn_from(samples: Dataset) -> None:
    if len(samples.builds) < FOLDS:
        raise InputError(
            f"{samples.name} has {len(samples.builds)} builds, and splitting by build needs at least {FOLDS}. "
            "Add builds, or check that `group` names each sample's build."
        )
    observed = ~np.isnan(samples.Y[..., 0])
    check_mostly_there(samples)
    for index, target in enumerate(samples.targets):
        own = samples.take(np.flatnonzero(observed[:, index])).of_target(index)
        _check_no_copies(own)
        if target.in_db and target.parsed_unit.reference and not could_be_levels(own.y):
            raise InputError(
                f"The target {target.name!r} is said to be in {target.unit}, but values of {own.y.min():.3g} to "
                f"{own.y.max():.3g} cannot be such levels. Convert them to dB, or give the target its true unit."
            )


def _check_no_copies(samples: Dataset) -> None:
    """Refuse a measurement that is filed under two builds: it would be tested on after being trained on."""
    twin = alike_rows(samples.y)
    if len(samples.freq) < _TELLING_LINES or len(np.unique(twin)) == 1:
        twin = alike_rows(np.nan_to_num(samples.spectra))
    for row in np.flatnonzero(samples.group[twin] != samples.group)[:1]:
        a, b = sorted((row, twin[row]))
        raise InputError(
            f"Samples {samples.sample.item(a)!r} and {samples.sample.item(b)!r} are identical in their target but for "
            f"rounding, and belong to builds {samples.group.item(a)!r} and {samples.group.item(b)!r}. "
            "Remove the copy, or give both the same group."
        )


def findings(samples: Dataset) -> list[str]:
    """List what is known to be wrong with the measurements, and what is missing.

    A stored dataset may carry a separate finding for every outlier. Long series of those are shortened to one.
    """
    by_cause = defaultdict(list)
    for finding in dict.fromkeys([*samples.findings, *gap_findings(samples)]):
        comparison = _COMPARISON.match(finding)
        by_cause[comparison[1] if comparison else finding].append(finding)
    shortened = []
    for first, *others in by_cause.values():
        if len(others) < _MOST_ALIKE:
            shortened += [first, *others]
        else:
            shortened.append(f"{first} `rnbench inspect` lists {len(others)} more findings of this kind.")
    return shortened


def notes(samples: Dataset) -> list[str]:
    """What was concluded about the data. They name no build or channel, so they may be published."""
    said, builds, sets = [], len(samples.builds), len(np.unique(samples.design))
    if sets < builds:
        same = f"The {builds} builds have only {sets} {'sets' if sets > 1 else 'set'} of parts"
        kept = "so those with the same parts stay on one side of every split, and count as one build."
        few = "too few to split by. So the errors hold for further builds with these parts, not for new parts."
        said.append(f"{same}, {kept if sets >= FOLDS else few}")
    if not samples.target.unit and not could_be_levels(samples.Y):
        said.append("The target's values cannot be levels in dB, so errors are in its own unit, with no bands.")
    for target, bands in zip(samples.targets, samples.schema.bands_by_target, strict=True):
        if not target.measures and bands and bands[-1].name == OVERALL:
            return [*said, "The target is too loud for sound in a vehicle, so it has no noise bands and no dB(A)."]
    return said
