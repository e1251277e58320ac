"""Turns the parts' contributions into the tables that `rnbench.paths` returns and that reports show.

The contributions come from `contributions.py`, either directly or by way of a model file. They hold powers for each
cell, which is one build at one set of conditions. Their columns are the spectral lines, followed by the bands. A band
is a named frequency range, such as boom or rumble.

A build is a vehicle with one set of parts, and a target is a response channel, usually a microphone. A part's
contribution is the power that its transfer paths alone would make there. A `Contributions` holds `power` and
`amplitude_variance` as [cells, parts, columns], and the target's `total`, `coherent` and `unexplained` power as
[cells, columns]. A condition says how a run was driven, such as its speed.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import ndtri

from rnbench.data import Array, Schema
from rnbench.models.paths.contributions import Contributions
from rnbench.models.paths.layout import OTHER_PATHS_OWNER, owner_name

# If the paths leave more than this fraction of the power unexplained, the ranking of the parts is not to be trusted.
MAX_TRUSTED_UNEXPLAINED_FRACTION = 0.3
_OTHER_PATHS_NAME = "other paths at these sensors"
# Half the width of a 90 % interval of the normal distribution, in standard errors.
_INTERVAL_STANDARD_ERRORS = ndtri(0.95)


@dataclass(frozen=True, repr=False)
class PathTables:
    """The contribution of each part to each target, by band and by spectral line.

    Attributes:
        bands: One row for each `target`, `band` and `part`, with the loudest part first. `level` is the part's
            contribution in dB, and `low` to `high` is its 90 % interval. A `low` of minus infinity means that the part
            may carry nothing. `note` names the parts from which the sensors cannot separate it. `freq_low` and
            `freq_high` are the band's edges in Hz.
        lines: The same values for each spectral line, with `freq` in Hz in place of the band and its edges.
        band_totals: One row for each `target` and `band`, with the band's edges. `measured` is the target's level in
            dB, `coherence` is its multiple coherence with the sensors, and `unexplained` is the fraction of its power
            that the paths do not explain.
        line_totals: The same totals for each spectral line, with `freq` in Hz in place of the band and its edges.
    """

    bands: pd.DataFrame
    lines: pd.DataFrame
    band_totals: pd.DataFrame
    line_totals: pd.DataFrame

    def __repr__(self) -> str:
        return f"{self.bands}\n{self.band_totals}"


def path_tables(
    by_target: Mapping[int, Contributions], schema: Schema, cells: Mapping[int, Array] | None = None
) -> PathTables:
    """Tabulate the contributions, averaged in power over some cells.

    Args:
        by_target: The result of `contributions`.
        schema: The description of the dataset, with all its targets.
        cells: For each target's index, which of its cells to average, [cells]. By default, all of them.
    """
    tables = []
    for target, contributions in by_target.items():
        chosen_cells = slice(None) if cells is None else cells[target]
        tables.append(_target_tables(contributions, schema.of_target(target), chosen_cells))
    return PathTables(
        bands=pd.concat([table.bands for table in tables], ignore_index=True),
        lines=pd.concat([table.lines for table in tables], ignore_index=True),
        band_totals=pd.concat([table.band_totals for table in tables], ignore_index=True),
        line_totals=pd.concat([table.line_totals for table in tables], ignore_index=True),
    )


def _target_tables(contributions: Contributions, schema: Schema, cells: Array | slice) -> PathTables:
    """Return the tables of the one target in `schema`."""
    part_names = np.array([_part_name(owner, schema) for owner in contributions.owner])
    part_values = _part_values(contributions, cells, part_names)
    totals = _totals(contributions, cells)

    def part_table(label_name: str, labels: Array, columns: slice) -> pd.DataFrame:
        # The order is [columns, parts], so the table lists all parts of one line or band before those of the next.
        loudest_first = np.argsort(-part_values["level"][:, columns].T, kind="stable")
        table = {
            "target": schema.target.name,
            label_name: labels.repeat(len(part_names)),
            "part": part_names[loudest_first].ravel(),
        }
        for name, values in part_values.items():
            table[name] = np.take_along_axis(values[:, columns].T, loudest_first, axis=1).ravel()
        return pd.DataFrame(table)

    def total_table(label_name: str, labels: Array, columns: slice) -> pd.DataFrame:
        selected = {name: values[columns] for name, values in totals.items()}
        return pd.DataFrame({"target": schema.target.name, label_name: labels, **selected})

    line_columns = slice(len(schema.freq))
    band_columns = slice(len(schema.freq), None)
    band_names = np.array([band.name for band in schema.bands])
    band_edges = pd.DataFrame(
        [(band.name, band.low, band.high) for band in schema.bands], columns=["band", "freq_low", "freq_high"]
    )
    return PathTables(
        bands=part_table("band", band_names, band_columns).merge(band_edges),
        lines=part_table("freq", schema.freq, line_columns),
        band_totals=total_table("band", band_names, band_columns).merge(band_edges),
        line_totals=total_table("freq", schema.freq, line_columns),
    )


def _part_name(owner: int, schema: Schema) -> str:
    """Name a part by its `owner`: the index of its first input channel, or the code for the remaining paths."""
    return _OTHER_PATHS_NAME if owner == OTHER_PATHS_OWNER else owner_name(schema.channels[owner])


def _part_values(contributions: Contributions, cells: Array | slice, part_names: Array) -> dict[str, Array]:
    """Return each part's level and interval in dB, and its note, each [parts, columns]."""
    amplitude = np.sqrt(_mean_over_cells(contributions.power, cells))
    # The cells share one set of transfers, so their errors do not average out.
    standard_error = np.sqrt(_mean_over_cells(contributions.amplitude_variance, cells))
    margin = _INTERVAL_STANDARD_ERRORS * standard_error
    with np.errstate(divide="ignore"):
        level, low, high = 20 * np.log10([amplitude, (amplitude - margin).clip(0), amplitude + margin])
    notes = []
    # Each part has a mask [other parts, columns] of those whose paths can reproduce its contribution.
    for inseparable in contributions.inseparable:
        notes.append([_inseparable_note(part_names[is_inseparable]) for is_inseparable in inseparable.T])
    return {"level": level, "low": low, "high": high, "note": np.array(notes)}


def _totals(contributions: Contributions, cells: Array | slice) -> dict[str, Array]:
    """Return the measured level in dB, and the coherent and unexplained fractions of the power, each [columns]."""
    total = _mean_over_cells(contributions.total, cells)
    return {
        "measured": 10 * np.log10(total),
        "coherence": _mean_over_cells(contributions.coherent, cells) / total,
        "unexplained": _mean_over_cells(contributions.unexplained, cells) / total,
    }


def _mean_over_cells(values: Array, cells: Array | slice) -> Array:
    return np.asarray(values[cells].mean(axis=0, dtype=float))


def _inseparable_note(other_parts: Array) -> str:
    return f"cannot be separated from {' or '.join(other_parts)}" if len(other_parts) else ""
