"""The classical model that a saved state is of."""

from collections.abc import Mapping

from rnbench.data import Array
from rnbench.models.auto.with_paths import WithPaths
from rnbench.models.paths.transfers import TransferPaths
from rnbench.models.terms import Fitted


def restored(state: Mapping[str, Array]) -> Fitted | TransferPaths | WithPaths:
    if "share" in state:
        return WithPaths.restored(state)
    return TransferPaths.restored(state) if "transfer" in state else Fitted.restored(state)
