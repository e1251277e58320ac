"""Rebuilds a built-in classical model (any but a neural network) from the arrays in a model file.

An `AdditiveModel` is the training mean plus a sum of regressions. `TransferPaths` is a physical model of how vibration
at the sensors reaches a microphone, and `BlendWithPaths` is a weighted mean of the two.
"""

from collections.abc import Mapping

from rnbench.data import Array
from rnbench.models.auto.with_paths import BlendWithPaths
from rnbench.models.paths.transfers import TransferPaths
from rnbench.models.terms import AdditiveModel


def restore_classical_model(state: Mapping[str, Array]) -> AdditiveModel | TransferPaths | BlendWithPaths:
    """Rebuild the predictor whose `state()` is given.

    Existing files do not name the predictor's class, so it is recognised by a key that only that class stores.
    """
    # The key "share" holds the path model's weight in a blend, and "transfer" holds the paths' transfer functions.
    if "share" in state:
        return BlendWithPaths.restored(state)
    if "transfer" in state:
        return TransferPaths.restored(state)
    return AdditiveModel.restored(state)
