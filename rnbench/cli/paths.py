"""The command `rnbench paths`. Its docstring is its help text, and it imports what it needs only when it runs.

It runs a transfer path analysis, which splits the level at each microphone into the contributions of the suspension
parts. A build is one prototype, and a condition says how a run was driven, such as its speed. A band is a named
frequency range, such as boom or rumble.

With `--out paths.csv`, the contributions by band go to paths.csv and those by spectral line to paths-lines.csv.
paths-coherence.csv says how much of the measured level the paths explain.
"""

from pathlib import Path

import click

from rnbench.cli import options
from rnbench.cli.options import PATH, parse_assignments


@click.command()
@click.argument("model", type=PATH)
@click.option("--build", metavar="NAME", help="The build to answer for. By default, the average of the builds.")
@options.at
@click.option("--out", type=PATH, metavar="FILE", help="Also write the tables, as .csv or .parquet.")
@options.plugin
@options.force
def paths(
    model: Path, build: str | None, at: tuple[str, ...], out: Path | None, plugins: tuple[Path, ...], force: bool
) -> None:
    """Show which part carries the noise. MODEL was fitted on time signals, or is such a dataset itself."""
    import pandas as pd

    from rnbench.decisions import paths as analysis
    from rnbench.io.output_rules import Outputs
    from rnbench.reporting.answers.paths import print_paths
    from rnbench.reporting.console import print_text
    from rnbench.reporting.predictions import table_file

    conditions = parse_assignments("--at", "CONDITION=VALUE", at)
    source = analysis.load_model_or_dataset(model, plugins)
    tables = analysis.paths(source, build=build, at=conditions)
    files = {}
    if out:
        # Bands and spectral lines share this table. The rows of the lines have no band name.
        totals = pd.concat([tables.band_totals, tables.line_totals], ignore_index=True).fillna({"band": ""})
        for ending, table in {"": tables.bands, "-lines": tables.lines, "-coherence": totals}.items():
            files[out.with_stem(out.stem + ending)] = table_file(table, out)
        # Without --force, this replaces only files that the same command wrote from the same model.
        Outputs("paths", [model], force).write(files)
    print_paths(source, tables, build, conditions)
    if files:
        print_text(f"Wrote {', '.join(map(str, files))}.")
