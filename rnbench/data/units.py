"""What a channel's unit means. Its label is parsed here, once, and nothing else looks at the spelling."""

import re
import unicodedata
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np

from rnbench.data import unit_labels
from rnbench.utils.arrays import Array

HIGHEST_LEVEL = 300.0  # dB, whatever the reference


@dataclass(frozen=True)
class Unit:
    stated: bool = False
    decibel: bool = False
    quantity: str = ""
    weighting: str = "none"
    per_hertz: bool = False
    # What one of it, or 0 dB, stands for. Equal for two spellings of one unit, and empty for a bare "dB".
    reference: str = ""
    size: float = field(default=1.0, compare=False)  # the same in SI units, if its quantity is known

    def agrees_with(self, other: "Unit") -> bool:
        """Whether values in both can be compared. What either leaves unsaid is taken on trust."""
        same_reference = self.reference == other.reference or not (self.reference and other.reference)
        alike = (self.decibel, self.weighting) == (other.decibel, other.weighting) and same_reference
        return alike or not (self.stated and other.stated)


@lru_cache(maxsize=1024)
def parse_unit(label: str) -> Unit:
    """The meaning of a label such as "N/mm", "dBA" or "dB re 20 uPa". An unknown one stands only for itself."""
    spelling = "".join(unicodedata.normalize("NFKC", label).replace("μ", "u").split())
    if not (facts := unit_labels.parse(label)):
        return Unit(bool(spelling), decibel=spelling.lower().startswith("db"), reference=spelling)
    size, spectrum = facts.get("db_reference") or facts.get("unit"), facts.get("spectrum", "")
    unknown = re.sub(r"^\D*", "", spelling)  # as the "1V" of "dB re 1 V"
    reference = f"{size.factor:.5g} {size.quantity} {spectrum} {facts.get('scaling', 'rms')}" if size else unknown
    quantity, weighting = size.quantity if size else "", facts.get("weighting", "none")
    is_density = spectrum in ("psd", "asd")
    return Unit(True, facts["decibel"], quantity, weighting, is_density, reference, size.factor if size else 1.0)


def could_be_levels(values: Array) -> bool:
    """Whether these could be in dB. Amplitudes are huge, tiny, or positive and mostly far below their peak."""
    values = values[~np.isnan(values)]
    peak = np.abs(values).max()
    amplitudes = values.min() >= 0 and np.median(values) < max(3, peak / 10)
    return bool(0.5 < peak < HIGHEST_LEVEL and not amplitudes)
