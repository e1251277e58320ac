"""Decides what from a results folder may be sent to Weights & Biases (W&B), and under which names.

Anything that might reveal a path, a host name or measured data is withheld. A study is the content of one results
folder. A fit is the training of one model on one split, and a series is all the fits of one model under one protocol.

A suite compares some models on one dataset, a protocol is a rule for splitting that dataset, and a variant is a named
set of a model's settings. A run is one logged experiment in W&B, and its key is a hash by which it is found again.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from rnbench import registry
from rnbench.benchmark.results.leaderboard import Results
from rnbench.benchmark.results.pooling import pooled_test_scores
from rnbench.benchmark.results.tables import ENTRY_COLUMNS
from rnbench.reporting.wandb.keys import short_hash
from rnbench.utils.names import model_label

# The columns that identify a series. Their values are its label.
_LABEL_COLUMNS = ["suite", "dataset", "protocol", "model", "variant"]
# The number of trainable weights, the number of optimiser steps, and the training time.
_COST_COLUMNS = ["parameters", "steps", "train_seconds"]
# The largest difference that is tolerated between the clocks of a cluster's nodes or of a file server.
_CLOCK_SKEW_SECONDS = 60
# A study's name is cut to this length in titles, so that a very long one is not refused.
_MAX_NAME_CHARACTERS = 100


@dataclass(frozen=True)
class Series:
    """The fits of one model under one protocol of one suite. It becomes a W&B run, in which each split is a step.

    Attributes:
        id: The key of its run.
        config: Its label and settings, without nesting.
        splits: A row for each successful split, with `fit_id`, the training costs, and scores such as `test/rmse`.
        counts: The numbers of successful ("fits"), "failed" and "planned" fits.
        scores: The run's summary. Test scores are those of the leaderboard, and the rest are means over the splits.
    """

    id: str
    config: dict[str, Any]
    splits: pd.DataFrame
    counts: dict[str, int]
    scores: dict[str, float]

    @property
    def label(self) -> tuple[str, ...]:
        """The suite, dataset, protocol, model and variant."""
        return tuple(self.config[column] for column in _LABEL_COLUMNS)

    @property
    def name(self) -> str:
        """The run's display name, which warns of a protocol with data leakage."""
        name = model_label(self.config["model"], self.config["variant"])
        protocol = registry.get(registry.Protocol, self.config["protocol"])
        return f"{name} [{protocol.name}, leaks]" if protocol.leaks else name


