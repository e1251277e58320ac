"""The report's sections that rank the models: overall, by target and condition, and under each protocol.

A protocol is a way to split the data into training and test sets. Only protocols without data leakage give a ranking.

A suite compares some models on one dataset, and its `protocol` is the one that it is judged by. The standard protocol,
`RANKING_PROTOCOL`, tests on builds (prototypes) that were not trained on. A side study is a suite that lacks the best
model for its dataset. A suite's `labels` name all its models, best first, and `ranked` names those that have scores. A
target is a predicted channel, usually a microphone. Design parameters are the inputs that are known before a build is
measured, such as the stiffness of its parts.

In the data of a plot, the column `key` is the index of each mark's legend entry.
"""

from collections.abc import Iterator, Sequence

import pandas as pd

from rnbench import registry
from rnbench.benchmark.results.leaderboard import pivot_by_model, standings
from rnbench.registry import RANKING_PROTOCOL, Protocol
from rnbench.reporting.html.blocks import Block, ChartBlock, Note, TableBlock, Width
from rnbench.reporting.html.charts import Axis, LegendEntry, dot_plot
from rnbench.reporting.html.report.views import MAX_CHART_MODELS, POOLED_CAPTION, StudyView, SuiteView
from rnbench.reporting.html.styles import nth_style
from rnbench.reporting.table import Column, Table
from rnbench.reporting.verdicts import UNDERTRAINED

# A table with up to this many columns of errors fits into half the width of the page.
_MAX_HALF_WIDTH_COLUMNS = 4


def leaderboard_blocks(study: StudyView) -> Iterator[Block]:
    """Yield each suite's leaderboard, or a note if its only protocol leaks."""
    for suite in study.suites_with_side_studies_last:
        if suite.protocol.leaks:
            yield Note(f"There is no ranking for {suite.source}: only `{suite.protocol.name}` was run, and it leaks.")
            continue
        blocks = _leaderboard(suite, suite.protocol, suite.select_rows(study.standings), f"{suite.name}-leaderboard")
        yield from suite.fold_if_side_study("Leaderboard", blocks)


def _leaderboard(suite: SuiteView, protocol: Protocol, ranking: pd.DataFrame, name: str) -> list[Block]:
    """Return the table and, if any model has a score, the chart of a `ranking`: the suite's rows of `standings`.

    Each row has a model's `label`, its RMSE as `mean` with the interval `ci_low` to `ci_high`, its `verdict` against
    the best model, and the numbers of `splits` that have a score and that were `planned`.
    """
    blocks: list[Block] = [_leaderboard_table(suite, protocol, ranking, name)]
    if ranking["mean"].notna().any():
        blocks.append(_leaderboard_chart(suite, protocol, ranking, name))
    return blocks


def _leaderboard_table(suite: SuiteView, protocol: Protocol, ranking: pd.DataFrame, name: str) -> TableBlock:
    labels = list(ranking["label"])
    design_only_rmse = suite.design_only_rmse.reindex(labels)
    # The error from design parameters only is measured under the standard protocol alone.
    has_design_only_rmse = protocol.name == RANKING_PROTOCOL and design_only_rmse.notna().any()
    verdict_column = Column("Against the leader", ranking["verdict"])
    columns = [
        Column("Model", labels),
        suite.error_column("RMSE once driven" if has_design_only_rmse else "RMSE", ranking["mean"]),
        *suite.interval_columns(ranking["ci_low"], ranking["ci_high"]),
        verdict_column,
    ]
    caption = f"Errors on {protocol.applies_to}. Skill is the share of the training mean's error that a model removes."
    # These are the networks that trained for fewer epochs than their default.
    if suite.undertrained:
        columns.append(Column("Training", [UNDERTRAINED if label in suite.undertrained else "" for label in labels]))
    # On the page, a build is "driven" once its inputs, such as accelerations, have been measured.
    if has_design_only_rmse:
        columns.append(suite.error_column("RMSE before it is driven", design_only_rmse))
        caption += (
            " Once a build is driven, its measured inputs are known; the interval and the verdict are for that. "
            "Before, there are only its parts, factors and conditions, as in `whatif`."
        )
    columns.append(suite.metric_column("skill", suite.mean_scores(protocol).loc[labels, "skill"]))
    columns.append(Column("Splits", [f"{row.splits} of {row.planned}" for row in ranking.itertuples()]))
    subject = "Leaderboard" if protocol == suite.protocol else protocol.title
    table = suite.table(subject, columns, caption, protocol)
    return TableBlock(name, table, suite.colours(labels), [verdict_column], width="wide")


def _leaderboard_chart(suite: SuiteView, protocol: Protocol, ranking: pd.DataFrame, name: str) -> ChartBlock:
    # `mean_rmse` is the RMSE of predicting the training mean on a model's splits. The models' values differ if some
    # lack splits, so the median is drawn.
    training_mean_rmse = suite.mean_scores(protocol).loc[list(ranking["label"]), "mean_rmse"].median()
    points = ranking.rename(columns={"mean": "x", "ci_low": "low", "ci_high": "high"})[:MAX_CHART_MODELS]
    labels = list(points["label"])
    axis = Axis(suite.with_error_unit(f"RMSE on {protocol.applies_to}"), include_zero=True)
    plot = dot_plot(axis, labels, suite.legend(labels), points, reference=training_mean_rmse)
    caption = "With 95 % intervals. The dashed line is the training mean's error."
    return ChartBlock(name, suite.title("RMSE", protocol), [plot], caption, suite.caveat(protocol), width="narrow")


