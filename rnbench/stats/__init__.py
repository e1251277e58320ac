"""Statistics as pure functions: arrays in, numbers out."""

from rnbench.stats.pairs import Pairwise, estimate, holm, pairwise
from rnbench.stats.ranks import Friedman, friedman
from rnbench.stats.student import Estimate, corrected_t

__all__ = ["Estimate", "Friedman", "Pairwise", "corrected_t", "estimate", "friedman", "holm", "pairwise"]
