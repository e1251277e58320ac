"""Which channels make up each part, and how stiff it is in each run."""

import numpy as np

from rnbench.data.schema import Schema
from rnbench.utils.arrays import Array


def design_channels(schema: Schema) -> list[int]:
    """Return the indices of all stiffness and damping channels."""
    return [index for index, channel in enumerate(schema.channels) if channel.is_design]


def part_channels(schema: Schema) -> dict[str, list[int]]:
    """Each part's stiffness or damping channels. A part that has both counts as two."""
    found: dict[tuple[str, str], list[int]] = {}
    for index, channel in enumerate(schema.channels):
        if channel.is_design:
            found.setdefault((channel.part or channel.name, channel.measures), []).append(index)
    names = [part for part, _ in found]
    return {part if names.count(part) == 1 else f"{part} {quantity}": own for (part, quantity), own in found.items()}


def part_levels(schema: Schema, X: Array) -> Array:
    """The mean level of each part's tables in `X[rows, channels, lines]`, `[rows, parts]`."""

    def in_db(index: int) -> Array:
        return X[:, index] if schema.channels[index].in_db else 20 * np.log10(np.abs(X[:, index]) + 1e-300)

    return np.column_stack([np.mean(list(map(in_db, own)), axis=(0, 2)) for own in part_channels(schema).values()])
