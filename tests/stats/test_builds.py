import numpy as np
import pytest
import scipy.stats

from rnbench import InputError, stats


def squares(*rmse, builds=16, scatter=0.1, hardness=0.2, seed=0):
    rng = np.random.default_rng(seed)
    return np.square(rmse)[:, None] * np.exp(
        rng.normal(0, hardness, builds) + rng.normal(0, scatter, (len(rmse), builds))
    )


def test_the_interval_is_twice_the_bootstraps():
    mse = squares(1.0, 1.5, builds=400, scatter=0.4)
    found, drawn = stats.by_build(mse, 0.25), np.random.default_rng(1).integers(400, size=(4000, 400))
    resampled = np.subtract(*np.sqrt(mse[:, drawn].mean(axis=2)))
    assert found.difference == pytest.approx([np.subtract(*np.sqrt(mse.mean(axis=1)))])
    assert found.high - found.low == pytest.approx([2 * np.ptp(np.quantile(resampled, [0.025, 0.975]))], rel=0.05)


def test_p_holm_is_holms_adjustment_of_the_moderated_test():
    mse = squares(1.0, 1.2, 1.3, scatter=0.03, hardness=0.03)
    raw, unevenness = [], np.median(scipy.stats.variation(mse, axis=1, ddof=1))
    for a, b in zip(*np.triu_indices(3, 1), strict=True):
        floor = 0.01 * mse[[a, b]].mean()
        ratios = np.log((mse[a] + floor) / (mse[b] + floor))
        variance = 0.7 * ratios.var(ddof=1) + 0.1 + 0.2 * unevenness**2
        raw.append(2 * scipy.stats.t.sf(abs(ratios.mean()) / np.sqrt(variance / 16), 30))
    assert stats.by_build(mse, 0).p_holm == pytest.approx([2 * raw[0], 3 * raw[1], raw[2]])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("mse", "verdicts"),
    [
        (squares(1, 2, 1), ["a", "equivalent", "b"]),
        (squares(3, 3.1, scatter=0.5), ["undecided"]),
        (squares(1, 3, builds=7), ["undecided"]),
        (squares(1)[[0, 0]], ["equivalent"]),
        (squares(0, 0, 1), ["equivalent", "a", "a"]),
        (squares(1, 2, np.nan), ["a", "undecided", "undecided"]),
        (squares(1), []),
    ],
)
def test_verdicts(mse, verdicts):
    assert list(stats.by_build(mse, 0.25).verdict) == verdicts


def test_a_pair_is_judged_on_the_builds_that_both_have():
    mse = squares(1, 2)
    gappy = np.where([[False], [True]] & (np.arange(16) < 4), np.nan, mse)
    ours, theirs = stats.by_build(gappy, 0.25), stats.by_build(mse[:, 4:], 0.25)
    assert [*ours.builds, *ours.low, *ours.p_holm] == pytest.approx([12, *theirs.low, *theirs.p_holm])


def test_a_model_that_is_ruined_by_one_build_does_not_win():
    mse = squares(1, 1.5)
    mse[0, 0] = 60
    assert list(stats.by_build(mse, 0.25).verdict) == ["undecided"]


def test_equivalence_allows_for_the_number_of_pairs():
    mse = squares(1, 1.02, *np.linspace(2, 9, 12), scatter=0.27, seed=3)
    alone, among = stats.by_build(mse[:2], 0.25), stats.by_build(mse, 0.25)
    assert (alone.verdict[0], among.verdict[0]) == ("equivalent", "undecided")
    assert (alone.low[0], alone.high[0]) == (among.low[0], among.high[0])


def test_units_and_the_order_of_models_and_builds_do_not_matter():
    mse = squares(1, 1.1, 1.6, scatter=0.3)
    usual, other = stats.by_build(mse, 0.25), stats.by_build(1e-12 * mse[::-1, ::-1], 0.25e-6)
    assert other.p_holm[::-1] == pytest.approx(usual.p_holm)
    assert other.more_builds[::-1] == pytest.approx(usual.more_builds, nan_ok=True)


def test_more_builds_mostly_settle_a_pair_even_if_the_models_learn_nothing_from_them():
    settled = []
    for seed in range(300):
        mse = squares(1, 1 + seed / 400, builds=64, scatter=0.6, seed=seed)
        if np.isfinite(more := stats.by_build(mse[:, :16], 0.1).more_builds[0]):
            settled.append(stats.by_build(mse[:, : 16 + int(more)], 0.1).verdict[0] != "undecided")
    assert len(settled) > 20 and 0.5 < np.mean(settled) < 0.9
    (tied,) = squares(3, scatter=0.5)
    assert stats.by_build([tied, tied[::-1]], 0).more_builds == [np.inf]
    assert np.isnan(stats.by_build(squares(1, 3), 0.25).more_builds).all()


@pytest.mark.parametrize(("mse", "margin"), [([1, 2], 1), ([[1, -2]], 1), ([[1, np.inf]], 1), ([[1, 2]], np.nan)])
def test_bad_input(mse, margin):
    with pytest.raises(InputError):
        stats.by_build(mse, margin)
