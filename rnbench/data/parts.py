"""The parts of a vehicle, such as bushes and struts: which channels describe each, and how stiff it is in every run.

A part is described by tables of its stiffness or damping against frequency, usually one for each axis. Every table is
an input channel of the dataset. Such a channel has `is_design` set, names its `part`, and `measures` either "stiffness"
or "damping". A table that names no part is a part by itself.

A row is one run (measurement) of a vehicle, and a line is one frequency.
"""

from collections import Counter, defaultdict

import numpy as np

from rnbench.data.part_variants import component_of
from rnbench.data.schema import Schema
from rnbench.utils.arrays import Array


def design_channels(schema: Schema) -> list[int]:
    """Return the indices of all stiffness and damping channels."""
    return [index for index, channel in enumerate(schema.channels) if channel.is_design]


def part_channels(schema: Schema) -> dict[str, list[int]]:
    """Return the indices of every part's channels, by the part's name.

    A part that has both stiffness and damping tables counts as two, such as "strut stiffness" and "strut damping".
    """
    indices_by_part_and_quantity = defaultdict(list)
    for index in design_channels(schema):
        channel = schema.channels[index]
        indices_by_part_and_quantity[component_of(channel), channel.measures].append(index)
    quantity_counts = Counter(part for part, _ in indices_by_part_and_quantity)
    indices_by_name = {}
    for (part, quantity), indices in indices_by_part_and_quantity.items():
        name = part if quantity_counts[part] == 1 else f"{part} {quantity}"
        indices_by_name[name] = indices
    return indices_by_name


def tables_of_parts(schema: Schema) -> list[list[int]]:
    """Return the positions of every part's tables among the `design_channels`, in the order of `part_channels`."""
    channels = design_channels(schema)
    return [[channels.index(index) for index in indices] for indices in part_channels(schema).values()]


def table_levels(schema: Schema, tables: Array) -> Array:
    """Convert the values of the `design_channels`, [..., tables, lines], to dB wherever their unit is linear."""
    in_db = np.array([schema.channels[index].in_db for index in design_channels(schema)], dtype=bool)
    return tables if in_db.all() else np.where(in_db[:, None], tables, _to_decibels(tables))


def part_levels(schema: Schema, X: Array) -> Array:
    """Average the level of every part over its tables and their lines.

    Args:
        schema: The description of the channels. A table whose unit does not say dB is taken to be linear, even if it
            has no unit.
        X: The input spectra, [rows, channels, lines].

    Returns:
        The mean levels in dB, [rows, parts], in the order of `part_channels`.
    """
    columns = [np.empty((len(X), 0))]
    for indices in part_channels(schema).values():
        tables = [X[:, index] if schema.channels[index].in_db else _to_decibels(X[:, index]) for index in indices]
        # `tables` is [tables, rows, lines].
        columns.append(np.mean(tables, axis=(0, 2)))
    return np.column_stack(columns)


def _to_decibels(amplitudes: Array) -> Array:
    return np.asarray(20 * np.log10(np.abs(amplitudes) + 1e-300))  # The addend keeps the level of zero finite.
