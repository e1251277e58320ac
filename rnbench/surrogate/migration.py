"""Brings model files of earlier versions to today's format, so that they predict what they did."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, fields
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from rnbench.data import Array, Band, Channel, Dataset, Schema
from rnbench.data.parts import design_channels, part_levels
from rnbench.data.schema import OVERALL_A, band_of, is_resolved
from rnbench.data.units import could_be_levels
from rnbench.models.terms import Fitted, Kernel, Linear, Neighbours, PerLine, PowerSum, Smooth, Term
from rnbench.preprocessing.preparation import Preparation
from rnbench.surrogate.build_order import running_numbers
from rnbench.surrogate.widening import Widening
from rnbench.utils.states import prefixed, section

Kind = TypeVar("Kind", bound=Term)

# Version 1 stored only those options that the user gave.
_LSTM, _SHORT_FILTERS, _CNN = {"hidden": 64, "dropout": 0.4}, {"filters": 12, "kernel": 2}, {"filters": 48, "kernel": 3}
_OPTIONS: dict[str, Any] = {
    **dict.fromkeys(("lstm", "afw-lstm"), _LSTM),
    **dict.fromkeys(("cnn", "einn", "einn-fixed"), _CNN),
    "cnn-lstm": _SHORT_FILTERS | _LSTM,
    "afw-cnn": _SHORT_FILTERS | {"dropout": 0.4, "gate": True},
}
_ONE_TERM = {"ridge": Linear, "pls": Linear, "ridge-per-line": PerLine, "knn": Neighbours, "gp": Kernel}
_SAME_LEVEL_DB = 1e-3  # allows for averaging runs before or after the conversion to dB


def from_version_1(
    about: dict[str, Any], state: Mapping[str, Array], arrays: dict[str, Array]
) -> tuple[dict[str, Any], Mapping[str, Array], dict[str, Array]]:
    """Return the description, state and other arrays of version 2.

    Version 1 stored a classical model as its objects' attributes.
    """
    model = about["model"]
    if model == "auto":
        state = Fitted(
            state["centre"], state["varies"], state["level"], tuple(_blend(state, about["channels"]))
        ).state()
    elif model in ("mean", *_ONE_TERM):
        own = dict(state)
        if model == "gp":
            own |= {
                "gain": np.ones(1),
                "landmarks": state["inputs"],
                "width": state["width"] * state["inputs"].shape[1],
            }
        terms: list[tuple[float, Term]] = [] if model == "mean" else [(1.0, _term(_ONE_TERM[model], own))]
        state = Fitted(state["centre"], state["gain"], state["level"], tuple(terms)).state()
    target, freq = Channel(**about["target"]), np.array(about["freq"])
    bands = _bands(target, freq)
    # A band of lines such as third octaves was wrong. Any other stays, with the errors that were measured for it.
    even = np.allclose(np.diff(freq), np.diff(freq)[:1], rtol=0.01)
    kept = [index for index, band in enumerate(bands) if even or band.name == OVERALL_A or is_resolved(band, freq)]
    arrays = arrays | {name: arrays[name][:, kept] for name in ("held_out/levels", "held_out/levels_of_mean")}
    if arrays["history/levels"].size:
        arrays |= {
            "history/levels": arrays["history/levels"][:, kept],
            "history/metrics": arrays["history/metrics"][kept],
        }
    typical = zip((Channel(**each) for each in about["channels"]), arrays["training/mean"], strict=True)
    unclear = any(each.is_design and not each.unit and could_be_levels(values) for each, values in typical)
    misread = unclear or target.parsed_unit.weighting != "none"
    about = about | {
        "options": _OPTIONS.get(model, {}) | about["options"],
        "targets": [about["target"]],
        "bands": [[asdict(bands[index]) for index in kept]],
        "unanswerable": "An earlier rnbench misread this model's units. Fit it again." if misread else "",
    }
    # It kept no runs, and of each build only the mean, with no word of when it was tested.
    mean = Dataset(arrays["training/mean"][None], arrays["training/prediction"][None], freq, ["mean"])
    state = prefixed("preparation", Preparation.of(mean, mean, centred=False).state()) | prefixed("0", state)
    builds = len(arrays["history/excitation"])
    arrays |= {
        name: arrays[name][:, None] for name in ("held_out/spectra", "held_out/spectra_of_mean", "history/excitation")
    }
    arrays |= {
        "history/flat": np.arange(0),
        "history/centre": np.zeros(len(about["parts"])),
        "history/idle": np.ones((1, len(about["parts"]))),
        "history/time": np.zeros(builds),
        "history/build": np.arange(builds),
        "history/covariates": np.empty((builds, 0)),
    }
    # Its intervals stay as wide for one sample as for another.
    held_out = section("held_out", arrays) | {"run": np.arange(len(arrays["held_out/build"]))}
    arrays |= prefixed("driven/held_out", held_out)
    for others in ("driven/of_families", "held_out_without_cross"):
        arrays |= prefixed(others, {name: own[:0] for name, own in held_out.items()})
    drifts = (np.zeros(held_out[name].shape[1:]) for name in ("spectra", "levels"))
    arrays |= prefixed(
        "driven/widening", vars(Widening(np.zeros(len(mean.channels)), np.zeros(2), np.full(2, np.nan), *drifts))
    )
    return about, state, arrays | {"training/rows": np.empty(0), "training/covariates": np.empty((2, 0))}


def from_version_2(about: dict[str, Any], state: Mapping[str, Array], arrays: dict[str, Array]) -> dict[str, Array]:
    """Return the arrays of version 3, which adds each build's own tables and takes no test order from other names.

    Version 2 kept whole runs of up to 200 builds. A build is recognised among them by the levels of its parts. Any
    other build gets the mean tables.
    """
    if not len(arrays["history/build"]):
        return arrays | {"history/tables": np.empty(0)}
    schema = Schema(tuple(Channel(**channel) for channel in about["channels"]), (), np.array(about["freq"]), ())
    runs = state["preparation/known/X"]
    run_builds = state["preparation/known/group"]
    kept = pd.DataFrame(runs.reshape(len(runs), -1)).groupby(run_builds).mean().to_numpy().reshape(-1, *runs.shape[1:])
    kept_levels = part_levels(schema, kept)
    tables = []
    for levels in arrays["history/settings"] + arrays["history/centre"]:
        matches = np.flatnonzero(np.all(np.abs(kept_levels - levels) < _SAME_LEVEL_DB, axis=1))
        inputs = kept[matches[0]] if len(matches) else arrays["training/mean"]
        tables.append(inputs[design_channels(schema)])
    has_dates = np.isfinite(arrays["driven/widening/period"]).all()
    has_order = has_dates or running_numbers(about["builds"]) is not None
    return arrays | {"history/tables": np.array(tables), "history/time": arrays["history/time"] * has_order}


def _bands(target: Channel, freq: Array) -> list[Band]:
    """Those of version 1: for any target in dB, each band with a line's centre in it, if the lines span it."""
    if not target.unit.lower().startswith("db"):
        return []
    named = {"boom": (20.0, 60.0), "rumble": (60.0, 160.0), "cavity": (180.0, 250.0)}
    bands = [
        band_of(name, low, high, freq) for name, (low, high) in named.items() if freq[0] <= low and high <= freq[-1]
    ]
    overall = Band(OVERALL_A, float(freq[0]), float(freq[-1]), (0, len(freq)), "A")
    return [*(band for band in bands if range(*band.lines)), overall]


