"""Recognises samples of the builds that a model was trained on, whose errors are too optimistic.

A build is one prototype, and a sample or run is one measurement of it. A family is a group of related builds, such as
those of one donor car. A build's design is its parts and its design factors, such as the tyre brand. A part is given by
its tables: the input channels (`is_design`) that hold its stiffness or damping at each line (frequency). The factors
and the conditions of a run, such as its speed, are the covariates.

A dataset's `group` names each sample's build. Its `X` holds the inputs, [samples, channels, lines], and its `Y` the
targets (the channels to predict), [samples, targets, lines]. A missing spectrum is NaN.

A fitted model keeps three records of its training runs:

- `training.rows`: a few lines of the inputs of every run, called probes, [runs, channels, probes].
- `known`: a dataset of whole runs. It holds only some of them if there are many builds.
- `history`: every run's `covariates`, and its `build` as an index into `about.builds`. It is empty if the model cannot
  answer what-if questions, for example because the data has neither parts nor design factors.
"""

import numpy as np

from rnbench.data import Array, Dataset
from rnbench.data.builds import label_equal_rows
from rnbench.data.covariates import label_combinations
from rnbench.surrogate.coverage import Coverage
from rnbench.surrogate.fitted_model import FittedModel
from rnbench.surrogate.model_contents import probe_lines
from rnbench.surrogate.training_range import covariate_excess, mean_excess
from rnbench.utils.names import normalise_name

# A repeat of a training run exceeds the training range by its scatter at most. In widths of that range:
_MAX_REPEAT_EXCESS = 0.5


def trained_on(fitted: FittedModel, dataset: Dataset, is_outside_interval: Array) -> Array:
    """Return whether each sample is of a build that the model was trained on.

    That is so for a training run itself. It is also so for a run with a training build's name or design, which is its
    parts and factors, unless the measurements show that it is of another vehicle.

    Args:
        fitted: The model.
        dataset: The samples, in the model's schema.
        is_outside_interval: 1 if a measured level is outside its prediction interval, 0 if it is inside, and NaN if it
            was not measured, [samples, levels]. The levels are those of the bands, or of the lines if there are none.
    """
    is_candidate = _has_training_name(fitted, dataset)
    is_training_run = np.zeros(len(dataset), dtype=bool)
    if len(fitted.training.rows):  # A model of version 1 has only the names of its builds.
        is_training_run = _is_training_run(fitted, dataset)
        has_training_design = _has_training_design(fitted, dataset)
        is_candidate &= has_training_design | _has_incomplete_design(fitted, dataset)
        # `parts_tell_builds` is true if builds with the same design counted as one in training, whatever their names.
        is_candidate |= has_training_design & fitted.about.parts_tell_builds
    is_candidate &= ~is_training_run & ~_has_foreign_inputs(fitted, dataset)
    # If more of the candidates' levels miss their intervals than chance explains, all are taken for another vehicle.
    if Coverage.of(is_outside_interval[is_candidate], dataset.group[is_candidate]).is_too_low:
        return is_training_run
    return np.asarray(is_training_run | is_candidate)


def _has_training_name(fitted: FittedModel, dataset: Dataset) -> Array:
    if np.array_equal(dataset.group, np.arange(len(dataset)).astype(str)):  # Builds without names are numbered.
        return np.zeros(len(dataset), dtype=bool)
    return np.isin(list(map(normalise_name, dataset.group)), list(map(normalise_name, fitted.about.builds)))


def _is_training_run(fitted: FittedModel, dataset: Dataset) -> Array:
    """Return whether a sample has the inputs and factors of a training run, and no different target."""
    known = fitted.known
    is_training_run = _matches_training(fitted, dataset, list(range(len(dataset.channels))))
    if not dataset.channels:  # Different builds may share their factors, so only a measured target identifies a run.
        is_training_run &= ~np.isnan(dataset.Y[..., 0]).all(axis=1)
    input_labels = _labels(dataset.X, known.X)
    new_labels, old_labels = np.split(input_labels, [len(dataset)])
    for target in range(len(dataset.targets)):
        new = dataset.Y[:, target]
        old = known.Y[:, target]
        # A target can be compared if it was measured both in the sample and in a known run with the same inputs.
        is_comparable = ~np.isnan(new[:, 0]) & np.isin(new_labels, old_labels[~np.isnan(old[:, 0])])
        has_same_target = _occurs_in_old([input_labels, _labels(new, old)], len(dataset))
        is_training_run &= ~is_comparable | has_same_target
    return is_training_run


