"""Publishing again, while training, offline, and when W&B fails."""

import os
import shutil
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import psutil
import pytest

from rnbench import InputError
from rnbench.benchmark.results import parquet
from rnbench.benchmark.results.leaderboard import Results
from rnbench.reporting.wandb import Publisher
from rnbench.reporting.wandb.contents import PublishableResults

EVERY_SPLIT = {
    f"{model}{label}": list(range(splits))
    for model in ("mean", "ridge", "cnn")
    for label, splits in (("", 5), (" [paper, leaks]", 2))
}


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def publishing_processes():
    """The processes that publishing has started."""
    children = psutil.Process().children(recursive=True)
    return [p for p in children if p.status() != psutil.STATUS_ZOMBIE and "wandb" in " ".join(p.cmdline())]


def state(server):
    histories = {id: run.history for id, run in server.runs.items()}
    return histories, list(server.artifacts), list(server.reports)


def test_publishing_again_updates_and_does_not_duplicate(server, folder, train):
    publisher = Publisher("team/road-noise")
    message = publisher.send(folder)
    first = state(server)
    assert server.splits() == EVERY_SPLIT
    assert "/team/road-noise/reports/" in message

    server.requests.clear()
    assert publisher.send(folder) == message
    assert state(server) == first
    assert [name for name, _ in server.requests].count("RunResumeStatus") == 1, "only the overview is opened again"

    ridge, cnn = server.run("ridge"), server.run("cnn")
    del ridge.lines[3], ridge.lines[4]  # as if an upload had been cut short
    ridge.summary |= {"steps_logged": 3, "_step": 2}
    results = train(folder, splits=6, epochs=2)
    assert publisher.send(folder) == message
    assert server.run("ridge") is ridge
    assert server.splits() == {name: list(range(6)) for name in EVERY_SPLIT}
    assert [row["_step"] for row in ridge.history] == list(range(6))
    in_leaderboard = results.leaderboard().set_index("model").loc["ridge", "rmse"]
    assert ridge.summary["test/rmse"] == pytest.approx(in_leaderboard)
    assert len(server.versions("scores")) == 2
    # Other epochs are another experiment, which takes the first one's place in the Report.
    assert (cnn.config["epochs"], server.run("cnn").config["epochs"]) == (3, 2)
    (report,) = server.reports.values()
    assert cnn.about["name"] not in report["spec"]
    assert server.run("cnn").about["name"] in report["spec"]


def test_runs_that_were_deleted_on_the_site_are_made_anew(server, folder):
    publisher = Publisher("road-noise")
    publisher.send(folder)
    (overview,) = server.runs.keys() - server.model_runs().keys()
    for id in (overview, server.run("ridge").about["name"]):
        server.delete(id)
    publisher.send(folder)
    assert server.splits() == EVERY_SPLIT
    assert len(server.runs) == len(EVERY_SPLIT) + 1
    assert any("leaderboard" in run.summary for run in server.runs.values())
    (report,) = server.reports.values()
    assert all(id in report["spec"] for id in server.runs)
    assert not any(id in report["spec"] for id in server.deleted)


@pytest.mark.skipif(not os.environ.get("CI"), reason="waits out real minutes, so it runs only with CI=true")
def test_the_reference_study_gets_through_200_requests_a_minute(server, tmp_path):
    folder = shutil.copytree(Path(__file__).parents[3] / "results" / "reference", tmp_path / "reference")
    server.limit = 200
    Publisher("road-noise").send(folder)
    assert server.refused
    histories = {id.partition("-")[0]: run.history for id, run in server.model_runs().items()}
    sent = {id: [row["split"] for row in rows if "epoch" not in row] for id, rows in histories.items()}
    epochs = [[row["epoch"] for row in rows if "epoch" in row] for rows in histories.values()]
    assert any(epochs) and all(own == sorted(set(own)) for own in epochs)
    assert sent == {one.id: list(one.splits.index) for one in PublishableResults(folder).series}
    assert len(server.runs) == len(sent) + 1
    assert all(run.finished for run in server.runs.values())
    assert len(server.reports) == len(server.versions("scores")) == 1


def test_fits_are_logged_as_they_finish(server, folder):
    path, scores = folder / "scores.parquet", Results(folder).scores
    path.unlink()
    publisher = Publisher("road-noise")
    with publisher.follow(folder):
        parquet.write(path, scores.query("model == 'cnn' and protocol == 'grouped' and split in (0, 3)"))
        wait_until(lambda: server.splits() == {"cnn": [0, 3]})
        parquet.write(path, scores.query("model == 'cnn' and protocol == 'grouped'"))
        wait_until(lambda: server.splits() == {"cnn": [0, 3, 1, 2, 4]})
    assert not publishing_processes()
    parquet.write(path, scores)
    publisher.send(folder)
    assert server.splits() == EVERY_SPLIT | {"cnn": [0, 3, 1, 2, 4]}
    assert [row["epoch"] for row in server.run("cnn").history if "epoch" in row] == [1, 2, 3]


