"""Ranks models across several datasets by their mean rank, with the Friedman test.

Each suite (the description of one benchmark) of each results folder counts as one dataset. The test assumes that the
datasets are independent, so it is left out if anything shows that two of them are related.

`RANKING_PROTOCOL` is the main way to split the data: it tests on builds (prototypes) that were not trained on.
Its name is `grouped`. A folder's provenance records what was run, and its `DataRecord` describes one dataset.
"""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from rnbench import registry
from rnbench.benchmark.results.comparisons import intervals
from rnbench.benchmark.results.provenance import DataRecord
from rnbench.benchmark.results.tables import Tables
from rnbench.data import Array, Dataset
from rnbench.fits.recipes import checked_options
from rnbench.fits.suite import Suite
from rnbench.stats.ranks import Friedman, friedman
from rnbench.utils.errors import InputError

# The default of `rnbench.simulate`.
_DEFAULT_SEED = 0
# The simulator rounds its levels to 0.001 dB, and another machine may round the last digit the other way.
_SAME_LEVEL_DB = 0.002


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
        seed = self._simulator_seed()
        if seed is not None:
            yield "are one simulated vehicle, drawn by the same seed", seed

        if self._spectra is not None:
            for spectrum in self._spectra:
                yield "share measurements", spectrum.tobytes()

    @cached_property
    def _spectra(self) -> Array | None:
        """The measured response spectra, [spectra, lines], or None if the folder was shared without its datasets."""
        if not (self.results.folder / "data").is_dir():
            return None
        return _response_spectra(self.results.dataset(self.dataset_name))

    def _simulator(self) -> registry.DataSource | None:
        """Return the built-in data source that a simulated dataset is named after. All of them are simulations."""
        if not self.data_record.simulated:
            return None
        # Planning appends the suite's name to a dataset's name if another dataset has the same one.
        names = (self.dataset_name, self.dataset_name.removesuffix(f"-{self.suite.name}"))
        sources = registry.registered(registry.DataSource)
        return next((source for source in sources if source.built_in and source.name in names), None)

    def _simulator_seed(self) -> int | None:
        """Return the seed that drew a simulated vehicle, or None if it is unknown or the data is not the simulator's.

        No file records the seed. `suite.data` holds the name and options of the suite's own data, or None if it has
        none, but the user may have given other data in its place. So the suite's options and the simulator's defaults
        are only candidates, which are checked against the data. Without a copy of the data, the first is assumed.
        """
        simulator = self._simulator()
        if simulator is None:
            return None
        candidates: list[dict[str, Any]] = [{}]
        if self.suite.data and self.suite.data.name == simulator.name:
            candidates.insert(0, checked_options(simulator, self.suite.data.options))

        for options in candidates:
            if self._spectra is None or _has_first_build(self._spectra, simulator, options):
                return int(options.get("seed", _DEFAULT_SEED))
        return None


def _response_spectra(dataset: Dataset) -> Array:
    """Return every spectrum of a response channel that is not missing, [spectra, lines]."""
    return np.asarray(dataset.Y[dataset.measured_targets])


def _has_first_build(spectra: Array, simulator: registry.DataSource, options: dict[str, Any]) -> bool:
    """Say whether the `spectra` in dB include one that a simulator gives with these options.

    Only one run of the first build is simulated, which is quick. It does not depend on the numbers of builds and runs.
    """
    simulated = _response_spectra(simulator.call(options=options | {"builds": 1, "runs": 1}))
    if simulated.shape[1] != spectra.shape[1]:
        return False
    return any(np.abs(spectra - spectrum).max(axis=1).min() <= _SAME_LEVEL_DB for spectrum in simulated)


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
