"""The transfer path model `paths`, which predicts the target from the motion of sensors and the stiffness of parts.

The parts change from build to build, but the body does not. So at each spectral line,

    sound at the target = sum over paths of transfer * stiffness * motion, plus a residual

A path is one sensor together with one part that the sensor's motion loads. Its transfer is the complex transfer
function of the body, from the part's force to the target. The transfers are estimated from the cross-spectra of all
training runs together. `docs/paths.md` describes the method and its accuracy.

    layout.py         Which paths exist, and their stiffness in each build
    transfers.py      The fitted model and its predictions
    estimation.py     Estimates the transfers
    prior.py          The prior of the transfers, and how it is learnt
    residuals.py      Fits the power that the paths leave unexplained
    contributions.py  The power that each part contributes, and the variance of that estimate
    misfit.py         Widens the intervals by what the model misses, and decides whether to rank the parts
    tables.py         The contributions as tables for the user

A build is a vehicle with one set of parts, and a run is one measurement of it. The target is the channel to predict,
usually a microphone. A sensor loads a part if its motion deforms that part.
"""

from rnbench.data import Dataset
from rnbench.models.paths.estimation import TransferEstimator
from rnbench.models.paths.layout import NO_CROSS_SPECTRA_MESSAGE
from rnbench.models.paths.transfers import TransferPaths
from rnbench.utils.errors import ModelError


def paths(train: Dataset) -> TransferPaths:
    """Fit the transfer path model to training runs with one target and no missing spectra.

    Raises:
        ModelError: If no run has cross-spectra with the target.
    """
    estimator = TransferEstimator.fit(train)
    if estimator is None:
        raise ModelError(NO_CROSS_SPECTRA_MESSAGE)
    return estimator.model()
