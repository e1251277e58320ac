"""The public function `predict`: spectra and band levels for new data, with prediction intervals.

A sample is one row of a dataset, and a target is a response channel such as a microphone. A margin is half the width of
a 90 % prediction interval.

A build is one prototype. Its design is its parts and design factors, and a part's tables are the input channels that
hold its stiffness or damping. The other inputs, such as accelerations, are the responses. The posterior is the Gaussian
process that predicts from the design alone. `fitted.unbuilt` is None if the model's data had no parts, or too few
builds to train on.
"""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from rnbench.data import Array, Band, Channel, Dataset
from rnbench.data.parts import design_channels
from rnbench.fits.data_sources import load_data
from rnbench.io.file_kinds import FileKind, check_kind, kind_of
from rnbench.models.design_only.responses import indices_of_responses
from rnbench.preprocessing.imputation import gap_findings
from rnbench.preprocessing.quality.polarity import (
    ReversedSensors,
    describe_reversed,
    reversed_against_reference,
    without_cross_spectra_of,
)
from rnbench.surrogate.build_check import BuildCheck
from rnbench.surrogate.coverage import Coverage
from rnbench.surrogate.designs import Designs
from rnbench.surrogate.fitted_model import FittedModel, load_model
from rnbench.surrogate.intervals import lacks_cross_spectra, margin_of_draws, margins, widened_margins
from rnbench.surrogate.matching import NEW_CATEGORY, in_model_schema, runs_of_build
from rnbench.surrogate.training_overlap import trained_on
from rnbench.surrogate.training_range import outside_training_range
from rnbench.surrogate.variants import Variants
from rnbench.utils.errors import InputError
from rnbench.utils.names import printable
from rnbench.utils.states import from_real

log = logging.getLogger(__name__)


@dataclass(frozen=True, repr=False)
class Prediction:
    """The result of `predict`.

    Attributes:
        spectra: One row for each `sample`, `target` and `freq`. It has the `predicted` level, its 90 % interval from
            `low` to `high`, the flags `outside_range` and `trained_on`, and the `measured` level if the data has one.
        levels: The same columns for each `band`, with the band's range from `freq_low` to `freq_high`.
        outside: Each `sample` and `channel` (or condition or factor) that lies outside the training range, with its
            `excess` in widths of that range.
        target: The model's first target.
        bands: The model's bands.
        title: A line that names the data and the model.
        coverage: How many measured band levels lie outside their intervals. Without bands, it counts spectral lines.
        check: Whether the model held on the measured builds that it was not trained on: its `verdict` and `sentence`.
    """

    spectra: pd.DataFrame
    levels: pd.DataFrame
    outside: pd.DataFrame
    target: Channel
    bands: tuple[Band, ...]
    title: str
    coverage: Coverage
    check: BuildCheck

    def __repr__(self) -> str:
        return f"{self.title}\n{self.levels if len(self.levels) else self.spectra}"


class _Estimates(NamedTuple):
    spectra: Array  # [samples, targets, lines]
    line_margins: Array  # [samples, targets, lines]
    band_margins: Array  # [samples, bands of all targets]


