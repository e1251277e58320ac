"""Finds a model's own channels, lines, covariates and targets in other data."""

import logging

import numpy as np

from rnbench.data import Array, Channel, Dataset
from rnbench.data.covariates import Covariate
from rnbench.data.dataset import unnamed_channels
from rnbench.data.part_units import with_parts_in_units_of
from rnbench.data.schema import UNNAMED_TARGET
from rnbench.data.units import could_be_levels
from rnbench.preprocessing.imputation import without_dead
from rnbench.surrogate.model_file import FittedModel
from rnbench.utils.errors import InputError, unknown
from rnbench.utils.names import find, key, printable

log = logging.getLogger(__name__)

NEW_CATEGORY = -1.0
_ABSENT = -1


def matched(fitted: FittedModel, dataset: Dataset) -> Dataset:
    """The data in the model's own schema. A dead sensor is missing, and so is a target that it does not have."""
    dataset = _with_parts_in_model_units(fitted, dataset)
    schema, lines = fitted.schema, _lines(fitted, dataset)
    channels = np.array(_channels(fitted, dataset))
    X = np.where(channels[:, None] == _ABSENT, np.nan, dataset.X[:, channels][..., lines])
    cross = dataset.cross.of_targets([]).of_inputs(channels, lines) if dataset.cross and fitted.about.sensors else None
    covariates = np.reshape([_covariate(each, dataset) for each in schema.covariates], (len(schema.covariates), len(X)))
    Y = _targets(fitted, dataset)[..., lines]
    samples = dataset.replace(X=X, Y=Y, covariates=covariates.T, cross=cross, schema=schema)
    samples = without_dead(samples, fitted.known)
    lacking = np.isnan(samples.X[..., 0])
    for row in np.flatnonzero(lacking.all(axis=1))[:1]:
        raise InputError(f"All inputs of {samples.sample[row]} are missing, so nothing can be predicted. Leave it out.")
    if lacking.any() and not len(fitted.training.rows):
        raise InputError(f"{dataset.name} has gaps, which a model from an earlier rnbench cannot fill. Fit it again.")
    return samples


def _with_parts_in_model_units(fitted: FittedModel, dataset: Dataset) -> Dataset:
    names = [channel.name for channel in dataset.channels]
    indices = [(find(channel.name, names), channel) for channel in fitted.about.channels if channel.is_design]
    wanted = {index: channel for index, channel in indices if index is not None}
    return with_parts_in_units_of(dataset, wanted, fitted.about.linear_units)


def _covariate(wanted: Covariate, dataset: Dataset) -> Array:
    names = [each.name for each in dataset.schema.covariates]
    if (index := find(wanted.name, names)) is None:
        raise InputError(
            f"{dataset.name} lacks the model's {wanted.role} {wanted.name!r}. Give it for each sample, as in training."
        )
    given, values = dataset.schema.covariates[index], dataset.covariates[:, index]
    if wanted.categories:
        places = {key(category): place for place, category in enumerate(wanted.categories)}
        return np.array(
            [each if np.isnan(each) else places.get(key(given.shown(each)), NEW_CATEGORY) for each in values]
        )
    if given.categories or (given.unit and wanted.unit and given.unit != wanted.unit):
        raise InputError(
            f"The {wanted.role} {wanted.name!r} is given {f'in {given.unit}' if given.unit else 'by names'}, but the "
            f"model was fitted on numbers{f' in {wanted.unit}' if wanted.unit else ''}. Give it in the same way."
        )
    return values


def _targets(fitted: FittedModel, dataset: Dataset) -> Array:
    """What was measured of the model's targets. A single one without a name is taken on trust."""
    wanted = fitted.about.targets
    Y = np.full((len(dataset), len(wanted), len(dataset.freq)), np.nan)
    for place, given in enumerate(dataset.targets if dataset.has_target else ()):
        index, y = find(given.name, [each.name for each in wanted]), dataset.Y[:, place]
        if len(wanted) == len(dataset.targets) == 1 and UNNAMED_TARGET.name in (key(given.name), key(wanted[0].name)):
            index = 0
        if index is not None and _same_unit(given, wanted[index], y):
            Y[:, index] = y
    if dataset.has_target and np.isnan(Y).all():
        own, other = (f"{each.name!r} in {each.unit or 'no stated unit'}" for each in (wanted[0], dataset.target))
        log.warning(printable(f"The measured spectra are left out: they are of {other}, and the model predicts {own}."))
    return Y


def _same_unit(given: Channel, wanted: Channel, y: Array) -> bool:
    agrees = given.parsed_unit.agrees_with(wanted.parsed_unit)
    return agrees and (given.in_db == wanted.in_db or could_be_levels(y) == wanted.in_db)


def _channels(fitted: FittedModel, dataset: Dataset) -> list[int]:
    """Where the data has each of the model's channels. It may lack all that are measured on a drive, or none."""
    wanted, names = fitted.about.channels, [channel.name for channel in dataset.channels]
    if names == unnamed_channels(len(names)) and len(names) != len(wanted):
        raise InputError(
            f"{dataset.name} has {len(names)} channels without names, and the model has {len(wanted)}. "
            "Give the same channels in the same order, or name them."
        )
    found = [find(channel.name, names) for channel in wanted]
    missing = [channel for channel, index in zip(wanted, found, strict=True) if index is None]
    if missing and not (fitted.about.parts and missing == [channel for channel in wanted if not channel.is_design]):
        undriven = fitted.about.parts and not any(channel.is_design for channel in missing)
        hint = (
            " For a variant that has not been driven, give its parts alone, or use `rnbench whatif`."
            if undriven
            else ""
        )
        raise InputError(
            f"{dataset.name} lacks {len(missing)} of the model's {len(wanted)} channels, which are matched by name. "
            f"{unknown('channel', missing[0].name, names)}{hint}"
        )
    for own, index in zip(wanted, found, strict=True):
        if index is not None and not (given := dataset.channels[index]).parsed_unit.agrees_with(own.parsed_unit):
            raise InputError(
                f"The channel {own.name!r} is in {given.unit!r}, but the model was fitted on {own.unit!r}. "
                "Import both in the same way."
            )
    return [_ABSENT if index is None else index for index in found]


def _lines(fitted: FittedModel, dataset: Dataset) -> Array:
    """A wider range is cut to the model's. Other spacing is refused, since a line's power depends on its width."""
    first = int(np.abs(dataset.freq - fitted.schema.freq[0]).argmin())
    own = dataset.freq[first : first + len(fitted.schema.freq)]
    if len(own) < len(fitted.schema.freq) or not np.allclose(own, fitted.schema.freq, rtol=1e-5):
        wanted, given = (f"{len(f)} lines from {f[0]:g} to {f[-1]:g} Hz" for f in (fitted.schema.freq, dataset.freq))
        raise InputError(f"The model needs its own {wanted}, but {dataset.name} has {given}. Import it on those lines.")
    return first + np.arange(len(own))
