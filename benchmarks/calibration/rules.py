"""Decision rules that turn held-out errors into verdicts, and their error rates against the truth.

For each pair of models a and b, the verdict is "a" or "b" (that model has the lower error), "equivalent" (they differ
by less than `DEFAULT_MARGIN_DB`) or "undecided". The errors come from measuring.py. A rule's name is printed in the
results.

A `Measured` has one campaign's errors in dB. For one metric, `by_build` is [models, splits, builds], with NaN where a
split did not test a build. `by_split` and `truth`, the error on many further builds, are [models, splits].
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks.calibration.measuring import METRICS, Design, Measured
from rnbench import registry, stats
from rnbench.benchmark.results.comparisons import DEFAULT_MARGIN_DB
from rnbench.data import Array
from rnbench.data.splits import FOLDS
from rnbench.stats.pairs import decide

LARGE_GAP = 0.5  # dB: statistical power is reported for the pairs whose true errors differ by more


class Judgement(NamedTuple):
    """What a rule concludes from one campaign. Pairs are in the order of `np.triu_indices`."""

    models: stats.Estimate  # each model's error
    pairs: stats.Estimate  # the error of a minus that of b
    verdict: Array  # one for each pair


# Takes one campaign's errors as `first_splits` returns them, its design, and the name of the metric.
Rule = Callable[[Measured, Design, str], Judgement]


def first_splits(measured: Measured, metric: str, splits: int) -> Measured:
    """Select one metric, dropping the axis of metrics, and keep only the first so many splits."""
    return Measured(*(errors[METRICS.index(metric), :, :splits] for errors in measured))


def held_out(measured: Measured, metric: str) -> Array:
    """Average each build's error over the splits that tested it, [models, builds]. RMSE is returned squared."""
    errors = measured.by_build ** (2 if metric == "rmse" else 1)
    with np.errstate(invalid="ignore"):
        return np.nansum(errors, axis=1) / np.sum(~np.isnan(errors), axis=1)


def by_build(measured: Measured, design: Design, metric: str) -> Judgement:
    """Judge with builds as the unit of observation, as rnbench does."""
    errors = held_out(measured, metric)
    squared = metric == "rmse"
    fewest = registry.get(registry.Protocol, design.protocol).min_units  # fewer tested builds give no verdict
    pairs = stats.by_build(errors, DEFAULT_MARGIN_DB, squared=squared, fewest=fewest)
    models = stats.over_builds(errors, squared=squared, fewest=fewest)
    return Judgement(models, pairs.estimate, pairs.verdict)


def by_split(measured: Measured, design: Design, metric: str) -> Judgement:
    """Judge with splits as the unit of observation, by a t-test that is corrected for their overlap."""
    train_builds = design.builds * (1 - 1 / FOLDS)
    test_builds = design.builds / FOLDS
    pairs = stats.pairwise(measured.by_split, train_builds, test_builds, DEFAULT_MARGIN_DB)
    models = stats.estimate(measured.by_split, train_builds, test_builds)
    return Judgement(models, pairs.difference, pairs.verdict)


def paired_t(measured: Measured, design: Design, metric: str) -> Judgement:
    """Judge by the ordinary paired t-test over splits, with Holm's correction. It ignores that splits overlap."""
    scores = measured.by_split
    a, b = np.triu_indices(len(scores), 1)
    # With a test size of zero, the corrected t-test is the ordinary one.
    pairs = stats.corrected_t(scores[a] - scores[b], n_train=1, n_test=0)
    models = stats.corrected_t(scores, n_train=1, n_test=0)
    return Judgement(models, pairs, decide(pairs, stats.holm(pairs.p), DEFAULT_MARGIN_DB))


def assess(rule: Rule, campaigns: Sequence[Measured], design: Design, metric: str = "rmse") -> "pd.Series[float]":
    """Return a rule's error rates, coverage and power, in per cent."""
    judgements = [rule(measured, design, metric) for measured in campaigns]
    verdicts = np.array([judgement.verdict for judgement in judgements])  # [campaigns, pairs]
    true_errors = np.array([measured.truth.mean(axis=1) for measured in campaigns])  # [campaigns, models]
    a, b = np.triu_indices(true_errors.shape[1], 1)
    true_gaps = true_errors[:, a] - true_errors[:, b]
    names_true_winner = verdicts == np.select([true_gaps < 0, true_gaps > 0], ["a", "b"], "neither")
    names_wrong_winner = np.isin(verdicts, ["a", "b"]) & ~names_true_winner
    is_falsely_equivalent = (verdicts == "equivalent") & (np.abs(true_gaps) > DEFAULT_MARGIN_DB)
    events = {
        # Of campaigns: the family-wise error rates.
        "wrong winner": names_wrong_winner.any(axis=1),
        "false equivalent": is_falsely_equivalent.any(axis=1),
        # Of confidence intervals.
        "covers gap": _covers([judgement.pairs for judgement in judgements], true_gaps),
        "covers model": _covers([judgement.models for judgement in judgements], true_errors),
        # Of pairs.
        f"found >{LARGE_GAP}": names_true_winner[np.abs(true_gaps) > LARGE_GAP],
        "pairs settled": verdicts != "undecided",
    }
    return pd.Series({name: 100 * hits.mean() if hits.size else np.nan for name, hits in events.items()})


def _covers(estimates: list[stats.Estimate], truth: Array) -> Array:
    """Mark the confidence intervals that contain the true value."""
    low, high = np.swapaxes([estimate.interval() for estimate in estimates], 0, 1)
    return np.asarray((low <= truth) & (truth <= high))
