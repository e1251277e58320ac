"""The public `Results` class, and each model's standing: its score, its interval, and its verdict against the best.

A suite describes a benchmark. Each of its entries is a model, with a variant name that tells its settings apart. A
protocol is a way to split the data. The main one, `RANKING_PROTOCOL` or `grouped`, tests on builds (vehicle
configurations) that were not used for training. A suite's leader is its best model, and the others are its rivals.

A fit is one training of a model on one split. `mean_rmse` is the RMSE of predicting the training mean, and `skill` is
1 - rmse / mean_rmse. An error that is pooled over builds gives every build the same weight. `intervals` gives each
model's mean score with its confidence interval, and `comparisons` gives a verdict on each pair of models a and b.
Design parameters are the inputs that are known before a build is measured, such as the stiffness of its parts.
"""

from typing import Any

import pandas as pd

from rnbench import registry
from rnbench.benchmark.metrics import DESIGN_RMSE
from rnbench.benchmark.results.comparisons import comparisons, intervals
from rnbench.benchmark.results.pooling import (
    design_errors,
    learning_curves,
    pooled_rmse,
    pooled_test_scores,
    with_skill,
)
from rnbench.benchmark.results.prior_effects import prior_curves, prior_effects
from rnbench.benchmark.results.tables import ENTRY_COLUMNS, Tables
from rnbench.benchmark.results.undertraining import undertrained_networks
from rnbench.stats.pairs import MIN_SPLITS
from rnbench.utils.names import model_label

# One row of a table, by column name.
Row = dict[Any, Any]

# The leader's verdict in a leaderboard.
LEADS = "leads"
# The outcome of a comparison for one model, given the outcome for the other.
_OPPOSITE_OUTCOME = {"better": "worse", "worse": "better", "equivalent": "equivalent", "undecided": "undecided"}


class Results(Tables):
    """A results folder, read as pandas tables. Each table is read when it is first used.

    Args:
        folder: A folder that `rnbench.run` has written.

    Attributes:
        folder: The folder's path.
        provenance: What was run, on which data, and with which software and hardware.
        scores: Each fit's scores on its training and test rows.
        predictions: The measured and the predicted spectrum of each test row.
        comparisons: The verdict on each pair of models.
        grid: The error of each combination of hyperparameters that was tried.
        curves: The curves that the models recorded, such as the training loss.
        learning: The error of each fit of the learning curves.
        breakdown: Each fit's error by response channel and operating condition.
        failures: The fits that failed, with the cause.
    """

    def leaderboard(self) -> pd.DataFrame:
        """Return the table that a run prints: a row for each model, best first in each suite.

        Returns:
            `rmse`, its 95 % interval `ci_low` to `ci_high`, its standard deviation between splits (`spread`), `skill`
            and the `verdict` against the leader, all under the protocol `grouped`. The columns of another protocol
            begin with its name, as in `paper_rmse`. `design_rmse` is the RMSE from design parameters only, if the
            inputs include both these and measured responses. `fits` of the `planned` fits succeeded. `undertrained` is
            true for a network that the suite or `epochs` trained for fewer epochs than its default.
        """
        test = self.scores.query("part == 'test' and status == 'ok'").astype({"rmse": float, "mean_rmse": float})
        protocols = registry.registered(registry.Protocol)
        board = self.plan[ENTRY_COLUMNS].drop_duplicates().set_index(ENTRY_COLUMNS)
        rmse_columns = []
        for protocol in protocols:
            prefix = column_prefix(protocol)
            pooled = pooled_test_scores(self, protocol.name)
            board[f"{prefix}rmse"] = pooled["rmse"]
            board[f"{prefix}spread"] = test[test["protocol"] == protocol.name].groupby(ENTRY_COLUMNS)["rmse"].std()
            board[f"{prefix}skill"] = pooled["skill"]
            rmse_columns.append(f"{prefix}rmse")
        board[DESIGN_RMSE] = design_errors(self)
        board["fits"] = test.groupby(ENTRY_COLUMNS).size().reindex(board.index, fill_value=0)
        board["planned"] = self.plan.groupby(ENTRY_COLUMNS)["splits"].sum()

        verdicts = standings(self, protocol=registry.RANKING_PROTOCOL)[[*ENTRY_COLUMNS, "ci_low", "ci_high", "verdict"]]
        verdicts = verdicts.astype({"verdict": object})
        board = board.reset_index().merge(verdicts, how="left", on=ENTRY_COLUMNS).fillna({"verdict": ""})
        undertrained = pd.MultiIndex.from_frame(undertrained_networks(self)[ENTRY_COLUMNS])
        board["undertrained"] = pd.MultiIndex.from_frame(board[ENTRY_COLUMNS]).isin(undertrained)

        # The suites keep their order. Within each, the RMSE under `grouped` sorts first, as that protocol comes first.
        suite_order, _ = pd.factorize(board["suite"])
        board = board.assign(suite_order=suite_order).sort_values(["suite_order", *rmse_columns])
        return board.drop(columns="suite_order").reset_index(drop=True)

    def errors_by(self) -> pd.DataFrame:
        """Return each model's `rmse` and `skill` on unseen builds, `by` target and by condition, for every `value`.

        The errors are pooled over builds, as in the leaderboard.
        """
        errors = pooled_rmse(self, self.by_build("breakdown"), ["by", "value"], ["rmse", "mean_rmse"])
        return with_skill(errors).drop(columns="mean_rmse")

    def learning_curves(self) -> pd.DataFrame:
        """Return each model's `rmse` on unseen builds for every number of `train_builds`.

        The errors are pooled over builds, as in the leaderboard.
        """
        return learning_curves(self)

    def prior_effects(self) -> pd.DataFrame:
        """Compare each model that was trained with prior data with itself without it.

        Returns:
            A row for each model and `protocol`, with `rmse_without` and `rmse_with` the prior. `difference` is the
            second minus the first, with the 95 % interval `ci_low` to `ci_high`. The `verdict` on the model with the
            prior is "better", "worse", "equivalent" or "undecided", and `reason` explains the last. Both are empty
            under a protocol with data leakage. The table has no rows if there was no prior data.
        """
        return prior_effects(self)

    def prior_curves(self) -> pd.DataFrame:
        """Return each model's learning curves with and without prior data, and the builds that the prior saves.

        Returns:
            A row for each model and number of `train_builds`, with `rmse_without` and `rmse_with` the prior.
            `builds_without` is the number of builds that reaches `rmse_with` without the prior, and `builds_saved` is
            that minus `train_builds`. `reading` says whether both are "about" right, or whether the true numbers are
            "more than" or "fewer than" these. If the curve hardly falls, it is "unreadable", and both are NaN.
        """
        return prior_curves(self)


