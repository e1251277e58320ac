"""Families: groups of vehicle builds that resemble each other more than chance would explain.

A build is one configuration of a vehicle, and a row of a dataset is one measurement of it. Testing a model on a whole
unseen family is harder than testing it on an unseen build, and cross-validation by family does so.

Users may declare families, such as donor cars. Otherwise they are inferred, if the stiffness and damping of the builds'
parts form clear clusters. A block is a set of builds with the same parts (see `Dataset.block`). A part is a
component such as a bush. Its tables are the input channels that give its stiffness or damping at each frequency, and
its level is their mean in dB.
"""

from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pandas as pd

from rnbench.data import Array, Dataset, Schema
from rnbench.data.builds import merge_builds
from rnbench.data.parts import part_channels, part_levels

# The thresholds below trade finding real families against reporting clusters that arose by chance.
# The smallest number of blocks that is clustered.
_MIN_BLOCKS = 8
# The smallest mean size of the clusters, in blocks.
_MIN_MEAN_CLUSTER_SIZE = 3
# The smallest share of the variance of the parts that the clusters must explain.
_MIN_EXPLAINED_VARIANCE = 0.6
# A part whose level has a smaller standard deviation than this, in dB, counts as never changed.
_MIN_PART_SD = 0.3
# The clusters must be tighter than those of all these permutations, which is a significance level of 1 / 201.
_PERMUTATIONS = 200
# The permutation test uses at most this many blocks, to bound its time.
_MAX_PERMUTED_BLOCKS = 100
# This is added to denominators, which are zero if some blocks are identical.
_TINY = 1e-12


class _Clustering(NamedTuple):
    """The cluster of every block, the share of the variance between clusters, and the Calinski-Harabasz index."""

    labels: Array
    explained_variance: float
    calinski_harabasz: float


@lru_cache(maxsize=1)  # This is asked about the same dataset for every model that is trained.
def families(dataset: Dataset) -> Array:
    """Return a label for every row that is shared within a family. A build without a family forms one by itself.

    The label is the name of one of the family's builds, [rows]. `merge_builds` makes it: builds whose rows share an
    integer label all get the name that sorts first.
    """
    is_declared = dataset.family != ""
    if is_declared.any():
        _, family_index = np.unique(dataset.family, return_inverse=True)
        # A row without a family gets a label of its own, above all others. Then the labels are renumbered from zero.
        unshared_labels = len(dataset) + np.arange(len(dataset))
        _, labels = np.unique(np.where(is_declared, family_index, unshared_labels), return_inverse=True)
        # A build that is listed under two families, such as two test days, merges them.
        return merge_builds(dataset.group, labels)
    _, block_of_row = np.unique(dataset.block, return_inverse=True)
    cluster_of_block = _significant_clusters(_standardised_part_levels(dataset, block_of_row))
    if cluster_of_block is None:
        return dataset.group
    return merge_builds(dataset.group, cluster_of_block[block_of_row])


def has_families(dataset: Dataset) -> bool:
    """Return whether there are several families, and fewer families than blocks."""
    return 1 < len(np.unique(families(dataset))) < dataset.block_count


def _standardised_part_levels(dataset: Dataset, block_of_row: Array) -> Array:
    """Return the z-scores of the mean level of every part that was changed, [blocks, parts]. Unknown ones are zero.

    `block_of_row` is the index of every row's block, [rows]. A part was changed if its level differs between blocks.
    """
    if not part_channels(dataset.schema):
        return np.empty((block_of_row.max() + 1, 0))
    levels = pd.DataFrame(part_levels(_schema_with_levels_in_db(dataset), dataset.X)).groupby(block_of_row).mean()
    # `levels` holds the mean stiffness or damping in dB, [blocks, parts].
    changed = levels.loc[:, levels.std() > _MIN_PART_SD]
    z_scores = (changed - changed.mean()) / changed.std()
    return z_scores.fillna(0).to_numpy()


def _schema_with_levels_in_db(dataset: Dataset) -> Schema:
    """Give the unit dB to the tables that have no unit but hold levels, so that `part_levels` does not convert them."""
    channels = list(dataset.channels)
    for index, channel in enumerate(channels):
        if channel.is_design and not channel.unit and dataset.holds_levels(index):
            channels[index] = replace(channel, unit="dB")
    return replace(dataset.schema, channels=tuple(channels))


def _significant_clusters(features: Array) -> Array | None:
    """Cluster the rows of `features`, [blocks, parts], and test the result with a permutation test.

    Every column is permuted separately. This destroys families, but keeps clusters that are no families, such as those
    of a part that comes in only two grades.

    Returns:
        The cluster of every block, or None if there are no significant clusters.
    """
    block_count, part_count = features.shape
    if block_count < _MIN_BLOCKS or part_count < 2:
        return None
    clustering = _ward_clustering(features)
    if clustering.explained_variance < _MIN_EXPLAINED_VARIANCE:
        return None
    rng = np.random.default_rng(0)
    subsample = rng.permutation(features)[:_MAX_PERMUTED_BLOCKS]
    observed_index = _ward_clustering(subsample).calinski_harabasz
    for _ in range(_PERMUTATIONS):
        if _ward_clustering(rng.permuted(subsample, axis=0)).calinski_harabasz >= observed_index:
            return None
    return clustering.labels


def _ward_clustering(features: Array) -> _Clustering:
    """Cluster `features`, [blocks, parts], by Ward's method, and choose the number of clusters by an elbow rule.

    Among the numbers k of clusters that explain enough variance, the chosen one has the largest ratio of the cost of
    merging k clusters into k - 1 to the cost of merging k + 1 into k. For n blocks and an explained share R of the
    variance, the Calinski-Harabasz index is (R / (k - 1)) / ((1 - R) / (n - k)).
    """
    from scipy.cluster.hierarchy import fcluster, ward

    block_count = len(features)
    tree = ward(features)
    # Column 2 of the tree holds the distance of each merge, the last merge at the end. So entry k - 2 of the costs is
    # proportional to the sum of squares that merging k clusters into k - 1 adds.
    merge_costs = tree[::-1, 2] ** 2 + _TINY
    cluster_counts = np.arange(2, block_count // _MIN_MEAN_CLUSTER_SIZE + 1)
    explained_shares = np.cumsum(merge_costs)[cluster_counts - 2] / merge_costs.sum()
    explains_enough = explained_shares >= _MIN_EXPLAINED_VARIANCE
    best = int(np.argmax(explains_enough * merge_costs[cluster_counts - 2] / merge_costs[cluster_counts - 1]))

    cluster_count = cluster_counts[best]
    explained = float(explained_shares[best])
    calinski_harabasz = explained * (block_count - cluster_count) / ((1 - explained + _TINY) * (cluster_count - 1))
    return _Clustering(fcluster(tree, cluster_count, "maxclust") - 1, explained, calinski_harabasz)
