"""All models that met on one dataset under one protocol, in whichever suites, and their held-out errors."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, wraps
from typing import Any, TypeVar, cast

import numpy as np
import pandas as pd

from rnbench import registry
from rnbench.benchmark.results.tables import ENTRY, Tables
from rnbench.data import Array
from rnbench.registry import JUDGING, Protocol
from rnbench.stats import builds, pairs
from rnbench.stats.student import Estimate

_Method = TypeVar("_Method", bound=Callable[..., Any])


@dataclass(frozen=True)
class Judged:
    """For each of a contest's `pairs`. Without errors by build, `builds` and `more_builds` are NaN."""

    difference: Estimate
    p_holm: Array
    verdict: Array
    builds: Array
    more_builds: Array


def _once(method: _Method) -> _Method:
    """Many suites share a contest, and a page asks each of them many times."""

    @wraps(method)
    def remembering(contest: "Contest", *arguments: object) -> Any:
        if (key := (method, *arguments)) not in contest.known:
            contest.known[key] = method(contest, *arguments)
        return contest.known[key]

    return cast(_Method, remembering)


@dataclass(frozen=True, eq=False)
class Contest:
    """A model that two suites list with the same settings is one `contestant`, judged on all its splits."""

    results: Tables
    dataset: str
    protocol: Protocol
    entries: pd.DataFrame  # rows of the plan, each with its `contestant`
    known: dict[tuple[object, ...], Any] = field(default_factory=dict, repr=False)

    @cached_property
    def planned(self) -> Array:
        """Each contestant's splits."""
        return self.entries.groupby("contestant")["splits"].max().to_numpy()

    @cached_property
    def failed(self) -> Array:
        """On how many splits each contestant failed."""
        return np.bincount(self._test.loc[self._test["status"] != "ok", "contestant"], minlength=len(self.planned))

    @cached_property
    def pairs(self) -> tuple[Array, Array]:
        """The contestants that some suite compares. Verdicts allow for the number of these pairs."""
        met = np.zeros((len(self.planned),) * 2, dtype=bool)
        for _, own in self.entries.groupby("suite")["contestant"]:
            met[np.ix_(own.to_numpy(int), own.to_numpy(int))] = True
        a, b = np.nonzero(np.triu(met, 1))
        return a, b

    @_once
    def scores(self, metric: str) -> Array:
        """`[contestants, splits]`, with NaN where there is none."""
        scores, test = np.full((len(self.planned), self.planned.max()), np.nan), self._test
        scores[test["contestant"].to_numpy(int), test["split"].to_numpy(int)] = test[metric].astype(float)
        return np.where(np.isfinite(scores), scores, np.nan)

    def splits(self, metric: str) -> Array:
        return np.asarray(np.sum(~np.isnan(self.scores(metric)), axis=1))

    @_once
    def estimate(self, metric: str) -> Estimate:
        """Each contestant's score: over its builds if the metric allows it, and else over its splits."""
        if (errors := self._by_build(metric)) is None:
            found = pairs.estimate(self.scores(metric), *self._sizes)
        else:
            found = builds.over_builds(errors, squared=metric.endswith("rmse"), fewest=self.protocol.fewest)
        return replace(found, error=np.where(self._may_be_judged(metric), found.error, np.nan))

    @_once
    def judge(self, metric: str, margin: float) -> Judged:
        allowed = self._may_be_judged(metric)
        if (errors := self._by_build(metric)) is None:
            upwards = self.results.provenance.metrics[metric].higher_is_better
            unknown = np.full(len(self.pairs[0]), np.nan)
            trained, tested = self._sizes if allowed.any() else (1, 0)  # too few builds for any verdict
            whole = pairs.pairwise(self.scores(metric), trained, tested, margin, upwards, self.pairs)
            return Judged(whole.difference, whole.p_holm, whole.verdict, unknown, unknown)
        a, b = self.pairs
        own = np.where(allowed[:, None], errors, np.nan)
        found = builds.by_build(own, margin, squared=metric == "rmse", pairs=self.pairs, fewest=self.protocol.fewest)
        means = self.estimate(metric).mean
        difference = replace(found.estimate, mean=np.where(found.builds > 0, found.difference, means[a] - means[b]))
        return Judged(difference, found.p_holm, found.verdict, found.builds, found.more_builds)

    @property
    def tested(self) -> int:
        """How many builds, or families, can give an error."""
        if self.protocol.name == JUDGING:
            return self.results.provenance.datasets[self.dataset].builds
        return int(self._builds["build"].nunique())

    @cached_property
    def test_builds(self) -> pd.DataFrame:
        """A row for each `split` and each numbered `build` that it tested. Format version 1 has none."""
        return self._builds[["split", "build"]].drop_duplicates()

    def _may_be_judged(self, metric: str) -> Array:
        """Random folds need a whole round. Other splits are too unlike each other to be judged as splits."""
        if self.protocol.name == JUDGING:
            return self.splits(metric) >= pairs.FEWEST_SPLITS
        return np.full(len(self.planned), metric in self._builds)

    def _by_build(self, metric: str) -> Array | None:
        """`[contestants, builds]`, averaged over the rounds, and squared for an RMSE."""
        if metric not in self._builds:
            return None
        rows = self._builds
        values = rows[metric].to_numpy(float) ** (2 if metric.endswith("rmse") else 1)
        known, (labels, build) = np.isfinite(values), np.unique(rows["build"], return_inverse=True)
        sums, counts = np.zeros((2, len(self.planned), len(labels)))
        place = rows["contestant"].to_numpy(int)[known], build[known]
        np.add.at(sums, place, values[known])
        np.add.at(counts, place, 1)
        return np.asarray(sums / np.where(counts, counts, np.nan))

    @cached_property
    def _test(self) -> pd.DataFrame:
        """One row for each contestant and split, failed ones too."""
        rows = self.results.scores.query("part == 'test'").merge(self.entries, on=[*ENTRY, "protocol"])
        # While a run is under way, the scores may still be those of a plan with more splits.
        return rows[rows["split"] < rows["splits"]].drop_duplicates(["contestant", "split"])

    @cached_property
    def _builds(self) -> pd.DataFrame:
        return self.results.build_scores.merge(self._test[["fit_id", "contestant", "split"]], on="fit_id")

    @property
    def _sizes(self) -> tuple[float, float]:
        """How many builds train and how many test, on average: the folds differ in size."""
        good = self._test[self._test["status"] == "ok"]
        return (good["train_builds"].mean(), good["test_builds"].mean()) if len(good) else (1, 0)


