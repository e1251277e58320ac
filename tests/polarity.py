"""Reverse the polarity of sensors in a dataset's cross-spectra, as remounting them upside down would."""

from dataclasses import replace

import numpy as np


def with_reversed_sensors(dataset, rows, inputs, targets=()):
    """Return a copy in which some signals have the opposite sign. Levels do not change.

    Args:
        dataset: A dataset with cross-spectra.
        rows: The indices of the runs in which the sensors are reversed.
        inputs: The indices of the reversed input channels.
        targets: The indices of the reversed microphones.
    """
    cross = dataset.cross
    input_signs = np.ones(cross.recorded.shape, dtype=np.float32)
    input_signs[np.ix_(rows, np.isin(cross.channels, inputs))] = -1
    target_signs = np.ones(cross.heard.shape, dtype=np.float32)
    target_signs[np.ix_(rows, list(targets))] = -1

    # A cross-spectrum is multiplied by the signs of both of its signals. Pairs are stored as a lower triangle.
    first, second = np.tril_indices(len(cross.channels), -1)
    pairs = cross.pairs * (input_signs[:, first] * input_signs[:, second])[:, None]
    with_targets = cross.with_targets * target_signs[:, :, None, None] * input_signs[:, None, None]
    return dataset.replace(cross=replace(cross, pairs=pairs, with_targets=with_targets))
