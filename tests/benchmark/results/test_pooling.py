"""Every output pools errors over builds as the leaderboard does.

The data has 12 builds, so the five folds differ in size, and its builds have different numbers of runs. A mean over
splits or over rows then differs from the mean over builds.
"""

import shutil

import numpy as np
import pandas as pd
import pytest
import yaml

import rnbench
from rnbench.benchmark.planning.plan import make_plan
from rnbench.benchmark.results import parquet
from rnbench.reporting.html.report.views import StudyView
from rnbench.reporting.wandb.contents import PublishableResults
from tests.messy import campaign
from tests.studies import HERE, run, write_suite

SUITE = {"models": ["mean", "ridge"], "protocols": {"grouped": 7, "family": 4}, "learning_curve": ["mean"]}


@pytest.fixture(scope="module")
def data():
    whole = campaign(builds=12)
    whole = whole.rebuild(family=np.arange(4).repeat(12))
    return whole.take(np.setdiff1d(np.arange(48), [0, 1, 2, 5, 10, 11])).rebuild()


@pytest.fixture(scope="module")
def results(tmp_path_factory, data):
    return run(tmp_path_factory.mktemp("pooling"), data, **SUITE)


def rmse_over_builds(predictions):
    """Every split that tests a build tests all its rows, so a plain mean by build averages its splits too."""
    mse = np.mean((np.stack(predictions["y_pred"]) - np.stack(predictions["y_true"])) ** 2, axis=1)
    return np.sqrt(pd.Series(mse).groupby(predictions["group"].to_numpy()).mean().mean())


def predictions_of(results, model):
    return results.predictions.query(f"protocol == 'grouped' and model == '{model}'")


def test_errors_by_target_and_condition(results):
    errors = results.errors_by().query("model == 'ridge'").set_index(["by", "value"])
    tables = rnbench.report_tables(results.folder)
    for by, value in [("target", "driver"), ("target", "rear"), ("road", "rough"), ("road", "smooth")]:
        ridge, mean = (predictions_of(results, model).query(f"{by} == '{value}'") for model in ("ridge", "mean"))
        assert errors.loc[(by, value), "rmse"] == pytest.approx(rmse_over_builds(ridge))
        assert errors.loc[(by, value), "skill"] == pytest.approx(1 - rmse_over_builds(ridge) / rmse_over_builds(mean))
        on_page = tables[f"tiny-by-{by}"].set_index("Model").loc["ridge", f"RMSE, dB {value}"]
        assert on_page == pytest.approx(rmse_over_builds(ridge))
    overall = results.leaderboard().set_index("model").loc["ridge", "rmse"]
    assert np.sqrt(np.mean(errors.loc["target", "rmse"] ** 2)) == pytest.approx(overall)


def test_the_learning_curve(small, tmp_path):
    data = small.take(np.arange(3, 18)).rebuild()  # Eight builds, of which the first has a single run.
    fields = {"models": ["mean"], "protocols": {"grouped": 7}, "learning_curve": ["mean"]}
    results = run(tmp_path, data, **fields)
    errors = []
    for cell in make_plan(write_suite(tmp_path, **fields), data=data).cells:
        for fit in cell.points[0].learning:
            train, test = fit.protocol.indices(data)
            mse = np.mean((data.y[test] - data.y[train].mean(axis=0)) ** 2, axis=1)
            errors.append(pd.DataFrame({"size": fit.split.builds, "build": data.group[test], "mse": mse}))
    expected = np.sqrt(pd.concat(errors).groupby(["size", "build"])["mse"].mean().groupby("size").mean())
    assert results.learning_curves()["rmse"].tolist() == pytest.approx(expected.tolist())
    on_page = rnbench.report_tables(results.folder)["tiny-learning"].set_index("Model").loc["mean"]
    assert on_page.tolist() == pytest.approx(expected.tolist())


def test_the_error_by_frequency(results):
    suite = StudyView(results).suites[0]
    rank = suite.ranked.index("ridge")
    ridge = predictions_of(results, "ridge")
    assert np.sqrt(np.mean(suite.prediction_summary.overall_rmse_by_line[rank] ** 2)) == pytest.approx(
        rmse_over_builds(ridge)
    )
    at_rear = rmse_over_builds(ridge.query("target == 'rear'"))
    assert np.sqrt(np.mean(suite.prediction_summary.rmse_by_line[1, rank] ** 2)) == pytest.approx(at_rear)


def test_the_summary_for_wandb(results):
    scores = {series.label[2:4]: series.scores for series in PublishableResults(results.folder).series}
    ridge, mean = (rmse_over_builds(predictions_of(results, model)) for model in ("ridge", "mean"))
    assert scores["grouped", "ridge"]["test/rmse"] == pytest.approx(ridge)
    assert scores["grouped", "ridge"]["test/skill"] == pytest.approx(1 - ridge / mean)
    family_rmse = results.leaderboard().set_index("model").loc["ridge", "family_rmse"]
    assert scores["family", "ridge"]["test/rmse"] == pytest.approx(family_rmse)


def test_a_model_of_two_suites_has_one_breakdown(data, tmp_path):
    suites = {
        "short": {"models": ["mean"], "protocols": {"grouped": 2}},
        "long": {"models": ["mean"], "protocols": {"grouped": 5}},
        "both": {"include": ["short.yaml", "long.yaml"]},
    }
    for name, fields in suites.items():
        (tmp_path / f"{name}.yaml").write_text(yaml.safe_dump(fields))
    results = rnbench.run(tmp_path / "both.yaml", data=data, out=tmp_path / "out", resources=HERE, progress=False)
    expected = rmse_over_builds(results.predictions.query("suite == 'long' and road == 'rough'"))
    assert results.errors_by().query("value == 'rough'")["rmse"].tolist() == pytest.approx([expected, expected])


def test_tables_without_errors_by_build_weight_each_split_by_its_builds(tmp_path):
    results = run(tmp_path, campaign(builds=12), models=["mean"], learning_curve=["mean"])
    older = shutil.copytree(results.folder, tmp_path / "older")
    for name in ("breakdown", "learning"):
        parquet.write(older / f"{name}.parquet", getattr(results, name))
    # With equal runs and one whole round of folds, those weights give the exact values.
    pd.testing.assert_frame_equal(rnbench.Results(older).errors_by(), results.errors_by())
    pd.testing.assert_frame_equal(rnbench.Results(older).learning_curves(), results.learning_curves())


@pytest.mark.parametrize("protocol", ["grouped", "family"])
def test_compare_gives_one_design_only_error(results, cli, protocol):
    tested = results.scores.query(f"protocol == '{protocol}' and model == 'ridge' and part == 'test'")
    by_build = results.build_scores.merge(tested[["fit_id"]])
    expected = np.sqrt((by_build["design_rmse"] ** 2).groupby(by_build["build"]).mean().mean())
    output = cli("compare", results.folder, "--protocol", protocol).stdout
    row = next(line.split() for line in output.splitlines() if line.split()[:1] == ["ridge"])
    assert row[-3] == f"{expected:.2f}"
    assert f"ridge has an RMSE of {expected:.2f} dB" in " ".join(output.split())
