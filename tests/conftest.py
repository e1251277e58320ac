"""Fixtures for all tests: isolation from the network and from each other, small datasets, and the command line."""

import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import settings

import rnbench
from rnbench import registry
from rnbench.cli import main

# Property-based tests draw the same examples in every run.
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def private_home():
    """Give the tests a temporary home folder, and an environment that keeps Ray and W&B off the network."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home, pytest.MonkeyPatch.context() as patch:
        # A Ray node that finds this file in its home folder sends no requests to cloud metadata addresses.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        patch.setenv("HOME", home)
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        patch.setenv("WANDB_ERROR_REPORTING", "false")
        patch.setenv("WANDB_BASE_URL", "http://127.0.0.1:9")  # the discard port, on loopback
        proxy_variables = [name for name in os.environ if name.lower().endswith("_proxy")]
        for name in [*proxy_variables, "RAY_ADDRESS"]:
            patch.delenv(name, raising=False)
        yield Path(home)


@pytest.fixture(autouse=True)
def own_registry(monkeypatch):
    """Give each test a copy of the registry, so that the models and datasets that it registers are gone afterwards."""
    monkeypatch.setattr(registry, "_components", dict(registry._components))


@pytest.fixture(autouse=True)
def keep_test_modules():
    """Restore the tests' modules, which rnbench unloads when a plugin imports them, as it does with any user's code.

    Without its module, a model that a later test defines would be taken for one from a notebook.
    """
    modules = {name: module for name, module in sys.modules.items() if name.partition(".")[0] == "tests"}
    yield
    sys.modules.update(modules)


@pytest.fixture(scope="session")
def shared_data():
    """Return the folder of public measurements beside the checkout, or skip the test if it is absent."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("../shared/data is absent")
    return folder


@pytest.fixture(scope="session")
def small():
    """Return ten builds of two runs each, with 3 channels, 17 lines, and a response that is linear in the inputs."""
    rng = np.random.default_rng(0)
    freq = np.arange(20.0, 275.0, 15.0)
    build_levels = rng.normal(size=(10, 3, 1))
    X = build_levels.repeat(2, axis=0) + 0.2 * rng.normal(size=(20, 3, len(freq)))
    y = 60 + 8 * np.sin(freq / 20) + 2 * X[:, 0] - X[:, 1] + 0.1 * rng.normal(size=(20, len(freq)))
    return rnbench.Dataset(X, y, freq, np.arange(10).repeat(2), name="small")


@pytest.fixture
def cli(tmp_path, monkeypatch):
    """Return a function that runs `rnbench ARGUMENTS` in an empty folder. An uncaught exception fails the test."""
    monkeypatch.chdir(tmp_path)

    def invoke(*arguments):
        return CliRunner().invoke(main, [str(argument) for argument in arguments], catch_exceptions=False)

    return invoke


@pytest.fixture(scope="session")
def vehicle_model(tmp_path_factory):
    """Return the path of a model file: `auto`, fitted on the 20 builds of simulated vehicle 0."""
    path = tmp_path_factory.mktemp("model") / "vehicle.model"
    rnbench.fit(rnbench.simulate(), out=path)
    return path
