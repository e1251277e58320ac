"""Drafts a manifest's `frequencies`: the range of road noise, as far as every usable channel covers it.

A draft is a proposed manifest, the YAML file that tells `rnbench import` how to read a folder of measurements. Its
`frequencies` are the centres of the dataset's spectral lines. An `Extent` describes one signal or spectrum, in Hz: it
spans `start` to `stop`, and has no missing values from `usable_start` to `usable_stop`. Its `finest_step` is
one over a signal's duration, and zero for a spectrum. Only a spectrum in bands, such as third octaves, has
`band_centres`. `is_dead` marks the curve of a dead sensor.

A curve is one signal, spectrum or column of a file. A channel's `fault` says why it cannot be used, or is empty.
"""

import math

from rnbench.io.draft.channels import DraftChannel
from rnbench.io.draft.yaml_lines import fill_in_line, key_line
from rnbench.io.extents import Extent

# The default lines include the bands of boom, rumble and tyre cavity noise, which span 20 to 250 Hz.
_DEFAULT_START_HZ = 20.0
_DEFAULT_STOP_HZ = 300.0
_DEFAULT_STEP_HZ = 2.0
# The share by which a band's centre may lie outside that range. It admits the third octaves from 20 to 315 Hz.
_BAND_MARGIN = 0.06
# The most steps that are drafted for files outside the default range. More would make a larger dataset.
_MAX_STEPS = 1000
# Keeps a resolution such as 2.0000000001 Hz from being rounded up to 3 Hz.
_ROUNDING_ERROR_HZ = 1e-9


def frequencies_line(channels: list[DraftChannel]) -> str:
    """Write the key `frequencies`, with a comment that says which frequencies of the files are cut off."""
    usable = [channel for channel in channels if not channel.fault]
    # If none is usable, all are taken, because they may become usable once the user has completed the draft.
    extents = [assigned.extent for channel in usable or channels for assigned in channel.curves]
    extents = [extent for extent in extents if not extent.is_dead]
    centres = _shared_band_centres(extents)
    if len(centres) > 1:
        return key_line("frequencies", str(centres), _cut_off_comment(centres[0], centres[-1], extents))

    # The step is a whole number of hertz, and no finer than the shortest signal can resolve.
    step = max([_DEFAULT_STEP_HZ, *(math.ceil(extent.finest_step - _ROUNDING_ERROR_HZ) for extent in extents)])
    lowest, highest = _shared_range(extents, step)
    start = max(_DEFAULT_START_HZ, math.ceil(lowest))
    stop = math.floor(min(_DEFAULT_STOP_HZ, highest))
    if stop - start < step:
        # The files hardly overlap the default range, so their own range is used.
        start = max(step, math.ceil(lowest))
        stop = math.floor(min(highest, lowest + _MAX_STEPS * step))
    if stop - start < step:
        hint = "the channels share no range. Leave some out, then give {start, stop, step} in Hz"
        return fill_in_line("frequencies", hint)
    grid = f"{{start: {start:g}, stop: {stop:g}, step: {step:g}}}"
    return key_line("frequencies", grid, _cut_off_comment(start, stop, extents))


def _shared_band_centres(extents: list[Extent]) -> list[float]:
    """Return the centres in Hz of the coarsest bands that all curves cover. There are none unless all have bands."""
    if not extents or not all(extent.band_centres for extent in extents):
        return []
    lowest = max(extent.usable_start for extent in extents)
    highest = min(extent.usable_stop for extent in extents)
    coarsest = min({extent.band_centres for extent in extents}, key=len)
    centres = [centre for centre in coarsest if lowest <= centre <= highest and centre > 0]
    road_noise_start = (1 - _BAND_MARGIN) * _DEFAULT_START_HZ
    road_noise_stop = (1 + _BAND_MARGIN) * _DEFAULT_STOP_HZ
    road_noise_centres = [centre for centre in centres if road_noise_start <= centre <= road_noise_stop]
    return road_noise_centres if len(road_noise_centres) > 1 else centres


def _shared_range(extents: list[Extent], step: float) -> tuple[float, float]:
    """Return the lowest and the highest centre in Hz that a line of this width may have.

    A line extends half a step to each side of its centre, and must not include a missing value of any curve.
    """
    starts = []
    stops = []
    for extent in extents:
        has_gap_below = extent.usable_start > extent.start
        has_gap_above = extent.usable_stop < extent.stop
        starts.append(extent.usable_start + step / 2 if has_gap_below else extent.usable_start)
        stops.append(extent.usable_stop - step / 2 if has_gap_above else extent.usable_stop)
    return max(starts, default=0.0), min(stops, default=math.inf)


def _cut_off_comment(start: float, stop: float, extents: list[Extent]) -> str:
    lowest = min((extent.start for extent in extents), default=start)
    highest = max((extent.stop for extent in extents), default=stop)
    # An infinite `stop` means that a signal's sample rate is not known.
    if highest == math.inf:
        return "Hz. Only this range is kept, and it must lie below half the sample rate"
    if lowest < start or highest > stop:
        return f"Hz. The files cover {lowest:.5g} to {highest:.5g} Hz, and what lies outside this range is cut off"
    return "Hz"
