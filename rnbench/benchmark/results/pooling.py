"""Scores pooled over test builds. Every output takes its values from here, so that all agree with the leaderboard.

A build's squared error is averaged over the splits that tested it, and an RMSE is the root of the mean over builds.
Every build therefore has the same weight, whatever its number of measurements and the size of its fold.

A build is one configuration of the vehicle. A suite describes a benchmark, and a variant names a model's settings in
it. A comparison group holds the models that share their splits (see `comparison_groups`). A protocol is a rule for
splitting the data, and the main one, `grouped`, holds out random builds. `mean_rmse` is the RMSE of predicting the
training mean. A group's `entries` list each suite's models, with a `model_index` that identical models share.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from rnbench.benchmark.metrics import DESIGN_RMSE
from rnbench.benchmark.results.comparison_groups import ComparisonGroup, comparison_groups_by_suite
from rnbench.benchmark.results.tables import ENTRY_COLUMNS, Tables
from rnbench.registry import RANKING_PROTOCOL


def pooled_test_scores(results: Tables, protocol: str, metrics: Sequence[str] = ()) -> pd.DataFrame:
    """Return every model's test scores under one protocol, as the leaderboard and the verdicts use them.

    A score is the mean over splits only if it has no value for single builds: under a protocol with data leakage,
    for R squared and users' metrics, and in results of format version 1.

    Args:
        results: The results folder.
        protocol: The protocol's name.
        metrics: Columns of the scores to pool, besides `rmse`, `mean_rmse` and `skill`.

    Returns:
        A row for each planned model, indexed by suite, dataset, model and variant. A missing score is NaN.
    """
    names = [name for name in dict.fromkeys(["rmse", "mean_rmse", *metrics]) if name != "skill"]
    scores = results.scores
    rows = scores[(scores["protocol"] == protocol) & (scores["part"] == "test") & (scores["status"] == "ok")]
    entries = pd.MultiIndex.from_frame(results.plan[ENTRY_COLUMNS].drop_duplicates())
    # Start from the means over splits. The loop replaces them for the models that are in a comparison group.
    pooled = rows.set_index(ENTRY_COLUMNS)[names].astype(float).groupby(level=ENTRY_COLUMNS).mean().reindex(entries)
    for group in _distinct_groups(results, protocol):
        estimates = np.column_stack([group.estimate(name).mean for name in names])  # [models, names]
        pooled.loc[pd.MultiIndex.from_frame(group.entries[ENTRY_COLUMNS]), names] = estimates[
            group.entries["model_index"]
        ]
    return with_skill(pooled)


def design_errors(results: Tables, protocol: str | None = None) -> "pd.Series[float]":
    """Return every model's RMSE from design parameters only, indexed by suite, dataset, model and variant.

    Args:
        results: The results folder. The values are NaN unless its inputs include both design parameters, such as the
            stiffness of parts, and measured responses, such as accelerations.
        protocol: The protocol to take them from. A suite that lacks it uses its first one without data leakage.
    """
    errors = pd.Series(
        np.nan, pd.MultiIndex.from_frame(results.plan[ENTRY_COLUMNS].drop_duplicates()), name=DESIGN_RMSE
    )
    if DESIGN_RMSE not in results.build_scores:
        return errors
    # Each suite's default group is replaced by its group under `protocol`, if it has one.
    groups = comparison_groups_by_suite(results) | comparison_groups_by_suite(results, protocol)
    for suite, group in groups.items():
        entries = group.entries_of(suite)
        errors.loc[pd.MultiIndex.from_frame(entries[ENTRY_COLUMNS])] = group.estimate(DESIGN_RMSE).mean[
            entries["model_index"]
        ]
    return errors


def pooled_rmse(results: Tables, rows: pd.DataFrame, keys: Sequence[str], columns: Sequence[str]) -> pd.DataFrame:
    """Pool a table of errors on unseen builds over those builds, separately for each model and value of `keys`.

    Args:
        results: The results folder.
        rows: A table from `Tables.by_build`, with a row for each model, split, test build and value of `keys`. Only the
            rows of the protocol `grouped` are used.
        keys: The columns whose values are kept apart, such as the number of training builds.
        columns: The columns to pool, each of which holds an RMSE.

    Returns:
        The suite, dataset, model, variant, `keys` and `columns`, in the order of `rows`.
    """
    labels = [*ENTRY_COLUMNS, *keys]
    rows = rows[rows["protocol"] == RANKING_PROTOCOL]
    groups = _distinct_groups(results, RANKING_PROTOCOL)
    if rows.empty or not groups:
        return pd.DataFrame(columns=[*labels, *columns]).astype(dict.fromkeys(columns, float))
    pooled = pd.concat([_pool_within(group, rows, keys, columns) for group in groups])
    return rows[labels].drop_duplicates().merge(pooled, on=labels)


def learning_curves(results: Tables) -> pd.DataFrame:
    """Return every model's `rmse` on unseen builds for each number of `train_builds`, pooled over those builds."""
    return pooled_rmse(results, results.by_build("learning").query("status == 'ok'"), ["train_builds"], ["rmse"])


def with_skill(errors: pd.DataFrame) -> pd.DataFrame:
    """Add the column `skill`, 1 - rmse / mean_rmse. It is NaN where the training mean has no error."""
    return errors.assign(skill=1 - errors["rmse"] / errors["mean_rmse"].where(errors["mean_rmse"] > 0))


def _distinct_groups(results: Tables, protocol: str) -> list[ComparisonGroup]:
    return list(dict.fromkeys(comparison_groups_by_suite(results, protocol).values()))


def _pool_within(
    group: ComparisonGroup, rows: pd.DataFrame, keys: Sequence[str], columns: Sequence[str]
) -> pd.DataFrame:
    """Pool the rows of one comparison group. A model that several suites list is pooled over the splits of them all."""
    names = list(columns)
    labels = ["model_index", *keys]
    rows = rows.merge(group.entries[[*ENTRY_COLUMNS, "model_index", "splits"]], on=ENTRY_COLUMNS)
    # `splits` is the planned number. A table may still hold further splits from an earlier run.
    rows = rows[rows["split"] < rows["splits"]].astype(dict.fromkeys(names, float))
    # Older tables have only the error of the whole split, which then stands for each build that the split tested.
    whole_splits = rows[rows["build"].isna()].drop(columns="build").merge(group.test_builds, how="left")
    rows = pd.concat([rows[rows["build"].notna()], whole_splits]).drop_duplicates([*labels, "split", "build"])
    if group.test_builds.empty:  # Format version 1 records no builds, so its leaderboard averages the splits too.
        pooled = rows.groupby(labels)[names].mean()
    else:
        squared_errors = rows.set_index([*labels, "build"])[names] ** 2
        by_build = squared_errors.groupby(level=[*labels, "build"]).mean()
        pooled = by_build.groupby(level=labels).mean() ** 0.5
    return group.entries[[*ENTRY_COLUMNS, "model_index"]].merge(pooled.reset_index()).drop(columns="model_index")
