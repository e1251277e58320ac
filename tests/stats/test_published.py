"""The worked examples of scikit-learn's guide to comparing models, and of Demšar (2006)."""

import numpy as np
import pandas as pd
import pytest

from rnbench import stats


@pytest.fixture(scope="module")
def table(shared_data):
    return lambda name: pd.read_csv(shared_data / "statistics" / f"{name}.csv")


def test_corrected_t_and_its_probabilities(table):
    auc, expected = table("sklearn_moons_auc"), table("sklearn_moons_expected")
    assert len(expected) == 6
    for row in expected.itertuples():
        found = stats.corrected_t(auc[row.model_1] - auc[row.model_2], 90, 10)
        ours = (found.t, min(1, found.p / 2 * 6), *found.probabilities(0.01))
        theirs = (row.t, row.p_one_sided_bonferroni6, row.p_worse, row.p_rope, row.p_better)
        assert ours == pytest.approx(theirs, abs=5e-4)


def test_interval(table):
    auc = table("sklearn_moons_auc")
    interval = stats.corrected_t(auc["rbf"] - auc["linear"], n_train=90, n_test=10).interval()
    assert interval == pytest.approx((-0.016445, 0.036445), abs=5e-7)


def test_friedman_and_nemenyi(table):
    found = stats.friedman(table("demsar2006_table6").filter(like="rank_"))
    assert found.mean_ranks == pytest.approx([3.143, 2.000, 2.893, 1.964], abs=5e-4)
    assert (found.chi2, found.f, found.critical_difference) == pytest.approx((9.28, 3.69, 1.25), abs=5e-3)
    assert 0.01 < found.p < 0.05


def test_friedman_on_the_rounded_scores_is_scipys_without_its_correction_for_ties(table):
    scores = table("demsar2006_table6")[["c45", "c45_m", "c45_cf", "c45_m_cf"]].to_numpy()
    ties = sum(np.sum((count := np.unique(row, return_counts=True)[1]) ** 3 - count) for row in scores)
    found = stats.friedman(scores, higher_is_better=True)
    assert found.chi2 / (1 - ties / (14 * 4 * 15)) == pytest.approx(10.952, abs=5e-4)
    assert found.mean_ranks.argmax() == 0
