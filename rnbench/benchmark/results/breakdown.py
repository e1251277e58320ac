"""A fit's test rows by their target and conditions."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from rnbench.benchmark.results.records import Record
from rnbench.data import Array, Dataset
from rnbench.data.covariates import nearest, set_points

COLUMNS = ["by", "value", "rows", "rmse", "mean_rmse"]
BY_TARGET = "target"


class Breakdown:
    """Of the fits on one dataset. A condition that was logged and not set is divided into thirds."""

    def __init__(self, samples: Dataset) -> None:
        self.schema, self.points = samples.schema, dict[int, tuple[Array, str]]()
        for index in samples.schema.conditions:
            values = samples.covariates[:, index]
            if len(points := set_points(samples.schema.covariates[index], values, samples.group)) > 1:
                self.points[index] = points, ""
            elif not len(points):
                self.points[index] = np.unique(np.nanquantile(values, [1 / 6, 1 / 2, 5 / 6])), "about "

    def labels(self, record: Record) -> dict[str, list[Any]]:
        """The target and each condition of every test row, by the name of its column."""
        labels, values = {BY_TARGET: [self.schema.targets[index].name for index in record.target]}, self._values(record)
        return labels | {self._column(i): self.schema.covariates[i].typed(values[i]) for i in self.schema.conditions}

    def errors(self, record: Record, build: Array | None) -> Iterator[tuple[tuple[Any, ...], dict[str, list[float]]]]:
        """Yield a fit's errors for each target and each value of a condition. A single one is not broken down.

        Args:
            record: A successful fit.
            build: The number of each test row's build, or None if the rows are blends of several builds.

        Yields:
            The values of `COLUMNS`, and the lists `build`, `rmse` and `mean_rmse` of the builds among those rows.
        """
        groups = []
        if len(self.schema.targets) > 1:
            groups += [(BY_TARGET, each.name, record.target == index) for index, each in enumerate(self.schema.targets)]
        for index, (points, roughly) in self.points.items():
            own, shown = nearest(self._values(record)[index], points), self.schema.covariates[index].shown
            groups += [(self._column(index), roughly + shown(point), own == point) for point in points]
        model_mse = ((record.y_pred - record.y_true) ** 2).reshape(len(record.target), -1).mean(axis=1)
        row_mse = {"rmse": model_mse, "mean_rmse": record.mean_mse}
        for by, value, rows in groups:
            errors = (np.sqrt(np.mean(mse[rows])) if rows.any() else np.nan for mse in row_mse.values())
            by_build = {}
            if build is not None and rows.any():
                numbers, position, counts = np.unique(build[rows], return_inverse=True, return_counts=True)
                by_build["build"] = numbers.tolist()
                for name, mse in row_mse.items():
                    by_build[name] = np.sqrt(np.bincount(position, mse[rows]) / counts).tolist()
            yield (by, value, int(rows.sum()), *errors), by_build

    def _values(self, record: Record) -> Array:
        return record.covariates.reshape(len(record.target), len(self.schema.covariates)).T

    def _column(self, index: int) -> str:
        name = self.schema.covariates[index].name
        taken = ("suite", "dataset", "protocol", "model", "variant", "split", "sample", "group", BY_TARGET)
        return f"condition {name}" if name in (*taken, "y_true", "y_pred") else name
