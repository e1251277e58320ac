"""Writes the tables of a results folder from a study's plan and its stored fits. docs/formats.md lists the columns.

A study is a benchmark, and its plan lists the fits that it needs. A cell of the plan is one model on one split. It has
a point for each combination of hyperparameters that it tries, and the tables report the final fit (training) of its
best point. A record is the stored result of a fit. A fit's key is the hash that identifies it. A build is one
configuration of the vehicle.

A point's `trials` are the fits that score it, and its `learning` fits use fewer training builds, for a learning curve.
A protocol is a rule for splitting the data. A sample is one measurement of a build, and a target is a response channel,
such as a microphone. The column `group` names a sample's build. `mean_rmse` is the error of predicting the training
mean, and `DESIGN_RMSE` is the error from design parameters only. Design parameters are the inputs that are known before
a build is measured, such as the stiffness of its parts.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from rnbench import registry
from rnbench.benchmark.metrics import DESIGN_RMSE, metrics_for, score
from rnbench.benchmark.planning.cells import Cell, Label
from rnbench.benchmark.planning.plan import Plan
from rnbench.benchmark.planning.search import Point
from rnbench.benchmark.results import breakdown, parquet
from rnbench.benchmark.results.records import Record, build_numbers
from rnbench.benchmark.results.store import Store
from rnbench.benchmark.results.tables import BY_BUILD
from rnbench.data import Array
from rnbench.registry.descriptions import describe_setting
from rnbench.utils.errors import InputError

# The columns that identify a cell.
_CELL_COLUMNS = [*Label._fields, "split"]
# The fields of a record that are copied to scores.parquet.
_RECORD_COLUMNS = [
    "status",
    "parameters",
    "train_rows",
    "train_builds",
    "test_builds",
    "steps",
    "train_seconds",
    "finished_at",
]

# Cells, each with the record of the fit that is reported for it.
_CellRecords = Sequence[tuple[Cell, Record]]


def write_tables(folder: Path, plan: Plan, store: Store) -> None:
    """Write all tables that follow directly from the stored fits."""
    write_scores(folder, plan, store)
    succeeded = [(cell, record) for cell, record in _reported_records(plan, store) if record.ok]
    breakdowns = {dataset.name: breakdown.Breakdown(dataset) for dataset in plan.datasets.values()}
    parquet.write(folder / "predictions.parquet", _predictions_table(succeeded, breakdowns))
    parquet.write(folder / "breakdown.parquet", _breakdown_table(plan, succeeded, breakdowns))
    parquet.write(folder / "curves.parquet", _curves_table(succeeded))
    parquet.write(folder / "grid.parquet", _grid_table(plan, store))
    parquet.write(folder / "learning.parquet", _learning_table(plan, store))


def write_scores(folder: Path, plan: Plan, store: Store) -> None:
    """Write scores.parquet, which has a row for each finished cell and each part of its split, such as "test"."""
    rows = []
    by_build = []
    for cell, record in _reported_records(plan, store):
        description = {"fit_id": record.fit_id, **_cell_values(cell)}
        description |= {name: getattr(record, name) for name in _RECORD_COLUMNS}
        scores_by_part = record.scores or {"train": {}, "test": {}}  # A failed fit gets rows without scores.
        for part, scores in scores_by_part.items():
            plugin_scores = _plugin_scores(plan, cell, record) if part == "test" and record.ok else {}
            # Users' metrics come first, so that one named like a built-in column cannot replace that column.
            rows.append({**plugin_scores, **description, "part": part, **scores})
            by_build.append(record.by_build if part == "test" else {})
    metrics = [metric.name for metric in metrics_for(dataset.schema for dataset in plan.datasets.values())]
    columns = ["fit_id", *_CELL_COLUMNS, "part", *_RECORD_COLUMNS, *metrics, "mean_rmse", DESIGN_RMSE]
    table = pd.DataFrame(rows, columns=list(dict.fromkeys(columns)))
    parquet.write(folder / "scores.parquet", _with_by_build_column(table, by_build))


def _plugin_scores(plan: Plan, cell: Cell, record: Record) -> dict[str, float]:
    """Compute users' metrics from the stored test predictions, so that adding a metric trains nothing."""
    metrics = [metric for metric in registry.registered(registry.Metric) if not metric.built_in]
    y_true, y_pred = _spectra(record)
    try:
        return score(metrics, y_true, y_pred, plan.datasets[cell.fingerprint].schema, target=record.target)
    except InputError as error:
        raise InputError(f"{error}. The fits are stored.") from error


def _predictions_table(succeeded: _CellRecords, breakdowns: Mapping[str, breakdown.Breakdown]) -> pd.DataFrame:
    """Return a row for each cell, test sample and target, with both spectra and the operating conditions."""
    rows = []
    for cell, record in succeeded:
        y_true, y_pred = _spectra(record)
        columns: dict[str, Any] = {"sample": record.sample, "group": record.group, "y_true": y_true, "y_pred": y_pred}
        columns |= breakdowns[cell.label.dataset].labels(record)
        cell_values = _cell_values(cell)
        for values in zip(*columns.values(), strict=True):
            rows.append(cell_values | dict(zip(columns, values, strict=True)))
    return _table_with_extra_columns(rows, [*_CELL_COLUMNS, "sample", "group", "y_true", "y_pred", "target"])


