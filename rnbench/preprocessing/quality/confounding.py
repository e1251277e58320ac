"""Parts and design factors whose effect a campaign cannot show."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import combinations

import numpy as np

from rnbench.data import Array, Dataset
from rnbench.preprocessing.quality.finding import SAME, Finding
from rnbench.utils.names import printable

_FEWEST_BUILDS = 4  # With fewer, most pairs of parts are confounded by chance.
_COLLINEAR = 0.98  # This correlation inflates the variance of an estimated effect 25 times.


def unlearnable(dataset: Dataset) -> Iterator[Finding]:
    """Find the parts and factors that never vary, and the groups that are confounded."""
    first_runs = np.unique(dataset.group, return_index=True)[1]
    if len(first_runs) < 2 or not dataset.has_target:
        return
    tables: dict[str, list[Array]] = defaultdict(list)
    for index, channel in enumerate(dataset.channels):
        if channel.is_design and channel.in_db:
            tables[channel.part or channel.name].append(dataset.X[first_runs, index])
    factors = {dataset.schema.covariates[i]: dataset.covariates[first_runs, i] for i in dataset.schema.factors}

    constant = [part for part, axes in tables.items() if max(map(_range, axes)) <= SAME]
    constant += [factor.name for factor, values in factors.items() if _range(values) == 0]
    for name in constant:
        yield Finding("parts", f"{name} is the same in every build, so no model can learn what it does.")

    # A part is represented by the mean level of the axis that varies most.
    columns = {part: max((axis.mean(axis=1) for axis in axes), key=_range).round(3) for part, axes in tables.items()}
    columns |= {factor.name: values for factor, values in factors.items()}
    varying = {name: values for name, values in columns.items() if name not in constant}
    for *others, last in _confounded_groups(varying, {factor.name for factor in factors if factor.categories}):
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
    leader = {name: name for name in columns}
    for first, second in combinations(columns, 2):
        pairs = np.column_stack([columns[first], columns[second]])
        pairs = pairs[~np.isnan(pairs).any(axis=1)]
        if _are_confounded(pairs, design_count, are_numbers=not categorical & {first, second}):
            leader = {name: leader[first] if old == leader[second] else old for name, old in leader.items()}
    groups = defaultdict(list)
    for name in columns:
        groups[leader[name]].append(name)
    return [names for names in groups.values() if len(names) > 1]


def _are_confounded(pairs: Array, design_count: int, are_numbers: bool) -> bool:
    """Test whether the columns of `pairs[builds, 2]` are collinear, or have variants that occur only together.

    Two numbers that take a new value in every design are paired one to one, yet a regression separates them. So for
    numbers a pairing counts only if it recurs in different designs. Building one design again is no such evidence.
    """
    if len(pairs) < _FEWEST_BUILDS or not np.ptp(pairs, axis=0).all():
        return False
    if are_numbers and abs(np.corrcoef(pairs.T)[0, 1]) > _COLLINEAR:
        return True
    variant_count = len(np.unique(pairs, axis=0))
    is_one_to_one = all(len(np.unique(column)) == variant_count for column in pairs.T)
    return is_one_to_one and 2 * variant_count <= (min(design_count, len(pairs)) if are_numbers else len(pairs))