def next_build_blocks(study: StudyView) -> Iterator[Block]:
    """Yield the errors and leaderboards under each protocol, for the suites that have several without leakage.

    Each such protocol tests another kind of unseen build, such as one from a new family or one measured later.
    """
    for suite in study.suites:
        protocols = study.results.protocols_without_leakage(suite.name)
        if len(protocols) < 2:
            continue
        heading = suite.with_error_unit("RMSE")
        columns = [Column("Model", suite.labels)]
        for protocol in protocols:
            columns.append(Column(protocol.title, suite.mean_scores(protocol)["rmse"], suite.error_format(), heading))
        caption = " ".join(f"{protocol.title}: `{protocol.name}` {protocol.summary}." for protocol in protocols)
        table = suite.table("By the kind of build", columns, caption)
        name = f"{suite.name}-next-build"
        blocks: list[Block] = [TableBlock(name, table, suite.colours(suite.labels), width="half")]
        blocks += _protocol_chart(suite, protocols, name, width="half")
        # The first protocol's leaderboard has its own section.
        for protocol in protocols[1:]:
            ranking = suite.select_rows(standings(study.results, protocol=protocol.name))
            blocks += _leaderboard(suite, protocol, ranking, f"{suite.name}-leaderboard-{protocol.name}")
        yield from suite.fold_if_side_study("By the kind of build", blocks)


def breakdown_blocks(study: StudyView) -> Iterator[Block]:
    """Yield, for each suite, a table of RMSE by target and one for each operating condition."""
    errors = study.results.errors_by()
    for suite in study.scored_suites:
        # The index has two levels, such as "speed" and 80, and there is a column for each model.
        rmse = pivot_by_model(errors[errors["suite"] == suite.name]).reindex(columns=suite.ranked)
        heading = suite.with_error_unit("RMSE")
        for variable in dict.fromkeys(variable for variable, _ in rmse.index):
            error_columns = [
                Column(str(value), model_errors, suite.error_format(), heading)
                for value, model_errors in rmse.loc[variable].iterrows()
            ]
            table = suite.table(f"RMSE by {variable}", [Column("Model", suite.ranked), *error_columns], POOLED_CAPTION)
            width: Width = "half" if len(error_columns) <= _MAX_HALF_WIDTH_COLUMNS else "full"
            yield TableBlock(suite.block_name(f"by-{variable}"), table, suite.colours(suite.ranked), width=width)


def leakage_blocks(study: StudyView) -> Iterator[Block]:
    """Yield the scores under each protocol that leaks, beside those under a protocol that does not."""
    for suite in study.suites:
        # If the suite ran no protocol without leakage, the standard one is shown with empty columns.
        leak_free_protocol = registry.get(Protocol, RANKING_PROTOCOL) if suite.protocol.leaks else suite.protocol
        leaking_protocols = [protocol for protocol in suite.protocols if protocol.leaks]
        for leaking_protocol in leaking_protocols:
            columns = [Column("Model", suite.labels)]
            for protocol in (leaking_protocol, leak_free_protocol):
                scores = suite.mean_scores(protocol)
                columns += [suite.metric_column(metric, scores[metric], protocol.label) for metric in ("rmse", "r2")]
            warnings = [*suite.warnings, suite.caveat(leaking_protocol)]
            table = Table(f"Both protocols: {suite.source}", columns, warnings=warnings)
            name = f"{suite.name}-protocols"
            blocks: list[Block] = [TableBlock(name, table, suite.colours(suite.labels), width="wide")]
            blocks += _protocol_chart(suite, [leak_free_protocol, leaking_protocol], name, width="narrow")
            yield from suite.fold_if_side_study("Both protocols", blocks)


def _protocol_chart(suite: SuiteView, protocols: Sequence[Protocol], name: str, width: Width) -> Iterator[ChartBlock]:
    """Yield a chart of each model's RMSE under each protocol, if there are scores. A protocol that leaks comes last."""
    labels = suite.labels[:MAX_CHART_MODELS]
    series = []
    points_by_protocol = []
    for index, protocol in enumerate(protocols):
        series.append(LegendEntry(protocol.label if protocol.leaks else protocol.title, nth_style(index)))
        rmse = suite.mean_scores(protocol)["rmse"][labels].to_numpy()
        points_by_protocol.append(pd.DataFrame({"row": range(len(labels)), "key": index, "x": rmse}))
    points = pd.concat(points_by_protocol)
    if points["x"].notna().any():
        axis = Axis(suite.with_error_unit("Test RMSE"), include_zero=True)
        plot = dot_plot(axis, labels, series, points, legend=True)
        yield ChartBlock(name, f"RMSE: {suite.source}", [plot], caveat=suite.caveat(protocols[-1]), width=width)