def column_prefix(protocol: registry.Protocol) -> str:
    """Return the text that the names of a protocol's columns in the leaderboard begin with."""
    return "" if protocol.name == registry.RANKING_PROTOCOL else f"{protocol.name}_"


def standings(
    results: Tables, metric: str = "rmse", margin: float | None = None, protocol: str | None = None
) -> pd.DataFrame:
    """Return the table of `intervals`, with each model's `verdict` against the leader of its suite.

    Args:
        results: The results folder.
        metric: The metric's name.
        margin: The largest difference that does not matter. By default, the suite's.
        protocol: The protocol's name. By default, each suite's first protocol without data leakage.
    """
    board = intervals(results, metric, protocol)
    pairs = comparisons(results, metric, margin, protocol)
    higher_is_better = results.provenance.metrics[metric].higher_is_better
    verdicts: dict[Any, str] = {}
    for suite, suite_board in board.groupby("suite"):
        best = leader(suite_board)
        if best is None:
            continue
        rivals = comparisons_with_rivals(
            pairs[pairs["suite"] == suite], best["model"], best["variant"], higher_is_better
        )
        for (model, variant), pair in rivals.items():
            # `outcome` is stated for the leader, and the table needs it for the rival.
            verdicts[suite, model, variant] = _OPPOSITE_OUTCOME[pair["outcome"]]
        verdicts[suite, best["model"], best["variant"]] = LEADS
    entries = zip(board["suite"], board["model"], board["variant"], strict=True)
    return board.assign(verdict=[verdicts.get(entry, "") for entry in entries])


def pivot_by_model(errors: pd.DataFrame, figure: str = "rmse") -> pd.DataFrame:
    """Pivot one suite's `Results.errors_by` to a row for each target or condition, and a column for each model.

    `figure` names the column whose values fill the table.
    """
    labels = [model_label(model, variant) for model, variant in zip(errors["model"], errors["variant"], strict=True)]
    return errors.assign(label=labels).pivot_table(values=figure, index=["by", "value"], columns="label", sort=False)


def comparisons_with_rivals(
    pairs: pd.DataFrame, model: str, variant: str, higher_is_better: bool
) -> dict[tuple[str, str], Row]:
    """Restate the comparisons of one model from its point of view, whether it is model a or b of a pair.

    Args:
        pairs: The rows of `comparisons` for one suite and metric.
        model: The model's name.
        variant: Its variant.
        higher_is_better: The direction of the metric.

    Returns:
        Each pair's row, by the rival's model and variant. Added to it are the rival's `label`, this model's `outcome`
        ("better", "worse", "equivalent" or "undecided"), and its `lead` with the interval `low` to `high`. The lead is
        positive if this model scores better.
    """
    rivals = {}
    for side, rival_side in (("a", "b"), ("b", "a")):
        # `difference` is a minus b. The sign turns it into a lead that is positive if this model is better.
        sign = 1 if higher_is_better == (side == "a") else -1
        outcomes = {side: "better", rival_side: "worse"}
        is_on_side = (pairs[f"model_{side}"] == model) & (pairs[f"variant_{side}"] == variant)
        for row in pairs[is_on_side].to_dict("records"):
            rival = (row[f"model_{rival_side}"], row[f"variant_{rival_side}"])
            low, high = sorted((sign * row["ci_low"], sign * row["ci_high"]))
            rivals[rival] = row | {
                "label": model_label(*rival),
                "outcome": outcomes.get(row["verdict"], row["verdict"]),
                "lead": sign * row["difference"],
                "low": low,
                "high": high,
            }
    return rivals


def leader(board: pd.DataFrame) -> Row | None:
    """Return the best model in one suite's `intervals`, which are sorted best first, or None if none has a score.

    A model with too few splits, or with failed splits, leads only if no other model is free of that problem.
    """
    rows = board[board["splits"] > 0].to_dict("records")
    if not rows:
        return None
    # An interval needs `MIN_SPLITS` splits. If the suite planned fewer, having all of them is enough.
    enough_splits = min(MIN_SPLITS, board["planned"].max())
    # Among rows with equal keys, `min` returns the first.
    return min(rows, key=lambda row: (row["splits"] < enough_splits, row["failed"] > 0))
