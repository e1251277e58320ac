"""Migrates the contents of model files from earlier format versions, so that they predict what they did.

A file's contents are a JSON description and named arrays; `model_contents` says what each holds. The migrations are
applied in turn, each from one version to the next. tests/stored has an example of every released version.

An array's name is its path through the fields of `FittedModel`, such as "history/settings". `section` takes the arrays
under one prefix, and `prefixed` adds a prefix. "driven" holds the errors of predictions from measured inputs, and
"unbuilt" those from design parameters only. "state/preparation/known" holds the training runs that the model keeps.
"""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, fields
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from rnbench.data import Array, Band, Channel, Dataset, Schema
from rnbench.data.bands import OVERALL_A, band_of, is_resolved
from rnbench.data.parts import design_channels, part_levels
from rnbench.data.splits import FOLDS
from rnbench.data.units import could_be_levels
from rnbench.models.terms import AdditiveModel, Kernel, Linear, Neighbours, PerLine, PowerSum, Smooth, Term
from rnbench.preprocessing.preparation import Preprocessor
from rnbench.surrogate.build_order import running_numbers
from rnbench.surrogate.history import History
from rnbench.surrogate.model_contents import Description
from rnbench.utils.states import prefixed, section

TermType = TypeVar("TermType", bound=Term)

# Version 1 stored only those options of a network that the user gave. These were its defaults for the others.
_LSTM = {"hidden": 64, "dropout": 0.4}
_SHORT_FILTERS = {"filters": 12, "kernel": 2}
_CNN = {"filters": 48, "kernel": 3}
_DEFAULT_OPTIONS: dict[str, Any] = {
    "lstm": _LSTM,
    "afw-lstm": _LSTM,
    "cnn-lstm": _SHORT_FILTERS | _LSTM,
    "afw-cnn": _SHORT_FILTERS | {"dropout": 0.4, "gate": True},
    "cnn": _CNN,
    "einn": _CNN,
    "einn-fixed": _CNN,
}
_BANDS_OF_VERSION_1 = {"boom": (20.0, 60.0), "rumble": (60.0, 160.0), "cavity": (180.0, 250.0)}  # Hz
# Today a classical model is the training mean plus a weighted sum of terms. Each of these baselines has one term.
_TERM_BY_BASELINE = {"ridge": Linear, "pls": Linear, "ridge-per-line": PerLine, "knn": Neighbours, "gp": Kernel}
_SMOOTH_CANDIDATES = 4  # In version 1, `auto` blended four smooth regressions and then two kernel regressions.
_SAME_LEVEL_DB = 1e-3  # This allows for averaging runs before or after the conversion to dB.


def from_version_2(description: dict[str, Any], arrays: dict[str, Array]) -> dict[str, Array]:
    """Return the arrays of version 3, whose history has what the posterior needs.

    Version 2 kept no families in its history. It also took an order of testing from any names, which is dropped.
    """
    if not len(arrays["history/build"]):
        return arrays | {f"history/{field.name}": np.empty(0) for field in fields(History)}
    about = Description.model_validate(description)
    schema = Schema(about.channels, about.targets, np.array(about.freq), about.bands)
    has_dates = np.isfinite(arrays["driven/widening/period"]).all()
    has_order = has_dates or running_numbers(about.builds) is not None
    history = {
        "tables": _tables_of_builds(schema, arrays),
        "time": arrays["history/time"] * has_order,
        "family": np.full(len(about.builds), -1),
    }
    if "unbuilt/held_out/run" in arrays:
        history |= {"fold": _folds_of_builds(arrays), **_kept_runs(schema, arrays)}
    else:  # The file began as version 1, whose history has one run for each build, and no spectra.
        builds = np.arange(len(about.builds))
        history |= {"fold": builds % FOLDS, "kept_runs": builds, "spectra": np.empty(0)}
    return arrays | prefixed("history", history)


def _tables_of_builds(schema: Schema, arrays: Mapping[str, Array]) -> Array:
    """Return each build's tables of stiffness and damping, [builds, tables, lines].

    Version 2 kept whole runs of up to 200 builds. A build is recognised among them by the levels of its parts. Any
    other build gets the mean tables.
    """
    runs = arrays["state/preparation/known/X"]
    flat_runs = pd.DataFrame(runs.reshape(len(runs), -1))
    kept_builds = flat_runs.groupby(arrays["state/preparation/known/group"]).mean().to_numpy()
    kept_builds = kept_builds.reshape(-1, *runs.shape[1:])
    kept_levels = part_levels(schema, kept_builds)
    tables = []
    for levels in arrays["history/settings"] + arrays["history/centre"]:
        matches = np.flatnonzero(np.all(np.abs(kept_levels - levels) < _SAME_LEVEL_DB, axis=1))
        inputs = kept_builds[matches[0]] if len(matches) else arrays["training/mean"]
        tables.append(inputs[design_channels(schema)])
    return np.array(tables)


