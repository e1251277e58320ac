"""What reaches the server when a study is published once."""

import io
import json
import os
import shutil
import socket
import subprocess
import sys
from types import SimpleNamespace

import pandas as pd
import pytest

from rnbench.benchmark.results import parquet
from rnbench.benchmark.results.leaderboard import Results
from rnbench.reporting.verdicts import conclusion_sentences
from rnbench.reporting.wandb import Publisher
from rnbench.reporting.wandb.contents import PublishableResults
from tests.messy import campaign, without
from tests.reporting.wandb.server import ENTITY, Server
from tests.studies import run

CAUSE = "OSError: /home/secret-project/weights.bin"


def files_of(folder):
    paths = [path for path in folder.rglob("*") if path.is_file() and folder / "wandb" not in path.parents]
    return {path: (path.stat().st_mtime_ns, path.read_bytes()) for path in paths}


@pytest.fixture(scope="module")
def published(study, tmp_path_factory):
    """From a working folder, an environment and results that are full of things to give away."""
    home = tmp_path_factory.mktemp("secret-project")
    folder = shutil.copytree(study, home / "trial")
    (home / "config-defaults.yaml").write_text("customer: {value: secret-project}")
    if shutil.which("git"):
        subprocess.run(["git", "init", "-q", home], check=True)
        subprocess.run(["git", "-C", home, "remote", "add", "origin", "/secret-project.git"], check=True)
    scores = Results(folder).scores
    failed = (scores["model"] == "cnn") & (scores["split"] == 4)
    scores.loc[failed, "status"], scores.loc[failed, "rmse":] = CAUSE, float("nan")
    parquet.write(folder / "scores.parquet", scores)
    provenance = Results(folder).provenance.model_dump()
    provenance["environment"]["commit"] = "secret-project-commit"
    for planned in provenance["plan"]:
        planned["settings"]["start"] = {"weights": "/home/secret-project/w.bin", "at": 2}
    (folder / "provenance.json").write_text(json.dumps(provenance))
    before = files_of(folder)
    with Server() as server, pytest.MonkeyPatch.context() as patch:
        server.connect(patch)
        patch.chdir(home)
        for name in ("NOTES", "TAGS", "HOST", "DOCKER", "SWEEP_ID", "RUN_GROUP", "NAME", "RUN_ID"):
            patch.setenv(f"WANDB_{name}", "secret-project")
        message = Publisher("road-noise").publish("trial")
    return SimpleNamespace(server=server, folder=folder, message=message, scores=scores, before=before)


def report_blocks(server):
    (report,) = server.reports.values()
    return json.loads(report["spec"])["blocks"]


def table(server, name):
    id, run = next((id, run) for id, run in server.runs.items() if name in run.summary)
    content = json.loads(server.files[f"/{id}/{run.summary[name]['path']}"])
    return pd.DataFrame(content["data"], columns=content["columns"])


def test_errors_by_target_and_condition_are_published_but_not_the_findings(tmp_path, monkeypatch):
    results = run(tmp_path, without(campaign(), [0], [3]).rebuild(findings=["V0-1 hums."]), models=["mean"])
    with Server() as server:
        server.connect(monkeypatch)
        Publisher("road-noise").publish(results.folder)
    pd.testing.assert_frame_equal(table(server, "errors_by"), results.errors_by(), check_dtype=False)
    sent = repr([server.files, server.reports, [vars(each) for each in server.runs.values()]])
    assert "80 km/h" in sent and "errors_by" in repr(server.reports) and "V0-1" not in sent and "hub x" not in sent


def test_the_effects_of_prior_data_are_published_but_not_the_unmatched_names(tmp_path, monkeypatch):
    old = campaign(1).rebuild(conditions={"secret track": ["a"] * len(campaign(1))})
    results = run(tmp_path, campaign(), overrides={"prior": old}, models=["ridge"], protocols={"grouped": 2})
    assert "secret track" in repr(results.provenance.priors)
    with Server() as server:
        server.connect(monkeypatch)
        Publisher("road-noise").publish(results.folder)
    for name, expected in {"prior_effects": results.prior_effects(), "prior_curves": results.prior_curves()}.items():
        assert table(server, name)["rmse_with"].tolist() == pytest.approx(expected["rmse_with"].tolist())
        assert len(expected) and name in repr(server.reports)
    sent = repr([server.files, server.reports, [vars(run) for run in server.runs.values()]])
    assert "The prior data is" in sent and "secret track" not in sent


def test_runs_are_grouped_and_have_flat_configs(published):
    runs = published.server.model_runs().values()
    assert sorted((run.about["groupName"], run.about["jobType"]) for run in runs) == [
        (f"trial/{protocol}", model) for protocol in ("grouped", "paper") for model in ("cnn", "mean", "ridge")
    ]
    assert all(run.finished and run.about["entity"] == ENTITY for run in runs)
    config = published.server.run("cnn [paper, leaks]").config
    del config["_wandb"]
    assert {"model": "cnn", "protocol": "paper", "epochs": 3, "rows_train": 20, "start_at": 2}.items() <= config.items()
    assert (config["lr_decay"], config["optimizer"]) == (0.9, "adam")  # the model's own defaults
    assert not any(isinstance(value, dict | list) for value in config.values())


