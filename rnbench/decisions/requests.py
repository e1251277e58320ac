"""Checks the parts, design factors and conditions that a user names, and turns them into indices and numbers.

A build is one prototype, and a run is one measurement of it. A covariate is either a design factor, which belongs to a
build (its tyre brand), or a condition, which belongs to a run (its speed). Their `role` is "factor" or "condition", and
the model's `Schema` lists them. A category is held as its index among the covariate's categories. A scale factor is
something else: a multiplier on a part's stiffness or damping.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from rnbench.data import Array, Schema
from rnbench.data.covariates import Covariate, Role, parse_number_and_unit, set_points, snap_to_nearest
from rnbench.utils.errors import InputError, unknown_name_message
from rnbench.utils.names import find_name, join_names

SET_POINT_TOLERANCE = 0.03  # A requested condition may differ from a tested one by this fraction, as 80 from 81 km/h.
# Tuning seldom changes a part by more than a factor of 2. Far larger numbers are percentages or stiffnesses.
LARGEST_UNTESTED_FACTOR = 4
# A design factor that lies so many times its tested range outside that range is likely to be in another unit.
_MAX_RANGES_OUTSIDE = 10


def index_of(kind: str, name: str, known: Sequence[str]) -> int:
    """Return the index of a name among the known ones, or refuse it. `kind` is a word such as "part"."""
    index = find_name(str(name), known)
    if index is None:
        raise InputError(
            unknown_name_message(kind, str(name), known) if known else f"This model has no {kind}s, so no {name!r}."
        )
    return index


def scale_factors(scale: Mapping[str, float], parts: Sequence[str], tested: Array) -> dict[int, float]:
    """Check the scale factors, and return them by the index of each part.

    Args:
        scale: The scale factors, by the parts' names.
        parts: The model's parts.
        tested: The stiffness or damping of each measured build's parts in dB, [builds, parts]. It is relative to the
            build that the changes start from, to which the scale factors also refer. NaN means unknown.
    """
    indices = {part: index_of("part", part, parts) for part in scale}
    for part, factor in scale.items():
        if not 0 < factor < math.inf:
            raise InputError(f"The factor on {part} is {factor:g}. Give one above 0, such as 0.7 for 30 % softer.")
        tested_factors = 10 ** (tested[:, indices[part]] / 20)
        lowest = np.nanmin(tested_factors)
        highest = np.nanmax(tested_factors)
        # Any factor from 1/4 to 4 is accepted, and a more extreme one only if the builds cover it.
        if not min(lowest, 1 / LARGEST_UNTESTED_FACTOR) <= factor <= max(highest, LARGEST_UNTESTED_FACTOR):
            raise InputError(
                f"The factor on {part} is {factor:g}, but the builds cover only factors of {lowest:.2f} to "
                f"{highest:.2f}. {_likely_meaning(factor)}"
            )
    return _by_index("part", indices, scale)


def _likely_meaning(factor: float) -> str:
    """Return a hint on what the user may have meant by a scale factor that was refused."""
    if factor < 1:
        return f"For {100 * factor:g} % softer write {1 - factor:g}, and for that much stiffer {1 + factor:g}."
    if factor <= 100 * LARGEST_UNTESTED_FACTOR:
        share = factor / 100
        return f"For {factor:g} % of the present value write {share:g}, and for {factor:g} % stiffer {1 + share:g}."
    return "Is it a stiffness? Give the new value divided by the present one, such as 0.7 for 30 % softer."


def covariate_values(role: Role, given: Mapping[str, Any], schema: Schema) -> dict[int, float]:
    """Parse the values of some design factors or of some conditions, and return them by their covariates' indices."""
    names = [covariate.name for covariate in schema.covariates]
    indices_with_role = [index for index, covariate in enumerate(schema.covariates) if covariate.role == role]
    for name in given:
        index = find_name(str(name), names)
        if index is not None and index not in indices_with_role:
            actual_role = schema.covariates[index].role
            option = "--at" if actual_role == "condition" else "--set"
            raise InputError(f"{name} is a {actual_role}, and not a {role}. Give it with {option}.")
    names_with_role = [names[index] for index in indices_with_role]
    indices = {name: indices_with_role[index_of(role, name, names_with_role)] for name in given}
    typed_values = _by_index(role, indices, given)
    return {index: _parse_value(schema.covariates[index], typed) for index, typed in typed_values.items()}


