"""The report's section "Which differences are real": the paired comparison of every two models of a suite.

The statistics come from `rnbench.benchmark.results.comparisons`. A pair is written as (model, other model), and its
difference and verdict are those of the first.

A suite compares some models on one dataset, and its `labels` name them from the lowest RMSE up. A side study is a suite
that lacks the best model for its dataset. The margin is the largest difference that does not matter: models that are
shown to differ by less are equivalent. A build is one prototype of the vehicle.

In the data of a plot, the column `key` is the index of each mark's legend entry.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations, permutations

import pandas as pd

from rnbench.reporting.html.blocks import Block, ChartBlock, TableBlock
from rnbench.reporting.html.charts import LegendEntry, matrix_plot
from rnbench.reporting.html.report.views import MAX_CHART_MODELS, PEAK_METRIC, StudyView, SuiteView
from rnbench.reporting.html.styles import Style
from rnbench.reporting.table import Column, Table
from rnbench.stats.builds import CAMPAIGN_GROWTH_FACTORS

# The first character of a label is also the symbol in the matrix. `templates/page.css` has the same colours.
_LEGEND_BY_OUTCOME = {
    "better": LegendEntry("▲ the row is better", Style("#a9d0ec")),
    "worse": LegendEntry("▼ the row is worse", Style("#f9cf9f")),
    "equivalent": LegendEntry("= equivalent", Style("#c4e6de")),
    "undecided": LegendEntry("? undecided", Style("#eef0f3")),
}
# The row of a pair that was not compared.
_NO_COMPARISON = {
    "difference": math.nan,
    "low": math.nan,
    "high": math.nan,
    "splits": math.nan,
    "margin": math.nan,
    "more_builds": math.nan,
    "outcome": "",
    "reason": "",
}
# Picks the clause on failed fits out of a verdict's reasons, which are separated by semicolons.
_FAILURE_REASON = r"(?:^|; )([^;]* failed on some splits[^;]*)"


def pairwise_blocks(study: StudyView) -> Iterator[Block]:
    """Yield a matrix of verdicts and two tables of differences for each suite whose models were compared."""
    for suite in study.suites_with_side_studies_last:
        # A suite has no comparisons if all its splits have data leakage.
        if len(suite.labels) < 2 or not suite.comparisons_of(suite.labels[0]):
            continue
        labels = suite.labels[:MAX_CHART_MODELS]
        ordered_pairs = list(permutations(labels, 2))
        lookup_table, lookup_verdicts = _pair_table(suite, "One model against the others", ordered_pairs)
        lookup_colours = suite.colours([other for _, other in ordered_pairs])
        all_pairs = list(combinations(suite.labels, 2))
        full_table, full_verdicts = _pair_table(suite, "Every pair", all_pairs)
        full_colours = suite.colours([label for label, _ in all_pairs])
        blocks: list[Block] = [
            _verdict_matrix(suite, labels),
            TableBlock(f"{suite.name}-lookup", lookup_table, lookup_colours, lookup_verdicts, lookup=True),
            TableBlock(f"{suite.name}-pairs", full_table, full_colours, full_verdicts, folded=True),
        ]
        yield from suite.fold_if_side_study("Pairs", blocks)


def comparison_rows(suite: SuiteView, pairs: Sequence[tuple[str, str]], metric: str = "rmse") -> pd.DataFrame:
    """Return a row for each pair of labels.

    It has the first model's `outcome`, and its score minus the other's as `difference`, with the interval `low` to
    `high`. `splits` counts the splits on which both have a score. `more_builds` estimates how many additional builds
    would decide the comparison, and `reason` says why it is undecided or has fewer splits than planned.
    """
    return pd.DataFrame([suite.comparisons_of(label, metric).get(other, _NO_COMPARISON) for label, other in pairs])


def _verdict_matrix(suite: SuiteView, labels: list[str]) -> ChartBlock:
    """Draw a matrix with the verdict and the difference in RMSE of each row's model against each column's."""
    pairs = list(permutations(labels, 2))
    outcomes = list(_LEGEND_BY_OUTCOME)
    cells = []
    for (label, other), comparison in zip(pairs, comparison_rows(suite, pairs).to_dict("records"), strict=True):
        symbol = _LEGEND_BY_OUTCOME[comparison["outcome"]].label[0]
        difference = comparison["difference"]
        text = symbol if math.isnan(difference) else f"{symbol} {difference:{suite.error_format(signed=True)}}"
        with_interval = suite.notation.with_interval(difference, comparison["low"], comparison["high"])
        cell = {
            "row": labels.index(label),
            "column": labels.index(other),
            "key": outcomes.index(comparison["outcome"]),
            "text": text,
            "brief": symbol,  # It replaces `text` in a cell that is too narrow for that.
            "tip": f"{label} less {other}: {with_interval}",
        }
        cells.append(cell)
    plot = matrix_plot(labels, labels, pd.DataFrame(cells), list(_LEGEND_BY_OUTCOME.values()))
    plot = replace(plot, title=suite.with_error_unit("RMSE of the row less that of the column"))
    caption = f"The best {MAX_CHART_MODELS} models are shown." if len(suite.labels) > MAX_CHART_MODELS else ""
    return suite.chart("pairs", "Verdicts", [plot], caption)


def _pair_table(suite: SuiteView, subject: str, pairs: Sequence[tuple[str, str]]) -> tuple[Table, list[Column]]:
    """Return a table of the pairs' differences in RMSE and in peak error, and its columns that hold verdicts."""
    labels, other_labels = zip(*pairs, strict=True)
    columns = [Column("Model", labels), Column("Against", other_labels)]
    caption = "The model's error less that of the other, with its 95 % interval. The verdict is on the model."

    rmse = comparison_rows(suite, pairs)
    rmse_columns = _difference_columns(suite, "rmse", rmse)
    columns += rmse_columns
    verdict_columns = [rmse_columns[0]]
    margin_sentences = _margin_sentence(suite, "rmse", rmse)

    additional_builds = rmse["more_builds"].where(rmse["outcome"] == "undecided")
    if additional_builds.notna().any():
        texts = [_describe_build_count(count) for count in additional_builds]
        # `units` names what the suite's splits test, such as "builds" or "families".
        columns.append(Column(f"more {suite.protocol.units}", texts, group=rmse_columns[0].group))
        caption += " With that many more, a pair would probably be settled."
        caption += f" Many: {CAMPAIGN_GROWTH_FACTORS[-1]} times as many may not do."

    peak_error = comparison_rows(suite, pairs, PEAK_METRIC)
    if peak_error["difference"].notna().any():
        peak_columns = _difference_columns(suite, PEAK_METRIC, peak_error)
        columns += peak_columns
        verdict_columns.append(peak_columns[0])
        margin_sentences += _margin_sentence(suite, PEAK_METRIC, peak_error)

    if rmse["splits"].nunique() > 1:
        columns.append(Column("Splits", rmse["splits"], ".0f"))
    else:
        caption += f" Splits: {rmse['splits'].max():.0f}."
    # The other reasons for a verdict can be read from the columns.
    for reason in rmse["reason"].str.extract(_FAILURE_REASON)[0].dropna().unique():
        caption += f" {reason}."
    return suite.table(subject, columns, caption + margin_sentences), verdict_columns


