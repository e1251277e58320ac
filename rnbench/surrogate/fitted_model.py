"""`FittedModel`, which `fit` returns and every prediction starts from, and how it is saved and loaded.

A build is one prototype, a run is one measurement of it, and a target is a response channel such as a microphone. The
predictor is the trained model itself, such as a ridge regression or a network. The posterior is a Gaussian process
over the parts and design factors, combined with that predictor. It gives the what-if answers, and is computed from
`history` when a question is asked. A source of prior data is an earlier vehicle's campaign or a set of CAE results.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from rnbench import registry
from rnbench.data import Array, Dataset, Schema
from rnbench.io.file_kinds import FileKind, check_kind
from rnbench.models.adapters import learner_for
from rnbench.models.paths.contributions import Contributions
from rnbench.models.predictors import Predictor, finite_predictions, predictions_agree
from rnbench.preprocessing.preparation import stored_reference_runs
from rnbench.registry.plugins import load_plugins
from rnbench.surrogate import model_file
from rnbench.surrogate.designs import Designs
from rnbench.surrogate.history import History
from rnbench.surrogate.model_contents import Description, DesignOnly, Errors, HeldOut, TrainingSummary
from rnbench.utils import atomic
from rnbench.utils.errors import InputError, describe_error, reported_as_input_error
from rnbench.utils.states import from_state, to_state

SPECTRUM = "spectrum"  # In `FittedModel.errors`, the name of the row for the error over all spectral lines.


@dataclass(frozen=True, repr=False)
class FittedModel:
    """A model that was trained on all builds, with its errors on held-out builds. Get one from `fit` or `load_model`.

    Attributes:
        about: The model's name and settings, and the names of its channels, builds and parts.
        state: What the predictor has learnt, as named arrays.
        training: The range of the training inputs.
        driven: The held-out errors of predictions from measured inputs.
        unbuilt: What is needed to predict from design parameters only. It is None if the data has no parts, or
            too few builds to train on.
        held_out_without_cross: The held-out errors when cross-spectra are withheld. It has no rows if the model was
            given none.
        history: Each build's parts and each run's spectra, for what-if answers.
        contributions: Each part's transfer path contribution, by the index of the target.
        sources: The builds and spectra of each source of prior data, by its index among `about.priors`.
        held_out_by_sources: The held-out errors of the posterior with several choices of those sources, in this order:
            none, each alone if there are several, and all. It is empty without sources.
    """

    about: Description
    state: Mapping[str, Array]
    training: TrainingSummary
    driven: Errors
    unbuilt: DesignOnly | None
    held_out_without_cross: HeldOut
    history: History
    contributions: Mapping[int, Contributions]
    sources: Mapping[int, History] = field(default_factory=dict)
    held_out_by_sources: Mapping[int, HeldOut] = field(default_factory=dict)

    def __repr__(self) -> str:
        return f"{self.predictor_name}, fitted on {self.about.all_data}"

    @property
    def predictor_name(self) -> str:
        """The name of what `predict` uses for samples with measured inputs: the model, or else the posterior."""
        return "posterior" if self.about.by_posterior else self.about.model

    @property
    def is_trained(self) -> bool:
        """Whether there were enough builds to train the model. If not, it only gives their mean, and is never used."""
        return bool(len(self.driven.held_out.run))

    @cached_property
    def schema(self) -> Schema:
        """The channels, targets, spectral lines, bands and covariates that the model was fitted on."""
        about = self.about
        return Schema(about.channels, about.targets, np.array(about.freq), about.bands, about.covariates)

    @property
    def bands(self) -> list[str]:
        """The names of the bands."""
        return [band.name for band in self.schema.all_bands]

    @property
    def errors(self) -> pd.DataFrame:
        """The model's `rmse` on held-out builds, beside the `mean_rmse` of predicting the training mean.

        There is a row "spectrum" for all lines together, and one for each band. With several targets, the rows are
        indexed by `target` and `band`.
        """
        # The last entry of `held_out_by_sources` is the posterior with all sources.
        held_out = [*self.held_out_by_sources.values()][-1] if self.about.by_posterior else self.driven.held_out
        return self._error_table(
            {
                "rmse": _rmse(held_out.spectra, held_out.levels),
                "mean_rmse": _rmse(held_out.spectra_of_mean, held_out.levels_of_mean),
            }
        )

    @property
    def prior_errors(self) -> pd.DataFrame:
        """The RMSE of the new vehicle's held-out builds, predicted from their design with and without the prior data.

        The rows are those of `errors`. The columns are "without", "with NAME" for each source alone and, if there are
        several, "with all". The values are NaN with fewer than three builds. Without prior data there is no column.
        """
        names = [f"with {name}" for name in self.about.priors]
        headings = ["without", *names, "with all"]
        errors = self.held_out_by_sources.values()
        return self._error_table(
            {heading: _rmse(rows.spectra, rows.levels) for heading, rows in zip(headings, errors, strict=False)}
        )

    @cached_property
    def tested_designs(self) -> Designs:
        """The parts and design factors of the builds, followed by those of the sources' builds."""
        return Designs.of_histories([self.history, *self.sources.values()], self.schema)

    def _error_table(self, columns: Mapping[str, Array]) -> pd.DataFrame:
        """Label results of `_rmse`, and sort their rows by target."""
        targets = self.about.targets
        rows = [(target, SPECTRUM) for target in range(len(targets))]
        rows += [(target, band.name) for target, band in self.schema.target_bands]
        labels = [(targets[target].name, band) for target, band in rows]
        errors = pd.DataFrame(columns, index=pd.MultiIndex.from_tuples(labels, names=["target", "band"]))
        errors = errors.iloc[np.argsort([target for target, _ in rows], kind="stable")]
        return errors if len(targets) > 1 else errors.droplevel("target")

    @cached_property
    def known(self) -> Dataset:
        """The training runs that the model keeps, which are those of up to 200 builds."""
        return stored_reference_runs(self.state, self.schema)

    @property
    def test_order(self) -> str:
        """Where the order of testing came from, which what-if answers allow for. It is empty if that is not known."""
        if len(np.unique(self.history.time)) < 2:
            return ""
        return "the dates" if np.isfinite(self.driven.widening.period).all() else "the numbers in the builds' names"

    @cached_property
    def posteriors(self) -> dict[tuple[int, bytes], Any]:
        """The cache of `Variants`: each posterior by the target's index and the mask of the runs. It is not saved."""
        return {}

    @property
    def has_spectra(self) -> bool:
        """Whether it has kept measured spectra for what-if answers. Format version 1 kept only band levels."""
        return self.history.spectra.size > 0

    @property
    def predicts_designs(self) -> bool:
        """Whether what-if answers use the model's own predictions. Those of a plugin would need its code."""
        return self.about.built_in and self.unbuilt is not None

    def require_spectra(self) -> None:
        """Raise an `InputError` unless it `has_spectra`."""
        if not self.has_spectra:
            raise InputError(
                "A model from an earlier rnbench cannot give the spectra of unbuilt variants. Fit it again."
            )

    def band_table(self) -> pd.DataFrame:
        """Return a row for each band of each target, with the columns `target`, `band`, `freq_low` and `freq_high`."""
        targets = self.about.targets
        rows = [(targets[target].name, band.name, band.low, band.high) for target, band in self.schema.target_bands]
        return pd.DataFrame(rows, columns=["target", "band", "freq_low", "freq_high"])

    def line_table(self) -> pd.DataFrame:
        """Return a row for each spectral line of each target, with the columns `target` and `freq`."""
        targets = [target.name for target in self.about.targets]
        return pd.MultiIndex.from_product([targets, self.schema.freq], names=["target", "freq"]).to_frame(index=False)

    def spectra(self, dataset: Dataset) -> Array:
        """Predict the targets, [rows, targets, lines], for a dataset that has exactly the model's `schema`."""
        with threadpool_limits(1):
            predictor = self._predictor
            what_failed = f"The model {self.about.model} failed on these inputs"
            with reported_as_input_error(what_failed, runs_user_code=not self.about.built_in):
                return finite_predictions(predictor, dataset)

    def unbuilt_spectra(self, dataset: Dataset) -> Array:
        """Predict the targets, [rows, targets, lines], from the dataset's design parameters only."""
        assert self.unbuilt is not None
        with_predicted_inputs = self.unbuilt.responses(dataset)
        return self.spectra(with_predicted_inputs)

    def save(self, path: str | Path) -> None:
        """Write the model's file. Unlike `fit`, this replaces any file at that path."""
        atomic.write(Path(path), self.to_bytes())

    def to_bytes(self) -> bytes:
        """Return the content of the model's file."""
        arrays = to_state(self, without=["about"])
        return model_file.encode(self.about.model_dump(mode="json"), arrays)

    @cached_property
    def _predictor(self) -> Predictor:
        """Rebuild the predictor from its state, and refuse it if its code no longer gives the stored prediction."""
        about = self.about
        try:
            component = registry.get(registry.Model, about.model)
        except InputError as error:
            raise InputError(f"The model {about.model!r} is a plugin. Give its file with --plugin FILE.py.") from error
        code_has_changed = (
            f"The code of {about.model} has changed since this model was fitted. Fit it again, or restore the code"
        )
        try:
            predictor = learner_for(component).restore(self.state, about.options, self.schema, about.seed)
            prediction = predict_mean_input(predictor, self.training.mean, self.schema)
            is_unchanged = predictions_agree(prediction, self.training.prediction)
        except Exception as error:
            raise InputError(f"{code_has_changed} ({describe_error(error)}).") from error
        if not is_unchanged:
            raise InputError(f"{code_has_changed} (it no longer gives the stored prediction).")
        return predictor


