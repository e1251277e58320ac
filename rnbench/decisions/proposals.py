"""From the changes that a user names to numbers."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from rnbench.data import Array, Schema
from rnbench.data.covariates import Covariate, Role, amount, nearest, set_points
from rnbench.errors import InputError, unknown
from rnbench.names import find, listed

SAME_SET_POINT = 0.03  # relative
_MOST_FACTOR = 1000
_MOST_RANGES = 10  # by which a factor may lie beyond the builds


def place_of(what: str, name: str, known: Sequence[str]) -> int:
    if (index := find(str(name), known)) is None:
        raise InputError(unknown(what, str(name), known) if known else f"This model has no {what}s, so no {name!r}.")
    return index


def part_factors(scale: Mapping[str, float], parts: Sequence[str]) -> dict[int, float]:
    """By each part's place."""
    for part, factor in scale.items():
        if not 0 < factor < math.inf:
            raise InputError(f"The factor on {part} is {factor:g}. Give one above 0, such as 0.7 for 30 % softer.")
        if not 1 / _MOST_FACTOR <= factor <= _MOST_FACTOR:
            raise InputError(f"The factor on {part} is {factor:g}, which no builds can answer for. Is it a stiffness?")
    return _once_each("part", {part: place_of("part", part, parts) for part in scale}, scale)


def covariate_values(role: Role, given: Mapping[str, Any], schema: Schema) -> dict[int, float]:
    """By each one's place among the covariates."""
    own = [index for index, covariate in enumerate(schema.covariates) if covariate.role == role]
    for name in given:
        if (place := find(str(name), [each.name for each in schema.covariates])) is not None and place not in own:
            other, option = ("condition", "at") if role == "factor" else ("factor", "set")
            raise InputError(f"{name} is a {other}, and not a {role}. Give it with --{option}.")
    places = {name: own[place_of(role, name, [schema.covariates[index].name for index in own])] for name in given}
    return {index: _value(schema.covariates[index], text) for index, text in _once_each(role, places, given).items()}


def factor_values(given: Mapping[str, Any], schema: Schema, tested: Array) -> dict[int, float]:
    """By each factor's place. One far beyond what was `tested[runs, covariates]` is likely in another unit."""
    values = covariate_values("factor", given, schema)
    for index, value in values.items():
        factor, low, high = schema.covariates[index], np.nanmin(tested[:, index]), np.nanmax(tested[:, index])
        if not factor.categories and 0 < _MOST_RANGES * (high - low) < max(low - value, value - high):
            raise InputError(
                f"{factor.name} cannot be {factor.shown(value)}: the builds had {factor.shown(low)} to "
                f"{factor.shown(high)}, and cannot answer for that. Is it in another unit?"
            )
    return values


def runs_at(at: Mapping[str, Any], schema: Schema, covariates: Array, build: Array) -> Array:
    """Which runs were driven at these set conditions, given each one's `covariates` and `build`."""
    chosen = np.ones(len(build), dtype=bool)
    for index, value in covariate_values("condition", at, schema).items():
        condition, values = schema.covariates[index], covariates[:, index]
        if not len(points := set_points(condition, values, build)):
            raise InputError(f"{condition.name} was logged and not set, so no builds were compared at one value of it.")
        point = nearest(np.array([value]), points)[0]
        if not np.isclose(point, value, rtol=0 if condition.categories else SAME_SET_POINT):
            tested = listed(list(map(condition.shown, points)), 12)
            raise InputError(f"No run had {condition.name} {condition.shown(value)}. Choose from {tested}.")
        chosen &= nearest(values, points) == point
    return chosen


def _once_each(what: str, places: Mapping[str, int], given: Mapping[str, Any]) -> dict[int, Any]:
    if len(set(places.values())) < len(places):
        raise InputError(f"A {what} is named twice in {', '.join(given)}. Give each one value.")
    return {places[name]: value for name, value in given.items()}


def _value(covariate: Covariate, given: Any) -> float:
    if covariate.categories:
        return float(place_of(covariate.name, given, covariate.categories))
    found = amount(str(given))
    if found is None or found[1] not in ("", covariate.unit or found[1]):
        raise InputError(
            f"{covariate.name} cannot be {given!r}. Give a number{f' in {covariate.unit}' if covariate.unit else ''}."
        )
    return found[0]
