"""How the models train: their curves, their gates, their cost, and what more builds would give."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from rnbench.reporting.html.blocks import Block, Listing
from rnbench.reporting.html.charts import MOST_LINES, Axis, Trace, dots, evenly, lines, scatter, without_blown_up
from rnbench.reporting.html.labels import short, with_unit
from rnbench.reporting.html.plot import Plot
from rnbench.reporting.html.report.views import MOST_DRAWN, POOLED, StudyView, SuiteView
from rnbench.reporting.html.styles import DASHED, DOTTED, SOLID
from rnbench.reporting.table import Column

MOST_GATE_ROWS, MOST_GATES = 16, 400
_TERMS = {"mse": ("MSE", SOLID), "peak": ("peak", DASHED), "correlation": ("1/r", DOTTED)}


def _by_epoch(title: str, y: Axis, curves: list[Trace]) -> Plot:
    epochs = max(len(curve.values) for curve in curves)
    kept = evenly(epochs, MOST_LINES // 2)
    y = replace(y, log=not y.span and all((curve.values > 0).all() for curve in curves))
    curves = [curve._replace(values=curve.values[kept[kept < len(curve.values)]]) for curve in curves]
    return replace(lines(Axis("Epoch", whole=True), y, kept + 1, curves), title=title)


def _terms(suite: SuiteView, kind: str) -> list[Trace]:
    return [
        Trace(f"{short(label, 20)} {name}", replace(suite.study.styles[label], dash=dash), values)
        for term, (name, dash) in _TERMS.items()
        for label, values in suite.curves(f"{kind}_{term}").items()
    ]


def curves(study: StudyView) -> Iterator[Block]:
    for suite in study.main_suites:
        if not (losses := suite.curves("loss") | suite.curves("term_mse")):
            continue
        own = [Trace(label, study.styles[label], values) for label, values in losses.items()]
        plots = [_by_epoch("Every network", Axis("Training loss (scaled MSE)"), own)]
        if terms := _terms(suite, "term"):
            plots.append(_by_epoch("EINN's terms", Axis("Term before weighting"), terms))
        if weights := _terms(suite, "weight"):
            plots.append(_by_epoch("EINN's weights", Axis("Weight", span=(-0.05, 3.05)), weights))
        yield suite.chart("curves", "Training curves", plots)


def gates(study: StudyView) -> Iterator[Block]:
    gated = {suite: found for suite in study.main_suites if (found := suite.curves("gate"))}
    for suite, values in gated.items():
        places, parts = pd.factorize(np.array([channel.part or channel.name for channel in suite.data.channels]))
        shown = np.flatnonzero(places < MOST_GATE_ROWS)[:MOST_GATES]
        points = pd.concat(
            pd.DataFrame({"row": places[shown], "key": key, "x": gate[shown]})
            for key, gate in enumerate(values.values())
        )
        axis, names = Axis("Mean opening: 0 shut, 1 open", span=(0, 1)), list(parts[:MOST_GATE_ROWS])
        plot = dots(axis, names, suite.keys(list(values)), points, mark=0.5, legend=True)
        caption = f"{len(shown)} of {len(places):,} channels are drawn." if len(shown) < len(places) else ""
        yield suite.chart("gates", "Gates", [plot], caption, "half")
    for suite, values in gated.items():
        columns = [Column("Channel", (channel.name for channel in suite.data.channels))]
        columns += [Column(label, gate, ".3f", "Opening in") for label, gate in values.items()]
        yield Listing(suite.file("gates"), suite.table("Gate of each channel", columns), folded=True)


def cost(study: StudyView) -> Iterator[Block]:
    for suite in study.scored_suites:
        means = suite.means().loc[suite.ranked]
        columns = [
            Column("Model", suite.ranked),
            suite.error("RMSE", means["rmse"]),
            Column("One fit, s", means["train_seconds"], ".3f"),
            Column("Weights", means["parameters"].replace(0, np.nan), ",.0f"),
        ]
        yield Listing(suite.file("cost"), suite.table("Cost", columns), suite.colours(suite.ranked), width="half")
        rmse = means["rmse"][suite.drawn]
        # Below a millisecond, a time is mostly noise.
        points = pd.DataFrame({"x": means["train_seconds"][suite.drawn].clip(lower=1e-3), "y": rmse, "tip": rmse.index})
        y = Axis(with_unit("Test RMSE", suite.notation.unit), span=(0, without_blown_up(rmse)))
        plot = scatter(
            Axis("Training time of one fit, s", log=True),
            y,
            suite.keys(suite.drawn),
            points.assign(key=range(len(rmse))),
        )
        yield suite.chart("cost", "Error against time", [plot], width="half")


def learning(study: StudyView) -> Iterator[Block]:
    learning_curves = study.results.learning_curves()
    for suite in study.suites:
        errors = suite.own(learning_curves)
        if errors.empty:
            continue
        rmse = errors.pivot_table("rmse", "label", "train_builds")
        labels = [label for label in suite.labels if label in rmse.index]
        group = with_unit("RMSE", suite.notation.unit) + ", by training builds"
        columns = [Column(str(size), rmse[size][labels], f".{suite.notation.decimals}f", group) for size in rmse]
        table = suite.table("Learning curve", [Column("Model", labels), *columns], POOLED)
        yield Listing(suite.file("learning"), table, suite.colours(labels), width="half")
        x = Axis("Training builds", ticks=list(map(float, rmse.columns)))
        y = Axis(
            with_unit(f"RMSE on {suite.protocol.next_build}", suite.notation.unit),
            span=(0, without_blown_up(rmse.max(axis=1))),
        )
        own = [Trace(*key, rmse.loc[key.label].to_numpy()) for key in suite.keys(labels[:MOST_DRAWN])]
        plot = lines(x, y, rmse.columns.to_numpy(), own, markers=True)
        yield suite.chart("learning", "Error against builds", [plot], width="half")