def contests(results: Tables, protocol: str | None = None) -> dict[str, Contest]:
    """Each suite's contest under a protocol. By default that is the first of its protocols that does not leak."""
    if protocol is not None:
        registry.get(Protocol, protocol)
    suites, planned = {suite.name: suite for suite in results.provenance.suites}, results.provenance.plan
    chosen = {name: [own for own in results.honest_protocols(name) if protocol in (None, own.name)] for name in suites}
    met: dict[tuple[str, str, object], list[dict[str, object]]] = {}
    for row in planned:
        if (own := chosen[row.suite]) and row.protocol == own[0].name:
            suite = suites[row.suite]
            identity = json.dumps([row.model, row.settings, suite.rows.model_dump()], sort_keys=True, default=str)
            entry = row.model_dump(include={*ENTRY, "protocol", "splits"}) | {"identity": identity}
            met.setdefault((row.dataset, row.protocol, (suite.seed, suite.inputs)), []).append(entry)
    found: dict[str, Contest] = {}
    for (dataset, name, _), rows in met.items():
        entries = pd.DataFrame(rows)
        # Two variants in one suite stay two, even if nothing but their names differs.
        nth = entries.groupby(["suite", "identity"]).cumcount().astype(str)
        entries["contestant"] = pd.factorize(entries.pop("identity") + nth)[0]
        contest = Contest(results, dataset, registry.get(Protocol, name), entries)
        found |= dict.fromkeys(entries["suite"], results.contests.setdefault((name, *entries["suite"]), contest))
    return {name: found[name] for name in suites if name in found}
