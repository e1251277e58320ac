"""A study's results, arranged for the sections of the report.

The terms that the sections share:

- A study is one benchmark run. It consists of suites, and a suite compares some models on one dataset.
- A build is one prototype of the vehicle, and a sample is one measured run of it. A family is a group of related
  builds, such as those of one donor car.
- A fit is the training of one model on one split. The plan lists how many splits each model should have.
- A block is one element of the page, such as a table or a chart. A fold hides blocks until the reader clicks it.
- A protocol is a way to split a dataset into training and test sets. It "leaks" if it has data leakage between them.
  The main one, `RANKING_PROTOCOL`, tests on builds that were not trained on.
- A variant is a named set of settings of a model. A label names both, as in "cnn (wide)", or just "cnn" without one.
- If several suites use one dataset, the first that has the best model gives the answer. The others are side studies.
- A target is a microphone or another response channel that the models predict. A line is one frequency of a spectrum.
- A viewer is an interactive chart of spectra. All spectra of its drop-down lists are stored in the page.
- A grid and a search are the two ways to tune a model's hyperparameters.
- Design parameters are the inputs that are known before a build is measured, such as the stiffness of its parts.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import pandas as pd

from rnbench.benchmark.metrics import DESIGN_RMSE
from rnbench.benchmark.results.comparisons import comparisons, metric_unit
from rnbench.benchmark.results.leaderboard import Results, Row, standings
from rnbench.benchmark.results.pooling import pooled_test_scores
from rnbench.data import Array, Dataset
from rnbench.fits.protocols import Split
from rnbench.fits.suite import Suite
from rnbench.preprocessing.augmentation import Augmenter
from rnbench.registry import RANKING_PROTOCOL, Protocol
from rnbench.reporting.html.blocks import Block, ChartBlock, Fold, Width
from rnbench.reporting.html.charts import LegendEntry
from rnbench.reporting.html.labels import SIMULATED, block_title, with_unit
from rnbench.reporting.html.plot import Plot
from rnbench.reporting.html.report.predictions import (
    PredictionSummary,
    first_tests,
    predicted_rows,
    summarise_predictions,
)
from rnbench.reporting.html.styles import Style, model_styles
from rnbench.reporting.html.viewer import max_cases
from rnbench.reporting.table import Column, Table
from rnbench.reporting.verdicts import MetricFormat, side_studies, undertraining_notes
from rnbench.training.settings import Choice, Settings
from rnbench.utils.names import join_names, model_label

# The number of models in one chart. More would make it unreadable. Tables list all models.
MAX_CHART_MODELS = 20
# The metric by which models are compared at the peaks of the spectrum: the mean relative error there.
PEAK_METRIC = "mpe"
POOLED_CAPTION = "The errors are pooled over the test builds, as in the leaderboard."


class StudyView:
    """The results of all suites of a study.

    Attributes:
        results: The results folder.
        styles: The colour, dash pattern and marker of each model, by label.
        standings: The ranking of the models of every suite, with intervals and verdicts against its best model.
        side_studies: For each side study, the name of the suite that gives the answer for its dataset.
        comparisons: By suite, metric and label, the result of `SuiteView.comparisons_of`.
        test_scores: By protocol, each model's test scores, pooled so that every test build has the same weight.
        suites: A view of each suite.
    """

    def __init__(self, results: Results) -> None:
        self.results = results
        self.styles: dict[str, Style] = model_styles(zip(results.plan["model"], results.plan["variant"], strict=True))
        self.standings = standings(results)
        self.side_studies = side_studies(results)
        pairs = pd.concat([comparisons(results, metric) for metric in ("rmse", PEAK_METRIC)])
        self.comparisons = _comparisons_by_model(pairs)
        metrics = list(results.provenance.metrics)
        self.test_scores = {
            protocol: pooled_test_scores(results, protocol.name, metrics).reset_index()
            for protocol in results.protocols()
        }
        self.suites = [SuiteView(self, spec) for spec in results.provenance.suites]

    @cached_property
    def main_suites(self) -> list["SuiteView"]:
        """The suites that are shown in depth: all except side studies of variants or hyperparameters."""
        return [suite for suite in self.suites if not (suite.is_side_study and suite.varies_settings)]

    @property
    def scored_suites(self) -> list["SuiteView"]:
        """The main suites in which at least one fit succeeded."""
        return [suite for suite in self.main_suites if suite.ranked]

    @cached_property
    def predicted_suites(self) -> list["SuiteView"]:
        """The scored suites whose predictions are in the results folder."""
        return [suite for suite in self.scored_suites if len(suite.predicted_rows)]

    @property
    def suites_with_side_studies_last(self) -> list["SuiteView"]:
        """All suites, with those that give an answer first."""
        return sorted(self.suites, key=lambda suite: suite.is_side_study)

    @cached_property
    def predicted_rows(self) -> pd.DataFrame:
        """The rows of `predictions.parquet`, without their spectra."""
        return predicted_rows(self.results.folder)

    @cached_property
    def leaderboard(self) -> pd.DataFrame:
        """The leaderboard of all suites."""
        return self.results.leaderboard()

    def first_main_suite(self, dataset_name: str) -> "SuiteView":
        """Return the first main suite that uses a dataset."""
        return next(suite for suite in self.main_suites if suite.dataset_name == dataset_name)

    def title(self, subject: str, dataset_name: str | None = None) -> str:
        """Return the title of a block about one dataset, or about the whole study if none is named."""
        provenance = self.results.provenance
        if dataset_name is None:
            simulated = any(info.simulated for info in provenance.datasets.values())
        else:
            simulated = provenance.datasets[dataset_name].simulated
        return block_title(subject, dataset_name or provenance.name, simulated)


def _comparisons_by_model(pairs: pd.DataFrame) -> dict[tuple[str, str, str], dict[str, Row]]:
    """Index the comparisons of models "a" and "b" from both sides: by suite, metric and label, then by the other label.

    This takes a single pass, because a study can have thousands of pairs.
    """
    by_model: dict[tuple[str, str, str], dict[str, Row]] = {}
    for pair in pairs.astype(object).to_dict("records"):
        # The stored difference is that of a minus b, and the stored verdict names the better side.
        for side, other_side, sign in (("a", "b", 1), ("b", "a", -1)):
            label = model_label(pair[f"model_{side}"], pair[f"variant_{side}"])
            other_label = model_label(pair[f"model_{other_side}"], pair[f"variant_{other_side}"])
            low, high = sorted((sign * pair["ci_low"], sign * pair["ci_high"]))
            outcome = {side: "better", other_side: "worse"}.get(pair["verdict"], pair["verdict"])
            comparison = pair | {"difference": sign * pair["difference"], "low": low, "high": high, "outcome": outcome}
            by_model.setdefault((pair["suite"], pair["metric"], label), {})[other_label] = comparison
    return by_model


class SuiteView:
    """The results of one suite, and the means to present them in titles, tables and charts.

    Attributes:
        study: The study that the suite belongs to.
        spec: The suite's definition.
        name: The suite's name.
        plan: The suite's rows of the study's plan.
        dataset_name: The name of its dataset.
        dataset_info: What the study recorded about that dataset.
        protocols: The protocols that were run.
        protocol: The first of them, which results refer to unless another is named. It leaks only if all do.
        scores: The scores of the fits that succeeded.
        labels: The labels of all models, from the lowest test RMSE up. Models without scores come last.
        ranked: The labels of the models that have scores, in the same order.
        notation: The unit and the number of decimals for errors.
    """

    def __init__(self, study: StudyView, spec: Suite) -> None:
        results = study.results
        self.study = study
        self.spec = spec
        self.name = spec.name
        self.plan = self.select_rows(results.plan)
        self.dataset_name = results.dataset_of(self.name)
        self.dataset_info = results.provenance.datasets[self.dataset_name]
        self.protocols = results.protocols(self.name)
        self.protocol = self.protocols[0]
        self.scores = self.select_rows(results.scores).query("status == 'ok'")
        self._mean_scores_cache: dict[tuple[Protocol, str], pd.DataFrame] = {}

        # `mean_scores` returns the models in the order of `labels`. Equal errors keep the order of the plan.
        self.labels: list[str] = list(self.plan["label"].unique())
        rmse = self.mean_scores()["rmse"].sort_values(kind="stable")
        self.labels = list(rmse.index)
        self.ranked: list[str] = list(rmse.dropna().index)
        self.notation = MetricFormat.of(results, self.dataset_name, "rmse", rmse)

    @property
    def is_side_study(self) -> bool:
        """Whether another suite gives the answer for this suite's dataset."""
        return self.name in self.study.side_studies

    @property
    def varies_settings(self) -> bool:
        """Whether any model has a variant, a grid or a search of hyperparameters."""
        return any(entry.variant or entry.grid or entry.search for entry in self.spec.models)

    @cached_property
    def dataset(self) -> Dataset:
        """The measurements, read from the results folder."""
        return self.study.results.dataset(self.dataset_name)

    def augmentation(self, model_settings: dict[str, Any]) -> Choice:
        """Return the name and options of the data augmentation of a model whose settings override the suite's."""
        return Settings.model_validate(self.spec.settings | model_settings).augmentation

    # Scores

    def select_rows(self, table: pd.DataFrame, protocol: Protocol | None = None) -> pd.DataFrame:
        """Return this suite's rows of a study's table, optionally for one protocol, with the added column `label`."""
        is_selected = table["suite"] == self.name
        if protocol:
            is_selected &= table["protocol"] == protocol.name
        rows = table[is_selected]
        labels = list(map(model_label, rows["model"].tolist(), rows["variant"].tolist()))
        return pd.DataFrame(rows).assign(label=labels)

    def mean_scores(self, protocol: Protocol | None = None, part: str = "test") -> pd.DataFrame:
        """Return a row for each of `labels` and a column for each metric, with NaN where a model has no scores.

        Test scores are pooled over the test builds, as for the verdicts, so that a model has the same value everywhere
        in the report. All other values are means over the splits.

        Args:
            protocol: By default, the suite's first protocol.
            part: The part of the split: "train", "validation" or "test".
        """
        cache_key = (protocol or self.protocol, part)
        if cache_key not in self._mean_scores_cache:
            self._mean_scores_cache[cache_key] = self._compute_mean_scores(*cache_key)
        return self._mean_scores_cache[cache_key].reindex(self.labels)

    def _compute_mean_scores(self, protocol: Protocol, part: str) -> pd.DataFrame:
        rows = self.scores[(self.scores["protocol"] == protocol.name) & (self.scores["part"] == part)]
        # `mean_rmse` is the error of predicting the training mean.
        metrics = [*self.study.results.provenance.metrics, "mean_rmse"]
        means = rows[[*metrics, "train_seconds", "parameters"]].astype(float).groupby(rows["label"]).mean()
        # The protocol is absent if the study did not run it. Skill is 1 - RMSE / `mean_rmse`.
        if part == "test" and protocol in self.study.test_scores:
            pooled = self.select_rows(self.study.test_scores[protocol]).set_index("label")
            means = means.assign(**{metric: pooled[metric][means.index] for metric in [*metrics, "skill"]})
        return means

    def comparisons_of(self, label: str, metric: str = "rmse") -> dict[str, Row]:
        """Return a model's paired comparisons with the other models, by their labels.

        Each has the columns of `comparisons.parquet`, but `difference` is this model's score minus the other's, with
        its interval from `low` to `high`. The `outcome` for this model is better, worse, equivalent or undecided.
        """
        return self.study.comparisons.get((self.name, metric, label), {})

    @cached_property
    def design_only_rmse(self) -> "pd.Series[float]":
        """The RMSE of predictions from design parameters only, by label. It is empty if the study lacks it."""
        if DESIGN_RMSE not in self.scores:
            return pd.Series(dtype=float)
        return self.select_rows(self.study.leaderboard).set_index("label")[DESIGN_RMSE].astype(float)

    @cached_property
    def undertrained(self) -> set[str]:
        """The labels of the networks that trained for fewer epochs than their default."""
        return set(self.select_rows(self.study.leaderboard).query("undertrained")["label"])

    def mean_curves(self, name: str) -> dict[str, Array]:
        """Return a curve that was recorded in training, such as "loss", averaged over the splits.

        The splits' curves can differ in length, if a grid search chose different numbers of epochs.

        Returns:
            The curves by label, for the models in `charted` that recorded one.
        """
        rows = self._curves[self._curves["name"] == name]
        curve_by_label = {}
        for label, model_rows in rows.groupby("label"):
            curves_by_split = pd.concat(map(pd.Series, model_rows["values"]), axis=1)
            curve_by_label[label] = curves_by_split.mean(axis=1).to_numpy()
        return {label: curve_by_label[label] for label in self.charted if label in curve_by_label}

    @cached_property
    def _curves(self) -> pd.DataFrame:
        return self.select_rows(self.study.results.curves, self.protocol)

    # Which models to draw

    @cached_property
    def featured(self) -> list[str]:
        """The models that a viewer shows at first: the best, a runner-up and the training mean, in order of rank.

        The runner-up is the best network among the other models, or the second-best model if there is none.
        """
        # `parameters` counts a network's trainable weights.
        networks = self.mean_scores().query("parameters > 0").index
        other_models = self.ranked[1:]
        other_networks = [label for label in other_models if label in networks]
        runners_up = other_networks or other_models
        wanted = [*self.ranked[:1], *runners_up[:1], "mean"]  # The model "mean" predicts the training mean.
        return [label for label in self.ranked if label in wanted]

    @cached_property
    def charted(self) -> list[str]:
        """The models that charts show: the best `MAX_CHART_MODELS` and the featured ones, in order of rank."""
        return [label for rank, label in enumerate(self.ranked) if rank < MAX_CHART_MODELS or label in self.featured]

    @cached_property
    def viewer_models(self) -> list[str]:
        """The models whose predicted spectra the page holds, in order of rank.

        To show every spectrum matters more than to show many models. So the worst models are dropped until all spectra
        fit into the page, but the featured ones are always kept.
        """
        spectrum_count = len(first_tests(self.predicted_rows))
        # The suites share the page's size limit equally. `max_cases` tells how many spectra fit into this share.
        budget_fraction = 1 / len(self.study.predicted_suites)
        kept = [*self.featured, *(label for label in self.charted if label not in self.featured)]
        while len(kept) > len(self.featured):
            curve_count = 1 + len(kept)  # The measurement and the predictions.
            if max_cases(curve_count, len(self.dataset.freq), budget_fraction) >= spectrum_count:
                break
            kept.pop()
        return [label for label in self.charted if label in kept]

    # Predictions

    @cached_property
    def predicted_rows(self) -> pd.DataFrame:
        """The ranked models' rows of `predictions.parquet`, with the added columns `rank`, `target_index`, `build`."""
        rank_by_label = {label: rank for rank, label in enumerate(self.ranked)}
        index_by_target = {target.name: index for index, target in enumerate(self.dataset.targets)}
        rows = self.select_rows(self.study.predicted_rows, self.protocol)
        rows = rows[rows["label"].isin(rank_by_label)]
        return rows.assign(
            rank=rows["label"].map(rank_by_label),
            # Files of format version 1 have a single target, which they do not name.
            target_index=rows["target"].map(index_by_target).fillna(0).astype(int),
            build=self._builds_of(rows["sample"]),
        )

    def _builds_of(self, samples: "pd.Series[str]") -> "pd.Series[str]":
        """Return the build, or the family of builds, that each test sample counts towards when errors are pooled.

        A protocol that leaks also tests blends of two samples, so there every sample counts on its own.
        """
        if self.protocol.leaks:
            return samples
        # The split is a placeholder. Only the protocol's `units` are needed, which give each sample's build or family.
        protocol = self.protocol.factory(Split(self.protocol.name, number=0, seed=self.spec.seed), Augmenter(None), {})
        # One label for each sample, [samples].
        builds = protocol.units(self.dataset).tolist()
        return samples.map(dict(zip(self.dataset.sample.tolist(), builds, strict=True)))

    @cached_property
    def prediction_summary(self) -> PredictionSummary:
        """The test predictions of `viewer_models`, and the errors by frequency and at the peaks of all models."""
        kept_ranks = [self.ranked.index(label) for label in self.viewer_models]
        # `Y` holds the measured spectra of the targets, [samples, targets, lines].
        _, target_count, line_count = self.dataset.Y.shape
        folder = self.study.results.folder
        return summarise_predictions(folder, self.predicted_rows, kept_ranks, target_count, line_count)

    # Titles and warnings. Tables and figures can be exported, so each must say what it shows and what limits it.

    @property
    def source(self) -> str:
        """Where the results come from, as in "suite main on car (simulated)"."""
        source = f"suite {self.name} on {self.dataset_name}"
        return f"{source} (simulated)" if self.dataset_info.simulated else source

    def title(self, subject: str, protocol: Protocol | None = None) -> str:
        """Return a block's title. It names the protocol unless that is the standard one, which splits by build."""
        protocol = protocol or self.protocol
        title = f"{subject}: {self.source}"
        if protocol.name == RANKING_PROTOCOL:
            return title
        leakage = " (leaks)" if protocol.leaks else ""
        return f"{title}, {protocol.name} protocol{leakage}"

    def block_name(self, subject: str) -> str:
        """Return a block's name, which also names its files. It mentions leakage, because a CSV file has no title."""
        name = f"{self.name}-{subject}"
        return f"{name}-{self.protocol.name}-leaks" if self.protocol.leaks else name

    def caveat(self, protocol: Protocol | None = None) -> str:
        """Return the warning for an exported figure or table, if the data is simulated or the protocol leaks."""
        protocol = protocol or self.protocol
        sentences = []
        if self.dataset_info.simulated:
            sentences.append(SIMULATED)
        if protocol.leaks:
            sentences.append(f"The {protocol.name} protocol leaks.")
        return " ".join(sentences)

    @cached_property
    def warnings(self) -> list[str]:
        """The warnings about this suite that the page gives once at the top, and each exported table repeats."""
        failed_labels = list(self.select_rows(self.study.results.failures)["label"].unique())
        warnings = []
        if failed_labels:
            warnings.append(f"Some fits of {join_names(failed_labels)} failed, so their figures rest on the others.")
        warnings += undertraining_notes(self.study.results, self.name)
        # The dataset's notes say how well it suits a benchmark. The suite's note is a remark by its author, if any.
        return [*warnings, *self.dataset_info.notes, self.spec.note]

    # Tables and charts

    def table(
        self, subject: str, columns: Sequence[Column], caption: str = "", protocol: Protocol | None = None
    ) -> Table:
        """Return a table with this suite's title and warnings."""
        return Table(self.title(subject, protocol), columns, caption, [*self.warnings, self.caveat(protocol)])

    def chart(
        self, name: str, subject: str, plots: Sequence[Plot], caption: str = "", width: Width = "full"
    ) -> ChartBlock:
        """Return a chart with this suite's name, title and caveat."""
        return ChartBlock(self.block_name(name), self.title(subject), plots, caption, self.caveat(), width)

    def fold_if_side_study(self, subject: str, blocks: Sequence[Block]) -> Sequence[Block]:
        """Return the blocks inside one fold if this suite is a side study, and otherwise unchanged."""
        if self.is_side_study and blocks:
            return [Fold(self.title(subject), blocks)]
        return blocks

    def legend(self, labels: Sequence[str]) -> list[LegendEntry]:
        """Return the legend entries of some models."""
        return [LegendEntry(label, self.study.styles[label]) for label in labels]

    def colours(self, labels: Sequence[str]) -> list[str]:
        """Return the colours of some models."""
        return [self.study.styles[label].colour for label in labels]

    def with_error_unit(self, name: str) -> str:
        """Return a heading or an axis title with the unit of this suite's errors, as in "RMSE, dB"."""
        return with_unit(name, self.notation.unit)

    def error_format(self, signed: bool = False) -> str:
        """Return the format specification for errors. With `signed`, positive values get a plus sign."""
        sign = "+" if signed else ""
        # The option "z" writes a negative value that rounds to zero without its minus sign.
        return f"{sign}z.{self.notation.decimals}f"

    def error_column(self, name: str, values: Any, group: str = "", signed: bool = False) -> Column:
        """Return a column of errors in the target's unit, optionally under the common heading `group`."""
        return Column(self.with_error_unit(name), values, self.error_format(signed), group)

    def interval_columns(self, low: Any, high: Any, signed: bool = False) -> list[Column]:
        """Return the two columns of the 95 % confidence interval of an error or, if `signed`, of a difference."""
        spec = self.error_format(signed=True) if signed else f".{self.notation.decimals}f"
        return [Column("from", low, spec, "95 % interval"), Column("to", high, spec, "95 % interval")]

    def metric_column(self, metric: str, values: Any, group: str = "") -> Column:
        """Return a column of a metric's values with its label and unit, optionally under the common heading `group`."""
        metric_info = self.study.results.provenance.metrics[metric]
        heading = with_unit(metric_info.label, metric_unit(self.study.results, self.dataset_name, metric))
        # The unit "target" stands for the unit of the target's errors, which is usually dB.
        spec = self.error_format() if metric_info.unit == "target" else metric_info.format
        return Column(heading, values, spec, group)
