"""Checkpoints: the state of a `Trainer` as safetensors bytes, from which interrupted training can resume.

The caller stores the bytes. A checksum inside them ties a checkpoint to its fits (the networks that were training) and
to their layout in memory, so a checkpoint that is damaged or belongs elsewhere is ignored.
"""

import hashlib
from collections.abc import Sequence

import safetensors.torch
import torch
from torch import Tensor

from rnbench.training.trainer import Trainer

# Raise it when the contents of `Trainer.state_dict` change, so that older checkpoints are ignored.
FORMAT_VERSION = 2
# The names of the two entries that a checkpoint has beside the trainer's state.
_SECONDS_ENTRY = "seconds"
_CHECKSUM_ENTRY = "seal"


def save(trainer: Trainer, fit_keys: Sequence[str], seconds: float) -> bytes:
    """Serialise the state of a trainer.

    Args:
        trainer: A trainer between two epochs.
        fit_keys: The identifier of each of its fits: a hash of the fit's data, settings, seed and code.
        seconds: The training time so far.
    """
    state = trainer.state_dict() | {_SECONDS_ENTRY: torch.tensor([seconds])}
    # The checksum is computed first, so it covers every entry but itself.
    return safetensors.torch.save(state | {_CHECKSUM_ENTRY: _checksum(state, trainer, fit_keys)})


def restore(trainer: Trainer, fit_keys: Sequence[str], checkpoint: bytes) -> float:
    """Load a checkpoint into a new trainer, unless it is damaged or belongs to other fits.

    Args:
        trainer: A trainer that has not trained yet.
        fit_keys: The identifier of each of its fits.
        checkpoint: A result of `save`.

    Returns:
        The training time in seconds before the checkpoint, or zero if the checkpoint was ignored.
    """
    try:
        state = safetensors.torch.load(checkpoint)
        stored_checksum = state.pop(_CHECKSUM_ENTRY)
    except (safetensors.SafetensorError, KeyError):
        return 0.0
    if not torch.equal(stored_checksum, _checksum(state, trainer, fit_keys)):
        return 0.0
    trainer.load_state_dict(state)
    return float(state[_SECONDS_ENTRY])


def _checksum(state: dict[str, Tensor], trainer: Trainer, fit_keys: Sequence[str]) -> Tensor:
    """Return the SHA-256 of a state and of what it belongs to, as 32 bytes.

    It covers the shapes of the weights too, which differ between kinds of device and may differ between CPUs.
    """
    weight_shapes = [tuple(weight.shape) for weight in trainer.network.weights]
    identity = (FORMAT_VERSION, trainer.device.type, weight_shapes, list(fit_keys))
    checksum = hashlib.sha256(repr(identity).encode())
    for name in sorted(state):
        raw_bytes = state[name].reshape(-1).view(torch.uint8)
        checksum.update(raw_bytes.numpy().data)
    return torch.tensor(list(checksum.digest()), dtype=torch.uint8)
