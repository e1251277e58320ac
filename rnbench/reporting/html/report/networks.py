"""The report's section that compares each network as published with its improved versions, and with two baselines.

An improved version is a variant named "centred", whose data has its mean spectrum subtracted, or "searched", whose
hyperparameters were tuned. The plain version is the same model without a variant.

A variant is a named set of a model's settings. A suite compares some models on one dataset, and a protocol is a rule
for splitting that dataset. A side study is a suite that lacks the best model for its dataset.

In the data of a plot, the column `key` is the index of each mark's legend entry.
"""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from rnbench.reporting.html.blocks import Block, ChartBlock, TableBlock
from rnbench.reporting.html.charts import Axis, LegendEntry, dot_plot
from rnbench.reporting.html.report.views import StudyView, SuiteView
from rnbench.reporting.html.styles import INK, Style, nth_style
from rnbench.reporting.table import Column, Table
from rnbench.utils.names import join_names, model_label

IMPROVED_VARIANTS = ("centred", "searched")
# Ridge regression, and rnbench's own blend of regressions.
_BASELINE_MODELS = ("ridge", "auto")
# The value of the setting `scaling` in the papers that published the networks: min-max scaling of each channel over all
# its frequencies. A plain network counts as published only if it has this.
_PUBLISHED_SCALING = "channel"

# The names of the versions that are not variants.
_PUBLISHED = "as published"
_PLAIN = "as in its suite"
_BASELINE = "not a network"
_STYLE_BY_VERSION = {
    _PUBLISHED: nth_style(0),
    "centred": nth_style(1),
    "searched": nth_style(2),
    _PLAIN: nth_style(3),
    _BASELINE: Style(INK, marker="triangle-down"),
}


def network_version_blocks(study: StudyView) -> Iterator[Block]:
    """Yield a table and a chart for each dataset on which a network has an improved version."""
    for dataset_name in study.results.provenance.datasets:
        suites = _comparable_suites(study, dataset_name)
        network_rows = [row for suite in suites for row in _network_rows(suite)]
        if not network_rows:
            continue
        versions = pd.DataFrame([*network_rows, *_baseline_rows(suites)]).drop_duplicates(["model", "version"])
        # The versions of one model are put together, and share a row of the chart.
        model_indices, _ = versions["model"].factorize()
        versions = versions.assign(row=model_indices).sort_values("row", kind="stable")
        yield _version_table(suites, versions)
        if versions["rmse"].notna().any():
            yield _version_chart(suites[0], versions)


def _comparable_suites(study: StudyView, dataset_name: str) -> list[SuiteView]:
    """Return the suites on a dataset that are free of leakage and have the same protocol as the first of those."""
    suites = [suite for suite in study.suites if suite.dataset_name == dataset_name and not suite.protocol.leaks]
    return [suite for suite in suites if suite.protocol == suites[0].protocol]


def _network_rows(suite: SuiteView) -> Iterator[dict[str, Any]]:
    """Yield the rows of the plain and the improved version, for each improved variant whose suite has both."""
    # The plan records each model's settings as they were used.
    plan = suite.study.results.provenance.plan
    entries = {(entry.model, entry.variant): entry for entry in plan if entry.suite == suite.name}
    for model, variant in entries:
        plain_entry = entries.get((model, ""))
        if variant in IMPROVED_VARIANTS and plain_entry:
            is_published = plain_entry.settings.get("scaling") == _PUBLISHED_SCALING
            yield _version_row(suite, model, variant="", version=_PUBLISHED if is_published else _PLAIN)
            yield _version_row(suite, model, variant=variant, version=variant)


def _baseline_rows(suites: list[SuiteView]) -> Iterator[dict[str, Any]]:
    """Yield a row for each baseline in each suite. Side studies come last, because only the first row is kept."""
    for model in _BASELINE_MODELS:
        for suite in sorted(suites, key=lambda suite: suite.is_side_study):
            if model in suite.labels:
                yield _version_row(suite, model, variant="", version=_BASELINE)


def _version_row(suite: SuiteView, model: str, variant: str, version: str) -> dict[str, Any]:
    """Return a version's RMSE with its interval, and its verdicts against the plain version and against ridge."""
    label = model_label(model, variant)
    # The model's row of the ranking. `mean` is its RMSE, and `ci_low` to `ci_high` is the 95 % interval.
    standing = suite.select_rows(suite.study.standings).set_index("label").loc[label]
    # By the other model's label: "better", "worse", "equivalent" or "undecided".
    outcomes = {other: comparison["outcome"] for other, comparison in suite.comparisons_of(label).items()}
    return {
        "model": model,
        "version": version,
        "suite": suite.name,
        "rmse": standing["mean"],
        "low": standing["ci_low"],
        "high": standing["ci_high"],
        # The plain version's label is just the model's name. A model has no outcome against itself.
        "against_plain": outcomes.get(model, ""),
        "against_ridge": outcomes.get("ridge", ""),
    }


def _version_table(suites: list[SuiteView], versions: pd.DataFrame) -> TableBlock:
    # The suites share their dataset and protocol, so the first gives the units and names for all.
    first_suite = suites[0]
    verdict_columns = [
        Column("the first", versions["against_plain"], group="Against"),
        Column("ridge", versions["against_ridge"], group="Against"),
    ]
    columns = [
        Column("Model", versions["model"]),
        Column("Version", versions["version"].replace(_BASELINE, "")),
        first_suite.error_column("RMSE", versions["rmse"]),
        *first_suite.interval_columns(versions["low"], versions["high"]),
        *verdict_columns,
    ]
    used_suites = [suite for suite in suites if suite.name in set(versions["suite"])]
    # `applies_to` is a phrase such as "unseen builds".
    caption = f"Errors on {first_suite.protocol.applies_to}, from {join_names([suite.name for suite in used_suites])}."
    warnings = [warning for suite in used_suites for warning in suite.warnings]
    title = first_suite.study.title("Networks", first_suite.dataset_name)
    table = Table(title, columns, caption, [*warnings, first_suite.caveat()])
    row_colours = first_suite.colours(list(versions["model"]))
    return TableBlock(f"{first_suite.dataset_name}-networks", table, row_colours, verdict_columns, width="wide")


def _version_chart(suite: SuiteView, versions: pd.DataFrame) -> ChartBlock:
    """Draw a row for each model with a dot for each version, and a reference line at the RMSE of ridge."""
    version_indices, version_names = versions["version"].factorize()
    series = [LegendEntry(name, _STYLE_BY_VERSION[name]) for name in version_names]
    points = pd.DataFrame({"row": versions["row"], "key": version_indices, "x": versions["rmse"]})
    ridge_rmse = versions.loc[versions["model"] == "ridge", "rmse"].max()  # NaN without ridge.
    axis = Axis(suite.with_error_unit(f"RMSE on {suite.protocol.applies_to}"), include_zero=True)
    plot = dot_plot(axis, list(versions["model"].unique()), series, points, reference=ridge_rmse, legend=True)
    title = suite.study.title("RMSE", suite.dataset_name)
    return ChartBlock(f"{suite.dataset_name}-networks", title, [plot], caveat=suite.caveat(), width="narrow")
