"""The meaning of a channel's unit, in a form that can be compared. Other code uses this instead of the unit's spelling.

`unit_labels` parses the label. This module reduces the result to a `Unit`, which also exists for an unknown label.
"""

import re
import unicodedata
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np

from rnbench.data import unit_labels
from rnbench.utils.arrays import Array

# No plausible level in dB reaches this, whatever its reference. It is an amplitude ratio of 10^15.
HIGHEST_LEVEL = 300.0
# The two thresholds below tell levels from amplitudes in data without a unit. Raising them mistakes more levels near
# 0 dB for amplitudes, and lowering them mistakes more amplitudes for levels.
# The largest magnitude among levels in dB exceeds this.
_MIN_PEAK_LEVEL = 0.5
# The median of levels in dB that are all positive is at least this, and at least a tenth of their peak.
_MIN_MEDIAN_LEVEL = 3


@dataclass(frozen=True)
class Unit:
    """A parsed unit. Two spellings of the same unit are equal.

    Attributes:
        stated: Whether any unit was given.
        decibel: Whether values are levels in dB.
        quantity: What it measures, such as "pressure". It is empty if that is not known.
        weighting: The frequency weighting: "none", "A", "B" or "C".
        per_hertz: Whether values are a spectral density.
        reference: A text that says what a value of 1, or a level of 0 dB, stands for. It is empty for a bare "dB".
        size: What a value of 1, or a level of 0 dB, is in SI units. It is 1 if the quantity is not known. It is
            left out of comparisons, because `reference` holds it in a rounded form.
    """

    stated: bool = False
    decibel: bool = False
    quantity: str = ""
    weighting: str = "none"
    per_hertz: bool = False
    reference: str = ""
    size: float = field(default=1.0, compare=False)

    def agrees_with(self, other: "Unit") -> bool:
        """Return whether values in both units can be compared. A unit or reference that is not stated always agrees."""
        if not (self.stated and other.stated):
            return True
        if self.reference and other.reference and self.reference != other.reference:
            return False
        return self.decibel == other.decibel and self.weighting == other.weighting


@lru_cache(maxsize=1024)
def parse_unit(label: str) -> Unit:
    """Parse a label such as "N/mm", "dBA" or "dB re 20 uPa". An unknown label equals only its own spelling.

    `unit_labels.parse` lists the keys of the facts that are read here. A linear unit has a `quantity`, and its size in
    SI units as `factor`.
    """
    spelling = "".join(unicodedata.normalize("NFKC", label).replace("μ", "u").split())
    facts = unit_labels.parse(label)
    if not facts:
        return Unit(stated=bool(spelling), decibel=spelling.lower().startswith("db"), reference=spelling)

    spectrum = facts.get("spectrum", "")
    linear_unit = facts.get("db_reference") or facts.get("unit")
    if linear_unit:
        # Five digits make two spellings of one reference equal despite rounding. Amplitudes are RMS unless stated.
        reference = f"{linear_unit.factor:.5g} {linear_unit.quantity} {spectrum} {facts.get('scaling', 'rms')}"
    else:
        reference = re.sub(r"^\D*", "", spelling)  # Keep an unknown reference as it is, such as "1V" in "dB re 1 V".
    return Unit(
        stated=True,
        decibel=facts["decibel"],
        quantity=linear_unit.quantity if linear_unit else "",
        weighting=facts.get("weighting", "none"),
        per_hertz=spectrum in ("psd", "asd"),  # A power or an amplitude spectral density.
        reference=reference,
        size=linear_unit.factor if linear_unit else 1.0,
    )


def could_be_levels(values: Array) -> bool:
    """Return whether some spectra could be levels in dB. NaN values are ignored.

    Linear amplitudes are recognised by being very large, very small, or all positive and mostly far below their peak.
    """
    values = values[~np.isnan(values)]
    peak = np.abs(values).max()
    look_like_amplitudes = values.min() >= 0 and np.median(values) < max(_MIN_MEDIAN_LEVEL, peak / 10)
    return bool(_MIN_PEAK_LEVEL < peak < HIGHEST_LEVEL and not look_like_amplitudes)
