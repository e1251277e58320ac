import numpy as np
import pytest

from rnbench.preprocessing.augmentation import Augmenter, cutmix, cutmix_afw, mixup


def shares(small, mix):
    """For each synthetic row, how much of its second parent is in each line of inputs and target."""
    rows = Augmenter(mix).augment(small.take(np.arange(4, 12)), 60, seed=0)
    assert len(rows) == 60 and set(rows.parents.ravel()) == set(range(4, 12))
    np.testing.assert_array_equal(rows.X[:8], small.X[4:12])
    a, b = rows.parents[8:].T
    share = (rows.y[8:] - small.y[a]) / (small.y[b] - small.y[a])
    np.testing.assert_allclose(rows.X[8:], small.X[a] + share[:, None] * (small.X[b] - small.X[a]), atol=1e-6)
    return share.round(6)


def test_mixup_blends_all_lines_alike(small):
    share = shares(small, mixup)
    assert np.ptp(share, axis=1).max() < 1e-5
    assert 0 <= share.min() < 0.1 and 0.9 < share.max() <= 1


def test_cutmix_afw_blends_the_upper_half(small):
    assert (shares(small, cutmix_afw) == [0] * 8 + [0.5] * 9).all()


def test_cutmix_takes_one_band(small):
    for share in shares(small, cutmix):
        assert set(share) <= {0, 1} and np.abs(np.diff(share, prepend=0, append=0)).sum() == 2


@pytest.mark.parametrize("total", [5, 20])
def test_measured_rows_are_never_cut_down(small, total):
    assert len(Augmenter(mixup).augment(small, total, seed=0)) == 20
