"""Rearranges new data into a fitted model's schema, so that the model can predict for it.

Input channels, targets (response channels) and covariates (conditions and design factors) are matched by name, and
spectral lines by frequency. Whatever the model does not use is dropped.

A dataset's `X` holds its input spectra, [runs, channels, lines], and `cross` the cross-spectra between its sensors.
`sample` has each run's name, and `group` that of its build (prototype). A design channel is a table of a part's
stiffness or damping against frequency. `fitted.known` holds the training runs that the model keeps, and `fitted.about`
describes its data. There, `sensors` lists the channels whose cross-spectra the model uses, and `linear_units` has the
units that the parts' tables had before they were converted to dB.
"""

import logging

import numpy as np

from rnbench.data import Array, Channel, Dataset
from rnbench.data.covariates import Covariate
from rnbench.data.dataset import unnamed_channels
from rnbench.data.part_units import with_parts_in_units_of
from rnbench.data.schema import UNNAMED_TARGET
from rnbench.data.units import could_be_levels
from rnbench.preprocessing.imputation import mask_dead_sensors
from rnbench.surrogate.fitted_model import FittedModel
from rnbench.utils.errors import InputError, unknown_name_message
from rnbench.utils.names import find_name, normalise_name, printable

log = logging.getLogger(__name__)

NEW_CATEGORY = -1.0  # A category is held as its index. This value marks one that the model has never seen.
_ABSENT = -1  # The index of a channel that the data lacks.


def runs_of_build(dataset: Dataset, build: str) -> Dataset:
    """Return the runs of the build with this name, in any spelling."""
    builds = dataset.builds.tolist()
    index = find_name(str(build), builds)
    if index is None:
        raise InputError(f"{dataset.name}: {unknown_name_message('build', str(build), builds)}")
    return dataset.take(np.flatnonzero(dataset.group == builds[index]))


def in_model_schema(fitted: FittedModel, dataset: Dataset) -> Dataset:
    """Return the dataset with the model's channels, lines, covariates and targets. Dead sensors become missing (NaN).

    Raises:
        InputError: The data lacks something that the model needs, or has it in an incompatible unit.
    """
    schema = fitted.schema
    dataset = _with_parts_in_model_units(fitted, dataset)
    lines = _line_indices(fitted, dataset)
    channels = np.array(_channel_indices(fitted, dataset), dtype=int)
    X = np.where(channels[:, None] == _ABSENT, np.nan, dataset.X[:, channels][..., lines])
    cross = None
    if dataset.cross and fitted.about.sensors:
        # This keeps the cross-spectra between the model's inputs, and drops those with the targets.
        cross = dataset.cross.of_targets([]).of_inputs(channels, lines)
    covariates = np.empty((len(dataset), len(schema.covariates)))
    for index, covariate in enumerate(schema.covariates):
        covariates[:, index] = _covariate_values(covariate, dataset)
    Y = _measured_targets(fitted, dataset)[..., lines]
    rearranged = dataset.replace(X=X, Y=Y, covariates=covariates, cross=cross, schema=schema)
    rearranged = mask_dead_sensors(rearranged, fitted.known)

    is_missing = np.isnan(rearranged.X[..., 0])
    has_no_input = is_missing.all(axis=1) & bool(schema.channels)
    if has_no_input.any():
        sample = rearranged.sample[has_no_input.argmax()]
        raise InputError(f"All inputs of {sample} are missing, so nothing can be predicted. Leave it out.")
    # Gaps are filled from stored training runs. A model of format version 1 has none, and its `rows` are empty.
    if is_missing.any() and not len(fitted.training.rows):
        raise InputError(f"{dataset.name} has gaps, which a model from an earlier rnbench cannot fill. Fit it again.")
    return rearranged


def _with_parts_in_model_units(fitted: FittedModel, dataset: Dataset) -> Dataset:
    names = [channel.name for channel in dataset.channels]
    model_channels = {}
    for channel in fitted.about.channels:
        index = find_name(channel.name, names)
        if channel.is_design and index is not None:
            model_channels[index] = channel
    return with_parts_in_units_of(dataset, model_channels, fitted.about.linear_units)


def _covariate_values(wanted: Covariate, dataset: Dataset) -> Array:
    """Return the data's values of one of the model's covariates, [rows], with categories numbered as in the model."""
    index = find_name(wanted.name, [covariate.name for covariate in dataset.schema.covariates])
    if index is None:
        raise InputError(
            f"{dataset.name} lacks the model's {wanted.role} {wanted.name!r}. Give it for each sample, as in training."
        )
    given = dataset.schema.covariates[index]
    values = dataset.covariates[:, index]
    if wanted.categories:
        number_by_name = {normalise_name(category): number for number, category in enumerate(wanted.categories)}
        numbers = [number_by_name.get(normalise_name(given.format_value(value)), NEW_CATEGORY) for value in values]
        return np.where(np.isnan(values), np.nan, numbers)
    if given.categories or (given.unit and wanted.unit and given.unit != wanted.unit):
        given_form = f"in {given.unit}" if given.unit else "by names"
        wanted_form = f"numbers in {wanted.unit}" if wanted.unit else "numbers"
        raise InputError(
            f"The {wanted.role} {wanted.name!r} is given {given_form}, but the model was fitted on {wanted_form}. "
            "Give it in the same way."
        )
    return values


