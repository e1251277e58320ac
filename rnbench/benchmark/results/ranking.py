"""Ranks models across several datasets by their mean rank, with the Friedman test.

Each suite (the description of one benchmark) of each results folder counts as one dataset. The test assumes that the
datasets are independent, so it is left out if anything shows that two of them are related.

`RANKING_PROTOCOL` is the main way to split the data: it tests on builds (prototypes) that were not trained on.
Its name is `grouped`. A folder's provenance records what was run, and its `DataRecord` describes one dataset.
"""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from rnbench import registry
from rnbench.benchmark.results.comparisons import intervals
from rnbench.benchmark.results.provenance import DataRecord
from rnbench.benchmark.results.tables import Tables
from rnbench.fits.suite import Suite
from rnbench.stats.ranks import Friedman, friedman
from rnbench.utils.errors import InputError


@dataclass(frozen=True)
class Ranking:
    """Models ranked across datasets. A model is identified by its name and its variant, which names its settings.

    Attributes:
        metric: The metric that the models are ranked by.
        scores: The mean scores, with a row for each `(model, variant)`, best first, and a column for each dataset.
        mean_ranks: Each model's rank averaged over the datasets, where 1 is best.
        test: The Friedman test, or None if the datasets are related.
        dependence: How two of the datasets are related. It is empty if no relation was found.
        left_out: The models that are not ranked, because they lack a score on some split of some dataset.
        simulated: The columns of `scores` whose data is simulated.
    """

    metric: str
    scores: pd.DataFrame
    mean_ranks: "pd.Series[float]"
    test: Friedman | None
    dependence: str
    left_out: list[tuple[str, str]]
    simulated: list[str]


@dataclass(frozen=True)
class _SuiteScores:
    """The scores of one suite in one results folder.

    Attributes:
        name: The folder, and the suite's name if the folder has several.
        results: The results folder.
        suite: The suite.
        table: The suite's rows of `intervals`: each model's `mean` score, and its scored `splits` and `planned` splits.
    """

    name: str
    results: Tables
    suite: Suite
    table: pd.DataFrame

    @property
    def dataset_name(self) -> str:
        return str(self.table["dataset"].iloc[0])

    @property
    def data_record(self) -> DataRecord:
        return self.results.provenance.datasets[self.dataset_name]

    def complete_means(self) -> "pd.Series[float]":
        """Return each model's mean score, or NaN if some of its planned splits have no score."""
        table = self.table.set_index(["model", "variant"])
        return table["mean"].where(table["splits"] == table["planned"])

    def identifiers(self) -> Iterator[tuple[str, Hashable]]:
        """Yield values that a related dataset would share, each after the words that describe that relation."""
        yield "ran on the same data", self.data_record.hash
        # Planning appends the suite's name to a dataset's name if another dataset has the same one.
        possible_sources = {self.dataset_name, self.dataset_name.removesuffix(f"-{self.suite.name}")}
        simulators = {source.name for source in registry.registered(registry.DataSource) if source.built_in}
        used_simulators = simulators & possible_sources
        # The built-in data sources are all simulations, in which the seed (0 by default) determines the vehicle.
        if self.data_record.simulated and used_simulators:
            data = self.suite.data
            options = data.options if data and data.name in used_simulators else {}
            yield "are one simulated vehicle, drawn by the same seed", options.get("seed", 0)
        # A folder that was shared may lack its copies of the datasets.
        if (self.results.folder / "data").is_dir():
            dataset = self.results.dataset(self.dataset_name)
            # Every measured spectrum of a response channel, each [lines].
            for spectrum in dataset.Y[dataset.measured_targets]:
                yield "share measurements", spectrum.tobytes()


def rank(folders: Sequence[str | Path], metric: str = "rmse") -> Ranking:
    """Rank the models that finished every split of the protocol `grouped` in all of these results folders.

    That protocol is cross-validation that holds out whole builds (configurations of the vehicle).

    Args:
        folders: Results folders. Together they must hold at least two suites.
        metric: The metric to rank by.

    Returns:
        The `scores` on each dataset, the `mean_ranks`, and the Friedman `test` if the datasets appear independent.

    Examples:
        >>> import rnbench
        >>> for seed in (1, 2):
        ...     results = rnbench.run(
        ...         {"name": "demo", "models": ["mean", "ridge"], "protocols": {"grouped": 5}},
        ...         data=rnbench.simulate(builds=20, seed=seed),
        ...         out=f"vehicle-{seed}",
        ...         resources=rnbench.Resources(in_process=True, gpus=0),
        ...         progress=False,
        ...     )
        >>> ranking = rnbench.rank(["vehicle-1", "vehicle-2"])
        >>> ranking.mean_ranks.droplevel("variant").to_dict()
        {'ridge': 1.0, 'mean': 2.0}
    """
    suites = [suite for folder in folders for suite in _suite_scores(Tables(folder), metric)]
    if len(suites) < 2:
        raise InputError("Ranking across datasets needs at least two. Give more results folders.")
    # A row for each model, and a column for each dataset.
    means = pd.concat([suite.complete_means() for suite in suites], axis=1, keys=[suite.name for suite in suites])
    scores = means.dropna()
    if len(scores) < 2:
        raise InputError(
            f"Fewer than two models have {metric} on every split in all of these folders. "
            "Run the same models in each, and finish the runs."
        )
    higher_is_better = suites[0].results.provenance.metrics[metric].higher_is_better
    mean_ranks = scores.rank(ascending=not higher_is_better).mean(axis=1).sort_values(kind="stable")
    scores = scores.loc[mean_ranks.index]
    dependence = _find_dependence(suites)
    return Ranking(
        metric=metric,
        scores=scores,
        mean_ranks=mean_ranks,
        test=None if dependence else friedman(scores.T, higher_is_better),
        dependence=dependence,
        left_out=list(means.index.difference(scores.index, sort=False)),
        simulated=[suite.name for suite in suites if suite.data_record.simulated],
    )


def _suite_scores(results: Tables, metric: str) -> Iterator[_SuiteScores]:
    table = intervals(results, metric, registry.RANKING_PROTOCOL)
    # `paper` is the protocol of the two road-noise papers whose networks rnbench implements. It tests on blends of
    # training builds, which is data leakage, and so it gives no ranking.
    if table.empty:
        raise InputError(f"{results.folder} has no `grouped` results, and `paper` gives no ranking. Leave it out.")
    for suite in results.provenance.suites:
        rows = table[table["suite"] == suite.name]
        if not rows.empty:
            is_only_suite = len(rows) == len(table)
            name = str(results.folder) if is_only_suite else f"{results.folder} ({suite.name})"
            yield _SuiteScores(name, results, suite, rows)


def _find_dependence(suites: Sequence[_SuiteScores]) -> str:
    """Describe the first relation between the datasets of two suites, or return "" if there is none."""
    first_seen_in: dict[tuple[str, Hashable], _SuiteScores] = {}
    for suite in suites:
        for relation, value in suite.identifiers():
            earlier = first_seen_in.setdefault((relation, value), suite)
            if earlier is not suite:
                return f"{earlier.name} and {suite.name} {relation}"
    return ""
