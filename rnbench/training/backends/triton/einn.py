"""The GPU kernel for the three terms of the EINN loss and their gradients.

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
    1 / k + (k - r) / CORRELATION_KNEE^2      -span * (u - r c / |c|) / (|c| k^2)

p is 1 / m at the m lines (frequencies) that are at or next to one of the true spectrum's (up to) five highest peaks,
and 0 elsewhere. u is the true spectrum in the data's unit, minus its mean and divided by its norm, or 0 if it is flat.

In that unit the prediction is a + b x, with one a and b for each line. With s the largest norm of the target's
centred training spectra, the kernel gets the following. They give the same r, and let float32 suffice in any unit.

    low = (a - mean(a)) / s
    span = b / s

The third term is 1 / r, continued along its tangent below `CORRELATION_KNEE` to avoid the pole at zero.
`SQUARED_NORM_FLOOR` keeps r finite for a flat prediction.

A Triton launch runs a grid of programs in parallel. A tensor argument arrives as a pointer to its first value, and
`tl.load(pointers, mask, 0.0)` gives zero wherever the mask is false.
"""

import triton
import triton.language as tl
from torch import Tensor

from rnbench.training import losses

# A kernel can read a global only if it is a `constexpr`.
_CORRELATION_KNEE = tl.constexpr(losses.CORRELATION_KNEE)
_SQUARED_NORM_FLOOR = tl.constexpr(losses.SQUARED_NORM_FLOOR)


@triton.jit
def _einn_kernel(
    terms: tl.tensor,
    gradients: tl.tensor,
    prediction: tl.tensor,
    references: tl.tensor,
    low: tl.tensor,
    span: tl.tensor,
    TARGETS: tl.constexpr,
    LINES: tl.constexpr,
    PADDED_LINES: tl.constexpr,
) -> None:
    """Compute one spectrum in each program of a grid [spectra, fits]. Triton needs a power of two as block size."""
    fit = tl.program_id(1).to(tl.int64)
    lines = tl.arange(0, PADDED_LINES)
    spectrum = fit * tl.num_programs(0) + tl.program_id(0)  # counted over all fits
    in_bounds = lines < LINES
    # `references` and `gradients` have three rows for each spectrum. These offsets are those of the first row.
    offsets = spectrum * 3 * LINES + lines
    # `low` and `span` have one row for each fit and target, which all samples share.
    scaling_offsets = (fit * TARGETS + spectrum % TARGETS) * LINES + lines

    predicted = tl.load(prediction + spectrum * LINES + lines, in_bounds, 0.0)
    spans = tl.load(span + scaling_offsets, in_bounds, 0.0)
    error = predicted - tl.load(references + offsets, in_bounds, 0.0)
    peak_weights = tl.load(references + offsets + LINES, in_bounds, 0.0)
    unit_vector = tl.load(references + offsets + 2 * LINES, in_bounds, 0.0)

    unscaled = tl.load(low + scaling_offsets, in_bounds, 0.0) + predicted * spans
    centred = tl.where(in_bounds, unscaled - tl.sum(unscaled) / LINES, 0.0)
    inverse_norm = 1 / tl.sqrt_rn(tl.sum(centred * centred) + _SQUARED_NORM_FLOOR)
    correlation = tl.sum(centred * unit_vector) * inverse_norm
    clamped = tl.maximum(correlation, _CORRELATION_KNEE)

    tl.store(terms + 3 * spectrum, tl.sum(error * error) / LINES)
    tl.store(terms + 3 * spectrum + 1, tl.sum(error * error * peak_weights))
    tl.store(terms + 3 * spectrum + 2, 1 / clamped + (clamped - correlation) / (_CORRELATION_KNEE * _CORRELATION_KNEE))
    tl.store(gradients + offsets, 2 * error / LINES, in_bounds)
    tl.store(gradients + offsets + LINES, 2 * error * peak_weights, in_bounds)
    correlation_gradient = (unit_vector - correlation * inverse_norm * centred) * inverse_norm * spans
    tl.store(gradients + offsets + 2 * LINES, -correlation_gradient / (clamped * clamped), in_bounds)


def einn_terms(
    terms: Tensor, gradients: Tensor, prediction: Tensor, references: Tensor, low: Tensor, span: Tensor
) -> None:
    """Compute the terms and gradients of all spectra: one for each target (microphone) of each sample of a minibatch.

    All tensors are float32. They must be contiguous, because the kernel computes addresses from the shapes alone.

    Args:
        terms: Output, [fits, spectra, 3], where a fit is one network and spectra = batch * targets.
        gradients: Output, [fits, spectra, 3, lines].
        prediction: The scaled predictions x, [fits, batch, targets * lines].
        references: The vectors y, p and u, [fits, spectra, 3, lines].
        low: The offset of the scaling, [fits, 1, targets * lines].
        span: The factor of the scaling, [fits, 1, targets * lines].
    """
    fits, spectra, _, lines = gradients.shape
    targets = low.shape[2] // lines
    padded_lines = triton.next_power_of_2(lines)
    _einn_kernel[spectra, fits](terms, gradients, prediction, references, low, span, targets, lines, padded_lines)
