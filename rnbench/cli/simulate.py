"""The command `rnbench simulate`. Its docstring is its help text, and it imports what it needs only when it runs.

A build is one prototype, and a run is one measurement of it. `--out` writes a dataset that is ready to use. `--exports`
writes the same campaign as raw measurement files and spreadsheets.

A condition says how a run is driven, such as its speed and road. The inputs are accelerations and the parts'
stiffnesses, and the targets are the noise spectra to predict from them. The sheets list the builds and the runs, and a
supplier's table gives one part's stiffness or damper force.
"""

from pathlib import Path
from typing import Any

import click

from rnbench.cli import options
from rnbench.cli.options import COUNT, PATH

# The measurement set-ups, which `datasets/simulator/presets.py` defines. "afw" and "einn" imitate two published
# studies. "campaign" adds seats, speeds and roads. "paths" has time signals, and "hostile" is a harder version of it.
# "coupled" is another car, which is solved as one structure.
_PRESETS = ["afw", "einn", "campaign", "paths", "hostile", "coupled"]


@click.command()
@click.option("--preset", type=click.Choice(_PRESETS), default="einn", show_default=True)
@click.option("--builds", type=COUNT, help="By default the preset's: 16 or 20.")
@click.option("--runs", type=COUNT, help="Runs of each build under each condition. By default 1, or 2 for campaign.")
@click.option("--seed", type=int, default=0, show_default=True, help="Draws the vehicle, its builds and their runs.")
@click.option("--null", is_flag=True, help="Make the targets unrelated to the inputs.")
@click.option("--out", type=PATH, help="A .parquet or .npz file.")
@click.option("--exports", type=PATH, metavar="DIR", help="A new folder of measurement files, to try `import` on.")
@options.force
def simulate(out: Path | None, exports: Path | None, force: bool, **campaign: Any) -> None:
    """Write a simulated road-noise dataset."""
    if not out and not exports:
        raise click.UsageError("Give --out FILE, --exports DIR or both.")
    # `campaign` holds the remaining options: preset, builds, runs, seed and null.
    from rnbench.data.files import dataset_bytes
    from rnbench.datasets import simulator
    from rnbench.io.output_rules import Outputs

    outputs = Outputs("simulate", force=force)
    files = {}
    if out:
        dataset = simulator.simulate(**campaign)
        files[out] = dataset_bytes(dataset, out)
        # Refuse a file that may not be replaced now, so that no exports are left behind by a failed command.
        outputs.check(out, files[out])
    if exports:
        from rnbench.datasets.simulator.exports import write_exports

        dataset = write_exports(exports, **campaign, force=force)
        click.echo(f"Wrote {len(dataset)} simulated runs, their sheets and suppliers' tables into {exports}.")
    if out:
        outputs.write(files)
        click.echo(f"Wrote {out}. {dataset}")
