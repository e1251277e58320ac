"""Fixtures for the tests of `whatif` and `suggest`."""

import pytest

import rnbench
from tests.messy import campaign


@pytest.fixture(scope="session")
def messy_model(tmp_path_factory):
    """Return the path of a model file for two seats and four conditions. `tests/messy.py` gives the true effects."""
    path = tmp_path_factory.mktemp("messy") / "messy.model"
    rnbench.fit(campaign(), "ridge-per-line", out=path)
    return path