def _has_training_design(fitted: FittedModel, dataset: Dataset) -> Array:
    """Return whether a sample has the parts and factors of a training run."""
    parts = [index for index, channel in enumerate(dataset.channels) if channel.is_design]
    return _matches_training(fitted, dataset, parts)


def _matches_training(fitted: FittedModel, dataset: Dataset, channels: list[int]) -> Array:
    """Return whether a sample equals a training run in these channels and in its factors, apart from rounding.

    The model holds a few probed lines of every training run, and all lines of the `known` runs.
    """
    count = len(dataset)
    factors = np.vstack(_factors(fitted, dataset)).astype(np.float32)
    if not channels:
        return _occurs_in_old(list(factors.T), count) if factors.size else np.ones(count, dtype=bool)
    new, known = dataset.X[:, channels], fitted.known.X[:, channels]
    probe_labels = _labels(probe_lines(new), fitted.training.rows[:, channels])
    matches_probes = _occurs_in_old([probe_labels, *factors.T], count)
    can_compare_in_full = _occurs_in_old([_labels(probe_lines(new), probe_lines(known))], count)
    matches_in_full = _occurs_in_old([_labels(new, known)], count)
    return np.asarray(matches_probes & (matches_in_full | ~can_compare_in_full))


def _factors(fitted: FittedModel, dataset: Dataset) -> tuple[Array, Array]:
    """Return the factors of the samples and of the training runs, each [rows, factors]."""
    factors = fitted.schema.factors
    run_count = len(fitted.training.rows)
    if not fitted.history.is_empty:
        return dataset.covariates[:, factors], fitted.history.covariates[:, factors]
    if len(fitted.known) == run_count:
        return dataset.covariates[:, factors], fitted.known.covariates[:, factors]
    return np.empty((len(dataset), 0)), np.empty((run_count, 0))  # A large model without parts has not kept them.


def _has_incomplete_design(fitted: FittedModel, dataset: Dataset) -> Array:
    """Return whether a part's table or a factor is missing from a sample, or from the training build of its name."""
    is_design = [channel.is_design for channel in dataset.channels]
    new_factors, training_factors = _factors(fitted, dataset)
    sample_has_gap = np.isnan(dataset.X[:, is_design, 0]).any(axis=1) | np.isnan(new_factors).any(axis=1)
    is_missing_table = np.asarray(~fitted.training.rows[:, is_design].any(axis=2))  # The probes hold 0 for NaN.
    run_has_gap = is_missing_table.any(axis=1) | np.isnan(training_factors).any(axis=1)
    if fitted.history.is_empty:
        return np.asarray(sample_has_gap | run_has_gap.any())
    builds_with_gaps = [normalise_name(fitted.about.builds[build]) for build in fitted.history.build[run_has_gap]]
    return np.asarray(sample_has_gap | np.isin(list(map(normalise_name, dataset.group)), builds_with_gaps))


def _labels(new: Array, old: Array) -> Array:
    """Label the new rows and then the old rows, so that rows which are equal apart from rounding share a label."""
    return label_equal_rows(np.nan_to_num(np.concatenate([new, old])))


def _occurs_in_old(columns: list[Array], new_count: int) -> Array:
    """Return whether each new row equals an old row in all columns. A column has the new rows, and then the old."""
    labels = label_combinations(columns, len(columns[0]))
    return np.isin(labels[:new_count], labels[new_count:])


def _has_foreign_inputs(fitted: FittedModel, dataset: Dataset) -> Array:
    """Return whether a sample names a new family, or has inputs that no repeat of a training run could have."""
    is_new_family = ~np.isin(
        list(map(normalise_name, dataset.family)), list(map(normalise_name, fitted.about.families))
    )
    is_new_family &= (dataset.family != "") & bool(fitted.about.families)
    is_far_outside = (mean_excess(fitted, dataset) > _MAX_REPEAT_EXCESS).any(axis=1)
    has_new_conditions = (covariate_excess(fitted, dataset)[:, fitted.schema.conditions] > 0).any(axis=1)
    return np.asarray(is_new_family | (is_far_outside & ~has_new_conditions))
