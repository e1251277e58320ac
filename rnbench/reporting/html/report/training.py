"""The report's sections on training: loss curves, channel gates, training time, and learning curves.

Two kinds of network record more than their loss. EINN's loss is a weighted sum of three terms, whose weights can
change in training. An AFW (adaptive feature weighting) network scales each input channel by a gate between 0 and 1.

EINN is the empirical-informed neural network. Its terms are the MSE, the MSE at the measured spectrum's peaks, and 1/r,
where r is the correlation between the predicted and the measured spectrum.

A suite compares some models on one dataset, and a build is one prototype of the vehicle. A suite's `ranked` lists the
labels of its models that have scores, best first, and `charted` is the part of that list that charts draw.
`mean_curves` returns a curve that was recorded in training, averaged over the splits, for each label that has it.

In the data of a plot, the column `key` is the index of each mark's legend entry.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from rnbench.data import Array
from rnbench.reporting.html.blocks import Block, ChartBlock, TableBlock
from rnbench.reporting.html.charts import (
    MAX_LINE_POINTS,
    Axis,
    Trace,
    dot_plot,
    error_axis,
    evenly_spaced_indices,
    line_plot,
    scatter_plot,
)
from rnbench.reporting.html.labels import shorten
from rnbench.reporting.html.plot import Plot
from rnbench.reporting.html.report.views import MAX_CHART_MODELS, POOLED_CAPTION, StudyView, SuiteView
from rnbench.reporting.html.styles import DASHED, DOTTED, SOLID
from rnbench.reporting.table import Column

# The numbers of parts (rows) and of channels (dots) in the chart of gates. More would make it unreadable.
_MAX_GATE_PARTS = 16
_MAX_GATE_CHANNELS = 400
# Shorter training times are mostly timing noise, and are drawn at this value, in seconds.
_MIN_TRAINING_SECONDS = 1e-3
# The terms of EINN's loss, by their names in the recorded curves: their label and their dash pattern.
_LOSS_TERMS = {"mse": ("MSE", SOLID), "peak": ("peak", DASHED), "correlation": ("1/r", DOTTED)}


def training_curve_blocks(study: StudyView) -> Iterator[Block]:
    """Yield a chart of the training loss by epoch for each suite that has networks."""
    for suite in study.main_suites:
        # EINN's loss is replaced by its MSE term, which can be compared with the loss of the other networks.
        losses = suite.mean_curves("loss") | suite.mean_curves("term_mse")
        if not losses:
            continue
        loss_traces = [Trace(label, study.styles[label], values) for label, values in losses.items()]
        # The loss is that of scaled spectra, so it has no unit.
        plots = [_epoch_plot("Every network", Axis("Training loss (scaled MSE)"), loss_traces)]
        term_traces = _loss_term_traces(suite, "term")
        if term_traces:
            plots.append(_epoch_plot("EINN's terms", Axis("Term before weighting"), term_traces))
        weight_traces = _loss_term_traces(suite, "weight")
        if weight_traces:
            # The three weights sum to 3.
            plots.append(_epoch_plot("EINN's weights", Axis("Weight", span=(-0.05, 3.05)), weight_traces))
        yield suite.chart("curves", "Training curves", plots)


def _loss_term_traces(suite: SuiteView, prefix: str) -> list[Trace]:
    """Return the curves of EINN's loss terms if `prefix` is "term", or of their weights if it is "weight"."""
    traces = []
    for term, (term_label, dash) in _LOSS_TERMS.items():
        for label, values in suite.mean_curves(f"{prefix}_{term}").items():
            style = replace(suite.study.styles[label], dash=dash)
            traces.append(Trace(f"{shorten(label, 20)} {term_label}", style, values))
    return traces


