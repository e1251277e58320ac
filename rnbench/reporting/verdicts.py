"""The answer in plain sentences, the same for the terminal, the page and W&B."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from rnbench.results.comparisons import comparisons, higher_is_better, intervals, unit
from rnbench.results.tables import ENTRY, Results, model_label
from rnbench.stats.pairs import FEWEST_BUILDS, FEWEST_SPLITS

_BASELINE = "mean"
_NAMES = {"rmse": "RMSE", "mae": "MAE", "r2": "R²", "mre": "MRE", "max_re": "MaxRE", "mpe": "MPE", "max_pe": "MaxPE"}
_LONGEST_LIST = 14

_Row = dict[Any, Any]


def answer(results: Results, metric: str = "rmse", margin: float | None = None) -> dict[str, list[str]]:
    """For each suite, what its results allow one to say. The first sentence is the headline; all are plain text."""
    board, pairs = intervals(results, metric), comparisons(results, metric, margin)
    answers = {}
    for suite in results.provenance["suites"]:
        name = suite["name"]
        dataset = results.plan.loc[results.plan["suite"] == name, "dataset"].iloc[0]
        about, own = results.provenance["datasets"][dataset], board[board["suite"] == name]
        scale = Scale.of(results, dataset, metric, own["mean"])
        sentences = [*_findings(own, pairs[pairs["suite"] == name], scale, about["builds"]), *_gaps(results, name)]
        if about["simulated"]:
            sentences.append("The data is simulated, so this says nothing certain about a real vehicle.")
        answers[name] = sentences + ([suite["note"]] if suite["note"] else [])
    return answers


@dataclass(frozen=True)
class Scale:
    """How a metric's values are written."""

    name: str
    unit: str
    decimals: int
    upwards: bool

    @classmethod
    def of(cls, results: Results, dataset: str, metric: str, values: "pd.Series[float]") -> "Scale":
        typical = values.astype(float).dropna().abs().median() if values.notna().any() else 0
        decimals = max(2, 1 - math.floor(math.log10(typical))) if typical > 0 else 2
        return cls(
            _NAMES.get(metric, metric), unit(results, dataset, metric), decimals, higher_is_better(results, metric)
        )

    def number(self, value: float) -> str:
        return "-" if math.isnan(value) else f"{value:z.{self.decimals}f}"

    def span(self, low: float, high: float) -> str:
        return "-" if math.isnan(low) else f"{self.number(low)} to {self.number(high)}"

    def amount(self, value: float) -> str:
        return f"{self.number(value)} {self.unit}".strip()

    def with_interval(self, value: float, low: float, high: float) -> str:
        return self.amount(value) + ("" if math.isnan(low) else f" (95 % interval {self.span(low, high)})")


def against(pairs: pd.DataFrame, model: str, variant: str, upwards: bool) -> dict[tuple[str, str], _Row]:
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


def leader(board: pd.DataFrame) -> _Row | None:
    """The best of the models with the most splits: a mean over fewer is not comparable."""
    rows = board[(board["splits"] == board["splits"].max()) & (board["splits"] > 0)].to_dict("records")
    return rows[0] if rows else None


def _findings(board: pd.DataFrame, pairs: pd.DataFrame, scale: Scale, builds: int) -> Iterator[str]:
    if board.empty:
        yield "No verdict: only the `paper` protocol was run, and it leaks. Run `grouped` to compare models."
        return
    if not (best := leader(board)):
        yield f"No verdict: no `grouped` fit has a score for {scale.name}."
        return
    name = model_label(best["model"], best["variant"])
    figure = scale.with_interval(best["mean"], best["ci_low"], best["ci_high"])
    top = f"the {'highest' if scale.upwards else 'lowest'} {scale.name} on unseen builds, {figure}"
    seen = against(pairs, best["model"], best["variant"], scale.upwards)
    rivals = [seen[key] for key in zip(board["model"], board["variant"], strict=True) if key in seen]
    if not rivals:
        yield f"{name} has {scale.name} {figure} on unseen builds. Add another model, such as mean, to compare it with."
        return
    if builds < FEWEST_BUILDS or best["splits"] < FEWEST_SPLITS:
        need = (
            f"{FEWEST_BUILDS} builds, and there are {builds}"
            if builds < FEWEST_BUILDS
            else f"{FEWEST_SPLITS} splits, and there are {best['splits']}"
        )
        yield f"No verdict: one needs {need}."
        yield f"{name} has {top}, which may be chance."
        return
    baseline = against(pairs, _BASELINE, "", scale.upwards)
    if baseline and all(row["outcome"] != "worse" for row in baseline.values()):
        yield "No model is shown to beat the training mean, which ignores its inputs."
        yield f"{name} has {top}."
    elif all(row["outcome"] == "better" for row in rivals):
        yield f"{name} is the best model: it has {top}."
    else:
        yield f"{name} has {top}, but is not shown to beat every other model."
    yield from _rivals(name, rivals, scale, builds)


def _rivals(name: str, rivals: list[_Row], scale: Scale, builds: int) -> Iterator[str]:
    def having(outcome: str) -> list[_Row]:
        return [row for row in rivals if row["outcome"] == outcome]

    def lead(row: _Row) -> str:
        return scale.with_interval(row["lead"], row["low"], row["high"])

    if beaten := having("better"):
        nearest, *rest = beaten
        yield f"It beats {nearest['label']} by {lead(nearest)}" + (f", and also {_listed(rest)}." if rest else ".")
        yield from (f"It beats the training mean by {lead(row)}." for row in rest if row["label"] == _BASELINE)
    if same := having("equivalent"):
        yield f"It is equivalent to {_listed(same)}: any difference is within {scale.amount(same[0]['margin'])}."
    if unclear := [row for row in having("undecided") if not math.isnan(row["low"])]:
        yield (
            f"These {builds} builds do not settle how it compares with {_listed(unclear)}. "
            f"Its lead over {unclear[0]['label']} is {lead(unclear[0])}"
            + (
                ", which is not enough among so many comparisons."
                if unclear[0]["p_holm"] >= 0.05 > -unclear[0]["low"] + 0.05
                else "."
            )
        )
    if ahead := having("worse"):
        yield f"On the splits that both have finished, {name} is beaten by {_listed(ahead)}."


def _listed(rows: Sequence[_Row]) -> str:
    labels = [row["label"] for row in rows]
    if len(labels) > _LONGEST_LIST:
        labels[_LONGEST_LIST - 1 :] = [f"{len(labels) - _LONGEST_LIST + 1} others"]
    return " and ".join(filter(None, (", ".join(labels[:-1]), labels[-1])))


def _gaps(results: Results, suite: str) -> Iterator[str]:
    """What failed or is missing, under either protocol."""
    test = results.scores[(results.scores["suite"] == suite) & (results.scores["part"] == "test")]
    done = test.groupby([*ENTRY, "protocol"]).size().to_dict()
    for (model, variant, protocol), rows in test[test["status"] != "ok"].groupby(
        ["model", "variant", "protocol"], sort=False
    ):
        yield f"{model_label(model, variant)} failed on {len(rows)} `{protocol}` splits: {rows['status'].iloc[0]}."
    plan = results.plan[results.plan["suite"] == suite].to_dict("records")
    missing = [row["splits"] - done.get(tuple(row[key] for key in (*ENTRY, "protocol")), 0) for row in plan]
    if any(missing):
        labels = dict.fromkeys(model_label(r["model"], r["variant"]) for r, n in zip(plan, missing, strict=True) if n)
        yield f"{sum(missing)} fits are missing, of {_listed([{'label': x} for x in labels])}. Run the suite again to finish them."
