"""The order in which builds were tested, and independence from names that say nothing about that order.

A build is one prototype. The order matters because a drift during a campaign can be mistaken for the effect of a part.
A dataset's `group` has the build of each run, and its `builds` has the distinct names in sorted order.
"""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from rnbench.data import Array, Dataset
from rnbench.utils.names import normalise_name

# A numeric design factor of this name states the order. It is then modelled like any other design factor.
_ORDER_FACTOR = "test order"
# Builds get cancelled, so running numbers have gaps. Values in names, as in "strut 480", leave far more unused.
_LARGEST_UNUSED_SHARE = 1 / 3
# New names have no digits, or they would pass for running numbers.
_DIGITS_AS_LETTERS = str.maketrans("0123456789", "abcdefghij")


def running_numbers(names: Sequence[str]) -> Array | None:
    """Return each build's running number, or None if the names have none.

    The running number is the first thing in which the names differ, as in "B01" and "B02 soft strut". Each build must
    have its own, and at most a third of the numbers from the lowest to the highest may be unused.
    """
    pieces_by_name = [re.split(r"(\d{1,9})", normalise_name(name)) for name in names]
    for pieces in zip(*pieces_by_name, strict=False):
        if len(set(pieces)) == 1:
            continue
        if len(set(pieces)) < len(names) or not all(piece.isdecimal() for piece in pieces):
            return None
        numbers = np.array(pieces, dtype=float)
        unused_share = 1 - len(numbers) / (np.ptp(numbers) + 1)
        return numbers if unused_share <= _LARGEST_UNUSED_SHARE else None
    return None


def build_times(dataset: Dataset) -> tuple[Array, bool]:
    """Return when each of the dataset's `builds` was tested, and whether those times are dates.

    The times are in seconds if at least half of the builds have a date and those differ, with NaN for the rest.
    Otherwise they are the ranks of the running numbers. Without those, or if the user states the order as a design
    factor, all times are zero.
    """
    seconds = np.where(np.isnat(dataset.date), np.nan, dataset.date.astype(float))
    times = pd.Series(seconds).groupby(dataset.group).mean().to_numpy()
    if np.isnan(times).mean() <= 0.5 and np.nanmin(times) < np.nanmax(times):
        return times, True
    numbers = running_numbers(dataset.builds.tolist())
    factors = [dataset.schema.covariates[index] for index in dataset.schema.factors]
    if numbers is None or any(
        normalise_name(factor.name) == _ORDER_FACTOR and not factor.categories for factor in factors
    ):
        return np.zeros(len(times)), False
    return np.argsort(np.argsort(numbers)).astype(float), False


def with_neutral_build_names(dataset: Dataset) -> tuple[Dataset, list[str]]:
    """Rename builds that have no running numbers, so that nothing that is fitted can depend on their names.

    Cross-validation deals out the builds from the sorted list of their names. The new names sort by the builds' mean
    measured level, which does not depend on any name or on the order of rows, channels or targets.

    Returns:
        The dataset, and the original name of each of its `builds`.
    """
    names = dataset.builds.tolist()
    if running_numbers(names) is not None:
        return dataset, names
    run_levels = pd.DataFrame(dataset.Y.mean(axis=2)).mean(axis=1)
    order = np.argsort(run_levels.groupby(dataset.group).mean().to_numpy(), kind="stable")
    new_names = {names[build]: f"{rank:09}".translate(_DIGITS_AS_LETTERS) for rank, build in enumerate(order)}
    renamed = dataset.rebuild(group=[new_names[name] for name in dataset.group.tolist()])
    return renamed, list(new_names)
