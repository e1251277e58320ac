import numpy as np
import pytest
import scipy.stats

from rnbench import stats

BUILDS = (12.8, 3.2)


def scores(*means, splits=20, scatter=0.02, seed=0):
    rng = np.random.default_rng(seed)
    return np.array(means)[:, None] + rng.normal(0, 0.1, splits) + rng.normal(0, scatter, (len(means), splits))


def test_without_its_correction_it_is_the_paired_t():
    a, b = scores(1.0, 1.01)
    ours, theirs = stats.corrected_t(a - b, 1, 0), scipy.stats.ttest_rel(a, b)
    assert isinstance(ours.t, float) and isinstance(ours.p, float)
    assert (ours.t, ours.p, *ours.interval()) == pytest.approx((*theirs, *theirs.confidence_interval()))


def test_the_interval_by_hand():
    values = np.tile([1.0, 3.0], 10)  # variance 20/19; t(15) = 2.13145
    half = 2.13145 * np.sqrt(20 / 19 * (1 / 20 + 2 * 0.25))
    assert stats.estimate(values, *BUILDS).interval() == pytest.approx((2 - half, 2 + half), rel=1e-5)


@pytest.mark.filterwarnings("error")
def test_missing_and_constant_values():
    assert stats.corrected_t([1, np.nan, 2, 4], 4, 1).t == stats.corrected_t([1, 2, 4], 4, 1).t
    same, shifted = stats.corrected_t([0, 0, 0], 4, 1), stats.corrected_t([1, 1, 1], 4, 1)
    assert (same.t, same.p, shifted.p) == (0, 1, 0)
    assert same.probabilities(0.1) == (0, 1, 0)
    assert np.isnan([stats.corrected_t(values, 4, 1).p for values in ([], [1], [np.nan] * 2)]).all()


def test_holm():
    adjusted = stats.holm([0.04, np.nan, 0.01, 0.03, 0.005, 0.6])
    assert adjusted == pytest.approx([0.09, np.nan, 0.04, 0.09, 0.025, 0.6], nan_ok=True)
    assert list(stats.holm([0.6, 0.7])) == [1, 1]


@pytest.mark.parametrize(
    ("means", "scatter", "upwards", "verdict"),
    [
        ((1, 2), 0.02, False, "a"),
        ((2, 1), 0.02, False, "b"),
        ((1, 2), 0.02, True, "b"),
        ((-2, -1), 0.02, False, "a"),
        ((1, 1.15), 0.02, False, "equivalent"),  # real, but too small to matter
        ((3, 3.15), 0.4, False, "undecided"),
    ],
)
def test_verdicts(means, scatter, upwards, verdict):
    assert list(stats.pairwise(scores(*means, scatter=scatter), *BUILDS, 0.25, upwards).verdict) == [verdict]


@pytest.mark.parametrize(("splits", "builds", "verdict"), [(5, 8, "a"), (4, 16, "undecided"), (20, 7, "undecided")])
def test_too_few_splits_or_builds(splits, builds, verdict):
    found = stats.pairwise(scores(1, 3, splits=splits), builds * 0.8, builds * 0.2, 0.25)
    assert list(found.verdict) == [verdict]
    assert np.isnan([found.p_holm, *found.difference.interval()]).all() == (verdict == "undecided")


def test_splits_cannot_buy_a_verdict():
    many = scores(3, 3.2, scatter=0.3, splits=5000)
    assert scipy.stats.ttest_rel(*many).pvalue < 1e-100
    assert list(stats.pairwise(many, *BUILDS, 0.25).verdict) == ["undecided"]


def test_a_winners_interval_leaves_out_zero():
    # The textbook test rejects (t = 2.67), and the wider interval holds zero.
    rival = 10 + 1.5 + np.tile([-1.0, 1.0], 10)
    found = stats.pairwise(np.array([np.full(20, 10.0), rival]), *BUILDS, 0.25)
    assert stats.corrected_t(rival - 10, *BUILDS).p < 0.02
    assert found.difference.interval()[1] > 0 and list(found.verdict) == ["undecided"]


def test_errors_in_a_steady_ratio_are_told_apart_among_many_models():
    rng = np.random.default_rng(0)
    hardness = np.tile([0.6, 1.4], 10)
    table = np.array([1, 2, *[3] * 12])[:, None] * hardness * rng.normal(1, 0.02, (14, 20))
    assert stats.corrected_t(table[0] - table[1], *BUILDS).p * 66 > 0.01
    assert stats.pairwise(table, *BUILDS, 0.25).p_holm[0] < 0.01


@pytest.mark.parametrize(("wins", "losses"), [(5, 0), (6, 0), (7, 1), (3, 3)])
def test_two_models_across_datasets_get_the_sign_test(wins, losses):
    found = stats.friedman([[1, 2]] * wins + [[2, 1]] * losses + [[1, 1]])
    assert found.p == pytest.approx(scipy.stats.binomtest(wins, wins + losses).pvalue)


def test_two_datasets_that_agree_prove_little():
    assert stats.friedman([[1, 2, 3], [1, 2, 3]]).p == pytest.approx(1 / 6)
