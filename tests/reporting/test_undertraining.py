"""Tables mark the networks whose training a suite shortened, and the answer names them."""

import pytest
import torch

import rnbench
from rnbench.reporting.verdicts import conclusion_sentences
from tests.studies import HERE, run


def run_quick(folder, data, **overrides):
    options = {"protocol": "grouped", "splits": 1, "resources": HERE, "progress": False}
    return rnbench.run("quick", data=data, out=folder / "out", **options, **overrides)


def test_quick_marks_its_networks_in_every_leaderboard(small, tmp_path, cli):
    results = run_quick(tmp_path, small, models="cnn,ridge")
    assert results.leaderboard().set_index("model")["undertrained"].to_dict() == {"cnn": True, "ridge": False}
    on_page = rnbench.report_tables(results.folder)["quick-leaderboard"].set_index("Model")
    assert on_page["Training"].to_dict() == {"cnn": "undertrained", "ridge": ""}
    lines = [line.strip() for line in cli("compare", results.folder).stdout.splitlines()]
    rows = {line.split()[0]: line for line in lines if line.endswith("1/1")}
    assert "undertrained" in rows["cnn"] and "undertrained" not in rows["ridge"]
    assert "cnn is undertrained: the number of epochs was 40 instead of 200." in conclusion_sentences(results)["quick"]


@pytest.mark.parametrize("overrides", [{"models": "mean,ridge"}, {"models": "cnn,ridge", "epochs": 200}])
def test_nothing_is_said_if_no_network_is_undertrained(small, tmp_path, cli, overrides):
    results = run_quick(tmp_path, small, **overrides)
    for text in (cli("compare", results.folder).stdout, (results.folder / "report.html").read_text()):
        assert "undertrained" not in text and "fully trained" not in text


def test_the_epochs_of_a_plugin_or_of_an_entry_count_as_full_training(small, tmp_path):
    @rnbench.model("fast", epochs=2)
    def fast(channels, lines):
        return torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(channels * lines, lines))

    models = ["fast", "cnn", {"model": "cnn", "variant": "one-epoch", "settings": {"epochs": 1}}]
    board = run(tmp_path, small, models=models, protocols={"grouped": 1}).leaderboard()
    assert board.query("undertrained")[["model", "variant"]].to_numpy().tolist() == [["cnn", ""]]
