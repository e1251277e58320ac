import json
import random
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

import rnbench
from rnbench.benchmark import study
from rnbench.benchmark.execution import resources, worker
from rnbench.benchmark.execution.bundle import write_bundle
from rnbench.benchmark.planning.plan import make_plan
from rnbench.data.splits import grouped_split
from rnbench.fits.jobs import make_jobs
from tests.benchmark.planning.test_leakage import before_and_after
from tests.studies import HERE, TINY, held_out, run, write_suite

SPACE = {"lr": {"log": [1e-4, 1e-1]}, "filters": {"int": [2, 6]}, "scaling": ["line", "centred"]}
CNN = [{"model": "cnn", "search": {"trials": 7, "per_round": 3, **SPACE}}]
TWO_SPLITS = {"protocols": {"grouped": 2}, "inner_splits": 2}


def points(results):
    return results.grid[["split", "point", "inner_split", "settings", "chosen", "fit_id"]]


def test_a_search_cannot_see_its_outer_test_builds(small):
    test = grouped_split(small.group, 0, seed=1)[1]
    before, after = before_and_after(small, test, 1, models=CNN)
    assert len(before[3]) == 7 * 3 and before[3]["chosen"].sum() == 3
    pd.testing.assert_frame_equal(before[3].drop(columns="fit_id"), after[3].drop(columns="fit_id"))
    assert after[0].query("part == 'test'")["rmse"].item() > 10


def test_an_interrupted_search_resumes_to_the_same_choice(small, tmp_path, monkeypatch):
    whole, rng, interruptions = run(tmp_path, small, "whole", models=CNN, **TWO_SPLITS), random.Random(0), 0

    def a_few_in_any_order(jobs, datasets, listener):
        singles = [job.subset([fit], {}) for job in jobs for fit in job.fits]
        worker.run_in_process(rng.sample(singles, min(5, len(singles))), datasets, listener)
        if len(singles) > 5:
            raise KeyboardInterrupt

    monkeypatch.setattr(resources, "run_in_process", a_few_in_any_order)
    while True:
        try:
            resumed = run(tmp_path, small, models=CNN, **TWO_SPLITS)
            break
        except KeyboardInterrupt:
            interruptions += 1
    assert interruptions >= 4
    pd.testing.assert_frame_equal(points(resumed), points(whole))
    np.testing.assert_allclose(held_out(resumed)["rmse"], held_out(whole)["rmse"], rtol=1e-5)


def test_every_point_is_a_row_and_the_best_is_refitted(small, tmp_path):
    results = run(tmp_path, small, models=CNN, protocols={"grouped": 2, "paper": 1}, inner_splits=2)
    grid = results.grid
    assert grid["lr"].between(1e-4, 1e-1).all() and set(grid["filters"]) <= {2, 3, 4, 5, 6}
    assert set(grid.query("point == 0")["settings"]) == {'{"lr": 0.001, "filters": 4, "scaling": "line"}'}
    for (protocol, split), own in grid.groupby(["protocol", "split"]):
        errors = own.groupby(["settings", "chosen"])["rmse"].mean()
        assert len(errors) == 7 and errors.idxmin()[1]
        alone = [{"model": "cnn", "settings": json.loads(errors.idxmin()[0])}]
        refit = make_plan(TINY | {"models": alone, "protocols": {protocol: 2}}, data=small).cells[split].points[0].final
        assert held_out(results).query(f"protocol == '{protocol}' and split == {split}")["fit_id"].item() == refit.key
    assert results.provenance.plan[0].settings["lr"] == SPACE["lr"]


def test_a_larger_budget_carries_on_and_a_finished_search_needs_no_searcher(small, tmp_path):
    first = points(run(tmp_path, small, models=CNN, overrides={"trials": 5}, **TWO_SPLITS))
    more = points(run(tmp_path, small, models=CNN, **TWO_SPLITS))
    assert more.query("point < 5")["fit_id"].tolist() == first["fit_id"].tolist()
    rnbench.save_dataset(small, tmp_path / "small.parquet")
    (tmp_path / "out" / "grid.parquet").unlink()
    code = (
        "import sys; sys.modules['ray'] = sys.modules['optuna'] = sys.modules['torch'] = None\n"
        "import rnbench; rnbench.run('tiny.yaml', data='small.parquet', out='out')"
    )
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
    pd.testing.assert_frame_equal(points(rnbench.Results(tmp_path / "out")), more)
    for index, path in enumerate(sorted(tmp_path.glob("out/fits/*.json"))):
        path.unlink() if index % 2 else path.write_text("[{")
    pd.testing.assert_frame_equal(points(run(tmp_path, small, models=CNN, **TWO_SPLITS)), more)


def test_a_rounds_trials_stack_across_points_and_splits(small, tmp_path):
    space = {"lr": SPACE["lr"], "weight_decay": {"log": [1e-4, 1]}, "optimizer": ["adam", "adamw"]}
    suite = TINY | TWO_SPLITS | {"models": [{"model": "cnn", "search": space}]}
    plan = study._Study(make_plan(suite, data=small), tmp_path, None).plan
    assert [len(stack) for job in make_jobs(plan.first_fits(), plan.datasets) for stack in job.fit_batches] == [
        4 * 2 * 2
    ]


def test_a_point_whose_trials_fail_is_shown_and_passed_over(small, tmp_path):
    wild = [{"model": "afw-cnn", "search": {"trials": 5, "lr": [1e20, 0.01], "filters": [2, 3]}}]
    results = run(tmp_path, small, models=wild, **TWO_SPLITS)
    grid = results.grid
    assert grid["lr"].iloc[0] == 1e20 and ((grid["status"] == "ok") == (grid["lr"] == 0.01)).all()
    assert set(grid.query("chosen")["lr"]) == {0.01} and held_out(results)["status"].tolist() == ["ok", "ok"]
    assert grid["settings"].nunique() == 4 and len(results.failures) == 2 * 2 * 2


