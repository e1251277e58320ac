"""Formats the values that several commands print. A value is NaN if the measured prototypes cannot estimate it."""

import math
from collections.abc import Mapping
from typing import Any

from rnbench.decisions.whatif import CANNOT_TELL

# Format specifications. With "z", a negative value that rounds to zero loses its minus sign.
DECIBEL_CHANGE = "+z.2f"
PROBABILITY = ".0%"
MARGIN = "+z.1f"  # For a limit curve minus the predicted level, in dB.


def number(value: float, number_format: str) -> str:
    """Format a value, or say that there is no estimate of it."""
    return CANNOT_TELL if math.isnan(value) else format(value, number_format)


def effect_with_interval(row: Mapping[Any, Any]) -> str:
    """Format a row's change in level, `effect`, and its interval `low` to `high`, as in "-1.20 (-1.50 to -0.90)"."""
    if math.isnan(row["effect"]):
        return CANNOT_TELL
    return f"{row['effect']:{DECIBEL_CHANGE}} ({row['low']:{DECIBEL_CHANGE}} to {row['high']:{DECIBEL_CHANGE}})"
