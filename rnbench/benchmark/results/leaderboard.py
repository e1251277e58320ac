"""Each model's standing: its mean score, its interval, and the verdict against the leader."""

from typing import Any

import pandas as pd

from rnbench import registry
from rnbench.benchmark.metrics import DESIGN_RMSE
from rnbench.benchmark.results.comparisons import comparisons, intervals
from rnbench.benchmark.results.pooling import design_errors, pooled_rmse, pooled_test_scores, with_skill
from rnbench.benchmark.results.tables import ENTRY, Tables
from rnbench.benchmark.results.undertraining import undertrained_networks
from rnbench.stats.pairs import FEWEST_SPLITS
from rnbench.utils.names import model_label

Row = dict[Any, Any]

LEADS = "leads"
FOR_RIVAL = {"better": "worse", "worse": "better", "equivalent": "equivalent", "undecided": "undecided"}


class Results(Tables):
    """A results `folder`, read back as pandas tables. Each is read when it is first asked for."""

    def leaderboard(self) -> pd.DataFrame:
        """The table that a run prints: a row for each model, best first in each suite.

        `rmse`, its 95 % interval `ci_low` to `ci_high`, its `spread` between splits, `skill` and the `verdict` against
        the leader come from `grouped`. Another protocol's figures have its name in front, as in `paper_rmse`.
        `design_rmse` is the RMSE on a variant that has not been driven, if the data has both parts and responses.
        `undertrained` is true for a network that the suite or `epochs` trained for fewer epochs than its default.
        """
        test = self.scores.query("part == 'test' and status == 'ok'").astype({"rmse": float, "mean_rmse": float})
        board, order = self.plan[ENTRY].drop_duplicates().set_index(ENTRY), ["position"]
        for protocol in registry.registered(registry.Protocol):
            named = prefix(protocol)
            pooled = pooled_test_scores(self, protocol.name)
            board[f"{named}rmse"] = pooled["rmse"]
            board[f"{named}spread"] = test[test["protocol"] == protocol.name].groupby(ENTRY)["rmse"].std()
            board[f"{named}skill"] = pooled["skill"]
            order.append(f"{named}rmse")
        board[DESIGN_RMSE] = design_errors(self)
        board["fits"] = test.groupby(ENTRY).size().reindex(board.index, fill_value=0)
        board["planned"] = self.plan.groupby(ENTRY)["splits"].sum()
        judged = standings(self, protocol=registry.JUDGING)[[*ENTRY, "ci_low", "ci_high", "verdict"]].astype(
            {"verdict": object}
        )
        board = board.reset_index().merge(judged, how="left", on=ENTRY).fillna({"verdict": ""})
        undertrained = pd.MultiIndex.from_frame(undertrained_networks(self)[ENTRY])
        board["undertrained"] = pd.MultiIndex.from_frame(board[ENTRY]).isin(undertrained)
        board = board.assign(position=pd.factorize(board["suite"])[0]).sort_values(order)
        return board.drop(columns="position").reset_index(drop=True)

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
        return pooled_rmse(self, self.by_build("learning").query("status == 'ok'"), ["train_builds"], ["rmse"])


def prefix(protocol: registry.Protocol) -> str:
    """What a protocol's columns of the leaderboard begin with."""
    return "" if protocol.name == registry.JUDGING else f"{protocol.name}_"


def standings(
    results: Tables, metric: str = "rmse", margin: float | None = None, protocol: str | None = None
) -> pd.DataFrame:
    """The `intervals` of a metric, with each model's `verdict` against the leader of its suite."""
    board, pairs = intervals(results, metric, protocol), comparisons(results, metric, margin, protocol)
    verdicts: dict[Any, str] = {}
    upwards = results.provenance.metrics[metric].higher_is_better
    for suite, own in board.groupby("suite"):
        if best := leader(own):
            rivals = against(pairs[pairs["suite"] == suite], best["model"], best["variant"], upwards)
            verdicts |= {(suite, *entry): FOR_RIVAL[pair["outcome"]] for entry, pair in rivals.items()}
            verdicts[suite, best["model"], best["variant"]] = LEADS
    entries = zip(board["suite"], board["model"], board["variant"], strict=True)
    return board.assign(verdict=[verdicts.get(entry, "") for entry in entries])


def by_model(errors: pd.DataFrame, figure: str = "rmse") -> pd.DataFrame:
    """One suite's `errors_by`, with a row for each target or condition and a column for each model."""
    labelled = errors.assign(label=list(map(model_label, errors["model"], errors["variant"])))
    return labelled.pivot_table(figure, ["by", "value"], "label", sort=False)


def against(pairs: pd.DataFrame, model: str, variant: str, upwards: bool) -> dict[tuple[str, str], Row]:
    """A model's pairs from its own side, by rival: its `lead` from `low` to `high`, and the `outcome` for it."""
    seen = {}
    for own, other, sign in (("a", "b", 1 if upwards else -1), ("b", "a", -1 if upwards else 1)):
        for row in pairs[(pairs[f"model_{own}"] == model) & (pairs[f"variant_{own}"] == variant)].to_dict("records"):
            low, high = sorted((sign * row["ci_low"], sign * row["ci_high"]))
            seen[row[f"model_{other}"], row[f"variant_{other}"]] = row | {
                "label": model_label(row[f"model_{other}"], row[f"variant_{other}"]),
                "outcome": {own: "better", other: "worse"}.get(row["verdict"], row["verdict"]),
                "lead": sign * row["difference"],
                "low": low,
                "high": high,
            }
    return seen


def leader(board: pd.DataFrame) -> Row | None:
    """The best of one suite's `intervals`, passing over those that failed or have too few splits if others do not."""
    rows = board[board["splits"] > 0].to_dict("records")
    return min(
        rows,
        key=lambda row: (row["splits"] < min(FEWEST_SPLITS, board["planned"].max()), row["failed"] > 0),
        default=None,
    )
