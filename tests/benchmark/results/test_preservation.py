"""No command removes results from a folder unless it can rebuild them or keeps a copy."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import rnbench
from rnbench.benchmark import study
from rnbench.benchmark.execution import resources
from tests.messy import campaign
from tests.studies import HERE, run, write_suite

REFERENCE = Path(__file__).parents[3] / "results" / "reference"
MODELS = ["mean", {"model": "knn", "grid": {"augmentation": ["none", "mixup"]}}]
SUITE = {"models": MODELS, "learning_curve": ["mean"], "protocols": {"grouped": 2}}


@pytest.fixture(scope="module")
def data():
    return campaign(builds=8)


@pytest.fixture(scope="module")
def finished(tmp_path_factory, data):
    return run(tmp_path_factory.mktemp("finished"), data, **SUITE).folder


@pytest.fixture
def folder(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "out")


def contents(folder, pattern="**/*"):
    files = [path for path in folder.glob(pattern) if path.is_file() and path.stat().st_size]
    return {path.relative_to(folder): path.read_bytes() for path in files}


def fit_files(folder, fit_ids):
    return [path for path in folder.glob("fits/*.parquet") if pd.read_parquet(path)["fit_id"].isin(fit_ids).any()]


@pytest.mark.parametrize("option", ["--in-process", "--dry-run"])
def test_a_small_run_into_the_reference_study_is_refused(cli, tmp_path, option):
    folder = shutil.copytree(REFERENCE, tmp_path / "copy")
    before = contents(folder)
    result = cli("run", "einn", "--models", "ridge", "--splits", 2, "--protocol", "grouped", "--out", folder, option)
    assert result.exit_code == 2 and "could not be rebuilt" in result.stderr
    assert contents(folder) == before


@pytest.mark.parametrize("table", ["scores", "grid", "learning"])
@pytest.mark.parametrize("damage", [Path.unlink, lambda path: path.write_bytes(b"damaged")], ids=["deleted", "damaged"])
def test_a_run_is_refused_if_any_table_would_lose_a_fit(data, tmp_path, folder, table, damage):
    for path in fit_files(folder, getattr(rnbench.Results(folder), table)["fit_id"][:1]):
        damage(path)
    before = contents(folder)
    with pytest.raises(rnbench.InputError, match="could not be rebuilt"):
        run(tmp_path, data, models=["ridge"])
    with pytest.raises(rnbench.InputError, match="could not be rebuilt"):
        study.dry_run(write_suite(tmp_path, models=["ridge"]), data=data, out=folder, resources=HERE)
    assert contents(folder) == before


def test_a_forced_run_keeps_the_earlier_results_as_a_folder_that_opens(data, tmp_path, folder, caplog):
    shutil.rmtree(folder / "fits")
    before = contents(folder)
    results = run(tmp_path, data, overrides={"force": True}, models=["ridge"])
    assert set(results.scores["model"]) == {"ridge"}
    assert contents(folder / "earlier" / "1") == before and str(folder / "earlier" / "1") in caplog.text
    assert set(rnbench.Results(folder / "earlier" / "1").leaderboard()["model"]) == {"mean", "knn"}


def test_an_interrupted_repeat_of_a_shared_study_loses_nothing(data, tmp_path, folder, monkeypatch):
    shutil.rmtree(folder / "fits")
    shutil.rmtree(folder / "data")
    before = contents(folder)
    scores = rnbench.Results(folder).scores

    def interrupt(*arguments):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(resources, "run_in_process", interrupt)
        run(tmp_path, data, **SUITE)
    assert contents(folder / "earlier" / "1") == before
    assert run(tmp_path, data, **SUITE).scores["rmse"].tolist() == pytest.approx(scores["rmse"].tolist())
    assert [path.name for path in (folder / "earlier").iterdir()] == ["1"]


def test_other_tables_are_kept_if_the_scores_are_damaged(data, tmp_path, folder):
    shutil.rmtree(folder / "fits")
    (folder / "scores.parquet").write_bytes(b"damaged")
    for name in ("grid", "learning"):
        (folder / f"{name}.parquet").unlink()
    before = contents(folder)
    run(tmp_path, data, models=["ridge"])
    assert contents(folder / "earlier" / "1") == before


def test_results_of_another_release_are_kept_when_the_tables_drop_them(data, tmp_path, folder):
    record = json.loads((folder / "provenance.json").read_text())
    record["environment"]["versions"]["rnbench"] = "0.0.1"
    (folder / "provenance.json").write_text(json.dumps(record))
    before = contents(folder, "*")
    run(tmp_path, data, models=["ridge"])
    assert contents(folder / "earlier" / "1", "*") == before


def test_stored_fits_need_no_copy_because_the_first_command_restores_the_tables(data, tmp_path, folder):
    before = rnbench.Results(folder).scores
    shutil.rmtree(folder / "data")
    run(tmp_path, data, models=["ridge"])
    pd.testing.assert_frame_equal(run(tmp_path, data, **SUITE).scores, before)
    assert not (folder / "earlier").exists()


@pytest.mark.parametrize("absent", ["breakdown.parquet", "predictions.parquet", "data"])
def test_report_and_compare_keep_a_page_that_they_cannot_draw_again(cli, folder, absent):
    shutil.rmtree(folder / "fits")
    (folder / absent).rename(folder.parent / absent)
    before = contents(folder)
    assert cli("report", folder).exit_code == 0 and cli("compare", folder).exit_code == 0
    assert contents(folder) == before
