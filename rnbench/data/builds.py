"""Decides which rows belong to the same build: by their names, by their parts, or because one is a copy of another.

A build is one configuration of a vehicle. If one build were treated as two, it could be in both the training and the
test set, and this data leakage would make every model look better than it is. A row is one measurement of a build.

A part, such as a mount, is known by its stiffness or damping at each frequency. `Dataset.design` labels the rows that
are equal in those values (`label_equal_rows`) and in their design factors, such as the tyre brand, and then joins their
builds (`merge_builds`).
"""

import logging

import numpy as np

from rnbench.utils.arrays import Array
from rnbench.utils.names import join_names, normalise_name

# Rows are first compared in this many of their values, called probes. More probes cost time, but leave fewer rows to
# compare in full.
_PROBE_COUNT = 64
# The relative change of a value that storing it as float32, or printing it with six digits, may cause.
_RELATIVE_TOLERANCE = 1e-5
# The steps to which an export may have rounded its values, the coarsest first.
_DECIMAL_STEPS = (0.1, 0.01, 0.001)
# Rounding is allowed for only if the rows vary by more than this many steps. Otherwise distinct rows would be merged.
_MIN_SPREAD_IN_STEPS = 5
# A value counts as a multiple of a step if it is this close to one, in steps. It allows for floating-point error.
_MULTIPLE_TOLERANCE = 1e-3
# Rounding changes a value by at most half a step. This is slightly more, for floating-point error.
_ROUNDING_ERROR_IN_STEPS = 0.51


def unify_spellings(names: Array) -> Array:
    """Give names that differ only in spelling, such as `B01` and `b1`, their first spelling, and log a warning."""
    first_spellings: dict[str, str] = {}
    unified = np.array([first_spellings.setdefault(normalise_name(name), name) for name in names.tolist()])
    changes = {f"{typed} is {name}" for typed, name in zip(names, unified, strict=True) if typed != name}
    if changes:
        logging.getLogger(__name__).warning("Some names are spelt in several ways: %s.", join_names(sorted(changes), 4))
    return unified


def label_equal_rows(values: Array) -> Array:
    """Label the rows that are equal apart from rounding.

    To avoid comparing all pairs, the rows are sorted by a random projection of a few of their values. Equal rows have
    nearly the same projection, so every row is compared only with those that closely follow it.

    Args:
        values: Finite numbers, [rows, ...].

    Returns:
        For every row, the index of one row that represents all rows equal to it, [rows].
    """
    rows = values.reshape(len(values), -1)
    if not rows.size:  # Rows without values cannot differ.
        return np.zeros(len(rows), dtype=int)
    probe_columns = np.linspace(0, rows.shape[1] - 1, min(_PROBE_COUNT, rows.shape[1])).astype(int)
    probes = rows[:, probe_columns]
    rounding_error = _rounding_error(probes)
    # The tiny addend prevents a division by zero.
    probe_tolerances = np.maximum(rounding_error, _RELATIVE_TOLERANCE * np.abs(probes).max(axis=0)) + 1e-300

    # The weights sum to one, so the projections of two rows whose probes are within tolerance differ by at most one.
    weights = np.random.default_rng(0).dirichlet(np.ones(len(probe_tolerances)))
    projections = probes @ (weights / probe_tolerances)
    order = np.argsort(projections)
    # In sorted order, a row's window holds the following rows whose projection is at most one larger.
    window_ends = np.searchsorted(projections[order], projections[order] + 1, side="right")
    has_candidates = window_ends > np.arange(len(rows)) + 1

    labels = np.arange(len(rows))
    for position in np.flatnonzero(has_candidates):
        row = order[position]
        if labels[row] != row:  # An earlier row already represents it.
            continue
        candidates = order[position + 1 : window_ends[position]]
        is_unlabelled = labels[candidates] == candidates
        probes_agree = (np.abs(probes[candidates] - probes[row]) <= probe_tolerances).all(axis=1)
        candidates = candidates[is_unlabelled & probes_agree]
        tolerances = np.maximum(rounding_error, _RELATIVE_TOLERANCE * np.abs(rows[row]))
        is_equal = (np.abs(rows[candidates] - rows[row]) <= tolerances).all(axis=1)
        labels[candidates[is_equal]] = row
    return labels


def _rounding_error(probes: Array) -> float:
    """Return half the coarsest decimal step to which some row of `probes` was rounded, or zero if none was.

    The result is the largest error that this rounding can have caused, in the unit of `probes`, [rows, probes].
    """
    spread = np.sqrt(probes.var(axis=0).mean())
    for step in _DECIMAL_STEPS:
        in_steps = probes / step
        is_rounded_row = (np.abs(in_steps - np.round(in_steps)) < _MULTIPLE_TOLERANCE).all(axis=1)
        if _MIN_SPREAD_IN_STEPS * step < spread and is_rounded_row.any():
            return _ROUNDING_ERROR_IN_STEPS * step
    return 0.0


def merge_builds(group: Array, label: Array) -> Array:
    """Merge the builds that have rows with the same label, also indirectly through other builds.

    This finds connected components by label propagation: every row repeatedly takes the smallest build number among
    the rows that share its label or its build.

    Args:
        group: The name of every row's build, [rows].
        label: An integer from 0 to rows - 1 for every row, [rows].

    Returns:
        For every row, the name that sorts first among the merged builds, [rows].
    """
    names, build = np.unique(group, return_inverse=True)
    while True:
        merged = _group_minimum(_group_minimum(build, label), build)
        if np.array_equal(merged, build):
            return np.asarray(names[build])
        build = merged


def _group_minimum(values: Array, labels: Array) -> Array:
    """Replace every value by the smallest one that has the same label. Both hold integers from 0 to rows - 1."""
    minima = np.full(len(values), len(values))
    np.minimum.at(minima, labels, values)
    return np.asarray(minima[labels])