def _breakdown_table(plan: Plan, succeeded: _CellRecords, breakdowns: Mapping[str, breakdown.Breakdown]) -> pa.Table:
    """Return each cell's errors for each target and each level of an operating condition."""
    # Builds are numbered alike in all cells of one dataset and protocol. With data leakage, they are not numbered.
    example_cells = {(cell.label.dataset, cell.label.protocol): cell for cell, record in succeeded if record.by_build}
    numberings = {key: _build_number_by_sample(plan, cell) for key, cell in example_cells.items()}
    rows = []
    by_build = []
    for cell, record in succeeded:
        numbering = numberings.get((cell.label.dataset, cell.label.protocol))
        build = None if numbering is None else np.array([numbering[sample] for sample in record.sample])
        for values, build_errors in breakdowns[cell.label.dataset].errors(record, build):
            # A label is (suite, dataset, protocol, model, variant), and `split` is the split's number.
            rows.append((*cell.label, cell.split, *values))
            by_build.append(build_errors)
    return _with_by_build_column(pd.DataFrame(rows, columns=[*_CELL_COLUMNS, *breakdown.COLUMNS]), by_build)


def _build_number_by_sample(plan: Plan, cell: Cell) -> dict[str, int]:
    """Return the number of each sample's build under a cell's protocol, by the sample's name."""
    dataset = plan.datasets[cell.fingerprint]
    numbers = build_numbers(cell.points[0].final, dataset)
    return dict(zip(dataset.sample.tolist(), numbers.tolist(), strict=True))


def _curves_table(succeeded: _CellRecords) -> pd.DataFrame:
    rows = []
    for cell, record in succeeded:
        rows += [(*cell.label, cell.split, name, values) for name, values in record.curves.items()]
    return pd.DataFrame(rows, columns=[*_CELL_COLUMNS, "name", "values"])


def _grid_table(plan: Plan, store: Store) -> pd.DataFrame:
    """Return a row for each finished fit that scores a point of a grid or a search."""
    errors = store.fit_errors()
    rows = []
    for cell in plan.cells:
        best_point = cell.best_point(errors)
        for point_number, point in enumerate(cell.points):
            for inner_split, fit in enumerate(point.trials):
                record = store.records.get(fit.key)
                if record is None:
                    continue
                # This converts the values to plain ones that JSON can hold.
                settings = describe_setting(point.settings)
                rows.append(
                    {
                        **settings,
                        **_cell_values(cell),
                        "point": point_number,
                        "inner_split": inner_split,
                        # The protocol `paper`, that of the papers that rnbench reproduces, has no inner
                        # cross-validation, and chooses on the test rows.
                        "selection": "inner splits" if fit.split.inner else "test rows (leaks)",
                        "fit_id": fit.key,
                        "status": record.status,
                        "rmse": record.test_rmse,
                        "chosen": point is best_point,
                        "settings": json.dumps(settings),
                    }
                )
    columns = [*_CELL_COLUMNS, "point", "inner_split", "selection", "fit_id", "status", "rmse", "chosen", "settings"]
    return _table_with_extra_columns(rows, columns)


def _learning_table(plan: Plan, store: Store) -> pa.Table:
    """Return a row for each finished fit of a learning curve."""
    rows = []
    by_build = []
    for cell, point in _best_points(plan, store):
        for fit in point.learning:
            record = store.records.get(fit.key)
            if record is not None:
                rows.append((*cell.label, cell.split, fit.split.builds, fit.key, record.status, record.test_rmse))
                by_build.append(record.by_build)
    table = pd.DataFrame(rows, columns=[*_CELL_COLUMNS, "train_builds", "fit_id", "status", "rmse"])
    return _with_by_build_column(table, by_build)


def _best_points(plan: Plan, store: Store) -> Iterator[tuple[Cell, Point]]:
    """Yield each cell whose best point is known, with that point."""
    errors = store.fit_errors()
    for cell in plan.cells:
        point = cell.best_point(errors)
        if point is not None:
            yield cell, point


def _reported_records(plan: Plan, store: Store) -> Iterator[tuple[Cell, Record]]:
    """Yield each cell whose final fit has finished or failed, with the record of that fit."""
    for cell, point in _best_points(plan, store):
        record = store.records.get(point.final.key)
        if record is not None:
            yield cell, record


def _cell_values(cell: Cell) -> dict[str, Any]:
    return {**cell.label._asdict(), "split": cell.split}


def _spectra(record: Record) -> tuple[Array, Array]:
    """Return the measured and the predicted test spectra, each [rows, lines]."""
    rows = len(record.sample)
    return record.y_true.reshape(rows, -1), record.y_pred.reshape(rows, -1)


def _with_by_build_column(table: pd.DataFrame, by_build: Sequence[Mapping[str, list[float]]]) -> pa.Table:
    """Append the column `by_build`, which holds a struct of lists for each row, or null if the row has no builds."""
    field_types = {"build": pa.list_(pa.int64())}
    for name in dict.fromkeys(name for scores in by_build for name in scores):
        field_types.setdefault(name, pa.list_(pa.float64()))
    column = pa.array([scores or None for scores in by_build], pa.struct(field_types))
    return pa.Table.from_pandas(table, preserve_index=False).append_column(BY_BUILD, column)


def _table_with_extra_columns(rows: list[dict[str, Any]], columns: list[str]) -> pd.DataFrame:
    """Make a table with the given columns, followed by any others that some of the rows have."""
    extra_columns = list(dict.fromkeys(name for row in rows for name in row if name not in columns))
    table = pd.DataFrame(rows, columns=columns + extra_columns)
    for name in extra_columns:
        if table[name].dtype == object:  # A Parquet column has one type, so mixed values become text.
            table[name] = table[name].map(str, na_action="ignore")
    return table
