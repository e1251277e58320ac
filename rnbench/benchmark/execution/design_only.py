"""A fit's test rows as they would be known before they were driven."""

from rnbench.data import Dataset
from rnbench.fits.protocols import Division
from rnbench.models.design_only.responses import Responses

_MOST_KEPT = 32
# Every model has the same splits. By the data's fingerprint, the training rows, and whether they have cross-spectra.
_responses: dict[tuple[str, bytes, bool], Responses] = {}


def undriven(division: Division, samples: Dataset) -> Dataset:
    """With responses that are predicted from the design inputs, as the training rows teach."""
    train = division.averaged
    if (key := (samples.fingerprint, train.parents.tobytes(), train.cross is not None)) not in _responses:
        if len(_responses) == _MOST_KEPT:
            _responses.clear()
        _responses[key] = Responses.of(train)
    return _responses[key](division.parts["test"])