def _term(kind: type[Kind], state: Mapping[str, Array], prefix: str = "") -> Kind:
    return kind(**{field.name: state[prefix + field.name] for field in fields(kind)})


def _blend(state: Mapping[str, Array], channels: list[dict[str, str]]) -> Iterator[tuple[float, Term]]:
    """Four smooth regressions, the first of them on top of a power sum, and then two kernels."""
    for index in np.flatnonzero(state["weights"]):
        share = state["weights"][index]
        if index == 0:
            yield share, PowerSum(*_paths(channels), state["candidates.0.base.weights"])
        yield share, _term(Smooth if index < 4 else Kernel, state, f"candidates.{index}.")


def _paths(channels: list[dict[str, str]]) -> tuple[Array, Array]:
    """The parts and responses of the power sum, by the rules of version 1, which did not store them."""
    each, parts, responses = np.eye(len(channels)), dict[str, list[Array]](), list[Array]()
    for row, channel in zip(each, channels, strict=True):
        if channel["unit"].lower().startswith("db") or not channel["unit"]:
            design = channel["quantity"] in ("stiffness", "damping")
            (parts.setdefault(channel["part"] or channel["name"], []) if design else responses).append(row)
    constant = np.zeros(len(channels))
    return np.array([constant, *(np.mean(rows, axis=0) for rows in parts.values())]), np.array([constant, *responses])
