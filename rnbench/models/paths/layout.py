"""Decides which transfer paths exist, and computes the stiffness of each path in a build.

A sensor is an input channel that measures motion. A table is an input channel that holds a part's stiffness or damping
against frequency. A sensor loads a part if its motion deforms that part, which the user can state in the table's `at`.

Each pair of a sensor and a part that it loads is a path. Each sensor also has one path without a part, for whatever
follows its motion by other routes. The owner of a path is what its contribution is reported under.

A row is one run (measurement) of a build, which is a vehicle with one set of parts. A line is one frequency, and the
target is the channel to predict, usually a microphone. The mean build has the average tables of the training rows.
`train.X` holds the inputs [rows, inputs, lines]. A channel `is_design` if it is a table, and its `measures` is its
quantity, such as "stiffness". `train.holds_levels(index)` says whether an input is in dB. A measurement point is the
place that the axes of one accelerometer share. `is_at(channel, names)` says whether one of the names refers to a
sensor, to its point or to its `part`. `Stored` gives the key under which model files hold a field.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Annotated, NamedTuple, Self

import numpy as np

from rnbench.data import Array, Channel, Dataset
from rnbench.data.measurement_points import is_at, parse_direction, point_name
from rnbench.utils.states import Stored

NO_CROSS_SPECTRA_MESSAGE = "no training run has cross-spectra with the target"
# The owner of the path without a part, for a sensor that does load parts.
OTHER_PATHS_OWNER = -1

# A usual design target for the stiffness of the body where a part is bolted to it.
_BODY_STIFFNESS_N_PER_M = 1e7
# Limits of a part's stiffness divided by the body's. A body is designed to be up to ten times as stiff as its bushes,
# however soft those are, and is taken to be at least as stiff as the part.
_MIN_PART_TO_BODY_STIFFNESS = 0.1
_MAX_PART_TO_BODY_STIFFNESS = 1.0
# A table's difference from the mean build is clipped to this, which keeps the stiffness finite.
_MAX_STIFFNESS_CHANGE_DB = 60
# Limits on the number of sensors, which bound the time. The first applies if no table's `at` names any of them.
# Otherwise the named sensors are used, together with at most the second number of others.
_MAX_SENSORS = 24
_MAX_UNNAMED_SENSORS = 6
# The limit on lines x paths x paths. The normal equations hold this many complex numbers, which is 64 MB.
_MAX_GRAM_ENTRIES = 4_000_000


class _Path(NamedTuple):
    """One path, with its sensor and owner as in `Layout`, and the input indices of its tables."""

    sensor: int
    owner: int
    tables: list[int]


@dataclass(frozen=True)
class Layout:
    """The paths of a model.

    Attributes:
        sensors: The index of each sensor among the inputs, [sensors].
        path_sensor: The index of each path's sensor in `sensors`, [paths].
        owner: For each path, the input index of its part's first table, [paths]. A sensor that loads no part belongs
            to its measurement point, and has the index of that point's first sensor. The remaining paths have
            `OTHER_PATHS_OWNER`.
        table_weights: Weights that average the tables of each path, [paths, inputs]. They are zero without a part.
        is_linear_table: Whether each input is a table that is not in dB, [inputs].
        mean_table_level: The level of each path's tables in the mean training build, in dB, [paths, lines].
        part_to_body_stiffness: The part's stiffness in that build divided by the body's, [paths, lines]. It is zero
            without a part.
    """

    sensors: Array
    path_sensor: Annotated[Array, Stored("sensor")]
    owner: Array
    table_weights: Annotated[Array, Stored("tables")]
    is_linear_table: Annotated[Array, Stored("linear")]
    mean_table_level: Annotated[Array, Stored("usual")]
    part_to_body_stiffness: Annotated[Array, Stored("yielding")]

    @classmethod
    def for_sensors(cls, train: Dataset, sensors: Array, with_parts: bool = True) -> Self:
        """List the paths of these sensors.

        Args:
            train: The training runs, without missing spectra.
            sensors: The indices of the sensors among the inputs.
            with_parts: Whether paths run through parts. If not, each sensor has one path, as in operational transfer
                path analysis.
        """
        paths = list(_paths_through_parts(train, sensors)) if with_parts else []
        paths += _paths_without_parts(train, sensors, loading_sensors={path.sensor for path in paths})

        table_weights = np.zeros((len(paths), len(train.channels)))
        for index, path in enumerate(paths):
            if path.tables:
                table_weights[index, path.tables] = 1 / len(path.tables)
        is_linear_table = np.zeros(len(train.channels), dtype=bool)
        for table in np.flatnonzero(table_weights.any(axis=0)).tolist():
            is_linear_table[table] = not train.holds_levels(table)
        mean_table_level = table_weights @ _tables_in_db(train.X, is_linear_table).mean(axis=0)

        part_to_body = np.zeros((len(paths), len(train.freq)))
        for index, path in enumerate(paths):
            if path.tables:
                first_table = train.channels[path.tables[0]]
                part_to_body[index] = _part_to_body_stiffness(first_table, mean_table_level[index], train.freq)
        path_sensor = np.array([path.sensor for path in paths])
        owner = np.array([path.owner for path in paths])
        return cls(sensors, path_sensor, owner, table_weights, is_linear_table, mean_table_level, part_to_body)

    @classmethod
    def within_limits(cls, train: Dataset, sensors: Array) -> Self:
        """List the paths of as many sensors as time and memory allow. The `sensors` must be ordered best first."""
        # Entry n is the number of paths of the first n + 1 sensors. Both limits below count sensors.
        cumulative_paths = np.bincount(cls.for_sensors(train, sensors).path_sensor).cumsum()
        memory_limit = max(1, np.count_nonzero(cumulative_paths**2 * len(train.freq) <= _MAX_GRAM_ENTRIES))
        points = _points_that_load_parts(train)
        named_count = sum(is_at(train.channels[index], points) for index in sensors)
        time_limit = named_count + _MAX_UNNAMED_SENSORS if named_count else _MAX_SENSORS
        return cls.for_sensors(train, np.sort(sensors[: min(memory_limit, time_limit)]))

    @property
    def has_part(self) -> Array:
        """Whether each path runs through a part, [paths]."""
        return np.asarray(self.table_weights.any(axis=1))

    @property
    def sum_by_sensor(self) -> Array:
        """The matrix of zeros and ones that adds up the paths of each sensor, [paths, sensors]."""
        return np.eye(len(self.sensors))[self.path_sensor]

    def take_paths(self, paths: Array) -> Self:
        """Return the layout of the paths with these indices."""
        return replace(
            self,
            path_sensor=self.path_sensor[paths],
            owner=self.owner[paths],
            table_weights=self.table_weights[paths],
            mean_table_level=self.mean_table_level[paths],
            part_to_body_stiffness=self.part_to_body_stiffness[paths],
        )

    def relative_stiffness(self, inputs: Array) -> Array:
        """Return each path's stiffness relative to the mean training build. It is 1 for a path without a part.

        The part and the body are springs in series. If the part is r times as stiff as in the mean build, where it has
        q times the body's stiffness, then the two together are r (1 + q) / (1 + q r) times as stiff.

        Args:
            inputs: The input spectra in their units, [..., inputs, lines].

        Returns:
            The ratios, [..., lines, paths].
        """
        change_db = self.table_weights @ _tables_in_db(inputs, self.is_linear_table) - self.mean_table_level
        ratio = 10 ** (change_db.clip(-_MAX_STIFFNESS_CHANGE_DB, _MAX_STIFFNESS_CHANGE_DB) / 20)
        return np.asarray(ratio * (1 + self.part_to_body_stiffness) / (1 + self.part_to_body_stiffness * ratio)).mT


def owner_name(channel: Channel) -> str:
    """Return the name under which paths are reported: the part of a table, or the measurement point of a sensor."""
    if channel.part:
        return channel.part
    return channel.name if channel.is_design else point_name(channel.name)


def usable_rows_and_sensors(train: Dataset) -> tuple[Array, Array]:
    """Choose the training rows and the sensors, so that every chosen row has the cross-spectra of every chosen sensor.

    A sensor that loads a part is worth the loss of rows, as long as half of them remain. Any other sensor is not.

    Returns:
        The indices of the rows, and the indices of the sensors among the inputs. Sensors that load parts come first,
        and within each group those most coherent with the target. Both are empty if no row has cross-spectra with it.
    """
    cross = train.cross
    nothing = (np.empty(0, dtype=int), np.empty(0, dtype=int))
    if cross is None:
        return nothing
    # `heard` [rows, targets] says whether the target has cross-spectra in a row, and `recorded` [rows, channels] says
    # so for each of the inputs `cross.channels`.
    rows = np.flatnonzero(cross.heard[:, 0] & cross.recorded.any(axis=1))
    if not len(rows):
        return nothing

    is_recorded = cross.recorded[rows]
    points = _points_that_load_parts(train)
    loads_part = np.array([is_at(train.channels[index], points) for index in cross.channels])
    if not loads_part.any():  # if no table names any of these sensors, each of them may load a part
        loads_part[:] = True
    is_row_kept = np.ones(len(rows), dtype=bool)
    most_recorded_first = np.argsort(-is_recorded.sum(axis=0), kind="stable")
    for sensor in most_recorded_first:
        remaining = is_row_kept & is_recorded[:, sensor]
        if loads_part[sensor] and 2 * remaining.sum() >= len(rows):
            is_row_kept = remaining

    # `with_targets` holds the complex coherencies [rows, targets, lines, channels]. The mean is over rows and lines.
    coherence = np.mean(np.abs(cross.with_targets[rows[is_row_kept], 0]) ** 2, axis=(0, 1))
    # `lexsort` sorts by its last key first.
    best_first = np.lexsort((-coherence, ~loads_part))
    is_in_every_row = np.all(is_recorded[is_row_kept], axis=0)
    return rows[is_row_kept], cross.channels[best_first[is_in_every_row[best_first]]]


def _points_that_load_parts(dataset: Dataset) -> list[str]:
    """Return the distinct names of sensors and measurement points in the `at` of all tables."""
    return list(dict.fromkeys(name for channel in dataset.channels for name in channel.at))


def _paths_through_parts(train: Dataset, sensors: Array) -> Iterator[_Path]:
    """Yield a path for each pair of a part and a sensor that loads it.

    If a part does not say which sensors load it, any may, and the fit must find out. A path uses the part's tables
    along the sensor's axis, or all of them if none has that axis.
    """
    channels = train.channels
    for (owner, _), tables in _tables_by_part(train).items():
        points = [name for table in tables for name in channels[table].at]
        for sensor, input_index in enumerate(sensors):
            if points and not is_at(channels[input_index], points):
                continue
            axis = _axis(channels[input_index])
            tables_along_axis = [table for table in tables if axis and _axis(channels[table]) == axis]
            yield _Path(sensor, owner, tables_along_axis or tables)


def _tables_by_part(train: Dataset) -> dict[tuple[int, str], list[int]]:
    """Group the tables that are in dB or positive, by their owner and their quantity.

    Any other table has no level in dB, and is left out. The owner is the input index of the part's first table. A
    part's stiffness and its damping act in parallel, so they make separate paths.
    """
    first_table_of_part: dict[str, int] = {}
    tables: dict[tuple[int, str], list[int]] = {}
    for index, channel in enumerate(train.channels):
        if channel.is_design and (train.holds_levels(index) or (train.X[:, index] > 0).all()):
            owner = first_table_of_part.setdefault(owner_name(channel), index)
            tables.setdefault((owner, channel.measures), []).append(index)
    return tables


def _paths_without_parts(train: Dataset, sensors: Array, loading_sensors: set[int]) -> Iterator[_Path]:
    """Yield one path without a part for each sensor. `loading_sensors` are those that also have paths through parts."""
    first_sensor_of_point: dict[str, int] = {}
    for sensor, input_index in enumerate(sensors.tolist()):
        if sensor in loading_sensors:
            owner = OTHER_PATHS_OWNER
        else:
            owner = first_sensor_of_point.setdefault(owner_name(train.channels[input_index]), input_index)
        yield _Path(sensor, owner, tables=[])


def _axis(channel: Channel) -> str:
    """Return the axis in the channel's name: "x", "y", "z", or "" if it has none."""
    return parse_direction(channel.name)[1]