def _epoch_plot(title: str, y_axis: Axis, traces: list[Trace]) -> Plot:
    """Plot curves of any length by epoch. The axis is logarithmic if it has no span and all values are positive."""
    is_positive = all((trace.values > 0).all() for trace in traces)
    y_axis = replace(y_axis, log=is_positive and not y_axis.span)
    epoch_count = max(len(trace.values) for trace in traces)
    # A curve is thinned to half as many points as a spectrum, which keeps the page small.
    kept_epochs = evenly_spaced_indices(epoch_count, MAX_LINE_POINTS // 2)
    thinned_traces = []
    for trace in traces:
        trace_epochs = kept_epochs[kept_epochs < len(trace.values)]
        thinned_traces.append(trace._replace(values=trace.values[trace_epochs]))
    plot = line_plot(Axis("Epoch", integer_labels=True), y_axis, kept_epochs + 1, thinned_traces)
    return replace(plot, title=title)


def gate_blocks(study: StudyView) -> Iterator[Block]:
    """Yield a chart of the gates of each suite that has AFW networks, and then their tables."""
    tables = []
    for suite in study.main_suites:
        gates_by_label = suite.mean_curves("gate")
        if gates_by_label:
            yield _gate_chart(suite, gates_by_label)
            tables.append(_gate_table(suite, gates_by_label))
    yield from tables


def _gate_chart(suite: SuiteView, gates_by_label: dict[str, Array]) -> ChartBlock:
    """Draw each channel's gate as a dot in the row of the channel's part.

    `gates_by_label` holds each model's mean gates, [channels]. A channel that belongs to no part of the vehicle gets a
    row of its own.
    """
    part_names = np.array([channel.part or channel.name for channel in suite.dataset.channels])
    part_by_channel, parts = pd.factorize(part_names)
    shown_channels = np.flatnonzero(part_by_channel < _MAX_GATE_PARTS)[:_MAX_GATE_CHANNELS]
    points = pd.concat(
        pd.DataFrame({"row": part_by_channel[shown_channels], "key": model_index, "x": gates[shown_channels]})
        for model_index, gates in enumerate(gates_by_label.values())
    )
    axis = Axis("Mean opening: 0 shut, 1 open", span=(0, 1))
    series = suite.legend(list(gates_by_label))
    plot = dot_plot(axis, list(parts[:_MAX_GATE_PARTS]), series, points, reference=0.5, legend=True)
    caption = ""
    if len(shown_channels) < len(part_names):
        caption = f"{len(shown_channels)} of {len(part_names):,} channels are drawn."
    return suite.chart("gates", "Gates", [plot], caption, width="half")


def _gate_table(suite: SuiteView, gates_by_label: dict[str, Array]) -> TableBlock:
    columns = [Column("Channel", [channel.name for channel in suite.dataset.channels])]
    columns += [Column(label, gates, ".3f", "Opening in") for label, gates in gates_by_label.items()]
    return TableBlock(suite.block_name("gates"), suite.table("Gate of each channel", columns), folded=True)


def cost_blocks(study: StudyView) -> Iterator[Block]:
    """Yield a table and a scatter plot of each suite's errors and training times."""
    for suite in study.scored_suites:
        scores = suite.mean_scores().loc[suite.ranked]
        columns = [
            Column("Model", suite.ranked),
            suite.error_column("RMSE", scores["rmse"]),
            Column("One fit, s", scores["train_seconds"], ".3f"),
            # `parameters` counts a network's trainable weights. A zero is shown as a missing value.
            Column("Weights", scores["parameters"].replace(0, np.nan), ",.0f"),
        ]
        table = suite.table("Cost", columns)
        yield TableBlock(suite.block_name("cost"), table, suite.colours(suite.ranked), width="half")

        rmse = scores["rmse"][suite.charted]
        seconds = scores["train_seconds"][suite.charted].clip(lower=_MIN_TRAINING_SECONDS)
        points = pd.DataFrame({"x": seconds, "y": rmse, "tip": rmse.index, "key": range(len(rmse))})
        x_axis = Axis("Training time of one fit, s", log=True)
        y_axis = error_axis(suite.with_error_unit("Test RMSE"), rmse)
        plot = scatter_plot(x_axis, y_axis, suite.legend(suite.charted), points)
        yield suite.chart("cost", "Error against time", [plot], width="half")


def learning_curve_blocks(study: StudyView) -> Iterator[Block]:
    """Yield a table and a chart of test RMSE by number of training builds, for each suite that measured it."""
    learning_curves = study.results.learning_curves()
    for suite in study.suites:
        errors = suite.select_rows(learning_curves)
        if errors.empty:
            continue
        rmse = errors.pivot_table(values="rmse", index="label", columns="train_builds")
        labels = [label for label in suite.labels if label in rmse.index]
        heading = suite.with_error_unit("RMSE") + ", by training builds"
        columns = [Column("Model", labels)]
        columns += [Column(str(size), rmse[size][labels], suite.error_format(), heading) for size in rmse.columns]
        table = suite.table("Learning curve", columns, POOLED_CAPTION)
        yield TableBlock(suite.block_name("learning"), table, suite.colours(labels), width="half")

        x_axis = Axis("Training builds", ticks=[float(size) for size in rmse.columns])
        y_axis = error_axis(suite.with_error_unit(f"RMSE on {suite.protocol.applies_to}"), rmse.max(axis=1))
        traces = [entry.trace(rmse.loc[entry.label].to_numpy()) for entry in suite.legend(labels[:MAX_CHART_MODELS])]
        plot = line_plot(x_axis, y_axis, rmse.columns.to_numpy(), traces, markers=True)
        yield suite.chart("learning", "Error against builds", [plot], width="half")
