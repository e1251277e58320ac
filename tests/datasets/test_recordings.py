import numpy as np
import pytest

from rnbench.data.spectra import power_sum
from rnbench.datasets.simulator import Recordings


def test_signals_have_the_levels_of_the_frequency_domain():
    campaign = Recordings()
    data = campaign.dataset([0], runs=8)
    inputs, ear = campaign.measure(campaign.scales(0))
    assert np.abs(power_sum(data.X[:, :12]).mean(axis=0) - power_sum(inputs[:12])).mean() < 1
    assert np.median(np.abs(data.y.mean(axis=0) - ear)) < 0.8
    np.testing.assert_allclose(data.X[0, 12:], inputs[12:], atol=1e-3)


@pytest.mark.parametrize(("preset", "sensors", "wind"), [("paths", 12, (-30, -12)), ("hostile", 6, (-6, -1))])
def test_the_hostile_setting_has_loud_wind_and_half_the_sensors(preset, sensors, wind):
    campaign = Recordings(preset)
    data = campaign.dataset([0])
    assert len(data.cross.channels) == sensors
    assert wind[0] < np.median(campaign.true_contributions(0)[-1] - data.y[0]) < wind[1]
