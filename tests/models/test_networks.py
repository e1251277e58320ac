import pytest

from rnbench.training.fit_batch import match_layers
from tests.training.small_fits import make_fit

PARAMETERS = {
    "lstm": (29_249, 24_641),
    "afw-lstm": (31_601, 25_571),
    "cnn-lstm": (21_197, 20_765),
    "afw-cnn": (1_083_816, 240_375),
    "cnn": (1_094_220, 248_349),
    "einn": (1_094_220, 248_349),
    "einn-fixed": (1_094_220, 248_349),
}


@pytest.mark.parametrize("name", PARAMETERS)
def test_sizes_in_both_papers_settings(name):
    for (channels, lines), expected in zip([(48, 300), (30, 141)], PARAMETERS[name], strict=True):
        module = make_fit(name, seed=0, shape=(2, channels, lines)).network.module
        assert sum(weight.numel() for weight in module.parameters()) == expected
        assert match_layers(module, channels, lines)
