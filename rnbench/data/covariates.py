"""Covariates: the conditions of runs and the design factors of builds, each with one value for every row.

A condition says how a run was driven, as the speed or the road does. A design factor is a property of a build, such as
its tyre brand. Either is numeric or categorical. This module parses them from users' text, and finds the set points of
a condition: the few values that it was meant to have.

A build is one configuration of a vehicle, and a run or row is one measurement of it. A controlled condition has set
points. A logged condition, such as the temperature, was only recorded and has none.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from rnbench.utils.arrays import Array
from rnbench.utils.errors import InputError
from rnbench.utils.names import join_names, natural_sort_key, normalise_name

Role = Literal["condition", "factor"]

_UNITS_WITH_ONE_SPELLING = ("mph", "m/s", "bar", "psi", "kPa", "kg", "g", "mm", "in", "rpm", "Hz", "Nm", "%")
# The standard spelling of every known unit, by its spellings in lower case.
_UNITS = {
    **dict.fromkeys(("km/h", "kph", "kmh", "kmph"), "km/h"),
    **dict.fromkeys(("°c", "degc", "c", "℃"), "°C"),
    **dict.fromkeys(("°f", "degf"), "°F"),
    **{unit.lower(): unit for unit in _UNITS_WITH_ONE_SPELLING},
}
# A heading such as "speed [km/h]" or "speed (km/h)".
_NAME_AND_UNIT = re.compile(r"(.+?)\s*[\[(]([^][()]*)[])]")
# A value such as "50", "2,3 bar" or "1e3 rpm".
_NUMBER_AND_UNIT = re.compile(r"([-+]?(?:\d+[.,]?\d*|[.,]\d+)(?:e[-+]?\d+)?)\s*(.*)", re.IGNORECASE)
# What people, pandas and Excel write for an unknown value, in lower case.
_BLANKS = ("", "nan", "<na>", "nat", "n/a", "#n/a", "-", "?")
# Up to this many clusters of values count as set points even if few builds were driven at each. A larger number
# would more often mistake a logged condition for a controlled one.
_FEW_SET_POINTS = 4


@dataclass(frozen=True)
class Covariate:
    """The description of a condition or a design factor.

    Its values are stored as floats: a number in `unit`, or an index into `categories`. NaN means unknown.

    Attributes:
        name: Its name, such as "speed".
        role: Whether it is a condition of a run or a design factor of a build.
        unit: The unit of a numeric covariate. It may be empty.
        categories: The names of a categorical covariate's values. It is empty for a numeric covariate.
    """

    name: str
    role: Role
    unit: str = ""
    categories: tuple[str, ...] = ()

    @property
    def label(self) -> str:
        """Its name and unit as a heading, such as "speed [km/h]"."""
        return f"{self.name} [{self.unit}]" if self.unit else self.name

    def format_value(self, value: float) -> str:
        """Format a stored value for a message, as in "50 km/h" or "rough"."""
        if np.isnan(value):
            return "not known"
        if self.categories:
            return self.categories[int(value)]
        return f"{value:.4g} {self.unit}".strip()

    def decode(self, values: Array) -> list[Any]:
        """Convert stored values to what a user would give: numbers, or category names with None for unknown ones."""
        if not self.categories:
            return list(values.tolist())
        return [None if np.isnan(value) else self.categories[int(value)] for value in values]


def parse_covariate(label: str, role: Role, values: Iterable[Any]) -> tuple[Covariate, Array]:
    """Parse a column of conditions or design factors.

    Args:
        label: Its heading, such as "speed [km/h]".
        role: Whether it is a condition or a design factor.
        values: A value for every row, such as 50, "50 kph" or "rough". Blank values are unknown.

    Returns:
        The covariate, and its values as they are stored, [rows].

    Raises:
        InputError: If the column is empty, mixes units, or holds mostly numbers but also some names.
    """
    name, heading_unit = split_label(label)
    texts = ["" if is_blank(value) else str(value).strip() for value in values]
    distinct_texts = [text for text in dict.fromkeys(texts) if text]
    if not distinct_texts:
        raise InputError(f"The {role} {name!r} has no value. Fill it in, or leave it out.")

    numbers = {}
    units = {heading_unit}
    words = []
    for text in distinct_texts:
        quantity = parse_number_and_unit(text)
        if quantity is None:
            words.append(text)
        else:
            numbers[text], unit = quantity
            units.add(unit)

    if words:
        # A few words among many numbers are more likely to be mistakes than categories.
        if len(words) < len(distinct_texts) / 2:
            raise InputError(
                f"The {role} {name!r} holds numbers, but also {join_names(words, 4)}. Give numbers or names."
            )
        categories, indices = _encode_categories(texts)
        return Covariate(name, role, categories=categories), indices
    units.discard("")
    if len(units) > 1:
        raise InputError(f"The {role} {name!r} is given in {' and '.join(sorted(units))}. Use one unit.")
    covariate = Covariate(name, role, unit=units.pop() if units else "")
    return covariate, np.array([numbers.get(text, np.nan) for text in texts])


def _encode_categories(texts: Sequence[str]) -> tuple[tuple[str, ...], Array]:
    """Return the sorted categories, each in its first spelling, and the index of every text's category or NaN.

    Texts with the same `normalise_name`, which ignores case and spacing, are one category. An empty text gets NaN.
    """
    # In reverse order, the first spelling is written last and so is the one that remains.
    first_spellings = {normalise_name(text): text for text in reversed(texts) if text}
    sorted_keys = sorted(first_spellings, key=natural_sort_key)
    categories = tuple(first_spellings[category_key] for category_key in sorted_keys)
    indices = {category_key: float(index) for index, category_key in enumerate(sorted_keys)}
    return categories, np.array([indices.get(normalise_name(text), np.nan) for text in texts])


def split_label(label: str) -> tuple[str, str]:
    """Split a heading such as "speed [kph]" into its name and its unit in standard spelling, which may be empty."""
    match = _NAME_AND_UNIT.fullmatch(label.strip())
    if not match:
        return label.strip(), ""
    name, unit = match.groups()
    return name, _standard_unit(unit) or unit.strip()


def _standard_unit(spelling: str) -> str:
    """Return the standard spelling of a unit, or an empty text if the unit is not known."""
    return _UNITS.get(spelling.lower().replace(" ", ""), "")


def is_blank(value: Any) -> bool:
    """Return whether a value stands for "unknown", as None, NaN, "" and "n/a" do."""
    return value is None or str(value).strip().lower() in _BLANKS


def parse_number_and_unit(text: str) -> tuple[float, str] | None:
    """Parse a text such as "2,3 bar" into its number and its unit, which may be empty. Return None for a name."""
    match = _NUMBER_AND_UNIT.fullmatch(text.strip().replace("\u2212", "-"))  # U+2212 is the minus sign.
    if not match:
        return None
    number, suffix = match.groups()
    unit = _standard_unit(suffix)
    if suffix and not unit:
        return None
    return float(number.replace(",", ".")), unit  # A comma is a decimal separator.


def set_points(covariate: Covariate, values: Array, build: Array) -> Array:
    """Find the values that a condition was set to, such as 50 and 80 km/h for measured speeds of 49.8, 50.1 and 80.3.

    Every category is a set point. Numbers have set points if they form tight clusters that several builds share.

    Args:
        covariate: The condition.
        values: Its stored values, [rows].
        build: The build of every row, [rows].

    Returns:
        The set points in increasing order. There are none if the condition was only logged, as a temperature is.
    """
    is_known = ~np.isnan(values)
    values = values[is_known]
    build = build[is_known]
    distinct = np.unique(values)
    if covariate.categories or len(distinct) < 2:
        return distinct

    gaps = np.diff(distinct)
    # First every distinct value is a cluster. If that fails, only the gaps above a quarter of the largest separate
    # clusters. A smaller fraction would separate closer set points, but would more often split the scatter around one.
    for max_gap_within in (0.0, gaps.max() / 4):
        is_boundary = gaps > max_gap_within
        cluster_minima = distinct[np.r_[True, is_boundary]]
        cluster_of_row = np.searchsorted(cluster_minima, values, side="right") - 1
        if not _are_shared_by_builds(cluster_of_row, len(cluster_minima), build):
            continue
        clusters = [values[cluster_of_row == index] for index in range(len(cluster_minima))]
        widest_cluster = max(np.ptp(cluster) for cluster in clusters)
        # The clusters are tight if each is less than half as wide as the narrowest gap between two of them.
        if widest_cluster < gaps[is_boundary].min() / 2:
            return np.array([np.median(cluster) for cluster in clusters])
    return distinct[:0]


def _are_shared_by_builds(cluster_of_row: Array, cluster_count: int, build: Array) -> bool:
    """Return whether the average cluster contains two builds or, if there are many clusters, half of all builds.

    `cluster_of_row` and `build` are both [rows]. Set points recur from build to build, whereas logged values do not.
    """
    build_count = len(np.unique(build))
    required_builds = min(2, build_count) if cluster_count <= _FEW_SET_POINTS else max(2, build_count / 2)
    cluster_build_pairs = set(zip(cluster_of_row.tolist(), build.tolist(), strict=True))
    return len(cluster_build_pairs) >= cluster_count * required_builds


def shared_categories(values: Array, build: Array) -> Array:
    """Return the categories that occur in `values`, or none if their effects cannot be told from those of the builds.

    That is so if most runs have a category that occurs in only one build.

    Args:
        values: The stored values of a categorical covariate, [rows].
        build: The build of every row, [rows].
    """
    is_known = ~np.isnan(values)
    categories, category_of_row = np.unique(values[is_known], return_inverse=True)
    category_build_pairs = set(zip(category_of_row.tolist(), build[is_known].tolist(), strict=True))
    builds_per_category = np.zeros(len(categories), dtype=int)
    for category, _ in category_build_pairs:
        builds_per_category[category] += 1
    shared_row_count = np.sum(builds_per_category[category_of_row] > 1)
    return categories if 2 * shared_row_count >= len(category_of_row) else categories[:0]


def snap_to_nearest(values: Array, points: Array) -> Array:
    """Replace every value, [rows], by the nearest of the `points`. NaN stays NaN."""
    nearest_index = np.abs(values[:, None] - points).argmin(axis=1)
    return np.where(np.isnan(values), np.nan, points[nearest_index])


def label_combinations(columns: Sequence[Array], rows: int) -> Array:
    """Return an integer label for every row, shared by the rows that agree in all columns. NaN agrees with NaN.

    Args:
        columns: Any number of numeric columns, each [rows]. If there are none, all labels are zero.
        rows: The number of rows.
    """
    if not len(columns):
        return np.zeros(rows, dtype=int)
    # NaN is replaced by infinity below, because `np.unique` treats rows with NaN as all different.
    table = np.reshape(columns, (len(columns), rows)).T
    return np.unique(np.nan_to_num(table, nan=np.inf), axis=0, return_inverse=True)[1]
