"""Checks that a model can be trained and tested fairly on a dataset, and lists what readers of the results must know.

Unlike the checks in `quality`, which only report suspicious measurements, `check_trainable` refuses the data.
A build is one configuration of a vehicle, and a target is a response channel that is to be predicted.

A sample or row is one measurement of a build, which `dataset.group` names. A finding is a sentence about a problem in
the data. `FOLDS` is the number of folds in cross-validation, each of which needs a build to test. A design factor is a
property of a build that is not a part, such as its tyre brand.

`dataset.Y` holds the target spectra, [rows, targets, lines], with NaN where a target was not measured. `dataset.y` is
the same without the axis of a single target, and `dataset.spectra` has the inputs followed by the targets.
"""

import re
from collections import defaultdict

import numpy as np

from rnbench.data import Dataset
from rnbench.data.bands import OVERALL
from rnbench.data.builds import label_equal_rows, merge_builds
from rnbench.data.covariates import label_combinations
from rnbench.data.splits import FOLDS
from rnbench.data.units import could_be_levels
from rnbench.preprocessing.imputation import check_channels_mostly_present, gap_findings
from rnbench.preprocessing.preparation import fit_covariate_encoding
from rnbench.utils.errors import InputError
from rnbench.utils.names import join_names

# Two target spectra with fewer lines than this may be equal by chance, so their inputs are compared as well.
_MIN_LINES_TO_IDENTIFY_COPY = 8
# The part of a finding about one outlier that says what the run or build was compared with.
# Stored datasets keep the findings of the version that imported them, and "what the build's" is an older wording.
_COMPARISON = re.compile(r"(?:Runs?|Build) .* dB (?:above|below) (the other runs|the other builds|what the build's) ")
# The quality checks write at most this many separate findings for one comparison.
_MAX_SIMILAR_FINDINGS = 6


def check_trainable(dataset: Dataset, fewest_builds: int = FOLDS) -> None:
    """Refuse a dataset on which training and testing would give misleading results.

    Raises:
        InputError: If it has too few builds, nothing to predict from, too many missing spectra, one measurement under
            two builds, or a target whose values contradict its unit.
    """
    if len(dataset.builds) < fewest_builds:
        raise InputError(
            f"{dataset.name} has {len(dataset.builds)} builds, and splitting by build needs at least {FOLDS}. "
            "Add builds, or check that `group` names each sample's build. With --prior, `rnbench fit` needs only one."
        )
    is_measured = ~np.isnan(dataset.Y[..., 0])
    if len(dataset.builds) >= FOLDS:  # Fewer builds come with prior data, which can show the effects for them.
        _check_has_inputs(dataset)
    check_channels_mostly_present(dataset)
    for index, target in enumerate(dataset.targets):
        measured = dataset.take(np.flatnonzero(is_measured[:, index])).of_target(index)
        _check_no_copies(measured)
        # A bare "dB" may be only the default. A unit with a reference, such as "dB re 20 µPa", was stated by the user.
        if target.in_db and target.parsed_unit.reference and not could_be_levels(measured.y):
            raise InputError(
                f"The target {target.name!r} is said to be in {target.unit}, but values of {measured.y.min():.3g} to "
                f"{measured.y.max():.3g} cannot be such levels. Convert them to dB, or give the target its true unit."
            )


def _check_has_inputs(dataset: Dataset) -> None:
    """Refuse a dataset that has no input channel, and no condition or design factor that a model would be given."""
    if dataset.channels or len(fit_covariate_encoding(dataset)):
        return
    if not dataset.schema.covariates:
        raise InputError(
            f"{dataset.name} has nothing to predict from: it has no input channel, design factor or condition. "
            "Add at least one of these."
        )
    names = join_names([covariate.name for covariate in dataset.schema.covariates], 4)
    raise InputError(
        f"{dataset.name} has nothing to predict from: it has no input channel, and most values of {names} occur in "
        "only one build. Add design factors that builds share, or that are numbers, such as the tyre's width."
    )


