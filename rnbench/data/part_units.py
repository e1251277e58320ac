"""Unit conversion for the stiffness and damping tables of parts. Models learn from these tables in dB.

A table gives a part's stiffness or damping at every spectral line, and is one input channel of a dataset.

A part is a component such as a bush. Its tables are the channels that have `is_design` set, and their values are in
`dataset.X`, [rows, channels, lines]. A parsed unit's `size` is what a value of 1, or a level of 0 dB, is in SI units. A
row is one run (measurement) of a vehicle. Stiffness and damping are amplitudes, so a level is 20 log10(value /
reference). `PART_QUANTITIES` names these two, and `REFERENCES` gives the standard dB reference of each, with its label.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from rnbench.data import Channel, Dataset
from rnbench.data.schema import PART_QUANTITIES
from rnbench.data.unit_labels import REFERENCES
from rnbench.data.units import parse_unit
from rnbench.utils.errors import InputError


def with_parts_in_decibels(dataset: Dataset) -> Dataset:
    """Convert every table that is in a linear unit to dB, as `rnbench import` does.

    A table is left as it is if any value is not positive, or if it has no unit and its values could be levels.
    """
    units = {}
    for index, channel in enumerate(dataset.channels):
        is_linear_table = channel.is_design and not dataset.holds_levels(index)
        if is_linear_table and not (dataset.X[:, index] <= 0).any():
            units[index] = _decibel_unit(channel)
    return _converted(dataset, units)


def with_parts_in_units_of(dataset: Dataset, wanted: Mapping[int, Channel], linear_units: Mapping[str, str]) -> Dataset:
    """Convert tables to the units of a fitted model, wherever the conversion is known.

    Args:
        dataset: The data to predict for.
        wanted: The model's channel for each index into the data's channels.
        linear_units: The original unit of each channel that was converted to dB for the fit, by the channel's name.
            A table without a unit is taken to be in that original unit.
    """
    channels = list(dataset.channels)
    units = {}
    for index, model_channel in wanted.items():
        unit = channels[index].parsed_unit
        model_unit = model_channel.parsed_unit
        original = linear_units.get(model_channel.name)
        # The first branch takes a table that is in the linear unit of the training data, or has no unit. Any other
        # table can be converted only if both units are known and measure the same quantity.
        if original is not None and not unit.decibel and unit.agrees_with(parse_unit(original)):
            channels[index] = replace(channels[index], unit=original)
            units[index] = model_channel.unit
        elif unit.quantity == model_unit.quantity and unit.quantity in PART_QUANTITIES and unit != model_unit:
            units[index] = model_channel.unit
    relabelled = dataset.replace(schema=replace(dataset.schema, channels=tuple(channels)))
    return _converted(relabelled, units)


def _decibel_unit(channel: Channel) -> str:
    """Return the label of the unit in dB to which a table in a linear unit is converted."""
    quantity = channel.parsed_unit.quantity
    # A unit that is not recognised cannot be converted to SI, so it becomes its own dB reference.
    if quantity not in PART_QUANTITIES:
        return f"dB re 1 {channel.unit}".strip()
    _, label = REFERENCES[quantity]
    return label


def _converted(dataset: Dataset, units: Mapping[int, str]) -> Dataset:
    """Convert some input channels to other units. `units` holds the new unit's label by the channel's index."""
    if not units:
        return dataset
    X = dataset.X.copy()
    channels = list(dataset.channels)
    for index, unit in units.items():
        source = channels[index]
        converted = replace(source, unit=unit)
        channels[index] = converted
        if not source.in_db and (X[:, index] <= 0).any():
            raise InputError(f"The part's channel {source.name!r} has values that are not positive. Correct them.")
        levels = X[:, index] if source.in_db else 20 * np.log10(X[:, index])
        levels = levels + 20 * np.log10(source.parsed_unit.size / converted.parsed_unit.size)
        X[:, index] = levels if converted.in_db else 10 ** (levels / 20)
    return dataset.replace(X=X, schema=replace(dataset.schema, channels=tuple(channels)))
