"""Combines the fitted model with the Gaussian process, and calibrates the result, both on held-out builds.

The fitted model has learnt from the sensors, and often from the phase between them, so it usually predicts better than
a Gaussian process that sees only the microphone. But it has no uncertainty of its own, and knows nothing of drift or
families (the nuisance effects). The combined prediction is a stacked regression:

    spectrum = process + weight(f) (model - process - absorbed (naive - process))

Here `process` is the Gaussian process, and `naive` is the same without nuisance effects. Their difference is what a
regression wrongly puts down to the parts, and `absorbed` is the share of that mistake that the model has made. The
fitted model knows nothing of prior data either, so `model` includes what the prior data adds to the Gaussian process.

A build is one prototype, and a family is a group of related builds, such as those of one donor car. The signal, or true
spectrum, is what belongs to the design, and the noise is the scatter of builds and measurements about it. Spectra are
compared in units of `basis.line_sd`, which is each line's standard deviation between the builds.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from rnbench.data import Array
from rnbench.surrogate.posterior.basis import CosineBasis, smooth


class Estimate(NamedTuple):
    """The centre and the spread of a weight, either as numbers or at each line."""

    centre: Array | float
    sd: Array | float


# Both weights are kept from 0 to 1. The prior leans to the model, because the comparison is unfair to it: unlike the
# model, the Gaussian process has learnt its hyperparameters from the held-out builds too.
WEIGHT_PRIOR = Estimate(1.1, 0.15)
LOCAL_WEIGHT_SD = 0.12  # of the weight at one line, about the weight for the whole spectrum
ABSORBED_PRIOR = Estimate(0.4, 0.3)
# The weight and the error are estimated in a Gaussian window with this standard deviation. It spans a few resonances.
_WINDOW_HZ = 20.0
# The noise is only estimated, so it is never trusted to explain all of the held-out error. The error of the signal
# keeps at least this share of what it would get if signal and noise were scaled by the same factor.
_MIN_SIGNAL_SHARE = 0.3
# The weights' priors are Student's t distributions. Their heavy tails let clear evidence overrule them, as it must for
# a model that has learnt nothing.
_PRIOR_DEGREES_OF_FREEDOM = 3
_SLOPE_STEP = 0.005
_SLOPES = np.arange(-0.5, 1.75, _SLOPE_STEP)[:, None]  # The posterior of a weight is computed on this grid.
_EPSILON = 1e-30


class HeldOut(NamedTuple):
    """Spectra in dB of builds that were left out of training, each [builds, lines], and two variances.

    Attributes:
        measured: The measurements, minus the nuisance effects that the other builds predict for them.
        process: The prediction of the Gaussian process.
        naive: Its prediction without nuisance effects.
        from_sources: What the sources of prior data have added to the `process`. It is zero without any.
        model: The fitted model's prediction after `with_gain_from_sources`, or None if the model is not used.
        signal_variance: The mean posterior variance of the true spectra, in units of the basis's `line_sd` squared.
        noise_variance: The mean variance of the measurements about the true spectra, in the same units.
    """

    measured: Array
    process: Array
    naive: Array
    from_sources: Array
    model: Array | None
    signal_variance: float
    noise_variance: float


class Stacking(NamedTuple):
    """The weights of the combination, as in the module's equation."""

    weight: Estimate
    absorbed: Estimate

    def combine(self, process: Array, naive: Array, model: Array | None) -> Array:
        """Return the combined prediction. All spectra are [..., lines]."""
        if model is None:
            return process
        return np.asarray(process + self.weight.centre * (model - process - self.absorbed.centre * (naive - process)))


WITHOUT_MODEL = Stacking(Estimate(0.0, 0.0), Estimate(0.0, 0.0))


class Calibration(NamedTuple):
    """Factors on the standard deviations of the Gaussian process, so that they match the held-out errors.

    Attributes:
        signal: The factor on the uncertainty of a true spectrum.
        noise: The factor on the noise of a measurement.
        profile: A further factor on both at each line, with a root mean square of one.
        unexplained: The error of a true spectrum, as a fraction of how much true spectra differ. It is at most one.
    """

    signal: float
    noise: float
    profile: Array
    unexplained: float


def with_gain_from_sources(model: Array, process: Array, from_sources: Array) -> Array:
    """Add to the fitted model's spectra what the sources of prior data add to the process, all [..., lines].

    The model and the sources both correct the process that has no sources. If their corrections have the same shape
    along frequency, they have found the same effect, and adding both would count it twice. So the sources' correction
    is reduced by the share of it that the model's explains: their squared cosine similarity, if the cosine is positive.
    """
    correction = model - (process - from_sources)
    norms = np.linalg.norm(correction, axis=-1) * np.linalg.norm(from_sources, axis=-1)
    cosine = np.sum(correction * from_sources, axis=-1) / (norms + _EPSILON)
    return np.asarray(model + (1 - cosine.clip(0)[..., None] ** 2) * from_sources)


