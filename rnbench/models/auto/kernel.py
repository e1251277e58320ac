"""Kernel ridge regression on whole spectra, in time that grows linearly with the rows."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from rnbench.data import Array
from rnbench.models.terms import Kernel, Term, flat, kernel
from rnbench.preprocessing.scaling import reciprocal, steadied

Folds = Sequence[tuple[Array, Array]]

_LANDMARKS = 600
_PENALTIES = np.logspace(-6, 3, 19)  # relative to the variance of a row's features


class Candidate(NamedTuple):
    """Its terms, fitted on all rows, and each row's prediction `[rows, lines]` by the fold that held it out."""

    terms: Sequence[Term]
    held_out: Array


def kernel_ridge(Z: Array, y: Array, folds: Folds, least: Array, widths: Sequence[float]) -> Candidate:
    """Fit centred rows with the RBF kernel of the width that predicts held-out rows best.

    `least` is the inputs' resolution. Up to 600 rows it is exact. Beyond, 600 stand for the rest (the Nyström method).
    """
    spread = steadied(np.sqrt(Z.var(axis=0).mean(axis=1, keepdims=True)), least)
    gain = reciprocal(spread * np.sqrt(np.count_nonzero(spread) * Z.shape[2]))
    rows, chosen, best = flat(Z * gain), np.random.default_rng(0).permutation(len(Z))[:_LANDMARKS], np.inf
    for width in widths:
        similarity = kernel(rows, rows[chosen], width)
        variance, axes = np.linalg.eigh(similarity[chosen])
        kept = variance > 1e-10 * variance[-1]
        whitening = axes[:, kept] / np.sqrt(variance[kept])
        features = similarity @ whitening
        penalties = _PENALTIES * max(features.var(axis=0).sum(), 1e-12)
        paths = [_Ridge(features[train], y[train]) for train, _ in folds]
        errors = sum(
            np.array([np.sum((guess - y[test]) ** 2) for guess in path.predictions(features[test], penalties)])
            for path, (_, test) in zip(paths, folds, strict=True)
        )
        if np.min(errors) < best:
            best, penalty, held_out = np.min(errors), penalties[np.argmin(errors)], np.empty_like(y)
            for path, (_, test) in zip(paths, folds, strict=True):
                held_out[test] = next(path.predictions(features[test], [penalty]))
            weights = _Ridge(features, y).weights(penalty)
            term = Kernel(gain, rows[chosen], np.array(width), whitening @ weights, features.mean(axis=0) @ weights)
    return Candidate([term], held_out)


class _Ridge:
    """One decomposition serves every penalty."""

    def __init__(self, features: Array, y: Array) -> None:
        self.centre, self.level = features.mean(axis=0), y.mean(axis=0)
        features = features - self.centre
        self.variance, self.axes = np.linalg.eigh(features.T @ features)
        self.projected = self.axes.T @ (features.T @ y)

    def weights(self, penalty: float) -> Array:
        return np.asarray(self.axes / (self.variance + penalty) @ self.projected)

    def predictions(self, features: Array, penalties: Sequence[float] | Array) -> Iterator[Array]:
        turned = (features - self.centre) @ self.axes
        return (self.level + turned / (self.variance + penalty) @ self.projected for penalty in penalties)