def test_each_split_is_a_step_and_the_summary_is_their_mean(published):
    run = published.server.run("cnn")
    stored = published.scores.query("model == 'cnn' and protocol == 'grouped' and part == 'test' and split < 4")
    assert [row["by_split/test/rmse"] for row in run.history if "split" in row] == pytest.approx(list(stored["rmse"]))
    assert run.summary["test/rmse"] == pytest.approx(stored["rmse"].mean())
    assert (run.summary["fits"], run.summary["failed"], run.summary["planned"]) == (4, 1, 5)


def test_training_curves(published):
    curves = Results(published.folder).curves
    (loss,) = curves.query("model == 'cnn' and protocol == 'grouped' and split == 0 and name == 'loss'")["values"]
    logged = {row["epoch"]: row["by_epoch/loss"] for row in published.server.run("cnn").history if "epoch" in row}
    assert logged == pytest.approx({1: loss[0], 2: loss[1], 3: loss[2]})


def test_curves_from_before_the_fits_are_not_theirs(folder):
    assert PublishableResults(folder).training_curves
    os.utime(folder / "curves.parquet", (1e9, 1e9))
    assert not PublishableResults(folder).training_curves


def test_tables(published):
    test = published.scores.query("part == 'test'").groupby(["protocol", "model"])["rmse"].mean()
    board = table(published.server, "leaderboard").set_index("model")
    assert board["grouped_rmse"].to_dict() == pytest.approx(test["grouped"].to_dict())
    assert board["paper_rmse_leaks"].to_dict() == pytest.approx(test["paper"].to_dict())
    assert board.loc["ridge", "ci_low"] < test["grouped", "ridge"] < board.loc["ridge", "ci_high"]
    pairs = table(published.server, "comparisons").set_index(["model_a", "model_b"])
    assert len(pairs) == 3
    assert pairs.loc[("mean", "ridge"), "difference"] == pytest.approx(
        test["grouped", "mean"] - test["grouped", "ridge"]
    )


def test_the_artifact_holds_the_scores(published):
    (files,) = published.server.versions("scores")
    sent = pd.read_parquet(io.BytesIO(files["scores.parquet"]))
    pd.testing.assert_frame_equal(sent, published.scores.replace(CAUSE, "cause withheld"))


def test_the_report_gives_the_verdicts(published):
    text = json.dumps(report_blocks(published.server), ensure_ascii=False)
    sentences = conclusion_sentences(Results(published.folder))["trial"]
    assert len(sentences) > 1
    assert all(sentence.replace(CAUSE, "cause withheld") in text for sentence in sentences)
    assert published.message.startswith(f"W&B Report: {published.server.url}/{ENTITY}/road-noise/reports/")


def test_all_that_a_panel_names_was_logged(published):
    server, kinds, shown = published.server, set(), set()
    for grid in [block["metadata"] for block in report_blocks(server) if block["type"] == "panel-grid"]:
        (runset,) = grid["runSets"]
        (chosen,) = runset["filters"]["filters"]
        assert (chosen["key"], chosen["op"]) == ({"section": "run", "name": "name"}, "IN")
        assert set(chosen["value"]) <= set(server.runs)
        shown.update(chosen["value"])
        runs = [server.runs[id] for id in chosen["value"]]
        for key in [order["key"] for order in runset["sort"]["keys"]]:
            assert key["section"] == "run" or all(key["name"] in run.summary for run in runs)
        for panel in grid["panelBankSectionConfig"]["panels"]:
            config = panel["config"]
            kinds.add(panel["viewType"])
            if panel["viewType"] == "Weave":
                assert len(table(server, config["panel2Config"]["exp"]["fromOp"]["inputs"]["key"]["val"]))
            elif panel["viewType"] == "Bar Chart":
                assert all(set(config["metrics"]) <= run.summary.keys() for run in runs)
            else:
                assert any({config["xAxis"], *config["metrics"]} <= row.keys() for run in runs for row in run.history)
    assert kinds == {"Weave", "Bar Chart", "Run History Line Plot"}
    assert shown == set(server.runs)


def test_nothing_confidential_is_sent(published):
    server = published.server
    sent = b"\n".join(body for _, body in server.requests)
    for name, content in server.files.items():
        if name.endswith(".parquet"):
            sent += pd.read_parquet(io.BytesIO(content)).to_csv().encode()
    for secret in ("secret-project", sys.prefix, f'"{socket.gethostname()}"', "y_true", "y_pred"):
        assert secret.encode() not in sent
    assert not any(run.about.get(key) for run in server.runs.values() for key in ("host", "commit", "repo"))
    names = {name.rpartition("/")[2] for name in server.files if not name.endswith(".table.json")}
    tables = {f"{name}.parquet" for name in ("scores", "comparisons", "curves", "learning")}
    assert names == {"config.yaml", "wandb-summary.json", "manifest.json", *tables}
    streams = [json.loads(body[body.index(b"{") :]) for name, body in server.requests if name == "file_stream"]
    assert {name for one in streams for name in one.get("files", {})} == {"wandb-history.jsonl", "wandb-summary.json"}


def test_the_results_are_left_as_they_were(published):
    assert files_of(published.folder) == published.before
    assert not (published.folder.parent / "wandb").exists()
