"""Makes the tables of confidence intervals and of pairwise verdicts for a results folder.

A suite describes a benchmark. Each of its entries is a model, with a variant name that tells its settings apart. A
protocol is a way to split the data, and only those without data leakage give verdicts. A build is one configuration of
the vehicle. The margin is the largest difference in a metric that does not matter in practice. The statistics come from
the suite's comparison group: the models of all suites that share its splits (see `comparison_groups`).

The main protocol, `RANKING_PROTOCOL`, holds out random builds. A protocol's `units` are what it tests independently:
builds, or families of related builds. A metric whose unit is "target" has the unit of the response channel.
`results.provenance` describes what was run: the suites, the datasets and the metrics.
"""

import math
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from rnbench.benchmark.results import parquet
from rnbench.benchmark.results.comparison_groups import ComparisonGroup, comparison_groups_by_suite
from rnbench.benchmark.results.folder import COMPARISONS_FILE, check_replaceable
from rnbench.benchmark.results.tables import ENTRY_COLUMNS, Tables
from rnbench.data import Array
from rnbench.fits.suite import Suite
from rnbench.registry import RANKING_PROTOCOL, Protocol
from rnbench.stats.builds import CAMPAIGN_GROWTH_FACTORS
from rnbench.stats.pairs import MIN_SPLITS
from rnbench.stats.student import Estimate
from rnbench.utils.errors import InputError, unknown_name_message
from rnbench.utils.names import model_label

# The default margin in dB. A larger one calls more models equivalent, and a smaller one leaves more pairs undecided.
DEFAULT_MARGIN_DB = 0.25

# The columns of comparisons.parquet, with their types.
_COLUMNS = {
    "suite": "string",
    "dataset": "string",
    "metric": "string",
    "model_a": "string",
    "variant_a": "string",
    "model_b": "string",
    "variant_b": "string",
    "difference": "float64",
    "ci_low": "float64",
    "ci_high": "float64",
    "p_holm": "float64",
    "verdict": "string",
    "p_better": "float64",
    "p_equivalent": "float64",
    "p_worse": "float64",
    "margin": "float64",
    "splits": "int64",
    "reason": "string",
    "protocol": "string",
    "more_builds": "float64",
}
# The two models of a pair are its sides, "a" and "b". These are the sides that each verdict speaks for.
_FAVOURED_SIDES = {"a": ["a"], "b": ["b"], "equivalent": ["a", "b"], "undecided": []}


def compare(
    folder: str | Path,
    metric: str | None = None,
    margin: float | None = None,
    *,
    protocol: str | None = None,
    force: bool = False,
) -> pd.DataFrame:
    """Test the difference between each pair of models in a results folder.

    The folder's comparisons.parquet is also brought up to date, always with the suite's margin and default protocol.

    Args:
        folder: The results folder.
        metric: The metric to compare. By default, all that apply.
        margin: The largest difference that does not matter, in place of the suite's. It applies to `metric`, or
            without that to every error in the unit of the response.
        protocol: The protocol whose scores are compared, such as `family` for a new family of builds, or `forward`
            for later builds. By default, each suite's first protocol without data leakage.
        force: Whether to replace a comparisons.parquet that rnbench did not write.

    Returns:
        A row for each metric and pair of models, with the columns of comparisons.parquet. `difference` is the score of
        `model_a` minus that of `model_b`, and `ci_low` to `ci_high` is its 95 % confidence interval. `verdict` is "a"
        or "b" for the better model, "equivalent" or "undecided", and is corrected for multiple comparisons (Holm).

    Examples:
        >>> import rnbench
        >>> results = rnbench.run(
        ...     {"name": "demo", "models": ["mean", "ridge"], "protocols": {"grouped": 5}},
        ...     data=rnbench.simulate(builds=20),
        ...     resources=rnbench.Resources(in_process=True, gpus=0),
        ...     progress=False,
        ... )
        >>> table = rnbench.compare(results.folder, "rmse")
        >>> table[["model_a", "model_b", "difference", "verdict"]].round(1)
          model_a model_b  difference verdict
        0    mean   ridge         0.9       b
    """
    results = Tables(folder)
    if protocol is not None and not comparison_groups_by_suite(results, protocol):
        raise InputError(f"{folder} has no verdicts under {protocol}: it was not run, or it leaks.")
    table = comparisons(results, metric, margin, protocol)
    if not force:
        check_replaceable(results.folder / COMPARISONS_FILE)
    write_comparisons(results)
    return table


