import shutil

import pytest

import rnbench
from tests.reporting.wandb.server import Server

SUITE = """
data: secret-project/measured.npz
protocols: {grouped: 5, paper: 2}
rows: {train: 20, test: 10}
settings: {epochs: 3}
models: [mean, ridge, cnn]
"""


@pytest.fixture(scope="session")
def suite(tmp_path_factory, small):
    folder = tmp_path_factory.mktemp("suite")
    rnbench.save_dataset(small, folder / "secret-project" / "measured.npz")
    (folder / "trial.yaml").write_text(SUITE)
    return folder / "trial.yaml"


@pytest.fixture(scope="session")
def train(suite):
    resources = rnbench.Resources(in_process=True, gpus=0)
    return lambda out, **overrides: rnbench.run(suite, out=out, resources=resources, progress=False, **overrides)


@pytest.fixture(scope="session")
def study(train, tmp_path_factory):
    return train(tmp_path_factory.mktemp("results") / "trial").folder


@pytest.fixture
def folder(study, tmp_path):
    return shutil.copytree(study, tmp_path / "trial")


@pytest.fixture
def server(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    with Server() as server:
        server.connect(monkeypatch)
        yield server
