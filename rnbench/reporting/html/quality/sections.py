"""The quality page's sections on the spectra of each target, on outliers, and on overall levels.

A target is a microphone or another response channel. The section on repeated runs is in `repeats`.

A run is one measurement of a build, which is one prototype of the vehicle. `dataset.sample` names the runs, and
`dataset.Y` holds the targets' spectra, [runs, targets, lines].
"""

import numpy as np
import pandas as pd

from rnbench.data import Array, Channel, Dataset
from rnbench.preprocessing.quality import Quality
from rnbench.reporting.html.blocks import ChartBlock, Section, TableBlock
from rnbench.reporting.html.charts import MAX_LINE_POINTS, Axis, Trace, evenly_spaced_indices, spectrum_plot
from rnbench.reporting.html.frame import MAX_TABLE_ROWS
from rnbench.reporting.html.labels import (
    block_title,
    condition_labels,
    difference_unit,
    level_label,
    shorten,
    with_unit,
)
from rnbench.reporting.html.plot import Plot
from rnbench.reporting.html.styles import FAINT, INK, Style
from rnbench.reporting.table import Column, Table
from rnbench.utils.names import natural_sort_key

# These limits trade completeness for a page that is small and quick to open.
# The number of targets that get a chart.
_MAX_TARGETS = 8
# The number of points in the faint curves of single runs, in all charts together.
_MAX_BACKGROUND_POINTS = 40_000
# The number of cells in all tables of overall levels together, and the number of runs that each has in any case.
_MAX_LEVEL_CELLS = 20_000
_MIN_LEVEL_RUNS = 3

# A level this far from the median gets the full tint, in dB. That is a factor of two in amplitude.
_FULL_TINT_DB = 6.0


def targets_section(dataset: Dataset, quality: Quality) -> Section:
    """Return a chart for each target, with its spectra in all runs and its standard deviation between repeats."""
    targets = dataset.targets[:_MAX_TARGETS]
    points_per_run = min(len(dataset.freq), MAX_LINE_POINTS)
    charts = []
    for index, target in enumerate(targets):
        # A missing spectrum is NaN at every line, so its first line is enough to tell.
        is_measured = ~np.isnan(dataset.Y[:, index, 0])
        if not is_measured.any():
            continue
        max_runs = _MAX_BACKGROUND_POINTS // len(targets) // points_per_run
        plots = [_runs_plot(dataset.freq, target, dataset.Y[is_measured, index], max_runs)]
        standard_deviation = quality.scatter[index]  # [lines], with NaN if the target has no repeats.
        if not np.isnan(standard_deviation).all():
            axis = Axis(with_unit("Standard deviation", difference_unit(target)), include_zero=True)
            trace = Trace("pooled over builds", Style(INK), standard_deviation)
            plots.append(spectrum_plot(dataset.freq, axis, [trace], "Between repeats"))
        title = block_title(shorten(target.name, 60), dataset.name, dataset.simulated)
        charts.append(ChartBlock(f"target-{index + 1}", title, plots))

    introduction = "How the runs differ, and how much of that a repeat of the same run would show too."
    if len(dataset.targets) > _MAX_TARGETS:
        introduction += f" The first {_MAX_TARGETS} targets are drawn."
    return Section("targets", "Each target", introduction, charts)


def _runs_plot(freq: Array, target: Channel, run_spectra: Array, max_runs: int) -> Plot:
    """Plot up to `max_runs` of the spectra, [runs, lines], behind the median of all."""
    drawn_runs = evenly_spaced_indices(len(run_spectra), max_runs)
    label = "runs" if len(drawn_runs) == len(run_spectra) else f"{len(drawn_runs)} of the runs"
    traces = [
        Trace(label, Style(FAINT, width=0.6), run_spectra[drawn_runs]),
        Trace("median of all runs", Style(INK), np.median(run_spectra, axis=0)),
    ]
    return spectrum_plot(freq, Axis(level_label(target)), traces, "All builds")


