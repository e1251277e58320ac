"""Which model is best: overall, for each target and condition, and under each protocol."""

from collections.abc import Iterator, Sequence

import pandas as pd

from rnbench import registry
from rnbench.benchmark.results.leaderboard import by_model, standings
from rnbench.registry import JUDGING, Protocol
from rnbench.reporting.html.blocks import Block, Chart, Listing, Note, Width
from rnbench.reporting.html.charts import Axis, Key, dots
from rnbench.reporting.html.labels import with_unit
from rnbench.reporting.html.report.views import MOST_DRAWN, POOLED, StudyView, SuiteView
from rnbench.reporting.html.styles import nth_style
from rnbench.reporting.table import Column, Table
from rnbench.reporting.verdicts import UNDERTRAINED


def leaderboards(study: StudyView) -> Iterator[Block]:
    for suite in sorted(study.suites, key=lambda suite: suite.is_side):
        if suite.protocol.leaks:
            yield Note(f"There is no ranking for {suite.where}: only `{suite.protocol.name}` was run, and it leaks.")
        else:
            blocks = _leaderboard(suite, suite.protocol, suite.own(study.standings), f"{suite.name}-leaderboard")
            yield from suite.shown("Leaderboard", list(blocks))


def _leaderboard(suite: SuiteView, protocol: Protocol, board: pd.DataFrame, name: str) -> Iterator[Block]:
    labels, verdicts = list(board["label"]), Column("Against the leader", board["verdict"])
    means = suite.means(protocol).loc[labels]
    columns = [
        Column("Model", labels),
        suite.error("RMSE", board["mean"]),
        Column("from", board["ci_low"], f".{suite.notation.decimals}f", "95 % interval"),
        Column("to", board["ci_high"], f".{suite.notation.decimals}f", "95 % interval"),
        verdicts,
        suite.metric("skill", means["skill"]),
        Column("Splits", (f"{row.splits} of {row.planned}" for row in board.itertuples())),
    ]
    caption = f"Errors on {protocol.next_build}. Skill is the share of the training mean's error that a model removes."
    if protocol.name == JUDGING and (undriven := suite.undriven.reindex(labels)).notna().any():
        columns[1] = suite.error("RMSE once driven", board["mean"])
        columns.insert(5, suite.error("RMSE before it is driven", undriven))
        caption += (
            " Once a build is driven, its measured inputs are known; the interval and the verdict are for that. "
            "Before, there are only its parts, factors and conditions, as in `whatif`."
        )
    if suite.undertrained:
        training = Column("Training", (UNDERTRAINED if label in suite.undertrained else "" for label in labels))
        columns.insert(columns.index(verdicts) + 1, training)
    table = suite.table("Leaderboard" if protocol == suite.protocol else protocol.title, columns, caption, protocol)
    yield Listing(name, table, suite.colours(labels), [verdicts], width="wide")
    if board["mean"].notna().any():
        points = board.rename(columns={"mean": "x", "ci_low": "low", "ci_high": "high"})[:MOST_DRAWN]
        axis = Axis(with_unit(f"RMSE on {protocol.next_build}", suite.notation.unit), zero=True)
        plot = dots(
            axis, labels[:MOST_DRAWN], suite.keys(labels[:MOST_DRAWN]), points, mark=means["mean_rmse"].median()
        )
        caption = "With 95 % intervals. The dashed line is the training mean's error."
        yield Chart(name, suite.title("RMSE", protocol), [plot], caption, suite.stamp(protocol), "narrow")


def next_builds(study: StudyView) -> Iterator[Block]:
    for suite in study.suites:
        if len(protocols := study.results.honest_protocols(suite.name)) < 2:
            continue
        group, spec = with_unit("RMSE", suite.notation.unit), f".{suite.notation.decimals}f"
        columns = [Column(each.title, suite.means(each)["rmse"], spec, group) for each in protocols]
        caption = " ".join(f"{each.title}: `{each.name}` {each.summary}." for each in protocols)
        table = suite.table("By the kind of build", [Column("Model", suite.labels), *columns], caption)
        listing = Listing(f"{suite.name}-next-build", table, suite.colours(suite.labels), width="half")
        blocks: list[Block] = [listing, *_side_by_side(suite, listing, protocols)]
        for each in protocols[1:]:
            board = suite.own(standings(study.results, protocol=each.name))
            blocks += _leaderboard(suite, each, board, f"{suite.name}-leaderboard-{each.name}")
        yield from suite.shown("By the kind of build", blocks)


def breakdowns(study: StudyView) -> Iterator[Block]:
    errors = study.results.errors_by()
    for suite in study.scored_suites:
        rmse = by_model(errors[errors["suite"] == suite.name]).reindex(columns=suite.ranked)
        for by in dict.fromkeys(by for by, _ in rmse.index):
            group, spec = with_unit("RMSE", suite.notation.unit), f"z.{suite.notation.decimals}f"
            columns = [Column(str(value), own, spec, group) for value, own in rmse.loc[by].iterrows()]
            table = suite.table(f"RMSE by {by}", [Column("Model", suite.ranked), *columns], POOLED)
            width: Width = "half" if len(columns) <= 4 else "full"
            yield Listing(suite.file(f"by-{by}"), table, suite.colours(suite.ranked), width=width)


def leaking_protocols(study: StudyView) -> Iterator[Block]:
    for suite in study.suites:
        for protocol in [protocol for protocol in suite.protocols if protocol.leaks]:
            honest = registry.get(Protocol, JUDGING) if suite.protocol.leaks else suite.protocol
            both, columns = [protocol, honest], [Column("Model", suite.labels)]
            for each in both:
                columns += [suite.metric(name, suite.means(each)[name], each.label) for name in ("rmse", "r2")]
            table = Table(f"Both protocols: {suite.where}", columns, "", [*suite.warnings, suite.stamp(protocol)])
            listing = Listing(f"{suite.name}-protocols", table, suite.colours(suite.labels), width="wide")
            yield from suite.shown("Both protocols", [listing, *_side_by_side(suite, listing, both[::-1])])


def _side_by_side(suite: SuiteView, listing: Listing, protocols: Sequence[Protocol]) -> Iterator[Chart]:
    labels = suite.labels[:MOST_DRAWN]
    points = pd.concat(
        pd.DataFrame({"row": range(len(labels)), "key": key, "x": suite.means(protocol)["rmse"][labels].to_numpy()})
        for key, protocol in enumerate(protocols)
    )
    if points["x"].notna().any():
        keys = [
            Key(protocol.label if protocol.leaks else protocol.title, nth_style(place))
            for place, protocol in enumerate(protocols)
        ]
        plot = dots(Axis(with_unit("Test RMSE", suite.notation.unit), zero=True), labels, keys, points, legend=True)
        width: Width = "narrow" if listing.width == "wide" else "half"
        yield Chart(listing.name, f"RMSE: {suite.where}", [plot], stamp=suite.stamp(protocols[-1]), width=width)
