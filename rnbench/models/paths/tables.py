"""Which part carries the noise, as tables: from a dataset's cross-spectra, or from what a fitted model kept of them."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import ndtri

from rnbench.data import Array, Schema
from rnbench.models.paths.contributions import Contributions
from rnbench.models.paths.layout import OTHER, owner_name

OTHER_PATHS = "other paths at these sensors"
MUCH_UNEXPLAINED = 0.3  # of the power, beyond which the ranking is not to be trusted
_NORMAL = ndtri(0.95)


@dataclass(frozen=True, repr=False)
class PathTables:
    """`bands` has a row for each `target`, `band` and `part`, the loudest first. `lines` has `freq` for `band`.

    Both have the part's `level` in dB, its 90 % interval `low` to `high`, and a `note` that names the parts from
    which the sensors cannot separate it. A `low` of minus infinity means that it may carry nothing.
    `band_totals` and `line_totals` have the `measured` level, the multiple `coherence` of the target with the sensors,
    and the share of its power that is `unexplained` by the paths.
    """

    bands: pd.DataFrame
    lines: pd.DataFrame
    band_totals: pd.DataFrame
    line_totals: pd.DataFrame

    def __repr__(self) -> str:
        return f"{self.bands}\n{self.band_totals}"


def path_tables(
    found: Mapping[int, Contributions], schema: Schema, cells: Mapping[int, Array] | None = None
) -> PathTables:
    """The mean power over each target's chosen `cells`, or over all. `found` is what `contributions` gave."""
    tables = [
        _of_target(own, schema.of_target(target), slice(None) if cells is None else cells[target])
        for target, own in found.items()
    ]
    return PathTables(*(pd.concat(own, ignore_index=True) for own in zip(*tables, strict=True)))


def _of_target(found: Contributions, schema: Schema, cells: Array | slice) -> list[pd.DataFrame]:
    # The cells share one set of transfers, so their errors do not average out.
    power, doubt, total, coherent, unexplained = (
        own[cells].mean(axis=0, dtype=float)
        for own in (found.power, found.doubt, found.total, found.coherent, found.unexplained)
    )
    names = np.array([OTHER_PATHS if own == OTHER else owner_name(schema.channels[own]) for own in found.owner])
    size, margin = np.sqrt(power), _NORMAL * np.sqrt(doubt)
    with np.errstate(divide="ignore"):
        level, low, high = 20 * np.log10([size, (size - margin).clip(0), size + margin])
    notes = np.array([[_note(names[twins]) for twins in own.T] for own in found.inseparable])

    def tables(axis: str, labels: Array, columns: slice) -> tuple[pd.DataFrame, pd.DataFrame]:
        order = np.argsort(-level[:, columns].T, kind="stable")
        by_part = {"level": level, "low": low, "high": high, "note": notes}
        sums = {"measured": 10 * np.log10(total), "coherence": coherent / total, "unexplained": unexplained / total}
        return (
            pd.DataFrame(
                {"target": schema.target.name, axis: labels.repeat(len(names)), "part": names[order].ravel()}
                | {name: np.take_along_axis(own[:, columns].T, order, 1).ravel() for name, own in by_part.items()}
            ),
            pd.DataFrame({"target": schema.target.name, axis: labels} | {name: sums[name][columns] for name in sums}),
        )

    lines, line_totals = tables("freq", schema.freq, slice(len(schema.freq)))
    bands, band_totals = tables("band", np.array([band.name for band in schema.bands]), slice(len(schema.freq), None))
    edges = pd.DataFrame(
        [(own.name, own.low, own.high) for own in schema.bands], columns=["band", "freq_low", "freq_high"]
    )
    return [bands.merge(edges), lines, band_totals.merge(edges), line_totals]


def _note(twins: Array) -> str:
    return f"cannot be separated from {' or '.join(twins)}" if len(twins) else ""