def _folds_of_builds(arrays: Mapping[str, Array]) -> Array:
    """Return the fold that held out each build, or -1. The held-out runs are listed by fold, each in rising order."""
    runs = arrays["unbuilt/held_out/run"]
    folds = np.full(len(arrays["history/settings"]), -1)
    starts_new_fold = np.diff(runs, prepend=0) < 0
    folds[arrays["history/build"][runs]] = np.cumsum(starts_new_fold)
    return folds


def _kept_runs(schema: Schema, arrays: Mapping[str, Array]) -> dict[str, Array]:
    """Return the spectra of the runs that version 2 kept whole, and their indices. Their band levels identify them."""
    from scipy.spatial import KDTree  # Only old files need this import, which is slow.

    spectra = arrays["state/preparation/known/Y"]
    levels = np.nan_to_num(arrays["history/levels"])
    if len(spectra) == len(levels) and np.allclose(np.nan_to_num(schema.all_levels(spectra)), levels):
        return {"kept_runs": np.arange(len(levels)), "spectra": spectra}
    distances, runs = KDTree(levels).query(np.nan_to_num(schema.all_levels(spectra)))
    is_measured = distances < _SAME_LEVEL_DB  # The others were made by augmentation.
    kept_runs, rows = np.unique(runs[is_measured], return_index=True)
    return {"kept_runs": kept_runs, "spectra": spectra[is_measured][rows]}


def from_version_1(description: dict[str, Any], arrays: dict[str, Array]) -> tuple[dict[str, Any], dict[str, Array]]:
    """Return the description and the arrays of version 2.

    Version 1 had one target, no conditions, no dates and no gaps. Whatever version 2 adds for those is left neutral.
    """
    target = Channel(**description["target"])
    freq = np.array(description["freq"])
    bands = _bands_of_version_1(target, freq)
    valid_bands = _valid_bands(bands, freq)
    migrated_description = description | {
        "options": _DEFAULT_OPTIONS.get(description["model"], {}) | description["options"],
        "targets": [description["target"]],
        "bands": [[asdict(bands[index]) for index in valid_bands]],
        "unanswerable": _misread_units(description, arrays["training/mean"]),
    }

    # Version 1 kept no training runs, so the mean input stands in for them.
    mean_run = Dataset(arrays["training/mean"][None], arrays["training/prediction"][None], freq, ["mean"])
    held_out = _held_out_errors(section("held_out", arrays), valid_bands)
    no_errors = {name: values[:0] for name, values in held_out.items()}
    training = section("training", arrays) | {"rows": np.empty(0), "covariates": np.empty((2, 0))}
    sections = {
        "state/preparation": Preprocessor.fit(mean_run, mean_run, centred=False).state(),
        "state/0": _predictor_state(description, section("state", arrays)),
        "training": training,
        "history": _history(section("history", arrays), valid_bands, len(description["parts"])),
        "driven/held_out": held_out,
        "driven/of_families": no_errors,
        "driven/widening": _no_widening(held_out, len(mean_run.channels)),
        "held_out_without_cross": no_errors,
    }
    migrated_arrays: dict[str, Array] = {}
    for prefix, members in sections.items():
        migrated_arrays |= prefixed(prefix, members)
    return migrated_description, migrated_arrays


def _bands_of_version_1(target: Channel, freq: Array) -> list[Band]:
    """Return the bands that version 1 gave a target in dB: those that the lines span and that hold a line."""
    if not target.unit.lower().startswith("db"):
        return []
    bands = []
    for name, (low, high) in _BANDS_OF_VERSION_1.items():
        band = band_of(name, low, high, freq)
        if freq[0] <= low and high <= freq[-1] and range(*band.lines):
            bands.append(band)
    return [*bands, Band(OVERALL_A, float(freq[0]), float(freq[-1]), (0, len(freq)), "A")]


def _valid_bands(bands: list[Band], freq: Array) -> list[int]:
    """Return the indices of the bands to keep. A band's level was wrong if wide lines straddle its edges."""
    has_even_lines = np.allclose(np.diff(freq), np.diff(freq)[:1], rtol=0.01)
    return [
        index for index, band in enumerate(bands) if has_even_lines or band.name == OVERALL_A or is_resolved(band, freq)
    ]


