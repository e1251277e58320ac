"""`Measurements`: what the posterior of one target (a response channel, such as a microphone) learns from.

A build is one prototype, and a run is one measurement of it. A cause is a part, a design factor or a condition that
differs between builds, and a point holds the causes' standardised values in one or more columns each. The fitted model
is the predictor that `fit` trained.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from rnbench.data import Array
from rnbench.surrogate.posterior.basis import CosineBasis
from rnbench.surrogate.posterior.prior import Builds, Prior


@dataclass(frozen=True)
class Measurements:
    """The measured builds of one vehicle.

    Attributes:
        builds: The builds' points, times, families and numbers of runs.
        cause_of_column: The cause that each column of a point belongs to, [columns].
        is_factor: Whether each cause is a design factor, [causes].
        is_category: Whether each cause is a categorical design factor, such as the tyre brand, [causes].
        freq: The lines in Hz.
        spectra: Each build's mean spectrum in dB under the average conditions, [builds, lines].
        run_deviations: Each run's spectrum minus that of its build, after allowing for conditions, [runs, lines].
        build_of_run: The index of each run's build, [runs].
        fold: The fold of cross-validation that held out each build, or -1 if none did.
        model_errors: The fitted model's prediction from the design minus the measurement, when the build was held out,
            [builds, lines]. It is None if the model is not to be used.
    """

    builds: Builds
    cause_of_column: Array
    is_factor: Array
    is_category: Array
    freq: Array
    spectra: Array
    run_deviations: Array
    build_of_run: Array
    fold: Array
    model_errors: Array | None

    def take(self, rows: Array) -> Self:
        """Return the builds with these indices, which must be in increasing order."""
        is_kept = np.isin(self.build_of_run, rows)
        return replace(
            self,
            builds=self.builds.take(rows),
            spectra=self.spectra[rows],
            run_deviations=self.run_deviations[is_kept],
            build_of_run=np.searchsorted(rows, self.build_of_run[is_kept]),
            fold=self.fold[rows],
            model_errors=None if self.model_errors is None else self.model_errors[rows],
        )

    def prior(self, basis: CosineBasis) -> Prior:
        """Return the prior covariance of these builds. The variance between runs is measured on repeats, or is 0."""
        squares = np.sum(basis.coefficients(self.run_deviations) ** 2, axis=0)
        degrees_of_freedom = max(1, len(self.run_deviations) - len(self.spectra))
        run_variance = np.bincount(basis.group, squares) / basis.sizes / degrees_of_freedom
        most_runs = self.builds.runs.max()
        return Prior(basis, self.cause_of_column, self.is_factor, self.is_category, run_variance, most_runs)

    def held_out_sets(self) -> tuple[list[Array], Array | None]:
        """Return the indices of the builds in each fold, and the fitted model's held-out spectra, [builds, lines].

        These are the model's own folds, if they leave two builds to learn from. Otherwise each build is left out in
        turn, and the model's spectra are None. A single build cannot be left out.
        """
        count = len(self.fold)
        folds = [np.flatnonzero(self.fold == fold) for fold in np.unique(self.fold[self.fold >= 0])]
        folds = [rows for rows in folds if count - len(rows) >= 2]
        if folds:
            return folds, None if self.model_errors is None else self.spectra + self.model_errors
        return list(np.arange(count)[:, None]) if count > 1 else [], None
