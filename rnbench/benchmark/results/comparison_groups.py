"""Collects the models that can be compared with each other, and tests the differences between them.

A suite describes a benchmark, and an entry is one model with its settings in a suite. A comparison group holds the
entries of all suites that share a dataset, a protocol (a way to split the data), a seed and the kind of inputs, and so
share their splits. Entries that are identical in several suites count as one model of the group. The correction for
multiple comparisons covers the whole group, so a pair of models has the same verdict in every suite that lists it.

A build is one configuration of the vehicle. The tests use each build's held-out error if the metric has one, and the
scores of whole splits otherwise. `rnbench.stats` implements them.

The kind of inputs says whether a model sees a test build's measurements, or only its design parameters. The main
protocol, `RANKING_PROTOCOL`, is repeated cross-validation over random builds. Others hold out families of related
builds, or later builds. A protocol's `min_units` is the fewest tested builds or families that allow a verdict. Design
parameters are the inputs that are known before a build is measured, such as the stiffness of its parts.
"""

import json
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

import numpy as np
import pandas as pd

from rnbench import registry
from rnbench.benchmark.results.tables import ENTRY_COLUMNS, Tables
from rnbench.data import Array
from rnbench.registry import RANKING_PROTOCOL, Protocol
from rnbench.stats import builds, pairs
from rnbench.stats.student import Estimate

# Numbers of training and test builds that are too small for the tests to give any interval or verdict.
_TOO_FEW_BUILDS = (1, 0)


@dataclass(frozen=True)
class PairVerdicts:
    """The result of comparing models a and b. Every array has one value for each of a group's `pairs`.

    Attributes:
        difference: The score of a minus that of b, with its standard error.
        p_holm: The p-value, corrected for multiple comparisons (Holm).
        verdict: "a" or "b" for the better model, "equivalent" or "undecided".
        more_builds: The estimated number of additional builds needed to decide an undecided pair. It is NaN if the
            metric has no errors by build.
    """

    difference: Estimate
    p_holm: Array
    verdict: Array
    more_builds: Array


