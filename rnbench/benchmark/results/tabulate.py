"""From a plan and its stored fits to the tables of a results folder."""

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
from rnbench.benchmark.results.records import Record
from rnbench.benchmark.results.store import Store
from rnbench.benchmark.results.tables import BY_BUILD
from rnbench.registry.descriptions import described
from rnbench.utils.errors import InputError

_CELL = [*Label._fields, "split"]
_COUNTS = ["parameters", "train_rows", "train_builds", "test_builds", "steps"]
_ABOUT_FIT = ["status", *_COUNTS, "train_seconds", "finished_at"]


def write_scores(folder: Path, plan: Plan, store: Store) -> None:
    metrics = [metric.name for metric in metrics_for(samples.schema for samples in plan.datasets.values())]
    rows, by_build = [], []
    for cell, record in _finished(plan, store):
        about = {"fit_id": record.fit_id, **_place(cell), **{name: getattr(record, name) for name in _ABOUT_FIT}}
        for part, scores in (record.scores or {"train": {}, "test": {}}).items():
            own = _plugin_scores(plan, cell, record) if part == "test" and record.ok else {}
            rows.append({**own, **about, "part": part, **scores})
            by_build.append(record.by_build if part == "test" else {})
    columns = list(dict.fromkeys(["fit_id", *_CELL, "part", *_ABOUT_FIT, *metrics, "mean_rmse", DESIGN_RMSE]))
    parquet.write(folder / "scores.parquet", _with_builds(pd.DataFrame(rows, columns=columns), by_build))


def write_tables(folder: Path, plan: Plan, store: Store) -> None:
    write_scores(folder, plan, store)
    good = [(cell, record) for cell, record in _finished(plan, store) if record.ok]
    _write_test_rows(folder, plan, good)
    curves = [(*cell.label, cell.split, *curve) for cell, record in good for curve in record.curves.items()]
    parquet.write(folder / "curves.parquet", pd.DataFrame(curves, columns=[*_CELL, "name", "values"]))
    parquet.write(folder / "grid.parquet", _grid(plan, store))
    parquet.write(folder / "learning.parquet", _learning(plan, store))


def _with_builds(table: pd.DataFrame, by_build: Sequence[Mapping[str, list[float]]]) -> pa.Table:
    """Append the column `by_build`, which holds a struct of lists for each row, or null if the row has no builds."""
    names = dict.fromkeys(name for scores in [{"build": []}, *by_build] for name in scores)
    kind = pa.struct({name: pa.list_(pa.int64() if name == "build" else pa.float64()) for name in names})
    column = pa.array([scores or None for scores in by_build], kind)
    return pa.Table.from_pandas(table, preserve_index=False).append_column(BY_BUILD, column)


def _learning(plan: Plan, store: Store) -> pa.Table:
    rows = []
    by_build = []
    for cell, point in _chosen(plan, store):
        for fit in point.learning:
            record = store.records.get(fit.key)
            if record is not None:
                rows.append((*cell.label, cell.split, fit.split.builds, fit.key, record.status, record.test_rmse))
                by_build.append(record.by_build)
    return _with_builds(pd.DataFrame(rows, columns=[*_CELL, "train_builds", "fit_id", "status", "rmse"]), by_build)


def _write_test_rows(folder: Path, plan: Plan, good: list[tuple[Cell, Record]]) -> None:
    breakdowns = {samples.name: breakdown.Breakdown(samples) for samples in plan.datasets.values()}
    cells = {(cell.label.dataset, cell.label.protocol): cell for cell, record in good if record.by_build}
    build_numbers = {key: _build_numbers(plan, cell) for key, cell in cells.items()}
    predictions = []
    errors = []
    errors_by_build = []
    for cell, record in good:
        place = _place(cell)
        dataset_breakdown = breakdowns[cell.label.dataset]
        y_true, y_pred = _spectra(record)
        columns = {"sample": record.sample, "group": record.group, "y_true": y_true, "y_pred": y_pred}
        columns |= dataset_breakdown.labels(record)
        predictions += [place | dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
        numbers = build_numbers.get((cell.label.dataset, cell.label.protocol))
        build = None if numbers is None else np.array([numbers[sample] for sample in record.sample])
        for row, by_build in dataset_breakdown.errors(record, build):
            errors.append((*place.values(), *row))
            errors_by_build.append(by_build)
    fixed = [*_CELL, "sample", "group", "y_true", "y_pred", "target"]
    parquet.write(folder / "predictions.parquet", _with_varied(predictions, fixed))
    table = pd.DataFrame(errors, columns=[*_CELL, *breakdown.COLUMNS])
    parquet.write(folder / "breakdown.parquet", _with_builds(table, errors_by_build))


def _build_numbers(plan: Plan, cell: Cell) -> dict[str, int]:
    """Return the number of each sample's build under a cell's protocol, by the sample's name, as in the scores."""
    fit = cell.points[0].final
    samples = plan.datasets[fit.data]
    _, numbers = np.unique(fit.protocol.units(samples), return_inverse=True)
    return dict(zip(samples.sample.tolist(), numbers.tolist(), strict=True))


def _place(cell: Cell) -> dict[str, Any]:
    return {**cell.label._asdict(), "split": cell.split}


def _spectra(record: Record) -> list[Any]:
    return [spectra.reshape(len(record.sample), -1) for spectra in (record.y_true, record.y_pred)]


def _chosen(plan: Plan, store: Store) -> Iterator[tuple[Cell, Point]]:
    outcomes = store.outcomes()
    return ((cell, point) for cell in plan.cells if (point := cell.choice(outcomes)))


def _finished(plan: Plan, store: Store) -> Iterator[tuple[Cell, Record]]:
    return ((cell, record) for cell, point in _chosen(plan, store) if (record := store.records.get(point.final.key)))


def _plugin_scores(plan: Plan, cell: Cell, record: Record) -> dict[str, float]:
    """Users' metrics come from the stored test predictions, so that adding one trains nothing."""
    metrics = [metric for metric in registry.registered(registry.Metric) if not metric.built_in]
    y_true, y_pred = _spectra(record)
    try:
        return score(metrics, y_true, y_pred, plan.datasets[cell.points[0].final.data].schema, target=record.target)
    except InputError as error:
        raise InputError(f"{error}. The fits are stored.") from error


def _grid(plan: Plan, store: Store) -> pd.DataFrame:
    fixed = [*_CELL, "point", "inner_split", "selection", "fit_id", "status", "rmse", "chosen", "settings"]
    rows, outcomes = [], store.outcomes()
    for cell in plan.cells:
        choice = cell.choice(outcomes)
        for number, point in enumerate(cell.points):
            for inner, fit in enumerate(point.trials):
                if record := store.records.get(fit.key):
                    selection = "inner splits" if fit.split.inner else "test rows (leaks)"
                    values = (
                        *cell.label,
                        cell.split,
                        number,
                        inner,
                        selection,
                        fit.key,
                        record.status,
                        record.test_rmse,
                    )
                    row = dict(
                        zip(fixed, (*values, point is choice, json.dumps(described(point.settings))), strict=True)
                    )
                    rows.append(described(point.settings) | row)
    return _with_varied(rows, fixed)


def _with_varied(rows: list[dict[str, Any]], fixed: list[str]) -> pd.DataFrame:
    """The `fixed` columns, and then any that only some rows have."""
    varied = list(dict.fromkeys(name for row in rows for name in row if name not in fixed))
    table = pd.DataFrame(rows, columns=fixed + varied)
    for name in varied:
        if table[name].dtype == object:  # a Parquet column has one type
            table[name] = table[name].map(str, na_action="ignore")
    return table