def comparisons(
    results: Tables, metric: str | None = None, margin: float | None = None, protocol: str | None = None
) -> pd.DataFrame:
    """Return a row for each metric and pair of models in a suite, without writing anything.

    The arguments and columns are those of `compare`. `p_better` is the probability that a is better than b by more than
    the margin. Unlike the verdicts, the intervals are not corrected for multiple comparisons. `splits` counts the
    splits on which both models have a score. `more_builds` estimates how many additional builds would decide an
    undecided pair, as `more_builds_remark` puts it in words.
    """
    if margin is not None and not 0 <= margin < math.inf:
        raise InputError(f"The margin is {margin}. Give the largest difference that does not matter, such as 0.25.")
    if metric is not None:
        _check_metric(results, metric)
    metrics = _available_metrics(results) if metric is None else [metric]
    suites = {suite.name: suite for suite in results.provenance.suites}
    tables = []
    for suite_name, group in comparison_groups_by_suite(results, protocol).items():
        for name in metrics:
            # The main metric is listed even if no model has a score yet.
            if name != (metric or "rmse") and not group.scored_splits(name).any():
                continue
            # A given margin applies to the named metric, or else to all metrics in the unit of the response.
            if margin is not None and (metric or results.provenance.metrics[name].unit == "target"):
                metric_margin = margin
            else:
                metric_margin = _suite_margin(group, suites[suite_name], name)
            tables.append(_pair_table(group, suite_name, name, metric_margin))
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=list(_COLUMNS))


def write_comparisons(results: Tables) -> None:
    """Update comparisons.parquet. It always has the suites' margins, so that it agrees with the study's report."""
    path = results.folder / COMPARISONS_FILE
    table = comparisons(results).astype(_COLUMNS)
    if not _file_matches(path, table):
        parquet.write(path, table)


def intervals(results: Tables, metric: str = "rmse", protocol: str | None = None) -> pd.DataFrame:
    """Return each planned model's test score with its 95 % confidence interval, best first in each suite.

    Args:
        results: The results folder.
        metric: The metric's name.
        protocol: The protocol's name. By default, each suite's first protocol without data leakage.

    Returns:
        The suite, dataset, model and variant, the `mean` score, its interval `ci_low` to `ci_high`, and the numbers of
        `splits` that have a score, that were `planned`, and that `failed`.
    """
    _check_metric(results, metric)
    scale = results.provenance.metrics[metric]
    tables = []
    for suite, group in comparison_groups_by_suite(results, protocol).items():
        estimate = group.estimate(metric)
        # The interval is cut to the metric's possible values. All these arrays are [models of the group].
        low, high = np.clip(estimate.interval(), scale.lowest, scale.highest)
        entries = group.entries_of(suite)
        models = entries["model_index"].to_numpy()
        table = entries[ENTRY_COLUMNS].assign(
            mean=estimate.mean[models],
            ci_low=low[models],
            ci_high=high[models],
            splits=group.scored_splits(metric)[models],
            planned=group.planned_splits[models],
            failed=group.failed_splits[models],
        )
        tables.append(table.sort_values("mean", ascending=not scale.higher_is_better, kind="stable"))
    if not tables:
        return pd.DataFrame(columns=[*ENTRY_COLUMNS, "mean", "ci_low", "ci_high", "splits", "planned", "failed"])
    return pd.concat(tables, ignore_index=True)


