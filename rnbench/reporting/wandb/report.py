"""Builds a study's Report, which is a page in Weights & Biases (W&B). A study is the content of one results folder.

The Report shows each suite's conclusions with charts of its runs (`runs.py`), and then the Tables (`overview.py`).

A suite compares some models on one dataset, and a protocol is a rule for splitting that dataset. A series is all the
results of one model under one protocol, and is logged as one W&B run.
"""

from collections.abc import Iterator, Sequence
from typing import Any
from urllib.parse import quote

import wandb_workspaces.reports.v2 as wr

from rnbench.benchmark.results.comparisons import metric_unit
from rnbench.reporting.verdicts import conclusion_sentences
from rnbench.reporting.wandb.client import Client
from rnbench.reporting.wandb.contents import PublishableResults, Series

# Sizes in the cells of W&B's panel grid, whose width is fixed. Charts stand two in a row, and Tables one.
_GRID_WIDTH = 24
_CHARTS_PER_ROW = 2
_CHART_WIDTH = _GRID_WIDTH // _CHARTS_PER_ROW
_CHART_HEIGHT = 10
_TABLE_HEIGHT = 14


def save_report(client: Client, study: PublishableResults) -> str:
    """Save the study's Report in place of any earlier one, and return its URL."""
    marker = f"study {study.id}"  # The earlier Report is recognised by this text in its description.
    report = wr.Report(
        entity=client.entity,
        project=client.project,
        title=study.title,
        description=f"Which road-noise model can be trusted? Publishing {marker} again replaces this Report.",
        blocks=list(_report_blocks(client, study)),
        width="fixed",
    )
    report.id = _existing_report_id(client, marker)
    return quote(str(report.save().url), safe=":/=%")


def _existing_report_id(client: Client, marker: str) -> str:
    """Return the id of the project's Report whose description holds `marker`. An empty id makes a new Report."""
    for report in client.api.reports(f"{client.entity}/{client.project}"):
        if marker in (report.description or ""):
            return str(report.id)
    return ""


def _report_blocks(client: Client, study: PublishableResults) -> Iterator[Any]:
    yield wr.TableOfContents()
    for suite, sentences in conclusion_sentences(study).items():
        yield from _suite_blocks(client, study, suite, sentences)
    yield wr.H1("Tables")
    yield wr.P(
        "The leaderboard gives 95 % intervals. In the comparisons, `difference` is the RMSE of a minus that of b, and "
        "`verdict` names the better one. The scores artifact compares every metric."
    )
    yield _table_grid(client, study)


def _suite_blocks(client: Client, study: PublishableResults, suite: str, sentences: list[str]) -> Iterator[Any]:
    """Yield a suite's section: its conclusions, and then the charts for each protocol."""
    dataset = study.plan.loc[study.plan["suite"] == suite, "dataset"].iloc[0]
    headline, *details = sentences
    yield wr.H1(suite)
    yield wr.P(study.provenance.datasets[dataset].summary)
    yield wr.CalloutBlock(headline)
    yield from map(wr.P, details)

    suite_series = [series for series in study.series if series.config["suite"] == suite]
    for protocol in study.protocols(suite):
        protocol_series = [series for series in suite_series if series.config["protocol"] == protocol.name]
        if protocol_series:
            yield wr.H2(f"{protocol.title}: {protocol.label}")
            # `summary` is a phrase such as "tests on builds that the model never saw". `leaks` means data leakage.
            yield wr.P(f"This protocol {protocol.summary}. {'Do not judge' if protocol.leaks else 'Judge'} by it.")
            rmse_label = f"RMSE, {metric_unit(study, dataset)}".removesuffix(", ")
            yield _chart_grid(client, study, protocol_series, rmse_label)


def _chart_grid(client: Client, study: PublishableResults, all_series: Sequence[Series], rmse_label: str) -> Any:
    """Return charts that compare the runs of these series, each of which is one model's fits."""
    all_runs = {"max_runs_to_show": len(all_series)}  # By default W&B draws ten.
    all_bars = all_runs | {"max_bars_to_show": len(all_series)}
    charts = [
        wr.BarPlot(title=f"Test {rmse_label}, as in the leaderboard", metrics=["test/rmse"], **all_bars),
        wr.LinePlot(
            title="Test error on each split", x="split", y=["by_split/test/rmse"], title_y=rmse_label, **all_runs
        ),
    ]
    if any("test/skill" in series.splits for series in all_series):
        title = "Skill: the share of the training mean's error that is removed"
        charts.append(wr.BarPlot(title=title, metrics=["test/skill"], **all_bars))
    if any(series.label in study.training_curves for series in all_series):
        charts.append(wr.LinePlot(title="Training loss, first split", x="epoch", y=["by_epoch/loss"], **all_runs))
    for index, chart in enumerate(charts):
        row, column = divmod(index, _CHARTS_PER_ROW)
        chart.layout = wr.Layout(column * _CHART_WIDTH, row * _CHART_HEIGHT, _CHART_WIDTH, _CHART_HEIGHT)

    best_first = [wr.OrderBy(wr.SummaryMetric("test/rmse"), ascending=True)]
    run_set = _run_set(client, [series.id for series in all_series], order=best_first)
    return wr.PanelGrid(runsets=[run_set], panels=charts)


def _table_grid(client: Client, study: PublishableResults) -> Any:
    """Return the panels that show the Tables of the overview run."""
    names = ["leaderboard", "comparisons", *study.extra_tables]
    panels = []
    for row, name in enumerate(names):
        layout = wr.Layout(0, row * _TABLE_HEIGHT, _GRID_WIDTH, _TABLE_HEIGHT)
        panels.append(wr.WeavePanelSummaryTable(table_name=name, layout=layout))
    return wr.PanelGrid(runsets=[_run_set(client, [study.id])], panels=panels, hide_run_sets=True)


def _run_set(client: Client, keys: list[str], **options: Any) -> Any:
    """Select runs by their ids, which leaves out the runs of settings that the study no longer has."""
    # A key is the stable hash of a series or a study. Online, the run's id also has a random suffix.
    run_ids = [client.run_id(key) for key in keys]
    return wr.Runset(name="Models", filters=f"Metric('ID') in {run_ids}", **options)
