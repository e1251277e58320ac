"""States a benchmark's conclusions in plain sentences, which the terminal, the HTML report and W&B all show.

The statistics are computed in `benchmark/results/`. This file only chooses the words. It uses these terms:

- Suite: a list of models to compare on one dataset.
- Build: one prototype of the vehicle. A family is a group of builds that share something, such as a donor car.
- Variant: a named set of a model's settings. An entry is the pair (model, variant), and a label is its printed name.
  Only in the sentences of `_required_inputs` does "variant" mean a version of the vehicle.
- Design parameters: the inputs that are known before a build is measured, such as the stiffness of its parts.
- Fit: the training of one model on one split.
- Protocol: a rule for splitting the dataset. The default is `RANKING_PROTOCOL`, cross-validation over builds.
- Leader: the model with the best score, among those whose fits are complete if there are any.
- Rival: another model, as a row from `comparisons_with_rivals`. Its `outcome` is "better" if the leader is the better
  one, "worse", "equivalent" or "undecided". Its `lead` is the leader's advantage, with the interval `low` to `high`.
- Margin: the largest difference that does not matter. Models that are shown to differ by less are equivalent.
- Side study: a suite that shares its dataset with another suite, which holds the best model for that dataset.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import pandas as pd

from rnbench.benchmark.metrics import DESIGN_RMSE
from rnbench.benchmark.results.comparison_groups import comparison_groups_by_suite
from rnbench.benchmark.results.comparisons import (
    comparisons,
    intervals,
    metric_unit,
    more_builds_remark,
    too_little_data_reason,
)
from rnbench.benchmark.results.leaderboard import Results, Row, comparisons_with_rivals, leader
from rnbench.benchmark.results.pooling import design_errors
from rnbench.benchmark.results.undertraining import undertrained_networks
from rnbench.fits.suite import Suite
from rnbench.registry import RANKING_PROTOCOL, Protocol
from rnbench.reporting.caveats import caveat_sentences
from rnbench.reporting.phrases import join_with_and
from rnbench.reporting.prior_verdicts import prior_sentences
from rnbench.utils.names import model_label

# How a table marks a network that trained for fewer epochs than its default.
UNDERTRAINED = "undertrained"
# The model that predicts the training mean, which every useful model must beat.
BASELINE_MODEL = "mean"
# The model that was designed for rnbench. Readers are told so when it leads.
_RNBENCH_MODEL = "auto"
# More splits than this find few further differences (docs/statistics.md, "How often the verdicts are right").
_SUFFICIENT_SPLITS = 10
# What the default protocol assumes about its test builds, by the protocol that does not assume it. The assumption is
# spelled out when a suite has that protocol too.
_ASSUMPTION_BY_PROTOCOL = {"family": "of the same families", "forward": "from the same period"}


@dataclass(frozen=True)
class MetricFormat:
    """Formats the values of one metric.

    Attributes:
        name: The metric's name in sentences and headings.
        unit: Its unit, or an empty text.
        decimals: The number of decimal places.
        higher_is_better: True for a score such as R², and False for an error.
    """

    name: str
    unit: str
    decimals: int
    higher_is_better: bool

    @classmethod
    def of(cls, results: Results, dataset: str, metric: str, values: "pd.Series[float]") -> "MetricFormat":
        """Choose the notation for some `values` of a metric.

        Values in dB get two decimals. Others get enough for three significant digits of their median, and at least two.
        """
        unit = metric_unit(results, dataset, metric)
        magnitudes = values.dropna().abs()
        typical_magnitude = magnitudes.median() if len(magnitudes) and unit != "dB" else 1
        decimals = max(2, 2 - math.floor(math.log10(typical_magnitude or 1)))

        metric_info = results.provenance.metrics[metric]
        name = metric_info.label
        # A metric of one band's level gets the band's frequency range added to its name.
        for band in results.provenance.datasets[dataset].bands:
            if band.name == metric_info.band:
                name += f" error from {band.low:g} to {band.high:g} Hz"
        return cls(name, unit, decimals, metric_info.higher_is_better)

    def number(self, value: float) -> str:
        """Format a value as "1.23", or as "-" if it is NaN."""
        return "-" if math.isnan(value) else f"{value:z.{self.decimals}f}"

    def interval(self, low: float, high: float) -> str:
        """Format an interval as "1.10 to 1.40", or as "-" if it is NaN."""
        return "-" if math.isnan(low) else f"{self.number(low)} to {self.number(high)}"

    def with_unit(self, value: float) -> str:
        """Format a value as "1.23 dB"."""
        return f"{self.number(value)} {self.unit}".strip()

    def with_interval(self, value: float, low: float, high: float) -> str:
        """Format a value as "1.23 dB (95 % interval 1.10 to 1.40)", without the interval if that is NaN."""
        if math.isnan(low):
            return self.with_unit(value)
        return f"{self.with_unit(value)} (95 % interval {self.interval(low, high)})"


@dataclass(frozen=True)
class _ProtocolResults:
    """One suite's results under one protocol.

    Attributes:
        protocol: The protocol. Its `units` are the plural name of what it tests on, such as "builds".
        test_set: A phrase for what it tests on, such as "unseen builds".
        tested_count: The number of builds, or of families, that it tested.
        scores: A row for each model, best first, with its `mean` score, its interval `ci_low` to `ci_high`, and the
            numbers of `splits` that have a score and that were `planned`.
        pairs: The verdict on each pair of models.
        notation: Formats the metric's values.
    """

    protocol: Protocol
    test_set: str
    tested_count: int
    scores: pd.DataFrame
    pairs: pd.DataFrame
    notation: MetricFormat

    @property
    def entries(self) -> list[tuple[str, str]]:
        """The model and variant of each row of `scores`."""
        return list(zip(self.scores["model"], self.scores["variant"], strict=True))

    def score_text(self, row: Row) -> str:
        return self.notation.with_interval(row["mean"], row["ci_low"], row["ci_high"])

    def best_score_text(self, best: Row) -> str:
        """Return a phrase such as "the lowest RMSE on unseen builds, 1.23 dB (95 % interval 1.10 to 1.40)"."""
        extreme = "highest" if self.notation.higher_is_better else "lowest"
        return f"the {extreme} {self.notation.name} on {self.test_set}, {self.score_text(best)}"

    def rivals(self, model: str, variant: str = "") -> list[Row]:
        """Return a model's comparisons with all the others, the strongest rival first."""
        rival_by_entry = comparisons_with_rivals(self.pairs, model, variant, self.notation.higher_is_better)
        return [rival_by_entry[entry] for entry in self.entries if entry in rival_by_entry]


