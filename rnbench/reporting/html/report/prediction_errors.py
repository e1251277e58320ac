"""The report's sections on where in the spectrum the errors lie: by frequency, by band, and at the peaks.

A suite compares some models on one dataset, and a target is a predicted channel, usually a microphone. A suite's
`ranked` lists the labels of its models that have scores, best first. `charted` is the part of that list that charts
draw, and `featured` is the few that a viewer shows at first. A case is one set of curves that a viewer can show.

A line is one frequency, and a band is a named frequency range. The peaks of a spectrum are its five highest separate
maxima. A viewer is an interactive chart. Errors are in the target's unit, usually dB.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from rnbench.reporting.html.blocks import Block, TableBlock
from rnbench.reporting.html.charts import Axis, dot_plot
from rnbench.reporting.html.report.spectra import legend_with_solid_best
from rnbench.reporting.html.report.views import MAX_CHART_MODELS, StudyView, SuiteView
from rnbench.reporting.html.viewer import Case, Viewer
from rnbench.reporting.html.weightings import measured_view_of
from rnbench.reporting.table import Column

# The mean and the largest relative error at the peaks of a spectrum.
_PEAK_METRICS = ("mpe", "max_pe")
_METRICS_IN_OTHER_TABLES = ("skill", *_PEAK_METRICS)
# The number of single targets in the viewer of errors. More would make the page larger.
_MAX_TARGETS = 12


def frequency_error_blocks(study: StudyView) -> Iterator[Block]:
    """Yield a viewer of the RMSE by frequency, and a table of further metrics, for each suite with predictions."""
    for suite in study.predicted_suites:
        cases = _rmse_cases(suite)
        has_more_targets = len(suite.dataset.targets) > _MAX_TARGETS
        yield Viewer(
            name=suite.block_name("frequency"),
            title=suite.title("Error by frequency"),
            caption=f"At most {_MAX_TARGETS} channels are shown singly." if has_more_targets else "",
            legend=legend_with_solid_best(suite, suite.charted),
            ticked=[suite.charted.index(label) for label in suite.featured],  # The curves that are drawn at first.
            cases=cases,
            views=[measured_view_of(suite.dataset.freq, suite.with_error_unit("RMSE"))],
            selectors=["Target"] if len(cases) > 1 else [],
            decimals=suite.notation.decimals,
            include_zero=True,
            bands=suite.dataset.schema.bands[:-1],  # The last band is the overall level.
            caveat=suite.caveat(),
        )
        yield _other_metrics_table(suite)


def _rmse_cases(suite: SuiteView) -> list[Case]:
    """Return the charted models' RMSE by line for each tested target. Several are preceded by all targets together."""
    ranks = [suite.ranked.index(label) for label in suite.charted]
    cases = []
    # `rmse_by_line` is [targets, models by rank, lines]. It is NaN for a target that was never tested.
    for target, rmse in zip(suite.dataset.targets, suite.prediction_summary.rmse_by_line[:, ranks], strict=True):
        if np.isfinite(rmse).any():
            cases.append(Case([target.name], rmse))
    if len(cases) <= 1:
        # A case's path holds its names in the viewer's drop-down lists. A single case needs no list.
        return [case._replace(path=[]) for case in cases]
    return [Case(["All targets"], suite.prediction_summary.overall_rmse_by_line[ranks]), *cases[:_MAX_TARGETS]]


def _other_metrics_table(suite: SuiteView) -> TableBlock:
    """Return a table of the errors in band levels and the remaining metrics, including those of plugins."""
    scores = suite.mean_scores().loc[suite.ranked]
    band_columns = []
    other_columns = []
    for metric, metric_info in suite.study.results.provenance.metrics.items():
        if scores[metric].isna().all():
            continue
        # A metric names a band if it scores that band's level.
        if metric_info.band:
            band_columns.append(suite.metric_column(metric, scores[metric], "Error in level"))
        elif metric not in _METRICS_IN_OTHER_TABLES:
            other_columns.append(suite.metric_column(metric, scores[metric]))

    columns = [Column("Model", suite.ranked), *band_columns, *other_columns]
    if band_columns:
        bands = ", ".join(str(band) for band in suite.dataset.schema.all_bands)
        table = suite.table("Errors by band", columns, f"Mean absolute error of each level ({bands}).")
    else:
        table = suite.table("Errors", columns)
    return TableBlock(suite.block_name("errors"), table, suite.colours(suite.ranked))


def peak_error_blocks(study: StudyView) -> Iterator[Block]:
    """Yield a table and a chart of the 5th, 50th and 95th percentiles of the errors at the peaks, for each suite."""
    heading = "Predicted less measured"
    for suite in study.predicted_suites:
        # `peak_errors` has an array for each model: predicted minus measured, at every peak of every test spectrum.
        low, median, high = np.array(
            [np.percentile(errors, (5, 50, 95)) for errors in suite.prediction_summary.peak_errors]
        ).T
        scores = suite.mean_scores().loc[suite.ranked]
        columns = [
            Column("Model", suite.ranked),
            *(suite.metric_column(metric, scores[metric]) for metric in _PEAK_METRICS),
            suite.error_column("low", low, heading, signed=True),
            suite.error_column("median", median, heading, signed=True),
            suite.error_column("high", high, heading, signed=True),
        ]
        table = suite.table("Peak errors", columns, "From low to high lie nine peaks in ten.")
        yield TableBlock(suite.block_name("peaks"), table, suite.colours(suite.ranked), width="wide")

        labels = suite.ranked[:MAX_CHART_MODELS]
        points = pd.DataFrame({"x": median, "low": low, "high": high})[:MAX_CHART_MODELS]
        plot = dot_plot(Axis(suite.with_error_unit(heading)), labels, suite.legend(labels), points, reference=0)
        yield suite.chart("peaks", "Error at the peaks", [plot], width="narrow")
