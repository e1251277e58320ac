"""Statistics as pure functions: arrays in, numbers out."""

from rnbench.stats.pairwise import Pairwise, holm, pairwise
from rnbench.stats.student import Estimate, calibrated_t, corrected_t

__all__ = ["Estimate", "Pairwise", "calibrated_t", "corrected_t", "holm", "pairwise"]
