"""Transfer paths through the parts. The body is the same in every build, so at each line

    ear = sum over parts, and over the sensors that load them, of  transfer * stiffness * motion,  plus the rest.

The transfers are complex, and are found from the cross-spectra of all training runs together.
"""

from rnbench.data import Dataset
from rnbench.models.paths.estimation import Estimation
from rnbench.models.paths.layout import NO_RUNS
from rnbench.models.paths.transfers import TransferPaths
from rnbench.utils.errors import ModelError


def paths(train: Dataset) -> TransferPaths:
    if (estimation := Estimation.of(train)) is None:
        raise ModelError(NO_RUNS)
    return estimation.model()
