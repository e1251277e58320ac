"""Computes the posterior of one target from what a fitted model has kept of its training data.

A target is a response channel, such as a microphone. A build is one prototype, and a run is one measurement of it. A
model of format version 1 kept band levels but no spectra, so its posterior treats the bands as if they were lines.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from rnbench.data import Array
from rnbench.surrogate.build_means import BuildMeans, encode, total_sd
from rnbench.surrogate.causes import Causes
from rnbench.surrogate.designs import Designs
from rnbench.surrogate.fitted_model import FittedModel
from rnbench.surrogate.history import FEWEST_BUILDS
from rnbench.surrogate.posterior.prior import Builds
from rnbench.surrogate.posterior.spectrum import Measurements, Posterior
from rnbench.utils.errors import InputError

_BAND_SPACING_HZ = 100.0  # Bands that stand in for lines are about this far apart.


@dataclass(frozen=True)
class TargetPosterior:
    """The posterior of one target, and the builds that it rests on.

    Attributes:
        builds: The indices of the builds that have this target.
        causes: Their parts, design factors and conditions. It turns designs into the posterior's points.
        measurements: Their spectra, and all else that the posterior learns from.
    """

    builds: Array
    causes: Causes
    measurements: Measurements

    @classmethod
    def of(cls, fitted: FittedModel, target: int, chosen_runs: Array) -> Self:
        """Collect the measurements of one target from the runs in a mask, [runs]."""
        history = fitted.history
        schema = fitted.schema
        bands = [index for index, (of_target, _) in enumerate(schema.target_bands) if of_target == target]
        # A run has all of a target's lines or none, so any one band shows whether it has the target.
        runs = chosen_runs & history.usable_runs(bands[0])
        if len(np.unique(history.build[runs])) < FEWEST_BUILDS:
            raise InputError(
                f"Fewer than {FEWEST_BUILDS} builds were driven under those conditions with "
                f"{schema.targets[target].name} measured. Ask for fewer conditions."
            )
        conditions = {condition: values[runs] for condition, values in history.conditions(schema).items()}
        means = BuildMeans(conditions, history.build[runs])
        designs = Designs.of_builds(history, schema).take(means.builds)
        causes = Causes(fitted.about.parts, schema, designs, means.between)

        if fitted.has_spectra:
            freq = schema.freq
            spectra, run_deviations = means.split(history.spectra[runs[history.kept_runs], target])
        else:
            freq = _BAND_SPACING_HZ * np.arange(len(bands))
            spectra, run_deviations = means.split(history.levels[runs][:, bands])
        model_errors = _model_errors(fitted, target, runs, means.builds) if fitted.predicts_designs else None
        fold = history.fold[means.builds]
        if model_errors is not None:
            fold = np.where(np.isnan(model_errors[:, 0]), -1, fold)
        builds = Builds(
            causes.tested, _standardised(history.time[means.builds]), history.family[means.builds], means.runs
        )
        measurements = Measurements(
            builds,
            causes.of_column,
            causes.is_factor,
            causes.is_category,
            freq,
            spectra,
            run_deviations,
            fold,
            model_errors,
        )
        return cls(means.builds, causes, measurements)

    @cached_property
    def posterior(self) -> Posterior:
        """The posterior. It is computed when it is first needed."""
        return Posterior(self.measurements)


def _model_errors(fitted: FittedModel, target: int, runs: Array, builds: Array) -> Array:
    """Return each build's mean held-out error in dB, [builds, lines], or NaN if it has none.

    It is the prediction minus the measurement, when the model is given the design but no measured accelerations.
    """
    assert fitted.unbuilt is not None
    held_out = fitted.unbuilt.errors.held_out
    is_used = runs[held_out.run]
    errors = pd.DataFrame(held_out.spectra[is_used, target]).groupby(fitted.history.build[held_out.run[is_used]]).mean()
    return errors.reindex(builds).to_numpy(float)


def _standardised(time: Array) -> Array:
    """Return the times with a mean of zero and a variance of one. Those that are unknown, or all equal, become zero."""
    column = encode(time, np.empty(0))
    return np.asarray((column - column.mean())[:, 0] / (total_sd(column) or np.inf))
