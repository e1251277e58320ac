import pytest

import rnbench
from tests.messy import campaign


@pytest.fixture(scope="session")
def messy_model(tmp_path_factory):
    """Of two seats under four conditions. `tests/messy.py` has every true effect."""
    path = tmp_path_factory.mktemp("messy") / "messy.model"
    rnbench.fit(campaign(), "ridge-per-line", out=path)
    return path
