"""Judges whether a model held on newly measured builds.

A build is one prototype, and a sample is one measurement of it. Only builds that the model was not trained on are
evidence. The levels of one build, such as those of its bands, share much of their error, and how much is not known
well. So the main test makes no assumption about that correlation:

- Each level's error is divided by its margin, which is half the width of its 90 % interval. The margin is a quantile of
  Student's t distribution, so the ratio gives a two-sided p-value.
- The smallest p-value is corrected for multiple comparisons (Bonferroni), which is valid under any correlation.

That finds a large error in one level. With several builds, `Coverage` also finds many moderate errors: it
counts the levels outside their intervals, and applies a binomial test.

The model "did not hold" if either test is significant at `SIGNIFICANCE`, 2 %. The verdict is "cannot tell" for weaker
evidence, such as a p-value under 10 %.
"""

from dataclasses import dataclass
from typing import Literal, Self

import pandas as pd
from scipy.special import stdtr, stdtrit

from rnbench.surrogate.coverage import SIGNIFICANCE, Coverage
from rnbench.surrogate.intervals import CONFIDENCE
from rnbench.utils.names import join_names, printable

Verdict = Literal["held", "cannot tell", "did not hold", "not tested"]

# With fewer degrees of freedom, the tails of Student's t would be so heavy that almost any error could be chance.
_MIN_DEGREES_OF_FREEDOM = 5
_MIN_MARGIN = 1e-12  # This prevents a division by zero for a model without any held-out error.
_MAX_NAMED_BUILDS = 3  # More builds are only counted.
_FEW_BUILDS = 3  # Up to so many builds, a model whose errors are twice as large as it claims often passes.


@dataclass(frozen=True)
class BuildCheck:
    """Whether a model held on the builds that it was not trained on.

    Attributes:
        verdict: "held", "cannot tell" or "did not hold". It is "not tested" if no new build was measured.
        sentence: The verdict with its reason, in one sentence. It is empty if nothing at all was measured.
        coverage: How many of the new builds' levels lie outside their intervals.
    """

    verdict: Verdict
    sentence: str
    coverage: Coverage

    @classmethod
    def of(cls, table: pd.DataFrame, training_builds: int) -> Self:
        """Judge a prediction.

        Args:
            table: The prediction's `levels` or, for a predicted channel (target) without bands, its `spectra`. It has a
                row for each sample, target and band or line. `group` is the build, and `trained_on` says whether the
                model has seen it. `predicted` has the interval from `low` to `high`. `measured` may be absent or NaN.
            training_builds: The number of builds that the intervals were estimated from.
        """
        measured = table.dropna(subset="measured") if "measured" in table else table[:0]
        new = measured[~measured["trained_on"]]
        if new.empty:
            return cls("not tested", _not_tested(measured), Coverage(0, 0, 0))
        error = new["predicted"] - new["measured"]
        margin = (new["high"] - new["predicted"]).clip(lower=_MIN_MARGIN)
        ratio = (error.abs() / margin).to_numpy()
        # Only the totals are needed, so each level can be given as a sample of its own.
        coverage = Coverage.of((ratio > 1)[:, None], new["group"].to_numpy())

        degrees_of_freedom = max(training_builds, _MIN_DEGREES_OF_FREEDOM)
        # `stdtr` is the distribution function of Student's t, and `stdtrit` is its inverse.
        largest_t = ratio.max() * stdtrit(degrees_of_freedom, (1 + CONFIDENCE) / 2)
        p_value = len(ratio) * 2 * stdtr(degrees_of_freedom, -largest_t)
        verdict: Verdict = "held"
        # All levels of a single build may miss their intervals for one chance reason, so their count proves nothing.
        if p_value < SIGNIFICANCE or (coverage.is_too_low and coverage.builds > 1):
            verdict = "did not hold"
        elif p_value < 1 - CONFIDENCE or _has_many_misses(coverage):
            verdict = "cannot tell"
        worst = _describe_error(new, int(ratio.argmax()))
        builds = _describe_builds(new, has_training_builds=len(new) < len(measured))
        return cls(verdict, printable(_sentence(verdict, builds, coverage, worst)), coverage)

    def __str__(self) -> str:
        return self.sentence


def _has_many_misses(coverage: Coverage) -> bool:
    """Return whether most levels miss their intervals, or over twice as many as expected and hardly by chance."""
    share = coverage.outside / coverage.measured
    return share > 1 / 2 or (share > 2 * (1 - CONFIDENCE) and coverage.p_value < 1 - CONFIDENCE)


def _not_tested(measured: pd.DataFrame) -> str:
    if measured.empty:
        return ""
    builds = join_names(list(measured["group"].unique()), _MAX_NAMED_BUILDS)
    return f"This is no test of the model, because it was trained on {builds}."


def _describe_builds(new: pd.DataFrame, has_training_builds: bool) -> str:
    names = list(new["group"].unique())
    builds = ", ".join(names) if len(names) <= _MAX_NAMED_BUILDS else f"the {len(names):,} new builds"
    return f"{builds} (training builds do not count)" if has_training_builds else builds


def _describe_error(new: pd.DataFrame, position: int) -> str:
    """Describe one row of a prediction's table, and name its sample and its target if the table has several."""
    values = new.iloc[position]
    where = values["band"] if "band" in values else f"the line at {values['freq']:g} Hz"
    if new["target"].nunique() > 1:
        where += f" at {values['target']}"
    if new["sample"].nunique() > 1:
        where += f" in {values['sample']}"
    excess = values["measured"] - values["predicted"]
    margin = values["high"] - values["predicted"]
    size = "{:.1f} dB" if "band" in values else "{:.3g}"
    direction = "higher" if excess > 0 else "lower"
    return f"{where} is {size.format(abs(excess))} {direction} than predicted (interval ± {size.format(margin)})"


def _sentence(verdict: Verdict, builds: str, coverage: Coverage, worst: str) -> str:
    count = (
        f"{coverage.outside:,} of {coverage.measured:,} measured levels {'is' if coverage.outside == 1 else 'are'} "
        f"outside the {100 * CONFIDENCE:.0f} % intervals"
    )
    if verdict == "did not hold":
        return f"The model did not hold for {builds}, as its errors are too large for chance: {count}, and {worst}."
    if verdict == "cannot tell":
        return f"It is not clear whether the model held for {builds}, as its errors are unusual: {count}, and {worst}."
    if coverage.outside:
        count += ", which is not unusual"
    if coverage.builds > _FEW_BUILDS:
        return f"The model held for {builds}: {count}."
    few = "one build" if coverage.builds == 1 else f"{coverage.builds} builds"
    return f"The model held for {builds}: {count}, although {few} can reveal only large errors."
