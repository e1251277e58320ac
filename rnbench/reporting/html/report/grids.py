"""The settings that were tried: a heat map of each grid, and the course and the points of each search."""

import json
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import pandas as pd

from rnbench import registry
from rnbench.registry import Protocol
from rnbench.reporting.html.blocks import Block, Chart, Fold, Listing
from rnbench.reporting.html.charts import Axis, Key, Trace, cells, dots, evenly, lines, scatter, without_blown_up
from rnbench.reporting.html.labels import short, with_unit
from rnbench.reporting.html.plot import Plot
from rnbench.reporting.html.report.views import MOST_DRAWN, StudyView, SuiteView
from rnbench.reporting.html.styles import FAINT, INK, Style
from rnbench.reporting.table import Column
from rnbench.utils.names import natural

MOST_CELLS, MOST_POINTS, _FEW_VALUES = 400, 300, 6
_NESTED = "Mean RMSE on inner splits of the training builds. Each outer split makes its own choice."
_LEAKING = "Mean RMSE on the test rows, which also make the choice. That flatters the winner."
_TRIED = [Key("tried", Style(FAINT)), Key("chosen", Style(INK, marker="diamond"))]


def _trials(study: StudyView, searched: bool) -> Iterator[tuple[SuiteView, Protocol, pd.DataFrame]]:
    for suite in study.suites:
        trials = suite.own(study.results.grid)
        for protocol, own in trials[trials["label"].isin(suite.searched) == searched].groupby("protocol", sort=False):
            yield suite, registry.get(Protocol, str(protocol)), own.assign(failed=own["status"] != "ok")


def _settings(points: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame(list(map(json.loads, points["settings"])), index=points.index, dtype=object)


def _shown(value: Any) -> str:
    return f"{value:.3g}" if isinstance(value, float) else str(value)


def heat_maps(study: StudyView) -> Iterator[Block]:
    tables: list[Block] = []
    for suite, protocol, trials in _trials(study, searched=False):
        for label, own in trials.groupby("label", sort=False):
            *chart, table = _grid(suite, str(label), protocol, own)
            yield from chart
            tables.append(table)
    yield from tables


def _grid(suite: SuiteView, label: str, protocol: Protocol, trials: pd.DataFrame) -> Iterator[Block]:
    """The last setting runs across, and the others down."""
    points = (
        trials.assign(winner=trials["split"].where(trials["chosen"] & ~trials["failed"]))
        .groupby("settings", sort=False)
        .agg(rmse=("rmse", "mean"), failed=("failed", "sum"), chosen=("winner", "nunique"))
        .reset_index()
    )
    settings, rmse = _settings(points).map(str), suite.error("RMSE", points["rmse"])
    name, caption = f"{suite.name}-grid-{label}-{protocol.name}", _LEAKING if protocol.leaks else _NESTED
    if len(points) <= MOST_CELLS:
        named = [[f"{setting} {value}" for setting, value in own.items()] for own in settings.to_dict("records")]
        row, rows = pd.Series(", ".join(own[:-1]) for own in named).factorize()
        column, across = pd.Series(own[-1] for own in named).factorize()
        # By rank, so that one point that blew up leaves the others their contrast.
        shade = (1 - (points["rmse"].rank() - 1) / max(points["rmse"].count() - 1, 1)).fillna(0)
        shown = pd.DataFrame({"row": row, "column": column, "text": rmse.cells, "brief": "", "shade": shade})
        shown = shown.assign(framed=points["chosen"], tip=list(map(", ".join, named)))
        plot = replace(cells(list(rows), list(across), shown), title=rmse.name)
        yield Chart(name, suite.title(f"Grid of {label}", protocol), [plot], caption, suite.stamp(protocol), "half")
    columns = [
        *(Column(str(setting), values, group="Setting") for setting, values in settings.items()),
        rmse,
        Column("Times chosen", points["chosen"], ".0f"),
        Column("Failed", points["failed"], ".0f"),
    ]
    yield Listing(name, suite.table(f"Every point of {label}", columns, caption, protocol), folded=True)


def searches(study: StudyView) -> Iterator[Block]:
    for suite, protocol, trials in _trials(study, searched=True):
        points = trials.groupby(["label", "split", "point"], sort=False).agg(
            rmse=("rmse", "mean"), failed=("failed", "any"), chosen=("chosen", "any"), settings=("settings", "first")
        )
        if (points := points[~points["failed"]].reset_index()).empty:
            continue
        name, caption = f"{suite.name}-search-{protocol.name}", _LEAKING if protocol.leaks else _NESTED
        title, stamp = suite.title("The best so far", protocol), suite.stamp(protocol)
        yield Chart(name, title, [_course(suite, points)], caption, stamp, "wide")
        chosen, first = points[points["chosen"]], points[points["point"] == 0].set_index(["label", "split"])["rmse"]
        columns = [
            Column("Model", chosen["label"]),
            Column("Split", chosen["split"], ".0f"),
            Column("Trial", chosen["point"] + 1, ".0f"),
            suite.error("at the start", first.reindex(pd.MultiIndex.from_frame(chosen[["label", "split"]])), "RMSE"),
            suite.error("chosen", chosen["rmse"], "RMSE"),
            *(
                Column(str(setting), values.fillna("").map(_shown), group="Setting")
                for setting, values in _settings(chosen).items()
            ),
        ]
        table = suite.table("The settings that each split chose", columns, caption, protocol)
        yield Listing(name, table, suite.colours(list(chosen["label"])), folded=True)
        for label, own in points.groupby("label", sort=False):
            title = suite.title(f"RMSE of {label} by setting", protocol)
            yield Fold(
                suite.title(f"Every trial of {label}", protocol),
                [Chart(f"{name}-{label}", title, list(_by_setting(suite, own)), caption, stamp)],
            )


def _course(suite: SuiteView, points: pd.DataFrame) -> Plot:
    by_trial = points.pivot_table("rmse", ["label", "split"], "point", sort=False).sort_index(axis=1)
    best = by_trial.cummin(axis=1).ffill(axis=1).groupby("label", sort=False).mean()[:MOST_DRAWN]
    curves = [Trace(*key, best.loc[key.label].to_numpy()) for key in suite.keys(list(best.index))]
    y = Axis(with_unit("Least RMSE", suite.notation.unit), span=(0, without_blown_up(best.max(axis=1))))
    return lines(Axis("Trials", whole=True), y, best.columns.to_numpy() + 1, curves, markers=best.shape[1] <= 20)


def _by_setting(suite: SuiteView, points: pd.DataFrame) -> Iterator[Plot]:
    others = points[~points["chosen"]]
    points = pd.concat([others.iloc[evenly(len(others), MOST_POINTS)], points[points["chosen"]]])
    rmse, key = points["rmse"], points["chosen"].astype(int)
    error = Axis(with_unit("RMSE", suite.notation.unit), span=(0, without_blown_up(rmse)))
    for setting, values in _settings(points).items():
        numeric = all(type(value) in (int, float) for value in values)
        if numeric and values.nunique() > _FEW_VALUES:
            x = values.astype(float)
            axis = Axis(short(setting), log=bool(0 < 20 * x.min() < x.max()))
            plot = scatter(axis, error, _TRIED, pd.DataFrame({"key": key, "x": x, "y": rmse, "tip": x.map(_shown)}))
        else:
            names = sorted(set(values.map(_shown)), key=float if numeric else natural)
            shown = pd.DataFrame({"row": values.map(_shown).map(names.index), "key": key, "x": rmse})
            plot = dots(replace(error, span=None, zero=True), names, _TRIED, shown, legend=True)
        yield replace(plot, title=short(setting))
