"""From the changes that a user names to numbers."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from rnbench.data import Array, Schema
from rnbench.data.covariates import Covariate, Role, amount, nearest, set_points
from rnbench.utils.errors import InputError, unknown
from rnbench.utils.names import find, listed

SAME_SET_POINT = 0.03  # relative
# Tuning seldom changes a part by more than a factor of 2. Far larger numbers are percentages or stiffnesses.
_LARGEST_UNTESTED_FACTOR = 4
_MOST_RANGES = 10  # by which a factor may lie beyond the builds


def place_of(what: str, name: str, known: Sequence[str]) -> int:
    if (index := find(str(name), known)) is None:
        raise InputError(unknown(what, str(name), known) if known else f"This model has no {what}s, so no {name!r}.")
    return index


def part_factors(scale: Mapping[str, float], parts: Sequence[str], tested: Array) -> dict[int, float]:
    """Check the scale factors, and return them by the index of each part.

    Args:
        scale: The scale factors, by the parts' names.
        parts: The model's parts.
        tested: The parts of each build in dB relative to the start, [builds, parts].
    """
    indices = {part: place_of("part", part, parts) for part in scale}
    for part, factor in scale.items():
        if not 0 < factor < math.inf:
            raise InputError(f"The factor on {part} is {factor:g}. Give one above 0, such as 0.7 for 30 % softer.")
        tested_factors = 10 ** (tested[:, indices[part]] / 20)
        lowest, highest = np.nanmin(tested_factors), np.nanmax(tested_factors)
        if not min(lowest, 1 / _LARGEST_UNTESTED_FACTOR) <= factor <= max(highest, _LARGEST_UNTESTED_FACTOR):
            raise InputError(
                f"The factor on {part} is {factor:g}, but the builds cover only factors of {lowest:.2f} to "
                f"{highest:.2f}. {_likely_meaning(factor)}"
            )
    return _once_each("part", indices, scale)


def _likely_meaning(factor: float) -> str:
    if factor < 1:
        return f"For {100 * factor:g} % softer write {1 - factor:g}, and for that much stiffer {1 + factor:g}."
    if factor <= 100 * _LARGEST_UNTESTED_FACTOR:
        share = factor / 100
        return f"For {factor:g} % of the present value write {share:g}, and for {factor:g} % stiffer {1 + share:g}."
    return "Is it a stiffness? Give the new value divided by the present one, such as 0.7 for 30 % softer."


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
    """Return the design factors' new values by their indices, checked against the `tested[runs, covariates]`."""
    values = covariate_values("factor", given, schema)
    for (index, value), typed in zip(values.items(), given.values(), strict=True):
        if not schema.covariates[index].categories:
            _check_plausible(schema.covariates[index], value, str(typed).strip(), tested[:, index])
    return values


def _check_plausible(factor: Covariate, value: float, typed: str, tested: Array) -> None:
    """Refuse a value that is likely to be a change rather than the new value, or to be in another unit."""
    low, high = np.nanmin(tested), np.nanmax(tested)
    builds_had = f"the builds had {factor.shown(low)} to {factor.shown(high)}"
    has_needless_sign = low >= 0 and typed.startswith(("+", "-"))
    is_far_too_small = low > 0 and value < min(low / 2, low - (high - low))
    if has_needless_sign or is_far_too_small:
        raise InputError(
            f"{factor.name} cannot be {typed}: {builds_had}. If you mean a change by that much, give the new value "
            "itself instead. Otherwise check the unit, and write it without a sign."
        )
    if 0 < _MOST_RANGES * (high - low) < max(low - value, value - high):
        raise InputError(
            f"{factor.name} cannot be {factor.shown(value)}: {builds_had}, and cannot answer for that. "
            "Is it in another unit?"
        )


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