class ComparisonGroup:
    """The models that were tested on the same splits of one dataset. Arrays over models are indexed by `model_index`.

    Attributes:
        results: The results folder.
        dataset: The dataset's name.
        protocol: The protocol that made the splits.
        entries: A row for each entry, with its suite, dataset, model, variant, protocol, planned number of `splits`,
            and `model_index`. Identical entries share an index, and that model is compared on the splits of them all.
        scores: `_scores`, with its results cached.
        estimate: `_estimate`, with its results cached.
        verdicts: `_verdicts`, with its results cached.
    """

    def __init__(self, results: Tables, dataset: str, protocol: Protocol, entries: pd.DataFrame) -> None:
        self.results = results
        self.dataset = dataset
        self.protocol = protocol
        self.entries = entries
        # Many suites share a group, and a report asks for the same results many times.
        self.scores = cache(self._scores)
        self.estimate = cache(self._estimate)
        self.verdicts = cache(self._verdicts)

    def entries_of(self, suite: str) -> pd.DataFrame:
        return self.entries[self.entries["suite"] == suite]

    @cached_property
    def planned_splits(self) -> Array:
        """The number of splits that were planned for each model."""
        return self.entries.groupby("model_index")["splits"].max().to_numpy()

    @property
    def model_count(self) -> int:
        return len(self.planned_splits)

    @cached_property
    def failed_splits(self) -> Array:
        """The number of splits on which each model failed."""
        failures = self._test_scores[self._test_scores["status"] != "ok"]
        return np.bincount(failures["model_index"], minlength=self.model_count)

    def scored_splits(self, metric: str) -> Array:
        """Return the number of splits on which each model has a score."""
        return np.asarray(np.sum(~np.isnan(self.scores(metric)), axis=1))

    @cached_property
    def pairs(self) -> tuple[Array, Array]:
        """The indices a < b of each pair of models that share a suite. Holm's correction covers these pairs."""
        share_a_suite = np.zeros((self.model_count, self.model_count), dtype=bool)
        for _, suite_models in self.entries.groupby("suite")["model_index"]:
            indices = suite_models.to_numpy(int)
            share_a_suite[np.ix_(indices, indices)] = True
        a, b = np.nonzero(np.triu(share_a_suite, 1))
        return a, b

    @property
    def tested_unit_count(self) -> int:
        """The number of builds, or of families of builds, that the protocol can test."""
        if self.protocol.name == RANKING_PROTOCOL:
            return self.results.provenance.datasets[self.dataset].builds
        return int(self._build_scores["build"].nunique())

    @cached_property
    def test_builds(self) -> pd.DataFrame:
        """A row for each `split` and each numbered `build` that it tested. Format version 1 has none."""
        return self._build_scores[["split", "build"]].drop_duplicates()

    def _scores(self, metric: str) -> Array:
        """Return the test scores, [models, splits], with NaN where there is no finite score."""
        rows = self._test_scores
        scores = np.full((self.model_count, self.planned_splits.max()), np.nan)
        scores[rows["model_index"].to_numpy(int), rows["split"].to_numpy(int)] = rows[metric].astype(float)
        return np.where(np.isfinite(scores), scores, np.nan)

    def _estimate(self, metric: str) -> Estimate:
        """Return each model's mean score and its standard error, over builds if possible, and else over splits."""
        errors = self._errors_by_build(metric)
        if errors is None:
            estimate = pairs.estimate(self.scores(metric), *self._mean_build_counts)
        else:
            estimate = builds.over_builds(errors, squared=_is_root_mean_square(metric), fewest=self.protocol.min_units)
        return replace(estimate, error=np.where(self._has_enough_data(metric), estimate.error, np.nan))

    def _verdicts(self, metric: str, margin: float) -> PairVerdicts:
        """Compare all `pairs`. `margin` is the largest difference that does not matter, in the metric's unit."""
        errors = self._errors_by_build(metric)
        if errors is None:
            return self._verdicts_from_splits(metric, margin)
        # A model with too little data loses all its errors, [models, builds], so that its pairs get no verdict.
        errors = np.where(self._has_enough_data(metric)[:, None], errors, np.nan)
        result = builds.by_build(
            errors, margin, squared=_is_root_mean_square(metric), pairs=self.pairs, fewest=self.protocol.min_units
        )
        # A pair without a build in common has no verdict, but still shows the difference of its mean scores.
        a, b = self.pairs
        means = self.estimate(metric).mean
        difference = np.where(result.builds > 0, result.difference, means[a] - means[b])
        return PairVerdicts(
            replace(result.estimate, mean=difference), result.p_holm, result.verdict, result.more_builds
        )

    def _verdicts_from_splits(self, metric: str, margin: float) -> PairVerdicts:
        """Compare all `pairs` by the scores of whole splits, for a metric that has no errors by build."""
        higher_is_better = self.results.provenance.metrics[metric].higher_is_better
        # The test allows for the overlap of the splits' training sets, for which it needs the numbers of builds.
        train_builds, test_builds = self._mean_build_counts if self._has_enough_data(metric).any() else _TOO_FEW_BUILDS
        result = pairs.pairwise(self.scores(metric), train_builds, test_builds, margin, higher_is_better, self.pairs)
        more_builds = np.full(len(result.verdict), np.nan)
        return PairVerdicts(result.difference, result.p_holm, result.verdict, more_builds)

    def _has_enough_data(self, metric: str) -> Array:
        """Say for each model whether it may have an interval and verdicts.

        Random folds need one whole round of cross-validation. The splits of other protocols differ too much to be
        treated as repeats, so they need errors by build.
        """
        if self.protocol.name == RANKING_PROTOCOL:
            return self.scored_splits(metric) >= pairs.MIN_SPLITS
        return np.full(self.model_count, metric in self._build_scores)

    def _errors_by_build(self, metric: str) -> Array | None:
        """Average each build's error over the splits that tested it, after squaring it if it is an RMSE.

        Returns:
            The errors, [models, builds], with NaN where there is none. None if the metric has no errors by build.
        """
        rows = self._build_scores
        if metric not in rows:
            return None
        errors = rows[metric].to_numpy(float)
        if _is_root_mean_square(metric):
            errors = errors**2
        is_finite = np.isfinite(errors)
        build_labels, build_index = np.unique(rows["build"], return_inverse=True)
        indices = (rows["model_index"].to_numpy(int)[is_finite], build_index[is_finite])
        sums = np.zeros((self.model_count, len(build_labels)))
        counts = np.zeros_like(sums)
        np.add.at(sums, indices, errors[is_finite])
        np.add.at(counts, indices, 1)
        return np.asarray(sums / np.where(counts, counts, np.nan))

    @cached_property
    def _test_scores(self) -> pd.DataFrame:
        """A row of test scores for each model and split, including failed fits."""
        rows = self.results.scores.query("part == 'test'").merge(self.entries, on=[*ENTRY_COLUMNS, "protocol"])
        # While a run is under way, the scores may still be those of an earlier plan with more splits.
        return rows[rows["split"] < rows["splits"]].drop_duplicates(["model_index", "split"])

    @cached_property
    def _build_scores(self) -> pd.DataFrame:
        """A row of scores for each model, split and test build."""
        return self.results.build_scores.merge(self._test_scores[["fit_id", "model_index", "split"]], on="fit_id")

    @property
    def _mean_build_counts(self) -> tuple[float, float]:
        """The mean numbers of training builds and of test builds. The folds differ in size."""
        succeeded = self._test_scores[self._test_scores["status"] == "ok"]
        if succeeded.empty:
            return _TOO_FEW_BUILDS
        return succeeded["train_builds"].mean(), succeeded["test_builds"].mean()


