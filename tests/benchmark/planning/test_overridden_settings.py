"""A run says which settings of a plugin's model its suite replaces."""

import pytest

import rnbench
from rnbench.benchmark.planning.plan import make_plan

PLUGIN = """
import torch
import rnbench


@rnbench.model("mine", augmentation="cutmix", epochs=7, batch=10, lr=0.01, scaling="channel")
def mine(channels, lines):
    return torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(channels * lines, lines))
"""


def register(**settings):
    rnbench.model("mine", **settings)(lambda channels, lines: None)


@pytest.mark.parametrize("option", ["--dry-run", "--in-process"])
def test_the_run_lists_exactly_the_settings_that_change(small, tmp_path, cli, caplog, option):
    (tmp_path / "mine.py").write_text(PLUGIN)
    rnbench.save_dataset(small, "small.npz")
    arguments = "run standard --data small.npz --plugin mine.py --models mine,cnn --epochs 1 --splits 1"
    assert cli(*arguments.split(), option).exit_code == 0
    (message,) = [message for message in caplog.messages if "overrides" in message]
    assert "model mine: augmentation is mixup instead of cutmix; epochs is 1 instead of 7. " in message


def test_a_setting_that_the_entry_gives_is_not_listed(small, caplog):
    register(augmentation="cutmix", batch=4, scaling="line")
    entry = {"model": "mine", "settings": {"augmentation": "cutmix"}, "grid": {"batch": [2, 4]}}
    make_plan({"extends": "einn", "models": [entry]}, data=small)
    (message,) = caplog.messages
    assert "model mine: scaling is channel instead of line. " in message


def test_another_spelling_of_the_same_value_is_no_override(small, caplog):
    register(augmentation={"name": "mixup"})
    make_plan("standard", data=small, models="mine")
    assert not caplog.messages


def test_fit_lists_the_settings_that_its_recipe_changes(small, tmp_path, caplog):
    (tmp_path / "mine.py").write_text(PLUGIN)
    rnbench.fit(small, "mine", settings={"epochs": 1}, plugins=[tmp_path / "mine.py"])
    assert "model mine: augmentation is mixup instead of cutmix. " in caplog.text
