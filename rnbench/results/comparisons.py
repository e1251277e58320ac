"""Intervals and verdicts for a results folder, from the test scores of its `grouped` splits."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from rnbench.data.dataset import Array, Channel
from rnbench.errors import InputError, unknown
from rnbench.results import parquet
from rnbench.results.tables import ENTRY, Results, model_label
from rnbench.stats.pairs import FEWEST_BUILDS, FEWEST_SPLITS, Pairwise, estimate, pairwise

DB_MARGIN = 0.25
_IN_TARGET_UNIT = ("rmse", "mae", "dba_error", "boom_error", "rumble_error", "cavity_error")
_IN_PERCENT = ("mre", "max_re", "mpe", "max_pe")
_COLUMNS = {
    **dict.fromkeys(("suite", "dataset", "metric", "model_a", "variant_a", "model_b", "variant_b"), "string"),
    **dict.fromkeys(("difference", "ci_low", "ci_high", "p_holm"), "float64"),
    "verdict": "string",
    **dict.fromkeys(("p_better", "p_equivalent", "p_worse", "margin"), "float64"),
    "splits": "int64",
    "reason": "string",
}


def comparisons(results: Results, metric: str | None = None, margin: float | None = None) -> pd.DataFrame:
    """One row for each pair of models in a suite, on one metric or on all that apply.

    `margin` replaces the suite's, for `metric` or else for every error in the target's unit. `p_better` is the
    probability that a is better than b by more than the margin. The intervals are not adjusted for multiplicity.
    """
    if margin is not None and not 0 <= margin < math.inf:
        raise InputError(f"The margin is {margin}. Give the largest difference that does not matter, such as 0.25.")
    names = list(results.provenance["higher_is_better"]) if metric is None else [_checked(results, metric)]
    tables = [
        _pairs(contest, name, margin if metric or name in _IN_TARGET_UNIT else None)
        for contest in _contests(results)
        for name in names
        if name == (metric or "rmse") or contest.test[name].notna().any()
    ]
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=list(_COLUMNS))


def write_comparisons(results: Results) -> None:
    """Always with the suites' own margins, so that the file agrees with the report and follows from the scores."""
    parquet.write(results.folder / "comparisons.parquet", comparisons(results).astype(_COLUMNS))


def intervals(results: Results, metric: str = "rmse") -> pd.DataFrame:
    """Each planned model's mean test score with its 95 % interval, best first in each suite."""
    tables = []
    _checked(results, metric)
    for contest in _contests(results):
        scores = contest.scores(metric)
        found = estimate(scores, *contest.builds)
        low, high = found.interval()
        if metric in _IN_TARGET_UNIT + _IN_PERCENT:
            low = np.maximum(low, 0)
        table = contest.plan[ENTRY].assign(
            mean=found.mean,
            ci_low=low,
            ci_high=high,
            splits=np.sum(~np.isnan(scores), axis=1),
            planned=contest.plan["splits"],
        )
        tables.append(table.sort_values("mean", ascending=not higher_is_better(results, metric), kind="stable"))
    columns = [*ENTRY, "mean", "ci_low", "ci_high", "splits", "planned"]
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=columns)


def higher_is_better(results: Results, metric: str) -> bool:
    return bool(results.provenance["higher_is_better"][metric])


def unit(results: Results, dataset: str, metric: str = "rmse") -> str:
    """That of a metric and of its differences; empty if it has none that is known."""
    target = Channel(**results.provenance["datasets"][dataset]["target"])
    if metric in _IN_TARGET_UNIT:
        return "dB" if target.in_db else target.unit
    return "%" if metric in _IN_PERCENT else ""


def _checked(results: Results, metric: str) -> str:
    if metric not in results.provenance["higher_is_better"]:
        raise InputError(unknown("metric", metric, results.provenance["higher_is_better"]))
    return metric


