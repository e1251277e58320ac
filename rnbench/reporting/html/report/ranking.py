"""Which model is best: overall, for each target and condition, and under each protocol."""

from collections.abc import Iterator, Sequence

import pandas as pd

from rnbench import registry
from rnbench.registry import JUDGING, Protocol
from rnbench.reporting.html.blocks import Block, Chart, Listing, Note, Width
from rnbench.reporting.html.charts import Axis, Key, dots
from rnbench.reporting.html.labels import with_unit
from rnbench.reporting.html.report.views import MOST_DRAWN, StudyView, SuiteView
from rnbench.reporting.html.styles import nth_style
from rnbench.reporting.table import Column, Table
from rnbench.results.leaderboard import by_model


def leaderboards(study: StudyView) -> Iterator[Block]:
    for suite in study.suites:
        if suite.protocol.name == JUDGING:
            yield from suite.shown("Leaderboard", list(_leaderboard(suite)))
        else:
            leaks = ", and it leaks" if suite.protocol.leaks else ""
            yield Note(
                f"There is no ranking for {suite.where}: `{suite.protocol.name}` was run without `{JUDGING}`{leaks}."
            )


def _leaderboard(suite: SuiteView) -> Iterator[Block]:
    board = suite.own(suite.study.standings)
    labels, verdicts = list(board["label"]), Column("Against the leader", board["verdict"])
    means = suite.means().loc[labels]
    columns = [
        Column("Model", labels),
        suite.error("RMSE", board["mean"]),
        Column("from", board["ci_low"], f".{suite.notation.decimals}f", "95 % interval"),
        Column("to", board["ci_high"], f".{suite.notation.decimals}f", "95 % interval"),
        suite.metric("skill", 1 - means["rmse"] / means["mean_rmse"]),
        verdicts,
        Column("Splits", (f"{row.splits} of {row.planned}" for row in board.itertuples())),
    ]
    caption = "Errors on unseen builds. Skill is the share of the training mean's error that a model removes."
    table = suite.table("Leaderboard", columns, caption)
    yield Listing(f"{suite.name}-leaderboard", table, suite.colours(labels), [verdicts], width="wide")
    if suite.ranked:
        points = board.rename(columns={"mean": "x", "ci_low": "low", "ci_high": "high"})[:MOST_DRAWN]
        axis, drawn = Axis(with_unit("RMSE on unseen builds", suite.notation.unit), zero=True), labels[:MOST_DRAWN]
        plot = dots(axis, drawn, suite.keys(drawn), points, mark=means["mean_rmse"].median())
        caption = "With 95 % intervals. The dashed line is the training mean's error."
        yield suite.chart("leaderboard", "RMSE", [plot], caption, "narrow")


def breakdowns(study: StudyView) -> Iterator[Block]:
    errors = study.results.errors_by()
    for suite in study.scored_suites:
        rmse = by_model(errors[errors["suite"] == suite.name]).reindex(columns=suite.ranked)
        for by in dict.fromkeys(by for by, _ in rmse.index):
            group, spec = with_unit("RMSE", suite.notation.unit), f"z.{suite.notation.decimals}f"
            columns = [Column(str(value), own, spec, group) for value, own in rmse.loc[by].iterrows()]
            table = suite.table(f"RMSE by {by}", [Column("Model", suite.ranked), *columns])
            width: Width = "half" if len(columns) <= 4 else "full"
            yield Listing(suite.file(f"by-{by}"), table, suite.colours(suite.ranked), width=width)


def leaking_protocols(study: StudyView) -> Iterator[Block]:
    for suite in study.suites:
        for protocol in [protocol for protocol in suite.protocols if protocol.leaks]:
            both, columns = [protocol, registry.get(Protocol, JUDGING)], [Column("Model", suite.labels)]
            for each in both:
                columns += [suite.metric(name, suite.means(each)[name], each.label) for name in ("rmse", "r2")]
            table = Table(f"Both protocols: {suite.where}", columns, "", [*suite.warnings, suite.stamp(protocol)])
            listing = Listing(f"{suite.name}-protocols", table, suite.colours(suite.labels), width="wide")
            yield from suite.shown("Both protocols", [listing, *_side_by_side(suite, listing.name, both[::-1])])


def _side_by_side(suite: SuiteView, name: str, protocols: Sequence[Protocol]) -> Iterator[Chart]:
    labels = suite.labels[:MOST_DRAWN]
    points = pd.concat(
        pd.DataFrame({"row": range(len(labels)), "key": key, "x": suite.means(protocol)["rmse"][labels].to_numpy()})
        for key, protocol in enumerate(protocols)
    )
    if points["x"].notna().any():
        keys = [Key(protocol.label, nth_style(place)) for place, protocol in enumerate(protocols)]
        plot = dots(Axis(with_unit("Test RMSE", suite.notation.unit), zero=True), labels, keys, points, legend=True)
        yield Chart(name, f"RMSE: {suite.where}", [plot], stamp=suite.stamp(protocols[-1]), width="narrow")