def test_ctrl_c_does_not_wait_for_a_silent_server(server, folder):
    server.fault = lambda operation: "hang"
    with pytest.raises(KeyboardInterrupt), Publisher("road-noise").follow(folder):
        (folder / "scores.parquet").touch()
        wait_until(lambda: server.requests)
        started = publishing_processes()
        raise KeyboardInterrupt
    assert len(started) == 2  # ours and the client's service
    wait_until(lambda: not any(p.is_running() and p.status() != psutil.STATUS_ZOMBIE for p in started))
    assert len(server.requests) == 1


def test_a_rate_limit_loses_nothing(server, folder, cli):
    limits = Counter({"UpsertBucket": 1, "file_stream": 1, "upsertView": 1})

    def fault(operation):
        limits[operation] -= 1
        return 429 if limits[operation] >= 0 else None

    server.fault = fault
    outcome = cli("publish", folder, "--project", "road-noise", "--spectra")
    assert outcome.exit_code == 0
    assert max(limits.values()) < 0
    assert server.splits() == EVERY_SPLIT
    assert len(server.reports) == 1
    assert server.versions("spectra") == [{"predictions.parquet": (folder / "predictions.parquet").read_bytes()}]


def test_an_outage_says_to_publish_later_and_that_mends_it(server, folder, cli, monkeypatch):
    server.fault = lambda operation: 503 if operation == "file_stream" else None
    with monkeypatch.context() as patch:
        patch.setenv("WANDB_FINISH_TIMEOUT", "0.1")
        outcome = cli("publish", "trial", "--project", "road-noise")
    assert outcome.exit_code == 1
    assert "Run `rnbench publish trial --project road-noise` later" in outcome.stderr
    assert not server.reports
    assert not publishing_processes()

    # With only the files that a study is passed on with.
    for name in ("predictions", "curves", "grid", "learning"):
        (folder / f"{name}.parquet").unlink()
    server.fault = lambda operation: None
    assert cli("publish", "trial", "--project", "road-noise").exit_code == 0
    assert server.splits() == EVERY_SPLIT
    assert "by_epoch" not in server.reports["report0"]["spec"]


@pytest.mark.parametrize(("operation", "status"), [("Viewer", 401), ("file_stream", 403), ("CreateArtifact", 403)])
def test_a_refusal_is_not_called_success(server, folder, operation, status):
    server.fault = {operation: status}.get
    message = Publisher("road-noise", spectra=True).publish("trial")
    assert str(status) in message
    assert "`rnbench publish trial --project road-noise --spectra` later" in message


def test_offline_sends_nothing_and_leaves_runs_to_sync(server, folder, monkeypatch):
    with monkeypatch.context() as patch:
        patch.delenv("WANDB_API_KEY")
        (folder.parent / "wandb").mkdir()
        (folder.parent / "wandb" / "settings").write_text("[default]\nmode = offline\n")  # as `wandb offline` does
        publisher = Publisher("road-noise")
        (users_run := folder / "wandb" / "run-20270101_120000-k3xq9z1m").mkdir(parents=True)
        publisher.send(folder)
        assert "wandb sync" in publisher.send(folder)
    assert not server.requests and users_run.is_dir()

    (folder.parent / "wandb" / "settings").unlink()
    runs = list(folder.glob("wandb/offline-run-*"))
    assert len(runs) == 7
    subprocess.run([sys.executable, "-m", "wandb", "sync", *runs], check=True, stdin=subprocess.DEVNULL, timeout=120)
    assert server.splits() == EVERY_SPLIT
    assert len(server.versions("scores")) == 1
    assert not any(run.about.get("host") for run in server.runs.values())


def test_rnbench_run_publishes(server, suite, cli):
    arguments = "--models", "mean,ridge", "--in-process", "--gpus", 0, "--out", "trial"
    outcome = cli("run", suite, *arguments, "--wandb", "road-noise", "--wandb-spectra")
    assert outcome.exit_code == 0
    assert server.splits() == {name: splits for name, splits in EVERY_SPLIT.items() if "cnn" not in name}
    assert len(server.reports) == len(server.versions("spectra")) == 1


def test_rnbench_run_keeps_its_results_in_an_outage(server, suite, cli, monkeypatch, caplog):
    server.fault = lambda operation: "hang"
    monkeypatch.setenv("WANDB_HTTP_TIMEOUT", "1")
    outcome = cli("run", suite, "--models", "mean", "--in-process", "--gpus", 0, "--out", "trial", "--wandb", "p")
    assert outcome.exit_code == 0
    assert "`rnbench publish trial --project p` later" in outcome.output + caplog.text
    assert Results("trial").leaderboard()["fits"].tolist() == [7]


def test_a_missing_key_is_reported_before_training(server, suite, cli, monkeypatch, tmp_path):
    monkeypatch.delenv("WANDB_API_KEY")
    outcome = cli("run", suite, "--in-process", "--out", "trial", "--wandb", "road-noise")
    assert outcome.exit_code == 2
    assert "no W&B API key" in outcome.stderr
    assert not (tmp_path / "trial").exists()
    assert not server.requests


@pytest.mark.parametrize("project", ["", " ", "a/b/c", "team/", "what?", "x" * 129])
def test_bad_project_names(server, project):
    with pytest.raises(InputError, match="not a W&B project"):
        Publisher(project)


def test_a_folder_without_results(server, cli):
    outcome = cli("publish", "nowhere", "--project", "road-noise")
    assert outcome.exit_code == 2
    assert "not a results folder" in outcome.stderr
