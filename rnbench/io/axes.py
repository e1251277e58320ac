"""Tests of whether numbers can be an axis, and whether they are the axis that a header describes."""

from dataclasses import dataclass

import numpy as np

from rnbench.data import Array
from rnbench.utils.errors import InputError

BAND_NUMBERS = "Its axis may hold the numbers of octave bands, labelled as Hz. If so, export their centres."

_SECONDS_PER_DAY = 86_400
_MATLAB_DAY_NUMBERS = (719_529, 767_011)  # `datenum` of 1 January 1970 and of 1 January 2100


@dataclass(frozen=True)
class DeclaredAxis:
    """What a header says of an axis. `start` and `step` are in s or Hz."""

    start: float | None = None
    step: float | None = None
    size: int | None = None

    def check(self, x: Array | None, points: int) -> None:
        """Refuse a curve of this many points if its axis `x` is not the one described."""
        fix = "Export it again or, if rows were taken out on purpose, correct its header."
        if self.size is not None and points != self.size:
            raise InputError(f"Its header declares {self.size:,} points, but it holds {points:,}. {fix}")
        if x is None or len(x) < 2 or not np.isfinite(x[[0, -1]]).all():
            return
        # Headers round their numbers, and give octave bands their exact centres where the rows have nominal ones.
        step = (x[-1] - x[0]) / (len(x) - 1)
        if self.step is not None and not abs(step - self.step) <= 0.01 * abs(self.step) + 5e-7:
            raise InputError(f"Its header declares a step of {self.step:g}, but its axis has one of {step:g}. {fix}")
        if self.start is not None and abs(x[0] - self.start) > 0.25 * abs(x[1] - x[0]) + 1e-5 * abs(x[0]):
            raise InputError(f"Its header declares a start at {self.start:g}, but its axis starts at {x[0]:g}. {fix}")


def is_even(x: Array, tolerance: float = 0.1) -> bool:
    """Whether the values rise in equal steps, to within `tolerance` of a step, since files round their axes."""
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
    for step in (1 / rate, mean_step) if rate else (mean_step,):
        even_seconds: Array = seconds[0] + step * np.arange(len(seconds))
        if np.abs(even_seconds - seconds).max() <= 1.5 * resolution:
            return even_seconds
    return seconds


def is_ordered(values: Array) -> bool:
    """Whether nearly all steps go one way. An axis with a faulty row does, and a measurement does not."""
    finite = values[np.isfinite(values)]
    rises, falls = (finite[1:] > finite[:-1]).sum(), (finite[1:] < finite[:-1]).sum()
    return bool(max(rises, falls) > 9 * min(rises, falls))


def is_ramp(values: Array) -> bool:
    """Whether the values rise evenly, as times do and no signal does."""
    return len(values) >= 8 and bool(values[0] <= values[1] <= values[2] <= values[3]) and is_even(values * 1.0, 0.51)


def counts_rows(values: Array) -> bool:
    """Whether the values are consecutive whole numbers, as those of an index are."""
    finite = values[np.isfinite(values)]
    return bool(len(finite) > 1 and finite[0] % 1 == 0 and (np.diff(finite) == 1).all())


def may_number_bands(x: Array) -> bool:
    """Whether frequencies are just 0, 1, 2 and so on, and as few as octave bands are."""
    return 1 < len(x) < 64 and x[0] in (0, 1) and counts_rows(x)
