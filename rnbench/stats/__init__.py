"""Statistics as pure functions: arrays in, numbers out."""

from rnbench.stats.builds import BuildVerdicts, by_build, over_builds
from rnbench.stats.pairs import Pairwise, estimate, holm, pairwise
from rnbench.stats.ranks import Friedman, friedman
from rnbench.stats.student import Estimate, corrected_t

__all__ = [
    "BuildVerdicts",
    "Estimate",
    "Friedman",
    "Pairwise",
    "by_build",
    "corrected_t",
    "estimate",
    "friedman",
    "holm",
    "over_builds",
    "pairwise",
]
