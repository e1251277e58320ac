import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsRegressor

from benchmarks.calibration import rules, stand_ins
from benchmarks.calibration.made_up import Vehicle
from benchmarks.calibration.measuring import Design, Measured, campaign, measure
from tests.studies import held_out, run


@pytest.mark.parametrize(
    ("kind", "protocol"), [("unequal repeats", "grouped"), ("families", "family"), ("drift", "forward")]
)
def test_the_benchmark_scores_what_a_run_scores(tmp_path, kind, protocol):
    real = measure(design := Design(kind, 16, 4, protocol, models=["mean", "ridge"]), 3, tmp_path / "cache")
    data, further = campaign(design, 3)
    results = run(tmp_path, data, models=["mean", "ridge"], seed=3, protocols={protocol: 4})
    assert real.by_split[0].ravel() == pytest.approx(held_out(results)["rmse"], rel=1e-5)
    errors = rules.held_out(rules.first_splits(real, "rmse", 4), "rmse")
    pooled = results.leaderboard()["rmse" if protocol == "grouped" else f"{protocol}_rmse"]
    assert sorted(np.sqrt(np.nanmean(errors, axis=1))) == pytest.approx(pooled.tolist())
    # The first stand-in is the training mean too.
    for ours, theirs in zip(measure(Design(kind, 16, 4, protocol), 3, tmp_path / "cache"), real, strict=True):
        assert ours[0, 0] == pytest.approx(theirs[0, 0], rel=1e-5, nan_ok=True)
    if protocol == "family":
        trained = ~np.isin(data.group, results.predictions.query("split == 0")["group"])
        assert real.truth[0, 0, 0] == pytest.approx(np.sqrt(np.mean((further.y - data.y[trained].mean(axis=0)) ** 2)))


def test_the_stand_ins_are_what_they_say_and_never_see_a_test_row():
    vehicle, trains, everything = Vehicle("plain", 0), np.arange(16) >= 3, np.s_[:,]
    X, y = np.vstack([vehicle.measured().X, vehicle.further(50).X]), vehicle.measured().y
    Z = stand_ins._features(X, 16, everything)
    for weights, theirs in (
        (stand_ins.kernel(X, y, trains[None], everything, penalty=0.3), Ridge(0.3)),
        (stand_ins.neighbours(X, y, trains[None], 3, everything), KNeighborsRegressor(3)),
    ):
        assert weights[0] @ y == pytest.approx(theirs.fit(Z[:16][trains], y[trains]).predict(Z))
    other_X, other_y = X.copy(), y.copy()
    other_X[:3], other_y[:3] = X[:3] + 9, y[:3] - 9
    for model in stand_ins.VARIED:
        assert (model(other_X, other_y, trains[None]) @ other_y)[0, 3:] == pytest.approx(
            (model(X, y, trains[None]) @ y)[0, 3:]
        )


def test_wrong_verdicts_and_misses_are_counted():
    noise = np.exp(np.random.default_rng(0).normal(0, 0.03, (2, 1, 16)))
    cases = [((1, 2), (1, 2)), ((1, 2), (1, 2)), ((1, 2), (2, 1.4)), ((1, 1), (1, 2))]  # as measured, and in truth
    campaigns = [Measured(noise * np.reshape(own, (2, 1, 1)), None, np.reshape(truth, (2, 1))) for own, truth in cases]
    assert list(rules.assess(rules.by_build, campaigns, Design("plain"))) == [25, 25, 50, 62.5, 50, 100]
