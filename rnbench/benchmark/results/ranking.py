"""Models ranked across datasets, with a test only where nothing shows the datasets to be related."""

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
    """`scores` has a row for each `(model, variant)`, best first, and a column for each suite of each folder."""

    metric: str
    scores: pd.DataFrame
    mean_ranks: "pd.Series[float]"
    test: Friedman | None  # None if there is a `dependence`
    dependence: str
    left_out: list[tuple[str, str]]
    simulated: list[str]


@dataclass(frozen=True)
class _SuiteScores:
    """One suite of one folder."""

    name: str
    results: Tables
    suite: Suite
    board: pd.DataFrame

    @property
    def dataset(self) -> str:
        return str(self.board["dataset"].iloc[0])

    @property
    def about(self) -> DataRecord:
        return self.results.provenance.datasets[self.dataset]

    def complete_means(self) -> "pd.Series[float]":
        board = self.board.set_index(["model", "variant"])
        return board["mean"].where(board["splits"] == board["planned"])

    def traces(self) -> Iterator[tuple[str, Hashable]]:
        """What two studies of one vehicle may have in common, and how to say so."""
        yield "ran on the same data", self.about.hash
        source, choice = self.dataset.removesuffix(f"-{self.suite.name}"), self.suite.data
        simulators = {item.name for item in registry.registered(registry.DataSource) if item.built_in}
        if self.about.simulated and (named := simulators & {self.dataset, source}):
            options = choice.options if choice and choice.name in named else {}
            yield "are one simulated vehicle, drawn by the same seed", options.get("seed", 0)
        if (self.results.folder / "data").is_dir():
            samples = self.results.dataset(self.dataset)
            yield from (("share measurements", y.tobytes()) for y in samples.Y[samples.measured_targets])


def rank(folders: Sequence[str | Path], metric: str = "rmse") -> Ranking:
    """Rank the models that finished every `grouped` split in all of these results folders."""
    studies = [study for folder in folders for study in _studies(Tables(folder), metric)]
    if len(studies) < 2:
        raise InputError("Ranking across datasets needs at least two. Give more results folders.")
    means = pd.concat([study.complete_means() for study in studies], axis=1, keys=[study.name for study in studies])
    if len(scores := means.dropna()) < 2:
        raise InputError(
            f"Fewer than two models have {metric} on every split in all of these folders. "
            "Run the same models in each, and finish the runs."
        )
    upwards = studies[0].results.provenance.metrics[metric].higher_is_better
    mean_ranks = scores.rank(ascending=not upwards).mean(axis=1).sort_values(kind="stable")
    scores, dependence = scores.loc[mean_ranks.index], _dependence(studies)
    return Ranking(
        metric,
        scores,
        mean_ranks,
        None if dependence else friedman(scores.T, upwards),
        dependence,
        left_out=list(means.index.difference(scores.index, sort=False)),
        simulated=[study.name for study in studies if study.about.simulated],
    )


def _studies(results: Tables, metric: str) -> Iterator[_SuiteScores]:
    boards = intervals(results, metric, registry.JUDGING)
    if boards.empty:
        raise InputError(f"{results.folder} has no `grouped` results, and `paper` gives no ranking. Leave it out.")
    for suite in results.provenance.suites:
        if len(board := boards[boards["suite"] == suite.name]):
            name = f"{results.folder}" + (f" ({suite.name})" if len(board) < len(boards) else "")
            yield _SuiteScores(name, results, suite, board)


def _dependence(studies: Sequence[_SuiteScores]) -> str:
    first: dict[tuple[str, Hashable], _SuiteScores] = {}
    for study in studies:
        for trace in study.traces():
            if (other := first.setdefault(trace, study)) is not study:
                return f"{other.name} and {study.name} {trace[0]}"
    return ""
