"""A study and its suites, in the shapes that the sections draw from."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import pandas as pd

from rnbench.benchmark.metrics import DESIGN_RMSE
from rnbench.benchmark.results.comparisons import comparisons, unit
from rnbench.benchmark.results.leaderboard import Results, Row, standings
from rnbench.benchmark.results.pooling import pooled_test_scores
from rnbench.data import Array, Dataset
from rnbench.fits.protocols import Split
from rnbench.fits.suite import Suite
from rnbench.preprocessing.augmentation import Augmenter
from rnbench.preprocessing.imputation import filled
from rnbench.registry import JUDGING, Protocol
from rnbench.reporting.html.blocks import Block, Chart, Fold, Width
from rnbench.reporting.html.charts import Key
from rnbench.reporting.html.labels import SIMULATED, titled, with_unit
from rnbench.reporting.html.plot import Plot
from rnbench.reporting.html.report.predictions import Tested, first_tests, gather, predicted_rows
from rnbench.reporting.html.styles import Style, model_styles
from rnbench.reporting.html.viewer import room_for
from rnbench.reporting.table import Column, Table
from rnbench.reporting.verdicts import Notation, side_studies, undertraining_notes
from rnbench.training.settings import Choice, Settings
from rnbench.utils.names import listed, model_label

MOST_DRAWN = 20
PEAK_METRIC = "mpe"
POOLED = "The errors are pooled over the test builds, as in the leaderboard."


def _from_each_side(pairs: pd.DataFrame) -> dict[tuple[str, str, str], dict[str, Row]]:
    """By suite, metric and label, and then by rival. One pass, as a study may have thousands of pairs."""
    seen: dict[tuple[str, str, str], dict[str, Row]] = {}
    for row in pairs.astype(object).to_dict("records"):
        for own, other, sign in (("a", "b", 1), ("b", "a", -1)):
            label, rival = (model_label(row[f"model_{side}"], row[f"variant_{side}"]) for side in (own, other))
            low, high = sorted((sign * row["ci_low"], sign * row["ci_high"]))
            outcome = {own: "better", other: "worse"}.get(row["verdict"], row["verdict"])
            figures = {"difference": sign * row["difference"], "low": low, "high": high, "outcome": outcome}
            seen.setdefault((row["suite"], row["metric"], label), {})[rival] = row | figures
    return seen


class StudyView:
    """The results of all suites, and what their sections share."""

    def __init__(self, results: Results) -> None:
        self.results = results
        self.styles: dict[str, Style] = model_styles(zip(results.plan["model"], results.plan["variant"], strict=True))
        self.standings, self.side_studies = standings(results), side_studies(results)
        self.rivals = _from_each_side(pd.concat([comparisons(results, name) for name in ("rmse", PEAK_METRIC)]))
        metrics = list(results.provenance.metrics)
        self.test_scores = {
            protocol: pooled_test_scores(results, protocol.name, metrics).reset_index()
            for protocol in results.protocols()
        }
        self.suites = [SuiteView(self, spec) for spec in results.provenance.suites]

    @cached_property
    def main_suites(self) -> list["SuiteView"]:
        """Those shown in depth: all but side studies of variants and grids."""
        return [suite for suite in self.suites if not (suite.is_side and (suite.has_variants or suite.has_grid))]

    @property
    def scored_suites(self) -> list["SuiteView"]:
        """The main suites in which some fit succeeded."""
        return [suite for suite in self.main_suites if suite.ranked]

    @cached_property
    def predicted_suites(self) -> list["SuiteView"]:
        """Those of them whose predictions the folder holds."""
        return [suite for suite in self.scored_suites if len(suite.predicted_rows)]

    @cached_property
    def predicted_rows(self) -> pd.DataFrame:
        return predicted_rows(self.results.folder)

    @cached_property
    def leaderboard(self) -> pd.DataFrame:
        return self.results.leaderboard()

    def about(self, subject: str, dataset: str | None = None) -> str:
        """A title for what concerns one dataset, or the whole study."""
        datasets = self.results.provenance.datasets
        simulated = any(about.simulated for name, about in datasets.items() if dataset in (name, None))
        return titled(subject, dataset or self.results.provenance.name, simulated)


class SuiteView:
    """One suite's results. Its figures come from its first protocol, which leaks only if all do."""

    def __init__(self, study: StudyView, spec: Suite) -> None:
        self.study, self.spec, self.name = study, spec, spec.name
        self.plan = self.own(study.results.plan)
        self.dataset = study.results.dataset_of(self.name)
        self.about = study.results.provenance.datasets[self.dataset]
        self.protocols = study.results.protocols(self.name)
        self.protocol = self.protocols[0]
        self.has_variants = any(entry.variant for entry in spec.models)
        self.searched = {model_label(entry.model, entry.variant) for entry in spec.models if entry.search}
        self.has_grid = any(entry.grid or entry.search for entry in spec.models)
        self.labels: list[str] = list(self.plan["label"].unique())
        self.scores = self.own(study.results.scores).query("status == 'ok'")
        self._means: dict[tuple[Protocol, str], pd.DataFrame] = {}
        rmse = self.means()["rmse"].sort_values(kind="stable")
        self.labels, self.ranked = list(rmse.index), list(rmse.dropna().index)
        self.notation = Notation.of(study.results, self.dataset, "rmse", rmse)

    def own(self, table: pd.DataFrame, protocol: Protocol | None = None) -> pd.DataFrame:
        """This suite's rows, each with its model's `label`."""
        rows = table[(table["suite"] == self.name) & (table["protocol"] == protocol.name if protocol else True)]
        labels = list(map(model_label, rows["model"].tolist(), rows["variant"].tolist()))
        return pd.DataFrame(rows).assign(label=labels)

    def means(self, protocol: Protocol | None = None, part: str = "test") -> pd.DataFrame:
        """Each model's scores, the best first; NaN where there are none."""
        if (key := (protocol or self.protocol, part)) not in self._means:
            self._means[key] = self._pooled(*key)
        return self._means[key].reindex(self.labels)

    def _pooled(self, protocol: Protocol, part: str) -> pd.DataFrame:
        """As the verdicts have them, so that a model has one figure everywhere, or else averaged over the splits."""
        rows = self.scores[(self.scores["protocol"] == protocol.name) & (self.scores["part"] == part)]
        metrics = [*self.study.results.provenance.metrics, "mean_rmse"]
        means = rows[[*metrics, "train_seconds", "parameters"]].astype(float).groupby(rows["label"]).mean()
        if part == "test" and protocol in self.study.test_scores:
            pooled = self.own(self.study.test_scores[protocol]).set_index("label")
            means = means.assign(**{name: pooled[name][means.index] for name in [*metrics, "skill"]})
        return means

    def rivals(self, label: str, metric: str = "rmse") -> dict[str, Row]:
        """By the rival's label: the model's `difference` from it, from `low` to `high`, and the `outcome` for it."""
        return self.study.rivals.get((self.name, metric, label), {})

    @cached_property
    def undriven(self) -> "pd.Series[float]":
        """By label, the RMSE from design inputs alone, where the study has it."""
        if DESIGN_RMSE not in self.scores:
            return pd.Series(dtype=float)
        return self.own(self.study.leaderboard).set_index("label")[DESIGN_RMSE].astype(float)

    @cached_property
    def undertrained(self) -> set[str]:
        """The labels of the networks that trained for fewer epochs than their default."""
        return set(self.own(self.study.leaderboard).query("undertrained")["label"])

    def augmentation(self, own_settings: dict[str, Any]) -> Choice:
        return Settings.model_validate(self.spec.settings | own_settings).augmentation

    @property
    def is_side(self) -> bool:
        return self.name in self.study.side_studies

    @property
    def where(self) -> str:
        place = f"suite {self.name} on {self.dataset}"
        return f"{place} (simulated)" if self.about.simulated else place

    def title(self, subject: str, protocol: Protocol | None = None) -> str:
        title, protocol = f"{subject}: {self.where}", protocol or self.protocol
        if protocol.name == JUDGING:
            return title
        return f"{title}, {protocol.name} protocol{' (leaks)' if protocol.leaks else ''}"

    def file(self, subject: str) -> str:
        """A CSV file has no title, so its name must say that it leaks."""
        return f"{self.name}-{subject}-{self.protocol.name}-leaks" if self.protocol.leaks else f"{self.name}-{subject}"

    def stamp(self, protocol: Protocol | None = None) -> str:
        """What a figure must say wherever it goes."""
        protocol = protocol or self.protocol
        said = {SIMULATED: self.about.simulated, f"The {protocol.name} protocol leaks.": protocol.leaks}
        return " ".join(text for text, applies in said.items() if applies)

    @cached_property
    def warnings(self) -> list[str]:
        """What the top of the page says of this suite's figures."""
        failed = list(self.own(self.study.results.failures)["label"].unique())
        lost = [f"Some fits of {listed(failed)} failed, so their figures rest on the others."] if failed else []
        return [*lost, *undertraining_notes(self.study.results, self.name), *self.about.notes, self.spec.note]

    def table(self, subject: str, columns: Sequence[Column], caption: str = "", under: Protocol | None = None) -> Table:
        return Table(self.title(subject, under), columns, caption, [*self.warnings, self.stamp(under)])

    def chart(self, name: str, subject: str, plots: Sequence[Plot], caption: str = "", width: Width = "full") -> Chart:
        return Chart(self.file(name), self.title(subject), plots, caption, self.stamp(), width)

    def shown(self, subject: str, blocks: Sequence[Block]) -> Sequence[Block]:
        """Folded away, for a side study."""
        return [Fold(self.title(subject), blocks)] if self.is_side and blocks else blocks

    def keys(self, labels: Sequence[str]) -> list[Key]:
        return [Key(label, self.study.styles[label]) for label in labels]

    def colours(self, labels: Sequence[str]) -> list[str]:
        return [self.study.styles[label].colour for label in labels]

    def error(self, name: str, values: Any, group: str = "", signed: bool = False) -> Column:
        """A column in the target's unit."""
        return Column(
            with_unit(name, self.notation.unit), values, f"{'+' if signed else ''}z.{self.notation.decimals}f", group
        )

    def metric(self, name: str, values: Any, group: str = "") -> Column:
        """A column of a metric's values, under its label and unit."""
        scale, own_unit = self.study.results.provenance.metrics[name], unit(self.study.results, self.dataset, name)
        spec = f"z.{self.notation.decimals}f" if scale.unit == "target" else scale.format
        return Column(with_unit(scale.label, own_unit), values, spec, group)

    @cached_property
    def featured(self) -> list[str]:
        """The lines that a crowded figure starts with: the best model, the best network and the training mean."""
        networks = self.means().query("parameters > 0").index
        best_network = [label for label in self.ranked if label in networks and label != self.ranked[0]][:1]
        wanted = [*self.ranked[:1], *(best_network or self.ranked[1:2]), "mean"]
        return [label for label in self.ranked if label in wanted]

    @cached_property
    def drawn(self) -> list[str]:
        return [label for rank, label in enumerate(self.ranked) if rank < MOST_DRAWN or label in self.featured]

    @cached_property
    def data(self) -> Dataset:
        return self.study.results.dataset(self.dataset)

    @cached_property
    def example(self) -> Dataset:
        """What figures of the data draw: its first target, in the runs that have it, with any gaps filled."""
        first = self.data.of_target(0)
        return filled(first.take(first.measured_targets[0]), first.representatives()).afresh()

    @cached_property
    def predicted_rows(self) -> pd.DataFrame:
        rows = self.own(self.study.predicted_rows, self.protocol)
        places = {target.name: place for place, target in enumerate(self.data.targets)}
        ranks = {label: rank for rank, label in enumerate(self.ranked)}
        rows = rows[rows["label"].isin(ranks)]
        rows = rows.assign(rank=rows["label"].map(ranks), place=rows["target"].map(places).fillna(0).astype(int))
        return rows.assign(build=self._builds_of(rows["sample"]))

    def _builds_of(self, samples: "pd.Series[str]") -> "pd.Series[str]":
        """Return the build, or the family, that each test sample counts towards. A blend of two counts on its own."""
        if self.protocol.leaks:
            return samples
        protocol = self.protocol.factory(Split(self.protocol.name, 0, self.spec.seed), Augmenter(None), {})
        return samples.map(dict(zip(self.data.sample.tolist(), protocol.units(self.data).tolist(), strict=True)))

    @cached_property
    def offered(self) -> list[str]:
        """The models whose predictions the page holds. To offer every build matters more than a tenth model."""
        spectra, share = len(first_tests(self.predicted_rows)), 1 / len(self.study.predicted_suites)
        wanted = list(dict.fromkeys([*self.featured, *self.drawn]))
        while len(wanted) > len(self.featured) and room_for(1 + len(wanted), len(self.data.freq), share) < spectra:
            wanted.pop()
        return [label for label in self.drawn if label in wanted]

    @cached_property
    def tested(self) -> Tested:
        kept, (_, targets, lines) = list(map(self.ranked.index, self.offered)), self.data.Y.shape
        return gather(self.study.results.folder, self.predicted_rows, kept, targets, lines)

    def curves(self, name: str) -> dict[str, Array]:
        """By label, averaged over the splits. A grid may give the splits different lengths."""
        rows = self._curves[self._curves["name"] == name]
        found = {
            label: pd.concat(map(pd.Series, own["values"]), axis=1).mean(axis=1).to_numpy()
            for label, own in rows.groupby("label")
        }
        return {label: found[label] for label in self.drawn if label in found}

    @cached_property
    def _curves(self) -> pd.DataFrame:
        return self.own(self.study.results.curves, self.protocol)