class PublishableResults(Results):
    """A study as it may be published: without the causes of failures, which may quote paths, host names or data."""

    @cached_property
    def id(self) -> str:
        """The study's key. It stays when the folder moves or gains fits, but differs for a folder of another name."""
        dataset_hashes = sorted(dataset.hash for dataset in self.provenance.datasets.values())
        return short_hash(self.folder.resolve().name, self.provenance.name, dataset_hashes)

    @cached_property
    def title(self) -> str:
        """The name of the study's overview run and Report."""
        return f"rnbench {self.provenance.name[:_MAX_NAME_CHARACTERS]} {self.id[:6]}"

    def has_table(self, name: str) -> bool:
        return (self.folder / f"{name}.parquet").exists()

    @cached_property
    def series(self) -> list[Series]:
        """All the planned series that have at least one successful fit."""
        planned_splits = self.plan.set_index(_LABEL_COLUMNS)["splits"].to_dict()
        metrics = [name for name in self.provenance.metrics if name in self.scores]
        pooled_by_protocol = {
            protocol.name: pooled_test_scores(self, protocol.name, metrics) for protocol in self.protocols()
        }
        all_series = []
        for label, rows in self.scores.groupby(_LABEL_COLUMNS, sort=False):
            successful_rows = rows[rows["status"] == "ok"]
            if label not in planned_splits or successful_rows.empty:
                continue
            # A fit's id covers its data, settings, seed and code, so other settings make another run.
            first_fit_id = rows.sort_values("split")["fit_id"].iloc[0]
            config = self._run_config(dict(zip(_LABEL_COLUMNS, label, strict=True)))
            splits = _table_by_split(successful_rows, metrics)
            counts = {
                "fits": len(splits),
                "failed": rows["split"].nunique() - len(splits),
                "planned": planned_splits[label],
            }
            entry = tuple(config[column] for column in ENTRY_COLUMNS)
            pooled_scores = pooled_by_protocol[config["protocol"]].loc[entry].dropna()
            summary = {str(name): float(mean) for name, mean in splits.drop(columns="fit_id").mean().items()}
            # The leaderboard pools the test errors over builds (prototypes). Those values replace the means over
            # splits.
            summary |= {f"test/{name}": float(pooled_scores[name]) for name in metrics if name in pooled_scores}
            all_series.append(Series(short_hash(self.id, label, first_fit_id), config, splits, counts, summary))
        return all_series

    @cached_property
    def training_curves(self) -> dict[tuple[str, ...], pd.DataFrame]:
        """For each series' label, the curves of its first split, such as the loss, with a row for each epoch.

        A mean over the splits is not used, because W&B's history could not be updated when splits are added.
        """
        if not self.has_table("curves") or self.curves.empty:
            return {}
        # While a study runs, the file may be from an earlier plan. It is valid only for fits that are older than it.
        file_mtime = (self.folder / "curves.parquet").stat().st_mtime
        written_at = pd.Timestamp(file_mtime + _CLOCK_SKEW_SECONDS, unit="s", tz="UTC")
        covered_fits = self.scores[(self.scores["part"] == "test") & (self.scores["finished_at"] < written_at)]
        # The curve "gate" holds a network's weight for each input channel, and not a value for each epoch.
        curves = self.curves[self.curves["name"] != "gate"]
        curves = curves.merge(covered_fits[[*_LABEL_COLUMNS, "split"]])
        is_first_split = curves["split"] == curves.groupby(_LABEL_COLUMNS)["split"].transform("min")

        curves_by_label = {}
        for label, rows in curves[is_first_split].groupby(_LABEL_COLUMNS):
            values_by_name = dict(zip(rows["name"], rows["values"], strict=True))
            curves_by_label[tuple(map(str, label))] = pd.DataFrame(values_by_name, dtype=float)
        return curves_by_label

    @cached_property
    def extra_tables(self) -> dict[str, pd.DataFrame]:
        """The tables that only some studies have: the errors by microphone and condition, and those on prior data."""
        tables = {
            "errors_by": self.errors_by(),
            "prior_effects": self.prior_effects(),
            "prior_curves": self.prior_curves(),
        }
        return {name: table for name, table in tables.items() if len(table)}

    def _run_config(self, label: dict[str, Any]) -> dict[str, Any]:
        suite = next(suite for suite in self.provenance.suites if suite.name == label["suite"])
        planned = next(row for row in self.provenance.plan if row.model_dump(include=set(_LABEL_COLUMNS)) == label)
        settings = planned.settings | {"rows": suite.rows.model_dump()}  # The numbers of rows after augmentation.
        if planned.prior:
            settings["prior"] = planned.prior  # The hashes of the sources.
        simulated = self.provenance.datasets[label["dataset"]].simulated
        return dict(_flattened(settings)) | label | {"study": self.id, "seed": suite.seed, "simulated": simulated}

    def stored(self, name: str) -> pa.Table:
        """Read one of the folder's tables, with the cause of every failure replaced by "cause withheld"."""
        table = super().stored(name)
        if "status" not in table.column_names or not len(table):
            return table
        status = pc.if_else(pc.equal(table["status"], "ok"), "ok", "cause withheld")
        return table.set_column(table.column_names.index("status"), "status", status)


def _table_by_split(score_rows: pd.DataFrame, metrics: list[str]) -> pd.DataFrame:
    """Pivot scores by split and part (such as "test") to a row for each split, with columns like `test/rmse`."""
    scores = score_rows.pivot(index="split", columns="part", values=metrics).astype(float)
    scores = scores.dropna(axis=1, how="all")
    scores.columns = scores.columns.map(lambda metric_and_part: f"{metric_and_part[1]}/{metric_and_part[0]}")
    return score_rows.groupby("split")[["fit_id", *_COST_COLUMNS]].first().join(scores)


def _flattened(settings: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield nested settings under keys such as `rows_train`, leaving out every value that may be a path."""
    for name, value in settings.items():
        key = f"{prefix}{name}".replace(".", "_")  # W&B reads a dot in a key as nesting.
        if isinstance(value, dict):
            yield from _flattened(value, f"{key}_")
        elif "/" not in str(value) and "\\" not in str(value):
            yield key, str(value) if isinstance(value, list) else value
