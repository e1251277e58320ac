"""Scores pooled over test builds. Every output takes its values from here, so that all agree with the leaderboard.

A build's squared error is averaged over the splits that tested it, and an RMSE is the root of the mean over builds.
Every build therefore has the same weight, whatever its number of runs and the size of its fold.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from rnbench.benchmark.metrics import DESIGN_RMSE
from rnbench.benchmark.results.comparison_groups import Contest, contests
from rnbench.benchmark.results.tables import ENTRY, Tables
from rnbench.registry import JUDGING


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
    entries = pd.MultiIndex.from_frame(results.plan[ENTRY].drop_duplicates())
    pooled = rows.set_index(ENTRY)[names].astype(float).groupby(level=ENTRY).mean().reindex(entries)
    for contest in dict.fromkeys(contests(results, protocol).values()):
        estimates = np.column_stack([contest.estimate(name).mean for name in names])
        pooled.loc[pd.MultiIndex.from_frame(contest.entries[ENTRY]), names] = estimates[contest.entries["contestant"]]
    return with_skill(pooled)


def design_errors(results: Tables, protocol: str | None = None) -> "pd.Series[float]":
    """Return every model's RMSE from design parameters only, indexed by suite, dataset, model and variant.

    Args:
        results: The results folder. The values are NaN if its data does not have both parts and responses.
        protocol: The protocol to take them from. A suite that lacks it uses its first one without data leakage.
    """
    errors = pd.Series(np.nan, pd.MultiIndex.from_frame(results.plan[ENTRY].drop_duplicates()), name=DESIGN_RMSE)
    if DESIGN_RMSE not in results.build_scores:
        return errors
    for suite, contest in (contests(results) | contests(results, protocol)).items():
        entries = contest.entries[contest.entries["suite"] == suite]
        errors.loc[pd.MultiIndex.from_frame(entries[ENTRY])] = contest.estimate(DESIGN_RMSE).mean[entries["contestant"]]
    return errors


def pooled_rmse(results: Tables, rows: pd.DataFrame, keys: Sequence[str], columns: Sequence[str]) -> pd.DataFrame:
    """Pool a table of errors on unseen builds over those builds, separately for each model and value of `keys`.

    Args:
        results: The results folder.
        rows: What `Tables.by_build` returns. Only the rows of the protocol `grouped` are used.
        keys: The columns whose values are kept apart, such as the number of training builds.
        columns: The columns to pool, each of which holds an RMSE.

    Returns:
        The suite, dataset, model, variant, `keys` and `columns`, in the order of `rows`.
    """
    labels = [*ENTRY, *keys]
    judged = rows[rows["protocol"] == JUDGING]
    comparisons = dict.fromkeys(contests(results, JUDGING).values())
    if judged.empty or not comparisons:
        return pd.DataFrame(columns=[*labels, *columns]).astype(dict.fromkeys(columns, float))
    pooled = pd.concat([_pooled_within(contest, judged, keys, columns) for contest in comparisons])
    return judged[labels].drop_duplicates().merge(pooled, on=labels)


def with_skill(errors: pd.DataFrame) -> pd.DataFrame:
    """Add the column `skill`, 1 - rmse / mean_rmse. It is NaN where the training mean has no error."""
    return errors.assign(skill=1 - errors["rmse"] / errors["mean_rmse"].where(errors["mean_rmse"] > 0))


def _pooled_within(contest: Contest, rows: pd.DataFrame, keys: Sequence[str], columns: Sequence[str]) -> pd.DataFrame:
    """A model that several suites list with the same settings is pooled over the splits of them all."""
    names = list(columns)
    groups = ["contestant", *keys]
    rows = rows.merge(contest.entries[[*ENTRY, "contestant", "splits"]], on=ENTRY)
    rows = rows[rows["split"] < rows["splits"]].astype(dict.fromkeys(names, float))
    # Older tables have only the error of the whole split, which then stands for each build that the split tested.
    whole_splits = rows[rows["build"].isna()].drop(columns="build").merge(contest.test_builds, how="left")
    rows = pd.concat([rows[rows["build"].notna()], whole_splits]).drop_duplicates([*groups, "split", "build"])
    if contest.test_builds.empty:  # Format version 1 records no builds, so its leaderboard averages the splits too.
        pooled = rows.groupby(groups)[names].mean()
    else:
        squared_errors = rows.set_index([*groups, "build"])[names] ** 2
        by_build = squared_errors.groupby(level=[*groups, "build"]).mean()
        pooled = by_build.groupby(level=groups).mean() ** 0.5
    return contest.entries[[*ENTRY, "contestant"]].merge(pooled.reset_index()).drop(columns="contestant")
