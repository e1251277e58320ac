"""The recommended model: a blend of candidates, weighted by how well they predict builds that they have not seen."""

import numpy as np

from rnbench.data import Dataset
from rnbench.models.auto.blending import FEWEST_BUILDS, folds_of, weights
from rnbench.models.auto.kernel import kernel_ridge
from rnbench.models.auto.power import path_factors
from rnbench.models.auto.smooth import smooth_regression
from rnbench.models.auto.with_paths import WithPaths, with_paths
from rnbench.models.terms import Fitted
from rnbench.preprocessing.scaling import negligible, varying


def auto(train: Dataset) -> Fitted | WithPaths:
    """Fit every candidate. What their shares leave of one goes to the training mean."""
    centre, level, builds = train.X.mean(axis=0), train.y.mean(axis=0), train.block_count
    varies = varying(train.X.std(axis=0), centre) > 0
    if builds < FEWEST_BUILDS or not varies.any() or not varying(train.y.std(axis=0), level).any():
        return Fitted(centre, varies, level)
    folds = folds_of(train)
    Z, y = (train.X - centre) * varies, train.y - level
    least = negligible(train)
    candidates = [
        smooth_regression(Z, y, folds, least, reach=12.0, paths=path_factors(train.channels)),
        smooth_regression(Z, y, folds, least, reach=12.0),
        smooth_regression(Z, y, folds, least, reach=1.0, scale_lines=True),
        smooth_regression(Z, y, folds, least, reach=30.0, scale_lines=True),
        kernel_ridge(Z, y, folds, least, widths=[np.inf]),
        kernel_ridge(Z, y, folds, least, widths=[0.2, 0.7, 2.5, 10.0]),
    ]
    errors = [y - candidate.held_out for candidate in candidates] + [y.copy()]
    for rows, others in folds:
        errors[-1][others] -= y[rows].mean(axis=0)
    shares = weights(np.stack(errors), folds)
    terms = tuple((share, term) for share, own in zip(shares, candidates, strict=True) if share for term in own.terms)
    blend = Fitted(centre, varies, level, terms)
    return with_paths(train, blend, np.tensordot([*shares, 1 - shares.sum()], errors, 1)) if train.cross else blend
