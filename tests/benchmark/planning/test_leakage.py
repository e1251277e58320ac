import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rnbench
from rnbench import registry
from rnbench.data.splits import grouped_split
from tests.messy import campaign, without
from tests.studies import held_out, run

PAPER_SIZED = {"protocols": {"grouped": 5, "paper": 1}, "rows": {"train": 210, "test": 90}, "settings": {"epochs": 10}}
GRID = {"lr": [1e-4, 1e-2], "filters": [2, 4], "scaling": ["line", "channel"]}


def with_altered(data, rows, seed):
    X, y, rng = data.X.copy(), data.y.copy(), np.random.default_rng(seed)
    X[rows] += rng.normal(scale=50, size=X[rows].shape)
    y[rows] += rng.normal(scale=50, size=y[rows].shape)
    return rnbench.Dataset(X, y, data.freq, data.group, name=data.name)


def before_and_after(data, rows, seed, **suite):
    with tempfile.TemporaryDirectory() as folder:
        for out, each in (("before", data), ("after", with_altered(data, rows, seed))):
            results = run(Path(folder), each, out, seed=seed, protocols={"grouped": 1}, **suite)
            yield results.scores, results.predictions, results.curves, results.grid


@settings(max_examples=4)
@given(seed=st.integers(0, 1000), augmentation=st.sampled_from(["mixup", "cutmix", "cutmix-afw", "none"]))
def test_altering_a_test_build_changes_nothing_that_was_trained(small, seed, augmentation):
    build = small.group[grouped_split(small.group, 0, seed)[1][0]]
    suite = {
        "models": [model.name for model in registry.registered(registry.Model)],
        "settings": {"epochs": 2, "augmentation": augmentation},
    }
    (scores, predictions, curves, _), after = before_and_after(small, small.group == build, seed, **suite)
    assert (scores["status"] == "ok").all()
    np.testing.assert_array_equal(*(table.query("part == 'train'")["rmse"] for table in (scores, after[0])))
    np.testing.assert_array_equal(*(np.stack(t[t["group"] != build]["y_pred"]) for t in (predictions, after[1])))
    np.testing.assert_array_equal(*(np.stack(table.query("name != 'gate'")["values"]) for table in (curves, after[2])))
    assert (after[0].query("part == 'test'")["rmse"] > 10).all()


@settings(max_examples=2)
@given(seed=st.integers(0, 1000), gaps=st.sets(st.integers(0, 6), min_size=1, max_size=4))
def test_a_test_builds_gaps_and_covariates_change_nothing_that_was_trained(seed, gaps):
    data = without(campaign(seed, builds=10), range(0, 40, 7), [3, 7])
    rows = data.group == data.group[grouped_split(data.block, 0, seed)[1][0]]
    speeds, roads, tyres, pressures = map(np.array, (*data.conditions.values(), *data.factors.values()))
    altered = without(
        data.with_spectra(data.spectra + 9 * rows[:, None, None]), np.flatnonzero(rows), sorted(gaps)
    ).rebuild(
        conditions={"speed [km/h]": np.where(rows, 133, speeds), "road": np.where(rows, "asphalt", roads)},
        factors={"Tyre": np.where(rows, "AA", tyres), "Pressure [bar]": np.where(rows, np.nan, pressures)},
    )
    suite = {"models": [model.name for model in registry.registered(registry.Model)], "settings": {"epochs": 1}}
    with tempfile.TemporaryDirectory() as folder:
        pair = {"before": data, "after": altered}
        both = [
            run(Path(folder), each, out, seed=seed, protocols={"grouped": 1}, **suite) for out, each in pair.items()
        ]
        assert all((each.scores["status"] == "ok").all() for each in both)
        np.testing.assert_array_equal(*(each.scores.query("part == 'train'")[["rmse", "mean_rmse"]] for each in both))
        others = (each.predictions[each.predictions["group"] != data.group[rows][0]] for each in both)
        np.testing.assert_allclose(*(np.stack(each["y_pred"]) for each in others), rtol=1e-6)
        assert not np.allclose(*(held_out(each)["rmse"] for each in both))


@settings(max_examples=3)
@given(seed=st.integers(0, 1000))
def test_a_nested_grids_choice_cannot_depend_on_its_outer_test_builds(small, seed):
    test = grouped_split(small.group, 0, seed)[1]
    before, after = before_and_after(small, test, seed, models=[{"model": "cnn", "grid": GRID}])
    assert len(before[3]) == 8 * 3 and before[3]["chosen"].sum() == 3
    pd.testing.assert_frame_equal(before[3].drop(columns="fit_id"), after[3].drop(columns="fit_id"))


def test_a_grid_reports_the_point_with_the_least_error(small, tmp_path):
    results = run(tmp_path, small, protocols={"grouped": 2, "paper": 1}, models=[{"model": "cnn", "grid": GRID}])
    for (protocol, split), points in results.grid.groupby(["protocol", "split"]):
        errors = points.groupby(["settings", "chosen"])["rmse"].mean()
        assert errors.idxmin()[1]
        reported = held_out(results).query(f"protocol == '{protocol}' and split == {split}")
        assert (reported["rmse"].item() == errors.min()) == (protocol == "paper")
        assert points["selection"].str.contains("leaks").all() == (protocol == "paper")


def test_on_null_data_only_the_papers_protocol_finds_a_signal(tmp_path):
    models = ["mean", "knn", "ridge", "ridge-per-line", "pls", "gp", "cnn"]
    results = run(tmp_path, "sim-null", models=models, **PAPER_SIZED)
    board = results.leaderboard().set_index("model")
    assert board["skill"].max() < 0.03
    assert board.loc["ridge", "paper_rmse"] < 0.01
    assert held_out(results).query("model == 'ridge' and protocol == 'paper'")["r2"].min() == pytest.approx(1, abs=1e-4)