def conclusion_sentences(
    results: Results, metric: str = "rmse", margin: float | None = None, protocol: str | None = None
) -> dict[str, list[str]]:
    """State the conclusions of every suite.

    They cover one protocol in full, then the others briefly, and end with the caveats.

    Args:
        results: The results folder.
        metric: The metric by which the models are compared.
        margin: The largest difference that does not matter. By default the suite's.
        protocol: The protocol to cover in full. By default each suite's first without data leakage.

    Returns:
        Sentences of plain text for each suite's name. The first is the headline.
    """
    results_by_protocol = [
        _results_by_suite(results, metric, margin, leak_free.name) for leak_free in results.protocols_without_leakage()
    ]
    main_suite_of = side_studies(results)
    sentences_by_suite = {}
    for suite in results.provenance.suites:
        suite_results = [by_suite[suite.name] for by_suite in results_by_protocol if suite.name in by_suite]
        suite_results.sort(key=lambda result: result.protocol.name != protocol)  # The requested protocol comes first.
        is_side_study = suite.name in main_suite_of

        sentences = list(_conclusions(results, suite, suite_results, is_side_study))
        if is_side_study:
            compared = join_with_and(model_label(entry.model, entry.variant) for entry in suite.models)
            main_suite = main_suite_of[suite.name]
            # This goes directly after the headline.
            sentences.insert(
                1, f"This side study compares only {compared}. The suite {main_suite} has the answer for this data."
            )
        sentences += prior_sentences(results, suite.name)
        sentences += undertraining_notes(results, suite.name)
        sentences += caveat_sentences(results, suite)
        sentences_by_suite[suite.name] = sentences
    return sentences_by_suite