def _tables_in_db(inputs: Array, is_linear_table: Array) -> Array:
    """Return a copy of `inputs` [..., inputs, lines], with the linear tables converted to dB."""
    levels = inputs.copy()
    # The lower limit keeps the logarithm finite if a new build has a value of zero.
    levels[..., is_linear_table, :] = 20 * np.log10(inputs[..., is_linear_table, :].clip(1e-300))
    return levels


def _part_to_body_stiffness(table: Channel, level: Array, freq: Array) -> Array:
    """Return a part's stiffness divided by the body's, [lines], from its table's `level` in dB and `freq` in Hz.

    A damping coefficient c counts as the stiffness 2 pi f c. A table without a physical unit gets the lower limit.
    """
    unit = table.parsed_unit
    if unit.quantity != table.measures:
        return np.full_like(level, _MIN_PART_TO_BODY_STIFFNESS)
    # `size` is what a level of 0 dB, or a linear value of 1, is in SI units.
    stiffness = unit.size * 10 ** (level / 20)
    if unit.quantity == "damping":
        stiffness = stiffness * (2 * np.pi * freq)
    ratio = stiffness / _BODY_STIFFNESS_N_PER_M
    return np.asarray(np.clip(ratio, _MIN_PART_TO_BODY_STIFFNESS, _MAX_PART_TO_BODY_STIFFNESS))
