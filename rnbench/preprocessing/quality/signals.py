"""Faults of a recording that its spectrum no longer shows: clipping, dropouts and dead channels.

The import of measurement files checks every time signal. It detects dead channels itself, in `io/campaign/runs.py`, so
only their message is here. `exclude` is a key of the manifest, the YAML file that describes the files to import.

Here, a sample is one value of a time signal, and a plateau is a sequence of equal samples. A `Finding` holds the kind
of check and a message for the user.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from rnbench.data import Array
from rnbench.preprocessing.quality.finding import Finding
from rnbench.utils.names import join_names

# The smallest share of the samples that is reported. Clipping this share of normal noise adds distortion at -42 dB.
_SMALLEST_SHARE = 0.001
# Values this close, as a share of the signal's range, count as equal. It covers rounding in scaled exports.
_TOLERANCE = 1e-4
# Fewer equal samples occur by chance in a short, coarsely quantised signal.
_MIN_CLIPPED_SAMPLES = 10
# An unclipped sine has up to 1 / (sqrt(2) - 1) = 2.4 times as many samples at its peak as at the next value.
_PILE_UP_RATIO = 4
# Quantisation holds a slow signal constant too, but then the plateaus nearby are of a similar length.
_PLATEAU_RATIO = 16
# A plateau is compared with this many plateaus on either side. More give fewer false alarms, but hide close dropouts.
_NEIGHBOURS = 32

# For each check: what was found, and what it means for the user.
_MESSAGES = {
    "dead": ("Dead channel (constant or blank)", "It is treated as missing. Check the sensor and its cable."),
    "clipping": (
        "Clipping (samples stuck at the highest or lowest value)",
        "Clipping lowers the peaks of a spectrum and raises its quiet lines. "
        "Record again with a larger input range, or leave the runs out with `exclude`.",
    ),
    "dropout": (
        "Dropout (the signal stays constant for a time)",
        "A dropout lowers the level and spreads power to quiet lines. "
        "Export only the intact part, or leave the runs out with `exclude`.",
    ),
}


class SignalFault(NamedTuple):
    """A fault of one signal: the `check` "dead", "clipping" or "dropout", and a `detail` that gives its size."""

    check: str
    detail: str = ""  # Such as "0.4 % of the samples". A dead channel has none.


def signal_faults(signal: Array, rate: float) -> Iterator[SignalFault]:
    """Detect clipping and dropouts.

    Args:
        signal: Finite samples in any unit, which are not all equal, [samples].
        rate: The sample rate in Hz.
    """
    signal = np.ascontiguousarray(signal)  # The channels of a WAV file are interleaved, which slows every pass.
    clipped = _clipped_samples(signal)
    clipped_share = np.count_nonzero(clipped) / len(signal)
    if clipped_share >= _SMALLEST_SHARE:
        yield SignalFault("clipping", f"{100 * clipped_share:.1f} % of the samples")

    starts, lengths = _long_plateaus(signal)
    # A plateau at a clipped value is part of the clipping.
    is_dropout = ~clipped[starts]
    lost = lengths[is_dropout].sum()
    if lost >= _SMALLEST_SHARE * len(signal):
        first = starts[is_dropout][0]
        yield SignalFault(
            "dropout", f"{lost / rate:.3g} s of {len(signal) / rate:.3g} s, first at {first / rate:.3g} s"
        )


def _clipped_samples(signal: Array) -> Array:
    """Mark the samples that pile up at the highest or the lowest value.

    The recorder's range is not used, because most formats do not state it and a sensor may saturate below it.
    """
    clipped = np.zeros(len(signal), dtype=bool)
    lowest = float(signal.min())
    highest = float(signal.max())
    tolerance = _TOLERANCE * (highest - lowest)
    for extreme in (lowest, highest):
        at_extreme = signal <= lowest + tolerance if extreme == lowest else signal >= highest - tolerance
        count = np.count_nonzero(at_extreme)
        # Zeros are a dropout, even in a signal whose offset makes zero its extreme.
        if count < _MIN_CLIPPED_SAMPLES or extreme == 0:
            continue
        # The count at the extreme is compared with the count at the next value that occurs.
        distances = np.abs(signal[~at_extreme] - extreme)
        if count > _PILE_UP_RATIO * np.count_nonzero(distances <= distances.min() + tolerance):
            clipped |= at_extreme
    return clipped


def _long_plateaus(signal: Array) -> tuple[Array, Array]:
    """Return the starts and lengths of the stretches of equal samples that are far longer than those around them."""
    changes = signal[1:] != signal[:-1]
    repeated_count = len(changes) - np.count_nonzero(changes)
    # With so few repeated samples no plateau can be long enough to report, so the search is skipped.
    if repeated_count < max(_PLATEAU_RATIO, _SMALLEST_SHARE * len(signal)) - 1:
        return np.empty(0, dtype=int), np.empty(0, dtype=int)
    from scipy.ndimage import maximum_filter1d

    starts = np.flatnonzero(np.r_[True, changes])
    lengths = np.diff(starts, append=len(signal))
    # Entry i of the filter's output is the maximum of the `_NEIGHBOURS` entries from i on.
    longest = maximum_filter1d(np.pad(lengths, _NEIGHBOURS), _NEIGHBOURS, origin=-(_NEIGHBOURS // 2), mode="constant")
    before = longest[: len(lengths)]
    after = longest[_NEIGHBOURS + 1 :][: len(lengths)]
    is_long = lengths >= _PLATEAU_RATIO * np.maximum(before, after)
    return starts[is_long], lengths[is_long]


def signal_findings(faults: Sequence[tuple[str, str, SignalFault]]) -> Iterator[Finding]:
    """Write one finding for each kind of fault, from the run, the channel and the fault of every recording."""
    for check, (title, advice) in _MESSAGES.items():
        locations = []
        for run, channel, fault in faults:
            if fault.check == check:
                detail = f" ({fault.detail})" if fault.detail else ""
                locations.append(f"{channel} in run {run}{detail}")
        if locations:
            yield Finding(check, f"{title}: {join_names(locations, 6, '; ')}. {advice}")