def side_studies(results: Results) -> dict[str, str]:
    """Map each side study to the main suite of its dataset, which is the first suite that holds the best model."""
    main_suite_of: dict[str, str] = {}
    # The scores are RMSEs, under each suite's first protocol without data leakage.
    for _, scores in intervals(results).groupby("dataset"):
        best = leader(scores.sort_values("mean", kind="stable"))
        if best:
            main_suite_of |= {str(suite): str(best["suite"]) for suite in scores["suite"] if suite != best["suite"]}
    return main_suite_of


def undertraining_notes(results: Results, suite: str) -> list[str]:
    """Return sentences that name a suite's undertrained networks, or none if it has no such network."""
    networks = undertrained_networks(results)
    notes = []
    for (epochs, default_epochs), rows in networks[networks["suite"] == suite].groupby(["epochs", "default_epochs"]):
        labels = join_with_and(map(model_label, rows["model"], rows["variant"]))
        subject = f"{labels} is" if len(rows) == 1 else f"{labels} are"
        notes.append(f"{subject} {UNDERTRAINED}: the number of epochs was {epochs} instead of {default_epochs}.")
    if notes:
        notes.append("The error and the verdict of an undertrained network may change when it is fully trained.")
    return notes


def _results_by_suite(
    results: Results, metric: str, margin: float | None, protocol: str
) -> dict[str, _ProtocolResults]:
    """Collect the results of every suite that has this protocol."""
    all_scores = intervals(results, metric, protocol)
    all_pairs = comparisons(results, metric, margin, protocol)
    suites = {suite.name: suite for suite in results.provenance.suites}
    results_by_suite = {}
    for name, comparison in comparison_groups_by_suite(results, protocol).items():
        scores = all_scores[all_scores["suite"] == name]
        results_by_suite[name] = _ProtocolResults(
            protocol=comparison.protocol,
            test_set=_describe_test_set(results, suites[name], comparison.protocol),
            tested_count=comparison.tested_unit_count,
            scores=scores,
            pairs=all_pairs[all_pairs["suite"] == name],
            notation=MetricFormat.of(results, comparison.dataset, metric, scores["mean"]),
        )
    return results_by_suite


def _describe_test_set(results: Results, suite: Suite, protocol: Protocol) -> str:
    """Return a phrase for what a protocol tests on, such as "unseen builds of the same families"."""
    phrase = protocol.applies_to
    if protocol.name == RANKING_PROTOCOL:
        names = [other.name for other in results.protocols(suite.name)]
        assumptions = [_ASSUMPTION_BY_PROTOCOL[name] for name in names if name in _ASSUMPTION_BY_PROTOCOL]
        if assumptions:
            phrase += " " + " and ".join(assumptions)
    if suite.inputs == "design":
        # The models know only a test build's design parameters, and none of its measured accelerations.
        phrase += " from design inputs alone"
    return phrase


def _conclusions(
    results: Results, suite: Suite, suite_results: list[_ProtocolResults], is_side_study: bool
) -> Iterator[str]:
    """Yield the conclusions under the first of `suite_results` in full, and under the others briefly."""
    if not suite_results:
        # `paper` is the only protocol with data leakage: it augments the data before it splits them.
        yield "No verdict: only the paper protocol was run, and it leaks. Run the grouped one to compare models."
        return
    main, *others = suite_results
    yield from _main_conclusions(main, is_side_study)
    for other in others:
        yield from _brief_conclusions(other, main)
    if not is_side_study:
        yield from _required_inputs(results, suite, main)