def _rmse(line_errors: Array, band_errors: Array) -> Array:
    """Return each target's RMSE over all its lines, followed by the RMSE of every band, ignoring missing runs."""
    squared_errors = np.hstack([np.mean(line_errors**2, axis=2), band_errors**2])
    return pd.DataFrame(squared_errors).mean().to_numpy() ** 0.5


def predict_mean_input(predictor: Predictor, mean_input: Array, schema: Schema) -> Array:
    """Predict the targets, [targets, lines], for the mean of the training inputs, [channels, lines]."""
    return np.asarray(finite_predictions(predictor, Dataset.from_arrays({"X": mean_input[None]}, schema))[0])


def load_model(source: str | Path | FittedModel, plugins: Iterable[str | Path] = ()) -> FittedModel:
    """Read a saved model of any released format version.

    Args:
        source: The file that `fit` wrote. A model that is already loaded is returned as it is.
        plugins: Files that register the model, if it is a user's own. The saved model holds no code.

    Returns:
        The model.

    Examples:
        >>> import rnbench
        >>> _ = rnbench.fit(rnbench.simulate(builds=8), "ridge", out="car.model")
        >>> rnbench.load_model("car.model").bands
        ['boom', 'rumble', 'cavity', 'overall dB(A)']
    """
    load_plugins(plugins)
    if isinstance(source, FittedModel):
        return source
    check_kind(source, "a saved model", FileKind.MODEL)
    if not Path(source).is_file():
        raise InputError(f"There is no model file {source}. Make one with `rnbench fit --data FILE --out {source}`.")
    try:
        description, arrays = model_file.read(source)
        return from_state(FittedModel, arrays, about=Description.model_validate(description))
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"Cannot read {source}: {error}.") from error
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{source} is damaged, or was not written by `rnbench fit` ({error}).") from error
