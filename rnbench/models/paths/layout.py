"""Which paths there are: each is one sensor's motion, times the stiffness of one part that it loads, or alone."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from rnbench.data import Array, Channel, Dataset
from rnbench.data.measurement_points import direction, is_at, point_name

NO_RUNS = "no training run has cross-spectra with the target"
OTHER = -1  # the owner of what passes a part's sensor by some other way
_ATTACHMENT = 1e7  # N/m: a usual design target for the body where a part is bolted to it
_LEAST_YIELDING = 0.1  # a body is designed to be up to ten times as stiff as its bushes, however soft those are
_MOST_SENSORS, _MOST_OTHERS = 24, 6  # if no part names any; and beside those that are named
_MOST_PRODUCTS = 4_000_000  # lines x paths x paths


class _Path(NamedTuple):
    sensor: int
    owner: int
    tables: list[int]


@dataclass(frozen=True)
class Layout:
    """Places are those among the inputs."""

    sensors: Array  # their places
    sensor: Array  # [paths]: each path's, among the sensors
    owner: Array  # [paths]: the place of its part's first table, or of its point's first sensor; or else OTHER
    tables: Array  # [paths, inputs]: weights that average the tables of its part. They are zero without a part
    linear: Array  # [inputs]: which tables are not in dB
    usual: Array  # [paths, lines]: the level of those tables in the mean training build
    yielding: Array  # [paths, lines]: that build's stiffness over the body's, which is in series with it

    @classmethod
    def of(cls, train: Dataset, sensors: Array, with_parts: bool = True) -> Self:
        paths = list(_through_parts(train, sensors)) if with_parts else []
        loaded, points = {path.sensor for path in paths}, dict[str, int]()
        for sensor, place in enumerate(sensors.tolist()):
            owner = OTHER if sensor in loaded else points.setdefault(owner_name(train.channels[place]), place)
            paths.append(_Path(sensor, owner, []))
        tables, yielding = np.zeros((len(paths), len(train.channels))), np.zeros((len(paths), len(train.freq)))
        for weights, path in zip(tables, paths, strict=True):
            weights[path.tables] = 1 / max(len(path.tables), 1)
        linear = np.array(
            [bool(used) and not train.holds_levels(index) for index, used in enumerate(tables.sum(axis=0))]
        )
        usual = tables @ _levels(train.X, linear).mean(axis=0)
        for index, path in enumerate(paths):
            if path.tables:
                yielding[index] = _yielding(train.channels[path.tables[0]], usual[index], train.freq)
        by_path = np.array([(path.sensor, path.owner) for path in paths])
        return cls(sensors, by_path[:, 0], by_path[:, 1], tables, linear, usual, yielding)

    @classmethod
    def within_limits(cls, train: Dataset, sensors: Array) -> Self:
        """With as many of the `sensors`, which come best first, as time and memory allow."""
        layout = cls.of(train, sensors)
        counts = np.bincount(layout.sensor).cumsum()
        kept = max(1, np.count_nonzero(counts**2 * len(train.freq) <= _MOST_PRODUCTS))
        named = sum(is_at(train.channels[place], named_points(train)) for place in sensors)
        return cls.of(train, np.sort(sensors[: min(kept, named + _MOST_OTHERS if named else _MOST_SENSORS)]))

    @property
    def has_part(self) -> Array:
        return np.asarray(self.tables.any(axis=1))

    @property
    def gathering(self) -> Array:
        """`[paths, sensors]`: sums the paths of each sensor."""
        return np.eye(len(self.sensors))[self.sensor]

    def stiffness(self, X: Array) -> Array:
        """What each path passes beside that of the mean build, `[..., lines, paths]`, for `X[..., inputs, lines]`."""
        ratio = 10 ** ((self.tables @ _levels(X, self.linear) - self.usual).clip(-60, 60) / 20)
        return np.asarray(ratio * (1 + self.yielding) / (1 + self.yielding * ratio)).mT


def owner_name(channel: Channel) -> str:
    """What to call the paths through a table's part, or from the point of a sensor that loads no part."""
    return channel.part or (channel.name if channel.is_design else point_name(channel.name))


def named_points(samples: Dataset) -> list[str]:
    return list(dict.fromkeys(name for channel in samples.channels for name in channel.at))


def usable(train: Dataset) -> tuple[Array, Array]:
    """The rows to learn the target's paths from, and the places of the sensors that all of them have, best first.

    A sensor that loads a part is worth the loss of some rows, and any other is not.
    """
    cross = train.cross
    if cross is None or not len(rows := np.flatnonzero(cross.heard[:, 0] & cross.recorded.any(axis=1))):
        return np.empty(0, dtype=int), np.empty(0, dtype=int)
    there, names = cross.recorded[rows], named_points(train)
    named = np.array([is_at(train.channels[place], names) or not names for place in cross.channels])
    kept = np.ones(len(rows), dtype=bool)
    for place in np.argsort(-there.sum(axis=0), kind="stable"):
        if (named[place] or not named.any()) and 2 * np.sum(kept & there[:, place]) >= len(rows):
            kept &= there[:, place]
    coherence = np.mean(np.abs(cross.with_targets[rows[kept], 0]) ** 2, axis=(0, 1))
    best = np.lexsort((-coherence, ~named))
    return rows[kept], cross.channels[best[np.all(there[kept][:, best], axis=0)]]


def _through_parts(train: Dataset, sensors: Array) -> Iterator[_Path]:
    """If a part does not say which sensors load it, any may, and the fit must find out.

    A sensor meets the part's tables along its own axis, or else their mean.
    """
    channels, owners = train.channels, dict[str, int]()
    found: dict[tuple[int, str], list[int]] = {}  # a stiffness and a damping act side by side, and so count as two
    for index, channel in enumerate(channels):
        if channel.is_design and (train.holds_levels(index) or (train.X[:, index] > 0).all()):
            found.setdefault((owners.setdefault(owner_name(channel), index), channel.measures), []).append(index)
    for (owner, _), tables in found.items():
        at = [name for index in tables for name in channels[index].at]
        for sensor, channel in enumerate(channels[place] for place in sensors):
            if not at or is_at(channel, at):
                axis = direction(channel.name)[1]
                along = [index for index in tables if axis and direction(channels[index].name)[1] == axis]
                yield _Path(sensor, owner, along or tables)


def _levels(X: Array, linear: Array) -> Array:
    levels = X.copy()
    levels[..., linear, :] = 20 * np.log10(X[..., linear, :].clip(1e-300))
    return levels


def _yielding(table: Channel, level: Array, freq: Array) -> Array:
    unit = table.parsed_unit
    if unit.quantity != table.measures:
        return np.full_like(level, _LEAST_YIELDING)
    stiffness = unit.size * 10 ** (level / 20) * (2 * np.pi * freq if unit.quantity == "damping" else 1)
    return np.asarray(np.clip(stiffness / _ATTACHMENT, _LEAST_YIELDING, 1.0))
