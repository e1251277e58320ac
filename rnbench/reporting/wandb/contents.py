"""What of a results folder may leave the machine, and under which names."""

import hashlib
import json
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
from rnbench.benchmark.results.tables import ENTRY
from rnbench.utils.names import model_label

LABEL = ["suite", "dataset", "protocol", "model", "variant"]
_CLOCK_SKEW = 60  # seconds, between a cluster's nodes or a file server
_COSTS = ["parameters", "steps", "train_seconds"]


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, default=str).encode()).hexdigest()[:16]


@dataclass(frozen=True)
class Series:
    """One model under one protocol of one suite: a W&B run, in which each split is a step."""

    id: str
    config: dict[str, Any]
    splits: pd.DataFrame  # by split: `fit_id`, `test/rmse` and the like. Failed fits are left out
    counts: dict[str, int]
    scores: dict[str, float]  # Test scores are the leaderboard's. The others are means over the splits.

    @property
    def label(self) -> tuple[str, ...]:
        return tuple(self.config[key] for key in LABEL)

    @property
    def name(self) -> str:
        name = model_label(self.config["model"], self.config["variant"])
        protocol = registry.get(registry.Protocol, self.config["protocol"])
        return f"{name} [{protocol.name}, leaks]" if protocol.leaks else name


class Shared(Results):
    """Results without the causes of failures, which may quote paths, host names or data."""

    @cached_property
    def id(self) -> str:
        """Survives moving the folder or adding fits. Two folders side by side are two studies."""
        hashes = sorted(about.hash for about in self.provenance.datasets.values())
        return digest(self.folder.resolve().name, self.provenance.name, hashes)

    @cached_property
    def title(self) -> str:
        return f"rnbench {self.provenance.name[:100]} {self.id[:6]}"

    def has(self, table: str) -> bool:
        return (self.folder / f"{table}.parquet").exists()

    @cached_property
    def series(self) -> list[Series]:
        """Those with at least one score."""
        planned = self.plan.set_index(LABEL)["splits"].to_dict()
        metrics = [name for name in self.provenance.metrics if name in self.scores]
        pooled = {protocol.name: pooled_test_scores(self, protocol.name, metrics) for protocol in self.protocols()}
        all_series = []
        for label, rows in self.scores.groupby(LABEL, sort=False):
            good = rows[rows["status"] == "ok"]
            if label not in planned or good.empty:
                continue
            scores = good.pivot(index="split", columns="part", values=metrics).astype(float).dropna(axis=1, how="all")
            scores.columns = scores.columns.map("{0[1]}/{0[0]}".format)
            splits = good.groupby("split")[["fit_id", *_COSTS]].first().join(scores)
            # A fit's id covers its data, settings, seed and code, so other settings make another run.
            id = digest(self.id, label, rows.sort_values("split")["fit_id"].iloc[0])
            counts = {"fits": len(splits), "failed": rows["split"].nunique() - len(splits), "planned": planned[label]}
            config = self._config(dict(zip(LABEL, label, strict=True)))
            summary = {str(name): float(value) for name, value in splits.drop(columns="fit_id").mean().items()}
            test_scores = pooled[config["protocol"]].loc[tuple(config[key] for key in ENTRY)].dropna()
            summary |= {f"test/{name}": float(test_scores[name]) for name in metrics if name in test_scores}
            all_series.append(Series(id, config, splits, counts, summary))
        return all_series

    @cached_property
    def training_curves(self) -> dict[tuple[str, ...], pd.DataFrame]:
        """By epoch, for the first split of each series. A mean over splits could not be updated in W&B's history."""
        if not self.has("curves") or self.curves.empty:
            return {}
        # While a study runs, the file may still be that of an earlier plan.
        written = pd.Timestamp((self.folder / "curves.parquet").stat().st_mtime + _CLOCK_SKEW, unit="s", tz="UTC")
        current = self.scores[(self.scores["part"] == "test") & (self.scores["finished_at"] < written)]
        curves = self.curves[self.curves["name"] != "gate"].merge(current[[*LABEL, "split"]])
        first = curves[curves["split"] == curves.groupby(LABEL)["split"].transform("min")]
        return {
            tuple(map(str, label)): pd.DataFrame(dict(zip(rows["name"], rows["values"], strict=True)), dtype=float)
            for label, rows in first.groupby(LABEL)
        }

    def _config(self, label: dict[str, Any]) -> dict[str, Any]:
        suite = next(suite for suite in self.provenance.suites if suite.name == label["suite"])
        planned = next(row for row in self.provenance.plan if row.model_dump(include=set(LABEL)) == label)
        settings = planned.settings | {"rows": suite.rows.model_dump()}
        simulated = self.provenance.datasets[label["dataset"]].simulated
        return dict(_flat(settings)) | label | {"study": self.id, "seed": suite.seed, "simulated": simulated}

    def stored(self, name: str) -> pa.Table:
        table = super().stored(name)
        if "status" not in table.column_names or not len(table):
            return table
        status = pc.if_else(pc.equal(table["status"], "ok"), "ok", "cause withheld")
        return table.set_column(table.column_names.index("status"), "status", status)


def _flat(settings: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """W&B reads a dot in a key as nesting. A value that may be a path stays here."""
    for name, value in settings.items():
        key = f"{prefix}{name}".replace(".", "_")
        if isinstance(value, dict):
            yield from _flat(value, f"{key}_")
        elif not {"/", "\\"} & set(str(value)):
            yield key, str(value) if isinstance(value, list) else value
