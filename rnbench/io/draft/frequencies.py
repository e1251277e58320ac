"""Drafts a manifest's `frequencies`: the range of road noise, as far as every channel covers it."""

import math

from rnbench.io.draft.extents import Extent
from rnbench.io.draft.writing import blank, line

_START, _STOP, _STEP = 20.0, 300.0, 2.0


def frequencies_line(extents: list[Extent]) -> str:
    """The line of `frequencies` for curves of these extents. Its comment says what it cuts off."""
    low, high = max((e.low for e in extents), default=0.0), min((e.high for e in extents), default=math.inf)
    step = max([_STEP, *(math.ceil(extent.finest_step - 1e-9) for extent in extents)])
    if bands := {extent.bands for extent in extents if extent.bands}:
        centres = [centre for centre in min(bands, key=len) if low <= centre <= high and centre > 0]
        # The third octaves of road noise are those from 20 to 315 Hz.
        usual = [centre for centre in centres if 0.94 * _START <= centre <= 1.06 * _STOP]
        centres = usual if len(usual) > 1 else centres
        if len(centres) > 1 and all(extent.bands for extent in extents):
            return line("frequencies", str(centres), _comment(centres[0], centres[-1], extents))
    # A line reaches half a step to each side of its centre, and must not reach a blank.
    first = max((e.low + step / 2 if e.low > e.first else e.low for e in extents), default=low)
    last = min((e.high - step / 2 if e.high < e.last else e.high for e in extents), default=high)
    start, stop = max(_START, math.ceil(first)), math.floor(min(_STOP, last))
    if stop - start < step:
        start, stop = max(step, math.ceil(first)), math.floor(min(last, first + 1000 * step))
    if stop - start < step:
        return blank("frequencies", "the channels share no range. Leave some out, then give {start, stop, step} in Hz")
    return line("frequencies", f"{{start: {start:g}, stop: {stop:g}, step: {step:g}}}", _comment(start, stop, extents))


def _comment(start: float, stop: float, extents: list[Extent]) -> str:
    low, high = min((e.first for e in extents), default=start), max((e.last for e in extents), default=stop)
    if high == math.inf:
        return "Hz. Only this range is kept, and it must lie below half the sample rate"
    if low < start or high > stop:
        return f"Hz. The files cover {low:.5g} to {high:.5g} Hz, and what lies outside this range is cut off"
    return "Hz"
