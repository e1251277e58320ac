"""The report's section "Predicted and measured": a viewer of the test spectra, and the builds predicted worst.

The tables here have one row for each tested spectrum, as in `PredictionSummary.rows`, and their index points into
`PredictionSummary.curves`. The column `group` names the build, and `mse` is the best model's mean squared error.

A suite compares some models on one dataset, and its `ranked` lists their labels, best first. A sample is one measured
run of a build, which is one prototype of the vehicle. A target is a predicted channel, usually a microphone. The curves
are [spectra, 1 + models, lines]: the measurement, and then the predictions of `suite.viewer_models`, best first. Each
spectrum is one case of the viewer, which the reader chooses from drop-down lists.

A viewer is an interactive chart, and a line is one frequency. Errors are in the target's unit, usually dB.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from rnbench.data import Array, Channel
from rnbench.data.spectra import peak_mask
from rnbench.reporting.html.blocks import Block, Note, TableBlock
from rnbench.reporting.html.charts import LegendEntry, evenly_spaced_indices
from rnbench.reporting.html.labels import difference_unit, run_labels, shorten, sort_by_names, with_unit
from rnbench.reporting.html.report.views import StudyView, SuiteView
from rnbench.reporting.html.styles import INK, SOLID, Style
from rnbench.reporting.html.viewer import Case, Viewer, link_rows_to_cases, max_cases
from rnbench.reporting.html.weightings import group_by_unit, views_of
from rnbench.reporting.table import Column

# A viewer has at least this many spectra, even if that exceeds the page's size budget.
_MIN_VIEWER_SPECTRA = 3
# The number of builds in the short table, and of frequencies listed for each. Both keep the table quick to read.
_WORST_BUILD_COUNT = 8
_WORST_FREQUENCY_COUNT = 3


def predicted_spectra_blocks(study: StudyView) -> Iterator[Block]:
    """Yield a viewer and tables of the worst builds, for each suite and each group of targets with the same unit."""
    for suite in study.scored_suites:
        if suite not in study.predicted_suites:
            yield Note(f"This folder holds no predictions of {suite.source}. Run the suite again to get them.")
    for suite in study.predicted_suites:
        all_rows = suite.prediction_summary.rows.assign(
            mse=np.mean(_best_model_errors(suite.prediction_summary.curves) ** 2, axis=1)
        )
        _, curve_count, line_count = suite.prediction_summary.curves.shape
        # The suites share the page's size limit equally. A suite's viewers share its part by their numbers of spectra.
        suite_capacity = max_cases(curve_count, line_count, budget_fraction=1 / len(study.predicted_suites))
        for target_indices in group_by_unit(suite.dataset.targets):
            rows = all_rows[all_rows["target_index"].isin(target_indices)]
            if rows.empty:
                continue
            capacity = max(_MIN_VIEWER_SPECTRA, suite_capacity * len(rows) // len(all_rows))
            viewer_rows = _choose_spectra(rows, capacity)
            yield _viewer(suite, suite.dataset.targets[target_indices[0]], viewer_rows, total_count=len(rows))
            yield from _worst_build_tables(suite, rows.dropna(subset="mse"), viewer_rows.index)


def legend_with_solid_best(suite: SuiteView, labels: Sequence[str]) -> list[LegendEntry]:
    """Return the models' legend entries. The first gets a solid line, the easiest to follow along a jagged spectrum."""
    best, *others = suite.legend(labels)
    return [LegendEntry(best.label, replace(best.style, dash=SOLID)), *others]


def _best_model_errors(curves: Array) -> Array:
    """Return the best model's prediction minus the measurement, [rows, lines], from rows of the summary's curves."""
    return np.asarray(curves[:, 1] - curves[:, 0])


def _worst_spectrum_per_build(rows: pd.DataFrame) -> pd.DataFrame:
    """Return each build's worst spectrum, from the worst build down, with its `build_mse` and `spectrum_count`."""
    mse_by_build = rows.groupby("group")["mse"]
    rows = rows.assign(build_mse=mse_by_build.transform("mean"), spectrum_count=mse_by_build.transform("size"))
    return rows.sort_values(["build_mse", "mse"], ascending=False, kind="stable").drop_duplicates("group")


def _choose_spectra(rows: pd.DataFrame, capacity: int) -> pd.DataFrame:
    """Choose up to `capacity` spectra for a viewer, and sort them by build, run and target.

    Each build's worst spectrum has priority. The rest, at least one, are spread evenly from the best to the worst.
    """
    worst = _worst_spectrum_per_build(rows).index[: capacity - 1]
    others = rows.drop(index=worst).sort_values("mse", kind="stable").index
    chosen_others = others[evenly_spaced_indices(len(others), capacity - len(worst))]
    chosen = rows.loc[[*worst, *chosen_others]].sort_values("target_index", kind="stable")
    return sort_by_names(chosen, ["group", "sample"])


