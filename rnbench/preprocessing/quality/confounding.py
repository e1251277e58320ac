"""Finds the parts and design factors whose effects cannot be estimated from the builds that were measured.

A build is one configuration of a vehicle. Its parts are described by tables of stiffness or damping, and its design
factors are other properties, such as the tyre brand. An effect cannot be estimated if the part never changes, or if it
is confounded: it always changes together with another.

A table is an input channel with `is_design` set. It gives the values of one part along one axis, at every frequency
(line). A design is one combination of parts and factors, and several builds may have the same design. A `Finding` holds
the kind of check, here always "parts", and a message for the user.
"""

from collections import defaultdict
from collections.abc import Iterator
from itertools import combinations

import numpy as np

from rnbench.data import Array, Dataset
from rnbench.preprocessing.quality.finding import EQUAL_DB, Finding
from rnbench.utils.names import printable

_MIN_BUILDS = 4  # With fewer, most pairs of parts are confounded by chance.
_COLLINEAR_CORRELATION = 0.98  # This correlation inflates the variance of an estimated effect 25 times.


def confounding_findings(dataset: Dataset) -> Iterator[Finding]:
    """Find the parts and factors that never vary, and the groups that are confounded."""
    # `group` names every run's build. Parts and factors belong to the build, so its first run stands for it.
    first_runs = np.unique(dataset.group, return_index=True)[1]
    # Data without a target (a measured response) is only predicted for, so no effects are learnt from it.
    if len(first_runs) < 2 or not dataset.has_target:
        return
    # Every part has a table for each of its axes, [builds, lines]. Only tables in dB are checked, because the
    # tolerances below are in dB.
    tables: dict[str, list[Array]] = defaultdict(list)
    for index, channel in enumerate(dataset.channels):
        if channel.is_design and dataset.holds_levels(index):
            tables[channel.part or channel.name].append(dataset.X[first_runs, index])
    # The covariates hold one number for each run: its conditions, such as the speed, and its design factors.
    # `schema.factors` are the indices of the latter. A category, such as a brand, is stored as an index.
    factors = {}
    for index in dataset.schema.factors:
        factors[dataset.schema.covariates[index]] = dataset.covariates[first_runs, index]

    constant = [part for part, axes in tables.items() if max(map(_range, axes)) <= EQUAL_DB]
    constant += [factor.name for factor, values in factors.items() if _range(values) == 0]
    for name in constant:
        yield Finding("parts", f"{name} is the same in every build, so no model can learn what it does.")

    # A part is represented by the mean level of the axis that varies most, [builds]. It is rounded to 0.001 dB, so that
    # builds with the same part get exactly the same value.
    columns = {}
    for part, axes in tables.items():
        mean_levels = [axis.mean(axis=1) for axis in axes]
        columns[part] = max(mean_levels, key=_range).round(3)
    columns |= {factor.name: values for factor, values in factors.items()}
    varying = {name: values for name, values in columns.items() if name not in constant}
    categorical = {factor.name for factor in factors if factor.categories}
    for *others, last in _confounded_groups(varying, categorical):
        names = printable(f"{', '.join(others)} and {last}")
        yield Finding("parts", f"{names} always change together, so no model can tell their effects apart.")


def _range(values: Array) -> float:
    """Return the largest range between builds, of `values[builds]` or of any line of `values[builds, lines]`."""
    return float(np.nan_to_num(np.fmax.reduce(values) - np.fmin.reduce(values)).max())


def _confounded_groups(columns: dict[str, Array], categorical: set[str]) -> list[list[str]]:
    """Group the names of `columns[name][builds]` that are linked by confounded pairs."""
    if not columns:
        return []
    design_count = len(np.unique(np.nan_to_num(np.column_stack(list(columns.values()))), axis=0))
    group_of = {name: name for name in columns}  # A group is identified by the name of one of its members.
    for first, second in combinations(columns, 2):
        pairs = np.column_stack([columns[first], columns[second]])
        pairs = pairs[~np.isnan(pairs).any(axis=1)]
        if _are_confounded(pairs, design_count, are_numbers=not categorical & {first, second}):
            members_of_second = [name for name in columns if group_of[name] == group_of[second]]
            group_of.update(dict.fromkeys(members_of_second, group_of[first]))
    groups = defaultdict(list)
    for name in columns:
        groups[group_of[name]].append(name)
    return [names for names in groups.values() if len(names) > 1]


def _are_confounded(pairs: Array, design_count: int, are_numbers: bool) -> bool:
    """Test whether the columns of `pairs[builds, 2]` are collinear, or have variants that occur only together.

    Two numbers that take a new value in every design are paired one to one, yet a regression separates them. So for
    numbers a pairing counts only if it recurs in different designs. Building one design again is no such evidence.
    """
    if len(pairs) < _MIN_BUILDS or not np.ptp(pairs, axis=0).all():
        return False
    if are_numbers and abs(np.corrcoef(pairs.T)[0, 1]) > _COLLINEAR_CORRELATION:
        return True
    # A variant is a distinct pair of values. The last line requires that each occurs twice on average.
    variant_count = len(np.unique(pairs, axis=0))
    is_one_to_one = all(len(np.unique(column)) == variant_count for column in pairs.T)
    independent_count = min(design_count, len(pairs)) if are_numbers else len(pairs)
    return is_one_to_one and 2 * variant_count <= independent_count
