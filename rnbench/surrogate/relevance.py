"""Whether a part does anything at all, from all the lines together."""

import numpy as np
from scipy.linalg import null_space
from scipy.ndimage import gaussian_filter1d

from rnbench.data import Array

_DRAWS, _MOST_BUILDS, _FEWEST_DIRECTIONS = 4000, 100, 3
_REACH = 1.0  # lines


def idle_p_values(settings: Array, others: Array, y: Array) -> Array:
    """For each part of `settings[builds, parts]`, the p-value against its having no effect on `y[builds, lines]`.

    The other parts and causes are regressed out. The lines then left should lean no more towards an idle part's own
    changes than towards any direction, however the lines are correlated: a rotation test.
    """
    rng = np.random.default_rng(0)
    kept = rng.permutation(len(y))[:_MOST_BUILDS]
    settings, others, y = settings[kept], others[kept], gaussian_filter1d(y[kept], _REACH)
    # Every part is tested against the same random directions, so the order of the parts does not matter.
    directions = rng.normal(size=(_DRAWS, len(y)))
    found = np.ones(settings.shape[1])
    for part, own in enumerate(settings.T):
        free = null_space(np.column_stack([np.ones(len(y)), np.delete(settings, part, axis=1), others]).T, rcond=1e-6)
        if free.shape[1] >= _FEWEST_DIRECTIONS:
            lines = _unit((free.T @ y).T)
            tried = _unit(np.vstack([own, directions]) @ free)
            leaning = np.vecdot(tried @ (lines.T @ lines), tried)
            found[part] = np.mean(leaning >= leaning[0])
    return found


def _unit(rows: Array) -> Array:
    return np.asarray(rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-9))
