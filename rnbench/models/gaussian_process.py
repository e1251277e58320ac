"""Fits the `gp` baseline: Gaussian process regression with one RBF kernel for all lines.

The target at each line is an unknown constant, plus a Gaussian process, plus noise. All lines share the kernel's width
and the ratio of noise to signal. Both are chosen from a grid, by the marginal likelihood.

Each width needs one decomposition of the kernel matrix K, after which every noise level is cheap to try. K is made
tridiagonal, and not diagonal, because a fit on 2,000 builds takes twice as long with `numpy.linalg.eigh`. SciPy offers
that decomposition only through LAPACK.

A row is one run, a line is one frequency, and the target is the channel to predict. The kernel is exp(-|a - b|^2 /
width), for two rows a and b of flattened input spectra.

References:
    C. E. Rasmussen and C. K. I. Williams, "Gaussian Processes for Machine Learning", 2006, algorithm 2.1, which
    `sklearn.gaussian_process.GaussianProcessRegressor` implements too.
"""

from collections.abc import Iterator
from typing import Literal

import numpy as np
from scipy.linalg import lapack

from rnbench.data import Array
from rnbench.models.terms import Kernel, flatten, squared_distances

# The kernel widths to try, as squared distances per standardised input. The largest is almost a linear model.
_WIDTHS = np.logspace(-1, 3, 9)
# The noise variances to try, relative to the variance of the centred kernel. They range from interpolation to the mean.
_NOISE_RATIOS = np.logspace(-6, 3, 19)
# Log likelihoods that differ by less than this are a tie, so that rounding never picks the winner.
_TIE_TOLERANCE = 1e-9
# Keeps the noise positive when all rows are equal.
_MIN_KERNEL_VARIANCE = 1e-12
# Columns of workspace for LAPACK. With too few, it falls back on slower, unblocked algorithms.
_LAPACK_BLOCK_SIZE = 64


def fit_gaussian_process(inputs: Array, response: Array) -> Kernel:
    """Fit the posterior mean, with the width and the noise that maximise the marginal likelihood.

    Args:
        inputs: Standardised inputs, [rows, channels, lines].
        response: The centred target, [rows, lines]. It must not be zero everywhere.
    """
    rows = flatten(inputs)
    distances = squared_distances(rows, rows)
    lowest_cost = np.inf
    for width in _WIDTHS * rows.shape[1]:
        # A constant in the kernel has no effect, since the mean is free. Leaving it out keeps wide kernels precise.
        decomposition = _Tridiagonalisation(np.expm1(distances / -width))
        for cost, rotated_weights in _fits_by_noise(decomposition, response):
            if cost < lowest_cost - _TIE_TOLERANCE:
                lowest_cost = cost
                best = (width, decomposition, rotated_weights)
    width, decomposition, rotated_weights = best
    weights = decomposition.multiply_by_q(rotated_weights, "N")
    # The result predicts kernel(row, training rows) @ weights - offset. The offset makes its training mean zero, like
    # that of the response. The inputs are standardised already, so their gain is 1.
    offset = (np.exp(distances / -width) @ weights).mean(axis=0)
    return Kernel(gain=np.ones(1), landmarks=rows, width=np.array(width), weights=weights, offset=offset)


class _Tridiagonalisation:
    """The Householder decomposition K = Q T Q.T, with a tridiagonal T and an orthogonal Q.

    The first column of Q is constant, so the first coordinate of a rotated vector holds its mean.

    Attributes:
        diagonal: The diagonal of T, [rows].
        off_diagonal: The entries of T beside the diagonal, [rows - 1].
    """

    def __init__(self, kernel: Array) -> None:
        # LAPACK's first reflection aligns the first column with an axis. A border of ones makes that column constant.
        bordered = np.pad(kernel, (1, 0), constant_values=1).T
        self._workspace = _LAPACK_BLOCK_SIZE * len(bordered)
        packed, diagonal, off_diagonal, self._reflection_scales, status = lapack.dsytrd(
            bordered, lower=True, lwork=self._workspace, overwrite_a=True
        )
        if status:
            raise np.linalg.LinAlgError(f"LAPACK's dsytrd failed with status {status}")
        # Index 0 belongs to the border, and is dropped.
        self._reflections = np.asfortranarray(packed[1:, :-1])
        self.diagonal: Array = diagonal[1:]
        self.off_diagonal: Array = off_diagonal[1:]

    def multiply_by_q(self, matrix: Array, transpose: Literal["N", "T"]) -> Array:
        """Return Q @ matrix if `transpose` is "N", and Q.T @ matrix if it is "T"."""
        workspace = self._workspace + _LAPACK_BLOCK_SIZE * matrix.shape[1]
        product, _, status = lapack.dormqr(
            "L", transpose, self._reflections, self._reflection_scales, matrix, workspace
        )
        if status:
            raise np.linalg.LinAlgError(f"LAPACK's dormqr failed with status {status}")
        return np.asarray(product)


def _fits_by_noise(decomposition: _Tridiagonalisation, response: Array) -> Iterator[tuple[float, Array]]:
    """Yield the cost and the rotated dual weights Q.T (K + noise I)^-1 y [rows, lines], for each noise level.

    The cost is the negative log marginal likelihood at the best signal variance, apart from a constant and a factor:

        cost = log(sum over lines of y.T (K + noise I)^-1 y) + log det(K + noise I) / (rows - 1)
    """
    rotated_response = decomposition.multiply_by_q(response, "T")
    diagonal = decomposition.diagonal.copy()
    off_diagonal = decomposition.off_diagonal.copy()
    kernel_variance = max(diagonal[1:].mean(), _MIN_KERNEL_VARIANCE)
    # Centring leaves no variance along the constant direction, which would look like a noiseless fit. Decouple it.
    diagonal[0] = 1
    off_diagonal[0] = 0
    rotated_response[0] = 0
    for noise in _NOISE_RATIOS * kernel_variance:
        # The solver factorises the matrix as L D L.T. The pivots are the diagonal of D, and their product is the
        # determinant.
        pivots, _, rotated_weights, status = lapack.dptsv(diagonal + noise, off_diagonal, rotated_response)
        if status:  # rounding left the matrix indefinite, so this noise level is too small to use
            continue
        yield np.log(np.sum(rotated_response * rotated_weights)) + np.log(pivots[1:]).mean(), rotated_weights
