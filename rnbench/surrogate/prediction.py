"""Predicted spectra and levels, with intervals from the errors on held-out builds."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from rnbench.data import Array, Band, Channel, Dataset
from rnbench.data.cross_spectra import from_real
from rnbench.data.parts import part_levels
from rnbench.fits.data_sources import load_data
from rnbench.io.file_kinds import FileKind, check_kind, kind_of
from rnbench.models.design_only.responses import responses_of
from rnbench.preprocessing.imputation import gap_findings
from rnbench.preprocessing.quality.polarity import (
    ReversedSensors,
    describe_reversed,
    reversed_against_reference,
    without_cross_spectra_of,
)
from rnbench.surrogate.coverage import Coverage
from rnbench.surrogate.effects import Designs
from rnbench.surrogate.intervals import lacks_cross_spectra, margins, unbuilt_margins
from rnbench.surrogate.matching import NEW_CATEGORY, matched
from rnbench.surrogate.model_file import FittedModel, load_model
from rnbench.surrogate.training_overlap import trained_on
from rnbench.surrogate.training_range import outside_training_range
from rnbench.surrogate.variants import Variants
from rnbench.utils.errors import InputError
from rnbench.utils.names import printable

log = logging.getLogger(__name__)


@dataclass(frozen=True, repr=False)
class Prediction:
    """`spectra` has a row for each sample, `target` and line, and `levels` one for each sample, `target` and band.

    Both have `predicted`, the 90 % interval `low` to `high`, `outside_range`, `trained_on`, and `measured` if
    the data has a target of the model's. `levels` has each band's range, `freq_low` to `freq_high`.
    `outside` names each sample's channels, conditions and factors that leave the training range,
    and by how many widths of it. `coverage` counts the measured levels that lie outside their intervals, or the
    measured lines if the target has no bands.
    """

    spectra: pd.DataFrame
    levels: pd.DataFrame
    outside: pd.DataFrame
    target: Channel
    bands: tuple[Band, ...]
    title: str
    coverage: Coverage

    def __repr__(self) -> str:
        return f"{self.title}\n{self.levels if len(self.levels) else self.spectra}"


def predict(
    model: str | Path | FittedModel, data: str | Path | Dataset, *, plugins: Iterable[str | Path] = ()
) -> Prediction:
    """Predict spectra and band levels, with 90 % intervals.

    Args:
        model: What `fit` returned, or its file.
        data: A dataset, its file or its manifest. Channels are matched to the model's by name. It needs no target.
            For variants that have not been driven, it has only their parts, factors and conditions.
        plugins: Files that register the model, if it is a user's own.
    """
    fitted = load_model(model, plugins)
    if isinstance(data, str | Path) and kind_of(data) is not FileKind.FOLDER:  # A folder may share a dataset's name.
        check_kind(data, "a dataset or its manifest", FileKind.DATASET, FileKind.YAML)
    schema = fitted.schema
    given = matched(fitted, load_data(data))
    outside = outside_training_range(fitted, given)
    for finding in given.findings:
        log.warning(printable(f"Check: {finding}"))
    is_new_category = schema.categorical & (given.covariates == NEW_CATEGORY)
    samples = given.replace(covariates=np.where(is_new_category, np.nan, given.covariates))
    samples = _without_reversed_sensors(fitted, samples)

    predicted, line_margins, band_margins = _with_margins(fitted, samples)
    spectra = {"predicted": predicted} | ({} if np.isnan(samples.Y).all() else {"measured": samples.Y})
    levels = {name: schema.all_levels(values) for name, values in spectra.items()}
    if schema.target_bands:
        is_outside_interval = _is_outside_interval(levels, band_margins)
    else:
        is_outside_interval = _is_outside_interval(spectra, line_margins)
    is_trained_on = trained_on(fitted, given, is_outside_interval)
    if is_trained_on.any():
        log.warning(
            f"Samples of builds that the model was trained on: {is_trained_on.sum()}. Their errors are too optimistic."
        )
    _warn_about_coverage(is_outside_interval, samples.group, is_trained_on)
    flags = {"outside_range": np.isin(samples.sample, outside["sample"].to_numpy(str)), "trained_on": is_trained_on}

    def table(places: pd.DataFrame, axis: str, values: dict[str, Array], margin: Array) -> pd.DataFrame:
        """A row for each sample and each of the `places`."""
        predicted = values["predicted"]
        values = {"predicted": predicted, "low": predicted - margin, "high": predicted + margin} | values
        tiled = {name: np.tile(own, len(samples)) for name, own in places.items()}
        return pd.DataFrame(
            {
                "sample": samples.sample.repeat(len(places)),
                "group": samples.group.repeat(len(places)),
                axis: tiled[axis],
            }
            | {name: array.ravel() for name, array in values.items()}
            | {name: own.repeat(len(places)) for name, own in flags.items()}
            | {name: tiled[name] for name in places if name != "target"}
            | {"target": tiled["target"]}
        )

    lines = pd.MultiIndex.from_product([[each.name for each in schema.targets], schema.freq], names=["target", "freq"])
    return Prediction(
        table(lines.to_frame(index=False), "freq", spectra, line_margins),
        table(fitted.band_table(), "band", levels, band_margins),
        outside,
        schema.target,
        schema.all_bands,
        f"{samples.name}, predicted by {fitted}",
        Coverage.of(is_outside_interval, samples.group),
    )


def _with_margins(fitted: FittedModel, samples: Dataset) -> list[Array]:
    """The spectra, their margins and those of the levels. A sample without any response has not been driven."""
    lacking = np.isnan(samples.X[:, responses_of(fitted.schema), 0])
    undriven = lacking.all(axis=1) & lacking.any(axis=1) & (fitted.unbuilt is not None)
    places = np.flatnonzero(~undriven), np.flatnonzero(undriven)
    each = [
        how(fitted, samples.take(rows)) for how, rows in zip((_driven, _undriven), places, strict=True) if len(rows)
    ]
    return [np.concatenate(own)[np.argsort(np.concatenate(places))] for own in zip(*each, strict=True)]


def _driven(fitted: FittedModel, samples: Dataset) -> tuple[Array, ...]:
    for finding in gap_findings(samples.without_target()):
        log.warning(printable(f"{finding} Their intervals are wider."))
    if count := lacks_cross_spectra(fitted, samples).sum():
        log.warning(f"Samples that lack cross-spectra, which the model uses: {count}. Their intervals are wider.")
    return fitted.spectra(samples), *margins(fitted, samples)


def _undriven(fitted: FittedModel, samples: Dataset) -> tuple[Array, ...]:
    """With the levels that `whatif` gives, if it can answer."""
    schema, history = fitted.schema, fitted.history
    if np.isnan(tables := np.delete(samples.X[..., 0], responses_of(schema), axis=1)).any():
        row = np.isnan(tables).any(axis=1).argmax()
        raise InputError(
            f"{samples.sample[row]} has no measured input, and lacks a part's table too. Give all its parts."
        )
    log.warning(f"Samples that are predicted from their design inputs alone: {len(samples)}.")
    spectra = fitted.unbuilt_spectra(samples)
    if len(history.build):
        factors = np.where(np.isin(np.arange(len(schema.covariates)), schema.factors), samples.covariates, np.nan)
        designs = Designs(part_levels(schema, samples.X) - history.centre, factors)
        spectra += Variants(fitted, {}, np.ones(len(history.build), dtype=bool)).corrections(designs)
    return spectra, *unbuilt_margins(fitted, samples)


def _without_reversed_sensors(fitted: FittedModel, samples: Dataset) -> Dataset:
    """Drop the cross-spectra of runs in which a sensor's polarity is the opposite of that in training."""
    if samples.cross is None:
        return samples
    reversed_sensors: ReversedSensors = {}
    for sensors, coherencies in _training_coherencies(fitted):
        reversed_sensors |= reversed_against_reference(samples, sensors, coherencies)
    for message in describe_reversed(samples, reversed_sensors, "the training runs"):
        log.warning(printable(f"Warning: {message} These runs are predicted from their levels alone."))
    return without_cross_spectra_of(samples, reversed_sensors)


