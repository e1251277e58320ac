"""Conditions of runs and factors of builds: one number or category for each sample."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from rnbench.utils.arrays import Array
from rnbench.utils.errors import InputError
from rnbench.utils.names import key, listed, natural

Role = Literal["condition", "factor"]

_UNITS = {
    **dict.fromkeys(("km/h", "kph", "kmh", "kmph"), "km/h"),
    **dict.fromkeys(("°c", "degc", "c", "℃"), "°C"),
    **dict.fromkeys(("°f", "degf"), "°F"),
    **{
        unit.lower(): unit
        for unit in ("mph", "m/s", "bar", "psi", "kPa", "kg", "g", "mm", "in", "rpm", "Hz", "Nm", "%")
    },
}
_LABEL = re.compile(r"(.+?)\s*[\[(]([^][()]*)[])]")
_AMOUNT = re.compile(r"([-+]?(?:\d+[.,]?\d*|[.,]\d+)(?:e[-+]?\d+)?)\s*(.*)", re.IGNORECASE)
_BLANKS = ("", "nan", "<na>", "nat", "n/a", "#n/a", "-", "?")
_FEW_LEVELS = 4


@dataclass(frozen=True)
class Covariate:
    """A sample's value is a number in `unit`, or its place among the `categories`. NaN means that it is not known."""

    name: str
    role: Role
    unit: str = ""
    categories: tuple[str, ...] = ()

    def shown(self, value: float) -> str:
        if np.isnan(value):
            return "not known"
        return self.categories[int(value)] if self.categories else f"{value:.4g} {self.unit}".strip()

    def typed(self, values: Array) -> list[Any]:
        """Its values as a user would give them: numbers, or categories with None for those not known."""
        if not self.categories:
            return list(values.tolist())
        return [None if np.isnan(value) else self.categories[int(value)] for value in values]

    @property
    def label(self) -> str:
        return f"{self.name} [{self.unit}]" if self.unit else self.name


def parse_covariate(label: str, role: Role, values: Iterable[Any]) -> tuple[Covariate, Array]:
    """From a heading such as "speed [km/h]", and values such as 50, "50 kph" or "rough". Blanks are not known."""
    name, unit = split_label(label)
    texts = ["" if is_blank(value) else str(value).strip() for value in values]
    amounts = {text: amount(text) for text in texts if text}
    if not amounts:
        raise InputError(f"The {role} {name!r} has no value. Fill it in, or leave it out.")
    if words := [text for text, own in amounts.items() if own is None]:
        if len(words) < len(amounts) / 2:
            raise InputError(f"The {role} {name!r} holds numbers, but also {listed(words, 4)}. Give numbers or names.")
        spellings = {key(text): text for text in reversed(texts) if text}
        places = {own: float(place) for place, own in enumerate(sorted(spellings, key=natural))}
        categories = tuple(spellings[own] for own in places)
        return Covariate(name, role, "", categories), np.array([places.get(key(text), np.nan) for text in texts])
    units = {own[1] for own in amounts.values() if own} | {unit}
    if len(units := units - {""}) > 1:
        raise InputError(f"The {role} {name!r} is given in {' and '.join(sorted(units))}. Use one unit.")
    numbers = [own[0] if (own := amounts.get(text)) else np.nan for text in texts]
    return Covariate(name, role, "".join(units)), np.array(numbers)


def split_label(label: str) -> tuple[str, str]:
    """The name and the unit, if any, of a heading such as "speed [kph]"."""
    name, unit = found.groups() if (found := _LABEL.fullmatch(label.strip())) else (label.strip(), "")
    return name, _UNITS.get(unit.lower().replace(" ", ""), unit.strip())


def is_blank(value: Any) -> bool:
    """Whether a value says that it is not known."""
    return value is None or str(value).strip().lower() in _BLANKS


def amount(text: str) -> tuple[float, str] | None:
    """The number and the unit of a text such as "2,3 bar"; None if it is a name."""
    found = _AMOUNT.fullmatch(text.strip().replace("\u2212", "-"))
    if not found or (found[2] and found[2].lower().replace(" ", "") not in _UNITS):
        return None
    return float(found[1].replace(",", ".")), _UNITS.get(found[2].lower().replace(" ", ""), "")


def set_points(covariate: Covariate, values: Array, build: Array) -> Array:
    """The values that it was set to, in order; none if it was merely logged, as a temperature is.

    A number counts as set if its values lie in tight clusters that are few, or that most builds were driven at.
    """
    known = ~np.isnan(values)
    values, build, distinct = values[known], build[known], np.unique(values[known])
    if covariate.categories or len(distinct) < 2:
        return distinct
    gaps, builds = np.diff(distinct), len(np.unique(build))
    for least_gap in (0.0, gaps.max() / 4):
        starts = distinct[np.r_[True, gaps > least_gap]]
        cluster = np.searchsorted(starts, values, side="right") - 1
        visits = len(set(zip(cluster.tolist(), build.tolist(), strict=True)))
        if visits >= len(starts) * (min(2, builds) if len(starts) <= _FEW_LEVELS else max(2, builds / 2)):
            own = [values[cluster == index] for index in range(len(starts))]
            if max(map(np.ptp, own)) < gaps[gaps > least_gap].min() / 2:
                return np.array(list(map(np.median, own)))
    return distinct[:0]


def shared_categories(values: Array, build: Array) -> Array:
    """The categories among these values. There are none to learn from if most runs' is that of their build alone."""
    known = ~np.isnan(values)
    categories, place = np.unique(values[known], return_inverse=True)
    builds = np.bincount([own for own, _ in set(zip(place.tolist(), build[known].tolist(), strict=True))] or [0])
    return categories if 2 * np.sum(builds[place] > 1) >= len(place) else categories[:0]


def nearest(values: Array, points: Array) -> Array:
    """Each value's nearest point. One that is not known stays so."""
    return np.where(np.isnan(values), np.nan, points[np.abs(values[:, None] - points).argmin(axis=1)])


def combinations(columns: Sequence[Array], rows: int) -> Array:
    """A label for each row, shared by rows that agree in all of these columns."""
    table = np.nan_to_num(np.reshape(columns, (len(columns), rows)).T, nan=np.inf)
    return np.unique(table, axis=0, return_inverse=True)[1] if len(columns) else np.zeros(rows, dtype=int)
