"""A results folder, read back as pandas tables."""

from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from rnbench import registry
from rnbench.benchmark.results import breakdown, parquet, provenance
from rnbench.data import Dataset
from rnbench.data.files import load_dataset

ENTRY = ["suite", "dataset", "model", "variant"]
BY_BUILD = "by_build"


def _stored(name: str) -> "cached_property[pd.DataFrame]":
    return cached_property(lambda tables: tables.stored(name).to_pandas())


def _without_builds(table: pa.Table) -> pd.DataFrame:
    frame: pd.DataFrame = table.select([name for name in table.column_names if name != BY_BUILD]).to_pandas()
    return frame


def _unfolded(table: pa.Table) -> pd.DataFrame:
    """Return a row for each build in the column `by_build`, indexed by the number of its row in `table`."""
    if BY_BUILD not in table.column_names or table[BY_BUILD].null_count == len(table):
        return pd.DataFrame({"build": np.empty(0, dtype=int)})
    has_builds = table[BY_BUILD].is_valid()
    structs = table[BY_BUILD].filter(has_builds).combine_chunks()
    lists = {field.name: pc.struct_field(structs, field.name) for field in structs.type}
    parent = pc.list_parent_indices(lists["build"])
    columns = {}
    for name, values in lists.items():
        # A band that only another dataset has is null.
        is_known = values.is_valid().take(parent).to_numpy(zero_copy_only=False)
        columns[name] = np.full(len(parent), np.nan)
        columns[name][is_known] = pc.list_flatten(values).to_numpy(zero_copy_only=False)
    row_numbers = np.flatnonzero(has_builds.to_numpy())[parent.to_numpy()]
    return pd.DataFrame(columns, index=row_numbers).astype({"build": int})


class Tables:
    """The tables of docs/formats.md. `Results` adds what is worked out from them."""

    comparisons = _stored("comparisons")
    predictions = _stored("predictions")
    grid = _stored("grid")
    curves = _stored("curves")

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder)
        self.provenance = provenance.read(self.folder)
        self.contests: dict[tuple[str, ...], Any] = {}  # those met so far, which keep their verdicts

    def __repr__(self) -> str:
        return f"Results({str(self.folder)!r})"

    @cached_property
    def scores(self) -> pd.DataFrame:
        """Without the column that `build_scores` unfolds."""
        return _without_builds(self._scores)

    @cached_property
    def build_scores(self) -> pd.DataFrame:
        """A row for each `fit_id` and numbered test `build`, with that build's own scores. Version 1 has none."""
        unfolded = _unfolded(self._scores)
        fit_ids = self.scores["fit_id"].iloc[unfolded.index]
        table = pd.concat([fit_ids.reset_index(drop=True), unfolded.reset_index(drop=True)], axis=1)
        return table.drop_duplicates(["fit_id", "build"])

    @cached_property
    def learning(self) -> pd.DataFrame:
        """Each fit of the learning curves, with its error over all test rows of its split."""
        return _without_builds(self.stored("learning"))

    def by_build(self, name: str) -> pd.DataFrame:
        """Return the table `breakdown` or `learning` with a row for each numbered test `build`, and its own errors.

        A row that was stored without errors by build is kept as it is, with NaN for `build`.
        """
        table: pd.DataFrame = getattr(self, name)
        if table.empty:
            return table.assign(build=np.nan)
        unfolded = _unfolded(self.stored(name))
        per_build = table.loc[unfolded.index].assign(
            **{column: unfolded[column].to_numpy() for column in unfolded.columns}
        )
        rows = pd.concat([per_build, table.drop(index=unfolded.index).assign(build=np.nan)])
        return rows.sort_index(kind="stable").reset_index(drop=True)

    @cached_property
    def _scores(self) -> pa.Table:
        return self.stored("scores")

    @cached_property
    def breakdown(self) -> pd.DataFrame:
        """Each fit's error by target and condition. It is empty in a folder that was passed on without it."""
        if (self.folder / "breakdown.parquet").exists():
            return _without_builds(self.stored("breakdown"))
        return pd.DataFrame(columns=[*ENTRY, "protocol", "split", *breakdown.COLUMNS])

    @cached_property
    def plan(self) -> pd.DataFrame:
        """How many splits were asked of each model under each protocol."""
        return pd.DataFrame([row.model_dump(include={*ENTRY, "protocol", "splits"}) for row in self.provenance.plan])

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

    def dataset(self, name: str) -> Dataset:
        """The folder's copy of a dataset that its tables name."""
        return load_dataset(self.folder / "data" / f"{self.provenance.datasets[name].hash}.parquet").replace(name=name)

    def stored(self, name: str) -> pa.Table:
        """The file `NAME.parquet` as it is."""
        return parquet.read(self.folder / f"{name}.parquet")
