"""Builds that share more than chance would have it: the families that were declared, or clear clusters of parts."""

from functools import lru_cache

import numpy as np
import pandas as pd

from rnbench.data import Array, Dataset
from rnbench.data.builds import joined
from rnbench.data.parts import part_channels, part_levels

_FEWEST_CLUSTERED, _SMALLEST_USUAL_CLUSTER = 8, 3  # builds
_LEAST_EXPLAINED = 0.6  # of the parts' variance
_LEAST_SPREAD = 0.3  # dB: a part that varies less was never changed
_SHUFFLES, _MOST_SHUFFLED = 200, 100


@lru_cache(maxsize=1)  # every fit of a plan asks
def families(samples: Dataset) -> Array:
    """A label for each row, shared within a family. A build that has no family is one of its own."""
    _, build = np.unique(samples.group, return_inverse=True)
    if (declared := samples.family != "").any():
        label = np.where(
            declared, np.unique(samples.family, return_inverse=True)[1], len(samples) + np.arange(len(build))
        )
        # A build that is listed under two families, such as two test days, makes them one.
        return joined(samples.group, np.unique(label, return_inverse=True)[1])
    _, block = np.unique(samples.block, return_inverse=True)
    clusters = _clusters(_part_settings(samples, block))
    return samples.group if clusters is None else joined(samples.group, clusters[block])


def has_families(samples: Dataset) -> bool:
    return 1 < len(np.unique(families(samples))) < samples.block_count


def _part_settings(samples: Dataset, block: Array) -> Array:
    """`[blocks, parts that were changed]`, each part in its own standard deviations."""
    if not part_channels(samples.schema):
        return np.empty((block.max() + 1, 0))
    settings = pd.DataFrame(part_levels(samples.schema, samples.X)).groupby(block).mean()
    changed = settings.loc[:, settings.std() > _LEAST_SPREAD]
    return ((changed - changed.mean()) / changed.std()).fillna(0).to_numpy()


def _clusters(settings: Array) -> Array | None:
    """Each row's cluster, if the clusters are tighter than any that the same values give when dealt out at random.

    Dealing each part out on its own keeps what is no family: a part that comes in only two grades.
    """
    if len(settings) < _FEWEST_CLUSTERED or settings.shape[1] < 2:
        return None
    rng = np.random.default_rng(0)
    labels, explained, _ = _best_cut(settings)
    if explained < _LEAST_EXPLAINED:
        return None
    some = rng.permutation(settings)[:_MOST_SHUFFLED]
    tightness = _best_cut(some)[2]
    return None if any(_best_cut(rng.permuted(some, axis=0))[2] >= tightness for _ in range(_SHUFFLES)) else labels


def _best_cut(settings: Array) -> tuple[Array, float, float]:
    """Ward's clusters, cut where merging grows dearest; the variance they explain; their Calinski-Harabasz index."""
    from scipy.cluster.hierarchy import fcluster, ward

    tree, rows = ward(settings), len(settings)
    costs = tree[::-1, 2] ** 2 + 1e-12  # of going from two clusters to one, from three to two, and so on
    counts = np.arange(2, rows // _SMALLEST_USUAL_CLUSTER + 1)
    explained = np.cumsum(costs)[counts - 2] / costs.sum()
    best = int(np.argmax((explained >= _LEAST_EXPLAINED) * costs[counts - 2] / costs[counts - 1]))
    count, share = counts[best], float(explained[best])
    return fcluster(tree, count, "maxclust") - 1, share, share * (rows - count) / ((1 - share + 1e-12) * (count - 1))
