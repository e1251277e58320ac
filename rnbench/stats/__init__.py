"""Statistical tests that compare models. They are pure functions of arrays, and touch no files.

Choose the function by the errors that you have:

- A held-out error for each build (one physical configuration of the vehicle): `by_build` compares pairs of models,
  and `over_builds` gives each model's error with a confidence interval.
- A score for each cross-validation split: `pairwise` compares pairs, and `estimate` gives each model's mean.
- A score for each of several independent datasets: `friedman`.

`corrected_t` and `holm` are the textbook methods that these build on. docs/statistics.md explains the rules, and
reports how often their verdicts are right.
"""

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
