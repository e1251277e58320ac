"""Joins the checkpoints of a fit's submodels, so that an interrupted fit does not train its finished submodels again.

A fit is one training of a model. A model that can predict only one microphone is copied for each. These copies are its
submodels, and are trained one after another. A checkpoint is the state of a training as bytes. That of a finished
submodel is its state after the last epoch, from which it resumes with nothing left to do.
"""

from collections.abc import Callable
from contextlib import suppress

import numpy as np
import safetensors
import safetensors.numpy


class SubmodelCheckpoints:
    """The checkpoints of one fit's submodels, or of several fits that are trained at the same time.

    With a single submodel, its checkpoint is also that of the whole fit.

    Args:
        count: The number of submodels.
        checkpoint: An earlier result of `of_whole_fit`, or None. It is ignored if it cannot be read. Each submodel
            checks for itself that its own checkpoint is intact and belongs to it.
    """

    def __init__(self, count: int, checkpoint: bytes | None) -> None:
        self.count = count
        self._by_index: dict[str, bytes] = {}  # The index is a text, because it names an array in the joined file.
        if checkpoint and count == 1:
            self._by_index = {"0": checkpoint}
        elif checkpoint:
            with suppress(safetensors.SafetensorError):
                self._by_index = {index: array.tobytes() for index, array in safetensors.numpy.load(checkpoint).items()}

    def of_submodel(self, index: int) -> bytes | None:
        """Return the checkpoint from which a submodel resumes, if it has one."""
        return self._by_index.get(str(index))

    def keep_finished(self, index: int, serialise: Callable[[], bytes]) -> None:
        """Keep the state of a finished submodel for later checkpoints. There are none after the last submodel."""
        if index < self.count - 1:
            self._by_index[str(index)] = serialise()

    def of_whole_fit(self, index: int, serialise: Callable[[], bytes]) -> bytes:
        """Return a checkpoint of all submodels. `serialise` returns that of submodel `index`, which is training."""
        if self.count == 1:
            return serialise()
        by_index = self._by_index | {str(index): serialise()}
        return safetensors.numpy.save({name: np.frombuffer(content, np.uint8) for name, content in by_index.items()})