def design_factor_values(given: Mapping[str, Any], schema: Schema, tested: Array) -> dict[int, float]:
    """Return the design factors' new values by their indices, checked against the `tested`, [builds, covariates]."""
    values = covariate_values("factor", given, schema)
    for (index, value), typed in zip(values.items(), given.values(), strict=True):
        if not schema.covariates[index].categories:
            _check_plausible(schema.covariates[index], value, str(typed).strip(), tested[:, index])
    return values


def _check_plausible(factor: Covariate, value: float, typed: str, tested: Array) -> None:
    """Refuse a value that is likely to be a change rather than the new value, or to be in another unit.

    Args:
        factor: A numeric design factor.
        value: The requested value.
        typed: That value as the user wrote it, with any sign.
        tested: The design factor's value in each measured build, [builds].
    """
    low = np.nanmin(tested)
    high = np.nanmax(tested)
    builds_had = f"the builds had {factor.format_value(low)} to {factor.format_value(high)}"
    has_needless_sign = low >= 0 and typed.startswith(("+", "-"))
    # For tyres that were tested at 2.2 to 2.6 bar, 0.2 probably means 0.2 bar more. A value is refused only if it is
    # both under half of the lowest one and more than one tested range below it. The first test spares a modest step
    # below a narrow range. The second spares any positive value if the range is wide.
    is_far_too_small = low > 0 and value < min(low / 2, low - (high - low))
    if has_needless_sign or is_far_too_small:
        raise InputError(
            f"{factor.name} cannot be {typed}: {builds_had}. If you mean a change by that much, give the new value "
            "itself instead. Otherwise check the unit, and write it without a sign."
        )
    # A design factor that never varied has no range to measure by, so it is not checked here.
    if 0 < _MAX_RANGES_OUTSIDE * (high - low) < max(low - value, value - high):
        raise InputError(
            f"{factor.name} cannot be {factor.format_value(value)}: {builds_had}, and cannot answer for that. "
            "Is it in another unit?"
        )


def runs_at(at: Mapping[str, Any], schema: Schema, covariates: Array, build: Array) -> Array:
    """Select the runs that were driven at the requested conditions, and refuse conditions that were never tested.

    A condition can be selected only if it was set: its values form a few tight clusters that several builds share, such
    as 50 and 80 km/h. Their medians are its set points. A condition that was only logged, such as the air temperature,
    has none. The request and each run are assigned to their nearest set points.

    Args:
        at: Values of conditions by name, such as `{"speed": 80}`.
        schema: The model's schema.
        covariates: Each run's values, [runs, covariates].
        build: Each run's build, [runs].

    Returns:
        A mask, [runs].
    """
    is_selected = np.ones(len(build), dtype=bool)
    for index, value in covariate_values("condition", at, schema).items():
        condition = schema.covariates[index]
        tested_points = set_points(condition, covariates[:, index], build)
        if not len(tested_points):
            raise InputError(f"{condition.name} was logged and not set, so no builds were compared at one value of it.")
        point = snap_to_nearest(np.array([value]), tested_points)[0]
        if not np.isclose(point, value, rtol=0 if condition.categories else SET_POINT_TOLERANCE):
            choices = join_names(list(map(condition.format_value, tested_points)), 12)
            raise InputError(f"No run had {condition.name} {condition.format_value(value)}. Choose from {choices}.")
        is_selected &= snap_to_nearest(covariates[:, index], tested_points) == point
    return is_selected


def _by_index(kind: str, indices: Mapping[str, int], values: Mapping[str, Any]) -> dict[int, Any]:
    """Replace the names in `values` by their indices, and refuse two spellings of one name."""
    if len(set(indices.values())) < len(indices):
        raise InputError(f"A {kind} is named twice in {', '.join(values)}. Give each one value.")
    return {indices[name]: value for name, value in values.items()}


def _parse_value(covariate: Covariate, typed: Any) -> float:
    if covariate.categories:
        return float(index_of(covariate.name, typed, covariate.categories))
    number_and_unit = parse_number_and_unit(str(typed))
    if number_and_unit is not None:
        number, unit = number_and_unit
        if not unit or not covariate.unit or unit == covariate.unit:
            return number
    in_unit = f" in {covariate.unit}" if covariate.unit else ""
    raise InputError(f"{covariate.name} cannot be {typed!r}. Give a number{in_unit}.")
