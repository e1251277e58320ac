"""Breaks a fit's test error down by target and by operating condition, for breakdown.parquet.

A fit is one model trained on one train/test split, and its record holds a row for each test sample and target. A target
is a response channel, such as a microphone. A condition is a covariate such as speed or road. A build is one
configuration of the vehicle. `mean_rmse` is the error of predicting the training mean. A sample is one measurement of a
build. `Dataset.covariates`, [samples, covariates], holds each sample's conditions and design factors as numbers, and
`Dataset.group` holds the name of its build.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from rnbench.benchmark.results.records import Record
from rnbench.data import Array, Dataset
from rnbench.data.covariates import set_points, snap_to_nearest

# `by` is "target" or a condition's name, `value` is the target's name or the level, and `rows` counts the test rows.
COLUMNS = ["by", "value", "rows", "rmse", "mean_rmse"]
BY_TARGET = "target"

# The middle of each third of a distribution.
_TERCILE_MIDDLES = [1 / 6, 1 / 2, 5 / 6]
# The fixed columns of predictions.parquet. A condition of the same name gets a prefix.
_RESERVED_NAMES = {"suite", "dataset", "protocol", "model", "variant", "split", "sample", "group", BY_TARGET}
_RESERVED_NAMES |= {"y_true", "y_pred"}


class Breakdown:
    """Groups the test rows of the fits on one dataset.

    A row belongs to the nearest level of each condition. The levels are the condition's set points: the values that it
    was set to, such as 50 and 80 km/h. A condition that was only logged, such as the temperature, has no set points,
    and is divided roughly into thirds.
    """

    def __init__(self, dataset: Dataset) -> None:
        self.schema = dataset.schema
        # By covariate index: the levels, and the text that precedes a level in the table.
        self.levels: dict[int, tuple[Array, str]] = {}
        # `conditions` holds the indices of the covariates that are operating conditions.
        for index in self.schema.conditions:
            values = dataset.covariates[:, index]
            levels = set_points(self.schema.covariates[index], values, dataset.group)
            if len(levels) > 1:
                self.levels[index] = (levels, "")
            elif len(levels) == 0:
                self.levels[index] = (np.unique(np.nanquantile(values, _TERCILE_MIDDLES)), "about ")

    def labels(self, record: Record) -> dict[str, list[Any]]:
        """Return the target and each condition of every test row, by the name of its column."""
        labels: dict[str, list[Any]] = {BY_TARGET: [self.schema.targets[index].name for index in record.target]}
        covariates = self._covariates(record)
        for index in self.schema.conditions:
            # `decode` turns the index of a category into its name, and leaves numbers as they are.
            labels[self._column_name(index)] = self.schema.covariates[index].decode(covariates[:, index])
        return labels

    def errors(self, record: Record, build: Array | None) -> Iterator[tuple[tuple[Any, ...], dict[str, list[float]]]]:
        """Yield a fit's errors for each target and each level of a condition.

        There is no row for a dataset's only target, or for a condition with only one set point.

        Args:
            record: A successful fit.
            build: The number of each test row's build, or None if the rows are blends of several builds.

        Yields:
            The values of `COLUMNS`, and the lists `build`, `rmse` and `mean_rmse` of the builds among those rows.
        """
        # The record stores its spectra as flat arrays. This is [rows, lines], and each value of `row_mse` is [rows].
        # Errors are in the target's unit, usually dB, and a line is one frequency.
        squared_errors = ((record.y_pred - record.y_true) ** 2).reshape(len(record.target), -1)
        row_mse = {"rmse": squared_errors.mean(axis=1), "mean_rmse": record.mean_mse}
        for by, value, in_group in self._groups(record):
            if not in_group.any():
                yield (by, value, 0, np.nan, np.nan), {}
                continue
            errors = [np.sqrt(np.mean(mse[in_group])) for mse in row_mse.values()]
            by_build = {}
            if build is not None:
                numbers, build_index, counts = np.unique(build[in_group], return_inverse=True, return_counts=True)
                by_build["build"] = numbers.tolist()
                for name, mse in row_mse.items():
                    by_build[name] = np.sqrt(np.bincount(build_index, mse[in_group]) / counts).tolist()
            yield (by, value, int(in_group.sum()), *errors), by_build

    def _groups(self, record: Record) -> Iterator[tuple[str, str, Array]]:
        """Yield what each group is defined by, its value as text, and a mask of its test rows."""
        if len(self.schema.targets) > 1:
            for index, target in enumerate(self.schema.targets):
                yield BY_TARGET, target.name, record.target == index
        for index, (levels, prefix) in self.levels.items():
            row_levels = snap_to_nearest(self._covariates(record)[:, index], levels)
            for level in levels:
                value = prefix + self.schema.covariates[index].format_value(level)
                yield self._column_name(index), value, row_levels == level

    def _covariates(self, record: Record) -> Array:
        """Return the covariates of the test rows, [rows, covariates]."""
        return record.covariates.reshape(len(record.target), len(self.schema.covariates))

    def _column_name(self, index: int) -> str:
        name = self.schema.covariates[index].name
        return f"condition {name}" if name in _RESERVED_NAMES else name
