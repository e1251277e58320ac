"""Which samples are the same build: by their names, by their parts, or because one is a copy of another."""

import logging

import numpy as np

from rnbench.utils.arrays import Array
from rnbench.utils.names import key, listed

_PROBES = 64
_DIGITS = 1e-5  # what float32, or six printed digits, may change of a value
_DECIMAL_STEPS = (0.1, 0.01, 0.001)


def one_spelling(group: Array) -> Array:
    """Names that differ only as `B01` and `b1` do are one build, as in a manifest. It keeps its first spelling."""
    first: dict[str, str] = {}
    names = np.array([first.setdefault(key(name), name) for name in group.tolist()])
    if merged := sorted({f"{typed} is {name}" for typed, name in zip(group, names, strict=True) if typed != name}):
        logging.getLogger(__name__).warning("Some names are spelt in several ways: %s.", listed(merged, 4))
    return names


def alike_rows(values: Array) -> Array:
    """A label for each row of `values[rows, ...]`, shared by rows that are the same but for rounding."""
    rows = values.reshape(len(values), -1)
    probes = rows[:, np.linspace(0, rows.shape[1] - 1, min(_PROBES, rows.shape[1])).astype(int)]
    rounding = _rounding(probes)
    tolerance = np.maximum(rounding, _DIGITS * np.abs(probes).max(axis=0)) + 1e-300
    # Rows that are alike lie close in this order, so each is compared with a few only.
    place = probes @ (np.random.default_rng(0).dirichlet(np.ones(len(tolerance))) / tolerance)
    order = np.argsort(place)
    ends, label = np.searchsorted(place[order], place[order] + 1, side="right"), np.arange(len(rows))
    for start in np.flatnonzero(ends > np.arange(len(rows)) + 1):
        if label[row := order[start]] == row:
            near = order[start + 1 : ends[start]]
            near = near[(label[near] == near) & (np.abs(probes[near] - probes[row]) <= tolerance).all(axis=1)]
            same = np.abs(rows[near] - rows[row]) <= np.maximum(rounding, _DIGITS * np.abs(rows[row]))
            label[near[same.all(axis=1)]] = row
    return label


def _rounding(probes: Array) -> float:
    """Half the coarsest decimal step that some row was rounded to, if that is small beside the rows' differences."""
    spread = np.sqrt(probes.var(axis=0).mean())
    for step in _DECIMAL_STEPS:
        if 5 * step < spread and (np.abs(probes / step - np.round(probes / step)) < 1e-3).all(axis=1).any():
            return 0.51 * step
    return 0.0


def joined(group: Array, label: Array) -> Array:
    """Each row's build, where builds that share a `label`, even through others, count as the first of them."""
    names, build = np.unique(group, return_inverse=True)
    while True:
        before = build
        for shared in (label, before):
            least = np.full(len(group), len(names))
            np.minimum.at(least, shared, build)
            build = least[shared]
        if np.array_equal(build, before):
            return np.asarray(names[build])
