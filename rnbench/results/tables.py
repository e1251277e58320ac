"""A results folder, read back as pandas tables."""

from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from rnbench import registry
from rnbench.data import Samples
from rnbench.data.files import load_dataset
from rnbench.results import breakdown, parquet, provenance

ENTRY = ["suite", "dataset", "model", "variant"]
BY_BUILD = "by_build"


def model_label(model: object, variant: object) -> str:
    return f"{model} ({variant})" if variant else str(model)


def _stored(name: str) -> "cached_property[pd.DataFrame]":
    return cached_property(lambda tables: tables.stored(name).to_pandas())


class Tables:
    """The tables of docs/formats.md. `Results` adds what is worked out from them."""

    comparisons = _stored("comparisons")
    predictions = _stored("predictions")
    grid = _stored("grid")
    curves = _stored("curves")
    learning = _stored("learning")

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder)
        self.provenance = provenance.read(self.folder)

    def __repr__(self) -> str:
        return f"Results({str(self.folder)!r})"

    @cached_property
    def scores(self) -> pd.DataFrame:
        """Without the column that `build_scores` unfolds."""
        table: pd.DataFrame = self._scores.select(
            [name for name in self._scores.column_names if name != BY_BUILD]
        ).to_pandas()
        return table

    @cached_property
    def build_scores(self) -> pd.DataFrame:
        """A row for each `fit_id` and numbered test `build`, with that build's own scores. Version 1 has none."""
        if BY_BUILD not in self._scores.column_names:
            return pd.DataFrame(columns=["fit_id", "build"])
        tested = self._scores.filter(self._scores[BY_BUILD].is_valid()).combine_chunks()
        lists = {field.name: pc.struct_field(tested[BY_BUILD], field.name) for field in tested[BY_BUILD].type}
        row = pc.list_parent_indices(lists["build"])
        columns = {"fit_id": tested["fit_id"].take(row).to_pandas()}
        for name, values in lists.items():
            # A band that only another dataset has is null.
            has, columns[name] = values.is_valid().take(row).to_numpy(), np.full(len(row), np.nan)
            columns[name][has] = pc.list_flatten(values).to_numpy()
        return pd.DataFrame(columns).astype({"build": int}).drop_duplicates(["fit_id", "build"])

    @cached_property
    def _scores(self) -> pa.Table:
        return self.stored("scores")

    @cached_property
    def breakdown(self) -> pd.DataFrame:
        """Each fit's error by target and condition. It is empty in a folder that was passed on without it."""
        if (self.folder / "breakdown.parquet").exists():
            return pd.DataFrame(self.stored("breakdown").to_pandas())
        return pd.DataFrame(columns=[*ENTRY, "protocol", "split", *breakdown.COLUMNS])

    @cached_property
    def plan(self) -> pd.DataFrame:
        """How many splits were asked of each model under each protocol."""
        return pd.DataFrame([row.model_dump(exclude={"settings"}) for row in self.provenance.plan])

    @cached_property
    def failures(self) -> pd.DataFrame:
        """The fits that failed, in grids too, with the cause in `status`."""
        columns = [*ENTRY, "protocol", "split", "fit_id", "status"]
        # A study that is passed on may keep its scores alone.
        kept = [getattr(self, name) for name in ("grid", "learning") if (self.folder / f"{name}.parquet").exists()]
        failed = pd.concat([table.loc[table["status"] != "ok", columns] for table in (self.scores, *kept)])
        return failed.drop_duplicates([*ENTRY, "fit_id"], ignore_index=True)

    def protocols(self, suite: str | None = None) -> list[registry.Protocol]:
        """Those that one suite or any was run under, the judging one first."""
        used = {row.protocol for row in self.provenance.plan if suite in (None, row.suite)}
        return [protocol for protocol in registry.registered(registry.Protocol) if protocol.name in used]

    def honest_protocols(self, suite: str | None = None) -> list[registry.Protocol]:
        """Those of the `protocols` that give verdicts."""
        return [protocol for protocol in self.protocols(suite) if not protocol.leaks]

    def dataset_of(self, suite: str) -> str:
        return next(row.dataset for row in self.provenance.plan if row.suite == suite)

    def dataset(self, name: str) -> Samples:
        """The folder's copy of a dataset that its tables name."""
        return load_dataset(self.folder / "data" / f"{self.provenance.datasets[name].hash}.parquet").replace(name=name)

    def stored(self, name: str) -> pa.Table:
        """The file `NAME.parquet` as it is."""
        return parquet.read(self.folder / f"{name}.parquet")
