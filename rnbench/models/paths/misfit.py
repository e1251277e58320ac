"""Widens the parts' intervals by the misfit of the path model, and decides whether the parts can be ranked.

The model splits the signal at a target, which is usually a microphone, into three pieces:

    target = sum of the parts' contributions + unassigned sound + unexplained sound

The unassigned sound follows the sensors, but not the stiffness of any part. It arises where parts act in series, where
the body is flexible, or where a part is not listed. The unexplained sound is what remains, such as wind, or motion that
no sensor sees. The data cannot say which part either of them passed through, so each part's interval must allow for
both. Both are near zero if the model is right.

A part's signal is coherent with the unassigned sound, so their amplitudes may add or cancel. It is taken to be
incoherent with the unexplained sound, so only their powers can add. With the part's amplitude a, the variance v of its
estimate, and the normal quantile z of a 90 % interval:

    margin = sqrt(z^2 v + unassigned power)
    low    = max(a - margin, 0)
    high   = sqrt((a + margin)^2 + unexplained power)

The parts are ranked only if some part's `low`, squared, exceeds the unassigned plus the unexplained power. Otherwise a
part that looks silent could carry more than any part is known to.

This does not allow for two parts whose sounds cancel each other and that the model both misses, because nothing of them
reaches the target. A part is a bush, mount or damper, a sensor measures motion, and a column is a spectral line or a
band. All powers are linear, 10^(level / 10).
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from rnbench.data import Array

# Half the width of a 90 % interval of the normal distribution, in standard errors.
_INTERVAL_STANDARD_ERRORS = ndtri(0.95)
# Advice is given on the largest cause of uncertainty, and on any other that exceeds this fraction of the measured
# power. It changes no interval and no ranking.
_NOTABLE_FRACTION = 0.1

_UNASSIGNED_ADVICE = (
    "Much of the sound follows the sensors but no part's stiffness, as it does when parts act in series or the body is "
    "flexible. Add the table of any part that is missing. Accelerometers alone are unlikely to assign it: put force "
    "sensors at the parts that are bolted to the body, and measure the transfer functions from there."
)
_UNEXPLAINED_ADVICE = (
    "Much of the sound follows no measured path. Add a triaxial accelerometer on the wheel side of every mount on the "
    "body, including each subframe mount. What then remains is probably wind or airborne noise."
)
_ESTIMATION_ADVICE = (
    "The builds do not separate the parts well. Test more builds, in which the parts change separately."
)


@dataclass(frozen=True)
class PowerSplit:
    """The measured power of a target, and the pieces that the path model splits it into.

    Attributes:
        power: The contribution of each part, [parts, columns].
        amplitude_variance: The variance of the estimate of its square root, [parts, columns].
        unassigned: The power that follows the sensors but no part's stiffness, [columns].
        unexplained: The power that follows no path, [columns].
        total: The measured power, [columns].
    """

    power: Array
    amplitude_variance: Array
    unassigned: Array
    unexplained: Array
    total: Array

    def interval(self) -> tuple[Array, Array]:
        """Return the lower and the upper end of each part's power, both [parts, columns]."""
        amplitude = np.sqrt(self.power)
        margin = np.sqrt(_INTERVAL_STANDARD_ERRORS**2 * self.amplitude_variance + self.unassigned)
        return (amplitude - margin).clip(0) ** 2, (amplitude + margin) ** 2 + self.unexplained

    def can_rank(self) -> Array:
        """Return whether some part is known to be louder than the misfit, [columns]."""
        low, _ = self.interval()
        return np.asarray(low.max(axis=0) > self.unassigned + self.unexplained)

    def advice(self, column: int) -> list[str]:
        """Return what to measure so that the parts could be ranked in one column, with the most useful step first."""
        if self.can_rank()[column]:
            return []
        loudest = self.power[:, column].argmax()
        power_by_advice = {
            _UNASSIGNED_ADVICE: self.unassigned[column],
            _UNEXPLAINED_ADVICE: self.unexplained[column],
            _ESTIMATION_ADVICE: _INTERVAL_STANDARD_ERRORS**2 * self.amplitude_variance[loudest, column],
        }
        largest, *others = sorted(power_by_advice, key=lambda advice: -power_by_advice[advice])
        notable_power = _NOTABLE_FRACTION * self.total[column]
        return [largest, *(advice for advice in others if power_by_advice[advice] > notable_power)]
