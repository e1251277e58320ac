"""A fitted model and its file: safetensors, with a JSON description in the header."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import pydantic
import safetensors
import safetensors.numpy
from threadpoolctl import threadpool_limits

from rnbench import registry
from rnbench.data import Array, Band, Channel, Dataset, Schema
from rnbench.data.covariates import Covariate
from rnbench.io.file_kinds import FileKind, check_kind
from rnbench.models.adapters import learner_for
from rnbench.models.design_only.responses import Responses
from rnbench.models.paths.contributions import Contributions
from rnbench.models.predictors import Predictor, State, agree, finite_predictions
from rnbench.preprocessing.preparation import known_rows
from rnbench.registry.plugins import load_plugins
from rnbench.surrogate.history import History
from rnbench.surrogate.migration import from_version_1, from_version_2
from rnbench.surrogate.widening import Widening
from rnbench.utils import atomic
from rnbench.utils.errors import InputError, describe, reported_as_input_error
from rnbench.utils.states import prefixed, section

FORMAT_VERSION = 3
SPECTRUM = "spectrum"
_KEY = "rnbench"


class Description(pydantic.BaseModel):
    """The header of the file."""

    model: str
    options: dict[str, Any]
    settings: dict[str, Any]  # all of them, for the record
    seed: int
    rnbench: str
    data: str
    simulated: bool
    builds: list[str]
    families: list[str] = []  # as they were declared
    parts: list[str]
    parts_tell_builds: bool = False  # whether a sample with a training build's parts is that build
    unanswerable: str = ""  # why `whatif` cannot use it
    notes: list[str] = []
    findings: list[str] = []
    channels: tuple[Channel, ...]
    linear_units: dict[str, str] = {}  # the original unit of each channel that was converted to dB, by its name
    targets: tuple[Channel, ...]
    freq: list[float]
    bands: tuple[tuple[Band, ...], ...]  # by target
    covariates: tuple[Covariate, ...] = ()
    sensors: list[int] = []  # the places of the inputs whose cross-spectra it was shown
    built_in: bool = True
    guiding: list[int] = []  # those of the targets for which `whatif` starts from its predictions
    by_paths: list[int] = []  # those of them that it predicts through transfer paths
    with_contributions: list[int] = []  # those of the targets that have them


@dataclass(frozen=True)
class Training:
    """The inputs that the model has seen, `[channels, lines]`, and what it makes of their mean."""

    mean: Array
    low: Array
    high: Array
    prediction: Array
    covariates: Array  # [2, covariates]: the lowest and the highest
    rows: Array  # [samples, channels, a few lines], by which they are known again


@dataclass(frozen=True)
class HeldOut:
    """Prediction minus measurement for samples whose build was left out of training; NaN if it was not measured."""

    spectra: Array  # [samples, targets, lines]
    levels: Array  # [samples, target_bands]
    spectra_of_mean: Array  # the same for the training mean
    levels_of_mean: Array
    run: Array  # each sample's place among the training samples
    build: Array  # each sample's index in `builds`, or that of the first build of its block or family


@dataclass(frozen=True)
class Errors:
    """All that intervals are made from, for samples that have been driven or for those that have not."""

    held_out: HeldOut
    of_families: HeldOut  # with no rows if there are no families
    widening: Widening

    def arrays(self) -> dict[str, Array]:
        return {f"{name}/{field}": array for name, own in vars(self).items() for field, array in vars(own).items()}

    @classmethod
    def restored(cls, arrays: State) -> Self:
        held_out = (HeldOut(**section(name, arrays)) for name in ("held_out", "of_families"))
        return cls(next(held_out), next(held_out), Widening(**section("widening", arrays)))


@dataclass(frozen=True)
class Unbuilt:
    """What it takes to predict from design inputs alone."""

    responses: Responses
    errors: Errors
    levels: Array  # [samples, target_bands]: the final model's errors on those same samples, which it has learnt from
    scatter: Array  # [targets, lines]: the share of the squared errors that is each run's own, and not the model's

    def arrays(self) -> dict[str, Array]:
        return (
            prefixed("responses", self.responses.state())
            | self.errors.arrays()
            | {"levels": self.levels, "scatter": self.scatter}
        )

    @classmethod
    def restored(cls, arrays: State) -> Self:
        return cls(
            Responses.restored(section("responses", arrays)),
            Errors.restored(arrays),
            arrays["levels"],
            arrays["scatter"],
        )


@dataclass(frozen=True, repr=False)
class FittedModel:
    """What `fit` returns, and `predict`, `whatif` and `paths` take."""

    about: Description
    state: State
    training: Training
    driven: Errors
    unbuilt: Unbuilt | None  # if it has parts
    held_out_without_cross: HeldOut  # from the levels alone; with no rows if the model was shown nothing else
    history: History
    contributions: Mapping[int, Contributions]  # by the target's place

    def __repr__(self) -> str:
        return f"{self.about.model}, fitted on {self.about.data}"

    @cached_property
    def schema(self) -> Schema:
        about = self.about
        return Schema(about.channels, about.targets, np.array(about.freq), about.bands, about.covariates)

    @property
    def bands(self) -> list[str]:
        return [band.name for band in self.schema.all_bands]

    @property
    def errors(self) -> pd.DataFrame:
        """RMSE on held-out builds, over the lines and in each band, beside that of the training mean.

        With several targets, the rows are by `target` and `band`.
        """
        held_out, targets = self.driven.held_out, self.about.targets
        sides = {
            "rmse": (held_out.spectra, held_out.levels),
            "mean_rmse": (held_out.spectra_of_mean, held_out.levels_of_mean),
        }
        rows = [
            *((index, SPECTRUM) for index in range(len(targets))),
            *((i, b.name) for i, b in self.schema.target_bands),
        ]
        names = pd.MultiIndex.from_tuples(
            [(targets[index].name, band) for index, band in rows], names=["target", "band"]
        )
        squares = {
            name: pd.DataFrame(np.hstack([np.mean(lines**2, axis=2), bands**2]), columns=names).mean()
            for name, (lines, bands) in sides.items()
        }
        errors = pd.DataFrame(squares).iloc[np.argsort([index for index, _ in rows], kind="stable")] ** 0.5
        return errors if len(targets) > 1 else errors.droplevel("target")

    @cached_property
    def known(self) -> Dataset:
        """Some of its training runs."""
        return known_rows(self.state, self.schema)

    @property
    def test_order(self) -> str:
        """Where the order of testing came from, which what-if answers allow for. Empty if it is not known."""
        if len(np.unique(self.history.time)) < 2:
            return ""
        return "the dates" if np.isfinite(self.driven.widening.period).all() else "the numbers in the builds' names"

    def band_table(self) -> pd.DataFrame:
        """A row for each of the `target_bands`: its `target`, its name as `band`, and `freq_low` and `freq_high`."""
        rows = [
            (self.about.targets[index].name, band.name, band.low, band.high) for index, band in self.schema.target_bands
        ]
        return pd.DataFrame(rows, columns=["target", "band", "freq_low", "freq_high"])

    def spectra(self, samples: Dataset) -> Array:
        """Predictions `[rows, targets, lines]` for samples of the model's own `schema`."""
        with threadpool_limits(1):
            predictor = self._predictor
            what_failed = f"The model {self.about.model} failed on these inputs"
            with reported_as_input_error(what_failed, runs_user_code=not self.about.built_in):
                return finite_predictions(predictor, samples)

    def unbuilt_spectra(self, samples: Dataset) -> Array:
        """As `spectra`, from the samples' design inputs alone."""
        return self.spectra(self.for_unbuilt.responses(samples))

    @property
    def for_unbuilt(self) -> Unbuilt:
        if self.unbuilt is None:
            raise InputError(
                "A model from an earlier rnbench cannot give the spectra of unbuilt variants. Fit it again."
            )
        return self.unbuilt

    def save(self, path: str | Path) -> None:
        """Write the model's file. Unlike `rnbench fit`, it replaces whatever is there."""
        atomic.write(Path(path), self.file())

    def file(self) -> bytes:
        sections = {"state": self.state} | {name: vars(getattr(self, name)) for name in _SECTIONS}
        sections |= {f"contributions/{target}": vars(own) for target, own in self.contributions.items()}
        sections |= {"driven": self.driven.arrays(), "unbuilt": self.unbuilt.arrays() if self.unbuilt else {}}
        arrays = {
            f"{prefix}/{name}": np.array(array, order="C")
            for prefix, members in sections.items()
            for name, array in members.items()
        }
        about = self.about.model_dump(mode="json")
        header = {"format": "model", "version": FORMAT_VERSION, "checksum": _checksum(about, arrays), "about": about}
        return safetensors.numpy.save(arrays, {_KEY: json.dumps(header)})

    @cached_property
    def _predictor(self) -> Predictor:
        about = self.about
        try:
            component = registry.get(registry.Model, about.model)
        except InputError as error:
            raise InputError(f"The model {about.model!r} is a plugin. Give its file with --plugin FILE.py.") from error
        changed = (
            f"The code of {about.model} has changed since this model was fitted. Fit it again, or restore the code"
        )
        try:
            predictor = learner_for(component).restore(self.state, about.options, self.schema, about.seed)
            same = agree(typical_prediction(predictor, self.training.mean, self.schema), self.training.prediction)
        except Exception as error:
            raise InputError(f"{changed} ({describe(error)}).") from error
        if not same:
            raise InputError(f"{changed} (it no longer gives the stored prediction).")
        return predictor