def _training_coherencies(fitted: FittedModel) -> Iterator[tuple[Array, Array]]:
    """Yield the sensors and their mean training coherencies, for every part of the model that uses cross-spectra.

    The built-in path models store these as `coherency`, and the adapter for plugins stores them as `usual`.
    """
    for name, sensors in fitted.state.items():
        prefix, _, field = name.rpartition("/")
        stored = fitted.state.get(f"{prefix}/coherency", fitted.state.get(f"{prefix}/usual"))
        expected_shape = (len(fitted.schema.freq), sensors.size, sensors.size, 2)
        if field == "sensors" and stored is not None and stored.shape == expected_shape:
            yield sensors, from_real(stored)


def _is_outside_interval(values: dict[str, Array], margin: Array) -> Array:
    """Return 1 or 0 for each measured value, and NaN for the others, [samples, values]."""
    errors = np.abs(values.get("measured", np.nan) - values["predicted"])
    return np.where(np.isnan(errors), np.nan, errors > margin).reshape(len(errors), -1)


def _warn_about_coverage(is_outside: Array, build: Array, is_trained_on: Array) -> None:
    """Judge the new builds alone, because the small errors of training builds would hide their misses."""
    coverage = Coverage.of(is_outside[~is_trained_on], build[~is_trained_on])
    if coverage.is_too_low:
        scope = "Without the training builds, " if is_trained_on.any() else ""
        log.warning(
            f"Warning: {scope}{coverage} The model does not describe this data, so do not rely on its predictions. "
            "Check that the vehicle, the sensors and their calibration are the same as in training."
        )