def _measured_targets(fitted: FittedModel, dataset: Dataset) -> Array:
    """Return the data's measurements of the model's targets, [rows, targets, lines], with NaN where it has none."""
    wanted = fitted.about.targets
    Y = np.full((len(dataset), len(wanted), len(dataset.freq)), np.nan)
    if not dataset.has_target:
        return Y
    for given, spectra in zip(dataset.targets, dataset.Y.swapaxes(0, 1), strict=True):
        # If both sides have a single target and either has no name, they are taken to be the same.
        is_only_target = len(wanted) == len(dataset.targets) == 1
        if is_only_target and UNNAMED_TARGET.name in (normalise_name(given.name), normalise_name(wanted[0].name)):
            index: int | None = 0
        else:
            index = find_name(given.name, [target.name for target in wanted])
        if index is not None and _has_same_unit(given, wanted[index], spectra):
            Y[:, index] = spectra
    if np.isnan(Y).all():
        log.warning(
            printable(
                f"The measured spectra are left out: they are of {_name_and_unit(dataset.target)}, "
                f"and the model predicts {_name_and_unit(wanted[0])}."
            )
        )
    return Y


def _name_and_unit(channel: Channel) -> str:
    return f"{channel.name!r} in {channel.unit or 'no stated unit'}"


def _has_same_unit(given: Channel, wanted: Channel, spectra: Array) -> bool:
    """Compare the stated units. Where one is not stated, the values must show the same kind: levels or amplitudes."""
    if not given.parsed_unit.agrees_with(wanted.parsed_unit):
        return False
    return given.in_db == wanted.in_db or could_be_levels(spectra) == wanted.in_db


def _channel_indices(fitted: FittedModel, dataset: Dataset) -> list[int]:
    """Return the data's index of each of the model's input channels.

    The data must have either all channels, or the parts' tables and nothing that is measured while driving.
    """
    wanted = fitted.about.channels
    names = [channel.name for channel in dataset.channels]
    if wanted and not names:
        raise InputError(
            f"{dataset.name} has no input channels, and the model needs {len(wanted)}. "
            "Give them, or fit a model on data without input channels."
        )
    if wanted and names == unnamed_channels(len(names)) and len(names) != len(wanted):
        raise InputError(
            f"{dataset.name} has {len(names)} channels without names, and the model has {len(wanted)}. "
            "Give the same channels in the same order, or name them."
        )
    indices = [find_name(channel.name, names) for channel in wanted]
    missing = [channel for channel, index in zip(wanted, indices, strict=True) if index is None]
    has_all_parts = bool(fitted.about.parts) and not any(channel.is_design for channel in missing)
    has_only_parts = has_all_parts and missing == [channel for channel in wanted if not channel.is_design]
    if missing and not has_only_parts:
        hint = " For a variant that has not been driven, give its parts alone, or use `rnbench whatif`."
        raise InputError(
            f"{dataset.name} lacks {len(missing)} of the model's {len(wanted)} channels, which are matched by name. "
            f"{unknown_name_message('channel', missing[0].name, names)}{hint if has_all_parts else ''}"
        )
    for channel, index in zip(wanted, indices, strict=True):
        if index is not None and not dataset.channels[index].parsed_unit.agrees_with(channel.parsed_unit):
            raise InputError(
                f"The channel {channel.name!r} is in {dataset.channels[index].unit!r}, but the model was fitted on "
                f"{channel.unit!r}. Import both in the same way."
            )
    return [_ABSENT if index is None else index for index in indices]


def _line_indices(fitted: FittedModel, dataset: Dataset) -> Array:
    """Return the data's index of each of the model's lines.

    The data may cover a wider range. Another line spacing is refused, because a line's power depends on its width.
    """
    wanted = fitted.schema.freq
    first = int(np.abs(dataset.freq - wanted[0]).argmin())
    candidates = dataset.freq[first : first + len(wanted)]
    if len(candidates) < len(wanted) or not np.allclose(candidates, wanted, rtol=1e-5):
        raise InputError(
            f"The model needs its own {_describe_lines(wanted)}, but {dataset.name} has "
            f"{_describe_lines(dataset.freq)}. Import it on those lines."
        )
    return first + np.arange(len(wanted))


def _describe_lines(freq: Array) -> str:
    return f"{len(freq)} lines from {freq[0]:g} to {freq[-1]:g} Hz"
