"""The report's sections on hyperparameter tuning: a heat map of each grid, and the progress of each search.

Both are made from the study's table `grid`. A point is one combination of settings, stored as JSON in the column
`settings`. Each outer split tunes on its own, and the table has a row for every inner split on which it scored a
point. In a search, the column `point` counts the trials from 0, and the first trial has the starting settings.

A study is one benchmark run, and a suite compares some models on one dataset. A protocol is the rule that makes the
outer splits, and it `leaks` if it has data leakage between training and test sets. A grid tries every combination of
some values, whereas a search proposes one trial after another. The column `label` names the model, and `chosen` marks
the point that an outer split selected.

In the data of a plot, the column `key` is the index of each mark's legend entry.

A block is one element of the page. Its caveat is a warning that is printed on an exported figure, such as "Simulated
data.". An RMSE is in the unit of the predicted channel, usually dB, and is NaN for a fit (one training) that failed.
`suite.error_column` makes a table column of such errors, whose `cells` are the formatted values.
"""

import json
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import pandas as pd

from rnbench import registry
from rnbench.registry import Protocol
from rnbench.reporting.html.blocks import Block, ChartBlock, Fold, TableBlock
from rnbench.reporting.html.charts import (
    Axis,
    LegendEntry,
    dot_plot,
    error_axis,
    evenly_spaced_indices,
    line_plot,
    matrix_plot,
    scatter_plot,
)
from rnbench.reporting.html.labels import shorten
from rnbench.reporting.html.plot import Plot
from rnbench.reporting.html.report.views import MAX_CHART_MODELS, StudyView, SuiteView
from rnbench.reporting.html.styles import FAINT, INK, Style
from rnbench.reporting.table import Column
from rnbench.utils.names import model_label, natural_sort_key

# The following limits keep the charts readable.
# A grid with more points gets only a table.
_MAX_HEAT_MAP_CELLS = 400
# The number of trials in a plot of RMSE by setting, besides the chosen ones.
_MAX_PLOTTED_TRIALS = 300
# A numerical setting with up to this many values gets a row for each value, instead of a numerical axis.
_MAX_DISCRETE_VALUES = 6
# A setting gets a logarithmic axis if its largest value is more than this many times its smallest.
_LOG_AXIS_RATIO = 20
# The curve of a search has markers if it has up to this many trials.
_MAX_MARKED_TRIALS = 20

# Indexed by whether a trial was chosen.
_TRIAL_LEGEND = [LegendEntry("tried", Style(FAINT)), LegendEntry("chosen", Style(INK, marker="diamond"))]


def grid_search_blocks(study: StudyView) -> Iterator[Block]:
    """Yield a heat map for each model and protocol that has a grid, and then their tables."""
    tables = []
    for suite, protocol, scores in _tuning_scores(study, searches=False):
        for label, model_scores in scores.groupby("label", sort=False):
            points = _summarise_grid(model_scores)
            name = f"{suite.name}-grid-{label}-{protocol.name}"
            caption = _caption(protocol)
            if points["failure_count"].any():
                caption += " A point at which any fit failed has no RMSE."
            if len(points) <= _MAX_HEAT_MAP_CELLS:
                title = suite.title(f"Grid of {label}", protocol)
                yield ChartBlock(name, title, [_heat_map(suite, points)], caption, suite.caveat(protocol), width="half")
            table = suite.table(f"Every point of {label}", _grid_columns(suite, points), caption, protocol)
            tables.append(TableBlock(name, table, folded=True))
    yield from tables


def search_blocks(study: StudyView) -> Iterator[Block]:
    """Yield the progress of the searches, the settings that they chose, and each model's RMSE by setting."""
    for suite, protocol, scores in _tuning_scores(study, searches=True):
        trials = _successful_trials(scores)
        if trials.empty:
            continue
        name = f"{suite.name}-search-{protocol.name}"
        caption = _caption(protocol)
        caveat = suite.caveat(protocol)
        title = suite.title("The best so far", protocol)
        yield ChartBlock(name, title, [_progress_plot(suite, trials)], caption, caveat, width="wide")

        columns = _chosen_settings_columns(suite, trials)
        table = suite.table("The settings that each split chose", columns, caption, protocol)
        yield TableBlock(name, table, suite.colours(list(trials["label"][trials["chosen"]])), folded=True)

        for label, model_trials in trials.groupby("label", sort=False):
            title = suite.title(f"RMSE of {label} by setting", protocol)
            chart = ChartBlock(f"{name}-{label}", title, _setting_plots(suite, model_trials), caption, caveat)
            yield Fold(suite.title(f"Every trial of {label}", protocol), [chart])


