"""A study and its suites, in the shapes that the sections draw from."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from rnbench.data.dataset import Array, Dataset
from rnbench.reporting.export import Column
from rnbench.reporting.html.blocks import Key
from rnbench.reporting.html.drawing import FrequencyAxis, with_unit
from rnbench.reporting.html.looks import SOLID, Look, model_looks
from rnbench.reporting.verdicts import Scale
from rnbench.results.comparisons import comparisons, intervals, unit
from rnbench.results.tables import Results, model_label
from rnbench.training.settings import Choice, Settings

MOST_DRAWN = 20
METRIC_NAMES = {
    "rmse": "RMSE",
    "mae": "MAE",
    "r2": "R²",
    "skill": "Skill",
    "mre": "MRE",
    "max_re": "MaxRE",
    "mpe": "MPE",
    "max_pe": "MaxPE",
    "dba_error": "Overall (A)",
    "boom_error": "Boom",
    "rumble_error": "Rumble",
    "cavity_error": "Cavity",
}


class Study:
    def __init__(self, results: Results) -> None:
        self.results = results
        self.looks: dict[str, Look] = model_looks(zip(results.plan["model"], results.plan["variant"], strict=True))
        self.intervals, self.pairs = intervals(results), comparisons(results, "rmse")
        self.suites = [Suite(self, spec) for spec in results.provenance["suites"]]

    @cached_property
    def main_suites(self) -> list["Suite"]:
        """Those shown in depth: all but side studies of variants and grids on data that another suite covers."""
        main = [suite for suite in self.suites if not suite.has_variants and not suite.has_grid]
        for suite in self.suites:
            if all(other.dataset != suite.dataset for other in main):
                main.append(suite)
        return [suite for suite in self.suites if suite in main]

    @property
    def scored_suites(self) -> list["Suite"]:
        """The main suites in which some fit succeeded."""
        return [suite for suite in self.main_suites if suite.ranked]


@dataclass(frozen=True)
class Spectra:
    """A model's test rows. `rows` has the `split`, `sample` and `group` of each."""

    rows: pd.DataFrame
    measured: Array
    error: Array


class Suite:
    """Its figures come from `grouped`, unless only `paper` was run."""

    def __init__(self, study: Study, spec: dict[str, Any]) -> None:
        self.study, self.spec, self.name = study, spec, spec["name"]
        self.plan = self.own(study.results.plan)
        self.dataset: str = self.plan["dataset"].iloc[0]
        self.about = study.results.provenance["datasets"][self.dataset]
        self.protocols = [name for name in ("grouped", "paper") if name in spec["protocols"]]
        self.protocol = self.protocols[0]
        self.has_variants = any(entry["variant"] for entry in spec["models"])
        self.has_grid = any(entry["grid"] for entry in spec["models"])
        self.labels: list[str] = list(self.plan["label"].unique())
        self.scores = self.own(study.results.scores).query("status == 'ok'")
        rmse = self.means()["rmse"].sort_values(kind="stable")
        self.labels, self.ranked = list(rmse.index), list(rmse.dropna().index)
        self.scale = Scale.of(study.results, self.dataset, "rmse", rmse)

    def own(self, table: pd.DataFrame, protocol: str | None = None) -> pd.DataFrame:
        """This suite's rows, each with its model's `label`."""
        rows = table[(table["suite"] == self.name) & (table["protocol"] == protocol if protocol else True)]
        labels = list(map(model_label, rows["model"].tolist(), rows["variant"].tolist()))
        return pd.DataFrame(rows).assign(label=labels)

    def means(self, protocol: str | None = None, part: str = "test") -> pd.DataFrame:
        """Each model's scores averaged over the splits that succeeded; NaN where there are none."""
        rows = self.scores[(self.scores["protocol"] == (protocol or self.protocol)) & (self.scores["part"] == part)]
        names = [*self.study.results.provenance["higher_is_better"], "mean_rmse", "train_seconds", "parameters"]
        return rows[names].astype(float).groupby(rows["label"]).mean().reindex(self.labels)

    def augmentation(self, own_settings: dict[str, Any]) -> Choice:
        return Settings.model_validate(self.spec["settings"] | own_settings).augmentation

    @property
    def is_side(self) -> bool:
        return self not in self.study.main_suites

    @property
    def where(self) -> str:
        return f"suite {self.name} on {self.dataset}" + " (simulated)" * bool(self.about["simulated"])

    def title(self, subject: str, protocol: str | None = None) -> str:
        return f"{subject}: {self.where}" + ", paper protocol (leaks)" * ((protocol or self.protocol) == "paper")

    def file(self, subject: str) -> str:
        """A CSV file has no title, so its name must say that it leaks."""
        return f"{self.name}-{subject}" + "-paper-leaks" * (self.protocol == "paper")

    def error(self, name: str, values: Any, group: str = "", signed: bool = False) -> Column:
        """A column in the target's unit."""
        return Column(with_unit(name, self.scale.unit), values, f"{'+' * signed}z.{self.scale.decimals}f", group)

    def metric(self, name: str, values: Any, group: str = "") -> Column:
        own_unit = unit(self.study.results, self.dataset, name)
        spec = f"z.{self.scale.decimals}f" if own_unit == self.scale.unit and own_unit else "z.2f"
        spec = {"r2": "z.3f", "skill": "+z.0%"}.get(name, spec if name in METRIC_NAMES else ".4g")
        return Column(with_unit(METRIC_NAMES.get(name, name), own_unit), values, spec, group)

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

    def switches(self) -> list[Key]:
        """The best model's line is solid, which is easiest to follow along a jagged spectrum."""
        looks = self.study.looks | {label: replace(self.study.looks[label], dash=SOLID) for label in self.ranked[:1]}
        return [Key(label, looks[label], index, label in self.featured) for index, label in enumerate(self.drawn)]

    @cached_property
    def data(self) -> Dataset:
        return self.study.results.dataset(self.dataset)

    @cached_property
    def axis(self) -> FrequencyAxis:
        return FrequencyAxis.of(self.data.freq, self.data.y.mean(axis=0))

    @cached_property
    def spectra(self) -> dict[str, Spectra]:
        """By label, best first."""
        found = {}
        for label, rows in self.own(self.study.results.predictions, self.protocol).groupby("label"):
            measured, predicted = (np.array(rows[name].tolist()) for name in ("y_true", "y_pred"))
            found[label] = Spectra(rows[["split", "sample", "group"]], measured, predicted - measured)
        return {label: found[label] for label in self.ranked}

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
