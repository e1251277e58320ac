"""Classical baselines: training samples in, a `Fitted` out. Each tunes itself on its training builds."""

import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy.linalg import lapack

from rnbench.data import Array, Dataset
from rnbench.data.splits import grouped_split
from rnbench.models.terms import Fitted, Kernel, Linear, Neighbours, PerLine, Term, flat, squared_distances
from rnbench.preprocessing.scaling import negligible, reciprocal, steadied, varying

# Penalties and noise levels, relative to the variance of the standardised inputs.
_PENALTIES = np.logspace(-6, 3, 19)
_WIDTHS = np.logspace(-1, 3, 9)
_NEIGHBOURS = (1, 2, 3, 5, 8, 13, 21, 34)
_COMPONENTS, _TUNING_FOLDS = 12, 10
_TIE = 1e-9  # between log likelihoods, so that rounding never picks the winner

# From training inputs, centred targets and other inputs: one prediction for each candidate setting.
_Path = Callable[[Array, Array, Array], Iterator[Array]]


def mean(train: Dataset) -> Fitted:
    """The training mean. The other baselines add to it what they learn from standardised inputs."""
    return Fitted(np.zeros(1), np.zeros(1), train.y.mean(axis=0))


def nearest_neighbours(train: Dataset) -> Fitted:
    return _standardised(train, _neighbours)


def ridge(train: Dataset) -> Fitted:
    return _standardised(train, _ridge)


def partial_least_squares(train: Dataset) -> Fitted:
    return _standardised(train, partial(_linear, _pls_path))


def ridge_per_line(train: Dataset) -> Fitted:
    """Each line from the channels at that line alone, with one penalty for all lines."""
    return _standardised(train, _per_line, scaled_over=(0,))


def gaussian_process(train: Dataset) -> Fitted:
    """One RBF kernel for all lines; its width and noise maximise the marginal likelihood."""
    return _standardised(train, _process) if np.ptp(train.y, axis=0).any() else mean(train)


def _standardised(
    train: Dataset, learn: Callable[[Array, Array, Array], Term], scaled_over: tuple[int, ...] = (0, 2)
) -> Fitted:
    """By default each channel has one scale, so that lines which vary more count for more."""
    centre, level = train.X.mean(axis=0), train.y.mean(axis=0)
    spread = np.sqrt(np.mean((train.X - centre) ** 2, axis=scaled_over, keepdims=True)[0])
    gain = reciprocal(steadied(varying(spread, centre), negligible(train)))
    return Fitted(centre, gain, level, ((1.0, learn((train.X - centre) * gain, train.y - level, train.block)),))


def _folds(block: Array) -> Iterator[tuple[Array, Array]]:
    count = min(_TUNING_FOLDS, len(np.unique(block)))
    return (grouped_split(block, fold, seed=0, folds=_TUNING_FOLDS) for fold in range(count))


def _best(path: _Path, Z: Array, y: Array, block: Array) -> int:
    """The candidate with the least squared error on builds held out in turn."""
    errors = []
    for train, test in _folds(block):
        centre, level = Z[train].mean(axis=0), y[train].mean(axis=0)
        guesses = path(Z[train] - centre, y[train] - level, Z[test] - centre)
        errors.append([np.sum((guess + level - y[test]) ** 2) for guess in guesses])
    return int(np.argmin(np.sum(errors, axis=0)))


def _principal(Z: Array) -> tuple[Array, Array]:
    """Scores and axes that keep all distances, in no more columns than there are rows."""
    axes, scores = np.linalg.qr(flat(Z).T)
    return scores.T, axes


def _neighbours(Z: Array, y: Array, block: Array) -> Term:
    def path(known: Array, targets: Array, others: Array) -> Iterator[Array]:
        nearest = np.argsort(squared_distances(others, known), axis=1, kind="stable")
        return (targets[nearest[:, :count]].mean(axis=1) for count in _NEIGHBOURS)

    return Neighbours(flat(Z), y, np.array(_NEIGHBOURS[_best(path, _principal(Z)[0], y, block)]))


def _linear(path: _Path, Z: Array, y: Array, block: Array) -> Term:
    """The map is found in the span of the training rows."""
    scores, axes = (array / np.sqrt(Z[0].size) for array in _principal(Z))
    return Linear(axes, list(path(scores, y, np.eye(scores.shape[1])))[_best(path, scores, y, block)])