def comparison_groups_by_suite(results: Tables, protocol: str | None = None) -> dict[str, ComparisonGroup]:
    """Return each suite's comparison group, by the suite's name.

    Args:
        results: The results folder.
        protocol: The protocol's name. By default, each suite's first protocol without data leakage. A suite is left
            out if it was not run under the protocol, or if the protocol has data leakage.
    """
    if protocol is not None:
        registry.get(Protocol, protocol)  # Refuses an unknown name.
    groups: dict[str, ComparisonGroup] = {}
    for (dataset, protocol_name, _, _), rows in _entries_by_shared_splits(results, protocol).items():
        suite_names = [row["suite"] for row in rows]
        key = (protocol_name, *suite_names)
        if key not in results.group_cache:
            entries = _with_model_index(pd.DataFrame(rows))
            results.group_cache[key] = ComparisonGroup(results, dataset, registry.get(Protocol, protocol_name), entries)
        groups |= dict.fromkeys(suite_names, results.group_cache[key])
    return {suite.name: groups[suite.name] for suite in results.provenance.suites if suite.name in groups}


def _entries_by_shared_splits(
    results: Tables, protocol: str | None
) -> dict[tuple[str, str, int, str], list[dict[str, Any]]]:
    """Group the planned entries by dataset, protocol, seed and inputs. Each gets the `identity` of its model."""
    suites = {suite.name: suite for suite in results.provenance.suites}
    protocol_by_suite = {name: _protocol_to_compare(results, name, protocol) for name in suites}
    entries = defaultdict(list)
    for planned in results.provenance.plan:
        if planned.protocol != protocol_by_suite[planned.suite]:
            continue
        suite = suites[planned.suite]
        entry = planned.model_dump(include={*ENTRY_COLUMNS, "protocol", "splits"})
        # `suite.rows` has the numbers of rows after augmentation, which affect training but are not among the settings.
        definition = [planned.model, planned.settings, suite.rows.model_dump(), planned.prior]
        entry["identity"] = json.dumps(definition, sort_keys=True, default=str)
        entries[planned.dataset, planned.protocol, suite.seed, str(suite.inputs)].append(entry)
    return entries


def _protocol_to_compare(results: Tables, suite: str, wanted: str | None) -> str | None:
    """Return the name of a suite's first protocol that has no data leakage and is wanted. None wants any."""
    for protocol in results.protocols_without_leakage(suite):
        if wanted is None or protocol.name == wanted:
            return protocol.name
    return None


def _with_model_index(entries: pd.DataFrame) -> pd.DataFrame:
    """Replace the column `identity` by `model_index`, which numbers the distinct models from 0."""
    # Two entries of one suite remain two models, even if only their variant names differ.
    occurrence = entries.groupby(["suite", "identity"]).cumcount().astype(str)
    model_index, _ = pd.factorize(entries["identity"] + occurrence)
    return entries.drop(columns="identity").assign(model_index=model_index)


def _is_root_mean_square(metric: str) -> bool:
    """Return whether a metric is pooled over builds as a mean square, as `rmse`, `mean_rmse` and `design_rmse` are."""
    return metric.endswith("rmse")