@pytest.mark.parametrize(
    ("space", "point_count"),
    [
        ({"alpha": [0.1, 1.0]}, 2),
        ({"alpha": [1.0, 0.1, 1.0]}, 2),
        ({"alpha": [1.0]}, 1),
        ({"alpha": {"log": [1, 1.02]}}, 3),
        ({"alpha": {"int": [1, 5]}, "fit_intercept": [True, False]}, 10),
    ],
)
def test_a_search_of_a_small_space_tries_every_point_once(small, tmp_path, space, point_count):
    suite = {"data": small, "models": [{"model": Ridge(), "search": space}], "protocols": {"grouped": 1}}
    assert study.dry_run(suite, out=tmp_path, resources=HERE)["to_train"].item() == 3 * point_count + 1
    results = rnbench.run(suite, out=tmp_path, resources=HERE, progress=False)
    trials = results.grid.query("inner_split == 0")
    assert len(trials) == trials["settings"].nunique() == point_count
    assert trials["chosen"].sum() == 1 and held_out(results)["status"].tolist() == ["ok"]


def test_a_scikit_learn_regressor_is_searched_over_any_values(small, tmp_path):
    search = {"trials": 6, "alpha": {"log": [1e-3, 1e6]}, "fit_intercept": np.array([False, True])}
    suite = {"data": small, "models": [{"model": Ridge(), "search": search}], **TWO_SPLITS}
    grid = rnbench.run(suite, out=tmp_path, resources=HERE, progress=False).grid
    assert grid["settings"].iloc[0] == '{"alpha": 1.0, "fit_intercept": true}'
    assert grid.query("chosen")["fit_intercept"].all() and grid["point"].max() == 5


def test_a_dry_run_counts_the_points_to_come_and_writes_nothing(small, tmp_path):
    suite = write_suite(tmp_path, models=CNN, **TWO_SPLITS)
    plan = study.dry_run(suite, data=small, out=tmp_path / "out", resources=HERE)
    assert plan["to_train"].item() == 2 * (7 * 2 + 1) and not (tmp_path / "out").exists()


def test_the_command_line_overrides_a_search(small, caplog):
    entries = [
        {"model": name, "search": {"Trials": trials, "epochs": [1, 3, 5, 9]}}
        for name, trials in [("cnn", 3), ("lstm", 5)]
    ]
    entries[1]["search"]["lr"] = SPACE["lr"]

    def cells(**overrides):
        return make_plan({"models": entries}, data=small, splits=1, **overrides).with_placeholders().cells

    assert [len(cell.points) for cell in cells(trials=4)] == [4, 4] and not caplog.text
    assert [len(cell.points) for cell in cells()] == [3, 5] and "from 3 to 5 trials" in caplog.text
    fixed = cells(epochs=2)
    assert [len(cell.points) for cell in fixed] == [1, 5]
    assert {point.final.recipe.settings.epochs for cell in fixed for point in cell.points} == {2}


def test_a_clusters_head_plans_the_same_search(small, tmp_path):
    plan = make_plan(TINY | {"models": CNN}, data=small, trials=5)
    write_bundle(tmp_path, plan, [], [])
    ours, theirs = (each.replayed({}, {}) for each in (plan, make_plan(tmp_path / "study" / "study.yaml")))
    assert [each.key for each in ours.requests] == [each.key for each in theirs.requests]
    assert [fit.key for fit in ours.with_placeholders().fits()] == [
        fit.key for fit in theirs.with_placeholders().fits()
    ]


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("search: {trials: 3}", "varies no setting"),
        ("search: {trials: 0, lr: [1]}", "trials: Input should be greater than 0"),
        ("search: {trails: 3, lr: [1]}", "trails is 3. Give a list"),
        ("search: {searcher: bayes, lr: [1]}", "'optuna', 'random' or 'hyperopt'"),
        ("search: {lr: 0.1}", "A fixed value belongs in `settings`"),
        ("search: {lr: []}", "Give a list of choices"),
        ("search: {lr: {loguniform: [0.1, 1]}}", "{log: [LOW, HIGH]}"),
        ("search: {lr: {log: [0.1, 0.01]}}", "the lower first"),
        ("search: {lr: {log: [0.1, .inf]}}", "two numbers"),
        ("search: {lr: {log: [0, 1]}}", "must start above 0"),
        ("search: {lr: {uniform: [-1, 1]}}", "lr: Input should be greater than 0"),
        ("search: {filters: {int: [1.5, 4]}}", "whole numbers"),
        ("search: {filters: {log: [2, 64]}}", "filters is a whole number"),
        ("search: {filter: [2, 4]}", "Did you mean 'filters'?"),
        ("search: {scaling: [line, middle]}", "'centred'"),
        ("search: {lr: [1]}, settings: {lr: 1}", "lr in both `settings` and `search`"),
        ("search: {lr: [1]}, grid: {filters: [2]}", "both a `grid` and a `search`"),
        ("search: {trials: 100000, lr: [1]}", "the limit is 200,000"),
    ],
)
def test_a_bad_space_is_refused(small, tmp_path, entry, message):
    (tmp_path / "bad.yaml").write_text(f"models: [{{model: cnn, {entry}}}]")
    with pytest.raises(rnbench.InputError) as refusal:
        make_plan(tmp_path / "bad.yaml", data=small)
    assert message in str(refusal.value)