def _main_conclusions(result: _ProtocolResults, is_side_study: bool) -> Iterator[str]:
    """Yield the headline, and then how the leader compares with each rival."""
    best = leader(result.scores)
    if not best:
        yield f"No verdict: no {result.protocol.name} fit has a score for {result.notation.name}."
        return
    name = _label(best)
    entries = result.entries
    if len(entries) == 1:
        score = f"Its {result.notation.name} on {result.test_set} is {result.score_text(best)}."
        yield f"{name} has no other model to be compared with. {score}"
        return

    best_score = result.best_score_text(best)
    # A model that ranks above the leader was passed over because it has failed or missing fits.
    passed_over = entries[: entries.index(_entry(best))]
    if passed_over:
        best_score += f", leaving aside the incomplete {join_with_and(model_label(*entry) for entry in passed_over)}"
    too_little_data = too_little_data_reason(result.protocol, result.tested_count, best["splits"])
    if too_little_data:
        yield f"No verdict: {too_little_data}."
        yield f"{name} has {best_score}. That may be chance."
        return

    rivals = result.rivals(*_entry(best))
    baseline_rivals = result.rivals(BASELINE_MODEL)
    if is_side_study:
        yield f"Among the {len(entries)} models of this side study, {name} has {best_score}."
    elif baseline_rivals and not _with_outcome("worse", baseline_rivals):
        # These outcomes are the baseline's, so "worse" would mean that some model beats it.
        yield "No model is shown to beat the training mean, which ignores its inputs."
        yield f"{name} has {best_score}."
    elif all(rival["outcome"] == "better" for rival in rivals):
        yield f"{name} is the best model: it has {best_score}."
    else:
        yield f"{name} has {best_score}, but is not shown to beat every other model."
    yield from _decided_comparisons(rivals, result.notation)
    yield from _undecided_comparisons(rivals, result, best["planned"])
    if best["model"] == _RNBENCH_MODEL:
        yield f"{_RNBENCH_MODEL} is rnbench's own model, not a published one: a blend of regressions."


def _decided_comparisons(rivals: list[Row], notation: MetricFormat) -> Iterator[str]:
    """Say which rivals the leader beats, is equivalent to, and loses to."""
    beaten = _with_outcome("better", rivals)
    if beaten:
        # The lead is given over the nearest rival and over the baseline. The others are only named.
        nearest, *weaker = beaten
        only_named = [rival for rival in weaker if rival["label"] != BASELINE_MODEL]
        and_also = f", and also {_rival_names(only_named)}" if only_named else ""
        yield f"It beats {_rival_name(nearest)} by {_lead_text(nearest, notation)}{and_also}."
        for rival in weaker:
            if rival["label"] == BASELINE_MODEL:
                yield f"It beats {_rival_name(rival)} by {_lead_text(rival, notation)}."
    equivalent = _with_outcome("equivalent", rivals)
    if equivalent:
        margin = f"{equivalent[0]['margin']:g} {notation.unit}".strip()
        yield f"It is equivalent to {_rival_names(equivalent)}: any difference is within {margin}."
    # A pair is compared on the splits that both models have finished, so a rival can beat the leader there.
    winners = _with_outcome("worse", rivals)
    if winners:
        yield f"On what both have finished, it is beaten by {_rival_names(winners)}."


def _undecided_comparisons(rivals: list[Row], result: _ProtocolResults, planned_splits: int) -> Iterator[str]:
    """Name the rivals without a verdict, by whether data or fits are lacking. `planned_splits` is the leader's."""
    planned_by_label = {_label(row): row["planned"] for row in result.scores.to_dict("records")}
    lacking_data = []
    lacking_fits = []
    for rival in _with_outcome("undecided", rivals):
        # A rival's `splits` counts those on which both models have a score.
        if rival["splits"] < min(planned_splits, planned_by_label[rival["label"]]):
            lacking_fits.append(rival)
        else:
            lacking_data.append(rival)
    if lacking_data:
        yield from _ways_to_decide(lacking_data, result, planned_splits)
    if lacking_fits:
        yield f"With fits failed or missing, it has no verdict against {_rival_names(lacking_fits)}."