def too_little_data_reason(protocol: Protocol, tested: int, splits: int) -> str:
    """Explain why so few `tested` builds or scored `splits` allow no verdict. Return "" if they are enough."""
    if tested < protocol.min_units:
        return f"it takes at least {protocol.min_units} {protocol.units} to judge, and the splits test {tested}"
    if protocol.name == RANKING_PROTOCOL and splits < MIN_SPLITS:
        return f"it takes at least {MIN_SPLITS} splits to judge, not {splits}"
    return ""


def more_builds_remark(more_builds: float, protocol: Protocol, tested: int) -> str:
    """Say how many builds, beyond the `tested` ones, would decide an undecided pair. Return "" if that is not known."""
    if math.isnan(more_builds):
        return ""
    if math.isinf(more_builds):
        # Infinity means that even the largest multiple of the builds that was considered would not be enough.
        return f"even {CAMPAIGN_GROWTH_FACTORS[-1] * tested} {protocol.units} may not settle it"
    return f"about {more_builds:.0f} more {protocol.units} would probably settle it"


def metric_unit(results: Tables, dataset: str, metric: str = "rmse") -> str:
    """Return the unit of a metric and of its differences on a dataset, or "" if it has no known unit."""
    declared_unit = results.provenance.metrics[metric].unit
    if declared_unit != "target":
        return declared_unit
    target = results.provenance.datasets[dataset].target
    return "dB" if target.in_db else target.unit


def _available_metrics(results: Tables) -> list[str]:
    return [name for name in results.provenance.metrics if name in results.scores]


def _check_metric(results: Tables, metric: str) -> None:
    available = _available_metrics(results)
    if metric not in available:
        raise InputError(unknown_name_message("metric", metric, available))


def _file_matches(path: Path, table: pd.DataFrame) -> bool:
    """Say whether a file holds a table's values. Its bytes may differ between machines and releases of pyarrow."""
    try:
        stored = parquet.read(path).to_pandas()
    except InputError:
        return False
    # The tolerances below accept differences from floating-point rounding, so that these do not rewrite the file.
    numbers = table.select_dtypes("number")
    texts = table.select_dtypes(exclude="number")
    return (
        list(stored) == list(table)
        and stored[texts.columns].astype("string").equals(texts)
        and np.allclose(stored[numbers.columns], numbers, rtol=1e-7, atol=1e-12, equal_nan=True)
    )


def _suite_margin(group: ComparisonGroup, suite: Suite, metric: str) -> float:
    """Return the margin that a suite declares for a metric, or else the default.

    The default for a unit other than dB is zero, with which no two models are equivalent.
    """
    if isinstance(suite.margin, int | float):
        # A single number applies to every metric in the unit of the response.
        if group.results.provenance.metrics[metric].unit == "target":
            return float(suite.margin)
    elif suite.margin and metric in suite.margin:
        return float(suite.margin[metric])
    return DEFAULT_MARGIN_DB if metric_unit(group.results, group.dataset, metric) == "dB" else 0.0