def predict(
    model: str | Path | FittedModel,
    data: str | Path | Dataset,
    *,
    build: str | None = None,
    plugins: Iterable[str | Path] = (),
) -> Prediction:
    """Predict spectra and band levels, with 90 % intervals for one measured run.

    Args:
        model: What `fit` returned, or its file.
        data: A dataset, its file or its manifest. Its channels are matched to the model's by name, and it needs no
            target. To predict from design parameters only, give just the parts, design factors and conditions.
        build: The one build of the data to predict. By default, all are predicted.
        plugins: Files that register the model, if it is a user's own.

    Returns:
        The predicted spectra and levels, and the inputs that lie outside the training range.

    Examples:
        >>> import rnbench
        >>> data = rnbench.simulate(builds=17)
        >>> model = rnbench.fit(data.take(range(16)), "ridge-per-line")
        >>> levels = rnbench.predict(model, data.take([16])).levels
        >>> levels[["band", "predicted", "low", "high", "measured"]].round(1)
                    band  predicted   low  high  measured
        0           boom       78.4  75.7  81.1      77.6
        1         rumble       76.4  74.8  78.0      76.5
        2         cavity       74.3  72.7  75.8      74.0
        3  overall dB(A)       65.5  64.0  67.0      65.3
    """
    fitted = load_model(model, plugins)
    if isinstance(data, str | Path) and kind_of(data) is not FileKind.FOLDER:  # A folder may share a dataset's name.
        check_kind(data, "a dataset or its manifest", FileKind.DATASET, FileKind.YAML)
    schema = fitted.schema
    loaded = load_data(data)
    given = in_model_schema(fitted, loaded if build is None else runs_of_build(loaded, build))
    # Whether a sample's accelerations are like those in training does not matter if they are not used.
    outside = outside_training_range(fitted, _without_unused_inputs(fitted, given))
    for finding in given.findings:
        log.warning(printable(f"Check: {finding}"))
    is_new_category = schema.categorical & (given.covariates == NEW_CATEGORY)
    dataset = given.replace(covariates=np.where(is_new_category, np.nan, given.covariates))
    dataset = _without_reversed_sensors(fitted, _without_unused_inputs(fitted, dataset))

    estimates = _estimate(fitted, dataset)
    spectra = {"predicted": estimates.spectra}
    if not np.isnan(dataset.Y).all():
        spectra["measured"] = dataset.Y
    levels = {name: schema.all_levels(values) for name, values in spectra.items()}
    if schema.target_bands:
        is_outside_interval = _is_outside_interval(levels, estimates.band_margins)
    else:
        is_outside_interval = _is_outside_interval(spectra, estimates.line_margins)
    is_trained_on = trained_on(fitted, given, is_outside_interval)
    if is_trained_on.any():
        log.warning(
            f"Samples of builds that the model was trained on: {is_trained_on.sum()}. Their errors are too optimistic."
        )
    flags = {"outside_range": np.isin(dataset.sample, outside["sample"].to_numpy(str)), "trained_on": is_trained_on}
    line_table = _long_table(dataset, fitted.line_table(), spectra, estimates.line_margins, flags)
    band_table = _long_table(dataset, fitted.band_table(), levels, estimates.band_margins, flags)
    check = BuildCheck.of(band_table if schema.target_bands else line_table, len(fitted.about.builds))
    _warn_if_not_held(check, is_trained_on)
    return Prediction(
        spectra=line_table,
        levels=band_table,
        outside=outside,
        target=schema.target,
        bands=schema.all_bands,
        title=f"{dataset.name}, predicted by {fitted}",
        coverage=Coverage.of(is_outside_interval, dataset.group),
        check=check,
    )


def _long_table(
    dataset: Dataset, points: pd.DataFrame, values: dict[str, Array], margins: Array, flags: dict[str, Array]
) -> pd.DataFrame:
    """Make a table with one row for each sample and point.

    Args:
        dataset: The samples.
        points: The lines or the bands. Its columns are `target`, then `freq` or `band`, and then any others.
        values: The "predicted" and any "measured" values, each with one entry for each sample and point.
        margins: The margins of the predicted values.
        flags: Further columns, each [samples].
    """
    _, position, *details = points.columns
    columns = {
        "sample": dataset.sample.repeat(len(points)),
        "group": dataset.group.repeat(len(points)),
        position: np.tile(points[position], len(dataset)),
        "predicted": values["predicted"].ravel(),
        "low": (values["predicted"] - margins).ravel(),
        "high": (values["predicted"] + margins).ravel(),
    }
    if "measured" in values:
        columns["measured"] = values["measured"].ravel()
    for name, flag in flags.items():
        columns[name] = flag.repeat(len(points))
    for name in [*details, "target"]:
        columns[name] = np.tile(points[name], len(dataset))
    return pd.DataFrame(columns)


def _is_by_posterior(fitted: FittedModel, dataset: Dataset) -> Array:
    """Return whether the posterior predicts each sample, although it may have measured inputs, [samples].

    A sample that lacks a part's table is left to the trained model, if there is one.
    """
    has_all_tables = ~np.isnan(dataset.X[:, design_channels(fitted.schema), 0]).any(axis=1)
    return np.asarray(fitted.about.by_posterior & (has_all_tables | (not fitted.is_trained)))


def _without_unused_inputs(fitted: FittedModel, dataset: Dataset) -> Dataset:
    """Mark the measured inputs as missing in the samples that the posterior predicts from their design."""
    rows = np.flatnonzero(_is_by_posterior(fitted, dataset))
    if not len(rows):
        return dataset
    spectra = dataset.spectra  # a copy of the inputs and then the targets, [samples, channels + targets, lines]
    spectra[np.ix_(rows, indices_of_responses(fitted.schema))] = np.nan
    return dataset.with_spectra(spectra)