def _misread_units(description: dict[str, Any], mean_input: Array) -> str:
    """Return a refusal for `whatif` if version 1 weighted the target twice, or took a part in dB as linear."""
    channels = [Channel(**channel) for channel in description["channels"]]
    has_ambiguous_part = any(
        channel.is_design and not channel.unit and could_be_levels(values)
        for channel, values in zip(channels, mean_input, strict=True)
    )
    is_weighted = Channel(**description["target"]).parsed_unit.weighting != "none"
    return "An earlier rnbench misread this model's units. Fit it again." if has_ambiguous_part or is_weighted else ""


def _held_out_errors(held_out: dict[str, Array], valid_bands: list[int]) -> dict[str, Array]:
    """Add the axis of the targets, and drop the invalid bands."""
    return {
        "spectra": held_out["spectra"][:, None],
        "spectra_of_mean": held_out["spectra_of_mean"][:, None],
        "levels": held_out["levels"][:, valid_bands],
        "levels_of_mean": held_out["levels_of_mean"][:, valid_bands],
        "run": np.arange(len(held_out["build"])),
        "build": held_out["build"],
    }


def _no_widening(held_out: dict[str, Array], channel_count: int) -> dict[str, Array]:
    """Return arrays under which every run gets an interval of the same width, as it did in version 1."""
    return {
        "gain": np.zeros(channel_count),
        "spacing": np.zeros(2),
        "period": np.full(2, np.nan),
        "line_drift": np.zeros(held_out["spectra"].shape[1:]),
        "band_drift": np.zeros(held_out["levels"].shape[1:]),
    }


def _history(history: dict[str, Array], valid_bands: list[int], part_count: int) -> dict[str, Array]:
    """Version 1 kept each build's mean levels, which become a single run of that build with no date."""
    build_count = len(history["excitation"])  # This array has a row for each build, and is not carried over.
    has_levels = history["levels"].size > 0
    return {
        "settings": history["settings"],
        "centre": np.zeros(part_count),
        "time": np.zeros(build_count),
        "build": np.arange(build_count),
        "flat": np.arange(0),
        "covariates": np.empty((build_count, 0)),
        "levels": history["levels"][:, valid_bands] if has_levels else history["levels"],
    }


def _predictor_state(description: dict[str, Any], state: dict[str, Array]) -> Mapping[str, Array]:
    """Convert a classical model, which was stored as its objects' attributes. Other models need no change."""
    model = description["model"]
    if model == "auto":
        terms = tuple(_terms_of_auto(state, description["channels"]))
        return AdditiveModel(state["centre"], state["varies"], state["level"], terms).state()
    if model == "mean":
        return AdditiveModel(state["centre"], state["gain"], state["level"], ()).state()
    if model not in _TERM_BY_BASELINE:
        return state
    term_arrays = dict(state)
    if model == "gp":
        term_arrays["gain"] = np.ones(1)
        term_arrays["landmarks"] = state["inputs"]
        term_arrays["width"] = state["width"] * state["inputs"].shape[1]
    term: Term = _term(_TERM_BY_BASELINE[model], term_arrays)
    return AdditiveModel(state["centre"], state["gain"], state["level"], ((1.0, term),)).state()


def _term(term_type: type[TermType], state: Mapping[str, Array], prefix: str = "") -> TermType:
    return term_type(**{field.name: state[prefix + field.name] for field in fields(term_type)})


def _terms_of_auto(state: Mapping[str, Array], channels: list[dict[str, str]]) -> Iterator[tuple[float, Term]]:
    """Yield the weight and the term of every candidate that has a weight. The first also has a power sum."""
    for index in np.flatnonzero(state["weights"]):
        weight = state["weights"][index]
        if index == 0:
            yield weight, PowerSum(*_power_sum_factors(channels), state["candidates.0.base.weights"])
        term_type = Smooth if index < _SMOOTH_CANDIDATES else Kernel
        yield weight, _term(term_type, state, f"candidates.{index}.")


def _power_sum_factors(channels: list[dict[str, str]]) -> tuple[Array, Array]:
    """Rebuild the two selection matrices of the power sum by the rules of version 1, which did not store them.

    Returns:
        A matrix that averages each part's channels, [1 + parts, channels], and one that picks each response,
        [1 + responses, channels]. The first row of each is zero, for paths without a part or without a response.
    """
    rows_by_part: dict[str, list[Array]] = {}
    responses = []
    for row, channel in zip(np.eye(len(channels)), channels, strict=True):
        if channel["unit"] and not channel["unit"].lower().startswith("db"):
            continue
        if channel["quantity"] in ("stiffness", "damping"):
            rows_by_part.setdefault(channel["part"] or channel["name"], []).append(row)
        else:
            responses.append(row)
    parts = [np.mean(rows, axis=0) for rows in rows_by_part.values()]
    zero = np.zeros(len(channels))
    return np.array([zero, *parts]), np.array([zero, *responses])