def _tuning_scores(study: StudyView, searches: bool) -> Iterator[tuple[SuiteView, Protocol, pd.DataFrame]]:
    """Yield the rows of either the searches or the grids, by suite and protocol, with the added column `failed`."""
    for suite in study.suites:
        # `spec` is the suite's definition, and `select_rows` returns its rows of a table, with the column `label`.
        searched_labels = {model_label(entry.model, entry.variant) for entry in suite.spec.models if entry.search}
        scores = suite.select_rows(study.results.grid)
        scores = scores[scores["label"].isin(searched_labels) == searches]
        for protocol_name, rows in scores.groupby("protocol", sort=False):
            yield suite, registry.get(Protocol, str(protocol_name)), rows.assign(failed=rows["status"] != "ok")


def _caption(protocol: Protocol) -> str:
    if protocol.leaks:
        return "Mean RMSE on the test rows, which also make the choice. That flatters the winner."
    return "Mean RMSE on inner splits of the training builds. Each outer split makes its own choice."


def _parse_settings(points: pd.DataFrame) -> pd.DataFrame:
    """Return a table with the same rows and a column for each setting. The values keep their Python types."""
    return pd.DataFrame([json.loads(text) for text in points["settings"]], index=points.index, dtype=object)


def _format_setting(value: Any) -> str:
    return f"{value:.3g}" if isinstance(value, float) else str(value)


def _summarise_grid(scores: pd.DataFrame) -> pd.DataFrame:
    """Return a row for each point of one model's grid: its mean `rmse`, `failure_count` and `times_chosen`.

    The RMSE is NaN if any fit of the point failed. The splits that it failed on may be the hardest, so its mean over
    the others could not be compared with that of another point.
    """
    # A split has several rows for one point, so the distinct splits that chose it are counted, and not the rows.
    choosing_split = scores["split"].where(scores["chosen"] & ~scores["failed"])
    rows_by_point = scores.assign(choosing_split=choosing_split).groupby("settings", sort=False)
    points = rows_by_point.agg(
        rmse=("rmse", "mean"), failure_count=("failed", "sum"), times_chosen=("choosing_split", "nunique")
    ).reset_index()
    return points.assign(rmse=points["rmse"].where(points["failure_count"] == 0))


def _heat_map(suite: SuiteView, points: pd.DataFrame) -> Plot:
    """Plot a grid with its last setting along the columns, and the combinations of the others along the rows."""
    descriptions = []
    for settings in _parse_settings(points).map(str).to_dict("records"):
        descriptions.append([f"{name} {value}" for name, value in settings.items()])
    row_indices, row_names = pd.Series([", ".join(texts[:-1]) for texts in descriptions]).factorize()
    column_indices, column_names = pd.Series([texts[-1] for texts in descriptions]).factorize()
    # The shade follows the rank, so that one point with a huge error does not take the contrast from the others.
    relative_rank = (points["rmse"].rank() - 1) / max(points["rmse"].count() - 1, 1)
    rmse_column = suite.error_column("RMSE", points["rmse"])
    cells = pd.DataFrame(
        {
            "row": row_indices,
            "column": column_indices,
            "text": rmse_column.cells,
            "brief": "",  # It replaces `text` in a cell that is too narrow for that.
            "shade": (1 - relative_rank).fillna(0),  # From 0 for the lightest colour to 1 for the darkest.
            "framed": points["times_chosen"],  # A cell gets a frame unless this is zero.
            "tip": [", ".join(texts) for texts in descriptions],  # The tooltip.
        }
    )
    return replace(matrix_plot(list(row_names), list(column_names), cells), title=rmse_column.name)


def _grid_columns(suite: SuiteView, points: pd.DataFrame) -> list[Column]:
    settings = _parse_settings(points).map(str)
    return [
        *(Column(str(name), values, group="Setting") for name, values in settings.items()),
        suite.error_column("RMSE", points["rmse"]),
        Column("Times chosen", points["times_chosen"], ".0f"),
        Column("Failed", points["failure_count"], ".0f"),
    ]


