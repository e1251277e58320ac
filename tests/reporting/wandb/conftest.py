"""Fixtures for the tests of publishing to Weights & Biases (W&B): a small results folder, and a fake server."""

import shutil

import pytest

import rnbench
from tests.reporting.wandb.server import Server

# The data's path is conspicuous, so that tests can check that it is never sent.
SUITE = """
data: secret-project/measured.npz
protocols: {grouped: 5, paper: 2}
rows: {train: 20, test: 10}
settings: {epochs: 3}
models: [mean, ridge, cnn]
"""


@pytest.fixture(scope="session")
def suite(tmp_path_factory, small):
    """The path of a file that holds `SUITE`, with its dataset saved where it says."""
    suite_folder = tmp_path_factory.mktemp("suite")
    rnbench.save_dataset(small, suite_folder / "secret-project" / "measured.npz")
    suite_file = suite_folder / "trial.yaml"
    suite_file.write_text(SUITE)
    return suite_file


@pytest.fixture(scope="session")
def train(suite):
    """A function that runs the suite into the folder `out`, without Ray, and returns the results."""
    resources = rnbench.Resources(in_process=True, gpus=0)

    def run_suite(out, **overrides):
        return rnbench.run(suite, out=out, resources=resources, progress=False, **overrides)

    return run_suite


@pytest.fixture(scope="session")
def study(train, tmp_path_factory):
    """The suite's results folder, which all tests share. A test that changes it must use `folder` instead."""
    return train(tmp_path_factory.mktemp("results") / "trial").folder


@pytest.fixture
def folder(study, tmp_path):
    """A copy of the results folder for one test."""
    return shutil.copytree(study, tmp_path / "trial")


@pytest.fixture
def server(monkeypatch, tmp_path):
    """A running fake W&B server, at which the wandb client is pointed. The test runs in an empty folder."""
    monkeypatch.chdir(tmp_path)
    with Server() as fake_server:
        fake_server.connect(monkeypatch)
        yield fake_server
