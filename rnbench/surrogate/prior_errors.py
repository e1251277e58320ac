"""Measures how much prior data helps, by cross-validation over the builds (prototypes) of the new vehicle.

A source of prior data is an earlier vehicle's campaign or a set of CAE results. Its builds only ever train. A target is
a response channel, usually a microphone, and each has a posterior that predicts a build from its design alone. The
`history` of a model keeps the spectra of the runs (measurements) that are listed in its `kept_runs`.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rnbench.data import Array
from rnbench.surrogate.fitted_model import FittedModel
from rnbench.surrogate.history import FEWEST_TO_CROSS_VALIDATE
from rnbench.surrogate.model_contents import HeldOut
from rnbench.surrogate.posterior.spectrum import Posterior
from rnbench.surrogate.target_posteriors import TargetPosterior


def with_errors_by_sources(fitted: FittedModel) -> FittedModel:
    """Cross-validate the posterior with and without the model's sources. If it beats the model, it will predict."""
    all_runs = np.ones(len(fitted.history.build), dtype=bool)
    targets = [TargetPosterior.of(fitted, target, all_runs) for target in range(len(fitted.schema.targets))]
    every_source = list(fitted.sources)
    each_alone = [[index] for index in every_source] if len(every_source) > 1 else []
    errors = [_held_out_errors(fitted, targets, chosen) for chosen in ([], *each_alone, every_source)]
    # The last errors are those with all sources. `driven` has the trained model's errors from measured inputs.
    by_posterior = fitted.about.by_posterior or _mse(errors[-1]) < _mse(fitted.driven.held_out)
    return replace(
        fitted,
        about=fitted.about.model_copy(update={"by_posterior": by_posterior}),
        held_out_by_sources=dict(enumerate(errors)),
    )


def _held_out_errors(fitted: FittedModel, targets: Sequence[TargetPosterior], chosen: Sequence[int]) -> HeldOut:
    """Return the errors of the posterior on the new vehicle's runs, if it uses only the sources with these indices.

    The whole posterior is computed again for each fold, from the other builds. The trained model is not: its weight
    rests on its errors for those builds, and the models that made these errors were trained with the fold.
    """
    history = fitted.history
    errors = np.full(history.spectra.shape, np.nan)  # [kept runs, targets, lines]
    errors_of_mean = errors.copy()
    for index, target in enumerate(targets):
        data = target.measurements  # Its `spectra` are the builds' means, [builds, lines].
        if len(data.spectra) < FEWEST_TO_CROSS_VALIDATE:
            continue
        sources = [source for number, source in target.sources.items() if number in chosen]
        predicted = np.full(data.spectra.shape, np.nan)
        training_mean = predicted.copy()
        test_sets, model_spectra = data.held_out_sets()
        if model_spectra is None:
            data = replace(data, model_errors=None)
        for test in test_sets:
            train = data.take(np.setdiff1d(np.arange(len(data.spectra)), test))
            posterior = Posterior(train, sources)
            model_on_test = None if model_spectra is None else model_spectra[test]
            predicted[test] = posterior.mean(data.builds.points[test], model_on_test)
            training_mean[test] = posterior.mean_spectrum
        measured = data.spectra[data.build_of_run] + data.run_deviations
        rows = target.runs[history.kept_runs]  # a mask of the kept runs that have this target
        errors[rows, index] = predicted[data.build_of_run] - measured
        errors_of_mean[rows, index] = training_mean[data.build_of_run] - measured

    is_held_out = ~np.isnan(errors[..., 0]).all(axis=1)
    spectra = history.spectra[is_held_out]
    runs = history.kept_runs[is_held_out]

    def band_errors(line_errors: Array) -> Array:
        return np.asarray(fitted.schema.all_levels(spectra + line_errors) - fitted.schema.all_levels(spectra))

    return HeldOut(
        spectra=errors[is_held_out],
        levels=band_errors(errors[is_held_out]),
        spectra_of_mean=errors_of_mean[is_held_out],
        levels_of_mean=band_errors(errors_of_mean[is_held_out]),
        run=runs,
        build=history.build[runs],
    )


def _mse(errors: HeldOut) -> float:
    return float(np.nanmean(errors.spectra**2)) if len(errors.run) else np.inf