@dataclass(frozen=True)
class _Contest:
    """The models planned in one suite, and their test rows, failed ones too. `entry` is a row's place in `plan`."""

    results: Results
    suite: dict[str, Any]
    dataset: str
    plan: pd.DataFrame
    test: pd.DataFrame

    @property
    def builds(self) -> tuple[float, float]:
        """How many train and how many test, on average: the folds differ in size."""
        good = self.test[self.test["status"] == "ok"]
        return (good["train_builds"].mean(), good["test_builds"].mean()) if len(good) else (1, 0)

    def scores(self, metric: str) -> Array:
        scores = np.full((len(self.plan), self.plan["splits"].max()), np.nan)
        scores[self.test["entry"].to_numpy(int), self.test["split"].to_numpy(int)] = self.test[metric].astype(float)
        return np.where(np.isfinite(scores), scores, np.nan)

    def margin(self, metric: str) -> float:
        """Zero, which finds no two models equivalent, for a unit that nobody has declared a margin in."""
        declared = self.suite.get("margin")
        if isinstance(declared, int | float):
            declared = dict.fromkeys(_IN_TARGET_UNIT, declared)
        default = DB_MARGIN if unit(self.results, self.dataset, metric) == "dB" else 0.0
        return float((declared or {}).get(metric, default))


def _contests(results: Results) -> Iterator[_Contest]:
    scores = results.scores
    test = scores[(scores["protocol"] == "grouped") & (scores["part"] == "test")]
    for suite in results.provenance["suites"]:
        plan = results.plan[(results.plan["suite"] == suite["name"]) & (results.plan["protocol"] == "grouped")]
        if len(plan := plan.reset_index(drop=True)):
            rows = test.merge(plan[ENTRY].reset_index(names="entry"), on=ENTRY)
            yield _Contest(results, suite, plan["dataset"].iloc[0], plan, rows)


def _pairs(contest: _Contest, metric: str, margin: float | None) -> pd.DataFrame:
    margin = contest.margin(metric) if margin is None else margin
    upwards = higher_is_better(contest.results, metric)
    found = pairwise(contest.scores(metric), *contest.builds, margin, upwards)
    below, within, above = found.difference.probabilities(margin)
    better, worse = (above, below) if upwards else (below, above)
    verdicts, reasons = _explained(contest, found)
    models, variants = (contest.plan[name].to_numpy() for name in ("model", "variant"))
    values = (
        *(contest.suite["name"], contest.dataset, metric),
        *(models[found.a], variants[found.a], models[found.b], variants[found.b]),
        *(found.difference.mean, *found.difference.interval(), found.p_holm, verdicts),
        *(better, within, worse, margin, found.splits, reasons),
    )
    return pd.DataFrame(dict(zip(_COLUMNS, values, strict=True)))


def _explained(contest: _Contest, found: Pairwise) -> tuple[list[str], list[str]]:
    """Each pair's verdict, and why it is undecided or rests on fewer splits than were planned."""
    labels = list(map(model_label, contest.plan["model"], contest.plan["variant"]))
    failed = set(contest.test.loc[contest.test["status"] != "ok", "entry"])
    builds = contest.results.provenance["datasets"][contest.dataset]["builds"]
    planned = contest.plan["splits"].max()
    verdicts, reasons = [], []
    for a, b, splits, verdict in zip(found.a, found.b, found.splits, found.verdict.tolist(), strict=True):
        # The splits that a model failed on may be its worst, so the rest cannot speak in its favour.
        flattered = failed & {"a": {a}, "b": {b}, "equivalent": {a, b}}.get(verdict, set())
        why = [f"only {splits} of {planned} splits have both scores"] if splits < planned else []
        if builds < FEWEST_BUILDS:
            why.append(f"a verdict needs {FEWEST_BUILDS} builds, and there are {builds}")
        elif splits < FEWEST_SPLITS:
            why.append(f"a verdict needs {FEWEST_SPLITS} splits, and there are {splits}")
        elif flattered:
            why.append(f"{labels[min(flattered)]} failed on some splits, which may be its worst")
        elif verdict == "undecided":
            why.append(f"{builds} builds cannot tell them apart")
        verdicts.append("undecided" if flattered else verdict)
        reasons.append("; ".join(why))
    return verdicts, reasons
