"""The CPU kernel for the three terms of the EINN loss and their gradients.

EINN (empirical-informed neural network) is a published loss that adds terms for the peaks and the shape of a spectrum
to the mean squared error.

`losses.Einn` defines the loss and the reference vectors of a true spectrum: its scaled values y, its peak weights p,
and its centred unit vector u. For one scaled prediction x, the kernel computes:

    e = x - y
    c = low + span * x, minus its mean
    r = dot(c, u) / |c|                       (the Pearson correlation)
    k = max(r, CORRELATION_KNEE)

    Term                                      Gradient with respect to x
    mean(e^2)                                 2 e / lines
    sum(p e^2)                                2 p e
    1 / k + (k - r) / CORRELATION_KNEE^2      span * (r c / |c| - u) / (|c| k^2)

p is 1 / m at the m lines (frequencies) that are at or next to one of the true spectrum's (up to) five highest peaks,
and 0 elsewhere. u is the true spectrum in the data's unit, minus its mean and divided by its norm, or 0 if it is flat.

In that unit the prediction is a + b x, with one a and b for each line. With s the largest norm of the target's
centred training spectra, the kernel gets the following. They give the same r, and let float32 suffice in any unit.

    low = (a - mean(a)) / s
    span = b / s

The third term is 1 / r, continued along its tangent below `CORRELATION_KNEE` to avoid the pole at zero.
`SQUARED_NORM_FLOOR` keeps r finite for a flat prediction.
"""

import math

from torch import Tensor

from rnbench.data import Array
from rnbench.training.backends.numba.simd import kernel
from rnbench.training.losses import CORRELATION_KNEE, SQUARED_NORM_FLOOR

# The rows of a spectrum's reference vectors.
_TRUE = 0
_PEAK_WEIGHTS = 1
_UNIT_VECTOR = 2


@kernel
def _one_spectrum(terms: Array, gradients: Array, predicted: Array, references: Array, low: Array, span: Array) -> None:
    """Fill `terms` [3] and `gradients` [3, lines], from `references` [3, lines] and three vectors [lines]."""
    lines = len(predicted)
    mean = 0.0
    for line in range(lines):
        mean += low[line] + predicted[line] * span[line]
    mean /= lines

    squared_error = peak_error = projection = squared_norm = 0.0
    for line in range(lines):
        error = predicted[line] - references[_TRUE, line]
        centred = low[line] + predicted[line] * span[line] - mean
        squared_error += error * error
        peak_error += error * error * references[_PEAK_WEIGHTS, line]
        projection += centred * references[_UNIT_VECTOR, line]
        squared_norm += centred * centred
        peak_gradient = 2 * error * references[_PEAK_WEIGHTS, line]
        gradients[0, line] = error * (2 / lines)
        gradients[1, line] = peak_gradient
        gradients[2, line] = centred  # kept here for the last loop, which needs the finished sums

    inverse_norm = 1 / math.sqrt(squared_norm + SQUARED_NORM_FLOOR)
    correlation = projection * inverse_norm
    clamped = max(correlation, CORRELATION_KNEE)
    terms[0] = squared_error / lines
    terms[1] = peak_error
    terms[2] = 1 / clamped + (clamped - correlation) / CORRELATION_KNEE**2
    for line in range(lines):
        direction = correlation * inverse_norm * gradients[2, line] - references[_UNIT_VECTOR, line]
        gradients[2, line] = direction * span[line] * (inverse_norm / clamped**2)


@kernel
def _all_spectra(terms: Array, gradients: Array, prediction: Array, references: Array, low: Array, span: Array) -> None:
    """Call `_one_spectrum` for each target (microphone) of each sample of each fit (network).

    `terms` is [fits, spectra, 3], where spectra = batch * targets. `gradients` and `references` are
    [fits, spectra, 3, lines], `prediction` is [fits, batch, targets * lines], and `low` and `span` are
    [fits, 1, targets * lines].
    """
    fits, spectra, _, lines = gradients.shape
    targets = low.shape[2] // lines
    for fit in range(fits):
        for spectrum in range(spectra):
            sample = spectrum // targets
            target = spectrum % targets
            target_lines = slice(target * lines, (target + 1) * lines)
            _one_spectrum(
                terms[fit, spectrum],
                gradients[fit, spectrum],
                prediction[fit, sample, target_lines],
                references[fit, spectrum],
                low[fit, 0, target_lines],
                span[fit, 0, target_lines],
            )


def einn_terms(*tensors: Tensor) -> None:
    """Compute the terms and gradients of all spectra. It takes the arguments of `_all_spectra`, as CPU tensors."""
    _all_spectra(*(tensor.numpy() for tensor in tensors))
