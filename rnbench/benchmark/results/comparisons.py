"""Intervals and verdicts for a results folder, from the test scores of its protocols that do not leak."""

import math
from pathlib import Path

import numpy as np
import pandas as pd

from rnbench.benchmark.results import parquet
from rnbench.benchmark.results.comparison_groups import Contest, contests
from rnbench.benchmark.results.folder import COMPARISONS, check_replaceable
from rnbench.benchmark.results.tables import ENTRY, Tables
from rnbench.data import Array
from rnbench.fits.suite import Suite
from rnbench.registry import JUDGING, Protocol
from rnbench.stats.builds import GROWTH
from rnbench.stats.pairs import FEWEST_SPLITS
from rnbench.stats.student import Estimate
from rnbench.utils.errors import InputError, unknown
from rnbench.utils.names import model_label

DB_MARGIN = 0.25
_COLUMNS = {
    **dict.fromkeys(("suite", "dataset", "metric", "model_a", "variant_a", "model_b", "variant_b"), "string"),
    **dict.fromkeys(("difference", "ci_low", "ci_high", "p_holm"), "float64"),
    "verdict": "string",
    **dict.fromkeys(("p_better", "p_equivalent", "p_worse", "margin"), "float64"),
    "splits": "int64",
    **dict.fromkeys(("reason", "protocol"), "string"),
    "more_builds": "float64",
}


def compare(
    folder: str | Path,
    metric: str | None = None,
    margin: float | None = None,
    *,
    protocol: str | None = None,
    force: bool = False,
) -> pd.DataFrame:
    """The verdict on each pair of models in a results `folder`, as a table with the columns of comparisons.parquet.

    It covers one `metric`, or all that apply. `margin` is the largest difference that does not matter, in place of
    the suite's. With `protocol`, the verdicts are those for a new `family`, or for later builds (`forward`). The
    folder's own comparisons.parquet is brought up to date, with the suite's margin. With `force`, another file of that
    name is replaced.
    """
    results = Tables(folder)
    if protocol is not None and not contests(results, protocol):
        raise InputError(f"{folder} has no verdicts under {protocol}: it was not run, or it leaks.")
    table = comparisons(results, metric, margin, protocol)
    if not force:
        check_replaceable(results.folder / COMPARISONS)
    write_comparisons(results)
    return table


def comparisons(
    results: Tables, metric: str | None = None, margin: float | None = None, protocol: str | None = None
) -> pd.DataFrame:
    """One row for each pair of models in a suite, on one metric or on all that apply.

    `margin` replaces the suite's, for `metric` or else for every error in the target's unit. `p_better` is the
    probability that a is better than b by more than the margin. The intervals are not adjusted for multiplicity.
    By default, each suite is judged under its first `protocol` that does not leak.
    """
    if margin is not None and not 0 <= margin < math.inf:
        raise InputError(f"The margin is {margin}. Give the largest difference that does not matter, such as 0.25.")
    names = _metrics(results) if metric is None else [_checked(results, metric)]
    suites = {suite.name: suite for suite in results.provenance.suites}
    tables = [
        _pairs(
            contest,
            suites[suite],
            name,
            margin if metric or results.provenance.metrics[name].unit == "target" else None,
        )
        for suite, contest in contests(results, protocol).items()
        for name in names
        if name == (metric or "rmse") or contest.splits(name).any()
    ]
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=list(_COLUMNS))


def write_comparisons(results: Tables) -> None:
    """Always with the suites' own margins, so that the file follows from the study and agrees with its report."""
    path, table = results.folder / COMPARISONS, comparisons(results).astype(_COLUMNS)
    if not _holds(path, table):
        parquet.write(path, table)


def intervals(results: Tables, metric: str = "rmse", protocol: str | None = None) -> pd.DataFrame:
    """Each planned model's test score with its 95 % interval, best first in each suite. `protocol` is as above."""
    scale, tables = results.provenance.metrics[_checked(results, metric)], []
    for suite, contest in contests(results, protocol).items():
        entries, found = contest.entries[contest.entries["suite"] == suite], contest.estimate(metric)
        low, high = np.clip(found.interval(), scale.lowest, scale.highest)
        columns = {"mean": found.mean, "ci_low": low, "ci_high": high, "splits": contest.splits(metric)}
        columns |= {"planned": contest.planned, "failed": contest.failed}
        table = entries[ENTRY].assign(**{name: own[entries["contestant"]] for name, own in columns.items()})
        tables.append(table.sort_values("mean", ascending=not scale.higher_is_better, kind="stable"))
    names = [*ENTRY, "mean", "ci_low", "ci_high", "splits", "planned", "failed"]
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=names)


def shortfall(protocol: Protocol, tested: int, splits: int) -> str:
    """Why so few builds or splits allow no verdict; empty if they allow one."""
    if tested < protocol.fewest:
        return f"it takes at least {protocol.fewest} {protocol.units} to judge, and the splits test {tested}"
    if protocol.name == JUDGING and splits < FEWEST_SPLITS:
        return f"it takes at least {FEWEST_SPLITS} splits to judge, not {splits}"
    return ""


