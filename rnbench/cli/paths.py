import math
from pathlib import Path
from typing import Any

import click

from rnbench.cli import options
from rnbench.cli.options import PATH, by_name


@click.command()
@click.argument("model", type=PATH)
@click.option("--build", metavar="NAME", help="The build to answer for. By default, the average of the builds.")
@options.at
@click.option("--out", type=PATH, metavar="FILE", help="Also write the tables, as .csv or .parquet.")
@options.force
def paths(model: Path, build: str | None, at: tuple[str, ...], out: Path | None, force: bool) -> None:
    """Show which part carries the noise. MODEL was fitted on time signals, or is such a dataset itself."""
    import pandas as pd

    from rnbench.decisions import paths as decisions
    from rnbench.io.output_rules import Outputs
    from rnbench.models.paths.tables import MUCH_UNEXPLAINED
    from rnbench.reporting.console import print_table, say
    from rnbench.reporting.predictions import table_file
    from rnbench.surrogate.model_file import FittedModel

    conditions, source = by_name("--at", "CONDITION=VALUE", at), decisions.model_or_data(model)
    found = decisions.paths(source, build=build, at=conditions)
    if out:
        totals = pd.concat([found.band_totals, found.line_totals], ignore_index=True).fillna({"band": ""})
        beside = {"": found.bands, "-lines": found.lines, "-coherence": totals}
        files = {out.with_stem(out.stem + ending): table_file(table, out) for ending, table in beside.items()}
        Outputs("paths", [model], force).write(files)
    say(f"From {source.about.data if isinstance(source, FittedModel) else source}")
    say(f"Contributions in dB (90 % interval) in {build or 'the average build'}")
    if source.schema.conditions:
        say("At " + ", ".join(map(" ".join, conditions.items())) if at else "Averaged over the tested conditions")
    for total in found.band_totals.to_dict("records"):
        title = f"{total['band']} {total['freq_low']:g} to {total['freq_high']:g} Hz"
        own = found.bands[(found.bands["target"] == total["target"]) & (found.bands["band"] == total["band"])]
        say()
        print_table([f"{total['target']}, {title}", "level", ""], list(map(_row, own.to_dict("records"))), 3)
        say(
            f"Measured {total['measured']:.1f} dB. Multiple coherence {total['coherence']:.2f}. "
            f"No measured path explains {total['unexplained']:.0%}."
        )
    say("\nParts add with their phases, so one can be louder than the total. Softening it may then not help.")
    if found.band_totals["unexplained"].max() > MUCH_UNEXPLAINED:
        say("Where much is unexplained, paths without sensors or wind matter, and the ranking may be wrong.")
    if not any(channel.at for channel in source.schema.channels) and any(c.is_design for c in source.schema.channels):
        say("No part says what loads it. Give each its `at`, for a sharper answer.")
    if out:
        say(f"Wrote {', '.join(map(str, files))}.")


def _row(row: dict[Any, Any]) -> list[str]:
    interval = f"{row['low']:.1f} to {row['high']:.1f}" if math.isfinite(row["low"]) else f"at most {row['high']:.1f}"
    return [row["part"], f"{row['level']:.1f} ({interval})", row["note"]]