def fit_stacking(held_out: HeldOut, basis: CosineBasis) -> Stacking:
    """Estimate the weight for the whole spectrum, then the absorbed share, and then the weight at each line."""
    if held_out.model is None:
        return WITHOUT_MODEL
    # With each spectrum taken relative to the process, the module's equation is a regression:
    # residual = weight (model_difference - absorbed mistake).
    residual, model_difference, mistake = (
        (spectra - held_out.process) / basis.line_sd for spectra in (held_out.measured, held_out.model, held_out.naive)
    )
    # A model that hardly responds to the design would only dilute the effects that the Gaussian process has found.
    model_variance, process_variance = (
        np.var((spectra - held_out.from_sources) / basis.line_sd, axis=0).mean()
        for spectra in (held_out.model, held_out.process)
    )
    responsiveness = min(1.0, model_variance / (process_variance + _EPSILON))
    # The model can only explain the share of the process's error that the prior data has left.
    residual_without_sources = residual + held_out.from_sources / basis.line_sd
    share_left = min(1.0, (np.sum(residual**2) + _EPSILON) / (np.sum(residual_without_sources**2) + _EPSILON))
    prior = Estimate(share_left * responsiveness * WEIGHT_PRIOR.centre, WEIGHT_PRIOR.sd)
    overall = _regress(residual, model_difference - ABSORBED_PRIOR.centre * mistake, prior)
    absorbed = _regress(overall.centre * model_difference - residual, overall.centre * mistake, ABSORBED_PRIOR)
    local_prior = Estimate(overall.centre, LOCAL_WEIGHT_SD)
    weight = _regress(residual, model_difference - absorbed.centre * mistake, local_prior, basis.freq)
    return Stacking(weight, absorbed)


def calibrate(errors: Array, held_out: HeldOut, basis: CosineBasis, borrowed_builds: int) -> Calibration:
    """Scale the variances so that they add up to the mean squared held-out error of the combined prediction.

    A better prediction cannot lower the noise of a measurement, so the difference goes to the signal.

    Args:
        errors: The held-out errors in dB, [builds, lines].
        held_out: The variances that the Gaussian process expects.
        basis: The basis, whose `line_sd` is the unit of those variances.
        borrowed_builds: The expected variance counts as the squared error of this many further builds.
    """
    expected = held_out.signal_variance + held_out.noise_variance
    squares = np.sum((errors / basis.line_sd) ** 2, axis=0) + borrowed_builds * expected
    squared_errors = squares / (len(errors) + borrowed_builds) + _EPSILON
    total = float(squared_errors.mean())
    proportional_signal = total * held_out.signal_variance / expected
    signal = max(total - held_out.noise_variance, _MIN_SIGNAL_SHARE * proportional_signal)
    noise = total - signal
    # In these units the measured spectra have a variance of one, and the true spectra have all of it but the noise.
    unexplained = np.sqrt(signal / max(1 - noise, signal))
    return Calibration(
        signal=float(np.sqrt(signal / held_out.signal_variance)),
        noise=float(np.sqrt(noise / held_out.noise_variance)),
        profile=np.sqrt(smooth(squared_errors, basis.freq, _WINDOW_HZ) / total),
        unexplained=float(unexplained),
    )


def _regress(y: Array, x: Array, prior: Estimate, freq: Array | None = None) -> Estimate:
    """Return the posterior of the slope of y against x, both [builds, lines], with its median kept from 0 to 1.

    The errors of one build's lines are correlated, so the standard error comes from a jackknife over the builds. With
    the lines `freq`, there is a slope for the window around each line. Otherwise there is one for all.
    """
    if freq is None:
        xx, xy = (products.mean(axis=1, keepdims=True) for products in (x * x, x * y))
    else:
        xx, xy = (smooth(products, freq, _WINDOW_HZ) for products in (x * x, x * y))
    slope = xy.sum(axis=0) / (xx.sum(axis=0) + _EPSILON)
    slopes_without_one = (xy.sum(axis=0) - xy) / (xx.sum(axis=0) - xx + _EPSILON)
    variance = (len(x) - 1) * slopes_without_one.var(axis=0)
    # If x is zero, or there is only one build, the precision is zero and the prior decides alone.
    precision = (xx.sum(axis=0) > _EPSILON) * (len(x) > 1) / (variance + _SLOPE_STEP**2)
    squared_t = ((_SLOPES - prior.centre) / prior.sd) ** 2
    log_prior = -(_PRIOR_DEGREES_OF_FREEDOM + 1) / 2 * np.log1p(squared_t / _PRIOR_DEGREES_OF_FREEDOM)
    posterior = softmax(log_prior - precision * (_SLOPES - slope) ** 2 / 2, axis=0)
    median = _SLOPES[np.argmax(posterior.cumsum(axis=0) >= 0.5, axis=0), 0]
    return Estimate(median.clip(0, 1), np.sqrt(np.sum(posterior * (_SLOPES - median) ** 2, axis=0)))