def outlook(more_builds: float, protocol: Protocol, tested: int) -> str:
    """What a larger campaign would do for an undecided pair; empty if that is not known."""
    if math.isinf(more_builds):
        return f"even {GROWTH[-1] * tested} {protocol.units} may not settle it"
    return "" if math.isnan(more_builds) else f"about {more_builds:.0f} more {protocol.units} would probably settle it"


def unit(results: Tables, dataset: str, metric: str = "rmse") -> str:
    """The unit of a metric and of its differences; empty if it has none that is known."""
    own, target = results.provenance.metrics[metric].unit, results.provenance.datasets[dataset].target
    if own != "target":
        return own
    return "dB" if target.in_db else target.unit


def _metrics(results: Tables) -> list[str]:
    return [name for name in results.provenance.metrics if name in results.scores]


def _checked(results: Tables, metric: str) -> str:
    if metric not in _metrics(results):
        raise InputError(unknown("metric", metric, _metrics(results)))
    return metric


def _holds(path: Path, table: pd.DataFrame) -> bool:
    """By value: another machine or release of pyarrow writes the same table as other bytes."""
    try:
        stored = parquet.read(path).to_pandas()
    except InputError:
        return False
    numbers, texts = table.select_dtypes("number"), table.select_dtypes(exclude="number")
    return (
        list(stored) == list(table)
        and stored[texts.columns].astype("string").equals(texts)
        and np.allclose(stored[numbers.columns], numbers, rtol=1e-7, atol=1e-12, equal_nan=True)
    )


def _margin(contest: Contest, suite: Suite, metric: str) -> float:
    """Zero, which finds no two models equivalent, for a unit that nobody has declared a margin in."""
    declared = suite.margin
    if isinstance(declared, int | float):
        declared = {metric: declared} if contest.results.provenance.metrics[metric].unit == "target" else {}
    default = DB_MARGIN if unit(contest.results, contest.dataset, metric) == "dB" else 0.0
    return float((declared or {}).get(metric, default))


def _pairs(contest: Contest, suite: Suite, metric: str, margin: float | None) -> pd.DataFrame:
    """One suite's pairs among those of its contest, which may have a and b the other way round."""
    margin = _margin(contest, suite, metric) if margin is None else margin
    entries, judged = contest.entries[contest.entries["suite"] == suite.name], contest.judge(metric, margin)
    listed = {name: entries[name].to_numpy() for name in ("contestant", "model", "variant")}
    first, second = ({name: listed[name][rows] for name in listed} for rows in np.triu_indices(len(entries), 1))
    a, b = first["contestant"], second["contestant"]
    places = np.zeros((len(contest.planned),) * 2, dtype=int)
    places[contest.pairs] = np.arange(len(judged.verdict))
    own, turned = (places + places.T)[a, b], a > b
    whole = judged.difference
    difference = Estimate(np.where(turned, -1, 1) * whole.mean[own], whole.error[own], whole.df[own])
    below, within, above = difference.probabilities(margin)
    better, worse = (above, below) if contest.results.provenance.metrics[metric].higher_is_better else (below, above)
    scored, verdict = ~np.isnan(contest.scores(metric)), judged.verdict[own]
    values = (
        *(suite.name, contest.dataset, metric),
        *(side[name] for side in (first, second) for name in ("model", "variant")),
        *(difference.mean, *difference.interval(), judged.p_holm[own]),
        np.select([turned & (verdict == "a"), turned & (verdict == "b")], ["b", "a"], verdict),
        *(better, within, worse, margin, np.sum(scored[a] & scored[b], axis=1)),
        *("", contest.protocol.name, judged.more_builds[own]),
    )
    table = pd.DataFrame(dict(zip(_COLUMNS, values, strict=True)))
    return _explained(table, contest, a, b)


def _explained(table: pd.DataFrame, contest: Contest, a: Array, b: Array) -> pd.DataFrame:
    """With the `reason` why a pair is undecided, or rests on fewer splits than were planned."""
    protocol, tested, verdicts, reasons = contest.protocol, contest.tested, [], []
    read = ["splits", "verdict", "more_builds", "model_a", "variant_a", "model_b", "variant_b"]
    for first, second, *values in zip(a, b, *(table[name].tolist() for name in read), strict=True):
        row = dict(zip(read, values, strict=True))
        splits, planned = row["splits"], min(contest.planned[first], contest.planned[second])
        # The splits that a model failed on may be its worst, so the rest cannot speak in its favour.
        favoured = {"a": "a", "b": "b", "equivalent": "ab"}.get(row["verdict"], "")
        flattered = [side for side in favoured if contest.failed[first if side == "a" else second]]
        why = [f"only {splits} of {planned} splits have both scores"] if splits < planned else []
        if flattered:
            label = model_label(row[f"model_{flattered[0]}"], row[f"variant_{flattered[0]}"])
            why.append(f"{label} failed on some splits, which may be its worst")
        elif row["verdict"] == "undecided":
            why.append(shortfall(protocol, tested, splits) or f"{tested} {protocol.units} cannot tell them apart")
            why.append(outlook(row["more_builds"], protocol, tested))
        verdicts.append("undecided" if flattered else row["verdict"])
        reasons.append("; ".join(filter(None, why)))
    return table.assign(verdict=verdicts, reason=reasons)
