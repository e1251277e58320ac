"""The quality page's section on repeatability: repeated runs overlaid, and a table of those that agree worst.

A repeat set is all runs of one build under the same operating conditions, at one target. A target is a microphone or
another response channel. A set's scatter is the standard deviation between its runs, pooled over the spectral lines.

A run is one measurement of a build, which is one prototype of the vehicle. `dataset.sample` names the runs, and
`dataset.group` names their builds. `dataset.Y` holds the targets' spectra, [runs, targets, lines]. In a viewer, a case
is one set of curves that the reader can choose.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from rnbench.data import Array, Dataset
from rnbench.preprocessing.quality.repeats import repeat_labels
from rnbench.reporting.html.blocks import Block, Section, TableBlock
from rnbench.reporting.html.charts import LegendEntry
from rnbench.reporting.html.labels import (
    SIMULATED,
    block_title,
    condition_labels,
    difference_unit,
    sort_by_names,
    with_unit,
)
from rnbench.reporting.html.styles import DASHED, INK, Style, nth_style
from rnbench.reporting.html.viewer import Case, Viewer, link_rows_to_cases, max_cases
from rnbench.reporting.html.weightings import group_by_unit, views_of
from rnbench.reporting.table import Column, Table
from rnbench.utils.names import join_names

# The number of runs that are overlaid. More would make the viewer unreadable.
_MAX_RUNS = 24
# The number of rows in the table of the worst sets, which keeps it quick to read.
_WORST_SET_COUNT = 8


def repeats_section(dataset: Dataset) -> Section:
    """Return the section, with a viewer and a table for each group of targets that have the same unit."""
    introduction = (
        "The runs of one build under the same conditions, and how far each lies from their mean. It opens on those "
        "that agree worst. A build's name in the table opens its runs."
    )
    blocks: list[Block] = []
    for target_indices in group_by_unit(dataset.targets):
        blocks += _repeat_blocks(dataset, target_indices)
    return Section("repeats", "Repeats", introduction, blocks)


def _repeat_blocks(dataset: Dataset, target_indices: list[int]) -> Iterator[Block]:
    repeat_sets = _find_repeat_sets(dataset, target_indices)
    if repeat_sets.empty:
        return
    # These columns name a set, and each becomes a drop-down list of the viewer.
    selectors = ["Build", *(name for name in ("Conditions", "Target") if repeat_sets[name].nunique() > 1)]
    viewer, viewer_index = _viewer(dataset, target_indices, repeat_sets, selectors)
    yield viewer

    # A faulty run is faulty at every target, so the same runs are listed only once, at their worst target.
    worst_sets = repeat_sets.dropna(subset="scatter").drop_duplicates(["Build", "Conditions"])[:_WORST_SET_COUNT]
    if worst_sets.empty:
        return
    unit = difference_unit(dataset.targets[target_indices[0]])
    columns = [
        *(Column(name, worst_sets[name]) for name in selectors),
        Column(with_unit("Scatter", unit), worst_sets["scatter"], "#.3g"),
        Column("Runs", [join_names(dataset.sample[runs].tolist()) for runs in worst_sets["runs"]]),
    ]
    title = block_title("The repeats that agree worst", dataset.name, dataset.simulated)
    table = Table(title, columns, "The scatter is the standard deviation between the runs, over all lines.")
    case_by_row = link_rows_to_cases(worst_sets.index, viewer_index)
    yield TableBlock(f"worst-repeats-{target_indices[0] + 1}", table, case_by_row=case_by_row)


def _find_repeat_sets(dataset: Dataset, target_indices: list[int]) -> pd.DataFrame:
    """Return a row for each repeat set of some targets, indexed from the largest scatter down.

    The columns `Build`, `Conditions` and `Target` name the set, and `runs` has the indices of its runs. A set of a
    single run has a `scatter` of NaN.
    """
    conditions = condition_labels(dataset)
    # Runs share a label if they have the same build and the same set points of all conditions.
    runs_by_label = pd.Series(dataset.sample).groupby(repeat_labels(dataset)).indices
    rows = []
    for repeated_runs in map(np.asarray, runs_by_label.values()):
        for target_index in target_indices:
            # A missing spectrum is NaN at every line, so its first line is enough to tell.
            is_measured = ~np.isnan(dataset.Y[repeated_runs, target_index, 0])
            runs = repeated_runs[is_measured]
            if len(runs) == 0:
                continue
            spectra = dataset.Y[runs, target_index]
            row = {
                "Build": dataset.group[runs[0]],
                "Conditions": conditions[runs[0]],
                "Target": dataset.targets[target_index].name,
                "runs": runs,
                "target_index": target_index,
                "scatter": np.sqrt(spectra.var(axis=0, ddof=1).mean()) if len(runs) > 1 else np.nan,
            }
            rows.append(row)
    repeat_sets = pd.DataFrame(rows, columns=["Build", "Conditions", "Target", "runs", "target_index", "scatter"])
    return repeat_sets.sort_values("scatter", ascending=False, kind="stable", ignore_index=True)


def _viewer(
    dataset: Dataset, target_indices: list[int], repeat_sets: pd.DataFrame, selectors: list[str]
) -> tuple[Viewer, "pd.Index[int]"]:
    """Return a viewer of as many repeat sets as fit into the page, and the index of those in `repeat_sets`."""
    target = dataset.targets[target_indices[0]]
    largest_set_size = int(repeat_sets["runs"].map(len).max())
    run_count = min(largest_set_size, _MAX_RUNS)
    curve_count = 1 + run_count  # The mean and the runs.
    # The viewers share the page's size limit in proportion to their numbers of targets.
    budget_fraction = len(target_indices) / len(dataset.targets)
    capacity = max(1, max_cases(curve_count, len(dataset.freq), budget_fraction))
    chosen_sets = _choose_sets(repeat_sets, capacity)
    cases = []
    for repeat_set in chosen_sets.to_dict("records"):
        path = [repeat_set[name] for name in selectors]
        cases.append(_case(dataset, path, repeat_set["runs"], repeat_set["target_index"]))

    caption = ""
    if capacity < len(repeat_sets):
        caption += f"{capacity:,} of {len(repeat_sets):,} sets are offered, each build's worst first."
    if run_count < largest_set_size:
        caption += f" Of a longer set, the {run_count} runs that lie farthest out are drawn."
    # Each case labels the curves with the names of its runs.
    run_entries = [LegendEntry("", nth_style(index)) for index in range(run_count)]
    viewer = Viewer(
        name=f"repeats-{target_indices[0] + 1}",
        title=block_title("Runs of one build", dataset.name, dataset.simulated),
        legend=[LegendEntry("mean", Style(INK, DASHED, width=1)), *run_entries],
        ticked=range(curve_count),  # All curves are drawn when the page opens.
        cases=cases,
        views=views_of(target, dataset.freq),  # Such as A-weighted, or in third octaves.
        selectors=selectors,
        initial_case=int(chosen_sets.index.argmin()),  # The set with the largest scatter.
        difference_label=with_unit("Deviation", difference_unit(target)) if largest_set_size > 1 else "",
        decimals=2 if target.in_db else _decimals_for(dataset.Y[:, target_indices]),
        caption=caption,
        caveat=SIMULATED if dataset.simulated else "",
    )
    return viewer, chosen_sets.index


def _choose_sets(repeat_sets: pd.DataFrame, capacity: int) -> pd.DataFrame:
    """Choose each build's worst set and then the worst of the others, and sort them by build, conditions and target."""
    # The sets are sorted from the largest scatter down, so the first set of a build is its worst.
    has_worse_set_in_build = repeat_sets["Build"].duplicated()
    priority_order = has_worse_set_in_build.sort_values(kind="stable").index
    chosen = repeat_sets.loc[priority_order[:capacity]].sort_values("target_index")
    return sort_by_names(chosen, ["Build", "Conditions"])


def _case(dataset: Dataset, path: list[str], runs: Array, target_index: int) -> Case:
    """Return the mean of a repeat set and its runs. Of a large set, the runs farthest from the mean are kept.

    `path` is what the reader chooses in each drop-down list to see this case, such as ["B01", "80 km/h"].
    """
    spectra = dataset.Y[runs, target_index]  # [runs, lines]
    mean = spectra.mean(axis=0)
    mean_squared_deviations = np.mean((spectra - mean) ** 2, axis=1)
    kept = np.sort(np.argsort(-mean_squared_deviations, kind="stable")[:_MAX_RUNS])
    if len(runs) == 1:
        # A single run has no repeat to deviate from. Without a mean, the viewer shows no deviation.
        mean = np.full_like(mean, np.nan)
    return Case(path, np.vstack([mean, spectra[kept]]), labels=["mean", *dataset.sample[runs[kept]]])


def _decimals_for(values: Array) -> int:
    """Return the number of decimals, at least 2, that shows the largest value with three or more significant digits."""
    largest = np.nanmax(np.abs(values)) or 1
    return max(2, 3 - int(np.log10(largest)))
