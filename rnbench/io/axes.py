"""Tests whether numbers can be the time or frequency axis of a curve, and whether they agree with a file's header.

The readers of formats use these tests to tell axes, row numbers and measurements apart.

A curve is one signal, spectrum or column of a file.
"""

from dataclasses import dataclass

import numpy as np

from rnbench.data import Array
from rnbench.utils.errors import InputError

BAND_NUMBERS_WARNING = "Its axis may hold the numbers of octave bands, labelled as Hz. If so, export their centres."

_SECONDS_PER_DAY = 86_400
_MATLAB_DAY_NUMBERS = (719_529, 767_011)  # `datenum` of 1 January 1970 and of 1 January 2100

# Headers round their numbers, and give octave bands their exact centres where the rows have nominal ones. So an axis
# may differ from its header by these amounts.
_STEP_TOLERANCE = 0.01  # as a share of the step
_STEP_ROUNDING = 5e-7  # in s or Hz: the rounding error of a number with six decimals
_START_TOLERANCE = 0.25  # as a share of the first step
_START_ROUNDING = 1e-5  # as a share of the start

# An axis has over this many steps in one direction for each in the other. It allows one faulty row in about ten.
_ORDERED_STEP_RATIO = 9
# Fewer values than this could rise evenly by chance.
_MIN_RAMP_LENGTH = 8
# In steps. It is just over a half, which allows for times that were rounded to a whole step.
_RAMP_TOLERANCE = 0.51
# An axis of consecutive numbers that is this long or longer is taken for frequencies, not for the numbers of bands.
_TOO_MANY_BANDS = 64


@dataclass(frozen=True)
class DeclaredAxis:
    """What a file's header says about an axis. Anything that it does not say is None.

    Attributes:
        start: The first value, in s or Hz.
        step: The distance between values, in s or Hz.
        size: The number of points.
    """

    start: float | None = None
    step: float | None = None
    size: int | None = None

    def check(self, x: Array | None, points: int) -> None:
        """Refuse a curve that contradicts the header.

        Args:
            x: The curve's axis in s or Hz, [points], or None if the file has no column for it.
            points: The number of values in the curve.
        """
        fix = "Export it again or, if rows were taken out on purpose, correct its header."
        if self.size is not None and points != self.size:
            raise InputError(f"Its header declares {self.size:,} points, but it holds {points:,}. {fix}")
        if x is None or len(x) < 2 or not np.isfinite(x[[0, -1]]).all():
            return
        step = (x[-1] - x[0]) / (len(x) - 1)
        if self.step is not None and not abs(step - self.step) <= _STEP_TOLERANCE * abs(self.step) + _STEP_ROUNDING:
            raise InputError(f"Its header declares a step of {self.step:g}, but its axis has one of {step:g}. {fix}")
        start_tolerance = _START_TOLERANCE * abs(x[1] - x[0]) + _START_ROUNDING * abs(x[0])
        if self.start is not None and abs(x[0] - self.start) > start_tolerance:
            raise InputError(f"Its header declares a start at {self.start:g}, but its axis starts at {x[0]:g}. {fix}")


def is_evenly_spaced(x: Array, tolerance: float = 0.1) -> bool:
    """Return whether the values rise in equal steps, to within `tolerance` of a step, since files round their axes."""
    step = (x[-1] - x[0]) / (len(x) - 1)
    return bool(step > 0 and np.abs(x - (x[0] + step * np.arange(len(x)))).max() <= tolerance * step)


def times_in_seconds(times: Array, rate: float | None = None) -> Array:
    """Convert absolute times, given as MATLAB day numbers, to seconds since midnight. Other times are unchanged.

    Args:
        times: The times of a signal, [samples]. They are day numbers if they lie in this era and span less than 1.
        rate: The sample rate in Hz that the file states, if any. It is used only if the times agree with it.
    """
    earliest, latest = _MATLAB_DAY_NUMBERS
    if len(times) < 2 or not (earliest < times[0] < latest and 0 < times[-1] - times[0] < 1):
        return times
    seconds: Array = (times - np.floor(times[0])) * _SECONDS_PER_DAY
    # A day number resolves only 10 microseconds, so the even steps of a fast signal must be restored.
    resolution = np.spacing(times[0]) * _SECONDS_PER_DAY
    mean_step = (seconds[-1] - seconds[0]) / (len(seconds) - 1)
    # Each time, including the first, is rounded by up to half the resolution. The factor 1.5 leaves a margin on that.
    for step in (1 / rate, mean_step) if rate else (mean_step,):
        even_seconds: Array = seconds[0] + step * np.arange(len(seconds))
        if np.abs(even_seconds - seconds).max() <= 1.5 * resolution:
            return even_seconds
    return seconds


def is_ordered(values: Array) -> bool:
    """Return whether nearly all steps go one way, as those of an axis with a faulty row do and a signal's do not."""
    finite = values[np.isfinite(values)]
    rises = (finite[1:] > finite[:-1]).sum()
    falls = (finite[1:] < finite[:-1]).sum()
    return bool(max(rises, falls) > _ORDERED_STEP_RATIO * min(rises, falls))


def is_ramp(values: Array) -> bool:
    """Return whether the values rise evenly, as times do and no signal does."""
    if len(values) < _MIN_RAMP_LENGTH:
        return False
    # The first values rule out most signals, without a pass over all samples.
    starts_rising = bool(values[0] <= values[1] <= values[2] <= values[3])
    # Multiplying by 1.0 converts integer samples to floats, whose differences cannot overflow.
    return starts_rising and is_evenly_spaced(values * 1.0, _RAMP_TOLERANCE)


def is_row_index(values: Array) -> bool:
    """Return whether the values are consecutive whole numbers, as those of an index column are."""
    finite = values[np.isfinite(values)]
    return bool(len(finite) > 1 and finite[0] % 1 == 0 and (np.diff(finite) == 1).all())


def may_be_band_numbers(x: Array) -> bool:
    """Return whether a frequency axis is a short count from 0 or 1, and so may hold the numbers of octave bands."""
    return 1 < len(x) < _TOO_MANY_BANDS and x[0] in (0, 1) and is_row_index(x)