def _estimate(fitted: FittedModel, dataset: Dataset) -> _Estimates:
    """Predict each sample from its measured inputs or, if it has none, from its design parameters only."""
    is_missing = np.isnan(dataset.X[:, indices_of_responses(fitted.schema), 0])
    model_has_responses = is_missing.shape[1] > 0
    is_design_only = is_missing.all(axis=1) & model_has_responses & (fitted.unbuilt is not None)
    is_design_only |= _is_by_posterior(fitted, dataset)
    measured_rows = np.flatnonzero(~is_design_only)
    design_only_rows = np.flatnonzero(is_design_only)
    groups = []
    if len(measured_rows):
        groups.append(_from_measured_inputs(fitted, dataset.take(measured_rows)))
    if len(design_only_rows):
        groups.append(_from_design_only(fitted, dataset.take(design_only_rows)))
    original_order = np.argsort(np.concatenate([measured_rows, design_only_rows]))
    return _Estimates(*(np.concatenate(arrays)[original_order] for arrays in zip(*groups, strict=True)))


def _from_measured_inputs(fitted: FittedModel, dataset: Dataset) -> _Estimates:
    for finding in gap_findings(dataset.without_target()):
        log.warning(printable(f"{finding} Their intervals are wider."))
    count = lacks_cross_spectra(fitted, dataset).sum()
    if count:
        log.warning(f"Samples that lack cross-spectra, which the model uses: {count}. Their intervals are wider.")
    return _Estimates(fitted.spectra(dataset), *margins(fitted, dataset))


def _from_design_only(fitted: FittedModel, dataset: Dataset) -> _Estimates:
    schema = fitted.schema
    lacks_a_table = np.isnan(dataset.X[:, design_channels(schema), 0]).any(axis=1)
    if lacks_a_table.any():
        sample = dataset.sample[lacks_a_table.argmax()]
        raise InputError(f"{sample} must be predicted from its design, but lacks a part's table. Give all its parts.")
    log.warning(f"Samples that are predicted from their design inputs alone: {len(dataset)}.")
    if not fitted.has_spectra:  # There is no posterior, for example because the target is not in dB.
        assert fitted.unbuilt is not None
        return _Estimates(fitted.unbuilt_spectra(dataset), *widened_margins(fitted, fitted.unbuilt.errors, dataset))
    with threadpool_limits(1):
        return _from_posterior(fitted, dataset)


def _from_posterior(fitted: FittedModel, dataset: Dataset) -> _Estimates:
    """Predict samples from their parts, design factors and conditions, as `whatif` does."""
    schema = fitted.schema
    designs = Designs.of_samples(fitted.history, dataset)
    model_spectra = None
    if fitted.predicts_designs:  # The designs' covariates leave out the conditions, whose effects are added below.
        model_spectra = fitted.unbuilt_spectra(dataset.replace(covariates=designs.covariates))
    all_runs = np.ones(len(fitted.history.build), dtype=bool)
    variants = Variants(fitted, at={}, chosen=all_runs)
    condition_effects = variants.condition_effects(dataset.covariates)
    spectra = variants.spectra(designs, model_spectra) + condition_effects

    line_margins = []
    band_margins = []
    for row, time in enumerate(fitted.driven.widening.standard_time(dataset)):
        runs = variants.draw_runs(designs.take([row]), None if model_spectra is None else model_spectra[[row]], time)
        runs += condition_effects[row]
        line_margins.append(margin_of_draws(runs, spectra[row]))
        band_margins.append(margin_of_draws(schema.all_levels(runs), schema.all_levels(spectra[[row]])))
    return _Estimates(spectra, np.array(line_margins), np.array(band_margins))


def _without_reversed_sensors(fitted: FittedModel, dataset: Dataset) -> Dataset:
    """Drop the cross-spectra of runs in which a sensor's polarity is the opposite of that in training."""
    if dataset.cross is None:
        return dataset
    reversed_sensors: ReversedSensors = {}
    for sensors, coherencies in _training_coherencies(fitted):
        reversed_sensors |= reversed_against_reference(dataset, sensors, coherencies)
    for message in describe_reversed(dataset, reversed_sensors, "the training runs"):
        log.warning(printable(f"Warning: {message} These runs are predicted from their levels alone."))
    return without_cross_spectra_of(dataset, reversed_sensors)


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


def _warn_if_not_held(check: BuildCheck, is_trained_on: Array) -> None:
    if check.verdict == "did not hold" and check.coverage.is_too_low:
        scope = "Without the training builds, " if is_trained_on.any() else ""
        log.warning(
            f"Warning: {scope}{check.coverage} The model does not describe this data, so do not rely on its "
            "predictions. Check that the vehicle, the sensors and their calibration are the same as in training."
        )
