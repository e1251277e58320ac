"""The next builds that would teach the most: those that leave the least doubt about all variants within reach."""

from collections.abc import Sequence

import numpy as np

from rnbench.data import Array
from rnbench.decisions.beam_search import best_changes
from rnbench.models.terms import squared_distances

_VARIANTS, _MOST_BUILDS = 300, 200
# Relative to the straight part of a level: its bend, that bend's squared length, the noise, and the unknown mean.
_BEND, _LENGTH, _NOISE, _MEAN = 0.1, 2.0, 0.5, 10.0


def most_telling(built: Array, allowed: Sequence[Array], relevance: Array, most: int, count: int) -> Array:
    """So many changes `[count, parts]` in dB, each chosen as if those before it had been built: an I-optimal design.

    `built[builds, parts]` are the builds so far, and `relevance[parts]` is how much each part is known to matter.
    """
    rng = np.random.default_rng(0)
    reach = np.column_stack([rng.choice([0.0, *own], _VARIANTS) for own in allowed])
    # A part that seems not to matter may only have been hidden so far.
    scale = np.sqrt(1 + relevance / (relevance.mean() + 1e-300))
    scale /= np.sqrt(np.sum(np.var(reach * scale, axis=0)))
    known = rng.permutation(built)[:_MOST_BUILDS]

    def kernel(a: Array, b: Array) -> Array:
        a, b = ((own - reach.mean(axis=0)) * scale for own in (a, b))
        return np.asarray(_MEAN + a @ b.T + _BEND * np.exp(-squared_distances(a, b) / (2 * _LENGTH)))

    def doubt_left(tried: Array) -> Array:
        """Less that of today."""
        solved = np.linalg.solve(kernel(known, known) + _NOISE * np.eye(len(known)), kernel(known, tried))
        shared = kernel(reach, tried) - kernel(reach, known) @ solved
        own = kernel(tried, tried).diagonal() - np.vecdot(kernel(tried, known), solved.T)
        return np.asarray(-np.mean(shared**2, axis=0) / (own + _NOISE))

    for _ in range(count):
        known = np.vstack([known, best_changes(doubt_left, allowed, most)[0]])
    return known[-count:]