_SECTIONS: dict[str, Any] = {
    "training": Training,
    "held_out_without_cross": HeldOut,
    "history": History,
}


def typical_prediction(predictor: Predictor, mean: Array, schema: Schema) -> Array:
    """For the `mean[channels, lines]` of the training inputs. It shows whether a model's code has changed."""
    return np.asarray(finite_predictions(predictor, Dataset.from_arrays({"X": mean[None]}, schema))[0])


def probe_lines(X: Array) -> Array:
    """Enough of each sample's inputs `X[samples, channels, lines]` to know it again."""
    return np.nan_to_num(X[..., np.unique(np.linspace(0, X.shape[2] - 1, 4).astype(int))])


def load_model(source: str | Path | FittedModel, plugins: Iterable[str | Path] = ()) -> FittedModel:
    """Read the file that `rnbench fit` wrote. It holds no code, so a plugin's model needs its `plugins` to predict."""
    load_plugins(plugins)
    if isinstance(source, FittedModel):
        return source
    check_kind(source, "a saved model", FileKind.MODEL)
    if not Path(source).is_file():
        raise InputError(f"There is no model file {source}. Make one with `rnbench fit --data FILE --out {source}`.")
    try:
        with safetensors.safe_open(source, "numpy") as file:
            header, names = json.loads(file.metadata()[_KEY]), file.keys()
            arrays = {name: file.get_tensor(name) for name in names}
        if header["version"] > FORMAT_VERSION:
            raise InputError(f"{source} has format version {header['version']}, from a newer rnbench. Upgrade rnbench.")
        if header["checksum"] != _checksum(header["about"], arrays):
            raise ValueError("its checksum is wrong")
        about = header["about"]
        state: State = {name.removeprefix("state/"): arrays[name] for name in arrays if name.startswith("state/")}
        if header["version"] == 1:
            about, state, arrays = from_version_1(about, state, arrays)
        if header["version"] <= 2:
            arrays = from_version_2(about, state, arrays)
        sections = {
            name: kind(**{field.name: arrays[f"{name}/{field.name}"] for field in fields(kind)})
            for name, kind in _SECTIONS.items()
        }
        about = Description.model_validate(about)
        found = {own: Contributions(**section(f"contributions/{own}", arrays)) for own in about.with_contributions}
        driven, unbuilt = Errors.restored(section("driven", arrays)), section("unbuilt", arrays)
        return FittedModel(
            about,
            state,
            driven=driven,
            unbuilt=Unbuilt.restored(unbuilt) if unbuilt else None,
            contributions=found,
            **sections,
        )
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"Cannot read {source}: {error}.") from error
    except (safetensors.SafetensorError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{source} is damaged, or was not written by `rnbench fit` ({error}).") from error


def _checksum(about: dict[str, Any], arrays: dict[str, Array]) -> str:
    state = hashlib.sha256(json.dumps(about, sort_keys=True).encode())
    for name in sorted(arrays):
        state.update(arrays[name].tobytes())
    return state.hexdigest()