def _ways_to_decide(rivals: list[Row], result: _ProtocolResults, planned_splits: int) -> Iterator[str]:
    """Say that the data cannot decide these comparisons, and what could: more builds, more splits or a margin."""
    protocol = result.protocol
    notation = result.notation
    # One comparison is given in detail: that with the baseline if it is among them, and otherwise the nearest.
    example = next((rival for rival in rivals if rival["label"] == BASELINE_MODEL), rivals[0])
    text = (
        f"These {result.tested_count} {protocol.units} do not settle how it compares with {_rival_names(rivals)}. "
        f"Its lead over {_rival_name(example)} is {_lead_text(example, notation)}"
    )
    if example["low"] > 0:  # The interval excludes zero, but it is not corrected for multiple comparisons.
        text += ", which could still be chance among so many pairs"
    text += "."
    # `more_builds` is the estimated number of additional builds that would decide the comparison.
    more_builds = more_builds_remark(example["more_builds"], protocol, result.tested_count)
    if more_builds:
        text += f" {more_builds.capitalize()}."
    yield text
    if protocol.name == RANKING_PROTOCOL and planned_splits < _SUFFICIENT_SPLITS:
        yield f"With --splits {_SUFFICIENT_SPLITS}, a few more real differences would be found."
    # With a margin of zero, no two models can be equivalent.
    if not example["margin"]:
        yield f"To find models equivalent, give the suite a margin: the largest gap in {notation.name} to ignore."


def _brief_conclusions(result: _ProtocolResults, main: _ProtocolResults) -> Iterator[str]:
    """Name the leader under a further protocol, and say how the leader under the `main` protocol scores there."""
    best = leader(result.scores)
    if not best:
        return
    sentence = f"{_label(best)} has {result.best_score_text(best)}"
    main_leader = leader(main.scores)
    if main_leader and _label(main_leader) != _label(best):
        row = next(row for row in result.scores.to_dict("records") if _entry(row) == _entry(main_leader))
        if row["splits"]:
            sentence += f", where {_label(main_leader)} has {result.notation.with_unit(row['mean'])}"
    yield f"{sentence}."

    rivals = result.rivals(*_entry(best))
    if not rivals:
        return
    too_little_data = too_little_data_reason(result.protocol, result.tested_count, best["splits"])
    beaten = _with_outcome("better", rivals)
    if too_little_data:
        yield f"There is no verdict on {result.test_set}: {too_little_data}."
    elif beaten:
        yield f"On {result.test_set} it beats {_rival_names(beaten)}."
    else:
        yield f"{result.tested_count} {result.protocol.units} do not show that it beats any other model there."


def _required_inputs(results: Results, suite: Suite, result: _ProtocolResults) -> Iterator[str]:
    """Say whether the scores need measured accelerations and, if so, give the RMSE from design parameters only.

    That RMSE is of the same trained model, when the test builds' accelerations are predicted instead of measured.
    """
    if suite.inputs == "design":
        yield "These figures hold for a variant that has not been driven: its responses are predicted from its design."
        return
    best = leader(result.scores)
    if not best:
        return
    rows = design_errors(results, result.protocol.name).reset_index()
    rows = rows[rows["suite"] == suite.name]
    labels = list(map(model_label, rows["model"], rows["variant"]))
    design_rmse = pd.Series(rows[DESIGN_RMSE].to_numpy(float), labels)
    name = _label(best)
    if math.isnan(design_rmse[name]):  # The leader has no score from design parameters only.
        return
    notation = MetricFormat.of(results, results.dataset_of(suite.name), "rmse", design_rmse)
    errors = f"{name} has an RMSE of {notation.with_unit(design_rmse[name])}"
    if design_rmse.idxmin() != name:
        errors += f", and {design_rmse.idxmin()} has {notation.with_unit(design_rmse.min())}"
    yield (
        "These figures hold once a variant has been driven. For one that is known only by its design, "
        f"{errors}: --inputs design ranks the models for that."
    )


def _entry(row: Row) -> tuple[str, str]:
    return row["model"], row["variant"]


def _label(row: Row) -> str:
    return model_label(row["model"], row["variant"])


def _with_outcome(outcome: str, rivals: list[Row]) -> list[Row]:
    return [rival for rival in rivals if rival["outcome"] == outcome]


def _lead_text(rival: Row, notation: MetricFormat) -> str:
    return notation.with_interval(rival["lead"], rival["low"], rival["high"])


def _rival_name(rival: Row) -> str:
    return "the training mean" if rival["label"] == BASELINE_MODEL else str(rival["label"])


def _rival_names(rivals: list[Row]) -> str:
    return join_with_and(map(_rival_name, rivals))