def _successful_trials(scores: pd.DataFrame) -> pd.DataFrame:
    """Return a row for each model, outer split and trial, with its mean `rmse`, unless any inner split failed."""
    trials = scores.groupby(["label", "split", "point"], sort=False).agg(
        rmse=("rmse", "mean"), failed=("failed", "any"), chosen=("chosen", "any"), settings=("settings", "first")
    )
    return trials[~trials["failed"]].reset_index()


def _progress_plot(suite: SuiteView, trials: pd.DataFrame) -> Plot:
    """Plot each model's lowest RMSE so far against the number of trials, averaged over the splits."""
    rmse = trials.pivot_table(values="rmse", index=["label", "split"], columns="point", sort=False).sort_index(axis=1)
    # There is a column for each trial. A failed trial is NaN, and keeps the best value so far.
    best_by_split = rmse.cummin(axis=1).ffill(axis=1)
    best = best_by_split.groupby("label", sort=False).mean()[:MAX_CHART_MODELS]
    traces = [entry.trace(best.loc[entry.label].to_numpy()) for entry in suite.legend(list(best.index))]
    x_axis = Axis("Trials", integer_labels=True)
    # The axis runs from zero to just above these errors, which are the curves' highest values, apart from outliers.
    y_axis = error_axis(title=suite.with_error_unit("Least RMSE"), errors=best.max(axis=1))
    trial_numbers = best.columns.to_numpy() + 1
    return line_plot(x_axis, y_axis, trial_numbers, traces, markers=len(trial_numbers) <= _MAX_MARKED_TRIALS)


def _chosen_settings_columns(suite: SuiteView, trials: pd.DataFrame) -> list[Column]:
    """Return the columns that describe the chosen trial of each model and split, beside the first trial's RMSE."""
    chosen = trials[trials["chosen"]]
    first_rmse = trials[trials["point"] == 0].set_index(["label", "split"])["rmse"]
    first_rmse = first_rmse.reindex(pd.MultiIndex.from_frame(chosen[["label", "split"]]))
    columns = [
        Column("Model", chosen["label"]),
        Column("Split", chosen["split"], ".0f"),
        Column("Trial", chosen["point"] + 1, ".0f"),
        suite.error_column("at the start", first_rmse, group="RMSE"),
        suite.error_column("chosen", chosen["rmse"], group="RMSE"),
    ]
    for name, values in _parse_settings(chosen).items():
        columns.append(Column(str(name), values.fillna("").map(_format_setting), group="Setting"))
    return columns


def _setting_plots(suite: SuiteView, trials: pd.DataFrame) -> list[Plot]:
    """Return a plot of RMSE by value for each setting of one model's search. Chosen trials are drawn on top."""
    not_chosen = trials[~trials["chosen"]]
    not_chosen = not_chosen.iloc[evenly_spaced_indices(len(not_chosen), _MAX_PLOTTED_TRIALS)]
    trials = pd.concat([not_chosen, trials[trials["chosen"]]])
    rmse_title = suite.with_error_unit("RMSE")
    return [
        _setting_plot(shorten(name), values, trials, rmse_title) for name, values in _parse_settings(trials).items()
    ]


def _setting_plot(name: str, values: "pd.Series[Any]", trials: pd.DataFrame, rmse_title: str) -> Plot:
    """Return a scatter plot for a numerical setting with many values, and otherwise a dot plot with a row for each."""
    series_indices = trials["chosen"].astype(int)
    # `isinstance` would count True and False as numbers.
    is_numerical = all(type(value) in (int, float) for value in values)
    if is_numerical and values.nunique() > _MAX_DISCRETE_VALUES:
        numbers = values.astype(float)
        x_axis = Axis(name, log=bool(0 < _LOG_AXIS_RATIO * numbers.min() < numbers.max()))
        tooltips = numbers.map(_format_setting)
        points = pd.DataFrame({"key": series_indices, "x": numbers, "y": trials["rmse"], "tip": tooltips})
        plot = scatter_plot(x_axis, error_axis(rmse_title, errors=trials["rmse"]), _TRIAL_LEGEND, points)
    else:
        texts = values.map(_format_setting)
        row_names = sorted(set(texts), key=float if is_numerical else natural_sort_key)
        points = pd.DataFrame({"row": texts.map(row_names.index), "key": series_indices, "x": trials["rmse"]})
        plot = dot_plot(Axis(rmse_title, include_zero=True), row_names, _TRIAL_LEGEND, points, legend=True)
    return replace(plot, title=name)
