"""Makes the test rows of a split as they would be known from design parameters only.

A model's inputs are design parameters, such as bushing stiffness, and measured responses, such as accelerations. A
vehicle that has not been built has no measured responses. To score a model for that case, the responses of the test
rows are replaced by predictions from their design parameters.

A row is one measurement of a vehicle, and `division.parts` holds a split's subsets of rows, such as "test". A response
model is a regression from design parameters to responses. Calling it on some rows returns those rows with their
responses replaced.
"""

from rnbench.data import Dataset
from rnbench.fits.protocols import Division
from rnbench.models.design_only.responses import ResponseModel

# The most response models that a worker keeps. More would use more memory, and fewer would mean more refitting.
_CACHE_SIZE = 32
# All models of a benchmark have the same splits, so they share response models. The key is the dataset's fingerprint
# (content hash), the training rows, and whether those have cross-spectra.
_response_models: dict[tuple[str, bytes, bool], ResponseModel] = {}


def design_only_test_rows(division: Division, dataset: Dataset) -> Dataset:
    """Return a split's test rows with their responses predicted by a model that is fitted on its training rows.

    Args:
        division: The training and test rows of the split.
        dataset: The whole dataset, which identifies the split in the cache.
    """
    if not dataset.channels:  # There are no responses to replace.
        return division.parts["test"]
    # These are the measured training rows, without synthetic ones. `parents` holds their indices in the dataset.
    train = division.baseline_rows
    key = (dataset.fingerprint, train.parents.tobytes(), train.cross is not None)
    if key not in _response_models:
        if len(_response_models) == _CACHE_SIZE:
            _response_models.clear()
        _response_models[key] = ResponseModel.fit(train)
    return _response_models[key](division.parts["test"])
