import numpy as np
import pytest

import rnbench
from benchmarks.calibration.campaigns import Design, measure
from benchmarks.calibration.rules import RULES, assess
from rnbench.simulator import Campaign
from tests.studies import held_out, run


def test_the_benchmark_scores_what_a_run_scores(tmp_path):
    measure(Design(["ridge", "mean"], range(1), splits=2), 3, tmp_path / "cache")
    tested, fresh = measure(Design(["ridge", "mean"], range(1), splits=5), 3, tmp_path / "cache")
    data = rnbench.simulate("einn", builds=16, seed=3)
    results = run(tmp_path, data, models=["ridge", "mean"], seed=3)
    assert tested[0].ravel() == pytest.approx(held_out(results)["rmse"])
    trained = ~np.isin(data.group, results.predictions.query("split == 0")["group"])
    errors = Campaign("einn", 3).dataset(range(16, 216)).y - data.y[trained].mean(axis=0)
    assert fresh[0, 1, 0] == pytest.approx(np.sqrt(np.mean(errors**2)))


def test_wrong_winners_and_misses_are_counted():
    scores = np.array([1.0, 2.0])[:, None] + np.random.default_rng(0).normal(0, 0.05, (4, 2, 20))
    truth = np.array([[1, 2], [1, 2], [1, 2], [2, 1.4]])
    found = assess(RULES["rnbench"], scores, truth, builds=16)
    assert list(found[["wrong winner", "covers gap", "covers model", "found >0.5", "0.5-0.75"]]) == [25, 75, 75, 75, 0]
