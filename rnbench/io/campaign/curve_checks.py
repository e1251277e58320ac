"""Checks that a curve from a file is complete and has a usable axis, before it is converted to levels.

Each check raises an `InputError` that names the faulty row or point.

A curve is one signal, spectrum or column. It has its values `y`, and its axis `x` in s or Hz (or m/s for a damper), if
the file gives one. `curve.declared.step` is the step according to the file's header. The manifest is the YAML file that
describes a test campaign.
"""

import math

import numpy as np

from rnbench.data import Array
from rnbench.io.axes import is_evenly_spaced
from rnbench.io.curves import Curve
from rnbench.utils.errors import InputError

# How far a time may lie from an even grid, as a fraction of a step. It lets rounded times pass, but not a missing
# sample, which puts some time about half a step or more from the grid.
_TIME_TOLERANCE = 0.35
# The relative difference allowed between a stated rate and the rate that the times give. It covers rounded times.
_RATE_TOLERANCE = 5e-3
# In seconds. It covers a header that prints the time step with six decimals.
_STEP_TOLERANCE = 1e-6
# In Hz. It is the highest rate that a manifest may state, and is far above any recording of sound or vibration.
_MAX_RATE = 1e7
# A rate this close to a whole number, relatively, is that number. Files print the time step to six digits, which
# turns 1,024 Hz into 1,024.0005.
_WHOLE_RATE_TOLERANCE = 2e-5


def check_finite(curve: Curve, values: Array) -> None:
    """Refuse a blank or a text among `values`, which has one entry for each point of the curve."""
    is_finite = np.isfinite(values)
    if not is_finite.all():
        raise InputError(f"Its {curve.location_of_point(is_finite.argmin())} is blank or not a number. Correct it.")


def checked_axis(curve: Curve) -> Array:
    """Return the axis of a curve that has one. It is refused unless it is complete and strictly increasing."""
    assert curve.x is not None
    check_finite(curve, curve.x)
    is_rising = np.diff(curve.x) > 0
    if not is_rising.all():
        point = is_rising.argmin() + 1
        raise InputError(
            f"Its axis repeats or goes back at {curve.location_of_point(point)} ({curve.x[point]:g}). "
            "Keep one curve in each column, or add a `channel` or `run` column that tells them apart."
        )
    return curve.x


def sample_rate(curve: Curve, stated_rate: float | None) -> float:
    """Return the sample rate of a time signal in Hz.

    Args:
        curve: The signal.
        stated_rate: The rate from the manifest or the file's header. It is required if the signal has no times, and
            is checked against the times or the header's time step.
    """
    if curve.x is not None:
        rate = _rate_from_times(curve, curve.x, stated_rate)
    else:
        assert stated_rate is not None
        rate = stated_rate
        step = curve.declared.step
        if step and abs(1 / rate - step) > _STEP_TOLERANCE:
            raise InputError(f"Its header gives a time step of {step:g} s, but {rate:g} Hz is stated. Correct `rate`.")
    if not 0 < rate <= _MAX_RATE:
        raise InputError(f"Its rate is {rate:g} Hz, which no recording has. Check the unit of its times.")
    if math.isclose(rate, round(rate), rel_tol=_WHOLE_RATE_TOLERANCE):
        return float(round(rate))
    return rate


def _rate_from_times(curve: Curve, times: Array, stated_rate: float | None) -> float:
    check_finite(curve, times)
    goes_back = times[1:] < times[:-1]
    if goes_back.any():
        raise InputError(f"Its times go back at {curve.location_of_point(goes_back.argmax() + 1)}. Keep one recording.")
    duration = float(times[-1] - times[0])
    # With a stated rate, the times may be printed too coarsely to be even.
    may_be_uneven = stated_rate and duration > 0
    if not may_be_uneven and (len(times) < 2 or not is_evenly_spaced(times, _TIME_TOLERANCE)):
        # The second difference is largest where the step changes most. Its entry i ends at the time i + 2.
        largest_jump = np.abs(np.diff(times, 2)).argmax() + 2 if len(times) > 2 else 0
        raise InputError(
            f"Its times are not evenly spaced (see {curve.location_of_point(largest_jump)}). "
            "Restore the missing samples or, if the times are only rounded, state `rate`."
        )
    rate = (len(times) - 1) / duration
    if stated_rate and not math.isclose(stated_rate, rate, rel_tol=_RATE_TOLERANCE):
        raise InputError(f"Its times give a rate of {rate:g} Hz, but {stated_rate:g} Hz is stated. Correct `rate`.")
    return stated_rate or rate
