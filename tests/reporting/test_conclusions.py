import os
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import altair
import pandas as pd
import pytest

from rnbench import Results
from rnbench.benchmark.results import parquet
from rnbench.reporting.conclusions import report, report_tables
from rnbench.reporting.html import library
from tests import studies

KEPT = ("scores.parquet", "comparisons.parquet", "provenance.json", "report.html")


@pytest.fixture(scope="module")
def original(tmp_path_factory, small):
    return studies.run(tmp_path_factory.mktemp("study"), small, models=["mean", "ridge"]).folder


@pytest.fixture
def folder(original, tmp_path):
    return shutil.copytree(original, tmp_path / "copy")


@pytest.fixture
def passed_on(original, tmp_path):
    (tmp_path / "reference").mkdir()
    for name in KEPT:
        shutil.copy(original / name, tmp_path / "reference")
    return tmp_path / "reference"


def report_in_new_process(folder):
    """Whether it loaded Altair."""
    code = "import sys; from rnbench.reporting.conclusions import report; report(sys.argv[1]); print(*sys.modules)"
    environment = os.environ | {"PYTHONHASHSEED": "7"}
    done = subprocess.run([sys.executable, "-c", code, folder], check=True, capture_output=True, env=environment)
    assert not {b"torch", b"ray"} & set(done.stdout.split())
    return b"altair" in done.stdout.split()


def test_a_run_writes_verdicts_and_a_page_without_paths(original):
    assert list(pd.read_parquet(original / "comparisons.parquet").query("metric == 'rmse'")["model_b"]) == ["ridge"]
    page = (original / "report.html").read_text(encoding="utf-8")
    assert "the lowest RMSE on unseen builds" in page
    assert str(original.parent) not in page and sys.prefix not in page


def test_an_unchanged_study_is_neither_drawn_nor_written(folder):
    before = {path: path.stat().st_mtime_ns for path in folder.rglob("*")}
    assert not report_in_new_process(folder)
    assert {path: path.stat().st_mtime_ns for path in folder.rglob("*")} == before


def test_the_page_is_the_same_from_another_process_and_folder(original, folder):
    page = folder / "report.html"
    page.write_bytes(page.read_bytes()[:-500])
    assert report_in_new_process(folder)
    assert page.read_bytes() == (original / "report.html").read_bytes()


def test_the_users_altair_theme_neither_matters_nor_changes(original, folder):
    (folder / "report.html").unlink()
    with altair.theme.enable("dark"):
        assert report(folder).read_bytes() == (original / "report.html").read_bytes()
        assert altair.theme.active == "dark"


def test_a_damaged_copy_of_the_chart_library_is_not_put_in_a_page(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    library.load_script.cache_clear()
    whole = library.load_script().result()
    (kept,) = (tmp_path / "rnbench").iterdir()
    kept.write_bytes(kept.read_bytes()[:-9])
    library.load_script.cache_clear()
    assert library.load_script().result() == whole and kept.read_bytes().endswith(whole.encode())


@pytest.mark.parametrize(("name", "column"), [("scores", "train_seconds"), ("predictions", "y_pred")])
def test_a_changed_table_is_drawn_again(original, folder, name, column):
    table = pd.read_parquet(folder / f"{name}.parquet")
    parquet.write(folder / f"{name}.parquet", table.assign(**{column: table[column] + 1}))
    without_stamp = [path.read_bytes().splitlines()[:-1] for path in (report(folder), original / "report.html")]
    assert without_stamp[0] != without_stamp[1]


def test_a_full_page_is_not_replaced_by_a_poorer_one(cli, original, passed_on, caplog):
    assert cli("report", passed_on, "--tables", "tables").exit_code == 0
    assert (passed_on / "report.html").read_bytes() == (original / "report.html").read_bytes()
    assert "is kept as it is: a new page would show less, for lack of predictions.parquet" in caplog.text
    assert sorted(path.name for path in passed_on.iterdir()) == sorted(KEPT)
    assert list(pd.read_csv("tables/tiny-leaderboard.csv")["Model"]) == ["ridge", "mean"]


def test_scores_alone_give_a_page_that_says_so(passed_on, caplog):
    (passed_on / "report.html").unlink()
    page = report(passed_on).read_text(encoding="utf-8")
    assert "made from the scores alone" in page and 'id="leaderboard"' in page and 'id="spectra"' not in page
    report(passed_on)
    assert "is kept" not in caplog.text


def test_an_unfinished_run_gets_no_spectra_from_the_run_before(folder):
    (folder / "report.html").unlink()
    parquet.write(folder / "scores.parquet", pd.read_parquet(folder / "scores.parquet").query("split < 2"))
    page = report(folder).read_text(encoding="utf-8")
    assert "unfinished run" in page and "2 of 5" in page and 'id="spectra"' not in page


def test_the_part_of_a_study_that_is_kept_as_the_reference_gives_the_same_page(reference, tmp_path):
    runpy.run_path(Path(__file__).parents[2] / "benchmarks/keep_reference.py")["main"](reference.folder, tmp_path)
    pages = [path.read_bytes().splitlines()[:-1] for path in (report(tmp_path), reference.folder / "report.html")]
    assert pages[0] == pages[1] and len(Results(tmp_path).predictions) < len(reference.predictions)


def test_a_suite_without_predictions_is_named_and_the_others_are_drawn(reference, tmp_path):
    folder = shutil.copytree(reference.folder, tmp_path / "copy")
    parquet.write(folder / "predictions.parquet", reference.predictions.query("suite == 'side'"))
    page = report(folder).read_text(encoding="utf-8")
    assert "no predictions of suite main" in page and 'id="viewer-side-spectra"' in page


def test_every_table_is_exported_in_three_formats(cli, folder, tmp_path):
    assert cli("report", folder, "--tables", "tables").exit_code == 0
    tables = report_tables(folder)
    files = {path.name for path in (tmp_path / "tables").iterdir()}
    assert files == {f"{name}.{suffix}" for name in tables for suffix in ("csv", "md", "tex")}
    scores = Results(folder).leaderboard().set_index("model")["rmse"]
    for board in (tables["tiny-leaderboard"], pd.read_csv("tables/tiny-leaderboard.csv")):
        assert board.set_index("Model")["RMSE, dB"].to_dict() == pytest.approx(scores.to_dict())


def test_bad_folders_are_refused(cli, folder):
    (folder / "predictions.parquet").write_bytes(b"cut short")
    for path, message in (("nowhere", "not a results folder"), (folder, "predictions.parquet is damaged")):
        result = cli("report", path)
        assert result.exit_code == 2 and message in result.stderr