def outliers_section(dataset: Dataset, quality: Quality) -> Section:
    """Return a table of the outlying runs and builds that the checks found. Without any, the section is empty."""
    introduction = "The channels in which a run or a build differs from its peers, the largest difference first."
    total_count = len(quality.outliers)
    outliers = quality.outliers[:MAX_TABLE_ROWS]
    columns = [
        Column("Run or build", outliers["name"]),
        Column("Channel", outliers["channel"]),
        Column("Compared with", outliers["compared_with"]),
        Column("Difference, dB", outliers["deviation"], "+.1f"),
        Column("From, Hz", outliers["from_hz"], "g"),
        Column("To, Hz", outliers["to_hz"], "g"),
    ]
    caption = ""
    if len(outliers) < total_count:
        caption = f"The largest {len(outliers):,} of {total_count:,} differences are shown."
    table = Table(block_title("Outlying runs and builds", dataset.name, dataset.simulated), columns, caption)
    blocks = [TableBlock("outlier-table", table)] if total_count else []
    return Section("outliers", "Outliers", introduction, blocks)


def levels_section(dataset: Dataset, quality: Quality) -> Section:
    """Return the overall level of each channel in each run, with one table for each set of operating conditions."""
    introduction = (
        f"Unweighted RMS levels from {dataset.freq[0]:g} to {dataset.freq[-1]:g} Hz. A cell is red where its level "
        "lies above the median at the top of its column, and blue where it lies below. "
        f"The colour is full at {_FULL_TINT_DB:g} dB."
    )
    blocks = [] if quality.levels.empty else _level_tables(dataset, quality)
    return Section("levels", "Overall levels", introduction, blocks)


def _level_tables(dataset: Dataset, quality: Quality) -> list[TableBlock]:
    # `overall` is the unweighted overall level in dB.
    levels = quality.levels.pivot_table(values="overall", index="run", columns=["channel", "unit"], sort=False)
    levels = levels.reindex(dataset.sample)
    by_conditions = levels.groupby(np.array(condition_labels(dataset)), sort=False)
    runs_within_budget = _MAX_LEVEL_CELLS // len(levels.columns) // by_conditions.ngroups
    # One row of each table holds the median.
    max_runs = min(MAX_TABLE_ROWS - 1, max(_MIN_LEVEL_RUNS, runs_within_budget))
    sorted_groups = sorted(by_conditions, key=lambda group: natural_sort_key(str(group[0])))
    tables = []
    for number, (conditions, group_levels) in enumerate(sorted_groups, start=1):
        # `conditions` is a text such as "80 km/h, rough". It is empty if the dataset has no set conditions.
        subject = f"Runs at {conditions}" if conditions else "Every run"
        title = block_title(subject, dataset.name, dataset.simulated)
        tables.append(_level_table(f"levels-{number}", title, group_levels, max_runs))
    return tables


def _level_table(name: str, title: str, levels: pd.DataFrame, max_runs: int) -> TableBlock:
    """Return a table with the median level in its first row, and each run's levels tinted by their difference from it.

    Args:
        name: The name of the block.
        title: The title of the table.
        levels: The overall levels in dB, with a row for each run and a column for each pair of channel and unit.
        max_runs: If there are more runs, those that differ most from the median in any channel are shown.
    """
    median = levels.median()
    largest_deviations = (levels - median).fillna(0).abs().max(axis=1).to_numpy()
    shown_runs = np.sort(np.argsort(-largest_deviations, kind="stable")[:max_runs])
    values = np.vstack([median, levels.iloc[shown_runs]])  # [1 + runs, channels]
    # A tint runs from -1 (full blue) to 1 (full red).
    tints = np.nan_to_num((values - values[0]) / _FULL_TINT_DB).clip(-1, 1).round(2)

    columns = [Column("Run", ["Median", *levels.index[shown_runs]])]
    tints_by_column = {}
    for index, (channel, unit) in enumerate(levels.columns.to_numpy()):
        column = Column(channel, values[:, index], ".2f", group=unit)
        columns.append(column)
        tints_by_column[column] = tints[:, index].tolist()
    caption = ""
    if max_runs < len(levels):
        caption = f"The {max_runs} of {len(levels):,} runs that lie farthest out are shown."
    return TableBlock(name, Table(title, columns, caption), tints=tints_by_column)