def _pair_table(group: ComparisonGroup, suite: str, metric: str, margin: float) -> pd.DataFrame:
    """Return the rows of comparisons.parquet for one suite and metric."""
    entries = group.entries_of(suite)
    # For each pair, `rows_a` and `rows_b` index the suite's entries, and `a` and `b` index the group's models.
    rows_a, rows_b = np.triu_indices(len(entries), 1)
    models = entries["model"].to_numpy()
    variants = entries["variant"].to_numpy()
    a = entries["model_index"].to_numpy()[rows_a]
    b = entries["model_index"].to_numpy()[rows_b]

    # The group lists each pair once, with the lower index first. The suite may list its models in another order.
    verdicts = group.verdicts(metric, margin)
    pair = _pair_indices(group, a, b)
    swapped = a > b
    mean = np.where(swapped, -1, 1) * verdicts.difference.mean[pair]
    # An estimate holds a mean, its standard error and its degrees of freedom, for Student's t distribution.
    difference = Estimate(mean, verdicts.difference.error[pair], verdicts.difference.df[pair])
    verdict = verdicts.verdict[pair]
    verdict = np.select([swapped & (verdict == "a"), swapped & (verdict == "b")], ["b", "a"], verdict)

    ci_low, ci_high = difference.interval()
    # The probabilities that the true difference is below -margin, within the margin, and above +margin.
    p_below, p_within, p_above = difference.probabilities(margin)
    higher_is_better = group.results.provenance.metrics[metric].higher_is_better
    has_score = ~np.isnan(group.scores(metric))  # [models, splits]
    table = pd.DataFrame(
        {
            "suite": suite,
            "dataset": group.dataset,
            "metric": metric,
            "model_a": models[rows_a],
            "variant_a": variants[rows_a],
            "model_b": models[rows_b],
            "variant_b": variants[rows_b],
            "difference": difference.mean,
            "ci_low": ci_low,
            "ci_high": ci_high,
            "p_holm": verdicts.p_holm[pair],
            "verdict": verdict,
            "p_better": p_above if higher_is_better else p_below,
            "p_equivalent": p_within,
            "p_worse": p_below if higher_is_better else p_above,
            "margin": margin,
            "splits": np.sum(has_score[a] & has_score[b], axis=1),
            "reason": "",
            "protocol": group.protocol.name,
            "more_builds": verdicts.more_builds[pair],
        }
    )
    return _with_reasons(table, group, a, b)


def _pair_indices(group: ComparisonGroup, a: Array, b: Array) -> Array:
    """Return the index in `group.pairs` of each pair of model indices, which may be in either order."""
    index_by_models = np.zeros((group.model_count, group.model_count), dtype=int)
    index_by_models[group.pairs] = np.arange(len(group.pairs[0]))
    return np.asarray(index_by_models[np.minimum(a, b), np.maximum(a, b)])


def _with_reasons(table: pd.DataFrame, group: ComparisonGroup, a: Array, b: Array) -> pd.DataFrame:
    """Fill in why each pair is undecided or has fewer splits than planned, and withdraw verdicts that failures bias.

    Args:
        table: A row for each pair.
        group: The comparison group of the pairs.
        a: The model index of each pair's first model.
        b: The model index of each pair's second model.
    """
    tested = group.tested_unit_count
    needed = ["splits", "verdict", "more_builds", "model_a", "variant_a", "model_b", "variant_b"]
    verdicts = []
    reasons = []
    for index_a, index_b, *values in zip(a, b, *(table[name].tolist() for name in needed), strict=True):
        row: dict[str, Any] = dict(zip(needed, values, strict=True))
        verdict = row["verdict"]
        planned = min(group.planned_splits[index_a], group.planned_splits[index_b])
        clauses = []
        if row["splits"] < planned:
            clauses.append(f"only {row['splits']} of {planned} splits have both scores")
        # The splits that a model failed on may be its worst, so its score on the others may be too optimistic.
        failures = {"a": group.failed_splits[index_a], "b": group.failed_splits[index_b]}
        biased_sides = [side for side in _FAVOURED_SIDES[verdict] if failures[side]]
        if biased_sides:
            side = biased_sides[0]
            label = model_label(row[f"model_{side}"], row[f"variant_{side}"])
            clauses.append(f"{label} failed on some splits, which may be its worst")
            verdict = "undecided"
        elif verdict == "undecided":
            too_few = too_little_data_reason(group.protocol, tested, row["splits"])
            clauses.append(too_few or f"{tested} {group.protocol.units} cannot tell them apart")
            clauses.append(more_builds_remark(row["more_builds"], group.protocol, tested))
        verdicts.append(verdict)
        reasons.append("; ".join(clause for clause in clauses if clause))
    return table.assign(verdict=verdicts, reason=reasons)
