"""Computes the posterior of one target from what a fitted model has kept of its training data.

A target is a response channel, such as a microphone. A build is one prototype, and a run is one measurement of it. A
model of format version 1 kept band levels but no spectra, so its posterior treats the bands as if they were lines.
A source is prior data from another vehicle or from CAE, and the new vehicle is the one that the model is for.
A cause is a part, a design factor or a condition that differs between builds, and a point holds the causes' values.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from rnbench.data import Array, Schema
from rnbench.surrogate.build_means import BuildMeans, encode, total_sd
from rnbench.surrogate.causes import Causes
from rnbench.surrogate.designs import Designs
from rnbench.surrogate.fitted_model import FittedModel
from rnbench.surrogate.history import FEWEST_BUILDS, History
from rnbench.surrogate.posterior.measurements import Measurements
from rnbench.surrogate.posterior.prior import Builds
from rnbench.surrogate.posterior.spectrum import Posterior
from rnbench.surrogate.posterior.transfer import SourceProcess
from rnbench.utils.errors import InputError

FEWEST_SOURCE_BUILDS = 3  # A source with fewer builds of a target is not used for it.
_BAND_SPACING_HZ = 100.0  # Bands that stand in for lines are about this far apart.


@dataclass(frozen=True)
class TargetPosterior:
    """The posterior of one target, and the builds that it rests on.

    Attributes:
        builds: The indices of the builds that have this target.
        runs: A mask of the runs that it learns from, [runs].
        causes: The builds' parts, design factors and conditions. It turns designs into the posterior's points.
        measurements: Their spectra, and all else that the posterior learns from them.
        sources: The sources of prior data that have this target, by their indices among the model's.
    """

    builds: Array
    runs: Array
    causes: Causes
    measurements: Measurements
    sources: Mapping[int, SourceProcess] = field(default_factory=dict)

    @classmethod
    def of(cls, fitted: FittedModel, target: int, chosen_runs: Array) -> Self:
        """Collect the measurements of one target from the runs in a mask, [runs]. Sources give all their runs."""
        schema = fitted.schema
        # A run has all of a target's lines or none, so any one band shows whether it has the target.
        band = _bands_of(schema, target)[0]
        runs = chosen_runs & fitted.history.usable_runs(band)
        histories = {
            index: history
            for index, history in fitted.sources.items()
            if len(np.unique(history.build[history.usable_runs(band)])) >= FEWEST_SOURCE_BUILDS
        }
        _check_enough_builds(fitted, target, runs, has_source=bool(histories))

        # With sources, the designs of all vehicles together decide how the causes are standardised.
        known = Designs.of_histories([fitted.history, *histories.values()], schema) if histories else None
        new = cls._of_vehicle(fitted, fitted.history, target, runs, known)
        sources = {}
        for index, history in histories.items():
            source = cls._of_vehicle(fitted, history, target, history.usable_runs(band), known)
            sources[index] = SourceProcess(source.measurements, new.causes.same_columns(source.causes))
        # The sources are sorted by their content, so that no random draw depends on the order in which they were given.
        sources = dict(sorted(sources.items(), key=lambda item: item[1].mean_spectrum.tolist()))

        measurements = new.measurements
        if fitted.predicts_designs:
            model_errors = _model_errors(fitted, target, runs, new.builds)
            fold = np.where(np.isnan(model_errors[:, 0]), -1, measurements.fold)
            measurements = replace(measurements, fold=fold, model_errors=model_errors)
        return replace(new, measurements=measurements, sources=sources)

    @classmethod
    def _of_vehicle(
        cls, fitted: FittedModel, history: History, target: int, runs: Array, known: Designs | None
    ) -> Self:
        """Collect some runs of the new vehicle or of one source alone. `known` is as for `Causes`."""
        schema = fitted.schema
        conditions = {condition: values[runs] for condition, values in history.conditions(schema).items()}
        means = BuildMeans(conditions, history.build[runs])
        designs = Designs.of_builds(history, schema).take(means.builds)
        causes = Causes(fitted.about.parts, schema, designs, means.between, known)
        if fitted.has_spectra:
            freq = schema.freq
            is_used = runs[history.kept_runs]  # `history.spectra` has a row for each kept run only.
            spectra, run_deviations = means.split(history.spectra[is_used, target])
        else:
            bands = _bands_of(schema, target)
            freq = _BAND_SPACING_HZ * np.arange(len(bands))
            spectra, run_deviations = means.split(history.levels[runs][:, bands])
        time = _standardised(history.time[means.builds])
        measurements = Measurements(
            builds=Builds(causes.tested, time, history.family[means.builds], means.runs),
            cause_of_column=causes.of_column,
            is_factor=causes.is_factor,
            is_category=causes.is_category,
            freq=freq,
            spectra=spectra,
            run_deviations=run_deviations,
            build_of_run=np.searchsorted(means.builds, history.build[runs]),
            fold=history.fold[means.builds],
            model_errors=None,
        )
        return cls(means.builds, runs, causes, measurements)

    @cached_property
    def posterior(self) -> Posterior:
        """The posterior. It is computed when it is first needed."""
        return Posterior(self.measurements, list(self.sources.values()))


def _bands_of(schema: Schema, target: int) -> list[int]:
    """Return the indices of one target's bands among the schema's `target_bands`."""
    return [index for index, (of_target, _) in enumerate(schema.target_bands) if of_target == target]


def _check_enough_builds(fitted: FittedModel, target: int, runs: Array, has_source: bool) -> None:
    name = fitted.schema.targets[target].name
    build_count = len(np.unique(fitted.history.build[runs]))
    if not build_count:
        raise InputError(f"No build was driven under those conditions with {name} measured. Ask for fewer conditions.")
    if build_count >= FEWEST_BUILDS or has_source:
        return
    if fitted.sources:
        raise InputError(
            f"Fewer than {FEWEST_BUILDS} builds have {name} under the conditions in question, and no prior has "
            f"{FEWEST_SOURCE_BUILDS} builds with that microphone. Add builds or such a prior, or leave it out."
        )
    raise InputError(
        f"Fewer than {FEWEST_BUILDS} builds were driven under those conditions with {name} measured. "
        "Ask for fewer conditions."
    )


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