def _viewer(suite: SuiteView, target: Channel, rows: pd.DataFrame, total_count: int) -> Viewer:
    """Return a viewer of the spectra in `rows`, chosen from `total_count`, which all have the unit of `target`."""
    dataset = suite.dataset
    selectors = ["Build", "Run", "Target"] if len(dataset.targets) > 1 else ["Build", "Run"]
    label_by_sample = dict(zip(dataset.sample.tolist(), run_labels(dataset), strict=True))
    cases = []
    for index, build, sample, target_index in rows[["group", "sample", "target_index"]].itertuples():
        # Data augmentation can blend two samples into a new one, which is not in the dataset and keeps its name.
        path = (build, label_by_sample.get(sample, sample), dataset.targets[target_index].name)
        cases.append(Case(path[: len(selectors)], suite.prediction_summary.curves[index]))
    # NaN sorts last, and is not counted.
    median_case = np.argsort(rows["mse"].to_numpy(), kind="stable")[(rows["mse"].count() - 1) // 2]

    models = suite.viewer_models
    caption = f"It opens on the spectrum with the median error of {suite.ranked[0]}."
    if len(rows) < total_count:
        caption += (
            f" {len(rows):,} of {total_count:,} spectra are offered: each build's worst, then others from best to "
            "worst."
        )
    if len(models) < len(suite.ranked):
        caption += f" There is room for {len(models)} of the {len(suite.ranked)} models."
    return Viewer(
        name=suite.block_name("spectra"),
        title=suite.title("Predicted and measured"),
        legend=[LegendEntry("measured", Style(INK, width=1.8)), *legend_with_solid_best(suite, models)],
        # The measurement and a few featured models are drawn when the page opens.
        ticked=[0, *(1 + models.index(label) for label in suite.featured)],
        cases=cases,
        views=views_of(target, dataset.freq),  # The ways to show a spectrum, such as in third octaves.
        selectors=selectors,
        initial_case=int(median_case),
        difference_label=with_unit("Error", difference_unit(target)),
        decimals=suite.notation.decimals,
        caption=caption,
        caveat=suite.caveat(),
    )


def _worst_build_tables(suite: SuiteView, rows: pd.DataFrame, viewer_index: "pd.Index[int]") -> Iterator[Block]:
    """Yield a table of the builds that the best model predicts worst, and a folded one of all builds if there are more.

    Args:
        suite: The suite.
        rows: The spectra that the best model predicted.
        viewer_index: The index of the rows in the viewer, to which the builds' names link.
    """
    if rows.empty:
        return
    builds = _worst_spectrum_per_build(rows)
    columns = _build_columns(suite, builds)
    caption = "Errors, as in brackets, are predicted less measured, in the first split that tested each run."
    case_by_row = link_rows_to_cases(builds.index, viewer_index)

    short_columns = [
        Column(column.name, column.values[:_WORST_BUILD_COUNT], column.spec, column.group) for column in columns
    ]
    table = suite.table(f"The builds that {shorten(suite.ranked[0])} predicts worst", short_columns, caption)
    yield TableBlock(suite.block_name("worst-builds"), table, case_by_row=case_by_row)
    if len(builds) > _WORST_BUILD_COUNT:
        table = suite.table(f"All {len(builds):,} builds, the worst first", columns, caption)
        yield TableBlock(suite.block_name("builds"), table, case_by_row=case_by_row, folded=True)


def _build_columns(suite: SuiteView, builds: pd.DataFrame) -> list[Column]:
    """Return the columns on each build as a whole and on its worst spectrum, from `_worst_spectrum_per_build`."""
    errors = _best_model_errors(suite.prediction_summary.curves[builds.index])
    median_mse = builds["build_mse"].median() or np.nan  # NaN avoids a division by zero.
    has_several_spectra = builds["spectrum_count"].max() > 1
    heading = "Its worst spectrum" if has_several_spectra else ""
    columns = [
        Column("Build", builds["group"]),
        suite.error_column("RMSE", np.sqrt(builds["build_mse"])),
        Column("Times the median", np.sqrt(builds["build_mse"] / median_mse), ".1f"),
        Column("Frequencies at fault", [_describe_largest_errors(suite, error) for error in errors], group=heading),
        suite.error_column("Mean error", errors.mean(axis=1), heading, signed=True),
    ]
    if has_several_spectra:
        run_names = builds["sample"]
        if len(suite.dataset.targets) > 1:
            run_names = run_names + ", " + builds["target"]
        columns.append(suite.error_column("RMSE", np.sqrt(builds["mse"]), heading))
        columns.append(Column("Run", run_names, group=heading))
    return columns


def _describe_largest_errors(suite: SuiteView, errors: Array) -> str:
    """List the highest separate peaks of the absolute error, [lines], as in "100 Hz (-19.5), 48 Hz (+1.2)"."""
    magnitudes = np.abs(errors)
    # A zero at each end lets the first and the last line count as peaks.
    padded = np.pad(magnitudes, 1)
    peak_lines = np.flatnonzero(peak_mask(padded[None])[0, 1:-1])
    largest_first = peak_lines[np.argsort(-magnitudes[peak_lines], kind="stable")]
    # One decimal fewer than the suite's other errors have.
    decimals = suite.notation.decimals - 1
    return ", ".join(
        f"{suite.dataset.freq[line]:.5g} Hz ({errors[line]:+z.{decimals}f})"
        for line in largest_first[:_WORST_FREQUENCY_COUNT]
    )
