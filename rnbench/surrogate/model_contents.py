"""What a fitted model keeps besides its predictor: its description, its training range and its held-out errors.

A build is one prototype, a run is one measurement of it, and a target is a response channel such as a microphone. The
axis `target_bands` has every band of every target. The names of all fields are keys in the model file.
"""

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
import pydantic

from rnbench.data import Array, Band, Channel
from rnbench.data.covariates import Covariate
from rnbench.models.design_only.responses import ResponseModel
from rnbench.surrogate.widening import Widening
from rnbench.utils.states import Stored

_PROBED_LINES = 4  # With several channels, this many lines are enough to tell runs apart.


class Description(pydantic.BaseModel):
    """The part of a fitted model that is stored as JSON.

    Attributes:
        model: The model's registered name.
        options: The arguments of its factory.
        settings: All resolved settings, including those of training. They are kept only as a record.
        seed: The seed of the final fit.
        rnbench: The version that fitted it.
        data: A one-line summary of the training data.
        simulated: Whether that data was simulated.
        builds: The builds' names. Arrays refer to a build by its index here.
        families: The names of the families, such as donor cars, that the user declared.
        parts: The parts' names, in the order of every `parts` axis.
        variants: The name of each build's variant of a part, such as "soft", or a blank. The key is the `part` of its
            channels. A part whose variants have no names is left out.
        parts_tell_builds: Whether builds with the same parts and design factors count as one build.
        unanswerable: Why `whatif` cannot use this model. It is empty if it can.
        notes: Conclusions about the data, which name no build or channel.
        findings: Warnings from the quality checks.
        channels: The input channels.
        linear_units: The original unit of each channel that was converted to dB, by the channel's name.
        targets: The response channels that it predicts.
        freq: The spectral lines in Hz.
        bands: The bands of each target.
        covariates: The conditions and design factors.
        sensors: The indices of the channels whose cross-spectra the model was given.
        built_in: Whether the model is part of rnbench, as opposed to a user's plugin.
        by_paths: The indices of the targets that the model predicts mainly through transfer paths. For these it needs
            cross-spectra, or does clearly better with them. It also beats the training mean from the design alone.
        with_contributions: The indices of the targets for which path contributions are stored.
        priors: The names of the sources of prior data.
        by_posterior: Whether `predict` uses the posterior even for samples with measured accelerations. That is so if
            the posterior with its prior data had the lower held-out error, or if there were too few builds to train on.
    """

    model: str
    options: dict[str, Any]
    settings: dict[str, Any]
    seed: int
    rnbench: str
    data: str
    simulated: bool
    builds: list[str]
    families: list[str] = []
    parts: list[str]
    variants: dict[str, list[str]] = {}
    parts_tell_builds: bool = False
    unanswerable: str = ""
    notes: list[str] = []
    findings: list[str] = []
    channels: tuple[Channel, ...]
    linear_units: dict[str, str] = {}
    targets: tuple[Channel, ...]
    freq: list[float]
    bands: tuple[tuple[Band, ...], ...]
    covariates: tuple[Covariate, ...] = ()
    sensors: list[int] = []
    built_in: bool = True
    by_paths: list[int] = []
    with_contributions: list[int] = []
    priors: list[str] = []
    by_posterior: bool = False

    @property
    def all_data(self) -> str:
        """The description of the data, followed by the names of any priors."""
        return f"{self.data}, with the prior {' and '.join(self.priors)}" if self.priors else self.data


@dataclass(frozen=True)
class TrainingSummary:
    """The range of the inputs that the model was trained on.

    Attributes:
        mean: The mean input, [channels, lines].
        low: The lowest input, [channels, lines].
        high: The highest input, [channels, lines].
        prediction: The prediction for the mean input, [targets, lines]. It reveals a change in the model's code.
        covariates: The lowest and the highest value of each covariate, [2, covariates].
        rows: The `probe_lines` of every training run, by which `predict` recognises it, [runs, channels, probes].
    """

    mean: Array
    low: Array
    high: Array
    prediction: Array
    covariates: Array
    rows: Array


def probe_lines(X: Array) -> Array:
    """Return a few evenly spaced lines of the inputs `X`, [runs, channels, lines], with zero for missing values."""
    lines = np.unique(np.linspace(0, X.shape[2] - 1, _PROBED_LINES).astype(int))
    return np.nan_to_num(X[..., lines])


@dataclass(frozen=True)
class HeldOut:
    """Cross-validation errors: prediction minus measurement for runs whose build was left out of training.

    Attributes:
        spectra: The errors at each line, [runs, targets, lines]. They are NaN where a target was not measured.
        levels: The errors of the band levels in dB, [runs, target_bands].
        spectra_of_mean: The errors at each line of a baseline that predicts the training mean.
        levels_of_mean: That baseline's errors of the band levels.
        run: Each run's index in the training data, [runs].
        build: The index of each run's build, [runs]. Builds that are held out together have that of the first.
    """

    spectra: Array
    levels: Array
    spectra_of_mean: Array
    levels_of_mean: Array
    run: Array
    build: Array


@dataclass(frozen=True)
class Errors:
    """Everything that prediction intervals are computed from.

    Attributes:
        held_out: The errors on held-out builds.
        of_families: The errors on held-out families. It has no rows if the data has no families.
        widening: How the errors grow for runs that are far from the training data, or later.
    """

    held_out: HeldOut
    of_families: HeldOut
    widening: Widening


@dataclass(frozen=True)
class DesignOnly:
    """What is needed to predict a variant from its design parameters only, without measured accelerations.

    Attributes:
        responses: Predicts the measured input channels from the design parameters.
        errors: The held-out errors of predictions that were made in this way.
    """

    responses: ResponseModel
    errors: Annotated[Errors, Stored("")]  # In the model file, its keys have no prefix "errors/".
