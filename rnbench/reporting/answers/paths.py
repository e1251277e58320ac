"""Prints the result of `rnbench paths`: how much each part contributes to each band.

A part's contribution is the level that it alone would produce at a target, which is usually a microphone. A build is
one prototype of the vehicle. A band is a named frequency range, such as boom or rumble. A condition says how a run was
driven, such as its speed.
"""

import math
from collections.abc import Mapping
from typing import Any

from rnbench.data import Dataset
from rnbench.models.paths.tables import PathTables
from rnbench.reporting.console import print_table, print_text
from rnbench.surrogate.fitted_model import FittedModel


def print_paths(source: FittedModel | Dataset, tables: PathTables, build: str | None, at: Mapping[str, str]) -> None:
    """Print a table of contributions for each band of each target, and the caveats that apply.

    Args:
        source: The model or dataset that the contributions come from.
        tables: The contributions. `bands` has a row for each target, band and part. `band_totals` has one for each
            target and band, with the measured level, the model's misfit, and whether the parts are `ranked`.
        build: The build that they are for, or None for the average.
        at: The conditions that they are for, as the user typed them.
    """
    print_text(f"From {source.about.data if isinstance(source, FittedModel) else source}")
    print_text(f"Contributions in dB (90 % interval) in {build or 'the average build'}")
    if source.schema.conditions:
        conditions = ", ".join(f"{name} {value}" for name, value in at.items())
        print_text(f"At {conditions}" if at else "Averaged over the tested conditions")
    for total in tables.band_totals.to_dict("records"):
        is_this_band = (tables.bands["target"] == total["target"]) & (tables.bands["band"] == total["band"])
        parts = tables.bands[is_this_band]
        if not total["ranked"]:
            parts = parts.sort_values("part")
        rows = list(map(_contribution_row, parts.to_dict("records")))
        title = f"{total['target']}, {total['band']} {total['freq_low']:g} to {total['freq_high']:g} Hz"
        print_text()
        if not total["ranked"]:
            print_text("Not ranked: any part could be the loudest, so they are listed by name.")
        print_table([title, "level", ""], rows, text_columns=3)
        print_text(
            f"Measured {total['measured']:.1f} dB. Multiple coherence {total['coherence']:.2f}. "
            f"No measured path explains {total['unexplained']:.0%}. "
            f"Not assigned to a part: {total['unassigned']:.0%}."
        )
    print_text("\nParts add with their phases, so one can be louder than the total. Softening it may then not help.")
    if tables.advice():
        print_text("To rank the parts in the bands that are not ranked:")
        for advice in tables.advice():
            print_text(f"- {advice}")
    channels = source.schema.channels
    # A design channel is a part's stiffness or damping. Its `at` names the sensors whose motion loads that part, and is
    # unrelated to the argument `at`.
    if any(channel.is_design for channel in channels) and not any(channel.at for channel in channels):
        print_text("No part says what loads it. Give each its `at`, for a sharper answer.")


def _contribution_row(row: Mapping[Any, Any]) -> list[str]:
    """Format a part's level. `low` is minus infinity if it may carry nothing, and `note` names inseparable parts."""
    interval = f"{row['low']:.1f} to {row['high']:.1f}" if math.isfinite(row["low"]) else f"at most {row['high']:.1f}"
    return [row["part"], f"{row['level']:.1f} ({interval})", row["note"]]
