"""Usage messages, and files that are given where another kind is needed."""

import json
import shutil
from pathlib import Path

import pytest

import rnbench
from rnbench.cli import main

STORED = Path(__file__).parents[1] / "stored"


@pytest.fixture
def files(cli):
    shutil.copy(STORED / "v2" / "auto.model", "car.model")
    shutil.copy(STORED / "v2" / "dataset.parquet", "data.parquet")
    shutil.copytree(STORED / "v2" / "results", "out/results")
    shutil.copytree(STORED / "v2" / "campaign", "out/campaign")


@pytest.mark.parametrize("command", main.commands)
def test_the_usage_line_names_the_command(cli, command):
    message = cli(command, "--no-such-option").stderr
    assert f" {command} [OPTIONS]" in message
    assert f" {command} --help" in message


def test_an_option_without_its_value_gets_the_usage_line(cli):
    assert " predict [OPTIONS] MODEL" in cli("predict", "car.model", "--data").stderr


def test_inspect_describes_a_model_whatever_its_name(cli, files):
    shutil.copy("car.model", "car.csv")
    rmse = rnbench.load_model("car.model").errors["rmse"].iloc[0]
    for name in ("car.model", "car.csv"):
        text = cli("inspect", name).stdout
        assert text.startswith("The model auto, fitted by rnbench")
        assert "16 simulated samples of 8 builds" in text
        assert "50 km/h to 80 km/h" in text
        assert f"on held-out builds is {rmse:#.3g} dB" in text
    roles = [row["role"] for row in json.loads(cli("inspect", "car.model", "--json").stdout)]
    assert roles == ["target"] * 2 + ["input"] * 4 + ["condition", "factor"]


def test_inspect_describes_a_plugins_model_of_version_1_without_its_code():
    assert rnbench.inspect(STORED / "v1" / "tree.model")["role"].tolist() == ["target", "input", "input", "input"]


def test_inspect_calls_a_truncated_model_damaged(cli, files):
    Path("car.model").write_bytes(Path("car.model").read_bytes()[:-100])
    assert "is damaged" in cli("inspect", "car.model").stderr


def test_inspect_describes_a_results_folder(cli, files):
    text = cli("inspect", "out/results").stdout
    assert "otpa" in text
    assert "rnbench report out/results" in text


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit --data car.model --out new.model", "car.model is a saved model, but a dataset or its manifest is needed"),
        ("fit --data out/results --out new.model", "is a results folder, but a dataset"),
        ("fit --data out/campaign --out new.model", "rnbench inspect out/campaign --manifest"),
        ("run quick --data car.model --dry-run", "car.model is a saved model"),
        ("run quick --prior car.model --dry-run", "car.model is a saved model"),
        ("fit --data data.parquet --prior car.model --out new.model", "car.model is a saved model, but a dataset"),
        ("run data.parquet", "data.parquet is a dataset, but a suite is needed"),
        ("predict data.parquet --data car.model", "data.parquet is a dataset, but a saved model is needed"),
        ("whatif out/campaign/manifest.yaml", "is a YAML file, but a saved model is needed"),
        ("suggest out/results", "is a results folder, but a saved model is needed"),
        ("paths out/results", "is a results folder"),
        ("report out/results/scores.parquet", "is a table of a results folder"),
        ("inspect out/results/scores.parquet", "is a table of a results folder"),
        ("compare out/results car.model", "car.model is a saved model, but a results folder is needed"),
        ("import data.parquet", "data.parquet is a dataset, but a manifest is needed"),
    ],
)
def test_a_file_of_the_wrong_kind_is_named_for_what_it_is(cli, files, command, message):
    result = cli(*command.split())
    assert result.exit_code == 2
    assert message in result.stderr


def test_a_folder_does_not_hide_the_suite_or_dataset_of_the_same_name(cli):
    Path("quick").mkdir()
    Path("sim-einn").mkdir()
    assert cli("run", "quick", "--data", "sim-einn", "--models", "mean", "--dry-run").exit_code == 0