def _check_no_copies(dataset: Dataset) -> None:
    """Refuse a measurement that is listed under two builds, which would leak from the training set to the test set."""
    has_few_lines = len(dataset.freq) < _MIN_LINES_TO_IDENTIFY_COPY
    if has_few_lines and not dataset.channels:  # Without inputs to compare, a copy cannot be told from chance.
        return
    # For every row, this is the index of the row that represents all rows with the same target spectrum.
    equal_row = label_equal_rows(dataset.y)
    is_target_constant = len(np.unique(equal_row)) == 1
    if has_few_lines or is_target_constant:
        equal_row = label_equal_rows(np.nan_to_num(dataset.spectra))
    copies = np.flatnonzero(dataset.group[equal_row] != dataset.group)
    if not len(copies):
        return
    first, second = sorted((copies[0], equal_row[copies[0]]))
    raise InputError(
        f"Samples {dataset.sample.item(first)!r} and {dataset.sample.item(second)!r} are identical in their target but "
        f"for rounding, and belong to builds {dataset.group.item(first)!r} and {dataset.group.item(second)!r}. "
        "Remove the copy, or give both the same group."
    )


def findings(dataset: Dataset) -> list[str]:
    """List what is known to be wrong with the measurements, and what is missing.

    A stored dataset may carry a separate finding for every outlier. Long series of those are shortened to one.
    """
    by_comparison = defaultdict(list)
    for finding in dict.fromkeys([*dataset.findings, *gap_findings(dataset)]):
        comparison = _COMPARISON.match(finding)
        by_comparison[comparison[1] if comparison else finding].append(finding)
    shortened = []
    for first, *others in by_comparison.values():
        if len(others) < _MAX_SIMILAR_FINDINGS:
            shortened += [first, *others]
        else:
            shortened.append(f"{first} `rnbench inspect` lists {len(others)} more findings of this kind.")
    return shortened


def notes(dataset: Dataset) -> list[str]:
    """List what rnbench inferred about the data. The sentences name no build or channel, so they may be published."""
    sentences = []
    build_count = len(dataset.builds)
    # Builds that have the same parts and design factors share one design.
    design_count = len(np.unique(dataset.design))
    if design_count < build_count:
        sentences.append(_shared_parts_note(build_count, design_count))
    if not dataset.channels and dataset.schema.factors:
        sentences += _shared_factors_notes(dataset)
    if not dataset.target.unit and not could_be_levels(dataset.Y):
        sentences.append("The target's values cannot be levels in dB, so errors are in its own unit, with no bands.")
    for target, bands in zip(dataset.targets, dataset.schema.bands_by_target, strict=True):
        # A target of unknown quantity has an unweighted overall level only if it is too loud to be sound.
        if not target.measures and bands and bands[-1].name == OVERALL:
            sentences.append("The target is too loud for sound in a vehicle, so it has no noise bands and no dB(A).")
            break
    return sentences


def _shared_factors_notes(dataset: Dataset) -> list[str]:
    """Say what the errors mean if builds have the same design factors, and no input channel tells them apart."""
    factor_labels = label_combinations(list(dataset.covariates.T[dataset.schema.factors]), len(dataset))
    combination_count = len(np.unique(merge_builds(dataset.group, factor_labels)))
    build_count = len(dataset.builds)
    if combination_count == build_count:
        return []
    noun = "combinations" if combination_count > 1 else "combination"
    return [
        f"The {build_count} builds have only {combination_count} {noun} of design factors, so a test build may have "
        "the same factors as a training build. The errors may be too optimistic for a new combination."
    ]


def _shared_parts_note(build_count: int, design_count: int) -> str:
    noun = "sets" if design_count > 1 else "set"
    if design_count >= FOLDS:
        consequence = "so those with the same parts stay on one side of every split, and count as one build."
    else:
        consequence = "too few to split by. So the errors hold for further builds with these parts, not for new parts."
    return f"The {build_count} builds have only {design_count} {noun} of parts, {consequence}"