def _ridge(Z: Array, y: Array, block: Array) -> Term:
    """One decomposition of the rows' inner products serves every fold and penalty.

    If `M y` is what a fit on all rows leaves unexplained, a fold's held-out errors are `M[fold, fold]^-1 (M y)[fold]`.
    """
    # With few inputs, decomposing their covariance for each fold is less work. A lone build has no M to invert.
    if len(Z) > 2 * Z[0].size or len(np.unique(block)) == 1:
        return _linear(_ridge_path, Z, y, block)
    inner = flat(Z) @ flat(Z).T / Z[0].size
    # The mean is fitted without a penalty. A large constant makes its direction the last, to be left out.
    variance, axes = np.linalg.eigh(inner + 1 + inner.diagonal().mean())
    variance, axes = variance[:-1], axes[:, :-1]
    projected, folds, errors = axes.T @ y, [axes[test] for _, test in _folds(block)], []
    for penalty in _PENALTIES:
        root = np.sqrt(penalty / (variance + penalty))
        own = (fold * root for fold in folds)
        errors.append(sum(np.sum(np.linalg.solve(a @ a.T, a @ (root[:, None] * projected)) ** 2) for a in own))
    return Linear(flat(Z).T / Z[0].size, axes @ (projected / (variance[:, None] + _PENALTIES[np.argmin(errors)])))


def _ridge_path(Z: Array, y: Array, others: Array, penalties: Array = _PENALTIES) -> Iterator[Array]:
    """Ridge predictions for each penalty, for one problem `[rows, columns]` or a batch of them."""
    variance, axes = np.linalg.eigh(Z.mT @ Z)
    projected, turned = axes.mT @ (Z.mT @ y), others @ axes
    return (turned @ (projected / (variance[..., None] + penalty)) for penalty in penalties)


def _pls_path(Z: Array, y: Array, others: Array) -> Iterator[Array]:
    from sklearn.cross_decomposition import PLSRegression

    rank = min(_COMPONENTS, int(np.linalg.matrix_rank(Z)))
    if not rank or not y.any():
        return (np.zeros((len(others), y.shape[1])) for _ in range(_COMPONENTS))
    size = np.abs(y).max()  # scikit-learn's tolerances are absolute
    with warnings.catch_warnings(action="ignore"):  # of components left over once the fit is exact
        pls: Any = PLSRegression(rank, scale=False).fit(Z, y / size)
    scores = others @ pls.x_rotations_ * size
    return (scores[:, :used] @ pls.y_loadings_[:, :used].T for used in range(1, _COMPONENTS + 1))


def _per_line(Z: Array, y: Array, block: Array) -> Term:
    _, channels, lines = Z.shape

    def path(known: Array, targets: Array, others: Array, penalties: Array = _PENALTIES) -> Iterator[Array]:
        by_line, asked = (np.ascontiguousarray(rows.transpose(2, 0, 1)) for rows in (known, others))
        return (guess[..., 0].T for guess in _ridge_path(by_line, targets.T[..., None], asked, penalties * channels))

    each_channel_alone = np.eye(channels)[..., None].repeat(lines, axis=2)
    return PerLine(next(path(Z, y, each_channel_alone, _PENALTIES[[_best(path, Z, y, block)]])))


def _process(Z: Array, y: Array, block: Array) -> Term:
    """Each width's kernel is made tridiagonal, which is far quicker than diagonal. Any noise is then cheap to try."""
    distance, least = squared_distances(flat(Z), flat(Z)), np.inf
    for width in _WIDTHS * Z[0].size:
        diagonal, beside, turn = _tridiagonal(np.expm1(distance / -width))
        turned, variance = turn(y, "T"), max(diagonal[1:].mean(), 1e-12)
        # Centring leaves no variance along the constant direction, which would pass for a noiseless fit. Cut it loose.
        diagonal[0], beside[0], turned[0] = 1, 0, 0
        for noise in _PENALTIES * variance:
            pivots, _, solved, failed = lapack.dptsv(diagonal + noise, beside, turned)
            if not failed and (cost := np.log(np.sum(turned * solved)) + np.log(pivots[1:]).mean()) < least - _TIE:
                least, best = cost, (width, turn, solved)
    width, turn, solved = best
    weights = turn(solved, "N")
    return Kernel(np.ones(1), flat(Z), np.array(width), weights, (np.exp(distance / -width) @ weights).mean(axis=0))


def _tridiagonal(kernel: Array) -> tuple[Array, Array, Callable[[Array, str], Array]]:
    """The two diagonals of `Q.T @ kernel @ Q`, where the first column of the orthogonal Q is constant.

    The function that comes with them multiplies by Q, given "N", or by its transpose, given "T".
    """
    # LAPACK's first reflection turns the first column, so a border of ones becomes the first direction.
    bordered, room = np.pad(kernel, (1, 0), constant_values=1).T, 64 * (len(kernel) + 1)
    packed, diagonal, beside, scales, _ = lapack.dsytrd(bordered, lower=True, lwork=room, overwrite_a=True)
    reflections = np.asfortranarray(packed[1:, :-1])
    return (
        diagonal[1:],
        beside[1:],
        lambda y, how: lapack.dormqr("L", how, reflections, scales, y, room + 64 * y.shape[1])[0],
    )
