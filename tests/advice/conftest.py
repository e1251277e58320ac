import pytest

import rnbench
from rnbench.advice.fitting import fit


@pytest.fixture(scope="package")
def vehicle_model(tmp_path_factory):
    """The file of `auto`, fitted on the 20 builds of simulated vehicle 0."""
    path = tmp_path_factory.mktemp("model") / "vehicle.model"
    fit(rnbench.simulate(), out=path)
    return path
