"""The W&B Report: each suite's verdicts and figures, then the Tables."""

from collections.abc import Iterator, Sequence
from typing import Any
from urllib.parse import quote

import wandb_workspaces.reports.v2 as wr

from rnbench.benchmark.results.comparisons import unit
from rnbench.reporting.verdicts import answer
from rnbench.reporting.wandb.client import Client
from rnbench.reporting.wandb.contents import Series, Shared

_WIDTH = 24  # of W&B's panel grid


def save_report(client: Client, study: Shared) -> str:
    """Replaces the study's earlier Report, and returns the URL."""
    mark = f"study {study.id}"
    report = wr.Report(
        entity=client.entity,
        project=client.project,
        title=study.title,
        description=f"Which road-noise model can be trusted? Publishing {mark} again replaces this Report.",
        blocks=list(_blocks(client, study)),
        width="fixed",
    )
    earlier = client.api.reports(f"{client.entity}/{client.project}")
    report.id = next((found.id for found in earlier if mark in (found.description or "")), "")
    return quote(str(report.save().url), safe=":/=%")


def _blocks(client: Client, study: Shared) -> Iterator[Any]:
    yield wr.TableOfContents()
    for suite, sentences in answer(study).items():
        dataset = study.plan.loc[study.plan["suite"] == suite, "dataset"].iloc[0]
        yield wr.H1(suite)
        yield wr.P(study.provenance.datasets[dataset].summary)
        yield wr.CalloutBlock(sentences[0])
        yield from map(wr.P, sentences[1:])
        for protocol in study.protocols(suite):
            if series := [
                s for s in study.series if (s.config["suite"], s.config["protocol"]) == (suite, protocol.name)
            ]:
                yield wr.H2(f"{protocol.title}: {protocol.label}")
                yield wr.P(f"This protocol {protocol.summary}. {'Do not judge' if protocol.leaks else 'Judge'} by it.")
                yield _figures(client, study, series, f"RMSE, {unit(study, dataset)}".removesuffix(", "))
    yield wr.H1("Tables")
    yield wr.P(
        "The leaderboard gives 95 % intervals. In the comparisons, `difference` is the RMSE of a minus that of b, and "
        "`verdict` names the better one. The scores artifact compares every metric."
    )
    names = ["leaderboard", "comparisons", *(["errors_by"] if len(study.errors_by()) else [])]
    panels = [
        wr.WeavePanelSummaryTable(table_name=name, layout=wr.Layout(0, 14 * row, _WIDTH, 14))
        for row, name in enumerate(names)
    ]
    yield wr.PanelGrid(runsets=[_runs(client, [study.id])], panels=panels, hide_run_sets=True)


def _figures(client: Client, study: Shared, series: Sequence[Series], rmse: str) -> Any:
    shown = {"max_runs_to_show": len(series)}  # by default W&B draws ten
    bars = shown | {"max_bars_to_show": len(series)}
    panels = [
        wr.BarPlot(title=f"Test {rmse}, as in the leaderboard", metrics=["test/rmse"], **bars),
        wr.LinePlot(title="Test error on each split", x="split", y=["by_split/test/rmse"], title_y=rmse, **shown),
    ]
    if any("test/skill" in one.splits for one in series):
        title = "Skill: the share of the training mean's error that is removed"
        panels.append(wr.BarPlot(title=title, metrics=["test/skill"], **bars))
    if any(one.label in study.training_curves for one in series):
        panels.append(wr.LinePlot(title="Training loss, first split", x="epoch", y=["by_epoch/loss"], **shown))
    for place, panel in enumerate(panels):
        panel.layout = wr.Layout(place % 2 * _WIDTH // 2, place // 2 * 10, _WIDTH // 2, 10)
    best_first = [wr.OrderBy(wr.SummaryMetric("test/rmse"), ascending=True)]
    return wr.PanelGrid(runsets=[_runs(client, [one.id for one in series], order=best_first)], panels=panels)


def _runs(client: Client, keys: list[str], **options: Any) -> Any:
    """By id, which leaves out the runs of settings that the study no longer has."""
    return wr.Runset(name="Models", filters=f"Metric('ID') in {list(map(client.run_id, keys))}", **options)
