"""Predicted spectra and levels, with intervals from the errors on held-out builds."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from rnbench.data import Array, Band, Channel, Samples
from rnbench.data.builds import alike_rows
from rnbench.data.gaps import gap_findings
from rnbench.data.parts import part_levels
from rnbench.data.scaling import resolution
from rnbench.errors import InputError
from rnbench.inference.effects import Designs
from rnbench.inference.intervals import lacks_cross_spectra, margins, unbuilt_margins
from rnbench.inference.matching import NEW_CATEGORY, matched
from rnbench.inference.model_file import FittedModel, load_model, probe_lines
from rnbench.inference.variants import Variants
from rnbench.learners.responses import responses_of
from rnbench.names import key, printable
from rnbench.planning.sources import load_data

log = logging.getLogger(__name__)

_MOST_WARNINGS = 10
# Inputs are outside the training range if, at a typical line, they pass it by this share of its width.
_TOLERANCE = 0.1


@dataclass(frozen=True, repr=False)
class Prediction:
    """`spectra` has a row for each sample, `target` and line, and `levels` one for each sample, `target` and band.

    Both have `predicted`, the 90 % interval `low` to `high`, `outside_range`, `trained_on`, and `measured` if
    the data has a target of the model's. `levels` has each band's range, `freq_low` to `freq_high`.
    `outside` names each sample's channels, conditions and factors that leave the training range,
    and by how many widths of it.
    """

    spectra: pd.DataFrame
    levels: pd.DataFrame
    outside: pd.DataFrame
    target: Channel
    bands: tuple[Band, ...]
    title: str

    def __repr__(self) -> str:
        return f"{self.title}\n{self.levels if len(self.levels) else self.spectra}"


def predict(
    model: str | Path | FittedModel, data: str | Path | Samples, *, plugins: Iterable[str | Path] = ()
) -> Prediction:
    """Predict spectra and band levels, with 90 % intervals.

    Args:
        model: What `fit` returned, or its file.
        data: A dataset, its file or its manifest. Channels are matched to the model's by name. It needs no target.
            For variants that have not been driven, it has only their parts, factors and conditions.
        plugins: Files that register the model, if it is a user's own.
    """
    fitted = load_model(model, plugins)
    samples, schema = matched(fitted, load_data(data)), fitted.schema
    _warn(outside := _outside(fitted, samples))
    if (trained_on := _trained_on(fitted, samples)).any():
        log.warning(f"Samples of builds that the model was trained on: {trained_on.sum()}. They flatter it.")
    samples = samples.replace(
        covariates=np.where(schema.categorical & (samples.covariates == NEW_CATEGORY), np.nan, samples.covariates)
    )
    for finding in samples.findings:
        log.warning(printable(f"Check: {finding}"))
    predicted, line_margins, band_margins = _with_margins(fitted, samples)
    spectra = {"predicted": predicted} | ({} if np.isnan(samples.Y).all() else {"measured": samples.Y})
    flags = {"outside_range": np.isin(samples.sample, outside["sample"].to_numpy(str)), "trained_on": trained_on}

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
        table(fitted.band_table(), "band", {name: schema.all_levels(Y) for name, Y in spectra.items()}, band_margins),
        outside,
        schema.target,
        schema.all_bands,
        f"{samples.name}, predicted by {fitted}",
    )


def _with_margins(fitted: FittedModel, samples: Samples) -> list[Array]:
    """The spectra, their margins and those of the levels. A sample without any response has not been driven."""
    lacking = np.isnan(samples.X[:, responses_of(fitted.schema), 0])
    undriven = lacking.all(axis=1) & lacking.any(axis=1) & (fitted.unbuilt is not None)
    places = np.flatnonzero(~undriven), np.flatnonzero(undriven)
    each = [
        how(fitted, samples.take(rows)) for how, rows in zip((_driven, _undriven), places, strict=True) if len(rows)
    ]
    return [np.concatenate(own)[np.argsort(np.concatenate(places))] for own in zip(*each, strict=True)]


def _driven(fitted: FittedModel, samples: Samples) -> tuple[Array, ...]:
    for finding in gap_findings(samples.without_target()):
        log.warning(printable(f"{finding} Their intervals are wider."))
    if count := lacks_cross_spectra(fitted, samples).sum():
        log.warning(f"Samples that lack cross-spectra, which the model uses: {count}. Their intervals are wider.")
    return fitted.spectra(samples), *margins(fitted, samples)


def _undriven(fitted: FittedModel, samples: Samples) -> tuple[Array, ...]:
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


def _trained_on(fitted: FittedModel, dataset: Samples) -> Array:
    """Whether each sample is of a build that the model learnt from: by its name, its parts, or its very inputs."""
    numbered = np.array_equal(dataset.group, np.arange(len(dataset)).astype(str))  # as builds without names are
    known = np.isin(list(map(key, dataset.group)), list(map(key, fitted.about.builds)))
    if not len(seen := fitted.training.rows):  # a model of version 1
        return known & (not numbered)
    telling = [channel.is_design or not fitted.about.parts_tell_builds for channel in fitted.about.channels]
    label = alike_rows(np.concatenate([seen, probe_lines(dataset.X)])[:, telling])
    return np.asarray(np.isin(label[len(seen) :], label[: len(seen)]) | (known & (not numbered)))


def _outside(fitted: FittedModel, samples: Samples) -> pd.DataFrame:
    """A channel is judged over all lines, as a new run passes the range at a few lines by chance."""

    def excess(values: Array, low: Array, high: Array, least_width: Array) -> Array:
        with np.errstate(over="ignore"):
            return np.asarray(
                np.maximum(values - high, low - values).clip(0) / np.maximum(high - low, least_width + 1e-300)
            )

    training, schema, (lowest, highest) = fitted.training, fitted.schema, fitted.training.covariates
    channels = excess(samples.X, training.low, training.high, resolution(schema, training.mean)).mean(axis=2)
    covariates = excess(samples.covariates, lowest, highest, _TOLERANCE * np.abs(highest))
    both = np.hstack([channels, np.where(schema.categorical, samples.covariates == NEW_CATEGORY, covariates)])
    row, column = np.nonzero(both > _TOLERANCE)
    names = np.array([each.name for each in schema.channels] + [each.name for each in schema.covariates])
    return pd.DataFrame({"sample": samples.sample[row], "channel": names[column], "excess": both[row, column]})


def _warn(outside: pd.DataFrame) -> None:
    samples = outside["sample"].unique()
    for sample in samples[:_MOST_WARNINGS]:
        own = outside[outside["sample"] == sample].sort_values("excess", ascending=False, kind="stable")["channel"]
        more = f" and {len(own) - 1} more" if len(own) > 1 else ""
        log.warning(printable(f"Warning: {sample} is outside the training range in {own.iloc[0]}{more}."))
    if len(samples):
        log.warning(f"Samples outside the training range: {len(samples)}. Their intervals may be too narrow.")
