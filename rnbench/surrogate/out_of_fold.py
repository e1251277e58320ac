"""The errors of a model's trial fits on the builds, and the families, that each of them held out."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter1d

from rnbench.data import Array, Dataset
from rnbench.fits.fit import Fit
from rnbench.models.design_only.responses import ResponseModel, indices_of_responses
from rnbench.models.predictors import Predictor, finite_predictions
from rnbench.preprocessing.condition_effects import expected_targets
from rnbench.preprocessing.scaling import reciprocal
from rnbench.surrogate.model_contents import DesignOnly, Errors, HeldOut
from rnbench.surrogate.widening import Widening

_REACH = 5.0  # lines
# From a fit's training rows and its test rows: the test rows as the model is to see them.
_View = Callable[[Array, Array], Dataset]


@dataclass(frozen=True)
class Trial:
    """Collects the out-of-fold errors of the cross-validation fits, by build and by family."""

    samples: Dataset
    by_build: Sequence[Fit]
    by_family: Sequence[Fit]
    predictors: Sequence[Predictor]  # of both, in that order

    def driven(self) -> Errors:
        return self._errors(lambda _, test: self.samples.take(test), self.samples)

    def without_cross(self) -> HeldOut:
        levels = self.samples.without_cross_spectra()
        return self._held_out(self.by_build if self.samples.cross else [], lambda _, test: levels.take(test))

    def unbuilt(self, final: Predictor) -> DesignOnly | None:
        """None for data without parts."""
        samples = self.samples
        if not any(channel.is_design for channel in samples.channels):
            return None
        designs, responses = samples.X.copy(), ResponseModel.fit(samples)
        designs[:, indices_of_responses(samples.schema)] = 0
        errors = self._errors(
            lambda train, test: ResponseModel.fit(samples.take(train))(samples.take(test)), samples.replace(X=designs)
        )
        rows, levels = errors.held_out.run, samples.schema.all_levels
        learnt, measured = finite_predictions(final, responses(samples.take(rows))), samples.Y[rows]
        # A run's own scatter is all that its error has in common between a fit that saw it and one that did not.
        held_out, seen = errors.held_out.spectra, learnt - measured
        common, whole = (gaussian_filter1d(np.nanmean(held_out * own, axis=0), _REACH) for own in (seen, held_out))
        return DesignOnly(
            responses, errors, levels(learnt) - levels(measured), np.clip(common * reciprocal(whole), 0, 1)
        )

    def _errors(self, view: _View, inputs: Dataset) -> Errors:
        own = self._held_out(self.by_build, view)
        return Errors(
            own, self._held_out(self.by_family, view), Widening.of(inputs, own.build, own.spectra, own.levels)
        )

    def _held_out(self, fits: Sequence[Fit], view: _View) -> HeldOut:
        samples, levels = self.samples.without_cross_spectra(), self.samples.schema.all_levels
        predictor = dict(zip((each.key for each in (*self.by_build, *self.by_family)), self.predictors, strict=True))
        parts = [(samples.Y[:0],) * 3 + (np.arange(0),) * 2]
        for each in fits:
            train, test = each.protocol.indices(samples)
            (mean,) = expected_targets(samples.take(train), samples.take(test))
            build = np.searchsorted(samples.builds, each.protocol.units(samples)[test])
            parts.append(
                (finite_predictions(predictor[each.key], view(train, test)), mean, samples.Y[test], test, build)
            )
        own, mean, measured, run, build = map(np.concatenate, zip(*parts, strict=True))
        return HeldOut(
            own - measured, levels(own) - levels(measured), mean - measured, levels(mean) - levels(measured), run, build
        )
