"""Turns the parts' contributions into the tables that `rnbench.paths` returns and that reports show.

The contributions come from `contributions.py`, either directly or by way of a model file. They hold powers for each
cell, which is one build at one set of conditions. Their columns are the spectral lines, followed by the bands. A band
is a named frequency range, such as boom or rumble.

A build is a vehicle with one set of parts, and a target is a response channel, usually a microphone. A part's
contribution is the power that its transfer paths alone would make there. A `Contributions` holds `power` and
`amplitude_variance` as [cells, parts, columns], and the target's `total`, `coherent` and `unexplained` power as
[cells, columns]. Powers are linear, 10^(level / 10). Its `owner` [parts] identifies each part, and `inseparable` is a
mask [parts, other parts, columns]. A condition says how a run was driven, such as its speed.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from rnbench.data import Array, Schema
from rnbench.models.paths.contributions import Contributions
from rnbench.models.paths.layout import OTHER_PATHS_OWNER, owner_name
from rnbench.models.paths.misfit import PowerSplit

_OTHER_PATHS_NAME = "other paths at these sensors"


@dataclass(frozen=True, repr=False)
class PathTables:
    """The contribution of each part to each target, by band and by spectral line.

    Attributes:
        bands: One row for each `target`, `band` and `part`, with the loudest part first. `level` is the part's
            contribution in dB, and `low` to `high` is its 90 % interval. A `low` of minus infinity means that the part
            may carry nothing. `note` names the parts from which the sensors cannot separate it. `ranked` is false
            where the model misses too much for the order of the parts to be trusted. `freq_low` and `freq_high` are the
            band's edges in Hz.
        lines: The same values for each spectral line, with `freq` in Hz in place of the band and its edges.
        band_totals: One row for each `target` and `band`, with the band's edges. `measured` is the target's level in
            dB, and `coherence` is its multiple coherence with the sensors. `unexplained` is the fraction of its power
            that the paths do not explain. `unassigned` is the power that follows the sensors but no part's stiffness,
            divided by the measured power. It exceeds 1 if it partly cancels the parts. Where the band is not `ranked`,
            `advice` says what further measurements would help, with one line of text for each.
        line_totals: The same totals for each spectral line, without the advice, and with `freq` in Hz in place of the
            band and its edges.
    """

    bands: pd.DataFrame
    lines: pd.DataFrame
    band_totals: pd.DataFrame
    line_totals: pd.DataFrame

    def __repr__(self) -> str:
        totals = self.band_totals.drop(columns="advice")
        return "\n".join([str(self.bands), str(totals), *self.advice()])

    def advice(self) -> list[str]:
        """Return each distinct piece of advice for the bands that are not ranked, in the order of the table."""
        return list(dict.fromkeys(line for text in self.band_totals["advice"] for line in text.splitlines()))


def path_tables(
    by_target: Mapping[int, Contributions], schema: Schema, cells: Mapping[int, Array] | None = None
) -> PathTables:
    """Tabulate the contributions, averaged in power over some cells.

    Args:
        by_target: The result of `contributions`.
        schema: The description of the dataset, with all its targets.
        cells: For each target's index, a mask of the cells to average, [cells]. By default, all of them.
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
    split = _mean_split(contributions, cells)
    part_values = _part_values(split, contributions.inseparable, part_names)
    totals = {
        "measured": 10 * np.log10(split.total),
        "coherence": _mean_over_cells(contributions.coherent, cells) / split.total,
        "unexplained": split.unexplained / split.total,
        "unassigned": split.unassigned / split.total,
        "ranked": split.can_rank(),
    }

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
    advice = ["\n".join(split.advice(len(schema.freq) + band)) for band in range(len(schema.bands))]
    return PathTables(
        bands=part_table("band", band_names, band_columns).merge(band_edges),
        lines=part_table("freq", schema.freq, line_columns),
        band_totals=total_table("band", band_names, band_columns).merge(band_edges).assign(advice=advice),
        line_totals=total_table("freq", schema.freq, line_columns),
    )


def _part_name(owner: int, schema: Schema) -> str:
    """Name a part by its `owner`: the index of its first input channel, or the code for the remaining paths."""
    return _OTHER_PATHS_NAME if owner == OTHER_PATHS_OWNER else owner_name(schema.channels[owner])


def _mean_split(contributions: Contributions, cells: Array | slice) -> PowerSplit:
    """Average the powers over some cells."""
    power = _mean_over_cells(contributions.power, cells)
    return PowerSplit(
        power=power,
        # The cells share one set of transfers, so their errors do not average out.
        amplitude_variance=_mean_over_cells(contributions.amplitude_variance, cells),
        # The sum is over one row, or over none if no sensor loads a part.
        unassigned=power[contributions.owner == OTHER_PATHS_OWNER].sum(axis=0),
        unexplained=_mean_over_cells(contributions.unexplained, cells),
        total=_mean_over_cells(contributions.total, cells),
    )


def _part_values(split: PowerSplit, inseparable: Array, part_names: Array) -> dict[str, Array]:
    """Return each part's level and interval in dB, its note and whether it is ranked, each [parts, columns]."""
    with np.errstate(divide="ignore"):
        level, low, high = 10 * np.log10([split.power, *split.interval()])
    notes = []
    # Each part has a mask [other parts, columns] of those whose paths can reproduce its contribution.
    for other_parts in inseparable:
        notes.append([_inseparable_note(part_names[is_inseparable]) for is_inseparable in other_parts.T])
    is_ranked = np.broadcast_to(split.can_rank(), level.shape)
    return {"level": level, "low": low, "high": high, "note": np.array(notes), "ranked": is_ranked}


def _mean_over_cells(values: Array, cells: Array | slice) -> Array:
    return np.asarray(values[cells].mean(axis=0, dtype=float))


def _inseparable_note(other_parts: Array) -> str:
    return f"cannot be separated from {' or '.join(other_parts)}" if len(other_parts) else ""