def _difference_columns(suite: SuiteView, metric: str, comparisons: pd.DataFrame) -> list[Column]:
    """Return the columns of the verdict, the difference and the two ends of its interval, under one heading."""
    # This empty column only supplies the metric's heading and number format.
    metric_column = suite.metric_column(metric, [])
    heading = f"Peak error ({metric_column.name})" if metric == PEAK_METRIC else metric_column.name
    # This format always writes a sign. With "z", a negative value that rounds to zero is written as positive.
    signed_format = "+z" + metric_column.spec.lstrip("z")
    return [
        Column("verdict", comparisons["outcome"], group=heading),
        Column("difference", comparisons["difference"], signed_format, heading),
        Column("from", comparisons["low"], signed_format, heading),
        Column("to", comparisons["high"], signed_format, heading),
    ]


def _margin_sentence(suite: SuiteView, metric: str, comparisons: pd.DataFrame) -> str:
    """Return a sentence on the metric's equivalence margin, with a space before it, or nothing if it has none."""
    margin = comparisons["margin"].iloc[0]
    if margin > 0:
        return f" Equivalent: within {margin:g} ({suite.metric_column(metric, []).name})."
    return ""


def _describe_build_count(count: float) -> str:
    """Write the estimated number of additional builds that a verdict needs. It is infinite if none tried would do."""
    if math.isnan(count):
        return ""
    if math.isinf(count):
        return "many"
    return f"about {count:.0f}"
