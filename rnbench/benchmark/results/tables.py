"""Reads the files of a results folder as pandas tables. docs/formats.md lists their columns.

A suite describes a benchmark. An entry is one model in a suite, with a variant name that tells its settings apart. A
protocol is a way to split the data, and a fit is one training on one split. A build is one configuration of the
vehicle. Some files have a nested column `by_build`, which holds a list of values for each metric, one for each build.

A target is a response channel, such as a microphone, and a condition is an operating condition, such as the speed.
`grid` holds the fits that chose hyperparameters, and `learning` those of learning curves, which use fewer builds.
"""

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

# The columns that identify an entry.
ENTRY_COLUMNS = ["suite", "dataset", "model", "variant"]
BY_BUILD = "by_build"


def _lazy_table(name: str) -> "cached_property[pd.DataFrame]":
    """Return a property that reads `NAME.parquet` when it is first used."""
    return cached_property(lambda tables: tables.stored(name).to_pandas())


def _without_by_build(table: pa.Table) -> pd.DataFrame:
    frame: pd.DataFrame = table.select([name for name in table.column_names if name != BY_BUILD]).to_pandas()
    return frame


def _expand_by_build(table: pa.Table) -> pd.DataFrame:
    """Return a row for each build in the column `by_build`, indexed by the number of its row in `table`."""
    if BY_BUILD not in table.column_names or table[BY_BUILD].null_count == len(table):
        return pd.DataFrame({"build": np.empty(0, dtype=int)})
    has_builds = table[BY_BUILD].is_valid()
    structs = table[BY_BUILD].filter(has_builds).combine_chunks()
    lists = {field.name: pc.struct_field(structs, field.name) for field in structs.type}
    # For each build of the flattened lists, the index of its row in `structs`.
    row_of_value = pc.list_parent_indices(lists["build"])
    columns = {}
    for name, values in lists.items():
        # A list is null if its fit lacks that metric, such as the error in a band that only another dataset has.
        is_known = values.is_valid().take(row_of_value).to_numpy(zero_copy_only=False)
        columns[name] = np.full(len(row_of_value), np.nan)
        columns[name][is_known] = pc.list_flatten(values).to_numpy(zero_copy_only=False)
    row_numbers = np.flatnonzero(has_builds.to_numpy())[row_of_value.to_numpy()]
    return pd.DataFrame(columns, index=row_numbers).astype({"build": int})


class Tables:
    """The stored tables of a results folder. Its subclass `Results` adds the tables that are computed from them.

    Attributes:
        folder: The results folder.
        provenance: The content of provenance.json, which says what was run and on which data.
        group_cache: The sets of comparable models that `comparison_groups` has made, which remember their verdicts.
    """

    # The verdict on each pair of models, the measured and predicted test spectra, the scores from hyperparameter
    # tuning, and what the models recorded in training, such as their loss.
    comparisons = _lazy_table("comparisons")
    predictions = _lazy_table("predictions")
    grid = _lazy_table("grid")
    curves = _lazy_table("curves")

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder)
        self.provenance = provenance.read(self.folder)
        self.group_cache: dict[tuple[str, ...], Any] = {}

    def __repr__(self) -> str:
        return f"Results({str(self.folder)!r})"

    @cached_property
    def scores(self) -> pd.DataFrame:
        """A row for each fit and each part of its split, such as "test". `build_scores` has the scores by build."""
        return _without_by_build(self._scores)

    @cached_property
    def build_scores(self) -> pd.DataFrame:
        """A row for each `fit_id` and numbered test `build`, with that build's scores. Format version 1 has none."""
        expanded = _expand_by_build(self._scores)
        fit_ids = self.scores["fit_id"].iloc[expanded.index]
        table = pd.concat([fit_ids.reset_index(drop=True), expanded.reset_index(drop=True)], axis=1)
        return table.drop_duplicates(["fit_id", "build"])

    @cached_property
    def learning(self) -> pd.DataFrame:
        """Each fit of the learning curves, with its error over all test rows of its split."""
        return _without_by_build(self.stored("learning"))

    def by_build(self, name: str) -> pd.DataFrame:
        """Return the table `breakdown` or `learning` with a row for each numbered test `build`, and its errors.

        A row that was stored without errors by build is kept as it is, with NaN for `build`.
        """
        table: pd.DataFrame = getattr(self, name)
        if table.empty:
            return table.assign(build=np.nan)
        expanded = _expand_by_build(self.stored(name))
        build_columns = {column: expanded[column].to_numpy() for column in expanded.columns}
        with_builds = table.loc[expanded.index].assign(**build_columns)
        without_builds = table.drop(index=expanded.index).assign(build=np.nan)
        rows = pd.concat([with_builds, without_builds])
        return rows.sort_index(kind="stable").reset_index(drop=True)

    @cached_property
    def _scores(self) -> pa.Table:
        return self.stored("scores")

    @cached_property
    def breakdown(self) -> pd.DataFrame:
        """Each fit's error by target and condition. It is empty if the folder was shared without that file."""
        if (self.folder / "breakdown.parquet").exists():
            return _without_by_build(self.stored("breakdown"))
        return pd.DataFrame(columns=[*ENTRY_COLUMNS, "protocol", "split", *breakdown.COLUMNS])

    @cached_property
    def plan(self) -> pd.DataFrame:
        """The number of `splits` that were planned for each entry under each protocol."""
        return pd.DataFrame(
            [row.model_dump(include={*ENTRY_COLUMNS, "protocol", "splits"}) for row in self.provenance.plan]
        )

    @cached_property
    def failures(self) -> pd.DataFrame:
        """The fits that failed, including those of grids and learning curves, with the cause in `status`."""
        columns = [*ENTRY_COLUMNS, "protocol", "split", "fit_id", "status"]
        tables = [self.scores]
        for name in ("grid", "learning"):
            if (self.folder / f"{name}.parquet").exists():  # A folder that was shared may hold only its scores.
                tables.append(getattr(self, name))
        failed = pd.concat([table.loc[table["status"] != "ok", columns] for table in tables])
        return failed.drop_duplicates([*ENTRY_COLUMNS, "fit_id"], ignore_index=True)

    def protocols(self, suite: str | None = None) -> list[registry.Protocol]:
        """Return the protocols of one suite, or by default of all suites. The main protocol, `grouped`, is first."""
        used = {row.protocol for row in self.provenance.plan if suite in (None, row.suite)}
        return [protocol for protocol in registry.registered(registry.Protocol) if protocol.name in used]

    def protocols_without_leakage(self, suite: str | None = None) -> list[registry.Protocol]:
        """Return the protocols of one or all suites that have no data leakage, and so give verdicts."""
        return [protocol for protocol in self.protocols(suite) if not protocol.leaks]

    def dataset_of(self, suite: str) -> str:
        """Return the name of the dataset that a suite ran on."""
        return next(row.dataset for row in self.provenance.plan if row.suite == suite)

    def dataset(self, name: str) -> Dataset:
        """Load the folder's copy of a dataset, given its name in the tables."""
        fingerprint = self.provenance.datasets[name].hash
        # The copy is named by the fingerprint, which is a hash of the dataset's content.
        return load_dataset(self.folder / "data" / f"{fingerprint}.parquet").replace(name=name)

    def stored(self, name: str) -> pa.Table:
        """Read `NAME.parquet` as an Arrow table, with all its columns."""
        return parquet.read(self.folder / f"{name}.parquet")
