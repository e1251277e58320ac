"""The report's section on ablations: how a model's error changes when one thing about it is changed.

An ablation is either a variant of a model, or a built-in model that equals another with one feature removed.

A variant is a named set of a model's settings, and is compared with the same model without a variant. A label names
both, as in "cnn (wide)". A suite compares some models on one dataset. The main suites are those that the report shows
in depth.
"""

from collections.abc import Iterator

import pandas as pd

from rnbench.benchmark.planning.priors import uses_prior
from rnbench.reporting.html.blocks import Block, TableBlock
from rnbench.reporting.html.charts import Axis, dot_plot
from rnbench.reporting.html.report.comparisons import comparison_rows
from rnbench.reporting.html.report.networks import IMPROVED_VARIANTS
from rnbench.reporting.html.report.views import MAX_CHART_MODELS, StudyView, SuiteView
from rnbench.reporting.table import Column

# The reduced model, the full model, and the name of the change. `afw-lstm` is `lstm` with a gate on its inputs. `einn`
# is `cnn` with two more loss terms and adaptive weights for them, and `einn-fixed` gives those terms equal weights.
_BUILT_IN_ABLATIONS = (
    ("lstm", "afw-lstm", "no-gate (lstm)"),
    ("cnn", "einn", "mse-only (cnn)"),
    ("einn-fixed", "einn", "equal-weights (einn-fixed)"),
)
# The number of ablations in the chart. More would make it unreadable.
_MAX_CHART_ROWS = 2 * MAX_CHART_MODELS


def ablation_blocks(study: StudyView) -> Iterator[Block]:
    """Yield a table and a chart for each suite that has ablation variants, or for the main suites if none has."""
    suites_with_variants = [suite for suite in study.suites if not _ablation_variants(suite).empty]
    for suite in suites_with_variants or study.main_suites:
        ablations = _find_ablations(suite)
        if not ablations.empty:
            yield from _suite_blocks(suite, ablations)


def _ablation_variants(suite: SuiteView) -> pd.DataFrame:
    """Return the `label`, `model` and `variant` of each variant, except those that have a section of their own."""
    variants = suite.plan[~suite.plan["variant"].isin(["", *IMPROVED_VARIANTS])]
    variants = variants.loc[[not uses_prior(suite.spec, variant) for variant in variants["variant"]]]
    return variants.drop_duplicates("label")[["label", "model", "variant"]]


def _find_ablations(suite: SuiteView) -> pd.DataFrame:
    """Return the labels of the `changed` and the `full` model, and the `change`, for each pair that the suite has."""
    # A model's `grid` and `search` say which of its hyperparameters are tuned.
    setup_by_model = {
        entry.model: (entry.settings, entry.grid, entry.search) for entry in suite.spec.models if not entry.variant
    }
    rows = []
    for reduced_model, full_model, change in _BUILT_IN_ABLATIONS:
        # With different settings, the two models would differ in more than one thing.
        if setup_by_model.get(reduced_model) == setup_by_model.get(full_model):
            rows.append((reduced_model, full_model, change))
    rows += _ablation_variants(suite).itertuples(index=False, name=None)
    ablations = pd.DataFrame(rows, columns=["changed", "full", "change"])
    has_both_models = ablations["changed"].isin(suite.labels) & ablations["full"].isin(suite.labels)
    return ablations[has_both_models].sort_values("full", kind="stable")


def _suite_blocks(suite: SuiteView, ablations: pd.DataFrame) -> Iterator[Block]:
    full_models = list(ablations["full"])
    rmse = suite.mean_scores()["rmse"]
    # Each `difference` is the changed model's RMSE minus the full model's, with its interval from `low` to `high`.
    comparisons = comparison_rows(suite, list(zip(ablations["changed"], full_models, strict=True)))
    verdict_column = Column("Verdict", comparisons["outcome"])
    columns = [
        Column("Model", full_models),
        Column("Change", ablations["change"]),
        suite.error_column("before", rmse.loc[full_models], "RMSE"),
        suite.error_column("after", rmse.loc[ablations["changed"]], "RMSE"),
        suite.error_column("change", comparisons["difference"], "RMSE", signed=True),
        *suite.interval_columns(comparisons["low"], comparisons["high"], signed=True),
        verdict_column,
    ]
    table = suite.table("Ablations", columns, "The verdict is on the changed model.")
    yield TableBlock(suite.block_name("ablations"), table, suite.colours(full_models), [verdict_column])

    if comparisons["difference"].notna().any():
        row_names = [f"{model}: {change}" for model, change in zip(full_models, ablations["change"], strict=True)]
        plot = dot_plot(
            Axis(suite.with_error_unit("Change in RMSE")),
            row_names[:_MAX_CHART_ROWS],
            suite.legend(full_models[:_MAX_CHART_ROWS]),
            comparisons.rename(columns={"difference": "x"})[:_MAX_CHART_ROWS],
            reference=0,
        )
        yield suite.chart("ablations", "What each change adds", [plot], width="wide")
