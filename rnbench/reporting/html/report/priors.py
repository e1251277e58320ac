"""The report's section on prior data: each model with and without it, and the builds that it saves.

Prior data is that of other vehicles or of simulations, and a source is one dataset of it. A model's twin is the same
model, trained with the prior data. A build is one prototype. A suite lists the models to compare, and a study is a run
of one or more suites. A protocol is a rule for splitting the builds, and it `leaks` if training rows carry test data.

`effects` are rows of `Results.prior_effects`, and `curves` are rows of `Results.prior_curves`, which describe their
columns. `SuiteView.select_rows` keeps one suite's rows, and adds each model's printed name as `label`.
"""

from collections.abc import Iterator

import pandas as pd

from rnbench.benchmark.planning.priors import twin_variant
from rnbench.reporting.html.blocks import Block, ChartBlock, Fold, Note, TableBlock
from rnbench.reporting.html.charts import Axis, Trace, dot_plot, error_axis, line_plot
from rnbench.reporting.html.report.views import MAX_CHART_MODELS, StudyView, SuiteView
from rnbench.reporting.html.styles import nth_style
from rnbench.reporting.prior_verdicts import READING_NOTE, at_half_the_builds, builds_needed, entry_labels
from rnbench.reporting.table import Column

# The number of models whose learning curves are drawn, the best first. The table has all.
_MAX_CURVE_CHARTS = 6
_VERDICT_NOTE = "The verdict is on the model with the prior."


def prior_blocks(study: StudyView) -> Iterator[Block]:
    """Yield the comparisons, the learning curves and the notes on matching, for each suite that has prior data."""
    all_effects = study.results.prior_effects()
    all_curves = study.results.prior_curves()
    for suite in study.suites:
        sources = study.results.provenance.priors.get(suite.name)
        if not sources:
            continue
        for protocol in suite.protocols:
            effects = suite.select_rows(all_effects, protocol)
            columns = _effect_columns(suite, effects)
            table = suite.table("With and without the prior", columns, _VERDICT_NOTE, protocol=protocol)
            name = f"{suite.name}-prior-{protocol.name}{'-leaks' * protocol.leaks}"
            verdict_column = table.columns[-1]
            yield TableBlock(name, table, suite.colours(list(effects["label"])), [verdict_column])
        effects = suite.select_rows(all_effects, suite.protocol)  # The protocol by which the suite is ranked.
        if effects["difference"].notna().any():
            yield _effect_chart(suite, effects.head(MAX_CHART_MODELS))
        curves = suite.select_rows(all_curves)
        if len(curves):
            yield _savings_table(suite, "builds-saved", "Builds saved", at_half_the_builds(curves))
            yield from _curve_charts(suite, curves)
            every_size = _savings_table(suite, "prior-curves", "Learning curves with and without the prior", curves)
            yield Fold(suite.title("Builds saved, at every number of builds"), [every_size])
        # The notes name what could not be matched. Backticks in a user's names would be shown as code.
        yield from (Note(note.replace("`", "'")) for source in sources for note in source.notes)


def _error_columns(suite: SuiteView, rows: pd.DataFrame) -> list[Column]:
    return [
        suite.error_column("without the prior", rows["rmse_without"], "RMSE"),
        suite.error_column("with the prior", rows["rmse_with"], "RMSE"),
    ]


def _effect_columns(suite: SuiteView, effects: pd.DataFrame) -> list[Column]:
    return [
        Column("Model", effects["label"]),
        *_error_columns(suite, effects),
        suite.error_column("change", effects["difference"], "RMSE", signed=True),
        *suite.interval_columns(effects["ci_low"], effects["ci_high"], signed=True),
        Column("Verdict", effects["verdict"]),
    ]


def _effect_chart(suite: SuiteView, effects: pd.DataFrame) -> ChartBlock:
    labels = list(effects["label"])
    points = effects.rename(columns={"difference": "x", "ci_low": "low", "ci_high": "high"}).reset_index(drop=True)
    axis = Axis(suite.with_error_unit("Change in RMSE with the prior"))
    plot = dot_plot(axis, labels, suite.legend(labels), points[["x", "low", "high"]], reference=0)
    return suite.chart("prior", "What the prior changes", [plot], "Left of zero, the prior lowers the error.", "wide")


def _savings_table(suite: SuiteView, name: str, subject: str, curves: pd.DataFrame) -> TableBlock:
    columns = [
        Column("Model", curves["label"]),
        Column("Training builds", curves["train_builds"], ".0f"),
        *_error_columns(suite, curves),
        Column("Builds needed without the prior", builds_needed(curves)),
    ]
    table = suite.table(subject, columns, READING_NOTE)
    return TableBlock(suite.block_name(name), table, suite.colours(list(curves["label"])))


def _curve_charts(suite: SuiteView, curves: pd.DataFrame) -> Iterator[ChartBlock]:
    """Yield a chart with both learning curves for each of the models that are best with the prior."""
    twins = entry_labels(curves.assign(variant=curves["variant"].map(twin_variant)))
    label_of_twin = dict(zip(twins, curves["label"], strict=True))
    # `ranked` holds the labels of all models, twins included, from the best to the worst.
    labels = [label_of_twin[twin] for twin in suite.ranked if twin in label_of_twin]
    for label in labels[:_MAX_CURVE_CHARTS]:
        curve = curves[curves["label"] == label]
        sizes = curve["train_builds"].to_numpy(float)
        traces = [
            Trace("without the prior", nth_style(1), curve["rmse_without"].to_numpy(float)),
            Trace("with the prior", nth_style(0), curve["rmse_with"].to_numpy(float)),
        ]
        y_axis = error_axis(suite.with_error_unit("RMSE"), curve[["rmse_without", "rmse_with"]].max())
        plot = line_plot(Axis("Training builds", ticks=list(sizes)), y_axis, sizes, traces, markers=True)
        yield suite.chart(f"prior-curve-{label}", f"Learning curves of {label}", [plot], width="half")
